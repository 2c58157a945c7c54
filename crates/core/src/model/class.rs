//! A reference to a Python class by name.

use std::fmt;
use std::str::FromStr;

use super::{ClassKind, RecordKind, Role};
use crate::error::{Error, Result};
use crate::text::shortened;

/// A Python class, named and never loaded.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// let class: ckpt_migrate::ClassName = "torch.nn.ReLU".parse()?;
/// assert_eq!((class.module(), class.name()), ("torch.nn.modules.activation", "ReLU"));
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClassName(Box<(String, String)>);

impl ClassName {
    /// Both parts must be dotted identifiers, which makes them safe in a pickle, a message and a
    /// command.
    pub(crate) fn new(module: &str, name: &str) -> Result<Self> {
        if module.len() + name.len() > 300
            || !module.split('.').chain(name.split('.')).all(is_identifier)
        {
            return Err(Error::invalid(format!(
                "`{}` is not a name that Python can import",
                shortened(&format!("{module}.{name}"), 100)
            )));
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

    /// Whether this is a user's own class, rather than one of SB3's or torch's that a checkpoint
    /// may name freely.
    pub fn is_users(&self) -> bool {
        !matches!(
            self.kind(),
            Some(
                ClassKind::Role(_)
                    | ClassKind::Record(RecordKind::ReplayBuffer)
                    | ClassKind::TorchDType(_)
                    | ClassKind::NumpyScalarType(_)
            )
        )
    }

    #[doc(hidden)]
    pub fn kind(&self) -> Option<ClassKind> {
        ClassKind::of(self.module(), self.name())
    }

    pub(crate) fn role(&self) -> Option<Role> {
        if let Some(ClassKind::Role(role)) = self.kind() {
            Some(role)
        } else {
            None
        }
    }

    /// Whether no user could mean to allow it: it reaches the system, or is part of pickling
    /// itself.
    pub(crate) fn is_forbidden(&self) -> bool {
        let is_codec = (self.module(), self.name()) == ("_codecs", "encode");
        self.is_users() && (is_dangerous(self.module(), self.name()) || is_codec)
    }
}

fn is_identifier(part: &str) -> bool {
    !part.is_empty()
        && part
            .chars()
            .all(|character| character.is_alphanumeric() || character == '_')
}

impl FromStr for ClassName {
    type Err = Error;

    /// Takes `module.Name`, or `module:Outer.Inner`. torch's short names become the defining ones.
    fn from_str(text: &str) -> Result<Self> {
        let split = text.split_once(':').or_else(|| text.rsplit_once('.'));
        let (module, name) = split.ok_or_else(|| {
            Error::invalid(format!(
                "`{text}` lacks its module, as in `my_models.{text}`"
            ))
        })?;
        let defining = match module {
            "torch.nn" | "nn" | "th.nn" => vec![
                "torch.nn.modules.activation".to_owned(),
                "torch.nn.modules.linear".to_owned(),
            ],
            "torch.optim" | "th.optim" => vec![format!("torch.optim.{}", name.to_lowercase())],
            _ => Vec::new(),
        };
        Self::new(
            defining
                .iter()
                .find(|module| ClassKind::of(module, name).is_some())
                .map_or(module, String::as_str),
            name,
        )
    }
}

impl fmt::Display for ClassName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}{}",
            self.module(),
            if self.name().contains('.') { ':' } else { '.' },
            self.name()
        )
    }
}

/// Whether a name that is not known reaches the system.
///
/// Safety never rests on this list: it only sharpens a finding, and keeps an allowed class from being
/// offered.
pub(crate) fn is_dangerous(module: &str, name: &str) -> bool {
    const PACKAGES: &[&str] = &[
        "os",
        "posix",
        "nt",
        "subprocess",
        "sys",
        "socket",
        "shutil",
        "runpy",
        "importlib",
        "ctypes",
        "pty",
        "pickle",
        "_pickle",
        "marshal",
        "code",
        "webbrowser",
        "urllib",
        "http",
        "requests",
        "pip",
        "pdb",
        "bdb",
        "timeit",
        "multiprocessing",
        "asyncio",
        "io",
        "_io",
        "pkgutil",
        "pydoc",
        "cloudpickle",
        "dill",
        "operator",
        "_operator",
        "functools",
        "types",
        "_posixsubprocess",
    ];
    const BUILTINS: &[&str] = &[
        "eval",
        "exec",
        "compile",
        "open",
        "__import__",
        "breakpoint",
        "input",
        "getattr",
        "setattr",
        "globals",
    ];
    let package = module.split('.').next().unwrap_or(module);
    PACKAGES.contains(&package)
        || matches!(module, "builtins" | "__builtin__") && BUILTINS.contains(&name)
        || matches!(package, "torch" | "numpy") && name.trim_start_matches('_').starts_with("load")
        || name
            .split('.')
            .any(|part| part.starts_with("__") || matches!(part, "os" | "sys" | "subprocess"))
}
