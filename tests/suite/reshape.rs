//! `--observations`, `--actions` and `--slim`. `tests/python/test_reshape.py` proves them in SB3.

use ckpt_migrate::{Action, Checkpoint, Policy, ReadOptions, ReplayBuffer, Statistics};
use proptest::prelude::*;

use crate::support::{Folder, fixture, open};

fn act(agent: &Checkpoint, observation: &[f32]) -> Action {
    Policy::new(agent).unwrap().predict(observation).unwrap()
}

fn reshaped(agent: &Checkpoint, options: &ReadOptions) -> Checkpoint {
    options
        .from_bytes(ckpt_migrate::WriteOptions::new().to_bytes(agent).unwrap())
        .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_order_with_new_features_and_choices_acts_as_before(
        name in prop::sample::select(vec!["ppo-shared", "recurrent-cuda", "dqn-closures", "qrdqn"]),
        features in Just(vec!["0", "1", "2", "3", "new", "new"]).prop_shuffle(),
        choices in Just(vec!["0", "1", "new"]).prop_shuffle(),
        observation in prop::array::uniform4(-3.0f32..3.0),
    ) {
        let old = open(&format!("{name}.zip"));
        let options = ReadOptions::new().observations(&features.join(","))?.actions(&choices.join(","))?;
        let seen: Vec<_> = features.iter().map(|item| item.parse().map_or(99.0, |index: usize| observation[index])).collect();
        let Action::Discrete(chosen) = act(&reshaped(&old, &options), &seen) else { unreachable!() };
        prop_assert_eq!(Action::Discrete(vec![choices[chosen[0]].parse()?]), act(&old, &observation));
    }
}

#[test]
fn a_dropped_feature_counts_at_its_mean() {
    for norm_obs in [true, false] {
        let mut old = open("td3.zip");
        let mut statistics =
            Statistics::new(old.observation_space.clone(), old.action_space.clone()).unwrap();
        statistics.norm_obs = norm_obs;
        statistics.observations[0].mean = vec![0.1, 0.7, -0.2];
        statistics.observations[0].count = 100.0;
        old.statistics = Some(statistics);
        let new = reshaped(&old, &ReadOptions::new().observations("2,0").unwrap());
        let (Action::Continuous(before), Action::Continuous(after)) =
            (act(&old, &[0.3, 0.7, 0.5]), act(&new, &[0.5, 0.3]))
        else {
            unreachable!()
        };
        assert!((before[0] - after[0]).abs() < 1e-6, "{before:?} {after:?}");
    }
}

#[test]
fn the_report_says_what_changes() {
    let folder = Folder::new().with("old.zip", fixture("tqc-gsde.zip"));
    let report = folder.run(
        "ckpt-migrate old.zip new.zip --observations 2,0,new --actions 0,new",
        0,
    );
    insta::assert_snapshot!(report.stdout);
}

#[test]
fn what_does_not_fit_is_explained_and_writes_nothing() {
    for (name, flags, words) in [
        (
            "ppo-cartpole",
            "--observations 0:5",
            "index 4 is out of range: there are 4 features",
        ),
        ("ppo-cartpole", "--actions 0,2", "there are 2 actions"),
        (
            "ppo-cartpole",
            "--observations 0,0",
            "index 0 is there twice",
        ),
        (
            "ppo-cartpole",
            "--observations 0-3",
            "`0-3` is not an index",
        ),
        ("ppo-cartpole", "--observations -1", "`-1` is not an index"),
        ("ppo-cartpole", "--observations 3:1", "is empty"),
        ("ppo-cartpole", "--observations new", "keeps nothing"),
        (
            "ppo-cartpole",
            "--observations 0:4000000000",
            "`list` limit",
        ),
        ("ppo-cartpole", "--observations a=0:4", "has no keys"),
        (
            "ppo-cartpole",
            "--observations 0:4,new --set 'observation_space=Box(-1, 1, (4,))'",
            "makes it Box",
        ),
        (
            "td3",
            "--actions 0:2,new --set 'action_space=Box(-inf, inf, (3,))'",
            "finite bounds",
        ),
        ("ppo-cnn", "--observations 0,new", "is an image"),
        (
            "ppo-opaque",
            "--observations 0:4,new",
            "__main__.Opaque, whose layers",
        ),
        (
            "ppo-opaque",
            "--actions 0,new --allow __main__.Opaque",
            "only Python knows",
        ),
        ("sac-her", "--observations 0,new", "one of its keys: "),
        ("trpo-binary", "--actions 0,new", "not a flat Box"),
    ] {
        let folder = Folder::new().with("old.zip", fixture(&format!("{name}.zip")));
        folder
            .run(&format!("ckpt-migrate old.zip new.zip {flags}"), 2)
            .says(words);
        assert_eq!(folder.files(""), ["old.zip"]);
    }
}

/// A DQN agent of CartPole, with its replay buffer beside it.
fn with_buffer() -> Folder {
    let folder = Folder::new().with("old.zip", fixture("dqn-closures.zip"));
    folder.run(
        "ckpt-resume old.zip run/a.zip --env CartPole-v1 --timesteps 50",
        0,
    );
    folder
}

