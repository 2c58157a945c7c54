//! What each operation computes, by the rules of Python and of numpy.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::Number;
use super::Number::{Bool, Float, Int, NpBool, NpInt};
use super::{Computed, Fault, Function, Op};

impl Op {
    pub fn apply(self, args: &[Number]) -> Computed {
        match (self, args) {
            (Self::Math(function), _) => math(function, args),
            (Self::Sum, _) => sum(args),
            (Self::Numpy(function), &[x]) => Ok(x.to_numpy()?.with_real(function.of(&[x.real()]))),
            (Self::Numpy(function), &[x, y]) => {
                let (x, y) = numpy_pair(x, y)?.promoted(y);
                Ok(x.with_real(function.of(&[x.real(), y.real()])))
            }
            (_, &[first, ..]) if self.is_lazy() => Ok(args[self.chosen(Ok(first), args.len())?]),
            (_, &[x]) => self.unary(x),
            (_, &[x, y]) => self.binary(x, y),
            (Self::NpClip, &[x, low, high]) => {
                Self::NpMin.binary(Self::NpMax.binary(x.to_numpy()?, low)?, high)
            }
            _ => Err(Fault::Raises),
        }
    }

    fn unary(self, x: Number) -> Computed {
        Ok(match (self, x) {
            (Self::Neg, NpBool(_)) => return Err(Fault::Raises),
            (Self::Abs, NpBool(_)) => x,
            (Self::Invert, NpBool(value)) => NpBool(!value),
            (Self::Neg | Self::Abs, _) if x.integer().is_some() => {
                return x.arithmetic(
                    Self::Mul,
                    Int(if self == Self::Neg || x.real() < 0.0 {
                        -1
                    } else {
                        1
                    }),
                );
            }
            (Self::Neg, _) => x.with_real(-x.real()),
            (Self::Abs, _) => x.with_real(x.real().abs()),
            (Self::Invert, _) => return x.arithmetic(Self::BitXor, Int(-1)),
            (Self::Not, _) => Bool(!x.is_true()),
            (Self::Round, _) => Int(x
                .integer()
                .map_or_else(|| Float(x.real().round_ties_even()).truncated(), Ok)?),
            (Self::ToBool, _) => Bool(x.is_true()),
            (Self::ToInt, _) => Int(x.truncated()?),
            (Self::ToFloat, _) => Float(x.real()),
            (Self::ToNumpy, _) => x.to_numpy()?,
            (Self::ToNpBool, _) => NpBool(x.is_true()),
            (Self::ToNpInt, _) => Int(x.truncated()?).to_numpy()?,
            (Self::ToNp64, _) => Number::Np64(x.real()),
            (Self::ToNp32, _) => Number::Np32(x.real() as f32),
            (Self::ToNp32V1, _) => Number::Np32V1(x.real() as f32),
            _ => return Err(Fault::Raises),
        })
    }

    fn binary(self, x: Number, y: Number) -> Computed {
        match self {
            Self::Lt => self.comparison(x, y, &[Less]),
            Self::Le => self.comparison(x, y, &[Less, Equal]),
            Self::Gt => self.comparison(x, y, &[Greater]),
            Self::Ge => self.comparison(x, y, &[Greater, Equal]),
            Self::Eq | Self::Ne => self.comparison(x, y, &[Equal]),
            Self::Min => Ok(if y.compare(x) == Some(Less) { y } else { x }),
            Self::Max => Ok(if y.compare(x) == Some(Greater) { y } else { x }),
            Self::NpMin | Self::NpMax => {
                let x = numpy_pair(x, y)?;
                let (x, y) = if x.integer().and(y.integer()).is_some() {
                    (x, y)
                } else {
                    x.promoted(y)
                };
                let wanted = if self == Self::NpMin { Less } else { Greater };
                if y.real().is_nan() || y.compare(x) == Some(wanted) {
                    y
                } else {
                    x
                }
                .to_numpy()
            }
            Self::NpPow => numpy_pair(x, y)?.arithmetic(Self::Pow, y),
            Self::Round => x.rounded(y.integer().ok_or(Fault::Raises)?),
            _ => x.arithmetic(self, y),
        }
    }

    fn comparison(self, x: Number, y: Number, wanted: &[Ordering]) -> Computed {
        let holds = x.compare(y).is_some_and(|order| wanted.contains(&order)) != (self == Self::Ne);
        Ok(if x.is_numpy() || y.is_numpy() {
            NpBool(holds)
        } else {
            Bool(holds)
        })
    }
}

impl Number {
    /// One of the arithmetic or bitwise operators.
    pub fn arithmetic(self, op: Op, other: Self) -> Computed {
        let numpy = self.is_numpy() || other.is_numpy();
        if self.is_bool() && other.is_bool() {
            let a = self.is_true();
            let b = other.is_true();
            let boolean = if numpy { NpBool } else { Bool };
            match (op, numpy) {
                (Op::BitAnd, _) | (Op::Mul, true) => return Ok(boolean(a && b)),
                (Op::BitOr, _) | (Op::Add, true) => return Ok(boolean(a || b)),
                (Op::BitXor, _) => return Ok(boolean(a != b)),
                (Op::Sub, true) => return Err(Fault::Raises),
                _ => {}
            }
        }
        match self.integer().zip(other.integer()) {
            Some((_, b)) if op == Op::Pow && b < 0 && numpy => Err(Fault::Raises),
            Some((_, 0)) if numpy && matches!(op, Op::FloorDiv | Op::Mod) => Ok(NpInt(0)),
            Some((a, b)) if op != Op::Div && !(op == Op::Pow && b < 0) => {
                let result = Int(integer_arithmetic(op, a, b)?);
                if numpy { result.to_numpy() } else { Ok(result) }
            }
            _ => {
                let (a, b) = self.promoted(other);
                real_arithmetic(op, a.real(), b.real(), numpy).map(|value| a.with_real(value))
            }
        }
    }

