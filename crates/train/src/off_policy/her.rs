//! HER: most transitions of a sample are given a goal that their episode really reached.

use rand::{Rng, RngExt};

use crate::error::{Error, Result};
use ckpt_core::model::{DType, Map, Space, Tensor, Value, keys};

pub(crate) const HER_CLASS: &str = "HerReplayBuffer";

/// SB3's `goal_selection_strategy`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Strategy {
    Future,
    Final,
    Episode,
}

const STRATEGIES: [(&str, Strategy); 3] = [
    ("future", Strategy::Future),
    ("final", Strategy::Final),
    ("episode", Strategy::Episode),
];

/// One environment's rows of the ring, which end where the next step is written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Lane {
    /// Those of the episodes that are whole, which alone are sampled.
    whole: usize,
    /// Those that follow, of the episode that is going on.
    running: usize,
}

/// The episodes of a replay buffer. An item is `row * envs + env`.
pub(super) struct Hindsight {
    n_sampled_goal: f64,
    strategy: Strategy,
    /// The positions of `achieved_goal` and `desired_goal` among the parts of an observation.
    pub goals: [usize; 2],
    capacity: usize,
    lanes: Vec<Lane>,
    committed: Vec<Lane>,
    /// For each item of a whole episode: how many of its steps come before, and how many it has.
    places: Vec<[u32; 2]>,
}

impl Hindsight {
    /// `settings` are the buffer's arguments, or its attributes.
    pub fn new(settings: &Map<Value>, space: &Space, [capacity, envs]: [usize; 2]) -> Result<Self> {
        let name = settings
            .get(keys::GOAL_SELECTION_STRATEGY.name)
            .map_or(Some("future"), Value::as_str);
        let strategy = STRATEGIES
            .iter()
            .find(|(known, _)| name.is_some_and(|name| name.eq_ignore_ascii_case(known)));
        let n_sampled_goal = settings.setting(keys::N_SAMPLED_GOAL).unwrap_or(4.0);
        let parts = space.parts();
        let goals = ["achieved_goal", "desired_goal"]
            .map(|goal| parts.iter().position(|(key, _)| *key == Some(goal)));
        match (strategy, goals) {
            _ if settings.setting(keys::COPY_INFO_DICT) == Some(true) => Err(Error::unsupported(
                "this runtime cannot train HER with `copy_info_dict`",
            )),
            (Some(&(_, strategy)), [Some(achieved), Some(desired)])
                if n_sampled_goal >= 0.0
                    && parts[achieved].1.flat_len() == parts[desired].1.flat_len() =>
            {
                Ok(Self {
                    n_sampled_goal,
                    strategy,
                    goals: [achieved, desired],
                    capacity,
                    lanes: vec![Lane::default(); envs],
                    committed: vec![Lane::default(); envs],
                    places: vec![[0; 2]; capacity * envs],
                })
            }
            _ => Err(Error::invalid(
                "HER needs `achieved_goal` and `desired_goal` of one size, an `n_sampled_goal` from 0 on, and the strategy future, final or episode",
            )),
        }
    }

    fn ratio(&self) -> f64 {
        1.0 - 1.0 / (self.n_sampled_goal + 1.0)
    }

    /// How many transitions of a sample get another goal.
    pub fn relabelled(&self, count: usize) -> usize {
        (self.ratio() * count as f64) as usize
    }

    /// The item that lies `steps` before the row `position`.
    fn item(&self, position: usize, steps: usize, env: usize) -> usize {
        (position + self.capacity - steps) % self.capacity * self.lanes.len() + env
    }

    /// Counts the step that was written just before `position`. It costs the whole episode that it overwrites.
    pub fn add(&mut self, position: usize, env: usize, is_done: bool) {
        let overwritten = self.places[self.item(position, 1, env)][1] as usize;
        let lane = &mut self.lanes[env];
        if lane.whole + lane.running == self.capacity {
            lane.whole = lane.whole.saturating_sub(overwritten);
        }
        lane.running = (lane.running + 1).min(self.capacity);
        if is_done {
            self.end_episode(position, env);
        }
    }

    pub fn is_running(&self, env: usize) -> bool {
        self.lanes[env].running > 0
    }

    pub fn end_episode(&mut self, position: usize, env: usize) {
        let len = std::mem::take(&mut self.lanes[env].running);
        self.lanes[env].whole += len;
        for step in 0..len {
            let item = self.item(position, len - step, env);
            self.places[item] = [step as u32, len as u32];
        }
    }

    /// Finds the episodes in the `rows` before `position`.
    pub fn rebuild(
        &mut self,
        position: usize,
        env: usize,
        rows: usize,
        is_done: impl Fn(usize) -> bool,
    ) {
        self.lanes[env] = Lane::default();
        for left in (0..rows).rev() {
            let is_done = is_done(self.item(position, left + 1, env));
            self.add(
                (position + self.capacity - left) % self.capacity,
                env,
                is_done,
            );
        }
    }

