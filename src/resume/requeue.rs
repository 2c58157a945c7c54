//! Finds where a run that is started again goes on.

use std::path::{Path, PathBuf};

use super::names;
use super::options::ResumeOptions;
use crate::train::{Envs, Error, Listener, Result};
use ckpt_core::error::{ErrorKind, Within};
use ckpt_core::model::Origin;
use ckpt_core::read::{Agent, ReadOptions};
use ckpt_core::write::outputs;

/// What makes a run the same one, as far as that is known before its environments are.
pub(super) fn origin(old: &Path, input: &Agent, options: &ResumeOptions) -> Result<Origin> {
    let checkpoint = &input.checkpoint;
    let text =
        |number: Option<u64>| number.map_or("not given".to_owned(), |number| number.to_string());
    let hash = |path: &Path| {
        ckpt_core::read::hash(path)
            .within(path.display())
            .map(|hash| format!("SHA-256 {hash}"))
    };
    let statistics = match (&input.files.statistics.path, &checkpoint.statistics) {
        (Some(path), _) => hash(path)?,
        (None, Some(_)) => "the input's".to_owned(),
        (None, None) => "none".to_owned(),
    };
    let entries = [
        ("input", hash(old)?),
        ("file of statistics", statistics),
        (
            "list of edits",
            format!("[{}]", checkpoint.history.join(", ")),
        ),
        ("number of further steps", text(options.timesteps)),
        ("last step", text(options.until)),
        ("seed", text(options.training.seed)),
        ("masking", (!options.training.without_masking).to_string()),
    ];
    Ok(Origin(
        entries.map(|(key, value)| (key.to_owned(), value)).into(),
    ))
}

pub(super) fn add_environments(origin: &mut Origin, envs: &Envs) {
    origin.0.insert(
        "number of environments".to_owned(),
        envs.count().to_string(),
    );
    origin.0.insert("environment".to_owned(), envs.name());
}

/// Fails unless the save at `path`, which has `saved`, is of the run that began with `origin`.
pub(super) fn check(path: &Path, saved: Option<&Origin>, origin: &Origin) -> Result<()> {
    let difference = match saved {
        Some(saved) => origin.difference(saved),
        None => Some("it does not say which run saved it".to_owned()),
    };
    let Some(difference) = difference else {
        return Ok(());
    };
    let message = format!(
        "this is another run's save: {difference}. Name another output, or move that run's files away"
    );
    Err(Error::from(
        ckpt_core::Error::new(ErrorKind::Refused, message).within(path.display()),
    ))
}

/// The whole save that has come furthest.
pub(super) fn newest(
    output: &Path,
    origin: &Origin,
    read: &ReadOptions,
    listener: &Listener,
) -> Result<Option<(PathBuf, Agent)>> {
    let open = |path: PathBuf| -> Result<Option<(PathBuf, Agent)>> {
        match read.for_own_save().open_agent(&path) {
            Ok(agent) => {
                check(&path, agent.checkpoint.origin.as_ref(), origin).map(|()| Some((path, agent)))
            }
            Err(_) if !path.exists() => Ok(None),
            Err(error)
                if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NotACheckpoint)
                    && path.is_file() =>
            {
                listener.warn(format!(
                    "{error}. It is passed over, and is now {}",
                    outputs::set_aside(&path)?.display()
                ));
                Ok(None)
            }
            Err(error) if error.kind() == ErrorKind::Refused => {
                check(&path, None, origin).map(|()| None)
            }
            Err(error) => Err(error.into()),
        }
    };
    // Of equals the last is taken, and the result always has its replay buffer.
    let mut saves = Vec::new();
    for steps in names::numbered_steps(output).into_iter().rev() {
        if let Some(save) = open(names::numbered(output, steps))? {
            saves.push(save);
            break;
        }
    }
    saves.extend(open(output.to_owned())?);
    match saves
        .into_iter()
        .max_by_key(|(_, agent)| agent.checkpoint.progress.num_timesteps)
    {
        // The best has no replay buffer, and may be an earlier run's that was never beaten.
        None => open(names::best(output)),
        newest => Ok(newest),
    }
}
