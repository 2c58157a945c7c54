//! Writes a `.pth` that every torch from 1.13 on loads, `weights_only` included.

use std::collections::HashMap;
use std::io::Write;

use crate::error::{Error, Result};
use crate::formats::zip::Packer;
use crate::model::tensor::row_major;
use crate::model::{Tensor, Value};
use crate::pickle::Writer;

/// The bytes of all tensors in `value`.
pub(crate) fn tensor_bytes(value: &Value) -> u64 {
    let mut total = 0;
    value.walk(&mut |value, _| {
        total += if let Value::Tensor(tensor) = value {
            tensor.byte_len()
        } else {
            0
        }
    });
    total
}

/// The tensors met so far, in order.
struct Tensors<'a> {
    all: Vec<&'a Tensor>,
    aliases: &'a HashMap<usize, usize>,
}

/// `aliases` maps a tensor's position to that of an equal one, whose storage it then shares.
pub(crate) fn write(
    out: &mut dyn Write,
    value: &Value,
    aliases: &HashMap<usize, usize>,
) -> Result<()> {
    let mut pickled = Vec::new();
    let mut tensors = Tensors {
        all: Vec::new(),
        aliases,
    };
    Writer::pickle(&mut pickled, 2, |writer| plain(writer, value, &mut tensors))?;
    let mut zip = Packer::streaming(out);
    zip.add_bytes("archive/data.pkl", &pickled)?;
    zip.add_bytes("archive/byteorder", b"little")?;
    for (key, tensor) in tensors
        .all
        .iter()
        .enumerate()
        .filter(|(key, _)| !aliases.contains_key(key))
    {
        zip.add(&format!("archive/data/{key}"), tensor.byte_len(), |out| {
            tensor.write_to(out)
        })?;
    }
    zip.add_bytes("archive/version", b"3\n")?;
    zip.finish()
}

fn plain<'a>(writer: &mut Writer, value: &'a Value, tensors: &mut Tensors<'a>) -> Result<()> {
    let mut all = |writer: &mut Writer, items: &'a [Value]| {
        items
            .iter()
            .try_for_each(|item| plain(writer, item, tensors))
    };
    match value {
        Value::None => writer.none(),
        Value::Bool(value) => writer.bool(*value),
        Value::Int(value) => writer.int(*value),
        Value::Float(value) => writer.float(*value),
        Value::Str(text) => writer.str(text),
        Value::List(items) => writer.list(|writer| all(writer, items)),
        Value::Tuple(items) => writer.tuple(|writer| all(writer, items)),
        Value::Dict(entries) => writer.dict(|writer| {
            entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .try_for_each(|item| plain(writer, item, tensors))
        }),
        Value::Tensor(tensor) => {
            let position = tensors.all.len();
            tensors.all.push(tensor);
            rebuild(
                writer,
                tensor,
                *tensors.aliases.get(&position).unwrap_or(&position),
            )
        }
        other => Err(Error::unsupported(format!(
            "torch's weights_only cannot load {}",
            crate::text::shortened(&other.to_string(), 80)
        ))),
    }
}

fn rebuild(writer: &mut Writer, tensor: &Tensor, key: usize) -> Result<()> {
    let class = tensor.dtype().storage();
    writer.call(
        "torch._utils",
        if class.is_some() {
            "_rebuild_tensor_v2"
        } else {
            "_rebuild_tensor_v3"
        },
        |writer| {
            writer.persistent(|writer| {
                writer.str("storage")?;
                writer.name(
                    if class.is_some() {
                        "torch"
                    } else {
                        "torch.storage"
                    },
                    class.unwrap_or("UntypedStorage"),
                )?;
                writer.str(&key.to_string())?;
                writer.str("cpu")?;
                writer.int(if class.is_some() {
                    tensor.len() as i128
                } else {
                    tensor.byte_len().into()
                })
            })?;
            writer.int(0)?;
            writer.sizes(tensor.shape())?;
            writer.sizes(&row_major(tensor.shape()))?;
            writer.bool(false)?;
            writer.call("collections", "OrderedDict", |_| Ok(()))?;
            if class.is_none() {
                writer.name("torch", tensor.dtype().name())
            } else {
                Ok(())
            }
        },
    )
}
