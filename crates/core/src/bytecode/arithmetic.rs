//! Operations on numbers, held to the combinations of types for which a formula computes what
//! Python and numpy do.

use super::machine::Machine;
use super::stop::{Flow, Stop, refuse};
use super::types::Type;
use super::value::Value;
use super::versions::NumpyChange;
use crate::schedule::{Fault, Function, Number, Op};

impl Machine<'_, '_> {
    /// `op` on plain numbers.
    pub fn compute(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        let is_bitwise = matches!(
            op,
            Op::BitAnd | Op::BitOr | Op::BitXor | Op::ShiftLeft | Op::ShiftRight | Op::Invert
        );
        if is_bitwise && !self.are_all(args, Type::is_whole)? {
            return Err(Stop::Raises);
        }
        let is_of_numpy = matches!(
            op,
            Op::Numpy(_) | Op::NpMin | Op::NpMax | Op::NpClip | Op::NpPow
        );
        if !is_of_numpy && !self.possible_types_of_all(args)?.any(Type::is_numpy) {
            return self.apply(op, args);
        }
        let result = self.compute_in_numpy(op, args)?;
        if self.versions.has_int32 && self.possible_types(result)?.has(Type::NpInt) {
            self.require_int32(&[args, &[result]].concat())?;
        }
        Ok(result)
    }

    fn compute_in_numpy(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        match (op, args) {
            (Op::Numpy(_) | Op::NpPow, _) if self.are_all(args, Type::is_bool)? => refuse(NARROW),
            (Op::FloorDiv | Op::Mod | Op::ShiftLeft | Op::ShiftRight, _)
                if self.are_all(args, Type::is_bool)? =>
            {
                refuse(NARROW)
            }
            (Op::FloorDiv, &[_, divisor])
                if self.may_be_numpy_before_1_20()
                    && !self.are_all(args, Type::is_whole)?
                    && self.test(Op::Eq, divisor, Value::int(0))? =>
            {
                Err(Stop::Unmodelled(
                    "floor-divides by zero, which gives NaN before numpy 1.20 and infinity since"
                        .to_owned(),
                ))
            }
            (Op::Pow | Op::Round, &[x, ..]) if self.is_exactly(x, Type::NpBool)? => refuse(NARROW),
            (Op::Pow, _) if self.are_all(args, Type::is_bool)? => refuse(NARROW),
            (Op::Sub, _)
                if self.are_all(args, Type::is_bool)?
                    && self.types_of(args)?.contains(&Type::NpBool) =>
            {
                Err(Stop::Raises)
            }
            (Op::Numpy(Function::Floor | Function::Ceil | Function::Trunc), &[x])
                if self.are_all(args, Type::is_whole)?
                    && self.numpy_has(NumpyChange::RoundingKeepsIntegers) =>
            {
                self.apply(Op::ToNumpy, &[x])
            }
            (Op::Numpy(Function::Sign), _) if self.are_all(args, Type::is_whole)? => {
                let sign = self.apply(op, args)?;
                self.apply(Op::ToNpInt, &[sign])
            }
            (Op::Numpy(Function::Fmod), &[x, y]) if self.are_all(args, Type::is_whole)? => {
                self.integer_fmod(x, y)
            }
            (Op::NpMin | Op::NpMax | Op::NpClip, _)
                if self.possible_types_of_all(args)?.any(Type::is_bool) =>
            {
                let promoted = self.without_stray_booleans(args)?;
                self.apply(op, &promoted)
            }
            (Op::Math(Function::Trunc), &[x])
                if !matches!(
                    self.type_of(x)?,
                    Type::Bool | Type::Int | Type::Float | Type::Np64
                ) =>
            {
                refuse("calls `math.trunc` on a numpy type that not every version can truncate")
            }
            _ => self.apply(op, args),
        }
    }

    /// Whether each of `values` has a type that passes `test` on this path. It takes no path where
    /// the answer is plain.
    pub fn are_all(&mut self, values: &[Value], test: fn(Type) -> bool) -> Flow<bool> {
        for &value in values {
            if !self.possible_types(value)?.any(test) {
                return Ok(false);
            }
        }
        for &value in values {
            if !self.possible_types(value)?.all(test) && !test(self.type_of(value)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn is_exactly(&mut self, value: Value, wanted: Type) -> Flow<bool> {
        Ok(self.possible_types(value)?.has(wanted) && self.type_of(value)? == wanted)
    }

    /// The remainder that takes the sign of `x`.
    fn integer_fmod(&mut self, x: Value, y: Value) -> Flow<Value> {
        let x = self.apply(Op::ToNpInt, &[x])?;
        let y = self.apply(Op::ToNpInt, &[y])?;
        let sizes = [self.apply(Op::Abs, &[x])?, self.apply(Op::Abs, &[y])?];
        let remainder = self.apply(Op::Mod, &sizes)?;
        let sign = self.compute(Op::Numpy(Function::Sign), &[x])?;
        self.apply(Op::Mul, &[sign, remainder])
    }

    /// Beside an integer a boolean becomes one, even where it is the operand that is returned.
    fn without_stray_booleans(&mut self, args: &[Value]) -> Flow<Vec<Value>> {
        if self.are_all(args, Type::is_bool)? || !self.are_all(args, Type::is_whole)? {
            return Ok(args.to_vec());
        }
        args.iter()
            .map(|&arg| self.apply(Op::ToNpInt, &[arg]))
            .collect()
    }

    /// A formula has only int64, which gives what int32 does as long as nothing overflows.
    fn require_int32(&mut self, values: &[Value]) -> Flow<()> {
        for &value in values {
            let real = self.apply(Op::ToFloat, &[value])?;
            let size = self.apply(Op::Abs, &[real])?;
            if self.test(Op::Gt, size, Value::int(i32::MAX))? {
                return Err(Stop::Unmodelled(
                    "computes with int32 beyond its range, which cannot be followed".to_owned(),
                ));
            }
        }
        Ok(())
    }

    pub fn is_nan(&mut self, value: Value) -> Flow<bool> {
        if self.possible_types(value)?.all(Type::is_whole) {
            return Ok(false);
        }
        self.test(Op::Ne, value, value)
    }

    pub fn is_finite(&mut self, value: Value) -> Flow<bool> {
        let size = self.compute(Op::Math(Function::Fabs), &[value])?;
        self.test(Op::Lt, size, Value::float(f64::INFINITY))
    }

    /// `op` just as a formula computes it.
    fn apply(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        let constants: Option<Vec<Number>> = args.iter().map(|arg| arg.as_constant()).collect();
        let Some(numbers) = constants.filter(|_| op.takes(args.len())) else {
            return self.symbolic(op, args);
        };
        // Rounding to digits goes through text.
        self.charge(if op == Op::Round { 32 } else { args.len() / 4 })?;
        match op.apply(&numbers) {
            Ok(number) => Ok(Value::Number(number)),
            Err(Fault::Raises) => Err(Stop::Raises),
            Err(Fault::Complex | Fault::NpComplex) => self.symbolic(op, args),
            Err(Fault::Unknown) => refuse("computes with integers too large to follow"),
        }
    }

    fn symbolic(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        self.charge(4 + args.len())?;
        let terms: Vec<_> = args
            .iter()
            .map(|&arg| self.term(arg))
            .collect::<Flow<_>>()?;
        let term = self.paths.builder.apply(op, &terms)?;
        self.symbol(term)
    }
}

pub(super) const NARROW: &str =
    "computes with booleans that numpy makes int8 or float16, which cannot be followed";
