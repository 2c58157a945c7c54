//! The statistics of SB3's `VecNormalize`.

use std::ops::Range;

use super::{ClassName, Map, Space, Tensor, Value};
use crate::error::{Error, Result};

/// A running mean and variance for each element.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moments {
    /// The entry of a `Dict` observation that these describe.
    pub key: Option<String>,
    /// The shape that `mean` and `var` have in Python.
    pub shape: Vec<usize>,
    /// In row-major order.
    pub mean: Vec<f64>,
    /// In row-major order.
    pub var: Vec<f64>,
    /// How many samples were seen, plus SB3's initial 1e-4.
    pub count: f64,
}

/// What `VecNormalize` has learned, and its settings. The fields have SB3's meaning.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// The space that was normalised. It differs from the model's if frames were stacked
    /// afterwards.
    pub observation_space: Space,
    /// The environment's action space.
    pub action_space: Space,
    /// One entry for a `Box`, or one for each normalised key of a `Dict`.
    pub observations: Vec<Moments>,
    /// Of the discounted return.
    pub returns: Moments,
    /// Whether observations are normalised.
    pub norm_obs: bool,
    /// Whether rewards are normalised.
    pub norm_reward: bool,
    /// Whether the statistics are still updated.
    pub training: bool,
    /// The bound on a normalised observation. If each element has its own, this is the greatest of
    /// them.
    pub clip_obs: f64,
    /// The array that Python holds as `clip_obs`, if it holds one. [`bounds_of`](Self::bounds_of)
    /// applies either.
    pub clip_obs_by_element: Option<Tensor>,
    /// The bound on a normalised reward.
    pub clip_reward: f64,
    /// The discount of the return.
    pub gamma: f64,
    /// Added to each variance.
    pub epsilon: f64,
    /// The wrapper's other attributes, such as `old_obs`.
    pub attributes: Map<Value>,
    /// The user's own subclass of `VecNormalize`, if one saved them.
    pub class: Option<ClassName>,
}

/// What `VecNormalize` normalised in training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Normalized {
    /// There was no such wrapper.
    Nothing,
    /// Only rewards, so the agent acts without the statistics.
    Rewards,
    /// Observations, for all that is known.
    Observations,
}

/// How the search for an agent's statistics ended.
#[derive(Clone, Debug, Default)]
pub enum Lookup {
    /// They were found, or none are needed.
    #[default]
    Done,
    /// They are needed and missing. This is the refusal, with the candidates.
    Failed(Error),
    /// The caller asked for no statistics.
    Declined,
}

/// What HER before SB3 1.1 joined, in this order, into the model's one observation.
const HER_KEYS: [&str; 2] = ["observation", "desired_goal"];

impl Moments {
    /// What SB3 starts with: a mean of 0 and a variance of 1, after next to no samples.
    ///
    /// # Errors
    /// If the shape is too large for any array.
    pub fn new(key: Option<&str>, shape: &[usize]) -> Result<Self> {
        let len = super::tensor::element_count(shape)?;
        Ok(Self {
            key: key.map(str::to_owned),
            shape: shape.to_vec(),
            mean: vec![0.0; len],
            var: vec![1.0; len],
            count: 1e-4,
        })
    }
}

impl Statistics {
    /// Those of a new `VecNormalize` with SB3's defaults, which normalises the rewards and each
    /// `Box` of the observation.
    ///
    /// ```
    /// # use ckpt_core as ckpt_migrate;
    /// # std::env::set_current_dir("../..").unwrap();
    /// use ckpt_migrate::{Space, Statistics};
    ///
    /// let observations = Space::vector(&[-1.0; 2], &[1.0; 2])?;
    /// let mut statistics = Statistics::new(observations, Space::discrete(3))?;
    /// statistics.observations[0].mean = vec![0.25, -0.5];
    /// # Ok::<(), ckpt_migrate::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a space is not valid.
    pub fn new(observation_space: Space, action_space: Space) -> Result<Self> {
        let mut observations = Vec::new();
        for (key, part) in observation_space.parts() {
            if let Space::Box { low, .. } = part {
                observations.push(Moments::new(key, low.shape())?);
            }
        }
        let statistics = Self {
            observation_space,
            action_space,
            norm_obs: !observations.is_empty(),
            observations,
            returns: Moments::new(None, &[])?,
            norm_reward: true,
            training: true,
            clip_obs: 10.0,
            clip_obs_by_element: None,
            clip_reward: 10.0,
            gamma: 0.99,
            epsilon: 1e-8,
            // SB3 reads these before it has set them.
            attributes: Map::from_iter([
                ("render_mode", Value::None),
                ("old_obs", Value::None),
                ("old_reward", Value::None),
            ]),
            class: None,
        };
        statistics.check()?;
        Ok(statistics)
    }

