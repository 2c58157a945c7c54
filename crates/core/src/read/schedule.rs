//! A schedule from a function that Python has pickled.

use super::ReadOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::sb3;
use crate::limits::{Budget, SIZE};
use crate::model::Value;
use crate::schedule::Schedule;

impl Schedule {
    /// The formula that a function of progress computes, from its `cloudpickle.dumps`. None of it
    /// is run. `numpy` is the version that it would run with, as in `2.1.0`.
    ///
    /// # Errors
    /// Of kind [`Refused`](ErrorKind::Refused), with the cause, if it is not a pure function of one
    /// number.
    pub fn from_pickle(pickle: impl Into<Vec<u8>>, numpy: Option<&str>) -> Result<Self> {
        let pickle = pickle.into();
        let options = ReadOptions::new();
        let budget = Budget::new(pickle.len() as u64, SIZE.most)?;
        let mut reading = options.reading(&budget);
        match sb3::read_schedule(&pickle.into(), numpy, &mut reading)? {
            Some(Value::Schedule(schedule)) => Ok(*schedule),
            Some(other) => Err(Error::invalid(format!("{other} is not a function"))),
            None => {
                let refusals = reading
                    .findings
                    .iter()
                    .filter(|finding| finding.is_refusal());
                let causes: Vec<_> = refusals.map(|finding| finding.message.as_str()).collect();
                Err(Error::new(ErrorKind::Refused, causes.join("; ")))
            }
        }
    }
}
