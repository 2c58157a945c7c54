//! Changes that keep a checkpoint whole, and the change that would settle a refusal.

mod apply;
mod complete;
mod new_ppo;
mod remedy;
mod request;
mod reset;
mod reshape;
mod slim;
mod typed_value;

pub(crate) use apply::{apply, apply_to_object};
pub(crate) use remedy::{in_view_of_edits, suggest};
pub(crate) use request::{Edit, Edits};
pub(crate) use reshape::{
    Reshape, Side, reshape_buffer, reshape_checkpoint, reshape_statistics, unknown_network,
};
