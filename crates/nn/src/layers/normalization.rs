//! Layer norm, batch norm and CrossQ's batch renormalisation.

use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::ops::{Binary, Unary};

/// The learned factor and offset of a normalisation.
#[derive(Clone, Copy, Default)]
pub struct Affine {
    pub weight: Option<NodeId>,
    pub bias: Option<NodeId>,
}

/// The state of a batch norm. A training pass moves it.
#[derive(Clone, Copy)]
pub struct Running {
    pub mean: NodeId,
    pub variance: NodeId,
    /// How many batches it has seen.
    pub batches: Option<NodeId>,
}

/// How far the running statistics move toward those of a batch.
#[derive(Clone, Copy)]
pub enum Momentum {
    Share(f32),
    /// So that they are the mean over all batches.
    Cumulative,
}

/// The settings of sb3-contrib's `BatchRenorm1d`.
#[derive(Clone, Copy)]
pub struct Renorm {
    pub epsilon: f32,
    pub momentum: f32,
    pub warmup_steps: f32,
}

impl Renorm {
    /// How far a batch's standard deviation is corrected toward the running one, as a factor.
    const MOST_RATIO: f32 = 3.0;
    /// And its mean, in running standard deviations.
    const MOST_SHIFT: f32 = 5.0;
}

/// The statistics of a tensor along some axes.
struct Moments {
    mean: NodeId,
    centred: NodeId,
    /// It is biased: the mean of the squares of `centred`.
    variance: NodeId,
    count: NodeId,
}

impl Graph {
    fn moments(&mut self, x: NodeId, axes: &[usize]) -> Result<Moments> {
        let mean = self.mean(x, axes)?;
        let centred = self.minus(x, mean)?;
        let squares = self.unary(Unary::Square, centred)?;
        Ok(Moments {
            mean,
            centred,
            variance: self.mean(squares, axes)?,
            count: self.count_along(x, axes)?,
        })
    }

    fn unbiased(&mut self, moments: &Moments) -> Result<NodeId> {
        let freedom = self.offset(moments.count, -1.0)?;
        let correction = self.div(moments.count, freedom)?;
        self.mul(moments.variance, correction)
    }

    fn std_dev(&mut self, variance: NodeId, epsilon: f32) -> Result<NodeId> {
        let padded = self.offset(variance, epsilon)?;
        self.unary(Unary::Sqrt, padded)
    }

    /// `centred / sqrt(variance + epsilon) * weight + bias`. The factors are joined first, since they are small.
    fn standardize(
        &mut self,
        centred: NodeId,
        variance: NodeId,
        epsilon: f32,
        affine: Affine,
    ) -> Result<NodeId> {
        let std_dev = self.std_dev(variance, epsilon)?;
        let weight = affine.weight.map_or_else(|| self.scalar(1.0), Ok)?;
        let factor = self.div(weight, std_dev)?;
        let scaled = self.mul(centred, factor)?;
        affine
            .bias
            .map_or(Ok(scaled), |bias| self.plus(scaled, bias))
    }

    /// Gives a vector with a number for each channel the axes to broadcast along `axis` of `x`.
    pub fn per_channel(&mut self, vector: NodeId, x: NodeId, axis: usize) -> Result<NodeId> {
        let shape = self.shape(x);
        shape.check_axis(axis)?;
        let mut sizes = vec![1; shape.len()];
        sizes[axis] = shape[axis];
        self.reshape(vector, &sizes)
    }

    fn affine_along(&mut self, affine: Affine, x: NodeId, axis: usize) -> Result<Affine> {
        let mut along = |vector: Option<_>| vector.map(|vector| self.per_channel(vector, x, axis));
        Ok(Affine {
            weight: along(affine.weight).transpose()?,
            bias: along(affine.bias).transpose()?,
        })
    }

    fn apply_affine(&mut self, x: NodeId, affine: Affine) -> Result<NodeId> {
        let scaled = affine.weight.map_or(Ok(x), |weight| self.mul(x, weight))?;
        affine
            .bias
            .map_or(Ok(scaled), |bias| self.plus(scaled, bias))
    }

    /// Normalises over the last `axes` axes.
    pub fn layer_norm(
        &mut self,
        x: NodeId,
        axes: usize,
        epsilon: f32,
        affine: Affine,
    ) -> Result<NodeId> {
        let shape = self.shape(x);
        ensure!(axes <= shape.len(), "{shape} has fewer than {axes} axes");
        let first = shape.len() - axes;
        shape.check_axis(first)?;
        for vector in [affine.weight, affine.bias].into_iter().flatten() {
            let own = self.shape(vector);
            ensure!(
                own[..] == shape[first..],
                "a layer norm of {own} cannot read {shape}"
            );
        }
        let axes: Vec<_> = (first..shape.len()).collect();
        let moments = self.moments(x, &axes)?;
        let normalized = self.standardize(
            moments.centred,
            moments.variance,
            epsilon,
            Affine::default(),
        )?;
        self.apply_affine(normalized, affine)
    }

