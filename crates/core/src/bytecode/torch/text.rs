//! The formatted strings that name layers, such as `f"conv{index}"`. Any other stays opaque.

use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::{Object, Value};
use crate::schedule::{Number, Op};

impl Machine<'_, '_> {
    /// What `str` gives for a string or an integer.
    fn plain_text(&mut self, value: Value) -> Option<String> {
        match value {
            Value::Number(Number::Int(number)) => Some(number.to_string()),
            Value::Number(Number::NpInt(number)) => Some(number.to_string()),
            other => self.text(other).map(|text| text.to_string()),
        }
    }

    /// The parts of an f-string without conversions or formats, joined.
    pub(in crate::bytecode) fn joined_text(&mut self, parts: &[Value]) -> Flow<Value> {
        let mut joined = String::new();
        for &part in parts {
            let Some(text) = self.plain_text(part).filter(|_| self.saved.knows_torch) else {
                return self.format(parts);
            };
            self.reserve(text.len() / 8)?;
            joined += &text;
        }
        self.string(&joined)
    }

    /// `pieces` with one of `values` between each two, unless a piece has a further `mark`.
    fn filled_in(
        &mut self,
        pieces: Vec<&str>,
        values: &[Value],
        marks: &[char],
    ) -> Flow<Option<Value>> {
        if pieces.len() != values.len() + 1 || pieces.iter().any(|piece| piece.contains(marks)) {
            return Ok(None);
        }
        let mut parts = Vec::new();
        for (at, piece) in pieces.into_iter().enumerate() {
            parts.push(self.string(piece)?);
            parts.extend(values.get(at));
        }
        self.joined_text(&parts).map(Some)
    }

    /// `"conv%d" % index`
    pub(super) fn torch_interpolation(
        &mut self,
        op: Op,
        left: Value,
        right: Value,
    ) -> Flow<Option<Value>> {
        let Some(template) = self.text(left).filter(|_| op == Op::Mod) else {
            return Ok(None);
        };
        self.reserve(template.len() / 8)?;
        let values = match self.object(right).as_deref() {
            Some(Object::Items(Collection::Tuple, items)) => items.clone(),
            _ => vec![right],
        };
        let template = template.replace("%d", "%s").replace("%i", "%s");
        self.filled_in(template.split("%s").collect(), &values, &['%'])
    }

    /// `"conv{}".format(index)`
    pub(super) fn torch_format(
        &mut self,
        template: Value,
        values: &[Value],
    ) -> Flow<Option<Value>> {
        let Some(template) = self.text(template) else {
            return Ok(None);
        };
        self.reserve(template.len() / 8)?;
        self.filled_in(template.split("{}").collect(), values, &['{', '}'])
    }

    pub(super) fn find_in_text(&mut self, text: Value, part: Value) -> Flow<Value> {
        let (text, part) = (self.text_argument(text)?, self.text_argument(part)?);
        self.charge(text.len() / 4)?;
        Ok(text
            .find(&*part)
            .map_or(Value::int(-1), |at| Value::int(text[..at].chars().count())))
    }
}
