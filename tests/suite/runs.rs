//! Whole runs: `ckpt-inspect` on a folder and with `--diff`, `ckpt-eval`, and grouped reports.

use ckpt_migrate::{Checkpoint, Format, Statistics, Tensor, Value, WriteOptions};
use serde_json::json;

use crate::support::{Folder, Zip, fixture, open};

const STEPS: [u64; 5] = [800, 900, 1000, 1100, 1200];

fn name(steps: u64) -> String {
    format!("run/ppo_{steps}_steps.zip")
}

/// `change` gets each checkpoint of a healthy run.
fn run(change: impl Fn(&mut Checkpoint, u64)) -> Folder {
    let mut folder = Folder::new();
    for steps in STEPS {
        let mut agent = open("ppo-default.zip");
        agent.progress.num_timesteps = steps;
        let episode = Value::dict([("r", Value::Float(steps as f64)), ("l", Value::Int(7))]);
        agent
            .attributes
            .insert("ep_info_buffer", Value::Deque(vec![episode], Some(100)));
        let spaces = (agent.observation_space.clone(), agent.action_space.clone());
        let mut statistics = Statistics::new(spaces.0, spaces.1).unwrap();
        statistics.returns.count = steps as f64;
        statistics.observations[0].var[2] = 3.6e5;
        agent.statistics = Some(statistics);
        change(&mut agent, steps);
        folder = folder.with(&name(steps), WriteOptions::new().to_bytes(&agent).unwrap());
    }
    folder
}

fn scale(agent: &mut Checkpoint, name: &str, factor: f32) {
    let old = &agent.tensors[name];
    let values: Vec<_> = old
        .to_f32()
        .unwrap()
        .iter()
        .map(|value| factor * value)
        .collect();
    agent
        .set_tensor(name, Tensor::from_f32(old.shape(), &values).unwrap())
        .unwrap();
}

fn column(report: &serde_json::Value, key: &str) -> serde_json::Value {
    let entries = report["checkpoints"].as_array().unwrap();
    entries.iter().map(|entry| entry[key].clone()).collect()
}

#[test]
fn a_run_is_listed_in_order_of_steps() {
    let folder = run(|_, _| {});
    let report = folder.run("ckpt-inspect run --json", 0).json();
    assert_eq!(column(&report, "num_timesteps"), json!(STEPS));
    assert_eq!(column(&report, "finite"), json!(vec![true; 5]));
    assert_eq!(
        report["checkpoints"][1]["episodes"],
        json!([{"r": 900.0, "l": 7}])
    );
    assert_eq!(report["first_wrong"], json!(null));
    folder.run("ckpt-inspect run", 0).says("all is finite");
}

#[test]
fn a_variance_that_leaps_is_named_by_its_feature() {
    let folder = run(|agent, steps| {
        if steps >= 1100 {
            agent.statistics.as_mut().unwrap().observations[0].var[2] = 7.8e13;
        }
    });
    insta::assert_snapshot!(folder.run("ckpt-inspect run", 0).stdout);
    assert_eq!(
        folder.run("ckpt-inspect run --json", 0).json()["first_wrong"],
        name(1100)
    );
}

#[test]
fn weights_that_leap_or_are_nan_are_named_by_their_tensor() {
    const LAYER: &str = "mlp_extractor.value_net.0.weight";
    let folder = run(|agent, steps| scale(agent, LAYER, if steps == 1000 { 1e4 } else { 1.0 }));
    folder
        .run("ckpt-inspect run", 0)
        .says("First wrong: run/ppo_1000_steps.zip")
        .says(&format!("the norm of `{LAYER}` went from"));

    let poisoned = Zip::clean().edit_torch("policy.pth", "data/0", |bytes| vec![0xff; bytes.len()]);
    let folder = run(|_, _| {})
        .with("run/last.zip", poisoned)
        .with("run/cut.zip", "");
    let report = folder
        .run("ckpt-inspect run --json", 2)
        .says("cut.zip: the file is empty")
        .json();
    let last = &report["checkpoints"][0];
    assert_eq!(
        [&last["path"], &last["finite"]],
        [&json!("run/last.zip"), &json!(false)]
    );
    assert!(
        last["troubles"][0]
            .as_str()
            .unwrap()
            .contains("policy_net.0.weight")
    );
}

