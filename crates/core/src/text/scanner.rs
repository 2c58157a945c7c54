//! Tokens of the Python-like text that users type: formulas and the values of edits.

use std::fmt::Display;

use crate::error::{Error, Result};

/// A number as it is typed.
pub(crate) enum Numeral {
    Int(i128),
    Float(f64),
}

/// Copy it to look ahead.
#[derive(Clone, Copy)]
pub(crate) struct Scanner<'a> {
    whole: &'a str,
    rest: &'a str,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.')
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            whole: text,
            rest: text.trim_start(),
        }
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (token, rest) = self.rest.split_at(len);
        self.rest = rest.trim_start();
        token
    }

    /// Takes `token` if it is next. A keyword must not be the start of a longer word.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self
            .rest
            .strip_prefix(token)
            .is_some_and(|rest| !(token.ends_with(is_word) && rest.starts_with(is_word)));
        if found {
            self.take(token.len());
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(format_args!("`{token}`")))
        }
    }

    pub fn finish(&self) -> Result<()> {
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err(self.expected("the end"))
        }
    }

    /// A name, dots included.
    pub fn word(&mut self) -> Option<&'a str> {
        let len = self
            .rest
            .find(|character| !is_word(character))
            .unwrap_or(self.rest.len());
        if self
            .rest
            .starts_with(|first: char| first.is_alphabetic() || first == '_')
        {
            Some(self.take(len))
        } else {
            None
        }
    }

    /// A number without a sign.
    pub fn number(&mut self) -> Result<Option<Numeral>> {
        if !self
            .rest
            .starts_with(|first: char| first.is_ascii_digit() || first == '.')
        {
            return Ok(None);
        }
        let ends = |&(at, character): &(usize, char)| {
            !(is_word(character)
                || matches!(character, '+' | '-') && self.rest[..at].ends_with(['e', 'E']))
        };
        let len = self
            .rest
            .char_indices()
            .find(ends)
            .map_or(self.rest.len(), |(at, _)| at);
        let digits = self.rest[..len].replace('_', "");
        let number = digits
            .parse()
            .map(Numeral::Int)
            .or_else(|_| digits.parse().map(Numeral::Float));
        let number = number.map_err(|_| self.expected("a number"))?;
        self.take(len);
        Ok(Some(number))
    }

    /// A string in single or double quotes, without escapes.
    pub fn quoted(&mut self) -> Option<&'a str> {
        let quote = self
            .rest
            .chars()
            .next()
            .filter(|first| matches!(first, '"' | '\''))?;
        let len = self.rest[1..].find(quote)?;
        Some(&self.take(len + 2)[1..=len])
    }

    /// Whether a list that ends with `close` has another item. Takes the comma or the bracket.
    pub fn has_next(&mut self, close: &str, is_first: bool) -> Result<bool> {
        if is_first || self.eat(",") {
            Ok(!self.eat(close))
        } else {
            self.expect(close)?;
            Ok(false)
        }
    }

    pub fn separated<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.has_next(close, items.is_empty())? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn expected(&self, what: impl Display) -> Error {
        self.error(format_args!("expected {what}"))
    }

    pub fn error(&self, message: impl Display) -> Error {
        let column = self.whole[..self.whole.len() - self.rest.len()]
            .chars()
            .count()
            + 1;
        Error::invalid(format!("column {column}: {message}"))
    }
}
