//! SB3's own layout: `data`, `.pth` members and the pickles beside them. Read, upgraded and
//! written.

mod assemble;
mod audit;
mod callable;
mod compare;
mod contents;
mod decode;
mod encode;
mod encode_schedule;
mod enums;
mod layout;
mod needed_release;
mod networks;
pub(crate) mod other_pickles;
mod part;
mod pathlib;
mod read;
mod standalone;
mod untie;
mod upgrade;
mod write;

pub(crate) use assemble::{Draft, assemble, compare_exploration};
pub(crate) use compare::difference;
pub(crate) use needed_release::newer_features;
pub(crate) use part::{Sb3Part, several_groups, unbuildable};
pub use read::read;
pub(crate) use read::{is_member, read_schedule, recover_imported};
pub use standalone::Standalone;
pub(crate) use standalone::{assemble_object, key_of, read_object, write_buffer, write_statistics};
pub(crate) use upgrade::{model as upgrade_model, repair, turn_off_gpu_options};
pub(crate) mod zoo_config;

use crate::model::{Map, Value};

/// What an SB3 archive holds, as plain values.
#[derive(Default)]
pub struct Parts {
    pub data: Map<Value>,
    /// Each `.pth` member, under its name without the suffix.
    pub states: Map<Value>,
    pub saved_by: Map<String>,
}

/// The keys under which findings and edits name the two.
const STATISTICS: &str = "statistics";
const BUFFER: &str = "buffer";
