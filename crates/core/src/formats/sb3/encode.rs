//! Pickles a [`Value`] with nothing but the constructors of public names, which every SB3 2 and
//! both numpys have.

use super::encode_schedule::{Caller, Forms};
use crate::error::Result;
use crate::model::domain::GOAL_STRATEGIES;
use crate::model::{ClassKind, ClassName, DType, Map, RecordKind, Space, Tensor, Value, keys};
use crate::pickle::Writer;
use crate::{Remedy, message};

pub(super) fn pickle(out: &mut dyn std::io::Write, value: &Value, forms: &Forms) -> Result<()> {
    Writer::pickle(out, 4, |writer| Encoder { forms }.value(writer, value))
}

/// RecurrentPPO reads its two pairs of states by name.
pub(super) fn lstm_states(
    out: &mut dyn std::io::Write,
    pairs: &[Value],
    forms: &Forms,
) -> Result<()> {
    let states = |writer: &mut Writer| Encoder { forms }.all(writer, pairs);
    Writer::pickle(out, 4, |writer| {
        writer.call(
            "sb3_contrib.common.recurrent.type_aliases",
            "RNNStates",
            states,
        )
    })
}

struct Encoder<'a> {
    forms: &'a Forms,
}

impl Encoder<'_> {
    fn all(&self, writer: &mut Writer, items: &[Value]) -> Result<()> {
        items.iter().try_for_each(|item| self.value(writer, item))
    }

    fn value(&self, writer: &mut Writer, value: &Value) -> Result<()> {
        match value {
            Value::None => writer.none(),
            Value::Bool(value) => writer.bool(*value),
            Value::Int(value) => writer.int(*value),
            Value::Float(value) => writer.float(*value),
            Value::Complex(real, imaginary) => writer.call("builtins", "complex", |writer| {
                self.all(writer, &[(*real).into(), (*imaginary).into()])
            }),
            Value::Str(text) => writer.str(text),
            Value::Bytes(bytes) => {
                writer.bytes(bytes.len() as u64, |out| Ok(out.write_all(bytes)?))
            }
            Value::List(items) => writer.list(|writer| self.all(writer, items)),
            Value::Tuple(items) => writer.tuple(|writer| self.all(writer, items)),
            Value::Set(items) => writer.set(|writer| self.all(writer, items)),
            Value::FrozenSet(items) => writer.call("builtins", "frozenset", |writer| {
                writer.list(|writer| self.all(writer, items))
            }),
            Value::Dict(entries) => writer.dict(|writer| {
                entries
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .try_for_each(|item| self.value(writer, item))
            }),
            Value::Deque(items, most) => writer.call("collections", "deque", |writer| {
                writer.list(|writer| self.all(writer, items))?;
                self.value(writer, &most.map_or(Value::None, Value::from))
            }),
            Value::Array(tensor) => array(writer, tensor),
            Value::ObjectArray(shape, items) => self.object_array(writer, shape, items),
            Value::Tensor(tensor) => {
                writer.call("torch", "from_numpy", |writer| array(writer, tensor))
            }
            Value::DType(dtype) => writer.call("numpy", "dtype", |writer| writer.str(dtype.name())),
            Value::Space(space) => self.space(writer, space),
            Value::Schedule(schedule) => self.forms.of(schedule, Caller::User)?.write(writer),
            Value::Network(network) => writer.str(&network.to_json()?),
            Value::Class(class) => writer.name(class.module(), class.name()),
            Value::Object(class, _) if class.kind() == Some(ClassKind::Device) => {
                writer.call("torch", "device", |writer| writer.str("cpu"))
            }
            Value::Object(class, arguments) if class.is_activation() => {
                self.partial(writer, class, arguments)
            }
            Value::Object(class, fields) => self.object(writer, class, fields),
        }
    }

    /// A pickle can give a `partial` keywords only through its state.
    fn partial(
        &self,
        writer: &mut Writer,
        class: &ClassName,
        arguments: &Map<Value>,
    ) -> Result<()> {
        writer.call("functools", "partial", |writer| {
            writer.name(class.module(), class.name())
        })?;
        let state = vec![
            class.clone().into(),
            Value::Tuple(Vec::new()),
            arguments.clone().into(),
            Value::None,
        ];
        writer.build(|writer| self.value(writer, &Value::Tuple(state)))
    }

    /// numpy takes objects only as the state of an array that already exists.
    fn object_array(&self, writer: &mut Writer, shape: &[usize], items: &[Value]) -> Result<()> {
        writer.call("numpy", "ndarray", |writer| {
            writer.sizes(&[0]).and_then(|()| writer.str("b"))
        })?;
        writer.build(|writer| {
            writer.tuple(|writer| {
                writer.int(1)?;
                writer.sizes(shape)?;
                writer.call("numpy", "dtype", |writer| writer.str("O"))?;
                writer.bool(false)?;
                writer.list(|writer| self.all(writer, items))
            })
        })
    }

    fn object(&self, writer: &mut Writer, class: &ClassName, fields: &Map<Value>) -> Result<()> {
        let is_buffer = matches!(
            class.kind(),
            None | Some(ClassKind::Record(RecordKind::ReplayBuffer))
        );
        let field = |writer: &mut Writer, name: &str, value: &Value| {
            writer.str(name)?;
            // A buffer compares its strategy with the enum, where its constructor also takes the
            // string.
            match GOAL_STRATEGIES
                .iter()
                .position(|strategy| value.as_str() == Some(strategy))
                .filter(|_| is_buffer && name == keys::GOAL_SELECTION_STRATEGY.name)
            {
                Some(index) => writer.call(
                    "stable_baselines3.her.goal_selection_strategy",
                    "GoalSelectionStrategy",
                    |writer| writer.int(index as i128),
                ),
                None => self.value(writer, value),
            }
        };
        writer.blank_instance(class.module(), class.name())?;
        writer.build(|writer| {
            writer.dict(|writer| {
                fields
                    .iter()
                    .try_for_each(|(name, value)| field(writer, name, value))
            })
        })
    }

    fn space(&self, writer: &mut Writer, space: &Space) -> Result<()> {
        let array = |tensor: &Tensor| Value::Array(tensor.clone());
        let inner = |space: &Space| Value::from(space.clone());
        let shape = |shape: &[usize]| Value::Tuple(shape.iter().map(|&size| size.into()).collect());
        let args = match space {
            Space::Box { low, high } => vec![
                array(low),
                array(high),
                shape(low.shape()),
                low.dtype().name().into(),
            ],
            Space::Discrete { n, start, dtype } => {
                let dtype = if *dtype != DType::I64 {
                    Some(dtype.name().into())
                } else {
                    None
                };
                [(*n).into(), Value::None, Value::Int((*start).into())]
                    .into_iter()
                    .chain(dtype)
                    .collect()
            }
            Space::MultiDiscrete { counts, start } => [array(counts), counts.dtype().name().into()]
                .into_iter()
                .chain(start.iter().flat_map(|start| [Value::None, array(start)]))
                .collect(),
            Space::MultiBinary {
                shape: sizes,
                is_count,
            } => vec![if *is_count {
                sizes[0].into()
            } else {
                shape(sizes)
            }],
            // From pairs, since the constructor sorts the keys of a dict.
            Space::Dict(entries) => {
                vec![Value::List(
                    entries
                        .iter()
                        .map(|(key, space)| Value::Tuple(vec![key.into(), inner(space)]))
                        .collect(),
                )]
            }
            Space::Tuple(spaces) | Space::OneOf(spaces) => {
                vec![Value::Tuple(spaces.iter().map(inner).collect())]
            }
            Space::Text { max_length, .. } => vec![(*max_length).into()],
            Space::Sequence { item, stack } => vec![inner(item), Value::None, (*stack).into()],
            Space::Graph { node, edge } => {
                vec![inner(node), edge.as_deref().map_or(Value::None, inner)]
            }
        };
        let (module, class) = space.kind().path();
        writer.call(&format!("gymnasium.spaces.{module}"), class, |writer| {
            self.all(writer, &args)
        })?;
        let Space::Text {
            min_length,
            charset,
            ..
        } = space
        else {
            return Ok(());
        };
        writer.build(|writer| self.value(writer, &text_state(*min_length, charset)))
    }
}

