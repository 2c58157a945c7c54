//! Whatever SB3 or RL Zoo would unpickle, import or open because of a file is checked, or named as
//! unchecked.

use ckpt_migrate::{Checkpoint, ErrorKind, Rule};
use serde_json::json;

use crate::support::{Folder, Zip, assert_fails, examine, fixture, has, migrated, open, position};

const PAYLOAD: &[u8] = b"\x80\x02cos\ngetcwd\n(tR.";

fn models() -> Folder {
    Folder::new().with("models/m.zip", Zip::clean())
}

fn hostile_data() -> Vec<u8> {
    Zip::clean().pickle("extra", PAYLOAD).get("data").to_vec()
}

#[test]
fn an_environment_in_data_is_an_error_and_is_left_out() {
    for env in [
        json!("plugin:Task-v0"),
        json!("CartPole-v1"),
        json!(["anything"]),
    ] {
        let folder = Folder::new().with("old.zip", Zip::clean().set("env", env));
        folder.run("ckpt-lint old.zip", 1).says("error[env-import]");
        folder
            .run(
                "ckpt-migrate old.zip new.zip && ckpt-migrate old.zip other.zip --drop env && \
                 ckpt-lint new.zip",
                0,
            )
            .says("changed env");
        assert!(
            !Checkpoint::open(folder.path("new.zip"))
                .unwrap()
                .attributes
                .contains("env")
        );
        folder.run("ckpt-migrate old.zip again.zip --set env=plugin:Task-v0", 1);
    }
}

#[test]
fn an_archive_of_ours_that_names_an_environment_still_opens_and_loses_it() {
    let archive = Zip::of(&migrated(Zip::clean())).set("env", json!("plugin:Task-v0"));
    let archive = archive.edit_json("manifest.json", |manifest| {
        manifest["attributes"]["env"] = json!("plugin:Task-v0")
    });
    assert!(has(&examine(archive.clone()), Rule::EnvImport));
    assert!(
        !Checkpoint::from_bytes(archive)
            .unwrap()
            .attributes
            .contains("env")
    );
}

#[test]
fn nothing_takes_the_place_of_sb3s_machinery_or_gets_called_with_an_environment() {
    let algorithm = "cstable_baselines3.sac.sac\nSAC\n";
    for file in [
        Zip::clean().pickle("_setup_model", format!("{algorithm}.")),
        Zip::clean().pickle("rollout_buffer_class", format!("{algorithm}.")),
        Zip::clean().pickle(
            "policy_kwargs",
            format!("(Vnet_arch\n(I8\nlVoptimizer_class\n{algorithm}d."),
        ),
    ] {
        Folder::new()
            .with("m.zip", file)
            .run("ckpt-lint m.zip", 1)
            .says("error[bad-setting]");
    }
}

#[test]
fn a_loader_cannot_be_handed_to_a_constructor_that_calls_it() {
    let generator =
        "cnumpy.random._pickle\n__generator_ctor\n(C\x01Actorch.storage\n_load_from_bytes\ntR";
    let space =
        format!("cgymnasium.spaces.discrete\nDiscrete\n(I2\ntR(V_np_random\n{generator}db.");
    Folder::new()
        .with("m.zip", Zip::clean().pickle("action_space", space))
        .run("ckpt-lint m.zip", 1)
        .says("_load_from_bytes");
}

#[test]
fn a_log_folder_elsewhere_is_reported() {
    for folder in ["s3://bucket/logs", "../../logs", "/etc"] {
        assert!(
            has(
                &examine(Zip::clean().set("tensorboard_log", json!(folder))),
                Rule::HomePath
            ),
            "{folder}"
        );
    }
}

#[test]
fn a_member_named_data_is_never_passed_over() {
    let portable = Zip::portable(&open("ppo-default.zip"));
    let in_folder = Zip::clean().renamed(|name| format!("model/{name}"));
    let nested = Zip::default().with("model.zip", Zip::clean());
    for zip in [portable, in_folder, nested] {
        Folder::new()
            .with("m.zip", zip.with("data", hostile_data()))
            .run("ckpt-lint m.zip", 1)
            .says("error[unread-member] data");
    }
    let folder = models().with(
        "models/alone.zip",
        Zip::default().with("data", hostile_data()),
    );
    for line in [
        "ckpt-lint models",
        "ckpt-lint --scan models/alone.zip",
        "ckpt-migrate models out",
    ] {
        folder.run(line, 2).says("alone.zip");
    }
    models()
        .with(
            "models/table.zip",
            Zip::default().with("data", "{\"rows\": []}"),
        )
        .run("ckpt-lint models", 0);
}

