//! Members in, by content; one deterministic, atomic zip out. It knows which members mark a checkpoint, not what they mean.

mod access;
mod directory;
mod folder;
mod locate;
pub(crate) mod output;
mod sink;
mod sniff;
mod zip;

pub(crate) use access::Access;
pub(crate) use folder::{Folder, is_member_name};
pub(crate) use locate::{behind_prefix, hides_checkpoint, holds_checkpoint, is_torch_file, members};
pub(crate) use sink::Sink;
pub(crate) use sniff::{is_legacy_torch, is_mac_companion, is_pickle, is_stand_in, is_tar, is_zip, what_else};
pub(crate) use zip::{Checksums, Packer, unzip};

use crate::Map;
use crate::blob::Blob;

/// The files of one checkpoint, by their plain names.
pub(crate) type Members = Map<Blob>;
