//! The findings that a repository has accepted for now, each tied to its file's content.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Deserialize;

use super::config::{absolute, with_line};
use super::report::{LintReport, LintedFile};
use ckpt_core::error::{Error, Result, Within};
use ckpt_core::fs::output::{FolderLock, Output, folder_of};
use ckpt_core::lint::Rule;
use ckpt_core::read::hash;

const VERSION: u32 = 1;
const HEADER: &str = "\
# Written by `ckpt-lint --write-baseline`. These findings are accepted for as long as their file
# stays as it is. Any other finding, and any new or changed file, is reported.
";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    files: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    rules: BTreeSet<String>,
    sha256: String,
}

pub struct Baseline {
    entries: BTreeMap<String, Entry>,
    /// Its own folder, to which the names are relative.
    base: PathBuf,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let read = match std::fs::read_to_string(path) {
            Ok(text) => Self::parse(path, &text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::invalid(
                "there is no such baseline; `ckpt-lint --write-baseline` makes one",
            )),
            Err(error) => Err(error.into()),
        };
        read.within(path.display())
    }

    /// The one that is to be written again. Any other file of that name is left alone.
    pub fn to_rewrite(path: &Path) -> Result<Self> {
        if path
            .metadata()
            .map_or(true, |metadata| metadata.is_file() && metadata.len() == 0)
        {
            return Ok(Self::empty(path));
        }
        Self::read(path).within("only a baseline is replaced; delete this file, or name another")
    }

    fn empty(path: &Path) -> Self {
        Self {
            entries: BTreeMap::new(),
            base: absolute(folder_of(path)),
        }
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        if text.lines().any(|line| line.starts_with("<<<<<<<")) {
            return Err(Error::invalid(
                "it holds a merge conflict; keep the lines of both sides",
            ));
        }
        let file: File = toml::from_str(text).map_err(|error| with_line(text, &error))?;
        if file.version != VERSION {
            return Err(Error::invalid(format!(
                "this baseline has version {}, and this release reads {VERSION}",
                file.version
            )));
        }
        Ok(Self {
            entries: file.files,
            ..Self::empty(path)
        })
    }

    fn name_of(&self, path: &Path) -> String {
        let path = absolute(path);
        let mut ancestors = self.base.ancestors().enumerate();
        let relative =
            ancestors.find_map(|(ups, folder)| Some((ups, path.strip_prefix(folder).ok()?)));
        let (ups, rest) = relative.unwrap_or((0, &path));
        let rest = rest
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/");
        "../".repeat(ups) + &rest
    }

    /// A name that was not UTF-8 cannot be looked for.
    fn is_gone(&self, name: &str) -> bool {
        !name.contains(char::REPLACEMENT_CHARACTER) && !absolute(&self.base.join(name)).exists()
    }

    /// Takes the findings of `run`. Files that it has not looked at keep theirs.
    pub fn record(&mut self, run: &LintReport) -> Result<()> {
        let mut entries = std::mem::take(&mut self.entries);
        entries.retain(|name, _| !self.is_gone(name));
        let hashes: Vec<_> = run.files.par_iter().map(hash_if_acceptable).collect();
        for (file, sha256) in run.files.iter().zip(hashes) {
            let name = self.name_of(&file.path);
            entries.remove(&name);
            if let Some(sha256) = sha256.within(file.path.display())? {
                let rules = file
                    .findings
                    .iter()
                    .map(|finding| finding.rule.id().to_owned());
                entries.insert(
                    name,
                    Entry {
                        rules: rules.collect(),
                        sha256,
                    },
                );
            }
        }
        self.entries = entries;
        Ok(())
    }

    /// One line for each file, so that a change shows as one line in review.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_by(|(a, _), (b, _)| alphanumeric_sort::compare_str(a, b));
        let mut text = format!("{HEADER}version = {VERSION}\n\n[files]\n");
        for (name, Entry { rules, sha256 }) in entries {
            let rules: Vec<_> = rules.iter().map(|rule| quoted(rule)).collect();
            let entry = format!(
                "rules = [{}], sha256 = {}",
                rules.join(", "),
                quoted(sha256)
            );
            text += &format!("{} = {{ {entry} }}\n", quoted(name));
        }
        let output = Output::write(path, None, &|_| Ok(()), |out| {
            Ok(out.write_all(text.as_bytes())?)
        })?;
        output.commit(true, &FolderLock::around(path))
    }

    /// Takes the accepted findings out of `run`. A file may have moved, but a copy is a new file.
    pub fn apply(&self, run: &mut LintReport) {
        let mut moved: Vec<_> = self
            .entries
            .iter()
            .filter(|(name, _)| self.is_gone(name))
            .collect();
        let hashes: Vec<_> = run.files.par_iter().map(hash_if_acceptable).collect();
        for (file, sha256) in run.files.iter_mut().zip(hashes) {
            let own = self.entries.get(&self.name_of(&file.path));
            let Ok(Some(sha256)) = sha256 else {
                run.outdated += usize::from(own.is_some() && file.findings.is_empty());
                continue;
            };
            let entry = own.filter(|entry| entry.sha256 == sha256).or_else(|| {
                let position = moved.iter().position(|(_, entry)| entry.sha256 == sha256)?;
                Some(moved.remove(position).1)
            });
            let Some(entry) = entry else {
                run.changed.extend(own.map(|_| file.path.clone()));
                continue;
            };
            let count = file.findings.len();
            file.findings
                .retain(|finding| !entry.rules.contains(finding.rule.id()));
            run.baselined += count - file.findings.len();
            run.exempt.push(file.path.clone());
        }
        run.outdated += moved.len();
    }
}

/// A file that could not be checked is never accepted.
fn hash_if_acceptable(file: &LintedFile) -> Result<Option<String>> {
    let is_unreadable = file
        .findings
        .iter()
        .any(|finding| finding.rule == Rule::Unreadable);
    if file.findings.is_empty() || is_unreadable {
        return Ok(None);
    }
    hash(&file.path).map(Some)
}

/// JSON's strings are TOML's too, but for one control character.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace('\x7f', r"\u007f")
}
