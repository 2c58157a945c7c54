//! What each CPython opcode means in the common instruction set.

use super::code::Code;
use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::instruction::Instruction::*;
use super::instruction::{Block, Instruction};
use super::opcodes::Python;
use crate::schedule::Op;

/// In the order of `BINARY_OP`'s argument, with the opcode's name up to 3.10. The matrix
/// product is no operation of a formula.
const OPERATORS: [(&str, Option<Op>); 13] = [
    ("ADD", Some(Op::Add)),
    ("AND", Some(Op::BitAnd)),
    ("FLOOR_DIVIDE", Some(Op::FloorDiv)),
    ("LSHIFT", Some(Op::ShiftLeft)),
    ("MATRIX_MULTIPLY", None),
    ("MULTIPLY", Some(Op::Mul)),
    ("MODULO", Some(Op::Mod)),
    ("OR", Some(Op::BitOr)),
    ("POWER", Some(Op::Pow)),
    ("RSHIFT", Some(Op::ShiftRight)),
    ("SUBTRACT", Some(Op::Sub)),
    ("TRUE_DIVIDE", Some(Op::Div)),
    ("XOR", Some(Op::BitXor)),
];
const COMPARISONS: [Op; 6] = [Op::Lt, Op::Le, Op::Eq, Op::Ne, Op::Gt, Op::Ge];
const NOT: Instruction = Unary(Op::Not);
const NONE: Instruction = Common("None");

pub(super) struct Translator<'a> {
    pub python: &'a Python,
    pub code: &'a Code,
    /// 3.11 and 3.12 name a call's keywords in an opcode of their own.
    pub keywords: Option<usize>,
}

