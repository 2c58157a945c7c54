//! Evaluates a formula together with its local shape, so that sampling can find every break.

use std::f64::consts::FRAC_PI_2;

use super::arithmetic::divmod;
use super::{Evaluator, Fault, Formula, Function, Node, Number, Op, Term};

/// How a value depends on progress between two breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Degree {
    Flat,
    Straight,
    Curved,
}

/// One evaluation. Two points with equal choices and steps have no break between them.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub progress: f64,
    pub value: Result<f64, Fault>,
    pub degree: Degree,
    /// A hash of each branch, sign and quadrant that the evaluation met.
    pub choices: u64,
    /// For each rounding node that it met, which step that node is on.
    pub steps: Vec<(Term, f64)>,
}

pub(super) struct Tracer<'a> {
    nodes: &'a [Node],
    evaluator: Evaluator<'a>,
    degrees: Vec<Degree>,
}

impl<'a> Tracer<'a> {
    pub fn new(formula: &'a Formula) -> Self {
        Self {
            nodes: formula.nodes(),
            evaluator: Evaluator::new(formula),
            degrees: vec![Degree::Flat; formula.nodes().len()],
        }
    }

    /// How many nodes the last point took.
    pub fn work(&self) -> u64 {
        self.evaluator.visited.len() as u64
    }

    pub fn at(&mut self, progress: f64) -> Point {
        let value = self.evaluator.run(progress).and_then(finite_real);
        let mut point = Point {
            progress,
            value,
            degree: Degree::Flat,
            choices: value.is_ok().into(),
            steps: Vec::new(),
        };
        for position in 0..self.evaluator.visited.len() {
            let term = self.evaluator.visited[position];
            let (degree, choice) = match self.evaluator.value(term) {
                Ok(number) if number.real().is_finite() => {
                    self.shape(term, number, &mut point.steps)
                }
                _ => (Degree::Flat, i64::MIN),
            };
            self.degrees[term] = degree;
            point.degree = degree;
            point.choices = (point.choices.rotate_left(23) ^ choice as u64)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                ^ term as u64;
        }
        point
    }

    /// The degree of an evaluated node, and a number that changes wherever the node breaks or
    /// turns.
    fn shape(&self, term: Term, result: Number, steps: &mut Vec<(Term, f64)>) -> (Degree, i64) {
        let real = |term: Term| self.evaluator.value(term).map_or(f64::NAN, Number::real);
        let (op, args) = match &self.nodes[term] {
            Node::Progress => return (Degree::Straight, side(result.real(), 0.0)),
            Node::Constant(_) => return (Degree::Flat, 0),
            Node::Interp(x, table) => return (self.degrees[*x], table.segment(real(*x)) as i64),
            Node::Apply(op, args) => (*op, args),
        };
        let Some(&first) = args.first() else {
            return (Degree::Flat, 0);
        };
        if op.is_lazy() {
            let position = op
                .chosen(self.evaluator.value(first), args.len())
                .unwrap_or(0);
            return (self.degrees[args[position]], position as i64);
        }
        let second = args.get(1).copied().unwrap_or(first);
        let x = real(first);
        let y = real(second);
        let degree = smooth_degree(op, args.iter().map(|&arg| self.degrees[arg]), y);
        let degree = if result.is_single() && degree != Degree::Flat {
            Degree::Curved
        } else {
            degree
        };
        let mut step = |index: f64, degree| {
            steps.push((term, index));
            (degree, 0)
        };
        match op {
            Op::Add => (degree, side(x, -y)),
            Op::Sub => (degree, side(x, y)),
            Op::Sum => (degree, side(x, x - result.real())),
            Op::Min | Op::Max | Op::NpMin | Op::NpMax | Op::NpClip => {
                let taken = args.iter().find(|&&arg| real(arg) == result.real());
                let bounds = args[1..]
                    .iter()
                    .fold(0, |sides, &bound| 3 * sides + side(x, real(bound)));
                (taken.map_or(degree, |&arg| self.degrees[arg]), bounds)
            }
            _ if op.is_comparison() => (
                Degree::Flat,
                x.partial_cmp(&y).map_or(2, |order| order as i64) * 2 + i64::from(result.is_true()),
            ),
            Op::Not | Op::ToBool | Op::ToNpBool => (Degree::Flat, result.is_true().into()),
            Op::ToInt | Op::ToNpInt | Op::FloorDiv => step(result.real(), Degree::Flat),
            Op::Round if args.len() == 2 => step(result.real() * libm::pow(10.0, y), Degree::Flat),
            Op::Round => step(result.real(), Degree::Flat),
            Op::Mod => step(
                divmod(x, y).0,
                self.degrees[first].max(self.degrees[second]),
            ),
            Op::Math(function) | Op::Numpy(function) => match function {
                Function::Floor | Function::Ceil | Function::Trunc | Function::Rint => {
                    step(result.real(), Degree::Flat)
                }
                Function::Fmod => step(
                    (x / y).trunc(),
                    self.degrees[first].max(self.degrees[second]),
                ),
                Function::Sign => (Degree::Flat, result.real() as i64),
                Function::Fabs | Function::Copysign => (self.degrees[first], side(y, 0.0)),
                Function::Sin | Function::Cos | Function::Tan if degree != Degree::Flat => {
                    (degree, (x / FRAC_PI_2).floor() as i64)
                }
                Function::Log | Function::Log2 | Function::Log10 => (degree, side(x, 1.0)),
                _ => (degree, 0),
            },
            _ => (degree, 0),
        }
    }
}

