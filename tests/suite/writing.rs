//! The one way to write a file: against a second run, links, signals and other users.

#[cfg(unix)]
use {
    signal_hook::consts::SIGHUP,
    std::fs,
    std::os::unix::{fs::MetadataExt, process::ExitStatusExt},
    std::process::Stdio,
    std::sync::{Arc, atomic::AtomicBool},
};

use crate::support::{Folder, Zip, fixture, migrated};

#[cfg(unix)]
fn mode(folder: &Folder, name: &str) -> u32 {
    fs::metadata(folder.path(name)).unwrap().mode() & 0o777
}

#[test]
fn two_runs_in_place_keep_every_original() {
    let original = fixture("ppo-cartpole.zip");
    let names: Vec<_> = (10..70).map(|number| format!("m{number}.zip")).collect();
    let folder = names.iter().fold(Folder::new(), |folder, name| {
        folder.with(&format!("runs/{name}"), original.clone())
    });
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let output = folder.output("ckpt-migrate runs --in-place");
                // Without NTFS, a file that is being replaced has no name for a moment.
                assert!(output.status.success() || cfg!(windows), "{output:?}");
            });
        }
    });
    assert_eq!(folder.files("runs").len(), 2 * names.len());
    assert!(
        names
            .iter()
            .all(|name| folder.read(&format!("runs/{name}.bak")) == original)
    );
}

#[test]
#[cfg_attr(windows, ignore = "a link needs a privilege on Windows")]
fn a_backup_that_is_only_a_link_does_not_count() {
    let folder = Folder::new().with("m.zip", fixture("ppo-cartpole.zip"));
    folder.run("ln -s m.zip m.zip.bak && ckpt-migrate m.zip --in-place", 0);
    assert!(folder.read("m.zip.bak.bak") == fixture("ppo-cartpole.zip"));
}

#[test]
#[cfg_attr(windows, ignore = "a link needs a privilege on Windows")]
fn links_of_a_mirror_stay_inside_it_and_nothing_is_written_through_one() {
    let folder = Folder::new().with("runs/v1/m.zip", fixture("td3.zip"));
    folder.run("ln -s $PWD/runs/v1 runs/latest && ckpt-migrate runs out", 0);
    assert!(folder.read("out/latest/m.zip") == migrated(fixture("td3.zip")));

    folder.run(
        "rm runs/latest out/latest && ln -s $PWD/runs/v1 out/latest",
        0,
    );
    let folder = folder
        .with("runs/latest/m.zip", fixture("ppo-cartpole.zip"))
        .with("runs/latest/notes", "text");
    folder.run("ckpt-migrate runs out", 2).says("is a link");
    folder.run("ckpt-migrate runs out --force", 0);
    assert_eq!(folder.files("runs/v1"), ["m.zip"]);
    assert!(
        folder.read("runs/v1/m.zip") == fixture("td3.zip")
            && folder.read("out/latest/m.zip") == migrated(fixture("ppo-cartpole.zip"))
    );
}

#[test]
#[cfg_attr(windows, ignore = "a link needs a privilege on Windows")]
fn a_file_that_the_input_links_to_is_input() {
    let folder = Folder::new()
        .with("runs/b.zip", fixture("td3.zip"))
        .with("out/b.zip", fixture("ppo-cartpole.zip"));
    folder
        .run(
            "ln -s ../out/b.zip runs/a.zip && ckpt-migrate runs out --force",
            2,
        )
        .says("a link in the input leads here");
    assert!(folder.read("out/b.zip") == fixture("ppo-cartpole.zip"));
}

#[test]
#[cfg_attr(windows, ignore = "a link needs a privilege on Windows")]
fn a_link_to_a_folder_elsewhere_still_leads_there_and_is_named() {
    let folder = Folder::new()
        .with("a/runs/m.zip", Zip::clean())
        .with("a/store/old.zip", fixture("td3.zip"));
    folder
        .run("ln -s ../store a/runs/store && ckpt-migrate a/runs out", 0)
        .says("a/runs/store is a link");
    assert!(folder.read("out/store/old.zip") == fixture("td3.zip"));
}

#[test]
#[cfg(unix)] // On Windows a file takes its access from its folder.
fn what_is_private_stays_private() {
    let folder = Folder::new()
        .with("runs/private/m.zip", fixture("td3.zip"))
        .with("runs/private/notes", "text")
        .with("open.zip", "");
    folder.run(
        "chmod 600 runs/private/* && chmod 700 runs/private && chmod 664 open.zip && \
         ckpt-migrate runs out",
        0,
    );
    folder.run(
        "ckpt-migrate runs/private/m.zip new.zip && ckpt-migrate runs/private/m.zip open.zip \
         --force",
        0,
    );
    let modes = [
        "out/private",
        "out/private/m.zip",
        "out/private/notes",
        "new.zip",
        "open.zip",
    ]
    .map(|name| mode(&folder, name));
    assert_eq!(modes, [0o700, 0o600, 0o600, 0o600, 0o600]);
    folder.run(
        "chmod 644 runs/private/m.zip && ckpt-migrate runs/private/m.zip new.zip --force",
        0,
    );
    assert_eq!(mode(&folder, "new.zip"), 0o600);
}

#[test]
#[cfg(unix)] // On Windows a file takes its access from its folder.
fn a_file_that_is_replaced_keeps_its_owner() {
    let folder = Folder::new().with("m.zip", fixture("td3.zip"));
    // Only root can give the file away. Anyone else checks that it stays their own.
    folder.run("chown 1234:1234 m.zip 2> /dev/null; chmod 640 m.zip", 0);
    let access = || {
        fs::metadata(folder.path("m.zip"))
            .map(|metadata| (metadata.uid(), metadata.gid(), metadata.mode()))
            .unwrap()
    };
    let before = access();
    folder.run("ckpt-migrate m.zip --in-place", 0);
    assert_eq!(access(), before);
}

