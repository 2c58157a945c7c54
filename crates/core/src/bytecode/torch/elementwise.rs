//! Arithmetic, comparisons, casts and activations.

use std::collections::BTreeMap;
use std::f64::consts::{LN_2, LN_10};

use ckpt_nn::layers::ACTIVATIONS;

use super::recorder::Origin;
use super::table::Call;
use super::tensor::{Element, Tensor};
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::{Object, Value};
use crate::recovered::{Binary, Number, Op, Unary};

/// The dtype of a result, as torch promotes: a number without axes counts only by its kind.
fn promoted(a: &Tensor, b: &Tensor) -> Element {
    let kind = |x: &Tensor| (x.element.is_float(), x.element > Element::Bool);
    match (a.rank(), b.rank()) {
        (0, 1..) if kind(a) <= kind(b) => b.element,
        (1.., 0) if kind(b) <= kind(a) => a.element,
        _ => a.element.max(b.element),
    }
}

impl Machine<'_, '_> {
    /// A tensor, an array or a number.
    pub(super) fn operand_tensor(&mut self, value: Value) -> Flow<Tensor> {
        let is_data =
            value.is_number() || matches!(self.object(value).as_deref(), Some(Object::Array(_)));
        if is_data {
            self.tensor_of_data(value)
        } else {
            self.tensor(value)
        }
    }

    pub(super) fn map(&mut self, function: Unary, x: &Tensor) -> Flow<Tensor> {
        self.step_on(Op::Unary(function), x, &[])
    }

    pub(super) fn combine(&mut self, function: Binary, a: &Tensor, b: &Tensor) -> Flow<Tensor> {
        let element = match function {
            Binary::Less | Binary::Equal => Element::Bool,
            Binary::Div => promoted(a, b).max(Element::Float),
            _ => promoted(a, b),
        };
        let function = if (function, element) == (Binary::Add, Element::Bool) {
            Binary::Max
        } else {
            function
        };
        let result = self.broadcast_step(Op::Binary(function), &[a, b], 0, element)?;
        if element == Element::Byte && !matches!(function, Binary::Max | Binary::Min) {
            return self.unknown(&result, "may overflow a narrow integer");
        }
        Ok(result)
    }

    pub(super) fn with_number(
        &mut self,
        function: Binary,
        x: &Tensor,
        number: f64,
    ) -> Flow<Tensor> {
        let number = self.scalar(number)?;
        self.combine(function, x, &number)
    }

    pub(super) fn number_with(
        &mut self,
        function: Binary,
        number: f64,
        x: &Tensor,
    ) -> Flow<Tensor> {
        let number = self.scalar(number)?;
        self.combine(function, &number, x)
    }

    pub(super) fn clamp(&mut self, x: &Tensor, low: f64, high: f64) -> Flow<Tensor> {
        self.step_on(Op::Clamp([low.min(high).into(), high.into()]), x, &[])
    }

    pub(super) fn choose(&mut self, condition: &Tensor, a: &Tensor, b: &Tensor) -> Flow<Tensor> {
        self.broadcast_step(Op::Where, &[condition, a, b], 0, promoted(a, b))
    }

    pub(super) fn logical_not(&mut self, x: &Tensor) -> Flow<Tensor> {
        self.with_number(Binary::Equal, x, 0.0)
    }

    pub(super) fn cast_tensor(&mut self, x: &Tensor, element: Element) -> Flow<Tensor> {
        Ok(match element {
            Element::Double if x.element < element && *self.origin(x) == Origin::Variable => {
                self.unknown(x, "computes in float64")?
            }
            _ if element >= x.element || element.is_float() => x.clone(),
            Element::Bool => {
                let is_zero = self.logical_not(x)?;
                self.logical_not(&is_zero)?
            }
            Element::Byte => self.unknown(x, "may overflow a narrow integer")?,
            _ => self.truncated(x)?,
        }
        .typed(element))
    }

