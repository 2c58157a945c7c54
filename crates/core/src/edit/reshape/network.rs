//! Moves the weights that read a feature or an action, and those that give an action.

mod recovered;

use std::collections::{HashMap, HashSet};

use super::gather;
use super::gather::{Fill, ZERO, mean};
use super::list::{Sources, dropped, unchanged};
use super::plan::{Plan, bounds};
use super::spaces::{Actions, Group};
use crate::error::{Error, Result, Within};
use crate::lowering::blueprint::{Blueprint, Exploration, Head, Kind, Part, PartId};
use crate::lowering::network::Layer;
use crate::model::{Checkpoint, Family, Tensor, Value};

/// A new choice starts at the mean of the others, less this. So it is never the best.
const LOGIT_MARGIN: f64 = 1.0;
const VALUE_MARGIN: f64 = 0.1;

/// An optimizer's moments that have a sign. The others are sizes of gradients, where a 0 would make
/// the first steps several times too long.
const SIGNED_MOMENTS: [&str; 4] = ["exp_avg", "momentum_buffer", "grad_avg", "prev"];

/// What has become of a part's result.
#[derive(Clone)]
struct Columns {
    sources: Sources,
    old_len: usize,
    /// The usual value of each old column that is dropped, where that is known.
    dropped: Vec<(usize, Option<f64>)>,
}

impl Columns {
    fn new(sources: Sources, old_len: usize, usual: impl Fn(usize) -> Option<f64>) -> Self {
        let dropped = dropped(&sources, old_len)
            .into_iter()
            .map(|index| (index, usual(index)));
        Self {
            dropped: dropped.collect(),
            sources,
            old_len,
        }
    }

    fn append(&mut self, other: &Self) {
        let offset = self.old_len;
        self.sources.extend(
            other
                .sources
                .iter()
                .map(|source| source.map(|index| offset + index)),
        );
        self.dropped.extend(
            other
                .dropped
                .iter()
                .map(|&(index, usual)| (offset + index, usual)),
        );
        self.old_len += other.old_len;
    }
}

struct Surgery<'a> {
    checkpoint: &'a mut Checkpoint,
    blueprint: &'a Blueprint,
    plan: &'a Plan,
    changed: HashMap<usize, Columns>,
    /// Two branches may read through one layer.
    done: HashSet<String>,
}

/// `blueprint` is the old one, and the statistics are still the old ones.
pub(super) fn reshape(
    checkpoint: &mut Checkpoint,
    blueprint: &Blueprint,
    plan: &Plan,
) -> Result<()> {
    let mut surgery = Surgery {
        checkpoint,
        blueprint,
        plan,
        changed: HashMap::new(),
        done: HashSet::new(),
    };
    for (position, part) in blueprint.parts.iter().enumerate() {
        let columns = surgery.inputs(part)?;
        surgery
            .changed
            .extend(columns.map(|columns| (position, columns)));
    }
    surgery.exploration_inputs()?;
    for output in [blueprint.actor.output]
        .into_iter()
        .chain(blueprint.target_actor)
    {
        match &plan.actions {
            Some(Actions::Continuous(sources)) => surgery.continuous_outputs(output, sources)?,
            Some(Actions::Discrete(groups)) => surgery.discrete_outputs(output, groups)?,
            None => {}
        }
    }
    surgery.spread()
}

/// A feature's mean as the network sees it, where the statistics give one.
pub(super) fn usual_feature(
    checkpoint: &Checkpoint,
    key: Option<&str>,
    index: usize,
) -> Option<f64> {
    let Some(statistics) = &checkpoint.statistics else {
        return (key.is_none() && checkpoint.needs_statistics()).then_some(0.0);
    };
    let moments = statistics
        .observations
        .iter()
        .find(|moments| moments.key.as_deref() == key)?;
    if statistics.norm_obs {
        return Some(0.0);
    }
    moments
        .mean
        .get(index)
        .copied()
        .filter(|_| moments.count > 1.0)
}

impl<'a> Surgery<'a> {
    /// Moves what `part` reads with, and returns what becomes of its own result.
    fn inputs(&mut self, part: &'a Part) -> Result<Option<Columns>> {
        let input = part
            .inputs
            .first()
            .and_then(|input| self.changed.get(&input.0))
            .cloned();
        Ok(match (&part.kind, input) {
            (Kind::Observation { key, .. }, _) => self.plan.part(key.as_deref()).map(|part| {
                let usual = |index| usual_feature(self.checkpoint, key.as_deref(), index);
                Columns::new(part.sources.clone(), part.old_len, usual)
            }),
            (Kind::Action, _) => self
                .plan
                .continuous()
                .map(|(old_len, sources)| Columns::new(sources.clone(), old_len, |_| None)),
            (Kind::Concat, _) => self.joined(&part.inputs),
            (_, None) => None,
            (Kind::Layer(Layer::Recovered { module, .. }), Some(_)) => {
                self.recovered_inputs(module, part.inputs[0])?;
                None
            }
            (Kind::Layer(Layer::StopGradient), columns) => columns,
            (
                Kind::Layer(Layer::Normalize {
                    mean,
                    var,
                    scale,
                    bias,
                    epsilon,
                }),
                Some(columns),
            ) => Some(self.renormalized([scale, bias, mean, var], *epsilon, columns)?),
            (Kind::Layer(Layer::Linear { weight, bias }), Some(columns)) => {
                self.read(weight, bias.as_ref(), &columns)?;
                None
            }
            (
                Kind::Layer(Layer::Lstm {
                    weight_ih, biases, ..
                }),
                Some(columns),
            ) => {
                self.read(weight_ih, biases.first(), &columns)?;
                None
            }
            (other, Some(_)) => {
                return Err(Error::unsupported(format!(
                    "{other:?} cannot read other features"
                )));
            }
        })
    }