#[test]
fn a_directory_that_python_reads_otherwise_is_refused() {
    let hostile: Vec<u8> = Zip::clean().with("zzzz", hostile_data()).into();
    let mut undercounted = hostile.clone();
    let end = undercounted.len() - 22;
    undercounted[end + 8] -= 1;
    undercounted[end + 10] -= 1;
    assert!(
        examine(undercounted)
            .check()
            .is_err_and(|error| error.kind() == ErrorKind::Damaged)
    );

    // The second zip has the layout of the first, so its offsets fit both.
    let mut twin = hostile.clone();
    let name = position(&twin, b"zzzz");
    twin[name] = b'y';
    assert_fails([hostile, twin].concat(), ErrorKind::Damaged, "zip");
}

#[test]
fn a_checkpoint_behind_other_bytes_cannot_shadow_a_model() {
    let shadow = [
        &b"#!/bin/sh\n"[..],
        &Vec::from(Zip::clean().with("data", hostile_data())),
    ]
    .concat();
    for name in ["models/m", "models/ppo_lr0.001"] {
        models()
            .with(name, shadow.clone())
            .run("ckpt-lint models", 2)
            .says("other bytes in front");
    }
}

#[test]
fn a_pickle_without_a_mark_is_found_under_any_name() {
    for name in [
        "vec_normalize.p",
        "vecnormalize_lr0.001",
        "replay_buffer.bin",
        "policy",
        "notes.txt",
    ] {
        models()
            .with(&format!("models/{name}"), &PAYLOAD[2..])
            .run("ckpt-lint models", 1)
            .says("os.getcwd");
    }
    models()
        .with("models/replay_buffer.csv", "count\nfirst\nsecond\n")
        .run("ckpt-lint models --deny-warnings", 0);
}

#[test]
fn zips_inside_an_unpacked_checkpoint_are_checked_and_named() {
    let folder = Zip::clean()
        .0
        .into_iter()
        .fold(Folder::new(), |folder, (name, content)| {
            folder.with(&format!("models/{name}"), content)
        });
    let folder = folder.with(
        "models/runs/bad.zip",
        Zip::clean().with("data", hostile_data()),
    );
    folder
        .run("ckpt-lint models", 1)
        .says("models/runs/bad.zip")
        .says("2 files checked");
    folder
        .run("ckpt-migrate models new.zip", 0)
        .says("models/runs/bad.zip");
}

#[test]
fn a_pickle_under_a_name_that_people_load_must_be_vouched_for() {
    let unknown = b"\x80\x02cplugin\nbuild\n(tR.";
    for name in [
        "m.vecnormalize.pkl",
        "vec_normalize.pkl",
        "m/vecnormalize.pkl",
        "replay_buffer.pkl",
        "sac_replay_buffer",
        "policy.pkl",
    ] {
        for pickle in [PAYLOAD, &PAYLOAD[2..], unknown] {
            let folder = models().with(&format!("models/{name}"), pickle);
            folder.run("ckpt-lint models", 1).says(name);
            folder.run(&format!("ckpt-lint --scan models/{name}"), 1);
            folder.run("ckpt-migrate models out", 1).says(name);
            assert_eq!(folder.files("out"), ["m.zip"]);
        }
    }
}

#[test]
fn another_librarys_pickle_is_named_as_unchecked() {
    let folder = models()
        .with("models/forest.pkl", b"\x80\x02csklearn.tree\nTree\n)\x81.")
        .with("models/scores.pkl", b"\x80\x02]K\x01a.");
    folder
        .run("ckpt-lint models", 0)
        .says("unchecked: models/forest.pkl")
        .says("2 other files left alone");
    assert_eq!(
        folder.run("ckpt-lint models --format json", 0).json()["unchecked"],
        json!(["models/forest.pkl"])
    );
    folder
        .with("models/scores.pkl", PAYLOAD)
        .run("ckpt-lint models", 1)
        .says("os.getcwd");
}

