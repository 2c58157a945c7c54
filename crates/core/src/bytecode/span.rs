//! Bounds on a term over a range of progress, which tell the executor which branches can be taken.
//!
//! Rounding is monotonic, so an operation's real results at the corners bound it exactly.

use std::collections::{HashMap, VecDeque};
use std::f64::consts::PI;

use crate::error::Result;
use crate::limits::Meter;
use crate::schedule::{Builder, Formula, Function, Node, Number, Op, Term, midpoint};

/// Closed ranges of progress, rising and disjoint.
pub(super) type Region = Vec<(f64, f64)>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Span {
    /// Always a finite number between these two.
    Between(Number, Number),
    /// Never a number.
    Fails,
    Unknown,
}

/// Where a condition may hold and where it may not. What cannot be told is in both.
#[derive(Default)]
pub(super) struct Split {
    pub holds: Region,
    pub fails: Region,
    /// Whether some progress is in neither, because the condition has no value there.
    pub has_gap: bool,
}

/// Enough to find several breaks to the last bit.
const MOST_PROBES: usize = 768;

pub(super) fn split(
    builder: &Builder,
    condition: Term,
    region: &Region,
    work: &Meter,
) -> Result<Split> {
    let formula = builder.finish(condition);
    let mut spans = Vec::new();
    let mut split = Split::default();
    let mut pending = VecDeque::from(region.clone());
    let mut probes = 0;
    while let Some((low, high)) = pending.pop_front() {
        probes += 1;
        match truth(probe(&formula, (low, high), &mut spans, work)?) {
            Err(()) => split.has_gap = true,
            Ok(Some(true)) => split.holds.push((low, high)),
            Ok(Some(false)) => split.fails.push((low, high)),
            Ok(None) if low < high && probes + pending.len() < MOST_PROBES => {
                let middle = midpoint(low, high).unwrap_or(low);
                pending.extend([(low, middle), (middle.next_up(), high)]);
            }
            Ok(None) => {
                split.holds.push((low, high));
                split.fails.push((low, high));
            }
        }
    }
    for region in [&mut split.holds, &mut split.fails] {
        region.sort_by(|a, b| a.0.total_cmp(&b.0));
        region.dedup_by(|next, last| {
            let touches = next.0 <= last.1.next_up();
            if touches {
                last.1 = next.1;
            }
            touches
        });
    }
    Ok(split)
}

fn probe(
    formula: &Formula,
    range: (f64, f64),
    spans: &mut Vec<Span>,
    work: &Meter,
) -> Result<Span> {
    work.charge(2 * formula.nodes().len() as u64)?;
    spans.clear();
    for node in formula.nodes() {
        spans.push(of_node(node, range, |term| spans[term]));
    }
    Ok(spans.last().copied().unwrap_or(Span::Unknown))
}

/// The spans of terms over the whole extent of one region.
pub(super) struct Spans<'a> {
    builder: &'a Builder,
    range: (f64, f64),
    known: HashMap<Term, Span>,
}

impl<'a> Spans<'a> {
    pub fn new(builder: &'a Builder, region: &Region) -> Self {
        let range = (
            region.first().map_or(0.0, |first| first.0),
            region.last().map_or(0.0, |last| last.1),
        );
        Self {
            builder,
            range,
            known: HashMap::new(),
        }
    }

    pub fn of(&mut self, term: Term, work: &Meter) -> Result<Span> {
        let mut pending = vec![term];
        while let Some(&next) = pending.last() {
            let node = &self.builder[next];
            let before = pending.len();
            work.charge(2 + node.operands().len() as u64)?;
            pending.extend(
                node.operands()
                    .iter()
                    .filter(|operand| !self.known.contains_key(operand)),
            );
            if pending.len() == before {
                self.known.insert(
                    next,
                    of_node(node, self.range, |operand| self.known[&operand]),
                );
                pending.pop();
            }
        }
        Ok(self.known[&term])
    }
}

/// `Err` if there is no value, and `None` if it could be either.
fn truth(span: Span) -> Result<Option<bool>, ()> {
    match span {
        Span::Fails => Err(()),
        Span::Between(low, high) if low.real() > 0.0 || high.real() < 0.0 => Ok(Some(true)),
        Span::Between(low, high) if !low.is_true() && !high.is_true() => Ok(Some(false)),
        _ => Ok(None),
    }
}

