//! How a checkpoint is written.

use std::borrow::Cow;
use std::io::{Cursor, Seek, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use same_file::Handle;

use super::commit::{Content, Existing, Job, Placed, Placement};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::portable::Portable;
use crate::formats::sb3;
use crate::formats::sb3::{Sb3Part, Standalone};
use crate::formats::zip::Packer;
use crate::lint::{Finding, Rule};
use crate::model::{Checkpoint, Release, ReplayBuffer};
use crate::sidecar;

/// Which parts an archive gets.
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
            _ => Err(Error::invalid(format!(
                "the format `{name}` is not one of both, portable and sb3"
            ))),
        }
    }
}

/// What to write, and what may be replaced. The same checkpoint and options always give the same
/// bytes.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::{Checkpoint, Format, WriteOptions};
///
/// let checkpoint = Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?;
/// let bytes = WriteOptions::new().format(Format::Portable).to_bytes(&checkpoint)?;
/// assert_eq!(Checkpoint::from_bytes(bytes)?.tensors, checkpoint.tensors);
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct WriteOptions {
    pub(crate) format: Format,
    pub(crate) oldest: Option<Release>,
    pub(crate) omits_sidecar: bool,
    /// The sidecar file is written anyway if the archive has no room for the statistics.
    #[doc(hidden)]
    pub rescues_statistics: bool,
    pub(crate) is_slim: bool,
    /// A replay buffer that is named after the output stays, whatever it holds.
    pub(crate) keeps_replay_buffer: bool,
    pub(crate) buffer: Option<ReplayBuffer>,
    #[doc(hidden)]
    pub placement: Placement,
    progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
    stop: Arc<AtomicBool>,
}

impl std::fmt::Debug for WriteOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WriteOptions")
            .field("format", &self.format)
            .field("oldest", &self.oldest)
            .field("overwrite", &(self.placement.existing == Existing::Replace))
            .finish_non_exhaustive()
    }
}

/// What a migration adds to a plain save.
pub(crate) struct Checks<'a> {
    pub verify: &'a dyn Fn(&Path) -> Result<()>,
    pub original: Option<&'a Handle>,
}

impl Checks<'_> {
    const NONE: Self = Self {
        verify: &|_| Ok(()),
        original: None,
    };
}

struct Parts {
    portable: Option<Portable>,
    sb3_part: Option<Sb3Part>,
    is_deflated: bool,
}

impl Parts {
    fn write(&self, out: impl Write + Seek) -> Result<()> {
        let mut zip = if self.is_deflated {
            Packer::deflating(out)
        } else {
            Packer::new(out)
        };
        if let Some(portable) = &self.portable {
            portable.write(&mut zip)?;
        }
        if let Some(sb3_part) = &self.sb3_part {
            sb3_part.write(&mut zip)?;
        }
        zip.finish()
    }
}

impl WriteOptions {
    /// Both parts, for SB3 2.0 and later, and never over an existing file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which parts to write.
    #[must_use]
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Whether to write only what acting needs: one part, which is SB3's unless the
    /// [`format`](Self::format) is portable, deflated, and without the optimizers' state, the
    /// target networks and curved schedules.
    #[must_use]
    pub fn slim(self, is_slim: bool) -> Self {
        Self { is_slim, ..self }
    }

    /// The oldest SB3 release that must load the archive. A model that needs a newer one is then
    /// refused.
    #[must_use]
    pub fn oldest_sb3(self, release: Release) -> Self {
        Self {
            oldest: Some(release),
            ..self
        }
    }