#[test]
fn statistics_and_buffers_are_shown() {
    let folder = Folder::new()
        .with("a.pkl", fixture("a2c-normalized.vecnormalize.pkl"))
        .with("b.pkl", fixture("sac-her.buffer.pkl"));
    insta::assert_snapshot!(
        folder
            .run("ckpt-inspect a.pkl && ckpt-inspect b.pkl", 0)
            .stdout
    );
    let report = folder.run("ckpt-inspect a.pkl --json", 0).json();
    assert_eq!(
        report["observations"][0]["var"].as_array().unwrap().len(),
        4
    );
}

#[test]
fn a_diff_has_settings_statistics_and_layers() {
    let folder = run(|agent, steps| {
        if steps == 900 {
            agent.attributes.insert("gamma", Value::Float(0.5));
            agent
                .schedules
                .insert("clip_range", "0.2 * p".parse().unwrap());
            agent.statistics.as_mut().unwrap().observations[0].var[1] = 50.0;
            scale(agent, "value_net.weight", 3.0);
        }
    });
    let command = format!("ckpt-inspect {} --diff {}", name(800), name(900));
    insta::assert_snapshot!(folder.run(&command, 0).stdout);
    let report = folder.run(&format!("{command} --json"), 0).json();
    assert_eq!(report["layers"].as_array().unwrap().len(), 1);
    assert!((report["layers"][0]["relative"].as_f64().unwrap() - 2.0).abs() < 0.1);
}

#[test]
fn a_migration_differs_in_nothing() {
    for name in [
        "ppo-cartpole",
        "dqn-closures",
        "sac-her",
        "recurrent-cuda",
        "ars-linear",
        "crossq",
    ] {
        let agent = open(&format!("{name}.zip"));
        for format in [Format::Both, Format::Sb3] {
            Folder::new()
                .with("old.zip", fixture(&format!("{name}.zip")))
                .with(
                    "new.zip",
                    WriteOptions::new().format(format).to_bytes(&agent).unwrap(),
                )
                .run("ckpt-inspect old.zip --diff new.zip", 0)
                .says("There is no difference.");
        }
    }
}

/// It pushes the cart toward the side to which the pole falls, or away from it.
fn balancer(sign: f32) -> Vec<u8> {
    let like = open("ppo-default.zip");
    let no_layers = [("net_arch", Value::List(Vec::new()))]
        .into_iter()
        .collect();
    let mut agent =
        Checkpoint::new_ppo(like.observation_space, like.action_space, no_layers).unwrap();
    let weights = [0.0, 0.0, 0.0, 0.0, 0.1, 0.5, 10.0, 2.0].map(|weight| sign * weight);
    agent
        .set_tensor(
            "action_net.weight",
            Tensor::from_f32(&[2, 4], &weights).unwrap(),
        )
        .unwrap();
    WriteOptions::new().to_bytes(&agent).unwrap()
}

#[test]
fn agents_are_ranked_on_the_same_episodes_and_a_bad_file_stops_none() {
    let folder = Folder::new()
        .with("run/a.zip", balancer(-1.0))
        .with("run/b.zip", balancer(1.0))
        .with("run/c.zip", balancer(-1.0));
    let command = "ckpt-eval run --env CartPole-v1 --episodes 6";
    let report = folder.run(&format!("{command} --json"), 0).json();
    assert_eq!(
        column(&report, "path"),
        json!(["run/b.zip", "run/a.zip", "run/c.zip"])
    );
    let rewards = column(&report, "rewards");
    assert_eq!(
        (&rewards[0], &rewards[1]),
        (&json!(vec![500.0; 6]), &rewards[2])
    );
    assert_eq!(
        folder.run(&format!("{command} --json --jobs 1"), 0).json(),
        report
    );

    let folder = folder.with("run/sym.zip", fixture("ppo-sym.zip"));
    let refused = folder
        .run(command, 1)
        .says("Best over 6 episodes: run/b.zip");
    folder.paste(refused.suggestion(), 0).says("run/sym.zip");
    folder
        .with("run/other.zip", fixture("td3.zip"))
        .run(command, 2)
        .says("run/other.zip: the observation spaces do not match")
        .says("Best over");
}

