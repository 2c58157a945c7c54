//! A pickled code object, and the side tables that give its lines and `try` blocks.

use std::ops::RangeInclusive;
use std::rc::Rc;

use crate::limits::Budget;
use crate::pickle::numpy;
use crate::pickle::{Graph, Id};

pub(super) struct Code {
    /// The versions whose `CodeType` takes this many arguments.
    pub minors: RangeInclusive<u8>,
    pub name: Rc<str>,
    pub positional: usize,
    pub positional_only: usize,
    pub keyword_only: usize,
    pub stack_size: usize,
    flags: usize,
    pub bytes: Vec<u8>,
    pub constants: Vec<Id>,
    pub names: Vec<Rc<str>>,
    /// Locals, then the other cells, then free variables: the layout of 3.11 and later.
    pub slots: Vec<Rc<str>>,
    /// The slot of each cell variable, then of each free variable.
    pub cell_slots: Vec<usize>,
    pub free: usize,
    first_line: i64,
    lines: Vec<u8>,
    exceptions: Vec<u8>,
}

/// Far more than any function has, and few enough that searching them costs nothing.
const MOST_NAMES: usize = 2_000;
const LONGEST_NAME: usize = 1_000;

impl Code {
    pub fn new(graph: &Graph, args: &[Id], budget: &Budget) -> Option<Self> {
        // 3.8 added the count of positional-only parameters; 3.11 the qualified name and the
        // exception table.
        let (minors, shift, late) = match args.len() {
            15 => (6..=7, 0, 0),
            16 => (8..=10, 1, 0),
            18 => (11..=u8::MAX, 1, 1),
            _ => return None,
        };
        let size = |at: usize| {
            graph
                .size(args[at])
                .filter(|&size| u32::try_from(size).is_ok())
        };
        let bytes = |at: usize| {
            let blob = numpy::bytes(graph, args[at], budget).ok()?;
            budget.bytecode.charge(blob.len().saturating_mul(8)).ok()?;
            Some(blob.bytes().ok()?.into_owned())
        };
        let name = |id: Id| {
            graph
                .str(id)
                .filter(|name| name.len() <= LONGEST_NAME)
                .map(Rc::from)
        };
        let names = |at: usize| {
            let ids = graph
                .sequence(args[at])
                .filter(|ids| ids.len() <= MOST_NAMES)?;
            budget.bytecode.charge(64 * ids.len() as u64).ok()?;
            ids.iter()
                .copied()
                .map(name)
                .collect::<Option<Vec<Rc<str>>>>()
        };
        let mut slots = names(8 + shift)?;
        let free = names(args.len() - 2)?;
        let mut cell_slots = Vec::new();
        for cell in names(args.len() - 1)? {
            cell_slots.push(
                slots
                    .iter()
                    .position(|local| *local == cell)
                    .unwrap_or_else(|| {
                        slots.push(cell);
                        slots.len() - 1
                    }),
            );
        }
        cell_slots.extend(slots.len()..slots.len() + free.len());
        let constants = graph.sequence(args[6 + shift])?;
        budget.bytecode.charge(constants.len() as u64).ok()?;
        let code = Self {
            minors,
            name: name(args[10 + shift])?,
            positional: size(0)?,
            positional_only: if shift == 1 { size(1)? } else { 0 },
            keyword_only: size(1 + shift)?,
            stack_size: size(3 + shift)?,
            flags: size(4 + shift)?,
            bytes: bytes(5 + shift)?,
            constants: constants.to_vec(),
            names: names(7 + shift)?,
            free: free.len(),
            slots: [slots, free].concat(),
            cell_slots,
            first_line: size(11 + shift + late)? as i64,
            lines: bytes(12 + shift + late)?,
            exceptions: if late == 1 { bytes(15)? } else { Vec::new() },
        };
        let parameters = code.positional
            + code.keyword_only
            + usize::from(code.takes_args())
            + usize::from(code.takes_kwargs());
        if parameters + code.free <= code.slots.len() && code.positional_only <= code.positional {
            Some(code)
        } else {
            None
        }
    }