    pub fn commit(&mut self) {
        self.committed.clone_from(&self.lanes);
    }

    /// Returns to the last commit, once the arrays have.
    pub fn roll_back(&mut self, position: usize, is_done: impl Fn(usize) -> bool) {
        for (env, lane) in self.committed.clone().into_iter().enumerate() {
            self.rebuild(position, env, lane.whole + lane.running, &is_done);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.whole == 0)
    }

    /// Any item of a whole episode.
    pub fn draw(&self, position: usize, random: &mut impl Rng) -> usize {
        let mut drawn =
            random.random_range(0..self.lanes.iter().map(|lane| lane.whole).sum::<usize>());
        let mut env = 0;
        while drawn >= self.lanes[env].whole {
            drawn -= self.lanes[env].whole;
            env += 1;
        }
        self.item(position, self.lanes[env].running + 1 + drawn, env)
    }

    /// The item whose next `achieved_goal` becomes the goal of `item`.
    pub fn draw_goal(&self, item: usize, random: &mut impl Rng) -> usize {
        let [step, len] = self.places[item];
        let chosen = match self.strategy {
            Strategy::Future => random.random_range(step..len),
            Strategy::Final => len - 1,
            Strategy::Episode => random.random_range(0..len),
        };
        self.item(
            item / self.lanes.len() + chosen as usize,
            step as usize,
            item % self.lanes.len(),
        )
    }

    /// Writes the attributes that SB3's buffer has for all this.
    pub fn store(&self, position: usize, attributes: &mut Map<Value>) -> Result<()> {
        let envs = self.lanes.len();
        let (mut starts, mut lengths) =
            (vec![0.0; self.places.len()], vec![0.0; self.places.len()]);
        let row = |steps: usize| (self.item(position, steps, 0) / envs) as f64;
        for (env, lane) in self.lanes.iter().enumerate() {
            for steps in 1..=lane.whole + lane.running {
                let item = self.item(position, steps, env);
                let [step, len] = self.places[item];
                (starts[item], lengths[item]) = if steps <= lane.running {
                    (row(lane.running), 0.0)
                } else {
                    (row(steps + step as usize), len.into())
                };
            }
        }
        let current: Vec<_> = self.lanes.iter().map(|lane| row(lane.running)).collect();
        let array = |shape: &[usize], values: &[f64]| {
            Tensor::from_f64_as(DType::I64, shape, values).map(Value::Array)
        };
        let shape = [self.capacity, envs];
        let strategy = STRATEGIES
            .iter()
            .find(|(_, strategy)| *strategy == self.strategy)
            .map_or("", |pair| pair.0);
        attributes.extend([
            ("ep_start", array(&shape, &starts)?),
            ("ep_length", array(&shape, &lengths)?),
            ("_current_ep_start", array(&[envs], &current)?),
            (
                "infos",
                Value::ObjectArray(
                    shape.into(),
                    vec![Value::Dict(Vec::new()); self.places.len()],
                ),
            ),
            ("her_ratio", self.ratio().into()),
            (keys::COPY_INFO_DICT.name, false.into()),
            (keys::GOAL_SELECTION_STRATEGY.name, strategy.into()),
            (
                keys::N_SAMPLED_GOAL.name,
                if self.n_sampled_goal.fract() == 0.0 {
                    (self.n_sampled_goal as u64).into()
                } else {
                    self.n_sampled_goal.into()
                },
            ),
        ]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;

    /// Episodes of 3, 4 and 2 steps and one step more, in a ring of 8 rows.
    fn filled(strategy: &str) -> Hindsight {
        let goal = Space::vector(&[0.0], &[1.0]).unwrap();
        let space = Space::Dict(Map::from_iter([
            ("achieved_goal", goal.clone()),
            ("desired_goal", goal),
        ]));
        let settings = Map::from_iter([("goal_selection_strategy", Value::from(strategy))]);
        let mut hindsight = Hindsight::new(&settings, &space, [8, 1]).unwrap();
        (1..=10).for_each(|step| hindsight.add(step % 8, 0, [3, 7, 9].contains(&step)));
        hindsight
    }

    fn drawn(draw: impl Fn(&mut Xoshiro256PlusPlus) -> usize) -> Vec<usize> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        Vec::from_iter(BTreeSet::from_iter((0..200).map(|_| draw(&mut random))))
    }

    #[test]
    fn only_whole_episodes_are_drawn() {
        assert_eq!(
            drawn(|random| filled("future").draw(2, random)),
            [0, 3, 4, 5, 6, 7]
        );
    }

    #[test]
    fn each_strategy_draws_from_its_part_of_the_episode() {
        for (strategy, item, goals) in [
            ("future", 4, &[4, 5, 6][..]),
            ("final", 4, &[6]),
            ("episode", 4, &[3, 4, 5, 6]),
            ("episode", 0, &[0, 7]),
        ] {
            assert_eq!(
                drawn(|random| filled(strategy).draw_goal(item, random)),
                goals,
                "{strategy}"
            );
        }
    }
}
