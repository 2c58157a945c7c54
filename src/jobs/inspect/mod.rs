//! Looks into files without changing them: one file, two files, or the checkpoints of a run.

mod diff;
mod file;
mod health;
pub(crate) mod logs;
mod run;
mod sidecar;
mod table;
pub(crate) mod wording;

pub use diff::{ChangedValue, Difference, MovedLayer, diff};
pub use file::{InspectedAgent, Inspection, inspect};
pub use health::Metrics;
pub use logs::{Curve, Logs};
pub use run::{CheckpointHealth, RunHealth, check_run};
pub use sidecar::{RunningMoments, SidecarContent, SidecarSummary};
