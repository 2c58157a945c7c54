//! What an archive proves about the `VecNormalize` statistics and the replay buffer that go with it.
//!
//! SB3 saves neither in the archive, but it does save the last observations:
//!
//! | | `_last_original_obs` | `_last_obs` |
//! |---|---|---|
//! | on-policy | `None` | the current observation |
//! | on-policy, `VecNormalize` | the raw one of the last reset | the current one, normalised |
//! | off-policy | the previous observation | the current one |
//! | off-policy, `VecNormalize` | the current one, raw | the same, normalised |

use super::Normalized;
use super::{Algorithm, Checkpoint, Map, Moments, Space, Statistics, Tensor, Value, keys};

/// The error of float32 observations is far below this, in standard deviations.
const EXACT: f64 = 1e-4;
/// Statistics that were saved a few episodes after the model stay within this.
const CLOSE: f64 = 0.02;
/// Statistics from another point of the same run mostly stay within this.
const SAME_RUN: f64 = 0.35;
/// How many times better "the model saw raw observations" must fit, to disprove statistics.
const CLEARLY: f64 = 4.0;

/// How well some statistics explain an archive's last observations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// They give the saved `_last_obs`, with this error.
    Proved(f64),
    /// They nearly give it.
    Close,
    /// They do not give it, but it was clearly normalised with statistics like them.
    OtherStep,
    /// They do not give it, and it is not clearly a raw observation either.
    Distant,
    /// The archive cannot tell.
    Unknown,
    /// They are another agent's, for this reason.
    Disproved(&'static str),
}

/// One array for each entry of a `Dict`, with the environments along the first axis.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Observations(pub Vec<(Option<String>, Tensor)>);

impl Observations {
    fn of(value: Option<&Value>) -> Option<Self> {
        let array = |value: &Value| match value {
            Value::Array(array) if array.len() > 0 => Some(array.clone()),
            _ => None,
        };
        let parts = match value? {
            Value::Dict(entries) => entries
                .iter()
                .map(|(key, part)| Some((Some(key.as_str()?.to_owned()), array(part)?)))
                .collect::<Option<_>>()?,
            single => vec![(None, array(single)?)],
        };
        Some(Self(parts))
    }

    pub fn part(&self, key: Option<&str>) -> Option<&Tensor> {
        let mut parts = self.0.iter();
        parts.find_map(|(name, array)| (name.as_deref() == key).then_some(array))
    }

    fn numbers(&self, key: Option<&str>) -> Option<Vec<f64>> {
        self.part(key)?.to_f64().ok()
    }
}

/// The attributes of a model that bear on its sidecar files.
#[derive(Clone, Debug)]
pub struct Evidence {
    algorithm: Algorithm,
    /// When `learn` was called.
    start_time: Option<f64>,
    pub(super) space: Option<Space>,
    pub(super) last: Option<Observations>,
    pub(super) original: Option<Observations>,
    /// Whether the key is there, which it is from SB3 0.8 on unless it was excluded.
    saves_original: bool,
    pub(super) num_timesteps: f64,
    pub(super) n_envs: f64,
    /// Whether the model was saved after a rollout, and not by a callback in the middle of one.
    is_between_rollouts: bool,
    /// The reward and the length of each episode in `ep_info_buffer`.
    pub(super) episodes: Vec<(f64, usize)>,
}

impl Checkpoint {
    #[doc(hidden)]
    pub fn evidence(&self) -> Evidence {
        Evidence::new(self.algorithm, &self.data())
    }
}

impl Evidence {
    pub fn new(algorithm: Algorithm, data: &Map<Value>) -> Self {
        let number = |key| data.get(key).and_then(Value::as_f64);
        let num_timesteps = number("num_timesteps").unwrap_or(0.0);
        let remaining = number("_total_timesteps").map(|total| 1.0 - num_timesteps / total);
        let episodes = data.get(keys::EP_INFO_BUFFER.name);
        let episodes = episodes.and_then(Value::as_items).unwrap_or_default();
        Self {
            algorithm,
            start_time: number("start_time"),
            space: match data.get("observation_space") {
                Some(Value::Space(space)) => Some(Space::clone(space)),
                _ => None,
            },
            last: Observations::of(data.get(keys::LAST_OBS.name)),
            original: Observations::of(data.get(keys::LAST_ORIGINAL_OBS.name)),
            saves_original: data.contains(keys::LAST_ORIGINAL_OBS.name),
            num_timesteps,
            n_envs: number(keys::N_ENVS.name).unwrap_or(1.0),
            is_between_rollouts: algorithm.family().is_on_policy()
                && remaining.is_some_and(|remaining| remaining < 1.0)
                && remaining == number("_current_progress_remaining"),
            episodes: episodes
                .iter()
                .filter_map(|info| Some((info.get("r")?.as_f64()?, info.get("l")?.as_usize()?)))
                .collect(),
        }
    }

