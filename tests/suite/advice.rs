//! Each suggested command is run in a shell, and must get past what it was suggested for.

use ckpt_migrate::{Checkpoint, Value};
use serde_json::json;

use crate::support::{Folder, Zip, fixture};

const UNKNOWN: &str = "cmine\nbuild\n(tR.";

fn refused() -> Zip {
    Zip::clean().pickle("mine", UNKNOWN)
}

fn lints_command(folder: &Folder, line: &str) -> String {
    let run = folder.run(&format!("{line} --format json"), 1).json();
    let mut findings = run["files"][0]["findings"].as_array().unwrap().iter();
    findings
        .find(|finding| finding["severity"] == "error")
        .unwrap()["command"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn flags_go_in_front_of_a_double_dash() {
    let folder = Folder::new().with("-old.zip", refused());
    folder.run(
        folder
            .run("ckpt-migrate --set gamma=0.5 -- -old.zip -new.zip", 1)
            .suggestion(),
        0,
    );
    assert_eq!(
        Checkpoint::open(folder.path("-new.zip"))
            .unwrap()
            .attributes
            .get("gamma"),
        Some(&Value::Float(0.5))
    );
}

#[test]
fn a_folders_command_keeps_the_flags_so_that_the_next_run_is_up_to_date() {
    let flags = "--set gamma=0.5 --set buffer_size=9 --drop absent --format sb3 --sb3 2.3";
    for (target, output) in [("out", "out/m.zip"), ("--in-place", "runs/m.zip")] {
        let folder = Folder::new().with("runs/m.zip", refused());
        folder.run(
            folder
                .run(&format!("ckpt-migrate runs {target} {flags}"), 1)
                .suggestion(),
            0,
        );
        assert_eq!(
            Checkpoint::open(folder.path(output))
                .unwrap()
                .attributes
                .get("gamma"),
            Some(&Value::Float(0.5))
        );
        folder
            .run(
                &format!("ckpt-migrate runs {target} {flags} --drop mine"),
                0,
            )
            .says("1 up to date");
    }
}

#[test]
fn a_folders_command_works_where_the_statistics_were_migrated_already() {
    let model = Zip::of(&fixture("a2c-normalized.zip")).pickle("mine", UNKNOWN);
    let folder = Folder::new().with("runs/m.zip", model).with(
        "runs/m.vecnormalize.pkl",
        fixture("a2c-normalized.vecnormalize.pkl"),
    );
    folder.paste(folder.run("ckpt-migrate runs out", 1).suggestion(), 0);
    folder
        .run("ckpt-migrate runs out --drop mine", 0)
        .says("2 up to date");
}

#[test]
#[cfg_attr(
    windows,
    ignore = "these are not Windows names; platforms.rs has those that are"
)]
fn any_name_and_any_key_survive_the_shell() {
    // On macOS a name must be UTF-8.
    let latin_1 = if cfg!(target_os = "linux") {
        r"$'caf\xe9.zip'"
    } else {
        "cafe.zip"
    };
    for (name, key) in [
        (latin_1, "mine"),
        ("'##[a b.zip'", "##[error]"),
        ("./-x.zip", "-it's"),
        ("::m.zip", "::error::x"),
    ] {
        let folder = Folder::new().with("model", Zip::clean().pickle(key, UNKNOWN));
        folder.run(&format!("mv model {name}"), 0);
        folder.run(
            folder
                .run(&format!("ckpt-migrate {name} new.zip"), 1)
                .suggestion(),
            0,
        );
        folder.run(&lints_command(&folder, &format!("ckpt-lint {name}")), 0);
    }
}

#[test]
fn no_output_holds_a_command_for_a_ci_runner() {
    let name = if cfg!(windows) { "m.zip" } else { "::m.zip" };
    let folder = Folder::new().with(
        name,
        Zip::clean()
            .pickle("::error::x", UNKNOWN)
            .pickle("##[error]y", "cmine\nother\n(tR."),
    );
    let programs = [
        "ckpt-lint",
        "ckpt-lint --format json",
        "ckpt-lint --format sarif",
        "ckpt-migrate --dry-run",
        "ckpt-migrate --dry-run --json",
    ];
    for program in programs
        .into_iter()
        .chain(["ckpt-inspect", "ckpt-inspect --json"])
    {
        let output = folder
            .shell(&format!("{program} {name} 2>&1"))
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(
            text.contains("error]y") || text.contains(r"error\\]y"),
            "{program}: {text}"
        );
        assert!(
            !text.contains("##[") && !text.lines().any(|line| line.trim_start().starts_with("::")),
            "{program}: {text}"
        );
    }
}

