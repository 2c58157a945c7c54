//! The ambiguities of a pickle, each of which is tried every way.

use crate::python::pickle::Id;

/// Counts through every combination of the ambiguities that a run meets.
#[derive(Default)]
pub(super) struct Choices(Vec<(Id, usize, usize)>);

impl Choices {
    pub fn choose(&mut self, subject: Id, options: usize) -> usize {
        let made = self
            .0
            .iter()
            .find(|(known, ..)| *known == subject)
            .map(|&(_, chosen, _)| chosen);
        if made.is_none() && options > 1 {
            self.0.push((subject, 0, options));
        }
        made.unwrap_or(0)
    }

    pub fn advance(&mut self) -> bool {
        while self
            .0
            .pop_if(|(_, chosen, options)| *chosen + 1 == *options)
            .is_some()
        {}
        self.0
            .last_mut()
            .map(|(_, chosen, _)| *chosen += 1)
            .is_some()
    }
}
