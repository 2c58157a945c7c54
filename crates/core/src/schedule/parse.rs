//! Reads the formula language: a small part of Python's expression syntax, in `p`.

use std::collections::HashMap;
use std::f64::consts;
use std::str::FromStr;
use std::sync::Arc;

use super::print::{INFIX, binds};
use super::{Builder, Function, Number, Op, Schedule, Table, Term};
use crate::error::{Error, Result};
use crate::limits::{Limit, NESTING};
use crate::text::scanner::{Numeral, Scanner};

/// A printed level can take two of the parser's: the operand, and its brackets.
const DEPTH: Limit = Limit {
    most: 3 * NESTING.most,
    ..NESTING
};

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser {
            input: Scanner::new(text),
            builder: Builder::new(),
            names: HashMap::new(),
            depth: 0,
        };
        let root = parser.program()?;
        Ok(Self::from_term(&parser.builder, root))
    }
}

struct Parser<'a> {
    input: Scanner<'a>,
    builder: Builder,
    names: HashMap<&'a str, Term>,
    depth: usize,
}

impl Parser<'_> {
    fn program(&mut self) -> Result<Term> {
        if self.input.eat("lambda") {
            let parameter = self
                .input
                .word()
                .ok_or_else(|| self.input.expected("a name"))?;
            self.names.insert(parameter, Builder::PROGRESS);
            self.input.expect(":")?;
        }
        loop {
            let mut ahead = self.input;
            match ahead.word() {
                Some(name) if !ahead.eat("==") && ahead.eat("=") => {
                    self.input = ahead;
                    let value = self.expression(binds::IF)?;
                    self.names.insert(name, value);
                    self.input.expect(";")?;
                }
                _ => break,
            }
        }
        let root = self.expression(binds::IF)?;
        self.input.finish()?;
        Ok(root)
    }

    /// An expression of operators that bind at least as tightly as `level`.
    fn expression(&mut self, level: u8) -> Result<Term> {
        self.depth += 1;
        DEPTH.check(self.depth)?;
        let mut left = self.prefixed(level)?;
        // The right side of the last comparison, for `a < b < c`.
        let mut chained = None;
        while let Some((op, tightness)) = self.infix(level) {
            let right = self.expression(if op == Op::Pow {
                binds::SIGN
            } else {
                tightness + 1
            })?;
            left = match chained.filter(|_| op.is_comparison()) {
                Some(middle) => {
                    let next = self.builder.apply(op, &[middle, right])?;
                    self.builder.apply(Op::And, &[left, next])?
                }
                None => self.builder.apply(op, &[left, right])?,
            };
            chained = if op.is_comparison() {
                Some(right)
            } else {
                None
            };
        }
        if level == binds::IF && self.input.eat("if") {
            let test = self.expression(binds::IF + 1)?;
            self.input.expect("else")?;
            let otherwise = self.expression(binds::IF)?;
            left = self.builder.apply(Op::If, &[test, left, otherwise])?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn infix(&mut self, level: u8) -> Option<(Op, u8)> {
        let mut ahead = self.input;
        let &(op, _, tightness) = INFIX.iter().find(|(_, symbol, _)| ahead.eat(symbol))?;
        if tightness >= level {
            self.input = ahead;
            Some((op, tightness))
        } else {
            None
        }
    }

    fn prefixed(&mut self, level: u8) -> Result<Term> {
        if level <= binds::NOT && self.input.eat("not") {
            let operand = self.expression(binds::NOT)?;
            self.builder.apply(Op::Not, &[operand])
        } else if self.input.eat("-") {
            let operand = self.expression(binds::SIGN)?;
            self.builder.apply(Op::Neg, &[operand])
        } else if self.input.eat("+") {
            self.expression(binds::SIGN)
        } else {
            self.atom()
        }
    }

    fn atom(&mut self) -> Result<Term> {
        if self.input.eat("(") {
            let inner = self.expression(binds::IF)?;
            self.input.expect(")")?;
            return Ok(inner);
        }
        if self.input.eat("[") {
            let mut args = self.list("]")?;
            self.input.expect("[")?;
            args.insert(0, self.expression(binds::IF)?);
            self.input.expect("]")?;
            return self.builder.apply(Op::Pick, &args);
        }
        if let Some(number) = self.input.number()?.map(Number::from) {
            return self.builder.constant(number);
        }
        let start = self.input;
        let word = self
            .input
            .word()
            .ok_or_else(|| self.input.expected("a number, `p` or a function"))?;
        let name = word
            .strip_prefix("math.")
            .unwrap_or(word)
            .replacen("numpy.", "np.", 1);
        let term = if self.input.eat("(") {
            self.call(&name)?
        } else {
            self.variable(&name)?
        };
        term.ok_or_else(|| {
            start.error(format_args!(
                "`{word}` is not known; progress remaining is `p`"
            ))
        })
    }

    fn variable(&mut self, name: &str) -> Result<Option<Term>> {
        let number = match name.strip_prefix("np.").unwrap_or(name) {
            _ if self.names.contains_key(name) => return Ok(self.names.get(name).copied()),
            "p" | "progress_remaining" => return Ok(Some(Builder::PROGRESS)),
            "undefined" => return self.builder.apply(Op::Undefined, &[]).map(Some),
            "True" => Number::Bool(true),
            "False" => Number::Bool(false),
            "pi" => Number::Float(consts::PI),
            "e" => Number::Float(consts::E),
            "inf" => Number::Float(f64::INFINITY),
            "nan" => Number::Float(f64::NAN),
            _ => return Ok(None),
        };
        self.builder.constant(number).map(Some)
    }

    fn call(&mut self, name: &str) -> Result<Option<Term>> {
        if matches!(name, "interp" | "np.interp") {
            return self.interp().map(Some);
        }
        let Some(op) = Op::named(if name == "clip" { "np.clip" } else { name }) else {
            return Ok(None);
        };
        let args = self.list(")")?;
        match (op, args.as_slice()) {
            (Op::Min | Op::Max, [first, rest @ ..]) if rest.len() > 1 => rest
                .iter()
                .try_fold(*first, |best, &next| self.builder.apply(op, &[best, next])),
            (Op::Math(Function::Log), &[x, base]) => {
                let logs = [
                    self.builder.apply(op, &[x])?,
                    self.builder.apply(op, &[base])?,
                ];
                self.builder.apply(Op::Div, &logs)
            }
            _ => self.builder.apply(op, &args),
        }
        .map(Some)
    }

    fn interp(&mut self) -> Result<Term> {
        let x = self.expression(binds::IF)?;
        let table = Table::new(self.number_list()?, self.number_list()?)?;
        self.input.expect(")")?;
        self.builder.interp(x, Arc::new(table))
    }

    fn number_list(&mut self) -> Result<Vec<f64>> {
        self.input.expect(",")?;
        self.input.expect("[")?;
        self.input.separated("]", |input| {
            let sign = if input.eat("-") { -1.0 } else { 1.0 };
            let numeral = input.number()?.ok_or_else(|| input.expected("a number"))?;
            Ok(sign * Number::from(numeral).real())
        })
    }

    fn list(&mut self, close: &str) -> Result<Vec<Term>> {
        let mut items = Vec::new();
        while self.input.has_next(close, items.is_empty())? {
            items.push(self.expression(binds::IF)?);
        }
        Ok(items)
    }
}

impl From<Numeral> for Number {
    fn from(numeral: Numeral) -> Self {
        match numeral {
            Numeral::Int(value) => Self::Int(value),
            Numeral::Float(value) => Self::Float(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Schedule;

    fn at_half(text: &str) -> f64 {
        text.parse::<Schedule>().unwrap().at(0.5).unwrap()
    }

    #[test]
    fn operators_bind_as_in_python() {
        for (text, value) in [
            ("1 - p * 4", -1.0),
            ("-2 ** 2 * p", -2.0),
            ("2 ** 3 ** 2", 512.0),
            ("-7 // 2 + -7 % 2", -3.0),
            ("1 if 0 < p < 1 else 2", 1.0),
            ("t = 1 - p; t * t", 0.25),
        ] {
            assert_eq!(at_half(text), value, "{text}");
        }
    }

    #[test]
    fn an_error_names_its_column() {
        let error = "3e-4 *".parse::<Schedule>().unwrap_err();
        assert!(error.to_string().starts_with("column 7"), "{error}");
    }
}
