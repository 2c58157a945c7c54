//! Records the steps that a network takes, and cuts the trace of one pass out of them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use ckpt_nn::cpu::{Function, Workspace};
use ckpt_nn::{Graph, NodeId, Shape};

use crate::error::{Error, Result};
use crate::limits::{Meter, NETWORK_CONSTANTS, NETWORK_FOLDING, NETWORK_NUMBERS, NETWORK_STEPS};
use crate::recovered::{Number, Op, Step, Trace, work};

/// What a value depends on.
#[derive(Clone, PartialEq)]
pub(super) enum Origin {
    Constant,
    /// The observation, the state dict or dropout.
    Variable,
    /// Something that the file does not hold. Only its shape is known, and the text says why.
    Unknown(Rc<str>),
}

struct Entry {
    step: Step,
    node: NodeId,
    origin: Origin,
}

/// Each step is also a node of a graph, which checks the shapes and computes the constants.
pub(super) struct Recorder {
    graph: Graph,
    entries: Vec<Entry>,
    folding: Meter,
    constants: Meter,
}

impl Default for Recorder {
    fn default() -> Self {
        Self {
            graph: Graph::default(),
            entries: Vec::new(),
            folding: Meter::new(NETWORK_FOLDING),
            constants: Meter::new(NETWORK_CONSTANTS),
        }
    }
}

impl Recorder {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn shape(&self, step: usize) -> Shape {
        self.graph.shape(self.entries[step].node)
    }

    pub fn origin(&self, step: usize) -> &Origin {
        &self.entries[step].origin
    }

    /// What a reshape reads, and any other step itself.
    pub fn before_reshape(&self, position: usize) -> usize {
        let step = &self.entries[position].step;
        step.input(0)
            .filter(|_| matches!(step.op, Op::Reshape(_)))
            .unwrap_or(position)
    }

    fn push(&mut self, op: Op, inputs: &[Option<usize>], node: NodeId, origin: Origin) -> usize {
        let step = Step {
            op,
            inputs: inputs.to_vec(),
        };
        self.entries.push(Entry { step, node, origin });
        self.entries.len() - 1
    }

    pub fn input(&mut self, position: usize, shape: &[usize]) -> Result<usize> {
        let node = self.graph.input(Shape::batch_of(shape)?)?;
        Ok(self.push(Op::Input(position), &[], node, Origin::Variable))
    }

    pub fn tensor(&mut self, position: usize, shape: &[usize], values: &[f32]) -> Result<usize> {
        let node = self.graph.constant(shape, values)?;
        Ok(self.push(Op::Tensor(position), &[], node, Origin::Variable))
    }

    pub fn unknown(&mut self, shape: Shape, why: Rc<str>) -> Result<usize> {
        let node = self.graph.input(shape)?;
        Ok(self.push(Op::Detach, &[], node, Origin::Unknown(why)))
    }

    pub fn record(&mut self, op: Op, inputs: &[Option<usize>]) -> Result<usize> {
        let nodes: Vec<_> = inputs
            .iter()
            .map(|input| input.map(|at| self.entries[at].node))
            .collect();
        // The state dict is constant here, so nothing can update it. The shapes are the same.
        let mut frozen = op.clone();
        if let Op::BatchNorm { training, .. } = &mut frozen {
            *training = false;
        }
        let node = frozen.emit(&mut self.graph, &nodes)?;
        let is_variable =
            op.is_random() || op.updates_state() || self.graph.shape(node).is_batched();
        let mut origin = if is_variable {
            Origin::Variable
        } else {
            Origin::Constant
        };
        for &input in inputs.iter().flatten() {
            if !matches!(origin, Origin::Unknown(_)) && *self.origin(input) != Origin::Constant {
                origin = self.origin(input).clone();
            }
        }
        Ok(self.push(op, inputs, node, origin))
    }

    /// The numbers of a step that reads only constants and the saved tensors.
    pub fn values(&mut self, step: usize) -> Result<Option<Vec<f32>>> {
        let Entry {
            step: Step { op, .. },
            node,
            ..
        } = &self.entries[step];
        if let Op::Constant { values, .. } = op {
            self.folding.charge(values.len() as u64)?;
            return Ok(Some(values.iter().map(|value| value.0).collect()));
        }
        let node = *node;
        let [numbers, products] = work(&self.graph, &[node]);
        NETWORK_NUMBERS.check(numbers)?;
        self.folding
            .charge((products + 64 * self.graph.nodes().len()) as u64)?;
        let mut needed = self
            .graph
            .leading_to(&[node])
            .into_iter()
            .map(|id| &self.graph[id]);
        if needed
            .any(|node| node.inputs.is_empty() && !matches!(node.op, ckpt_nn::ops::Op::Constant(_)))
        {
            return Ok(None);
        }
        let function = Function::new(&mut self.graph, &[node])?;
        let mut workspace = Workspace::default();
        function.run(&mut workspace, 1, &[])?;
        Ok(Some(function.output(&workspace, 0).to_vec()))
    }

    /// The steps that lead to `outputs`, and those from `start` on that update state. What is computed
    /// from constants alone becomes one constant. The inner error is the cause of an unknown value.
    pub fn trace(&mut self, start: usize, outputs: &[usize]) -> Result<Result<Trace, Rc<str>>> {
        let updating =
            (start..self.len()).filter(|&step| self.entries[step].step.op.updates_state());
        let mut pending: Vec<_> = updating.chain(outputs.iter().copied()).collect();
        let mut needed = BTreeSet::new();
        while let Some(step) = pending.pop() {
            match self.origin(step) {
                Origin::Unknown(why) => return Ok(Err(Rc::clone(why))),
                origin if needed.insert(step) && *origin == Origin::Variable => {
                    pending.extend(self.entries[step].step.inputs.iter().flatten());
                }
                _ => {}
            }
        }
        NETWORK_STEPS.check(needed.len())?;
        let positions: HashMap<_, _> = needed.iter().copied().zip(0..).collect();
        let mut steps = Vec::new();
        for old in needed {
            steps.push(if *self.origin(old) == Origin::Constant {
                self.folded(old)?
            } else {
                let Step { op, inputs } = &self.entries[old].step;
                let inputs = inputs.iter().map(|input| input.map(|at| positions[&at]));
                Step {
                    op: op.clone(),
                    inputs: inputs.collect(),
                }
            });
        }
        let outputs = outputs.iter().map(|output| positions[output]).collect();
        Ok(Ok(Trace { steps, outputs }))
    }

    fn folded(&mut self, step: usize) -> Result<Step> {
        let shape = self.shape(step);
        self.constants.charge(shape.count() as u64)?;
        let values = self
            .values(step)?
            .ok_or_else(|| Error::invalid("a constant has no value"))?;
        let values = values.into_iter().map(Number).collect();
        Ok(Step {
            op: Op::Constant {
                shape: shape.to_vec(),
                values,
            },
            inputs: Vec::new(),
        })
    }
}
