//! SB3 release numbers.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// An SB3 release, to its minor version.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::Release;
/// assert!("2.10".parse::<Release>()? > "2.7.1".parse()?);
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release(u32);

impl Release {
    /// The oldest release that loads what we write.
    pub(crate) const OLDEST: Self = Self::v2(0);
    /// Later than any release: what fails before it fails everywhere.
    pub(crate) const NONE: Self = Self::v2(u32::MAX);

    pub(crate) const fn v2(minor: u32) -> Self {
        Self(minor)
    }

    pub(crate) fn minor(self) -> u32 {
        self.0
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Result<Vec<u32>, _> = text.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok([2]) => Ok(Self::OLDEST),
            Ok([2, minor] | [2, minor, _]) if *minor < u32::MAX => Ok(Self(*minor)),
            _ => Err(Error::invalid(format!(
                "`{text}` is not an SB3 release from 2.0 on, such as 2.7"
            ))),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "2.{}", self.0)
    }
}
