//! Proves that a description builds a module, and that the module keeps the rows of a batch apart.

use std::collections::HashSet;

use ckpt_nn::slots::SlotId;
use ckpt_nn::{Graph, NodeId, Shape};

use super::step::BATCH_NORM_STATE;
use super::{
    BRANCHES, FORWARD, Op, Position, RecoveredNetwork, StateTensor, TensorKind, Trace, work,
};
use crate::error::{Error, Result, Within};
use crate::limits::{KEY, NETWORK_NUMBERS, NETWORK_STEPS, NETWORK_TENSORS, NETWORK_WORK};
use crate::model::{ClassName, DType};
use crate::text::shortened;

impl RecoveredNetwork {
    /// An activation must work at both of these widths.
    pub(crate) const ACTIVATION_WIDTHS: [usize; 2] = [2, 10_007];

    pub(crate) fn checked(self) -> Result<Self> {
        self.class.parse::<ClassName>()?;
        self.check()
            .within(format_args!("the description of {}", self.class))?;
        Ok(self)
    }

    fn check(&self) -> Result<()> {
        NETWORK_TENSORS.check(self.tensors.len().max(self.inputs.len()))?;
        self.check_names()?;
        for (position, tensor) in self.tensors.iter().enumerate() {
            self.check_tensor(position, tensor).within(&tensor.name)?;
        }
        let keys: HashSet<_> = self.inputs.iter().map(|input| &input.key).collect();
        let is_one_tensor = keys.contains(&None) && keys.len() == 1;
        let fits = keys.len() == self.inputs.len()
            && match self.position() {
                Position::Activation => keys.is_empty(),
                Position::Extractor => is_one_tensor || !keys.is_empty() && !keys.contains(&None),
                Position::Trunk => is_one_tensor && self.widths.len() == 2,
            };
        let mut wanted = vec![(FORWARD, &self.widths[..])];
        if self.position() == Position::Trunk {
            wanted.extend(BRANCHES.into_iter().zip(self.widths.chunks(1)));
        }
        if !fits || !self.methods.keys().eq(wanted.iter().map(|(name, _)| name)) {
            return Err(Error::invalid("it is no extractor, trunk or activation"));
        }
        for ((name, widths), method) in wanted.into_iter().zip(self.methods.values()) {
            let mut steps = method.evaluation.steps.iter();
            if steps.any(|step| step.op.is_random() || step.op.updates_state()) {
                return Err(Error::invalid(format!(
                    "`{name}` is random or keeps state in evaluation mode"
                )));
            }
            for trace in [&method.evaluation].into_iter().chain(&method.training) {
                self.check_trace(trace, widths).within(name)?;
            }
        }
        Ok(())
    }

