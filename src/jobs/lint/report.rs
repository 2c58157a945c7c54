//! What a lint has found.

use std::path::PathBuf;

use ckpt_core::{FileKind, Finding, Outcome, Release, Remedy, Rule, Severity};

/// One file that was checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LintedFile {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds, if that became clear.
    pub kind: Option<FileKind>,
    /// Its errors and warnings, without those that are ignored or in the baseline.
    pub findings: Vec<Finding>,
    /// The options with which it migrates, if any do.
    pub(super) remedies: Option<Vec<Remedy>>,
}

/// The findings of all files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LintReport {
    /// The files that were checked, in a stable order.
    pub files: Vec<LintedFile>,
    /// How many other files were left alone.
    pub left_alone: usize,
    /// Those of them that are other libraries' pickles.
    pub unchecked: Vec<PathBuf>,
    /// How many findings the settings ignore.
    pub ignored: usize,
    /// How many findings the baseline accepts.
    pub baselined: usize,
    /// The files that differ from their entries in the baseline.
    pub changed: Vec<PathBuf>,
    /// How many entries of the baseline are no longer needed.
    pub outdated: usize,
    /// The files that are excluded or in the baseline, which no suggested fix may touch.
    pub exempt: Vec<PathBuf>,
    /// The findings that a new baseline accepts though they look like an attack.
    pub hostile: Vec<(PathBuf, Finding)>,
    pub(super) is_scan: bool,
    pub(super) denies_warnings: bool,
    pub(super) oldest: Option<Release>,
}

/// Whether the files pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every file was checked, and none has an error.
    Passed,
    /// A file has an error, or a warning that is denied.
    Failed,
    /// A file could not be checked, or there was none to check.
    Incomplete,
}

impl LintedFile {
    /// The options with which a migration fixes `finding`, or `None` if no migration does.
    pub fn fix_for(&self, finding: &Finding) -> Option<Vec<Remedy>> {
        let remedies = self.remedies.as_deref()?;
        match finding.outcome {
            Outcome::Kept if finding.remedy.is_empty() => None,
            Outcome::Kept => Some([remedies, &finding.remedy].concat()),
            _ => Some(remedies.to_vec()),
        }
    }
}

impl LintReport {
    /// Every finding, with its file.
    pub fn findings(&self) -> impl Iterator<Item = (&LintedFile, &Finding)> {
        self.files
            .iter()
            .flat_map(|file| file.findings.iter().map(move |finding| (file, finding)))
    }

    /// Whether `finding` is an error under the lint's settings. If not, it is a warning.
    pub fn is_error(&self, finding: &Finding) -> bool {
        finding.severity(self.oldest) == Severity::Error
    }

    /// `error` or `warning`.
    pub fn level(&self, finding: &Finding) -> &'static str {
        if self.is_error(finding) {
            "error"
        } else {
            "warning"
        }
    }

    /// The numbers of errors and of warnings.
    pub fn totals(&self) -> (usize, usize) {
        let errors = self
            .findings()
            .filter(|(_, finding)| self.is_error(finding))
            .count();
        (errors, self.findings().count() - errors)
    }

    /// Whether there was nothing to check. In a scan, it is normal that every file is left alone.
    pub fn lacks_files(&self) -> bool {
        self.files.is_empty() && !(self.is_scan && self.left_alone > 0)
    }

    /// Whether there were files, and each could be read.
    pub fn is_complete(&self) -> bool {
        !self.lacks_files()
            && self
                .findings()
                .all(|(_, finding)| finding.rule != Rule::Unreadable)
    }

    /// Whether the files pass.
    pub fn verdict(&self) -> Verdict {
        match self.totals() {
            _ if !self.is_complete() || self.denies_warnings && !self.unchecked.is_empty() => {
                Verdict::Incomplete
            }
            (errors, warnings) if errors > 0 || self.denies_warnings && warnings > 0 => {
                Verdict::Failed
            }
            _ => Verdict::Passed,
        }
    }
}
