//! Straight lines between knots, as `numpy.interp` draws them.

use crate::error::{Error, Result};
use crate::limits::TABLE_KNOTS;

/// Knots that never fall, with a finite value at each.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Table {
    knots: Vec<f64>,
    values: Vec<f64>,
}

// Every number is finite, so equality is total.
impl Eq for Table {}

impl std::hash::Hash for Table {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        for number in self.knots.iter().chain(&self.values) {
            (number + 0.0).to_bits().hash(state);
        }
    }
}

impl Table {
    pub fn new(knots: Vec<f64>, values: Vec<f64>) -> Result<Self> {
        TABLE_KNOTS.check(knots.len())?;
        if knots.is_empty() || knots.len() != values.len() {
            return Err(Error::invalid(
                "a table needs one value for each knot, and at least one knot",
            ));
        }
        if !knots.iter().chain(&values).all(|number| number.is_finite()) || !knots.is_sorted() {
            return Err(Error::invalid(
                "a table needs finite numbers, and knots that rise",
            ));
        }
        Ok(Self { knots, values })
    }

    pub fn knots(&self) -> &[f64] {
        &self.knots
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// How many knots lie at or below `x`.
    pub fn segment(&self, x: f64) -> usize {
        self.knots.partition_point(|&knot| knot <= x)
    }

    pub fn at(&self, x: f64) -> f64 {
        let knots = &self.knots;
        let values = &self.values;
        match self.segment(x) {
            _ if x.is_nan() => x,
            0 => values[0],
            next if next == knots.len() || knots[next - 1] == x => values[next - 1],
            next => {
                let slope = (values[next] - values[next - 1]) / (knots[next] - knots[next - 1]);
                slope * (x - knots[next - 1]) + values[next - 1]
            }
        }
    }
}
