//! The opcode tables that `scripts/opcodes.py` takes from real interpreters.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Jump {
    Absolute,
    Forward,
    Backward,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Opcode {
    pub name: &'static str,
    pub caches: usize,
    pub jump: Option<Jump>,
}

/// One CPython 3.x.
pub(super) struct Python {
    pub minor: u8,
    pub opcodes: [Option<Opcode>; 256],
    /// What `LOAD_COMMON_CONSTANT` and `CALL_INTRINSIC_1` mean by their argument.
    pub constants: Vec<&'static str>,
    pub intrinsics: Vec<&'static str>,
}

/// Oldest first.
pub(super) static PYTHONS: LazyLock<Vec<Python>> = LazyLock::new(|| {
    let mut pythons = Vec::new();
    for line in include_str!("opcodes.txt").lines().skip(1) {
        let parsed = add_line(&mut pythons, line);
        debug_assert!(parsed.is_some(), "opcodes.txt has the line `{line}`");
    }
    pythons
});

fn add_line(pythons: &mut Vec<Python>, line: &'static str) -> Option<()> {
    let mut words = line.split(' ');
    let (kind, number): (_, u8) = (words.next()?, words.next()?.parse().ok()?);
    match kind {
        "python" => pythons.push(Python {
            minor: number,
            opcodes: [None; 256],
            constants: Vec::new(),
            intrinsics: Vec::new(),
        }),
        "constant" => pythons.last_mut()?.constants.push(words.next()?),
        "intrinsic" => pythons.last_mut()?.intrinsics.push(words.next()?),
        _ => {
            let name = words.next()?;
            let caches = words.next()?.parse().ok()?;
            let jump = match words.next()? {
                "absolute" => Some(Jump::Absolute),
                "forward" => Some(Jump::Forward),
                "backward" => Some(Jump::Backward),
                _ => None,
            };
            pythons.last_mut()?.opcodes[usize::from(number)] = Some(Opcode { name, caches, jump });
        }
    }
    Some(())
}
