//! Finds a checkpoint's members in a zip or a folder, by content. It knows which members mark one,
//! not what they mean.

mod folder;
mod locate;
mod unrecognized;

pub use folder::Folder;
pub(crate) use folder::is_member_name;
pub(crate) use locate::{
    behind_prefix, hides_checkpoint, holds_checkpoint, is_torch_file, members,
};
pub(crate) use unrecognized::what_else;

use crate::fs::blob::Blob;
use crate::model::Map;

/// The files of one checkpoint, by their plain names.
pub(crate) type Members = Map<Blob>;
