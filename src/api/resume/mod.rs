//! Training from one file to another, with all that lies beside each.

mod buffer;
mod notice;
mod options;
mod plan;
mod run;
mod saves;
mod tensorboard;

pub use notice::Notice;
pub use options::ResumeOptions;
pub use run::Run;
