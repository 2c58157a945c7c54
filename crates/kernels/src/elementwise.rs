//! Functions of one number, and functions of two with broadcasting.

use fearless_simd::{dispatch, prelude::*};

use crate::lanes;
use crate::strided::Walk;
use crate::{Cpu, Strided};

/// A function of one number, as torch defines it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Neg,
    Abs,
    Sign,
    Floor,
    /// To the nearest whole number, and to the even one at a tie.
    Round,
    Square,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Atan,
    Erf,
    /// To the lowest and the highest value. Either may be infinite.
    Clamp(f32, f32),
}

/// A function of two numbers. A comparison gives 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Max,
    Min,
    Less,
    Equal,
}

impl Unary {
    /// The function of one number. NaN stays NaN.
    #[inline(always)]
    pub fn value(self, x: f32) -> f32 {
        match self {
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 => 0.0,
            Self::Sign => x.signum(),
            Self::Floor => x.floor(),
            Self::Round => x.round_ties_even(),
            Self::Square => x * x,
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Atan => x.atan(),
            Self::Erf => libm::erff(x),
            Self::Clamp(low, high) => Binary::Min.value(Binary::Max.value(x, low), high),
        }
    }

    /// Replaces each number by its function.
    pub fn apply(self, cpu: &Cpu, values: &mut [f32]) {
        // The compiler vectorises the loop for a function that it knows.
        dispatch!(cpu.level, _simd => match self {
            Self::Neg => Self::Neg.apply_each(values),
            Self::Abs => Self::Abs.apply_each(values),
            Self::Square => Self::Square.apply_each(values),
            Self::Sqrt => Self::Sqrt.apply_each(values),
            Self::Clamp(low, high) => Self::Clamp(low, high).apply_each(values),
            other => other.apply_each(values),
        });
    }

    #[inline(always)]
    fn apply_each(self, values: &mut [f32]) {
        for value in values {
            *value = self.value(*value);
        }
    }
}

impl Binary {
    /// The function of two numbers. `Max` and `Min` give NaN if either is NaN.
    #[inline(always)]
    pub fn value(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Pow => a.powf(b),
            Self::Max if a < b || b.is_nan() => b,
            Self::Min if a > b || b.is_nan() => b,
            Self::Max | Self::Min => a,
            Self::Less => f32::from(a < b),
            Self::Equal => f32::from(a == b),
        }
    }

    /// `out = f(a, b)`, where `out` has these `sizes`. An operand that is `None` is what `out` holds.
    pub fn apply(
        self,
        cpu: &Cpu,
        sizes: &[usize],
        operands: [Option<Strided>; 2],
        out: &mut [f32],
    ) {
        if cpu.is_worth_splitting(sizes) {
            return cpu.along_first_axis(sizes, out, |cpu, sizes, first, out| {
                self.apply(
                    cpu,
                    sizes,
                    operands.map(|operand| Some(operand?.skip_rows(first))),
                    out,
                )
            });
        }
        dispatch!(cpu.level, simd => self.apply_with(simd, sizes, operands, out));
    }

    #[inline(always)]
    fn apply_with<S: Simd>(
        self,
        simd: S,
        sizes: &[usize],
        operands: [Option<Strided>; 2],
        out: &mut [f32],
    ) {
        let strides = operands.map(|operand| operand.map_or([0; _], |operand| operand.strides));
        let walk = Walk::new(sizes, strides.each_ref());
        let (len, steps) = walk.axes[0];
        let line = |which: usize, start: usize| match operands[which] {
            None => Line::Output,
            Some(operand) if steps[which] == 0 => Line::Number(operand.values[start]),
            Some(operand) => Line::Numbers(&operand.values[start..start + len]),
        };
        macro_rules! lines {
            ($function:expr, |$a:ident, $b:ident| $vectors:expr) => {
                walk.each(
                    1,
                    out,
                    #[inline(always)]
                    |out, [a, b]| {
                        let lines = [line(0, a), line(1, b)];
                        combine(
                            simd,
                            $function,
                            lines,
                            out,
                            #[inline(always)]
                            |$a, $b| $vectors,
                        )
                    },
                )
            };
        }
        match self {
            Self::Add => lines!(Self::Add, |a, b| a + b),
            Self::Sub => lines!(Self::Sub, |a, b| a - b),
            Self::Mul => lines!(Self::Mul, |a, b| a * b),
            Self::Div => lines!(Self::Div, |a, b| a / b),
            other => walk.each(1, out, |out, [a, b]| {
                combine_each(other, [line(0, a), line(1, b)], 0, out);
            }),
        }
    }
}

/// One operand, along the last axis.
#[derive(Clone, Copy)]
enum Line<'a> {
    Output,
    Number(f32),
    Numbers(&'a [f32]),
}

#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    function: Binary,
    lines: [Line; 2],
    out: &mut [f32],
    of_vectors: impl Fn(S::f32s, S::f32s) -> S::f32s,
) {
    let lanes = S::f32s::LEN;
    let whole = out.len() - out.len() % lanes;
    for (index, out) in out.chunks_exact_mut(lanes).enumerate() {
        let mut vectors = [lanes::load(simd, out); 2];
        for (vector, line) in vectors.iter_mut().zip(lines) {
            match line {
                Line::Output => {}
                Line::Number(number) => *vector = S::f32s::splat(simd, number),
                Line::Numbers(all) => *vector = lanes::load(simd, &all[index * lanes..][..lanes]),
            }
        }
        of_vectors(vectors[0], vectors[1]).store_slice(out);
    }
    combine_each(function, lines, whole, out);
}

#[inline(always)]
fn combine_each(function: Binary, lines: [Line; 2], first: usize, out: &mut [f32]) {
    for (index, out) in out.iter_mut().enumerate().skip(first) {
        let number = |line| match line {
            Line::Output => *out,
            Line::Number(number) => number,
            Line::Numbers(all) => all[index],
        };
        *out = function.value(number(lines[0]), number(lines[1]));
    }
}

impl Cpu {
    /// `out = if condition != 0 { a } else { b }`, where `out` has these `sizes`.
    pub fn select(&self, sizes: &[usize], [condition, a, b]: [Strided; 3], out: &mut [f32]) {
        let walk = Walk::new(sizes, [&condition.strides, &a.strides, &b.strides]);
        let steps = walk.axes[0].1;
        walk.each(1, out, |line, starts| {
            for (index, out) in line.iter_mut().enumerate() {
                let [choice, first, second] = [0, 1, 2].map(|at| starts[at] + index * steps[at]);
                *out = if condition.values[choice] != 0.0 {
                    a.values[first]
                } else {
                    b.values[second]
                };
            }
        });
    }
}