    /// The names must be those of a tree of modules, in the order of torch's `state_dict`.
    fn check_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        let mut previous: Option<&StateTensor> = None;
        for tensor in &self.tensors {
            KEY.check(tensor.name.len())?;
            let name = &*tensor.name;
            let owner = |name: &str| name.rfind('.').map_or(0, |dot| dot + 1);
            let before = previous.map_or("", |tensor| &tensor.name);
            let is_sibling = before[..owner(before)] == name[..owner(name)];
            // A module's own tensors come before those of its children.
            let mut is_in_order = is_sibling || !before.starts_with(&name[..owner(name)]);
            for (dot, _) in name.match_indices('.') {
                is_in_order &= before.starts_with(&name[..=dot]) || seen.insert(&name[..dot]);
            }
            let follows_buffer =
                is_sibling && previous.is_some_and(|tensor| tensor.kind == TensorKind::Buffer);
            is_in_order &=
                seen.insert(name) && (!follows_buffer || tensor.kind == TensorKind::Buffer);
            if !is_in_order || name.split('.').any(str::is_empty) {
                let name = shortened(name, 100);
                return Err(Error::invalid(format!(
                    "no module would list `{name}` at that place"
                )));
            }
            previous = Some(tensor);
        }
        Ok(())
    }

    fn check_tensor(&self, position: usize, tensor: &StateTensor) -> Result<()> {
        Shape::fixed(&tensor.shape)?;
        let is_buffer = tensor.kind == TensorKind::Buffer;
        let has_type =
            match DType::named(&tensor.dtype).filter(|dtype| dtype.name() == tensor.dtype) {
                Some(DType::F32) => true,
                Some(DType::F64 | DType::I64 | DType::I32 | DType::U8 | DType::Bool) => is_buffer,
                _ => false,
            };
        let is_twin = |first: &StateTensor| {
            (&first.shape, &first.dtype, first.kind, first.same_as)
                == (&tensor.shape, &tensor.dtype, tensor.kind, None)
        };
        // Its tensors are told from those of the layers around it by their names alone.
        let is_mistakable = self.position() == Position::Activation
            && (tensor.same_as.is_some()
                || tensor.kind != TensorKind::Parameter
                    && matches!(&*tensor.name, "weight" | "bias" | "scale"));
        let problem = match tensor.same_as {
            _ if !has_type => format!(
                "its dtype {} is not supported",
                shortened(&tensor.dtype, 20)
            ),
            _ if is_mistakable => "an activation cannot hold it under that name".to_owned(),
            Some(first) if !self.tensors[..position].get(first).is_some_and(is_twin) => {
                "it is unlike the tensor whose second name it is".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }

    fn check_trace(&self, trace: &Trace, widths: &[usize]) -> Result<()> {
        NETWORK_STEPS.check(trace.steps.len())?;
        let is_updated: Vec<_> = {
            let updated: HashSet<_> = self.traces().flat_map(Trace::updated_tensors).collect();
            let steps = 0..trace.steps.len();
            steps
                .map(|step| {
                    trace
                        .tensor_at(step)
                        .is_some_and(|at| updated.contains(&at))
                })
                .collect()
        };
        for step in &trace.steps {
            for (position, input) in step.inputs.iter().enumerate() {
                let Some(input) = *input else { continue };
                let is_state =
                    matches!(step.op, Op::BatchNorm { .. }) && BATCH_NORM_STATE.contains(&position);
                let tensor = trace.tensor_at(input).and_then(|at| self.tensors.get(at));
                let is_buffer = tensor.is_some_and(|tensor| tensor.kind == TensorKind::Buffer);
                if is_updated.get(input) == Some(&true) && !(is_state && is_buffer) {
                    return Err(Error::invalid(
                        "it reads the running statistics of a batch norm",
                    ));
                }
            }
        }
        if self.position() == Position::Activation {
            let check = |width| self.check_shapes(trace, &[&[width]], &[width]);
            return Self::ACTIVATION_WIDTHS.into_iter().try_for_each(check);
        }
        let inputs: Vec<_> = self.inputs.iter().map(|input| &input.shape[..]).collect();
        self.check_shapes(trace, &inputs, widths)
    }

    /// The width of each step that is `[batch, width]`.
    pub(crate) fn widths_of_steps(&self, trace: &Trace) -> Result<Vec<Option<usize>>> {
        let inputs: Vec<_> = self.inputs.iter().map(|input| &input.shape[..]).collect();
        let (graph, nodes) = self.graph_of(trace, &inputs)?;
        let shapes = nodes.into_iter().map(|node| graph.shape(node));
        Ok(shapes
            .map(|shape| (shape.is_batched() && shape.len() == 2).then(|| shape.width()))
            .collect())
    }

    /// Without weights, and with the node of each step.
    fn graph_of(&self, trace: &Trace, inputs: &[&[usize]]) -> Result<(Graph, Vec<NodeId>)> {
        let mut graph = Graph::default();
        let mut sources = Vec::new();
        for shape in inputs {
            sources.push(graph.input(Shape::batch_of(shape)?)?);
        }
        let mut tensors: Vec<Option<NodeId>> = Vec::new();
        for (position, tensor) in self.tensors.iter().enumerate() {
            let node = graph.parameter(SlotId(position), &tensor.shape)?;
            tensors.push(tensor.same_as.is_none().then_some(node));
        }
        let nodes = trace.emit(&mut graph, &sources, &tensors)?;
        Ok((graph, nodes))
    }

    fn check_shapes(&self, trace: &Trace, inputs: &[&[usize]], widths: &[usize]) -> Result<()> {
        let (graph, nodes) = self.graph_of(trace, inputs)?;
        let [numbers, products] = work(&graph, &nodes);
        NETWORK_NUMBERS.check(numbers)?;
        NETWORK_WORK.check(products)?;
        let found: Vec<_> = trace
            .returned(&nodes)?
            .into_iter()
            .map(|node| graph.shape(node))
            .collect();
        let wanted = widths.iter().map(|&width| Shape::batch_of(&[width]));
        let wanted = wanted.collect::<Result<Vec<_>, _>>()?;
        if found != wanted {
            return Err(Error::invalid(format!(
                "it returns {found:?}, where SB3 needs {wanted:?}"
            )));
        }
        Ok(())
    }
}
