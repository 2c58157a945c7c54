//! How a file is read.

use std::path::PathBuf;
use std::sync::Arc;

use crate::edit::{Edit, Edits, Reshape, Side};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::limits::{Budget, SIZE};
use crate::lint::{Allowed, Reading};
use crate::model::ClassName;
use crate::sidecar::listing::Listings;

/// What to allow, replace and leave out while reading.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::{ErrorKind, ReadOptions, Remedy};
///
/// let path = "fixtures/legacy/ppo-opaque.zip";
/// let refusal = ReadOptions::new().open(path).unwrap_err();
/// assert_eq!(refusal.kind(), ErrorKind::Refused);
/// assert_eq!(refusal.findings()[0].remedy, [Remedy::Allow("__main__.Opaque".into())]);
///
/// let options = ReadOptions::new()
///     .allow("__main__.Opaque=my_models.Opaque")?
///     .set("gamma", "0.9");
/// assert_eq!(options.open(path)?.attributes.get("gamma"), Some(&0.9.into()));
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub(crate) allowed: Allowed,
    imported: Option<Arc<[u8]>>,
    pub(crate) edits: Edits,
    pub(crate) statistics: Wanted,
    listings: Option<Arc<Listings>>,
    pub(crate) max_size: u64,
    pub(crate) environment: Option<Environment>,
    pub(crate) frame_stack: Option<usize>,
    pub(crate) time_limit: Option<u64>,
    #[doc(hidden)]
    pub reshape: Reshape,
}

/// Which sidecar file the caller wants.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wanted {
    Found,
    File(PathBuf),
    None,
    /// Whatever the archive holds, with no search. A search reads the neighbours this way.
    Held,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            allowed: Allowed::default(),
            imported: None,
            edits: Edits::default(),
            statistics: Wanted::Found,
            listings: None,
            max_size: SIZE.most,
            environment: None,
            frame_stack: None,
            time_limit: None,
            reshape: Reshape::default(),
        }
    }
}

impl ReadOptions {
    /// Allows nothing and changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps a user's class as a reference by name: `module.Name`, or `old.Name=new.Name` if it has
    /// moved.
    ///
    /// # Errors
    /// If that is no class name, or one that reaches the system, such as `os.system`.
    pub fn allow(mut self, class: &str) -> Result<Self> {
        let (old, new) = class.split_once('=').unwrap_or((class, class));
        let (old, new): (ClassName, ClassName) = (old.parse()?, new.parse()?);
        if let Some(class) = [&old, &new].into_iter().find(|class| class.is_forbidden()) {
            return Err(Error::invalid(format!(
                "{class} can reach the system, so it cannot be allowed; drop its key, or set another value"
            )));
        }
        self.allowed.add(old, new);
        Ok(self)
    }

    /// Gives the code of classes that a file only names, so that its network can be recovered. `pickle` is
    /// what `ckpt_migrate::import_modules` returns. Like a file, it is read and never run.
    #[must_use]
    pub fn imported(mut self, pickle: impl Into<Arc<[u8]>>) -> Self {
        self.imported = Some(pickle.into());
        self
    }

