//! Training from one file to another, with all that lies beside each.

mod buffer;
mod options;
mod plan;
mod run;
mod saves;
mod tensorboard;

pub use options::ResumeOptions;
pub use run::Run;