    /// Python's `round(self, digits)`, or numpy's for its own types. Both round halves to even.
    pub fn rounded(self, digits: i128) -> Computed {
        let value = self.real();
        let power = libm::pow(10.0, digits.unsigned_abs().min(400) as f64);
        let same = |value: f64| self.with_real(value).real();
        let rounded = match digits {
            _ if !value.is_finite() => value,
            0.. if self.integer().is_some() => return self.arithmetic(Op::Add, Int(0)),
            0.. if self.is_numpy() => same(value * same(power)).round_ties_even() / same(power),
            0..=340 => format!("{value:.*}", digits as usize)
                .parse()
                .map_err(|_| Fault::Unknown)?,
            341.. => value,
            _ if value.abs() < 1e15 && power.is_finite() => {
                same(value / power).round_ties_even() * power
            }
            _ => return Err(Fault::Unknown),
        };
        match self {
            NpInt(_) => Ok(NpInt(rounded as i64)),
            _ if self.integer().is_some() => Ok(Int(rounded as i128)),
            _ => Ok(self.with_real(rounded)),
        }
    }
}

/// `x`, made a numpy scalar if that is needed for numpy's rules to apply to the pair.
fn numpy_pair(x: Number, y: Number) -> Computed {
    if y.is_numpy() { Ok(x) } else { x.to_numpy() }
}

/// As from Python 3.12 on, where floats carry their rounding error along.
fn sum(terms: &[Number]) -> Computed {
    let mut total = Int(0);
    let mut lost = 0.0;
    for &term in terms {
        let before = total.real();
        total = total.arithmetic(Op::Add, term)?;
        // Knuth's two-sum.
        let kept = total.real() - before;
        lost += (before - (total.real() - kept)) + (term.real() - kept);
    }
    Ok(if matches!(total, Float(_)) && lost.is_finite() {
        Float(total.real() + lost)
    } else {
        total
    })
}

fn math(function: Function, args: &[Number]) -> Computed {
    let x = args.first().ok_or(Fault::Raises)?;
    let y = args.last().ok_or(Fault::Raises)?;
    let reals = &[x.real(), y.real()][..args.len().min(2)];
    let value = function.of(reals);
    if matches!(function, Function::Floor | Function::Ceil | Function::Trunc) {
        return x
            .integer()
            .map_or_else(|| Float(value).truncated(), Ok)
            .map(Int);
    }
    let domain_error = value.is_nan() && !reals.iter().any(|real| real.is_nan());
    let overflow = value.is_infinite() && reals.iter().all(|real| real.is_finite());
    if domain_error || overflow {
        Err(Fault::Raises)
    } else {
        Ok(Float(value))
    }
}

fn integer_arithmetic(op: Op, a: i128, b: i128) -> Result<i128, Fault> {
    let result = match op {
        Op::FloorDiv | Op::Mod if b == 0 => return Err(Fault::Raises),
        Op::ShiftLeft | Op::ShiftRight if b < 0 => return Err(Fault::Raises),
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        Op::Mul => a.checked_mul(b),
        Op::Mod => modulo(a, b),
        Op::FloorDiv => modulo(a, b).and_then(|rest| a.checked_sub(rest)?.checked_div(b)),
        Op::Pow => u32::try_from(b).ok().and_then(|power| a.checked_pow(power)),
        Op::BitAnd => Some(a & b),
        Op::BitOr => Some(a | b),
        Op::BitXor => Some(a ^ b),
        Op::ShiftLeft => u32::try_from(b)
            .ok()
            .and_then(|bits| a.checked_mul(2i128.checked_pow(bits)?)),
        Op::ShiftRight => Some(a >> b.min(127)),
        _ => return Err(Fault::Raises),
    };
    result.ok_or(Fault::Unknown)
}

/// The remainder takes the divisor's sign.
fn modulo(a: i128, b: i128) -> Option<i128> {
    a.checked_rem(b).map(|rest| {
        if rest != 0 && (rest < 0) != (b < 0) {
            rest + b
        } else {
            rest
        }
    })
}

/// Where Python raises, numpy warns and gives infinity or NaN.
fn real_arithmetic(op: Op, a: f64, b: f64, numpy: bool) -> Result<f64, Fault> {
    Ok(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div | Op::FloorDiv | Op::Mod if b == 0.0 && !numpy => return Err(Fault::Raises),
        Op::Div => a / b,
        Op::FloorDiv if b == 0.0 => a / b,
        Op::FloorDiv => divmod(a, b).0,
        Op::Mod => divmod(a, b).1,
        Op::Pow => match libm::pow(a, b) {
            power if numpy || power.is_finite() || !a.is_finite() || !b.is_finite() => power,
            power if power.is_nan() => return Err(Fault::Complex),
            _ => return Err(Fault::Raises),
        },
        _ => return Err(Fault::Raises),
    })
}

/// The remainder is exact and takes the divisor's sign; the quotient is derived from it.
pub(super) fn divmod(a: f64, b: f64) -> (f64, f64) {
    let rest = libm::fmod(a, b);
    let quotient = ((a - rest) / b).round();
    match rest {
        0.0 => (quotient, 0f64.copysign(b)),
        _ if (rest < 0.0) != (b < 0.0) => (quotient - 1.0, rest + b),
        _ => (quotient, rest),
    }
}
