//! A reference to a Python class by name.

use std::fmt;
use std::str::FromStr;

use crate::base::text::shortened;
use crate::base::{Error, Result};
use crate::python::names::{self, Known, RecordKind, Role};

/// A Python class, named and never loaded.
///
/// ```
/// let class: ckpt_migrate::ClassName = "torch.nn.ReLU".parse()?;
/// assert_eq!((class.module(), class.name()), ("torch.nn.modules.activation", "ReLU"));
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClassName(Box<(String, String)>);

impl ClassName {
    /// Both parts must be dotted identifiers, which makes them safe in a pickle, a message and a command.
    pub(crate) fn new(module: &str, name: &str) -> Result<Self> {
        let is_identifier = |part: &str| !part.is_empty() && part.chars().all(|character| character.is_alphanumeric() || character == '_');
        if module.len() + name.len() > 300 || !module.split('.').chain(name.split('.')).all(is_identifier) {
            return Err(Error::invalid(format!("`{}` is not a name that Python can import", shortened(&format!("{module}.{name}"), 100))));
        }
        Ok(Self::literal(module, name))
    }

    /// For names in our own source.
    pub(crate) fn literal(module: &str, name: &str) -> Self {
        Self(Box::new((module.to_owned(), name.to_owned())))
    }

    /// The module that defines it.
    pub fn module(&self) -> &str {
        &self.0.0
    }

    /// Its name in that module.
    pub fn name(&self) -> &str {
        &self.0.1
    }

    /// Whether this is a user's own class, rather than one of SB3's or torch's that a checkpoint may name freely.
    pub fn is_users(&self) -> bool {
        !matches!(
            self.known(),
            Some(Known::Class(_) | Known::Record(RecordKind::ReplayBuffer) | Known::TorchDType(_) | Known::NumpyScalarType(_))
        )
    }

    pub(crate) fn known(&self) -> Option<Known> {
        names::lookup(self.module(), self.name())
    }

    pub(crate) fn role(&self) -> Option<Role> {
        if let Some(Known::Class(role)) = self.known() { Some(role) } else { None }
    }

    /// Whether no user could mean to allow it: it reaches the system, or is part of pickling itself.
    pub(crate) fn is_forbidden(&self) -> bool {
        self.is_users()
            && (names::is_dangerous(self.module(), self.name()) || matches!(self.known(), Some(Known::LoadFromBytes | Known::Encode)))
    }
}

impl FromStr for ClassName {
    type Err = Error;

    /// Takes `module.Name`, or `module:Outer.Inner`. torch's short names become the defining ones.
    fn from_str(text: &str) -> Result<Self> {
        let split = text.split_once(':').or_else(|| text.rsplit_once('.'));
        let (module, name) = split.ok_or_else(|| Error::invalid(format!("`{text}` lacks its module, as in `my_models.{text}`")))?;
        let defining = match module {
            "torch.nn" | "nn" | "th.nn" => vec!["torch.nn.modules.activation".to_owned(), "torch.nn.modules.linear".to_owned()],
            "torch.optim" | "th.optim" => vec![format!("torch.optim.{}", name.to_lowercase())],
            _ => Vec::new(),
        };
        Self::new(defining.iter().find(|module| names::lookup(module, name).is_some()).map_or(module, String::as_str), name)
    }
}

impl fmt::Display for ClassName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.module(), if self.name().contains('.') { ':' } else { '.' }, self.name())
    }
}
