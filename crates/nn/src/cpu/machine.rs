//! Runs a routine's instructions. The buffers keep their memory, so only the first run with a batch size allocates.

use ckpt_kernels::{Buffer, Cpu};

use super::compute::Call;
use super::weights::Weights;
use crate::backend::Seeds;
use crate::error::Result;
use crate::plan::{Operand, Place, Routine};

/// All that an instruction can read or write.
pub(super) struct Machine<'a> {
    pub cpu: &'a Cpu,
    pub rows: usize,
    pub input: &'a dyn Fn(usize) -> &'a [f32],
    /// The first input as bytes, for the kernel that can read those.
    pub pixels: Option<&'a [u8]>,
    pub weights: &'a Weights,
    pub scratch: &'a mut [Buffer],
    pub kept: &'a mut [Buffer],
    pub gradient: &'a mut Buffer,
}

impl Machine<'_> {
    pub fn run(&mut self, routine: &Routine, seeds: &mut Seeds) -> Result<()> {
        for instruction in &routine.instructions {
            let output = &instruction.output;
            let mut buffer = std::mem::take(self.buffer(&output.place));
            let result = match output.place {
                Place::Gradient(slot) => &mut buffer[self.weights.slots[slot].range.clone()],
                _ => buffer.reuse(output.shape.count_for(self.rows)),
            };
            let call = Call {
                machine: self,
                instruction,
            };
            let outcome = call.compute(seeds, result);
            *self.buffer(&output.place) = buffer;
            outcome?;
        }
        Ok(())
    }

    /// The buffer of a place that the planner gives to results.
    #[inline]
    fn buffer(&mut self, place: &Place) -> &mut Buffer {
        match *place {
            Place::Scratch(index) => &mut self.scratch[index],
            Place::Kept(index) => &mut self.kept[index],
            _ => self.gradient,
        }
    }

    /// More numbers may follow the operand's own.
    #[inline]
    pub fn padded<'a>(&'a self, operand: &'a Operand) -> &'a [f32] {
        match &operand.place {
            Place::Input(position) => (self.input)(*position),
            Place::Constant(values) => values,
            Place::Weight(slot) => self.weights.padded(*slot),
            Place::Permuted(index) => self.weights.padded_copy(*index),
            Place::Scratch(index) => &self.scratch[*index],
            Place::Kept(index) => &self.kept[*index],
            Place::Gradient(_) => &[],
        }
    }
}
