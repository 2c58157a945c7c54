//! The blueprint that a checkpoint's settings call for, one family of policies after another.

use super::builder::{Builder, Sequential, total};
use super::network::Layer;
use super::policy_kwargs::Settings;
use crate::error::{Error, Result};
use crate::limits::LAYERS;
use crate::lowering::blueprint::{Actor, Blueprint, Exploration, Head, Kind, PartId};
use crate::model::{Checkpoint, Family, Role, Space, Value};

const SQUASHED: Head = Head::Continuous {
    tanh: true,
    rescale: true,
};

/// `None` for a user's own policy class.
pub(crate) fn lower(checkpoint: &Checkpoint) -> Result<Option<Blueprint>> {
    let Some(Role::Policy(family, default_extractor)) = checkpoint.policy_class.role() else {
        return Ok(None);
    };
    let settings = Settings::new(checkpoint, family, default_extractor)?;
    let builder = Builder {
        checkpoint,
        settings,
        parts: Vec::new(),
        shapes: Default::default(),
        recovered: Default::default(),
        is_open: false,
    };
    let mut blueprint = match family {
        Family::ActorCritic | Family::Maskable | Family::Recurrent => builder.actor_critic(),
        Family::Dqn | Family::QrDqn => builder.q_network(),
        Family::Sac | Family::Tqc | Family::CrossQ => builder.soft_actor(),
        Family::Td3 => builder.deterministic_actor(),
        Family::Ars | Family::ArsLinear => builder.random_search(),
    }?;
    // Before SB3 1.6 gSDE could have layers of its own, which only exploration uses.
    if checkpoint
        .policy_kwargs
        .get("sde_net_arch")
        .is_some_and(|layers| !layers.is_none())
    {
        blueprint.is_open = true;
        blueprint.shapes.shift_remove(if family.is_on_policy() {
            "log_std"
        } else {
            "actor.log_std"
        });
    }
    Ok(Some(blueprint))
}

impl Checkpoint {
    /// The blueprint, for those who cannot do without one.
    #[doc(hidden)]
    pub fn blueprint(&self) -> Result<Blueprint> {
        match lower(self)? {
            Some(blueprint) if !self.is_network_refused() => Ok(blueprint),
            _ => Err(Error::unsupported(format!(
                "the network of {} is defined by code that only Python can run",
                self.policy_class
            ))),
        }
    }
}

