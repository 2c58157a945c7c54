//! Works out, as SB3's constructors would, the network and the tensors that a checkpoint's settings call for.

use super::network::{Branch, Head, Input, Layer, Network, Noise};
use super::policy_kwargs::{Architecture, Settings};
use crate::base::limits::LAYERS;
use crate::base::{Error, Result};
use crate::model::{Checkpoint, Extractor, Family, Map, Role, Space, Value};

pub(crate) struct Plan {
    pub network: Network,
    /// Each tensor's shape, in `state_dict` order.
    pub shapes: Map<Vec<usize>>,
    /// Whether a foreign layer may have tensors of its own.
    pub is_open: bool,
}

/// `None` for a user's own policy class.
pub(crate) fn plan(checkpoint: &Checkpoint) -> Result<Option<Plan>> {
    let Some(Role::Policy(family, default_extractor)) = checkpoint.policy_class.role() else { return Ok(None) };
    let settings = Settings::new(checkpoint, family, default_extractor)?;
    let mut planner = Planner { checkpoint, settings, shapes: Map::new(), is_open: false };
    let network = match family {
        Family::ActorCritic | Family::Maskable | Family::Recurrent => planner.actor_critic(),
        Family::Dqn | Family::QrDqn => planner.q_network(),
        Family::Sac | Family::Tqc | Family::CrossQ => planner.soft_actor(),
        Family::Td3 => planner.deterministic_actor(),
        Family::Ars | Family::ArsLinear => planner.random_search(),
    }?;
    // Before SB3 1.6 gSDE could have layers of its own, which only exploration uses.
    if checkpoint.policy_kwargs.get("sde_net_arch").is_some_and(|layers| !layers.is_none()) {
        planner.is_open = true;
        planner.shapes.remove(if family.is_on_policy() { "log_std" } else { "actor.log_std" });
    }
    Ok(Some(Plan { network, shapes: planner.shapes, is_open: planner.is_open }))
}

struct Planner<'a> {
    checkpoint: &'a Checkpoint,
    settings: Settings<'a>,
    shapes: Map<Vec<usize>>,
    is_open: bool,
}

/// A branch under construction. Its width is unknown behind a foreign layer, until a weight shows it.
#[derive(Clone)]
struct Partial {
    branch: Branch,
    width: Option<usize>,
}

impl Partial {
    fn new(width: Option<usize>) -> Self {
        Self { branch: Branch { inputs: Vec::new(), layers: Vec::new() }, width }
    }
}

/// How a `torch.nn.Sequential` of linear layers is built.
#[derive(Clone, Copy)]
struct Stack {
    bias: bool,
    renorm: bool,
}

const PLAIN: Stack = Stack { bias: true, renorm: false };
/// Output channels, kernel size and stride.
const NATURE_CNN: [(usize, usize, usize); 3] = [(32, 8, 4), (64, 4, 2), (64, 3, 1)];

fn activation(function: &str) -> Layer {
    Layer::Activation { function: function.to_owned() }
}