    fn truncated(&mut self, x: &Tensor) -> Flow<Tensor> {
        let magnitude = self.map(Unary::Abs, x)?;
        let whole = self.map(Unary::Floor, &magnitude)?;
        let sign = self.map(Unary::Sign, x)?;
        self.combine(Binary::Mul, &sign, &whole)
    }

    /// A function of one tensor, by its name in torch.
    pub(super) fn function_of(&mut self, name: &str, x: &Tensor) -> Flow<Option<Tensor>> {
        let real = &x.clone().typed(x.element.max(Element::Float));
        let result = match name {
            "neg" | "negative" if x.element == Element::Byte => {
                self.unknown(x, "may overflow a narrow integer")
            }
            "neg" | "negative" => self.map(Unary::Neg, x),
            "abs" | "absolute" => self.map(Unary::Abs, x),
            "sign" => self.map(Unary::Sign, x),
            "floor" => self.map(Unary::Floor, x),
            "round" => self.map(Unary::Round, x),
            "trunc" => self.truncated(x),
            "sqrt" => self.map(Unary::Sqrt, real),
            "exp" => self.map(Unary::Exp, real),
            "log" => self.map(Unary::Log, real),
            "sin" => self.map(Unary::Sin, real),
            "cos" => self.map(Unary::Cos, real),
            "atan" | "arctan" => self.map(Unary::Atan, real),
            "erf" => self.map(Unary::Erf, real),
            "square" => self.combine(Binary::Mul, x, x),
            "reciprocal" => self.number_with(Binary::Div, 1.0, x),
            "logical_not" => self.logical_not(x),
            _ => {
                return self.composite_of(name, real).map(|result| {
                    result.map(|y| {
                        if name == "ceil" {
                            y.typed(x.element)
                        } else {
                            y
                        }
                    })
                });
            }
        };
        result.map(Some)
    }

