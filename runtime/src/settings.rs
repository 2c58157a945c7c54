//! PPO's hyper-parameters, and what this runtime refuses to train.

use ckpt_migrate::network::Layer;
use ckpt_migrate::{Algorithm, Checkpoint, DType, Schedule, Value, printable};

use crate::{Error, Result, network, optimizer};

/// Proves that this runtime can train `checkpoint`, before any environment is started. [`Trainer::new`](crate::Trainer::new) does so too.
///
/// # Errors
/// [`Error::Unsupported`] names another algorithm, a user's class or an unknown optimizer. [`Error::Invalid`] names a bad setting.
pub fn check(checkpoint: &Checkpoint) -> Result<()> {
    if let Some(what) = unsupported(checkpoint)? {
        return Err(Error::Unsupported(format!(
            "this runtime cannot train {}; migrate the file and resume it in SB3",
            printable(&what)
        )));
    }
    checkpoint.validate()?;
    Settings::of(checkpoint).map(drop)
}

fn unsupported(checkpoint: &Checkpoint) -> Result<Option<String>> {
    if !matches!(
        checkpoint.algorithm,
        Algorithm::Ppo | Algorithm::RecurrentPpo
    ) {
        return Ok(Some(format!(
            "{}, only PPO and RecurrentPPO",
            checkpoint.algorithm
        )));
    }
    if checkpoint.policy_class.is_users() {
        return Ok(Some(format!(
            "the policy class {}",
            checkpoint.policy_class
        )));
    }
    let network = checkpoint.network()?;
    let layer = network
        .critic
        .iter()
        .chain([&network.actor])
        .flat_map(|branch| branch.all_layers())
        .find_map(|layer| match layer {
            Layer::Foreign { name, .. } => Some(name.clone()),
            Layer::Activation { function, .. } if network::activation(function).is_none() => {
                Some(format!("the activation {function}"))
            }
            _ => None,
        });
    let kwarg = |key| {
        checkpoint
            .policy_kwargs
            .get(key)
            .filter(|value| !matches!(value, Value::None))
    };
    let dropout = kwarg("lstm_kwargs")
        .and_then(|kwargs| kwargs.get("dropout")?.as_bool())
        .unwrap_or(false);
    let buffer = match checkpoint.attributes.get("rollout_buffer_class") {
        Some(Value::Class(class)) if class.is_users() => {
            Some(format!("the rollout buffer {class}"))
        }
        _ => None,
    };
    let others = checkpoint
        .optimizers
        .names()
        .filter(|name| *name != optimizer::KEY);
    let extra = others
        .chain(checkpoint.modules.names())
        .chain(checkpoint.variables.names())
        .next();
    let class = checkpoint.optimizer_class();
    let reasons = [
        layer,
        kwarg("sde_net_arch").map(|_| "`sde_net_arch`".to_owned()),
        dropout.then(|| "an LSTM with dropout".to_owned()),
        buffer,
        checkpoint.statistics.as_ref().and_then(|statistics| {
            Some(format!(
                "with the statistics of {}",
                statistics.class.as_ref()?
            ))
        }),
        extra.map(|name| {
            format!(
                "a subclass of {} that also trains `{name}`",
                checkpoint.algorithm
            )
        }),
        optimizer::Method::of(&class)
            .is_none()
            .then(|| format!("with the optimizer {class}")),
        checkpoint
            .tensors
            .iter()
            .find(|(_, tensor)| tensor.dtype() != DType::F32)
            .map(|(name, tensor)| format!("`{name}` in {}", tensor.dtype())),
    ];
    Ok(reasons.into_iter().flatten().next())
}

/// The fields have SB3's names and meaning.
pub(crate) struct Settings {
    pub n_steps: usize,
    pub batch_size: usize,
    pub n_epochs: usize,
    pub gamma: f32,
    pub gae_lambda: f32,
    pub ent_coef: f32,
    pub vf_coef: f32,
    pub max_grad_norm: f64,
    pub normalize_advantage: bool,
    pub target_kl: Option<f64>,
    pub sde_sample_freq: Option<usize>,
    learning_rate: Schedule,
    clip_range: Schedule,
    clip_range_vf: Option<Schedule>,
}

/// The schedules at one point of a run.
#[derive(Clone, Copy)]
pub(crate) struct Rates {
    pub learning_rate: f64,
    pub clip_range: f64,
    pub clip_range_vf: Option<f64>,
}

impl Settings {
    pub fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let given = |key| {
            checkpoint
                .attributes
                .get(key)
                .filter(|value| !matches!(value, Value::None))
        };
        let wrong = |key, wanted| {
            let value = given(key).map_or_else(|| "missing".to_owned(), ToString::to_string);
            Error::Invalid(format!(
                "`{key}` is {value}, and must be {wanted}; give it with --set {key}=VALUE"
            ))
        };
        let number = |key| {
            given(key)
                .and_then(scalar)
                .filter(|value| !value.is_nan())
                .ok_or_else(|| wrong(key, "a number"))
        };
        let count = |key| {
            let is_count =
                |value: &f64| value.fract() == 0.0 && (1.0..=f64::from(u32::MAX)).contains(value);
            given(key)
                .and_then(scalar)
                .filter(is_count)
                .map(|value| value as usize)
                .ok_or_else(|| wrong(key, "a whole number above 0"))
        };
        let schedule = |key| {
            checkpoint
                .schedules
                .get(key)
                .cloned()
                .ok_or_else(|| wrong(key, "a schedule"))
        };
        Ok(Self {
            n_steps: count("n_steps")?,
            batch_size: given("batch_size").map_or(Ok(usize::MAX), |_| count("batch_size"))?,
            n_epochs: count("n_epochs")?,
            gamma: number("gamma")? as f32,
            gae_lambda: number("gae_lambda")? as f32,
            ent_coef: number("ent_coef")? as f32,
            vf_coef: number("vf_coef")? as f32,
            max_grad_norm: number("max_grad_norm")?,
            normalize_advantage: given("normalize_advantage")
                .map_or(Ok(1.0), |_| number("normalize_advantage"))?
                != 0.0,
            target_kl: given("target_kl")
                .map(|_| number("target_kl"))
                .transpose()?,
            sde_sample_freq: count("sde_sample_freq").ok(),
            learning_rate: schedule("learning_rate")?,
            clip_range: schedule("clip_range")?,
            clip_range_vf: schedule("clip_range_vf").ok(),
        })
    }

    pub fn rates(&self, progress: f64) -> Result<Rates> {
        Ok(Rates {
            learning_rate: self.learning_rate.at_or_last(progress)?,
            clip_range: self.clip_range.at_or_last(progress)?,
            clip_range_vf: self
                .clip_range_vf
                .as_ref()
                .map(|schedule| schedule.at_or_last(progress))
                .transpose()?,
        })
    }
}

/// A Python number, or an array or a tensor that holds one.
pub(crate) fn scalar(value: &Value) -> Option<f64> {
    match value {
        Value::Array(array) | Value::Tensor(array)
            if array.shape().iter().all(|&size| size == 1) =>
        {
            array.to_f64().ok()?.pop()
        }
        other => other.as_f64(),
    }
}
