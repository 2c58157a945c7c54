//! What Windows and macOS do differently with files. Most of it is checked on every system.

use std::fs::{self, File};

use ckpt_migrate::{Checkpoint, Tensor, Value, WriteOptions};
use serde_json::json;

use crate::support::{Folder, Zip, fixture, migrated, open};

#[test]
fn a_file_that_is_open_or_read_only_is_replaced_in_place() {
    // Above 16 MiB an input stays open while the output is written.
    let mut large = open("ppo-default.zip");
    let tensor = Tensor::from_f32(&[5 << 20], &vec![1.0; 5 << 20]).unwrap();
    large.variables.insert("ballast", tensor);
    large
        .attributes
        .insert("tensorboard_log", Value::from("/logs"));
    let large = WriteOptions::new()
        .format(ckpt_migrate::Format::Sb3)
        .to_bytes(&large)
        .unwrap();
    let small = fixture("ppo-cartpole.zip");
    let folder = Folder::new()
        .with("large.zip", large)
        .with("open.zip", small.clone())
        .with("locked.zip", small.clone());
    let reader = File::open(folder.path("open.zip")).unwrap();
    let mut permissions = fs::metadata(folder.path("locked.zip"))
        .unwrap()
        .permissions();
    permissions.set_readonly(true);
    fs::set_permissions(folder.path("locked.zip"), permissions).unwrap();

    folder
        .run("ckpt-migrate large.zip open.zip locked.zip --in-place", 0)
        .says("3 migrated");
    drop(reader);
    assert_eq!(folder.files("").len(), 6, "{:?}", folder.files(""));
    for name in ["open.zip", "locked.zip"] {
        assert!(folder.read(name) == migrated(small.clone()));
        assert!(folder.read(&format!("{name}.bak")) == small);
    }
    assert!(
        Checkpoint::open(folder.path("large.zip"))
            .unwrap()
            .variables
            .contains("ballast")
    );
}

#[test]
fn a_path_may_be_longer_than_260_characters() {
    let deep = ["a folder with a long name"; 12].join("/");
    let folder = Folder::new().with(&format!("{deep}/m.zip"), fixture("ppo-cartpole.zip"));
    folder.run(
        &format!(
            "ckpt-migrate '{deep}/m.zip' '{deep}/new.zip' && ckpt-migrate '{deep}/m.zip' --in-place"
        ),
        0,
    );
    assert_eq!(folder.files(&deep), ["m.zip", "m.zip.bak", "new.zip"]);
}

#[test]
fn wildcards_name_inputs() {
    let folder = Folder::new()
        .with("a.zip", Zip::clean())
        .with("b.zip", fixture("ppo-cartpole.zip"));
    folder.paste("ckpt-lint *.zip", 1).says("2 files checked");
    folder
        .paste("ckpt-eval *.zip --env CartPole-v1 --episodes 1", 0)
        .says("b.zip");
    folder.paste("ckpt-inspect b*", 0).says("PPO");
    folder
        .paste("ckpt-migrate ?.zip --in-place", 0)
        .says("2 migrated");
}

#[test]
fn a_suggested_command_keeps_every_character_of_a_key() {
    let key = "a b&echo $(x)%PATH%\"^|`!\\";
    let file = Zip::clean()
        .pickle(key, b"cmine\nThing\n)R.")
        .set("x", json!(1));
    let folder = Folder::new().with("my runs/100% $m.zip", file);
    let refused = folder.run("ckpt-migrate 'my runs/100% $m.zip' new.zip", 1);
    folder.paste(refused.suggestion(), 0);
    assert!(
        !Checkpoint::open(folder.path("new.zip"))
            .unwrap()
            .attributes
            .contains(key)
    );
}

#[test]
fn finders_files_are_not_mirrored() {
    let companion = [0, 5, 22, 7, 0, 2, 0, 0];
    let folder = Folder::new()
        .with("old/m.zip", Zip::clean())
        .with("old/._m.zip", companion)
        .with("old/._m.vecnormalize.pkl", companion)
        .with("old/.DS_Store", "old");
    let folder = folder.with("new/.DS_Store", "Finder has been here");
    folder.run(
        "ckpt-lint old && ckpt-eval old --env CartPole-v1 --episodes 1 && ckpt-migrate old new",
        0,
    );
    assert_eq!(folder.files("new"), [".DS_Store", "m.zip"]);
}

#[test]
fn a_pattern_matches_an_accent_in_either_form() {
    let folder = Folder::new()
        .with("mode\u{300}les/m.zip", fixture("ppo-cartpole.zip"))
        .with("clean.zip", Zip::clean());
    folder.run("ckpt-lint", 1);
    folder
        .with("ckpt-lint.toml", "exclude = [\"mod\u{e8}les\"]")
        .run("ckpt-lint", 0);
}

#[cfg(windows)]
#[test]
fn a_name_that_windows_reserves_is_refused() {
    let folder = Folder::new().with("m.zip", Zip::clean());
    for name in ["nul", "aux.zip", "COM1/m.zip", "m.zip:stream", "new.zip."] {
        folder
            .run(&format!("ckpt-migrate m.zip {name} --force"), 2)
            .says("Windows");
    }
    assert_eq!(folder.files(""), ["m.zip"]);
}

#[cfg(windows)]
#[test]
fn a_file_that_another_program_holds_stays_as_it_is() {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_SHARE_READ: u32 = 1;

    let folder = Folder::new()
        .with("m.zip", Zip::clean())
        .with("new.zip", "precious");
    let _holder = File::options()
        .read(true)
        .share_mode(FILE_SHARE_READ)
        .open(folder.path("new.zip"))
        .unwrap();
    folder
        .run("ckpt-migrate m.zip new.zip --force", 2)
        .says("another program");
    assert_eq!(
        (folder.read("new.zip"), folder.files("").len()),
        (b"precious".to_vec(), 2)
    );
}
