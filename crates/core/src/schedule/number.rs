//! Python's and numpy's scalars, with their arithmetic.

use std::cmp::Ordering;

use Number::{Bool, Float, Int, Np32, Np32V1, Np64, NpBool, NpInt};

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
        match (self, other, self.integer().zip(other.integer())) {
            (Float(a), Float(b), _) => a.partial_cmp(&b),
            (_, _, Some((a, b))) => Some(a.cmp(&b)),
            (Int(a), Float(b), _) => compare_exactly(a, b),
            (Float(a), Int(b), _) => compare_exactly(b, a).map(Ordering::reverse),
            _ => {
                let (a, b) = self.promoted(other);
                a.real().partial_cmp(&b.real())
            }
        }
    }
}

fn compare_exactly(int: i128, float: f64) -> Option<Ordering> {
    (int as f64)
        .partial_cmp(&float)
        .map(|order| order.then(int.cmp(&(float as i128))))
}
