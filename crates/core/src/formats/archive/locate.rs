//! Finds the one checkpoint in a zip, however it was packed again.

use super::Members;
use crate::error::{Error, Result, Within};
use crate::formats::magic;
use crate::formats::magic::is_zip;
use crate::formats::zip;
use crate::formats::zip::{Checksums, unzip};
use crate::fs::blob::Blob;
use crate::limits::{Budget, TEXT, ZIP_NESTING};
use crate::lint::{Finding, Outcome, Rule};
use crate::model::Release;
use crate::text::{listed, shortened};

/// The folders, each with its slash, that hold a checkpoint's weights beside its settings.
fn roots<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<&'a str> {
    let all: std::collections::HashSet<_> = names.clone().collect();
    let mut roots = Vec::new();
    for name in names {
        let (folder, leaf) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let has = |other: &str| all.contains(format!("{folder}{other}").as_str());
        let is_root = match leaf {
            "data" => has("policy.pth"),
            "manifest.json" => has("policy.safetensors") && !(has("data") && has("policy.pth")),
            _ => false,
        };
        if is_root {
            roots.push(folder);
        }
    }
    roots
}

fn plain_name(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches("./").to_owned()
}

/// Whether a zip has what looks like a checkpoint in it. Only a zip of zips is unpacked to tell.
pub(crate) fn holds_checkpoint(blob: &Blob, budget: &Budget, depth: usize) -> Result<bool> {
    ZIP_NESTING.check(depth)?;
    let exact_names = zip::names(blob)?;
    let names: Vec<_> = exact_names.iter().map(|name| plain_name(name)).collect();
    let is_telling = |name: &String| {
        [
            "_stable_baselines3_version",
            "policy.pth",
            "policy.safetensors",
        ]
        .contains(&name.rsplit('/').next().unwrap_or(name))
    };
    if names.iter().any(is_telling) || names.iter().any(|name| name == "parameter_list") {
        return Ok(true);
    }
    // `load` unpickles `data` before it misses the weights. Python ends a name at its first NUL.
    for name in exact_names
        .iter()
        .filter(|name| name.split('\0').next() == Some("data"))
    {
        if may_hold_pickles(&zip::member_head(blob, name, TEXT.most)?) {
            return Ok(true);
        }
    }
    if !names
        .iter()
        .any(|name| name.to_lowercase().ends_with(".zip"))
    {
        return Ok(false);
    }
    Ok(!inner_checkpoints(&files(blob, budget, &mut Vec::new())?, budget, depth)?.is_empty())
}

/// Whether `data` is JSON in which SB3 could find a pickle or an environment, however the keys are
/// escaped.
fn may_hold_pickles(data: &[u8]) -> bool {
    let has = |part: &[u8]| data.windows(part.len()).any(|window| window == part);
    let is_whole = (data.len() as u64) < TEXT.most;
    data.trim_ascii_start()
        .first()
        .is_none_or(|&first| first == b'{')
        && (!is_whole || has(b":serialized:") || has(b"\\u00"))
}

/// Whether a file that does not start as a zip ends as a checkpoint, which is all that Python asks
/// of it.
pub(crate) fn hides_checkpoint(blob: &Blob) -> bool {
    zip::names_behind_prefix(blob)
        .iter()
        .any(|name| name == "data" || name.ends_with(".pth"))
}

pub(crate) fn behind_prefix() -> Error {
    Error::damaged(
        "this is a checkpoint with other bytes in front of it, which SB3 would load all the same",
    )
}

/// Whether a zip is what `torch.save` writes.
pub(crate) fn is_torch_file(blob: &Blob) -> Result<bool> {
    let names = zip::names(blob)?;
    let is_pickle = |name: &String| {
        name.split_once('/')
            .is_some_and(|(_, leaf)| leaf.eq_ignore_ascii_case("data.pkl"))
    };
    Ok(names.iter().any(is_pickle)
        && !names.iter().any(|name| {
            name == "data" || name.ends_with(".pth") || name.ends_with("manifest.json")
        }))
}

fn inner_checkpoints(files: &Members, budget: &Budget, depth: usize) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (name, blob) in files.iter().filter(|(name, _)| !name.ends_with(".pth")) {
        if is_zip(&blob.head(4)?)
            && holds_checkpoint(blob, budget, depth + 1).within(shortened(name, 200))?
        {
            found.push(name.to_owned());
        }
    }
    Ok(found)
}

fn repacked(message: &str) -> Finding {
    Finding::fixed(Rule::Repacked, "archive", message).failing_before(Release::NONE)
}

fn files(blob: &Blob, budget: &Budget, found: &mut Vec<Finding>) -> Result<Members> {
    let mut files = Members::new();
    let mut has_companions = false;
    for (name, bytes) in unzip(blob, Checksums::All, budget)? {
        let name = plain_name(&name);
        if magic::is_mac_companion(&name, &bytes.head(8)?) {
            has_companions = true;
        } else if !(name.ends_with('/') && bytes.len() == 0)
            && files.insert(name.as_str(), bytes).is_some()
        {
            return Err(Error::damaged(format!(
                "the zip has two members named {}",
                shortened(&name, 200)
            )));
        }
    }
    if has_companions {
        found.push(repacked(
            "has the companion files that macOS adds, which SB3 takes for weights",
        ));
    }
    Ok(files)
}

