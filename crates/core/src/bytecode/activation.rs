//! Follows a callable that builds a torch activation, such as `lambda: nn.LeakyReLU(0.2)`.

use super::machine::Machine;
use super::stop::{Flow, refuse};
use super::value::{Arguments, Object, Value};
use crate::model;
use crate::model::ClassName;
use crate::schedule::Number;

impl Machine<'_, '_> {
    /// A call of `name`, which is outside the file and the library.
    pub fn build_activation(
        &mut self,
        callable: Value,
        name: &str,
        arguments: Arguments,
    ) -> Flow<Value> {
        let class = name
            .parse::<ClassName>()
            .ok()
            .filter(ClassName::is_activation);
        // `nn.ReLU` would parse too, though no pickle names it so.
        let is_real = |class: &ClassName| name.starts_with("torch.") || class.is_of_networks();
        let Some(class) = class.filter(|class| self.builds_activation && is_real(class)) else {
            return self.cannot("calls", callable);
        };
        self.require_no_try()?;
        let mut positional = Vec::new();
        for value in arguments.positional {
            positional.push(self.plain(value)?);
        }
        let mut keywords = Vec::new();
        for (name, value) in arguments.keywords {
            keywords.push((name.to_string(), self.plain(value)?));
        }
        match model::Value::activation(class, positional, keywords) {
            Ok(activation) => self.make(Object::Activation(activation)),
            Err(error) => refuse(format!("cannot be kept, since {error}")),
        }
    }

    /// Calls `function` as SB3 calls `activation_fn`.
    pub fn activation_of(&mut self, function: Value) -> Flow<model::Value> {
        self.builds_activation = true;
        let returned = self.call(function, Arguments::default())?;
        match self.object(returned).as_deref() {
            Some(Object::Activation(activation)) => Ok(activation.clone()),
            _ => refuse("does not return a new activation of torch's"),
        }
    }

    fn plain(&mut self, value: Value) -> Flow<model::Value> {
        match (value, self.text(value)) {
            (_, Some(text)) => Ok((*text).into()),
            (Value::None, _) => Ok(model::Value::None),
            (Value::Number(Number::Bool(flag)), _) => Ok(flag.into()),
            (Value::Number(Number::Int(number)), _) => Ok(model::Value::Int(number)),
            (Value::Number(Number::Float(number)), _) => Ok(number.into()),
            _ => self.cannot("gives an activation", value),
        }
    }
}
