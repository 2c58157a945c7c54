//! numpy's arrays, scalars and dtypes as pickles spell them.

use super::names::Known;
use super::{Call, Graph, Id, Node};
use crate::error::{Error, Result};
use crate::fs::blob::Blob;
use crate::limits::Budget;
use crate::model::tensor::{element_count, row_major};
use crate::model::{DType, Tensor, Value};

pub(crate) enum Numpy<'a> {
    DType(DType),
    /// A Python number or string, with the type that it had.
    Scalar(Value, Option<DType>),
    Array(Tensor),
    Strings(Vec<usize>, Vec<Value>),
    Objects(Vec<usize>, &'a [Id]),
}

#[derive(Clone, Copy)]
enum Element {
    Number { dtype: DType, big_endian: bool },
    Text { characters: usize },
    Object,
}

fn malformed() -> Error {
    Error::damaged("a numpy constructor has arguments that numpy never writes")
}

/// `None` if the node is not one of numpy's.
pub(crate) fn decode<'a>(graph: &'a Graph, id: Id, budget: &Budget) -> Result<Option<Numpy<'a>>> {
    if let Some(Known::NumpyScalarType(dtype)) = graph.known(id) {
        return Ok(Some(Numpy::DType(dtype)));
    }
    let Some((known, call)) = graph
        .known_call(id)
        .filter(|(_, call)| call.has_only_state())
    else {
        return Ok(None);
    };
    let array =
        |shape, element, is_fortran, data| array(graph, shape, element, is_fortran, data, budget);
    let state = call.state.and_then(|state| graph.sequence(state));
    Ok(Some(match (known, call.args.as_slice(), state) {
        (Known::NumpyDType, ..) => match element(graph, id)? {
            Element::Number { dtype, .. } => Numpy::DType(dtype),
            _ => return Err(Error::unsupported("a numpy dtype that is not a number")),
        },
        (Known::NumpyScalar, &[dtype, data], None) => {
            match elements(
                element(graph, dtype)?,
                &[],
                false,
                bytes(graph, data, budget)?,
                budget,
            )? {
                Numpy::Array(tensor) => Numpy::Scalar(
                    tensor.distinct_numbers()?.pop().ok_or_else(malformed)?,
                    Some(tensor.dtype()),
                ),
                Numpy::Strings(_, mut texts) => {
                    Numpy::Scalar(texts.pop().ok_or_else(malformed)?, None)
                }
                _ => return Err(malformed()),
            }
        }
        (Known::Reconstruct, &[class, _, _], Some(&[_, shape, dtype, fortran, data]))
            if graph.known(class) == Some(Known::NdArray) =>
        {
            array(
                shape,
                dtype,
                matches!(graph[fortran], Node::Bool(true)),
                data,
            )?
        }
        (Known::Reconstruct, &[class, _, _], _) if graph.known(class).is_none() => {
            return Err(Error::unsupported("a subclass of numpy's array"));
        }
        (Known::NdArray, &[_, _], Some(&[_, shape, dtype, _, data]))
        | (Known::NdArray, &[shape, dtype, data], None) => array(shape, dtype, false, data)?,
        (Known::FromBuffer, &[data, dtype, shape, order], None)
            if matches!(graph.str(order), Some("C" | "F")) =>
        {
            array(shape, dtype, graph.str(order) == Some("F"), data)?
        }
        (Known::FromBuffer, &[data, dtype, shape, order, axes], None)
            if graph.str(order) == Some("K") =>
        {
            permuted(graph, [data, dtype, shape, axes], budget)?
        }
        (Known::NumpyScalar | Known::Reconstruct | Known::NdArray | Known::FromBuffer, ..) => {
            return Err(malformed());
        }
        _ => return Ok(None),
    }))
}

/// A `bytes` or `bytearray` in any protocol's spelling.
pub(crate) fn bytes(graph: &Graph, id: Id, budget: &Budget) -> Result<Blob> {
    match graph.known_call(id) {
        Some((Known::Bytes, call)) if call.args.len() == 1 && call.is_bare() => {
            plain_bytes(graph, budget, call.args[0])
        }
        _ => plain_bytes(graph, budget, id),
    }
}

fn latin1_bytes(graph: &Graph, budget: &Budget, call: &Call) -> Result<Blob> {
    match call.args[..] {
        [text, codec] if matches!(graph.str(codec), Some("latin1" | "latin-1")) => {
            let text = graph.str(text).ok_or_else(malformed)?;
            budget.expanded.charge(text.len() as u64)?;
            text.chars()
                .map(|character| u8::try_from(character).map_err(|_| malformed()))
                .collect::<Result<Vec<_>>>()
                .map(Blob::from)
        }
        _ => Err(Error::damaged(
            "bytes are built from something other than Latin-1 text",
        )),
    }
}

fn plain_bytes(graph: &Graph, budget: &Budget, id: Id) -> Result<Blob> {
    match (&graph[id], graph.known_call(id)) {
        (Node::Bytes(blob) | Node::ByteArray(blob), _) => Ok(blob.clone()),
        (_, Some((Known::Bytes, call))) if call.args.is_empty() => Ok(Vec::new().into()),
        (_, Some((Known::Encode | Known::Bytes, call))) if call.is_bare() => {
            latin1_bytes(graph, budget, call)
        }
        _ => Err(Error::damaged("expected bytes")),
    }
}