/// The checkpoint's members. Those that `is_wanted` passes over are reported.
pub(crate) fn members(
    blob: &Blob,
    budget: &Budget,
    is_wanted: fn(&str, &Members) -> bool,
    found: &mut Vec<Finding>,
) -> Result<Members> {
    let mut blob = blob.clone();
    for depth in 0.. {
        ZIP_NESTING.check(depth)?;
        let mut files = files(&blob, budget, found)?;
        let mut models: Vec<_> = roots(files.names())
            .into_iter()
            .map(str::to_owned)
            .collect();
        let folders = models.len();
        if models != [""] {
            models.extend(inner_checkpoints(&files, budget, depth)?);
        }
        let [model] = models.as_slice() else {
            return Err(why_not_one(&files, &models));
        };
        if folders == 0 {
            found.push(repacked("is a zip inside a zip"));
            blob = files.remove(model).unwrap_or(blob);
            for (name, bytes) in files.iter() {
                found.push(left_out(name, bytes)?);
            }
            continue;
        }
        if !model.is_empty() {
            found.push(repacked("has its members in a folder"));
        }
        let in_root = |name: &str| {
            name.strip_prefix(model.as_str())
                .filter(|leaf| !leaf.contains('/'))
                .map(str::to_owned)
        };
        let siblings: Members = files
            .iter()
            .filter_map(|(name, bytes)| Some((in_root(name)?, bytes.clone())))
            .collect();
        let mut members = Members::new();
        for (name, bytes) in files.into_iter() {
            match in_root(&name).filter(|leaf| is_wanted(leaf, &siblings)) {
                Some(leaf) => {
                    members.insert(leaf, bytes);
                }
                None => found.push(left_out(&name, &bytes)?),
            }
        }
        return Ok(members);
    }
    Err(ZIP_NESTING.exceeded())
}

fn left_out(name: &str, bytes: &Blob) -> Result<Finding> {
    const PICTURES: [&[u8]; 3] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF8"];
    const PICKLE_SUFFIXES: [&str; 5] = [".pkl", ".pickle", ".pth", ".pt", ".joblib"];
    let head = bytes.head(4096)?;
    let is_text = !head.contains(&0)
        && str::from_utf8(&head).map_or_else(|error| error.error_len().is_none(), |_| true);
    // A pickle of protocol 0 is text, and SB3 loads any member whose name ends with `.pth`.
    let is_loaded =
        PICKLE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) || name.contains('\0');
    let is_harmless =
        (is_text || PICTURES.iter().any(|magic| head.starts_with(magic))) && !is_loaded;
    if name.rsplit('/').next() == Some("data") {
        let message = "is no part of the checkpoint, yet SB3 would unpickle what it holds. It \
                       was not checked, and is left out";
        return Ok(Finding::changed(Rule::UnreadMember, name, message));
    }
    Ok(if is_harmless {
        Finding::new(
            Rule::ExtraMember,
            Outcome::Loss,
            name,
            "is no part of a checkpoint, and is left out",
        )
    } else {
        Finding::new(
            Rule::UnreadMember,
            Outcome::Loss,
            name,
            "is no part of a checkpoint and was not checked; it is left out",
        )
    })
}

fn why_not_one(files: &Members, models: &[String]) -> Error {
    let has = |leaf: &str| {
        files
            .names()
            .any(|name| name.rsplit('/').next() == Some(leaf))
    };
    if !models.is_empty() {
        let names: Vec<_> = models
            .iter()
            .map(|name| {
                if name.is_empty() {
                    "the top level"
                } else {
                    name
                }
            })
            .collect();
        Error::foreign(format!(
            "this zip holds several models ({}); unpack it and pass the folder, or one of them",
            listed(&names)
        ))
    } else if has("parameter_list") {
        Error::foreign(
            "this is a TensorFlow stable-baselines model, from before SB3; its weights must be \
             copied over by hand, or retrained",
        )
    } else if has("data") && has("_stable_baselines3_version") {
        Error::foreign(
            "this zip has no policy.pth, like a checkpoint of SBX (SB3 in Jax), whose weights \
             are Jax objects; load it with SBX",
        )
    } else if has("data")
        || has("policy.pth")
        || has("policy.safetensors")
        || has("manifest.json") && has("state.safetensors")
    {
        Error::damaged(
            "the checkpoint lacks one of its members: it needs `data` and policy.pth, or \
             manifest.json and policy.safetensors",
        )
    } else {
        Error::foreign(format!(
            "this zip is not a Stable-Baselines3 checkpoint; it holds [{}]",
            listed(&files.names().collect::<Vec<_>>())
        ))
    }
}