    pub fn is_off_policy(&self) -> bool {
        self.algorithm.has_replay_buffer()
    }

    /// Whether one agent could have been saved as both.
    pub fn has_algorithm_of(&self, other: &Self) -> bool {
        self.algorithm == other.algorithm
    }

    /// Whether `statistics` are those of `other` and not of this model, which does not prove them.
    pub fn yields_to(&self, other: &Self, statistics: &Statistics) -> bool {
        let fit = other.fit(statistics);
        let is_proved = matches!(fit, Fit::Proved(_));
        if self.is_off_policy() {
            // The same algorithm may be this agent after another `learn`, which shows a need.
            let is_needed = fit == Fit::Unknown
                && other.shows() == Some(Normalized::Observations)
                && other.surplus_steps(statistics).is_none();
            return !self.has_algorithm_of(other) && (is_proved || is_needed);
        }
        let is_other_run =
            matches!((self.start_time, other.start_time), (Some(a), Some(b)) if a != b);
        is_proved && (is_other_run || !self.has_algorithm_of(other))
    }

    pub fn n_envs(&self) -> f64 {
        self.n_envs
    }

    pub fn num_timesteps(&self) -> u64 {
        self.num_timesteps as u64
    }

    /// What the last observations alone show, if anything.
    pub fn shows(&self) -> Option<Normalized> {
        if self.is_off_policy() {
            return self.left_its_space().then_some(Normalized::Observations);
        }
        if self.original.is_some() {
            return Some(Normalized::Observations);
        }
        // Only `learn` sets it.
        (self.saves_original && self.num_timesteps > 0.0).then_some(Normalized::Nothing)
    }

    /// Whether the policy is known to have seen observations as the environment gave them.
    pub fn shows_raw_observations(&self) -> bool {
        let is_unchanged =
            self.is_off_policy() && self.last.is_some() && self.last == self.original;
        is_unchanged || self.shows() == Some(Normalized::Nothing)
    }

    /// Whether `_last_obs` cannot be the raw observation after `_last_original_obs`: it has another
    /// dtype, or has leapt out of the bounds.
    fn left_its_space(&self) -> bool {
        let (Some(last), Some(original), Some(space)) = (&self.last, &self.original, &self.space)
        else {
            return false;
        };
        space.parts().into_iter().any(|(key, part)| {
            let (Some(last), Some(original)) = (last.part(key), original.part(key)) else {
                return false;
            };
            let is_retyped = last.dtype() != original.dtype()
                && original.dtype() == part.dtype()
                && matches!(part, Space::Box { .. });
            is_retyped
                || excess(original, part) == Some(0.0)
                    && excess(last, part).is_some_and(|excess| excess > 0.05)
        })
    }

    /// The fit of any statistics, before they are read.
    pub fn fit_of_unread(&self) -> Fit {
        match self.shows() {
            Some(Normalized::Nothing) => {
                Fit::Disproved("the model was trained without VecNormalize")
            }
            _ => Fit::Unknown,
        }
    }

    pub fn fit(&self, statistics: &Statistics) -> Fit {
        if let disproved @ Fit::Disproved(_) = self.fit_of_unread() {
            return disproved;
        }
        if let Some(space) = &self.space
            && statistics.check_against(space).is_err()
        {
            return Fit::Disproved("they are for other observations");
        }
        let newest = Observations::of(statistics.attributes.get("old_obs"));
        if !statistics.norm_obs {
            return self.fit_of_reward_statistics(statistics, newest.as_ref());
        }
        let Some(last) = &self.last else {
            // SB3's `load` clears `_last_obs`.
            let is_same_step = self.is_off_policy() && newest.is_some() && newest == self.original;
            return if is_same_step {
                Fit::Proved(EXACT)
            } else {
                Fit::Unknown
            };
        };

        let error_from = |raw: Option<&Observations>, undone: Option<&Observations>| {
            Errors::of(statistics, raw?, last, undone)
        };
        let from_original = error_from(self.original.as_ref(), None);
        let from_newest = error_from(newest.as_ref(), None);
        // A callback saves after the wrapper has counted a step that the model has not stored.
        let before_step = error_from(self.original.as_ref(), newest.as_ref());
        let errors = [from_original, from_newest, before_step]
            .into_iter()
            .flatten();
        let error = errors
            .map(|errors| errors.normalized)
            .fold(f64::INFINITY, f64::min);

        if self.shows_raw_observations() {
            return if error <= EXACT {
                Fit::Unknown
            } else {
                Fit::Disproved("the model saw raw observations")
            };
        }
        if error <= EXACT {
            return Fit::Proved(error);
        }
        const WRONG: Fit = Fit::Disproved("they do not give the model's last observation");
        match from_original {
            // A subclass may normalise in its own way.
            _ if statistics.class.is_some() => Fit::Unknown,
            Some(errors) if self.is_off_policy() => match errors {
                _ if error <= CLOSE => Fit::Close,
                Errors { raw, .. } if CLEARLY * raw <= error => WRONG,
                Errors { raw, .. } if raw <= error => Fit::Distant,
                Errors { raw, .. } if error < SAME_RUN || raw > 5.0 * error => Fit::OtherStep,
                _ => Fit::Distant,
            },
            _ if from_newest.is_some() && self.is_same_step(statistics) => WRONG,
            _ => Fit::Unknown,
        }
    }