impl Planner<'_> {
    fn actor_critic(&mut self) -> Result<Network> {
        let Architecture { shared, actor: actor_sizes, critic: critic_sizes } = self.settings.architecture()?;
        let (outputs, action) = self.head(self.settings.flag("squash_output", false)?)?;
        let is_recurrent = self.settings.family == Family::Recurrent;
        let hidden = if is_recurrent { Some(self.settings.size("lstm_hidden_size", 256)?) } else { None };
        // `state_dict` lists the policy's own parameter first; its shape may be known only later.
        if matches!(action, Head::Continuous { .. }) {
            self.shapes.insert("log_std", vec![outputs]);
        }
        let mut actor = self.extractor("features_extractor")?;
        self.extractor("pi_features_extractor")?;
        let separate = self.extractor("vf_features_extractor")?;
        let mut critic = if self.settings.flag("share_features_extractor", true)? { actor.clone() } else { separate };

        // The LSTMs run first, yet are registered last.
        let mut actor_tail = Partial::new(hidden.or(actor.width));
        self.hidden_layers(&mut actor_tail, "mlp_extractor.shared_net", &shared, PLAIN)?;
        let mut critic_tail = actor_tail.clone();
        self.hidden_layers(&mut actor_tail, "mlp_extractor.policy_net", &actor_sizes, PLAIN)?;
        self.hidden_layers(&mut critic_tail, "mlp_extractor.value_net", &critic_sizes, PLAIN)?;
        let latent = self.linear(&mut actor_tail, "action_net", outputs, true);
        self.linear(&mut critic_tail, "value_net", 1, true);
        if let Some(hidden) = hidden {
            self.recurrent_layers(&mut actor, &mut critic, hidden)?;
        }
        actor.branch.layers.extend(actor_tail.branch.layers);
        critic.branch.layers.extend(critic_tail.branch.layers);

        let action = match action {
            Head::Continuous { rescale, .. } => {
                let state_dependent = self.checkpoint.attributes.get("use_sde").and_then(Value::as_bool).unwrap_or(false);
                if state_dependent {
                    self.shapes.insert("log_std", vec![latent, if self.settings.flag("full_std", true)? { outputs } else { 1 }]);
                }
                let noise = Noise { log_std: "log_std".to_owned(), state_dependent, expln: self.settings.flag("use_expln", false)? };
                Head::Continuous { tanh: rescale && state_dependent, rescale, noise: Some(noise) }
            }
            discrete => discrete,
        };
        Ok(Network { actor: actor.branch, critic: Some(critic.branch), action })
    }

    fn recurrent_layers(&mut self, actor: &mut Partial, critic: &mut Partial, hidden: usize) -> Result<()> {
        self.lstm(actor, "lstm_actor", hidden)?;
        if self.settings.flag("shared_lstm", false)? {
            *critic = actor.clone();
            critic.branch.layers.push(Layer::StopGradient);
        } else if self.settings.flag("enable_critic_lstm", true)? {
            self.lstm(critic, "lstm_critic", hidden)?;
        } else {
            self.linear(critic, "critic", hidden, true);
        }
        Ok(())
    }

    fn lstm(&mut self, partial: &mut Partial, prefix: &str, hidden: usize) -> Result<()> {
        let option = |name| self.settings.nested("lstm_kwargs", name).and_then(Value::as_bool);
        let has_bias = option("bias").unwrap_or(true);
        if ["bidirectional", "proj_size", "batch_first"].into_iter().any(|name| option(name) == Some(true)) {
            self.foreign(partial, "an LSTM with lstm_kwargs");
            return Ok(());
        }
        let (depth, gates) = (self.settings.size("n_lstm_layers", 1)?, hidden.saturating_mul(4));
        LAYERS.check(depth)?;
        for layer in 0..depth {
            let name = |part| format!("{prefix}.{part}_l{layer}");
            let inputs = self.width(partial, &name("weight_ih"));
            let weight_ih = self.tensor(name("weight_ih"), &[gates, inputs]);
            let weight_hh = self.tensor(name("weight_hh"), &[gates, hidden]);
            let biases = ["bias_ih", "bias_hh"].into_iter().filter(|_| has_bias).map(|part| self.tensor(name(part), &[gates])).collect();
            partial.branch.layers.push(Layer::Lstm { weight_ih, weight_hh, biases });
            partial.width = Some(hidden);
        }
        Ok(())
    }

    fn q_network(&mut self) -> Result<Network> {
        let Space::Discrete { n, .. } = self.checkpoint.action_space else { return Err(self.wrong_actions()) };
        let quantiles = (self.settings.family == Family::QrDqn).then(|| self.settings.size("n_quantiles", 200)).transpose()?;
        let (name, sizes) = (if quantiles.is_some() { "quantile_net" } else { "q_net" }, self.settings.architecture()?.actor);
        let mut copy = |owner: &str| {
            let mut partial = self.extractor(&format!("{owner}.features_extractor"))?;
            self.mlp(&mut partial, &format!("{owner}.{name}"), &sizes, n.saturating_mul(quantiles.unwrap_or(1)), PLAIN)?;
            Ok::<_, Error>(partial.branch)
        };
        let mut actor = copy(name)?;
        copy(&format!("{name}_target"))?;
        actor.layers.extend(quantiles.map(|quantiles| Layer::QuantileMean { quantiles }));
        Ok(Network { actor, critic: None, action: Head::Categorical { sizes: vec![n] } })
    }

    fn soft_actor(&mut self) -> Result<Network> {
        let (actions, architecture) = (self.continuous_actions()?, self.settings.architecture()?);
        let is_crossq = self.settings.family == Family::CrossQ;
        let stack = Stack { bias: true, renorm: is_crossq && self.settings.flag("batch_norm", true)? };
        let state_dependent = self.settings.flag("use_sde", false)?;
        if state_dependent {
            self.shapes.insert("actor.log_std", Vec::new());
        }
        let mut actor = self.extractor("actor.features_extractor")?;
        let next = self.hidden_layers(&mut actor, "actor.latent_pi", &architecture.actor, stack)?;
        if stack.renorm && next > 0 {
            self.renorm(&mut actor, &format!("actor.latent_pi.{next}"))?;
        }
        let (mut deviation, bound) = (actor.clone(), self.settings.bound("clip_mean", 2.0)?);
        let is_clamped = state_dependent && bound > 0.0;
        let latent = self.linear(&mut actor, if is_clamped { "actor.mu.0" } else { "actor.mu" }, actions, true);
        if is_clamped && bound.is_finite() {
            actor.branch.layers.push(Layer::Clamp { bound });
        }
        if state_dependent {
            self.shapes.insert("actor.log_std", vec![latent, actions]);
        } else {
            self.linear(&mut deviation, "actor.log_std", actions, true);
        }
        let outputs = if self.settings.family == Family::Tqc { self.settings.size("n_quantiles", 25)? } else { 1 };
        self.critics(if is_crossq { &["critic"] } else { &["critic", "critic_target"] }, &architecture.critic, outputs, stack)?;
        Ok(Network { actor: actor.branch, critic: None, action: Head::Continuous { tanh: true, rescale: true, noise: None } })
    }

    fn deterministic_actor(&mut self) -> Result<Network> {
        let (actions, architecture) = (self.continuous_actions()?, self.settings.architecture()?);
        let mut copy = |owner: &str| {
            let mut partial = self.extractor(&format!("{owner}.features_extractor"))?;
            self.mlp(&mut partial, &format!("{owner}.mu"), &architecture.actor, actions, PLAIN).map(|()| partial.branch)
        };
        let actor = copy("actor")?;
        copy("actor_target")?;
        self.critics(&["critic", "critic_target"], &architecture.critic, 1, PLAIN)?;
        Ok(Network { actor, critic: None, action: Head::Continuous { tanh: true, rescale: true, noise: None } })
    }

    fn critics(&mut self, owners: &[&str], sizes: &[usize], outputs: usize, stack: Stack) -> Result<()> {
        let (count, actions) = (self.settings.size("n_critics", 2)?, self.continuous_actions()?);
        LAYERS.check(count.saturating_mul(sizes.len() + 1))?;
        for owner in owners {
            let width = self.extractor(&format!("{owner}.features_extractor"))?.width.map(|width| width.saturating_add(actions));
            for index in 0..count {
                let mut partial = Partial::new(width);
                self.mlp(&mut partial, &format!("{owner}.qf{index}"), sizes, outputs, stack)?;
            }
        }
        Ok(())
    }

    fn random_search(&mut self) -> Result<Network> {
        let is_deep = self.settings.family == Family::Ars;
        let (outputs, action) = self.head(self.settings.flag("squash_output", is_deep)?)?;
        let stack = Stack { bias: self.settings.flag("with_bias", is_deep)?, renorm: false };
        let mut actor = self.extractor("features_extractor")?;
        self.mlp(&mut actor, "action_net", &self.settings.architecture()?.actor, outputs, stack)?;
        Ok(Network { actor: actor.branch, critic: None, action })
    }

    /// How many outputs the actor has, and what they mean.
    fn head(&self, squash: bool) -> Result<(usize, Head)> {
        let space = &self.checkpoint.action_space;
        match (space, space.choices(), space.flat_len()) {
            (_, Some(sizes), _) => Ok((total(&sizes), Head::Categorical { sizes })),
            (Space::MultiBinary { .. }, _, Some(len)) if self.settings.family == Family::Maskable => {
                self.fits_tensors(len)?;
                Ok((2 * len, Head::Categorical { sizes: vec![2; len] }))
            }
            (Space::MultiBinary { .. }, _, Some(len)) => Ok((len, Head::Bernoulli)),
            (Space::Box { .. }, _, Some(len)) => Ok((len, Head::Continuous { tanh: squash, rescale: squash, noise: None })),
            _ => Err(self.wrong_actions()),
        }
    }

    /// Keeps a huge count in a small file from being allocated.
    fn fits_tensors(&self, len: usize) -> Result<()> {
        if self.checkpoint.tensors.iter().any(|(_, tensor)| tensor.len() >= len) { Ok(()) } else { Err(self.wrong_actions()) }
    }

    fn continuous_actions(&self) -> Result<usize> {
        let space = &self.checkpoint.action_space;
        space.flat_len().filter(|_| matches!(space, Space::Box { .. })).ok_or_else(|| self.wrong_actions())
    }

    fn wrong_actions(&self) -> Error {
        Error::invalid(format!("{} cannot act in {}", self.checkpoint.policy_class.name(), self.checkpoint.action_space))
    }

    fn extractor(&mut self, prefix: &str) -> Result<Partial> {
        let mut joined = Partial::new(Some(0));
        let whole = &self.checkpoint.observation_space;
        for (key, space) in whole.parts() {
            let cannot_read = || Error::invalid(format!("the policy's features extractor cannot read {whole}"));
            let shape = space.shape().ok_or_else(cannot_read)?.to_vec();
            let mut part = Partial::new(space.flat_len());
            let is_image = space.is_image();
            if let Some(sizes) = space.choices() {
                part.width = Some(total(&sizes));
                part.branch.layers.push(Layer::OneHot { sizes });
            } else if is_image && self.settings.flag("normalize_images", true)? {
                part.branch.layers.push(Layer::ScaleImage);
            }
            match (self.settings.extractor.clone(), key) {
                (Ok(Extractor::Cnn), None) => self.cnn(&mut part, prefix, &shape, self.settings.extractor_size("features_dim", 512)?)?,
                (Ok(Extractor::Combined), Some(key)) if is_image || self.settings.takes_float_image(space) => {
                    self.cnn(
                        &mut part,
                        &format!("{prefix}.extractors.{key}"),
                        &shape,
                        self.settings.extractor_size("cnn_output_dim", 256)?,
                    )?;
                }
                (Ok(Extractor::Flatten), None) | (Ok(Extractor::Combined), Some(_)) | (Err(_), _) => {}
                _ => return Err(cannot_read()),
            }
            joined.width = joined.width.zip(part.width).map(|(before, width)| before.saturating_add(width));
            joined.branch.inputs.push(Input { key: key.map(str::to_owned), shape, layers: part.branch.layers });
        }
        if let Err(class) = self.settings.extractor.clone() {
            self.foreign(&mut joined, &class.to_string());
            joined.width = None;
        }
        Ok(joined)
    }

    fn cnn(&mut self, partial: &mut Partial, prefix: &str, shape: &[usize], features: usize) -> Result<()> {
        let too_small = || Error::invalid(format!("NatureCNN cannot read observations of shape {shape:?}"));
        let &[mut channels, mut height, mut width] = shape else { return Err(too_small()) };
        for (index, (outputs, kernel, stride)) in NATURE_CNN.into_iter().enumerate() {
            let weight = self.tensor(format!("{prefix}.cnn.{}.weight", 2 * index), &[outputs, channels, kernel, kernel]);
            let bias = self.tensor(format!("{prefix}.cnn.{}.bias", 2 * index), &[outputs]);
            partial.branch.layers.extend([Layer::Conv2d { weight, bias, stride }, activation("ReLU")]);
            let shrunk = |size: usize| size.checked_sub(kernel).map(|room| room / stride + 1).ok_or_else(too_small);
            (channels, height, width) = (outputs, shrunk(height)?, shrunk(width)?);
        }
        partial.width = Some(channels * height * width);
        self.linear(partial, &format!("{prefix}.linear.0"), features, true);
        partial.branch.layers.push(activation("ReLU"));
        Ok(())
    }

    /// SB3's `create_mlp` with an output layer.
    fn mlp(&mut self, partial: &mut Partial, prefix: &str, sizes: &[usize], outputs: usize, stack: Stack) -> Result<()> {
        let next = self.hidden_layers(partial, prefix, sizes, stack)?;
        self.stacked_linear(partial, prefix, next, outputs, stack).map(drop)
    }

    /// Returns the next free position in the `Sequential`.
    fn hidden_layers(&mut self, partial: &mut Partial, prefix: &str, sizes: &[usize], stack: Stack) -> Result<usize> {
        LAYERS.check(sizes.len())?;
        sizes.iter().try_fold(0, |position, &size| {
            let next = self.stacked_linear(partial, prefix, position, size, stack)?;
            match self.settings.activation()? {
                class if class.is_users() => self.foreign(partial, &class.to_string()),
                class if class.name() == "PReLU" => {
                    self.tensor(format!("{prefix}.{next}.weight"), &[1]);
                    self.foreign(partial, &class.to_string());
                }
                class => partial.branch.layers.push(activation(class.name())),
            }
            Ok(next + 1)
        })
    }

    fn stacked_linear(&mut self, partial: &mut Partial, prefix: &str, position: usize, outputs: usize, stack: Stack) -> Result<usize> {
        if stack.renorm {
            self.renorm(partial, &format!("{prefix}.{position}"))?;
        }
        let position = position + usize::from(stack.renorm);
        self.linear(partial, &format!("{prefix}.{position}"), outputs, stack.bias);
        Ok(position + 1)
    }

    /// Returns the layer's number of inputs.
    fn linear(&mut self, partial: &mut Partial, prefix: &str, outputs: usize, has_bias: bool) -> usize {
        let weight = format!("{prefix}.weight");
        let inputs = self.width(partial, &weight);
        let weight = self.tensor(weight, &[outputs, inputs]);
        let bias = has_bias.then(|| self.tensor(format!("{prefix}.bias"), &[outputs]));
        partial.branch.layers.push(Layer::Linear { weight, bias });
        partial.width = Some(outputs);
        inputs
    }

    fn renorm(&mut self, partial: &mut Partial, prefix: &str) -> Result<()> {
        let width = self.width(partial, &format!("{prefix}.scale"));
        let [scale, bias, mean, var] = ["scale", "bias", "ra_mean", "ra_var"].map(|name| self.tensor(format!("{prefix}.{name}"), &[width]));
        self.tensor(format!("{prefix}.steps"), &[]);
        partial.branch.layers.push(Layer::Normalize { mean, var, scale, bias, epsilon: self.settings.number("batch_norm_eps", 0.001)? });
        Ok(())
    }

    fn foreign(&mut self, partial: &mut Partial, name: &str) {
        self.is_open = true;
        partial.branch.layers.push(Layer::Foreign { name: name.to_owned() });
    }

    fn width(&self, partial: &Partial, weight: &str) -> usize {
        partial.width.or_else(|| self.checkpoint.tensors.get(weight)?.shape().last().copied()).unwrap_or(0)
    }

    fn tensor(&mut self, name: String, shape: &[usize]) -> String {
        self.shapes.insert(name.clone(), shape.to_vec());
        name
    }
}

fn total(sizes: &[usize]) -> usize {
    sizes.iter().fold(0, |sum, &size| sum.saturating_add(size))
}

impl Checkpoint {
    /// The network that the policy class, its arguments and the spaces describe.
    ///
    /// # Errors
    /// If the policy class is a user's own, or the settings contradict each other.
    pub fn network(&self) -> Result<Network> {
        let plan = plan(self)?.filter(|_| !self.is_network_refused());
        let unknown = || Error::unsupported(format!("the network of {} is defined by code that only Python can run", self.policy_class));
        Ok(plan.ok_or_else(unknown)?.network)
    }
}
