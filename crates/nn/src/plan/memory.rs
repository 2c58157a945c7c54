//! Gives each task's result a buffer. A buffer is reused as soon as its last reader has run, while the cache still holds it.

use std::collections::HashMap;

use super::fuse::{Tasks, Work};
use super::{Instruction, Kernel, Operand, Place, Plan, Routine};
use crate::backend::{Sink, Stage};
use crate::graph::{Graph, NodeId};
use crate::ops::Op;
use crate::shape::Shape;

struct Planner<'a> {
    graph: &'a Graph,
    tasks: &'a Tasks,
    plan: Plan,
    /// Whether each scratch buffer grows with the batch.
    is_batched: Vec<bool>,
    free: Vec<usize>,
    places: HashMap<NodeId, Place>,
    /// By node: how many reads of it this stage still has to make.
    reads: Vec<usize>,
    /// By node: whether it belongs to the first stage, and a later one reads it.
    is_kept: Vec<bool>,
}

pub(super) fn assign(graph: &Graph, tasks: &Tasks, stages: &[Stage]) -> Plan {
    let count = graph.nodes.len();
    let mut planner = Planner {
        graph,
        tasks,
        plan: Plan::default(),
        is_batched: Vec::new(),
        free: Vec::new(),
        places: HashMap::new(),
        reads: vec![0; count],
        is_kept: vec![false; count],
    };
    let mut orders: Vec<Vec<NodeId>> = Vec::new();
    for stage in stages {
        let results: Vec<_> = stage.iter().map(|result| result.0).collect();
        let mut order = tasks.leading_to(&results);
        order.retain(|node| !matches!(tasks.work[node.0], Work::Alias));
        if let Some(first) = orders.first() {
            let is_of_first = |node: &NodeId| first.binary_search(node).is_ok();
            order.retain(|node| !is_of_first(node));
            for read in planner
                .reads_of(&order, stage)
                .into_iter()
                .filter(is_of_first)
            {
                planner.is_kept[read.0] = true;
            }
        }
        orders.push(order);
    }
    for (order, stage) in orders.iter().zip(stages) {
        let routine = planner.routine(order, stage);
        planner.plan.routines.push(routine);
    }
    planner.plan
}

impl Kernel {
    /// The inputs whose buffer it can also write its result to, if their shapes agree.
    fn can_overwrite(&self) -> &'static [usize] {
        match self {
            Self::Op(Op::Binary(_)) => &[0, 1],
            Self::Op(
                Op::Unary(_)
                | Op::Activation(_)
                | Op::ActivationGradient(_)
                | Op::Cast(_)
                | Op::Softmax(_),
            ) => &[0],
            Self::Op(Op::Linear(_)) => &[2],
            _ => &[],
        }
    }
}

