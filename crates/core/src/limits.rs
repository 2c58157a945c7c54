//! Every limit on untrusted input. `docs/safety.md` lists them, and a test keeps it true.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, ErrorKind, Result};
use crate::{Remedy, message};

const MIB: u64 = 1 << 20;

/// A bound on something that a file controls.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub name: &'static str,
    pub most: u64,
    pub unit: &'static str,
}

macro_rules! limits {
    ($($constant:ident = $name:literal, $most:expr, $unit:literal;)*) => {
        $(pub(crate) const $constant: Limit = Limit { name: $name, most: $most, unit: $unit };)*
        #[cfg(test)]
        const ALL: &[Limit] = &[$($constant),*];
    };
}

limits! {
    SIZE = "size", 16 * 1024 * MIB, "bytes in a file or folder";
    EXPANSION = "expansion", 64 * MIB, "bytes, plus 32 for each byte of input, once inflated or \
                                        unshared";
    TEXT = "text", 64 * MIB, "bytes of JSON or of strings";
    KEY = "key", 1_000, "bytes in the name of an attribute";
    ENTRIES = "entries", 100_000, "members in a zip";
    ZIP_NESTING = "zip-nesting", 3, "zips around a checkpoint";
    NESTING = "nesting", 40, "levels of containers in a value";
    DIMENSIONS = "dimensions", 32, "axes in a tensor";
    STEPS = "steps", 4_000_000, "pickle opcodes in a file";
    VALUES = "values", 2_000_000, "values in a file, once unshared";
    CALLABLES = "callables", 1_000, "functions, classes and refused values in a file";
    LAYERS = "layers", 1_000, "layers in one branch of a network";
    LIST = "list", 100_000, "features or actions in the list of a changed space";
    CONFIG_SIZE = "config-size", MIB, "bytes in one of RL Zoo's YAML files";
    CONFIG_NODES = "config-nodes", 100_000, "nodes in such a file, once its aliases are expanded";
    SCHEDULE_STEPS = "schedule-steps", 4_000_000, "units of work for one attempt at a schedule or a network";
    BYTECODE_STEPS = "bytecode-steps", 20_000_000, "units of work for all of a file's code";
    BYTECODE_PATHS = "bytecode-paths", 4_096, "paths through a schedule";
    BYTECODE_CALLS = "bytecode-calls", 600, "nested calls in a schedule or a network";
    BYTECODE_ITEMS = "bytecode-items", 2_000_000, "items that a schedule or a network builds";
    NETWORK_TENSORS = "network-tensors", 2_000, "tensors in a user's network";
    NETWORK_STEPS = "network-steps", 20_000, "steps in one pass of a user's network";
    NETWORK_CONSTANTS = "network-constants", 1_000_000, "numbers that a user's network holds outside its state dict";
    NETWORK_NUMBERS = "network-numbers", 100_000_000, "numbers that a user's network computes for one observation";
    NETWORK_WORK = "network-work", 20_000_000_000, "multiplications that a user's network makes for one observation";
    NETWORK_FOLDING = "network-folding", 4_000_000_000, "multiplications to compute a user's constants";
    FORMULA_SIZE = "formula-size", 200_000, "nodes and operands in a formula";
    TABLE_KNOTS = "view-knots", 1_200_000, "knots for all schedules in the SB3 part";
    TABLE_STEPS = "view-steps", 50_000_000, "node evaluations to sample all schedules";
}

const EXPANSION_FACTOR: u64 = 32;
const RAISED_BY_MAX_SIZE: [&str; 5] = [
    SIZE.name,
    EXPANSION.name,
    TEXT.name,
    STEPS.name,
    VALUES.name,
];
/// A large file may hold more, as a replay buffer with a dict for each step does. This bounds the
/// memory that it can ask for.
const MOST_GROWTH: u64 = 16;

impl Limit {
    pub fn exceeded(self) -> Error {
        let mut text = message![format!(
            "over the `{}` limit of {} {}",
            self.name, self.most, self.unit
        )];
        if RAISED_BY_MAX_SIZE.contains(&self.name) {
            text = message![
                text,
                "; to raise it, pass ",
                Remedy::MaxSize(64 << 30),
                " or more"
            ];
        }
        Error::new(ErrorKind::Limit, text)
    }

    pub fn check(self, amount: usize) -> Result<()> {
        if amount as u64 > self.most {
            Err(self.exceeded())
        } else {
            Ok(())
        }
    }
}

/// How much of one limit is left.
#[derive(Debug)]
pub struct Meter {
    limit: Limit,
    /// Atomic only so that the bytecode thread can borrow it; one thread at a time uses it.
    left: AtomicU64,
    granted: u64,
}

