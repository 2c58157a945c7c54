//! SB3's `ReplayBuffer`, `DictReplayBuffer`, `NStepReplayBuffer` and `HerReplayBuffer`, while they are in use.

use rand::{Rng, RngExt};

use super::column::Column;
use super::her::{HER_CLASS, Hindsight};
use crate::agent::Input;
use crate::env::{End, Frames};
use crate::error::{Error, Result};
use crate::normalizer::Normalizer;
use crate::observations::Observations;
use crate::settings::Settings;
use crate::vec_env::VecEnv;
use ckpt_core::model::{Checkpoint, DType, ReplayBuffer, Space, Transitions, Value, keys};
use ckpt_core::{Remedy, message};

const N_STEP_CLASS: &str = "NStepReplayBuffer";

pub(crate) struct Replay {
    /// The class and the attributes to save it with.
    pub(super) saved: ReplayBuffer,
    pub(super) rules: Rules,
    pub(super) capacity: usize,
    pub(super) envs: usize,
    pub(super) arrays: Arrays,
    pub(super) position: usize,
    pub(super) is_full: bool,
    pub(super) hindsight: Option<Hindsight>,
    raw: Vec<f64>,
    /// The achieved and the new goals of a sample, and their rewards.
    goals: [Vec<f64>; 2],
    rewards: Vec<f32>,
    undo: Undo,
}

/// What it takes to return to the last [`commit`](Replay::commit).
#[derive(Default)]
struct Undo {
    /// The position and whether the buffer was full, before each step that was added since.
    steps: Vec<(usize, bool)>,
    /// What those steps overwrote.
    bytes: Vec<u8>,
}

/// How a buffer stores and samples.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Rules {
    /// How many rewards a sample sums, and their discount.
    pub n_steps: usize,
    pub gamma: f64,
    pub handles_timeouts: bool,
    /// SB3's `optimize_memory_usage`: the next row holds the next observation.
    pub shares_rows: bool,
}

pub(super) struct Arrays {
    /// One for each part of the space.
    pub observations: Vec<Column>,
    pub next_observations: Vec<Column>,
    pub actions: Column,
    pub rewards: Column,
    pub dones: Column,
    pub timeouts: Column,
}

/// Transitions to learn from, normalised with the statistics of the moment.
#[derive(Default)]
pub struct Sample {
    pub observations: Observations,
    pub actions: Vec<f32>,
    pub next_observations: Observations,
    pub rewards: Vec<f32>,
    /// The factor of the next observation's value, which is 0 after a termination.
    pub discounts: Vec<f32>,
}

impl Sample {
    pub(crate) fn len(&self) -> usize {
        self.rewards.len()
    }

    /// The observations, with the actions that were taken.
    pub(crate) fn taken(&self) -> Input<'_> {
        Input {
            actions: &self.actions,
            ..self.observations.input()
        }
    }

    /// What a row's value should be, given that of its next observation.
    pub(crate) fn target(&self, row: usize, next_value: f32) -> f32 {
        self.rewards[row] + self.discounts[row] * next_value
    }
}

impl Rules {
    /// Those of the buffer that SB3 builds for the agent.
    pub fn of_agent(settings: Settings) -> Result<Self> {
        let kwargs = settings
            .get(keys::REPLAY_BUFFER_KWARGS)
            .and_then(Value::into_map)
            .unwrap_or_default();
        let mut rules = Self {
            n_steps: 1,
            gamma: settings.number(keys::GAMMA)?,
            handles_timeouts: kwargs
                .setting(keys::HANDLE_TIMEOUT_TERMINATION)
                .unwrap_or(true),
            shares_rows: settings.get(keys::OPTIMIZE_MEMORY_USAGE).unwrap_or(false),
        };
        match settings.get(keys::REPLAY_BUFFER_CLASS) {
            None => rules.n_steps = settings.optional_count(keys::N_STEPS)?.unwrap_or(1),
            Some(class) if class.name() == N_STEP_CLASS => {
                rules.n_steps = kwargs.setting(keys::N_STEPS).unwrap_or(3);
                rules.gamma = kwargs.setting(keys::GAMMA).unwrap_or(0.99);
            }
            Some(_) => {}
        }
        // SB3 refuses both together, and its old releases ignored the time limits.
        rules.handles_timeouts &= !rules.shares_rows;
        Ok(rules)
    }

