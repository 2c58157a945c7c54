//! Follows a user's `torch.nn.Module` through `__init__` and `forward`, and records what it computes.
//!
//! `signatures.txt` lists the part of torch that is modelled, and `calls` leads from there to the file
//! for each kind of function. `protocols` lets the rest of the executor handle tensors, modules and
//! spaces. `policy` builds the user's classes as SB3 would, and `tracing` turns each into a description.

mod arguments;
mod attention;
mod calls;
mod containers;
mod creation;
mod elementwise;
mod functional;
mod indexing;
mod layers;
mod modules;
mod operators;
mod policy;
mod protocols;
mod recorder;
mod recurrent;
mod reductions;
mod sb3;
mod shapes;
mod spaces;
pub(super) mod table;
mod tensor;
mod text;
mod tracing;
mod variables;

use std::collections::HashMap;
use std::rc::Rc;

pub(crate) use policy::{Agent, Recovery, Subject};

use super::value::Program;
use crate::model;

/// An object of torch's or Gymnasium's. A module is an instance, with its members kept in [`Torch`].
#[derive(Clone)]
pub(super) enum Item {
    Tensor(variables::Variable),
    /// One that the pickle holds.
    SavedTensor(model::Tensor),
    /// This many times the batch size.
    BatchSize(usize),
    Space(Rc<model::Space>),
    /// Any device. Nothing may depend on which.
    Device,
    /// What `torch.no_grad()` gives.
    NoGrad,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// `__init__`
    #[default]
    Construction,
    /// `forward`
    Pass,
}

/// The executor's state for a network.
#[derive(Default)]
pub(super) struct Torch {
    recorder: recorder::Recorder,
    storages: Vec<variables::Storage>,
    /// By the position of the instance among the objects that this run made.
    modules: HashMap<usize, modules::Members>,
    attributes: modules::PassAttributes,
    policy: Option<policy::Built>,
    phase: Phase,
    /// The mode of the pass. A module's own `training` may differ.
    is_training: bool,
    no_grad_depth: usize,
    /// An activation must work at any width, so it may not ask.
    hides_shapes: bool,
    /// Whether the spaces are those of `gym`.
    is_gym: bool,
    /// The function of the table or the operator that is running, for messages.
    operation: &'static str,
    /// The instruction that is running: its code, a version of Python that reads it, and its offset.
    pub place: Option<(Rc<Program>, u8, usize)>,
    /// The innermost class of the user's in which the run stopped.
    pub stopped_in: Option<Rc<str>>,
}
