//! Users' own networks. `tests/python` compares them with real torch.

use base64::Engine;
use ckpt_migrate::{Checkpoint, ErrorKind, Policy, ReadOptions, RecoveredNetwork, Rule};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::{Folder, Zip, assert_fails, examine, has, migrated, repository};

fn file(name: &str) -> Vec<u8> {
    std::fs::read(repository(&format!("fixtures/{name}"))).unwrap()
}

fn agent() -> Vec<u8> {
    file("networks/agent.zip")
}

fn pickled_by(minor: u8) -> Vec<u8> {
    let text = file(&format!("networks/py3{minor}.txt"));
    base64::engine::general_purpose::STANDARD
        .decode(text.trim_ascii())
        .unwrap()
}

fn network(checkpoint: &Checkpoint) -> RecoveredNetwork {
    checkpoint.recovered_networks().next().unwrap().clone()
}

fn description() -> Value {
    serde_json::to_value(network(&Checkpoint::from_bytes(agent()).unwrap())).unwrap()
}

fn assert_gives_the_recorded_values(checkpoint: &Checkpoint) {
    let truth: Value = serde_json::from_slice(&file("networks/agent.json")).unwrap();
    let observations: Vec<Vec<f32>> =
        serde_json::from_value(truth["observations"].clone()).unwrap();
    let policy = Policy::new(checkpoint).unwrap();
    for (observation, wanted) in observations.iter().zip(truth["values"].as_array().unwrap()) {
        let value = policy.value(observation).unwrap();
        assert!(
            (f64::from(value) - wanted.as_f64().unwrap()).abs() < 1e-5,
            "{value} is not {wanted}"
        );
    }
}

#[test]
fn every_python_gives_the_same_network() {
    let expected = Checkpoint::from_bytes(agent()).unwrap();
    assert_gives_the_recorded_values(&expected);
    for minor in 6..=15 {
        let zip = Zip::of(&agent()).pickle("policy_kwargs", pickled_by(minor));
        let checkpoint =
            Checkpoint::from_bytes(zip).unwrap_or_else(|error| panic!("3.{minor}: {error}"));
        assert!(network(&checkpoint) == network(&expected), "3.{minor}");
    }
}

#[test]
fn a_frozen_archive_keeps_its_network() {
    assert_gives_the_recorded_values(
        &Checkpoint::from_bytes(file("format-2/ppo-recovered.zip")).unwrap(),
    );
}

#[test]
fn the_original_fails_lint_and_its_migration_is_clean() {
    let report = examine(agent());
    assert!(
        has(&report, Rule::Bytecode)
            && has(&report, Rule::RecoveredNetwork)
            && !has(&report, Rule::UserClass)
    );
    Folder::new()
        .with("old.zip", agent())
        .with("new.zip", migrated(agent()))
        .run("ckpt-lint new.zip --deny-warnings", 0);
}

#[test]
fn a_class_that_is_allowed_stays_by_name() {
    let checkpoint = ReadOptions::new()
        .allow("__main__.Reader")
        .unwrap()
        .from_bytes(agent())
        .unwrap();
    assert_eq!(checkpoint.recovered_networks().count(), 0);
}

#[test]
fn inspect_shows_the_layers() {
    let layers = "__main__.Reader(Linear(6) → Linear(6) → Sigmoid → Linear(4) → Linear(4) → Sigmoid → BatchNorm";
    Folder::new()
        .with("old.zip", agent())
        .run("ckpt-inspect old.zip", 0)
        .says(layers);
}

#[test]
fn weights_that_the_class_does_not_build_are_refused() {
    let other = Zip::of(&crate::support::fixture("ppo-cartpole.zip"))
        .pickle("policy_kwargs", pickled_by(12));
    assert_fails(
        other,
        ErrorKind::Refused,
        "has `mix`, which the saved weights lack",
    );
}

#[test]
fn a_description_that_is_unsound_is_refused() {
    let steps = "/methods/forward/evaluation/steps";
    let last = description()
        .pointer(steps)
        .unwrap()
        .as_array()
        .unwrap()
        .len()
        - 1;
    let last_step = format!("{steps}/{last}");
    let step = |op: Value| json!({"op": op, "inputs": [last - 1]});
    for (place, value, words) in [
        (&*last_step, step(json!({"sum": [0]})), "across the rows"),
        (
            &last_step,
            step(json!({"reshape": [1, 4]})),
            "mixes the rows",
        ),
        (&last_step, step(json!({"permute": [1, 0]})), "batch"),
        (
            &last_step,
            step(json!({"dropout": {"rate": 0.5, "shared": []}})),
            "random",
        ),
        (
            &last_step,
            step(json!({"activation": {"function": "load"}})),
            "no such activation",
        ),
        (&last_step, step(json!("eval")), "unknown variant"),
        (
            &last_step,
            json!({"op": "detach", "inputs": [last]}),
            "not there",
        ),
        (
            &last_step,
            step(json!({"pad": {"axis": 1, "sides": [0, 900_000_000], "value": 0}})),
            "network-numbers",
        ),
        (
            "/tensors/0/name",
            json!("layers..weight"),
            "no module would list",
        ),
        (
            "/tensors/0/name",
            json!("norm.weight"),
            "no module would list",
        ),
        ("/tensors/0/dtype", json!("object"), "dtype"),
        ("/widths/0", json!(5), "where SB3 needs"),
        ("/class", json!("os.system('x')"), "not a name"),
    ] {
        let mut changed = description();
        *changed.pointer_mut(place).unwrap() = value;
        let error = RecoveredNetwork::from_json(&changed.to_string())
            .unwrap_err()
            .to_string();
        assert!(error.contains(words), "{place}: {error}");
    }
}

/// The JSON pointer of every number in `value`.
fn numbers_in(value: &Value, place: &str, found: &mut Vec<String>) {
    match value {
        Value::Number(_) => found.push(place.to_owned()),
        Value::Array(items) => (0..)
            .zip(items)
            .for_each(|(at, item)| numbers_in(item, &format!("{place}/{at}"), found)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, item)| numbers_in(item, &format!("{place}/{key}"), found)),
        _ => {}
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_changed_description_never_panics(
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&[0, 1, 2, 3, 7, 1 << 31, u64::MAX][..])), 1..3)
    ) {
        static ORIGINAL: std::sync::LazyLock<Value> = std::sync::LazyLock::new(description);
        let (mut changed, mut places) = (ORIGINAL.clone(), Vec::new());
        numbers_in(&changed, "", &mut places);
        for (place, number) in changes {
            *changed.pointer_mut(place.get::<String>(&places)).unwrap() = number.into();
        }
        if let Ok(network) = RecoveredNetwork::from_json(&changed.to_string()) {
            prop_assert!(RecoveredNetwork::from_json(&network.to_json().unwrap()).unwrap() == network);
        }
    }
}
