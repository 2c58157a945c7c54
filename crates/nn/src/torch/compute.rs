//! Each operation on libtorch.

use ckpt_kernels::{Cpu, Window};
use tch::{Device, Kind, Tensor};

use super::lstm;
use crate::backend::Seeds;
use crate::error::Result;
use crate::graph::Node;
use crate::ops::{Activation, Binary, Op, Reduction, Unary};
use crate::shape::DType;
use crate::slots::Slots;

pub(super) fn upload(values: &[f32], shape: &[i64], device: Device) -> Result<Tensor> {
    Ok(Tensor::f_from_slice(values)?.f_view(shape)?.f_to(device)?)
}

pub(super) fn download(tensor: &Tensor, values: &mut Vec<f32>) -> Result<()> {
    let len = tensor.numel();
    values.resize(len, 0.0);
    Ok(tensor.f_to_kind(Kind::Float)?.f_copy_data(values, len)?)
}

fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

fn kind(dtype: DType) -> Kind {
    match dtype {
        DType::Float => Kind::Float,
        DType::Bool => Kind::Bool,
        DType::Index => Kind::Int64,
    }
}

/// What the operations without inputs read.
pub(super) struct Sources<'a> {
    pub rows: usize,
    pub input: &'a dyn Fn(usize) -> &'a [f32],
    pub pixels: Option<&'a [u8]>,
    pub weights: &'a Tensor,
    pub slots: &'a Slots,
    pub seeds: &'a mut Seeds,
}

