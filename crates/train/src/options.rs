//! How a run is set up.

use crate::notice::Listener;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// How to run. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// With the same threads and device, the same seed gives the same weights. By default the
    /// checkpoint's `seed`. Without that, training draws one and evaluation takes 0.
    pub seed: Option<u64>,
    /// `cpu`, which is the default. With the feature `torch` also `cuda`, `cuda:N`, `mps`, and
    /// `torch-cpu` for libtorch on the processor.
    pub device: Option<String>,
    /// How many threads share a large matmul. By default one for each core, up to 8. libtorch's
    /// number is for the whole process.
    pub threads: Option<usize>,
    /// Let MaskablePPO choose among all actions, as `use_masking=False` does in sb3-contrib. By
    /// default an environment without `action_masks` is refused.
    pub without_masking: bool,
    /// In [`evaluate`](crate::evaluate), cut an episode off after this many steps. By default
    /// an episode that has not ended after a million is an error.
    pub max_episode_steps: Option<NonZeroU64>,
    /// In [`evaluate`](crate::evaluate), draw the actions, as SB3's `deterministic=False` does.
    pub stochastic: bool,
    /// Takes what [`evaluate`](crate::evaluate) has to say.
    pub listener: Listener,
    /// In [`evaluate`](crate::evaluate), a Gymnasium `Env` gets the next seed at each reset,
    /// so that all agents start from the same states even if its steps draw random numbers. A
    /// native one always does, and an SB3 `VecEnv` cannot.
    pub seeds_each_episode: bool,
    /// Set this, from any thread or a signal handler, to end the current call with
    /// [`Error::Stopped`](crate::Error::Stopped).
    pub stop: Arc<AtomicBool>,
}
