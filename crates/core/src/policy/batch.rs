//! Asking a policy about one observation or many.

use std::cell::RefCell;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::action_std::StdDevs;
use super::actor::{Action, Memory, Policy};
use super::distribution::{FORBIDDEN, Row, Score, apply_mask, best, groups};
use crate::environment::Feed;
use crate::error::{Error, Result};
use crate::lowering::blueprint::Head;
use crate::message;
use ckpt_nn::cpu::{self, Function};

/// A batch runs in blocks of about this many numbers of input, or `MOST_ROWS`, which bounds the
/// memory that a thread keeps.
const BLOCK: usize = 1 << 18;
const MOST_ROWS: usize = 128;

/// Observations, one after another, and how to act on them. [`Policy::batch`] begins one.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::{Checkpoint, Policy};
///
/// let policy = Policy::new(&Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?)?;
/// let observations = [[0.0, 0.1, 0.0, -0.1], [0.0, 0.3, 0.0, -0.4]].concat();
/// assert_eq!(policy.batch(&observations).actions()?.len(), 2);
///
/// for decision in policy.batch(&observations).sampled(7).decisions()? {
///     assert!(decision.log_probability < Some(0.0) && decision.value.is_some());
/// }
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Batch<'a> {
    pub(super) policy: &'a Policy,
    observations: &'a [f32],
    doubles: Option<&'a [f64]>,
    memories: Option<&'a mut [Memory]>,
    masks: Option<&'a [bool]>,
    choice: Choice<'a>,
    /// What the network sees, if the observations are single frames.
    stacked: Vec<f32>,
}

#[derive(Debug)]
enum Choice<'a> {
    Best,
    Sampled(Xoshiro256PlusPlus),
    Given(&'a [Action]),
}

/// An action, and what the networks think of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// What to do.
    pub action: Action,
    /// As in SB3, that of a continuous action before it is clipped or rescaled. DQN, QR-DQN, TD3,
    /// DDPG and ARS have none.
    pub log_probability: Option<f32>,
    /// An on-policy critic's value of the observation, or DQN's and QR-DQN's of the action, in
    /// normalised rewards if training used those.
    pub value: Option<f32>,
    /// The mean standard deviation of a continuous action, or the entropy of a discrete one.
    #[doc(hidden)]
    pub action_std: Option<f32>,
}

/// What a thread keeps between calls, so that a call allocates only its result.
#[derive(Default)]
struct Workspace {
    buffers: cpu::Workspace,
    observations: Vec<f32>,
    memory: Vec<f32>,
    std_devs: StdDevs,
    outputs: Vec<f32>,
    action: Vec<f32>,
    grads: Vec<Score>,
}

thread_local!(static WORKSPACE: RefCell<Workspace> = RefCell::default());

impl Policy {
    /// SB3's `predict(observation, deterministic=True)`. A recurrent policy acts as at the start of
    /// an episode.
    ///
    /// # Errors
    /// If the observation has the wrong length, is NaN, or holds an index outside its space.
    pub fn predict(&self, observation: &[f32]) -> Result<Action> {
        self.batch(observation).only_action()
    }

    /// Acts within an episode. `mask` has one entry for each choice of a discrete action, true
    /// where it is allowed.
    ///
    /// If the agent's [environment](crate::Environment) stacks frames or ends in a time feature, `observation` may
    /// be one raw frame. The memory then carries the others and the time.
    ///
    /// # Errors
    /// As [`predict`](Self::predict), or if the memory or the mask does not fit, or the mask allows
    /// nothing. The memory then stays as it was.
    pub fn step(
        &self,
        observation: &[f32],
        memory: &mut Memory,
        mask: Option<&[bool]>,
    ) -> Result<Action> {
        let batch = self
            .batch(observation)
            .memories(std::slice::from_mut(memory));
        Batch {
            masks: mask,
            ..batch
        }
        .only_action()
    }

    /// Any number of observations, one after another: for speed, sampled actions, log-probabilities
    /// and values.
    pub fn batch<'a>(&'a self, observations: &'a [f32]) -> Batch<'a> {
        Batch {
            policy: self,
            observations,
            doubles: None,
            memories: None,
            masks: None,
            choice: Choice::Best,
            stacked: Vec::new(),
        }
    }

    pub(super) fn has_probabilities(&self) -> bool {
        match self.distribution.head {
            Head::Continuous { .. } => self
                .action_std
                .as_ref()
                .is_some_and(|action_std| action_std.actions > 0),
            _ => self.exploration_rate.is_none() && self.has_value,
        }
    }

