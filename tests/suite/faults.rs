//! Whatever goes wrong, old files stay whole and no partial output gets the target's name.

use std::process::Stdio;

use ckpt_migrate::{Checkpoint, Tensor, WriteOptions};

use crate::support::{Folder, fixture, open};

fn folder() -> Folder {
    Folder::new().with("old.zip", fixture("ppo-cnn.zip"))
}

#[test]
fn an_existing_file_is_replaced_only_with_force() {
    let folder = folder().with("new.zip", "precious");
    folder
        .run("ckpt-migrate old.zip new.zip", 2)
        .says("--force");
    assert_eq!(folder.read("new.zip"), b"precious");
    folder.run("ckpt-migrate old.zip new.zip --force --dry-run", 0);
    assert_eq!(folder.read("new.zip"), b"precious");
    folder.run(
        "ckpt-migrate old.zip new.zip --force && ckpt-lint new.zip",
        0,
    );
}

#[test]
#[cfg_attr(windows, ignore = "a link needs a privilege on Windows")]
fn the_input_is_never_the_output_under_any_name() {
    let folder = folder();
    folder.run(
        "ln old.zip hard.zip && ln -s old.zip soft.zip && ln -s . here",
        0,
    );
    for pair in ["old.zip absent/../old.zip", ". absent/.."] {
        folder
            .run(&format!("ckpt-migrate {pair} --force"), 2)
            .says("does not exist");
    }
    for pair in [
        "old.zip old.zip",
        "old old.zip",
        "old.zip hard.zip",
        "old.zip soft.zip",
        "soft.zip old.zip",
        "old.zip here/old.zip",
    ] {
        folder
            .run(&format!("ckpt-migrate {pair} --force"), 2)
            .says("input itself");
        assert!(folder.read("old.zip") == fixture("ppo-cnn.zip"), "{pair}");
    }
}

#[test]
fn the_statistics_that_were_given_are_never_replaced_by_the_new_sidecar() {
    let statistics = fixture("a2c-normalized.vecnormalize.pkl");
    let folder = Folder::new()
        .with("old.zip", fixture("a2c-normalized.zip"))
        .with("new.vecnormalize.pkl", statistics.clone());
    folder
        .run(
            "ckpt-migrate old.zip new.zip --vecnormalize new.vecnormalize.pkl --force",
            2,
        )
        .says("input itself");
    assert!(folder.read("new.vecnormalize.pkl") == statistics && !folder.path("new.zip").exists());
}

#[test]
#[cfg_attr(windows, ignore = "Windows has no limit on the size of a file")]
fn a_full_disk_leaves_the_old_files() {
    let folder = folder().with("new.zip", "precious");
    for arguments in ["new.zip --force", "--in-place"] {
        // With its signal ignored, a limit on file size fails a write as a full disk does.
        folder
            .run(
                &format!("trap '' XFSZ; ulimit -f 64; ckpt-migrate old.zip {arguments}"),
                2,
            )
            .says("too large");
        assert_eq!(folder.files(""), ["new.zip", "old.zip"]);
        assert!(
            folder.read("new.zip") == b"precious"
                && folder.read("old.zip") == fixture("ppo-cnn.zip")
        );
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows has no limit on the size of a file")]
fn a_kill_in_the_middle_of_writing_leaves_the_old_files() {
    let mut large = open("ppo-default.zip");
    large.variables.insert(
        "padding",
        Tensor::from_f32(&[1 << 20], &vec![0.0; 1 << 20]).unwrap(),
    );
    let old = WriteOptions::new().to_bytes(&large).unwrap();
    let folder = Folder::new()
        .with("old.zip", old.clone())
        .with("new.zip", "precious");
    // Unless it is ignored, that signal kills the process at exactly this many KiB.
    for kibibytes in [0, 1, 2000, 4200, 8000] {
        let line = format!("ulimit -c 0 -f {kibibytes}; exec ckpt-migrate old.zip new.zip --force");
        assert_eq!(
            folder.output(&line).status.code(),
            None,
            "it was not killed"
        );
        assert!(folder.read("new.zip") == b"precious" && folder.read("old.zip") == old);
    }
    folder.run("ckpt-migrate old.zip new.zip --force", 0);
    assert_eq!(
        Checkpoint::open(folder.path("new.zip")).unwrap().variables,
        large.variables
    );
    folder.run("ckpt-lint .", 0).says("2 files checked");
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    let folder = folder();
    for (line, code) in [
        ("ckpt-lint old.zip", 1),
        ("ckpt-inspect old.zip", 0),
        ("ckpt-migrate old.zip new.zip --json", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder
            .shell(line)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), output.stderr.as_slice()),
            (Some(code), &b""[..]),
            "{line}"
        );
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows has no named pipes in folders")]
fn a_pipe_or_a_device_in_place_of_a_file_is_an_error_and_no_hang() {
    let folder = folder();
    folder
        .run("mkfifo pipe.zip && ckpt-lint pipe.zip", 2)
        .says("not a regular file");
    folder
        .run("ckpt-migrate old.zip pipe.zip --force", 2)
        .says("not a regular file");
}