    /// Those that a saved buffer brings, which win in SB3 too.
    pub fn of_buffer(buffer: &ReplayBuffer, agents: Self) -> Self {
        let attributes = &buffer.attributes;
        let mut rules = Self {
            n_steps: 1,
            gamma: agents.gamma,
            handles_timeouts: attributes
                .setting(keys::HANDLE_TIMEOUT_TERMINATION)
                .unwrap_or(false),
            shares_rows: attributes
                .setting(keys::OPTIMIZE_MEMORY_USAGE)
                .unwrap_or(false),
        };
        if buffer.class.name() == N_STEP_CLASS {
            rules.n_steps = attributes.setting(keys::N_STEPS).unwrap_or(0);
            rules.gamma = attributes.setting(keys::GAMMA).unwrap_or(f64::NAN);
        }
        rules
    }

    /// Replaces each rule that the user has typed by the agent's. The buffer holds single steps, so
    /// these only change how it is sampled.
    pub fn with_edits(mut self, agents: Self, checkpoint: &ckpt_core::Checkpoint) -> Result<Self> {
        let is_edited = |name: &str| {
            checkpoint
                .history_of("set")
                .chain(checkpoint.history_of("drop"))
                .any(|key| {
                    key.rsplit('.').next() == Some(name)
                        || matches!(key, "replay_buffer_kwargs" | "replay_buffer_class")
                })
        };
        if is_edited(keys::N_STEPS.name) {
            self.n_steps = agents.n_steps;
        }
        if is_edited(keys::GAMMA.name) || self.n_steps == 1 {
            self.gamma = agents.gamma;
        }
        if is_edited(keys::HANDLE_TIMEOUT_TERMINATION.name) {
            self.handles_timeouts = agents.handles_timeouts;
        }
        if is_edited(keys::OPTIMIZE_MEMORY_USAGE.name) && self.shares_rows != agents.shares_rows {
            return Err(Error::unsupported(message![
                "`optimize_memory_usage` was edited, and the replay buffer has the other layout; undo that, or start without the buffer with ",
                Remedy::NoReplayBuffer,
                " and ",
                Remedy::Refill
            ]));
        }
        Ok(self)
    }

    /// Each under SB3's name.
    pub fn named(self) -> [(&'static str, Value); 4] {
        [
            (keys::N_STEPS.name, self.n_steps.into()),
            (keys::GAMMA.name, self.gamma.into()),
            (
                keys::HANDLE_TIMEOUT_TERMINATION.name,
                self.handles_timeouts.into(),
            ),
            (keys::OPTIMIZE_MEMORY_USAGE.name, self.shares_rows.into()),
        ]
    }

    pub fn check(self, observation_space: &Space, capacity: usize) -> Result<()> {
        let is_dict = matches!(observation_space, Space::Dict(_));
        let problem = if self.n_steps == 0 || !self.gamma.is_finite() {
            "a replay buffer's `n_steps` must be above 0, and its `gamma` a number"
        } else if self.n_steps > 1 && (is_dict || self.shares_rows) {
            "SB3 has n-step returns neither for a Dict nor with `optimize_memory_usage`"
        } else if self.shares_rows && (is_dict || capacity < 2) {
            "`optimize_memory_usage` needs observations that are no Dict, and room for two steps of each environment"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem.to_owned()))
    }
}

impl Arrays {
    /// Visits the bytes that a step at `position` overwrites.
    fn for_each_written(
        &mut self,
        position: usize,
        [capacity, envs]: [usize; 2],
        mut visit: impl FnMut(&mut [u8]),
    ) {
        let mut visit_row = |column: &mut Column, row: usize| {
            let len = envs * column.item_bytes();
            visit(&mut column.bytes_mut()[row * len..][..len]);
        };
        if self.next_observations.is_empty() {
            for column in &mut self.observations {
                visit_row(column, (position + 1) % capacity);
            }
        }
        let scalars = [
            &mut self.actions,
            &mut self.rewards,
            &mut self.dones,
            &mut self.timeouts,
        ];
        for column in self
            .observations
            .iter_mut()
            .chain(&mut self.next_observations)
            .chain(scalars)
        {
            visit_row(column, position);
        }
    }

    fn transitions(&self, position: usize, is_full: bool) -> Result<Transitions> {
        let tensors =
            |columns: &[Column]| columns.iter().map(Column::tensor).collect::<Result<_>>();
        Ok(Transitions {
            observations: tensors(&self.observations)?,
            next_observations: tensors(&self.next_observations)?,
            actions: self.actions.tensor()?,
            rewards: self.rewards.tensor()?,
            dones: self.dones.tensor()?,
            timeouts: self.timeouts.tensor()?,
            position,
            is_full,
        })
    }
}

