//! Gymnasium's spaces, as `_bridge.py` describes them.

use serde::Deserialize;

use crate::model::{DType, Space, Tensor};
use crate::train::error::EnvError;

#[derive(Deserialize)]
pub(super) enum Described {
    Box { low: Array, high: Array },
    Discrete { n: usize, start: i64, dtype: String },
    MultiDiscrete { counts: Array, start: Option<Array> },
    MultiBinary { shape: Vec<usize>, is_count: bool },
    Dict(Vec<(String, Described)>),
}

#[derive(Deserialize)]
pub(super) struct Array {
    dtype: String,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

fn dtype_named(name: &str) -> Result<DType, EnvError> {
    Ok(DType::named(name).ok_or(format!("a space of {name} is not supported"))?)
}

impl Array {
    fn tensor(self) -> Result<Tensor, EnvError> {
        Ok(Tensor::from_bytes(
            dtype_named(&self.dtype)?,
            &self.shape,
            self.bytes,
        )?)
    }
}

impl Described {
    pub fn space(self) -> Result<Space, EnvError> {
        Ok(match self {
            Self::Box { low, high } => Space::bounded(low.tensor()?, high.tensor()?)?,
            Self::Discrete { n, start, dtype } => Space::Discrete {
                n,
                start,
                dtype: dtype_named(&dtype)?,
            },
            Self::MultiDiscrete { counts, start } => Space::MultiDiscrete {
                counts: counts.tensor()?,
                start: start.map(Array::tensor).transpose()?,
            },
            Self::MultiBinary { shape, is_count } => Space::MultiBinary { shape, is_count },
            Self::Dict(entries) => {
                let parts = entries
                    .into_iter()
                    .map(|(key, part)| Ok((key, part.space()?)));
                Space::Dict(parts.collect::<Result<_, EnvError>>()?)
            }
        })
    }
}
