//! Builds a PPO agent from nothing, trains it on an environment written here, and saves it for SB3.
//!
//! Usage: `own_env OUT.zip`

use ckpt_migrate::train::{Env, EnvError, Envs, Options, Step, Trainer};
use ckpt_migrate::{Checkpoint, Map, Space};

const LENGTH: usize = 8;

/// Each step costs 1, until the agent has walked right to the end.
#[derive(Clone, Default)]
struct Corridor {
    position: usize,
    steps: usize,
}

impl Env for Corridor {
    fn observation_space(&self) -> Space {
        Space::discrete(LENGTH + 1)
    }

    fn action_space(&self) -> Space {
        Space::discrete(2)
    }

    fn reset(&mut self, _seed: u64, observation: &mut [f32]) -> Result<(), EnvError> {
        *self = Self::default();
        observation[0] = 0.0;
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, EnvError> {
        self.position = if action[0] == 1.0 {
            self.position + 1
        } else {
            self.position.saturating_sub(1)
        };
        self.steps += 1;
        observation[0] = self.position as f32;
        Ok(Step::new(-1.0, self.position == LENGTH, self.steps == 50))
    }
}

fn main() -> Result<(), EnvError> {
    let path = std::env::args_os().nth(1).ok_or("usage: own_env OUT.zip")?;
    let corridor = Corridor::default();
    let mut agent = Checkpoint::new_ppo(
        corridor.observation_space(),
        corridor.action_space(),
        Map::new(),
    )?;
    agent.attributes.insert("n_steps", 256.into());

    let mut options = Options::default();
    options.seed = Some(0);
    let mut trainer = Trainer::new(agent, Envs::new(vec![corridor; 4])?, &options)?;
    trainer.extend(5_000);
    while !trainer.is_finished() {
        let update = trainer.update()?;
        eprintln!(
            "step {}: reward {:.1}",
            update.num_timesteps,
            update.mean_reward.unwrap_or(f64::NAN)
        );
    }
    println!("{}", trainer.evaluate(1)?[0]);
    Ok(trainer.checkpoint()?.save(path)?)
}
