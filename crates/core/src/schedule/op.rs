//! The operations of a formula: their names, and which operands they evaluate.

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
    Add "add" 2,
    Sub "sub" 2,
    Mul "mul" 2,
    Div "div" 2,
    FloorDiv "floordiv" 2,
    Mod "mod" 2,
    Pow "power" 2,
    BitAnd "bitand" 2,
    BitOr "bitor" 2,
    BitXor "bitxor" 2,
    ShiftLeft "lshift" 2,
    ShiftRight "rshift" 2,
    Lt "lt" 2,
    Le "le" 2,
    Gt "gt" 2,
    Ge "ge" 2,
    Eq "eq" 2,
    Ne "ne" 2,
    Neg "neg" 1,
    Not "not" 1,
    Invert "invert" 1,
    Abs "abs" 1,
    Round "round" 1 | 2,
    Min "min" 2,
    Max "max" 2,
    Sum "sum" 2..=MOST_TERMS,
    ToBool "bool" 1,
    ToInt "int" 1,
    ToFloat "float" 1,
    ToNumpy "np.asarray" 1,
    ToNpBool "np.bool" 1,
    ToNpInt "np.int64" 1,
    ToNp64 "np.float64" 1,
    ToNp32 "np.float32" 1,
    ToNp32V1 "np.float32_v1" 1,
    NpMin "np.minimum" 2,
    NpMax "np.maximum" 2,
    NpClip "np.clip" 3,
    NpPow "np.power" 2,
    If "if" 3,
    And "and" 2,
    Or "or" 2,
    After "after" 2,
    Pick "pick" 2..,
    Undefined "undefined" 0,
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
                let name = match name.strip_prefix("arc") {
                    Some(rest) => format!("a{rest}"),
                    None => name.to_owned(),
                };
                match name.as_str() {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn arity(self) -> usize {
                match self { $(Self::$variant => [$(stringify!($arg)),+].len()),* }
            }

            pub(super) fn of(self, args: &[f64]) -> f64 {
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
    Sin "sin" (x) libm::sin(x),
    Cos "cos" (x) libm::cos(x),
    Tan "tan" (x) libm::tan(x),
    Asin "asin" (x) libm::asin(x),
    Acos "acos" (x) libm::acos(x),
    Atan "atan" (x) libm::atan(x),
    Sinh "sinh" (x) libm::sinh(x),
    Cosh "cosh" (x) libm::cosh(x),
    Tanh "tanh" (x) libm::tanh(x),
    Asinh "asinh" (x) libm::asinh(x),
    Acosh "acosh" (x) acosh(x),
    Atanh "atanh" (x) libm::atanh(x),
    Exp "exp" (x) libm::exp(x),
    Expm1 "expm1" (x) libm::expm1(x),
    Exp2 "exp2" (x) libm::exp2(x),
    Log "log" (x) libm::log(x),
    Log1p "log1p" (x) libm::log1p(x),
    Log2 "log2" (x) libm::log2(x),
    Log10 "log10" (x) libm::log10(x),
    Sqrt "sqrt" (x) x.sqrt(),
    Cbrt "cbrt" (x) libm::cbrt(x),
    Erf "erf" (x) libm::erf(x),
    Erfc "erfc" (x) libm::erfc(x),
    Gamma "gamma" (x) libm::tgamma(x),
    Floor "floor" (x) x.floor(),
    Ceil "ceil" (x) x.ceil(),
    Trunc "trunc" (x) x.trunc(),
    Rint "rint" (x) x.round_ties_even(),
    Sign "sign" (x) if x == 0.0 { 0.0 } else { x.signum() },
    Fabs "fabs" (x) x.abs(),
    Atan2 "atan2" (y, x) libm::atan2(y, x),
    Hypot "hypot" (x, y) libm::hypot(x, y),
    Fmod "fmod" (x, y) libm::fmod(x, y),
    Copysign "copysign" (x, y) x.copysign(y),
    Pow "pow" (x, y) libm::pow(x, y),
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

    /// For a lazy operation whose first operand is `first`: the position of the operand that is its
    /// result.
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
