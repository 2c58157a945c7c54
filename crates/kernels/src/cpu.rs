//! The instruction set and the threads that the kernels use.

use std::cell::RefCell;
use std::sync::OnceLock;

use fearless_simd::Level;

use crate::Buffer;

/// Runs the kernels. With the same instruction set and threads, the same input gives the same bits.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub(crate) level: Level,
    /// The threads beside the caller's own.
    #[cfg(feature = "threads")]
    workers: Option<std::sync::Arc<rayon::ThreadPool>>,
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
        Self {
            level,
            #[cfg(feature = "threads")]
            workers: None,
        }
    }

    /// Shares large matmuls among this many threads.
    ///
    /// # Errors
    /// If the threads cannot be started.
    #[cfg(feature = "threads")]
    pub fn with_threads(mut self, threads: usize) -> std::io::Result<Self> {
        self.workers = None;
        if threads > 1 {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads - 1)
                .build();
            self.workers = Some(pool.map_err(std::io::Error::other)?.into());
        }
        Ok(self)
    }

    /// Into how many parts to split work of this many multiplications. A small part costs more to
    /// hand over than to do.
    pub(crate) fn parts_for(&self, multiplications: usize) -> usize {
        const LEAST_PART: usize = 2 << 20;
        (multiplications / LEAST_PART).clamp(1, self.threads())
    }

    fn threads(&self) -> usize {
        #[cfg(feature = "threads")]
        if let Some(workers) = &self.workers {
            return workers.current_num_threads() + 1;
        }
        1
    }

    /// Does each part on a thread of its own, as far as there are threads.
    pub(crate) fn each<T: Send>(
        &self,
        parts: impl Iterator<Item = T>,
        work: impl Fn(&Self, T) + Sync,
    ) {
        let alone = Self::at(self.level);
        #[cfg(feature = "threads")]
        if let Some(workers) = &self.workers {
            let (work, alone, mut parts) = (&work, &alone, parts.peekable());
            return workers.in_place_scope(|scope| {
                while let Some(part) = parts.next() {
                    if parts.peek().is_some() {
                        scope.spawn(move |_| work(alone, part));
                    } else {
                        work(alone, part);
                    }
                }
            });
        }
        parts.for_each(|part| work(&alone, part));
    }
}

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