pub(super) fn compute(node: &Node, inputs: &[&Tensor], sources: &mut Sources) -> Result<Tensor> {
    let concrete = node.shape.for_rows(sources.rows);
    let shape = &signed(&concrete)[..];
    let device = sources.weights.device();
    let x = inputs.first().copied().unwrap_or(sources.weights);
    Ok(match &node.op {
        Op::Input(input) => match (input.position, sources.pixels) {
            (0, Some(pixels)) => Tensor::f_from_slice(pixels)?
                .f_view(shape)?
                .f_to(device)?
                .f_to_kind(Kind::Float)?,
            (position, _) => upload((sources.input)(position), shape, device)?,
        },
        Op::Parameter(parameter) => {
            let range = &sources.slots[parameter.slot].range;
            x.f_narrow(0, range.start as i64, range.len() as i64)?
                .f_view(shape)?
        }
        Op::Constant(constant) => {
            upload(constant.values(), shape, device)?.f_to_kind(kind(node.dtype))?
        }
        Op::BatchSize(_) => upload(&[sources.rows as f32], shape, device)?,
        Op::DropoutMask(mask) => {
            let mut values = vec![0.0; concrete.count()];
            Cpu::new().dropout_mask(sources.seeds.next(), mask.rate, &mut values);
            upload(&values, shape, device)?
        }
        Op::Unary(function) => unary(*function, x)?,
        Op::Activation(function) => activate(*function, x)?,
        Op::ActivationGradient(gradient) => activation_gradient(gradient.0, x, inputs[1])?,
        Op::Binary(function) => binary(*function, x, inputs[1])?,
        Op::Select(_) => inputs[1].f_where_self(x, inputs[2])?,
        Op::Cast(cast) => x.f_to_kind(kind(cast.0))?,
        Op::Reshape(_) => x.f_reshape(shape)?,
        Op::StopGradient(_) => x.shallow_clone(),
        Op::Permute(axes) => x.f_permute(signed(&axes.0))?,
        Op::Expand(_) => x.f_expand(shape, false)?,
        Op::Slice(slice) => x.f_narrow(
            slice.axis as i64,
            slice.range.start as i64,
            slice.range.len() as i64,
        )?,
        Op::Pad(pad) => {
            let padded = Tensor::f_full(shape, f64::from(pad.value), (Kind::Float, device))?;
            let len = x.size()[pad.axis];
            padded
                .f_narrow(pad.axis as i64, pad.before as i64, len)?
                .f_copy_(x)?;
            padded
        }
        Op::Concat(concat) => Tensor::f_cat(inputs, concat.axis as i64)?,
        Op::Gather(gather) => {
            let indices = inputs[1].f_reshape(-1)?;
            x.f_index_select(gather.axis as i64, &indices)?
                .f_reshape(shape)?
        }
        Op::ScatterAdd(scatter) => {
            let mut sizes = shape.to_vec();
            sizes[scatter.axis] = -1;
            let zeros = Tensor::f_zeros(shape, (Kind::Float, device))?;
            zeros.f_index_add(
                scatter.axis as i64,
                &inputs[1].f_reshape(-1)?,
                &x.f_reshape(sizes)?,
            )?
        }
        Op::OneHot(sizes) => {
            let choices = x.f_to_kind(Kind::Int64)?;
            let mut vectors = Vec::new();
            for (column, &size) in (0..).zip(&sizes.0) {
                vectors.push(choices.f_select(1, column)?.f_one_hot(size as i64)?);
            }
            Tensor::f_cat(&vectors, 1)?.f_to_kind(Kind::Float)?
        }
        Op::Reduce(reduce) => {
            let axes: Vec<_> = reduce.axes.clone().map(|axis| axis as i64).collect();
            match reduce.reduction {
                Reduction::Sum => x.f_sum_dim_intlist(&axes[..], true, Kind::Float)?,
                Reduction::Max => x.f_amax(&axes[..], true)?,
            }
        }
        Op::ArgMax(_) => x.f_argmax(-1, true)?,
        Op::Softmax(_) => x.f_softmax(-1, Kind::Float)?,
        Op::Linear(linear) if linear.is_transposed => {
            x.f_linear(inputs[1], inputs.get(2).copied())?
        }
        Op::Linear(_) => x.f_linear(&inputs[1].f_transpose(0, 1)?, inputs.get(2).copied())?,
        Op::Outer(_) => {
            let left = x.f_reshape([-1, shape[0]])?.f_transpose(0, 1)?;
            left.f_mm(&inputs[1].f_reshape([-1, shape[1]])?)?
        }
        Op::MatMul(_) => x.f_matmul(inputs[1])?,
        Op::Convolution(convolution) => {
            let [_, stride, dilation] = sizes_of(convolution.0);
            let weight = inputs[1].f_permute([3, 2, 0, 1])?;
            let bias = inputs.get(2).copied();
            channels_last(
                &images(x)?.f_conv2d(&weight, bias, stride, [0; 2], dilation, 1)?,
                shape,
            )?
        }
        Op::ConvolutionInputGradient(gradient) => {
            let [_, stride, dilation] = sizes_of(gradient.window);
            let weight = inputs[1].f_permute([0, 3, 1, 2])?;
            let reached = images(x)?.f_conv_transpose2d(
                &weight,
                None::<Tensor>,
                stride,
                [0; 2],
                [0; 2],
                1,
                dilation,
            )?;
            // The last pixels may lie in no window.
            let [height, width] = [3, 2].map(|back| shape[shape.len() - back]);
            let missing = [0, width - reached.size()[3], 0, height - reached.size()[2]];
            channels_last(&reached.f_constant_pad_nd(missing)?, shape)?
        }
        Op::ConvolutionWeightGradient(gradient) => {
            // A convolution over the batch, in which the stride and the dilation swap places.
            let [kernel, stride, dilation] = sizes_of(gradient.0);
            let [x, dy] = [x, inputs[1]]
                .map(|tensor| Ok::<_, crate::Error>(images(tensor)?.f_transpose(0, 1)?));
            let all = x?.f_conv2d(&dy?, None::<Tensor>, dilation, [0; 2], stride, 1)?;
            all.f_narrow(2, 0, kernel[0])?
                .f_narrow(3, 0, kernel[1])?
                .f_permute([2, 3, 0, 1])?
        }
        Op::MaxPool(pool) => channels_last(&max_pool(pool.0, x)?.0, shape)?,
        Op::MaxPoolGather(pool) => {
            let pixels = max_pool(pool.0, x)?.1.f_flatten(2, 3)?;
            let picked = images(inputs[1])?
                .f_flatten(2, 3)?
                .f_gather(2, &pixels, false)?;
            picked.f_transpose(1, 2)?.f_reshape(shape)?
        }
        Op::MaxPoolScatter(pool) => {
            let pixels = max_pool(pool.0, x)?.1.f_flatten(2, 3)?;
            let zeros = images(x)?.f_flatten(2, 3)?.f_zeros_like()?;
            let sums = zeros.f_scatter_add(2, &pixels, &images(inputs[1])?.f_flatten(2, 3)?)?;
            sums.f_transpose(1, 2)?.f_reshape(shape)?
        }
        Op::Lstm(_) => lstm::forward(inputs, shape)?,
        Op::LstmGradient(_) => lstm::backward(inputs, shape)?,
    })
}

