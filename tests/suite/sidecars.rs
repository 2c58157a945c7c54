//! One rule finds an agent's statistics and replay buffer.

use ckpt_migrate::{Checkpoint, ReadOptions, WriteOptions};
use serde_json::json;

use crate::support::{Folder, Zip, fixture, repository};

fn statistics() -> Vec<u8> {
    fixture("a2c-normalized.vecnormalize.pkl")
}

#[test]
fn each_layout_is_taken_without_a_flag() {
    for (model, beside) in [
        ("a/agent.zip", "a/agent.vecnormalize.pkl"),
        (
            "a/rl_model_40_steps.zip",
            "a/rl_model_vecnormalize_40_steps.pkl",
        ),
        (
            "Task-v0_1/Task-v0.zip",
            "Task-v0_1/Task-v0/vecnormalize.pkl",
        ),
        (
            "Task-v0_1/best_model.zip",
            "Task-v0_1/Task-v0/vecnormalize.pkl",
        ),
        ("hub/a2c-Task-v0.zip", "hub/vec_normalize.pkl"),
        ("a/agent.zip", "a/any_name"),
    ] {
        let folder = Folder::new()
            .with(model, fixture("a2c-normalized.zip"))
            .with(beside, statistics());
        folder.run(&format!("ckpt-lint {model}"), 1).says(beside);
        folder
            .run(&format!("ckpt-migrate {model} new.zip"), 0)
            .says(beside);
        assert!(
            Checkpoint::from_bytes(folder.read("new.zip"))
                .unwrap()
                .statistics
                .is_some()
        );
        let summary = folder
            .run(&format!("ckpt-inspect {model} --json"), 0)
            .json();
        assert_eq!(
            [&summary["statistics_file"], &summary["has_statistics"]],
            [&json!(beside), &json!(false)]
        );
    }
}

/// An agent that needs statistics, and whose archive cannot prove any.
fn unproving() -> Vec<u8> {
    let agent = ReadOptions::new()
        .set("_last_obs", "None")
        .from_bytes(fixture("a2c-normalized.zip"));
    WriteOptions::new().to_bytes(&agent.unwrap()).unwrap()
}

#[test]
fn two_files_that_differ_and_fit_equally_are_named_and_neither_is_taken() {
    let folder = Folder::new()
        .with("m.zip", unproving())
        .with("m.vecnormalize.pkl", statistics());
    folder.run(
        "mkdir m && cp m.vecnormalize.pkl m/vecnormalize.pkl && ckpt-eval m.zip --env CartPole-v1",
        0,
    );
    folder.run(
        "ckpt-migrate m.vecnormalize.pkl m/vecnormalize.pkl --force --set ret_rms.count=41",
        0,
    );
    folder
        .run("ckpt-eval m.zip --env CartPole-v1", 1)
        .says("one of m.vecnormalize.pkl, m/vecnormalize.pkl");
    folder
        .with(
            "m/vecnormalize.pkl",
            fixture("ppo-dict-gsde.vecnormalize.pkl"),
        )
        .run("ckpt-eval m.zip --env CartPole-v1", 0);
}

#[test]
fn a_file_of_any_other_name_needs_proof() {
    let folder = Folder::new()
        .with("m.zip", unproving())
        .with("other.pkl", statistics());
    let refused = folder.run("ckpt-export m.zip m.onnx", 1);
    assert_eq!(
        refused.suggestion(),
        "ckpt-export m.zip m.onnx --vecnormalize other.pkl"
    );
    folder.paste(refused.suggestion(), 0);
}

#[test]
fn the_policy_refuses_to_act_without_its_statistics() {
    use ckpt_migrate::{ErrorKind, Policy};

    let bytes = fixture("a2c-normalized.zip");
    let alone = Checkpoint::from_bytes(bytes.clone()).unwrap();
    assert_eq!(Policy::new(&alone).unwrap_err().kind(), ErrorKind::Refused);
    Policy::new(
        &ReadOptions::new()
            .no_vecnormalize()
            .from_bytes(bytes)
            .unwrap(),
    )
    .unwrap();

    let mut found = Checkpoint::open(repository("fixtures/legacy/a2c-normalized.zip")).unwrap();
    assert!(found.statistics.take().is_some());
    Policy::new(&found).unwrap();
}

#[test]
fn an_off_policy_agent_takes_a_runs_statistics_only_with_proof() {
    let folder = Folder::new()
        .with("dqn.zip", fixture("dqn-closures.zip"))
        .with("vec_normalize.pkl", statistics());
    assert!(
        Checkpoint::open(folder.path("dqn.zip"))
            .unwrap()
            .statistics
            .is_none()
    );
    folder.run("ckpt-migrate dqn.zip cleared.zip --set _last_obs=None", 0);
    folder
        .run("ckpt-eval cleared.zip --env CartPole-v1", 1)
        .says("--vecnormalize vec_normalize.pkl");
}

