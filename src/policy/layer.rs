//! The layers of a network with their weights, run on one observation.

use ndarray::linalg::{general_mat_mul, general_mat_vec_mul};
use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2};

use super::activation::{self, Activation, sigmoid, tanh};
use crate::base::{Error, Result};
use crate::graph::Op;
use crate::model::{Map, Tensor};

/// `weight · x + bias`
pub(super) struct Affine {
    weight: Array2<f32>,
    bias: Vec<f32>,
}

pub(super) enum Step {
    ScaleImage,
    OneHot(Vec<usize>),
    Linear(Affine),
    /// The input's channels, height and width, then the kernel's size and the stride.
    Conv2d(Affine, [usize; 3], usize, usize),
    Activation(Activation),
    /// For the input and for the hidden state.
    Lstm(Affine, Affine),
    /// A factor and an offset for each element.
    Rescale(Vec<(f32, f32)>),
    Clamp(f32),
    QuantileMean(usize),
}

fn misfit(error: ndarray::ShapeError) -> Error {
    Error::invalid(format!("the layers do not fit together: {error}"))
}

impl Affine {
    fn new(tensors: &Map<Tensor>, weight: &str, bias: Option<&String>) -> Result<Self> {
        let (weight, bias) = (
            tensor(tensors, weight)?,
            bias.map(|name| tensor(tensors, name)?.to_f32())
                .transpose()?,
        );
        let (&rows, rest) = weight.shape().split_first().unwrap_or((&0, &[]));
        let weight = Array2::from_shape_vec((rows, rest.iter().product()), weight.to_f32()?)
            .map_err(misfit)?;
        Ok(Self {
            weight,
            bias: bias.unwrap_or_else(|| vec![0.0; rows]),
        })
    }

    fn apply(&self, input: &[f32], output: &mut Vec<f32>) -> Result<()> {
        output.clone_from(&self.bias);
        let input = ArrayView1::from_shape(self.weight.ncols(), input).map_err(misfit)?;
        general_mat_vec_mul(
            1.0,
            &self.weight,
            &input,
            1.0,
            &mut ArrayViewMut1::from(&mut output[..]),
        );
        Ok(())
    }

    /// One matrix product over all patches of the image.
    fn convolve(
        &self,
        image: &[f32],
        [channels, height, width]: [usize; 3],
        kernel: usize,
        stride: usize,
        output: &mut Vec<f32>,
    ) -> Result<()> {
        let (rows, columns) = (
            positions(height, kernel, stride),
            positions(width, kernel, stride),
        );
        let mut patches = Vec::with_capacity(rows * columns * self.weight.ncols());
        for (row, column) in (0..rows)
            .flat_map(|row| (0..columns).map(move |column| (row * stride, column * stride)))
        {
            for line in (0..channels)
                .flat_map(|channel| (0..kernel).map(move |offset| channel * height + row + offset))
            {
                patches.extend_from_slice(&image[line * width + column..][..kernel]);
            }
        }
        output.clear();
        output.extend(
            self.bias
                .iter()
                .flat_map(|&bias| std::iter::repeat_n(bias, rows * columns)),
        );
        let patches = ArrayView2::from_shape((rows * columns, self.weight.ncols()), &patches)
            .map_err(misfit)?;
        let mut output =
            ArrayViewMut2::from_shape((self.bias.len(), rows * columns), output).map_err(misfit)?;
        general_mat_mul(1.0, &self.weight, &patches.t(), 1.0, &mut output);
        Ok(())
    }
}

fn positions(size: usize, kernel: usize, stride: usize) -> usize {
    (size - kernel) / stride + 1
}

fn tensor<'a>(tensors: &'a Map<Tensor>, name: &str) -> Result<&'a Tensor> {
    tensors
        .get(name)
        .ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
}

