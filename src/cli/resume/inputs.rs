//! What a run starts from: the checkpoint and its replay buffer.

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::arguments::Arguments;
use super::watch::tell;
use crate::api::beside::buffers_beside;
use crate::base::text::shell_path;
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::model::{Checkpoint, ReplayBuffer, Value, keys};
use crate::train::{self, Error};

/// Whether a finding bears on how the run goes on, or on what its output lacks.
fn is_worth_a_warning(finding: &Finding) -> bool {
    match finding.rule {
        Rule::ZeroLearningRate | Rule::StatisticsMismatch | Rule::OddSetting => true,
        Rule::RandomGenerator => false,
        rule => finding.outcome == Outcome::Loss && rule.severity() != Severity::Note,
    }
}

pub fn checkpoint(arguments: &Arguments) -> anyhow::Result<Checkpoint> {
    let input = arguments.input.display().to_string();
    let report = arguments.read_options()?.examine(&arguments.input);
    let findings = report.findings.clone();
    if let Some(finding) = findings.iter().find(|finding| finding.is_users_network()) {
        let why = format!(
            "{}: {}; this runtime cannot run a class of yours, so migrate the file and resume it in SB3",
            finding.key, finding.message
        );
        return Err(Error::Unsupported(why)).context(input);
    }
    for finding in findings
        .iter()
        .filter(|finding| is_worth_a_warning(finding))
    {
        tell(&format!("warning: {finding}"));
    }
    let mut checkpoint = report.into_checkpoint().map_err(Error::from)?;
    if !arguments.only_evaluates() {
        train::check(&checkpoint).context(input.clone())?;
    }
    if arguments.no_vecnormalize {
        checkpoint.statistics = None;
        checkpoint
            .attributes
            .set(keys::LAST_ORIGINAL_OBS, Value::None);
    } else if let Some(finding) = findings
        .iter()
        .find(|finding| finding.rule == Rule::MissingStatistics)
    {
        let advice = format!(
            "give them with {}, or train without them with --no-vecnormalize",
            finding.remedy_line()
        );
        return Err(Error::Unsupported(format!(
            "{} {}; {advice}",
            finding.key, finding.message
        )))
        .context(input);
    }
    Ok(checkpoint)
}

/// The one that was named, or else the one beside the checkpoint.
pub fn replay_buffer(
    arguments: &Arguments,
    checkpoint: &Checkpoint,
) -> anyhow::Result<Option<(PathBuf, ReplayBuffer)>> {
    let mut paths = Vec::from_iter(arguments.replay_buffer.clone());
    if paths.is_empty() && !arguments.no_replay_buffer {
        paths = buffers_beside(&arguments.input, checkpoint);
    }
    match &paths[..] {
        [] => Ok(None),
        [path] => {
            let buffer = arguments
                .plain_options()?
                .open_replay_buffer(path)
                .map_err(Error::from)?;
            Ok(Some((path.clone(), buffer)))
        }
        [first, second, ..] => bail!(
            "several replay buffers lie beside {}; choose one, as with --replay-buffer {} or --replay-buffer {}",
            arguments.input.display(),
            shell_path(first),
            shell_path(second)
        ),
    }
}
