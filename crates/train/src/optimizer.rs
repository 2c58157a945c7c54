//! Adam, AdamW and RMSprop as torch and SB3 define them: their settings, and their state in and
//! out.

use std::ops::Range;

use ckpt_kernels::{Adam, Decay, RmsProp};

use crate::error::{Error, Result};
use ckpt_core::model::{Checkpoint, ClassName, Map, ParameterState, Tensor, Value};
use ckpt_core::{Remedy, message};
use ckpt_nn::backend::{Array, Backend, Method, Step};
use ckpt_nn::slots::{Slot, SlotId, Slots};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Adam,
    AdamW,
    RmsProp,
    /// SB3's `RMSpropTFLike`: the average starts at 1, and `eps` goes under the root.
    RmsPropTf,
}

impl Class {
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

/// The settings of one parameter group.
#[derive(Clone, Copy)]
struct Rule {
    class: Class,
    /// Without its rate and its count.
    method: Method,
    weight_decay: f64,
    is_decoupled: bool,
    /// The state's keys for the mean, the mean square, and `amsgrad`'s maximum or the momentum,
    /// where they are in use.
    keys: [Option<&'static str>; 3],
}

/// Neighbouring parameters with the same rule and step count. That is all of them, unless some were
/// once frozen.
#[derive(Clone)]
struct Segment {
    rule: Rule,
    /// Their positions in the saved optimizer, and their slots.
    members: Vec<(usize, SlotId)>,
    range: Range<usize>,
}

pub(super) struct Optimizer {
    key: &'static str,
    segments: Vec<Segment>,
    /// For each segment.
    pub steps: Vec<f64>,
}

/// A parameter that an optimizer moves.
pub struct Moved {
    pub optimizer: &'static str,
    /// Among that optimizer's parameters.
    pub position: usize,
    pub range: Range<usize>,
    pub steps: f64,
    /// Which moments it has, each with its key in torch's state.
    pub moments: Vec<(usize, &'static str)>,
}

/// The names of an optimizer's parameters, in order.
pub(super) fn parameter_names<'a>(checkpoint: &'a Checkpoint, key: &str) -> Result<Vec<&'a str>> {
    let names: Option<_> = saved(checkpoint, key)?
        .parameters()
        .map(|parameter| parameter.name.as_deref())
        .collect();
    names.ok_or_else(|| Error::invalid(format!("the parameters of `{key}` are not named tensors")))
}

fn saved<'a>(checkpoint: &'a Checkpoint, key: &str) -> Result<&'a ckpt_core::model::Optimizer> {
    checkpoint
        .optimizers
        .get(key)
        .ok_or_else(|| Error::invalid(format!("`{key}` is missing")))
}

impl Rule {
    fn new(class: Class, settings: &Map<Value>, optimizer: &str) -> Result<Self> {
        let wrong =
            |key| Error::invalid(format!("`{key}` of `{optimizer}` is missing or no number"));
        let number = |key| {
            settings
                .get(key)
                .and_then(Value::as_scalar)
                .ok_or_else(|| wrong(key))
        };
        let is_on = |key| number(key).is_ok_and(|value| value != 0.0);
        if is_on("maximize") {
            return Err(Error::unsupported(
                "this runtime cannot train with the optimizer's `maximize`".to_owned(),
            ));
        }
        let eps = number("eps")?;
        let (method, keys) = match class {
            Class::Adam | Class::AdamW => {
                let betas = betas(settings).ok_or_else(|| wrong("betas"))?;
                let keys = [
                    Some("exp_avg"),
                    Some("exp_avg_sq"),
                    is_on("amsgrad").then_some("max_exp_avg_sq"),
                ];
                (
                    Method::Adam(Adam {
                        rate: 0.0,
                        betas,
                        eps,
                        step: 0.0,
                    }),
                    keys,
                )
            }
            Class::RmsProp | Class::RmsPropTf => {
                let rms = RmsProp {
                    rate: 0.0,
                    alpha: number("alpha")?,
                    eps,
                    is_eps_inside: class == Class::RmsPropTf,
                    momentum: number("momentum").unwrap_or(0.0),
                };
                let keys = [
                    is_on("centered").then_some("grad_avg"),
                    Some("square_avg"),
                    is_on("momentum").then_some("momentum_buffer"),
                ];
                (Method::RmsProp(rms), keys)
            }
        };
        Ok(Self {
            class,
            method,
            weight_decay: number("weight_decay").unwrap_or(0.0),
            is_decoupled: class == Class::AdamW || is_on("decoupled_weight_decay"),
            keys,
        })
    }

    /// Its moments in use, each with its key.
    fn moments(&self) -> impl Iterator<Item = (usize, &'static str)> {
        self.keys
            .into_iter()
            .enumerate()
            .filter_map(|(which, key)| Some((which, key?)))
    }

    fn load(
        &self,
        parameter: &ParameterState,
        name: &str,
        slot: &Slot,
        optimizer: &str,
        backend: &mut dyn Backend,
    ) -> Result<()> {
        for (which, key) in self.moments() {
            let values = match parameter.tensor(key) {
                Some(tensor) if tensor.shape() == slot.shape && parameter.steps().is_some() => {
                    tensor.to_f32()?
                }
                None if parameter.state.is_empty() => {
                    let first = f32::from(self.class == Class::RmsPropTf && key == "square_avg");
                    vec![first; slot.range.len()]
                }
                _ => {
                    return Err(Error::invalid(message![
                        format!(
                            "`{optimizer}` lacks `{key}` or `step` for `{name}`; reset it with "
                        ),
                        Remedy::drop(optimizer)
                    ]));
                }
            };
            backend.write(Array::Moment(which), slot.range.start, &values)?;
        }
        Ok(())
    }
}

