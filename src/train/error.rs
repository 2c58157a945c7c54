//! The one error type.

/// Whatever an environment fails with.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// The result of every fallible function of this module.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why training could not start or go on. After any of these, [`Trainer`](crate::train::Trainer)
/// holds its last finished update.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The checkpoint needs something that this runtime does not have.
    #[error("{0}")]
    Unsupported(String),
    /// A setting is out of range, a device is missing, or the environment's spaces are not the
    /// checkpoint's.
    #[error("{0}")]
    Invalid(String),
    /// The environment failed.
    #[error("the environment failed: {0}")]
    Env(EnvError),
    /// An update gave NaN or infinity.
    #[error("training diverged to NaN or infinity; try a lower learning rate")]
    NonFinite,
    /// [`Options::stop`](crate::train::Options::stop) was set.
    #[error("training was stopped")]
    Stopped,
    /// libtorch failed, as when memory runs out.
    #[error("libtorch: {0}")]
    Torch(String),
    /// The checkpoint does not add up, or cannot be read.
    #[error(transparent)]
    Checkpoint(#[from] crate::base::Error),
}

impl Error {
    /// Names the file that it concerns.
    pub(crate) fn within(self, file: &std::path::Path) -> Self {
        let file = file.display();
        match self {
            Self::Unsupported(why) => Self::Unsupported(format!("{file}: {why}")),
            Self::Invalid(why) => Self::Invalid(format!("{file}: {why}")),
            Self::Checkpoint(error) => Self::Checkpoint(error.within(file)),
            other => other,
        }
    }
}

#[cfg(feature = "torch")]
#[doc(hidden)]
impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        // A C++ backtrace follows the first line.
        Self::Torch(
            error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned(),
        )
    }
}
