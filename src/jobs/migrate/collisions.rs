//! Names that differ in the input, and are one name in the output's file system.
//!
//! Windows and macOS ignore case, and macOS also whether an accent is a character of its own.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use ckpt_core::fs::output::{PARTIAL_PREFIX, PARTIAL_SUFFIX};

/// Which differences between names a file system ignores.
#[derive(Clone, Copy)]
struct Folding {
    case: bool,
    accents: bool,
}

impl Folding {
    const ALL: Self = Self {
        case: true,
        accents: true,
    };

    /// Tries the nearest folder that exists. If that cannot be written, neither can the mirror.
    fn of(folder: &Path) -> Option<Self> {
        let absolute = std::path::absolute(folder).ok()?;
        let folder = absolute.ancestors().find(|folder| folder.is_dir())?;
        let prefix = format!("{PARTIAL_PREFIX}\u{e9}");
        let probe = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(PARTIAL_SUFFIX)
            .tempfile_in(folder)
            .ok()?;
        let name = probe.path().file_name()?.to_str()?;
        Some(Self {
            case: folder.join(name.to_uppercase()).exists(),
            accents: folder.join(name.nfd().collect::<String>()).exists(),
        })
    }

    fn fold(self, path: &Path) -> String {
        let mut name = path.to_string_lossy().into_owned();
        if self.accents {
            name = name.nfc().collect();
        }
        if self.case { name.to_lowercase() } else { name }
    }

    /// Each of `paths` that would take the place of an earlier one, with that one. Two folders
    /// merely become one.
    fn collisions<'a>(
        self,
        paths: &[&'a Path],
        folders: &HashSet<&Path>,
    ) -> HashMap<PathBuf, &'a Path> {
        let mut first_of = HashMap::new();
        let mut collisions = HashMap::new();
        for &path in paths {
            let first = *first_of.entry(self.fold(path)).or_insert(path);
            if first != path && !(folders.contains(first) && folders.contains(path)) {
                collisions.insert(path.to_owned(), first);
            }
        }
        collisions
    }
}

/// The collisions among `paths` if they are mirrored into `new`.
pub fn in_mirror<'a>(paths: &[&'a Path], new: &Path) -> HashMap<PathBuf, &'a Path> {
    let paths: Vec<_> = paths
        .iter()
        .copied()
        .filter(|path| path.to_str().is_some())
        .collect();
    if Folding::ALL.collisions(&paths, &HashSet::new()).is_empty() {
        return HashMap::new();
    }
    let folders = paths.iter().copied().filter(|path| path.is_dir()).collect();
    Folding::of(new).map_or_else(HashMap::new, |folding| folding.collisions(&paths, &folders))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_collide_by_what_the_file_system_ignores() {
        let paths = ["A", "a", "A/m.zip", "a/M.zip", "\u{e9}.zip", "e\u{301}.zip"].map(Path::new);
        let folders = HashSet::from([paths[0], paths[1]]);
        let colliding = |case, accents| {
            let mut later = Vec::from_iter(
                Folding { case, accents }
                    .collisions(&paths, &folders)
                    .into_keys(),
            );
            later.sort();
            later
        };
        assert!(colliding(false, false).is_empty());
        assert_eq!(colliding(true, false), [paths[3]]);
        assert_eq!(colliding(true, true), [paths[3], paths[5]]);
    }

    #[test]
    fn the_probe_agrees_with_the_file_system() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("name"), "").unwrap();
        let folding = Folding::of(&folder.path().join("new")).unwrap();
        assert_eq!(folding.case, folder.path().join("NAME").exists());
    }
}
