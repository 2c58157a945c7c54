//! An actor that draws its actions, forward and backward: the network, its standard deviation and gSDE's noise.

use ckpt_kernels::{Cpu, Left, Start};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::agent::Agent;
use crate::agent::Input;
use crate::agent::Purpose;
use crate::error::Result;
use ckpt_core::lowering::blueprint::PartId;
use ckpt_core::policy::action_std::{ActionStd, LOG_STD_RANGE, StdDevs};
use ckpt_core::policy::distribution::{Distribution, FORBIDDEN, Row, Score, apply_mask};
use ckpt_nn::backend::Array;
use ckpt_nn::pass::Pass;
use ckpt_nn::slots::SlotId;

/// Among the outputs of the pass. A value follows, and then the next LSTM states.
const MEANS: usize = 0;
const STD_OUTPUT: usize = 1;

pub(super) struct Actor {
    pub pass: Pass,
    pub distribution: Distribution,
    pub action_std: ActionStd,
    log_std: Option<SlotId>,
    pub std_devs: StdDevs,
    /// The gradient of the loss with respect to each standard deviation.
    pub std_dev_grads: Vec<f32>,
    /// And by gSDE's noise. Only where this is filled in does the latent learn from exploration.
    pub noise_grads: Vec<f32>,
    /// gSDE's matrices, each `[latent, actions]`: as they were drawn, and times their standard deviations.
    draws: Vec<f32>,
    matrices: Vec<f32>,
    cpu: Cpu,
    scores: Vec<Score>,
    std_grads: Vec<f32>,
    spare: [Vec<f32>; 2],
}

impl Actor {
    pub fn new(agent: &mut Agent, value: Option<PartId>, purpose: Purpose) -> Result<Self> {
        let outputs: Vec<_> = [
            Some(agent.blueprint.actor.output),
            agent.action_std.part,
            value,
        ]
        .into_iter()
        .flatten()
        .collect();
        Ok(Self {
            pass: agent.pass(&outputs, purpose)?,
            log_std: agent
                .action_std
                .parameter
                .as_ref()
                .and_then(|name| agent.slot(name)),
            distribution: agent.distribution.clone(),
            action_std: agent.action_std.clone(),
            std_devs: StdDevs::default(),
            std_dev_grads: Vec::new(),
            noise_grads: Vec::new(),
            draws: Vec::new(),
            matrices: Vec::new(),
            cpu: Cpu::new(),
            scores: Vec::new(),
            std_grads: Vec::new(),
            spare: Default::default(),
        })
    }

    /// The slots that [`backward`](Self::backward) gives a gradient.
    pub fn slots(&self) -> Vec<SlotId> {
        self.pass
            .slots
            .iter()
            .copied()
            .chain(self.log_std)
            .collect()
    }

    /// Recomputes the standard deviation from `log_std`.
    pub fn read_log_std(&mut self, agent: &Agent) -> Result<()> {
        if let Some(slot) = self.log_std {
            let range = &agent.slots[slot].range;
            let log_std = &mut self.spare[0];
            log_std.resize(range.len(), 0.0);
            agent.backend.read(Array::Weights, range.start, log_std)?;
            self.action_std.set_log_std(log_std);
        }
        Ok(())
    }

    /// `masks` is empty, or has an entry for each logit.
    pub fn forward(&mut self, agent: &mut Agent, input: Input, masks: &[bool]) -> Result<()> {
        agent.forward(&mut self.pass, input)?;
        apply_mask(masks, &mut self.pass.outputs[MEANS].values);
        self.read_log_std(agent)?;
        let source = self
            .action_std
            .part
            .map(|_| &self.pass.outputs[STD_OUTPUT].values[..]);
        self.action_std.compute(
            &self.cpu,
            source.unwrap_or_default(),
            self.pass.rows,
            &mut self.std_devs,
        );
        self.std_dev_grads.clear();
        self.noise_grads.clear();
        Ok(())
    }

