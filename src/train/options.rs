//! How a run is set up.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// How to run. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// With the same threads and device, the same seed gives the same weights. By default the
    /// checkpoint's `seed`, or 0.
    pub seed: Option<u64>,
    /// `cpu`, which is the default. With the feature `torch` also `cuda`, `cuda:N`, `mps`, and
    /// `torch-cpu` for libtorch on the processor.
    pub device: Option<String>,
    /// How many threads share a large product. By default one for each core, up to 8. libtorch's
    /// number is for the whole process.
    pub threads: Option<usize>,
    /// Go on although the checkpoint used `VecNormalize` and has no statistics.
    pub allow_missing_statistics: bool,
    /// In [`evaluate`](crate::train::evaluate), a Gymnasium `Env` gets the next seed at each reset,
    /// so that all agents start from the same states even if its steps draw random numbers. A
    /// native one always does, and an SB3 `VecEnv` cannot.
    pub seeds_each_episode: bool,
    /// Set this, from any thread or a signal handler, to end the current call with
    /// [`Error::Stopped`](crate::train::Error::Stopped).
    pub stop: Arc<AtomicBool>,
}