fn of_node(node: &Node, (low, high): (f64, f64), operand: impl Fn(Term) -> Span) -> Span {
    let bounds = |term: Term| {
        if let Span::Between(low, high) = operand(term) {
            Some([low, high])
        } else {
            None
        }
    };
    let span = match node {
        Node::Progress => Some(Span::Between(Number::Float(low), Number::Float(high))),
        Node::Constant(number) if number.real().is_nan() => None,
        Node::Constant(number) => Some(Span::Between(*number, *number)),
        _ if node
            .strict_operands()
            .iter()
            .any(|&term| matches!(operand(term), Span::Fails)) =>
        {
            Some(Span::Fails)
        }
        Node::Interp(x, table) => bounds(*x).and_then(|[low, high]| {
            let inner = table
                .values()
                .get(table.segment(low.real()).saturating_sub(1)..table.segment(high.real()))
                .filter(|inner| inner.len() < 64)?;
            let inner = if table.segment(low.real()) == table.segment(high.real()) {
                &[]
            } else {
                inner
            };
            hull(
                [low, high]
                    .map(|x| table.at(x.real()))
                    .iter()
                    .chain(inner)
                    .map(|&value| Some(Number::Np64(value))),
            )
            .map(widened)
        }),
        Node::Apply(Op::Pick, args) => bounds(args[0]).and_then(|ends| {
            let [first, last] = ends.map(|index| Op::Pick.chosen(Ok(index), args.len()).ok());
            let wraps = ends[0].real() < 0.0 && ends[1].real() >= 0.0;
            let items =
                Some(args.get(first?..=last?)?).filter(|items| !wraps && items.len() < 64)?;
            hull(
                items
                    .iter()
                    .flat_map(|&item| bounds(item).map_or([None; 2], |ends| ends.map(Some))),
            )
        }),
        Node::Apply(Op::Sum, args) => {
            let total = |end: usize| {
                Op::Sum
                    .apply(
                        &args
                            .iter()
                            .map(|&arg| Some(bounds(arg)?[end]))
                            .collect::<Option<Vec<_>>>()?,
                    )
                    .ok()
            };
            hull([0, 1].map(total)).map(widened)
        }
        Node::Apply(op @ (Op::Eq | Op::Ne), args) if args[0] == args[1] => bounds(args[0])
            .filter(|ends| ends[0].real().is_finite())
            .and_then(|[x, _]| hull([op.apply(&[x, x]).ok()])),
        Node::Apply(op, args) => match args[..] {
            [x] => bounds(x).and_then(|x| unary(*op, x)),
            [x, y] => bounds(x)
                .zip(bounds(y))
                .and_then(|(x, y)| binary(*op, x, y)),
            [x, low, high] if *op == Op::NpClip => bounds(x)
                .zip(bounds(low).zip(bounds(high)))
                .and_then(|(x, (low, high))| {
                    hull([0, 1].map(|end| op.apply(&[x[end], low[end], high[end]]).ok()))
                }),
            _ => None,
        },
    };
    span.unwrap_or(Span::Unknown)
}

fn hull(numbers: impl IntoIterator<Item = Option<Number>>) -> Option<Span> {
    let mut numbers = numbers
        .into_iter()
        .map(|number| number.filter(|number| number.real().is_finite()));
    let first = numbers.next()??;
    let (low, high) = numbers.try_fold((first, first), |(low, high), next| {
        // A corner of another precision would round the next operation differently.
        let next = next.filter(|next| next.is_single() == first.is_single())?;
        Some((
            if next.real() < low.real() { next } else { low },
            if next.real() > high.real() {
                next
            } else {
                high
            },
        ))
    })?;
    Some(Span::Between(low, high))
}

/// Allows for a library function that is monotonic only to within its last digit.
fn widened(span: Span) -> Span {
    let Span::Between(low, high) = span else {
        return span;
    };
    Span::Between(moved(low, -1.0), moved(high, 1.0))
}

fn moved(number: Number, direction: f64) -> Number {
    match number.integer() {
        Some(_) => number,
        None => {
            let margin = if number.is_single() { 3e-7 } else { 5e-16 };
            number.with_real(number.real() + direction * number.real().abs() * margin)
        }
    }
}

const EITHER: Span = Span::Between(Number::Bool(false), Number::Bool(true));

