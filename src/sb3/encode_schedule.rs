//! Spells a schedule for SB3 without code.

use crate::pickle::Writer;
use crate::schedule::{Record, Sampled, SamplingBudget, Table};
use crate::{Release, Result, Schedule};

const SB3_UTILITIES: &str = "stable_baselines3.common.utils";

/// How a schedule is spelled without code.
pub(super) enum Form {
    /// `partial(operator.mul, rate)`
    Product(f64),
    /// SB3's `ConstantSchedule`
    Constant(f64),
    /// SB3's `LinearSchedule`: its start, end and end fraction.
    Ramp([f64; 3]),
    /// `partial(numpy.interp, xp=..., fp=...)`
    Table(Sampled),
}

impl Form {
    pub fn of(schedule: &Schedule, release: Release, budget: &SamplingBudget) -> Result<Self> {
        let has_classes = release >= Release::v2(7);
        let sampled = match schedule.0 {
            Record::Linear { start, end: 0.0 } => return Ok(Self::Product(start)),
            Record::Constant(value) if has_classes => return Ok(Self::Constant(value)),
            _ => schedule.sampled(budget)?,
        };
        let (knots, values) = (sampled.table.knots(), sampled.table.values());
        let is_whole = has_classes && sampled.is_exact && sampled.has_tail && sampled.holds_from.is_none() && knots.last() == Some(&1.0);
        let flat = values.iter().take_while(|&&value| value == values[0]).count();
        // The fraction is 1 minus a knot, which costs digits that rounding gives back.
        let rounded = |fraction: f64| format!("{fraction:.12e}").parse().unwrap_or(fraction);
        let ramp = [values[values.len() - 1], values[0], rounded(1.0 - knots[flat - 1])];
        let fits = |ramp: Schedule| {
            knots.iter().zip(values).all(|(&knot, value)| {
                ramp.at(knot).is_ok_and(|at| (at - value).abs() <= 1e-12 * (values[0].abs() + values[values.len() - 1].abs()))
            })
        };
        Ok(if is_whole && flat > 1 && Schedule::ramp(ramp[0], ramp[1], ramp[2]).is_ok_and(fits) {
            Self::Ramp(ramp)
        } else {
            Self::Table(sampled)
        })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        match *self {
            Self::Constant(value) => write_class(writer, "ConstantSchedule", &[("val", value)]),
            Self::Ramp([start, end, fraction]) => {
                write_class(writer, "LinearSchedule", &[("start", start), ("end", end), ("end_fraction", fraction)])
            }
            Self::Product(rate) => writer.call("functools", "partial", |writer| {
                writer.name("operator", "mul")?;
                writer.float(rate)
            }),
            Self::Table(ref sampled) => write_table(writer, &sampled.table),
        }
    }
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
    writer.call("functools", "partial", |writer| writer.name("numpy", "interp"))?;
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
    let bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    writer.call("numpy", "ndarray", |writer| {
        writer.sizes(&[numbers.len()])?;
        writer.str("float64")?;
        writer.call("builtins", "bytearray", |writer| writer.bytes(bytes.len() as u64, |out| Ok(out.write_all(&bytes)?)))
    })
}