    fn joined(&self, inputs: &[PartId]) -> Option<Columns> {
        if !inputs
            .iter()
            .any(|input| self.changed.contains_key(&input.0))
        {
            return None;
        }
        let mut whole = Columns::new(Vec::new(), 0, |_| None);
        for &input in inputs {
            let len = self.blueprint[input].width.unwrap_or(0);
            match self.changed.get(&input.0) {
                Some(columns) => whole.append(columns),
                None => whole.append(&Columns::new(unchanged(len), len, |_| None)),
            }
        }
        Some(whole)
    }

    fn renormalized(
        &mut self,
        names: [&String; 4],
        epsilon: f64,
        mut columns: Columns,
    ) -> Result<Columns> {
        let [scale, bias, mean, variance] = names.map(|name| self.tensor(name)?.to_f64());
        let [scale, bias, mean, variance] = [scale?, bias?, mean?, variance?];
        for (index, usual) in &mut columns.dropped {
            // Its running mean is as good as the statistics'.
            let distance = usual.map_or(0.0, |usual| usual - mean[*index]);
            *usual =
                Some(scale[*index] * distance / (variance[*index] + epsilon).sqrt() + bias[*index]);
        }
        for (name, start) in names.into_iter().zip([1.0, 0.0, 0.0, 1.0]) {
            self.gather(name, 0, &columns.sources, Fill::Number(start))?;
        }
        Ok(columns)
    }

    /// Gives a layer its new columns. What a dropped one usually gave goes into the bias.
    fn read(&mut self, weight: &str, bias: Option<&String>, columns: &Columns) -> Result<()> {
        if !self.done.insert(weight.to_owned()) {
            return Ok(());
        }
        let known = columns
            .dropped
            .iter()
            .filter_map(|&(index, usual)| Some((index, usual?)));
        let folded: Vec<_> = known.filter(|&(_, usual)| usual != 0.0).collect();
        if !folded.is_empty() {
            let bias = bias.ok_or_else(|| no_bias(weight, "take a dropped feature's mean"))?;
            let old = self.tensor(bias)?;
            let mut values = old.to_f64()?;
            for (value, row) in values
                .iter_mut()
                .zip(self.tensor(weight)?.to_f64()?.chunks(columns.old_len))
            {
                *value += folded
                    .iter()
                    .map(|&(index, usual)| row[index] * usual)
                    .sum::<f64>();
            }
            let new = Tensor::from_f64_as(old.dtype(), old.shape(), &values)?;
            self.checkpoint.tensors.insert(bias, new);
        }
        self.gather(weight, 1, &columns.sources, ZERO)
    }

    /// Without hidden layers, gSDE's noise comes from the features themselves.
    fn exploration_inputs(&mut self) -> Result<()> {
        if let Some(Exploration::StateDependent {
            latent, log_std, ..
        }) = &self.blueprint.actor.exploration
            && let Some(columns) = self.changed.get(&latent.0).cloned()
        {
            self.gather(log_std, 0, &columns.sources, Fill::Mean)?;
        }
        Ok(())
    }

    /// The weight and the bias of the layer that gives `output`, and how many rows each action has.
    fn last_layer(&self, mut output: PartId) -> Result<(&'a str, Option<&'a String>, usize)> {
        let mut repeats = 1;
        loop {
            let part = &self.blueprint[output];
            match &part.kind {
                Kind::Layer(Layer::Linear { weight, bias }) => {
                    return Ok((weight, bias.as_ref(), repeats));
                }
                Kind::Layer(Layer::QuantileMean { quantiles }) => repeats = *quantiles,
                Kind::Layer(Layer::Clamp { .. }) => {}
                other => {
                    return Err(Error::unsupported(format!(
                        "{other:?} cannot give other actions"
                    )));
                }
            }
            output = part.inputs[0];
        }
    }

