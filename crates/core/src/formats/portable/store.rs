//! One safetensors file, written as a stream and read as windows on its bytes.

use std::collections::HashMap;
use std::io::Write;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::{Error, Result};
use crate::formats::json;
use crate::fs::blob::Blob;
use crate::limits::Budget;
use crate::model::{DType, Map, Tensor, Value};
use crate::text::{listed, shortened};

const DTYPES: [(DType, Dtype); 19] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Complex64, Dtype::C64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E4M3Fnuz, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E5M2Fnuz, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0, Dtype::F8_E8M0),
];
/// safetensors has no such types, so they are stored as pairs.
const PAIRED: [DType; 2] = [DType::Complex32, DType::Complex128];
const RESERVED_NAME: &str = "__metadata__";

/// The tensors to write.
#[derive(Default)]
pub(super) struct Store {
    pub tensors: Map<Tensor>,
    uses: HashMap<String, usize>,
}

impl From<Map<Tensor>> for Store {
    fn from(tensors: Map<Tensor>) -> Self {
        Self {
            tensors,
            uses: HashMap::new(),
        }
    }
}

impl Store {
    /// The name for what lies under `key` in `parent`. Names are only a help to people, so a long
    /// one stops growing.
    pub fn place(parent: &str, key: &str) -> String {
        if parent.len() + key.len() < 200 {
            format!("{parent}/{}", key.replace('#', "_"))
        } else {
            parent.to_owned()
        }
    }

    pub fn add(&mut self, place: &str, tensor: &Tensor) -> String {
        let uses = self
            .uses
            .entry(place.to_owned())
            .and_modify(|uses| *uses += 1)
            .or_default();
        let name = if *uses == 0 {
            place.to_owned()
        } else {
            format!("{place}#{uses}")
        };
        self.tensors.insert(name.clone(), tensor.clone());
        name
    }

    pub fn paired(&self) -> Vec<String> {
        self.tensors
            .iter()
            .filter(|(_, tensor)| PAIRED.contains(&tensor.dtype()))
            .map(|(name, _)| name.to_owned())
            .collect()
    }

    pub fn byte_len(&self) -> u64 {
        self.tensors
            .iter()
            .map(|(_, tensor)| tensor.byte_len())
            .sum()
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let mut infos = Vec::new();
        let mut end = 0;
        for (name, tensor) in self.tensors.iter() {
            let is_paired = PAIRED.contains(&tensor.dtype());
            let stored = if is_paired {
                tensor.dtype().component()
            } else {
                tensor.dtype()
            };
            let dtype = match DTYPES.iter().find(|(ours, _)| *ours == stored) {
                Some(&(_, dtype)) if name != RESERVED_NAME => dtype,
                _ => {
                    return Err(Error::unsupported(format!(
                        "safetensors cannot hold `{name}`"
                    )));
                }
            };
            let start = end;
            let shape = tensor
                .shape()
                .iter()
                .copied()
                .chain(is_paired.then_some(2))
                .collect();
            end += tensor.byte_len() as usize;
            infos.push((
                name.to_owned(),
                TensorInfo {
                    dtype,
                    shape,
                    data_offsets: (start, end),
                },
            ));
        }
        let mut header = serde_json::to_vec(
            &Metadata::new(None, infos).map_err(|error| Error::invalid(error.to_string()))?,
        )
        .map_err(|error| Error::invalid(error.to_string()))?;
        header.resize(header.len().next_multiple_of(8), b' ');
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        self.tensors
            .iter()
            .try_for_each(|(_, tensor)| tensor.write_to(out))
    }
}

/// The tensors of a file, in the order of its header. The crate proves that they tile the data
/// without gaps.
pub(super) fn read(blob: &Blob, paired: &[String], budget: &Budget) -> Result<Map<Tensor>> {
    let cut_off = || Error::damaged("the file is cut off");
    let len = u64::from_le_bytes(blob.head(8)?.try_into().map_err(|_| cut_off())?);
    let header = json::text(&blob.slice(8, len).ok_or_else(cut_off)?, budget)?;
    let Value::Dict(entries) = json::parse(&header, 1, budget)? else {
        return Err(Error::damaged("the header is not a JSON object"));
    };
    let metadata: Metadata = serde_json::from_slice(&header)
        .map_err(|error| Error::damaged(shortened(&error.to_string(), 300)))?;
    let data = blob
        .slice(8 + len, metadata.data_len() as u64)
        .filter(|data| 8 + len + data.len() == blob.len());
    let data = data
        .ok_or_else(|| Error::damaged("the data does not have the size that the header states"))?;
    let paired: std::collections::HashSet<_> = paired.iter().map(String::as_str).collect();
    entries
        .iter()
        .filter_map(|(name, _)| name.as_str())
        .filter(|name| *name != RESERVED_NAME)
        .map(|name| read_tensor(&metadata, &data, name, paired.contains(name)))
        .collect()
}

fn read_tensor(
    metadata: &Metadata,
    data: &Blob,
    name: &str,
    is_paired: bool,
) -> Result<(String, Tensor)> {
    let wrong = || {
        Error::damaged(format!(
            "`{}` has a type or shape that no checkpoint has",
            shortened(name, 100)
        ))
    };
    let TensorInfo {
        dtype,
        shape,
        data_offsets: (start, end),
    } = metadata.info(name).ok_or_else(wrong)?;
    let (dtype, _) = *DTYPES
        .iter()
        .find(|(_, theirs)| theirs == dtype)
        .ok_or_else(wrong)?;
    let (dtype, shape) = match (is_paired, shape.split_last()) {
        (false, _) => (dtype, &shape[..]),
        (true, Some((2, shape))) => (
            PAIRED
                .into_iter()
                .find(|complex| complex.component() == dtype)
                .ok_or_else(wrong)?,
            shape,
        ),
        _ => return Err(wrong()),
    };
    let bytes = data
        .slice(*start as u64, (end - start) as u64)
        .ok_or_else(wrong)?;
    Ok((name.to_owned(), Tensor::dense(dtype, shape, bytes)?))
}

/// The tensors that a manifest has yet to name. Each must be named exactly once.
pub(super) struct Loaded(HashMap<String, Tensor>);

impl Loaded {
    pub fn new(tensors: Map<Tensor>) -> Self {
        Self(tensors.into_iter().collect())
    }

    pub fn take(&mut self, name: &str) -> Result<Tensor> {
        self.0.remove(name).ok_or_else(|| {
            Error::damaged(format!(
                "the tensor `{}` is missing, or is named twice",
                shortened(name, 200)
            ))
        })
    }

    pub fn finish(self) -> Result<()> {
        let mut left: Vec<_> = self.0.into_keys().collect();
        left.sort();
        if left.is_empty() {
            Ok(())
        } else {
            Err(Error::damaged(format!(
                "nothing refers to the tensors {}",
                listed(&left)
            )))
        }
    }
}
