//! Functions of two numbers, with broadcasting.

use super::elementwise::broadcast;
use super::{At, Binary, Operation, Unary, View, fill, floats};
use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::shape::{DType, Shape, Type};

impl Operation for Binary {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        floats::<2>(inputs)?;
        let dtype = match self {
            Self::Less | Self::Equal => DType::Bool,
            _ => DType::Float,
        };
        let shape = broadcast(inputs)?;
        Ok(Type { dtype, shape })
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let (x, other, y) = (at.x(), at.inputs[1 - at.input], at.output);
        let gradient = match (self, at.input) {
            (Self::Less | Self::Equal, _) => return Ok(None),
            (Self::Add, _) | (Self::Sub, 0) => dy,
            // Summing first leaves fewer numbers to negate.
            (Self::Sub, _) => {
                let summed = graph.sum_to(dy, graph.shape(x))?;
                graph.unary(Unary::Neg, summed)?
            }
            (Self::Mul, _) => graph.mul(dy, other)?,
            (Self::Div, 0) => graph.div(dy, other)?,
            (Self::Div, _) => {
                let negated = graph.unary(Unary::Neg, x)?;
                let weighted = graph.mul(dy, y)?;
                graph.div(weighted, negated)?
            }
            (Self::Pow, 0) => {
                let lowered = graph.offset(other, -1.0)?;
                let power = graph.binary(Self::Pow, x, lowered)?;
                let derivative = graph.mul(power, other)?;
                graph.mul(dy, derivative)?
            }
            // As in torch, a base of 0 gives no gradient to the exponent.
            (Self::Pow, _) => {
                let zero = graph.scalar(0.0)?;
                let is_zero = graph.indicator(Self::Equal, other, zero)?;
                let base = graph.plus(other, is_zero)?;
                let logarithm = graph.unary(Unary::Log, base)?;
                let derivative = graph.mul(y, logarithm)?;
                graph.mul(dy, derivative)?
            }
            // At a tie each gets half.
            (Self::Max | Self::Min, _) => {
                let wins = graph.indicator(Self::Equal, x, y)?;
                let other_wins = graph.indicator(Self::Equal, other, y)?;
                let winners = graph.offset(other_wins, 1.0)?;
                let share = graph.div(wins, winners)?;
                graph.mul(dy, share)?
            }
        };
        Ok(Some(gradient))
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        self.gradient(graph, at, tangent)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| {
            self.value(inputs[0].at(&index), inputs[1].at(&index))
        })
    }
}

impl Graph {
    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Result<NodeId> {
        match (function, self.scalar_value(b)) {
            _ if !self.shape(b).is_empty() => self.elementwise(function, &[a, b]),
            (Binary::Add | Binary::Sub, Some(0.0)) => Ok(a),
            (Binary::Mul | Binary::Div | Binary::Pow, Some(1.0)) => Ok(a),
            (Binary::Pow, Some(0.0)) => {
                let zeros = self.unary(Unary::Sign, a)?;
                self.clamp(zeros, 1.0, 1.0)
            }
            (Binary::Pow, Some(0.5)) => self.unary(Unary::Sqrt, a),
            (Binary::Pow, Some(2.0)) => self.unary(Unary::Square, a),
            _ => self.elementwise(function, &[a, b]),
        }
    }

    pub fn plus(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.binary(Binary::Add, a, b)
    }

    pub fn minus(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.binary(Binary::Mul, a, b)
    }

    pub fn div(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.binary(Binary::Div, a, b)
    }

    /// `function(x, number)`
    pub fn with_scalar(&mut self, function: Binary, x: NodeId, number: f32) -> Result<NodeId> {
        let number = self.scalar(number)?;
        self.binary(function, x, number)
    }

    /// `x * factor`
    pub fn scale(&mut self, x: NodeId, factor: f32) -> Result<NodeId> {
        self.with_scalar(Binary::Mul, x, factor)
    }

    /// `x + term`
    pub fn offset(&mut self, x: NodeId, term: f32) -> Result<NodeId> {
        self.with_scalar(Binary::Add, x, term)
    }

    /// A comparison, as the float 1 or 0.
    pub fn indicator(&mut self, comparison: Binary, a: NodeId, b: NodeId) -> Result<NodeId> {
        let holds = self.binary(comparison, a, b)?;
        self.cast(holds, DType::Float)
    }

    /// `from + share (to - from)`
    pub fn lerp(&mut self, from: NodeId, to: NodeId, share: NodeId) -> Result<NodeId> {
        let distance = self.minus(to, from)?;
        let step = self.mul(distance, share)?;
        self.plus(from, step)
    }
}
