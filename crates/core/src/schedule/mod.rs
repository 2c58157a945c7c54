//! Schedules as records: their evaluation, text form and sampling.

mod arithmetic;
mod formula;
mod number;
mod op;
mod parse;
mod print;
mod sample;
mod table;
mod trace;

use std::sync::Arc;

use self::formula::Evaluator;
use crate::error::{Error, Result};
use crate::limits::Meter;

pub(crate) use formula::{Builder, Formula, Node, Term};
pub(crate) use number::{Computed, Fault, Number};
pub(crate) use op::{Function, MOST_TERMS, Op, python_index};
pub(crate) use sample::{Sampled, SamplingBudget};
pub(crate) use table::Table;

/// Records are proved for progress within this distance of zero.
pub(crate) const DOMAIN: f64 = 1e9;

/// A value that depends only on `p`, the progress remaining: 1 when training starts, 0 at its
/// planned end.
///
/// It prints as a short Python expression, and parses from the same text.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::Schedule;
///
/// let rate: Schedule = "max(1e-05, 0.0003 * p)".parse()?;
/// assert_eq!(rate.at(1.0)?, 0.0003);
/// assert_eq!(rate.at(0.0)?, 1e-5);
/// assert_eq!("3e-4 * p".parse::<Schedule>()?, Schedule::linear(3e-4, 0.0));
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule(pub(crate) Record);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Constant(f64),
    Linear { start: f64, end: f64 },
    Table(Arc<Table>),
    Formula(Formula),
}

impl Schedule {
    /// The same value throughout.
    pub fn constant(value: f64) -> Self {
        Self(Record::Constant(value))
    }

    /// A straight line from `start` at progress 1 to `end` at progress 0, which goes on past both.
    pub fn linear(start: f64, end: f64) -> Self {
        if start == end {
            Self::constant(start)
        } else {
            Self(Record::Linear {
                start,
                end: end + 0.0,
            })
        }
    }

    /// Straight lines between `values` at `knots` of progress, flat outside them, as
    /// `numpy.interp`.
    ///
    /// # Errors
    /// If the knots do not rise, the lengths differ or a number is not finite.
    pub fn table(knots: Vec<f64>, values: Vec<f64>) -> Result<Self> {
        Ok(Self::from_table(Arc::new(Table::new(knots, values)?)))
    }

    fn from_table(table: Arc<Table>) -> Self {
        let first = table.values()[0];
        if table.values().iter().all(|&value| value == first) {
            Self::constant(first)
        } else {
            Self(Record::Table(table))
        }
    }

    /// The value, if it never changes.
    pub fn as_constant(&self) -> Option<f64> {
        if let Record::Constant(value) = self.0 {
            Some(value)
        } else {
            None
        }
    }

    /// The value at `progress`, which is below 0 when a run overshoots its total timesteps.
    ///
    /// # Errors
    /// Where the original Python function raises or gives no finite real number.
    pub fn at(&self, progress: f64) -> Result<f64> {
        let value = match &self.0 {
            _ if progress.is_nan() || progress.abs() > DOMAIN => None,
            Record::Constant(value) => Some(*value),
            Record::Linear { start, end } => Some(start * progress + end * (1.0 - progress)),
            Record::Table(table) => Some(table.at(progress)),
            Record::Formula(formula) => {
                Evaluator::new(formula).run(progress).ok().map(Number::real)
            }
        };
        let value = value.filter(|value| value.is_finite());
        value.ok_or_else(|| {
            Error::invalid(format!(
                "the schedule has no real value at progress {progress}"
            ))
        })
    }

    /// Like [`at`](Self::at), but where there is no value it holds the last one, as the SB3 part
    /// does.
    ///
    /// # Errors
    /// If there is no value at progress 1 either.
    pub fn at_or_last(&self, progress: f64) -> Result<f64> {
        self.at(progress).or_else(|error| {
            const SEARCH: i32 = 256;
            let toward_start = (1..=SEARCH)
                .map(|step| 1.0 - (1.0 - progress) * f64::from(SEARCH - step) / f64::from(SEARCH));
            let mut defined = toward_start
                .into_iter()
                .find(|&earlier| self.at(earlier).is_ok())
                .ok_or(error)?;
            let mut undefined = progress;
            while let Some(middle) = midpoint(undefined, defined) {
                *(if self.at(middle).is_ok() {
                    &mut defined
                } else {
                    &mut undefined
                }) = middle;
            }
            self.at(defined)
        })
    }

