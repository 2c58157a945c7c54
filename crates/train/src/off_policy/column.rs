//! One array of a replay buffer, in the type that SB3 keeps it in.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::settings::zeros;
use ckpt_core::fs::blob::Blob;
use ckpt_core::model::{DType, Tensor};

/// Item `row * envs + env` is one step of one environment.
pub(super) struct Column {
    pub dtype: DType,
    /// Rows, environments, and the shape of an item.
    shape: Vec<usize>,
    /// The numbers in an item.
    pub width: usize,
    /// A saved buffer shares these, so that saving copies nothing.
    bytes: Arc<Vec<u8>>,
    encoded: Vec<u8>,
}

impl Column {
    pub fn zeros(dtype: DType, [rows, envs]: [usize; 2], item: &[usize]) -> Result<Self> {
        let width = item.iter().product();
        let bytes = zeros(
            &[rows, envs, width, dtype.size()],
            "a replay buffer of `buffer_size` steps",
        )?;
        Ok(Self {
            dtype,
            shape: [&[rows, envs], item].concat(),
            width,
            bytes: bytes.into(),
            encoded: Vec::new(),
        })
    }

    pub fn tensor(&self) -> Result<Tensor> {
        Ok(Tensor::dense(
            self.dtype,
            &self.shape,
            Blob::from(self.bytes.clone()),
        )?)
    }

    pub fn item_bytes(&self) -> usize {
        self.width * self.dtype.size()
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        Arc::make_mut(&mut self.bytes).as_mut_slice()
    }

    /// As numpy does, an integer type cuts off what it cannot hold of a number.
    pub fn put<T: Copy + Into<f64>>(&mut self, item: usize, values: &[T]) -> Result<()> {
        let dtype = self.dtype;
        let numbers = values.iter().map(|&value| value.into());
        self.encoded.clear();
        if dtype == DType::U8 {
            self.encoded.extend(numbers.map(|number: f64| number as u8));
        } else {
            for number in numbers {
                let number = if dtype.is_integer() {
                    number.trunc()
                } else {
                    number
                };
                if dtype.encode(number, &mut self.encoded).is_none() {
                    return Err(Error::Env(
                        format!("it gave {number}, which its space's {dtype} cannot hold").into(),
                    ));
                }
            }
        }
        let start = item * self.encoded.len();
        Arc::make_mut(&mut self.bytes)[start..][..self.encoded.len()]
            .copy_from_slice(&self.encoded);
        Ok(())
    }

    pub fn bytes_of(&self, item: usize) -> &[u8] {
        &self.bytes[item * self.item_bytes()..][..self.item_bytes()]
    }

    /// Appends the numbers of an item.
    pub fn get<T: Number>(&self, item: usize, values: &mut Vec<T>) {
        let bytes = self.bytes_of(item);
        match self.dtype {
            DType::U8 => values.extend(bytes.iter().map(|&byte| T::from(byte))),
            DType::F32 => values.extend(
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&number| T::from(f32::from_le_bytes(number))),
            ),
            dtype => values.extend(
                bytes
                    .chunks(dtype.size())
                    .map(|number| T::rounded(dtype.decode(number).unwrap_or(f64::NAN))),
            ),
        }
    }

    /// For an item of one number.
    pub fn number(&self, item: usize) -> f32 {
        self.dtype.decode(self.bytes_of(item)).unwrap_or(f64::NAN) as f32
    }
}

pub(super) trait Number: From<u8> + From<f32> {
    fn rounded(number: f64) -> Self;
}

impl Number for f32 {
    fn rounded(number: f64) -> Self {
        number as f32
    }
}

impl Number for f64 {
    fn rounded(number: f64) -> Self {
        number
    }
}