    fn continuous_outputs(&mut self, output: PartId, sources: &Sources) -> Result<()> {
        let (weight, bias, _) = self.last_layer(output)?;
        let is_rescaled = matches!(
            self.blueprint.actor.head,
            Head::Continuous { rescale: true, .. }
        );
        let middles: Vec<_> = bounds(&self.plan.action_space)?
            .into_iter()
            .map(|[low, high]| {
                Some(low.midpoint(high))
                    .filter(|middle| middle.is_finite() && !is_rescaled)
                    .unwrap_or(0.0)
            })
            .collect();
        self.gather(weight, 0, sources, ZERO)?;
        let needs_bias = sources
            .iter()
            .zip(&middles)
            .any(|(source, &middle)| source.is_none() && middle != 0.0);
        match bias {
            Some(bias) => self.gather(bias, 0, sources, Fill::With(&|place, _| middles[place])),
            None if needs_bias => Err(no_bias(
                weight,
                "put a new action at the middle of its range",
            )),
            None => Ok(()),
        }
    }

    fn spread(&mut self) -> Result<()> {
        let Some((_, sources)) = self.plan.continuous() else {
            return Ok(());
        };
        match &self.blueprint.actor.exploration {
            Some(Exploration::Fixed { log_std }) => self.gather(log_std, 0, sources, Fill::Mean),
            Some(Exploration::Predicted { log_std }) => {
                let (weight, bias, _) = self.last_layer(*log_std)?;
                self.gather(weight, 0, sources, Fill::Mean)?;
                bias.map_or(Ok(()), |bias| self.gather(bias, 0, sources, Fill::Mean))
            }
            Some(Exploration::StateDependent { log_std, .. }) => {
                let full_std = self
                    .checkpoint
                    .policy_kwargs
                    .get("full_std")
                    .and_then(Value::as_bool);
                // Without it, all actions share one column.
                if full_std == Some(false) && self.checkpoint.algorithm.family().is_on_policy() {
                    return Ok(());
                }
                self.gather(log_std, 1, sources, Fill::Mean)
            }
            None => Ok(()),
        }
    }

    fn discrete_outputs(&mut self, output: PartId, groups: &[Group]) -> Result<()> {
        let (weight, bias, repeats) = self.last_layer(output)?;
        let sizes = self.plan.old_actions.choices().unwrap_or_default();
        let mut sources = Sources::new();
        // For each new row, the old rows of its group that are kept.
        let mut peers = Vec::new();
        for repeat in 0..repeats {
            for group in groups {
                let before = &sizes[..group.source.unwrap_or(0)];
                let start = repeat * sizes.iter().sum::<usize>() + before.iter().sum::<usize>();
                let rows: Sources = group
                    .choices
                    .iter()
                    .map(|choice| choice.map(|index| start + index))
                    .collect();
                let kept: std::rc::Rc<[usize]> = rows.iter().flatten().copied().collect();
                if bias.is_none() && kept.len() == 1 && rows.len() > 1 {
                    return Err(no_bias(weight, "keep a new action below the only old one"));
                }
                peers.extend(std::iter::repeat_n(kept, rows.len()));
                sources.extend(rows);
            }
        }
        let margin = match self.checkpoint.algorithm.family() {
            Family::Dqn | Family::QrDqn => VALUE_MARGIN,
            _ => LOGIT_MARGIN,
        };
        let of_peers = |place: usize, old: &[f64]| mean(peers[place].iter().map(|&row| old[row]));
        self.gather(weight, 0, &sources, Fill::With(&of_peers))?;
        bias.map_or(Ok(()), |bias| {
            self.gather(
                bias,
                0,
                &sources,
                Fill::With(&|place, old| of_peers(place, old) - margin),
            )
        })
    }

    fn tensor(&self, name: &str) -> Result<Tensor> {
        let tensor = self.checkpoint.tensors.get(name).cloned();
        tensor.ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
    }

    /// Rearranges a tensor, and each optimizer's moments of it.
    fn gather(&mut self, name: &str, axis: usize, sources: &Sources, fill: Fill) -> Result<()> {
        let old = self.tensor(name)?;
        self.checkpoint
            .tensors
            .insert(name, gather::along(&old, axis, sources, fill).within(name)?);
        let parameters = self
            .checkpoint
            .optimizers
            .iter_mut()
            .flat_map(|(_, optimizer)| optimizer.parameters_mut());
        for parameter in parameters.filter(|parameter| parameter.name.as_deref() == Some(name)) {
            for (key, value) in parameter.state.iter_mut() {
                if let Value::Tensor(moment) = value
                    && moment.shape() == old.shape()
                    && key != "step"
                {
                    let fill = if SIGNED_MOMENTS.contains(&key) {
                        ZERO
                    } else {
                        Fill::Mean
                    };
                    *moment = gather::along(moment, axis, sources, fill)?;
                }
            }
        }
        Ok(())
    }
}

fn no_bias(weight: &str, purpose: &str) -> Error {
    Error::unsupported(format!(
        "the layer of `{weight}` has no bias, so it cannot {purpose}"
    ))
}
