//! The flat array of weights, with the permuted copies that kernels want.

use std::ops::Range;

use ckpt_kernels::{Buffer, Cpu, PADDING, Strided};

use crate::plan::PermutedWeight;
use crate::slots::{SlotId, Slots};

#[derive(Default)]
pub(super) struct Weights {
    pub slots: Slots,
    values: Buffer,
    /// What the plans have asked for.
    pub permuted: Vec<PermutedWeight>,
    copies: Vec<PermutedCopy>,
}

struct PermutedCopy {
    values: Buffer,
    sizes: Vec<usize>,
    source: Range<usize>,
    /// Whether the weight has changed since it was made.
    is_stale: bool,
}

impl Weights {
    pub fn zeros(slots: Slots) -> Self {
        Self {
            values: Buffer::zeros(slots.array_len() + PADDING),
            slots,
            ..Self::default()
        }
    }

    #[inline]
    pub fn all(&self) -> &[f32] {
        &self.values
    }

    /// More numbers follow the slot's own.
    #[inline]
    pub fn padded(&self, slot: SlotId) -> &[f32] {
        &self.values[self.slots[slot].range.start..]
    }

    /// It must be [refreshed](Self::refresh).
    #[inline]
    pub fn padded_copy(&self, index: usize) -> &[f32] {
        debug_assert!(!self.copies[index].is_stale);
        &self.copies[index].values
    }

    /// The whole array, of which the caller changes only `range`.
    #[inline]
    pub fn change(&mut self, range: &Range<usize>) -> &mut [f32] {
        for copy in &mut self.copies {
            copy.is_stale |= copy.source.start < range.end && range.start < copy.source.end;
        }
        &mut self.values
    }

    /// Makes room for the copies that the last plan has added.
    pub fn allocate_copies(&mut self) {
        for weight in &self.permuted[self.copies.len()..] {
            self.copies.push(PermutedCopy {
                values: Buffer::zeros(weight.shape.count() + PADDING),
                sizes: weight.axes.apply(&weight.shape),
                source: self.slots[weight.slot].range.clone(),
                is_stale: true,
            });
        }
    }

    #[inline]
    pub fn refresh(&mut self, cpu: &Cpu, index: usize) {
        let copy = &mut self.copies[index];
        if std::mem::take(&mut copy.is_stale) {
            let weight = &self.permuted[index];
            let source = Strided {
                values: &self.values[copy.source.clone()],
                strides: weight.axes.strides(&weight.shape),
            };
            cpu.copy_strided(&copy.sizes, source, &mut copy.values[..copy.source.len()]);
        }
    }
}
