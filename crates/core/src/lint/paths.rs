//! Paths that tell of the machine that saved a file, or that SB3 would write to on this one.

use super::{Finding, Rule};
use crate::Remedy;
use crate::model::{Checkpoint, Value, keys};
use crate::text::{home_folder, is_absolute, is_within};

impl Checkpoint {
    pub(crate) fn machine_paths(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        for (key, value) in self.values() {
            let message = if let Some(home) = home_in(value) {
                format!("names the folder {home}")
            } else if key == keys::TENSORBOARD_LOG.name
                && value.as_str().is_some_and(leaves_working_folder)
            {
                format!("is {value}, so learn() writes outside the working folder")
            } else {
                continue;
            };
            let finding = Finding::kept(Rule::HomePath, &key, message);
            found.push(if is_within(&key, "policy_kwargs") {
                finding
            } else {
                finding.with(Remedy::drop(key))
            });
        }
        found
    }
}

fn home_in(value: &Value) -> Option<&str> {
    let mut home = None;
    value.walk(&mut |value, _| home = home.or_else(|| home_folder(value.as_str()?)));
    home
}

fn leaves_working_folder(path: &str) -> bool {
    is_absolute(path) || path.split(['/', '\\']).any(|part| part == "..")
}
