//! The instruction set and the threads that the kernels use.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, OnceLock};

use fearless_simd::Level;

use crate::Buffer;
use crate::team::{Team, locked};

/// Runs the kernels. With the same instruction set and threads, the same input gives the same bits.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub(crate) level: Level,
    /// The threads beside the caller's own.
    team: Option<Arc<Team>>,
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

impl Cpu {
    /// One thread, and the widest vectors that the processor has. `CKPT_SIMD=avx2` in the
    /// environment leaves out AVX-512.
    pub fn new() -> Self {
        static LEVEL: OnceLock<Level> = OnceLock::new();
        Self::at(*LEVEL.get_or_init(|| {
            let wants_avx2 = std::env::var_os("CKPT_SIMD").is_some_and(|name| name == "avx2");
            avx2().filter(|_| wants_avx2).unwrap_or_else(Level::new)
        }))
    }

    /// One for each instruction set that this processor has, for tests and benchmarks.
    pub fn all() -> Vec<Self> {
        let levels = [Some(Level::new()), avx2(), Some(Level::baseline())];
        levels.into_iter().flatten().map(Self::at).collect()
    }

    fn at(level: Level) -> Self {
        Self { level, team: None }
    }

    /// Shares large work among this many threads.
    ///
    /// # Errors
    /// If the threads cannot be started.
    pub fn with_threads(mut self, threads: usize) -> std::io::Result<Self> {
        self.team = (threads > 1)
            .then(|| Team::new(threads - 1).map(Arc::new))
            .transpose()?;
        Ok(self)
    }

    /// Into how many parts to split work of this many multiplications. A small part costs more to
    /// hand over than to do.
    pub(crate) fn parts_for(&self, multiplications: usize) -> usize {
        const LEAST: usize = 1 << 17;
        self.team
            .as_ref()
            .map_or(1, |team| (multiplications / LEAST).clamp(1, team.threads()))
    }

    /// Whether the parts would now all run on this thread. Only work whose bits do not depend on its parts may ask.
    pub(crate) fn is_alone(&self) -> bool {
        self.team.as_ref().is_none_or(|team| team.is_resting())
    }

    /// The length of each part of `len` items, if they are worth splitting. An item takes as long as `cost` multiplications of a matmul.
    #[inline]
    pub(crate) fn part_len(&self, len: usize, cost: usize) -> Option<usize> {
        let parts = self.parts_for(len.saturating_mul(cost)).min(len);
        // Whole vectors, so that no two threads write one cache line.
        let part = len.div_ceil(parts.max(1));
        (parts > 1).then(|| {
            if part > 64 {
                part.next_multiple_of(16)
            } else {
                part
            }
        })
    }

    /// Does the parts on whichever threads are free. The caller takes the first, so that it keeps its data in its cache.
    pub(crate) fn each<T: Send>(
        &self,
        mut parts: impl Iterator<Item = T> + Send,
        work: impl Fn(&Self, T) + Sync,
    ) {
        let alone = Self::at(self.level);
        let (Some(team), 2..) = (&self.team, parts.size_hint().0) else {
            return parts.for_each(|part| work(&alone, part));
        };
        let first = parts.next();
        let (helpers, rest) = (parts.size_hint().0, Mutex::new(parts));
        let take_rest =
            || std::iter::from_fn(|| locked(&rest).next()).for_each(|part| work(&alone, part));
        team.run(helpers, &take_rest, || {
            first.into_iter().for_each(|part| work(&alone, part));
            take_rest();
        });
    }
}

/// What a pass over one number costs, in multiplications of a matmul.
pub(crate) const PASS_COST: usize = 12;

fn avx2() -> Option<Level> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    return Level::new().as_avx2().map(Level::Avx2);
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    None
}

/// Lends `len` numbers of any value. The thread keeps the memory, so only the first calls allocate.
pub(crate) fn with_scratch<R>(len: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    thread_local!(static SPARE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) });
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    let result = work(buffer.reuse(len));
    SPARE.with_borrow_mut(|spare| spare.push(buffer));
    result
}
