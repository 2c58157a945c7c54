//! Adam, AdamW and RMSprop as torch and SB3 define them. tch's own cannot load or give out their state.

use std::ops::Range;

use ckpt_migrate::{Checkpoint, ClassName, Map, ParameterState, Value};
use tch::Tensor;

use crate::settings::scalar;
use crate::weights::{Slot, Weights, download, part, upload};
use crate::{Error, Result};

pub(crate) const KEY: &str = "policy.optimizer";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Adam,
    AdamW,
    RmsProp,
    /// SB3's `RMSpropTFLike`: the average starts at 1, and `eps` goes under the root.
    RmsPropTf,
}

impl Method {
    pub fn of(class: &ClassName) -> Option<Self> {
        match class.name() {
            _ if class.is_users() => None,
            "Adam" => Some(Self::Adam),
            "AdamW" => Some(Self::AdamW),
            "RMSprop" => Some(Self::RmsProp),
            "RMSpropTFLike" => Some(Self::RmsPropTf),
            _ => None,
        }
    }
}

pub(crate) fn saved(checkpoint: &Checkpoint) -> Result<&ckpt_migrate::Optimizer> {
    checkpoint
        .optimizers
        .get(KEY)
        .ok_or_else(|| Error::Invalid(format!("`{KEY}` is missing")))
}

/// The settings of one parameter group.
#[derive(Clone, Copy)]
struct Rule {
    method: Method,
    /// The decays of the mean and of the mean square: Adam's `betas`, or RMSprop's `alpha` twice.
    decays: [f64; 2],
    eps: f64,
    weight_decay: f64,
    is_decoupled: bool,
    momentum: f64,
    /// The state's keys for the mean, the mean square, and `amsgrad`'s maximum or the momentum, where they are in use.
    keys: [Option<&'static str>; 3],
}

impl Rule {
    fn new(method: Method, settings: &Map<Value>) -> Result<Self> {
        let wrong = |key| Error::Invalid(format!("`{key}` of `{KEY}` is missing or no number"));
        let number = |key| settings.get(key).and_then(scalar).ok_or_else(|| wrong(key));
        let flag = |key| number(key).is_ok_and(|value| value != 0.0);
        if flag("maximize") {
            return Err(Error::Unsupported(
                "this runtime cannot train with the optimizer's `maximize`".to_owned(),
            ));
        }
        let (decays, keys) = if matches!(method, Method::Adam | Method::AdamW) {
            let beta = |index| {
                settings
                    .get("betas")
                    .and_then(|betas| scalar(betas.as_items()?.get(index)?))
                    .ok_or_else(|| wrong("betas"))
            };
            (
                [beta(0)?, beta(1)?],
                [
                    Some("exp_avg"),
                    Some("exp_avg_sq"),
                    flag("amsgrad").then_some("max_exp_avg_sq"),
                ],
            )
        } else {
            (
                [number("alpha")?; 2],
                [
                    flag("centered").then_some("grad_avg"),
                    Some("square_avg"),
                    flag("momentum").then_some("momentum_buffer"),
                ],
            )
        };
        Ok(Self {
            method,
            decays,
            eps: number("eps")?,
            weight_decay: number("weight_decay").unwrap_or(0.0),
            is_decoupled: method == Method::AdamW || flag("decoupled_weight_decay"),
            momentum: number("momentum").unwrap_or(0.0),
            keys,
        })
    }
}

/// Neighbouring parameters with the same rule and step count. That is all of them, unless some were once frozen.
struct Segment {
    rule: Rule,
    range: Range<usize>,
    weights: Tensor,
    steps: f64,
    /// Under the rule's keys.
    moments: [Option<Tensor>; 3],
}

pub(crate) struct Optimizer(Vec<Segment>);

/// A copy of an optimizer's state on the host.
pub(crate) struct State(Vec<SegmentState>);

struct SegmentState {
    range: Range<usize>,
    steps: Value,
    moments: Vec<(&'static str, Vec<f32>)>,
}

impl Optimizer {
    pub fn new(checkpoint: &Checkpoint, weights: &Weights) -> Result<Self> {
        let class = checkpoint.optimizer_class();
        let method = Method::of(&class)
            .ok_or_else(|| Error::Unsupported(format!("the optimizer {class}")))?;
        let (mut segments, mut slots) = (Vec::new(), weights.slots.iter());
        for group in &saved(checkpoint)?.groups {
            let rule = Rule::new(method, &group.settings)?;
            let parameters: Vec<_> = group.parameters.iter().zip(&mut slots).collect();
            for alike in parameters.chunk_by(|(a, _), (b, _)| a.steps() == b.steps()) {
                segments.push(Segment::new(rule, alike, &weights.flat)?);
            }
        }
        Ok(Self(segments))
    }

    pub fn step(&mut self, gradient: &Tensor, rate: f64) -> Result<()> {
        self.0
            .iter_mut()
            .try_for_each(|segment| segment.step(part(gradient, &segment.range)?, rate))
    }