#[test]
fn sidecars_go_with_the_archive_that_is_replaced() {
    let statistics = fixture("a2c-normalized.vecnormalize.pkl");
    let folder = Folder::new()
        .with("a.zip", fixture("a2c-normalized.zip"))
        .with("s.pkl", statistics)
        .with("b.zip", Zip::clean());
    folder.run(
        "ckpt-migrate a.zip out/new.zip --vecnormalize s.pkl && touch out/new.replay_buffer.pkl",
        0,
    );
    folder.run(
        "ckpt-migrate a.zip out/new.zip --vecnormalize s.pkl --force",
        0,
    );
    assert_eq!(
        folder.files("out"),
        ["new.replay_buffer.pkl", "new.vecnormalize.pkl", "new.zip"]
    );
    folder
        .run("ckpt-migrate b.zip out/new.zip --force", 0)
        .says("new.vecnormalize.pkl.bak");
    assert_eq!(
        folder.files("out"),
        [
            "new.replay_buffer.pkl.bak",
            "new.vecnormalize.pkl.bak",
            "new.zip"
        ]
    );
}

#[test]
fn a_mirror_loses_the_statistics_that_its_input_has_lost() {
    let folder = Folder::new().with("runs/m.zip", fixture("a2c-normalized.zip"));
    let folder = folder.with(
        "runs/m.vecnormalize.pkl",
        fixture("a2c-normalized.vecnormalize.pkl"),
    );
    folder.run("ckpt-migrate runs out && rm runs/m.vecnormalize.pkl", 0);
    folder.run("ckpt-migrate runs out --force", 0);
    assert_eq!(folder.files("out"), ["m.vecnormalize.pkl.bak", "m.zip"]);
}

/// Starts a migration that has written its temporary file, and waits for the folder's lock, which
/// the caller holds.
#[cfg(unix)]
fn waiting_migration(folder: &Folder, prefix: &str) -> std::process::Child {
    let child = folder
        .shell(&format!("{prefix} exec ckpt-migrate old.zip out/new.zip"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    while folder.files("out").is_empty() {
        std::thread::yield_now();
    }
    child
}

#[test]
#[cfg(unix)] // tests/python/test_wheel.py sends the console events of Windows.
fn a_signal_removes_the_temporary_file_unless_it_is_ignored() {
    // Under `nohup` a child would ignore SIGHUP too. A handler is not inherited.
    signal_hook::flag::register(SIGHUP, Arc::new(AtomicBool::new(false))).unwrap();
    let folder = Folder::new().with("old.zip", Zip::clean());
    fs::create_dir(folder.path("out")).unwrap();
    let lock = fs::File::open(folder.path("out")).unwrap();
    lock.lock().unwrap();
    for signal in [15, 1] {
        let mut child = waiting_migration(&folder, "");
        folder.run(&format!("kill -{signal} {}", child.id()), 0);
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert!(folder.files("out").is_empty());
    }
    let mut child = waiting_migration(&folder, "trap '' HUP;");
    folder.run(&format!("kill -HUP {}", child.id()), 0);
    lock.unlock().unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(folder.files("out"), ["new.zip"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has /dev/full")]
fn a_failed_write_to_standard_output_is_exit_2() {
    let folder = Folder::new().with("m.zip", Zip::clean());
    for line in [
        "ckpt-lint m.zip",
        "ckpt-inspect m.zip",
        "ckpt-migrate m.zip --dry-run",
        "ckpt-migrate --help",
        "ckpt-lint --version",
    ] {
        folder
            .run(&format!("{line} > /dev/full"), 2)
            .says("standard output");
    }
}

#[test]
fn a_callbacks_statistics_go_with_the_archive_that_is_replaced() {
    let folder = Folder::new()
        .with("other.zip", fixture("ppo-default.zip"))
        .with("run_40_steps.zip", fixture("a2c-normalized.zip"));
    let folder = folder.with(
        "run_vecnormalize_40_steps.pkl",
        fixture("a2c-normalized.vecnormalize.pkl"),
    );
    folder
        .run("ckpt-migrate other.zip run_40_steps.zip --force", 0)
        .says("run_vecnormalize_40_steps.pkl.bak");
}

#[test]
#[cfg(unix)] // On Windows a file takes its access from its folder.
fn private_statistics_make_a_private_archive() {
    let folder = Folder::new()
        .with("m.zip", fixture("a2c-normalized.zip"))
        .with("s.pkl", fixture("a2c-normalized.vecnormalize.pkl"));
    folder.run(
        "chmod 644 m.zip; chmod 600 s.pkl; ckpt-migrate m.zip new.zip --vecnormalize s.pkl",
        0,
    );
    assert_eq!(
        [
            mode(&folder, "new.zip"),
            mode(&folder, "new.vecnormalize.pkl")
        ],
        [0o600; 2]
    );
}

#[test]
#[cfg_attr(windows, ignore = "a link needs a privilege on Windows")]
fn a_link_to_a_file_that_is_replaced_in_place_stays_a_link() {
    let folder = Folder::new().with("runs/m.zip", fixture("ppo-cartpole.zip"));
    folder.run(
        "ln -s m.zip runs/latest.zip && ckpt-migrate runs --in-place && test -L runs/latest.zip",
        0,
    );
    assert_eq!(folder.files("runs"), ["latest.zip", "m.zip", "m.zip.bak"]);
}
