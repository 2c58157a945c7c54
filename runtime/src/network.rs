//! The manifest's network on libtorch.

use std::ops::Range;

use ckpt_migrate::network::{self, Head, Input, Layer};
use tch::{Kind, TchError, Tensor};

use crate::recurrent::{Lstm, Memory, Recurrence};
use crate::weights::{Weights, sizes};
use crate::{Error, Result};

type Activation = fn(&Tensor) -> Result<Tensor, TchError>;

/// What gSDE adds to its variance.
const EPSILON: f64 = 1e-6;

enum Op {
    ScaleImage,
    OneHot(Vec<usize>),
    Linear(Tensor, Option<Tensor>),
    Conv2d(Tensor, Tensor, i64),
    Activation(Activation),
    Lstm(Lstm),
    StopGradient,
}

/// Layers, with the parts of the observation in front unless they continue the trunk.
struct Stack {
    inputs: Vec<(Range<usize>, Vec<i64>, Vec<Op>)>,
    ops: Vec<Op>,
}

struct Noise {
    log_std: Tensor,
    is_state_dependent: bool,
    expln: bool,
}

pub(crate) struct Network {
    /// What the actor and the critic share runs once.
    trunk: Option<Stack>,
    actor: Stack,
    critic: Stack,
    noise: Option<Noise>,
    /// The name of each LSTM layer's `weight_hh` and its size, in the order of a [`Memory`].
    pub lstms: Vec<(String, usize)>,
}

/// Which ends of the network to run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ends {
    Actor,
    Critic,
    Both,
}

pub(crate) struct Forward {
    /// For each row, as far as they were run: the logits, or the means and their deviations, then the value.
    pub outputs: Tensor,
    /// The input of the actor's last layer, if the noise depends on it.
    pub latent: Option<Tensor>,
}

impl Network {
    pub fn new(plan: &network::Network, weights: &Weights) -> Result<Self> {
        let (actor, Some(critic)) = (&plan.actor, &plan.critic) else {
            return Err(Error::Unsupported("the policy has no critic".to_owned()));
        };
        let mut builder = Builder {
            weights,
            lstms: Vec::new(),
        };
        let (trunk, actor, critic) = if actor.inputs == critic.inputs {
            let shared = actor
                .layers
                .iter()
                .zip(&critic.layers)
                .take_while(|(a, b)| a == b)
                .count();
            let trunk = builder.stack(&actor.inputs, &actor.layers[..shared])?;
            (
                Some(trunk),
                builder.stack(&[], &actor.layers[shared..])?,
                builder.stack(&[], &critic.layers[shared..])?,
            )
        } else {
            (
                None,
                builder.stack(&actor.inputs, &actor.layers)?,
                builder.stack(&critic.inputs, &critic.layers)?,
            )
        };
        let noise = match &plan.action {
            Head::Continuous {
                noise: Some(noise), ..
            } => Some(Noise {
                log_std: weights.get(&noise.log_std)?,
                is_state_dependent: noise.state_dependent,
                expln: noise.expln,
            }),
            _ => None,
        };
        Ok(Self {
            trunk,
            actor,
            critic,
            noise,
            lstms: builder.lstms,
        })
    }

    /// Whether running the critic later, on a whole rollout, repeats no work and needs no state.
    pub fn critic_can_wait(&self) -> bool {
        let shared = self.trunk.iter().flat_map(|trunk| {
            trunk
                .inputs
                .iter()
                .flat_map(|(.., ops)| ops)
                .chain(&trunk.ops)
        });
        self.lstms.is_empty()
            && shared
                .into_iter()
                .all(|op| matches!(op, Op::ScaleImage | Op::OneHot(_)))
    }

    pub fn memory(&self, envs: usize, device: tch::Device) -> Result<Memory> {
        Memory::zeros(self.lstms.iter().map(|(_, hidden)| *hidden), envs, device)
    }

