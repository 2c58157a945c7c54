//! What reading a file can find: the rule table, and findings as data.

mod check;
mod finding;
mod reading;
mod relations;
mod rule;

pub(crate) use check::check_value;
pub use finding::{Finding, Outcome, Severity};
pub(crate) use reading::Reading;
pub use rule::Rule;