impl Planner<'_> {
    /// What the tasks of `order` and the results of `stage` read, once for each time.
    fn reads_of(&self, order: &[NodeId], stage: &Stage) -> Vec<NodeId> {
        let is_task = |node: &&NodeId| matches!(self.tasks.work[node.0], Work::Task { .. });
        let inputs = order
            .iter()
            .filter(is_task)
            .flat_map(|node| &self.tasks.inputs[node.0]);
        let reads = inputs.chain(stage.iter().map(|result| &result.0));
        reads.map(|&node| self.tasks.root(node)).collect()
    }

    fn routine(&mut self, order: &[NodeId], stage: &Stage) -> Routine {
        self.free = (0..self.plan.scratch.len()).collect();
        self.reads.fill(0);
        for read in self.reads_of(order, stage) {
            self.reads[read.0] += 1;
        }
        let mut direct = HashMap::new();
        for &(node, sink) in stage {
            let root = self.tasks.root(node);
            if let (Sink::Gradient(slot), 1) = (sink, self.reads[root.0]) {
                direct.insert(root, Place::Gradient(slot));
            }
        }

        let mut routine = Routine::default();
        for &node in order {
            match &self.tasks.work[node.0] {
                Work::Alias => {}
                Work::Given(place) => {
                    self.places.insert(node, place.clone());
                    // The caller's numbers are gone by the next stage.
                    if self.is_kept[node.0] && matches!(place, Place::Input(_)) {
                        let kept = self.keep();
                        routine.instructions.push(self.copy(node, &kept));
                        self.places.insert(node, kept);
                    }
                }
                Work::Task { kernel, activation } => {
                    let instruction = Instruction {
                        activation: *activation,
                        ..self.instruction(node, kernel, direct.remove(&node))
                    };
                    routine.instructions.push(instruction);
                }
            }
        }
        for &(node, sink) in stage {
            let mut result = self.operand(node);
            let place = match (sink, &result.place) {
                (Sink::Gradient(_), Place::Gradient(_)) => continue,
                (Sink::Gradient(slot), _) => Some(Place::Gradient(slot)),
                (_, Place::Scratch(_) | Place::Kept(_)) => None,
                _ => Some(self.lend(result.shape)),
            };
            if let Some(place) = place {
                routine.instructions.push(self.copy(node, &place));
                result.place = place;
            }
            if !matches!(sink, Sink::Gradient(_)) {
                routine.results.push((result, sink));
            }
        }
        routine
    }

    fn operand(&self, node: NodeId) -> Operand {
        Operand {
            place: self.places[&self.tasks.root(node)].clone(),
            shape: self.graph.shape(node),
        }
    }

    fn copy(&self, node: NodeId, to: &Place) -> Instruction {
        Instruction {
            kernel: Kernel::Copy,
            inputs: vec![self.operand(node)],
            output: Operand {
                place: to.clone(),
                shape: self.graph.shape(node),
            },
            overwrites: None,
            activation: None,
        }
    }

    fn instruction(&mut self, node: NodeId, kernel: &Kernel, direct: Option<Place>) -> Instruction {
        let shape = self.graph.shape(node);
        let sources = &self.tasks.inputs[node.0];
        let inputs: Vec<_> = sources.iter().map(|&input| self.operand(input)).collect();
        let is_dying = |&position: &usize| {
            inputs.get(position).is_some_and(|input| {
                let reads = self.reads[self.tasks.root(sources[position]).0];
                matches!(input.place, Place::Scratch(_)) && input.shape == shape && reads == 1
            })
        };
        let dying = kernel.can_overwrite().iter().copied().find(is_dying);
        let (place, overwrites) = match (direct, dying) {
            (Some(place), _) => (place, None),
            _ if self.is_kept[node.0] => (self.keep(), None),
            (_, Some(position)) => (inputs[position].place.clone(), dying),
            _ => (self.lend(shape), None),
        };
        for (position, input) in inputs.iter().enumerate() {
            let reads = &mut self.reads[self.tasks.root(sources[position]).0];
            *reads -= 1;
            if let (0, &Place::Scratch(buffer)) = (*reads, &input.place)
                && overwrites != Some(position)
            {
                self.free.push(buffer);
            }
        }
        self.places.insert(node, place.clone());
        Instruction {
            kernel: kernel.clone(),
            inputs,
            output: Operand { place, shape },
            overwrites,
            activation: None,
        }
    }

    fn keep(&mut self) -> Place {
        self.plan.kept += 1;
        Place::Kept(self.plan.kept - 1)
    }

    /// The free buffer that was freed last among those that are large enough, or else the largest.
    fn lend(&mut self, shape: Shape) -> Place {
        let sizes = &mut self.plan.scratch;
        let alike =
            (0..self.free.len()).filter(|&at| self.is_batched[self.free[at]] == shape.is_batched());
        let buffer = match alike.max_by_key(|&at| sizes[self.free[at]].min(shape.count())) {
            Some(at) => self.free.remove(at),
            None => {
                sizes.push(0);
                self.is_batched.push(shape.is_batched());
                sizes.len() - 1
            }
        };
        sizes[buffer] = sizes[buffer].max(shape.count());
        Place::Scratch(buffer)
    }
}
