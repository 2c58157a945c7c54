//! The five classic control tasks, with Gymnasium's constants and time limits.

use std::f64::consts::PI;

use super::seeding::Generator;
use super::single::{Env, Step};
use crate::error::{EnvError, Error, Result};
use ckpt_core::model::Space;

#[derive(Clone, Copy)]
pub(super) enum Task {
    CartPole,
    Acrobot,
    MountainCar,
    MountainCarContinuous,
    Pendulum,
}

/// Each id with its task and its time limit.
pub(super) const TASKS: [(&str, Task, u32); 6] = [
    ("CartPole-v1", Task::CartPole, 500),
    ("CartPole-v0", Task::CartPole, 200),
    ("Acrobot-v1", Task::Acrobot, 500),
    ("MountainCar-v0", Task::MountainCar, 200),
    ("MountainCarContinuous-v0", Task::MountainCarContinuous, 999),
    ("Pendulum-v1", Task::Pendulum, 200),
];

const POLE_LIMIT: f64 = 12.0 * PI / 180.0;
const JOINT_SPEEDS: [f64; 2] = [4.0 * PI, 9.0 * PI];

#[derive(Clone)]
pub(super) struct Classic {
    task: Task,
    observation_space: Space,
    action_space: Space,
    limit: u32,
    steps: u32,
    /// Tasks with two variables leave the rest at 0.
    state: [f64; 4],
}

impl Classic {
    pub fn named(id: &str) -> Result<Self> {
        let unknown = || Error::invalid(format!("no native environment has the id `{id}`"));
        let &(_, task, limit) = TASKS
            .iter()
            .find(|(known, ..)| *known == id)
            .ok_or_else(unknown)?;
        let valley = || Space::vector(&[-1.2, -0.07], &[0.6, 0.07]);
        let (observation_space, action_space) = match task {
            Task::CartPole => (
                within(&[4.8, f64::INFINITY, 2.0 * POLE_LIMIT, f64::INFINITY])?,
                Space::discrete(2),
            ),
            Task::Acrobot => (
                within(&[1.0, 1.0, 1.0, 1.0, JOINT_SPEEDS[0], JOINT_SPEEDS[1]])?,
                Space::discrete(3),
            ),
            Task::MountainCar => (valley()?, Space::discrete(3)),
            Task::MountainCarContinuous => (valley()?, within(&[1.0])?),
            Task::Pendulum => (within(&[1.0, 1.0, 8.0])?, within(&[2.0])?),
        };
        Ok(Self {
            task,
            observation_space,
            action_space,
            limit,
            steps: 0,
            state: [0.0; 4],
        })
    }

    fn observe(&self, observation: &mut [f32]) {
        let [a, b, c, d] = self.state;
        let values: &[f64] = match self.task {
            Task::CartPole | Task::MountainCar | Task::MountainCarContinuous => &self.state,
            Task::Acrobot => &[a.cos(), a.sin(), b.cos(), b.sin(), c, d],
            Task::Pendulum => &[a.cos(), a.sin(), b],
        };
        for (slot, &value) in observation.iter_mut().zip(values) {
            *slot = value as f32;
        }
    }
}

impl Env for Classic {
    fn observation_space(&self) -> Space {
        self.observation_space.clone()
    }

    fn action_space(&self) -> Space {
        self.action_space.clone()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), EnvError> {
        let mut random = Generator::new(seed);
        let mut within = |bound: f64| random.uniform(-bound, bound);
        self.state = match self.task {
            Task::CartPole => [0.05; 4].map(within),
            Task::Acrobot => [0.1; 4].map(|bound| f64::from(within(bound) as f32)),
            Task::MountainCar | Task::MountainCarContinuous => {
                [random.uniform(-0.6, -0.4), 0.0, 0.0, 0.0]
            }
            Task::Pendulum => [within(PI), within(1.0), 0.0, 0.0],
        };
        self.steps = 0;
        self.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, EnvError> {
        let action = f64::from(action[0]);
        let state = &mut self.state;
        let (reward, terminated) = match self.task {
            Task::CartPole => (1.0, cart_pole(state, 20.0 * action - 10.0)),
            Task::Acrobot if acrobot(state, action - 1.0) => (0.0, true),
            Task::Acrobot => (-1.0, false),
            Task::MountainCar => (-1.0, mountain_car(state, 0.001 * (action - 1.0), 0.5)),
            Task::MountainCarContinuous => {
                let has_arrived = mountain_car(state, 0.0015 * action.clamp(-1.0, 1.0), 0.45);
                (
                    100.0 * f64::from(has_arrived) - 0.1 * action * action,
                    has_arrived,
                )
            }
            Task::Pendulum => (pendulum(state, action.clamp(-2.0, 2.0)), false),
        };
        self.steps += 1;
        self.observe(observation);
        Ok(Step::new(reward, terminated, self.steps >= self.limit))
    }
}

/// From `-high` to `high`.
fn within(high: &[f64]) -> Result<Space> {
    let high: Vec<_> = high.iter().map(|&bound| bound as f32).collect();
    let low: Vec<_> = high.iter().map(|bound| -bound).collect();
    Ok(Space::vector(&low, &high)?)
}

/// One Euler step. Returns whether the cart or the pole is out of bounds.
fn cart_pole(state: &mut [f64; 4], force: f64) -> bool {
    const POLE_MASS: f64 = 0.1;
    const MASS: f64 = 1.1;
    const HALF_LENGTH: f64 = 0.5;
    let [_, speed, angle, spin] = *state;
    let (sin, cos) = angle.sin_cos();
    let push = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / MASS;
    let swing =
        (9.8 * sin - cos * push) / (HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / MASS));
    *state = advanced(
        *state,
        [
            speed,
            push - POLE_MASS * HALF_LENGTH * swing * cos / MASS,
            spin,
            swing,
        ],
        0.02,
    );
    state[0].abs() > 2.4 || state[2].abs() > POLE_LIMIT
}