impl Step {
    /// The tensors must have the shapes that the graph calls for. `None` for an operation that only arranges inputs.
    pub fn new(op: &Op, tensors: &Map<Tensor>) -> Result<Option<Self>> {
        Ok(Some(match op {
            Op::Observation { .. } | Op::Action | Op::Concat | Op::StopGradient => return Ok(None),
            Op::ScaleImage => Self::ScaleImage,
            Op::OneHot(sizes) => Self::OneHot(sizes.clone()),
            Op::Linear { weight, bias } => {
                Self::Linear(Affine::new(tensors, weight, bias.as_ref())?)
            }
            Op::Conv2d {
                weight,
                bias,
                image,
                kernel,
                stride,
            } => Self::Conv2d(
                Affine::new(tensors, weight, Some(bias))?,
                *image,
                *kernel,
                *stride,
            ),
            Op::Activation(function) => Self::Activation(activation::of(*function)),
            Op::Lstm {
                weight_ih,
                weight_hh,
                biases,
            } => Self::Lstm(
                Affine::new(tensors, weight_ih, biases.first())?,
                Affine::new(tensors, weight_hh, biases.get(1))?,
            ),
            Op::BatchRenorm { module, epsilon } => {
                let values = |name: &str| tensor(tensors, &format!("{module}.{name}"))?.to_f64();
                let factors = values("scale")?
                    .into_iter()
                    .zip(values("ra_var")?)
                    .map(|(scale, var)| scale / (var + epsilon).sqrt());
                let pairs = factors.zip(values("ra_mean")?.into_iter().zip(values("bias")?));
                Self::Rescale(
                    pairs
                        .map(|(factor, (mean, bias))| {
                            (factor as f32, (bias - mean * factor) as f32)
                        })
                        .collect(),
                )
            }
            Op::Clamp(bound) => Self::Clamp(*bound as f32),
            Op::QuantileMean(quantiles) => Self::QuantileMean(*quantiles),
            Op::Foreign(name) => {
                return Err(Error::unsupported(format!(
                    "the policy has {name}, which only Python can run"
                )));
            }
        }))
    }

    pub fn hidden_size(&self) -> Option<usize> {
        if let Self::Lstm(_, recurrent) = self {
            Some(recurrent.weight.ncols())
        } else {
            None
        }
    }
}

/// The current values, and room for the next.
#[derive(Default)]
pub(super) struct Buffers {
    pub values: Vec<f32>,
    spare: Vec<f32>,
}

impl Buffers {
    pub fn run(&mut self, steps: &[Step], memory: &mut [[Vec<f32>; 2]]) -> Result<()> {
        let (Self { values, spare }, mut memory) = (self, memory.iter_mut());
        for step in steps {
            match step {
                Step::ScaleImage => values.iter_mut().for_each(|value| *value /= 255.0),
                Step::Activation(function) => function(values),
                Step::Rescale(pairs) => values
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(value, (factor, offset))| *value = *value * factor + offset),
                Step::Clamp(bound) => values
                    .iter_mut()
                    .for_each(|value| *value = value.clamp(-bound, *bound)),
                Step::OneHot(sizes) => *values = one_hot(values, sizes)?,
                Step::Linear(affine) => affine
                    .apply(values, spare)
                    .map(|()| std::mem::swap(values, spare))?,
                Step::Conv2d(affine, shape, kernel, stride) => affine
                    .convolve(values, *shape, *kernel, *stride, spare)
                    .map(|()| std::mem::swap(values, spare))?,
                Step::QuantileMean(quantiles) => {
                    let actions = values.len() / quantiles;
                    *values = (0..actions)
                        .map(|action| {
                            values.iter().skip(action).step_by(actions).sum::<f32>()
                                / *quantiles as f32
                        })
                        .collect();
                }
                Step::Lstm(input, recurrent) => {
                    let [hidden, cell] = memory
                        .next()
                        .ok_or_else(|| Error::invalid("the memory is not this policy's"))?;
                    input.apply(values, spare)?;
                    recurrent.apply(hidden, values)?;
                    let size = hidden.len();
                    for (unit, (hidden, cell)) in hidden.iter_mut().zip(cell).enumerate() {
                        let gate =
                            |index: usize| spare[index * size + unit] + values[index * size + unit];
                        *cell = sigmoid(gate(1)) * *cell + sigmoid(gate(0)) * tanh(gate(2));
                        *hidden = sigmoid(gate(3)) * tanh(*cell);
                    }
                    values.clone_from(hidden);
                }
            }
        }
        Ok(())
    }
}

fn one_hot(indices: &[f32], sizes: &[usize]) -> Result<Vec<f32>> {
    let mut encoded = Vec::new();
    for (&index, &size) in indices.iter().zip(sizes) {
        if !(0.0..size as f32).contains(&index) || index.fract() != 0.0 {
            return Err(Error::invalid(format!(
                "the observation holds {index}, which is not an index below {size}"
            )));
        }
        encoded.extend((0..size).map(|choice| f32::from(choice == index as usize)));
    }
    Ok(encoded)
}
