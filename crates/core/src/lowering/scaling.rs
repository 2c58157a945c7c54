//! What `VecNormalize` does to an observation before any network sees it.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::model::{Checkpoint, Moments, Space, Statistics};
use crate::{Remedy, message};

/// `clip((x - mean) / std_dev, -bound, bound)` in float64, for one part of a flat observation.
#[derive(Clone, Debug)]
pub struct Scaling {
    pub range: Range<usize>,
    /// More than one if frames were stacked after normalising. The lists below are then for one frame.
    pub frames: usize,
    pub mean: Vec<f64>,
    pub std_dev: Vec<f64>,
    pub bounds: Vec<f64>,
}

impl Scaling {
    /// One for each part that the checkpoint's statistics normalise.
    pub fn of(checkpoint: &Checkpoint) -> Result<Vec<Self>> {
        let Some(statistics) = checkpoint
            .statistics
            .as_ref()
            .filter(|statistics| statistics.norm_obs)
        else {
            return Ok(Vec::new());
        };
        statistics.check()?;
        Self::for_space(statistics, &checkpoint.observation_space)
    }

    /// One for each of the statistics' moments.
    pub fn for_space(statistics: &Statistics, space: &Space) -> Result<Vec<Self>> {
        let ranges = statistics.ranges_in(space).or_else(|error| {
            let stacks = statistics.observations.iter().map(|moments| stack_of(moments, space));
            stacks.collect::<Option<_>>().ok_or_else(|| {
                Error::unsupported(message![error, "; if frames with several axes are stacked, normalise each one yourself, and pass ", Remedy::NoStatistics])
            })
        })?;
        let mut scalings = Vec::new();
        for (moments, range) in statistics.observations.iter().zip(ranges) {
            let mut scaling = Self {
                frames: range.len() / moments.mean.len().max(1),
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

    /// The place of the frame that is `age` steps older than the newest.
    pub fn frame(&self, age: usize) -> Range<usize> {
        let end = self.range.end - age * self.mean.len();
        end - self.mean.len()..end
    }

    /// Writes its part of `scaled`. Both are one whole observation. The oldest frames stand for the time before the
    /// episode as long as they are all zeros, and stay so.
    pub fn apply<T: Copy + Into<f64>>(&self, raw: &[T], scaled: &mut [f32]) {
        let oldest = (1..self.frames).rfind(|&age| {
            raw[self.frame(age)]
                .iter()
                .any(|&number| number.into() != 0.0)
        });
        self.apply_to_newest(1 + oldest.unwrap_or(0), raw, scaled);
    }

    /// Writes only the newest `count` frames.
    pub fn apply_to_newest<T: Copy + Into<f64>>(
        &self,
        count: usize,
        raw: &[T],
        scaled: &mut [f32],
    ) {
        for age in 0..count.min(self.frames) {
            let places = raw[self.frame(age)]
                .iter()
                .zip(&mut scaled[self.frame(age)]);
            for (element, (&raw, scaled)) in places.enumerate() {
                let value = (raw.into() - self.mean[element]) / self.std_dev[element];
                *scaled = value.max(-self.bounds[element]).min(self.bounds[element]) as f32;
            }
        }
    }
}

/// The place of the part of `space` that is a stack of the vectors which `moments` are of.
fn stack_of(moments: &Moments, space: &Space) -> Option<Range<usize>> {
    let mut start = 0;
    for (key, part) in space.parts() {
        if let (&[frame @ (1..)], &[len]) = (&moments.shape[..], part.shape()?)
            && key == moments.key.as_deref()
            && len.is_multiple_of(frame)
        {
            return Some(start..start + len);
        }
        start += part.flat_len()?;
    }
    None
}
