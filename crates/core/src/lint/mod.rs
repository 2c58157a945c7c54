//! What reading a file can find: the table of rules, findings as data, and the checks of a whole
//! checkpoint.

mod environment;
mod finding;
mod finite;
mod memory;
mod optimizers;
mod paths;
mod reading;
mod relations;
mod rule;
mod schedules;
mod settings;
mod shapes;
mod validate;

pub use finding::{Finding, Outcome};
pub(crate) use reading::{Allowed, Reading};
pub use rule::{Rule, Severity};