/// The constructor of `Text` takes these only as keywords, which a pickle cannot pass to it.
fn text_state(min_length: usize, charset: &str) -> Value {
    let characters: Vec<_> = charset
        .chars()
        .map(|character| Value::Str(character.into()))
        .collect();
    let mut sorted: Vec<_> = charset.chars().collect();
    sorted.sort_unstable();
    Value::dict([
        ("min_length", min_length.into()),
        ("_char_set", Value::FrozenSet(characters.clone())),
        (
            "_char_index",
            Value::Dict(
                characters
                    .iter()
                    .cloned()
                    .zip((0usize..).map(Value::from))
                    .collect(),
            ),
        ),
        ("_char_list", Value::Tuple(characters)),
        ("_char_str", Value::Str(sorted.into_iter().collect())),
    ])
}

fn array(writer: &mut Writer, tensor: &Tensor) -> Result<()> {
    if !tensor.dtype().is_numpy() {
        return Err(crate::error::Error::unsupported(message![
            format!(
                "SB3 can hold a {} tensor only among the weights; drop its key, or pass ",
                tensor.dtype()
            ),
            Remedy::PortableFormat
        ]));
    }
    writer.call("numpy", "ndarray", |writer| {
        writer.sizes(tensor.shape())?;
        writer.str(tensor.dtype().name())?;
        // Without the bytearray the array would be read-only.
        writer.call("builtins", "bytearray", |writer| {
            writer.bytes(tensor.byte_len(), |out| tensor.write_to(out))
        })
    })
}
