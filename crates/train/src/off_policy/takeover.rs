//! From a saved replay buffer to one in use: the checks, and the move into another shape.

use std::io::{self, Write};

use super::column::Column;
use super::her::{HER_CLASS, Hindsight};
use super::replay::{Replay, Rules};
use crate::error::{Error, Result};
use crate::settings::Settings;
use ckpt_core::model::Value;
use ckpt_core::model::tensor::Finiteness;
use ckpt_core::model::{Checkpoint, ReplayBuffer, Space, Tensor, Transitions, keys};

const CLASSES: [&str; 4] = [
    "ReplayBuffer",
    "DictReplayBuffer",
    "NStepReplayBuffer",
    HER_CLASS,
];

/// Fits `buffer` to the agent's `buffer_size` and to this many environments. `notes` gets what that
/// changed.
pub(crate) fn take_over(
    checkpoint: &Checkpoint,
    envs: usize,
    buffer: &ReplayBuffer,
    notes: &mut Vec<String>,
) -> Result<Replay> {
    if buffer.class.is_users() || !CLASSES.contains(&buffer.class.name()) {
        return Err(Error::unsupported(format!(
            "this runtime cannot train with a {}",
            buffer.class.name()
        )));
    }
    if (buffer.class.name() == HER_CLASS) != (checkpoint.buffer_class() == Some(HER_CLASS)) {
        return Err(Error::invalid(
            "only one of the agent and the replay buffer is HER's",
        ));
    }
    let mut old = buffer.transitions()?;
    let order = order_of_parts(&checkpoint.observation_space, buffer.observation_space()?)?;
    for arrays in [&mut old.observations, &mut old.next_observations] {
        *arrays = order
            .iter()
            .filter_map(|&part| arrays.get(part).cloned())
            .collect();
    }
    if !crate::env::has_same_bounds(&checkpoint.action_space, buffer.action_space()?)? {
        return Err(misfit(
            "actions",
            &checkpoint.action_space,
            buffer.action_space()?,
        ));
    }
    let agents = Rules::of_agent(Settings(checkpoint))?;
    let saved_rules = Rules::of_buffer(buffer, agents);
    let rules = saved_rules.with_edits(agents, checkpoint)?;
    for ((name, own), (_, agents)) in rules.named().into_iter().zip(agents.named()) {
        if own != agents {
            notes.push(format!("the replay buffer has {name}={own}, which counts here as in SB3; the agent has {agents}"));
        }
    }

    let mut replay = Replay::with_rules(checkpoint, envs, rules)?;
    let fresh = std::mem::replace(&mut replay.saved, buffer.clone());
    replay.saved.forget_arrays();
    if rules.n_steps != saved_rules.n_steps {
        replay.saved.class = fresh.class;
        replay.saved.attributes.remove(keys::N_STEPS.name);
        replay.saved.attributes.remove(keys::GAMMA.name);
    }
    replay.saved.attributes.extend(fresh.attributes);
    let placing = Placing::new(&old, &replay);
    copy_arrays(&old, &placing, &mut replay)?;
    if saved_rules.handles_timeouts && !rules.handles_timeouts {
        replay.arrays.timeouts.bytes_mut().fill(0);
    }
    match placing {
        Placing::Same { .. } => (replay.position, replay.is_full) = (old.position, old.is_full),
        Placing::Recut(recut) => notes.push(recut.finish(&old, &mut replay)?),
    }
    check_indices(checkpoint, &replay)?;
    if replay.hindsight.is_some() {
        find_episodes(
            checkpoint,
            buffer,
            matches!(placing, Placing::Same { .. }),
            &mut replay,
        )?;
    }
    Ok(replay)
}

/// For HER. As in SB3 the buffer's own settings count, unless the user has edited the agent's.
fn find_episodes(
    checkpoint: &Checkpoint,
    buffer: &ReplayBuffer,
    is_in_place: bool,
    replay: &mut Replay,
) -> Result<()> {
    let (capacity, envs, position) = (replay.capacity, replay.envs, replay.position);
    let is_edited = checkpoint
        .history_of("set")
        .chain(checkpoint.history_of("drop"))
        .any(|key| key.starts_with(keys::REPLAY_BUFFER_KWARGS.name));
    let mut hindsight = match replay.hindsight.take() {
        Some(agents) if is_edited => agents,
        _ => Hindsight::new(
            &buffer.attributes,
            &checkpoint.observation_space,
            [capacity, envs],
        )?,
    };
    let lengths = match buffer.attributes.get("ep_length") {
        Some(Value::Array(lengths)) if is_in_place && replay.is_full => lengths.to_f64()?,
        _ => Vec::new(),
    };
    for env in 0..envs {
        // What is left of an episode that was overwritten in part.
        let is_torn =
            |row: &usize| lengths.get((position + row) % capacity * envs + env) == Some(&0.0);
        let written = if replay.is_full { capacity } else { position };
        let rows = written - (0..capacity).take_while(is_torn).count();
        hindsight.rebuild(position, env, rows, |item| {
            replay.arrays.dones.number(item) != 0.0
        });
    }
    hindsight.commit();
    replay.hindsight = Some(hindsight);
    replay.saved.attributes.remove("infos");
    Ok(())
}