    /// Replaces the value at a dotted `key` by a Python literal, a class name, a space or a
    /// [`Schedule`](crate::Schedule).
    #[must_use]
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.edits.list.push(Edit {
            key: key.trim().to_owned(),
            value: Some(value.to_owned()),
        });
        self
    }

    /// Leaves a dotted `key` out. For an optimizer, such as `policy.optimizer`, that resets its
    /// state.
    #[must_use]
    pub fn drop(mut self, key: &str) -> Self {
        self.edits.list.push(Edit {
            key: key.to_owned(),
            value: None,
        });
        self
    }

    /// Carries the agent over to other features. `list` has an item for each feature of the new
    /// space: an old index, a range `A:B`, or `new`. For a `Dict`, call this with `KEY=LIST` for
    /// each entry that changes. [`set`](Self::set) on `observation_space` then gives the new
    /// bounds.
    ///
    /// ```
    /// # use ckpt_core as ckpt_migrate;
    /// # std::env::set_current_dir("../..").unwrap();
    /// let options = ckpt_migrate::ReadOptions::new().observations("0:4,new,new")?;
    /// let agent = options.open("fixtures/legacy/ppo-cartpole.zip")?;
    /// assert_eq!(agent.observation_space.flat_len(), Some(6));
    /// # Ok::<(), ckpt_migrate::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that is no such list. Whether it fits the file shows when that is read.
    pub fn observations(mut self, list: &str) -> Result<Self> {
        self.reshape.add(Side::Observations, list)?;
        Ok(self)
    }

    /// The same for the numbers of a `Box`, the choices of a `Discrete` or the actions of a
    /// `MultiDiscrete`. There, `N=LIST` has the choices of the old action `N`.
    ///
    /// # Errors
    /// As [`observations`](Self::observations).
    pub fn actions(mut self, list: &str) -> Result<Self> {
        self.reshape.add(Side::Actions, list)?;
        Ok(self)
    }

    /// Passes over a [`set`](Self::set) or [`drop`](Self::drop) whose key a file lacks. By default
    /// that is an error.
    #[must_use]
    pub fn skip_absent_keys(mut self, skip: bool) -> Self {
        self.edits.skips_absent_keys = skip;
        self
    }

    /// Takes the statistics from a file that `VecNormalize.save` wrote. By default they come from
    /// the archive, or else from the [sidecar file](crate::AgentFiles) that is the agent's.
    #[must_use]
    pub fn vecnormalize(mut self, path: impl Into<PathBuf>) -> Self {
        self.statistics = Wanted::File(path.into());
        self
    }

    /// Takes no statistics, not even the archive's, and lets the agent act and train without them.
    #[must_use]
    pub fn no_vecnormalize(mut self) -> Self {
        self.statistics = Wanted::None;
        self
    }

    /// Records this environment, in place of any that the archive or its folder has.
    #[must_use]
    pub fn environment(mut self, environment: Environment) -> Self {
        self.environment = Some(environment);
        self
    }

    /// Records that the agent was trained under a `VecFrameStack` of this many frames. The statistics show
    /// whether that was before or after normalising.
    #[must_use]
    pub fn frame_stack(mut self, frames: usize) -> Self {
        self.frame_stack = Some(frames);
        self
    }

    /// Records the environment's `max_episode_steps`, from which a time feature counts down.
    #[must_use]
    pub fn time_limit(mut self, steps: u64) -> Self {
        self.time_limit = Some(steps);
        self
    }

    #[doc(hidden)]
    pub fn has_given_statistics(&self) -> bool {
        matches!(self.statistics, Wanted::File(_))
    }

    /// For one job on many files: each folder is then searched for sidecar files only once.
    #[doc(hidden)]
    pub fn for_many(mut self) -> Self {
        self.listings = Some(Arc::default());
        self
    }

    pub(crate) fn listings(&self) -> Arc<Listings> {
        self.listings.clone().unwrap_or_default()
    }

    /// The largest input, in bytes. Above the default of 16 GiB the limits that depend on size grow
    /// with it.
    #[must_use]
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.max_size = bytes;
        self
    }

    /// The start of one read with these options.
    pub(crate) fn reading<'a>(&'a self, budget: &'a Budget) -> Reading<'a> {
        let edited = self
            .edits
            .list
            .iter()
            .map(|edit| edit.key.as_str())
            .collect();
        let mut reading = Reading::new(&self.allowed, edited, budget);
        reading.imported = self.imported.as_deref();
        reading
    }

    /// For a replay buffer, which the edits and the statistics of its checkpoint do not concern.
    #[doc(hidden)]
    pub fn for_replay_buffer(&self) -> Self {
        Self {
            allowed: self.allowed.clone(),
            max_size: self.max_size,
            ..Self::default()
        }
    }

    /// For a save of a run whose input was read with these options. It has their edits, and holds its statistics.
    #[doc(hidden)]
    pub fn for_own_save(&self) -> Self {
        Self {
            statistics: Wanted::Held,
            ..self.for_replay_buffer()
        }
    }

    /// Without the edits of the new spaces, and those edits.
    pub(crate) fn before_reshape(&self) -> (Self, Vec<Edit>) {
        let mut options = self.clone();
        let awaited = options
            .edits
            .list
            .extract_if(.., |edit| self.reshape.awaits(edit))
            .collect();
        (options, awaited)
    }

    pub(crate) fn without_reshape(&self) -> Self {
        let (mut options, _) = self.before_reshape();
        options.reshape = Reshape::default();
        options
    }

    /// For the buffer of a checkpoint that is reshaped.
    pub(crate) fn for_reshaped_buffer(&self) -> Self {
        let mut options = self.for_replay_buffer();
        options.reshape = self.reshape.clone();
        (_, options.edits.list) = self.before_reshape();
        options
    }

    /// For the SB3 part of an archive of ours, which is only compared with the portable part.
    pub(crate) fn unchanging(&self) -> Self {
        Self {
            allowed: self.allowed.without_renaming(),
            ..Self::default()
        }
    }
}