    fn composite_of(&mut self, name: &str, x: &Tensor) -> Flow<Option<Tensor>> {
        let result = match name {
            "ceil" => {
                let negated = self.map(Unary::Neg, x)?;
                let whole = self.map(Unary::Floor, &negated)?;
                self.map(Unary::Neg, &whole)
            }
            "rsqrt" => {
                let root = self.map(Unary::Sqrt, x)?;
                self.number_with(Binary::Div, 1.0, &root)
            }
            "expm1" => {
                let power = self.map(Unary::Exp, x)?;
                let plain = self.with_number(Binary::Sub, &power, 1.0)?;
                self.near_zero(x, [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0], &plain)
            }
            "log1p" => {
                let sum = self.with_number(Binary::Add, x, 1.0)?;
                let plain = self.map(Unary::Log, &sum)?;
                self.near_zero(x, [-1.0 / 2.0, 1.0 / 3.0, -1.0 / 4.0], &plain)
            }
            "log2" | "log10" => {
                let natural = self.map(Unary::Log, x)?;
                self.with_number(
                    Binary::Div,
                    &natural,
                    if name == "log2" { LN_2 } else { LN_10 },
                )
            }
            "tan" => {
                let (sine, cosine) = (self.map(Unary::Sin, x)?, self.map(Unary::Cos, x)?);
                self.combine(Binary::Div, &sine, &cosine)
            }
            "sinh" | "cosh" => {
                let negated = self.map(Unary::Neg, x)?;
                let (rising, falling) = (self.map(Unary::Exp, x)?, self.map(Unary::Exp, &negated)?);
                let twice = self.combine(
                    if name == "sinh" {
                        Binary::Sub
                    } else {
                        Binary::Add
                    },
                    &rising,
                    &falling,
                )?;
                let plain = self.with_number(Binary::Mul, &twice, 0.5)?;
                if name == "sinh" {
                    self.near_zero(x, [0.0, 1.0 / 6.0, 0.0], &plain)
                } else {
                    Ok(plain)
                }
            }
            "isnan" => return self.operation_on("ne", x, x),
            "isinf" | "isfinite" => {
                let magnitude = self.map(Unary::Abs, x)?;
                let test = if name == "isinf" {
                    Binary::Equal
                } else {
                    Binary::Less
                };
                self.with_number(test, &magnitude, f64::INFINITY)
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }

    /// `plain` cancels for a small `x`, so there a Taylor series takes its place. It is `x`, and then `terms` times the next powers.
    fn near_zero(&mut self, x: &Tensor, terms: [f64; 3], plain: &Tensor) -> Flow<Tensor> {
        const SMALL: f64 = 0.03;
        let small = self.clamp(x, -SMALL, SMALL)?;
        let mut series = self.with_number(Binary::Mul, &small, terms[2])?;
        for term in [terms[1], terms[0], 1.0] {
            series = self.with_number(Binary::Add, &series, term)?;
            series = self.combine(Binary::Mul, &series, &small)?;
        }
        let magnitude = self.map(Unary::Abs, x)?;
        let is_small = self.with_number(Binary::Less, &magnitude, SMALL)?;
        self.choose(&is_small, &series, plain)
    }

    /// A function of two tensors, by its name in torch.
    pub(super) fn operation_on(
        &mut self,
        name: &str,
        a: &Tensor,
        b: &Tensor,
    ) -> Flow<Option<Tensor>> {
        let result = match name {
            "add" => self.combine(Binary::Add, a, b),
            "sub" | "subtract" => self.combine(Binary::Sub, a, b),
            "mul" | "multiply" => self.combine(Binary::Mul, a, b),
            "div" | "divide" | "true_divide" => self.combine(Binary::Div, a, b),
            "pow" => self.combine(Binary::Pow, a, b),
            "maximum" | "max" => self.combine(Binary::Max, a, b),
            "minimum" | "min" => self.combine(Binary::Min, a, b),
            "lt" | "less" => self.combine(Binary::Less, a, b),
            "gt" | "greater" => self.combine(Binary::Less, b, a),
            "eq" => self.combine(Binary::Equal, a, b),
            "ne" => self
                .combine(Binary::Equal, a, b)
                .and_then(|same| self.logical_not(&same)),
            "le" | "ge" => {
                let (low, high) = if name == "le" { (a, b) } else { (b, a) };
                let (below, same) = (
                    self.combine(Binary::Less, low, high)?,
                    self.combine(Binary::Equal, a, b)?,
                );
                self.combine(Binary::Max, &below, &same)
            }
            "logical_and" | "logical_or" | "logical_xor" => {
                let (a, b) = (
                    self.cast_tensor(a, Element::Bool)?,
                    self.cast_tensor(b, Element::Bool)?,
                );
                let name = match name {
                    "logical_and" => "min",
                    "logical_or" => "max",
                    _ => "ne",
                };
                return self.operation_on(name, &a, &b);
            }
            "floor_divide" | "remainder" => self.floored(a, b, name == "remainder"),
            "matmul" | "mm" | "bmm" => self.matmul(a, b),
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn floored(&mut self, a: &Tensor, b: &Tensor, wants_remainder: bool) -> Flow<Tensor> {
        // With a fraction, the rounded quotient can be whole where torch's is just below that.
        let is_whole = !b.element.is_float()
            || *self.origin(b) == Origin::Constant
                && self.values(b)?.iter().all(|number| number.fract() == 0.0);
        if !is_whole {
            return self.misuse("divides by a fraction and rounds down");
        }
        let quotient = self.combine(Binary::Div, a, b)?;
        let mut result = self.map(Unary::Floor, &quotient)?;
        if wants_remainder {
            let multiple = self.combine(Binary::Mul, &result, b)?;
            result = self.combine(Binary::Sub, a, &multiple)?;
        }
        Ok(result.typed(promoted(a, b)))
    }

    /// The functions of the table that work element by element.
    pub(super) fn call_elementwise(&mut self, call: &Call) -> Flow<Option<Tensor>> {
        let x = &self.operand_tensor(call["input"])?;
        let result = match call.name {
            "clamp" | "clip" | "clamp_min" | "clamp_max" => {
                self.bounded(x, call.given("min"), call.given("max"))
            }
            "where" => {
                let (condition, other) = (
                    self.tensor(call["condition"])?,
                    self.operand_tensor(call["other"])?,
                );
                self.choose(&condition, x, &other)
            }
            "masked_fill" => {
                let mask = self.tensor(call["mask"])?;
                self.masked_fill(x, &mask, call["value"])
            }
            "nan_to_num" => self.without_nan(x, call),
            "fill" => self
                .real(call["value"])
                .and_then(|value| self.full_like(x, value)),
            "zero" => self.full_like(x, 0.0),
            "copy" => self
                .tensor(call["other"])
                .and_then(|other| self.expand(&other, &x.shape())),
            "tril" | "triu" => self.triangle(x, call),
            "prelu" => {
                let slope = self.tensor(call["weight"])?;
                let slope = if slope.count() > 1 {
                    self.per_channel(&slope, x)?
                } else {
                    slope
                };
                let (is_positive, scaled) = (
                    self.number_with(Binary::Less, 0.0, x)?,
                    self.combine(Binary::Mul, x, &slope)?,
                );
                self.choose(&is_positive, x, &scaled)
            }
            name => {
                let second = ["other", "exponent", "mat2"]
                    .into_iter()
                    .find_map(|name| call.given(name));
                return match (second, self.function_of(name, x)?) {
                    (_, Some(result)) => Ok(Some(result)),
                    (Some(other), _) => self.call_binary(x, other, call),
                    _ => self.activation(x, call),
                };
            }
        };
        result.map(Some)
    }

    fn call_binary(&mut self, x: &Tensor, other: Value, call: &Call) -> Flow<Option<Tensor>> {
        let mut other = self.operand_tensor(other)?;
        if let Some(alpha) = call.given("alpha").filter(|&alpha| alpha != Value::int(1)) {
            let alpha = self.operand_tensor(alpha)?;
            other = self.combine(Binary::Mul, &other, &alpha)?;
        }
        let name = match call.given("rounding_mode").map(|mode| self.text(mode)) {
            None => call.name,
            Some(mode) if mode.as_deref() == Some("floor") => "floor_divide",
            Some(_) => return self.misuse("has a `rounding_mode` that cannot be followed"),
        };
        self.operation_on(name, x, &other)
    }

    pub(super) fn full_like(&mut self, x: &Tensor, value: f64) -> Flow<Tensor> {
        // Without a batch it is a constant, whatever `x` is.
        if x.batch.is_none() {
            let value = self.scalar(value)?.typed(x.element);
            return self.expand(&value, &x.shape());
        }
        self.step_on(Op::FullLike(value.into()), x, &[])
    }

    pub(super) fn masked_fill(&mut self, x: &Tensor, mask: &Tensor, value: Value) -> Flow<Tensor> {
        let value = self.operand_tensor(value)?;
        if value.rank() > 0 {
            return self.misuse("fills a mask with several values");
        }
        let value = self.cast_tensor(&value, x.element)?;
        self.choose(mask, &value, x)
    }

    fn bounded(&mut self, x: &Tensor, low: Option<Value>, high: Option<Value>) -> Flow<Tensor> {
        let mut result = x.clone();
        let mut numbers = [f64::NEG_INFINITY, f64::INFINITY];
        let are_numbers = [low, high].into_iter().flatten().all(Value::is_number);
        for (side, bound) in [low, high].into_iter().enumerate() {
            let Some(value) = bound else { continue };
            let bound = self.operand_tensor(value)?;
            if are_numbers {
                numbers[side] = self.real(value)?;
                result.element = promoted(&result, &bound);
                continue;
            }
            // At the bound itself the gradient goes to the input, where `maximum` would share it.
            let (a, b) = if side == 0 {
                (&result, &bound)
            } else {
                (&bound, &result)
            };
            let is_outside = self.combine(Binary::Less, a, b)?;
            result = self.choose(&is_outside, &bound, &result)?;
        }
        if are_numbers {
            self.clamp(&result, numbers[0], numbers[1])
        } else {
            Ok(result)
        }
    }

    fn without_nan(&mut self, x: &Tensor, call: &Call) -> Flow<Tensor> {
        let largest = f64::from(f32::MAX);
        let mut replacement = |name, default| {
            let number = call
                .given(name)
                .map_or(Ok(default), |value| self.real(value))?;
            self.scalar(number)
        };
        let [nan, above, below] = [
            replacement("nan", 0.0)?,
            replacement("posinf", largest)?,
            replacement("neginf", -largest)?,
        ];
        let is_number = self.combine(Binary::Equal, x, x)?;
        let mut result = self.choose(&is_number, x, &nan)?;
        for (infinity, replacement) in [(f64::INFINITY, above), (f64::NEG_INFINITY, below)] {
            let is_infinite = self.with_number(Binary::Equal, x, infinity)?;
            result = self.choose(&is_infinite, &replacement, &result)?;
        }
        Ok(result.typed(x.element))
    }

    /// Whether each column is at most `diagonal` past its row.
    pub(super) fn lower_triangle(
        &mut self,
        [rows, columns]: [usize; 2],
        diagonal: i64,
    ) -> Flow<Tensor> {
        let is_lower = |at: usize| (at % columns) as i64 - (at / columns) as i64 <= diagonal;
        self.tabulated(&[rows, columns], Element::Bool, |at| is_lower(at).into())
    }

    fn triangle(&mut self, x: &Tensor, call: &Call) -> Flow<Tensor> {
        self.require_free_axes(x, 2)?;
        let diagonal = self.whole(call["diagonal"])? - i64::from(call.name == "triu");
        let is_lower =
            self.lower_triangle([x.sizes[x.rank() - 2], x.sizes[x.rank() - 1]], diagonal)?;
        let zero = self.scalar(0.0)?.typed(x.element);
        let (lower, upper) = if call.name == "tril" {
            (x, &zero)
        } else {
            (&zero, x)
        };
        self.choose(&is_lower, lower, upper)
    }

    /// A vector with a number for each channel, so that it broadcasts along the second axis of `x`.
    pub(super) fn per_channel(&mut self, vector: &Tensor, x: &Tensor) -> Flow<Tensor> {
        let sizes = [vec![vector.count()], vec![1; x.rank().saturating_sub(2)]].concat();
        self.require_free_axes(vector, vector.rank())?;
        self.reshaped(vector, sizes, None)
    }

    pub(super) fn activate(&mut self, class: &str, x: &Tensor) -> Flow<Tensor> {
        self.step_on(
            Op::Activation {
                function: class.to_owned(),
                arguments: BTreeMap::new(),
            },
            x,
            &[],
        )
    }

    /// The function of an activation has the name of its class, in other letters.
    fn activation(&mut self, x: &Tensor, call: &Call) -> Flow<Option<Tensor>> {
        let mut name = call.name.replace('_', "");
        if self.text(call["approximate"]).as_deref() == Some("tanh") {
            name += "tanh";
        }
        let mut classes = ACTIVATIONS.iter().filter(|_| call["dim"] == Value::Null);
        let Some((class, parameters)) =
            classes.find(|(class, _)| class.eq_ignore_ascii_case(&name))
        else {
            return Ok(None);
        };
        let mut arguments = BTreeMap::new();
        for &(name, default) in *parameters {
            let value = self.real(call[name])?;
            if value != default {
                arguments.insert(name.to_owned(), Number::from(value));
            }
        }
        let element = if *class == "ReLU" {
            x.element
        } else {
            x.element.max(Element::Float)
        };
        let result = self.step_on(
            Op::Activation {
                function: (*class).to_owned(),
                arguments,
            },
            x,
            &[],
        )?;
        Ok(Some(result.typed(element)))
    }
}
