//! A checkpoint that is to act or to train here, which asks more of it than migrating does.

use std::path::{Path, PathBuf};

use super::{ReadOptions, beside, input};
use crate::base::{Error, ErrorKind, Result};
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::model::{Checkpoint, Value, keys};

/// What to do about an agent that was trained with `VecNormalize`, and whose archive lacks the
/// statistics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Normalization {
    /// Refuse it.
    #[default]
    Required,
    /// Take the one file beside it that fits, or else refuse it.
    Beside,
    /// Warn.
    Optional,
    /// Go on without statistics, even if the archive has some.
    Off,
}

/// A whole checkpoint without a network class of the user's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agent {
    /// What was read.
    pub checkpoint: Checkpoint,
    /// What bears on how it acts.
    pub warnings: Vec<String>,
    pub(crate) training_warnings: Vec<String>,
    /// The file beside it that gave the statistics.
    pub statistics_file: Option<PathBuf>,
}

impl ReadOptions {
    /// Reads a checkpoint for [`Policy`](crate::Policy) or for training.
    ///
    /// # Errors
    /// As [`open`](Self::open). A user's own network and missing statistics are refusals too.
    pub fn open_agent(&self, path: impl AsRef<Path>, wanted: Normalization) -> Result<Agent> {
        let path = path.as_ref();
        let report = self.examine(path);
        let findings = report.findings.clone();
        if let Some(finding) = findings.iter().find(|finding| finding.is_users_network()) {
            let advice =
                "this runtime cannot run a class of yours, so migrate the file and use it in SB3";
            return Err(refusal(
                path,
                format!("{}: {}; {advice}", finding.key, finding.message),
            ));
        }
        let missing = findings
            .iter()
            .find(|finding| finding.rule == Rule::MissingStatistics);
        if let (Some(_), Normalization::Beside, [file]) =
            (missing, wanted, &report.statistics_beside[..])
        {
            return self.open_agent_with(path, file);
        }
        let mut agent = Agent {
            checkpoint: report.into_checkpoint()?,
            warnings: texts(&findings, |finding| {
                finding.rule == Rule::StatisticsMismatch
            }),
            training_warnings: texts(&findings, bears_on_training),
            statistics_file: None,
        };
        if wanted == Normalization::Off {
            agent.checkpoint.statistics = None;
            agent.checkpoint.has_statistics_beside = false;
            agent
                .checkpoint
                .attributes
                .set(keys::LAST_ORIGINAL_OBS, Value::None);
        } else if let Some(finding) = missing {
            let message = format!(
                "{} {}; give them with {}, or go on without them with --no-vecnormalize",
                finding.key,
                finding.message,
                finding.remedy_line()
            );
            if wanted != Normalization::Optional {
                // A file of its own that cannot be read is among the warnings.
                agent.warnings.push(message);
                return Err(refusal(path, agent.warnings.join("; ")));
            }
            agent.warnings.push(message);
        }
        Ok(agent)
    }

    fn open_agent_with(&self, path: &Path, statistics: &Path) -> Result<Agent> {
        let options = self.clone().vecnormalize(statistics);
        let mut agent = options.open_agent(path, Normalization::Required)?;
        if !beside::own_statistics(&input::resolve(path))
            .iter()
            .any(|own| own == statistics)
        {
            agent.warnings.push(format!(
                "it has no statistics of its own, and takes {} of its run",
                statistics.display()
            ));
        }
        agent.statistics_file = Some(statistics.to_owned());
        Ok(agent)
    }
}

fn texts(findings: &[Finding], is_wanted: impl Fn(&Finding) -> bool) -> Vec<String> {
    findings
        .iter()
        .filter(|finding| is_wanted(finding))
        .map(Finding::to_string)
        .collect()
}

fn refusal(path: &Path, message: String) -> Error {
    Error::new(ErrorKind::Refused, message).within(path.display())
}

/// Whether a finding bears on how a run goes on, or on what its output lacks.
fn bears_on_training(finding: &Finding) -> bool {
    match finding.rule {
        Rule::ZeroLearningRate | Rule::OddSetting => true,
        Rule::RandomGenerator | Rule::StatisticsMismatch => false,
        rule => finding.outcome == Outcome::Loss && rule.severity() != Severity::Note,
    }
}