impl Replay {
    /// The buffer that SB3 builds when it loads `checkpoint` for this many environments.
    pub fn empty(checkpoint: &Checkpoint, envs: usize) -> Result<Self> {
        let rules = Rules::of_agent(Settings(checkpoint))?;
        Self::with_rules(checkpoint, envs, rules)
    }

    pub(super) fn with_rules(checkpoint: &Checkpoint, envs: usize, rules: Rules) -> Result<Self> {
        let Checkpoint {
            observation_space,
            action_space,
            ..
        } = checkpoint;
        let capacity = (Settings(checkpoint).count(keys::BUFFER_SIZE)? / envs).max(1);
        rules.check(observation_space, capacity)?;
        let size = [capacity, envs];
        let parts = observation_space.parts();
        let observations = || {
            parts
                .iter()
                .map(|(_, part)| Column::zeros(part.dtype(), size, part.stored_shape()))
                .collect::<Result<_>>()
        };
        let action_type = match action_space.dtype() {
            DType::F64 => DType::F32,
            other => other,
        };
        let arrays = Arrays {
            observations: observations()?,
            next_observations: if rules.shares_rows {
                Vec::new()
            } else {
                observations()?
            },
            actions: Column::zeros(action_type, size, action_space.flat_len().as_slice())?,
            rewards: Column::zeros(DType::F32, size, &[])?,
            dones: Column::zeros(DType::F32, size, &[])?,
            timeouts: Column::zeros(DType::F32, size, &[])?,
        };
        let mut saved = ReplayBuffer::new(
            observation_space.clone(),
            action_space.clone(),
            arrays.transitions(0, false)?,
        )?;
        saved.forget_arrays();
        saved
            .attributes
            .set(keys::HANDLE_TIMEOUT_TERMINATION, rules.handles_timeouts);
        if rules.n_steps > 1 {
            saved.class = ReplayBuffer::class_named(N_STEP_CLASS);
            saved.attributes.set(keys::N_STEPS, rules.n_steps);
            saved.attributes.set(keys::GAMMA, rules.gamma);
        }
        let mut hindsight = None;
        if let Some(class) = checkpoint
            .attributes
            .setting(keys::REPLAY_BUFFER_CLASS)
            .filter(|class| class.name() == HER_CLASS)
        {
            let arguments = checkpoint
                .attributes
                .setting(keys::REPLAY_BUFFER_KWARGS)
                .and_then(Value::into_map);
            hindsight = Some(Hindsight::new(
                &arguments.unwrap_or_default(),
                observation_space,
                size,
            )?);
            saved.class = class;
        }
        Ok(Self {
            hindsight,
            goals: Default::default(),
            rewards: Vec::new(),
            saved,
            rules,
            capacity,
            envs,
            arrays,
            position: 0,
            is_full: false,
            raw: Vec::new(),
            undo: Undo::default(),
        })
    }

    /// It shares the arrays, which are copied only if training goes on while it is alive.
    pub fn buffer(&self) -> Result<ReplayBuffer> {
        let mut buffer = self.saved.clone();
        buffer.set_transitions(self.arrays.transitions(self.position, self.is_full)?)?;
        if let Some(hindsight) = &self.hindsight {
            hindsight.store(self.position, &mut buffer.attributes)?;
        }
        Ok(buffer)
    }

    /// HER has nothing to sample before an episode has ended.
    pub fn can_sample(&self) -> bool {
        self.hindsight
            .as_ref()
            .is_none_or(|hindsight| !hindsight.is_empty())
    }

    /// For HER, ends the episode of each environment that starts another without having finished it, as
    /// SB3's `truncate_last_trajectory` does.
    pub fn truncate(&mut self, starts: &[bool]) -> Result<()> {
        let Some(hindsight) = &mut self.hindsight else {
            return Ok(());
        };
        for env in (0..self.envs).filter(|&env| starts[env]) {
            if hindsight.is_running(env) {
                let last = (self.position + self.capacity - 1) % self.capacity * self.envs + env;
                self.arrays.dones.put(last, &[true])?;
                self.arrays
                    .timeouts
                    .put(last, &[self.rules.handles_timeouts])?;
                hindsight.end_episode(self.position, env);
            }
        }
        Ok(())
    }