fn misfit(what: &str, agents: &Space, buffers: &Space) -> Error {
    Error::invalid(format!(
        "the replay buffer is another agent's: its {what} are {buffers}, and the agent's are {agents}"
    ))
}

/// For each part of the agent's observations, its position among the buffer's.
fn order_of_parts(agents: &Space, buffers: &Space) -> Result<Vec<usize>> {
    let offered = buffers.parts();
    let order: Vec<_> = agents
        .parts()
        .into_iter()
        .filter_map(|(key, part)| {
            offered
                .iter()
                .position(|(other, theirs)| *other == key && crate::env::is_alike(part, theirs))
        })
        .collect();
    if order.len() == offered.len() && order.len() == agents.parts().len() {
        Ok(order)
    } else {
        Err(misfit("observations", agents, buffers))
    }
}

/// Where each item of the saved arrays goes.
#[derive(Clone, Copy)]
enum Placing {
    /// The items before this stay where they are, and the rest were never written.
    Same {
        items: usize,
    },
    Recut(Recut),
}

/// The newest steps of each old environment are laid end to end, and cut into one run for each new
/// one.
#[derive(Clone, Copy)]
struct Recut {
    old_capacity: usize,
    old_envs: usize,
    /// Where the steps that are kept of each old environment begin, and how many they are.
    first_row: usize,
    run: usize,
    /// This many at the very front make the runs come out even.
    skipped: usize,
    rows: usize,
    envs: usize,
}

impl Placing {
    fn new(old: &Transitions, new: &Replay) -> Self {
        let spare = usize::from(new.rules.shares_rows);
        if (old.capacity(), old.n_envs()) == (new.capacity, new.envs) {
            return Self::Same {
                items: (old.rows() + spare) * new.envs,
            };
        }
        let usable = old.rows().min(old.capacity() - spare) * old.n_envs();
        let rows = (usable / new.envs).min(new.capacity - spare);
        let run = (rows * new.envs).div_ceil(old.n_envs());
        Self::Recut(Recut {
            old_capacity: old.capacity(),
            old_envs: old.n_envs(),
            first_row: (old.position + old.capacity() - run) % old.capacity(),
            run,
            skipped: run * old.n_envs() - rows * new.envs,
            rows,
            envs: new.envs,
        })
    }

    fn place(self, item: usize) -> Option<usize> {
        match self {
            Self::Same { items } if item < items => Some(item),
            Self::Same { .. } => None,
            Self::Recut(recut) => {
                let step = (item / recut.old_envs + recut.old_capacity - recut.first_row)
                    % recut.old_capacity;
                recut.place(item % recut.old_envs, step)
            }
        }
    }
}

impl Recut {
    fn place(self, old_env: usize, step: usize) -> Option<usize> {
        if step >= self.run {
            return None;
        }
        let in_line = (old_env * self.run + step).checked_sub(self.skipped)?;
        Some(in_line % self.rows * self.envs + in_line / self.rows)
    }

    /// Marks the steps whose successor is now another's, and says what happened.
    fn finish(self, old: &Transitions, replay: &mut Replay) -> Result<String> {
        replay.position = self.rows % replay.capacity;
        replay.is_full = self.rows == replay.capacity;
        let mut ended = 0;
        if self.rows > 0 {
            let ends_of_old = (0..self.old_envs).filter_map(|env| self.place(env, self.run - 1));
            for item in ends_of_old.chain((self.rows - 1) * self.envs..self.rows * self.envs) {
                if replay.arrays.dones.number(item) != 0.0 {
                    continue;
                }
                if replay.rules.shares_rows {
                    replay.arrays.dones.put(item, &[true])?;
                    ended += 1;
                } else if replay.hindsight.is_some() {
                    replay.arrays.dones.put(item, &[true])?;
                    replay
                        .arrays
                        .timeouts
                        .put(item, &[replay.rules.handles_timeouts])?;
                } else if replay.rules.n_steps > 1 {
                    replay.arrays.timeouts.put(item, &[true])?;
                }
            }
        }
        let before = old.rows() * old.n_envs();
        let mut note = format!(
            "the replay buffer goes from {} rows with n_envs={} to {} with n_envs={}; ",
            old.capacity(),
            old.n_envs(),
            replay.capacity,
            self.envs
        );
        note += &match before - self.rows * self.envs {
            0 => format!("all {before} transitions are kept"),
            dropped => format!("the oldest {dropped} of its {before} transitions are dropped"),
        };
        if ended > 0 {
            note += &format!(", and {ended} that lost their next observation now end an episode");
        }
        Ok(note)
    }
}

