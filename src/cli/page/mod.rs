//! Reports as self-contained HTML pages. `maud` escapes every string, and a page has no script.

mod chart;
mod checkpoint;
mod defaults;
mod diff;
mod ranking;
mod run;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use ckpt_core::error::{Error, Result, Within};
use ckpt_core::fs::output::{FolderLock, Output};
use ckpt_core::{ReadOptions, text::printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(super) use checkpoint::file;
pub(super) use diff::diff;
pub use ranking::episodes;
pub(super) use ranking::ranking;
pub(super) use run::run;

use crate::jobs::{self, Control, walk};

const GENERATOR: &str = r#"<meta name="generator" content="ckpt-migrate">"#;

/// The page of a file or a folder, which Python shows in a notebook.
///
/// # Errors
/// As [`jobs::inspect`] and [`jobs::check_run`].
pub fn of(path: &Path, options: &ReadOptions, control: &Control) -> Result<String> {
    if !walk::is_searched(path) {
        return Ok(file(path, &jobs::inspect(path, options)?));
    }
    let (rows, health) = super::inspect::run::check(path, options, control)?;
    Ok(run(path, &rows, &health))
}

/// Where a page goes. It replaces an earlier page of ours, and no other file.
pub(super) struct Target(PathBuf);

impl Target {
    pub fn new(path: &Path) -> Result<Self> {
        Output::check(path, true)?;
        let mut head = Vec::new();
        if let Ok(file) = std::fs::File::open(path) {
            file.take(200)
                .read_to_end(&mut head)
                .within(path.display())?;
        }
        if !head.is_empty() && !String::from_utf8_lossy(&head).contains(GENERATOR) {
            return Err(Error::invalid(
                "this file is no page of ours, so it is not replaced; name another",
            )
            .within(path.display()));
        }
        Ok(Self(path.to_owned()))
    }

    pub fn write(&self, page: &str) -> Result<()> {
        let output = Output::write(&self.0, None, &|_| Ok(()), |out| {
            Ok(out.write_all(page.as_bytes())?)
        })?;
        output.commit(true, &FolderLock::around(&self.0))
    }
}

fn page(title: &str, body: &Markup) -> String {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                (PreEscaped(GENERATOR))
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { h1 { (title) } (body) } }
        }
    }
    .into_string()
}

/// A page may be passed on, so it names a file from `root` on, and not by its place on this machine.
fn name(path: &Path, root: &Path) -> String {
    let within = path
        .strip_prefix(root)
        .ok()
        .filter(|rest| !rest.as_os_str().is_empty());
    let whole = std::path::absolute(path).unwrap_or_default();
    printable(
        &within
            .map(Path::as_os_str)
            .or(whole.file_name())
            .unwrap_or(path.as_os_str())
            .to_string_lossy(),
    )
}

/// The first `texts` columns are text, and the others numbers.
fn table(headings: &[&str], texts: usize, rows: impl IntoIterator<Item = Vec<String>>) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for (column, heading) in headings.iter().enumerate() { th.number[column >= texts] { (heading) } } } }
            tbody { @for row in rows { tr { @for (column, cell) in row.iter().enumerate() { td.number[column >= texts] { (cell) } } } } }
        } }
    }
}
