//! Builds the user's classes as SB3 would, and says what is to stand in their place.

use std::rc::Rc;
use std::sync::Arc;

use super::Item;
use super::modules::is_among;
use super::table::{self, Call, SB3_LAYERS};
use super::tracing::Pending;
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Arguments, Fields, Object, Value, field};
use crate::model::{self, ClassName, Extractor, Family, Map, Role, Space, keys};
use crate::pickle::Id;
use crate::recovered::{KEYWORD, Position};
use crate::schedule::Number;

/// What SB3's policies define or set. A user's policy may not, since SB3's own class takes its place.
const RESERVED: &str = "_build _dummy_schedule _get_action_dist_from_latent _predict _process_sequence _squash_output \
    _update_features_extractor action_dist action_net action_space activation_fn actor actor_kwargs actor_target \
    batch_norm_params critic critic_kwargs critic_target device dist_kwargs enable_critic_lstm evaluate_actions \
    extract_features features_dim features_extractor features_extractor_class features_extractor_kwargs forward \
    get_distribution init_weights is_vectorized_observation load_from_vector log_std log_std_init lstm_actor lstm_critic \
    lstm_hidden_state_shape lstm_kwargs lstm_output_dim make_actor make_critic make_features_extractor make_q_net \
    make_quantile_net mlp_extractor n_quantiles net_arch net_args normalize_images obs_to_tensor observation_space optimizer \
    optimizer_class optimizer_kwargs parameters_to_vector pi_features_extractor predict predict_values q_net q_net_target \
    quantile_net quantile_net_target reset_noise scale_action set_training_mode share_features_extractor shared_lstm \
    squash_output unscale_action use_sde value_net vf_features_extractor";
const BUILD_TRUNK: &str = "_build_mlp_extractor";
const TRUNK: &str = "mlp_extractor";
const EXTRACTOR_CLASS: &str = keys::FEATURES_EXTRACTOR_CLASS.name;
const EXTRACTOR_KWARGS: &str = keys::FEATURES_EXTRACTOR_KWARGS.name;
const ACTIVATION: &str = keys::ACTIVATION_FN.name;

/// What the rest of a checkpoint says of its networks.
pub(crate) struct Agent<'a> {
    pub observation_space: &'a Space,
    pub action_space: &'a Space,
    /// Whether the spaces were `gym`'s.
    pub is_gym: bool,
    pub use_sde: bool,
    pub tensors: &'a Map<model::Tensor>,
}

/// What is to be recovered.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// This class, with whatever it is given and builds.
    Policy(Id),
    Extractor,
    Activation,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Recovery {
    /// For a policy, the class that takes its place.
    pub policy_class: Option<ClassName>,
    /// For a policy all of `policy_kwargs`, and else the entries that change.
    pub kwargs: Map<model::Value>,
}

/// A policy while it is built.
pub(super) struct Built {
    /// The spaces and the schedule that SB3 passes.
    given: [Value; 3],
    is_building_trunk: bool,
    /// Once SB3's `__init__` has run: its class and its arguments.
    result: Option<(ClassName, Map<model::Value>)>,
    pending: Vec<Pending>,
}

fn policy_role(class: &str) -> Option<(ClassName, Family, Extractor)> {
    let class: ClassName = class.parse().ok()?;
    match class.role()? {
        Role::Policy(family, extractor) => Some((class, family, extractor)),
        _ => None,
    }
}

