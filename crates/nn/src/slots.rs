//! Where each tensor of a network lies in the flat arrays of a back end.

use std::ops::Range;

use ckpt_kernels::Buffer;
use indexmap::IndexMap;

/// The position of a [`Slot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId(pub usize);

#[derive(Clone, Debug)]
pub struct Slot {
    pub shape: Vec<usize>,
    pub range: Range<usize>,
}

/// Each slot starts on a cache line. The gaps between slots hold zeros.
#[derive(Clone, Debug, Default)]
pub struct Slots(IndexMap<String, Slot>);

impl std::ops::Index<SlotId> for Slots {
    type Output = Slot;

    #[inline]
    fn index(&self, id: SlotId) -> &Slot {
        &self.0[id.0]
    }
}

impl Slots {
    /// The slot with this name, which is added if it is new.
    pub fn place(&mut self, name: &str, shape: &[usize]) -> SlotId {
        self.find(name).unwrap_or_else(|| {
            let start = self.array_len();
            let slot = Slot {
                shape: shape.to_vec(),
                range: start..start + shape.iter().product::<usize>(),
            };
            SlotId(self.0.insert_full(name.to_owned(), slot).0)
        })
    }

    pub fn find(&self, name: &str) -> Option<SlotId> {
        self.0.get_index_of(name).map(SlotId)
    }

    pub fn name(&self, id: SlotId) -> &str {
        self.0.get_index(id.0).map_or("", |(name, _)| name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Slot)> {
        self.0.iter().map(|(name, slot)| (name.as_str(), slot))
    }

    /// The length of a flat array.
    pub fn array_len(&self) -> usize {
        let end = self.0.last().map_or(0, |(_, slot)| slot.range.end);
        end.next_multiple_of(Buffer::ALIGNMENT)
    }
}
