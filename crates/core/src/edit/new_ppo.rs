//! A PPO checkpoint made from nothing.

use crate::error::{Error, Result};
use crate::model::{Algorithm, Checkpoint, ClassName, Map, Space, Tensor, Value, keys, tensor};
use crate::schedule::Schedule;

impl Checkpoint {
    /// An untrained PPO agent with SB3's default hyper-parameters.
    ///
    /// The policy class follows from the observation space, and `policy_kwargs` are SB3's. The
    /// weights are fixed pseudo-random numbers at SB3's scale; put your own in with
    /// [`set_tensor`](Self::set_tensor).
    ///
    /// ```
    /// # use ckpt_core as ckpt_migrate;
    /// # std::env::set_current_dir("../..").unwrap();
    /// use ckpt_migrate::{Checkpoint, Map, Space, Tensor, Value};
    ///
    /// let layers = Map::from_iter([("net_arch", Value::List(vec![16.into()]))]);
    /// let observations = Space::vector(&[-1.0; 4], &[1.0; 4])?;
    /// let mut agent = Checkpoint::new_ppo(observations, Space::discrete(2), layers)?;
    /// agent.set_tensor("action_net.bias", Tensor::from_f32(&[2], &[0.5, -0.5])?)?;
    /// assert!(agent.set_tensor("action_net.bias", Tensor::from_f32(&[1], &[0.5])?).is_err());
    /// # Ok::<(), ckpt_migrate::Error>(())
    /// ```
    ///
    /// # Errors
    /// If SB3 could not build that policy, or it has a layer that only Python can build.
    pub fn new_ppo(
        observation_space: Space,
        action_space: Space,
        policy_kwargs: Map<Value>,
    ) -> Result<Self> {
        let class = match &observation_space {
            Space::Dict(_) => "MultiInputActorCriticPolicy",
            space if space.is_image() => "ActorCriticCnnPolicy",
            _ => "ActorCriticPolicy",
        };
        let mut new = Self::blank(
            Algorithm::Ppo,
            ClassName::literal("stable_baselines3.common.policies", class),
            observation_space,
            action_space,
        );
        new.policy_kwargs = policy_kwargs;
        new.schedules.extend([
            (keys::schedule::LEARNING_RATE, Schedule::constant(3e-4)),
            (keys::schedule::CLIP_RANGE, Schedule::constant(0.2)),
        ]);
        new.attributes.extend(
            [
                (keys::VERBOSE.name, 0),
                (keys::N_ENVS.name, 1),
                (keys::N_STEPS.name, 2048),
                (keys::BATCH_SIZE.name, 64),
                (keys::N_EPOCHS.name, 10),
                (keys::SDE_SAMPLE_FREQ.name, -1),
            ]
            .map(|(key, value)| (key, value.into())),
        );
        new.attributes.extend(
            [
                (keys::GAMMA.name, 0.99),
                (keys::GAE_LAMBDA.name, 0.95),
                (keys::ENT_COEF.name, 0.0),
                (keys::VF_COEF.name, 0.5),
                (keys::MAX_GRAD_NORM.name, 0.5),
            ]
            .map(|(key, value)| (key, value.into())),
        );
        new.attributes.extend([
            (keys::NORMALIZE_ADVANTAGE.name, true.into()),
            (keys::USE_SDE.name, false.into()),
            (keys::TARGET_KL.name, Value::None),
        ]);

        let blueprint = crate::lowering::lower(&new)?.filter(|blueprint| !blueprint.is_open);
        let shapes = blueprint
            .ok_or_else(|| {
                Error::unsupported("only Python can build the weights of a user's own class")
            })?
            .shapes;
        let log_std = new
            .policy_kwargs
            .get(keys::LOG_STD_INIT.name)
            .and_then(Value::as_f64)
            .unwrap_or(0.0) as f32;
        let mut seed = 0;
        for (name, shape) in shapes.iter() {
            let len = tensor::element_count(shape)?;
            let values = match shape[..] {
                _ if name == "log_std" => vec![log_std; len],
                [rows, _, ..] if len > 0 => {
                    let gain = if name.starts_with("action_net") {
                        0.01
                    } else if name.starts_with("value_net") {
                        1.0
                    } else {
                        2f32.sqrt()
                    };
                    // Uniform, with the variance of SB3's orthogonal initialisation.
                    let bound = gain * (3.0 / rows.max(len / rows) as f32).sqrt();
                    (0..len).map(|_| bound * uniform(&mut seed)).collect()
                }
                _ => vec![0.0; len],
            };
            new.tensors.insert(name, Tensor::from_f32(shape, &values)?);
            let original = new
                .original_of(name)
                .and_then(|original| new.tensors.get(&original).cloned());
            if let Some(tensor) = original {
                new.tensors.insert(name, tensor);
            }
        }
        new.reset_optimizer("policy.optimizer", true)?;
        new.name_parameters();
        new.validate()?;
        Ok(new)
    }
}

/// From -1 to 1, by SplitMix64.
fn uniform(state: &mut u64) -> f32 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (mixed >> 40) as f32 / (1 << 23) as f32 - 1.0
}
