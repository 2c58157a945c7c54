//! Text for the user, in which each remedy stays data.

use std::fmt;
use std::ops::{Deref, Range};

use crate::remedy::Remedy;
use crate::text::printable;

/// A sentence that is safe to print, and that may name [remedies](Remedy).
///
/// As a `str` it spells them for Rust. Another front end calls [`spelled`](Self::spelled).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message {
    text: String,
    /// In order, each with its place in `text`.
    remedies: Vec<(Range<usize>, Remedy)>,
}

/// Joins text, remedies and other messages into one [`Message`].
#[macro_export]
macro_rules! message {
    ($($part:expr),+ $(,)?) => { $crate::Message::default()$(.then($part))+ };
}

impl Message {
    /// The text, with each remedy as `spell` writes it.
    pub fn spelled(&self, spell: impl Fn(&Remedy) -> String) -> String {
        let mut text = self.text.clone();
        for (place, remedy) in self.remedies.iter().rev() {
            text.replace_range(place.clone(), &spell(remedy));
        }
        text
    }

    /// The text, with the remedies spelled for Rust.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    #[doc(hidden)]
    #[must_use]
    pub fn then(mut self, part: impl Into<Self>) -> Self {
        let (part, start) = (part.into(), self.text.len());
        self.text += &part.text;
        for (place, remedy) in part.remedies {
            self.remedies
                .push((start + place.start..start + place.end, remedy));
        }
        self
    }

    /// Keeps the first `most` characters, and the remedy that they end in.
    pub(crate) fn shortened(mut self, most: usize) -> Self {
        let Some((cut, _)) = self.text.char_indices().nth(most) else {
            return self;
        };
        self.remedies.retain(|(place, _)| place.start < cut);
        let end = self
            .remedies
            .last()
            .map_or(cut, |(place, _)| place.end.max(cut));
        self.text.replace_range(end.., "...");
        self
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Message {
    fn from(text: &T) -> Self {
        Self {
            text: printable(text.as_ref()),
            remedies: Vec::new(),
        }
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::from(&text)
    }
}

impl From<Remedy> for Message {
    fn from(remedy: Remedy) -> Self {
        let text = printable(&remedy.to_string());
        Self {
            remedies: vec![(0..text.len(), remedy)],
            text,
        }
    }
}

impl Deref for Message {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_remedy_is_spelled_anew() {
        let inner = message![
            "exists; pass ",
            Remedy::Overwrite,
            " or ",
            Remedy::drop("k")
        ];
        let whole = message!["runs/overwrite(true)\n.zip ", inner];
        let spelled = whole.spelled(|remedy| format!("<{remedy:?}>"));
        assert_eq!(
            spelled,
            r#"runs/overwrite(true)\n.zip exists; pass <Overwrite> or <Drop("k")>"#
        );
    }

    #[test]
    fn a_cut_never_parts_a_remedy() {
        let long = message!["ab", Remedy::Overwrite, "cd", Remedy::Until];
        assert_eq!(long.shortened(4).spelled(|_| "!".to_owned()), "ab!...");
    }
}