    pub fn state(&self) -> Result<State> {
        let mut segments = Vec::new();
        for Segment {
            rule,
            range,
            steps,
            moments,
            ..
        } in self.0.iter().filter(|segment| segment.steps > 0.0)
        {
            let steps = match rule.method {
                Method::RmsPropTf => Value::from(*steps as u64),
                _ => Value::Tensor(ckpt_migrate::Tensor::from_f32(&[], &[*steps as f32])?),
            };
            let used = rule
                .keys
                .iter()
                .zip(moments)
                .filter_map(|(key, moment)| key.zip(moment.as_ref()));
            let moments = used
                .map(|(key, moment)| Ok((key, download(moment)?)))
                .collect::<Result<_>>()?;
            segments.push(SegmentState {
                range: range.clone(),
                steps,
                moments,
            });
        }
        Ok(State(segments))
    }
}

impl State {
    pub fn is_finite(&self) -> bool {
        self.0
            .iter()
            .flat_map(|segment| &segment.moments)
            .all(|(_, values)| values.iter().all(|value| value.is_finite()))
    }

    pub fn store(&self, slot: &Slot, parameter: &mut ParameterState) -> Result<()> {
        let Some(SegmentState {
            range,
            steps,
            moments,
        }) = self.0.iter().find(|SegmentState { range, .. }| {
            range.start <= slot.range.start && slot.range.end <= range.end
        })
        else {
            return Ok(());
        };
        parameter.state.insert("step", steps.clone());
        for (key, values) in moments {
            let values = &values[slot.range.start - range.start..slot.range.end - range.start];
            parameter.state.insert(
                *key,
                Value::Tensor(ckpt_migrate::Tensor::from_f32(&slot.shape, values)?),
            );
        }
        Ok(())
    }
}

impl Segment {
    fn new(rule: Rule, parameters: &[(&ParameterState, &Slot)], flat: &Tensor) -> Result<Self> {
        let range = parameters[0].1.range.start..parameters[parameters.len() - 1].1.range.end;
        let load = |key: &str| {
            let mut values = Vec::with_capacity(range.len());
            let initial = if rule.method == Method::RmsPropTf && key == "square_avg" {
                1.0
            } else {
                0.0
            };
            for (parameter, slot) in parameters {
                match parameter
                    .tensor(key)
                    .filter(|tensor| tensor.shape() == slot.shape && parameter.steps().is_some())
                {
                    Some(tensor) => values.extend(tensor.to_f32()?),
                    None if parameter.state.is_empty() => {
                        values.resize(values.len() + slot.range.len(), initial)
                    }
                    None => {
                        return Err(Error::Invalid(format!(
                            "`{KEY}` lacks `{key}` or `step` for `{}`; reset it with --drop {KEY}",
                            slot.name
                        )));
                    }
                }
            }
            upload(&values, &[values.len()], flat.device())
        };
        let [mean, square, extra] = rule.keys.map(|key| key.map(load).transpose());
        Ok(Self {
            rule,
            weights: part(flat, &range)?,
            range,
            steps: parameters[0].0.steps().unwrap_or(0.0),
            moments: [mean?, square?, extra?],
        })
    }

    fn step(&mut self, mut gradient: Tensor, rate: f64) -> Result<()> {
        let Rule {
            method,
            decays,
            eps,
            weight_decay,
            is_decoupled,
            momentum,
            ..
        } = self.rule;
        let [mean, Some(square), extra] = &mut self.moments else {
            return Ok(());
        };
        self.steps += 1.0;
        if weight_decay != 0.0 && is_decoupled {
            drop(self.weights.f_mul_scalar_(1.0 - rate * weight_decay)?);
        } else if weight_decay != 0.0 {
            gradient = gradient.f_add(&self.weights.f_mul_scalar(weight_decay)?)?;
        }
        if let Some(mean) = mean {
            drop(mean.f_lerp_(&gradient, 1.0 - decays[0])?);
        }
        drop(square.f_lerp_(&gradient.f_square()?, 1.0 - decays[1])?);

        let change = if let (Method::Adam | Method::AdamW, Some(mean)) = (method, &mean) {
            if let Some(greatest) = extra {
                drop(greatest.f_clamp_min_tensor_(square)?);
            }
            // The bias correction of the square is moved out of the root, which saves a pass.
            let [first, second] = decays.map(|decay| 1.0 - decay.powf(self.steps));
            let root = extra
                .as_ref()
                .unwrap_or(square)
                .f_sqrt()?
                .f_add_scalar_(eps * second.sqrt())?;
            mean.f_div(&root)?
                .f_mul_scalar_(rate * second.sqrt() / first)?
        } else {
            let variance = mean.as_ref().map_or_else(
                || Ok(square.shallow_clone()),
                |mean| square.f_sub(&mean.f_square()?),
            )?;
            let root = if method == Method::RmsPropTf {
                variance.f_add_scalar(eps)?.f_sqrt()?
            } else {
                variance.f_sqrt()?.f_add_scalar(eps)?
            };
            let direction = gradient.f_div(&root)?;
            match extra {
                Some(velocity) => velocity
                    .f_mul_scalar_(momentum)?
                    .f_add_(&direction)?
                    .f_mul_scalar(rate)?,
                None => direction.f_mul_scalar(rate)?,
            }
        };
        Ok(self.weights.f_sub_(&change).map(drop)?)
    }
}
