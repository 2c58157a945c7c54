//! An agent's deterministic `predict`, from raw observation to final action, as ONNX or as C.
//!
//! `predict` builds the graph. `onnx` and `c` name its inputs and outputs, and have `ckpt-nn` write it.

pub mod c;
pub mod onnx;
mod plan;
mod predict;

pub use onnx::Engine;
pub use plan::{Exported, ExtraOutput, Plan, Port};