    /// `observations` has one flat observation in each row.
    pub fn forward(
        &self,
        observations: &Tensor,
        ends: Ends,
        recurrence: &mut Recurrence,
    ) -> Result<Forward> {
        let observations = &observations.f_to_kind(Kind::Float)?;
        let shared = self
            .trunk
            .as_ref()
            .map(|trunk| trunk.run(observations, 0, recurrence))
            .transpose()?;
        let (start, mut columns, mut kept) =
            (shared.as_ref().unwrap_or(observations), Vec::new(), None);
        if ends != Ends::Critic {
            let latent = self.actor.run(start, 1, recurrence)?;
            let means = run(
                &self.actor.ops[self.actor.ops.len().saturating_sub(1)..],
                latent.shallow_clone(),
                recurrence,
            )?;
            let deviations = self
                .noise
                .as_ref()
                .map(|noise| noise.deviations(&latent)?.f_expand_as(&means))
                .transpose()?;
            columns.extend([means].into_iter().chain(deviations));
            kept = self
                .noise
                .as_ref()
                .is_some_and(|noise| noise.is_state_dependent)
                .then_some(latent);
        }
        if ends != Ends::Actor {
            columns.push(self.critic.run(start, 0, recurrence)?);
        }
        Ok(Forward {
            outputs: joined(columns)?,
            latent: kept,
        })
    }

    /// The deviation of each entry of gSDE's noise matrix, if it is in use.
    pub fn exploration_deviation(&self) -> Result<Option<Tensor>> {
        Ok(self
            .noise
            .as_ref()
            .filter(|noise| noise.is_state_dependent)
            .map(Noise::std)
            .transpose()?)
    }

    /// What SB3 logs as `train/std`.
    pub fn mean_deviation(&self) -> Result<Option<f64>> {
        Ok(self
            .noise
            .as_ref()
            .map(|noise| {
                noise
                    .log_std
                    .f_exp()?
                    .f_mean(Kind::Float)?
                    .f_double_value(&[])
            })
            .transpose()?)
    }
}

impl Noise {
    fn std(&self) -> Result<Tensor, TchError> {
        if !(self.expln && self.is_state_dependent) {
            return self.log_std.f_exp();
        }
        let above = self
            .log_std
            .f_clamp_min(0.0)?
            .f_add_scalar(EPSILON)?
            .f_log1p()?
            .f_add_scalar(1.0)?;
        above.f_where_self(&self.log_std.f_gt(0.0)?, &self.log_std.f_exp()?)
    }

    fn deviations(&self, latent: &Tensor) -> Result<Tensor, TchError> {
        if !self.is_state_dependent {
            return self.std();
        }
        latent
            .f_detach()?
            .f_square()?
            .f_mm(&self.std()?.f_square()?)?
            .f_add_scalar(EPSILON)?
            .f_sqrt()
    }
}

impl Stack {
    /// Runs all but the last `left_out` layers.
    fn run(&self, start: &Tensor, left_out: usize, recurrence: &mut Recurrence) -> Result<Tensor> {
        let mut features = Vec::new();
        for (range, shape, ops) in &self.inputs {
            let whole = if self.inputs.len() == 1 {
                start.shallow_clone()
            } else {
                start.f_narrow(1, range.start as i64, range.len() as i64)?
            };
            let is_convolved = ops.iter().any(|op| matches!(op, Op::Conv2d(..)));
            features.push(run(
                ops,
                if is_convolved {
                    channels_last(&whole.f_reshape(shape.as_slice())?)?
                } else {
                    whole
                },
                recurrence,
            )?);
        }
        let features = if features.is_empty() {
            start.shallow_clone()
        } else {
            joined(features)?
        };
        run(
            &self.ops[..self.ops.len().saturating_sub(left_out)],
            features,
            recurrence,
        )
    }
}

fn run(ops: &[Op], start: Tensor, recurrence: &mut Recurrence) -> Result<Tensor> {
    ops.iter().try_fold(start, |x, op| {
        Ok(match op {
            Op::ScaleImage => x.f_div_scalar(255.0)?,
            Op::OneHot(sizes) => {
                let choices = x.f_to_kind(Kind::Int64)?;
                let vectors = sizes
                    .iter()
                    .zip(0..)
                    .map(|(&size, column)| choices.f_select(1, column)?.f_one_hot(size as i64));
                joined(vectors.collect::<Result<_, _>>()?)?.f_to_kind(Kind::Float)?
            }
            Op::Linear(weight, bias) if x.dim() > 2 => {
                x.f_flatten(1, -1)?.f_linear(weight, bias.as_ref())?
            }
            Op::Linear(weight, bias) => x.f_linear(weight, bias.as_ref())?,
            Op::Conv2d(weight, bias, stride) => {
                x.f_conv2d(weight, Some(bias), [*stride; 2], [0; 2], [1; 2], 1)?
            }
            Op::Activation(function) => function(&x)?,
            Op::Lstm(lstm) => recurrence.run(lstm, &x)?,
            Op::StopGradient => x.f_detach()?,
        })
    })
}

