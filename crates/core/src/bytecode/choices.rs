//! The ambiguities of a pickle, each of which is tried every way.

use crate::pickle::Id;

/// Counts through every combination of the ambiguities that a run meets.
#[derive(Default)]
pub(super) struct Choices(Vec<(Id, usize, usize)>);

impl Choices {
    pub fn choose(&mut self, subject: Id, options: usize) -> usize {
        for &(known, chosen, _) in &self.0 {
            if known == subject {
                return chosen;
            }
        }
        if options > 1 {
            self.0.push((subject, 0, options));
        }
        0
    }

    pub fn advance(&mut self) -> bool {
        while let Some((_, chosen, options)) = self.0.last_mut() {
            if *chosen + 1 != *options {
                *chosen += 1;
                return true;
            }
            self.0.pop();
        }
        false
    }
}
