//! A tensor: a typed view on shared bytes.

use std::fmt;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use super::DType;
use crate::error::{Error, Result};
use crate::fs::blob::Blob;
use crate::limits::{Budget, DIMENSIONS};

/// An immutable array of numbers on the CPU. Cloning is cheap.
///
/// The tensors of a large file stay on disk until they are asked for, which is why reading one can
/// fail.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::Tensor;
///
/// let weight = Tensor::from_f32(&[2, 2], &[1.0, 0.0, 0.0, 1.0])?;
/// assert_eq!(weight.shape(), [2, 2]);
/// assert_eq!(weight.to_f32()?[3], 1.0);
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<View>);

struct View {
    dtype: DType,
    shape: Vec<usize>,
    len: usize,
    /// From the first element to the last.
    bytes: Blob,
    /// In elements, and absent when the bytes are already in row-major order.
    strides: Option<Vec<usize>>,
    finiteness: OnceLock<Finiteness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finiteness {
    Finite,
    HasInfinity,
    HasNan,
}

/// The number of elements, if even the shape's non-empty axes multiply without overflow.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    DIMENSIONS.check(shape.len())?;
    let widest = shape
        .iter()
        .try_fold(DType::Complex128.size(), |size, &axis| {
            size.checked_mul(axis.max(1))
        });
    match widest {
        Some(size) if isize::try_from(size).is_ok() => Ok(shape.iter().product()),
        _ => Err(Error::damaged(format!("the shape {shape:?} overflows"))),
    }
}

pub(crate) fn row_major(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len())
        .map(|axis| shape[axis..].iter().map(|&size| size.max(1)).product())
        .collect()
}

impl Tensor {
    /// A float32 tensor from `values` in row-major order.
    ///
    /// # Errors
    /// If `shape` does not have as many elements as `values`.
    pub fn from_f32(shape: &[usize], values: &[f32]) -> Result<Self> {
        Self::from_bytes(
            DType::F32,
            shape,
            values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect(),
        )
    }

