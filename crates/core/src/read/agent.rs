//! A checkpoint that is to act or to train here, which asks more of it than migrating does.

use std::path::Path;

use super::ReadOptions;
use crate::Message;
use crate::Remedy;
use crate::error::{Error, ErrorKind, Result};
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::model::Checkpoint;
use crate::sidecar::AgentFiles;

/// A whole checkpoint without a network class of the user's, and the files that it came from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agent {
    /// What was read, with its statistics.
    pub checkpoint: Checkpoint,
    /// Which files were taken, and why.
    pub files: AgentFiles,
    /// What bears on how it acts.
    pub warnings: Vec<Message>,
    #[doc(hidden)]
    pub training_warnings: Vec<Message>,
}

impl ReadOptions {
    /// Reads a checkpoint for [`Policy`](crate::Policy) or for training.
    ///
    /// Missing statistics are refused only by what then acts or trains, since an environment may
    /// bring them.
    ///
    /// # Errors
    /// As [`open`](Self::open). A user's own network is a refusal too.
    pub fn open_agent(&self, path: impl AsRef<Path>) -> Result<Agent> {
        let path = path.as_ref();
        let report = self.examine(path);
        let findings = &report.findings;
        if let Some(finding) = findings.iter().find(|finding| finding.is_users_network()) {
            let message = "is a class of yours. Only Python can run that, so migrate the file and use it in SB3";
            let class = match finding.remedy.last() {
                Some(Remedy::Allow(class)) => class.as_str(),
                _ => "it",
            };
            let refusal = Finding::refused(
                finding.rule,
                &finding.key,
                format!("names {class}, which {message}"),
            );
            return Err(
                Error::from_findings(ErrorKind::Refused, vec![refusal]).within(path.display())
            );
        }
        Ok(Agent {
            files: report.files.clone(),
            warnings: texts(findings, |finding| finding.rule == Rule::StatisticsMismatch),
            training_warnings: texts(findings, bears_on_training),
            checkpoint: report.into_checkpoint()?,
        })
    }
}

impl Agent {
    /// Says where the statistics come from, if a search found them.
    pub fn statistics_note(&self) -> Option<String> {
        let choice = &self.files.statistics;
        Some(format!(
            "using the statistics in {} ({})",
            choice.found()?.display(),
            choice.reason
        ))
    }
}

fn texts(findings: &[Finding], is_wanted: impl Fn(&Finding) -> bool) -> Vec<Message> {
    findings
        .iter()
        .filter(|finding| is_wanted(finding))
        .map(Finding::in_full)
        .collect()
}

/// Whether a finding affects how training resumes, or what its output lacks.
fn bears_on_training(finding: &Finding) -> bool {
    match finding.rule {
        Rule::OddSetting => true,
        Rule::RandomGenerator | Rule::StatisticsMismatch | Rule::ObservationBounds => false,
        rule => finding.outcome == Outcome::Loss && rule.severity() != Severity::Note,
    }
}
