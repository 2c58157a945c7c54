//! The trainer and `ckpt-resume`. `tests/python` compares their updates with SB3's.

use ckpt_migrate::train::{Env, EnvError, Envs, Options, Step, Trainer, evaluate};
use ckpt_migrate::{Checkpoint, ReplayBuffer, Space, Tensor, Transitions};

use crate::support::{Folder, fixture, open};

const TRAINABLE: [&str; 10] = [
    "ppo-cartpole.zip",
    "recurrent-cuda.zip",
    "maskable.zip",
    "trpo-binary.zip",
    "dqn-closures.zip",
    "qrdqn.zip",
    "ddpg-noise.zip",
    "td3.zip",
    "tqc-gsde.zip",
    "crossq.zip",
];

/// Has an agent's spaces. Its reward counts its steps, from a start that tells it from the others.
struct Counter {
    spaces: [Space; 2],
    steps: u32,
    mask: Vec<bool>,
}

impl Env for Counter {
    fn observation_space(&self) -> Space {
        self.spaces[0].clone()
    }

    fn action_space(&self) -> Space {
        self.spaces[1].clone()
    }

    fn reset(&mut self, _: u64, observation: &mut [f32]) -> Result<(), EnvError> {
        observation.fill(0.0);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, EnvError> {
        if !self.mask.is_empty() && !self.mask[action[0] as usize] {
            return Err("a forbidden action".into());
        }
        self.steps += 1;
        observation.fill((self.steps % 2) as f32);
        Ok(Step::new(
            self.steps.into(),
            self.steps.is_multiple_of(14),
            self.steps.is_multiple_of(7),
        ))
    }

    fn action_masks(&self) -> Option<&[bool]> {
        Some(&self.mask)
    }
}

fn envs(agent: &Checkpoint, count: u32) -> Envs {
    let is_masked = agent.algorithm.name() == "MaskablePPO";
    let counters = (0..count).map(|index| Counter {
        spaces: [agent.observation_space.clone(), agent.action_space.clone()],
        steps: 1400 * index,
        mask: if is_masked {
            vec![false, true, false, true, true]
        } else {
            Vec::new()
        },
    });
    Envs::new(counters.collect()).unwrap()
}

fn trainer(agent: &Checkpoint, count: u32, seed: u64) -> Trainer {
    let mut options = Options::default();
    options.seed = Some(seed);
    options.threads = Some(1);
    Trainer::new(agent.clone(), envs(agent, count), &options).unwrap()
}

fn train(mut trainer: Trainer, steps: u64) -> Trainer {
    trainer.extend(steps);
    while !trainer.is_finished() {
        trainer.update().unwrap();
    }
    trainer
}

#[test]
fn one_seed_gives_one_result_on_any_thread() {
    for name in TRAINABLE {
        let agent = open(name);
        let [first, again, other] = [1, 1, 2].map(|seed| {
            let trainer = trainer(&agent, 1, seed);
            std::thread::spawn(|| train(trainer, 64).checkpoint().unwrap())
                .join()
                .unwrap()
        });
        assert!(first == again, "{name}");
        assert!(
            first.tensors != other.tensors && first.tensors != agent.tensors,
            "{name}"
        );
        first.validate().unwrap();
    }
}

#[test]
fn a_step_allocates_nothing() {
    for name in TRAINABLE {
        let mut agent = open(name);
        agent.attributes.insert("_stats_window_size", 4.into());
        agent.attributes.remove("ep_info_buffer");
        let mut trainer = train(trainer(&agent, 1, 0), 1000);
        trainer.extend(400);
        let counted = allocation_counter::measure(|| {
            while !trainer.is_finished() {
                trainer.update().unwrap();
            }
        });
        // TRPO's solver makes its vectors once in each update, and a formula its stack.
        let has_own = name == "trpo-binary.zip"
            || agent
                .schedules
                .iter()
                .any(|(_, schedule)| schedule.to_string().contains('p'));
        assert!(
            has_own || counted.count_total == 0,
            "{name}: {}",
            counted.count_total
        );
        assert!(
            counted.bytes_current < 1024,
            "{name}: {}",
            counted.bytes_current
        );
    }
}

#[test]
fn ars_and_her_are_evaluated_and_trained() {
    for name in ["ars-linear.zip", "sac-her.zip"] {
        let agent = open(name);
        let rewards = evaluate(&agent, &mut envs(&agent, 1), 2, &Options::default()).unwrap();
        assert_eq!(rewards, [28.0, 77.0]);
        ckpt_migrate::train::check(&agent).unwrap();
    }
}

/// TD3 with room for `size` transitions, which only collects.
fn collector(size: u64) -> Checkpoint {
    let mut agent = open("td3.zip");
    agent.attributes.insert("buffer_size", size.into());
    agent.attributes.insert("gradient_steps", 0.into());
    agent.attributes.insert("train_freq", 1.into());
    agent
}

/// Two environments have each taken 7 steps, into 5 rows.
fn wrapped_buffer() -> ReplayBuffer {
    train(trainer(&collector(10), 2, 0), 14)
        .replay_buffer()
        .unwrap()
        .unwrap()
}

#[test]
fn a_buffer_is_reshaped_and_keeps_its_newest_steps_in_order() {
    let cases: [(u64, u32, &[f32], &str); 4] = [
        (
            10,
            2,
            &[
                6.0, 1406.0, 7.0, 1407.0, 3.0, 1403.0, 4.0, 1404.0, 5.0, 1405.0,
            ],
            "",
        ),
        (
            12,
            1,
            &[
                3.0, 4.0, 5.0, 6.0, 7.0, 1403.0, 1404.0, 1405.0, 1406.0, 1407.0, 0.0, 0.0,
            ],
            "all 10 transitions are kept",
        ),
        (4, 2, &[6.0, 1406.0, 7.0, 1407.0], "the oldest 6 of its 10"),
        (
            9,
            3,
            &[4.0, 7.0, 1405.0, 5.0, 1403.0, 1406.0, 6.0, 1404.0, 1407.0],
            "the oldest 1 of its 10",
        ),
    ];
    for (size, count, rewards, words) in cases {
        let mut trainer = trainer(&collector(size), count, 0);
        trainer.set_replay_buffer(&wrapped_buffer()).unwrap();
        let reshaped = trainer
            .replay_buffer()
            .unwrap()
            .unwrap()
            .transitions()
            .unwrap();
        assert_eq!(reshaped.rewards.to_f32().unwrap(), rewards);
        assert!(
            trainer.warnings().concat().contains(words),
            "{:?}",
            trainer.warnings()
        );
    }
}

#[test]
fn a_buffers_own_rules_are_named() {
    let mut buffer = wrapped_buffer();
    buffer
        .attributes
        .insert("handle_timeout_termination", false.into());
    let mut trainer = trainer(&collector(10), 2, 0);
    trainer.set_replay_buffer(&buffer).unwrap();
    assert!(trainer.warnings()[0].contains("handle_timeout_termination=False"));
}

#[test]
fn a_damaged_buffer_and_another_agents_are_refused() {
    let mut damaged = wrapped_buffer();
    let rewards = Tensor::from_f32(&[5, 2], &[f32::NAN; 10]).unwrap();
    damaged
        .set_transitions(Transitions {
            rewards,
            ..damaged.transitions().unwrap()
        })
        .unwrap();
    for (agent, buffer, words) in [
        (collector(10), damaged, "`rewards` hold NaN"),
        (open("qrdqn.zip"), wrapped_buffer(), "another agent's"),
    ] {
        let error = trainer(&agent, 1, 0)
            .set_replay_buffer(&buffer)
            .unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn the_buffer_is_saved_beside_the_output_and_found_there() {
    let folder = Folder::new().with("old.zip", fixture("qrdqn.zip"));
    let flags = "--env CartPole-v1 --timesteps 40 --set buffer_size=1000";
    folder
        .run(&format!("ckpt-resume old.zip a.zip {flags}"), 0)
        .says("refilling the replay buffer with 32 steps");
    folder
        .run(&format!("ckpt-resume a.zip b.zip {flags} --refill 100"), 0)
        .says("read 72 transitions from a.replay_buffer.pkl");
    let buffer = ReplayBuffer::open(folder.path("b.replay_buffer.pkl")).unwrap();
    assert_eq!(buffer.transitions().unwrap().rows(), 212);
    assert_eq!(
        Checkpoint::open(folder.path("b.zip"))
            .unwrap()
            .progress
            .num_timesteps,
        112
    );

    let cut = folder.read("a.replay_buffer.pkl")[..900].to_vec();
    let folder = folder.with("cut.pkl", cut);
    let before = folder.files("");
    folder
        .run(
            &format!("ckpt-resume a.zip c.zip {flags} --replay-buffer cut.pkl"),
            2,
        )
        .says("cut.pkl");
    assert_eq!(folder.files(""), before);
}

#[test]
fn a_plan_that_restarts_exploration_is_warned_of() {
    let folder = Folder::new().with("old.zip", fixture("qrdqn.zip"));
    let flags = "--env CartPole-v1 --timesteps 400 --set exploration_fraction=0.5";
    folder
        .run(&format!("ckpt-resume old.zip new.zip {flags}"), 0)
        .says("--until STEP");
}

#[test]
fn until_keeps_the_plan() {
    let mut agent = open("ppo-cartpole.zip");
    let start = agent.progress.num_timesteps;
    agent.progress.total_timesteps = 1e6;
    let folder = Folder::new();
    agent.save(folder.path("old.zip")).unwrap();
    folder.run(
        &format!(
            "ckpt-resume old.zip new.zip --env CartPole-v1 --until {}",
            start + 1
        ),
        0,
    );
    let progress = Checkpoint::open(folder.path("new.zip")).unwrap().progress;
    assert_eq!(progress.total_timesteps, 1e6);
    assert_eq!(
        progress.remaining,
        1.0 - progress.num_timesteps as f64 / 1e6
    );
    assert!(progress.num_timesteps > start && progress.remaining > 0.9);
    folder
        .run(
            "ckpt-resume new.zip newer.zip --env CartPole-v1 --until 1",
            2,
        )
        .says("already");
}

#[test]
fn a_run_from_the_best_agent_leaves_it_alone() {
    let folder = Folder::new()
        .with("new_best.zip", fixture("ppo-cartpole.zip"))
        .with("new.zip", fixture("ppo-default.zip"));
    let command = "ckpt-resume new_best.zip new.zip --env CartPole-v1 --timesteps 1 --force";
    folder
        .run(&format!("{command} --save-every 10"), 2)
        .says("which is the input");
    folder.run(command, 0);
    assert!(folder.read("new_best.zip") == fixture("ppo-cartpole.zip"));
}

#[test]
fn a_run_without_a_seed_draws_one_that_repeats_it() {
    let folder = Folder::new().with("old.zip", fixture("ppo-cartpole.zip"));
    let resume = |name: &str, flags: &str| {
        let line = format!(
            "ckpt-resume old.zip {name} --env CartPole-v1 --timesteps 256 --set seed=None --json {flags}"
        );
        let seed = folder.run(&line, 0).json()["seed"].clone();
        // The origin says whether a seed was given.
        let mut agent = Checkpoint::open(folder.path(name)).unwrap();
        agent.origin = None;
        agent.save(folder.path("bare.zip")).unwrap();
        (seed, folder.read("bare.zip"))
    };
    let [first, second] = ["a.zip", "b.zip"].map(|name| resume(name, ""));
    assert!(first.1 != second.1);
    assert!(resume("c.zip", &format!("--seed {}", first.0)) == first);
}

#[test]
fn a_run_at_rate_zero_is_refused_with_the_edit_that_gets_on() {
    let folder = Folder::new().with("old.zip", fixture("ppo-cartpole.zip"));
    folder.run("ckpt-migrate old.zip done.zip --set _total_timesteps=64", 0);
    let resume = "ckpt-resume done.zip new.zip --env CartPole-v1";
    assert!(!folder.run(resume, 2).stderr.contains("--until"));
    folder.run(
        &format!("{resume} --timesteps 100 --set learning_rate=0"),
        1,
    );
    let refused = folder
        .run(&format!("{resume} --until 500"), 1)
        .says("no weight would change");
    folder.paste(refused.suggestion(), 0);
}

#[test]
#[cfg_attr(windows, ignore = "Windows has no limit on the size of a file")]
fn the_archive_is_kept_when_its_buffer_does_not_fit_on_the_disk() {
    let folder = Folder::new().with("old.zip", fixture("dqn-closures.zip"));
    let limited = "trap '' XFSZ; ulimit -f 500; ckpt-resume old.zip new.zip --env CartPole-v1";
    let flags = "--timesteps 100 --set buffer_size=100000 --save-every 50 --save-buffers";
    folder
        .run(&format!("{limited} {flags}"), 2)
        .says("saved as new.zip, without its replay buffer");
    for (name, steps) in [("new.zip", 132), ("new_100_steps.zip", 100)] {
        assert_eq!(
            Checkpoint::open(folder.path(name))
                .unwrap()
                .progress
                .num_timesteps,
            steps
        );
    }
}
