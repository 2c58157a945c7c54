//! What `VecNormalize` does to an observation before any network sees it.

use std::ops::Range;

use crate::base::{Error, Result};
use crate::model::{Checkpoint, Moments, Statistics};

/// `clip((x - mean) / deviation, -bound, bound)` in float64, for one part of a flat observation.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    pub range: Range<usize>,
    pub mean: Vec<f64>,
    pub deviation: Vec<f64>,
    pub bounds: Vec<f64>,
}

impl Scaling {
    /// One for each part that the checkpoint's statistics normalise.
    pub fn of(checkpoint: &Checkpoint) -> Result<Vec<Self>> {
        let statistics = match &checkpoint.statistics {
            Some(statistics) if statistics.norm_obs => statistics,
            _ => return Ok(Vec::new()),
        };
        statistics.check()?;
        let ranges = statistics
            .ranges_in(&checkpoint.observation_space)
            .map_err(|error| {
                Error::unsupported(format!(
                    "{error}; if frames are stacked, normalise each one yourself, and pass \
                 --no-vecnormalize (in Rust, take the `statistics` out)"
                ))
            })?;
        Self::for_ranges(statistics, ranges)
    }

    /// `ranges` has the place of each of the statistics' moments.
    pub fn for_ranges(statistics: &Statistics, ranges: Vec<Range<usize>>) -> Result<Vec<Self>> {
        let mut scalings = Vec::new();
        for (moments, range) in statistics.observations.iter().zip(ranges) {
            let mut scaling = Self {
                range,
                mean: Vec::new(),
                deviation: Vec::new(),
                bounds: statistics.bounds_of(moments)?,
            };
            scaling.follow(moments, statistics.epsilon);
            scalings.push(scaling);
        }
        Ok(scalings)
    }

    pub fn follow(&mut self, moments: &Moments, epsilon: f64) {
        self.mean.clone_from(&moments.mean);
        self.deviation.clear();
        self.deviation
            .extend(moments.var.iter().map(|var| (var + epsilon).sqrt()));
    }

    /// Writes its part of `scaled`. Both are one whole observation.
    pub fn apply<T: Copy + Into<f64>>(&self, raw: &[T], scaled: &mut [f32]) {
        let places = raw[self.range.clone()]
            .iter()
            .zip(&mut scaled[self.range.clone()]);
        for (element, (&raw, scaled)) in places.enumerate() {
            let value = (raw.into() - self.mean[element]) / self.deviation[element];
            *scaled = value.max(-self.bounds[element]).min(self.bounds[element]) as f32;
        }
    }
}
