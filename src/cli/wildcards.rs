//! Expands `*` and `?` in the paths of inputs on Windows, where neither cmd nor PowerShell does.

use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::builder::{PathBufValueParser, TypedValueParser};

/// No Windows name holds those two, so a word with one can only be a pattern.
pub fn expand(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut expanded = Vec::new();
    for path in paths {
        match path.to_str() {
            Some(pattern)
                if cfg!(windows) && pattern.trim_start_matches(r"\\?\").contains(['*', '?']) =>
            {
                expanded.extend(matches(pattern)?)
            }
            _ => expanded.push(path.clone()),
        }
    }
    Ok(expanded)
}

/// The parser of an argument that takes one input.
pub fn one_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| expand_one(&path))
}

fn expand_one(path: &Path) -> anyhow::Result<PathBuf> {
    match <[PathBuf; 1]>::try_from(expand(&[path.to_owned()])?) {
        Ok([only]) => Ok(only),
        Err(all) => bail!(
            "{} matches {} files; name one of them",
            path.display(),
            all.len()
        ),
    }
}

fn matches(pattern: &str) -> anyhow::Result<Vec<PathBuf>> {
    let options = glob::MatchOptions {
        case_sensitive: false,
        // As in bash, which keeps macOS's `._` files out.
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    // A bracket is an ordinary character in a Windows name.
    let found = glob::glob_with(&pattern.replace('[', "[[]").replace("**", "*"), options)?;
    let mut paths = found.collect::<Result<Vec<_>, _>>()?;
    if paths.is_empty() {
        bail!("{pattern} matches no file");
    }
    paths.sort_by(|a, b| alphanumeric_sort::compare_path(a, b));
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_ignores_case_and_takes_brackets_literally() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["m[1]_10.ZIP", "m[1]_9.zip", "m1_9.zip", "._m[1]_9.zip"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let pattern = folder.path().join("m[1]_*.zip");
        let wanted = ["m[1]_9.zip", "m[1]_10.ZIP"].map(|name| folder.path().join(name));
        assert_eq!(matches(pattern.to_str().unwrap()).unwrap(), wanted);
        assert!(matches(folder.path().join("*.pkl").to_str().unwrap()).is_err());
    }
}
