//! The programs, for the binaries and for a host that carries them, as the Python module does.
//!
//! ```
//! let answer = ckpt_migrate::cli::lint(&["fixtures/legacy/ppo-cartpole.zip".into()]);
//! assert_eq!(answer.code, 1);
//! assert!(answer.output.contains("error[bytecode]"));
//! ```

mod command;
mod entry;
mod environment;
mod eval;
mod export;
mod findings;
mod inspect;
mod json;
mod lint;
mod migrate;
mod options;
mod program;
mod resume;
mod signals;
mod walk;
mod wildcards;

pub use entry::{Program, inspect, lint, migrate};
pub use program::{Answer, parse_size};