/// The kernel, the stride and the dilation.
fn sizes_of(window: Window) -> [[i64; 2]; 3] {
    [window.kernel, window.stride, window.dilation].map(|pair| pair.map(|size| size as i64))
}

/// A view in libtorch's order of axes. The channels stay last in memory, which halves a convolution's time.
fn images(x: &Tensor) -> Result<Tensor> {
    let sizes = x.size();
    let stacked = x.f_reshape([&[-1], &sizes[sizes.len() - 3..]].concat())?;
    Ok(stacked.f_contiguous()?.f_permute([0, 3, 1, 2])?)
}

fn channels_last(images: &Tensor, shape: &[i64]) -> Result<Tensor> {
    Ok(images.f_permute([0, 2, 3, 1])?.f_reshape(shape)?)
}

/// The maxima, and their pixels.
fn max_pool(window: Window, x: &Tensor) -> Result<(Tensor, Tensor)> {
    let [kernel, stride, dilation] = sizes_of(window);
    Ok(images(x)?.f_max_pool2d_with_indices(kernel, stride, [0; 2], dilation, false)?)
}

fn unary(function: Unary, x: &Tensor) -> Result<Tensor> {
    Ok(match function {
        Unary::Neg => x.f_neg(),
        Unary::Abs => x.f_abs(),
        Unary::Sign => x.f_sign(),
        Unary::Floor => x.f_floor(),
        Unary::Round => x.f_round(),
        Unary::Square => x.f_square(),
        Unary::Sqrt => x.f_sqrt(),
        Unary::Exp => x.f_exp(),
        Unary::Log => x.f_log(),
        Unary::Sin => x.f_sin(),
        Unary::Cos => x.f_cos(),
        Unary::Atan => x.f_atan(),
        Unary::Erf => x.f_erf(),
        Unary::Clamp(low, high) => x.f_clamp(f64::from(low), f64::from(high)),
    }?)
}

fn binary(function: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Ok(match function {
        Binary::Add => a.f_add(b),
        Binary::Sub => a.f_sub(b),
        Binary::Mul => a.f_mul(b),
        Binary::Div => a.f_div(b),
        Binary::Pow => a.f_pow(b),
        Binary::Max => a.f_maximum(b),
        Binary::Min => a.f_minimum(b),
        Binary::Less => a.f_lt_tensor(b),
        Binary::Equal => a.f_eq_tensor(b),
    }?)
}

fn activate(function: Activation, x: &Tensor) -> Result<Tensor> {
    // tch does not pass the arguments of these two on, so they are written out.
    let scaled_below_zero = |below: &Tensor, factor: f32| {
        x.f_where_self(&x.f_gt(0.0)?, &below.f_mul_scalar(f64::from(factor))?)
    };
    Ok(match function {
        Activation::ReLU => x.f_relu(),
        Activation::LeakyReLU(slope) => scaled_below_zero(x, slope),
        Activation::ELU(alpha) => scaled_below_zero(&x.f_expm1()?, alpha),
        Activation::Hardtanh(low, high) => x.f_clamp(f64::from(low), f64::from(high)),
        Activation::Tanh => x.f_tanh(),
        Activation::Sigmoid => x.f_sigmoid(),
        Activation::GELU => x.f_gelu("none"),
        Activation::GELUTanh => x.f_gelu("tanh"),
        Activation::SiLU => x.f_silu(),
        Activation::Softplus => x.f_softplus(),
    }?)
}

fn activation_gradient(function: Activation, dy: &Tensor, saved: &Tensor) -> Result<Tensor> {
    Ok(match function {
        Activation::ReLU => saved.f_threshold_backward(dy, 0.0),
        Activation::LeakyReLU(slope) => saved.f_leaky_relu_backward(dy, f64::from(slope), false),
        Activation::ELU(alpha) => {
            Tensor::f_elu_backward(dy, f64::from(alpha), 1.0, 1.0, false, saved)
        }
        Activation::Hardtanh(low, high) => {
            saved.f_hardtanh_backward(dy, f64::from(low), f64::from(high))
        }
        Activation::Tanh => Tensor::f_tanh_backward(dy, saved),
        Activation::Sigmoid => Tensor::f_sigmoid_backward(dy, saved),
        Activation::GELU => saved.f_gelu_backward(dy, "none"),
        Activation::GELUTanh => saved.f_gelu_backward(dy, "tanh"),
        Activation::SiLU => saved.f_silu_backward(dy),
        Activation::Softplus => dy.f_mul(&saved.f_sigmoid()?),
    }?)
}
