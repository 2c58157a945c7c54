//! Reads an algorithm's hyper-parameters, and says which is wrong.

use crate::error::{Error, Result};
use ckpt_core::model::Checkpoint;
use ckpt_core::model::keys::{Key, Setting};
use ckpt_core::schedule::Schedule;
use ckpt_core::{Remedy, message};

#[derive(Clone, Copy)]
pub(super) struct Settings<'a>(pub &'a Checkpoint);

impl Settings<'_> {
    pub fn wrong(self, name: &str, wanted: &str) -> Error {
        let value = match self.0.attributes.get(name) {
            Some(value) if !value.is_none() => value.to_string(),
            _ => "missing".to_owned(),
        };
        Error::invalid(message![
            format!("`{name}` is {value}, and must be {wanted}; pass "),
            Remedy::set(name, "VALUE")
        ])
    }

    pub fn is_given<T>(self, key: Key<T>) -> bool {
        self.0
            .attributes
            .get(key.name)
            .is_some_and(|value| !value.is_none())
    }

    pub fn get<T: Setting>(self, key: Key<T>) -> Option<T> {
        self.0.attributes.setting(key)
    }

    pub fn number(self, key: Key<f64>) -> Result<f64> {
        match self.get(key) {
            Some(number) if !number.is_nan() => Ok(number),
            _ => Err(self.wrong(key.name, "a number")),
        }
    }

    pub fn optional_number(self, key: Key<f64>) -> Result<Option<f64>> {
        if self.is_given(key) {
            self.number(key).map(Some)
        } else {
            Ok(None)
        }
    }

    pub fn whole(self, key: Key<usize>) -> Result<usize> {
        self.get(key)
            .ok_or_else(|| self.wrong(key.name, "a whole number"))
    }

    pub fn count(self, key: Key<usize>) -> Result<usize> {
        match self.get(key) {
            Some(count @ 1..=0xffff_ffff) => Ok(count),
            Some(1..) => Err(self.wrong(key.name, "below 2³²")),
            _ => Err(self.wrong(key.name, "a whole number above 0")),
        }
    }

    pub fn optional_count(self, key: Key<usize>) -> Result<Option<usize>> {
        if self.is_given(key) {
            self.count(key).map(Some)
        } else {
            Ok(None)
        }
    }

    /// For a count that Python may hold as a float, and takes a remainder by.
    pub fn period(self, key: Key<f64>) -> Result<f64> {
        match self.get(key) {
            Some(period) if period > 0.0 => Ok(period),
            _ => Err(self.wrong(key.name, "a number above 0")),
        }
    }

    pub fn schedule(self, name: &str) -> Result<Schedule> {
        let schedule = self.0.schedules.get(name).cloned();
        schedule.ok_or_else(|| self.wrong(name, "a schedule"))
    }
}

/// A list whose size comes from settings, so that memory may not hold it. Pages that stay zero cost
/// nothing.
pub(super) fn zeros<T: Clone + Default>(sizes: &[usize], what: &str) -> Result<Vec<T>> {
    let len = sizes
        .iter()
        .fold(1, |len: usize, &size| len.saturating_mul(size));
    if Vec::<T>::new().try_reserve_exact(len).is_err() {
        let gigabytes = len as f64 * size_of::<T>() as f64 / 1e9;
        return Err(Error::invalid(format!(
            "{what} needs {gigabytes:.1} GB, which this machine does not have"
        )));
    }
    Ok(vec![T::default(); len])
}
