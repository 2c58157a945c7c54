//! Where a folder's files go, and the folders, links and plain copies of its mirror. No write leads
//! back into the input.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
use std::path::{Component, Path, PathBuf};

use ckpt_core::error::{Error, Result, Within};
use ckpt_core::fs::access::Access;
use ckpt_core::fs::output;
use ckpt_core::fs::output::{FolderLock, Output};
use ckpt_core::{Remedy, message};

pub struct Mirror<'a> {
    old: &'a Path,
    new: &'a Path,
    overwrites: bool,
    /// Without links: the input, and each place outside it that one of its links leads to.
    inputs: Vec<PathBuf>,
}

/// Where `path` will be once it is made, without links.
fn real_place(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = |ancestor: &Path| {
        Some(
            ancestor
                .canonicalize()
                .ok()?
                .join(absolute.strip_prefix(ancestor).ok()?),
        )
    };
    absolute
        .ancestors()
        .find_map(real)
        .unwrap_or_else(|| absolute.clone())
}

impl<'a> Mirror<'a> {
    /// Fails if a run would read what it writes, or write over its input.
    pub fn new(old: &'a Path, new: &'a Path, overwrites: bool) -> Result<Self> {
        output::check_name(new)?;
        output::check_route(new)?;
        let real_old = old.canonicalize()?;
        let real_new = real_place(new);
        if real_new.starts_with(&real_old) || real_old.starts_with(&real_new) {
            return Err(Error::invalid(format!(
                "{}: the two folders overlap; name one that lies apart, or migrate in place",
                new.display()
            )));
        }
        if new.exists() && !new.is_dir() {
            return Err(Error::invalid(format!(
                "{}: this is a file, and a folder can only be migrated into a folder",
                new.display()
            )));
        }
        Ok(Self {
            old,
            new,
            overwrites,
            inputs: vec![real_old],
        })
    }

    /// What a link in the input leads to is input too, unless that is the mirror itself or a folder
    /// above it.
    pub fn protect_link(&mut self, link: &Path) {
        if let Ok(place) = link.canonicalize()
            && !place.starts_with(&self.inputs[0])
            && !real_place(self.new).starts_with(&place)
        {
            self.inputs.push(place);
        }
    }

    pub fn target(&self, path: &Path) -> PathBuf {
        self.new.join(path.strip_prefix(self.old).unwrap_or(path))
    }

    /// A file's name is replaced and never followed, so only the folders on the way can lead
    /// elsewhere.
    pub fn check(&self, target: &Path) -> Result<()> {
        output::check_name(target)?;
        let mut folders = target
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.new && folder.starts_with(self.new));
        if let Some(link) = folders.find(|folder| folder.is_symlink()) {
            return Err(Error::invalid(format!(
                "{}: {} is a link, and nothing is written through one",
                target.display(),
                link.display()
            )));
        }
        let place =
            real_place(output::folder_of(target)).join(target.file_name().unwrap_or_default());
        if self.inputs.iter().any(|input| place.starts_with(input)) {
            return Err(Error::invalid(format!(
                "{}: a link in the input leads here, and an input is never replaced",
                target.display()
            )));
        }
        Ok(())
    }

    /// Makes the mirror of the folder `path`, as private as that. Returns whether it is new.
    pub fn make_folder(&self, path: &Path) -> Result<bool> {
        let target = self.target(path);
        if path != self.old {
            self.check(&target)?;
            self.remove_link(&target)?;
        }
        if target.is_dir() {
            return Ok(false);
        }
        fs::create_dir_all(output::folder_of(&target.components().collect::<PathBuf>()))?;
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(&target)
            .within(target.display())?;
        Ok(true)
    }

    /// This comes last, since a folder may be read-only.
    pub fn finish_folder(&self, path: &Path) -> Result<()> {
        let target = self.target(path);
        let Some(access) = Access::at(path) else {
            return Ok(());
        };
        fs::File::open(&target)
            .and_then(|folder| access.give_to(&folder))
            .within(target.display())
    }

    fn remove_link(&self, target: &Path) -> Result<()> {
        if !target.is_symlink() {
            return Ok(());
        }
        if !self.overwrites {
            return Err(Error::invalid(message![
                "this is a link, where the input has something else; pass ",
                Remedy::Overwrite,
                " to replace it"
            ])
            .within(target.display()));
        }
        // On Windows a link to a folder is a folder.
        fs::remove_file(target)
            .or_else(|_| fs::remove_dir(target))
            .within(target.display())
    }

    /// Whether the link `path` leads to something outside the input.
    pub fn leads_out(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|place| !place.starts_with(&self.inputs[0]))
    }

    /// A link into the input gets to lead to the same place in the mirror, and any other to where
    /// it led.
    fn mirrored_link(&self, path: &Path, given: PathBuf) -> PathBuf {
        let Ok(place) = path.canonicalize() else {
            return given;
        };
        let Ok(inside) = place.strip_prefix(&self.inputs[0]) else {
            return if given.is_absolute() { given } else { place };
        };
        let depth = path.strip_prefix(self.old).map_or(0, |relative| {
            relative.components().count().saturating_sub(1)
        });
        let ups = given
            .components()
            .filter(|part| *part == Component::ParentDir)
            .count();
        if given.is_relative() && ups <= depth {
            return given;
        }
        let link: PathBuf = std::iter::repeat_n(Component::ParentDir, depth)
            .chain(inside.components())
            .collect();
        if link.as_os_str().is_empty() {
            PathBuf::from(".")
        } else {
            link
        }
    }

    /// Copies a link or a plain file.
    pub fn copy(&self, path: &Path) -> Result<()> {
        let target = self.target(path);
        self.check(&target)?;
        // A link needs a privilege on Windows, so there a link to a file becomes a copy.
        if let Ok(given) = fs::read_link(path)
            && (cfg!(unix) || path.is_dir())
        {
            let link = self.mirrored_link(path, given);
            if fs::read_link(&target).is_ok_and(|existing| existing == link) {
                return Ok(());
            }
            self.remove_link(&target)?;
            return symlink(link, &target).within(target.display());
        }
        if !path.is_file() {
            return Err(Error::invalid(format!(
                "{}: only files, folders and links can be copied",
                path.display()
            )));
        }
        if !target.is_symlink() && output::has_same_content(path, &target) {
            return Ok(());
        }
        if target.is_file() && !self.overwrites {
            return Err(Error::invalid(message![
                "the file exists and differs; pass ",
                Remedy::Overwrite,
                " to replace it"
            ])
            .within(target.display()));
        }
        Output::check(&target, self.overwrites)?;
        let copy = Output::copy(path, &target)?;
        let lock = FolderLock::around(&target);
        // A second run may have been quicker.
        if !target.is_symlink() && copy.is_already_there() {
            return Ok(());
        }
        copy.commit(self.overwrites, &lock)
    }
}