    /// With `norm_obs=False` the wrapper passes observations on as they are.
    fn fit_of_reward_statistics(
        &self,
        statistics: &Statistics,
        newest: Option<&Observations>,
    ) -> Fit {
        if newest.is_some() && newest == self.last.as_ref() {
            return Fit::Proved(0.0);
        }
        if !self.is_off_policy() || self.last.is_none() || self.original.is_none() {
            return Fit::Unknown;
        }
        match (
            self.shows_raw_observations(),
            self.surplus_steps(statistics),
        ) {
            (false, _) => {
                Fit::Disproved("the model's last observations are not those of norm_obs=False")
            }
            (true, None) => Fit::Close,
            (true, Some(_)) => Fit::Unknown,
        }
    }

    /// Whether the wrapper has counted the model's steps and one reset, and nothing else. Its
    /// `old_obs` is then the model's last observation, if it is the model's wrapper.
    fn is_same_step(&self, statistics: &Statistics) -> bool {
        let surplus = statistics.steps_seen() - self.num_timesteps;
        self.is_between_rollouts
            && statistics.training
            && (0.0..self.n_envs + 0.5).contains(&surplus)
    }

    /// How many more steps than the model the statistics have seen, unless that is about none.
    /// `VecNormalize` counts each step that the model does, and a few resets besides.
    pub fn surplus_steps(&self, statistics: &Statistics) -> Option<f64> {
        let seen = statistics.steps_seen();
        let surplus = seen - self.num_timesteps;
        let resets = 4.0 * self.n_envs;
        let slack = 0.05 * self.num_timesteps + resets;
        // Frozen statistics may be older than the model.
        let is_too_few = surplus < -slack && (statistics.training || seen <= resets);
        (is_too_few || surplus > slack).then_some(surplus)
    }
}

/// How far any element lies outside a `Box`, as a share of its range, or in units if that is open.
fn excess(observations: &Tensor, space: &Space) -> Option<f64> {
    let Space::Box { low, high } = space else {
        return None;
    };
    if observations.shape().get(1..) != Some(low.shape()) || space.is_image() {
        return None;
    }
    let bounds = low.to_f64().ok()?.into_iter().zip(high.to_f64().ok()?);
    let values = observations.to_f64().ok()?.into_iter();
    let excesses = values.zip(bounds.cycle()).map(|(value, (low, high))| {
        let range = Some(high - low).filter(|range| (1e-30..1e30).contains(range));
        (low - value).max(value - high) / range.unwrap_or(1.0)
    });
    Some(excesses.fold(0.0, f64::max))
}

/// The root mean square distance of `_last_obs` from an observation, in standard deviations.
#[derive(Clone, Copy)]
struct Errors {
    /// If `_last_obs` is that observation after normalising.
    normalized: f64,
    /// If `_last_obs` is a raw observation near it.
    raw: f64,
}

