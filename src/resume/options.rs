//! How far a run goes, and what it reads and writes beside its archives.

use std::num::NonZeroU64;
use std::path::PathBuf;

use crate::train::Options;

/// The flags of `ckpt-resume`. Start from the default, which finishes an interrupted run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResumeOptions {
    /// Train this many more steps, which moves the schedules.
    pub timesteps: Option<u64>,
    /// Or train up to this step, and keep their saved plan.
    pub until: Option<u64>,
    /// Go on with this replay buffer, not with the one beside the input.
    pub replay_buffer: Option<PathBuf>,
    /// Start with an empty one, as SB3 does: take none from the folder, and do not refill.
    pub without_replay_buffer: bool,
    /// First add this many steps of the trained policy to it. By default a trained agent without a
    /// buffer gets a refill.
    pub refill: Option<usize>,
    /// Also save `NEW_STEPS_steps.zip` this often, and the best of them as `NEW_best.zip`.
    pub save_every: Option<NonZeroU64>,
    /// Give each of those its replay buffer too.
    pub save_buffers: bool,
    /// Write TensorBoard events into this folder.
    pub tensorboard: Option<PathBuf>,
    /// Replace files that exist.
    pub overwrite: bool,
    /// The seed, the device, the threads and the flag that stops it.
    pub training: Options,
}
