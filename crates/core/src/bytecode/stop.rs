//! Why a run ends without a value.

use crate::error::{Error, ErrorKind};
use crate::schedule::Term;

pub(super) enum Stop {
    /// Python certainly raises here.
    Raises,
    /// This condition has no value anywhere on the path.
    NoValue(Term),
    /// We cannot prove what happens. The text goes on from "the function ...".
    Refused(String),
    /// The same, as a whole sentence, for a cause that lies at an earlier place.
    Located(String),
    /// The same, for some value of a number. It is worth trying again over a narrower range of
    /// progress.
    Unmodelled(String),
    OverBudget(String),
}

pub(super) type Flow<T> = Result<T, Stop>;

pub(super) fn refuse<T>(what: impl Into<String>) -> Flow<T> {
    Err(Stop::Refused(what.into()))
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Limit => Self::OverBudget(format!("is {error}")),
            _ => Self::Refused(format!("cannot be followed: {error}")),
        }
    }
}
