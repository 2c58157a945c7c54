//! Each target puts its input inside a small, sound archive, since random bytes would die at the
//! first checksum.

use std::io::{Cursor, Read, Write};
use std::sync::LazyLock;

use base64::Engine;
use ckpt_migrate::jobs::{Lint, Verdict};
use ckpt_migrate::{
    Checkpoint, ErrorKind, Format, Map, Policy, ReadOptions, RecoveredNetwork, Schedule, Space,
    Value, WriteOptions,
};
use zip::write::SimpleFileOptions;

type Members = Vec<(String, Vec<u8>)>;

static SMALLEST: LazyLock<Checkpoint> = LazyLock::new(|| {
    let no_layers = Map::from_iter([("net_arch", Value::List(Vec::new()))]);
    Checkpoint::new_ppo(Space::discrete(1), Space::discrete(1), no_layers).unwrap()
});
static VIEW: LazyLock<Members> = LazyLock::new(|| {
    unzip(
        &WriteOptions::new()
            .format(Format::Sb3)
            .to_bytes(&SMALLEST)
            .unwrap(),
    )
});
/// In the order in which seeds.py numbers them.
static FROZEN: LazyLock<[Members; 3]> = LazyLock::new(|| {
    let archives: [&[u8]; 3] = [
        include_bytes!("../../fixtures/format-1/ppo-dict-gsde.zip"),
        include_bytes!("../../fixtures/format-1/ppo-sym.zip"),
        include_bytes!("../../fixtures/format-1/recurrent-cuda.zip"),
    ];
    archives.map(|bytes| {
        unzip(bytes)
            .into_iter()
            .filter(|(name, _)| name.ends_with(".safetensors"))
            .collect()
    })
});

/// A whole file of any kind.
pub fn archive(input: &[u8]) {
    check(input.to_vec());
}

/// A value in `data`, or statistics or a replay buffer.
pub fn pickle(input: &[u8]) {
    check(with_pickle("extra", input));
    check(input.to_vec());
}

/// The key suggests a schedule, so a function under it is executed.
pub fn bytecode(input: &[u8]) {
    check(with_pickle("extra_schedule", input));
}

/// The `policy_kwargs` of an agent with a features extractor of its own.
pub fn network(input: &[u8]) {
    static AGENT: LazyLock<Members> =
        LazyLock::new(|| unzip(include_bytes!("../../fixtures/networks/agent.zip")));
    let data = &AGENT.iter().find(|(name, _)| name == "data").unwrap().1;
    let mut data: serde_json::Value = serde_json::from_slice(data).unwrap();
    data["policy_kwargs"][":serialized:"] = base64::engine::general_purpose::STANDARD
        .encode(input)
        .into();
    check(zip(&AGENT, "data", data.to_string().as_bytes()));
}

/// The description of a network. One that is accepted must read back.
pub fn description(input: &[u8]) {
    if let Ok(network) = RecoveredNetwork::from_json(&String::from_utf8_lossy(input)) {
        assert!(RecoveredNetwork::from_json(&network.to_json().unwrap()).unwrap() == network);
    }
}

/// A legacy stream, or the pickle of a zipped one whose storages have 32 bytes each.
pub fn torch(input: &[u8]) {
    let storages = (0..8)
        .map(|key| (format!("archive/data/{key}"), vec![1; 32]))
        .collect();
    for member in [input, &zip(&storages, "archive/data.pkl", input)] {
        check(zip(&VIEW, "extra.pth", member));
    }
}

/// The first byte picks the tensors that go with the manifest.
pub fn manifest(input: &[u8]) {
    if let Some((&which, manifest)) = input.split_first() {
        check(zip(
            &FROZEN[usize::from(which) % 3],
            "manifest.json",
            manifest,
        ));
    }
}

/// The text of a schedule. It is quick, since no table is sampled.
pub fn formula(input: &[u8]) {
    let Ok(schedule) = String::from_utf8_lossy(input).parse::<Schedule>() else {
        return;
    };
    assert_eq!(schedule.to_string().parse::<Schedule>().unwrap(), schedule);
    for progress in [1.0, 0.5, 0.0, -0.5] {
        drop(schedule.at_or_last(progress));
    }
}

