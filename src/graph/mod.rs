//! A checkpoint's networks as operations.

pub(crate) mod lower;
pub mod network;
pub(crate) mod policy_kwargs;
