//! Refusals, and the `--set`, `--drop` and `--allow` that get past them.

use ckpt_migrate::{Checkpoint, ReadOptions, Schedule, Value};

use crate::support::{Folder, Zip, fixture, open, pickle_in, replaced};

fn folder(name: &str) -> Folder {
    Folder::new().with("old.zip", fixture(name))
}

#[test]
fn a_migration_says_what_it_did() {
    let expected = "wrote new.zip (PPO, 32 steps)\n  fixed   learning_rate";
    let run = folder("ppo-cnn.zip").run("ckpt-migrate old.zip new.zip", 0);
    assert!(run.stdout.starts_with(expected), "{}", run.stdout);
    run.says(
        "learning_rate, lr_schedule holds bytecode for Python 3.6 to 3.7; it computes 0.00025 * p",
    )
    .says("  routine replaced gym's spaces with Gymnasium's, dropped");
}

#[test]
fn a_carried_attribute_is_refused_by_name_and_can_be_dropped() {
    let folder = folder("ppo-sym.zip");
    let refusal = folder
        .run("ckpt-migrate old.zip new.zip", 1)
        .says("sym holds")
        .says("__main__.Symbols");
    assert_eq!(
        refusal.suggestion(),
        "ckpt-migrate old.zip new.zip --drop sym"
    );
    assert_eq!(folder.files(""), ["old.zip"]);
    folder.paste(refusal.suggestion(), 0);
    let new = Checkpoint::open(folder.path("new.zip")).unwrap();
    assert!(!new.attributes.contains("sym") && new.attributes.contains("notes"));
    assert_eq!(new.history, ["--drop sym"]);
}

#[test]
fn each_run_needs_its_own_allow() {
    let folder = folder("ppo-opaque.zip");
    let refusal = folder
        .run("ckpt-migrate old.zip new.zip", 1)
        .says("policy_kwargs.features_extractor_class");
    assert!(refusal.suggestion().ends_with("--allow __main__.Opaque"));
    folder
        .run(
            "ckpt-migrate old.zip new.zip --drop policy_kwargs.features_extractor_class",
            1,
        )
        .says("contradict");
    folder.run(
        "ckpt-migrate old.zip new.zip --allow __main__.Opaque=models.Net",
        0,
    );
    folder
        .run("ckpt-lint new.zip", 1)
        .says("--allow models.Net");
    folder.run("ckpt-migrate new.zip newer.zip", 1);
    folder.run(
        "ckpt-lint new.zip --allow models.Net && ckpt-inspect new.zip",
        0,
    );
}

#[test]
fn one_refusal_names_every_key() {
    let call = "cmine\nbuild\n(tR.";
    let file = Zip::clean()
        .pickle("first", call)
        .pickle("clip_range", call)
        .pickle("learning_rate", call)
        .pickle("last", pickle_in("ppo-sym.zip", "sym"));
    let folder = Folder::new().with("old.zip", file);
    let refusal = folder
        .run("ckpt-migrate old.zip new.zip", 1)
        .says("--drop first")
        .says("--drop last")
        .says("--set clip_range=");
    folder.paste(refusal.suggestion(), 0);
    folder.run("ckpt-lint new.zip --deny-warnings", 0);
}

#[test]
fn json_that_has_no_portable_form_costs_only_its_own_key() {
    let entries = format!(
        r#"{{"entropy": [1{:040}], "log": "caf\udce9 \ud83d\udc80 \\udce9","#,
        0
    );
    let folder = Folder::new().with(
        "old.zip",
        Zip::clean().edit("data", |data| replaced(data, b"{", entries.as_bytes())),
    );
    folder
        .run(
            folder
                .run("ckpt-migrate old.zip new.zip", 1)
                .says("--drop entropy")
                .suggestion(),
            0,
        )
        .says("U+FFFD");
    assert_eq!(
        Checkpoint::open(folder.path("new.zip"))
            .unwrap()
            .attributes
            .get("log"),
        Some(&"caf\u{fffd} \u{1f480} \\udce9".into())
    );
}

#[test]
fn set_takes_literals_formulas_classes_and_dotted_keys() {
    let options = ReadOptions::new()
        .set("gamma", "0.5")
        .set("_last_obs", "['a', (1, None)]")
        .set("clip_range_vf", "0.1 * p")
        .set("policy_kwargs.activation_fn", "torch.nn.ReLU");
    let new = options.from_bytes(fixture("ppo-default.zip")).unwrap();
    assert_eq!(new.attributes.get("gamma"), Some(&Value::Float(0.5)));
    assert_eq!(
        new.attributes.get("_last_obs").unwrap().to_string(),
        "['a', (1, None)]"
    );
    assert_eq!(
        new.schedules.get("clip_range_vf"),
        Some(&Schedule::linear(0.1, 0.0))
    );
    assert!(format!("{:?}", new.network().unwrap()).contains("ReLU"));
}

#[test]
fn an_edit_that_would_spoil_the_archive_is_an_error() {
    let folder = folder("ppo-default.zip");
    for edit in [
        "--drop absent",
        "--drop observation_space",
        "--drop learning_rate",
        "--set gamma",
        "--set learning_rate=fast",
        "--set policy_kwargs.net_arch=[9]",
    ] {
        let output = folder.output(&format!("ckpt-migrate old.zip new.zip {edit}"));
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && !folder.path("new.zip").exists(),
            "{edit}"
        );
    }
}

#[test]
fn dropping_an_optimizer_resets_it() {
    let new = ReadOptions::new()
        .drop("policy.optimizer")
        .from_bytes(fixture("ppo-default.zip"))
        .unwrap();
    let states = |checkpoint: &Checkpoint| {
        checkpoint
            .optimizers
            .get("policy.optimizer")
            .unwrap()
            .parameters()
            .map(|p| p.steps())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (states(&open("ppo-default.zip")), states(&new)),
        (vec![Some(2.0); 8], vec![None; 8])
    );
}

#[test]
fn a_model_that_needs_a_newer_sb3_than_asked_for_is_refused() {
    let folder = folder("crossq.zip");
    folder
        .run("ckpt-migrate old.zip new.zip --sb3 2.0", 1)
        .says("--sb3 2.4");
    folder.run(
        "ckpt-migrate old.zip new.zip --sb3 2.4 && ckpt-lint new.zip --sb3 2.4",
        0,
    );
    folder.run("ckpt-lint new.zip --sb3 2.3", 1);
}

#[test]
fn statistics_go_into_the_archive_and_beside_it() {
    let folder =
        folder("a2c-normalized.zip").with("stats.pkl", fixture("a2c-normalized.vecnormalize.pkl"));
    folder
        .run("ckpt-migrate old.zip --dry-run", 0)
        .says("taken from stats.pkl");
    let report = folder
        .run(
            "ckpt-migrate old.zip new.zip --vecnormalize stats.pkl --json",
            0,
        )
        .json();
    assert_eq!(
        report["files"][0]["written"],
        serde_json::json!(["new.zip", "new.vecnormalize.pkl"])
    );
    assert!(
        Checkpoint::open(folder.path("new.zip"))
            .unwrap()
            .statistics
            .is_some()
    );
    let folder = folder.with("other.pkl", fixture("ppo-dict-gsde.vecnormalize.pkl"));
    folder
        .run("ckpt-migrate old.zip wrong.zip --vecnormalize other.pkl", 2)
        .says("statistics are for");
}
