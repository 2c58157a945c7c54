//! How a caller watches and stops a job on many files.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use ckpt_core::{Error, ErrorKind, Result, stack};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Reading a checkpoint recurses, within the stated limits.
pub(crate) const STACK_SIZE: usize = 8 << 20;

/// The threads, the progress callback and the stop flag of a job.
#[derive(Clone, Default)]
pub struct Control {
    /// Set it to stop the job. Files that are finished stay, and no file is left half written.
    pub stop: Arc<AtomicBool>,
    /// How many files are worked on at once. The default is one for each core.
    pub threads: Option<NonZeroUsize>,
    progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl std::fmt::Debug for Control {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Control").finish_non_exhaustive()
    }
}

impl Control {
    /// Calls `report` with the number of steps that are done, and their total.
    #[must_use]
    pub fn on_progress(mut self, report: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(report));
        self
    }

    /// Each job has its own threads, since a forked child would wait for ever on a global pool.
    pub(crate) fn pool(&self) -> Result<ThreadPool> {
        let builder =
            ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, NonZeroUsize::get));
        let builder = builder.stack_size(STACK_SIZE + stack::EXECUTOR_STACK);
        let pool = builder.start_handler(|_| stack::declare_room()).build();
        pool.map_err(|error| Error::new(ErrorKind::Io, format!("no thread starts: {error}")))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::stopped());
        }
        Ok(())
    }

    /// Returns the function to call after each of `total` steps.
    pub(crate) fn counter(&self, total: usize) -> impl Fn() + Sync {
        let report = move |done| {
            self.progress
                .iter()
                .for_each(|report| report(done, total as u64))
        };
        report(0);
        let done = AtomicU64::new(0);
        move || report(done.fetch_add(1, Ordering::Relaxed) + 1)
    }
}
