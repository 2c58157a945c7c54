//! A space as its Python constructor.

use std::fmt;

use super::{DType, Space, Tensor, Value};
use crate::text::printable;

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.constructor(8))
    }
}

impl Space {
    /// With every bound, in the form that an edit takes.
    #[doc(hidden)]
    pub fn literal(&self) -> String {
        self.constructor(usize::MAX)
    }

    fn constructor(&self, shown: usize) -> String {
        let tuple = |sizes: &[usize]| Value::Tuple(sizes.iter().map(|&size| size.into()).collect());
        let args = match self {
            Self::Box { low, high } => {
                format!(
                    "{}, {}, {}, {}",
                    numbers_text(low, shown),
                    numbers_text(high, shown),
                    tuple(low.shape()),
                    low.dtype()
                )
            }
            Self::Discrete { n, start: 0, dtype } => format!("{n}{}", unusual_dtype(*dtype)),
            Self::Discrete { n, start, dtype } => {
                format!("{n}, start={start}{}", unusual_dtype(*dtype))
            }
            Self::MultiDiscrete { counts, start } => {
                let start = start
                    .as_ref()
                    .map(|start| format!(", start={}", numbers_text(start, shown)))
                    .unwrap_or_default();
                format!(
                    "{}{start}{}",
                    Value::sizes(&self.choices().unwrap_or_default()),
                    unusual_dtype(counts.dtype())
                )
            }
            Self::MultiBinary {
                shape,
                is_count: true,
            } if shape.len() == 1 => shape[0].to_string(),
            Self::MultiBinary { shape, .. } => tuple(shape).to_string(),
            Self::Dict(entries) => entries
                .iter()
                .map(|(key, space)| format!("{}={space}", printable(key)))
                .collect::<Vec<_>>()
                .join(", "),
            Self::Tuple(spaces) | Self::OneOf(spaces) => spaces
                .iter()
                .map(Self::to_string)
                .collect::<Vec<_>>()
                .join(", "),
            Self::Text {
                min_length,
                max_length,
                ..
            } => format!("{max_length}, min_length={min_length}"),
            Self::Sequence { item, .. } => item.to_string(),
            Self::Graph { node, edge } => format!(
                "{node}, {}",
                edge.as_ref()
                    .map_or_else(|| "None".to_owned(), ToString::to_string)
            ),
        };
        format!("{}({args})", self.kind().path().1)
    }
}

/// One number if all are the same, or else a flat list of at most `most`, each as short as its type
/// allows.
fn numbers_text(tensor: &Tensor, most: usize) -> String {
    let text = |number: &Value| match number {
        Value::Float(value) if tensor.dtype() == DType::F32 => format!("{:?}", *value as f32),
        other => other.to_string(),
    };
    match tensor.distinct_numbers().unwrap_or_default().as_slice() {
        [only] => text(only),
        numbers => {
            let shown: Vec<_> = numbers.iter().take(most).map(text).collect();
            format!(
                "[{}{}]",
                shown.join(","),
                if numbers.len() > most { ",..." } else { "" }
            )
        }
    }
}

fn unusual_dtype(dtype: DType) -> String {
    if dtype == DType::I64 {
        String::new()
    } else {
        format!(", dtype={dtype}")
    }
}