/// One Runge-Kutta step of two unit links. Returns whether the tip is above the line.
fn acrobot(state: &mut [f64; 4], torque: f64) -> bool {
    const TIME: f64 = 0.2;
    let grad = |[upper, lower, upper_spin, lower_spin]: [f64; 4]| {
        let (sin, cos) = lower.sin_cos();
        let inertia = 3.5 + cos;
        let coupling = 1.25 + 0.5 * cos;
        let lower_pull = 4.9 * (upper + lower).sin();
        let upper_pull =
            14.7 * upper.sin() + lower_pull - lower_spin * sin * (0.5 * lower_spin + upper_spin);
        let lower_swing = (torque + coupling / inertia * upper_pull
            - 0.5 * upper_spin * upper_spin * sin
            - lower_pull)
            / (1.25 - coupling * coupling / inertia);
        [
            upper_spin,
            lower_spin,
            -(coupling * lower_swing + upper_pull) / inertia,
            lower_swing,
        ]
    };
    let first = grad(*state);
    let second = grad(advanced(*state, first, TIME / 2.0));
    let third = grad(advanced(*state, second, TIME / 2.0));
    let fourth = grad(advanced(*state, third, TIME));
    let [upper, lower, upper_spin, lower_spin] = advanced(
        *state,
        std::array::from_fn(|index| {
            first[index] + 2.0 * (second[index] + third[index]) + fourth[index]
        }),
        TIME / 6.0,
    );
    let [upper_most, lower_most] = JOINT_SPEEDS;
    *state = [
        wrapped(upper),
        wrapped(lower),
        upper_spin.clamp(-upper_most, upper_most),
        lower_spin.clamp(-lower_most, lower_most),
    ];
    -upper.cos() - (upper + lower).cos() > 1.0
}

/// Returns whether the car has reached `goal`.
fn mountain_car([position, speed, ..]: &mut [f64; 4], push: f64, goal: f64) -> bool {
    *speed = (*speed + push - 0.0025 * (3.0 * *position).cos()).clamp(-0.07, 0.07);
    *position = (*position + *speed).clamp(-1.2, 0.6);
    if *position == -1.2 {
        *speed = speed.max(0.0);
    }
    *position >= goal && *speed >= 0.0
}

/// Returns the reward.
fn pendulum([angle, spin, ..]: &mut [f64; 4], torque: f64) -> f64 {
    const TIME: f64 = 0.05;
    let cost = wrapped(*angle).powi(2) + 0.1 * *spin * *spin + 0.001 * torque * torque;
    *spin = (*spin + (15.0 * angle.sin() + 3.0 * torque) * TIME).clamp(-8.0, 8.0);
    *angle += *spin * TIME;
    -cost
}

fn advanced(state: [f64; 4], grad: [f64; 4], time: f64) -> [f64; 4] {
    std::array::from_fn(|index| state[index] + time * grad[index])
}

fn wrapped(angle: f64) -> f64 {
    (angle + PI).rem_euclid(2.0 * PI) - PI
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct Transition {
        id: String,
        limit: u32,
        state: Vec<f64>,
        action: f32,
        observation: Vec<f32>,
        reward: f64,
        terminated: bool,
    }

    #[test]
    fn each_step_is_gymnasiums() {
        let mut ids = std::collections::BTreeSet::new();
        for line in include_str!("../../../../fixtures/classic-control.jsonl").lines() {
            let wanted: Transition = serde_json::from_str(line).unwrap();
            let mut env = Classic::named(&wanted.id).unwrap();
            let mut observation = vec![0.0; wanted.observation.len()];
            env.state[..wanted.state.len()].copy_from_slice(&wanted.state);
            let step = env.step(&[wanted.action], &mut observation).unwrap();
            assert!(
                observation
                    .iter()
                    .zip(&wanted.observation)
                    .all(|(a, b)| (a - b).abs() <= 1e-6 * b.abs().max(1.0)),
                "{observation:?}, {line}"
            );
            assert!(
                (step.reward - wanted.reward).abs() < 1e-6,
                "{step:?}, {line}"
            );
            assert_eq!(
                (step.end, env.limit),
                (Step::new(0.0, wanted.terminated, false).end, wanted.limit),
                "{line}"
            );
            ids.insert(wanted.id);
        }
        assert_eq!(ids.len(), TASKS.len());
    }
}
