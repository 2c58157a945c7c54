//! The settings of a run: the flags, over `ckpt-lint.toml` or `[tool.ckpt-lint]`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::arguments::Arguments;
use crate::api::ReadOptions;
use crate::base::output::folder_of;
use crate::base::text::shortened;
use crate::cli::program;
use crate::lint::Rule;
use crate::model::Release;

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

pub struct Settings {
    pub read: ReadOptions,
    pub oldest: Option<Release>,
    pub denies_warnings: bool,
    pub baseline: Option<PathBuf>,
    /// The flags that a suggested command must repeat.
    pub flags: String,
    ignored: Vec<Rule>,
    /// The folder of the settings file, to which patterns are relative.
    base: PathBuf,
    excluded: Vec<GlobMatcher>,
    ignored_under: Vec<(GlobMatcher, Vec<Rule>)>,
}

/// Shows the line as it is, so that a character which an editor hides is seen.
pub fn with_line(text: &str, error: &toml::de::Error) -> anyhow::Error {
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
    anyhow!(
        "line {line_number}, `{shown}`: {}{hint}",
        error.message().trim()
    )
}

/// `None` for a pyproject.toml without our table.
fn parse(path: &Path) -> anyhow::Result<Option<File>> {
    let text = std::fs::read_to_string(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let located = |error| with_line(text, &error);
    if path.file_name().is_none_or(|name| name != "pyproject.toml") {
        return toml::from_str(text).map(Some).map_err(located);
    }
    match toml::from_str::<PyProject>(text).map_err(located)?.tool {
        Tools {
            misspelt: Some(_), ..
        } => bail!("the table is called [tool.ckpt-lint], with a dash"),
        Tools { ours, .. } => Ok(ours),
    }
}

/// Only the working folder and its parents are searched: a folder of strangers' files must not
/// bring its own permissions.
fn find(arguments: &Arguments) -> anyhow::Result<(PathBuf, File)> {
    let here = std::env::current_dir()?;
    if let Some(path) = &arguments.config {
        let file = parse(path).and_then(|file| file.context("there is no [tool.ckpt-lint]"));
        return Ok((
            path.clone(),
            file.with_context(|| path.display().to_string())?,
        ));
    }
    let places = here
        .ancestors()
        .flat_map(|folder| ["ckpt-lint.toml", "pyproject.toml"].map(|name| folder.join(name)));
    for path in places.filter(|path| !arguments.no_config && path.is_file()) {
        if let Some(file) = parse(&path).with_context(|| path.display().to_string())? {
            return Ok((path, file));
        }
    }
    Ok((here.join("ckpt-lint.toml"), File::default()))
}

fn pattern(text: &str) -> anyhow::Result<GlobMatcher> {
    // macOS may spell an accent as a character of its own.
    let text: String = text.nfc().collect();
    let text = text.trim_start_matches("./").trim_end_matches('/');
    // As in .gitignore, a pattern without a slash matches at any depth.
    let anchored = if text.contains('/') {
        text.trim_start_matches('/').to_owned()
    } else {
        format!("**/{text}")
    };
    Ok(GlobBuilder::new(&anchored)
        .literal_separator(true)
        .build()?
        .compile_matcher())
}

fn ignorable(rules: impl Iterator<Item = crate::base::Result<Rule>>) -> anyhow::Result<Vec<Rule>> {
    let rules = rules.collect::<Result<Vec<_>, _>>()?;
    if rules.contains(&Rule::Unreadable) {
        bail!(
            "`unreadable` cannot be ignored, since such a file was not checked; list the file \
             under `exclude`"
        );
    }
    Ok(rules)
}

/// Without `.` and `..`, and without following links, so that patterns match the names that the
/// user sees.
pub fn absolute(path: &Path) -> PathBuf {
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

impl Settings {
    pub fn new(arguments: &Arguments) -> anyhow::Result<Self> {
        let (path, file) = find(arguments)?;
        let mut settings =
            Self::of_file(&path, &file).with_context(|| path.display().to_string())?;
        settings.read = arguments
            .allow
            .iter()
            .try_fold(settings.read, |read, class| read.allow(class))
            .context("--allow")?;
        settings.read = arguments
            .max_size
            .into_iter()
            .fold(settings.read, ReadOptions::max_size);
        settings.oldest = arguments.sb3.or(settings.oldest);
        if arguments.no_baseline || arguments.baseline.is_some() {
            settings.baseline.clone_from(&arguments.baseline);
        }
        settings.denies_warnings |= arguments.deny_warnings;
        settings
            .ignored
            .extend(ignorable(arguments.ignore.iter().copied().map(Ok))?);
        let allowed = file
            .allow
            .iter()
            .chain(&arguments.allow)
            .map(|class| format!(" --allow {}", crate::base::shell::shell_word(class)));
        settings.flags = allowed
            .chain(settings.oldest.map(|release| format!(" --sb3 {release}")))
            .collect();
        if settings.read.max_size != ReadOptions::new().max_size {
            settings.flags += &format!(" --max-size {}", settings.read.max_size);
        }
        Ok(settings)
    }

    fn of_file(path: &Path, file: &File) -> anyhow::Result<Self> {
        let rules = |ids: &[String]| ignorable(ids.iter().map(|id| id.parse()));
        let read = file
            .allow
            .iter()
            .try_fold(ReadOptions::new(), |read, class| read.allow(class))
            .context("allow")?;
        let max_size = file
            .max_size
            .as_deref()
            .map(program::parse_size)
            .transpose()
            .map_err(|why| anyhow!("max-size: {why}"))?;
        let per_path = file
            .per_path_ignores
            .iter()
            .map(|(glob, ids)| Ok((pattern(glob)?, rules(ids)?)));
        Ok(Self {
            read: max_size.into_iter().fold(read, ReadOptions::max_size),
            oldest: file
                .sb3
                .as_deref()
                .map(str::parse)
                .transpose()
                .context("sb3")?,
            denies_warnings: file.deny_warnings,
            baseline: file
                .baseline
                .as_ref()
                .map(|name| folder_of(path).join(name)),
            flags: String::new(),
            ignored: rules(&file.ignore).context("ignore")?,
            base: absolute(path)
                .parent()
                .map(Path::to_owned)
                .unwrap_or_default(),
            excluded: file
                .exclude
                .iter()
                .map(|glob| pattern(glob))
                .collect::<anyhow::Result<_>>()
                .context("exclude")?,
            ignored_under: per_path
                .collect::<anyhow::Result<_>>()
                .context("per-path-ignores")?,
        })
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

    pub fn excludes(&self, path: &Path) -> bool {
        self.excluded
            .iter()
            .any(|pattern| self.matches(pattern, path))
    }

    pub fn ignored_in(&self, path: &Path) -> Vec<Rule> {
        let under = self
            .ignored_under
            .iter()
            .filter(|(pattern, _)| self.matches(pattern, path))
            .flat_map(|(_, rules)| rules);
        self.ignored.iter().chain(under).copied().collect()
    }
}
