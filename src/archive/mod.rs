//! Members in, by content; one deterministic, atomic zip out. It knows which members mark a checkpoint, not what they mean.

mod folder;
mod locate;
mod output;
mod sniff;
mod zip;

pub(crate) use folder::{Folder, is_member_name};
pub(crate) use locate::{holds_checkpoint, members};
pub(crate) use output::{Output, Sink};
pub(crate) use sniff::{is_legacy_torch, is_mac_companion, is_pickle, is_stand_in, is_zip, what_else};
pub(crate) use zip::{Packer, unzip};

use crate::Map;
use crate::blob::Blob;

/// The files of one checkpoint, by their plain names.
pub(crate) type Members = Map<Blob>;