fn copy_arrays(old: &Transitions, placing: &Placing, replay: &mut Replay) -> Result<()> {
    let arrays = &mut replay.arrays;
    for (array, column) in old.observations.iter().zip(&mut arrays.observations) {
        copy("observations", array, placing, column)?;
    }
    for (array, column) in old
        .next_observations
        .iter()
        .zip(&mut arrays.next_observations)
    {
        copy("next_observations", array, placing, column)?;
    }
    copy("actions", &old.actions, placing, &mut arrays.actions)?;
    copy("rewards", &old.rewards, placing, &mut arrays.rewards)?;
    copy("dones", &old.dones, placing, &mut arrays.dones)?;
    copy("timeouts", &old.timeouts, placing, &mut arrays.timeouts)
}

/// A piece at a time, since the array may be on disk and as large as memory.
fn copy(name: &str, array: &Tensor, placing: &Placing, column: &mut Column) -> Result<()> {
    let mut scatter = Scatter {
        array,
        placing,
        column,
        item: 0,
        pending: Vec::new(),
        numbers: Vec::new(),
        failure: None,
    };
    let written = array.write_to(&mut scatter);
    if let Some(failure) = scatter.failure {
        return Err(Error::invalid(format!(
            "the replay buffer's `{name}` do not fit the agent: {failure}"
        )));
    }
    written?;
    if array.finiteness()? != Finiteness::Finite {
        return Err(Error::invalid(format!(
            "the replay buffer's `{name}` hold NaN or infinity"
        )));
    }
    Ok(())
}

/// Takes the bytes of an array, and puts each item in its place.
struct Scatter<'a> {
    array: &'a Tensor,
    placing: &'a Placing,
    column: &'a mut Column,
    item: usize,
    /// What has come of that item so far.
    pending: Vec<u8>,
    numbers: Vec<f64>,
    failure: Option<Error>,
}

impl Scatter<'_> {
    fn put(&mut self, place: usize) -> Result<()> {
        let dtype = self.array.dtype();
        if dtype == self.column.dtype {
            let start = place * self.column.item_bytes();
            self.column.bytes_mut()[start..][..self.pending.len()].copy_from_slice(&self.pending);
            return Ok(());
        }
        self.numbers.clear();
        self.numbers.extend(
            self.pending
                .chunks(dtype.size())
                .filter_map(|bytes| dtype.decode(bytes)),
        );
        self.column.put(place, &self.numbers)?;
        let mut kept: Vec<f64> = Vec::new();
        if self.column.dtype.is_integer() {
            self.column.get(place, &mut kept);
        }
        match self
            .numbers
            .iter()
            .zip(kept)
            .find(|(number, kept)| *number != kept)
        {
            Some((number, _)) => Err(Error::invalid(format!(
                "{} cannot hold {number}",
                self.column.dtype
            ))),
            None => Ok(()),
        }
    }
}

impl Write for Scatter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let item_bytes = self.column.width * self.array.dtype().size();
        let count = bytes.len().min(item_bytes - self.pending.len());
        self.pending.extend_from_slice(&bytes[..count]);
        if self.pending.len() == item_bytes {
            if let Some(Err(failure)) = self.placing.place(self.item).map(|place| self.put(place)) {
                self.failure = Some(failure);
                return Err(io::ErrorKind::InvalidData.into());
            }
            self.pending.clear();
            self.item += 1;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A choice outside its space would index outside a network's outputs.
fn check_indices(checkpoint: &Checkpoint, replay: &Replay) -> Result<()> {
    let arrays = &replay.arrays;
    let parts = checkpoint.observation_space.parts();
    let observations = [&arrays.observations, &arrays.next_observations]
        .into_iter()
        .flat_map(|columns| columns.iter().zip(&parts));
    let observations = observations.map(|(column, (_, part))| ("observations", column, *part));
    let rows = if replay.is_full {
        replay.capacity
    } else {
        replay.position
    };
    let mut indices: Vec<f64> = Vec::new();
    for (name, column, space) in
        observations.chain([("actions", &arrays.actions, &checkpoint.action_space)])
    {
        let Some(sizes) = space.choices() else {
            continue;
        };
        for item in 0..rows * replay.envs {
            indices.clear();
            column.get(item, &mut indices);
            if let Some((index, _)) = indices
                .iter()
                .zip(&sizes)
                .find(|&(index, &size)| !(0.0..size as f64).contains(index))
            {
                return Err(Error::invalid(format!(
                    "the replay buffer's `{name}` hold {index}, which is not in {space}"
                )));
            }
        }
    }
    Ok(())
}
