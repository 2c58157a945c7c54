//! Choosing between two values, and changing a dtype.

use super::elementwise::broadcast;
use super::{At, Operation, View, exactly, fill};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{DType, Shape, Type};

/// `torch.where(condition, a, b)`
#[derive(Clone, Debug, PartialEq)]
pub struct Select;

/// To `Bool`, all but 0 is true. To `Index`, a number is rounded toward 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Cast(pub DType);

impl Operation for Select {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let dtypes = exactly(inputs)?.map(|input| input.dtype);
        ensure!(
            dtypes == [DType::Bool, DType::Float, DType::Float],
            "`where` takes a condition and two floats"
        );
        Ok(Type::float(broadcast(inputs)?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let zero = graph.scalar(0.0)?;
        let [a, b] = if at.input == 1 {
            [dy, zero]
        } else {
            [zero, dy]
        };
        graph.select(at.inputs[0], a, b).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        self.gradient(graph, at, tangent)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| {
            let chosen = if inputs[0].at(&index) != 0.0 { 1 } else { 2 };
            inputs[chosen].at(&index)
        })
    }
}

impl Cast {
    #[inline]
    pub(crate) fn value(&self, x: f32) -> f32 {
        match self.0 {
            DType::Float => x,
            DType::Bool => f32::from(x != 0.0),
            DType::Index => x.trunc(),
        }
    }
}

/// It needs no derivative, since only floats have one and a cast never goes from float to float.
impl Operation for Cast {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = exactly(inputs)?;
        Ok(Type { dtype: self.0, ..x })
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| self.value(inputs[0].at(&index)))
    }
}

impl Graph {
    pub fn select(&mut self, condition: NodeId, a: NodeId, b: NodeId) -> Result<NodeId> {
        let condition = self.cast(condition, DType::Bool)?;
        self.elementwise(Select, &[condition, a, b])
    }

    pub fn cast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        let node = &self[x];
        match node.inputs[..] {
            _ if node.dtype == dtype => Ok(x),
            // A float holds the other dtypes exactly, so the way back changes nothing.
            [source] if node.op == Cast(DType::Float).into() && self[source].dtype == dtype => {
                Ok(source)
            }
            _ => self.elementwise(Cast(dtype), &[x]),
        }
    }
}
