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
pub(crate) mod other_pickles;
mod pathlib;
mod read;
mod standalone;
mod untie;
mod upgrade;
mod view;
mod write;

pub(crate) use assemble::{Draft, assemble, compare_exploration};
pub(crate) use compare::difference;
pub(crate) use needed_release::newer_features;
pub(crate) use read::{is_member, read, read_schedule};
pub(crate) use standalone::{
    Standalone, assemble_object, key_of, read_object, write_buffer, write_statistics,
};
pub(crate) use upgrade::{model as upgrade_model, repair, turn_off_gpu_options};
pub(crate) use view::{View, several_groups, unbuildable};
#[cfg(feature = "cli")]
pub(crate) mod zoo_config;

use crate::model::{Map, Value};

/// What an SB3 archive holds, as plain values.
#[derive(Default)]
pub(crate) struct Parts {
    pub data: Map<Value>,
    /// Each `.pth` member, under its name without the suffix.
    pub states: Map<Value>,
    pub saved_by: Map<String>,
}

/// The keys under which findings and edits name the two.
const STATISTICS: &str = "statistics";
const BUFFER: &str = "buffer";