impl Machine<'_, '_> {
    /// `kwargs` is the pickle's `policy_kwargs`.
    pub(in crate::bytecode) fn recover_network(
        &mut self,
        subject: Subject,
        kwargs: Value,
        agent: &Agent,
    ) -> Flow<Recovery> {
        self.torch.is_gym = agent.is_gym;
        let space = self.new_space(agent.observation_space)?;
        let given = self
            .entries(kwargs)
            .and_then(|entries| self.keywords(entries))?;
        let mut recovery = Recovery {
            policy_class: None,
            kwargs: Map::new(),
        };
        let mut pending = Vec::new();
        match subject {
            Subject::Extractor => pending.push(self.build_extractor(
                field(&given, EXTRACTOR_CLASS).unwrap_or(Value::None),
                space,
                &given,
            )?),
            Subject::Activation => {
                pending.extend(self.build_activation_fn(&given, &mut recovery.kwargs)?)
            }
            Subject::Policy(class) => {
                let (stock, kwargs);
                (stock, kwargs, pending) =
                    self.build_policy(self.saved.value(class), space, given, agent)?;
                recovery = Recovery {
                    policy_class: Some(stock),
                    kwargs,
                };
            }
        }
        for network in self.describe(pending, agent)? {
            let position = network.position();
            let description = [(KEYWORD, model::Value::Network(Arc::new(network)))];
            match position {
                Position::Trunk => recovery.kwargs.extend(description),
                Position::Extractor => recovery.kwargs.extend([
                    (EXTRACTOR_CLASS, ClassName::of_networks("Extractor").into()),
                    (EXTRACTOR_KWARGS, model::Value::dict(description)),
                ]),
                Position::Activation => {
                    let arguments = Box::new(description.into_iter().collect());
                    recovery.kwargs.insert(
                        ACTIVATION,
                        model::Value::Object(ClassName::of_networks("Activation"), arguments),
                    );
                }
            }
        }
        Ok(recovery)
    }

    fn build_extractor(&mut self, class: Value, space: Value, given: &Fields) -> Flow<Pending> {
        let kwargs = field(given, EXTRACTOR_KWARGS).filter(|&kwargs| kwargs != Value::None);
        let keywords = kwargs.map_or(Ok(Vec::new()), |kwargs| {
            self.entries(kwargs)
                .and_then(|entries| self.keywords(entries))
        })?;
        let module = self.call(
            class,
            Arguments {
                positional: vec![space],
                keywords,
            },
        )?;
        let width = self
            .get(module, "features_dim")
            .and_then(|width| self.positive(width));
        Ok(Pending {
            module,
            position: Position::Extractor,
            input_width: 0,
            widths: vec![self.noting_class(module, width)?],
        })
    }

    /// One of torch's goes into `kwargs`.
    fn build_activation_fn(
        &mut self,
        given: &Fields,
        kwargs: &mut Map<model::Value>,
    ) -> Flow<Option<Pending>> {
        let Some(factory) = field(given, ACTIVATION) else {
            return Ok(None);
        };
        let module = self.call(factory, Arguments::default())?;
        if self.call(factory, Arguments::default())? == module {
            return refuse("gives every layer the same activation object");
        }
        if let Value::Native(name) = self.class_of(module)?
            && let Some(class) = name.parse().ok().filter(ClassName::is_activation)
        {
            let mut arguments = Vec::new();
            for parameter in table::rows(name)
                .iter()
                .flat_map(|row| &row.signature.parameters)
            {
                let default = self
                    .literal(parameter.default.unwrap_or_default())
                    .and_then(|default| self.setting(default.if_given().unwrap_or(Value::None)))?;
                let value = self
                    .own_field(module, parameter.name)
                    .map(|value| self.setting(value))
                    .transpose()?;
                arguments.extend(
                    value
                        .filter(|value| *value != default)
                        .map(|value| (parameter.name.to_owned(), value)),
                );
            }
            kwargs.insert(
                ACTIVATION,
                model::Value::activation(class, Vec::new(), arguments)?,
            );
            return Ok(None);
        }
        Ok(Some(Pending {
            module,
            position: Position::Activation,
            input_width: 0,
            widths: Vec::new(),
        }))
    }

