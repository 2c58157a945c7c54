//! The settings of a lint, and the file that holds them: `ckpt-lint.toml` or `[tool.ckpt-lint]`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use crate::jobs::Control;
use ckpt_core::Remedy;
use ckpt_core::error::{Error, Result, Within};
use ckpt_core::fs::output::folder_of;
use ckpt_core::lint::Rule;
use ckpt_core::model::Release;
use ckpt_core::read::ReadOptions;
use ckpt_core::text::shortened;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    /// A string, since TOML reads the number 2.10 as 2.1.
    sb3: Option<String>,
    allow: Vec<String>,
    ignore: Vec<String>,
    deny_warnings: bool,
    max_size: Option<String>,
    exclude: Vec<String>,
    baseline: Option<PathBuf>,
    per_path_ignores: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct PyProject {
    #[serde(default)]
    tool: Tools,
}

#[derive(Default, Deserialize)]
struct Tools {
    #[serde(rename = "ckpt-lint")]
    ours: Option<File>,
    #[serde(rename = "ckpt_lint")]
    misspelt: Option<serde::de::IgnoredAny>,
}

/// What `ckpt-lint` does. Start from [`new`](Self::new) or from a settings file.
#[derive(Clone, Debug, Default)]
pub struct Lint {
    /// The oldest SB3 release that must load the files. What fails there is an error.
    pub oldest_sb3: Option<Release>,
    /// Whether warnings, and pickles that cannot be checked, fail the lint too.
    pub deny_warnings: bool,
    /// The file of findings that are accepted for as long as their files do not change.
    pub baseline: Option<PathBuf>,
    /// Whether to leave alone a named file that is none of SB3's, as in a folder.
    pub scan: bool,
    /// Progress and stopping.
    pub control: Control,
    pub(super) read: ReadOptions,
    /// The options that a migration must repeat.
    pub(super) repeated: Vec<Remedy>,
    ignored: Vec<Rule>,
    /// The folder of the settings file, to which patterns are relative.
    base: PathBuf,
    excluded: Vec<GlobMatcher>,
    ignored_under: Vec<(GlobMatcher, Vec<Rule>)>,
}

/// Shows the line as it is, so that a character which an editor hides is seen.
pub(super) fn with_line(text: &str, error: &toml::de::Error) -> Error {
    let start = error.span().map_or(0, |span| span.start);
    let line_number = 1 + text
        .bytes()
        .take(start)
        .filter(|&byte| byte == b'\n')
        .count();
    let line = text.lines().nth(line_number - 1).unwrap_or_default();
    let shown = shortened(line, 80).replace(
        |character: char| character.is_whitespace() && !character.is_ascii(),
        "<not a plain space>",
    );
    let hint = if error.message().ends_with("expected a string") {
        "; put it in quotes"
    } else {
        ""
    };
    Error::invalid(format!(
        "line {line_number}, `{shown}`: {}{hint}",
        error.message().trim()
    ))
}

