//! Which files were taken for an agent, and why.

use std::fmt;
use std::path::{Path, PathBuf};

/// An archive with its sidecar files, and the reason for each choice.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::{ReadOptions, Reason};
///
/// let agent = ReadOptions::new().open_agent("fixtures/legacy/a2c-normalized.zip")?;
/// let statistics = &agent.files.statistics;
/// assert_eq!(statistics.reason, Reason::NamedAfterAgent);
/// assert!(statistics.path.as_ref().unwrap().ends_with("a2c-normalized.vecnormalize.pkl"));
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentFiles {
    /// The checkpoint, unless it was read from bytes.
    pub archive: Option<PathBuf>,
    /// The statistics of `VecNormalize`.
    pub statistics: Choice,
    /// The replay buffer. Buffers are large, so this is filled in only by
    /// [`find_replay_buffer`](Self::find_replay_buffer).
    pub replay_buffer: Choice,
    /// RL Zoo's `config.yml`, which describes the environment.
    pub environment: Choice,
}

/// The outcome of the search for one sidecar file.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// The file that was taken, if any.
    pub path: Option<PathBuf>,
    /// Why.
    pub reason: Reason,
    /// The files that looked like the agent's, and were not taken.
    pub passed_over: Vec<Candidate>,
}

/// Why a sidecar file was taken, or why none was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The caller named it.
    Given,
    /// The archive holds that itself.
    InArchive,
    /// Its name ties it to the archive.
    NamedAfterAgent,
    /// It is where the run keeps that file.
    RunLayout,
    /// Its content matches the archive's last observation.
    Proved,
    /// The caller asked for none.
    Declined,
    /// There is none that can be taken.
    #[default]
    NotFound,
}

/// A file that was not taken.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// Where it is.
    pub path: PathBuf,
    /// Why it was not taken.
    pub why: String,
    /// Whether it may be the agent's after all, so that the user could name it.
    pub is_possible: bool,
}

impl Choice {
    #[doc(hidden)]
    pub fn without_file(reason: Reason) -> Self {
        Self {
            reason,
            ..Self::default()
        }
    }

    #[doc(hidden)]
    pub fn file(path: &Path, reason: Reason) -> Self {
        Self {
            path: Some(path.to_owned()),
            ..Self::without_file(reason)
        }
    }

    /// The file, if the search found it and the caller did not name it.
    pub fn found(&self) -> Option<&Path> {
        self.path
            .as_deref()
            .filter(|_| self.reason != Reason::Given)
    }

    /// The files that were not taken, and may be the agent's.
    pub fn possible(&self) -> impl Iterator<Item = &Candidate> {
        self.passed_over
            .iter()
            .filter(|candidate| candidate.is_possible)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Given => "given",
            Self::InArchive => "in the archive",
            Self::NamedAfterAgent => "named after the agent",
            Self::RunLayout => "saved by the agent's run",
            Self::Proved => "matched by the agent's last observation",
            Self::Declined => "declined",
            Self::NotFound => "not found",
        })
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is not taken, since {}",
            self.path.display(),
            self.why
        )
    }
}