fn betas(settings: &Map<Value>) -> Option<[f64; 2]> {
    match settings.get("betas")?.as_items()? {
        [first, second] => Some([first.as_scalar()?, second.as_scalar()?]),
        _ => None,
    }
}

impl Optimizer {
    /// It moves only the parameters among `moved`, as torch leaves out those without a gradient.
    pub fn new(
        checkpoint: &Checkpoint,
        key: &'static str,
        moved: &[SlotId],
        slots: &Slots,
        backend: &mut dyn Backend,
    ) -> Result<Self> {
        let name = checkpoint.class_of_optimizer(key);
        let class =
            Class::of(&name).ok_or_else(|| Error::unsupported(format!("the optimizer {name}")))?;
        let mut optimizer = Self {
            key,
            segments: Vec::new(),
            steps: Vec::new(),
        };
        let mut names = parameter_names(checkpoint, key)?.into_iter().enumerate();
        for group in &saved(checkpoint, key)?.groups {
            let rule = Rule::new(class, &group.settings, key)?;
            let mut previous = None;
            for (parameter, (position, name)) in group.parameters.iter().zip(&mut names) {
                let Some(slot) = slots
                    .find(&checkpoint.first_name(name))
                    .filter(|slot| moved.contains(slot))
                else {
                    continue;
                };
                rule.load(parameter, name, &slots[slot], key, backend)?;
                let steps = parameter.steps().unwrap_or(0.0);
                let range = slots[slot].range.clone();
                match optimizer.segments.last_mut() {
                    Some(segment) if previous == Some((slot.0, steps)) => {
                        segment.members.push((position, slot));
                        segment.range.end = range.end;
                    }
                    _ => {
                        optimizer.segments.push(Segment {
                            rule,
                            members: vec![(position, slot)],
                            range,
                        });
                        optimizer.steps.push(steps);
                    }
                }
                // What the next parameter must have, to join this segment.
                previous = Some((slot.0 + 1, steps));
            }
        }
        Ok(optimizer)
    }

    pub fn moved(&self, slots: &Slots) -> Vec<Moved> {
        let mut moved = Vec::new();
        for (segment, &steps) in self.segments.iter().zip(&self.steps) {
            for &(position, slot) in &segment.members {
                moved.push(Moved {
                    optimizer: self.key,
                    position,
                    range: slots[slot].range.clone(),
                    steps,
                    moments: segment.rule.moments().collect(),
                });
            }
        }
        moved
    }

    pub fn uses_moment(&self, which: usize) -> bool {
        self.segments
            .iter()
            .any(|segment| segment.rule.keys[which].is_some())
    }

    /// With `max_norm`, a gradient that is longer is first scaled down to it.
    pub fn step(
        &mut self,
        backend: &mut dyn Backend,
        rate: f64,
        max_norm: Option<f64>,
    ) -> Result<()> {
        let mut clip = 1.0;
        if let Some(max_norm) = max_norm {
            let mut squares = 0.0;
            for segment in &self.segments {
                squares += backend.squared_gradient(segment.range.clone())?;
            }
            if !squares.is_finite() {
                return Err(Error::NonFinite);
            }
            clip = (max_norm / (squares.sqrt() + 1e-6)).min(1.0) as f32;
        }
        for (Segment { rule, range, .. }, steps) in self.segments.iter().zip(&mut self.steps) {
            *steps += 1.0;
            let method = match rule.method {
                Method::Adam(adam) => Method::Adam(Adam {
                    rate,
                    step: *steps,
                    ..adam
                }),
                Method::RmsProp(rms) => Method::RmsProp(RmsProp { rate, ..rms }),
            };
            let mut decay = Decay {
                clip,
                coupled: 0.0,
                shrink: 1.0,
            };
            if rule.is_decoupled {
                decay.shrink = (1.0 - rate * rule.weight_decay) as f32;
            } else {
                decay.coupled = rule.weight_decay as f32;
            }
            backend.step(&Step {
                range: range.clone(),
                method,
                decay,
                has_moment: rule.keys.map(|key| key.is_some()),
            })?;
        }
        Ok(())
    }

    /// Writes a copy of its state, which was taken at `steps`, into the checkpoint.
    pub fn store(
        &self,
        steps: &[f64],
        moments: &[Vec<f32>; 3],
        rate: f64,
        slots: &Slots,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let Some(saved) = checkpoint.optimizers.get_mut(self.key) else {
            return Ok(());
        };
        for group in &mut saved.groups {
            group.settings.insert("lr", rate.into());
        }
        let mut parameters: Vec<_> = saved.parameters_mut().collect();
        for (segment, &steps) in self
            .segments
            .iter()
            .zip(steps)
            .filter(|(_, steps)| **steps > 0.0)
        {
            let steps = match segment.rule.class {
                Class::RmsPropTf => Value::from(steps as u64),
                _ => Value::Tensor(Tensor::from_f32(&[], &[steps as f32])?),
            };
            for &(position, slot) in &segment.members {
                let state = &mut parameters[position].state;
                state.insert("step", steps.clone());
                for (which, key) in segment.rule.moments() {
                    let values = &moments[which][slots[slot].range.clone()];
                    state.insert(
                        key,
                        Value::Tensor(Tensor::from_f32(&slots[slot].shape, values)?),
                    );
                }
            }
        }
        Ok(())
    }
}
