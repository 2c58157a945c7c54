//! The jobs as library calls.

use std::sync::atomic::Ordering;

use ckpt_migrate::jobs::{self, Control, Inspection, Lint, Migration, Status, Verdict};
use ckpt_migrate::{ErrorKind, ReadOptions, Remedy};

use crate::support::{Folder, fixture};

fn run_folder() -> Folder {
    Folder::new()
        .with("run/a.zip", fixture("ppo-cartpole.zip"))
        .with("run/b.zip", fixture("ppo-sym.zip"))
}

#[test]
fn a_refusal_carries_the_remedy_that_settles_it() {
    let folder = run_folder();
    let mut job = Migration::default();
    let report = job.run(folder.path("run"), folder.path("new")).unwrap();
    let statuses: Vec<_> = report.files.iter().map(|file| file.status).collect();
    assert_eq!(statuses, [Status::Migrated, Status::Refused]);
    let [Remedy::Drop(key)] = &report.files[1].refusals().next().unwrap().remedy[..] else {
        panic!("{report:?}")
    };

    job.read = job.read.drop(key);
    let summary = job
        .run(folder.path("run"), folder.path("new"))
        .unwrap()
        .summary();
    assert_eq!((summary.up_to_date, summary.migrated), (1, 1));
    assert_eq!(
        Lint::new().run(&[folder.path("new")]).unwrap().verdict(),
        Verdict::Passed
    );
}

#[test]
fn a_lint_takes_its_configuration_and_its_baseline() {
    let folder = run_folder().with("lint.toml", "exclude = ['b.zip']\nbaseline = 'known.toml'");
    let (lint, paths) = (
        Lint::from_config(folder.path("lint.toml")).unwrap(),
        [folder.path("run")],
    );
    lint.write_baseline(&paths, folder.path("known.toml"))
        .unwrap();
    let report = lint.run(&paths).unwrap();
    assert_eq!(
        (report.verdict(), report.files.len(), report.left_alone),
        (Verdict::Passed, 1, 1)
    );
    assert!(report.baselined > 0);
}

#[test]
fn a_stopped_migration_writes_nothing() {
    let folder = run_folder();
    let job = Migration::default();
    job.control.stop.store(true, Ordering::Relaxed);
    for (old, new) in [("run", "new"), ("run/a.zip", "new.zip")] {
        let error = job.run(folder.path(old), folder.path(new)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Stopped);
    }
    assert_eq!(folder.files("").len(), 2);
}

#[test]
fn a_refused_file_can_be_inspected_compared_and_checked() {
    let (folder, read) = (run_folder(), ReadOptions::new());
    let [a, b] = ["run/a.zip", "run/b.zip"].map(|name| folder.path(name));
    let Inspection::Agent(agent) = jobs::inspect(&b, &read).unwrap() else {
        panic!()
    };
    assert_eq!(agent.refusals[0].key, "sym");
    assert!(jobs::diff(&a, &a, &read).unwrap().same && !jobs::diff(&a, &b, &read).unwrap().same);
    let mut seen = Vec::new();
    let health = jobs::check_run(
        folder.path("run"),
        &read,
        &Control::default(),
        |checkpoint| {
            seen.push(checkpoint.metrics.finite);
            Ok::<_, ckpt_migrate::Error>(())
        },
    );
    assert_eq!(
        (seen, health.unwrap().first_wrong),
        (vec![true, true], None)
    );
}