    /// Keeps the steps so far, whatever [`roll_back`](Self::roll_back) does later.
    pub fn commit(&mut self) {
        self.undo.steps.clear();
        self.undo.bytes.clear();
        self.hindsight.iter_mut().for_each(Hindsight::commit);
    }

    /// Takes back the steps since the last commit, so that the buffer matches the saved weights.
    pub fn roll_back(&mut self) {
        let has_moved = !self.undo.steps.is_empty();
        while let Some((position, is_full)) = self.undo.steps.pop() {
            (self.position, self.is_full) = (position, is_full);
            let (arrays, undone) = (&mut self.arrays, &mut self.undo.bytes);
            let mut len = 0;
            arrays.for_each_written(position, [self.capacity, self.envs], |row| len += row.len());
            let start = undone.len() - len;
            let mut saved = &undone[start..];
            arrays.for_each_written(position, [self.capacity, self.envs], |row| {
                let (front, rest) = saved.split_at(row.len());
                row.copy_from_slice(front);
                saved = rest;
            });
            undone.truncate(start);
        }
        if let (Some(hindsight), true) = (&mut self.hindsight, has_moved) {
            hindsight.roll_back(self.position, |item| self.arrays.dones.number(item) != 0.0);
        }
    }

    /// Stores the step that `vec_env` has just taken with `actions`.
    pub fn add(&mut self, vec_env: &VecEnv, actions: &[f32]) -> Result<()> {
        let undo = &mut self.undo;
        undo.steps.push((self.position, self.is_full));
        self.arrays
            .for_each_written(self.position, [self.capacity, self.envs], |row| {
                undo.bytes.extend_from_slice(row)
            });

        let arrays = &mut self.arrays;
        let next_row = (self.position + 1) % self.capacity;
        for (env, &end) in vec_env.ends().iter().enumerate() {
            let item = self.position * self.envs + env;
            let after = if end == End::Running {
                &vec_env.raw
            } else {
                &vec_env.raw_terminal
            };
            put_parts(&mut arrays.observations, item, &vec_env.raw_before, env)?;
            if self.rules.shares_rows {
                put_parts(
                    &mut arrays.observations,
                    next_row * self.envs + env,
                    after,
                    env,
                )?;
            } else {
                put_parts(&mut arrays.next_observations, item, after, env)?;
            }
            let width = arrays.actions.width;
            arrays.actions.put(item, &actions[env * width..][..width])?;
            arrays.rewards.put(item, &[vec_env.raw_rewards()[env]])?;
            arrays.dones.put(item, &[end != End::Running])?;
            arrays.timeouts.put(
                item,
                &[self.rules.handles_timeouts && end == End::Truncated],
            )?;
            if let Some(hindsight) = &mut self.hindsight {
                hindsight.add(next_row, env, end != End::Running);
            }
        }
        self.position = next_row;
        self.is_full |= next_row == 0;
        Ok(())
    }

    /// Draws `count` transitions, with replacement. The buffer is not empty.
    pub fn sample(
        &mut self,
        count: usize,
        vec_env: &mut VecEnv,
        random: &mut impl Rng,
        sample: &mut Sample,
    ) -> Result<()> {
        let normalizer = vec_env.normalizer.as_ref();
        let relabelled = self
            .hindsight
            .as_ref()
            .map_or(0, |hindsight| hindsight.relabelled(count));
        self.goals.iter_mut().for_each(Vec::clear);
        let are_bytes = normalizer.is_none()
            && self
                .arrays
                .observations
                .iter()
                .all(|column| column.dtype == DType::U8);
        sample.observations.clear_for(are_bytes);
        sample.actions.clear();
        sample.next_observations.clear_for(are_bytes);
        sample.rewards.clear();
        sample.discounts.clear();
        for place in 0..count {
            let item = self.draw(random);
            let (row, env) = (item / self.envs, item % self.envs);
            let last_row = self.sum_rewards(row, env, normalizer, sample);

            let arrays = &self.arrays;
            arrays.actions.get(item, &mut sample.actions);
            let mut goal = None;
            if let Some(hindsight) = self.hindsight.as_ref().filter(|_| place < relabelled) {
                let [achieved, desired] = hindsight.goals;
                let (reached, chosen) = (
                    &arrays.next_observations[achieved],
                    hindsight.draw_goal(item, random),
                );
                reached.get(item, &mut self.goals[0]);
                reached.get(chosen, &mut self.goals[1]);
                goal = Some((desired, (reached, chosen)));
            }
            get_parts(
                parts(&arrays.observations, item, goal),
                normalizer,
                &mut self.raw,
                &mut sample.observations,
            );
            let (columns, next_row) = if self.rules.shares_rows {
                (&arrays.observations, (last_row + 1) % self.capacity)
            } else {
                (&arrays.next_observations, last_row)
            };
            get_parts(
                parts(columns, next_row * self.envs + env, goal),
                normalizer,
                &mut self.raw,
                &mut sample.next_observations,
            );
        }
        if relabelled > 0 {
            let [goals, desired] = &mut self.goals;
            goals.append(desired);
            vec_env.goal_rewards(relabelled, goals, &mut self.rewards)?;
            for (reward, &raw) in sample.rewards.iter_mut().zip(&self.rewards) {
                *reward = vec_env
                    .normalizer
                    .as_ref()
                    .map_or(raw, |normalizer| normalizer.reward(raw));
            }
        }
        Ok(())
    }

