//! Spells a schedule for SB3 without code.

use std::cell::RefCell;
use std::rc::Rc;

use crate::error::Result;
use crate::model::{Release, SCHEDULE_KEYS, sb3_schedule_key};
use crate::pickle::Writer;
use crate::schedule::{Record, Sampled, SamplingBudget, Schedule, Table};

const SB3_UTILITIES: &str = "stable_baselines3.common.utils";
/// The `end_fraction` of a line that goes on below progress 0, as far as a table's tail does. A
/// power of two costs no digits.
const ENDLESS: f64 = 1_048_576.0;
/// A ramp turns within this many knots: a table may also have one at 0, and two around the turn.
const CORNERS: usize = 4;

/// Who calls a schedule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    /// SB3, with progress remaining.
    Sb3,
    /// The user's own code, with any argument.
    User,
}

impl Caller {
    /// For the entry `key` of `data`.
    pub fn of(key: &str) -> Self {
        if SCHEDULE_KEYS.iter().any(|own| sb3_schedule_key(own) == key) {
            Self::Sb3
        } else {
            Self::User
        }
    }
}

/// How a schedule is spelled without code.
pub(super) enum Form {
    /// `partial(operator.mul, rate)`
    Product(f64),
    /// One of SB3's classes. It is exact from progress 1 to 0, and below 0 too if it `is_whole`.
    Class { class: Class, is_whole: bool },
    /// `partial(numpy.interp, xp=..., fp=...)`
    Table(Sampled, Cast),
}

#[derive(Clone, Copy)]
pub(super) enum Class {
    Constant(f64),
    Linear {
        start: f64,
        end: f64,
        end_fraction: f64,
    },
}

/// What turns a table's result into Python's float. SB3 before 2.3.1 would save numpy's in the
/// optimizer, which torch then rejects.
#[derive(Clone, Copy)]
pub(super) enum Cast {
    None,
    FloatSchedule,
    /// torch's `ComposeTransform`, the only way to chain two calls that every SB3 has.
    Composition,
}

/// The forms of one file's schedules. Sampling is slow, so each is worked out once.
pub(super) struct Forms {
    pub release: Release,
    budget: SamplingBudget,
    known: RefCell<Vec<(Schedule, Caller, Rc<Form>)>>,
}

impl Forms {
    pub fn new(release: Release) -> Self {
        Self {
            release,
            budget: SamplingBudget::new(),
            known: RefCell::default(),
        }
    }

    pub fn of(&self, schedule: &Schedule, caller: Caller) -> Result<Rc<Form>> {
        let mut known = self.known.borrow_mut();
        if let Some((.., form)) = known
            .iter()
            .find(|(other, by, _)| other == schedule && *by == caller)
        {
            return Ok(Rc::clone(form));
        }
        let form = Rc::new(Form::new(schedule, caller, self.release, &self.budget)?);
        known.push((schedule.clone(), caller, Rc::clone(&form)));
        Ok(form)
    }
}

impl Form {
    fn new(
        schedule: &Schedule,
        caller: Caller,
        release: Release,
        budget: &SamplingBudget,
    ) -> Result<Self> {
        let has_classes = release >= Release::v2(7);
        match schedule.0 {
            // The user may have saved these very forms, which also take arrays and arguments above
            // 1.
            Record::Linear { start, end: 0.0 } if caller == Caller::User || !has_classes => {
                return Ok(Self::Product(start));
            }
            Record::Table(_) if caller == Caller::User => {
                return Ok(Self::Table(schedule.sampled(budget)?, Cast::None));
            }
            _ => {}
        }
        let sampled = schedule.sampled(budget)?;
        if !has_classes {
            return Ok(Self::Table(sampled, Cast::Composition));
        }
        Ok(Self::as_class(&sampled).unwrap_or(Self::Table(sampled, Cast::FloatSchedule)))
    }

    fn as_class(sampled: &Sampled) -> Option<Self> {
        if sampled
            .approximate_from
            .is_some_and(|progress| progress > 0.0)
            || sampled.holds_from.is_some_and(|progress| progress >= 0.0)
        {
            return None;
        }
        let table = &sampled.table;
        let candidates = Class::candidates(table);
        if sampled.is_exact()
            && sampled.has_tail
            && sampled.holds_from.is_none()
            && let Some(&class) = candidates
                .iter()
                .find(|class| class.fits(table, 1.0 - ENDLESS))
        {
            return Some(Self::Class {
                class,
                is_whole: true,
            });
        }
        let class = candidates
            .into_iter()
            .find(|class| class.fits(table, 0.0))?;
        Some(Self::Class {
            class,
            is_whole: false,
        })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        match *self {
            Self::Class {
                class: Class::Constant(value),
                ..
            } => write_class(writer, "ConstantSchedule", &[("val", value)]),
            Self::Class {
                class:
                    Class::Linear {
                        start,
                        end,
                        end_fraction,
                    },
                ..
            } => write_class(
                writer,
                "LinearSchedule",
                &[
                    ("start", start),
                    ("end", end),
                    ("end_fraction", end_fraction),
                ],
            ),
            Self::Product(rate) => writer.call("functools", "partial", |writer| {
                writer.name("operator", "mul")?;
                writer.float(rate)
            }),
            Self::Table(ref sampled, Cast::None) => write_table(writer, &sampled.table),
            Self::Table(ref sampled, Cast::FloatSchedule) => {
                write_float_schedule(writer, &sampled.table)
            }
            Self::Table(ref sampled, Cast::Composition) => {
                write_composition(writer, &sampled.table)
            }
        }
    }
}