    fn build_policy(
        &mut self,
        class: Value,
        space: Value,
        mut keywords: Fields,
        agent: &Agent,
    ) -> Flow<(ClassName, Map<model::Value>, Vec<Pending>)> {
        if let Some((class, name)) = self.overridden(class, |name| is_among(RESERVED, name))? {
            return refuse(format!(
                "has its own `{name}`, from `{class}`, so it is more than SB3's policy with other layers"
            ));
        }
        let mut bases = self.ancestors(class, false)?.into_iter();
        let base = bases.find_map(|base| {
            if let Value::Native(name) = base {
                policy_role(name)
            } else {
                None
            }
        });
        let Some((_, family, _)) = base else {
            return refuse("is no subclass of one of SB3's policies");
        };
        // The algorithm passes it, and keeps it as an attribute.
        let passes_sde = matches!(family, Family::ActorCritic | Family::Recurrent);
        if passes_sde {
            keywords.push((keys::USE_SDE.name.into(), Value::bool(agent.use_sde)));
        }
        let given = [
            space,
            self.new_space(agent.action_space)?,
            self.make(Object::Foreign("lr_schedule".into()))?,
        ];
        self.torch.policy = Some(Built {
            given,
            is_building_trunk: false,
            result: None,
            pending: Vec::new(),
        });
        self.call(
            class,
            Arguments {
                positional: given.into(),
                keywords,
            },
        )?;
        let Some(Built {
            result: Some((class, mut kwargs)),
            pending,
            ..
        }) = self.torch.policy.take()
        else {
            return refuse("never calls the `__init__` of SB3's policy");
        };
        if passes_sde
            && kwargs
                .remove(keys::USE_SDE.name)
                .and_then(|flag| flag.as_bool())
                .unwrap_or(false)
                != agent.use_sde
        {
            return refuse("has another `use_sde` than its algorithm");
        }
        Ok((class, kwargs, pending))
    }

    pub(super) fn is_policy(&mut self, module: Value) -> Flow<bool> {
        Ok(self.torch.policy.is_some() && self.native_class(module)?.contains(".policies."))
    }

    /// Fails unless the policy can do without the assignment, or it gives the trunk.
    pub(super) fn check_policy_attribute(
        &mut self,
        module: Value,
        name: &str,
        is_registered: bool,
    ) -> Flow<()> {
        let gives_trunk = name == TRUNK
            && self
                .torch
                .policy
                .as_ref()
                .is_some_and(|policy| policy.is_building_trunk);
        if !gives_trunk && (is_registered || is_among(RESERVED, name)) && self.is_policy(module)? {
            return refuse(format!(
                "sets the policy's `{name}`, so it is more than SB3's policy with other layers"
            ));
        }
        Ok(())
    }

    /// `__init__` of one of SB3's policies.
    pub(super) fn initialize_policy(&mut self, base: &str, policy: Value, call: &Call) -> Flow<()> {
        let passed = ["observation_space", "action_space", "lr_schedule"].map(|name| call[name]);
        let is_expected = self.torch.policy.as_ref().is_some_and(|built| {
            built.given == passed && built.result.is_none() && !built.is_building_trunk
        });
        let Some((mut class, family, default)) = policy_role(base).filter(|_| is_expected) else {
            return self
                .misuse("gets other spaces or another schedule than SB3 gave, or runs twice");
        };
        let own = self.class_of(policy)?;
        let is_patched = |machine: &mut Self| {
            let mut names = RESERVED.split(' ').chain([BUILD_TRUNK]);
            names.find(|name| machine.own_field(policy, name).is_some())
        };
        if let Some(name) = is_patched(self) {
            return refuse(format!(
                "sets the policy's `{name}`, so it is more than SB3's policy with other layers"
            ));
        }
        self.initialize_module(policy)?;
        let given: Fields = call.arguments[3..]
            .iter()
            .filter(|(_, value)| *value != Value::Null)
            .cloned()
            .collect();
        let has_trunk =
            family.is_on_policy() && self.overridden(own, |name| name == BUILD_TRUNK)?.is_some();

        let default = format!("{SB3_LAYERS}.{}", default.class());
        let extractor_class = field(&given, EXTRACTOR_CLASS)
            .or(table::listed(&default).map(Value::Native))
            .unwrap_or(Value::None);
        let is_stock = matches!(extractor_class, Value::Native(_));
        let mut kwargs = Map::new();
        let mut pending = Vec::new();
        for (name, value) in &given {
            let is_built = **name == *ACTIVATION
                || !is_stock && [EXTRACTOR_CLASS, EXTRACTOR_KWARGS].contains(&&**name);
            kwargs.insert(
                &**name,
                if is_built {
                    model::Value::None
                } else {
                    self.setting(*value)?
                },
            );
        }
        let extractor = self.build_extractor(extractor_class, passed[0], &given)?;
        let device = self.new_item(Item::Device)?;
        let mut attributes = vec![
            ("observation_space", passed[0]),
            ("action_space", passed[1]),
            ("device", device),
        ];
        if family.is_on_policy() {
            let activation = field(&given, ACTIVATION).unwrap_or(Value::Native("torch.nn.Tanh"));
            attributes.extend([
                ("features_dim", Value::int(extractor.widths[0])),
                (ACTIVATION, activation),
            ]);
            attributes.extend(call.given("net_arch").map(|widths| ("net_arch", widths)));
        }
        let mut input_width = extractor.widths[0];
        if family == Family::Recurrent {
            input_width = call
                .given("lstm_hidden_size")
                .map_or(Ok(256), |size| self.positive(size))?;
            attributes.push(("lstm_output_dim", Value::int(input_width)));
        }
        attributes
            .into_iter()
            .try_for_each(|(name, value)| self.set_plain(policy, name, value))?;

        if has_trunk {
            pending.push(self.build_trunk(policy, input_width)?);
            class = ClassName::of_networks(family.trunk_policy());
            // Only the trunk used these, and the extractor was the default of another class.
            kwargs.remove(ACTIVATION);
            kwargs.remove(keys::NET_ARCH.name);
            if is_stock {
                kwargs.insert(EXTRACTOR_CLASS, self.setting(extractor_class)?);
            }
        } else {
            pending.extend(self.build_activation_fn(&given, &mut kwargs)?);
        }
        pending.extend((!is_stock).then_some(extractor));
        if let Some(built) = &mut self.torch.policy {
            (built.result, built.pending) = (Some((class, kwargs)), pending);
        }
        Ok(())
    }

