//! Turns any record into a table, which is all that the SB3 part can say without code.
//!
//! Breaks are found by bisection to adjacent floats, so steps are exact on both sides.
//! Between breaks a straight piece needs only its ends, and a curve is halved until its chords fit.

use super::trace::{Degree, Point, Tracer};
use super::{Fault, Formula, Record, Schedule, Table, Term, midpoint};
use crate::error::{Error, Result};
use crate::limits::{Meter, TABLE_KNOTS, TABLE_STEPS};

/// How far below zero a straight tail is followed.
const TAIL_END: f64 = -1_048_576.0;
/// Grid cells for each unit of progress.
const CELLS: i32 = 128;
/// Both are fractions of the largest value. Together they stay under the promised 1e-5.
const CHORD_ERROR: f64 = 4.5e-6;
const NEGLIGIBLE_STEP: f64 = 4e-6;
/// A node with this many steps in one cell, such as a timestep counter, may count as a curve.
const DENSE: f64 = 16.0;
const TAIL_BREAKS: usize = 64;
/// How far rounding can move a break of an even staircase from where it is expected.
const JITTER: f64 = 1e-15;

/// What sampling may still use. All schedules of one file share it.
pub(crate) struct SamplingBudget {
    steps: Meter,
    knots: Meter,
}

impl SamplingBudget {
    pub fn new() -> Self {
        Self {
            steps: Meter::new(TABLE_STEPS),
            knots: Meter::new(TABLE_KNOTS),
        }
    }
}

pub(crate) struct Sampled {
    pub table: Table,
    /// The highest progress at which it is more than straight pieces and steps.
    pub approximate_from: Option<f64>,
    /// The highest progress at which the schedule has no value, so that the table holds the last
    /// one.
    pub holds_from: Option<f64>,
    pub has_tail: bool,
}

impl Sampled {
    pub fn is_exact(&self) -> bool {
        self.approximate_from.is_none()
    }
}

pub(super) fn sample(schedule: &Schedule, budget: &SamplingBudget) -> Result<Sampled> {
    let table = match &schedule.0 {
        Record::Formula(formula) => return Sampler::new(formula, budget).run(),
        Record::Table(table) => Table::clone(table),
        Record::Constant(_) | Record::Linear { .. } => {
            let knots = vec![TAIL_END, -1.0, 0.0, 1.0];
            let values = knots
                .iter()
                .map(|&knot| schedule.at(knot))
                .collect::<Result<_>>()?;
            Table::new(knots, values)?
        }
    };
    Ok(Sampled {
        table,
        approximate_from: None,
        holds_from: None,
        has_tail: true,
    })
}

struct Sampler<'a> {
    tracer: Tracer<'a>,
    budget: &'a SamplingBudget,
    scale: f64,
    /// From progress 1 downwards.
    knots: Vec<(f64, f64)>,
    holds_from: Option<f64>,
    approximate_from: Option<f64>,
}

impl<'a> Sampler<'a> {
    fn new(formula: &'a Formula, budget: &'a SamplingBudget) -> Self {
        Self {
            tracer: Tracer::new(formula),
            budget,
            scale: 0.0,
            knots: Vec::new(),
            holds_from: None,
            approximate_from: None,
        }
    }

    fn run(mut self) -> Result<Sampled> {
        let grid: Vec<_> = (-CELLS..=CELLS)
            .rev()
            .map(|cell| self.at(f64::from(cell) / f64::from(CELLS)))
            .collect::<Result<_>>()?;
        let planned = grid.iter().filter(|point| point.progress >= 0.0);
        self.scale = planned
            .filter_map(|point| point.value.ok())
            .fold(0.0, |scale, value| value.abs().max(scale));
        self.push(&grid[0])?;
        for cell in grid.windows(2) {
            let dense = self.negligible_staircases(&cell[0], &cell[1])?;
            if !dense.is_empty() {
                self.approximate_from.get_or_insert(cell[0].progress);
            }
            self.cover(&cell[0], &cell[1], &dense)?;
        }
        let has_tail = self.follow_tail(&grid[grid.len() - 1]);
        if self.knots.is_empty() {
            return Err(Error::invalid("it has no real value anywhere"));
        }
        let (knots, values) = without_collinear(&self.knots).into_iter().rev().unzip();
        Ok(Sampled {
            table: Table::new(knots, values)?,
            approximate_from: self.approximate_from,
            holds_from: self.holds_from,
            has_tail,
        })
    }

    fn at(&mut self, progress: f64) -> Result<Point> {
        let point = self.tracer.at(progress);
        self.budget.steps.charge(self.tracer.work())?;
        if point.value == Err(Fault::Unknown) {
            return Err(Error::unsupported(format!(
                "at progress {progress} it needs complex or very large numbers"
            )));
        }
        Ok(point)
    }

    fn push(&mut self, point: &Point) -> Result<()> {
        if point.value.is_err() {
            self.holds_from.get_or_insert(point.progress);
        }
        let held = self.knots.last().map(|&(_, value)| value);
        if let Some(value) = point.value.ok().or(held) {
            self.knots.push((point.progress, value));
        }
        self.budget.knots.charge(1)
    }

    /// The first two adjacent floats, going down from `high`, that have a break between them. A
    /// good `guess` saves most of the search.
    fn next_break(
        &mut self,
        high: &Point,
        low: &Point,
        dense: &[Term],
        guess: Option<f64>,
    ) -> Result<Option<(Point, Point)>> {
        if same_piece(high, low, dense) {
            return Ok(None);
        }
        let mut before = high.clone();
        let mut after = low.clone();
        let mut guesses = guess
            .into_iter()
            .flat_map(|guess| [guess + JITTER, guess - JITTER]);
        while let Some(middle) = midpoint(after.progress, before.progress) {
            let middle = guesses
                .find(|&guess| after.progress < guess && guess < before.progress)
                .unwrap_or(middle);
            let middle = self.at(middle)?;
            let is_same = same_piece(high, &middle, dense);
            *(if is_same { &mut before } else { &mut after }) = middle;
        }
        Ok(Some((before, after)))
    }

