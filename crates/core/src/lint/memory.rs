//! Buffers that SB3's `load` allocates in full, even for an agent that only predicts.

use super::{Finding, Rule};
use crate::Remedy;
use crate::model::{Algorithm, Checkpoint, Value, keys};

const GIB: f64 = (1u64 << 30) as f64;
/// More than many machines have.
const LARGE: f64 = 16.0 * GIB;

/// The setting that sizes an agent's rollout or replay buffer.
pub(crate) struct BufferSize {
    pub key: &'static str,
    /// The bytes of observations that each unit of the setting takes.
    bytes_each: f64,
    bytes: f64,
}

impl BufferSize {
    /// The largest value of the setting with which the buffer takes at most a gibibyte, if it takes
    /// more now.
    pub fn modest(&self) -> Option<usize> {
        // PPO needs two steps to normalise its advantages.
        (self.bytes > GIB).then(|| 1 << ((GIB / self.bytes_each) as usize).max(2).ilog2())
    }
}

impl Checkpoint {
    pub(crate) fn buffer_size(&self) -> Option<BufferSize> {
        let number = |key| self.attributes.get(key).and_then(Value::as_f64);
        let parts = self.observation_space.parts();
        let sizes = parts
            .iter()
            .map(|(_, part)| Some(part.flat_len()? as f64 * part.dtype().size() as f64));
        let observation: f64 = sizes.sum::<Option<_>>()?;
        let (key, copies) = match self.algorithm {
            Algorithm::Ars => return None,
            algorithm if !algorithm.has_replay_buffer() => {
                (keys::N_STEPS.name, number(keys::N_ENVS.name).unwrap_or(1.0))
            }
            _ if self.attributes.setting(keys::OPTIMIZE_MEMORY_USAGE) == Some(true) => {
                (keys::BUFFER_SIZE.name, 1.0)
            }
            _ => (keys::BUFFER_SIZE.name, 2.0),
        };
        let bytes_each = observation * copies;
        Some(BufferSize {
            key,
            bytes_each,
            bytes: bytes_each * number(key)?,
        })
    }

    pub(super) fn large_buffer(&self) -> Option<Finding> {
        let size = self.buffer_size().filter(|size| size.bytes > LARGE)?;
        let message = format!(
            "makes SB3's `load` allocate a buffer of {:.0} GiB, even only to predict",
            size.bytes / GIB
        );
        let finding = Finding::kept(Rule::LargeBuffer, size.key, message);
        Some(
            finding
                .with_caveat("the suggested value takes 1 GiB")
                .with(Remedy::set(size.key, size.modest()?)),
        )
    }
}