/// Any text after `--set`. A schedule must also come back from an archive.
pub fn setting(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    drop(
        ReadOptions::new()
            .set("extra", &text)
            .from_bytes(zip(&VIEW, "notes.txt", b"")),
    );
    let Ok(schedule) = text.parse::<Schedule>() else {
        return;
    };
    let mut checkpoint = SMALLEST.clone();
    checkpoint.schedules.insert("clip_range", schedule);
    if let Ok(bytes) = WriteOptions::new().to_bytes(&checkpoint) {
        assert_eq!(
            Checkpoint::from_bytes(bytes).unwrap().schedules,
            checkpoint.schedules
        );
    }
}

/// The first byte picks the agent. Each line is a list for `--observations`, or behind `!` for
/// `--actions`. What is accepted must add up.
pub fn list(input: &[u8]) {
    const AGENTS: [&[u8]; 5] = [
        include_bytes!("../../fixtures/legacy/crossq.zip"),
        include_bytes!("../../fixtures/legacy/maskable.zip"),
        include_bytes!("../../fixtures/legacy/qrdqn.zip"),
        include_bytes!("../../fixtures/format-1/ppo-dict-gsde.zip"),
        include_bytes!("../../fixtures/format-1/recurrent-cuda.zip"),
    ];
    let Some((&which, text)) = input.split_first() else {
        return;
    };
    let text = String::from_utf8_lossy(text);
    let options = text.lines().try_fold(ReadOptions::new(), |options, line| {
        match line.strip_prefix('!') {
            Some(list) => options.actions(list),
            None => options.observations(line),
        }
    });
    let Ok(options) = options else {
        return;
    };
    match options.from_bytes(AGENTS[usize::from(which) % AGENTS.len()]) {
        Ok(checkpoint) => checkpoint.validate().unwrap(),
        Err(error) => assert_ne!(error.kind(), ErrorKind::Refused, "{error}"),
    }
}

/// The text of a baseline. One that is written again must then accept the file beside it.
pub fn baseline(input: &[u8]) {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let [file, baseline] = ["a.zip", "baseline.toml"].map(|name| FOLDER.path().join(name));
    std::fs::write(&file, with_pickle("extra", b"cos\nsystem\n.")).unwrap();
    std::fs::write(&baseline, input).unwrap();
    let mut lint = Lint::new();
    lint.baseline = Some(baseline.clone());
    if lint.run(&[&file]).is_ok() {
        let written = lint.write_baseline(&[&file], &baseline).unwrap();
        assert_eq!(written.verdict(), Verdict::Passed);
        assert_eq!(lint.run(&[&file]).unwrap().verdict(), Verdict::Passed);
    }
}

/// Whatever is accepted must be written as an archive that reads back, and is then written to the
/// same bytes.
fn check(file: Vec<u8>) {
    let Ok(checkpoint) = Checkpoint::from_bytes(file) else {
        return;
    };
    for (_, schedule) in checkpoint.schedules.iter() {
        drop((schedule.to_string(), schedule.at_or_last(-0.5)));
    }
    if let Ok(policy) = Policy::new(&checkpoint) {
        drop(policy.predict(&vec![0.0; checkpoint.observation_space.flat_len().unwrap()]));
    }
    let Ok(written) = WriteOptions::new().to_bytes(&checkpoint) else {
        return;
    };
    match Checkpoint::from_bytes(written.clone()) {
        Err(error) if error.kind() == ErrorKind::Limit => {}
        again => assert!(WriteOptions::new().to_bytes(&again.unwrap()).unwrap() == written),
    }
}

fn with_pickle(key: &str, pickle: &[u8]) -> Vec<u8> {
    let data = &VIEW.iter().find(|(name, _)| name == "data").unwrap().1;
    let entry = format!(
        r#"{{"{key}": {{":serialized:": "{}"}},"#,
        base64::engine::general_purpose::STANDARD.encode(pickle)
    );
    zip(&VIEW, "data", &[entry.as_bytes(), &data[1..]].concat())
}

fn zip(members: &Members, name: &str, content: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let others = members
        .iter()
        .map(|(name, content)| (name.as_str(), content.as_slice()))
        .filter(|(other, _)| *other != name);
    for (name, content) in [(name, content)].into_iter().chain(others) {
        writer
            .start_file(
                name,
                SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
            )
            .unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn unzip(bytes: &[u8]) -> Members {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let count = archive.len();
    let member = |index| {
        let (mut file, mut content) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut content).unwrap();
        (file.name().unwrap().into_owned(), content)
    };
    (0..count).map(member).collect()
}
