//! Puts whole files in their places: an archive together with its sidecar files, and never over
//! an input.

use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::error::{Error, ErrorKind, Result, Within};
use crate::fs::output;
use crate::fs::output::{FolderLock, Output};
use crate::fs::sink::Sink;
use crate::lint::{Finding, Rule};
use crate::{Remedy, message};

/// What becomes of a file that has the output's name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Existing {
    #[default]
    Refuse,
    /// It is an error only if it differs from the output.
    Compare,
    Replace,
    /// It is the input, and is kept as a backup.
    BackUp,
}

pub type Content<'a> = &'a dyn Fn(&mut Sink) -> Result<()>;

/// The rules for one write.
#[derive(Clone, Default)]
pub struct Placement {
    pub existing: Existing,
    pub is_dry_run: bool,
    pub protected: Vec<PathBuf>,
    /// The file whose permissions and owner the output takes.
    pub source: Option<PathBuf>,
    /// Files that go with the archive that is replaced, unless they are written anew.
    pub sidecars: Vec<PathBuf>,
}

/// What one write did.
#[derive(Debug, Default)]
pub struct Placed {
    pub written: Vec<PathBuf>,
    pub backup: Option<PathBuf>,
    /// Whether the output was already there, byte for byte.
    pub was_done: bool,
    pub findings: Vec<Finding>,
}

/// The files of one write. The first is the archive.
pub struct Job<'a> {
    pub files: &'a [(PathBuf, Content<'a>)],
    pub progress: &'a dyn Fn(u64) -> Result<()>,
    /// Checks the first file while it still has its temporary name.
    pub verify: &'a dyn Fn(&Path) -> Result<()>,
    /// The input as it was opened, if it is to be replaced.
    pub original: Option<&'a Handle>,
}

impl Placement {
    fn is_protected(&self, path: &Path) -> bool {
        path.is_file()
            && self
                .protected
                .iter()
                .any(|input| output::is_same_file(input, path))
    }

    /// Fails now, before the work, if the archive could not get this name.
    pub fn check(&self, target: &Path) -> Result<()> {
        self.check_as(self.existing, target)
    }

    fn check_as(&self, existing: Existing, target: &Path) -> Result<()> {
        if existing != Existing::BackUp && self.is_protected(target) {
            let message = "this is the input itself, which is never replaced; name another output";
            return Err(Error::new(ErrorKind::Io, message).within(target.display()));
        }
        Output::check(target, existing != Existing::Refuse)
    }

    /// A sidecar file that is there already, with the same bytes, is in nobody's way.
    fn existing_for(&self, position: usize) -> Existing {
        let is_refused = self.existing == Existing::Refuse && !self.is_dry_run;
        if position > 0 && (is_refused || self.existing == Existing::BackUp) {
            Existing::Compare
        } else {
            self.existing
        }
    }

    /// Every file is whole before any gets its name.
    pub fn write(&self, job: &Job) -> Result<Placed> {
        let mut placed = Placed {
            written: job.files.iter().map(|(path, _)| path.clone()).collect(),
            ..Placed::default()
        };
        for (position, (path, _)) in job.files.iter().enumerate() {
            self.check_as(self.existing_for(position), path)?;
        }
        if self.is_dry_run {
            return Ok(placed);
        }
        let mut outputs = Vec::new();
        for (path, content) in job.files {
            outputs.push(Output::write(
                path,
                self.source.as_deref(),
                job.progress,
                content,
            )?);
        }
        let Some(archive) = outputs.first() else {
            return Ok(placed);
        };
        (job.verify)(archive.path()).within(archive.target.display())?;
        let lock = FolderLock::around(&archive.target);
        self.commit(outputs, job.original, &mut placed, &lock)?;
        Ok(placed)
    }

    fn commit(
        &self,
        outputs: Vec<Output>,
        original: Option<&Handle>,
        placed: &mut Placed,
        lock: &FolderLock,
    ) -> Result<()> {
        let archive = placed.written[0].clone();
        let has_sidecar = self.sidecars.iter().any(|path| path.is_file());
        let mut pending = Vec::new();
        let mut is_replacing = false;
        for (position, output) in outputs.into_iter().enumerate() {
            let existing = self.existing_for(position);
            let is_there = output.target.symlink_metadata().is_ok();
            if is_there && existing == Existing::Refuse {
                return Err(output::exists().within(output.target.display()));
            }
            if existing == Existing::Replace {
                is_replacing |=
                    position == 0 && is_there && has_sidecar && !output.is_already_there();
            } else if is_there && output.is_already_there() {
                placed.was_done |= position == 0;
                continue;
            } else if is_there && existing == Existing::Compare {
                let message = message![
                    "the file exists and differs; pass ",
                    Remedy::Overwrite,
                    " to replace it"
                ];
                return Err(Error::new(ErrorKind::Io, message).within(output.target.display()));
            }
            pending.push((output, existing));
        }
        if self.existing == Existing::BackUp && !placed.was_done {
            if Handle::from_path(&archive).ok().as_ref() != original {
                let message = "another program replaced the file meanwhile, so it is left as it \
                               is; run this again";
                return Err(Error::new(ErrorKind::Io, message).within(archive.display()));
            }
            placed.backup = Some(output::back_up(&archive, lock).within("the backup")?);
        }
        self.settle_sidecars(is_replacing, placed, lock)?;
        // The archive comes last, so that it is never there without its statistics.
        for (output, existing) in pending.into_iter().rev() {
            output.commit(
                matches!(existing, Existing::Replace | Existing::BackUp),
                lock,
            )?;
        }
        Ok(())
    }

    /// They may be the only copy, so they are renamed and not deleted.
    fn settle_sidecars(
        &self,
        is_replacing: bool,
        placed: &mut Placed,
        lock: &FolderLock,
    ) -> Result<()> {
        for path in self
            .sidecars
            .iter()
            .filter(|path| path.is_file() && !placed.written.contains(path))
        {
            let key = path.to_string_lossy();
            if is_replacing && !self.is_protected(path) {
                let backup = output::set_aside(path, lock)?;
                let message = format!(
                    "went with the archive that was replaced, and is now {}",
                    backup.display()
                );
                placed
                    .findings
                    .push(Finding::changed(Rule::Sidecar, &key, message));
            } else if key.ends_with(crate::sidecar::STATISTICS_SUFFIX) {
                let message = "lies beside the archive, which has no statistics. If they are not \
                               this agent's, move the file away";
                placed
                    .findings
                    .push(Finding::kept(Rule::Sidecar, &key, message));
            }
        }
        Ok(())
    }
}