impl Translator<'_> {
    /// `None` if this version could not have written that argument. Jump targets are still byte
    /// offsets.
    pub fn translate(
        &mut self,
        name: &'static str,
        argument: u32,
        target: usize,
    ) -> Option<Vec<Instruction>> {
        let n = argument as usize;
        let groups = [
            Self::stack,
            Self::variables,
            Self::operators,
            Self::collections,
            Self::context_managers,
        ];
        let group = groups.iter().find_map(|group| group(self, name, n));
        let instructions = group
            .or_else(|| self.control(name, n, target))
            .or_else(|| self.calls(name, n));
        Some(instructions.unwrap_or_else(|| vec![Unsupported(name)]))
            .filter(|instructions| instructions.iter().all(|&one| self.is_valid(one)))
    }

    fn since(&self, minor: u8) -> bool {
        self.python.minor >= minor
    }

    fn is_valid(&self, instruction: Instruction) -> bool {
        match instruction {
            Constant(index) => index < self.code.constants.len(),
            Load(slot) | Take(slot) | Store(slot) | MakeCell(slot) | LoadCell(slot)
            | StoreCell(slot) => slot < self.code.slots.len(),
            LoadGlobal(name) | StoreGlobal(name) | LoadAttribute(name) | StoreAttribute(name)
            | Import(name) => name < self.code.names.len(),
            Copy(depth) | Swap(depth) | Sink(depth) | Add(_, depth) | Extend(depth) => depth > 0,
            Unsupported(name) => !name.is_empty(),
            _ => true,
        }
    }

    fn stack(&self, name: &'static str, n: usize) -> Option<Vec<Instruction>> {
        Some(match name {
            "NOP" | "RESUME" | "PRECALL" | "NOT_TAKEN" | "COPY_FREE_VARS" | "GEN_START" => vec![],
            "POP_TOP" => vec![Pop],
            "END_FOR" => vec![Pop; if self.since(13) { 1 } else { 2 }],
            "POP_ITER" => vec![Pop; if self.since(15) { 2 } else { 1 }],
            "DUP_TOP" => vec![Copy(1)],
            "DUP_TOP_TWO" => vec![Copy(2), Copy(2)],
            "COPY" => vec![Copy(n)],
            "SWAP" => vec![Swap(n)],
            "ROT_TWO" => vec![Sink(2)],
            "ROT_THREE" => vec![Sink(3)],
            "ROT_FOUR" => vec![Sink(4)],
            "ROT_N" => vec![Sink(n)],
            "PUSH_NULL" => vec![Null],
            "LOAD_CONST" => vec![Constant(n)],
            "LOAD_SMALL_INT" => vec![Integer(n as u32)],
            "LOAD_ASSERTION_ERROR" => vec![Common("AssertionError")],
            "LOAD_COMMON_CONSTANT" => vec![
                self.python
                    .constants
                    .get(n)
                    .map_or(INVALID, |name| Common(name)),
            ],
            _ => return None,
        })
    }

    fn variables(&self, name: &'static str, n: usize) -> Option<Vec<Instruction>> {
        let cell = if self.since(11) {
            n
        } else {
            self.code.cell_slots.get(n).copied().unwrap_or(usize::MAX)
        };
        let first = n >> 4;
        let second = n & 15;
        let with_null = |load| {
            if n & 1 == 1 {
                vec![load, Null]
            } else {
                vec![load]
            }
        };
        Some(match name {
            "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" => vec![Load(n)],
            "LOAD_FAST_LOAD_FAST" | "LOAD_FAST_BORROW_LOAD_FAST_BORROW" => {
                vec![Load(first), Load(second)]
            }
            "LOAD_FAST_AND_CLEAR" => vec![Take(n)],
            "STORE_FAST" => vec![Store(n)],
            "STORE_FAST_LOAD_FAST" => vec![Store(first), Load(second)],
            "STORE_FAST_STORE_FAST" => vec![Store(first), Store(second)],
            "DELETE_FAST" => vec![Load(n), Pop, Take(n), Pop],
            "MAKE_CELL" => vec![MakeCell(n)],
            "LOAD_CLOSURE" => vec![Load(cell)],
            "LOAD_DEREF" => vec![LoadCell(cell)],
            "STORE_DEREF" => vec![StoreCell(cell)],
            "LOAD_GLOBAL" if self.since(13) => with_null(LoadGlobal(n >> 1)),
            // Here the placeholder comes first, and an attribute may be read from the global before
            // the call.
            "LOAD_GLOBAL" if self.since(11) => {
                with_null(LoadGlobal(n >> 1)).into_iter().rev().collect()
            }
            "LOAD_GLOBAL" => vec![LoadGlobal(n)],
            "STORE_GLOBAL" => vec![StoreGlobal(n)],
            "LOAD_ATTR" if self.since(12) => with_null(LoadAttribute(n >> 1)),
            "LOAD_ATTR" => vec![LoadAttribute(n)],
            "LOAD_METHOD" => vec![LoadAttribute(n), Null],
            "LOAD_SUPER_ATTR" => [
                vec![Call {
                    args: 2,
                    slots: 1,
                    named: false,
                }],
                with_null(LoadAttribute(n >> 2)),
            ]
            .concat(),
            "STORE_ATTR" => vec![StoreAttribute(n)],
            "IMPORT_NAME" => vec![Import(if self.since(15) { n >> 2 } else { n })],
            "IMPORT_FROM" => vec![Copy(1), LoadAttribute(n)],
            _ => return None,
        })
    }

    fn operators(&self, name: &'static str, n: usize) -> Option<Vec<Instruction>> {
        let named = |prefix| {
            OPERATORS
                .iter()
                .position(|(suffix, _)| name.strip_prefix(prefix) == Some(*suffix))
        };
        Some(match (name, n) {
            ("UNARY_NEGATIVE", _) => vec![Unary(Op::Neg)],
            ("UNARY_POSITIVE", _) => vec![Integer(1), Binary(Op::Mul)],
            ("UNARY_INVERT", _) => vec![Unary(Op::Invert)],
            ("UNARY_NOT", _) => vec![NOT],
            ("TO_BOOL", _) => vec![Unary(Op::ToBool)],
            ("BINARY_OP", 0..13) => operator(n, Binary),
            ("BINARY_OP", 13..26) => operator(n - 13, InPlace),
            ("BINARY_OP", 26) if self.since(14) => vec![LoadItem],
            ("BINARY_SUBSCR", _) => vec![LoadItem],
            ("BINARY_SLICE", _) => vec![Library("slice", 2), LoadItem],
            ("STORE_SUBSCR", _) => vec![StoreItem],
            ("STORE_SLICE", _) => vec![Library("slice", 2), StoreItem],
            ("IS_OP", 0 | 1) => negated(Is, n == 1),
            ("CONTAINS_OP", 0 | 1) => negated(In, n == 1),
            ("COMPARE_OP", 6 | 7) if !self.since(9) => negated(In, n == 7),
            ("COMPARE_OP", 8 | 9) if !self.since(9) => negated(Is, n == 9),
            ("COMPARE_OP", 10) if !self.since(9) => vec![Unsupported("except")],
            ("COMPARE_OP", _) => {
                let shift = if self.since(13) {
                    5
                } else if self.since(12) {
                    4
                } else {
                    0
                };
                let comparison = COMPARISONS.get(n >> shift).copied().map_or(INVALID, Binary);
                if self.since(13) && n & 16 != 0 {
                    vec![comparison, Unary(Op::ToBool)]
                } else {
                    vec![comparison]
                }
            }
            ("BINARY_OP" | "IS_OP" | "CONTAINS_OP", _) => vec![INVALID],
            ("CALL_INTRINSIC_1", _) => match self.python.intrinsics.get(n) {
                Some(&"INTRINSIC_UNARY_POSITIVE") => vec![Integer(1), Binary(Op::Mul)],
                Some(&"INTRINSIC_LIST_TO_TUPLE") => vec![Join(Tuple, 1)],
                other => vec![other.map_or(INVALID, |name| Unsupported(name))],
            },
            _ => named("BINARY_")
                .map(|index| operator(index, Binary))
                .or_else(|| named("INPLACE_").map(|index| operator(index, InPlace)))?,
        })
    }

    fn collections(&self, name: &'static str, n: usize) -> Option<Vec<Instruction>> {
        Some(match name {
            "BUILD_TUPLE" => vec![Build(Tuple, n)],
            "BUILD_LIST" => vec![Build(List, n)],
            "BUILD_SET" => vec![Build(Set, n)],
            "BUILD_MAP" => vec![Build(Dict, 2 * n)],
            "BUILD_CONST_KEY_MAP" => vec![BuildKeyed(n)],
            "BUILD_SLICE" => vec![Library("slice", n)],
            "BUILD_TUPLE_UNPACK" | "BUILD_TUPLE_UNPACK_WITH_CALL" => vec![Join(Tuple, n)],
            "BUILD_LIST_UNPACK" => vec![Join(List, n)],
            "BUILD_SET_UNPACK" => vec![Join(Set, n)],
            "BUILD_MAP_UNPACK" | "BUILD_MAP_UNPACK_WITH_CALL" => vec![Join(Dict, n)],
            "LIST_TO_TUPLE" => vec![Join(Tuple, 1)],
            "LIST_APPEND" | "SET_ADD" => vec![Add(1, n)],
            "MAP_ADD" if self.since(8) => vec![Add(2, n)],
            "MAP_ADD" => vec![Swap(2), Add(2, n)],
            "LIST_EXTEND" | "SET_UPDATE" | "DICT_UPDATE" | "DICT_MERGE" => vec![Extend(n)],
            "UNPACK_SEQUENCE" => vec![Unpack(n, None)],
            "UNPACK_EX" => vec![Unpack(n & 0xff, Some(n >> 8))],
            // The conversion 1 is `str`.
            "FORMAT_VALUE" | "CONVERT_VALUE" if n <= 1 => vec![JoinText(1)],
            "FORMAT_VALUE" => vec![Format(if n & 4 == 0 { 1 } else { 2 })],
            "FORMAT_SIMPLE" => vec![JoinText(1)],
            "CONVERT_VALUE" => vec![Format(1)],
            "FORMAT_WITH_SPEC" => vec![Format(2)],
            "BUILD_STRING" => vec![JoinText(n)],
            "GET_LEN" => vec![Copy(1), Library("len", 1)],
            "MATCH_SEQUENCE" => vec![Copy(1), Library("match sequence", 1)],
            "MATCH_MAPPING" => vec![Copy(1), Library("match mapping", 1)],
            "MATCH_KEYS" if self.since(11) => vec![Copy(2), Copy(2), Library("match keys", 2)],
            "MATCH_KEYS" => vec![
                Copy(2),
                Copy(2),
                Library("match keys", 2),
                Copy(1),
                NONE,
                Is,
                NOT,
            ],
            "MATCH_CLASS" if self.since(11) => vec![Integer(n as u32), Library("match class", 4)],
            "MATCH_CLASS" => vec![
                Integer(n as u32),
                Library("match class", 4),
                Copy(1),
                NONE,
                Is,
                NOT,
            ],
            _ => return None,
        })
    }

    /// No exception is ever followed, so only the way out without one is modelled.
    fn context_managers(&self, name: &'static str, n: usize) -> Option<Vec<Instruction>> {
        let call = |args| Call {
            args,
            slots: 1,
            named: false,
        };
        let enter = [
            Copy(1),
            ContextMethod("__exit__"),
            Swap(2),
            ContextMethod("__enter__"),
            call(0),
        ];
        Some(match (name, n) {
            ("BEFORE_WITH", _) => enter.into(),
            ("SETUP_WITH", _) => [&enter[..], &[EnterBlock(Block::With)]].concat(),
            ("LOAD_SPECIAL", 0) => vec![ContextMethod("__enter__"), Null],
            ("LOAD_SPECIAL", 1) => vec![ContextMethod("__exit__"), Null],
            // Up to 3.8, `None` on the stack says that nothing was raised.
            ("BEGIN_FINALLY", _) => vec![NONE],
            ("WITH_CLEANUP_START", _) => vec![Copy(1), Copy(1), call(3), NONE, NONE],
            ("WITH_CLEANUP_FINISH", _) => vec![Pop, Pop],
            ("END_FINALLY", _) | ("POP_FINALLY", 0) => vec![Pop],
            ("POP_FINALLY", 1) => vec![Swap(2), Pop],
            _ => return None,
        })
    }

    fn control(&self, name: &'static str, n: usize, target: usize) -> Option<Vec<Instruction>> {
        let condition = name
            .strip_prefix("POP_JUMP_")
            .and_then(|rest| rest.split_once("IF_"))
            .map(|(_, condition)| condition);
        Some(match condition.unwrap_or(name) {
            "TRUE" => vec![JumpIf(true, target)],
            "FALSE" => vec![JumpIf(false, target)],
            "NONE" => vec![NONE, Is, JumpIf(true, target)],
            "NOT_NONE" => vec![NONE, Is, JumpIf(false, target)],
            "JUMP_IF_TRUE_OR_POP" => vec![Copy(1), JumpIf(true, target), Pop],
            "JUMP_IF_FALSE_OR_POP" => vec![Copy(1), JumpIf(false, target), Pop],
            "JUMP_FORWARD" | "JUMP_ABSOLUTE" | "JUMP_BACKWARD" | "JUMP_BACKWARD_NO_INTERRUPT" => {
                vec![Jump(target)]
            }
            // 3.15 keeps an index beside the iterator, and has an argument only for `yield from`
            // and `await`.
            "GET_ITER" if self.since(15) && n > 0 => return None,
            "GET_ITER" if self.since(15) => vec![Library("iter", 1), Null],
            "GET_ITER" => vec![Library("iter", 1)],
            "FOR_ITER" => vec![Next {
                depth: if self.since(15) { 2 } else { 1 },
                stays: self.since(12),
                end: target,
            }],
            "SETUP_LOOP" => vec![EnterBlock(Block::Loop(target))],
            "SETUP_EXCEPT" => vec![EnterBlock(Block::Try)],
            // Before 3.8 it is always a `finally`, which a `return` would run unseen.
            "SETUP_FINALLY" if self.since(8) => vec![EnterBlock(Block::Try)],
            "POP_BLOCK" => vec![LeaveBlock],
            "BREAK_LOOP" => vec![Break],
            "CONTINUE_LOOP" => vec![Continue(target)],
            "RETURN_VALUE" => vec![Return],
            "RETURN_CONST" => vec![Constant(n), Return],
            "RETURN_GENERATOR" => vec![NONE],
            "YIELD_VALUE" => vec![Yield],
            "RAISE_VARARGS" => vec![Raise],
            _ => return None,
        })
    }

    fn calls(&mut self, name: &'static str, n: usize) -> Option<Vec<Instruction>> {
        let slots = if self.since(11) { 2 } else { 1 };
        Some(match name {
            "CALL_FUNCTION" | "CALL_FUNCTION_KW" | "CALL_KW" => vec![Call {
                args: n,
                slots,
                named: name.ends_with("KW"),
            }],
            "CALL_METHOD" => vec![Call {
                args: n,
                slots: 2,
                named: false,
            }],
            "KW_NAMES" => {
                self.keywords = Some(n);
                vec![]
            }
            "CALL" => match self.keywords.take() {
                Some(names) => vec![
                    Constant(names),
                    Call {
                        args: n,
                        slots,
                        named: true,
                    },
                ],
                None => vec![Call {
                    args: n,
                    slots,
                    named: false,
                }],
            },
            "CALL_FUNCTION_EX" if self.since(14) || n & 1 == 1 => vec![CallUnpacked { slots }],
            "CALL_FUNCTION_EX" => vec![Null, CallUnpacked { slots }],
            "MAKE_FUNCTION" if self.since(13) => vec![MakeFunction],
            "MAKE_FUNCTION" => {
                let qualified_name = if !self.since(11) { Some(Pop) } else { None };
                let parts = [8, 4, 2, 1]
                    .into_iter()
                    .filter(|&part| n as u32 & part != 0)
                    .map(SetFunctionPart);
                qualified_name
                    .into_iter()
                    .chain([MakeFunction])
                    .chain(parts)
                    .collect()
            }
            "SET_FUNCTION_ATTRIBUTE" => vec![SetFunctionPart(n as u32)],
            _ => return None,
        })
    }
}

fn operator(index: usize, make: fn(Op) -> Instruction) -> Vec<Instruction> {
    vec![OPERATORS[index].1.map_or(MatrixProduct, make)]
}

fn negated(test: Instruction, is_negated: bool) -> Vec<Instruction> {
    if is_negated {
        vec![test, NOT]
    } else {
        vec![test]
    }
}

/// Stands for an argument that the version never writes.
const INVALID: Instruction = Unsupported("");