fn unary(op: Op, [low, high]: [Number; 2]) -> Option<Span> {
    let corners = || hull([low, high].map(|x| op.apply(&[x]).ok()));
    let with = |inner: f64| hull([low, high, low.with_real(inner)].map(|x| op.apply(&[x]).ok()));
    let from = low.real();
    let to = high.real();
    let straddles = from < 0.0 && to > 0.0;
    match op {
        _ if low == high => op.apply(&[low]).map_or(Some(Span::Fails), |_| corners()),
        Op::Abs | Op::Math(Function::Fabs) | Op::Numpy(Function::Fabs) if straddles => with(0.0),
        Op::Not | Op::ToBool | Op::ToNpBool if straddles => Some(EITHER),
        Op::Math(Function::Sqrt | Function::Log | Function::Log2 | Function::Log10) if to < 0.0 => {
            Some(Span::Fails)
        }
        Op::Math(function) | Op::Numpy(function) => match function {
            Function::Floor
            | Function::Ceil
            | Function::Trunc
            | Function::Rint
            | Function::Sign
            | Function::Fabs
            | Function::Sqrt => corners(),
            Function::Tan | Function::Gamma => None,
            Function::Cosh if straddles => with(0.0).map(widened),
            Function::Sin | Function::Cos => {
                let Span::Between(least, most) = widened(corners()?) else {
                    return None;
                };
                let crest = if function == Function::Sin { 0.5 } else { 0.0 };
                let margin = 1e-9 * (1.0 + from.abs().max(to.abs()));
                let turn = |x: f64, phase: f64| ((x / PI - phase) / 2.0).floor();
                let reaches = |phase: f64| turn(from - margin, phase) != turn(to + margin, phase);
                let least = least.with_real(if reaches(crest + 1.0) {
                    -1.0
                } else {
                    least.real().max(-1.0)
                });
                Some(Span::Between(
                    least,
                    most.with_real(if reaches(crest) {
                        1.0
                    } else {
                        most.real().min(1.0)
                    }),
                ))
            }
            _ => corners().map(widened),
        },
        _ => corners(),
    }
}

fn binary(op: Op, x: [Number; 2], y: [Number; 2]) -> Option<Span> {
    let over =
        |op: Op, xs: &[Number]| hull(xs.iter().flat_map(|&x| y.map(|y| op.apply(&[x, y]).ok())));
    let corners = || over(op, &x);
    let [from, to] = x.map(Number::real);
    let fixed = if y[0] == y[1] {
        Some(y[0].real())
    } else {
        None
    };
    let avoids_zero = y[0].real() > 0.0 || y[1].real() < 0.0;
    match op {
        // Bounds do not keep the sign of a zero, or show a float between two equal integers.
        Op::Math(Function::Copysign | Function::Atan2)
        | Op::Numpy(Function::Copysign | Function::Atan2)
            if x.iter().chain(&y).any(|end| !end.is_true()) =>
        {
            None
        }
        Op::Pow | Op::NpPow
            if x[0].integer().and(y[0].integer()).is_some() && op.apply(&[x[0], y[0]]).is_err() =>
        {
            None
        }
        _ if x[0] == x[1] && fixed.is_some() => op
            .apply(&[x[0], y[0]])
            .map_or(Some(Span::Fails), |_| corners()),
        Op::Add
        | Op::Sub
        | Op::Mul
        | Op::Min
        | Op::Max
        | Op::NpMin
        | Op::NpMax
        | Op::Lt
        | Op::Le
        | Op::Gt
        | Op::Ge => corners(),
        Op::ShiftLeft | Op::ShiftRight => corners(),
        Op::Eq | Op::Ne if x[1].compare(y[0])?.is_lt() || x[0].compare(y[1])?.is_gt() => corners(),
        Op::Eq | Op::Ne => Some(EITHER),
        Op::BitAnd | Op::BitOr if x.iter().chain(&y).all(|number| number.is_bool()) => corners(),
        Op::Div | Op::FloorDiv if avoids_zero => corners(),
        Op::Round if fixed.is_some() => corners(),
        Op::Mod if avoids_zero => match (over(Op::FloorDiv, &x)?, corners()?) {
            (Span::Between(first, last), within_one_turn)
                if first == last && fixed.is_some() && first.real().abs() < 1e15 =>
            {
                Some(within_one_turn)
            }
            (_, Span::Between(kind, _)) => {
                let typed = |bound: Number| {
                    if kind.integer().is_some() {
                        bound
                            .arithmetic(Op::Add, kind.arithmetic(Op::Mul, Number::Int(0)).ok()?)
                            .ok()
                    } else {
                        Some(kind.with_real(bound.real()))
                    }
                };
                hull([Number::Int(0), y[0], y[1]].map(typed))
            }
            _ => None,
        },
        Op::Pow | Op::NpPow | Op::Math(Function::Pow) => match fixed {
            _ if from > 0.0 || (from == 0.0 && y[0].real() > 0.0) => corners().map(widened),
            Some(power) if power.fract() == 0.0 && to < 0.0 => corners().map(widened),
            Some(power) if power.fract() == 0.0 && power >= 0.0 => over(
                op,
                &[x[0], x[1], x[0].arithmetic(Op::Mul, Number::Int(0)).ok()?],
            )
            .map(widened),
            Some(_) if to < 0.0 && op.apply(&[x[1], y[0]]).is_err() => Some(Span::Fails),
            _ => None,
        },
        _ => None,
    }
}