fn finite_real(number: Number) -> Result<f64, Fault> {
    let value = number.real();
    if value.is_finite() {
        Ok(value)
    } else {
        Err(Fault::Raises)
    }
}

/// Which side of `y` holds `x`. Rounding noise counts as neither, or two equal curves would cross
/// everywhere.
fn side(x: f64, y: f64) -> i64 {
    if (x - y).abs() <= 1e-14 * x.abs().max(y.abs()) {
        0
    } else {
        (x - y).signum() as i64
    }
}

fn smooth_degree(
    op: Op,
    mut degrees: impl Iterator<Item = Degree> + Clone,
    exponent: f64,
) -> Degree {
    let highest = degrees.clone().max().unwrap_or(Degree::Flat);
    let first = degrees.next();
    let second = degrees.next();
    let keeps_degree = match op {
        Op::Add
        | Op::Sub
        | Op::Sum
        | Op::Neg
        | Op::Abs
        | Op::ToFloat
        | Op::ToNp64
        | Op::ToNumpy => true,
        Op::Mul => first.min(second) == Some(Degree::Flat),
        Op::Div => second == Some(Degree::Flat),
        Op::Pow | Op::NpPow | Op::Math(Function::Pow) => {
            second == Some(Degree::Flat) && exponent == 1.0
        }
        _ => false,
    };
    if keeps_degree || highest == Degree::Flat {
        highest
    } else {
        Degree::Curved
    }
}

/// Whether the formula is one straight line, with no break anywhere.
pub(super) fn is_straight(formula: &Formula) -> bool {
    let mut degrees = Vec::new();
    for node in formula.nodes() {
        let degree = match node {
            Node::Progress => Degree::Straight,
            Node::Constant(_) => Degree::Flat,
            Node::Interp(..) | Node::Apply(Op::Abs | Op::Undefined, _) => Degree::Curved,
            Node::Apply(op, args) => {
                let exponent = match args.last().map(|&last| &formula.nodes()[last]) {
                    Some(Node::Constant(number)) => number.real(),
                    _ => f64::NAN,
                };
                smooth_degree(*op, args.iter().map(|&arg| degrees[arg]), exponent)
            }
        };
        degrees.push(degree);
    }
    !degrees.contains(&Degree::Curved)
}
