//! The operations of a formula: their names, and what they compute.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::Number::{self, Bool, Float, Int, NpBool};
use super::{Computed, Fault};

/// Of one `sum`.
pub(crate) const MOST_TERMS: usize = 32;

macro_rules! operations {
    ($($variant:ident $name:literal $arity:pat,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Op {
            $($variant,)*
            /// A function of Python's `math`, which raises outside its domain.
            Math(Function),
            /// A function of numpy, which gives NaN there.
            Numpy(Function),
        }

        impl Op {
            /// The name in a manifest, and in a printed formula unless it has a symbol.
            pub fn name(self) -> String {
                match self {
                    $(Self::$variant => $name.to_owned(),)*
                    Self::Math(function) => function.name().to_owned(),
                    Self::Numpy(function) => format!("np.{}", function.name()),
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => match name.strip_prefix("np.") {
                        Some(name) => Function::named(name).map(Self::Numpy),
                        None => Function::named(name).map(Self::Math),
                    },
                }
            }

            pub fn takes(self, count: usize) -> bool {
                match self {
                    $(Self::$variant => matches!(count, $arity),)*
                    Self::Math(function) | Self::Numpy(function) => count == function.arity(),
                }
            }
        }
    };
}

operations! {
    Add "add" 2, Sub "sub" 2, Mul "mul" 2, Div "div" 2, FloorDiv "floordiv" 2, Mod "mod" 2, Pow "power" 2,
    BitAnd "bitand" 2, BitOr "bitor" 2, BitXor "bitxor" 2, ShiftLeft "lshift" 2, ShiftRight "rshift" 2,
    Lt "lt" 2, Le "le" 2, Gt "gt" 2, Ge "ge" 2, Eq "eq" 2, Ne "ne" 2,
    Neg "neg" 1, Not "not" 1, Invert "invert" 1, Abs "abs" 1, Round "round" 1 | 2, Min "min" 2, Max "max" 2, Sum "sum" 2..=MOST_TERMS,
    ToBool "bool" 1, ToInt "int" 1, ToFloat "float" 1,
    ToNumpy "np.asarray" 1, ToNpBool "np.bool" 1, ToNpInt "np.int64" 1, ToNp64 "np.float64" 1,
    ToNp32 "np.float32" 1, ToNp32V1 "np.float32_v1" 1,
    NpMin "np.minimum" 2, NpMax "np.maximum" 2, NpClip "np.clip" 3, NpPow "np.power" 2,
    If "if" 3, And "and" 2, Or "or" 2, After "after" 2, Pick "pick" 2.., Undefined "undefined" 0,
}

macro_rules! functions {
    ($($variant:ident $name:literal ($($arg:ident),+) $body:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Function { $($variant),* }

        impl Function {
            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// Takes numpy's spellings (`arctan`) as well as those of `math`.
            pub fn named(name: &str) -> Option<Self> {
                match name.strip_prefix("arc").map_or_else(|| name.to_owned(), |rest| format!("a{rest}")).as_str() {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn arity(self) -> usize {
                match self { $(Self::$variant => [$(stringify!($arg)),+].len()),* }
            }

            fn of(self, args: &[f64]) -> f64 {
                match (self, args) {
                    $((Self::$variant, &[$($arg),+]) => $body,)*
                    _ => f64::NAN,
                }
            }
        }
    };
}

// libm rather than the system's library, so that every platform gives the same bits.
functions! {
    Sin "sin" (x) libm::sin(x), Cos "cos" (x) libm::cos(x), Tan "tan" (x) libm::tan(x),
    Asin "asin" (x) libm::asin(x), Acos "acos" (x) libm::acos(x), Atan "atan" (x) libm::atan(x),
    Sinh "sinh" (x) libm::sinh(x), Cosh "cosh" (x) libm::cosh(x), Tanh "tanh" (x) libm::tanh(x),
    Asinh "asinh" (x) libm::asinh(x), Acosh "acosh" (x) acosh(x), Atanh "atanh" (x) libm::atanh(x),
    Exp "exp" (x) libm::exp(x), Expm1 "expm1" (x) libm::expm1(x), Exp2 "exp2" (x) libm::exp2(x),
    Log "log" (x) libm::log(x), Log1p "log1p" (x) libm::log1p(x),
    Log2 "log2" (x) libm::log2(x), Log10 "log10" (x) libm::log10(x),
    Sqrt "sqrt" (x) x.sqrt(), Cbrt "cbrt" (x) libm::cbrt(x),
    Erf "erf" (x) libm::erf(x), Erfc "erfc" (x) libm::erfc(x), Gamma "gamma" (x) libm::tgamma(x),
    Floor "floor" (x) x.floor(), Ceil "ceil" (x) x.ceil(), Trunc "trunc" (x) x.trunc(),
    Rint "rint" (x) x.round_ties_even(), Sign "sign" (x) if x == 0.0 { 0.0 } else { x.signum() },
    Fabs "fabs" (x) x.abs(), Atan2 "atan2" (y, x) libm::atan2(y, x), Hypot "hypot" (x, y) libm::hypot(x, y),
    Fmod "fmod" (x, y) libm::fmod(x, y), Copysign "copysign" (x, y) x.copysign(y), Pow "pow" (x, y) libm::pow(x, y),
}

impl Op {
    /// Whether some operands are evaluated only on some paths.
    pub fn is_lazy(self) -> bool {
        matches!(
            self,
            Self::If | Self::And | Self::Or | Self::After | Self::Pick
        )
    }

    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Lt | Self::Le | Self::Gt | Self::Ge | Self::Eq | Self::Ne
        )
    }

    /// For a lazy operation whose first operand is `first`: the position of the operand that is its result.
    pub fn chosen(self, first: Computed, count: usize) -> Result<usize, Fault> {
        match (self, first) {
            (Self::After, Ok(_) | Err(Fault::Complex | Fault::NpComplex)) => Ok(1),
            (Self::Pick, Err(Fault::Complex)) => Err(Fault::Raises),
            (_, Err(fault)) => Err(fault.max(Fault::Unknown)),
            (Self::If, Ok(test)) => Ok(if test.is_true() { 1 } else { 2 }),
            (Self::Pick, Ok(index)) => {
                let position = index
                    .integer()
                    .and_then(|index| python_index(index, count - 1));
                position.map(|position| position + 1).ok_or(Fault::Raises)
            }
            (_, Ok(test)) => Ok(usize::from(test.is_true() == (self == Self::And))),
        }
    }

    /// The fault of this operation when its worst operand has `fault`.
    pub fn on_fault(self, fault: Fault) -> Fault {
        use Function::{Cos, Exp, Log, Log1p, Log10, Sin, Sqrt, Tanh};
        match self {
            _ if fault >= Fault::Unknown => fault,
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Pow | Self::Neg | Self::Sum => {
                fault
            }
            Self::NpMin | Self::NpMax | Self::NpClip | Self::NpPow | Self::ToNumpy => {
                Fault::NpComplex
            }
            Self::Numpy(Cos | Exp | Log | Log1p | Log10 | Sin | Sqrt | Tanh) => Fault::NpComplex,
            _ if fault == Fault::NpComplex => Fault::Unknown,
            Self::Lt | Self::Le | Self::Gt | Self::Ge | Self::Min | Self::Max => Fault::Raises,
            Self::ToInt
            | Self::ToFloat
            | Self::Round
            | Self::FloorDiv
            | Self::Mod
            | Self::Math(_) => Fault::Raises,
            _ => Fault::Unknown,
        }
    }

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
        let test = |wanted: &[_]| {
            let holds =
                x.compare(y).is_some_and(|order| wanted.contains(&order)) != (self == Self::Ne);
            Ok(if x.is_numpy() || y.is_numpy() {
                NpBool(holds)
            } else {
                Bool(holds)
            })
        };
        match self {
            Self::Lt => test(&[Less]),
            Self::Le => test(&[Less, Equal]),
            Self::Gt => test(&[Greater]),
            Self::Ge => test(&[Greater, Equal]),
            Self::Eq | Self::Ne => test(&[Equal]),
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
}

/// `x`, made a numpy scalar if that is needed for numpy's rules to apply to the pair.
fn numpy_pair(x: Number, y: Number) -> Computed {
    if y.is_numpy() { Ok(x) } else { x.to_numpy() }
}

/// As from Python 3.12 on, where floats carry their rounding error along.
fn sum(terms: &[Number]) -> Computed {
    let (mut total, mut lost) = (Int(0), 0.0);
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
    let (x, y) = (
        args.first().ok_or(Fault::Raises)?,
        args.last().ok_or(Fault::Raises)?,
    );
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

/// A position from an index that may count from the end.
pub(crate) fn python_index(index: i128, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 {
        index + len as i128
    } else {
        index
    })
    .ok()
    .filter(|&position| position < len)
}

/// libm's gives a number for some large negative arguments.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}
