//! Files as people really have them, and files that only look like checkpoints.

use std::io::Write;

use ckpt_migrate::ErrorKind;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use crate::support::{Folder, Zip, assert_fails, fixture, migrated, open};

fn clean() -> Vec<u8> {
    fixture("ppo-cartpole.zip")
}

#[track_caller]
fn assert_as_clean(folder: &Folder, argument: &str) {
    folder.run(&format!("ckpt-migrate {argument} out/new.zip"), 0);
    assert!(
        folder.read("out/new.zip") == migrated(clean()),
        "{argument}"
    );
    folder
        .run(&format!("ckpt-lint {argument}"), 1)
        .says("error[bytecode]");
    folder
        .run(&format!("ckpt-inspect {argument}"), 0)
        .says("PPO");
}

#[test]
fn any_name_will_do() {
    for (name, argument) in [
        ("model", "model"),
        ("MODEL.ZIP", "MODEL.ZIP"),
        ("ppo_0.5.zip", "ppo_0.5"),
        ("mes modèles/模型 1.zip", "'mes modèles/模型 1.zip'"),
    ] {
        assert_as_clean(&Folder::new().with(name, clean()), argument);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "elsewhere a name must be Unicode")]
fn a_name_need_not_be_utf8() {
    let folder = Folder::new().with("model.zip", clean());
    folder.run(r"mv model.zip $'\xff.zip'", 0);
    assert_as_clean(&folder, r"$'\xff.zip'");
}

#[test]
#[cfg_attr(
    windows,
    ignore = "the read-only attribute does not protect a Windows folder"
)]
fn a_read_only_folder_is_only_read() {
    let folder = Folder::new().with("locked/model.zip", clean());
    folder.run("chmod -R a-w locked", 0);
    assert_as_clean(&folder, "locked/model.zip");
    assert_eq!(folder.files("locked"), ["model.zip"]);
    folder.run("chmod -R u+w locked", 0);
}

#[test]
fn unpacked_among_other_files() {
    let folder = Zip::of(&clean())
        .0
        .into_iter()
        .fold(Folder::new(), |folder, (name, content)| {
            folder.with(&format!("run/{name}"), content)
        });
    assert_as_clean(
        &folder
            .with("run/train.py", "pass")
            .with("run/logs/events", [0, 1]),
        "run",
    );
}

#[test]
fn zipped_again_by_any_tool() {
    let members = || Zip::of(&clean());
    let options = SimpleFileOptions::default();
    let mut streamed = zip::ZipWriter::new_stream(Vec::new());
    for (name, content) in members().0 {
        streamed.start_file(name, options).unwrap();
        streamed.write_all(&content).unwrap();
    }
    streamed.set_comment("a comment").unwrap();
    for bytes in [
        members().deflated(),
        members().packed(options.compression_method(CompressionMethod::Bzip2)),
        members().packed(options.large_file(true)),
        streamed.finish().unwrap().into_inner(),
        Zip(members().0.into_iter().rev().collect()).into(),
        members()
            .renamed(|name| format!("top/folder/{name}"))
            .with("top/", "")
            .with("top/README.md", "text")
            .deflated(),
        members().renamed(|name| format!("top\\{name}")).into(),
        members().renamed(|name| format!("./{name}")).into(),
        members()
            .edit("data", |data| [b"\xef\xbb\xbf", data].concat())
            .into(),
        Zip::default().with("model.zip", clean()).deflated(),
    ] {
        assert_as_clean(&Folder::new().with("model.zip", bytes), "model.zip");
    }
}

#[test]
fn a_zip_that_is_cut_off_anywhere_says_so() {
    for whole in [clean(), migrated(clean())] {
        for len in (4..whole.len()).step_by(211) {
            assert_fails(&whole[..len], ErrorKind::Damaged, "cut off");
        }
    }
}

#[test]
fn what_is_no_checkpoint_is_named_with_a_way_on() {
    let members = || Zip::of(&clean());
    let newer = Zip::portable(&open("ppo-default.zip")).edit_json("manifest.json", |manifest| {
        manifest["version"] = 3.into();
        manifest["unknown"] = true.into();
    });
    let cases: [(Vec<u8>, _, _); 9] = [
        (
            "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n".into(),
            "Git LFS pointer",
            "git lfs pull",
        ),
        (
            "\n<!DOCTYPE html>\n<html></html>".into(),
            "HTML page",
            "raw file",
        ),
        (clean()[..9000].to_vec(), "cut off", "get it again"),
        (fixture("failed-save.zip"), "empty", "exclude="),
        (
            Zip::default()
                .with("data", "{}")
                .with("parameters", [0])
                .with("parameter_list", "[]")
                .into(),
            "TensorFlow",
            "retrained",
        ),
        (
            members()
                .without("policy.pth")
                .without("policy.optimizer.pth")
                .into(),
            "SBX",
            "load it with",
        ),
        (
            members().get("policy.pth").to_vec(),
            "bare torch .pth",
            "model.save()",
        ),
        (
            Zip::default()
                .with("a.zip", clean())
                .with("b.zip", clean())
                .into(),
            "several models (a.zip, b.zip)",
            "unpack it",
        ),
        (newer.into(), "version 3", "upgrade"),
    ];
    for (bytes, what, advice) in cases {
        let folder = Folder::new().with("model.zip", bytes);
        for command in [
            "ckpt-migrate model.zip new.zip",
            "ckpt-lint model.zip",
            "ckpt-inspect model.zip",
        ] {
            folder
                .run(command, 2)
                .says("model.zip")
                .says(what)
                .says(advice);
        }
        assert_eq!(folder.files(""), ["model.zip"]);
    }
}