    fn build_trunk(&mut self, policy: Value, input_width: usize) -> Flow<Pending> {
        let build = self.get(policy, BUILD_TRUNK)?;
        self.torch
            .policy
            .iter_mut()
            .for_each(|built| built.is_building_trunk = true);
        self.call(build, Arguments::default())?;
        self.torch
            .policy
            .iter_mut()
            .for_each(|built| built.is_building_trunk = false);
        let module = self.get(policy, TRUNK)?;
        // SB3 now builds the optimizer, which would not see a later change.
        self.add_child(policy, TRUNK, Value::None)?;
        let mut width = |name| {
            self.get(module, name)
                .and_then(|width| self.positive(width))
        };
        let widths = vec![width("latent_dim_pi")?, width("latent_dim_vf")?];
        Ok(Pending {
            module,
            position: Position::Trunk,
            input_width,
            widths,
        })
    }

    /// A value among `policy_kwargs`.
    fn setting(&mut self, value: Value) -> Flow<model::Value> {
        let class = |name: &str| {
            name.parse::<ClassName>()
                .ok()
                .filter(|class| !class.is_users())
        };
        let setting = match (value, self.object(value).as_deref()) {
            (Value::None, _) => Some(model::Value::None),
            (Value::Number(Number::Bool(flag) | Number::NpBool(flag)), _) => Some(flag.into()),
            (Value::Number(number), _) => Some(
                number
                    .integer()
                    .map_or(number.real().into(), model::Value::Int),
            ),
            (Value::Native(name), _) => class(name).map(Into::into),
            (_, Some(Object::Module(name))) => class(name).map(Into::into),
            (Value::Saved(id), Some(Object::Foreign(name)))
                if self.saved.graph.name(id).is_some() =>
            {
                class(name).map(Into::into)
            }
            (_, Some(Object::Str(text))) => self
                .reserve(text.len() / 8)
                .map(|()| Some(Rc::as_ref(text).into()))?,
            (
                _,
                Some(Object::Items(
                    kind @ (Collection::List | Collection::Tuple | Collection::Dict),
                    items,
                )),
            ) => {
                self.reserve(items.len())?;
                let items = items
                    .iter()
                    .map(|&item| self.nested(|machine| machine.setting(item)))
                    .collect::<Flow<Vec<_>>>()?;
                Some(match kind {
                    Collection::List => model::Value::List(items),
                    Collection::Tuple => model::Value::Tuple(items),
                    _ => model::Value::Dict(
                        items
                            .as_chunks()
                            .0
                            .iter()
                            .map(|[key, value]| (key.clone(), value.clone()))
                            .collect(),
                    ),
                })
            }
            _ => None,
        };
        setting.map_or_else(|| self.cannot("gives SB3's policy", value), Ok)
    }
}