#[test]
fn a_buffer_follows_where_that_is_exact() {
    for command in ["run/a.zip new/a.zip", "run new"] {
        let folder = with_buffer();
        folder.run(
            &format!("ckpt-migrate {command} --observations 3,0 --actions new,1,0"),
            0,
        );
        let [old, new] = ["run", "new"].map(|run| {
            let buffer = ReplayBuffer::open(folder.path(&format!("{run}/a.replay_buffer.pkl")));
            buffer.unwrap().transitions().unwrap()
        });
        let features = old.observations[0].to_f32().unwrap();
        let wanted: Vec<_> = features
            .chunks(4)
            .flat_map(|row| [row[3], row[0]])
            .collect();
        assert_eq!(new.observations[0].to_f32().unwrap(), wanted);
        let wanted: Vec<_> = old
            .actions
            .to_f32()
            .unwrap()
            .iter()
            .map(|choice| 2.0 - choice)
            .collect();
        assert_eq!(new.actions.to_f32().unwrap(), wanted);
    }
}

#[test]
fn any_other_buffer_stays_behind_with_the_reason() {
    for command in ["run/a.zip new/a.zip", "run new"] {
        for (flags, why) in [
            ("--observations 0:4,new", "no record of the new features"),
            ("--actions 1,new", "the dropped action 0"),
        ] {
            let folder = with_buffer();
            folder
                .run(&format!("ckpt-migrate {command} {flags}"), 0)
                .says("left behind")
                .says(why);
            assert_eq!(folder.files("new"), ["a.zip"]);
        }
    }
    with_buffer()
        .run("ckpt-migrate run --in-place --observations 1,0", 2)
        .says("name a new");
}

#[test]
fn a_folders_statistics_follow_once() {
    let folder = Folder::new()
        .with("run/a.zip", fixture("a2c-normalized.zip"))
        .with(
            "run/a.vecnormalize.pkl",
            fixture("a2c-normalized.vecnormalize.pkl"),
        );
    folder.run("ckpt-migrate run new --observations 1,0,new --set observation_space.high=9 --set observation_space.low=-9", 0);
    folder.run("ckpt-lint new --deny-warnings", 0);
    let means = |run: &str| {
        let options =
            ReadOptions::new().vecnormalize(folder.path(&format!("{run}/a.vecnormalize.pkl")));
        let agent = options.open(folder.path(&format!("{run}/a.zip"))).unwrap();
        agent.statistics.unwrap().observations.remove(0).mean
    };
    assert_eq!(means("new"), [means("run")[1], means("run")[0], 0.0]);
}

#[test]
fn a_slim_archive_acts_says_what_it_lacks_and_warns_when_resumed() {
    let folder = Folder::new().with("old.zip", fixture("qrdqn.zip"));
    folder
        .run("ckpt-migrate old.zip new.zip --slim", 0)
        .says("policy.optimizer")
        .says("target networks");
    let slim = Checkpoint::open(folder.path("new.zip")).unwrap();
    assert_eq!(act(&slim, &[0.1; 4]), act(&open("qrdqn.zip"), &[0.1; 4]));
    folder
        .run(
            "ckpt-resume new.zip more.zip --env CartPole-v1 --timesteps 8",
            0,
        )
        .says("warning: the optimizers have no state, as in a slim archive");
}

#[test]
fn slimming_keeps_the_statistics_that_only_the_archive_had() {
    for command in ["run new", "run --in-place", "run/a.zip --in-place"] {
        let archive = std::fs::read(crate::support::repository(
            "fixtures/format-1/ppo-dict-gsde.zip",
        ));
        let folder = Folder::new().with("run/a.zip", archive.unwrap());
        folder
            .run(&format!("ckpt-migrate {command} --slim"), 0)
            .says("a.vecnormalize.pkl");
    }
}

#[test]
fn statistics_that_are_named_after_one_agent_follow_it_and_others_get_a_warning() {
    let folder = Folder::new()
        .with("a.zip", fixture("a2c-normalized.zip"))
        .with(
            "a.vecnormalize.pkl",
            fixture("a2c-normalized.vecnormalize.pkl"),
        );
    folder
        .run("ckpt-migrate a.zip b.zip --observations 3,2,1,0", 0)
        .says("old features 3, 2, 1, 0");
    assert!(
        Checkpoint::open(folder.path("b.zip"))
            .unwrap()
            .statistics
            .is_some()
    );
    folder
        .run(
            "ckpt-migrate b.zip c.zip --vecnormalize a.vecnormalize.pkl",
            0,
        )
        .says("those of its old features");
}

#[test]
fn a_rerun_leaves_no_buffer_of_other_spaces() {
    let folder = with_buffer();
    folder.run("ckpt-migrate run new --observations 3,2,1,0", 0);
    folder.run("ckpt-migrate run new --observations :4,new --force", 0);
    assert_eq!(folder.files("new"), ["a.replay_buffer.pkl.bak", "a.zip"]);
}

#[test]
fn other_bounds_or_goals_keep_a_buffer_behind() {
    let folder = Folder::new()
        .with("a.zip", fixture("sac-her.zip"))
        .with("a.replay_buffer.pkl", fixture("sac-her.buffer.pkl"));
    let command = "ckpt-migrate a.zip b.zip --dry-run --observations";
    folder
        .run(
            &format!("{command} observation=1,0 --set 'action_space=Box(-5, 5, (2,))'"),
            0,
        )
        .says("stretches its actions")
        .says("scaled to the old bounds");
    folder
        .run(&format!("{command} achieved_goal=0"), 0)
        .says("those of the old goals");
    folder
        .run(
            &format!(
                "{command} observation=1,0 --set 'observation_space.observation=Box(-7, 7, (2,))'"
            ),
            0,
        )
        .says("observation=Box(-7.0, 7.0, (2,)")
        .says("follows the change");
}