    /// A progress at which Python would go on with numbers that we do not model, if a coarse search
    /// finds one.
    pub(crate) fn unmodelled_at(&self, work: &Meter) -> Result<Option<f64>> {
        let Record::Formula(formula) = &self.0 else {
            return Ok(None);
        };
        let mut evaluator = Evaluator::new(formula);
        for progress in (-32..=32).rev().map(|step| f64::from(step) / 32.0) {
            if evaluator.run(progress) == Err(Fault::Unknown) {
                return Ok(Some(progress));
            }
            work.charge(evaluator.visited.len() as u64)?;
        }
        Ok(None)
    }

    /// Whether JSON can hold its numbers. A formula spells the others out.
    pub(crate) fn is_finite(&self) -> bool {
        !matches!(self.0, Record::Constant(_) | Record::Linear { .. }) || self.at(0.5).is_ok()
    }

    /// SB3's `LinearSchedule`: from `start` to `end` over the first `fraction` of training, then
    /// flat.
    pub(crate) fn ramp(start: f64, end: f64, fraction: f64) -> Result<Self> {
        let [start, end, fraction] = [start, end, fraction].map(crate::text::python_float);
        format!(
            "{end} if 1 - p > {fraction} else {start} + (1 - p) * ({end} - {start}) / {fraction}"
        )
        .parse()
    }

    /// The simplest record that computes `root`.
    pub(crate) fn from_term(builder: &Builder, mut root: Term) -> Self {
        while let Node::Apply(Op::ToFloat | Op::ToNumpy | Op::ToNp64, args) = &builder[root] {
            root = args[0];
        }
        if let Node::Interp(Builder::PROGRESS, table) = &builder[root] {
            return Self::from_table(Arc::clone(table));
        }
        let formula = builder.finish(root);
        let straight = trace::is_straight(&formula);
        let general = Self(Record::Formula(formula));
        if straight { general.as_line() } else { None }.unwrap_or(general)
    }

    /// The line through both ends, unless rounding makes the formula leave it, as in
    /// `p + 1e16 - 1e16`.
    fn as_line(&self) -> Option<Self> {
        let start = self.at(1.0).ok()?;
        let end = self.at(0.0).ok()?;
        let line = Self::linear(start, end);
        let close = |progress| match (self.at(progress), line.at(progress)) {
            (Ok(a), Ok(b)) => {
                (a - b).abs() <= 1e-13 * start.abs().max(end.abs()) * progress.abs().max(1.0)
            }
            _ => false,
        };
        if [0.937, 0.611, 0.173, -0.389, -77.7].into_iter().all(close) {
            Some(line)
        } else {
            None
        }
    }

    /// Whether both give the same values over the planned run, to within `tolerance` of the
    /// largest.
    pub(crate) fn is_close(&self, other: &Self, tolerance: f64) -> bool {
        const POINTS: i32 = 211;
        self == other || {
            let grid = (0..=POINTS).map(|step| f64::from(step) / f64::from(POINTS));
            let pairs: Vec<_> = grid
                .filter_map(|progress| Some((self.at(progress).ok()?, other.at(progress).ok())))
                .collect();
            let allowed = tolerance
                * pairs
                    .iter()
                    .fold(0.0, |largest, (value, _)| value.abs().max(largest));
            pairs
                .iter()
                .all(|(a, b)| b.is_some_and(|b| (a - b).abs() <= allowed))
        }
    }

    /// Whether `other` could be this schedule after sampling for the SB3 part.
    #[doc(hidden)]
    pub fn agrees_with_sb3_form(&self, other: &Self) -> bool {
        self.is_close(other, 1e-4)
    }

    /// The schedule as a table for the SB3 part.
    pub(crate) fn sampled(&self, budget: &SamplingBudget) -> Result<Sampled> {
        sample::sample(self, budget)
    }
}

/// The float halfway between two others by count, so that bisection ends within 64 steps.
pub(crate) fn midpoint(low: f64, high: f64) -> Option<f64> {
    let middle = rank(low).midpoint(rank(high));
    let value = f64::from_bits(middle.unsigned_abs()).copysign(middle as f64);
    if low < value && value < high {
        Some(value)
    } else {
        None
    }
}

/// The position of `x` among all floats.
fn rank(x: f64) -> i64 {
    if x < 0.0 {
        -(x.abs().to_bits() as i64)
    } else {
        x.abs().to_bits() as i64
    }
}
