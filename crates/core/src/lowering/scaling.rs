//! What `VecNormalize` does to an observation before any network sees it.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::model::{Checkpoint, Moments, Statistics};
use crate::{Remedy, message};

/// `clip((x - mean) / std_dev, -bound, bound)` in float64, for one part of a flat observation.
#[derive(Clone, Debug)]
pub struct Scaling {
    pub range: Range<usize>,
    pub mean: Vec<f64>,
    pub std_dev: Vec<f64>,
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
                Error::unsupported(message![
                    error,
                    "; if frames are stacked, normalise each one yourself, and pass ",
                    Remedy::NoStatistics
                ])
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
                std_dev: Vec::new(),
                bounds: statistics.bounds_of(moments)?,
            };
            scaling.follow(moments, statistics.epsilon);
            scalings.push(scaling);
        }
        Ok(scalings)
    }

    #[inline]
    pub fn follow(&mut self, moments: &Moments, epsilon: f64) {
        self.mean.clone_from(&moments.mean);
        self.std_dev.clear();
        self.std_dev
            .extend(moments.var.iter().map(|var| (var + epsilon).sqrt()));
    }

    /// Writes its part of `scaled`. Both are one whole observation.
    pub fn apply<T: Copy + Into<f64>>(&self, raw: &[T], scaled: &mut [f32]) {
        let places = raw[self.range.clone()]
            .iter()
            .zip(&mut scaled[self.range.clone()]);
        for (element, (&raw, scaled)) in places.enumerate() {
            let value = (raw.into() - self.mean[element]) / self.std_dev[element];
            *scaled = value.max(-self.bounds[element]).min(self.bounds[element]) as f32;
        }
    }
}
