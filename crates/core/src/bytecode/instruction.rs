//! The one instruction set that every CPython version is translated to.

use Instruction::*;

use crate::schedule::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Collection {
    Tuple,
    List,
    Set,
    Dict,
}

/// A block of 3.10 and older.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Block {
    /// It ends at this target.
    Loop(usize),
    Try,
    /// The stack has `__exit__` and then the result of `__enter__`.
    With,
}

/// Depths count from 1 at the top of the stack. Names, constants and slots are indexes into the
/// code's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instruction {
    Pop,
    Copy(usize),
    Swap(usize),
    /// Moves the top down to this depth.
    Sink(usize),
    /// The placeholder beside a callable that is not a method.
    Null,
    Constant(usize),
    Integer(u32),
    /// A builtin, or `None`, `True`, `False`, `''` or `-1`.
    Common(&'static str),

    Load(usize),
    /// Pushes a slot, bound or not, and unbinds it.
    Take(usize),
    Store(usize),
    MakeCell(usize),
    LoadCell(usize),
    StoreCell(usize),
    LoadGlobal(usize),
    StoreGlobal(usize),
    LoadAttribute(usize),
    StoreAttribute(usize),
    LoadItem,
    StoreItem,
    Import(usize),

    Unary(Op),
    Binary(Op),
    InPlace(Op),
    MatrixProduct,
    Is,
    In,
    /// Calls a function of the library with this many arguments.
    Library(&'static str, usize),

    /// From this many items; a dict takes keys and values in turn.
    Build(Collection, usize),
    /// From this many iterables or mappings.
    Join(Collection, usize),
    /// A dict from this many values and a tuple of keys.
    BuildKeyed(usize),
    /// Adds this many values (two for a dict) to the collection at a depth counted after they are
    /// popped.
    Add(usize, usize),
    Extend(usize),
    /// Unpacks into this many items, or around a starred list with this many after it.
    Unpack(usize, Option<usize>),
    /// Turns this many values into a string whose content no longer matters.
    Format(usize),
    /// Joins this many values as `str` shows them.
    JoinText(usize),
    /// `__enter__` or `__exit__` of the context manager on top.
    ContextMethod(&'static str),

    Jump(usize),
    JumpIf(bool, usize),
    /// The iterator is at `depth`. At its end it is popped, or a placeholder is pushed if it
    /// `stays`.
    Next {
        depth: usize,
        stays: bool,
        end: usize,
    },
    EnterBlock(Block),
    LeaveBlock,
    Break,
    Continue(usize),

    MakeFunction,
    /// Gives the function on top the part below it: 1 defaults, 2 keyword defaults, 8 closure.
    SetFunctionPart(u32),
    /// The callable takes `slots` places. With `named`, a tuple of keywords is on top.
    Call {
        args: usize,
        slots: usize,
        named: bool,
    },
    /// The callable, an iterable of arguments, and a mapping of keywords or a placeholder.
    CallUnpacked {
        slots: usize,
    },
    Yield,
    Return,
    Raise,
    Unsupported(&'static str),
}

impl Instruction {
    /// How many values it needs on the stack, and how many it leaves in their place when it does
    /// not jump.
    pub fn effect(self) -> (usize, usize) {
        match self {
            Null | Constant(_) | Integer(_) | Common(_) | Load(_) | Take(_) | LoadCell(_)
            | LoadGlobal(_) => (0, 1),
            MakeCell(_) | Jump(_) | EnterBlock(_) | LeaveBlock | Break | Continue(_) | Raise
            | Unsupported(_) => (0, 0),
            Pop | Store(_) | StoreCell(_) | StoreGlobal(_) | JumpIf(..) | Return => (1, 0),
            LoadAttribute(_) | ContextMethod(_) | Unary(_) | MakeFunction | Yield => (1, 1),
            LoadItem | Import(_) | Binary(_) | InPlace(_) | MatrixProduct | Is | In
            | SetFunctionPart(_) => (2, 1),
            StoreAttribute(_) => (2, 0),
            StoreItem => (3, 0),
            Copy(depth) | Next { depth, .. } => (depth, depth + 1),
            Swap(depth) | Sink(depth) => (depth, depth),
            Library(_, count)
            | Build(_, count)
            | Join(_, count)
            | Format(count)
            | JoinText(count) => (count, 1),
            BuildKeyed(count) => (count + 1, 1),
            Add(count, depth) => (depth + count, depth),
            Extend(depth) => (depth + 1, depth),
            Unpack(before, after) => (1, before + after.map_or(0, |after| after + 1)),
            Call { args, slots, named } => (args + slots + usize::from(named), 1),
            CallUnpacked { slots } => (slots + 2, 1),
        }
    }

    pub fn target_mut(&mut self) -> Option<&mut usize> {
        match self {
            Jump(target)
            | JumpIf(_, target)
            | Next { end: target, .. }
            | EnterBlock(Block::Loop(target))
            | Continue(target) => Some(target),
            _ => None,
        }
    }

    pub fn falls_through(self) -> bool {
        !matches!(
            self,
            Jump(_) | Break | Continue(_) | Return | Raise | Unsupported(_)
        )
    }
}
