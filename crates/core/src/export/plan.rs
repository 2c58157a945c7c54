//! What both exports are written from.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::lowering::Scaling;
use crate::model::{Algorithm, Checkpoint, DType, Space};
use ckpt_nn::graph::{Graph, Head, NodeId, Op};

/// One input or output of an exported agent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the ONNX graph, or the C function's parameter.
    pub name: String,
    /// numpy's name of its type, or C's.
    pub dtype: &'static str,
    /// `None` is the batch, which has any size.
    pub shape: Vec<Option<usize>>,
}

impl Port {
    pub(super) fn batched(name: &str, dtype: DType, shape: &[usize]) -> Self {
        let shape = [None].into_iter().chain(shape.iter().copied().map(Some));
        Self {
            name: name.to_owned(),
            dtype: dtype.name(),
            shape: shape.collect(),
        }
    }
}

pub struct Plan<'a> {
    pub checkpoint: &'a Checkpoint,
    pub graph: Graph,
    /// The actor's, in an order in which they can run.
    pub nodes: Vec<NodeId>,
    pub scalings: Vec<Scaling>,
    /// The SHA-256 of the file that it was read from.
    pub source_hash: String,
    /// Whether the agent was trained with statistics that its user now has to apply.
    pub lacks_statistics: bool,
}

impl<'a> Plan<'a> {
    pub fn new(
        checkpoint: &'a Checkpoint,
        source_hash: String,
        lacks_statistics: bool,
    ) -> Result<Self> {
        let graph = checkpoint.checked_graph()?;
        if let Some(name) = graph.foreign_before(&[graph.actor.output]) {
            return Err(Error::unsupported(format!(
                "the policy has {name}, which only Python can run"
            )));
        }
        Ok(Self {
            checkpoint,
            nodes: graph.leading_to(&[graph.actor.output]),
            graph,
            scalings: Scaling::of(checkpoint)?,
            source_hash,
            lacks_statistics,
        })
    }

    pub fn width(&self, node: NodeId) -> usize {
        self.graph[node].width.unwrap_or(0)
    }

    /// A tensor's numbers, none of which is NaN or infinite.
    pub fn tensor(&self, name: &str) -> Result<Vec<f32>> {
        let tensor = self
            .checkpoint
            .tensors
            .get(name)
            .ok_or_else(|| Error::invalid(format!("`{name}` is missing")))?;
        finite(name, tensor.to_f32()?)
    }

    /// The sum of a layer's biases, of which it may have none.
    pub fn bias(&self, names: &[String], len: usize) -> Result<Vec<f32>> {
        let mut sum = vec![0.0; len];
        for name in names {
            for (sum, value) in sum.iter_mut().zip(self.tensor(name)?) {
                *sum += value;
            }
        }
        Ok(sum)
    }

    /// Batch renormalisation outside training, as `(x - centre) * factor + offset`.
    pub fn renorm(&self, module: &str, epsilon: f64) -> Result<[Vec<f32>; 3]> {
        let [scale, var, mean, bias] = ["scale", "ra_var", "ra_mean", "bias"]
            .map(|name| self.tensor(&format!("{module}.{name}")));
        let factors = scale?
            .into_iter()
            .zip(var?)
            .map(|(scale, var)| scale / (var + epsilon as f32).sqrt());
        Ok([mean?, finite(module, factors.collect())?, bias?])
    }

    /// That of the part of the observation which begins at `offset`.
    pub fn scaling(&self, offset: usize) -> Option<&Scaling> {
        self.scalings
            .iter()
            .find(|scaling| scaling.range.start == offset && !scaling.range.is_empty())
    }

    /// Whether the changes of some feature are too fine for float32, though its space holds them.
    pub fn needs_double(&self) -> bool {
        // In standard deviations.
        const COARSEST_STEP: f64 = 1e-4;
        let mut offset = 0;
        for (_, part) in self.checkpoint.observation_space.parts() {
            if let Some(scaling) = self.scaling(offset)
                && part.dtype().size() >= size_of::<f32>()
                && part.dtype() != DType::F32
            {
                let mut elements = scaling.mean.iter().zip(&scaling.std_dev);
                let is_too_fine = |(mean, std_dev): (&f64, &f64)| {
                    mean.abs() * f64::from(f32::EPSILON) > COARSEST_STEP * std_dev
                };
                if elements.any(is_too_fine) {
                    return true;
                }
            }
            offset += part.flat_len().unwrap_or(0);
        }
        false
    }

    /// The number of LSTM layers and their size, if there are any.
    pub fn memory(&self) -> Option<[usize; 2]> {
        let mut lstms = self
            .nodes
            .iter()
            .filter(|&&node| matches!(self.graph[node].op, Op::Lstm { .. }));
        let hidden = self.width(*lstms.next()?);
        Some([1 + lstms.count(), hidden])
    }

    /// The entries of a mask, if the agent takes one.
    pub fn mask_len(&self) -> Option<usize> {
        match self.graph.actor.head {
            Head::Categorical(_) if self.checkpoint.algorithm == Algorithm::MaskablePpo => {
                Some(self.width(self.graph.actor.output))
            }
            _ => None,
        }
    }

    /// The lowest and the highest continuous actions. An infinite bound becomes the greatest
    /// number.
    pub fn bounds(&self) -> Result<[Vec<f32>; 2]> {
        let Space::Box { low, high } = &self.checkpoint.action_space else {
            return Ok(Default::default());
        };
        Ok([single(&low.to_f64()?), single(&high.to_f64()?)])
    }
}

fn finite(name: &str, values: Vec<f32>) -> Result<Vec<f32>> {
    if values.iter().all(|value| value.is_finite()) {
        Ok(values)
    } else {
        Err(Error::unsupported(format!(
            "`{name}` holds NaN or infinity, so the agent cannot act"
        )))
    }
}

/// The nearest finite float32 of each.
pub(super) fn single(values: &[f64]) -> Vec<f32> {
    values
        .iter()
        .map(|&value| (value as f32).clamp(f32::MIN, f32::MAX))
        .collect()
}

/// A scaling in float32, which small runtimes are limited to.
pub(super) struct SingleScaling {
    /// The mean, and what float32 lost of it. A large mean would otherwise swamp a small standard deviation.
    pub mean: Vec<f32>,
    pub rest_of_mean: Vec<f32>,
    pub std_dev: Vec<f32>,
    pub bounds: Vec<f32>,
}

impl SingleScaling {
    pub fn of(scaling: &Scaling) -> Result<Self> {
        let mean = single(&scaling.mean);
        let rest = scaling
            .mean
            .iter()
            .zip(&mean)
            .map(|(exact, &rounded)| (exact - f64::from(rounded)) as f32);
        Ok(Self {
            rest_of_mean: finite("statistics", rest.collect())?,
            mean,
            std_dev: finite("statistics", single(&scaling.std_dev))?,
            bounds: finite("clip_obs", single(&scaling.bounds))?,
        })
    }
}
