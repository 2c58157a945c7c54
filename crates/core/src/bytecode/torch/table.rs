//! The table of what a network may use, and how a call is bound to one of its rows.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use crate::bytecode::binding::{distribute, wrong_arguments};
use crate::bytecode::machine::Machine;
use crate::bytecode::signatures::signature::{self, Passing, Signature, parse_parameters};
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Arguments, Fields, Value};

pub(super) const MODULE: &str = "torch.nn.Module";
pub(super) const SB3_LAYERS: &str = "stable_baselines3.common.torch_layers";
const BASE_EXTRACTOR: &str = "stable_baselines3.common.torch_layers.BaseFeaturesExtractor";

pub(super) struct Row {
    pub signature: Signature,
    /// The function that a layer runs.
    pub function: Option<String>,
}

/// By full name. A name that cannot be called has no row.
static TABLE: LazyLock<HashMap<String, Vec<Row>>> = LazyLock::new(|| {
    let mut table = HashMap::new();
    for line in include_str!("signatures.txt").lines() {
        let parsed =
            line.is_empty() || line.starts_with('#') || add_line(&mut table, line).is_some();
        debug_assert!(parsed, "signatures.txt has the line `{line}`");
    }
    table
});

fn add_line(table: &mut HashMap<String, Vec<Row>>, line: &'static str) -> Option<()> {
    let (owners, rest) = line.split_once(": ")?;
    let (names, rest) = rest.split_once('(').unwrap_or((rest, ""));
    for (owner, name) in owners
        .split(' ')
        .flat_map(|owner| names.split(' ').map(move |name| (owner, name)))
    {
        let spellings = match owner {
            "_" => vec![format!("torch.{name}_"), format!("Tensor.{name}_")],
            _ => vec![format!("{owner}.{name}")],
        };
        for spelling in spellings {
            let rows = table.entry(in_full(&spelling)).or_default();
            if let Some((parameters, function)) = rest.split_once(')') {
                rows.push(Row {
                    signature: Signature {
                        parameters: parse_parameters(parameters)?,
                        is_everywhere: true,
                    },
                    function: function.strip_prefix(" -> ").map(in_full),
                });
            }
        }
    }
    Some(())
}

fn in_full(name: &str) -> String {
    match name.split_once('.') {
        Some(("F", rest)) => format!("torch.nn.functional.{rest}"),
        Some(("init", _)) => format!("torch.nn.{name}"),
        Some(("nn" | "Tensor", _)) => format!("torch.{name}"),
        _ => name.to_owned(),
    }
}

/// The table's own copy of a name, which may begin as it does in the file.
pub(in crate::bytecode) fn listed(name: &str) -> Option<&'static str> {
    TABLE
        .get_key_value(&in_full(name))
        .map(|(name, _)| name.as_str())
}

/// Whether `name` is the full name of something in the table.
pub(in crate::bytecode) fn has(name: &str) -> bool {
    // A schedule thus never has this table built.
    signature::listed(name).is_none() && TABLE.contains_key(name)
}

pub(super) fn rows(name: &str) -> &'static [Row] {
    TABLE.get(name).map_or(&[], Vec::as_slice)
}

/// What a name of a module means. A pickle names the defining module, and code the public one.
pub(in crate::bytecode) fn lookup(module: &str, name: &str) -> Option<Value> {
    let parts: Vec<_> = module.split('.').collect();
    let public = match parts[..] {
        ["torch", "nn", "modules", ..] | ["torch", "nn", "parameter"] => "torch.nn".to_owned(),
        ["torch", "_C", "_nn"] => "torch.nn.functional".to_owned(),
        ["torch", "functional" | "_tensor"] | ["torch", "autograd", "grad_mode"] => {
            "torch".to_owned()
        }
        [package @ ("gym" | "gymnasium"), "spaces", _] => format!("{package}.spaces"),
        [package @ ("gym" | "gymnasium")] if name == "Space" => format!("{package}.spaces"),
        ["F" | "init" | "nn" | "Tensor", ..] => return None,
        _ => module.to_owned(),
    };
    let name = match (&*public, name) {
        ("torch", "pi" | "e" | "inf" | "nan") => {
            return crate::bytecode::library::lookup("math", name);
        }
        ("numpy" | "torch", "newaxis") => return Some(Value::None),
        ("torch", "float") => "float32",
        ("torch", "double") => "float64",
        ("torch", "long") => "int64",
        ("torch", "int") => "int32",
        ("torch.nn.functional", "log_sigmoid") => "logsigmoid",
        // SB3 defines these here, and re-exports them there.
        ("stable_baselines3.common.policies", "BaseFeaturesExtractor") => {
            return Some(Value::Native(BASE_EXTRACTOR));
        }
        _ if name.contains('.') => return None,
        _ => name,
    };
    listed(&format!("{public}.{name}")).map(Value::Native)
}

