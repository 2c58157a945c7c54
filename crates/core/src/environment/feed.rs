//! The wrappers that are deployed with an agent: a time feature, and then stacked frames.

use super::Environment;
use crate::error::{Error, Result};
use crate::model::{Checkpoint, Space};
use crate::{Remedy, message};

/// Turns one raw frame at a time into what the agent sees. Its history is the episode's steps so far, and then the last observation.
#[derive(Clone, Debug)]
pub struct Feed {
    pub frames: usize,
    /// The steps over which the time feature falls from 1 to 0.
    pub time_limit: f64,
    pub parts: Vec<FeedPart>,
    /// The numbers in a raw frame, and in an observation.
    pub frame_len: usize,
    pub len: usize,
}

/// One part of the observation, which has the axes row, frame and column.
#[derive(Clone, Debug)]
pub struct FeedPart {
    pub offset: usize,
    pub rows: usize,
    pub columns: usize,
    /// Whether the last column is the time feature.
    pub is_timed: bool,
    /// Where it begins in a raw frame, and its shape there.
    pub frame_offset: usize,
    pub frame_shape: Vec<usize>,
}

impl Feed {
    /// `None` if the agent's environment has neither wrapper.
    pub fn of(checkpoint: &Checkpoint) -> Result<Option<Self>> {
        let Some(environment) = &checkpoint.environment else {
            return Ok(None);
        };
        let time_limit = time_limit(environment)?;
        if time_limit.is_none() && environment.frames() == 1 {
            return Ok(None);
        }
        Self::new(
            &checkpoint.observation_space,
            environment.frames(),
            time_limit,
        )
        .map(Some)
    }

    pub(crate) fn new(space: &Space, frames: usize, time_limit: Option<f64>) -> Result<Self> {
        let mut feed = Self {
            frames,
            time_limit: time_limit.unwrap_or(f64::INFINITY),
            parts: Vec::new(),
            frame_len: 0,
            len: 0,
        };
        for (key, part) in space.parts() {
            let mut shape = part.shape().unwrap_or_default().to_vec();
            // `VecFrameStack` stacks an image's channels, and any other Box along its last axis.
            let axis = if part.is_image() {
                0
            } else {
                shape.len().saturating_sub(1)
            };
            let is_stack = matches!(part, Space::Box { .. })
                && shape
                    .get(axis)
                    .is_some_and(|size| *size > 0 && size.is_multiple_of(frames));
            let is_timed = time_limit.is_some() && key.is_none_or(|key| key == "observation");
            if frames > 1 && !is_stack {
                return Err(Error::invalid(format!(
                    "the agent sees {part}, which cannot be {frames} stacked frames"
                )));
            } else if is_timed && !(is_stack && shape.len() == 1 && shape[0] > frames) {
                return Err(Error::invalid(format!(
                    "the agent sees {part}, which cannot end in a time feature"
                )));
            }
            let len = part.flat_len().unwrap_or(0);
            let rows = shape[..axis].iter().product::<usize>().max(1);
            if let Some(size) = shape.get_mut(axis) {
                *size = *size / frames - usize::from(is_timed);
            }
            let frame_len: usize = shape.iter().product();
            feed.parts.push(FeedPart {
                offset: feed.len,
                rows,
                columns: len / rows / frames,
                is_timed,
                frame_offset: feed.frame_len,
                frame_shape: shape,
            });
            feed.len += len;
            feed.frame_len += frame_len;
        }
        if feed.frame_len == feed.len {
            return Err(Error::invalid(format!(
                "the agent sees {space}, which has no place for a time feature"
            )));
        }
        Ok(feed)
    }

    /// The history after `frame`. An empty one starts an episode.
    pub fn advance<T: Copy + Into<f64>>(&self, history: &[f64], frame: &[T]) -> Vec<f64> {
        let steps = history.first().copied().unwrap_or(0.0);
        let mut next = vec![steps + 1.0];
        let mut frame = frame.iter().map(|&number| number.into());
        for part in &self.parts {
            for _ in 0..part.rows {
                let older = next.len() + part.columns..next.len() + self.frames * part.columns;
                match history.get(older.clone()) {
                    Some(older) => next.extend(older),
                    None => next.resize(next.len() + older.len(), 0.0),
                }
                next.extend(
                    frame
                        .by_ref()
                        .take(part.columns - usize::from(part.is_timed)),
                );
                next.extend(part.is_timed.then(|| 1.0 - steps / self.time_limit));
            }
        }
        next
    }

    /// The raw frame that an observation ends in.
    pub fn newest(&self, observation: &[f64]) -> Vec<f64> {
        let mut frame = Vec::new();
        for part in &self.parts {
            for row in 1..=part.rows {
                let end = part.offset + row * self.frames * part.columns;
                frame.extend(&observation[end - part.columns..end - usize::from(part.is_timed)]);
            }
        }
        frame
    }
}

/// That of a time feature which no other wrapper follows.
fn time_limit(environment: &Environment) -> Result<Option<f64>> {
    let last = environment.wrappers.last();
    let Some(wrapper) =
        last.filter(|last| last.name == "TimeFeatureWrapper" && !environment.joins_goal)
    else {
        return Ok(None);
    };
    if wrapper
        .arguments
        .get("test_mode")
        .is_some_and(|mode| *mode == true)
    {
        return Ok(Some(f64::INFINITY));
    }
    match environment.episode_steps() {
        Some(steps @ 1..) => Ok(Some(steps as f64)),
        _ => Err(Error::invalid(message![
            "the time feature counts down from the environment's max_episode_steps, which is not on record; pass ",
            Remedy::TimeLimit
        ])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_move_to_the_front_with_their_time() {
        let feed = Feed::new(&Space::vector(&[0.0; 6], &[9.0; 6]).unwrap(), 2, Some(4.0)).unwrap();
        let first = feed.advance(&[], &[1.0, 2.0]);
        assert_eq!(first, [1.0, 0.0, 0.0, 0.0, 1.0, 2.0, 1.0]);
        let second = feed.advance(&first, &[3.0, 4.0]);
        assert_eq!(second, [2.0, 1.0, 2.0, 1.0, 3.0, 4.0, 0.75]);
        assert_eq!(feed.newest(&second[1..]), [3.0, 4.0]);
    }
}