    pub fn row(&self, row: usize) -> Row<'_> {
        let actions = self.action_std.actions;
        Row {
            outputs: self.pass.outputs[MEANS].row(row),
            std_devs: &self.std_devs.values[row * actions..][..actions],
        }
    }

    /// The critic's, if the actor was made with one.
    pub fn values(&self) -> &[f32] {
        &self.pass.outputs[self.value_position()].values
    }

    fn value_position(&self) -> usize {
        STD_OUTPUT + usize::from(self.action_std.part.is_some())
    }

    /// The LSTM states after each row, if it was made to act and has any.
    pub fn next_memory(&self) -> &[f32] {
        &self.pass.outputs[self.pass.outputs.len() - 1].values
    }

    pub fn value_grads(&mut self) -> &mut [f32] {
        let position = self.value_position();
        self.pass.outputs[position].with_grads().1
    }

    /// The gradient of the loss with respect to each logit or mean, and each standard deviation.
    pub fn grads(&mut self) -> [&mut [f32]; 2] {
        self.std_dev_grads.resize(self.std_devs.values.len(), 0.0);
        [
            self.pass.outputs[MEANS].with_grads().1,
            &mut self.std_dev_grads,
        ]
    }

    /// Draws this many of gSDE's matrices, if it is in use.
    pub fn reset_noise(&mut self, agent: &mut Agent, count: usize) -> Result<()> {
        if !self.action_std.is_state_dependent() {
            return Ok(());
        }
        self.read_log_std(agent)?;
        self.draws.clear();
        self.matrices.clear();
        for std in self
            .action_std
            .std
            .iter()
            .cycle()
            .take(count * self.action_std.std.len())
        {
            let draw: f32 = agent.random.sample(StandardNormal);
            self.draws.push(draw);
            self.matrices.push(draw * std);
        }
        Ok(())
    }

    /// Takes the matrices that `other` has drawn.
    pub fn share_noise(&mut self, other: &Self) {
        self.matrices.clone_from(&other.matrices);
    }

    /// gSDE's noise for every row: each from a matrix of its own, or all from the only one.
    pub fn noise(&self, noise: &mut Vec<f32>) {
        let ActionStd {
            actions, latent, ..
        } = self.action_std;
        let rows = if self.matrices.len() == latent * actions {
            self.pass.rows
        } else {
            1
        };
        noise.resize(self.pass.rows * actions, 0.0);
        let latents = self.pass.outputs[STD_OUTPUT].values.chunks(rows * latent);
        for ((latents, matrix), noise) in latents
            .zip(self.matrices.chunks(latent * actions))
            .zip(noise.chunks_mut(rows * actions))
        {
            self.cpu.multiply(
                Left::new(latents, rows, latent),
                matrix,
                actions,
                Start::Zero,
                noise,
            );
        }
    }

    /// Replaces `actions` by one for each row.
    pub fn sample(&self, agent: &mut Agent, actions: &mut Vec<f32>) {
        actions.clear();
        if self.action_std.is_state_dependent() {
            self.noise(actions);
            for (action, mean) in actions.iter_mut().zip(&self.pass.outputs[MEANS].values) {
                *action = self.distribution.squashed(mean + *action);
            }
        } else {
            for row in 0..self.pass.rows {
                self.distribution
                    .sample(self.row(row), &mut agent.random, actions);
            }
        }
    }

    pub fn score(&mut self, row: usize, action: &[f32]) -> Score {
        let mut scores = std::mem::take(&mut self.scores);
        let score = self.distribution.score(self.row(row), action, &mut scores);
        self.scores = scores;
        score
    }

    /// Makes the loss grow with the row that was last [scored](Self::score), by these weights.
    pub fn weigh(&mut self, row: usize, weights: Score) {
        let grad =
            |score: &Score| weights.log_prob * score.log_prob + weights.entropy * score.entropy;
        let width = self.distribution.outputs;
        let (outputs, grads) = self.pass.outputs[MEANS].with_grads();
        for (place, score) in (row * width..).zip(&self.scores[..width]) {
            grads[place] = if outputs[place] == FORBIDDEN {
                0.0
            } else {
                grad(score)
            };
        }
        self.std_dev_grads.resize(self.std_devs.values.len(), 0.0);
        for (place, score) in (row * width..).zip(&self.scores[width..]) {
            self.std_dev_grads[place] = grad(score);
        }
    }

    /// Backpropagates the output gradients to the parameters. It consumes those of the standard deviations.
    pub fn backward(&mut self, agent: &mut Agent) -> Result<()> {
        self.std_grads.clear();
        self.std_grads.resize(self.action_std.std.len(), 0.0);
        if self.action_std.is_state_dependent() {
            self.through_state_dependent_std();
        } else if self.action_std.part.is_some() {
            let (log_std, grads) = self.pass.outputs[STD_OUTPUT].with_grads();
            for (place, grad) in grads.iter_mut().enumerate() {
                if LOG_STD_RANGE.contains(&log_std[place]) {
                    *grad = self.std_dev_grads[place] * self.std_devs.values[place];
                }
            }
        } else {
            self.cpu.add_rows(&self.std_dev_grads, &mut self.std_grads);
        }
        agent.backward(&mut self.pass)?;

        let Some(slot) = self.log_std else {
            return Ok(());
        };
        let shared = self
            .std_grads
            .chunks(self.std_grads.len() / self.action_std.log_std.len());
        let gradient = &mut self.spare[0];
        gradient.clear();
        for (grads, &log_std) in shared.zip(&self.action_std.log_std) {
            gradient
                .push(grads.iter().sum::<f32>() * self.action_std.std_and_derivative(log_std).1);
        }
        let start = agent.slots[slot].range.start;
        Ok(agent.backend.write(Array::Gradient, start, gradient)?)
    }

    /// `std_dev² = latent² · std²` and `noise = latent · (draws ⊙ std)`.
    fn through_state_dependent_std(&mut self) {
        let ActionStd {
            actions, latent, ..
        } = self.action_std;
        let rows = self.pass.rows;
        for (grad, std_dev) in self.std_dev_grads.iter_mut().zip(&self.std_devs.values) {
            *grad /= std_dev;
        }
        let squares = Left::transposed(&self.std_devs.squares, latent, rows);
        self.cpu.multiply(
            squares,
            &self.std_dev_grads,
            actions,
            Start::Zero,
            &mut self.std_grads,
        );
        for (grad, std) in self.std_grads.iter_mut().zip(&self.action_std.std) {
            *grad *= std;
        }
        if self.noise_grads.is_empty() {
            return;
        }

        let (latents, grads) = self.pass.outputs[STD_OUTPUT].with_grads();
        let [transposed, by_matrix] = &mut self.spare;
        transposed.resize(latent * actions, 0.0);
        self.cpu
            .transpose(&self.action_std.variance, latent, actions, transposed);
        self.cpu.multiply(
            Left::new(&self.std_dev_grads, rows, actions),
            transposed,
            latent,
            Start::Zero,
            grads,
        );
        for (grad, value) in grads.iter_mut().zip(latents) {
            *grad *= value;
        }
        self.cpu
            .transpose(&self.matrices, latent, actions, transposed);
        self.cpu.multiply(
            Left::new(&self.noise_grads, rows, actions),
            transposed,
            latent,
            Start::Kept,
            grads,
        );

        by_matrix.resize(latent * actions, 0.0);
        self.cpu.multiply(
            Left::transposed(latents, latent, rows),
            &self.noise_grads,
            actions,
            Start::Zero,
            by_matrix,
        );
        for ((grad, by_matrix), draw) in self.std_grads.iter_mut().zip(by_matrix).zip(&self.draws) {
            *grad += *by_matrix * draw;
        }
    }

    /// Computes the Jacobian-vector product of the means and standard deviations with
    /// `direction`.
    pub fn jvp(&mut self, agent: &mut Agent, direction: &[f32]) -> Result<()> {
        self.pass
            .jvp(agent.backend.as_mut(), &agent.slots, direction)?;
        let Some(slot) = self.log_std else {
            return Ok(());
        };
        let repeats = self.action_std.std.len() / self.action_std.log_std.len();
        let std_moves = &mut self.spare[0];
        std_moves.clear();
        for (&log_std, moved) in self
            .action_std
            .log_std
            .iter()
            .zip(&direction[agent.slots[slot].range.clone()])
        {
            std_moves.extend(std::iter::repeat_n(
                moved * self.action_std.std_and_derivative(log_std).1,
                repeats,
            ));
        }
        let moves = &mut self.std_dev_grads;
        moves.clear();
        moves.extend(std_moves.iter().cycle().take(self.std_devs.values.len()));
        if self.action_std.is_state_dependent() {
            // No gradient goes through the latent.
            self.pass.outputs[STD_OUTPUT].grads.clear();
            for (moved, std) in std_moves.iter_mut().zip(&self.action_std.std) {
                *moved *= std;
            }
            let squares = Left::new(
                &self.std_devs.squares,
                self.pass.rows,
                self.action_std.latent,
            );
            self.cpu.multiply(
                squares,
                std_moves,
                self.action_std.actions,
                Start::Zero,
                moves,
            );
            for (moved, std_dev) in moves.iter_mut().zip(&self.std_devs.values) {
                *moved /= std_dev;
            }
        }
        Ok(())
    }
}