/// The owner and the last part of a full name.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// Whether `name` is `torch.nn.Module` or a subclass of it.
pub(in crate::bytecode) fn is_module_class(name: &str) -> bool {
    let (owner, class) = split(name);
    let is_of_modules = owner == "torch.nn" || owner == SB3_LAYERS || owner.ends_with(".policies");
    has(name) && is_of_modules && class.starts_with(char::is_uppercase) && class != "Parameter"
}

/// The nearest base of a module's class that a file can name.
pub(in crate::bytecode) fn base_of(class: Value) -> Option<&'static str> {
    let Value::Native(class) = class else {
        return None;
    };
    match split(class) {
        (SB3_LAYERS, "FlattenExtractor" | "NatureCNN" | "CombinedExtractor") => {
            Some(BASE_EXTRACTOR)
        }
        ("torch.nn", "ReLU6") => Some("torch.nn.Hardtanh"),
        ("torch.nn", "ZeroPad2d") => Some("torch.nn.ConstantPad2d"),
        _ => Some(MODULE).filter(|_| class != MODULE),
    }
}

/// Whether this very class of modules defines `method`.
pub(in crate::bytecode) fn has_method(class: &str, method: &str) -> bool {
    let runs_function = || rows(class).iter().any(|row| row.function.is_some());
    method == "__init__"
        || has(&format!("{class}.{method}"))
        || method == "forward" && runs_function()
}

/// A call that fits a row. Its arguments are read by name, and one that it lacks is `Null`.
pub(super) struct Call {
    /// The last part of the name, without the mark of an in-place form.
    pub name: &'static str,
    pub owner: &'static str,
    pub is_in_place: bool,
    pub arguments: Fields,
}

impl std::ops::Index<&str> for Call {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        let found = self.arguments.iter().find(|(own, _)| **own == *name);
        found.map_or(&Value::Null, |(_, value)| value)
    }
}

impl Call {
    /// An argument, unless it is left out or `None`.
    pub fn given(&self, name: &str) -> Option<Value> {
        self[name].if_given().filter(|&value| value != Value::None)
    }
}

impl Machine<'_, '_> {
    pub(super) fn bind_call(
        &mut self,
        function: &'static str,
        arguments: &Arguments,
    ) -> Flow<Call> {
        self.charge(1 + arguments.positional.len() / 4 + arguments.keywords.len())?;
        let mut arguments = arguments.clone();
        for (name, _) in &mut arguments.keywords {
            match &**name {
                "axis" => *name = "dim".into(),
                "keepdims" => *name = "keepdim".into(),
                _ => {}
            }
        }
        let rows = rows(function);
        let mut fitting = rows
            .iter()
            .filter_map(|row| Some((row, distribute(&row.signature, &arguments)?)));
        let Some((row, given)) = fitting.next() else {
            let mut keywords = arguments.keywords.iter().map(|(keyword, _)| keyword);
            return match keywords
                .find(|keyword| !rows.iter().any(|row| row.signature.takes_keyword(keyword)))
            {
                Some(keyword) => refuse(format!(
                    "passes `{keyword}` to `{function}`, which cannot be followed"
                )),
                None => wrong_arguments(function),
            };
        };
        let mut bound = Fields::new();
        for (parameter, values) in row.signature.parameters.iter().zip(given) {
            let default = self.literal(parameter.default.unwrap_or_default())?;
            let value = match parameter.passing {
                Passing::OtherPositions | Passing::OtherKeywords => self.tuple(values)?,
                _ => values.first().copied().unwrap_or(default),
            };
            if parameter.is_fixed && value != default {
                return refuse(format!(
                    "passes `{}` to `{function}`, which cannot be followed",
                    parameter.name
                ));
            }
            bound.push((Rc::from(parameter.name.trim_start_matches('*')), value));
        }
        let (owner, name) = split(function);
        let plain = name.strip_suffix('_').filter(|plain| !plain.ends_with('_'));
        Ok(Call {
            name: plain.unwrap_or(name),
            owner,
            is_in_place: plain.is_some(),
            arguments: bound,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_is_also_a_schedules() {
        for name in super::TABLE.keys() {
            assert!(super::has(name), "{name}");
        }
    }
}
