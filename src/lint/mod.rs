//! What reading a file can find: the rule table, and findings as data.

mod finding;
mod rule;

pub use finding::{Finding, Outcome, Severity};
pub use rule::Rule;