    /// `action` as its distribution sees it.
    fn encode(&self, action: &Action, encoded: &mut Vec<f32>) -> Result<()> {
        let distribution = &self.distribution;
        let fits = match (action, &distribution.head) {
            (Action::Discrete(choices), Head::Categorical(sizes)) => choices
                .iter()
                .zip(sizes)
                .all(|(choice, size)| choice < size),
            (Action::Discrete(bits), Head::Bernoulli) => bits.iter().all(|&bit| bit < 2),
            (Action::Continuous(values), Head::Continuous { .. }) => {
                values.iter().all(|value| value.is_finite())
            }
            _ => false,
        };
        action.append_to(encoded);
        if !fits || encoded.len() != distribution.action_len() {
            return Err(Error::invalid(format!(
                "{action:?} is not in the policy's action space"
            )));
        }
        if distribution.rescales() {
            for (value, (low, high)) in encoded.iter_mut().zip(&distribution.bounds) {
                *value = 2.0 * (*value - low) / (high - low) - 1.0;
            }
        }
        Ok(())
    }

    fn decode(&self, action: &[f32]) -> Action {
        if let Head::Continuous { rescale, .. } = self.distribution.head {
            let mut values = action.to_vec();
            self.distribution.bound(&mut values, rescale);
            Action::Continuous(values)
        } else {
            Action::Discrete(action.iter().map(|&choice| choice as usize).collect())
        }
    }
}

impl<'a> Batch<'a> {
    /// The same observations before they were rounded to `f32`. The statistics are then applied to
    /// these, which matters for a number that is large and varies little.
    pub fn doubles(self, observations: &'a [f64]) -> Self {
        Self {
            doubles: Some(observations),
            ..self
        }
    }

    /// One memory for each observation, which then moves on by a step. Without them each is the
    /// first of an episode.
    pub fn memories(self, memories: &'a mut [Memory]) -> Self {
        Self {
            memories: Some(memories),
            ..self
        }
    }

    /// For each observation, one entry for each choice of a discrete action, true where it is
    /// allowed.
    pub fn masks(self, masks: &'a [bool]) -> Self {
        Self {
            masks: Some(masks),
            ..self
        }
    }

    /// Draws the actions, as SB3's `deterministic=False` does. The same seed gives the same
    /// actions, so give each call a new one.
    ///
    /// DQN and QR-DQN explore at their saved rate, and gSDE draws new noise for each action. TD3,
    /// DDPG and ARS draw nothing.
    pub fn sampled(self, seed: u64) -> Self {
        Self {
            choice: Choice::Sampled(Xoshiro256PlusPlus::seed_from_u64(seed)),
            ..self
        }
    }

    /// Takes these actions, one for each observation, so that [`decisions`](Self::decisions) evaluates
    /// them.
    pub fn taking(self, actions: &'a [Action]) -> Self {
        Self {
            choice: Choice::Given(actions),
            ..self
        }
    }

    /// One action for each observation.
    ///
    /// # Errors
    /// As [`Policy::step`].
    pub fn actions(self) -> Result<Vec<Action>> {
        let mut actions = Vec::new();
        self.decide_all(false, |decision| actions.push(decision.action))?;
        Ok(actions)
    }

    /// The actions with their log-probabilities and values, for which the critic runs too.
    ///
    /// # Errors
    /// As [`Policy::step`].
    pub fn decisions(self) -> Result<Vec<Decision>> {
        let mut decisions = Vec::new();
        self.decide_all(true, |decision| decisions.push(decision))?;
        Ok(decisions)
    }

    /// Fails unless there is exactly one observation.
    pub(super) fn single(self) -> Result<Self> {
        if self.observations.len() != self.row_len() {
            return Err(self.wrong_observation()());
        }
        Ok(self)
    }

    fn only_action(self) -> Result<Action> {
        let wrong = self.wrong_observation();
        let mut action = None;
        self.single()?
            .decide_all(false, |decision| action = Some(decision.action))?;
        action.ok_or_else(wrong)
    }