/// The same images with their channels side by side in memory, where convolutions take half the time.
fn channels_last(images: &Tensor) -> Result<Tensor, TchError> {
    images
        .f_permute([0, 2, 3, 1])?
        .f_contiguous()?
        .f_permute([0, 3, 1, 2])
}

fn joined(mut columns: Vec<Tensor>) -> Result<Tensor, TchError> {
    if columns.len() == 1 {
        Ok(columns.swap_remove(0))
    } else {
        Tensor::f_cat(&columns, 1)
    }
}

struct Builder<'a> {
    weights: &'a Weights,
    lstms: Vec<(String, usize)>,
}

impl Builder<'_> {
    fn stack(&mut self, inputs: &[Input], layers: &[Layer]) -> Result<Stack> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for input in inputs {
            let end = start + input.shape.iter().product::<usize>();
            parts.push((
                start..end,
                [vec![-1], sizes(&input.shape)].concat(),
                self.ops(&input.layers)?,
            ));
            start = end;
        }
        Ok(Stack {
            inputs: parts,
            ops: self.ops(layers)?,
        })
    }

    fn ops(&mut self, layers: &[Layer]) -> Result<Vec<Op>> {
        layers.iter().map(|layer| self.op(layer)).collect()
    }

    fn op(&mut self, layer: &Layer) -> Result<Op> {
        let get = |name: &String| self.weights.get(name);
        let unsupported = || Error::Unsupported(format!("this runtime has no layer {layer:?}"));
        Ok(match layer {
            Layer::ScaleImage => Op::ScaleImage,
            Layer::OneHot { sizes, .. } => Op::OneHot(sizes.clone()),
            Layer::Linear { weight, bias, .. } => {
                Op::Linear(get(weight)?, bias.as_ref().map(get).transpose()?)
            }
            Layer::Conv2d {
                weight,
                bias,
                stride,
                ..
            } => Op::Conv2d(get(weight)?, get(bias)?, *stride as i64),
            Layer::Activation { function, .. } => {
                Op::Activation(activation(function).ok_or_else(unsupported)?)
            }
            Layer::Lstm {
                weight_ih,
                weight_hh,
                biases,
                ..
            } => {
                let parameters: Vec<_> = [weight_ih, weight_hh]
                    .into_iter()
                    .chain(biases)
                    .map(get)
                    .collect::<Result<_>>()?;
                self.lstms
                    .push((weight_hh.clone(), parameters[1].size2()?.1 as usize));
                Op::Lstm(Lstm {
                    slot: self.lstms.len() - 1,
                    parameters,
                })
            }
            Layer::StopGradient => Op::StopGradient,
            _ => return Err(unsupported()),
        })
    }
}

/// With torch's default settings. `RReLU` is left out, since it is random in training.
pub(crate) fn activation(class: &str) -> Option<Activation> {
    Some(match class {
        "Identity" => |x| Ok(x.shallow_clone()),
        "Tanh" => Tensor::f_tanh,
        "ReLU" => Tensor::f_relu,
        "ReLU6" => Tensor::f_relu6,
        "LeakyReLU" => Tensor::f_leaky_relu,
        "ELU" => Tensor::f_elu,
        "CELU" => Tensor::f_celu,
        "SELU" => Tensor::f_selu,
        "GELU" => |x| x.f_gelu("none"),
        "SiLU" => Tensor::f_silu,
        "Mish" => Tensor::f_mish,
        "Sigmoid" => Tensor::f_sigmoid,
        "LogSigmoid" => Tensor::f_log_sigmoid,
        "Softplus" => Tensor::f_softplus,
        "Softsign" => |x| x.f_div(&x.f_abs()?.f_add_scalar(1.0)?),
        "Softshrink" => Tensor::f_softshrink,
        "Hardshrink" => Tensor::f_hardshrink,
        "Hardsigmoid" => Tensor::f_hardsigmoid,
        "Hardswish" => Tensor::f_hardswish,
        "Hardtanh" => Tensor::f_hardtanh,
        "Tanhshrink" => |x| x.f_sub(&x.f_tanh()?),
        "Softmax" => |x| x.f_softmax(1, Kind::Float),
        "LogSoftmax" => |x| x.f_log_softmax(1, Kind::Float),
        "Softmin" => |x| x.f_neg()?.f_softmax(1, Kind::Float),
        _ => return None,
    })
}
