//! Builds archives and pickles byte by byte, and runs the programs in a folder of their own.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use base64::Engine;
use ckpt_migrate::{Checkpoint, ErrorKind, ReadOptions, Report, Rule, WriteOptions, migrate};
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::portable_shell;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository("fixtures/legacy").join(name)).unwrap()
}

pub fn open(name: &str) -> Checkpoint {
    Checkpoint::from_bytes(fixture(name)).unwrap()
}

/// What `ckpt-migrate` makes of a file with these bytes.
pub fn migrated(bytes: impl Into<Vec<u8>>) -> Vec<u8> {
    let folder = Folder::new().with("old.zip", bytes);
    let [old, new] = ["old.zip", "new.zip"].map(|name| folder.path(name));
    migrate(old, new, &ReadOptions::new(), &WriteOptions::new())
        .check()
        .unwrap();
    folder.read("new.zip")
}

pub fn examine(bytes: impl Into<Vec<u8>>) -> Report {
    ReadOptions::new().examine_bytes(bytes)
}

pub fn has(report: &Report, rule: Rule) -> bool {
    report.findings.iter().any(|finding| finding.rule == rule)
}

#[track_caller]
pub fn assert_fails(bytes: impl Into<Vec<u8>>, kind: ErrorKind, words: &str) {
    let error = examine(bytes).check().expect_err(words);
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "wanted {kind:?} with `{words}`, got {:?}: {error}",
        error.kind()
    );
}

pub fn position(bytes: &[u8], part: &[u8]) -> usize {
    bytes
        .windows(part.len())
        .position(|window| window == part)
        .unwrap_or_else(|| panic!("no {}", part.escape_ascii()))
}

/// Replaces the first `old`.
pub fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = position(bytes, old);
    [&bytes[..start], new, &bytes[start + old.len()..]].concat()
}

/// The members of a zip, in order.
#[derive(Clone, Default)]
pub struct Zip(pub Vec<(String, Vec<u8>)>);

impl Zip {
    pub fn of(bytes: &[u8]) -> Self {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).unwrap();
        let member = |index| {
            let mut file = archive.by_index(index).unwrap();
            let mut content = Vec::new();
            file.read_to_end(&mut content).unwrap();
            (file.name().unwrap().into_owned(), content)
        };
        Self(
            (0..ZipArchive::new(Cursor::new(bytes)).unwrap().len())
                .map(member)
                .collect(),
        )
    }

    /// A PPO archive in SB3's own layout, of which lint has nothing to say.
    pub fn clean() -> Self {
        Self::of(
            &WriteOptions::new()
                .format(ckpt_migrate::Format::Sb3)
                .to_bytes(&open("ppo-default.zip"))
                .unwrap(),
        )
    }

    pub fn portable(checkpoint: &Checkpoint) -> Self {
        Self::of(
            &WriteOptions::new()
                .format(ckpt_migrate::Format::Portable)
                .to_bytes(checkpoint)
                .unwrap(),
        )
    }

    pub fn get(&self, name: &str) -> &[u8] {
        &self
            .0
            .iter()
            .find(|(other, _)| other == name)
            .unwrap_or_else(|| panic!("no member {name}"))
            .1
    }

    pub fn with(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        match self.0.iter_mut().find(|(other, _)| other == name) {
            Some((_, old)) => *old = content.into(),
            None => self.0.push((name.to_owned(), content.into())),
        }
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.retain(|(other, _)| other != name);
        self
    }

    pub fn renamed(self, rename: impl Fn(&str) -> String) -> Self {
        Self(
            self.0
                .into_iter()
                .map(|(name, content)| (rename(&name), content))
                .collect(),
        )
    }

    pub fn edit(self, name: &str, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Self {
        let content = change(self.get(name));
        self.with(name, content)
    }

    pub fn edit_json(self, name: &str, change: impl FnOnce(&mut Value)) -> Self {
        let mut value = serde_json::from_slice(self.get(name)).unwrap();
        change(&mut value);
        self.with(name, value.to_string())
    }

    /// Changes one record of the zip inside a `.pth`.
    pub fn edit_torch(
        self,
        member: &str,
        record: &str,
        change: impl FnOnce(&[u8]) -> Vec<u8>,
    ) -> Self {
        self.edit(member, |inner| {
            Self::of(inner)
                .edit(&format!("archive/{record}"), change)
                .into()
        })
    }

    pub fn set(self, key: &str, value: Value) -> Self {
        self.edit_json("data", |data| data[key] = value)
    }

    pub fn pickle(self, key: &str, pickle: impl AsRef<[u8]>) -> Self {
        let encoded = base64::engine::general_purpose::STANDARD.encode(pickle);
        self.set(
            key,
            json!({ ":type:": "<class 'int'>", ":serialized:": encoded }),
        )
    }

    pub fn pickle_at(&self, key: &str) -> Vec<u8> {
        let data: Value = serde_json::from_str(
            &String::from_utf8_lossy(self.get("data")).replace("Infinity", "1"),
        )
        .unwrap();
        base64::engine::general_purpose::STANDARD
            .decode(data[key][":serialized:"].as_str().unwrap())
            .unwrap()
    }

    pub fn packed(&self, options: SimpleFileOptions) -> Vec<u8> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in &self.0 {
            writer.start_file(name, options).unwrap();
            writer.write_all(content).unwrap();
        }
        writer.finish().unwrap().into_inner()
    }

    pub fn deflated(&self) -> Vec<u8> {
        self.packed(SimpleFileOptions::default().compression_method(CompressionMethod::Deflated))
    }
}

