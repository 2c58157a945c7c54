//! An agent's deterministic `predict`, from raw observation to final action, as ONNX or as C.

pub mod c;
pub mod onnx;
mod onnx_nodes;
mod onnx_proto;
mod plan;

pub use plan::Plan;
pub use plan::Port;
