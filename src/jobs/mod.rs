//! Whole jobs on files and folders, each with a typed report. The programs only parse and print.
//!
//! | job | start at | report |
//! |---|---|---|
//! | migrate a file or a folder | [`Migration`] | [`MigrationReport`] |
//! | lint, with a configuration and a baseline | [`Lint`] | [`LintReport`] |
//! | see what a file holds | [`inspect`] | [`Inspection`] |
//! | compare two files | [`diff`] | [`Difference`] |
//! | find where a run diverged | [`check_run`] | [`CheckpointHealth`] and [`RunHealth`] |
//! | rank agents | `rank`, with the feature `train` | `Ranking` |
//!
//! ```
//! use ckpt_migrate::jobs::{Lint, Migration, Verdict};
//!
//! # let folder = tempfile::tempdir()?;
//! # let new = folder.path().join("new.zip");
//! let old = "fixtures/legacy/ppo-cartpole.zip";
//! assert_eq!(Lint::new().run(&[old])?.verdict(), Verdict::Failed);
//! assert_eq!(Migration::default().run(old, &new)?.summary().migrated, 1);
//! assert_eq!(Lint::new().run(&[new])?.verdict(), Verdict::Passed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod control;
#[cfg(feature = "train")]
mod film;
pub(crate) mod inspect;
mod lint;
mod migrate;
#[cfg(feature = "train")]
mod rank;
pub(crate) mod walk;

pub use control::Control;
#[cfg(feature = "train")]
pub use film::{check_video, film};
pub use inspect::{
    ChangedValue, CheckpointHealth, Curve, Difference, InspectedAgent, Inspection, Logs, Metrics,
    MovedLayer, RunHealth, RunningMoments, SidecarContent, SidecarSummary, check_run, diff,
    inspect,
};
pub use lint::{Lint, LintReport, LintedFile, Verdict};
pub use migrate::{MigratedFile, Migration, MigrationReport, Status, Summary};
#[cfg(feature = "train")]
pub use rank::{RankedAgent, Ranking, rank, rank_on};
