//! `ckpt-lint --baseline`: new bytecode fails, and the backlog waits.

use crate::support::{Folder, Zip, fixture, repository};

/// No Windows name holds a quote or a line break.
const ODD_NAME: &str = if cfg!(windows) {
    "weird.zip"
} else {
    "we\"ird\n.zip"
};

fn adopted() -> Folder {
    let folder = Folder::new()
        .with("old/a_1000.zip", fixture("ppo-cartpole.zip"))
        .with("old/a_900.zip", fixture("ppo-closures.zip"))
        .with(&format!("old/{ODD_NAME}"), fixture("td3.zip"))
        .with("clean.zip", Zip::clean());
    folder.run("ckpt-lint", 1);
    folder.run("ckpt-lint --write-baseline known.toml", 0);
    folder
}

const CHECK: &str = "ckpt-lint --baseline known.toml --deny-warnings";

#[test]
fn the_backlog_passes_from_any_folder_and_the_file_is_stable() {
    let folder = adopted();
    let written = folder.read("known.toml");
    insta::assert_snapshot!(String::from_utf8_lossy(&written).replace("weird", r#"we\"ird\n"#));
    folder.run(CHECK, 0).says("in the baseline");
    folder.run(
        "cd old && ckpt-lint a_900.zip --write-baseline ../known.toml",
        0,
    );
    assert_eq!(folder.read("known.toml"), written);

    let folder = folder.with("ckpt-lint.toml", "baseline = 'known.toml'");
    folder.run("cd old && ckpt-lint && ckpt-lint --scan a_900.zip", 0);
    folder.run("ckpt-lint --no-baseline", 1);
}

#[test]
fn a_new_a_copied_or_a_changed_file_fails_and_a_moved_one_passes() {
    adopted()
        .with("old/new.zip", fixture("ppo-cnn.zip"))
        .run(CHECK, 1)
        .says("old/new.zip");
    adopted()
        .with("old/a_900.zip", fixture("ppo-cartpole.zip"))
        .run(CHECK, 1)
        .says("changed since the baseline: ./old/a_900.zip");
    let folder = adopted();
    folder.run(&format!("mv old/a_900.zip b.zip && {CHECK}"), 0);
    folder.run(&format!("cp b.zip c.zip && {CHECK}"), 1);
    folder
        .run(&format!("rm b.zip c.zip && {CHECK}"), 0)
        .says("gone since the baseline: 1 file");
}

#[test]
fn what_could_not_be_checked_is_never_accepted() {
    let folder = adopted().with("empty.zip", "");
    folder
        .run("ckpt-lint --write-baseline known.toml", 2)
        .says("the file is empty");
    folder.run(CHECK, 2);
}

#[test]
fn only_a_baseline_is_read_or_replaced() {
    let folder = adopted().with("notes.toml", "seed = 0");
    for name in ["notes.toml", "clean.zip"] {
        let before = folder.read(name);
        folder
            .run(&format!("ckpt-lint --write-baseline {name}"), 2)
            .says("only a baseline");
        folder
            .run(&format!("ckpt-lint --baseline {name}"), 2)
            .says(name);
        assert_eq!(folder.read(name), before);
    }
    folder
        .run("ckpt-lint --baseline absent.toml", 2)
        .says("--write-baseline` makes one");
}

#[test]
fn a_baseline_in_a_subfolder_means_the_same_from_everywhere() {
    let folder = adopted();
    folder.run("ckpt-lint --write-baseline ci/known.toml", 0);
    let written = folder.read("ci/known.toml");
    folder.run(
        "cd old && ckpt-lint a_900.zip --write-baseline ../ci/known.toml",
        0,
    );
    assert_eq!(folder.read("ci/known.toml"), written);
    folder.run(
        "cd old && cp a_900.zip b.zip && ckpt-lint b.zip --baseline ../ci/known.toml",
        1,
    );
}

#[test]
fn the_fix_for_new_files_leaves_the_backlog_alone() {
    let folder = adopted()
        .with("old/b.zip", fixture("ppo-cnn.zip"))
        .with("old/c.zip", fixture("ppo-cnn.zip"));
    folder.paste(folder.run(CHECK, 1).first_fix(), 0);
    assert_eq!(folder.read("old/a_900.zip"), fixture("ppo-closures.zip"));
    folder.run(&format!("rm old/*.bak && {CHECK}"), 0);
}

#[test]
fn the_hook_sees_what_ci_sees() {
    let hook = std::fs::read_to_string(repository(".pre-commit-hooks.yaml")).unwrap();
    assert!(hook.contains("entry: ckpt-lint --scan\n  files: .\n"));
    let legacy = fixture("ppo-cartpole.zip");
    let mut folder = Folder::new()
        .with("a.zip.bak", legacy.clone())
        .with("ppo_lr0.001", legacy.clone())
        .with("train.py", "pass");
    for (name, content) in Zip::of(&legacy).0 {
        folder = folder.with(&format!("unpacked/{name}"), content);
    }
    for name in ["a.zip.bak", "ppo_lr0.001", "unpacked/data"] {
        folder
            .run(&format!("ckpt-lint --scan train.py {name}"), 1)
            .says("error[bytecode]");
    }
    folder.run("ckpt-lint --scan train.py", 0);
}