#[test]
fn each_agent_plays_with_the_statistics_beside_it() {
    let folder = Folder::new().with("run/a_40_steps.zip", fixture("a2c-normalized.zip"));
    folder
        .run("ckpt-eval run --env CartPole-v1", 1)
        .says("--no-vecnormalize");
    let report = folder
        .with(
            "run/a_vecnormalize_40_steps.pkl",
            fixture("a2c-normalized.vecnormalize.pkl"),
        )
        .run("ckpt-eval run --env CartPole-v1 --json", 0)
        .json();
    assert_eq!(
        column(&report, "statistics_file"),
        json!(["run/a_vecnormalize_40_steps.pkl"])
    );
}

fn legacy_run(name: &str) -> Folder {
    let names = (1..=14).map(|index| format!("my run/ppo_{}_steps.zip", 100 * index));
    names.fold(Folder::new(), |folder, path| {
        folder.with(&path, fixture(name))
    })
}

#[test]
fn a_folder_gets_each_cause_once_with_one_cure() {
    let folder = legacy_run("ppo-sym.zip");
    let lint = folder.run("ckpt-lint", 1);
    // Windows quotes with the other mark.
    insta::assert_snapshot!(lint.stdout.replace('"', "'"));
    let refused = folder
        .run("ckpt-migrate 'my run' new", 1)
        .says("refused: 14 files");
    assert_eq!(
        refused.suggestion().replace('"', "'"),
        "ckpt-migrate 'my run' new --drop sym"
    );
    assert!(folder.paste(refused.suggestion(), 0).stdout.lines().count() < 12);
    folder.paste(lint.first_fix(), 0);
    folder.run("ckpt-lint", 1).says("Delete the .bak files");
    folder.run("rm 'my run'/*.bak && ckpt-lint", 0);

    let report = folder.run("ckpt-lint new --format json", 0).json();
    let paths = [8, 9].map(|position| report["files"][position]["path"].clone());
    assert_eq!(paths, ["new/ppo_900_steps.zip", "new/ppo_1000_steps.zip"]);
}

#[test]
fn a_fix_that_edits_leaves_the_other_files_alone() {
    let bystander = Zip::clean().set("sym", json!(5));
    let folder = legacy_run("ppo-sym.zip").with("my run/other.zip", bystander.clone());
    folder.paste(folder.run("ckpt-lint", 1).first_fix(), 0);
    assert_eq!(folder.read("my run/other.zip"), Vec::from(bystander));
    folder.run("rm 'my run'/*.bak && ckpt-lint", 0);
}

#[test]
fn the_best_model_takes_the_statistics_of_its_own_step() {
    let statistics = fixture("a2c-normalized.vecnormalize.pkl");
    let folder = Folder::new()
        .with("run/best_model.zip", fixture("a2c-normalized.zip"))
        .with("run/vecnormalize.pkl", statistics.clone())
        .with("run/a_vecnormalize_40_steps.pkl", statistics.clone());
    let report = folder
        .run("ckpt-eval run ./run --env CartPole-v1 --json", 0)
        .json();
    assert_eq!(
        column(&report, "statistics_file"),
        json!(["run/a_vecnormalize_40_steps.pkl"])
    );

    let folder = folder.with("run/best_model.vecnormalize.pkl", &statistics[..100]);
    folder
        .run("ckpt-inspect run", 2)
        .says("best_model.vecnormalize.pkl");
    folder
        .run("ckpt-eval run --env CartPole-v1", 0)
        .says("best_model.vecnormalize.pkl, which cannot be read");
}

#[test]
fn the_first_checkpoint_and_the_reward_can_be_wrong_too() {
    run(|agent, _| scale(agent, "value_net.weight", 1e7))
        .run("ckpt-inspect run", 0)
        .says("First wrong: run/ppo_800_steps.zip");
    let episodes = Value::Deque(
        vec![Value::dict([
            ("r", Value::Float(f64::NAN)),
            ("l", Value::Int(7)),
        ])],
        Some(100),
    );
    let folder = run(|agent, steps| {
        if steps == 900 {
            agent.attributes.insert("ep_info_buffer", episodes.clone());
        }
    });
    assert_eq!(
        folder.run("ckpt-inspect run --json", 0).json()["first_wrong"],
        name(900)
    );
}
