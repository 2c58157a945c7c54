//! Reads an archive of our own. The portable part is the checkpoint, and an SB3 part with it must
//! agree.

use super::options::{ReadOptions, Wanted};
use crate::error::Result;
use crate::formats::archive::Members;
use crate::formats::sb3::Draft;
use crate::formats::{portable, sb3};
use crate::lint::{Finding, Reading, Rule};
use crate::model::{Checkpoint, Statistics, Value};
use crate::text::listed;

pub fn read(members: &Members, options: &ReadOptions, reading: &mut Reading) -> Result<Draft> {
    let mut checkpoint = portable::read(members, reading.budget)?;
    if members.contains("data") {
        compare_sb3_part(members, &checkpoint, options, reading)?;
    }
    let mut data = checkpoint.data();
    for (key, value) in &mut data {
        ask_about_classes(key, value, reading)?;
    }
    if let Some(own) = &mut checkpoint.statistics {
        ask_about_statistics(own, options, reading)?;
    }
    sb3::recover_imported(&mut data, &checkpoint, reading)?;
    sb3::repair(&mut data, reading);
    Ok(Draft {
        checkpoint,
        data,
        saved_exploration: None,
    })
}

/// The SB3 part is read as strictly as any legacy file.
fn compare_sb3_part(
    members: &Members,
    checkpoint: &Checkpoint,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<()> {
    let unchanging = options.unchanging();
    let budget = reading.budget.again();
    let mut of_sb3_part = unchanging.reading(&budget);
    let parts = sb3::read(members, &mut of_sb3_part);
    // The portable part reports each class itself, where edits apply. One that only the SB3 part names
    // is a difference.
    for finding in of_sb3_part
        .findings
        .into_iter()
        .filter(|finding| finding.rule != Rule::UserClass)
    {
        reading.report(finding);
    }
    let differing = sb3::difference(checkpoint, &parts?);
    if !differing.is_empty() {
        let message = format!(
            "and the SB3 part differ in {}; remove the part that you do not want",
            listed(&differing)
        );
        reading.report(Finding::refused(
            Rule::PartsDisagree,
            "manifest.json",
            message,
        ));
    }
    Ok(())
}

fn ask_about_statistics(
    own: &mut Statistics,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<()> {
    for (key, value) in &mut own.attributes {
        ask_about_classes(&format!("statistics.{key}"), value, reading)?;
    }
    let is_dropped = options
        .edits
        .list
        .iter()
        .any(|edit| edit.key == "statistics" && edit.value.is_none());
    if !is_dropped
        && options.statistics == Wanted::Found
        && let Some(class) = &mut own.class
    {
        *class = reading.class_that_stays("statistics", class.clone(), false);
    }
    Ok(())
}

/// What a manifest records is not permission, so each class in it is asked about again.
fn ask_about_classes(key: &str, value: &mut Value, reading: &mut Reading) -> Result<()> {
    match value {
        Value::Class(class) => {
            reading.budget.callables.charge(class.is_users().into())?;
            *class = reading.class(key, class.clone(), false);
        }
        Value::Dict(entries) => {
            for (name, entry) in entries {
                ask_about_classes(key, name, reading)?;
                let inner_key = match name.as_str() {
                    Some(name) if key.len() + name.len() < 200 => format!("{key}.{name}"),
                    _ => key.to_owned(),
                };
                ask_about_classes(&inner_key, entry, reading)?;
            }
        }
        Value::Object(_, fields) => {
            for (_, field) in fields.iter_mut() {
                ask_about_classes(key, field, reading)?;
            }
        }
        Value::List(items)
        | Value::Tuple(items)
        | Value::Set(items)
        | Value::FrozenSet(items)
        | Value::Deque(items, _)
        | Value::ObjectArray(_, items) => {
            for item in items {
                ask_about_classes(key, item, reading)?;
            }
        }
        _ => {}
    }
    Ok(())
}