impl Class {
    /// The classes that could be `table`, simplest first: flat, a line that turns flat at a knot,
    /// and a line without end.
    fn candidates(table: &Table) -> Vec<Self> {
        let start = table.at(1.0);
        let at_zero = table.at(0.0);
        let mut candidates = vec![Self::Constant(start)];
        let knots = table
            .knots()
            .iter()
            .copied()
            .zip(table.values().iter().copied())
            .rev();
        let first_knots = knots
            .filter(|&(knot, _)| knot < 1.0 && knot > 1.0 - ENDLESS)
            .take(CORNERS);
        for (knot, end) in first_knots.chain([(0.0, at_zero)]) {
            // The fraction is 1 minus a knot, which costs digits that rounding gives back.
            let end_fraction = format!("{:.12e}", 1.0 - knot).parse().unwrap_or(1.0 - knot);
            // At the turn itself the value is the line's, and misses the level's last digits.
            let is_level = (end - at_zero).abs() <= 1e-12 * at_zero.abs();
            let end = if is_level { at_zero } else { end };
            candidates.push(Self::Linear {
                start,
                end,
                end_fraction,
            });
        }
        candidates.push(Self::Linear {
            start,
            end: start + (at_zero - start) * ENDLESS,
            end_fraction: ENDLESS,
        });
        candidates
    }

    /// As SB3 computes it.
    fn at(self, progress: f64) -> f64 {
        match self {
            Self::Constant(value) => value,
            Self::Linear {
                end, end_fraction, ..
            } if 1.0 - progress > end_fraction => end,
            Self::Linear {
                start,
                end,
                end_fraction,
            } => start + (1.0 - progress) * (end - start) / end_fraction,
        }
    }

    /// Whether it is `table`, to within rounding, from progress 1 down to `lowest`. Both are
    /// straight between the points compared.
    fn fits(self, table: &Table, lowest: f64) -> bool {
        let corner = if let Self::Linear { end_fraction, .. } = self {
            1.0 - end_fraction
        } else {
            0.0
        };
        let scale = table.at(1.0).abs() + table.at(0.0).abs();
        let points = table
            .knots()
            .iter()
            .copied()
            .chain([1.0, 0.0, corner, lowest]);
        let mut points = points.filter(|progress| (lowest..=1.0).contains(progress));
        points.all(|progress| {
            (self.at(progress) - table.at(progress)).abs()
                <= 1e-12 * scale * progress.abs().max(1.0)
        })
    }
}

fn write_float_schedule(writer: &mut Writer, table: &Table) -> Result<()> {
    writer.blank_instance(SB3_UTILITIES, "FloatSchedule")?;
    writer.build(|writer| {
        writer.dict(|writer| {
            writer.str("value_schedule")?;
            write_table(writer, table)
        })
    })
}

/// With the state that torch's constructor gives it.
fn write_composition(writer: &mut Writer, table: &Table) -> Result<()> {
    writer.blank_instance("torch.distributions.transforms", "ComposeTransform")?;
    writer.build(|writer| {
        writer.dict(|writer| {
            writer.str("_cache_size")?;
            writer.int(0)?;
            writer.str("_inv")?;
            writer.none()?;
            writer.str("parts")?;
            writer.list(|writer| {
                write_table(writer, table)?;
                // torch calls each part's `__repr__`, which fails on a bare class.
                writer.call("functools", "partial", |writer| {
                    writer.name("builtins", "float")
                })
            })
        })
    })
}

fn write_class(writer: &mut Writer, class: &str, fields: &[(&str, f64)]) -> Result<()> {
    writer.blank_instance(SB3_UTILITIES, class)?;
    writer.build(|writer| {
        writer.dict(|writer| {
            for &(name, value) in fields {
                writer.str(name)?;
                writer.float(value)?;
            }
            Ok(())
        })
    })
}

/// A pickle can give a `partial` keywords only through its state.
fn write_table(writer: &mut Writer, table: &Table) -> Result<()> {
    writer.call("functools", "partial", |writer| {
        writer.name("numpy", "interp")
    })?;
    writer.build(|writer| {
        writer.tuple(|writer| {
            writer.name("numpy", "interp")?;
            writer.tuple(|_| Ok(()))?;
            writer.dict(|writer| {
                writer.str("xp")?;
                write_array(writer, table.knots())?;
                writer.str("fp")?;
                write_array(writer, table.values())
            })?;
            writer.none()
        })
    })
}

fn write_array(writer: &mut Writer, numbers: &[f64]) -> Result<()> {
    let bytes: Vec<u8> = numbers
        .iter()
        .flat_map(|number| number.to_le_bytes())
        .collect();
    writer.call("numpy", "ndarray", |writer| {
        writer.sizes(&[numbers.len()])?;
        writer.str("float64")?;
        writer.call("builtins", "bytearray", |writer| {
            writer.bytes(bytes.len() as u64, |out| Ok(out.write_all(&bytes)?))
        })
    })
}