    /// Adds the knots below `high`, down to `low`.
    fn cover(&mut self, high: &Point, low: &Point, dense: &[Term]) -> Result<()> {
        let mut high = high.clone();
        let mut guess = None;
        while let Some((before, after)) = self.next_break(&high, low, dense, guess)? {
            guess = Some(2.0 * after.progress - high.progress);
            self.cover_piece(&high, &before, !dense.is_empty())?;
            self.push(&after)?;
            high = after;
        }
        self.cover_piece(&high, low, !dense.is_empty())
    }

    fn cover_piece(&mut self, high: &Point, low: &Point, is_staircase: bool) -> Result<()> {
        let is_curve = is_staircase || high.degree.max(low.degree) == Degree::Curved;
        let mut top = high.clone();
        let mut pending = vec![low.clone()];
        while let Some(bottom) = pending.pop_if(|bottom| bottom.progress < top.progress) {
            if is_curve {
                self.approximate_from.get_or_insert(top.progress);
            }
            if is_curve && let Some(middle) = self.misfit(&top, &bottom)? {
                pending.extend([bottom, middle]);
            } else {
                self.push(&bottom)?;
                top = bottom;
            }
        }
        Ok(())
    }

    /// A point between the two, if their chord strays from the curve.
    fn misfit(&mut self, high: &Point, low: &Point) -> Result<Option<Point>> {
        let (Ok(top), Ok(bottom)) = (high.value, low.value) else {
            return Ok(None);
        };
        let allowed = CHORD_ERROR * self.scale.max(top.abs().min(bottom.abs()));
        let width = high.progress - low.progress;
        let mut strays = false;
        // The outer two catch a root or a logarithm, which bends only at one end.
        for fraction in [0.5, 0.23, 0.79, 0.02, 0.98] {
            let point = self.at(low.progress + fraction * width)?;
            let chord = bottom + (top - bottom) * ((point.progress - low.progress) / width);
            strays = point
                .value
                .map_or(true, |value| (value - chord).abs() > allowed);
            if strays {
                break;
            }
        }
        let middle = low.progress.midpoint(high.progress);
        if strays && low.progress < middle && middle < high.progress {
            Ok(Some(self.at(middle)?))
        } else {
            Ok(None)
        }
    }

    /// The nodes whose steps in this cell are so many and so small that they can be taken as a
    /// curve.
    fn negligible_staircases(&mut self, high: &Point, low: &Point) -> Result<Vec<Term>> {
        let is_dense = |(term, step): &&(Term, f64)| {
            low.steps
                .iter()
                .any(|(other, last)| other == term && (step - last).abs() >= DENSE)
        };
        let dense: Vec<_> = high
            .steps
            .iter()
            .filter(is_dense)
            .map(|(term, _)| *term)
            .collect();
        if dense.is_empty() {
            return Ok(dense);
        }
        for fraction in [0.07, 0.5, 0.93] {
            let start = self.at(low.progress + fraction * (high.progress - low.progress))?;
            if let Some((before, after)) = self.next_break(&start, low, &[], None)?
                && let (Ok(a), Ok(b)) = (before.value, after.value)
                && (a - b).abs() > NEGLIGIBLE_STEP * self.scale.max(a.abs())
            {
                return Ok(Vec::new());
            }
        }
        Ok(dense)
    }

    /// Goes on below -1 if a few straight pieces are all that is left.
    fn follow_tail(&mut self, start: &Point) -> bool {
        let tail = self.straight_tail(start).ok().flatten();
        tail.map(|tail| self.knots.extend(tail)).is_some()
    }

    fn straight_tail(&mut self, start: &Point) -> Result<Option<Vec<(f64, f64)>>> {
        let end = self.at(TAIL_END)?;
        let mut points = vec![start.clone()];
        while let Some((before, after)) =
            self.next_break(&points[points.len() - 1], &end, &[], None)?
        {
            if points.len() > 2 * TAIL_BREAKS || before.degree == Degree::Curved {
                return Ok(None);
            }
            points.extend([before, after]);
        }
        points.push(end);
        points.dedup_by_key(|point| point.progress);
        let knot = |point: &Point| {
            Some((
                point.progress,
                point
                    .value
                    .ok()
                    .filter(|_| point.degree != Degree::Curved)?,
            ))
        };
        Ok(points[1..].iter().map(knot).collect())
    }
}

fn same_piece(a: &Point, b: &Point, dense: &[Term]) -> bool {
    a.choices == b.choices
        && a.steps
            .iter()
            .zip(&b.steps)
            .all(|(x, y)| x == y || dense.contains(&x.0))
}

/// Drops each knot that lies on the line between its neighbours, to within rounding.
fn without_collinear(knots: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut kept: Vec<(f64, f64)> = Vec::new();
    for &(x, y) in knots {
        if let [.., (x0, y0), (x1, y1)] = kept[..] {
            let on_line = y0 + (y - y0) * ((x1 - x0) / (x - x0));
            // A sloped line keeps 0 and -1 as knots: interpolating from a far one would cost
            // digits.
            let is_anchor = (x1 == 0.0 || x < -1.0) && y0 != y;
            let is_step = (y0 == y1) != (y1 == y);
            if !is_anchor && !is_step && (on_line - y1).abs() <= 1e-14 * y0.abs().max(y.abs()) {
                kept.pop();
            }
        }
        kept.push((x, y));
    }
    kept
}
