//! Resumes training from one file to another, with the sidecar files of each.

mod best;
mod buffer;
mod lock;
mod names;
mod options;
mod plan;
mod requeue;
mod run;
mod saves;
mod tensorboard;
mod zoo;

pub use options::ResumeOptions;
pub use run::Run;
