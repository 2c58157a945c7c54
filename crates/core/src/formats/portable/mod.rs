//! The portable part of an archive: `manifest.json` and safetensors. `docs/format.md` describes it.

mod item;
mod manifest;
mod read;
mod schedule;
mod space;
mod store;
mod wire;
mod write;

pub use read::read;
pub(crate) use write::Portable;

use super::archive::Members;

const MANIFEST: &str = "manifest.json";
const POLICY: &str = "policy.safetensors";
const STATE: &str = "state.safetensors";
const FORMAT: &str = "ckpt-migrate";
/// Raise it for any change that an older reader would misread, and keep reading the older ones.
const VERSION: u64 = 2;

pub(crate) fn is_member(name: &str, all: &Members) -> bool {
    is_present(all) && [MANIFEST, POLICY, STATE].contains(&name)
}

/// Someone's own `manifest.json` beside an SB3 archive is not ours.
pub(crate) fn is_present(members: &Members) -> bool {
    members.contains(MANIFEST) && (members.contains(POLICY) || members.contains(STATE))
}
