//! `policy_kwargs`, with the defaults of SB3 2.x for whatever a file leaves out.

use crate::error::{Error, Result};
use crate::model::{Checkpoint, ClassName, Extractor, Family, Map, Role, Space, Value};

pub(crate) struct Settings<'a> {
    kwargs: &'a Map<Value>,
    pub family: Family,
    /// One of SB3's, or else the user's class.
    pub extractor: Result<Extractor, ClassName>,
}

/// The widths of the hidden layers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Architecture {
    /// Only in on-policy files from before SB3 1.8.
    pub shared: Vec<usize>,
    pub actor: Vec<usize>,
    pub critic: Vec<usize>,
}

impl Architecture {
    fn alike(sizes: &[usize]) -> Self {
        Self {
            shared: Vec::new(),
            actor: sizes.to_vec(),
            critic: sizes.to_vec(),
        }
    }

    /// Reads `net_arch` as `family` does. Widths in front of a dict are shared layers, and what
    /// follows one is never looked at.
    pub fn parse(value: &Value, family: Family) -> Option<Self> {
        let items = value.as_items().unwrap_or_default();
        let (shared, dict) = match items.iter().position(|item| matches!(item, Value::Dict(_))) {
            Some(position) => (
                items[..position]
                    .iter()
                    .map(Value::as_usize)
                    .collect::<Option<_>>()?,
                &items[position],
            ),
            None if matches!(value, Value::Dict(_)) => (Vec::new(), value),
            None => return value.as_sizes().map(|sizes| Self::alike(&sizes)),
        };
        let branch = |key| dict.get(key).map_or(Some(Vec::new()), Value::as_sizes);
        let critic_key = if family.is_on_policy() || dict.get("qf").is_none() {
            "vf"
        } else {
            "qf"
        };
        Some(Self {
            shared,
            actor: branch("pi")?,
            critic: branch(critic_key)?,
        })
    }

    /// As `net_arch`, with the critic under `critic_key`.
    pub fn to_value(&self, critic_key: &str) -> Value {
        let branches = Value::dict([
            ("pi", Value::sizes(&self.actor)),
            (critic_key, Value::sizes(&self.critic)),
        ]);
        if self.shared.is_empty() {
            return branches;
        }
        Value::List(
            self.shared
                .iter()
                .map(|&size| size.into())
                .chain([branches])
                .collect(),
        )
    }
}

impl<'a> Settings<'a> {
    pub fn new(checkpoint: &'a Checkpoint, family: Family, default: Extractor) -> Result<Self> {
        let mut settings = Self {
            kwargs: &checkpoint.policy_kwargs,
            family,
            extractor: Ok(default),
        };
        if let Some(class) = settings.class("features_extractor_class")? {
            settings.extractor = match class.role() {
                Some(Role::Extractor(extractor)) => Ok(extractor),
                _ if class.is_users() => Err(class.clone()),
                _ => return Err(wrong("features_extractor_class", "a features extractor")),
            };
        }
        Ok(settings)
    }

    fn typed<T>(
        &self,
        key: &str,
        what: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.kwargs
            .get(key)
            .filter(|value| !value.is_none())
            .map(|value| read(value).ok_or_else(|| wrong(key, what)))
            .transpose()
    }

    fn class(&self, key: &str) -> Result<Option<&'a ClassName>> {
        self.typed(key, "a class", Value::as_class)
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self
            .typed(key, "True or False", Value::as_bool)?
            .unwrap_or(default))
    }

    pub fn size(&self, key: &str, default: usize) -> Result<usize> {
        Ok(self
            .typed(key, "a count", |value| {
                value.as_usize().filter(|&size| size > 0)
            })?
            .unwrap_or(default))
    }

    pub fn number(&self, key: &str, default: f64) -> Result<f64> {
        Ok(self
            .typed(key, "a number", |value| {
                value.as_f64().filter(|number| number.is_finite())
            })?
            .unwrap_or(default))
    }

    /// A number that may be infinite, for no bound.
    pub fn bound(&self, key: &str, default: f64) -> Result<f64> {
        Ok(self
            .typed(key, "a number", |value| {
                value.as_f64().filter(|number| !number.is_nan())
            })?
            .unwrap_or(default))
    }

    pub fn nested(&self, dict: &str, key: &str) -> Option<&'a Value> {
        self.kwargs.get(dict)?.get(key)
    }

    pub fn extractor_size(&self, key: &str, default: usize) -> Result<usize> {
        let size = self
            .nested("features_extractor_kwargs", key)
            .map_or(Some(default), Value::as_usize);
        size.ok_or_else(|| wrong(&format!("features_extractor_kwargs.{key}"), "a count"))
    }

    /// Whether `CombinedExtractor` was told to take any three axes for an image.
    pub fn takes_float_image(&self, space: &Space) -> bool {
        let is_asked = self
            .nested("features_extractor_kwargs", "normalized_image")
            .and_then(Value::as_bool)
            == Some(true);
        is_asked && matches!(space, Space::Box { low, .. } if low.shape().len() == 3)
    }

    /// The class, and its arguments.
    pub fn activation(&self) -> Result<(ClassName, Map<Value>)> {
        if let Some(Value::Object(class, arguments)) = self.kwargs.get("activation_fn")
            && class.is_activation()
        {
            return Ok((class.clone(), Map::clone(arguments)));
        }
        let default = if self.family.is_on_policy() {
            "Tanh"
        } else {
            "ReLU"
        };
        let class = match self.class("activation_fn")? {
            None => ClassName::literal("torch.nn.modules.activation", default),
            Some(class) if class.is_users() || class.is_activation() => class.clone(),
            Some(_) => return Err(wrong("activation_fn", "an activation")),
        };
        Ok((class, Map::new()))
    }

    pub fn architecture(&self) -> Result<Architecture> {
        let fits = |architecture: &Architecture| {
            architecture.shared.is_empty() || self.family.is_on_policy()
        };
        let given = self.typed("net_arch", "a list or dict of layer widths", |value| {
            Architecture::parse(value, self.family).filter(fits)
        })?;
        let is_cnn = self.extractor == Ok(Extractor::Cnn);
        Ok(given.unwrap_or_else(|| match self.family {
            Family::Sac | Family::Tqc => Architecture::alike(&[256, 256]),
            Family::CrossQ => Architecture {
                critic: vec![1024, 1024],
                ..Architecture::alike(&[256, 256])
            },
            Family::Td3 => Architecture::alike(if is_cnn { &[256, 256] } else { &[400, 300] }),
            Family::ArsLinear => Architecture::default(),
            _ => Architecture::alike(if is_cnn { &[] } else { &[64, 64] }),
        }))
    }
}

fn wrong(key: &str, what: &str) -> Error {
    Error::invalid(format!("policy_kwargs.{key} is not {what}"))
}