    pub fn takes_args(&self) -> bool {
        self.flags & 0x04 != 0
    }

    pub fn takes_kwargs(&self) -> bool {
        self.flags & 0x08 != 0
    }

    pub fn is_generator(&self) -> bool {
        self.flags & 0x20 != 0
    }

    pub fn is_async(&self) -> bool {
        self.flags & 0x380 != 0
    }

    /// Whether the line table has the form that this version writes. 3.10's covers the code
    /// exactly, and older ones stop short.
    pub fn has_lines_of(&self, minor: u8) -> bool {
        let covered: usize = self
            .lines
            .iter()
            .step_by(2)
            .map(|&len| usize::from(len))
            .sum();
        minor > 10 || (covered == self.bytes.len()) == (minor == 10)
    }

    /// The function and the line of the instruction at byte `offset`, for a message.
    pub fn place(&self, minor: u8, offset: usize) -> String {
        format!("`{}` (line {})", self.name, self.line(minor, offset))
    }

    /// The source line of the instruction at byte `offset`.
    pub fn line(&self, minor: u8, offset: usize) -> i64 {
        let mut line = self.first_line;
        let mut end = 0;
        let mut table = self.lines.as_slice();
        while end <= offset {
            let Some((len, change)) = (if minor > 10 {
                location(&mut table)
            } else {
                line_pair(&mut table)
            }) else {
                break;
            };
            end += len;
            // Before 3.10 a pair says where the next line starts, and since then how long this one
            // is.
            if minor >= 10 || end <= offset {
                line += change;
            }
        }
        line
    }

    /// From 3.11 on: each protected range of bytes, with the offset of its handler.
    pub fn handlers(&self) -> Option<Vec<(std::ops::Range<usize>, usize)>> {
        let mut table = self.exceptions.as_slice();
        let mut handlers = Vec::new();
        while !table.is_empty() {
            let mut next = || {
                six_bit_groups(&mut table)
                    .map(|groups| 2 * groups.fold(0, |value, group| value << 6 | group))
            };
            let start = next()?;
            let len = next()?;
            let handler = next()?;
            let _depth = next()?;
            handlers.push((start..start + len, handler));
        }
        Some(handlers)
    }
}

fn line_pair(table: &mut &[u8]) -> Option<(usize, i64)> {
    let (&[len, change], rest) = table.split_first_chunk()?;
    *table = rest;
    Some((
        len.into(),
        if change == 0x80 {
            0
        } else {
            (change as i8).into()
        },
    ))
}

/// One entry of the location table of 3.11 and later.
fn location(table: &mut &[u8]) -> Option<(usize, i64)> {
    let (&head, mut rest) = table.split_first()?;
    *table = &rest[rest
        .iter()
        .position(|byte| byte & 0x80 != 0)
        .unwrap_or(rest.len())..];
    let change = match head >> 3 & 15 {
        form @ 10..=12 => i64::from(form - 10),
        13 | 14 => {
            let zigzag = six_bit_groups(&mut rest)?
                .rev()
                .fold(0, |value, group| value << 6 | group) as i64;
            if zigzag & 1 == 1 {
                -(zigzag >> 1)
            } else {
                zigzag >> 1
            }
        }
        _ => 0,
    };
    Some((2 * (usize::from(head & 7) + 1), change))
}

/// The groups of one variable-length number, in the order of the bytes.
fn six_bit_groups<'a>(
    table: &mut &'a [u8],
) -> Option<impl DoubleEndedIterator<Item = usize> + use<'a>> {
    let (groups, rest) =
        table.split_at(table.iter().take(4).position(|byte| byte & 0x40 == 0)? + 1);
    *table = rest;
    Some(groups.iter().map(|byte| usize::from(byte & 0x3f)))
}
