//! How long a run trains, and which other files it reads and writes.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use crate::train::Options;

/// The options of `ckpt-resume`. Start from the default, which finishes an interrupted run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResumeOptions {
    /// Train this many more steps, which moves the schedules.
    pub timesteps: Option<u64>,
    /// Or train up to this step, and keep the saved total timesteps, so that the schedules do not move.
    pub until: Option<u64>,
    /// Resume with this replay buffer, in place of the input's sidecar file.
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
    /// Keep only this many of them, the newest. The best stays too.
    pub keep: Option<NonZeroUsize>,
    /// Go on from the newest whole save of the output, if there is one, to the total that its first run planned.
    pub continues: bool,
    /// Write TensorBoard events into this folder.
    pub tensorboard: Option<PathBuf>,
    /// Replace files that exist.
    pub overwrite: bool,
    /// The seed, the device, the threads and the flag that stops it.
    pub training: Options,
}