    /// Whether an existing file is replaced. That happens in one step, when the new one is whole,
    /// and it keeps its permissions and its owner.
    #[must_use]
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.placement.existing = if overwrite {
            Existing::Replace
        } else {
            Existing::Refuse
        };
        self
    }

    /// Whether to stop after every check, and write nothing.
    #[must_use]
    pub fn dry_run(mut self, is_dry_run: bool) -> Self {
        self.placement.is_dry_run = is_dry_run;
        self
    }

    /// Whether statistics also go beside `new.zip` as `new.vecnormalize.pkl`, for
    /// `VecNormalize.load`. They do by default.
    #[must_use]
    pub fn statistics_sidecar(self, is_written: bool) -> Self {
        Self {
            omits_sidecar: !is_written,
            ..self
        }
    }

    /// Also writes `buffer` beside the archive, as `NAME.replay_buffer.pkl`. Both are written, or
    /// neither.
    #[must_use]
    pub fn replay_buffer(self, buffer: Option<ReplayBuffer>) -> Self {
        Self { buffer, ..self }
    }

    /// Never replaces this file, under any of its names, even with [`overwrite`](Self::overwrite).
    #[must_use]
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.placement.protected.push(path.as_ref().to_owned());
        self
    }

    /// Calls `report` with the size of each piece that is written to a file.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self {
            progress: Some(Arc::new(report)),
            ..self
        }
    }

    /// Gives up a write when `stop` is set. The old files stay as they are.
    #[must_use]
    pub fn stop_on(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// Whether [`migrate`](crate::migrate()) leaves a replay buffer that is named after the output in
    /// place. By default it is renamed with `.bak`, unless it is proved to be the new agent's.
    #[must_use]
    pub fn keep_replay_buffer(self, keeps_replay_buffer: bool) -> Self {
        Self {
            keeps_replay_buffer,
            ..self
        }
    }

    /// Writes `checkpoint` atomically, and returns what the SB3 part could not keep exactly.
    ///
    /// # Errors
    /// If the checkpoint is [inconsistent](Checkpoint::validate), SB3 cannot hold it, or the file
    /// cannot be written.
    pub fn save(&self, checkpoint: &Checkpoint, path: impl AsRef<Path>) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        let placed = self.save_sound(
            &validated(checkpoint)?,
            path.as_ref(),
            &Checks::NONE,
            &mut findings,
        )?;
        findings.extend(placed.findings);
        Ok(findings)
    }

    /// Writes `buffer` atomically, for SB3's `load_replay_buffer`.
    ///
    /// # Errors
    /// If it holds something that is not data, or the file cannot be written.
    pub fn save_replay_buffer(&self, buffer: &ReplayBuffer, path: impl AsRef<Path>) -> Result<()> {
        self.save_standalone(
            &Standalone::Buffer(buffer.clone()),
            path.as_ref(),
            &Checks::NONE,
        )
        .map(drop)
    }

    /// The archive as bytes.
    ///
    /// # Errors
    /// As [`save`](Self::save).
    pub fn to_bytes(&self, checkpoint: &Checkpoint) -> Result<Vec<u8>> {
        let mut bytes = Cursor::new(Vec::new());
        self.parts(&validated(checkpoint)?, &mut Vec::new())?
            .write(&mut bytes)?;
        Ok(bytes.into_inner())
    }

    fn has_portable_part(&self) -> bool {
        self.format == Format::Portable || self.format == Format::Both && !self.is_slim
    }

    fn parts(&self, checkpoint: &Checkpoint, findings: &mut Vec<Finding>) -> Result<Parts> {
        let mut checkpoint = Cow::Borrowed(checkpoint);
        if self.is_slim {
            findings.extend(checkpoint.to_mut().slim()?);
            findings.retain(|finding| finding.rule != Rule::LargeBuffer);
        }
        let has_statistics = checkpoint.statistics.is_some();
        if checkpoint.needs_statistics() && !(has_statistics && self.has_portable_part()) {
            checkpoint.to_mut().leave_statistics_out();
        }
        let mut sb3_part = match self.format {
            Format::Portable => None,
            _ => Some(Sb3Part::new(&checkpoint, self.oldest)?),
        };
        if let (Some(sb3_part), true) = (&mut sb3_part, self.is_slim) {
            sb3_part.share_targets(&checkpoint);
            if has_statistics {
                let message =
                    "have no place in SB3's own layout, so keep their file with the archive";
                findings.push(Finding::changed(Rule::Slim, "statistics", message));
            }
        }
        let of_sb3_part = sb3_part
            .as_ref()
            .map_or(&[][..], |sb3_part| &sb3_part.findings);
        findings.retain(|earlier| {
            !of_sb3_part.iter().any(|finding| {
                (finding.rule, &finding.key, &finding.message)
                    == (earlier.rule, &earlier.key, &earlier.message)
            })
        });
        findings.extend_from_slice(of_sb3_part);
        let refusals: Vec<_> = of_sb3_part
            .iter()
            .filter(|finding| finding.is_refusal())
            .cloned()
            .collect();
        if !refusals.is_empty() {
            return Err(Error::from_findings(ErrorKind::Refused, refusals));
        }
        Ok(Parts {
            portable: if self.has_portable_part() {
                Some(Portable::new(&checkpoint)?)
            } else {
                None
            },
            sb3_part,
            is_deflated: self.is_slim,
        })
    }

    fn write_all(&self, files: &[(PathBuf, Content)], checks: &Checks) -> Result<Placed> {
        let progress = |bytes| {
            if let Some(report) = &self.progress {
                report(bytes);
            }
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::stopped());
            }
            Ok(())
        };
        self.placement.write(&Job {
            files,
            progress: &progress,
            verify: checks.verify,
            original: checks.original,
        })
    }

    pub(crate) fn save_sound(
        &self,
        checkpoint: &Checkpoint,
        path: &Path,
        checks: &Checks,
        findings: &mut Vec<Finding>,
    ) -> Result<Placed> {
        let parts = self.parts(checkpoint, findings)?;
        let mut files: Vec<(_, Content)> = Vec::new();
        let write_archive: Content = &|out| parts.write(out);
        files.push((path.to_owned(), write_archive));
        let write_statistics: Content = &|out| {
            checkpoint
                .statistics
                .iter()
                .try_for_each(|statistics| sb3::write_statistics(out, statistics))
        };
        let is_rescue = self.rescues_statistics && !self.has_portable_part();
        if checkpoint.statistics.is_some() && (!self.omits_sidecar || is_rescue) {
            files.push((sidecar::statistics_path(path), write_statistics));
        }
        let write_buffer: Content = &|out| {
            self.buffer
                .iter()
                .try_for_each(|buffer| sb3::write_buffer(out, buffer))
        };
        if self.buffer.is_some() {
            files.push((sidecar::buffer_path(path), write_buffer));
        }
        self.write_all(&files, checks)
    }

    pub(crate) fn save_standalone(
        &self,
        standalone: &Standalone,
        path: &Path,
        checks: &Checks,
    ) -> Result<Placed> {
        let content: Content = &|out| match standalone {
            Standalone::Statistics(statistics) => sb3::write_statistics(out, statistics),
            Standalone::Buffer(buffer) => sb3::write_buffer(out, buffer),
        };
        self.write_all(&[(path.to_owned(), content)], checks)
    }
}

/// A caller may have changed what the derived parts follow from.
fn validated(checkpoint: &Checkpoint) -> Result<Checkpoint> {
    let mut checkpoint = checkpoint.clone();
    checkpoint.validate()?;
    checkpoint.name_parameters();
    Ok(checkpoint)
}

impl Checkpoint {
    /// Writes both parts to `path` atomically, over any file that is there. [`WriteOptions`] has
    /// the other choices.
    ///
    /// # Errors
    /// As [`WriteOptions::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        WriteOptions::new()
            .overwrite(true)
            .save(self, path)
            .map(drop)
    }
}

impl ReplayBuffer {
    /// Writes it to `path` atomically, over any file that is there.
    ///
    /// # Errors
    /// As [`WriteOptions::save_replay_buffer`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        WriteOptions::new()
            .overwrite(true)
            .save_replay_buffer(self, path)
    }
}