/// `None` for a pyproject.toml without our table.
fn parse(path: &Path) -> Result<Option<File>> {
    let text = std::fs::read_to_string(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let located = |error| with_line(text, &error);
    if path.file_name().is_none_or(|name| name != "pyproject.toml") {
        return toml::from_str(text).map(Some).map_err(located);
    }
    match toml::from_str::<PyProject>(text).map_err(located)?.tool {
        Tools {
            misspelt: Some(_), ..
        } => Err(Error::invalid(
            "the table is called [tool.ckpt-lint], with a dash",
        )),
        Tools { ours, .. } => Ok(ours),
    }
}

fn pattern(text: &str) -> Result<GlobMatcher> {
    // macOS may spell an accent as a character of its own.
    let text: String = text.nfc().collect();
    // It would be a separator on Windows, and an escape elsewhere.
    if text.contains('\\') {
        return Err(Error::invalid(format!(
            "`{text}` has a backslash; write / between folders on every system, and [*] for a literal *"
        )));
    }
    let text = text.trim_start_matches("./").trim_end_matches('/');
    // As in .gitignore, a pattern without a slash matches at any depth.
    let anchored = if text.contains('/') {
        text.trim_start_matches('/').to_owned()
    } else {
        format!("**/{text}")
    };
    let glob = GlobBuilder::new(&anchored).literal_separator(true).build();
    Ok(glob
        .map_err(|error| Error::invalid(error.to_string()))?
        .compile_matcher())
}

fn ignorable(rule: Rule) -> Result<Rule> {
    if rule == Rule::Unreadable {
        return Err(Error::invalid(
            "`unreadable` cannot be ignored, since such a file was not checked; leave the file out, or list it under `exclude` in a settings file",
        ));
    }
    Ok(rule)
}

/// Without `.` and `..`, and without following links, so that patterns match the names that the
/// user sees.
pub(super) fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path)
        .unwrap_or_else(|_| path.to_owned())
        .components()
    {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

impl Lint {
    /// Every rule, and no settings file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the settings of the nearest `ckpt-lint.toml` or `pyproject.toml` in or above the working
    /// folder. The checked folders are not searched: strangers' files must not bring their own permissions.
    ///
    /// # Errors
    /// If that file has a mistake.
    pub fn from_nearest_config() -> Result<Self> {
        for folder in std::env::current_dir()?.ancestors() {
            for path in ["ckpt-lint.toml", "pyproject.toml"].map(|name| folder.join(name)) {
                if path.is_file()
                    && let Some(file) = parse(&path).within(path.display())?
                {
                    return Self::of_file(&path, &file).within(path.display());
                }
            }
        }
        Ok(Self::new())
    }

    /// Takes the settings of this file.
    ///
    /// # Errors
    /// If it cannot be read, or has a mistake.
    pub fn from_config(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file =
            parse(path).and_then(|file| file.ok_or(Error::invalid("there is no [tool.ckpt-lint]")));
        file.and_then(|file| Self::of_file(path, &file))
            .within(path.display())
    }

    /// Accepts a reference to this class of the user's.
    ///
    /// # Errors
    /// As [`ReadOptions::allow`].
    pub fn allow(mut self, class: &str) -> Result<Self> {
        self.read = self.read.allow(class)?;
        self.repeated.push(Remedy::Allow(class.to_owned()));
        Ok(self)
    }

    /// Leaves out the findings of `rule`.
    ///
    /// # Errors
    /// For [`Rule::Unreadable`].
    pub fn ignore(mut self, rule: Rule) -> Result<Self> {
        self.ignored.push(ignorable(rule)?);
        Ok(self)
    }

    /// As [`ReadOptions::max_size`].
    #[must_use]
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.read = self.read.max_size(bytes);
        self.repeated.push(Remedy::MaxSize(bytes));
        self
    }

    fn of_file(path: &Path, file: &File) -> Result<Self> {
        let rules = |ids: &[String]| {
            ids.iter()
                .map(|id| ignorable(id.parse()?))
                .collect::<Result<Vec<_>>>()
        };
        let excluded = file.exclude.iter().map(|glob| pattern(glob));
        let per_path = file
            .per_path_ignores
            .iter()
            .map(|(glob, ids)| Ok((pattern(glob)?, rules(ids)?)));
        let mut lint = Self {
            oldest_sb3: file
                .sb3
                .as_deref()
                .map(str::parse)
                .transpose()
                .within("sb3")?,
            deny_warnings: file.deny_warnings,
            baseline: file
                .baseline
                .as_ref()
                .map(|name| folder_of(path).join(name)),
            ignored: rules(&file.ignore).within("ignore")?,
            base: folder_of(&absolute(path)).to_owned(),
            excluded: excluded.collect::<Result<_>>().within("exclude")?,
            ignored_under: per_path.collect::<Result<_>>().within("per-path-ignores")?,
            ..Self::default()
        };
        for class in &file.allow {
            lint = lint.allow(class).within("allow")?;
        }
        if let Some(size) = &file.max_size {
            lint = lint.max_size(ckpt_core::limits::parse_size(size).within("max-size")?);
        }
        Ok(lint)
    }

    /// A pattern that matches a folder matches everything in it.
    fn matches(&self, pattern: &GlobMatcher, path: &Path) -> bool {
        let path = absolute(path);
        path.strip_prefix(&self.base).is_ok_and(|relative| {
            relative
                .ancestors()
                .any(|part| pattern.is_match(part.to_string_lossy().nfc().collect::<String>()))
        })
    }

    pub(super) fn excludes(&self, path: &Path) -> bool {
        self.excluded
            .iter()
            .any(|pattern| self.matches(pattern, path))
    }

    pub(super) fn ignored_in(&self, path: &Path) -> Vec<Rule> {
        let under = self
            .ignored_under
            .iter()
            .filter(|(pattern, _)| self.matches(pattern, path))
            .flat_map(|(_, rules)| rules);
        self.ignored.iter().chain(under).copied().collect()
    }
}
