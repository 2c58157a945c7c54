//! Tells which CPython wrote a code object, by trying every table and checking the structure of the
//! result.

use super::code::Code;
use super::instruction::Instruction;
use super::opcodes::{Jump, PYTHONS, Python};
use super::translate::Translator;

/// A code object as one version reads it.
pub(super) struct Reading {
    /// The oldest and the newest version that read it this way.
    pub minors: (u8, u8),
    pub instructions: Vec<Instruction>,
    /// For each instruction, its byte offset, and whether a `try` of 3.11 or later covers it.
    pub places: Vec<(usize, bool)>,
}

/// Every distinct reading that passes the structural check.
pub(super) fn readings(code: &Code) -> Vec<Reading> {
    let candidates = PYTHONS
        .iter()
        .filter(|python| code.minors.contains(&python.minor));
    let mut passing: Vec<_> = candidates.filter_map(|python| read(code, python)).collect();
    // 3.10 doubled the unit of jumps without renumbering them. Its line table changed too.
    if passing
        .iter()
        .any(|reading| code.has_lines_of(reading.minors.0))
    {
        passing.retain(|reading| code.has_lines_of(reading.minors.0));
    }
    passing.dedup_by(|newer, older| {
        let is_same = newer.instructions == older.instructions;
        if is_same {
            older.minors.1 = newer.minors.1;
        }
        is_same
    });
    passing
}

struct Raw {
    offset: usize,
    name: &'static str,
    argument: u32,
    target: Option<usize>,
}

fn read(code: &Code, python: &Python) -> Option<Reading> {
    let raws = split(code, python)?;
    let has = |names: &[&str]| raws.iter().any(|raw| names.contains(&raw.name));
    // 3.9 gave the numbers of these to opcodes that build collections.
    let ends_block = has(&["CALL_FINALLY", "POP_FINALLY", "WITH_CLEANUP_FINISH"]);
    if ends_block && !has(&["SETUP_FINALLY", "SETUP_WITH", "SETUP_ASYNC_WITH"])
        || (python.minor >= 11 && !has(&["RESUME"]))
    {
        return None;
    }
    let position = |offset: usize| raws.binary_search_by_key(&offset, |raw| raw.offset).ok();
    // Generators and inlined comprehensions have handlers of their own, which only pass the
    // exception on.
    let mut tries = code.handlers()?;
    let mut catches = false;
    for &(_, handler) in &tries {
        // That of a `with` statement only passes the exception to `__exit__`.
        let names = [0, 1].map(|ahead| Some(raws.get(position(handler)? + ahead)?.name));
        catches |= names[0]? == "PUSH_EXC_INFO" && names[1] != Some("WITH_EXCEPT_START");
    }
    tries.sort_by_key(|(range, _)| range.start);
    let is_covered = |offset| {
        catches
            && tries[..tries.partition_point(|(range, _)| range.start <= offset)]
                .last()
                .is_some_and(|(range, _)| range.contains(&offset))
    };

    let cells = if python.minor < 11 {
        &code.cell_slots[..code.cell_slots.len() - code.free]
    } else {
        &[]
    };
    let mut instructions: Vec<_> = cells.iter().copied().map(Instruction::MakeCell).collect();
    let mut places = vec![(0, false); instructions.len()];
    let mut translator = Translator {
        python,
        code,
        keywords: None,
    };
    let mut starts = Vec::new();
    for raw in &raws {
        starts.push(instructions.len());
        instructions.extend(translator.translate(
            raw.name,
            raw.argument,
            raw.target.map_or(Some(0), position)?,
        )?);
        places.resize(instructions.len(), (raw.offset, is_covered(raw.offset)));
    }
    for target in instructions.iter_mut().filter_map(Instruction::target_mut) {
        *target = starts[*target];
    }
    has_sound_stack(&instructions, code.stack_size)?;
    Some(Reading {
        minors: (python.minor, python.minor),
        instructions,
        places,
    })
}

/// Every opcode must exist in this version, and be followed by exactly its empty cache slots.
fn split(code: &Code, python: &Python) -> Option<Vec<Raw>> {
    let (units, []) = code.bytes.as_chunks::<2>() else {
        return None;
    };
    let scale = if python.minor >= 10 { 2 } else { 1 };
    let mut raws = Vec::new();
    let mut next = 0;
    let mut argument = 0u32;
    while let Some(&[number, low]) = units.get(next) {
        let opcode = python.opcodes[usize::from(number)]?;
        let offset = 2 * next;
        let caches = units.get(next + 1..next + 1 + opcode.caches)?;
        if caches.iter().any(|unit| *unit != [0, 0]) {
            return None;
        }
        next += 1 + opcode.caches;
        argument = argument.checked_mul(256).filter(|&wide| wide < 1 << 24)? | u32::from(low);
        let distance = scale * argument as usize;
        let target = match opcode.jump {
            None => None,
            Some(Jump::Absolute) => Some(distance),
            Some(Jump::Forward) => Some(2 * next + distance),
            Some(Jump::Backward) => Some((2 * next).checked_sub(distance)?),
        };
        raws.push(match opcode.name {
            "EXTENDED_ARG" => Raw {
                offset,
                name: "NOP",
                argument: 0,
                target,
            },
            name => Raw {
                offset,
                name,
                argument: std::mem::take(&mut argument),
                target,
            },
        });
    }
    Some(raws)
}

/// Every path must reach each instruction with the same depth, within the declared size, and none
/// may run off the end.
fn has_sound_stack(instructions: &[Instruction], declared: usize) -> Option<()> {
    /// What one opcode's translation may use beyond CPython's own.
    const SLACK: usize = 3;
    let mut depths = vec![None; instructions.len()];
    let mut pending = vec![(0, 0usize)];
    while let Some((at, depth)) = pending.pop() {
        if let Some(known) = depths.get_mut(at)?.replace(depth) {
            if known != depth {
                return None;
            }
            continue;
        }
        let mut instruction = instructions[at];
        let (needs, leaves) = instruction.effect();
        let after =
            Some(depth.checked_sub(needs)? + leaves).filter(|&after| after <= declared + SLACK)?;
        let on_jump = if let Instruction::Next { stays: false, .. } = instruction {
            depth - 1
        } else {
            after
        };
        if let Some(target) = instruction.target_mut() {
            pending.push((*target, on_jump));
        }
        if instruction.falls_through() {
            pending.push((at + 1, after));
        }
    }
    Some(())
}

/// The minor version of the newest CPython that has a table.
pub(crate) fn newest_python() -> u8 {
    PYTHONS.last().map_or(0, |python| python.minor)
}
