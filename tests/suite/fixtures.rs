//! Real checkpoints against what SB3 recorded of them, and the archives of each released format
//! version.

use std::fs;

use ckpt_migrate::{Action, Checkpoint, Format, Policy, ReadOptions, Severity, WriteOptions};
use serde_json::Value;

use crate::support::{Zip, examine, fixture, migrated, open, repository};

fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().map_or_else(
        || vec![value.as_f64().unwrap()],
        |items| items.iter().flat_map(numbers).collect(),
    )
}

fn truth(name: &str) -> Value {
    serde_json::from_slice(&fixture(&format!("{name}.json"))).unwrap()
}

/// Every fixture that has a recorded truth and runs without Python, with its statistics.
fn agents() -> Vec<(String, Checkpoint)> {
    let folder = repository("fixtures/legacy");
    let names = fs::read_dir(&folder).unwrap().filter_map(|entry| {
        Some(
            entry
                .unwrap()
                .file_name()
                .to_str()?
                .strip_suffix(".json")?
                .to_owned(),
        )
    });
    let agent = |name: String| {
        let statistics =
            Some(folder.join(format!("{name}.vecnormalize.pkl"))).filter(|path| path.exists());
        let options = statistics.iter().fold(
            ReadOptions::new().drop("sym").skip_absent_keys(true),
            ReadOptions::vecnormalize,
        );
        let checkpoint = options.open(folder.join(format!("{name}.zip"))).unwrap();
        (name, checkpoint)
    };
    let agents: Vec<_> = names
        .filter(|name| name != "ppo-opaque")
        .map(agent)
        .collect();
    assert!(agents.len() >= 20);
    agents
}

fn assert_true(name: &str, checkpoint: &Checkpoint) {
    let truth = truth(name);
    assert_eq!(checkpoint.algorithm.name(), truth["algorithm"], "{name}");
    assert_eq!(
        checkpoint.progress.num_timesteps, truth["num_timesteps"],
        "{name}"
    );
    for (key, values) in truth["schedules"].as_object().unwrap() {
        for (progress, wanted) in numbers(&truth["progress"]).into_iter().zip(numbers(values)) {
            let got = checkpoint.schedules.get(key).unwrap().at(progress).unwrap();
            assert!(
                (got - wanted).abs() <= 1e-12 * wanted.abs(),
                "{name}: {key} at {progress} is {got}, not {wanted}"
            );
        }
    }
    let policy = Policy::new(checkpoint).unwrap();
    for (row, wanted) in truth["actions"].as_array().unwrap().iter().enumerate() {
        let part = |(key, _): (Option<&str>, _)| {
            numbers(&key.map_or(&truth["observations"], |key| &truth["observations"][key])[row])
        };
        let observation: Vec<_> = checkpoint
            .observation_space
            .parts()
            .into_iter()
            .flat_map(part)
            .map(|value| value as f32)
            .collect();
        let got: Vec<_> = match policy.predict(&observation).unwrap() {
            Action::Discrete(choices) => choices.into_iter().map(|choice| choice as f64).collect(),
            Action::Continuous(values) => values.into_iter().map(f64::from).collect(),
            other => panic!("{other:?}"),
        };
        let wanted = numbers(wanted);
        assert!(
            got.len() == wanted.len() && got.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 1e-5),
            "{name}: {got:?}, not {wanted:?}"
        );
    }
}

#[test]
fn each_agent_has_its_counters_schedules_and_actions_before_and_after_migration() {
    for (name, checkpoint) in agents() {
        assert_true(&name, &checkpoint);
        assert_true(
            &name,
            &Checkpoint::from_bytes(WriteOptions::new().to_bytes(&checkpoint).unwrap()).unwrap(),
        );
    }
}

#[test]
fn output_depends_only_on_the_checkpoint() {
    for (name, checkpoint) in agents() {
        let both = WriteOptions::new().to_bytes(&checkpoint).unwrap();
        let both = migrated(both);
        assert!(
            migrated(Zip::portable(&checkpoint)) == both,
            "{name} by way of the portable part"
        );
        assert!(migrated(both.clone()) == both, "{name} migrated twice");
    }
}

#[test]
fn nothing_that_we_write_has_a_lint_error_or_code() {
    for (name, checkpoint) in agents() {
        for format in [Format::Both, Format::Portable, Format::Sb3] {
            let bytes = WriteOptions::new()
                .format(format)
                .to_bytes(&checkpoint)
                .unwrap();
            let is_view = Zip::of(&bytes)
                .0
                .iter()
                .any(|(member, _)| member == "data" || member.ends_with(".pth"));
            assert_eq!(is_view, format != Format::Portable);
            let report = examine(bytes);
            assert!(
                report
                    .findings
                    .iter()
                    .all(|finding| finding.severity(None) != Severity::Error),
                "{name}: {:?}",
                report.findings
            );
        }
    }
}

#[test]
fn the_archives_of_format_1_open_whole() {
    for name in [
        "ppo-dict-gsde",
        "recurrent-cuda",
        "sac-her",
        "ppo-sym",
        "ppo-shared",
        "ppo-classes",
    ] {
        let frozen =
            Checkpoint::open(repository(&format!("fixtures/format-1/{name}.zip"))).unwrap();
        assert_true(name, &frozen);
        let (_, source) = agents()
            .into_iter()
            .find(|(other, _)| other == name)
            .unwrap();
        assert_eq!(
            (&frozen.tensors, &frozen.optimizers, &frozen.variables),
            (&source.tensors, &source.optimizers, &source.variables)
        );
        assert_eq!(
            (&frozen.attributes, &frozen.statistics, &frozen.lstm_states),
            (&source.attributes, &source.statistics, &source.lstm_states)
        );
    }
}

#[test]
fn archives_of_format_2_keep_their_meaning() {
    let open =
        |name| Checkpoint::open(repository(&format!("fixtures/format-2/{name}.zip"))).unwrap();
    let activation = open("ppo-leaky")
        .policy_kwargs
        .get("activation_fn")
        .unwrap()
        .to_string();
    assert_eq!(
        activation,
        "torch.nn.modules.activation.LeakyReLU(negative_slope=0.2)"
    );
    Policy::new(&open("ppo-leaky")).unwrap();
    let error = Policy::new(&open("dqn-without-statistics")).unwrap_err();
    assert!(
        error.to_string().contains("records that it needs them"),
        "{error}"
    );
}

#[test]
fn lstm_states_from_a_gpu_arrive_with_the_same_values() {
    let states = Checkpoint::from_bytes(migrated(fixture("recurrent-cuda.zip")))
        .unwrap()
        .lstm_states
        .unwrap();
    let values: Vec<_> = states
        .actor
        .iter()
        .chain(&states.critic)
        .flat_map(|state| state.to_f64().unwrap())
        .collect();
    assert_eq!(values, numbers(&truth("recurrent-cuda")["lstm_states"]));
}

#[test]
fn schedule_classes_and_closures_give_the_same_records() {
    assert_eq!(
        open("ppo-classes.zip").schedules,
        open("ppo-closures.zip").schedules
    );
}

#[test]
fn a_windows_model_rezipped_on_a_mac_migrates_as_the_clean_file_does() {
    assert!(migrated(fixture("ppo-cartpole-mac.zip")) == migrated(fixture("ppo-cartpole.zip")));
}