impl Builder<'_> {
    fn finish(self, actor: Actor) -> Blueprint {
        Blueprint {
            parts: self.parts,
            actor,
            value: None,
            critics: Vec::new(),
            target_actor: None,
            target_critics: Vec::new(),
            shapes: self.shapes,
            recovered: self.recovered,
            observation_len: self.checkpoint.observation_space.flat_len().unwrap_or(0),
            is_open: self.is_open,
        }
    }

    /// PPO, A2C, TRPO, MaskablePPO and RecurrentPPO.
    fn actor_critic(mut self) -> Result<Blueprint> {
        let (outputs, mut head) = self.head(self.settings.flag("squash_output", false)?)?;
        // `state_dict` lists the policy's own parameter first.
        if matches!(head, Head::Continuous { .. }) {
            self.tensor("log_std".to_owned(), &[outputs]);
        }
        let mut actor = self.extractor("features_extractor")?;
        self.extractor("pi_features_extractor")?;
        let mut critic = self.extractor("vf_features_extractor")?;
        if self.settings.flag("share_features_extractor", true)? {
            critic = actor;
        }

        // The LSTMs run first, yet are registered last.
        let earlier = std::mem::take(&mut self.shapes);
        if self.settings.family == Family::Recurrent {
            (actor, critic) = self.recurrent_layers(actor, critic)?;
        }
        let recurrent_shapes = std::mem::replace(&mut self.shapes, earlier);

        let [latent, critic] = if self.checkpoint.policy_class.is_of_networks() {
            self.recovered_trunk([actor, critic])?
        } else {
            self.mlp_extractor([actor, critic])?
        };
        let output = self.linear(latent, "action_net", outputs, true);
        let value = self.linear(critic, "value_net", 1, true);
        self.shapes.extend(recurrent_shapes);

        let mut exploration = None;
        if let Head::Continuous { tanh, .. } = &mut head {
            let noise = self.on_policy_exploration(latent, outputs)?;
            *tanh &= matches!(noise, Exploration::StateDependent { .. });
            exploration = Some(noise);
        }
        Ok(Blueprint {
            value: Some(value),
            ..self.finish(Actor {
                output,
                head,
                exploration,
            })
        })
    }

    fn mlp_extractor(&mut self, [actor, critic]: [PartId; 2]) -> Result<[PartId; 2]> {
        let architecture = self.settings.architecture()?;
        let mut layers = |input, name: &str, sizes: &[usize]| {
            self.hidden_layers(
                input,
                &mut Sequential::new(format!("mlp_extractor.{name}")),
                sizes,
            )
        };
        let shared = layers(actor, "shared_net", &architecture.shared)?;
        let critic = if critic == actor {
            shared
        } else {
            layers(critic, "shared_net", &architecture.shared)?
        };
        Ok([
            layers(shared, "policy_net", &architecture.actor)?,
            layers(critic, "value_net", &architecture.critic)?,
        ])
    }

    fn recurrent_layers(&mut self, actor: PartId, critic: PartId) -> Result<(PartId, PartId)> {
        let hidden = self.settings.size("lstm_hidden_size", 256)?;
        let actor = self.lstm(actor, "lstm_actor", hidden)?;
        let critic = if self.settings.flag("shared_lstm", false)? {
            self.apply(Layer::StopGradient, actor)
        } else if self.settings.flag("enable_critic_lstm", true)? {
            self.lstm(critic, "lstm_critic", hidden)?
        } else {
            self.linear(critic, "critic", hidden, true)
        };
        Ok((actor, critic))
    }

    fn on_policy_exploration(&mut self, latent: PartId, actions: usize) -> Result<Exploration> {
        let log_std = "log_std".to_owned();
        let expln = self.settings.flag("use_expln", false)?;
        if self
            .checkpoint
            .attributes
            .get("use_sde")
            .and_then(Value::as_bool)
            != Some(true)
        {
            return Ok(Exploration::Fixed { log_std });
        }
        let rows = self.width(latent, "action_net.weight");
        let columns = if self.settings.flag("full_std", true)? {
            actions
        } else {
            1
        };
        let log_std = self.tensor(log_std, &[rows, columns]);
        Ok(Exploration::StateDependent {
            latent,
            log_std,
            expln,
        })
    }

    /// DQN and QR-DQN.
    fn q_network(mut self) -> Result<Blueprint> {
        let Space::Discrete { n: actions, .. } = self.checkpoint.action_space else {
            return Err(self.wrong_actions());
        };
        let name = if self.settings.family == Family::QrDqn {
            "quantile_net"
        } else {
            "q_net"
        };
        let output = self.action_values(name, name, actions)?;
        let target = self.action_values(&format!("{name}_target"), name, actions)?;
        let actor = Actor {
            output,
            head: Head::Categorical(vec![actions]),
            exploration: None,
        };
        Ok(Blueprint {
            target_actor: Some(target),
            ..self.finish(actor)
        })
    }

    fn action_values(&mut self, owner: &str, name: &str, actions: usize) -> Result<PartId> {
        let has_quantiles = self.settings.family == Family::QrDqn;
        let quantiles = if has_quantiles {
            self.settings.size("n_quantiles", 200)?
        } else {
            1
        };
        let sizes = self.settings.architecture()?.actor;
        let features = self.extractor(&format!("{owner}.features_extractor"))?;
        let values = self.mlp(
            features,
            Sequential::new(format!("{owner}.{name}")),
            &sizes,
            actions.saturating_mul(quantiles),
        )?;
        Ok(if has_quantiles {
            self.add(
                Layer::QuantileMean { quantiles },
                vec![values],
                Some(actions),
            )
        } else {
            values
        })
    }

    /// SAC, TQC and CrossQ.
    fn soft_actor(mut self) -> Result<Blueprint> {
        let actions = self.continuous_actions()?;
        let architecture = self.settings.architecture()?;
        let is_crossq = self.settings.family == Family::CrossQ;
        let has_renorm = is_crossq && self.settings.flag("batch_norm", true)?;
        let uses_sde = self.settings.flag("use_sde", false)?;
        // `state_dict` lists the actor's own parameter first. Its shape is known only below.
        if uses_sde {
            self.tensor("actor.log_std".to_owned(), &[]);
        }
        let features = self.extractor("actor.features_extractor")?;
        let mut layers = Sequential::new("actor.latent_pi").with_renorm(has_renorm);
        let mut latent = self.hidden_layers(features, &mut layers, &architecture.actor)?;
        if has_renorm && !architecture.actor.is_empty() {
            latent = self.batch_renorm(latent, layers.next_module())?;
        }

        let bound = self.settings.bound("clip_mean", 2.0)?;
        let is_clamped = uses_sde && bound > 0.0;
        let mean_layer = if is_clamped { "actor.mu.0" } else { "actor.mu" };
        let mut output = self.linear(latent, mean_layer, actions, true);
        if is_clamped && bound.is_finite() {
            output = self.apply(Layer::Clamp { bound }, output);
        }
        let exploration = if uses_sde {
            let rows = self.width(latent, &format!("{mean_layer}.weight"));
            let log_std = self.tensor("actor.log_std".to_owned(), &[rows, actions]);
            let expln = self
                .checkpoint
                .policy_kwargs
                .get("use_expln")
                .and_then(Value::as_bool)
                == Some(true);
            Exploration::StateDependent {
                latent,
                log_std,
                expln,
            }
        } else {
            Exploration::Predicted {
                log_std: self.linear(latent, "actor.log_std", actions, true),
            }
        };

        let outputs = if self.settings.family == Family::Tqc {
            self.settings.size("n_quantiles", 25)?
        } else {
            1
        };
        let critics = self.critics("critic", &architecture.critic, outputs, has_renorm)?;
        let target_critics = if is_crossq {
            Vec::new()
        } else {
            self.critics("critic_target", &architecture.critic, outputs, false)?
        };
        let actor = Actor {
            output,
            head: SQUASHED,
            exploration: Some(exploration),
        };
        Ok(Blueprint {
            critics,
            target_critics,
            ..self.finish(actor)
        })
    }

    /// TD3 and DDPG.
    fn deterministic_actor(mut self) -> Result<Blueprint> {
        let actions = self.continuous_actions()?;
        let architecture = self.settings.architecture()?;
        let features = self.extractor("actor.features_extractor")?;
        let output = self.mlp(
            features,
            Sequential::new("actor.mu"),
            &architecture.actor,
            actions,
        )?;
        let features = self.extractor("actor_target.features_extractor")?;
        let target = self.mlp(
            features,
            Sequential::new("actor_target.mu"),
            &architecture.actor,
            actions,
        )?;
        let critics = self.critics("critic", &architecture.critic, 1, false)?;
        let target_critics = self.critics("critic_target", &architecture.critic, 1, false)?;
        let actor = Actor {
            output,
            head: SQUASHED,
            exploration: None,
        };
        Ok(Blueprint {
            critics,
            target_actor: Some(target),
            target_critics,
            ..self.finish(actor)
        })
    }

    fn critics(
        &mut self,
        owner: &str,
        sizes: &[usize],
        outputs: usize,
        has_renorm: bool,
    ) -> Result<Vec<PartId>> {
        let count = self.settings.size("n_critics", 2)?;
        LAYERS.check(count.saturating_mul(sizes.len() + 1))?;
        let mut features = self.extractor(&format!("{owner}.features_extractor"))?;
        // Only the actor's loss trains an extractor that is shared.
        if self.checkpoint.shares_extractor() {
            features = self.apply(Layer::StopGradient, features);
        }
        let action = self.add(Kind::Action, Vec::new(), Some(self.continuous_actions()?));
        let input = self.concat(vec![features, action]);
        let mut critics = Vec::new();
        for index in 0..count {
            let layers = Sequential::new(format!("{owner}.qf{index}")).with_renorm(has_renorm);
            critics.push(self.mlp(input, layers, sizes, outputs)?);
        }
        Ok(critics)
    }

    /// ARS.
    fn random_search(mut self) -> Result<Blueprint> {
        let is_deep = self.settings.family == Family::Ars;
        let (outputs, head) = self.head(self.settings.flag("squash_output", is_deep)?)?;
        let layers =
            Sequential::new("action_net").with_bias(self.settings.flag("with_bias", is_deep)?);
        let features = self.extractor("features_extractor")?;
        let output = self.mlp(
            features,
            layers,
            &self.settings.architecture()?.actor,
            outputs,
        )?;
        Ok(self.finish(Actor {
            output,
            head,
            exploration: None,
        }))
    }

    /// How many outputs the actor has, and what they mean.
    fn head(&self, squash: bool) -> Result<(usize, Head)> {
        let space = &self.checkpoint.action_space;
        if let Some(sizes) = space.choices() {
            return Ok((total(sizes.iter().copied()), Head::Categorical(sizes)));
        }
        let len = space.flat_len().ok_or_else(|| self.wrong_actions())?;
        match space {
            Space::MultiBinary { .. } if self.settings.family != Family::Maskable => {
                Ok((len, Head::Bernoulli))
            }
            // The test keeps a huge count in a small file from being allocated.
            Space::MultiBinary { .. }
                if self
                    .checkpoint
                    .tensors
                    .iter()
                    .any(|(_, tensor)| tensor.len() >= len) =>
            {
                Ok((2 * len, Head::Categorical(vec![2; len])))
            }
            Space::Box { .. } => Ok((
                len,
                Head::Continuous {
                    tanh: squash,
                    rescale: squash,
                },
            )),
            _ => Err(self.wrong_actions()),
        }
    }

    fn continuous_actions(&self) -> Result<usize> {
        match &self.checkpoint.action_space {
            Space::Box { low, .. } => Ok(low.len()),
            _ => Err(self.wrong_actions()),
        }
    }

    fn wrong_actions(&self) -> Error {
        Error::invalid(format!(
            "{} cannot act in {}",
            self.checkpoint.policy_class.name(),
            self.checkpoint.action_space
        ))
    }
}
