//! The one error type.

use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::message::Message;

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
    /// An argument is wrong, or a checkpoint that the caller changed is inconsistent.
    Invalid,
    /// An environment's spaces are not the agent's.
    SpaceMismatch,
    /// The caller's stop flag was set.
    Stopped,
}

/// An error that reads from file to member to key to cause.
///
/// Its text is safe to print: control characters from a file are escaped.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: Message,
    source: Option<Arc<std::io::Error>>,
    /// What a later layer has to say, which this one knows nothing of.
    attachment: Option<Arc<dyn Any + Send + Sync>>,
}

// Nothing in an error ever changes behind a reference.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Its text, for a front end that spells remedies in its own way.
    pub fn message(&self) -> &Message {
        &self.0.message
    }

    #[doc(hidden)]
    pub fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "it was stopped")
    }

    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<Message>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind,
            message,
            source: None,
            attachment: None,
        }))
    }

    pub(crate) fn with_attachment(mut self, attachment: impl Any + Send + Sync) -> Self {
        self.0.attachment = Some(Arc::new(attachment));
        self
    }

    pub(crate) fn attachment<T: Any>(&self) -> Option<&T> {
        self.0.attachment.as_ref()?.downcast_ref()
    }

    #[doc(hidden)]
    pub fn damaged(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    #[doc(hidden)]
    pub fn invalid(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unsupported(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    #[doc(hidden)]
    pub fn foreign(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::NotACheckpoint, message)
    }

    #[doc(hidden)]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Names the file, member or key in which the error arose.
    #[doc(hidden)]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = Message::from(format!("{place}: ")).then(self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// The source is the system's own error, where a file could not be read or written. The message has
/// its text too.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // Our own errors travel through `Read` and `Write` implementations.
        error.downcast::<Self>().unwrap_or_else(|source| {
            let mut error = Self::new(ErrorKind::Io, source.to_string());
            error.0.source = Some(Arc::new(source));
            error
        })
    }
}

#[doc(hidden)]
impl From<ckpt_nn::Error> for Error {
    fn from(error: ckpt_nn::Error) -> Self {
        match error {
            ckpt_nn::Error::Unsupported(why) => Self::unsupported(why),
            ckpt_nn::Error::Invalid(why) => Self::invalid(why),
            ckpt_nn::Error::Torch(why) => Self::invalid(format!("libtorch: {why}")),
        }
    }
}

impl From<Error> for Message {
    fn from(error: Error) -> Self {
        error.0.message
    }
}

/// [`Error::within`] for results.
pub trait Within<T> {
    fn within(self, place: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Within<T> for Result<T, E> {
    fn within(self, place: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().within(place))
    }
}