impl Errors {
    /// The statistics are taken as they were before they counted the batch `undone`.
    fn of(
        statistics: &Statistics,
        raw: &Observations,
        last: &Observations,
        undone: Option<&Observations>,
    ) -> Option<Self> {
        let (mut normalized_squares, mut raw_squares, mut count) = (0.0, 0.0, 0.0);
        for moments in &statistics.observations {
            let key = moments.key.as_deref();
            let moments = match undone {
                Some(batch) => &without_batch(moments, &batch.numbers(key)?)?,
                None => moments,
            };
            let bounds = statistics.broadcast_bounds(moments).ok()?;
            let width = Some(moments.mean.len()).filter(|&width| width > 0)?;
            let last_shape = last.part(key)?.shape();
            let (raw, last) = (raw.numbers(key)?, last.numbers(key)?);
            let envs = *last_shape.first()?;
            // `VecFrameStack` puts the newest frame of a vector last.
            let is_comparable =
                last_shape[1..] == moments.shape || last_shape.len() == 2 && last_shape[1] > width;
            if raw.len() != envs * width || !is_comparable {
                return None;
            }
            for (raw, last) in raw.chunks(width).zip(last.chunks(last.len() / envs)) {
                for (element, (raw, last)) in
                    raw.iter().zip(&last[last.len() - width..]).enumerate()
                {
                    let std = (moments.var[element] + statistics.epsilon).sqrt();
                    let bound = bounds[element];
                    let normalized = ((raw - moments.mean[element]) / std).max(-bound).min(bound);
                    normalized_squares += (normalized - last).powi(2);
                    raw_squares += ((raw - last) / std).powi(2);
                    count += 1.0;
                }
            }
        }
        (count > 0.0).then(|| Self {
            normalized: f64::sqrt(normalized_squares / count),
            raw: f64::sqrt(raw_squares / count),
        })
    }
}

/// The inverse of `RunningMeanStd.update(batch)`.
fn without_batch(moments: &Moments, batch: &[f64]) -> Option<Moments> {
    let width = moments.mean.len();
    let rows = batch.len().checked_div(width)? as f64;
    let mut earlier = moments.clone();
    earlier.count -= rows;
    for element in 0..width {
        let column = || batch.iter().skip(element).step_by(width);
        let batch_mean = column().sum::<f64>() / rows;
        let batch_squares: f64 = column().map(|value| (value - batch_mean).powi(2)).sum();
        let mean = (moments.mean[element] * moments.count - batch_mean * rows) / earlier.count;
        let between = (batch_mean - mean).powi(2) * earlier.count * rows / moments.count;
        let squares = moments.var[element] * moments.count - batch_squares - between;
        earlier.mean[element] = mean;
        earlier.var[element] = squares.max(0.0) / earlier.count;
    }
    (earlier.count > 0.0).then_some(earlier)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(values: &[f32]) -> Value {
        Value::Array(Tensor::from_f32(&[1, values.len()], values).unwrap())
    }

    fn space() -> Space {
        Space::vector(&[-10.0; 2], &[10.0; 2]).unwrap()
    }

    fn sac(original: &[f32], last: &[f32]) -> Evidence {
        let data = Map::from_iter([
            ("observation_space", space().into()),
            ("num_timesteps", 3_usize.into()),
            ("_last_original_obs", array(original)),
            ("_last_obs", array(last)),
        ]);
        Evidence::new(Algorithm::Sac, &data)
    }

    fn statistics(mean: [f64; 2], var: [f64; 2], count: f64) -> Statistics {
        let mut statistics = Statistics::new(space(), Space::discrete(2)).unwrap();
        let moments = &mut statistics.observations[0];
        (moments.mean, moments.var, moments.count) = (mean.into(), var.into(), count);
        statistics
    }

    #[test]
    fn statistics_are_graded_by_the_last_observation() {
        let evidence = sac(&[5.0, 8.0], &[1.0, -1.0]);
        let fit = |mean| evidence.fit(&statistics([mean, 9.0], [4.0, 1.0], 3.0));
        assert!(matches!(fit(3.0), Fit::Proved(_)));
        assert_eq!(fit(3.01), Fit::Close);
        assert_eq!(fit(3.5), Fit::OtherStep);
        assert_eq!(fit(-3.0), Fit::Distant);
    }

    #[test]
    fn consecutive_raw_observations_disprove_statistics() {
        let fit = sac(&[5.0, 8.0], &[5.1, 8.1]).fit(&statistics([3.0, 9.0], [4.0, 1.0], 3.0));
        assert!(matches!(fit, Fit::Disproved(_)));
    }

    #[test]
    fn statistics_that_a_callback_saved_one_step_later_are_proved() {
        // Mean [3, 9] and variance [4, 1] of three samples, merged with [7, 5].
        let mut later = statistics([4.0, 8.0], [6.0, 3.75], 4.0);
        later.attributes.insert("old_obs", array(&[7.0, 5.0]));
        let fit = sac(&[5.0, 8.0], &[1.0, -1.0]).fit(&later);
        assert!(matches!(fit, Fit::Proved(_)), "{fit:?}");
    }

    #[test]
    fn a_leap_out_of_the_bounds_shows_normalising() {
        assert_eq!(sac(&[5.0, 8.0], &[5.0, 10.2]).shows(), None);
        assert_eq!(sac(&[5.0, 11.0], &[5.0, 14.0]).shows(), None);
        assert_eq!(
            sac(&[5.0, 8.0], &[5.0, 14.0]).shows(),
            Some(Normalized::Observations)
        );
    }
}