    fn wrong_observation(&self) -> impl Fn() -> Error + use<'a> {
        let (policy, given) = (self.policy, self.observations.len());
        move || {
            let wanted = policy.observation_len;
            let text = format!("an observation must be {wanted} numbers; this has {given}");
            Error::invalid(match &policy.feed {
                Ok(None) => message![text],
                Ok(Some(feed)) => message![
                    text,
                    format!(". With a memory it may be one frame of {}", feed.frame_len)
                ],
                Err(why) => message![
                    text,
                    ". It cannot be one frame, since ",
                    why.message().clone()
                ],
            })
        }
    }

    /// That of the policy, if each memory has one raw frame.
    fn feed(&self) -> Option<&'a Feed> {
        let feed = self.policy.feed.as_ref().ok()?.as_ref()?;
        (self.memories.as_ref()?.len() * feed.frame_len == self.observations.len()).then_some(feed)
    }

    fn row_len(&self) -> usize {
        self.feed()
            .map_or(self.policy.observation_len, |feed| feed.frame_len)
    }

    /// Fills `stacked`, and returns the next history of each memory.
    fn stack_frames(&mut self, feed: &Feed) -> Result<Vec<Vec<f64>>> {
        let mut histories = Vec::new();
        for (row, memory) in self
            .memories
            .as_deref()
            .unwrap_or_default()
            .iter()
            .enumerate()
        {
            if ![0, 1 + feed.len].contains(&memory.history.len()) {
                return Err(Error::invalid("the memory is not this policy's"));
            }
            let frame = row * feed.frame_len..(row + 1) * feed.frame_len;
            let history = match self.doubles {
                Some(doubles) => feed.advance(&memory.history, &doubles[frame]),
                None => feed.advance(&memory.history, &self.observations[frame]),
            };
            self.stacked
                .extend(history[1..].iter().map(|&number| number as f32));
            for scaling in &self.policy.scalings {
                scaling.apply_to_newest(
                    history[0] as usize,
                    &history[1..],
                    &mut self.stacked[row * feed.len..],
                );
            }
            histories.push(history);
        }
        Ok(histories)
    }

    /// Returns how many observations there are.
    fn check(&self) -> Result<usize> {
        let policy = self.policy;
        let row_len = self.row_len();
        let rows = self.observations.len() / row_len;
        let has_nan = self
            .observations
            .iter()
            .fold(false, |has, value| has | value.is_nan());
        if has_nan {
            return Err(Error::invalid("an observation must be numbers and no NaN"));
        }
        if rows * row_len != self.observations.len() {
            return Err(self.wrong_observation()());
        }
        if self
            .doubles
            .is_some_and(|doubles| doubles.len() != self.observations.len())
        {
            return Err(Error::invalid("each number needs one double"));
        }
        if let Some(memories) = &self.memories {
            if memories.len() != rows {
                return Err(Error::invalid("each observation needs one memory"));
            }
            for memory in memories.iter() {
                let critic_fits = memory
                    .critic_layers
                    .as_ref()
                    .is_none_or(|layers| has_sizes(layers, &policy.critic_lstms));
                if !has_sizes(&memory.layers, &policy.actor_lstms) || !critic_fits {
                    return Err(Error::invalid("the memory is not this policy's"));
                }
            }
        }
        if let Some(masks) = self.masks {
            let is_discrete = matches!(policy.distribution.head, Head::Categorical(_));
            if !is_discrete || masks.len() != rows * policy.distribution.outputs {
                return Err(Error::invalid(
                    "a mask needs one entry for each choice of a discrete action",
                ));
            }
        }
        match self.choice {
            Choice::Given(actions) if actions.len() != rows => {
                Err(Error::invalid("each observation needs one action"))
            }
            Choice::Sampled(_) if policy.action_std.is_none() => Err(Error::unsupported(
                "the policy explores with layers that only Python can run",
            )),
            _ => Ok(rows),
        }
    }

    fn decide_all(self, has_decisions: bool, mut take: impl FnMut(Decision)) -> Result<()> {
        let policy = self.policy;
        let is_sampled = matches!(self.choice, Choice::Sampled(_));
        let function = match (has_decisions, is_sampled) {
            (true, _) => &policy.valuing,
            (_, true) => &policy.sampling,
            _ => &policy.acting,
        };
        self.run(function, has_decisions, |batch, workspace, rows| {
            if has_decisions || is_sampled {
                batch.action_std(function, workspace, rows.len());
            }
            for (place, row) in rows.enumerate() {
                take(batch.decide(function, workspace, [row, place], has_decisions)?);
            }
            Ok(())
        })
    }

    /// Calls `take` with the actor's outputs for each observation, after the mask.
    pub(super) fn each_output(self, mut take: impl FnMut(&[f32])) -> Result<()> {
        let function = &self.policy.acting;
        self.run(function, false, |batch, workspace, rows| {
            let all = function.output(&workspace.buffers, 0);
            for (place, row) in rows.enumerate() {
                take(batch.outputs(all, [row, place], &mut workspace.outputs)?);
            }
            Ok(())
        })
    }

    /// What `critics` give for each observation and its action.
    pub(super) fn criticize(self, critics: &Function) -> Result<Vec<f32>> {
        let function = &self.policy.acting;
        let (mut actions, mut q_values) = (Vec::new(), Vec::new());
        self.run(function, false, |batch, workspace, rows| {
            actions.clear();
            for (place, row) in rows.clone().enumerate() {
                batch.decide(function, workspace, [row, place], false)?;
                actions.extend(&workspace.action);
            }
            let observations = batch.normalized(rows.clone(), &mut workspace.observations);
            critics.run(
                &mut workspace.buffers,
                rows.len(),
                &[observations, &actions],
            )?;
            q_values.extend(critics.output(&workspace.buffers, 0));
            Ok(())
        })?;
        Ok(q_values)
    }

    /// Runs `function` block by block, and calls `visit` with the rows of each.
    fn run(
        mut self,
        function: &Function,
        runs_critic: bool,
        mut visit: impl FnMut(&mut Self, &mut Workspace, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let rows = self.check()?;
        let histories = self
            .feed()
            .map(|feed| self.stack_frames(feed))
            .transpose()?;
        let block = (BLOCK / self.policy.observation_len).clamp(1, MOST_ROWS);
        WORKSPACE.with_borrow_mut(|workspace| {
            self.read_memories(rows, &mut workspace.memory);
            for first in (0..rows).step_by(block) {
                let block = first..rows.min(first + block);
                self.forward(function, workspace, block.clone())?;
                visit(&mut self, workspace, block)?;
            }
            self.write_memories(&workspace.memory, runs_critic);
            for (memory, history) in self
                .memories
                .into_iter()
                .flatten()
                .zip(histories.into_iter().flatten())
            {
                memory.history = history;
            }
            Ok(())
        })
    }

    fn read_memories(&self, rows: usize, flat: &mut Vec<f32>) {
        let len = self.policy.memory_len;
        flat.clear();
        for (row, memory) in self
            .memories
            .as_deref()
            .unwrap_or_default()
            .iter()
            .enumerate()
        {
            let layers = memory
                .layers
                .iter()
                .chain(memory.critic_layers.iter().flatten());
            for state in layers.flatten() {
                flat.extend(state);
            }
            flat.resize((row + 1) * len, 0.0);
        }
        flat.resize(rows * len, 0.0);
    }

    fn write_memories(&mut self, flat: &[f32], has_run_critic: bool) {
        let len = self.policy.memory_len;
        for (row, memory) in self
            .memories
            .as_deref_mut()
            .unwrap_or_default()
            .iter_mut()
            .enumerate()
        {
            if !has_run_critic && !self.policy.critic_lstms.is_empty() {
                memory.critic_layers = None;
            }
            let mut start = row * len;
            let layers = memory
                .layers
                .iter_mut()
                .chain(memory.critic_layers.iter_mut().flatten());
            for state in layers.flatten() {
                let end = start + state.len();
                state.copy_from_slice(&flat[start..end]);
                start = end;
            }
        }
    }

    /// The observations of `rows` as the network sees them. `buffer` holds them if they are not the raw ones.
    fn normalized<'b>(&'b self, rows: Range<usize>, buffer: &'b mut Vec<f32>) -> &'b [f32] {
        let len = self.policy.observation_len;
        if !self.stacked.is_empty() {
            return &self.stacked[rows.start * len..rows.end * len];
        }
        let raw = &self.observations[rows.start * len..rows.end * len];
        if self.policy.scalings.is_empty() {
            return raw;
        }
        raw.clone_into(buffer);
        for (row, scaled) in rows.zip(buffer.chunks_mut(len)) {
            for scaling in &self.policy.scalings {
                match self.doubles {
                    Some(doubles) => scaling.apply(&doubles[row * len..], scaled),
                    None => scaling.apply(&self.observations[row * len..], scaled),
                }
            }
        }
        buffer
    }

    fn forward(
        &self,
        function: &Function,
        workspace: &mut Workspace,
        rows: Range<usize>,
    ) -> Result<()> {
        let len = self.policy.memory_len;
        let observations = self.normalized(rows.clone(), &mut workspace.observations);
        let memory = &mut workspace.memory[rows.start * len..rows.end * len];
        function.run(
            &mut workspace.buffers,
            rows.len(),
            &[observations, &[], memory],
        )?;
        if len > 0 {
            memory.copy_from_slice(function.output(&workspace.buffers, 1));
        }
        Ok(())
    }

    /// The position of the first of a function's outputs after the LSTM states.
    fn after_memory(&self) -> usize {
        1 + usize::from(self.policy.memory_len > 0)
    }

    fn action_std(&self, function: &Function, workspace: &mut Workspace, rows: usize) {
        let policy = self.policy;
        if let Some(action_std) = &policy.action_std {
            let source = action_std
                .part
                .map(|_| function.output(&workspace.buffers, self.after_memory()));
            action_std.compute(
                &policy.cpu,
                source.unwrap_or_default(),
                rows,
                &mut workspace.std_devs,
            );
        }
    }

    /// One row of `all`, with its mask applied in `masked`. `row` counts within the batch, and `place` within its block.
    #[inline]
    fn outputs<'b>(
        &self,
        all: &'b [f32],
        [row, place]: [usize; 2],
        masked: &'b mut Vec<f32>,
    ) -> Result<&'b [f32]> {
        let distribution = &self.policy.distribution;
        let width = distribution.outputs;
        let outputs = &all[place * width..][..width];
        if outputs.iter().any(|value| value.is_nan()) {
            return Err(Error::invalid("the policy gives NaN for this observation"));
        }
        let (Some(masks), Head::Categorical(sizes)) = (self.masks, &distribution.head) else {
            return Ok(outputs);
        };
        outputs.clone_into(masked);
        apply_mask(&masks[row * width..][..width], masked);
        if groups(sizes, masked).any(|logits| logits[best(logits)] == FORBIDDEN) {
            return Err(Error::invalid("the mask allows no action"));
        }
        Ok(masked)
    }

    /// Leaves the action in the workspace too, as its distribution sees it.
    fn decide(
        &mut self,
        function: &Function,
        workspace: &mut Workspace,
        [row, place]: [usize; 2],
        has_decisions: bool,
    ) -> Result<Decision> {
        let policy = self.policy;
        let distribution = &policy.distribution;
        let width = distribution.outputs;
        let all = function.output(&workspace.buffers, 0);
        let outputs = self.outputs(all, [row, place], &mut workspace.outputs)?;
        let std_devs = workspace
            .std_devs
            .values
            .get(place * width..(place + 1) * width)
            .unwrap_or_default();
        let networks = Row { outputs, std_devs };

        let action = &mut workspace.action;
        action.clear();
        match (&mut self.choice, policy.exploration_rate) {
            (Choice::Given(actions), _) => policy.encode(&actions[row], action)?,
            (Choice::Sampled(random), Some(rate)) => {
                action.push(explore(outputs, rate, random) as f32)
            }
            (Choice::Sampled(random), None) if policy.has_probabilities() => {
                distribution.sample(networks, random, action)
            }
            _ => distribution.mode(outputs, action),
        }
        let mut decision = Decision {
            action: policy.decode(action),
            log_probability: None,
            value: None,
            action_std: None,
        };
        if let Choice::Given(actions) = self.choice {
            decision.action.clone_from(&actions[row]);
        }
        if !has_decisions {
            return Ok(decision);
        }
        if policy.has_probabilities() {
            let score = distribution.score(networks, action, &mut workspace.grads);
            decision.log_probability = Some(score.log_prob);
            decision.action_std = Some(match distribution.head {
                Head::Continuous { .. } => std_devs.iter().sum::<f32>() / width as f32,
                _ => score.entropy,
            });
        }
        let knows_episode = self
            .memories
            .as_ref()
            .is_none_or(|memories| memories[row].critic_layers.is_some());
        if policy.exploration_rate.is_some() {
            decision.value = Some(outputs[action[0] as usize]);
        } else if policy.has_value && knows_episode {
            let has_source = policy
                .action_std
                .as_ref()
                .is_some_and(|action_std| action_std.part.is_some());
            let position = self.after_memory() + usize::from(has_source);
            decision.value = Some(function.output(&workspace.buffers, position)[place]);
        }
        Ok(decision)
    }
}

fn has_sizes(layers: &[[Vec<f32>; 2]], sizes: &[usize]) -> bool {
    let found = layers.iter().map(|states| states.each_ref().map(Vec::len));
    found.eq(sizes.iter().map(|&size| [size; 2]))
}

/// The best action, or at this rate any that is not forbidden.
fn explore(values: &[f32], rate: f64, random: &mut Xoshiro256PlusPlus) -> usize {
    if random.random::<f64>() >= rate {
        return best(values);
    }
    let mut allowed = (0..values.len()).filter(|&choice| values[choice] > FORBIDDEN);
    let drawn = random.random_range(0..allowed.clone().count().max(1));
    allowed.nth(drawn).unwrap_or(0)
}
