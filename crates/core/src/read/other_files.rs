//! The gate for files that are not migrated, yet that SB3 or RL Zoo may load.

use std::fs;
use std::path::Path;

use super::{FileKind, Identified, ReadOptions};
use crate::error::Result;
use crate::formats::content::Probe;
use crate::formats::sb3::{other_pickles, zoo_config};
use crate::fs::blob::Blob;
use crate::fs::output::folder_of;
use crate::limits::Budget;
use crate::lint::{Finding, Rule};

/// Parts of the names under which SB3's manual, its callbacks, RL Zoo and we save what is later
/// unpickled.
const LOADED_NAMES: [&str; 6] = [
    "vecnorm",
    "replaybuffer",
    "obsrms",
    "retrms",
    "envstats",
    "normstats",
];
/// People load these too, but give the names to other things as well, so the suffix must tell.
const LIKELY_NAMES: [&str; 3] = ["normaliz", "buffer", "policy"];

pub enum Screening {
    /// Loading it builds plain data, or nothing of SB3's loads it.
    Harmless,
    /// Another library's pickle. It names things that we do not know, and holds no code.
    Unchecked,
    /// It is one for SB3 or RL Zoo, and these are its findings.
    Findings(Vec<Finding>),
}

/// For a file of the kind [`FileKind::Pickle`] or [`FileKind::Other`].
pub fn screen(path: &Path, identified: Identified, options: &ReadOptions) -> Screening {
    let Some(probe) = identified.probe else {
        return Screening::Harmless;
    };
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let has_loaded_name = has_any(&name, &LOADED_NAMES);
    // SB3 opens a name without a suffix as it is.
    let is_pickle = identified.kind == FileKind::Pickle || has_loaded_name && !name.contains('.');
    let is_loaded = has_loaded_name || has_any(&name, &LIKELY_NAMES);
    let screening = if is_pickle {
        pickle(probe, is_loaded, options)
    } else if is_zoo_config(path, &name) {
        zoo_settings(&probe.blob, options)
    } else {
        return Screening::Harmless;
    };
    match screening {
        Ok(screening) => screening,
        Err(_) if is_pickle && !is_loaded => Screening::Unchecked,
        Err(error) => Screening::Findings(vec![Finding::refused(
            Rule::Unreadable,
            "file",
            error.message().clone(),
        )]),
    }
}

/// Only the letters of `name` count.
fn has_any(name: &str, parts: &[&str]) -> bool {
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
    parts.iter().any(|part| letters.contains(part))
}

fn pickle(probe: Probe, is_loaded: bool, options: &ReadOptions) -> Result<Screening> {
    // Another library's data set can be huge, and gets only a first look.
    let budget = if is_loaded {
        Budget::new(probe.blob.len(), options.max_size)?
    } else {
        Budget::small()
    };
    let mut screened = other_pickles::screen(probe, &options.reading(&budget))?;
    if screened.is_policy && screened.findings.is_empty() {
        let message = "is a policy.save() file. It names only known classes, but holds no algorithm and cannot be migrated";
        screened
            .findings
            .push(Finding::kept(Rule::PolicyFile, "file", message));
    } else if screened.is_policy {
        screened.findings = screened
            .findings
            .into_iter()
            .map(|finding| finding.with_caveat("this is a policy.save() file"))
            .collect();
    }
    Ok(if screened.findings.is_empty() {
        Screening::Harmless
    } else if is_loaded || screened.is_of_sb3 || screened.runs_code {
        Screening::Findings(screened.findings)
    } else {
        Screening::Unchecked
    })
}

/// RL Zoo keeps both in a folder beside a run's models, and beside the model on the Hugging Face
/// Hub.
fn is_zoo_config(path: &Path, name: &str) -> bool {
    let folder = folder_of(path);
    matches!(name, "config.yml" | "args.yml") && (has_zip(folder) || has_zip(&folder.join("..")))
}

fn has_zip(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| {
        entry
            .path()
            .extension()
            .is_some_and(|suffix| suffix == "zip")
    })
}

fn zoo_settings(blob: &Blob, options: &ReadOptions) -> Result<Screening> {
    Budget::small().text.charge(blob.len())?;
    let findings = zoo_config::check(&String::from_utf8_lossy(&blob.bytes()?), &options.allowed);
    Ok(if findings.is_empty() {
        Screening::Harmless
    } else {
        Screening::Findings(findings)
    })
}
