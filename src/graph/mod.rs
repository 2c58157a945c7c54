//! A checkpoint's networks as operations, worked out once as SB3's constructors would.
//!
//! `lower` has one function for each family of policies, `builder` the layers that they share, and
//! `nodes` the result.

mod activation;
mod builder;
mod lower;
pub mod network;
mod nodes;
pub(crate) mod policy_kwargs;
mod scaling;
mod stored;

pub(crate) use ckpt_kernels::{Activation, Tuned};
pub(crate) use nodes::{Actor, Exploration, Graph, Head, Node, NodeId, Op};
pub(crate) use scaling::Scaling;
