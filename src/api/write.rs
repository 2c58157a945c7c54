//! How a checkpoint is written.

use std::io::{Cursor, Seek, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use crate::archive::{Output, Packer, Sink};
use crate::error::Within;
use crate::portable::Portable;
use crate::sb3::{self, Standalone, View};
use crate::{Checkpoint, Error, ErrorKind, Finding, Release, Result};

/// Which halves an archive gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Both, so that one file serves Python and Rust.
    #[default]
    Both,
    /// `manifest.json` and safetensors, without any pickle.
    Portable,
    /// Only what a plain `PPO.load` reads.
    Sb3,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "both" => Ok(Self::Both),
            "portable" => Ok(Self::Portable),
            "sb3" => Ok(Self::Sb3),
            _ => Err(Error::invalid(format!("`{name}` is not one of both, portable and sb3"))),
        }
    }
}

/// What to write, and what may be replaced. The same checkpoint and options always give the same bytes.
///
/// ```
/// use ckpt_migrate::{Checkpoint, Format, WriteOptions};
///
/// let checkpoint = Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?;
/// let bytes = WriteOptions::new().format(Format::Portable).to_bytes(&checkpoint)?;
/// assert_eq!(Checkpoint::from_bytes(bytes)?.tensors, checkpoint.tensors);
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct WriteOptions {
    format: Format,
    oldest: Option<Release>,
    overwrite: bool,
    is_dry_run: bool,
    omits_twin: bool,
    protected: Vec<PathBuf>,
    progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

impl std::fmt::Debug for WriteOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WriteOptions")
            .field("format", &self.format)
            .field("oldest", &self.oldest)
            .field("overwrite", &self.overwrite)
            .finish_non_exhaustive()
    }
}

type Content<'a> = &'a dyn Fn(&mut Sink) -> Result<()>;

struct Halves {
    portable: Option<Portable>,
    view: Option<View>,
}

impl Halves {
    fn write(&self, out: impl Write + Seek) -> Result<()> {
        let mut zip = Packer::new(out);
        self.portable.iter().try_for_each(|portable| portable.write(&mut zip))?;
        self.view.iter().try_for_each(|view| view.write(&mut zip))?;
        zip.finish()
    }
}

impl WriteOptions {
    /// Both halves, for SB3 2.0 and later, and never over an existing file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which halves to write.
    #[must_use]
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// The oldest SB3 release that must load the view. A model that needs a newer one is then refused.
    #[must_use]
    pub fn oldest_sb3(self, release: Release) -> Self {
        Self { oldest: Some(release), ..self }
    }

    /// Whether an existing file is replaced. That happens in one step, when the new one is whole.
    #[must_use]
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Whether to stop after every check, and write nothing.
    #[must_use]
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Whether statistics also go beside `new.zip` as `new.vecnormalize.pkl`, for `VecNormalize.load`. They do by default.
    #[must_use]
    pub fn statistics_twin(self, is_written: bool) -> Self {
        Self { omits_twin: !is_written, ..self }
    }

