//! `ckpt-migrate OLD_DIR NEW_DIR`, and `--in-place`.

use ckpt_migrate::Checkpoint;

use crate::support::{Folder, fixture, migrated};

#[test]
fn statistics_are_paired_where_the_layout_leaves_no_doubt() {
    let layouts = [
        ("a/agent.zip", "a/agent.vecnormalize.pkl"),
        ("zoo/CartPole-v1.zip", "zoo/CartPole-v1/vecnormalize.pkl"),
        (
            "callback/rl_model_500_steps.zip",
            "callback/rl_model_vecnormalize_500_steps.pkl",
        ),
    ];
    let folder = layouts
        .iter()
        .fold(Folder::new(), |folder, (model, statistics)| {
            folder
                .with(&format!("old/{model}"), fixture("a2c-normalized.zip"))
                .with(
                    &format!("old/{statistics}"),
                    fixture("a2c-normalized.vecnormalize.pkl"),
                )
        });
    folder
        .run("ckpt-migrate old new && ckpt-lint new", 0)
        .says("6 migrated");
    assert_eq!(folder.files("new"), folder.files("old"));
    for (model, _) in layouts {
        assert!(
            Checkpoint::from_bytes(folder.read(&format!("new/{model}")))
                .unwrap()
                .statistics
                .is_some(),
            "{model}"
        );
    }
}

#[test]
fn a_run_goes_on_past_bad_files_and_ends_with_the_worst_code() {
    let folder = Folder::new()
        .with("old/good.zip", fixture("ppo-cartpole.zip"))
        .with("old/refused.zip", fixture("ppo-sym.zip"))
        .with("old/buffer.pkl", fixture("sac-her.buffer.pkl"))
        .with("old/args.pkl", b"\x80\x04N.")
        .with("old/logs/monitor.csv", "r,l,t");
    folder
        .run("ckpt-migrate old new", 1)
        .says("2 migrated, 0 up to date, 1 refused, 0 failed")
        .says("args.pkl")
        .says("--drop sym");
    assert_eq!(
        folder.files("new"),
        ["args.pkl", "buffer.pkl", "good.zip", "logs/monitor.csv"]
    );
    assert_eq!(folder.read("new/logs/monitor.csv"), b"r,l,t");
    folder
        .run("ckpt-migrate old new --drop sym", 0)
        .says("1 migrated, 2 up to date");
    let folder = folder.with("old/empty.zip", "");
    folder
        .run("ckpt-migrate old new --drop sym", 2)
        .says("3 up to date, 0 refused, 1 failed");
}

#[test]
fn a_rerun_replaces_nothing_that_differs_without_force() {
    let folder = Folder::new()
        .with("old/a.zip", fixture("ppo-cartpole.zip"))
        .with("old/notes", "old")
        .with("new/a.zip", "mine")
        .with("new/notes", "mine");
    folder.run("ckpt-migrate old new", 2).says("--force");
    assert!(folder.read("new/a.zip") == b"mine" && folder.read("new/notes") == b"mine");
    folder.run("ckpt-migrate old new --force", 0);
    assert!(
        folder.read("new/a.zip") == migrated(fixture("ppo-cartpole.zip"))
            && folder.read("new/notes") == b"old"
    );
}

#[test]
fn overlapping_folders_and_dry_runs_write_nothing() {
    let folder = Folder::new().with("old/a.zip", fixture("ppo-cartpole.zip"));
    for target in ["old", "old/new", "."] {
        folder
            .run(&format!("ckpt-migrate old {target}"), 2)
            .says("overlap");
    }
    folder.run(
        "ckpt-migrate old new --dry-run && ckpt-migrate old --in-place --dry-run",
        0,
    );
    assert_eq!(folder.files(""), ["old/a.zip"]);
}

#[test]
fn in_place_keeps_the_original_through_any_rerun() {
    let original = fixture("ppo-cartpole.zip");
    let folder = Folder::new().with("runs/a.zip", original.clone());
    folder
        .run(
            "ckpt-migrate runs --in-place && ckpt-migrate runs --in-place",
            0,
        )
        .says("1 up to date");
    assert_eq!(folder.files("runs"), ["a.zip", "a.zip.bak"]);
    assert!(folder.read("runs/a.zip") == migrated(original.clone()));
    folder.run("ckpt-migrate runs/a.zip --in-place --set gamma=0.5", 0);
    assert!(
        folder.read("runs/a.zip.bak") == original
            && folder.read("runs/a.zip.bak.bak") == migrated(original)
    );
}

#[test]
fn an_unpacked_copy_is_set_aside_with_its_zip() {
    let mut folder = Folder::new().with("hub/m.zip", fixture("ppo-cartpole.zip"));
    for (name, content) in crate::support::Zip::of(&fixture("ppo-cartpole.zip")).0 {
        folder = folder.with(&format!("hub/m/{name}"), content);
    }
    folder
        .run("ckpt-migrate hub --in-place", 0)
        .says("still hold the old code");
    folder.run("rm hub/*.bak && ckpt-lint hub", 0);
    let mut left = folder.files("hub");
    left.retain(|name| !name.ends_with(".bak"));
    assert_eq!(left, ["m.zip"]);
}
