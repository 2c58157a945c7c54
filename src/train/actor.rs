//! An actor that draws its actions, forward and backward: the network, its spread and gSDE's noise.

use ckpt_kernels::{Cpu, Left, Start};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::agent::Agent;
use super::backend::{Array, Goal, Pass};
use super::error::Result;
use crate::graph::NodeId;
use crate::policy::distribution::{Distribution, FORBIDDEN, Row, Score};
use crate::policy::forward::Input;
use crate::policy::program::SlotId;
use crate::policy::spread::{Deviations, LOG_STD_RANGE, Spread};

/// Among the outputs of the pass. A value comes last.
const MEANS: usize = 0;
const SOURCE_OF_SPREAD: usize = 1;

pub(super) struct Actor {
    pub pass: Pass,
    pub distribution: Distribution,
    pub spread: Spread,
    pub deviations: Deviations,
    /// The loss's derivative by each deviation.
    pub deviation_slopes: Vec<f32>,
    /// And by gSDE's noise. Only where this is filled in does the latent learn from exploration.
    pub noise_slopes: Vec<f32>,
    /// gSDE's matrices, each `[latent, actions]`: as they were drawn, and times their deviations.
    draws: Vec<f32>,
    matrices: Vec<f32>,
    cpu: Cpu,
    scores: Vec<Score>,
    std_slopes: Vec<f32>,
    spare: [Vec<f32>; 2],
}

impl Actor {
    pub fn new(agent: &Agent, value: Option<NodeId>, goal: Goal) -> Self {
        let outputs: Vec<_> = [Some(agent.graph.actor.output), agent.spread.node, value]
            .into_iter()
            .flatten()
            .collect();
        Self {
            pass: agent.pass(&outputs, goal),
            distribution: agent.distribution.clone(),
            spread: agent.spread.clone(),
            deviations: Deviations::default(),
            deviation_slopes: Vec::new(),
            noise_slopes: Vec::new(),
            draws: Vec::new(),
            matrices: Vec::new(),
            cpu: Cpu::new(),
            scores: Vec::new(),
            std_slopes: Vec::new(),
            spare: Default::default(),
        }
    }

    /// The slots that [`backward`](Self::backward) gives a gradient.
    pub fn slots(&self) -> Vec<SlotId> {
        self.pass
            .slots
            .iter()
            .copied()
            .chain(self.spread.slot)
            .collect()
    }

    /// Brings the spread up to date with its parameter.
    pub fn read_log_std(&mut self, agent: &Agent) -> Result<()> {
        if let Some(slot) = self.spread.slot {
            let range = &agent.program[slot].range;
            let log_std = &mut self.spare[0];
            log_std.resize(range.len(), 0.0);
            agent.backend.read(Array::Weights, range.start, log_std)?;
            self.spread.set_log_std(log_std);
        }
        Ok(())
    }

    /// `masks` is empty, or has an entry for each logit.
    pub fn forward(&mut self, agent: &mut Agent, input: Input, masks: &[bool]) -> Result<()> {
        agent.forward(&mut self.pass, input)?;
        for (logit, &is_allowed) in self.pass.outputs[MEANS].values.iter_mut().zip(masks) {
            if !is_allowed {
                *logit = FORBIDDEN;
            }
        }
        self.read_log_std(agent)?;
        let source = self
            .spread
            .node
            .map(|_| &self.pass.outputs[SOURCE_OF_SPREAD].values[..]);
        self.spread.compute(
            &self.cpu,
            source.unwrap_or_default(),
            self.pass.rows,
            &mut self.deviations,
        );
        self.deviation_slopes.clear();
        self.noise_slopes.clear();
        Ok(())
    }

