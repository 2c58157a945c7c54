//! The error type.

use std::fmt;

use ckpt_core::{ErrorKind, Message, message};

/// Whatever an environment fails with.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// The result of every fallible function of this module.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why training could not start or continue. After any of these, [`Trainer`](crate::Trainer) holds its
/// last finished update.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The checkpoint needs something that this runtime does not have.
    Unsupported(Message),
    /// A setting is out of range, or a device is missing.
    Invalid(Message),
    /// The environment failed.
    Env(EnvError),
    /// The environment could not be made.
    Unavailable(Message),
    /// An update gave NaN or infinity.
    NonFinite,
    /// [`Options::stop`](crate::Options::stop) was set.
    Stopped,
    /// libtorch failed, as when memory runs out.
    Torch(String),
    /// The checkpoint cannot be read, is inconsistent, or does not fit the environment.
    Checkpoint(ckpt_core::Error),
}

impl Error {
    /// Its text, for a front end that spells remedies in its own way.
    pub fn message(&self) -> Message {
        match self {
            Self::Unsupported(why) | Self::Invalid(why) | Self::Unavailable(why) => why.clone(),
            Self::Env(cause) => format!("the environment failed: {cause}").into(),
            Self::NonFinite => {
                "training diverged to NaN or infinity; try a lower learning rate".into()
            }
            Self::Stopped => "training was stopped".into(),
            Self::Torch(why) => message!["libtorch: ", why],
            Self::Checkpoint(error) => error.message().clone(),
        }
    }

    /// Whether the agent was understood and rejected, as opposed to a failure on the way.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Checkpoint(error) => {
                matches!(error.kind(), ErrorKind::Refused | ErrorKind::Unsupported)
            }
            other => matches!(other, Self::Unsupported(_)),
        }
    }

    /// The findings that caused this error, if any did.
    pub fn findings(&self) -> &[ckpt_core::Finding] {
        match self {
            Self::Checkpoint(error) => error.findings(),
            _ => &[],
        }
    }

    #[doc(hidden)]
    pub fn invalid(why: impl Into<Message>) -> Self {
        Self::Invalid(why.into())
    }

    pub(crate) fn unsupported(why: impl Into<Message>) -> Self {
        Self::Unsupported(why.into())
    }

    /// Names the file that it concerns.
    #[doc(hidden)]
    pub fn within(self, file: &std::path::Path) -> Self {
        let place = format!("{}: ", file.display());
        match self {
            Self::Unsupported(why) => Self::Unsupported(message![place, why]),
            Self::Invalid(why) => Self::Invalid(message![place, why]),
            Self::Checkpoint(error) => Self::Checkpoint(error.within(file.display())),
            other => other,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Checkpoint(error) => error.source(),
            _ => None,
        }
    }
}

impl From<ckpt_core::Error> for Error {
    fn from(error: ckpt_core::Error) -> Self {
        Self::Checkpoint(error)
    }
}

#[doc(hidden)]
impl From<ckpt_nn::Error> for Error {
    fn from(error: ckpt_nn::Error) -> Self {
        match error {
            ckpt_nn::Error::Unsupported(why) => Self::unsupported(why),
            ckpt_nn::Error::Invalid(why) => Self::invalid(why),
            ckpt_nn::Error::Torch(why) => Self::Torch(why),
        }
    }
}
