//! Python's and numpy's scalars, with their arithmetic.

use std::cmp::Ordering;

use Number::{Bool, Float, Int, Np32, Np32V1, Np64, NpBool, NpInt};

use super::Op;

/// A scalar whose type decides how it divides, rounds and overflows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
    NpBool(bool),
    NpInt(i64),
    Np64(f64),
    /// numpy 2's float32, which stays float32 beside a Python number.
    Np32(f32),
    /// numpy 1's float32, which becomes float64 beside a Python number.
    Np32V1(f32),
}

/// Why there is no number. A worse fault hides a milder one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    /// Python goes on with a complex number.
    Complex,
    /// With one of numpy's, which unlike Python's can be compared.
    NpComplex,
    /// Python goes on with something that we do not model, such as a 129-bit integer.
    Unknown,
    Raises,
}

pub(crate) type Computed = Result<Number, Fault>;

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Number {}

impl std::hash::Hash for Number {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Number {
    fn identity(&self) -> (std::mem::Discriminant<Self>, i128) {
        (
            std::mem::discriminant(self),
            self.integer()
                .unwrap_or_else(|| self.real().to_bits().into()),
        )
    }

    pub fn real(self) -> f64 {
        match self {
            Bool(value) | NpBool(value) => value.into(),
            Int(value) => i64::try_from(value).map_or_else(|_| value as f64, |small| small as f64),
            NpInt(value) => value as f64,
            Float(value) | Np64(value) => value,
            Np32(value) | Np32V1(value) => value.into(),
        }
    }

    pub fn integer(self) -> Option<i128> {
        match self {
            Bool(value) | NpBool(value) => Some(value.into()),
            Int(value) => Some(value),
            NpInt(value) => Some(value.into()),
            _ => None,
        }
    }

    pub fn is_true(self) -> bool {
        self.real() != 0.0
    }

    pub fn is_numpy(self) -> bool {
        !matches!(self, Bool(_) | Int(_) | Float(_))
    }

    pub fn is_single(self) -> bool {
        matches!(self, Np32(_) | Np32V1(_))
    }

    pub fn is_bool(self) -> bool {
        matches!(self, Bool(_) | NpBool(_))
    }

    pub fn to_numpy(self) -> Computed {
        Ok(match self {
            Bool(value) => NpBool(value),
            Int(value) => NpInt(value.try_into().map_err(|_| Fault::Unknown)?),
            Float(value) => Np64(value),
            other => other,
        })
    }

    /// `value` as the float type that `self` is or promotes to.
    pub fn with_real(self, value: f64) -> Self {
        match self {
            Bool(_) | Int(_) | Float(_) => Float(value),
            NpBool(_) | NpInt(_) | Np64(_) => Np64(value),
            Np32(_) => Np32(value as f32),
            Np32V1(_) => Np32V1(value as f32),
        }
    }

    /// Python's `int(self)`.
    pub fn truncated(self) -> Result<i128, Fault> {
        match (self.integer(), self.real()) {
            (Some(value), _) => Ok(value),
            (_, real) if !real.is_finite() => Err(Fault::Raises),
            (_, real) if real.abs() < 1e38 => Ok(real as i128),
            _ => Err(Fault::Unknown),
        }
    }

    /// Both operands as the float type in which they would be combined.
    pub fn promoted(self, other: Self) -> (Self, Self) {
        let kind = match (self, other) {
            (Np32(_), Bool(_) | Int(_) | Float(_))
            | (Np32(_) | Np32V1(_), Np32(_) | Np32V1(_) | NpBool(_) | Bool(_)) => self,
            (Bool(_) | Int(_) | Float(_), Np32(_)) | (NpBool(_) | Bool(_), Np32(_) | Np32V1(_)) => {
                other
            }
            _ if self.is_numpy() || other.is_numpy() => Np64(0.0),
            _ => Float(0.0),
        };
        (kind.with_real(self.real()), kind.with_real(other.real()))
    }

    pub fn compare(self, other: Self) -> Option<Ordering> {
        // Python compares an int with a float exactly, even where the float cannot hold it.
        let exactly = |int: i128, float: f64| {
            (int as f64)
                .partial_cmp(&float)
                .map(|order| order.then(int.cmp(&(float as i128))))
        };
        match (self, other, self.integer().zip(other.integer())) {
            (Float(a), Float(b), _) => a.partial_cmp(&b),
            (_, _, Some((a, b))) => Some(a.cmp(&b)),
            (Int(a), Float(b), _) => exactly(a, b),
            (Float(a), Int(b), _) => exactly(b, a).map(Ordering::reverse),
            _ => {
                let (a, b) = self.promoted(other);
                a.real().partial_cmp(&b.real())
            }
        }
    }

    /// One of the arithmetic or bitwise operators.
    pub fn arithmetic(self, op: Op, other: Self) -> Computed {
        let numpy = self.is_numpy() || other.is_numpy();
        if self.is_bool() && other.is_bool() {
            let (a, b, boolean) = (
                self.is_true(),
                other.is_true(),
                if numpy { NpBool } else { Bool },
            );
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
        let (value, power) = (
            self.real(),
            libm::pow(10.0, digits.unsigned_abs().min(400) as f64),
        );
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

fn integer_arithmetic(op: Op, a: i128, b: i128) -> Result<i128, Fault> {
    let modulo = || {
        a.checked_rem(b).map(|rest| {
            if rest != 0 && (rest < 0) != (b < 0) {
                rest + b
            } else {
                rest
            }
        })
    };
    let result = match op {
        Op::FloorDiv | Op::Mod if b == 0 => return Err(Fault::Raises),
        Op::ShiftLeft | Op::ShiftRight if b < 0 => return Err(Fault::Raises),
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        Op::Mul => a.checked_mul(b),
        Op::Mod => modulo(),
        Op::FloorDiv => modulo().and_then(|rest| a.checked_sub(rest)?.checked_div(b)),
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
