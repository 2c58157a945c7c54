//! Resumes training from one file to another, with the sidecar files of each.

mod buffer;
mod options;
mod plan;
mod run;
mod saves;
mod tensorboard;

pub use options::ResumeOptions;
pub use run::Run;
