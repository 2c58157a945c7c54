//! Writes the members of the SB3 part.

use std::collections::HashMap;
use std::io::{Seek, Write};

use base64::Engine;
use serde_json::Value as Json;

use super::encode_schedule::Caller;
use super::read::{SERIALIZED, SYSTEM_INFO, VERSION};
use super::{Sb3Part, encode};
use crate::error::{Error, Result, Within};
use crate::formats::zip::Packer;
use crate::model::Value;
use crate::pickle::Writer;
use crate::pickle::torch;
use crate::text::printable;

impl Sb3Part {
    pub fn write(&self, zip: &mut Packer<impl Write + Seek>) -> Result<()> {
        let entry = |(key, value): (&str, &Value)| {
            Ok((key.to_owned(), self.entry(key, value).within(key)?))
        };
        let data: serde_json::Map<_, _> =
            self.parts.data.iter().map(entry).collect::<Result<_>>()?;
        zip.add_bytes(
            "data",
            &serde_json::to_vec_pretty(&data).map_err(|error| Error::invalid(error.to_string()))?,
        )?;
        let no_aliases = HashMap::new();
        for (name, state) in self.parts.states.iter() {
            let member = format!("{name}.pth");
            let aliases = if name == "policy" {
                &self.aliases
            } else {
                &no_aliases
            };
            zip.add(&member, torch::tensor_bytes(state), |out| {
                torch::write(out, state, aliases)
            })
            .within(&member)?;
        }
        zip.add_bytes(VERSION, format!("{}.0", self.forms.release).as_bytes())?;
        let lines: Vec<_> = self
            .parts
            .saved_by
            .iter()
            .map(|(key, value)| format!("- {}: {}\n", printable(key), printable(value)))
            .collect();
        zip.add_bytes(SYSTEM_INFO, lines.concat().as_bytes())
    }

    fn entry(&self, key: &str, value: &Value) -> Result<Json> {
        if let Some(plain) = as_json(value)
            && value.get(SERIALIZED).is_none()
        {
            return Ok(plain);
        }
        let mut pickled = Vec::new();
        match (key, value) {
            ("_last_lstm_states", Value::Tuple(pairs)) => {
                encode::lstm_states(&mut pickled, pairs, &self.forms)?
            }
            (_, Value::Schedule(schedule)) => {
                let form = self.forms.of(schedule, Caller::of(key))?;
                Writer::pickle(&mut pickled, 4, |writer| form.write(writer))?;
            }
            _ => encode::pickle(&mut pickled, value, &self.forms)?,
        }
        Ok(Json::from_iter([(
            SERIALIZED,
            base64::engine::general_purpose::STANDARD.encode(pickled),
        )]))
    }
}

/// The value as JSON, if Python reads that back as the same.
fn as_json(value: &Value) -> Option<Json> {
    Some(match value {
        Value::None => Json::Null,
        Value::Bool(value) => (*value).into(),
        Value::Int(value) => i64::try_from(*value).ok()?.into(),
        Value::Float(value) => serde_json::Number::from_f64(*value)?.into(),
        Value::Str(text) => text.as_str().into(),
        Value::List(items) => Json::Array(items.iter().map(as_json).collect::<Option<_>>()?),
        Value::Dict(entries) => Json::Object(
            entries
                .iter()
                .map(|(key, value)| Some((key.as_str()?.to_owned(), as_json(value)?)))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}