/// Whether the node is an array or a dtype whose bytes [`decode`] turns around.
pub(crate) fn is_big_endian(graph: &Graph, id: Id) -> bool {
    let dtype = match graph.known_call(id) {
        Some((Known::NumpyDType, _)) => Some(id),
        Some((Known::FromBuffer, call)) => call.args.get(1).copied(),
        Some((Known::Reconstruct, call)) => call
            .state
            .and_then(|state| graph.sequence(state)?.get(2).copied()),
        _ => None,
    };
    dtype.is_some_and(|dtype| {
        matches!(
            element(graph, dtype),
            Ok(Element::Number {
                big_endian: true,
                ..
            })
        )
    })
}

fn element(graph: &Graph, id: Id) -> Result<Element> {
    let (code, order) = match (graph.known(id), graph.known_call(id)) {
        (Some(Known::NumpyScalarType(dtype)), _) => (Some(dtype.name()), None),
        (_, Some((Known::NumpyDType, call))) => {
            let order = call
                .state
                .and_then(|state| graph.str(*graph.sequence(state)?.get(1)?));
            (call.args.first().and_then(|&code| graph.str(code)), order)
        }
        _ => (graph.str(id), None),
    };
    let code = code.ok_or_else(malformed)?;
    let big_endian = order == Some(">");
    let characters = code
        .strip_prefix('U')
        .and_then(|count| count.parse::<u32>().ok())
        .filter(|&count| count > 0 && !big_endian);
    match (DType::of_numpy(code), characters) {
        (Some(dtype), _) => Ok(Element::Number { dtype, big_endian }),
        (_, Some(characters)) => Ok(Element::Text {
            characters: characters as usize,
        }),
        _ if matches!(code, "O" | "O4" | "O8") => Ok(Element::Object),
        _ => Err(Error::unsupported(format!(
            "numpy data of type `{}`",
            crate::text::shortened(code, 20)
        ))),
    }
}

fn array<'a>(
    graph: &'a Graph,
    shape: Id,
    dtype: Id,
    is_fortran: bool,
    data: Id,
    budget: &Budget,
) -> Result<Numpy<'a>> {
    let shape = graph.sizes(shape).ok_or_else(malformed)?;
    match element(graph, dtype)? {
        Element::Object => {
            let len = element_count(&shape)?;
            Ok(Numpy::Objects(
                shape,
                graph
                    .sequence(data)
                    .filter(|items| items.len() == len)
                    .ok_or_else(malformed)?,
            ))
        }
        element => elements(
            element,
            &shape,
            is_fortran,
            bytes(graph, data, budget)?,
            budget,
        ),
    }
}

fn elements<'a>(
    element: Element,
    shape: &[usize],
    is_fortran: bool,
    data: Blob,
    budget: &Budget,
) -> Result<Numpy<'a>> {
    match element {
        Element::Number { dtype, big_endian } => {
            let data = if big_endian {
                swapped(&data, dtype, budget)?
            } else {
                data
            };
            Tensor::dense(dtype, shape, data.clone())?;
            let reversed = |sizes: &[usize]| sizes.iter().rev().copied().collect::<Vec<_>>();
            let strides = if is_fortran {
                reversed(&row_major(&reversed(shape)))
            } else {
                row_major(shape)
            };
            Tensor::strided(dtype, shape, &strides, 0, &data, budget).map(Numpy::Array)
        }
        Element::Text { characters }
            if !is_fortran
                && element_count(shape)?.checked_mul(4 * characters)
                    == Some(data.len() as usize) =>
        {
            budget.text.charge(data.len())?;
            budget.values.charge(element_count(shape)? as u64)?;
            Ok(Numpy::Strings(
                shape.to_vec(),
                data.bytes()?
                    .chunks(4 * characters)
                    .map(utf32_text)
                    .collect::<Result<_>>()?,
            ))
        }
        _ => Err(malformed()),
    }
}

fn utf32_text(item: &[u8]) -> Result<Value> {
    let text: Option<String> = item
        .as_chunks()
        .0
        .iter()
        .map(|&unit| char::from_u32(u32::from_le_bytes(unit)))
        .collect();
    text.map(|text| text.trim_end_matches('\0').into())
        .ok_or_else(malformed)
}

/// numpy 2.3 and later save a transposed array as its memory and the order of its axes.
fn permuted<'a>(
    graph: &Graph,
    [data, element, shape, axes]: [Id; 4],
    budget: &Budget,
) -> Result<Numpy<'a>> {
    let (
        Element::Number {
            dtype,
            big_endian: false,
        },
        Some(stored),
        Some(axes),
    ) = (
        self::element(graph, element)?,
        graph.sizes(shape),
        graph.sizes(axes),
    )
    else {
        return Err(malformed());
    };
    let data = bytes(graph, data, budget)?;
    Tensor::dense(dtype, &stored, data.clone())?;
    if axes.len() != stored.len() || !(0..stored.len()).all(|axis| axes.contains(&axis)) {
        return Err(malformed());
    }
    let pick = |sizes: &[usize]| axes.iter().map(|&axis| sizes[axis]).collect::<Vec<_>>();
    Tensor::strided(
        dtype,
        &pick(&stored),
        &pick(&row_major(&stored)),
        0,
        &data,
        budget,
    )
    .map(Numpy::Array)
}

/// Big-endian elements as little-endian ones.
pub(crate) fn swapped(data: &Blob, dtype: DType, budget: &Budget) -> Result<Blob> {
    budget.expanded.charge(data.len())?;
    let mut bytes = data.bytes()?.into_owned();
    for number in bytes.chunks_mut(dtype.component().size()) {
        number.reverse();
    }
    Ok(bytes.into())
}
