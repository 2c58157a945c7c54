//! Whether a replay buffer holds the last steps of an agent.

use super::evidence::{Evidence, Observations};
use super::{ReplayBuffer, Space, Tensor, Transitions};

/// What an archive shows of a replay buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BufferFit {
    Proved,
    Unknown,
    /// It is another agent's, for this reason.
    Disproved(&'static str),
}

impl Evidence {
    /// Under a sparse reward, other agents end in the very same episode. Then only the observations tell them apart.
    pub(crate) fn without_common_episodes(&self) -> Self {
        let mut evidence = self.clone();
        if let Some((last, earlier)) = self.episodes.split_last()
            && earlier.contains(last)
        {
            evidence.episodes.clear();
        }
        evidence
    }

    pub fn buffer_fit(&self, buffer: &ReplayBuffer) -> BufferFit {
        let (Ok(transitions), Ok(space)) = (buffer.transitions(), buffer.observation_space())
        else {
            return BufferFit::Unknown;
        };
        if self
            .space
            .as_ref()
            .is_some_and(|own| own.flat_len() != space.flat_len())
        {
            return BufferFit::Disproved("it is for other observations");
        }
        let Some(original) = self.original.as_ref().filter(|_| transitions.rows() > 0) else {
            return BufferFit::Unknown;
        };
        let capacity = transitions.capacity();
        let steps = (self.num_timesteps / self.n_envs) as usize;
        let newest = (transitions.position + capacity - 1) % capacity;
        // The buffer may have been saved later, and a callback saves before the step is stored.
        let by_count = [1, 2].map(|back| steps.saturating_sub(back) % capacity);
        let holds = |row| {
            row < transitions.rows()
                && (self.is_last_step(&transitions, space, original, row) == Some(true)
                    || self
                        .episodes
                        .last()
                        .and_then(|&last| ends_episode(&transitions, row, last))
                        == Some(true))
        };
        if holds(newest) || by_count.into_iter().any(holds) {
            return BufferFit::Proved;
        }

        // A buffer from before the agent's last step cannot hold it.
        let covers_last_step = if transitions.is_full {
            by_count.contains(&newest)
        } else {
            transitions.position + 1 >= steps
        };
        // A reset hides the last observation, and without a Monitor there are no episodes either.
        let is_hidden = self.episodes.is_empty()
            && [newest, by_count[0]]
                .into_iter()
                .any(|row| is_done(&transitions, row, 0) == Some(true));
        if covers_last_step && !is_hidden && steps > 0 {
            BufferFit::Disproved("it does not hold the agent's last observation")
        } else if self.lacks_last_episode_of(&transitions) == Some(true) {
            BufferFit::Disproved("its last episode is not one of the agent's")
        } else {
            BufferFit::Unknown
        }
    }

    /// `_last_original_obs` is the row's next observation under `VecNormalize`. Without that it is
    /// the row's observation.
    fn is_last_step(
        &self,
        transitions: &Transitions,
        space: &Space,
        original: &Observations,
        row: usize,
    ) -> Option<bool> {
        let (next, next_row) = if transitions.next_observations.is_empty() {
            (
                &transitions.observations,
                (row + 1) % transitions.capacity(),
            )
        } else {
            (&transitions.next_observations, row)
        };
        let envs = transitions.n_envs();
        let matches = |arrays: &[Tensor], row, saved: &Observations, env| {
            let mut is_equal = true;
            for ((key, _), array) in space.parts().into_iter().zip(arrays) {
                let (stored, saved) = (array.row(row).ok()?, saved.part(key)?.row(env).ok()?);
                let stored = stored.chunks((stored.len() / envs).max(1)).nth(env)?;
                is_equal &= stored.len() == saved.len()
                    && stored.iter().zip(saved).all(|(&a, b)| a as f32 == b as f32);
            }
            Some(is_equal)
        };
        let mut has_compared = false;
        for env in 0..envs {
            let is_before = matches(&transitions.observations, row, original, env)?;
            if is_done(transitions, row, env)? {
                has_compared |= is_before;
                continue;
            }
            let is_raw_step = is_before
                && self
                    .last
                    .as_ref()
                    .is_none_or(|last| matches(next, next_row, last, env) == Some(true));
            if !is_raw_step && !matches(next, next_row, original, env)? {
                return Some(false);
            }
            has_compared = true;
        }
        Some(has_compared)
    }

    /// Whether `ep_info_buffer` reaches back to the last episode of an older buffer, and lacks it.
    fn lacks_last_episode_of(&self, transitions: &Transitions) -> Option<bool> {
        let envs = transitions.n_envs();
        let ends = |&row: &usize| (0..envs).any(|env| is_done(transitions, row, env) == Some(true));
        let row = (0..transitions.position)
            .rfind(ends)
            .filter(|_| !transitions.is_full)?;
        let reach: f64 = self.episodes.iter().map(|&(_, length)| length as f64).sum();
        let reaches_it = reach > self.num_timesteps - (row * envs) as f64;
        let is_one = |&episode| ends_episode(transitions, row, episode) == Some(true);
        Some(reaches_it && !self.episodes.is_empty() && !self.episodes.iter().any(is_one))
    }
}

/// Whether the row ends an episode with this reward and length.
fn ends_episode(
    transitions: &Transitions,
    row: usize,
    (reward, length): (f64, usize),
) -> Option<bool> {
    let envs = transitions.n_envs();
    let env = (0..envs).rfind(|&env| is_done(transitions, row, env) == Some(true))?;
    let capacity = transitions.capacity();
    if length > transitions.rows() {
        return None;
    }
    let earlier = |back: usize| (row + capacity - back) % capacity;
    let (mut total, mut magnitude) = (0.0, 1.0);
    for back in 0..length {
        if back > 0 && is_done(transitions, earlier(back), env)? {
            return Some(false);
        }
        let gained = *transitions.rewards.row(earlier(back)).ok()?.get(env)?;
        total += gained;
        magnitude += gained.abs();
    }
    Some((total - reward).abs() <= 1e-6 * magnitude)
}

fn is_done(transitions: &Transitions, row: usize, env: usize) -> Option<bool> {
    Some(*transitions.dones.row(row).ok()?.get(env)? != 0.0)
}