#[test]
fn one_command_names_the_release_and_the_rest() {
    let folder = Folder::new().with(
        "old.zip",
        Zip::of(&fixture("crossq.zip")).pickle("mine", UNKNOWN),
    );
    folder.run(
        folder
            .run("ckpt-migrate old.zip out.zip --sb3 2.0", 1)
            .suggestion(),
        0,
    );
    folder.run(&lints_command(&folder, "ckpt-lint old.zip --sb3 2.0"), 0);
}

#[test]
fn a_value_that_is_not_the_files_says_so() {
    let folder = Folder::new().with("old.zip", Zip::clean().pickle("clip_range", UNKNOWN));
    folder
        .run("ckpt-migrate old.zip new.zip", 1)
        .says("0.2 is only SB3's default clip range, not the file's value");
    let folder = Folder::new().with("old.zip", Zip::clean().pickle("policy_class", UNKNOWN));
    let refusal = folder
        .run("ckpt-migrate old.zip new.zip", 1)
        .says("only you know what belongs in the place of MODULE.CLASS");
    folder
        .paste(refusal.suggestion(), 2)
        .says("put your own value in its place");
}

#[test]
fn only_cartpoles_bounds_get_cartpoles_advice() {
    let bounds = "--set observation_space.low=[-1,-3.4028235e38,-1,-1] --set \
                  observation_space.high=[1,3.4028235e38,1,1]";
    let folder = Folder::new().with("old.zip", Zip::clean());
    folder.run(
        &format!("ckpt-migrate old.zip new.zip {bounds} && ckpt-lint new.zip --deny-warnings"),
        0,
    );
}

#[test]
fn a_name_that_promises_another_format_is_an_error() {
    let folder = Folder::new().with("old.zip", Zip::clean());
    folder
        .run("ckpt-migrate old.zip new.onnx", 2)
        .says("converts nothing to .onnx");
    assert_eq!(folder.files(""), ["old.zip"]);
}

#[test]
fn statistics_of_another_shape_are_told_by_their_own_shape() {
    let folder = Folder::new()
        .with("old.zip", fixture("a2c-normalized.zip"))
        .with("s.pkl", fixture("a2c-normalized.vecnormalize.pkl"));
    let line = "ckpt-migrate old.zip new.zip --vecnormalize s.pkl --set \
                'observation_space=Box(-1, 1, (5,))'";
    folder
        .run(line, 2)
        .says("for observations of shape [4], and the model sees Box(-1.0, 1.0, (5,), float32)");
}

#[test]
fn a_pickle_that_only_shares_a_name_with_sb3s_is_not_written() {
    for (module, words) in [
        ("__main__", "neither VecNormalize statistics"),
        ("stable_baselines.common.vec_env", "TensorFlow"),
    ] {
        let pickle = [
            &b"\x80\x02c"[..],
            module.as_bytes(),
            b"\nVecNormalize\n)\x81}Vsize\nK\x03sb.",
        ]
        .concat();
        let folder = Folder::new().with("old.pkl", pickle);
        folder
            .run("ckpt-migrate old.pkl new.pkl --drop statistics", 2)
            .says(words);
        assert_eq!(folder.files(""), ["old.pkl"]);
    }
}

#[test]
fn a_model_that_sb3_cannot_train_is_not_written_and_still_opens() {
    let folder = Folder::new().with("old.zip", Zip::clean().set("batch_size", json!(0)));
    let unfit = Checkpoint::open(folder.path("old.zip")).unwrap();
    assert!(
        unfit
            .save(folder.path("new.zip"))
            .is_err_and(|error| error.to_string().contains("batch_size"))
    );
    folder.run(
        folder
            .run("ckpt-migrate old.zip new.zip --format portable", 1)
            .says("SB3's default")
            .suggestion(),
        0,
    );
    folder
        .run("ckpt-migrate new.zip other.zip --set learning_rate=-1", 1)
        .says("no rate below 0");
}