    /// Never replaces this file, under any of its names, even with [`overwrite`](Self::overwrite).
    #[must_use]
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.push(path.as_ref().to_owned());
        self
    }

    /// Calls `report` with the size of each piece that is written to a file.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// Writes `checkpoint` atomically, and returns what the SB3 view could not keep exactly.
    ///
    /// # Errors
    /// If the checkpoint does not [add up](Checkpoint::validate), has no SB3 view, or the file cannot be written.
    pub fn save(&self, checkpoint: &Checkpoint, path: impl AsRef<Path>) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        self.save_sound(&validated(checkpoint)?, path.as_ref(), &mut findings).map(|_| findings)
    }

    /// The archive as bytes.
    ///
    /// # Errors
    /// As [`save`](Self::save).
    pub fn to_bytes(&self, checkpoint: &Checkpoint) -> Result<Vec<u8>> {
        let mut bytes = Cursor::new(Vec::new());
        self.halves(&validated(checkpoint)?, &mut Vec::new())?.write(&mut bytes).map(|()| bytes.into_inner())
    }

    fn halves(&self, checkpoint: &Checkpoint, findings: &mut Vec<Finding>) -> Result<Halves> {
        let view = (self.format != Format::Portable).then(|| View::new(checkpoint, self.oldest)).transpose()?;
        let of_view = view.as_ref().map_or(&[][..], |view| &view.findings);
        findings.retain(|earlier| {
            !of_view.iter().any(|finding| (finding.rule, &finding.key, &finding.message) == (earlier.rule, &earlier.key, &earlier.message))
        });
        findings.extend_from_slice(of_view);
        let refusals: Vec<_> = of_view.iter().filter(|finding| finding.is_refusal()).cloned().collect();
        if !refusals.is_empty() {
            return Err(Error::from_findings(ErrorKind::Refused, refusals));
        }
        Ok(Halves { portable: (self.format != Format::Sb3).then(|| Portable::new(checkpoint)).transpose()?, view })
    }

    pub(super) fn check_target(&self, target: &Path) -> Result<()> {
        if target.is_file() && self.protected.iter().any(|input| same_file::is_same_file(input, target).unwrap_or(false)) {
            return Err(Error::new(ErrorKind::Io, "this is the input itself, which is never replaced; name another output"))
                .within(target.display());
        }
        Output::check(target, self.overwrite)
    }

    /// Every file is whole before any gets its name.
    fn write_all(&self, files: &[(PathBuf, Content)]) -> Result<Vec<PathBuf>> {
        files.iter().try_for_each(|(path, _)| self.check_target(path))?;
        if !self.is_dry_run {
            let progress = |bytes| self.progress.iter().for_each(|report| report(bytes));
            let outputs: Vec<_> =
                files.iter().map(|(path, content)| Output::write(path, self.overwrite, &progress, content)).collect::<Result<_>>()?;
            outputs.into_iter().rev().try_for_each(Output::commit)?;
        }
        Ok(files.iter().map(|(path, _)| path.clone()).collect())
    }

    pub(super) fn save_sound(&self, checkpoint: &Checkpoint, path: &Path, findings: &mut Vec<Finding>) -> Result<Vec<PathBuf>> {
        let halves = self.halves(checkpoint, findings)?;
        match checkpoint.statistics.as_ref().filter(|_| !self.omits_twin) {
            Some(statistics) => {
                self.write_all(&[(path.to_owned(), &|out| halves.write(out)), (twin(path), &|out| sb3::write_statistics(out, statistics))])
            }
            None => self.write_all(&[(path.to_owned(), &|out| halves.write(out))]),
        }
    }

    pub(super) fn save_standalone(&self, standalone: &Standalone, path: &Path) -> Result<Vec<PathBuf>> {
        self.write_all(&[(path.to_owned(), &|out| match standalone {
            Standalone::Statistics(statistics) => sb3::write_statistics(out, statistics),
            Standalone::Buffer(buffer) => sb3::write_buffer(out, buffer),
        })])
    }
}

/// A caller may have changed what the derived parts follow from.
fn validated(checkpoint: &Checkpoint) -> Result<Checkpoint> {
    let mut checkpoint = checkpoint.clone();
    checkpoint.validate()?;
    checkpoint.name_parameters();
    Ok(checkpoint)
}

fn twin(path: &Path) -> PathBuf {
    let is_zip = path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("zip"));
    let mut name = if is_zip { path.with_extension("") } else { path.to_owned() }.into_os_string();
    name.push(".vecnormalize.pkl");
    name.into()
}

impl Checkpoint {
    /// Writes both halves to `path` atomically, over any file that is there. [`WriteOptions`] has the other choices.
    ///
    /// # Errors
    /// As [`WriteOptions::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        WriteOptions::new().overwrite(true).save(self, path).map(drop)
    }
}
