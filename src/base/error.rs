//! The one error type.

use std::fmt;

use super::text::printable;
use crate::lint::Finding;

/// The result of every fallible function of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written, or the output exists.
    Io,
    /// The input is something else: a Git LFS pointer, a web page, a bare `.pth`.
    NotACheckpoint,
    /// The input is cut off or malformed.
    Damaged,
    /// The input is over one of the stated limits.
    Limit,
    /// The input is sound, but this release cannot do what was asked with it.
    Unsupported,
    /// The input was understood and rejected. [`Error::findings`] says why.
    Refused,
    /// An argument is wrong, or a checkpoint that the caller changed does not add up.
    Invalid,
}

/// An error that reads from file to member to key to cause.
///
/// Its text is safe to print: control characters from a file are escaped.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    findings: Vec<Finding>,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The findings that caused this error, if any did.
    pub fn findings(&self) -> &[Finding] {
        &self.0.findings
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = printable(&message.to_string());
        Self(Box::new(Details { kind, message, findings: Vec::new() }))
    }

    pub(crate) fn damaged(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn foreign(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotACheckpoint, message)
    }

    pub(crate) fn from_findings(kind: ErrorKind, findings: Vec<Finding>) -> Self {
        let causes: Vec<_> = findings.iter().map(Finding::to_string).collect();
        Self(Box::new(Details { kind, message: causes.join("; "), findings }))
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Names the file, member or key in which the error arose.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{}: {}", printable(&place.to_string()), self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // Our own errors travel through `Read` and `Write` implementations.
        error.downcast::<Self>().unwrap_or_else(|error| Self::new(ErrorKind::Io, error))
    }
}

/// [`Error::within`] for results.
pub(crate) trait Within<T> {
    fn within(self, place: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Within<T> for Result<T, E> {
    fn within(self, place: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().within(place))
    }
}
