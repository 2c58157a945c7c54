//! An agent's deterministic `predict`, from raw observation to final action, as ONNX or as C.

pub(crate) mod c;
pub(crate) mod onnx;
mod onnx_nodes;
mod onnx_proto;
mod plan;

pub(crate) use plan::Plan;
pub use plan::Port;
