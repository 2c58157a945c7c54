//! The error type.

use std::fmt;

/// The result of every fallible function of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a graph could not be compiled or run.
#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// An operation has no derivative, or the export cannot express it.
    Unsupported(String),
    /// Shapes do not fit, a weight is missing, or an input is out of range.
    Invalid(String),
    /// libtorch failed, as when memory runs out.
    Torch(String),
}

/// Returns [`Error::Invalid`] with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)*)));
        }
    };
}
pub(crate) use ensure;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unsupported(why) | Self::Invalid(why) | Self::Torch(why)) = self;
        f.write_str(why)
    }
}

impl std::error::Error for Error {}

#[cfg(feature = "torch")]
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
