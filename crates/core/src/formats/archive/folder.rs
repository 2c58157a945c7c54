//! A checkpoint that was unpacked, perhaps among other files.

use std::fs::{self, File};
use std::path::Path;

use super::Members;
use crate::error::{Error, Result, Within};
use crate::fs::blob::Blob;
use crate::lint::{Finding, Outcome, Rule};
use crate::model::Release;

const VIEW: [&str; 10] = [
    "data",
    "policy.pth",
    "pytorch_variables.pth",
    "tensors.pth",
    "policy.optimizer.pth",
    "actor.optimizer.pth",
    "critic.optimizer.pth",
    "ent_coef_optimizer.pth",
    "_stable_baselines3_version",
    "system_info.txt",
];
const PORTABLE: [&str; 3] = ["manifest.json", "policy.safetensors", "state.safetensors"];

/// Whether SB3's own algorithms, or we, save a member of this name.
pub(crate) fn is_member_name(name: &str) -> bool {
    VIEW.contains(&name) || PORTABLE.contains(&name)
}

/// The members that a folder holds directly.
pub struct Folder<'a> {
    path: &'a Path,
    pub names: Vec<&'static str>,
}

impl<'a> Folder<'a> {
    /// `None` unless the folder has the settings and the weights of one part.
    pub fn at(path: &'a Path) -> Option<Self> {
        let is_there = |name: &&str| path.join(name).is_file();
        let parts = [&VIEW[..], &PORTABLE]
            .into_iter()
            .filter(|half| half[..2].iter().all(is_there));
        let names: Vec<_> = parts.flatten().copied().filter(is_there).collect();
        if !names.is_empty() {
            Some(Self { path, names })
        } else {
            None
        }
    }

    pub fn read(&self, found: &mut Vec<Finding>) -> Result<Members> {
        found.push(
            Finding::fixed(
                Rule::Repacked,
                "archive",
                "is unpacked into a folder, which SB3 cannot load",
            )
            .failing_before(Release::NONE),
        );
        let mut others = Vec::new();
        for entry in fs::read_dir(self.path)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.ends_with(".pth") && !name.starts_with("._") && !is_member_name(&name) {
                others.push(name);
            }
        }
        others.sort();
        let message = "lies beside the members and is left out; if your algorithm saved it, pass \
                       the original zip";
        found.extend(
            others
                .iter()
                .map(|name| Finding::new(Rule::ExtraMember, Outcome::Loss, name, message)),
        );
        let open = |name: &str| Blob::from_file(File::open(self.path.join(name))?);
        self.names
            .iter()
            .map(|&name| Ok::<_, Error>((name, open(name).within(name)?)))
            .collect()
    }
}
