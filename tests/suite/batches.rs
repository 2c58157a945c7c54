//! `Policy::batch`: many observations, samples, log-probabilities and values.

use ckpt_migrate::{Action, Policy};

use crate::support::open;

fn policy(name: &str) -> Policy {
    Policy::new(&open(name)).unwrap()
}

#[test]
fn a_batch_acts_as_its_observations_do_alone() {
    let observations: Vec<_> = (0..4 * 300).map(|index| (index as f32).sin()).collect();
    for name in ["ppo-cartpole.zip", "recurrent-cuda.zip", "qrdqn.zip"] {
        let policy = policy(name);
        let alone: Vec<_> = observations
            .chunks(4)
            .map(|row| policy.predict(row).unwrap())
            .collect();
        assert_eq!(policy.batch(&observations).actions().unwrap(), alone);
        assert_eq!(policy.batch(&[]).actions().unwrap(), []);
        assert!(policy.batch(&observations[1..]).actions().is_err());
    }
}

#[test]
fn actions_are_drawn_as_often_as_their_probability_says() {
    let policy = policy("ppo-cartpole.zip");
    let observation = [0.0, 0.1, 0.0, -0.1];
    let left = [Action::Discrete(vec![0])];
    let judged = policy
        .batch(&observation)
        .taking(&left)
        .decisions()
        .unwrap();
    let drawn = policy
        .batch(&observation.repeat(10_000))
        .sampled(0)
        .actions()
        .unwrap();
    let share = drawn.iter().filter(|&action| *action == left[0]).count() as f32 / 1e4;
    assert!((share - judged[0].log_probability.unwrap().exp()).abs() < 0.02);
}

#[test]
fn a_critic_that_missed_a_step_gives_no_value() {
    let policy = policy("recurrent-cuda.zip");
    let mut memories = [policy.memory()];
    let mut value = |has_stepped| {
        if has_stepped {
            policy.step(&[0.1; 4], &mut memories[0], None).unwrap();
        }
        policy
            .batch(&[0.1; 4])
            .memories(&mut memories)
            .decisions()
            .unwrap()[0]
            .value
    };
    assert_ne!(value(false), value(false));
    assert_eq!(value(true), None);
}