impl From<Zip> for Vec<u8> {
    fn from(zip: Zip) -> Self {
        zip.packed(SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
    }
}

/// The pickle under `key` in a fixture's `data`.
pub fn pickle_in(name: &str, key: &str) -> Vec<u8> {
    Zip::of(&fixture(name)).pickle_at(key)
}

/// The rows of one Python's file in `fixtures/schedules`, each with its pickle.
pub fn pickled_schedules(minor: u8) -> Vec<(Value, Vec<u8>)> {
    let text =
        fs::read_to_string(repository(&format!("fixtures/schedules/py3{minor}.jsonl"))).unwrap();
    let row = |line| {
        let row: Value = serde_json::from_str(line).unwrap();
        let pickle = base64::engine::general_purpose::STANDARD
            .decode(row["pickle"].as_str().unwrap())
            .unwrap();
        (row, pickle)
    };
    text.lines().map(row).collect()
}

/// A temporary working folder.
pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Run {
    pub stdout: String,
    pub stderr: String,
    /// Both, with paths as the system spells them.
    printed: [String; 2],
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content.into()).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Every file under `name`, sorted.
    pub fn files(&self, name: &str) -> Vec<String> {
        let entries = walkdir::WalkDir::new(self.path(name))
            .sort_by_file_name()
            .into_iter()
            .map(Result::unwrap);
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files
            .map(|entry| {
                entry
                    .path()
                    .strip_prefix(self.path(name))
                    .unwrap()
                    .to_string_lossy()
                    .replace(std::path::MAIN_SEPARATOR, "/")
            })
            .collect()
    }

    /// The system's shell, with our programs on its `PATH`.
    pub fn shell(&self, line: &str) -> Command {
        #[cfg(unix)]
        let mut command = Command::new("bash");
        #[cfg(unix)]
        command.args(["-c", line]);
        #[cfg(windows)]
        let mut command = Command::new("cmd");
        #[cfg(windows)]
        std::os::windows::process::CommandExt::raw_arg(&mut command, format!("/s /c \"{line}\""));
        let inherited = std::env::var_os("PATH").unwrap();
        let path = [programs()]
            .into_iter()
            .chain(std::env::split_paths(&inherited));
        command
            .current_dir(self.0.path())
            .env("PATH", std::env::join_paths(path).unwrap());
        command
    }

    /// What a line in bash's syntax prints, on any system.
    pub fn output(&self, line: &str) -> Output {
        if cfg!(windows) {
            portable_shell::run(&programs(), self.0.path(), line)
        } else {
            self.shell(line).output().unwrap()
        }
    }

    /// Runs a line in bash's syntax, so that tests read as users type.
    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> Run {
        self.checked(line, self.output(line), code)
    }

    /// Runs a command that one of our programs has printed, in the system's own shell.
    #[track_caller]
    pub fn paste(&self, line: &str, code: i32) -> Run {
        self.checked(line, self.shell(line).output().unwrap(), code)
    }

    #[track_caller]
    fn checked(&self, line: &str, output: Output, code: i32) -> Run {
        let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let [stdout, stderr] = printed.clone().map(|text| self.with_slashes(text));
        assert_eq!(output.status.code(), Some(code), "{line}\n{stdout}{stderr}");
        Run {
            stdout,
            stderr,
            printed,
        }
    }

    /// Spells each path as Unix does, so that one expectation holds everywhere.
    fn with_slashes(&self, mut text: String) -> String {
        if cfg!(windows) {
            let entries = walkdir::WalkDir::new(self.0.path()).into_iter().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_dir());
            let names = folders.map(|entry| entry.file_name().to_string_lossy().into_owned());
            for name in names.chain([".".to_owned()]) {
                for separator in [r"\\", r"\"] {
                    text = text.replace(&format!("{name}{separator}"), &format!("{name}/"));
                }
            }
        }
        text
    }
}

/// Under an emulator, `scripts/platforms.sh` names a folder of scripts that start them in it.
fn programs() -> PathBuf {
    let built = Path::new(env!("CARGO_BIN_EXE_ckpt-migrate"))
        .parent()
        .unwrap();
    std::env::var_os("EMULATED_PROGRAMS").map_or_else(|| built.to_owned(), PathBuf::from)
}

/// What limits a command to 512 MiB. Windows and macOS have no such limit, and an emulator needs
/// more for itself.
pub fn memory_limit() -> &'static str {
    if cfg!(target_os = "linux") && std::env::var_os("EMULATED_PROGRAMS").is_none() {
        "ulimit -v 524288 && "
    } else {
        ""
    }
}

impl Run {
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no `{words}` in\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The first command in a report that is grouped by cause.
    pub fn first_fix(&self) -> &str {
        self.printed[0]
            .lines()
            .find_map(|line| line.strip_prefix("  to fix: "))
            .unwrap()
    }

    /// The command that a refusal ends with.
    pub fn suggestion(&self) -> &str {
        self.printed[1].lines().last().unwrap().trim()
    }
}