    /// Any item that can be learned from.
    fn draw(&self, random: &mut impl Rng) -> usize {
        if let Some(hindsight) = &self.hindsight {
            return hindsight.draw(self.position, random);
        }
        let row = match self.is_full {
            // The oldest row's observation has been overwritten.
            true if self.rules.shares_rows => {
                (self.position + random.random_range(1..self.capacity)) % self.capacity
            }
            true => random.random_range(0..self.capacity),
            false => random.random_range(0..self.position),
        };
        row * self.envs + random.random_range(0..self.envs)
    }

    /// Appends the reward and the discount of up to `n_steps` steps, as far as the episode and the
    /// buffer go. Returns the last one's row.
    fn sum_rewards(
        &self,
        mut row: usize,
        env: usize,
        normalizer: Option<&Normalizer>,
        sample: &mut Sample,
    ) -> usize {
        let mut total = 0.0;
        let mut discount = 1.0;
        for step in 1.. {
            let item = row * self.envs + env;
            let reward = self.arrays.rewards.number(item);
            total += discount * normalizer.map_or(reward, |normalizer| normalizer.reward(reward));
            discount *= self.rules.gamma as f32;
            let done = self.arrays.dones.number(item);
            let timeout = self.arrays.timeouts.number(item);
            if step == self.rules.n_steps
                || done != 0.0
                || timeout != 0.0
                || (row + 1) % self.capacity == self.position
            {
                discount *= 1.0 - done * (1.0 - timeout);
                break;
            }
            row = (row + 1) % self.capacity;
        }
        sample.rewards.push(total);
        sample.discounts.push(discount);
        row
    }
}

fn put_parts(columns: &mut [Column], item: usize, frames: &Frames, env: usize) -> Result<()> {
    let mut start = frames.row(env).start;
    for column in columns {
        let range = start..start + column.width;
        start = range.end;
        match frames.double.get(range.clone()) {
            Some(exact) => column.put(item, exact)?,
            None => column.put(item, &frames.single[range])?,
        }
    }
    Ok(())
}

/// An item of a column.
type Cell<'a> = (&'a Column, usize);

/// The parts of one observation. `goal` replaces the one at its position.
fn parts<'a>(
    columns: &'a [Column],
    item: usize,
    goal: Option<(usize, Cell<'a>)>,
) -> impl Iterator<Item = Cell<'a>> + Clone {
    columns
        .iter()
        .enumerate()
        .map(move |(position, column)| match goal {
            Some((replaced, cell)) if replaced == position => cell,
            _ => (column, item),
        })
}

/// Appends one observation. `raw` is room to work in.
fn get_parts<'a>(
    parts: impl Iterator<Item = Cell<'a>> + Clone,
    normalizer: Option<&Normalizer>,
    raw: &mut Vec<f64>,
    observations: &mut Observations,
) {
    let observations = match observations {
        Observations::Numbers(numbers) => numbers,
        Observations::Bytes(bytes) => {
            return parts.for_each(|(column, item)| bytes.extend_from_slice(column.bytes_of(item)));
        }
    };
    let start = observations.len();
    parts
        .clone()
        .for_each(|(column, item)| column.get(item, observations));
    if let Some(normalizer) = normalizer {
        raw.clear();
        parts.for_each(|(column, item)| column.get(item, raw));
        normalizer.scale(raw, &mut observations[start..]);
    }
}
