//! Checks files and folders against the rules.

mod baseline;
mod check;
mod config;
mod report;

use std::path::{Path, PathBuf};

use ckpt_core::{Result, Rule};

use self::baseline::Baseline;
pub use self::config::Lint;
pub use self::report::{LintReport, LintedFile, Verdict};

impl Lint {
    /// Checks these files, and searches these folders.
    ///
    /// # Errors
    /// If the baseline cannot be read, or the lint is stopped. A file that cannot be read is a finding.
    pub fn run(&self, paths: &[impl AsRef<Path>]) -> Result<LintReport> {
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        self.check(paths, |report| {
            baseline.iter().for_each(|baseline| baseline.apply(report));
            Ok(())
        })
    }

    /// Checks `paths`, and records their findings in the baseline `file`, which then accepts them.
    ///
    /// # Errors
    /// If `file` is something else than a baseline, or cannot be written.
    pub fn write_baseline(
        &self,
        paths: &[impl AsRef<Path>],
        file: impl AsRef<Path>,
    ) -> Result<LintReport> {
        let file = file.as_ref();
        let mut baseline = Baseline::to_rewrite(file)?;
        self.check(paths, |report| {
            if !report.lacks_files() {
                baseline.record(report)?;
                baseline.write(file)?;
            }
            let hostile = report.findings().filter(|(_, finding)| {
                matches!(finding.rule, Rule::DangerousName | Rule::HiddenCall)
            });
            report.hostile = hostile
                .map(|(file, finding)| (file.path.clone(), finding.clone()))
                .collect();
            baseline.apply(report);
            Ok(())
        })
    }

    fn check(
        &self,
        paths: &[impl AsRef<Path>],
        finish: impl FnOnce(&mut LintReport) -> Result<()> + Send,
    ) -> Result<LintReport> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().into()).collect();
        let mut lint = self.clone();
        lint.read = lint.read.for_many();
        self.control.pool()?.install(|| {
            let mut report = check::run(&paths, &lint)?;
            finish(&mut report)?;
            Ok(report)
        })
    }
}
