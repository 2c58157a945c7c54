//! The numbers of a program's slots, with the transposed copies that matmuls need.

use std::ops::Range;

use ckpt_kernels::{Buffer, Cpu, Matrix, PADDING};

use crate::graph::NodeId;
use crate::program::{Program, SlotId};

pub struct Weights {
    values: Buffer,
    /// Each matrix at the same place as in `values`.
    transposed: Buffer,
    ranges: Vec<Range<usize>>,
    /// Whether each slot has changed since it was transposed.
    is_stale: Vec<bool>,
}

impl Weights {
    pub fn zeros(program: &Program) -> Self {
        Self {
            values: Buffer::zeros(program.len() + PADDING),
            transposed: Buffer::zeros(program.len() + PADDING),
            ranges: program
                .slots
                .iter()
                .map(|slot| slot.range.clone())
                .collect(),
            is_stale: vec![true; program.slots.len()],
        }
    }

    /// `read` gives the numbers of a tensor by its name.
    pub fn load<E>(
        program: &Program,
        read: impl Fn(&str) -> Result<Vec<f32>, E>,
    ) -> Result<Self, E> {
        let mut weights = Self::zeros(program);
        for slot in &program.slots {
            let values = read(&slot.name)?;
            weights.values[slot.range.clone()].copy_from_slice(&values);
        }
        Ok(weights)
    }

    #[inline]
    pub fn all(&self) -> &[f32] {
        &self.values
    }

    #[inline]
    pub fn get(&self, slot: SlotId) -> &[f32] {
        &self.values[self.ranges[slot.0].clone()]
    }

    /// It must be [refreshed](Self::refresh).
    #[inline]
    pub fn matrix(&self, slot: SlotId) -> Matrix<'_> {
        debug_assert!(!self.is_stale[slot.0]);
        let start = self.ranges[slot.0].start;
        Matrix {
            values: &self.values[start..],
            transposed: &self.transposed[start..],
        }
    }

    /// The whole array, of which the caller changes only `range`.
    #[inline]
    pub fn change(&mut self, range: &Range<usize>) -> &mut [f32] {
        for (slot, is_stale) in self.ranges.iter().zip(&mut self.is_stale) {
            *is_stale |= slot.start < range.end && range.start < slot.end;
        }
        &mut self.values
    }

    /// Transposes those matrices of `nodes` that have changed.
    pub fn refresh(&mut self, cpu: &Cpu, program: &Program, nodes: &[NodeId]) {
        for slot in nodes
            .iter()
            .flat_map(|&node| program[node].kind.matrices())
            .flatten()
        {
            if std::mem::take(&mut self.is_stale[slot.0]) {
                let range = program[slot].range.clone();
                let rows = program[slot].shape[0];
                cpu.transpose(
                    &self.values[range.clone()],
                    rows,
                    range.len() / rows,
                    &mut self.transposed[range],
                );
            }
        }
    }
}
