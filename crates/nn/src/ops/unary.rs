//! Functions of one number.

use std::f32::consts::FRAC_2_SQRT_PI;

use super::{At, Binary, Operation, Unary, View, fill, floats};
use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

impl Operation for Unary {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        Ok(Type::float(x))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let (x, y) = (at.x(), at.output);
        let derivative = match self {
            Self::Neg => return graph.unary(Self::Neg, dy).map(Some),
            Self::Log => return graph.div(dy, x).map(Some),
            Self::Sign | Self::Floor | Self::Round => graph.scalar(0.0)?,
            Self::Abs => graph.unary(Self::Sign, x)?,
            Self::Square => {
                let doubled = graph.scale(dy, 2.0)?;
                return graph.mul(doubled, x).map(Some);
            }
            Self::Sqrt => {
                let half = graph.scalar(0.5)?;
                graph.div(half, y)?
            }
            Self::Exp => y,
            Self::Sin => graph.unary(Self::Cos, x)?,
            Self::Cos => {
                let sine = graph.unary(Self::Sin, x)?;
                graph.unary(Self::Neg, sine)?
            }
            Self::Atan => {
                let square = graph.unary(Self::Square, x)?;
                let denominator = graph.offset(square, 1.0)?;
                return graph.div(dy, denominator).map(Some);
            }
            Self::Erf => {
                let square = graph.unary(Self::Square, x)?;
                let exponent = graph.unary(Self::Neg, square)?;
                let bell = graph.unary(Self::Exp, exponent)?;
                graph.scale(bell, FRAC_2_SQRT_PI)?
            }
            // As in torch, a number at a bound keeps its gradient.
            Self::Clamp(..) => graph.indicator(Binary::Equal, x, y)?,
        };
        graph.mul(dy, derivative).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        self.gradient(graph, at, tangent)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| self.value(inputs[0].at(&index)))
    }
}

impl Graph {
    pub fn unary(&mut self, function: Unary, x: NodeId) -> Result<NodeId> {
        self.elementwise(function, &[x])
    }

    pub fn clamp(&mut self, x: NodeId, low: f32, high: f32) -> Result<NodeId> {
        self.unary(Unary::Clamp(low, high), x)
    }

    /// Rounds toward 0.
    pub fn trunc(&mut self, x: NodeId) -> Result<NodeId> {
        let magnitude = self.unary(Unary::Abs, x)?;
        let whole = self.unary(Unary::Floor, magnitude)?;
        let sign = self.unary(Unary::Sign, x)?;
        self.mul(sign, whole)
    }
}