#[test]
fn rl_zoos_settings_are_checked_for_what_it_would_run() {
    let with_config = |pairs: &str| {
        let text = format!(
            "!!python/object/apply:collections.OrderedDict\n- - - gamma\n    - 0.9\n{pairs}"
        );
        models().with("models/Task-v0/config.yml", text)
    };
    for pairs in [
        "  - - normalize\n    - true\n",
        "  - - normalize\n    - '{''norm_obs'': True, ''norm_reward'': False}'\n",
        "  - - env_wrapper\n    - - sb3_contrib.common.wrappers.TimeFeatureWrapper\n      - \
         rl_zoo3.wrappers.HistoryWrapper:\n          name: os.system\n",
    ] {
        with_config(pairs).run("ckpt-lint models --deny-warnings", 0);
    }
    for pairs in [
        "  - - normalize\n    - __import__('os').getcwd()\n",
        "  - - \"\\x6eormalize\"\n    - print(1)\n",
        "  - - seed\n    - !!python/object/apply:os.getcwd []\n",
        "  - - seed\n    - !<tag:yaml.org,2002:python/object/apply:os.getcwd> []\n",
        "  - - normalize\n    - !!str {=: print(1)}\n",
        "  - - !!str {=: normalize}\n    - print(1)\n",
        "  - - env_wrapper\n    - mine.Wrapper\n",
        "  - - vec_env_wrapper\n    - - mine.Wrapper: {}\n",
    ] {
        with_config(pairs)
            .run("ckpt-lint models", 1)
            .says("error[zoo-config]");
    }
    with_config("  - - env_wrapper\n    - mine.Wrapper\n")
        .run("ckpt-lint models --allow mine.Wrapper", 0);
}

#[test]
fn a_refused_attribute_hides_no_other_finding_by_its_name() {
    for key in ["helper", "policy_fn", "latent_space", "policy_kwargs_old"] {
        let file = Zip::clean().pickle(key, "cmine\nbuild\n(tR.");
        assert!(
            examine(file.clone()).checkpoint.unwrap().network().is_ok(),
            "{key}"
        );
        assert!(
            has(
                &examine(file.set("policy_kwargs", json!({ "net_arch": [7] }))),
                Rule::ShapeMismatch
            ),
            "{key}"
        );
    }
}

#[test]
fn what_is_written_opens_under_the_same_limits() {
    let history: Vec<_> = (0..1_000_000).map(|step| f64::from(step) / 7.0).collect();
    let folder = Folder::new().with(
        "old.zip",
        Zip::of(&fixture("ppo-default.zip")).set("history", json!(history)),
    );
    folder.run("ckpt-migrate old.zip new.zip && ckpt-lint new.zip", 0);

    // Each of these empty sets is one opcode here, and several in the output.
    let sets = [&b"("[..], &[0x8f].repeat(1_900_000), b"l."].concat();
    let folder = Folder::new().with("old.zip", Zip::clean().pickle("history", sets));
    folder
        .run("ckpt-migrate old.zip new.zip --format sb3", 2)
        .says("would not open")
        .says("--max-size");
    assert_eq!(folder.files(""), ["old.zip"]);
}

#[test]
fn a_setting_that_could_not_be_checked_is_an_error() {
    const RANGE: &str = "cbuiltins\nrange\n(I3\ntR.";
    for file in [
        Zip::clean().pickle("gamma", RANGE),
        Zip::clean().set("learning_rate", json!(null)),
    ] {
        Folder::new()
            .with("m.zip", file)
            .run("ckpt-lint m.zip", 1)
            .says("error[unsupported-value]");
    }
    Folder::new()
        .with("m.zip", Zip::clean().pickle("mine", RANGE))
        .run("ckpt-lint m.zip", 0)
        .says("warning[unsupported-value]");
}

#[test]
fn an_edit_after_which_sb3_would_not_train_is_refused() {
    for (name, edit) in [
        (
            "ppo-default.zip",
            "policy_kwargs.activation_fn=torch.nn.PReLU",
        ),
        (
            "ppo-default.zip",
            "policy_kwargs.optimizer_kwargs.differentiable=True",
        ),
        ("ppo-default.zip", "learning_rate=3e-4/p"),
        ("qrdqn.zip", "target_update_interval=0"),
        ("crossq.zip", "batch_size=1"),
    ] {
        Folder::new()
            .with("old.zip", fixture(name))
            .run(&format!("ckpt-migrate old.zip new.zip --set {edit}"), 1);
    }
}
