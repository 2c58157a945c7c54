//! What this runtime refuses to train.

use crate::agent::Agent;
use crate::algorithm::Loop;
use crate::error::{Error, Result};
use crate::optimizer;
use crate::options::Options;
use ckpt_core::model::Lookup;
use ckpt_core::model::{Algorithm, Checkpoint, DType, Value, keys};
use ckpt_core::recovered::Op;
use ckpt_core::text::printable;

/// Proves that this runtime can train `checkpoint`, before any environment is started.
/// [`Trainer::new`](crate::Trainer::new) does so too.
///
/// # Errors
/// [`Error::Unsupported`] names a user's class or an unknown optimizer.
/// [`Error::Invalid`] names a bad setting.
pub fn check(checkpoint: &Checkpoint) -> Result<()> {
    let checkpoint = trainable(checkpoint.clone())?;
    let options = Options {
        threads: Some(1),
        ..Options::default()
    };
    Loop::new(&checkpoint, &mut Agent::new(&checkpoint, &options)?, 1).map(drop)
}

/// All of [`check`] that needs no networks to be built.
pub(super) fn trainable(mut checkpoint: Checkpoint) -> Result<Checkpoint> {
    let what = match unsupported_algorithm(&checkpoint) {
        Some(what) => Some(what),
        None => unsupported_network(&checkpoint)?.or_else(|| unsupported_part(&checkpoint)),
    };
    if let Some(what) = what {
        let message = format!(
            "this runtime cannot train {}; continue in SB3, with a migrated archive or ckpt_migrate.load()",
            printable(&what)
        );
        return Err(Error::unsupported(message));
    }
    checkpoint.validate()?;
    checkpoint.name_parameters();
    Ok(checkpoint)
}

/// For an agent that resumes without statistics, so that its archive no longer shows a need for
/// them.
pub(super) fn forget_statistics(checkpoint: &mut Checkpoint) -> Result<()> {
    if checkpoint.needs_statistics() {
        if !matches!(checkpoint.lookup, Lookup::Declined) {
            return Err(Error::unsupported(
                "the agent was trained with VecNormalize, and its statistics were taken out; to \
                 train without them, read it with no_vecnormalize"
                    .to_owned(),
            ));
        }
        checkpoint
            .attributes
            .set(keys::LAST_ORIGINAL_OBS, Value::None);
    }
    checkpoint.known_normalization = None;
    Ok(())
}

fn unsupported_algorithm(checkpoint: &Checkpoint) -> Option<String> {
    if checkpoint.policy_class.is_users() {
        return Some(format!("the policy class {}", checkpoint.policy_class));
    }
    if let Some(class) = checkpoint.attributes.setting(keys::ROLLOUT_BUFFER_CLASS)
        && class.is_users()
    {
        return Some(format!("the rollout buffer {class}"));
    }
    match checkpoint.attributes.setting(keys::REPLAY_BUFFER_CLASS)? {
        class if class.is_users() => Some(format!("with the replay buffer {class}")),
        _ if checkpoint
            .attributes
            .setting(keys::REPLAY_BUFFER_KWARGS)?
            .get(keys::COPY_INFO_DICT.name)?
            .as_bool()? =>
        {
            Some("HER with `copy_info_dict`".to_owned())
        }
        _ => None,
    }
}

fn unsupported_network(checkpoint: &Checkpoint) -> Result<Option<String>> {
    if let Some(name) = checkpoint.blueprint()?.foreign() {
        return Ok(Some(name.to_owned()));
    }
    let kwargs = &checkpoint.policy_kwargs;
    // It is random in training.
    if let Some(Value::Class(class) | Value::Object(class, _)) =
        kwargs.get(keys::ACTIVATION_FN.name)
        && class.name() == "RReLU"
    {
        return Ok(Some("the activation RReLU".to_owned()));
    }
    if kwargs.setting(keys::SDE_NET_ARCH).is_some() {
        return Ok(Some(format!("`{}`", keys::SDE_NET_ARCH)));
    }
    if kwargs
        .setting(keys::LSTM_KWARGS)
        .and_then(|lstm| lstm.get("dropout")?.as_bool())
        == Some(true)
    {
        return Ok(Some("an LSTM with dropout".to_owned()));
    }
    for network in checkpoint.recovered_networks() {
        // SB3's statistics would count the padding of the sequences, which this runtime does without.
        if checkpoint.algorithm == Algorithm::RecurrentPpo && network.has_step(Op::updates_state) {
            return Ok(Some(format!(
                "RecurrentPPO with the batch norm of {}",
                network.class()
            )));
        }
        // Its Hessian is the Fisher matrix only if two passes give the same distribution.
        if checkpoint.algorithm == Algorithm::Trpo && network.has_step(Op::is_random) {
            return Ok(Some(format!(
                "TRPO with the dropout of {}",
                network.class()
            )));
        }
    }
    let is_counter =
        |name: &str| name.ends_with(".steps") || name.ends_with(".num_batches_tracked");
    let mut tensors = checkpoint.tensors.iter();
    let odd = tensors.find(|(name, tensor)| {
        tensor.dtype() != DType::F32 && !is_counter(name) && !checkpoint.is_constant(name)
    });
    Ok(odd.map(|(name, tensor)| format!("`{name}` in {}", tensor.dtype())))
}

fn unsupported_part(checkpoint: &Checkpoint) -> Option<String> {
    if let Some(class) = checkpoint
        .statistics
        .as_ref()
        .and_then(|statistics| statistics.class.as_ref())
    {
        return Some(format!("with the statistics of {class}"));
    }
    let needed = checkpoint.needed_optimizers();
    let optimizers = checkpoint
        .optimizers
        .names()
        .filter(|name| !needed.contains(name));
    let variables = checkpoint
        .variables
        .names()
        .filter(|name| !matches!(*name, "log_ent_coef" | "ent_coef_tensor"));
    if let Some(name) = optimizers
        .chain(checkpoint.modules.names())
        .chain(variables)
        .next()
    {
        return Some(format!(
            "a subclass of {} that also trains `{name}`",
            checkpoint.algorithm
        ));
    }
    let class = checkpoint.optimizer_class();
    match optimizer::Class::of(&class) {
        Some(_) => None,
        None => Some(format!("with the optimizer {class}")),
    }
}