impl Meter {
    pub fn new(limit: Limit) -> Self {
        Self::granting(limit, limit.most)
    }

    fn granting(limit: Limit, granted: u64) -> Self {
        Self {
            limit,
            left: granted.into(),
            granted,
        }
    }

    pub fn used(&self) -> u64 {
        self.granted - self.left()
    }

    pub fn left(&self) -> u64 {
        self.left.load(Relaxed)
    }

    pub fn charge(&self, amount: u64) -> Result<()> {
        let left = self.left().checked_sub(amount);
        self.left.store(left.unwrap_or(0), Relaxed);
        left.map(drop).ok_or_else(|| self.limit.exceeded())
    }
}

/// What reading one file may still use. Every parser draws on the same budget, so nesting gains
/// nothing.
#[derive(Debug)]
pub struct Budget {
    /// Bytes that come out of a decompressor.
    pub inflated: Meter,
    /// Bytes of tensors and arrays, counted once for each place where they appear.
    pub expanded: Meter,
    pub text: Meter,
    pub steps: Meter,
    pub values: Meter,
    pub callables: Meter,
    pub bytecode: Meter,
}

impl Budget {
    /// The limits on text, steps and values grow with the input, and again with a size limit above
    /// the default.
    pub fn new(input_size: u64, max_size: u64) -> Result<Self> {
        if input_size > max_size {
            return Err(Limit {
                most: max_size,
                ..SIZE
            }
            .exceeded());
        }
        let factor = max_size.div_ceil(SIZE.most).max(1);
        let scaled = |limit: Limit, for_input: u64| {
            let most = for_input
                .clamp(limit.most, MOST_GROWTH * limit.most)
                .saturating_mul(factor);
            Meter::new(Limit { most, ..limit })
        };
        let expansion = scaled(EXPANSION, 0)
            .left()
            .saturating_add(input_size.saturating_mul(EXPANSION_FACTOR));
        Ok(Self {
            inflated: Meter::granting(EXPANSION, expansion),
            expanded: Meter::granting(EXPANSION, expansion),
            text: scaled(TEXT, input_size.saturating_mul(2)),
            steps: scaled(STEPS, input_size / 4),
            values: scaled(VALUES, input_size / 6),
            callables: Meter::new(CALLABLES),
            bytecode: Meter::new(BYTECODE_STEPS),
        })
    }

    /// As much again, for the other part of an archive, which holds everything a second time.
    pub fn again(&self) -> Self {
        let again = |meter: &Meter| Meter::granting(meter.limit, meter.granted);
        Self {
            inflated: again(&self.inflated),
            expanded: again(&self.expanded),
            text: again(&self.text),
            steps: again(&self.steps),
            values: again(&self.values),
            callables: again(&self.callables),
            bytecode: again(&self.bytecode),
        }
    }

    /// A budget for input that is not a file, such as an argument.
    pub fn small() -> Self {
        Self {
            inflated: Meter::new(EXPANSION),
            expanded: Meter::new(EXPANSION),
            text: Meter::new(TEXT),
            steps: Meter::new(STEPS),
            values: Meter::new(VALUES),
            callables: Meter::new(CALLABLES),
            bytecode: Meter::new(BYTECODE_STEPS),
        }
    }
}

/// Parses a size in bytes, or a number with K, M, G or T, which are powers of 1024.
///
/// # Errors
/// If it is neither.
pub fn parse_size(text: &str) -> Result<u64> {
    let (digits, unit) = text.split_at(
        text.find(|character: char| !character.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let power = ["", "K", "M", "G", "T"].iter().position(|known| {
        unit.trim()
            .to_uppercase()
            .trim_end_matches('B')
            .trim_end_matches('I')
            == *known
    });
    let bytes = digits
        .parse::<u64>()
        .ok()
        .zip(power)
        .and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.ok_or_else(|| Error::invalid(format!("`{text}` is not a size such as 500M or 64G")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_docs_list_every_limit() {
        let docs = include_str!("../../../docs/safety.md");
        for limit in super::ALL {
            let amount = match limit.most {
                most if most % (1 << 30) == 0 => format!("{} GiB", most >> 30),
                most if most % (1 << 20) == 0 => format!("{} MiB", most >> 20),
                most => most.to_string(),
            };
            let row = format!("| `{}` | {amount} |", limit.name);
            assert!(
                docs.replace(',', "").contains(&row),
                "docs/safety.md lacks the row {row}"
            );
        }
    }
}
