//! torch's `.pth` files, without torch.

mod read;
mod write;

pub(crate) use read::{Storages, embedded_storage, read, requires_grad, tensor};
pub(crate) use write::{tensor_bytes, write};