    /// A tensor from little-endian `bytes` in row-major order.
    ///
    /// # Errors
    /// If `shape` and `dtype` need another number of bytes.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        Self::dense(dtype, shape, bytes.into())
            .map_err(|error| error.with_kind(crate::error::ErrorKind::Invalid))
    }

    /// A tensor of any real type from `values` in row-major order. A float type rounds them, and an
    /// integer type cuts them off.
    ///
    /// # Errors
    /// If `shape` does not have as many elements as `values`, or the type cannot hold one of them.
    pub fn from_f64_as(dtype: DType, shape: &[usize], values: &[f64]) -> Result<Self> {
        let mut bytes = Vec::with_capacity(values.len() * dtype.size());
        for &value in values {
            let value = if dtype.is_integer() {
                value.trunc()
            } else {
                value
            };
            dtype
                .encode(value, &mut bytes)
                .ok_or_else(|| Error::invalid(format!("{dtype} cannot hold {value}")))?;
        }
        Self::from_bytes(dtype, shape, bytes)
    }

    #[doc(hidden)]
    pub fn dense(dtype: DType, shape: &[usize], bytes: Blob) -> Result<Self> {
        let len = element_count(shape)?;
        if (len * dtype.size()) as u64 != bytes.len() {
            return Err(Error::damaged(format!(
                "{dtype} of shape {shape:?} does not take {} bytes",
                bytes.len()
            )));
        }
        Ok(Self(Arc::new(View {
            dtype,
            shape: shape.to_vec(),
            len,
            bytes,
            strides: None,
            finiteness: OnceLock::new(),
        })))
    }

    /// Proves that every element lies inside `storage`; all later code relies on that.
    pub(crate) fn strided(
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
        offset: usize,
        storage: &Blob,
        budget: &Budget,
    ) -> Result<Self> {
        let len = element_count(shape)?;
        let size = dtype.size();
        if len == 0 {
            return Self::dense(dtype, shape, Vec::new().into());
        }
        let window = || {
            let last = shape
                .iter()
                .zip(strides)
                .try_fold(0usize, |last, (axis, stride)| {
                    last.checked_add((axis - 1).checked_mul(*stride)?)
                })?;
            storage.slice(
                offset.checked_mul(size)? as u64,
                last.checked_add(1)?.checked_mul(size)? as u64,
            )
        };
        let bytes = window()
            .filter(|_| strides.len() == shape.len())
            .ok_or_else(|| {
                Error::damaged(format!(
                    "shape {shape:?}, strides {strides:?} and offset {offset} reach outside a \
                     storage of {} bytes",
                    storage.len()
                ))
            })?;
        budget
            .expanded
            .charge(bytes.len().max((len * size) as u64))?;
        let in_order = shape
            .iter()
            .zip(strides)
            .zip(row_major(shape))
            .all(|((&axis, &stride), wanted)| axis == 1 || stride == wanted);
        let strides = if !in_order {
            Some(strides.to_vec())
        } else {
            None
        };
        Ok(Self(Arc::new(View {
            dtype,
            shape: shape.to_vec(),
            len,
            bytes,
            strides,
            finiteness: OnceLock::new(),
        })))
    }

    pub(crate) fn from_f64(shape: &[usize], values: &[f64]) -> Result<Self> {
        Self::from_bytes(
            DType::F64,
            shape,
            values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect(),
        )
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The size of each axis; empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    pub(crate) fn byte_len(&self) -> u64 {
        (self.0.len * self.0.dtype.size()) as u64
    }

    /// The elements as little-endian bytes in row-major order.
    ///
    /// # Errors
    /// If the file that holds them can no longer be read, or has changed.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.byte_len() as usize);
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    /// The elements in row-major order, converted to `f32`.
    ///
    /// # Errors
    /// For complex and 8-bit float types, and as [`to_bytes`](Self::to_bytes).
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        self.elements(|dtype, bytes| dtype.decode(bytes).map(|value| value as f32))
    }

    /// The elements in row-major order, converted to `f64`.
    ///
    /// # Errors
    /// As [`to_f32`](Self::to_f32).
    pub fn to_f64(&self) -> Result<Vec<f64>> {
        self.elements(DType::decode)
    }

    /// The elements at `index` of the first axis. Only those are read from the disk.
    pub(crate) fn row(&self, index: usize) -> Result<Vec<f64>> {
        let rows = self.shape().first().copied().filter(|&rows| index < rows);
        let rows = rows.ok_or_else(|| Error::invalid(format!("{self:?} has no row {index}")))?;
        let width = self.len() / rows;
        let size = (width * self.dtype().size()) as u64;
        match self.0.bytes.slice(index as u64 * size, size) {
            Some(bytes) if self.0.strides.is_none() => {
                Self::dense(self.dtype(), &[width], bytes)?.to_f64()
            }
            _ => Ok(self.to_f64()?[index * width..][..width].to_vec()),
        }
    }

    fn elements<T>(&self, decode: impl Fn(DType, &[u8]) -> Option<T>) -> Result<Vec<T>> {
        let dtype = self.dtype();
        let mut values = Vec::with_capacity(self.len());
        self.for_each_chunk(|chunk| {
            chunk
                .chunks(dtype.size())
                .try_for_each(|bytes| decode(dtype, bytes).map(|value| values.push(value)))
                .ok_or_else(|| unreadable(dtype))
        })?;
        Ok(values)
    }

    #[doc(hidden)]
    pub fn write_to(&self, out: &mut dyn Write) -> Result<()> {
        self.for_each_chunk(|chunk| Ok(out.write_all(chunk)?))
    }

    /// Passes whole elements to `visit` in row-major order.
    fn for_each_chunk(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        const GATHERED: usize = 64 << 10;
        let View {
            dtype,
            shape,
            len,
            bytes,
            strides,
            ..
        } = &*self.0;
        let Some(strides) = strides else {
            return bytes.for_each_chunk(visit);
        };
        let bytes = bytes.bytes()?;
        let size = dtype.size();
        let mut index = vec![0; shape.len()];
        let mut offset = 0;
        let mut chunk = Vec::new();
        for _ in 0..*len {
            chunk.extend_from_slice(&bytes[offset * size..][..size]);
            if chunk.len() >= GATHERED {
                visit(&chunk)?;
                chunk.clear();
            }
            for axis in (0..shape.len()).rev() {
                if index[axis] + 1 < shape[axis] {
                    index[axis] += 1;
                    offset += strides[axis];
                    break;
                }
                offset -= std::mem::take(&mut index[axis]) * strides[axis];
            }
        }
        visit(&chunk)
    }

    pub(crate) fn has_negative(&self) -> Result<bool> {
        let dtype = self.dtype();
        let mut has_negative = false;
        self.for_each_chunk(|chunk| {
            has_negative |= match dtype {
                // Without an early exit, this is vectorised.
                DType::F32 => chunk.as_chunks().0.iter().fold(false, |found, &bytes| {
                    found | (f32::from_le_bytes(bytes) < 0.0)
                }),
                _ => chunk
                    .chunks(dtype.size())
                    .any(|bytes| dtype.decode(bytes).is_some_and(|value| value < 0.0)),
            };
            Ok(())
        })?;
        Ok(has_negative)
    }

    /// Whether the type, the shape and every bit are the same.
    pub(crate) fn equals(&self, other: &Self) -> Result<bool> {
        let a = &*self.0;
        let b = &*other.0;
        if a.dtype != b.dtype || a.shape != b.shape {
            Ok(false)
        } else if a.strides.is_none() && b.strides.is_none() {
            a.bytes.equals(&b.bytes)
        } else {
            Ok(self.to_bytes()? == other.to_bytes()?)
        }
    }

    #[doc(hidden)]
    pub fn finiteness(&self) -> Result<Finiteness> {
        if let Some(known) = self.0.finiteness.get() {
            return Ok(*known);
        }
        let dtype = self.dtype().component();
        let mut worst = Finiteness::Finite;
        self.for_each_chunk(|chunk| {
            // No early exit, so that the common case vectorises.
            let all_finite = || {
                chunk.as_chunks().0.iter().fold(true, |finite, &bytes| {
                    finite & f32::from_le_bytes(bytes).is_finite()
                })
            };
            if !(dtype.is_integer() || dtype == DType::F32 && all_finite()) {
                let odd = chunk
                    .chunks(dtype.size())
                    .filter_map(|bytes| dtype.decode(bytes))
                    .filter(|value| !value.is_finite());
                worst = odd
                    .map(|value| {
                        if value.is_nan() {
                            Finiteness::HasNan
                        } else {
                            Finiteness::HasInfinity
                        }
                    })
                    .fold(worst, Ord::max);
            }
            Ok(())
        })?;
        Ok(*self.0.finiteness.get_or_init(|| worst))
    }
}

pub(super) fn unreadable(dtype: DType) -> Error {
    Error::unsupported(format!("{dtype} elements cannot be read as real numbers"))
}

/// Bit for bit. A tensor that can no longer be read equals nothing.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other).unwrap_or(false)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