    /// Normalises each of `groups` groups of the channels along `axis`, together with all later axes.
    pub fn group_norm(
        &mut self,
        x: NodeId,
        axis: usize,
        groups: usize,
        epsilon: f32,
        affine: Affine,
    ) -> Result<NodeId> {
        let shape = self.shape(x);
        let affine = self.affine_along(affine, x, axis)?;
        shape.check_axis(axis)?;
        ensure!(
            shape[axis].checked_rem(groups) == Some(0),
            "{} channels have no {groups} equal groups",
            shape[axis]
        );
        let len = shape[axis..].iter().product::<usize>() / groups;
        let grouped = self.reshape(x, &[&shape[..axis], &[groups, len]].concat())?;
        let normalized = self.layer_norm(grouped, 1, epsilon, Affine::default())?;
        let normalized = self.reshape_to(normalized, shape)?;
        self.apply_affine(normalized, affine)
    }

    /// Batch norm outside training, for the channels along `axis`.
    pub fn normalize(
        &mut self,
        x: NodeId,
        axis: usize,
        running: Running,
        epsilon: f32,
        affine: Affine,
    ) -> Result<NodeId> {
        let affine = self.affine_along(affine, x, axis)?;
        let mean = self.per_channel(self.state(running.mean), x, axis)?;
        let variance = self.per_channel(self.state(running.variance), x, axis)?;
        let centred = self.minus(x, mean)?;
        self.standardize(centred, variance, epsilon, affine)
    }

    /// Batch norm in training: it uses the batch's own statistics, and moves the running ones.
    pub fn batch_norm(
        &mut self,
        x: NodeId,
        axis: usize,
        (running, momentum): (Running, Momentum),
        epsilon: f32,
        affine: Affine,
    ) -> Result<NodeId> {
        let affine = self.affine_along(affine, x, axis)?;
        let axes: Vec<_> = (0..self.shape(x).len())
            .filter(|&other| other != axis)
            .collect();
        let moments = self.moments(x, &axes)?;
        let variance = self.unbiased(&moments)?;
        self.follow_batch(running, momentum, [moments.mean, variance])?;
        self.standardize(moments.centred, moments.variance, epsilon, affine)
    }

    fn follow_batch(
        &mut self,
        running: Running,
        momentum: Momentum,
        batch: [NodeId; 2],
    ) -> Result<()> {
        let one = self.scalar(1.0)?;
        let mut count = one;
        if let Some(batches) = running.batches {
            count = self.offset(self.state(batches), 1.0)?;
            self.update(batches, count)?;
        }
        let share = match momentum {
            Momentum::Share(share) => self.scalar(share)?,
            Momentum::Cumulative => self.div(one, count)?,
        };
        for (state, measured) in [running.mean, running.variance].into_iter().zip(batch) {
            let measured = self.reshape_to(measured, self.shape(state))?;
            let moved = self.lerp(self.state(state), measured, share)?;
            self.update(state, moved)?;
        }
        Ok(())
    }

    /// sb3-contrib's `BatchRenorm1d` in training, on `[batch, width]`.
    ///
    /// After the warm-up, the batch's statistics are corrected toward the running ones by `r` and `d`,
    /// through which no gradient goes: `variance / r²`, and `mean - d sqrt(variance) / r`.
    pub fn batch_renorm(
        &mut self,
        x: NodeId,
        running: Running,
        layer: Renorm,
        affine: Affine,
    ) -> Result<NodeId> {
        let moments = self.moments(x, &[0])?;
        let variance = self.unbiased(&moments)?;
        let [r, d] = self.corrections([moments.mean, variance], running, layer)?;
        self.follow_batch(
            running,
            Momentum::Share(layer.momentum),
            [moments.mean, variance],
        )?;

        let squared = self.unary(Unary::Square, r)?;
        let corrected = self.div(variance, squared)?;
        // The root has no derivative at 0, so a constant column is kept off it.
        let positive = self.clamp(corrected, 1e-30, f32::INFINITY)?;
        let std_dev = self.unary(Unary::Sqrt, positive)?;
        let shift = self.mul(d, std_dev)?;
        let bias = Some(self.standardize(shift, corrected, layer.epsilon, affine)?);
        self.standardize(
            moments.centred,
            corrected,
            layer.epsilon,
            Affine { bias, ..affine },
        )
    }

    fn corrections(
        &mut self,
        [mean, variance]: [NodeId; 2],
        running: Running,
        layer: Renorm,
    ) -> Result<[NodeId; 2]> {
        let running_std_dev = self.std_dev(self.state(running.variance), layer.epsilon)?;
        let std_dev = self.std_dev(variance, layer.epsilon)?;
        let ratio = self.div(std_dev, running_std_dev)?;
        let r = self.clamp(ratio, 1.0 / Renorm::MOST_RATIO, Renorm::MOST_RATIO)?;
        let distance = self.minus(mean, self.state(running.mean))?;
        let distance = self.div(distance, running_std_dev)?;
        let d = self.clamp(distance, -Renorm::MOST_SHIFT, Renorm::MOST_SHIFT)?;

        let (zero, one) = (self.scalar(0.0)?, self.scalar(1.0)?);
        let steps = running.batches.map_or(zero, |batches| self.state(batches));
        let warmup = self.scalar(layer.warmup_steps)?;
        let is_warm = self.binary(Binary::Less, warmup, steps)?;
        let r = self.select(is_warm, r, one)?;
        let d = self.select(is_warm, d, zero)?;
        Ok([self.stop_gradient(r)?, self.stop_gradient(d)?])
    }
}