#[test]
fn a_model_that_shows_no_vecnormalize_gets_no_statistics() {
    let folder = Folder::new()
        .with("old/m.zip", fixture("ppo-cartpole.zip"))
        .with("old/m.vecnormalize.pkl", statistics());
    folder
        .run("ckpt-migrate old new", 0)
        .says("trained without VecNormalize");
    assert!(
        Checkpoint::open(folder.path("new/m.zip"))
            .unwrap()
            .statistics
            .is_none()
    );
}

#[test]
fn a_replay_buffer_is_named_with_the_command_that_migrates_it() {
    let folder = Folder::new()
        .with("m.zip", fixture("sac-her.zip"))
        .with("replay_buffer.pkl", fixture("sac-her.buffer.pkl"));
    folder
        .run("ckpt-inspect m.zip", 0)
        .says("replay_buffer.pkl");
    let run = folder.run("ckpt-migrate m.zip new.zip", 0);
    folder.run(
        run.stdout
            .lines()
            .find_map(|line| line.split_once("To migrate it too: "))
            .unwrap()
            .1,
        0,
    );
    assert!(folder.path("new.replay_buffer.pkl").is_file());
}

#[test]
fn a_bound_for_each_element_reaches_the_policy() {
    use ckpt_migrate::{Policy, Tensor};

    let options = ReadOptions::new().vecnormalize(repository(
        "fixtures/legacy/a2c-normalized.vecnormalize.pkl",
    ));
    let mut agent = options.from_bytes(fixture("a2c-normalized.zip")).unwrap();
    let mean: Vec<_> = agent.statistics.as_ref().unwrap().observations[0]
        .mean
        .iter()
        .map(|&mean| mean as f32)
        .collect();
    let at_mean = Policy::new(&agent).unwrap().predict(&mean).unwrap();
    let far = [
        [9.0; 4],
        [-9.0; 4],
        [9.0, 9.0, -9.0, -9.0],
        [-9.0, -9.0, 9.0, 9.0],
    ];
    assert!(
        far.iter().any(
            |observation| Policy::new(&agent).unwrap().predict(observation).unwrap() != at_mean
        )
    );

    agent.statistics.as_mut().unwrap().clip_obs_by_element =
        Some(Tensor::from_f32(&[4], &[0.0; 4]).unwrap());
    let policy = Policy::new(
        &Checkpoint::from_bytes(WriteOptions::new().to_bytes(&agent).unwrap()).unwrap(),
    )
    .unwrap();
    assert!(
        far.iter()
            .all(|observation| policy.predict(observation).unwrap() == at_mean)
    );
}

#[test]
fn a_model_is_not_taken_for_statistics() {
    let folder = Folder::new()
        .with("m.zip", Zip::clean())
        .with("statistics.pkl", Zip::clean());
    folder
        .run(
            "ckpt-migrate m.zip new.zip --vecnormalize statistics.pkl",
            2,
        )
        .says("statistics.pkl: this is a saved model, not VecNormalize");
}

#[test]
fn other_statistics_beside_an_archive_are_named_and_never_replace_its_own() {
    let mut other = ReadOptions::new().vecnormalize(repository(
        "fixtures/legacy/a2c-normalized.vecnormalize.pkl",
    ));
    other = other.set("gamma", "0.9");
    let mut checkpoint = other.from_bytes(fixture("a2c-normalized.zip")).unwrap();
    checkpoint.statistics.as_mut().unwrap().observations[0].mean[0] = 7.0;
    let folder = Folder::new().with(
        "old/m.zip",
        WriteOptions::new().to_bytes(&checkpoint).unwrap(),
    );
    let folder = folder.with("old/m.vecnormalize.pkl", statistics());
    folder
        .run("ckpt-migrate old new", 0)
        .says("old/m.vecnormalize.pkl, which holds other statistics");
    assert_eq!(
        Checkpoint::open(folder.path("new/m.zip"))
            .unwrap()
            .statistics
            .unwrap()
            .observations,
        checkpoint.statistics.unwrap().observations
    );
}

#[test]
fn statistics_that_are_cut_off_are_not_said_to_fit() {
    let folder = Folder::new()
        .with("m.zip", fixture("a2c-normalized.zip"))
        .with("m.vecnormalize.pkl", &statistics()[..500]);
    let run = folder
        .run("ckpt-migrate m.zip new.zip", 0)
        .says("m.vecnormalize.pkl is not taken, since it cannot be read");
    assert!(!run.stdout.contains("--vecnormalize m."));
}
