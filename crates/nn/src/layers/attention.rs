//! Dropout, and scaled dot-product attention.

use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::ops::DropoutMask;
use crate::shape::Shape;

impl Graph {
    /// Drops numbers at this `rate`. Along an axis where `mask` has the size 1, they are dropped together.
    pub fn dropout(&mut self, x: NodeId, rate: f32, mask: Shape) -> Result<NodeId> {
        if rate == 0.0 {
            return Ok(x);
        }
        let mask = self.add(DropoutMask { rate, shape: mask }, &[])?;
        self.mul(x, mask)
    }

    /// `dropout(softmax(query keyᵀ / sqrt(width) + mask)) value`, over the last two axes.
    pub fn attention(
        &mut self,
        [query, key, value]: [NodeId; 3],
        mask: Option<NodeId>,
        dropout: f32,
    ) -> Result<NodeId> {
        let factor = (self.shape(query).width() as f32).sqrt().recip();
        let query = self.scale(query, factor)?;
        let keys = self.transpose(key)?;
        let mut scores = self.matmul(query, keys)?;
        if let Some(mask) = mask {
            scores = self.plus(scores, mask)?;
        }
        let shape = self.shape(scores);
        let weights = self.softmax(scores, shape.len() - 1)?;
        let weights = self.dropout(weights, dropout, shape)?;
        self.matmul(weights, value)
    }
}
