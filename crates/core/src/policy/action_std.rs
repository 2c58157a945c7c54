//! The standard deviation of each continuous action.

use ckpt_kernels::{Cpu, Left, Start};

use crate::error::{Error, Result};
use crate::lowering::blueprint::{Blueprint, Exploration, PartId};

/// What gSDE adds to its variance, and SB3 to whatever else might be 0 in a logarithm.
pub const EPSILON: f32 = 1e-6;
/// SAC's limits on what its layer gives.
pub const LOG_STD_RANGE: std::ops::RangeInclusive<f32> = -20.0..=2.0;

/// As [`Exploration`]. A deterministic policy has neither `parameter` nor `part`, and gSDE has both.
#[derive(Clone, Debug, Default)]
pub struct ActionStd {
    /// The name of the log standard deviations.
    pub parameter: Option<String>,
    /// The layer that gives such logarithms, or gSDE's latent.
    pub part: Option<PartId>,
    pub actions: usize,
    /// The width of gSDE's latent.
    pub latent: usize,
    expln: bool,
    pub log_std: Vec<f32>,
    /// What `log_std` stands for: `[actions]`, or `[latent, actions]` for gSDE.
    pub std: Vec<f32>,
    /// Its squares.
    pub variance: Vec<f32>,
}

/// The standard deviations of a batch.
#[derive(Default)]
pub struct StdDevs {
    /// `[rows, actions]`
    pub values: Vec<f32>,
    /// The squares of gSDE's latent.
    pub squares: Vec<f32>,
}

impl ActionStd {
    pub fn new(blueprint: &Blueprint) -> Result<Self> {
        let mut action_std = Self::default();
        let Some(exploration) = &blueprint.actor.exploration else {
            return Ok(action_std);
        };
        if blueprint.is_open {
            return Err(Error::unsupported(
                "the policy explores with layers that only Python can run",
            ));
        }
        action_std.actions = blueprint[blueprint.actor.output].width.unwrap_or(0);
        match exploration {
            Exploration::Fixed { log_std } => action_std.parameter = Some(log_std.clone()),
            Exploration::Predicted { log_std } => action_std.part = Some(*log_std),
            Exploration::StateDependent {
                latent,
                log_std,
                expln,
            } => {
                action_std.parameter = Some(log_std.clone());
                action_std.part = Some(*latent);
                action_std.latent = blueprint[*latent].width.unwrap_or(0);
                action_std.expln = *expln;
            }
        }
        Ok(action_std)
    }

    #[inline]
    pub fn is_state_dependent(&self) -> bool {
        self.latent > 0
    }

    /// Takes the values of its parameter.
    pub fn set_log_std(&mut self, log_std: &[f32]) {
        if self.log_std == log_std {
            return;
        }
        log_std.clone_into(&mut self.log_std);
        self.std.clear();
        self.variance.clear();
        // Without `full_std` all actions share one column.
        let repeats = self.latent.max(1) * self.actions / log_std.len();
        for &logarithm in log_std {
            let std = self.std_and_derivative(logarithm).0;
            self.std.extend(std::iter::repeat_n(std, repeats));
            self.variance
                .extend(std::iter::repeat_n(std * std, repeats));
        }
    }

    /// The standard deviation for one entry of `log_std`, and its derivative with respect to that entry.
    #[inline]
    pub fn std_and_derivative(&self, log_std: f32) -> (f32, f32) {
        if self.expln && log_std > 0.0 {
            let grown = 1.0 + log_std + EPSILON;
            (grown.ln() + 1.0, 1.0 / grown)
        } else {
            let std = log_std.exp();
            (std, std)
        }
    }

    /// `source` is the result of its part.
    pub fn compute(&self, cpu: &Cpu, source: &[f32], rows: usize, std_devs: &mut StdDevs) {
        let StdDevs { values, squares } = std_devs;
        values.clear();
        if self.is_state_dependent() {
            squares.clear();
            squares.extend(source.iter().map(|latent| latent * latent));
            values.resize(rows * self.actions, 0.0);
            cpu.multiply(
                Left::new(squares, rows, self.latent),
                &self.variance,
                self.actions,
                Start::Zero,
                values,
            );
            for value in values {
                *value = (*value + EPSILON).sqrt();
            }
        } else if self.part.is_some() {
            let (least, most) = LOG_STD_RANGE.into_inner();
            values.extend(
                source
                    .iter()
                    .map(|log_std| log_std.clamp(least, most).exp()),
            );
        } else {
            values.extend(self.std.iter().cycle().take(rows * self.actions));
        }
    }
}