    /// For each of [`observations`](Self::observations), the part of a flat observation of `space`
    /// that it normalises. A range is empty if the model does not see that part.
    ///
    /// # Errors
    /// If the statistics have another shape than `space`, as when frames were stacked after
    /// normalising.
    pub fn ranges_in(&self, space: &Space) -> Result<Vec<Range<usize>>> {
        let by_key = |key| {
            self.observations
                .iter()
                .find(|moments| moments.key.as_deref() == Some(key))
        };
        let joined: Option<Vec<_>> = HER_KEYS
            .into_iter()
            .map(|key| Some((Some(key), by_key(key)?.shape.as_slice())))
            .collect();
        let joined = joined.filter(|_| matches!(space, Space::Box { .. }));
        let own = || {
            space
                .parts()
                .into_iter()
                .map(|(key, part)| (key, part.shape().unwrap_or_default()))
                .collect()
        };
        let mut ranges = vec![None; self.observations.len()];
        let mut start = 0;
        for (key, shape) in joined.clone().unwrap_or_else(own) {
            let end = start + shape.iter().product::<usize>();
            if let Some(position) = self
                .observations
                .iter()
                .position(|moments| moments.key.as_deref() == key && moments.shape == shape)
            {
                ranges[position] = Some(start..end);
            }
            start = end;
        }
        let ranges: Option<Vec<_>> = ranges
            .into_iter()
            .map(|range| range.or(joined.is_some().then_some(0..0)))
            .collect();
        match ranges {
            Some(ranges) if Some(start) == space.flat_len() => Ok(ranges),
            _ => Err(self.mismatch(space)),
        }
    }

    /// The bound on each element that `moments` normalises.
    ///
    /// # Errors
    /// If a subclass does the normalising, which only Python can run, or an array of bounds has
    /// another shape.
    pub fn bounds_of(&self, moments: &Moments) -> Result<Vec<f64>> {
        if let Some(class) = &self.class {
            return Err(Error::unsupported(format!(
                "the statistics are those of {class}, which only Python can run"
            )));
        }
        self.broadcast_bounds(moments)
    }

    pub(super) fn broadcast_bounds(&self, moments: &Moments) -> Result<Vec<f64>> {
        let Some(bounds) = &self.clip_obs_by_element else {
            return Ok(vec![self.clip_obs; moments.mean.len()]);
        };
        let leading_ones = bounds.shape().iter().take_while(|&&size| size == 1).count();
        if bounds.len() == 0 || !moments.shape.ends_with(&bounds.shape()[leading_ones..]) {
            return Err(Error::invalid(format!(
                "clip_obs has the shape {:?}, and the observations {:?}",
                bounds.shape(),
                moments.shape
            )));
        }
        Ok(bounds
            .to_f64()?
            .into_iter()
            .cycle()
            .take(moments.mean.len())
            .collect())
    }

    /// The moments' own shapes are what counts: an edit may have changed the space that is kept
    /// with them.
    fn mismatch(&self, space: &Space) -> Error {
        let shape = |moments: &Moments| match &moments.key {
            Some(key) => format!("{:?} under `{key}`", moments.shape),
            None => format!("{:?}", moments.shape),
        };
        let shapes: Vec<_> = self.observations.iter().map(shape).collect();
        Error::invalid(format!(
            "the statistics are for observations of shape {}, and the model sees {space}",
            shapes.join(" and ")
        ))
    }

    /// Proves that they can belong to a model that sees `space`, perhaps transposed or with frames
    /// stacked.
    pub(crate) fn check_against(&self, space: &Space) -> Result<()> {
        let is_stacked = |moments: &Moments| {
            let part = space
                .parts()
                .into_iter()
                .find(|(key, _)| *key == moments.key.as_deref());
            part.and_then(|(_, part)| part.flat_len())
                .is_some_and(|len| len.is_multiple_of(moments.mean.len()))
        };
        if !self.norm_obs || self.observations.iter().all(is_stacked) {
            Ok(())
        } else {
            self.ranges_in(space).map(drop)
        }
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        self.observation_space.check(0)?;
        self.action_space.check(0)?;
        for moments in self.observations.iter().chain([&self.returns]) {
            let len = super::tensor::element_count(&moments.shape)?;
            if moments.mean.len() != len || moments.var.len() != len {
                return Err(Error::invalid(format!(
                    "the mean or the variance does not have the shape {:?}",
                    moments.shape
                )));
            }
        }
        if self.clip_obs_by_element.is_some() {
            for moments in &self.observations {
                self.broadcast_bounds(moments).map(drop)?;
            }
        }
        if let Some(class) = self
            .class
            .as_ref()
            .filter(|class| class.is_forbidden() || class.kind().is_some())
        {
            return Err(Error::invalid(format!(
                "{class} is no subclass of VecNormalize"
            )));
        }
        let is_keyed = matches!(self.observation_space, Space::Dict(_));
        let keys_fit = self
            .observations
            .iter()
            .all(|moments| moments.key.is_some() == is_keyed)
            && (is_keyed || self.observations.len() < 2);
        if !keys_fit
            || self.returns.mean.len() != 1
            || self.norm_obs && !is_keyed && self.observations.is_empty()
        {
            return Err(Error::invalid(
                "the moments do not match the space that they are for",
            ));
        }
        Ok(())
    }

    /// Whether both have learned the same, whatever their settings.
    pub(crate) fn has_moments_of(&self, other: &Self) -> bool {
        self.observations == other.observations && self.returns == other.returns
    }

    /// How many observations or rewards it has counted.
    #[doc(hidden)]
    pub fn steps_seen(&self) -> f64 {
        let all = self.observations.iter().chain([&self.returns]);
        all.map(|moments| moments.count).fold(0.0, f64::max)
    }

    #[doc(hidden)]
    pub fn is_finite(&self) -> bool {
        self.observations
            .iter()
            .chain([&self.returns])
            .all(are_finite)
    }
}

fn are_finite(moments: &Moments) -> bool {
    moments
        .mean
        .iter()
        .chain(&moments.var)
        .chain([&moments.count])
        .all(|value| value.is_finite())
}