    pub fn row(&self, row: usize) -> Row<'_> {
        let actions = self.spread.actions;
        Row {
            outputs: self.pass.outputs[MEANS].row(row),
            deviations: &self.deviations.values[row * actions..][..actions],
        }
    }

    /// The critic's, if the actor was made with one.
    pub fn values(&self) -> &[f32] {
        &self.pass.outputs[self.pass.outputs.len() - 1].values
    }

    pub fn value_slopes(&mut self) -> &mut [f32] {
        let last = self.pass.outputs.len() - 1;
        self.pass.outputs[last].with_slopes().1
    }

    /// The loss's derivative by each logit or mean, and by each deviation.
    pub fn slopes(&mut self) -> [&mut [f32]; 2] {
        self.deviation_slopes
            .resize(self.deviations.values.len(), 0.0);
        [
            self.pass.outputs[MEANS].with_slopes().1,
            &mut self.deviation_slopes,
        ]
    }

    /// Draws this many of gSDE's matrices, if it is in use.
    pub fn reset_noise(&mut self, agent: &mut Agent, count: usize) -> Result<()> {
        if !self.spread.is_state_dependent() {
            return Ok(());
        }
        self.read_log_std(agent)?;
        self.draws.clear();
        self.matrices.clear();
        for std in self
            .spread
            .std
            .iter()
            .cycle()
            .take(count * self.spread.std.len())
        {
            let draw: f32 = agent.random.sample(StandardNormal);
            self.draws.push(draw);
            self.matrices.push(draw * std);
        }
        Ok(())
    }

    /// gSDE's noise for every row: each from a matrix of its own, or all from the only one.
    pub fn noise(&self, noise: &mut Vec<f32>) {
        let Spread {
            actions, latent, ..
        } = self.spread;
        let rows = if self.matrices.len() == latent * actions {
            self.pass.rows
        } else {
            1
        };
        noise.resize(self.pass.rows * actions, 0.0);
        let latents = self.pass.outputs[SOURCE_OF_SPREAD]
            .values
            .chunks(rows * latent);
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
        if self.spread.is_state_dependent() {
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
        let slope =
            |score: &Score| weights.log_prob * score.log_prob + weights.entropy * score.entropy;
        let width = self.distribution.outputs;
        let (outputs, slopes) = self.pass.outputs[MEANS].with_slopes();
        for (place, score) in (row * width..).zip(&self.scores[..width]) {
            slopes[place] = if outputs[place] == FORBIDDEN {
                0.0
            } else {
                slope(score)
            };
        }
        self.deviation_slopes
            .resize(self.deviations.values.len(), 0.0);
        for (place, score) in (row * width..).zip(&self.scores[width..]) {
            self.deviation_slopes[place] = slope(score);
        }
    }

    /// From the slopes to the gradient of its slots. It uses up those of the deviations.
    pub fn backward(&mut self, agent: &mut Agent) -> Result<()> {
        self.std_slopes.clear();
        self.std_slopes.resize(self.spread.std.len(), 0.0);
        if self.spread.is_state_dependent() {
            self.through_state_dependent_spread();
        } else if self.spread.node.is_some() {
            let (log_std, slopes) = self.pass.outputs[SOURCE_OF_SPREAD].with_slopes();
            for (place, slope) in slopes.iter_mut().enumerate() {
                if LOG_STD_RANGE.contains(&log_std[place]) {
                    *slope = self.deviation_slopes[place] * self.deviations.values[place];
                }
            }
        } else {
            self.cpu
                .add_rows(&self.deviation_slopes, &mut self.std_slopes);
        }
        agent.backend.backward(&mut self.pass)?;

        let Some(slot) = self.spread.slot else {
            return Ok(());
        };
        let shared = self
            .std_slopes
            .chunks(self.std_slopes.len() / self.spread.log_std.len());
        let gradient = &mut self.spare[0];
        gradient.clear();
        for (slopes, &log_std) in shared.zip(&self.spread.log_std) {
            gradient.push(slopes.iter().sum::<f32>() * self.spread.std_and_slope(log_std).1);
        }
        agent
            .backend
            .write(Array::Gradient, agent.program[slot].range.start, gradient)
    }

    /// `deviation² = latent² · std²` and `noise = latent · (draws ⊙ std)`.
    fn through_state_dependent_spread(&mut self) {
        let Spread {
            actions, latent, ..
        } = self.spread;
        let rows = self.pass.rows;
        for (slope, deviation) in self
            .deviation_slopes
            .iter_mut()
            .zip(&self.deviations.values)
        {
            *slope /= deviation;
        }
        let squares = Left::transposed(&self.deviations.squares, latent, rows);
        self.cpu.multiply(
            squares,
            &self.deviation_slopes,
            actions,
            Start::Zero,
            &mut self.std_slopes,
        );
        for (slope, std) in self.std_slopes.iter_mut().zip(&self.spread.std) {
            *slope *= std;
        }
        if self.noise_slopes.is_empty() {
            return;
        }

        let (latents, slopes) = self.pass.outputs[SOURCE_OF_SPREAD].with_slopes();
        let [transposed, by_matrix] = &mut self.spare;
        transposed.resize(latent * actions, 0.0);
        self.cpu
            .transpose(&self.spread.variance, latent, actions, transposed);
        self.cpu.multiply(
            Left::new(&self.deviation_slopes, rows, actions),
            transposed,
            latent,
            Start::Zero,
            slopes,
        );
        for (slope, value) in slopes.iter_mut().zip(latents) {
            *slope *= value;
        }
        self.cpu
            .transpose(&self.matrices, latent, actions, transposed);
        self.cpu.multiply(
            Left::new(&self.noise_slopes, rows, actions),
            transposed,
            latent,
            Start::Kept,
            slopes,
        );

        by_matrix.resize(latent * actions, 0.0);
        self.cpu.multiply(
            Left::transposed(latents, latent, rows),
            &self.noise_slopes,
            actions,
            Start::Zero,
            by_matrix,
        );
        for ((slope, by_matrix), draw) in self.std_slopes.iter_mut().zip(by_matrix).zip(&self.draws)
        {
            *slope += *by_matrix * draw;
        }
    }

    /// Fills the slopes with how fast the means and the deviations move when the weights move along
    /// `direction`.
    pub fn tangent(&mut self, agent: &mut Agent, direction: &[f32]) -> Result<()> {
        agent.backend.tangent(&mut self.pass, direction)?;
        let Some(slot) = self.spread.slot else {
            return Ok(());
        };
        let repeats = self.spread.std.len() / self.spread.log_std.len();
        let std_moves = &mut self.spare[0];
        std_moves.clear();
        for (&log_std, moved) in self
            .spread
            .log_std
            .iter()
            .zip(&direction[agent.program[slot].range.clone()])
        {
            std_moves.extend(std::iter::repeat_n(
                moved * self.spread.std_and_slope(log_std).1,
                repeats,
            ));
        }
        let moves = &mut self.deviation_slopes;
        moves.clear();
        moves.extend(std_moves.iter().cycle().take(self.deviations.values.len()));
        if self.spread.is_state_dependent() {
            // No gradient goes through the latent.
            self.pass.outputs[SOURCE_OF_SPREAD].slopes.clear();
            for (moved, std) in std_moves.iter_mut().zip(&self.spread.std) {
                *moved *= std;
            }
            let squares = Left::new(&self.deviations.squares, self.pass.rows, self.spread.latent);
            self.cpu
                .multiply(squares, std_moves, self.spread.actions, Start::Zero, moves);
            for (moved, deviation) in moves.iter_mut().zip(&self.deviations.values) {
                *moved /= deviation;
            }
        }
        Ok(())
    }
}
