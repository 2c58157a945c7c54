//! A tensor graph that runs, differentiates and exports neural networks.
//!
//! A [`Graph`] is built from the [operations](ops) and from the [layers] that are made of them.
//! [`Graph::grad`] and [`Graph::jvp`] add its derivatives as further nodes. Four consumers read it:
//! the [`cpu`] executor and the [`c`] writer follow one memory plan, and `torch` and [`onnx`] take it
//! node by node. Nothing here knows of checkpoint files.
//!
//! ```
//! use ckpt_nn::cpu::{Function, Workspace};
//! use ckpt_nn::{Graph, Shape};
//!
//! let mut graph = Graph::default();
//! let x = graph.input(Shape::batch_of(&[2])?)?;
//! let weight = graph.constant(&[1, 2], &[3.0, 4.0])?;
//! let y = graph.linear(x, weight, None)?;
//!
//! let function = Function::new(&mut graph, &[y])?;
//! let mut workspace = Workspace::default();
//! function.run(&mut workspace, 2, &[&[1.0, 0.0, 1.0, 1.0]])?;
//! assert_eq!(function.output(&workspace, 0), [3.0, 7.0]);
//! # Ok::<(), ckpt_nn::Error>(())
//! ```

pub mod backend;
pub mod c;
pub mod cpu;
mod derivative;
mod error;
mod graph;
pub mod layers;
pub mod onnx;
pub mod ops;
pub mod pass;
mod plan;
mod shape;
pub mod slots;
#[cfg(feature = "torch")]
pub mod torch;

pub use ckpt_kernels::{Activation, Binary, Unary, Window};
pub use error::{Error, Result};
pub use graph::{Graph, Node, NodeId};
pub use ops::Reduction;
pub use shape::{DType, Shape, Type};
