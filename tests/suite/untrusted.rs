//! The mistakes that pickle scanners and `torch.load` have shipped. `os.getcwd` stands in for a
//! payload.

use ckpt_migrate::ErrorKind::{Damaged, Refused};
use ckpt_migrate::{Checkpoint, ReadOptions, Rule, WriteOptions};
use serde_json::json;

use crate::support::{
    Folder, Zip, assert_fails, examine, fixture, has, migrated, open, pickle_in, position, replaced,
};

const PAYLOAD: &[u8] = b"cos\ngetcwd\n(tR";

fn extra(pickle: impl AsRef<[u8]>) -> Zip {
    Zip::clean().pickle("extra", pickle)
}

#[track_caller]
fn assert_rejected(file: impl Into<Vec<u8>>) {
    let report = examine(file);
    assert!(
        report.check().is_err(),
        "accepted, with {:?}",
        report.findings
    );
}

/// Puts opcodes in front of a pickle's first, where no frame covers them.
fn prefixed(pickle: &[u8], opcodes: &[u8]) -> Vec<u8> {
    [&pickle[..2], opcodes, &pickle[2..]].concat()
}

#[test]
fn only_exact_names_are_known() {
    for name in [
        "numpy\nload",
        "numpy.testing\nndarray",
        "numpy\nndarray.tofile",
        "collections\nOrderedDict.fromkeys",
        "torch\nload",
        "Numpy\nndarray",
    ] {
        assert_fails(
            extra(format!("c{name}\n(tR.")),
            Refused,
            &name.replace('\n', "."),
        );
    }
    assert_fails(
        extra(b"\x80\x04\x8c\x0bcollections\x8c\x10_sys.getrefcount\x93N\x85R."),
        Refused,
        "_sys.getrefcount",
    );
    assert_fails(extra("(ios\ngetcwd\n."), Refused, "os.getcwd");
}

#[test]
fn a_name_that_reaches_the_system_cannot_be_allowed() {
    for name in [
        "os.system",
        "builtins.eval",
        "mine.Net=subprocess.Popen",
        "torch.load",
    ] {
        assert!(ReadOptions::new().allow(name).is_err(), "{name}");
    }
    let called = ReadOptions::new()
        .allow("mine.Net")
        .unwrap()
        .examine_bytes(extra("cmine\nNet\n(tR."));
    assert!(
        called.check().is_err(),
        "allowing a name does not allow a call to it"
    );
}

#[test]
fn known_names_check_their_arguments_and_their_state() {
    assert_rejected(extra(
        b"\x80\x03cnumpy\nndarray\n((K\x01tVO\nC\x08AAAAAAAAtR.",
    ));
    assert_rejected(extra(b"\x80\x03cnumpy\nndarray\n((K\x09tVf4\nC\x04AAAAtR."));
    assert_rejected(extra("cnumpy\nndarray\n(Vshape\nI1\ndb."));
    assert_rejected(extra("cnumpy\nndarray\nVkey\nI1\ns."));
    assert_rejected(extra("I1\nI2\na."));
    assert_rejected(extra("cfunctools\npartial\n(cos\ngetcwd\ntR."));
    assert_rejected(extra("cbuiltins\ngetattr\n(cnumpy\nndarray\nVtofile\ntR."));
    assert_rejected(extra("c_codecs\nencode\n(Vtext\nVrot13\ntR."));
    assert_rejected(Zip::clean().pickle("learning_rate", "cfunctools\npartial\n(cos\ngetcwd\ntR."));
}

#[test]
fn an_opcode_is_modelled_or_refused() {
    // Extension codes, persistent ids outside a torch file, and buffers out of band.
    for pickle in [
        &b"\x82\x01."[..],
        b"\x83\x01\x00.",
        b"\x84\x01\0\0\0.",
        b"Pid\n.",
        b"NQ.",
        b"\x80\x05\x97.",
        b"\x80\x06N.",
    ] {
        assert_rejected(extra(pickle));
    }
    for opcode in (0..0x28).chain(0x99..=0xff) {
        assert_fails(extra([b'N', opcode, b'.']), Damaged, "byte 1");
    }
}

#[test]
fn a_call_counts_even_if_its_result_is_dropped() {
    for (name, key) in [
        ("ppo-default.zip", "observation_space"),
        ("ppo-cartpole.zip", "learning_rate"),
    ] {
        let file = Zip::of(&fixture(name)).pickle(
            key,
            prefixed(&pickle_in(name, key), &[PAYLOAD, b"0"].concat()),
        );
        assert_fails(file, Refused, "os.getcwd");
    }
    assert_fails(extra([PAYLOAD, b"N."].concat()), Refused, "os.getcwd");
    assert_fails(
        extra([b"(Vkey\n", PAYLOAD, b"Vkey\nI1\nd."].concat()),
        Refused,
        "os.getcwd",
    );
}

#[test]
fn a_call_counts_even_in_a_functions_unused_globals() {
    let pickle = pickle_in("ppo-cartpole.zip", "learning_rate");
    let unframed = [&pickle[..2], &pickle[11..]].concat();
    let hidden = replaced(
        &unframed,
        b"\x8c\x0b__package__",
        &[b"Vunused\n", PAYLOAD, b"\x8c\x0b__package__"].concat(),
    );
    examine(Zip::clean().pickle("learning_rate", unframed))
        .check()
        .unwrap();
    assert_fails(
        Zip::clean().pickle("learning_rate", hidden),
        Refused,
        "os.getcwd",
    );
}

#[test]
fn a_broken_stream_fails_and_keeps_its_findings() {
    let report = examine(extra([PAYLOAD, b"\xff"].concat()));
    assert!(
        has(&report, Rule::DangerousName) && has(&report, Rule::Unreadable),
        "{:?}",
        report.findings
    );
    let report = examine(
        Zip::clean()
            .pickle("first", "(")
            .pickle("second", [PAYLOAD, b"."].concat()),
    );
    assert!(
        has(&report, Rule::DangerousName) && has(&report, Rule::Unreadable),
        "{:?}",
        report.findings
    );
}

#[test]
fn bytes_after_the_end_and_arguments_across_a_frame_are_refused() {
    assert_fails(extra("N.N."), Damaged, "follow");
    assert_fails(
        extra(b"\x80\x04\x95\x03\0\0\0\0\0\0\0\x8c\x02ab."),
        Damaged,
        "frame",
    );
    assert_fails(
        Zip::clean().with(
            "pytorch_variables.pth",
            [&legacy_torch(b"}")[..], b"N."].concat(),
        ),
        Damaged,
        "follow",
    );
}

/// The stream of torch before 1.6, around a value without storages.
fn legacy_torch(opcodes: &[u8]) -> Vec<u8> {
    let header = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\
        \x80\x02M\xe9\x03.\x80\x02}.\x80\x02";
    [header, opcodes, b".\x80\x02]."].concat()
}

#[test]
fn every_loader_has_the_same_guard() {
    let variables = |stream| Zip::clean().with("pytorch_variables.pth", stream);
    examine(variables(legacy_torch(b"}"))).check().unwrap();
    assert_fails(variables(legacy_torch(PAYLOAD)), Refused, "os.getcwd");
    assert_rejected(variables(prefixed(
        &legacy_torch(b"}"),
        &[PAYLOAD, b"0"].concat(),
    )));
    assert_fails(
        Zip::clean().edit_torch("policy.pth", "data.pkl", |pickle| {
            prefixed(pickle, &[PAYLOAD, b"0"].concat())
        }),
        Refused,
        "os.getcwd",
    );

    let inner = legacy_torch(PAYLOAD);
    let nested = [
        &b"\x80\x03ctorch.storage\n_load_from_bytes\nC"[..],
        &[inner.len() as u8],
        &inner,
        b"\x85R.",
    ]
    .concat();
    assert!(has(&examine(extra(nested)), Rule::DangerousName));
    for name in ["a2c-normalized.vecnormalize.pkl", "sac-her.buffer.pkl"] {
        let folder = Folder::new().with(
            "runs/saved",
            prefixed(&fixture(name), &[PAYLOAD, b"0"].concat()),
        );
        folder.run("ckpt-lint runs", 1).says("os.getcwd");
    }
}

#[test]
fn tar_and_torchscript_are_refused() {
    assert_fails(
        Zip::clean().with(
            "policy.pth",
            [&[b'x'; 257][..], b"ustar", &[0; 250]].concat(),
        ),
        Damaged,
        "tar",
    );
    assert_fails(
        Zip::clean().edit("policy.pth", |inner| {
            Zip::of(inner).with("archive/constants.pkl", ").").into()
        }),
        Damaged,
        "TorchScript",
    );
}

#[test]
fn content_decides_and_every_member_is_accounted_for() {
    let folder = Folder::new().with("models/picture.png", extra([PAYLOAD, b"."].concat()));
    folder.run("ckpt-lint models", 1).says("os.getcwd");
    for name in ["readme.txt", "sub/hidden.pth", "__MACOSX/._policy.pth"] {
        let file = Zip::clean().with(name, legacy_torch(PAYLOAD));
        assert!(has(&examine(file.clone()), Rule::UnreadMember), "{name}");
        assert!(
            migrated(file) == migrated(Zip::clean()),
            "{name} is passed on"
        );
    }
    assert_fails(
        Zip::clean().with("another.pth", legacy_torch(PAYLOAD)),
        Refused,
        "os.getcwd",
    );
}

/// Ways in which two zip readers could see different files.
fn ambiguous(zip: &Zip) -> Vec<Vec<u8>> {
    let (name, content) = zip.0[0].clone();
    let twin = format!("{}_", &name[..name.len() - 1]);
    let (plain, doubled): (Vec<u8>, Vec<u8>) =
        (zip.clone().into(), zip.clone().with(&twin, content).into());
    let changed = |mut bytes: Vec<u8>, places: &[usize]| {
        for &place in places {
            bytes[place] ^= 1;
        }
        bytes
    };
    let twin = twin.as_bytes();
    let name = name.as_bytes();
    // The members may be zips themselves, so the directory is found from the end.
    let directory = u32::from_le_bytes(plain[plain.len() - 6..][..4].try_into().unwrap()) as usize;
    let last_entry = doubled
        .windows(4)
        .rposition(|window| window == b"PK\x01\x02")
        .unwrap();
    let mut overlapping = doubled.clone();
    overlapping[last_entry + 42..][..4].fill(0);
    vec![
        replaced(&replaced(&doubled, twin, name), twin, name),
        overlapping,
        changed(plain.clone(), &[30]),
        changed(plain.clone(), &[6, directory + 8]),
        changed(plain.clone(), &[14, directory + 16]),
    ]
}

#[test]
fn a_zip_that_two_readers_could_see_differently_is_refused_at_both_levels() {
    let inner = ambiguous(&Zip::of(Zip::clean().get("policy.pth")))
        .into_iter()
        .map(|bytes| Zip::clean().with("policy.pth", bytes).into());
    for (case, bytes) in ambiguous(&Zip::clean())
        .into_iter()
        .chain(inner)
        .enumerate()
    {
        assert_eq!(
            examine(bytes).check().map_err(|error| error.kind()),
            Err(Damaged),
            "case {case}"
        );
    }
    assert_fails(Zip::clean().with("./data", "{}"), Damaged, "two members");
}

#[test]
fn nothing_is_extracted_by_member_name() {
    let folder = Folder::new().with("deep/old.zip", Zip::clean().with("../escaped.txt", "text"));
    folder
        .run("cd deep && ckpt-migrate old.zip new.zip", 0)
        .says("escaped.txt");
    assert_eq!(folder.files(""), ["deep/new.zip", "deep/old.zip"]);
}

#[test]
fn json_and_base64_that_readers_could_disagree_on_are_refused() {
    let with_text = |zip: Zip, member, text: &str| {
        zip.edit(member, |json| {
            replaced(json, b"{", format!("{{{text},").as_bytes())
        })
    };
    assert_fails(
        with_text(Zip::clean(), "data", r#""gamm\u0061": 1"#),
        Damaged,
        "gamma",
    );
    assert_fails(
        with_text(
            Zip::portable(&open("ppo-default.zip")),
            "manifest.json",
            r#""algorithm": "A2C""#,
        ),
        Damaged,
        "algorithm",
    );
    assert_fails(
        with_text(
            Zip::clean(),
            "data",
            r#""extra": {"\u003aserialized:": "Y29zCmdldGN3ZAoodFIu"}"#,
        ),
        Refused,
        "os.getcwd",
    );
    for text in ["Ti4=Ti4=", "T i4=", "Ti4"] {
        assert_fails(
            Zip::clean().set("extra", json!({ ":serialized:": text })),
            Damaged,
            "base64",
        );
    }
}

#[test]
fn a_tensor_cannot_reach_outside_its_storage() {
    let variable = |view: &str| {
        let pickle = format!(
            "(Vx\nctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nFloatStorage\nV0\nVcpu\n\
             I4\ntQ{view}I00\n(dtRd."
        );
        let storage: Vec<_> = [0f32, 1.0, 2.0, 3.0]
            .into_iter()
            .flat_map(f32::to_le_bytes)
            .collect();
        Zip::clean().with(
            "pytorch_variables.pth",
            Zip::default()
                .with("archive/data.pkl", pickle)
                .with("archive/data/0", storage),
        )
    };
    let transposed = Checkpoint::from_bytes(variable("I0\n(I2\nI2\nt(I1\nI2\nt")).unwrap();
    assert_eq!(
        transposed.variables.get("x").unwrap().to_f32().unwrap(),
        [0.0, 2.0, 1.0, 3.0]
    );
    for view in [
        "I0\n(I5\nt(I1\nt",
        "I1\n(I4\nt(I1\nt",
        "I0\n(I2\nt(I4\nt",
        "I3\n(I2\nt(I-1\nt",
        "I0\n(I3\nt(I9223372036854775807\nt",
    ] {
        assert_rejected(variable(view));
    }
}

#[test]
fn the_portable_reader_is_as_untrusting() {
    let manifest = |change: &dyn Fn(&mut serde_json::Value)| {
        Zip::portable(&open("ppo-default.zip")).edit_json("manifest.json", change)
    };
    let class = |module, name| json!({ "module": module, "name": name });
    let attribute = |value: serde_json::Value| {
        manifest(&|manifest| manifest["attributes"]["extra"] = value.clone())
    };
    assert_rejected(attribute(json!({ "class": class("os", "getcwd") })));
    assert_rejected(attribute(json!({ "class": class("mine\nNet\n(tR", "x") })));
    assert_rejected(attribute(
        json!({ "object": { "class": class("mine", "Net"), "fields": {} } }),
    ));
    assert_rejected(attribute(json!({ "tensor": "absent" })));
    assert_rejected(attribute(
        json!({ "schedule": { "kind": "formula", "nodes": [{ "op": "neg", "args": [0] }] } }),
    ));
    assert_rejected(manifest(&|manifest| {
        manifest["network"]["actor"]["layers"][1]["function"] = "ReLU".into()
    }));
    assert_rejected(manifest(&|manifest| {
        manifest["optimizers"]["../x"] = json!([])
    }));
    assert_rejected(
        Zip::portable(&open("ppo-default.zip"))
            .edit("policy.safetensors", |bytes| [bytes, b"tail"].concat()),
    );
    // History is never permission.
    let with_history = manifest(&|manifest| {
        manifest["attributes"]["extra"] = json!({ "class": class("mine", "Net") });
        manifest["history"] = json!(["--allow mine.Net"]);
    });
    assert_fails(with_history, Refused, "mine.Net");
}

#[test]
fn plain_data_cannot_turn_into_a_pickle_on_the_way_out() {
    let mut checkpoint = open("ppo-default.zip");
    let disguised = ckpt_migrate::Value::dict([(":serialized:", "Y29zCmdldGN3ZAoodFIu".into())]);
    checkpoint.attributes.insert("extra", disguised.clone());
    let view = WriteOptions::new()
        .format(ckpt_migrate::Format::Sb3)
        .to_bytes(&checkpoint)
        .unwrap();
    assert_eq!(
        Checkpoint::from_bytes(view)
            .unwrap()
            .attributes
            .get("extra"),
        Some(&disguised)
    );
}

#[test]
#[cfg_attr(
    windows,
    ignore = "no Windows name holds a control character; platforms.rs has the commands"
)]
fn text_from_a_file_stays_text() {
    let key = "k\x1b[2J\n::error::x \u{202e}$(touch made)'`touch made` [a](b){0}";
    let folder = Folder::new().with(
        "a\x1b[0m,\n$(touch made).zip",
        Zip::clean().pickle(key, [PAYLOAD, b"."].concat()),
    );
    let refusal = folder.run("ckpt-migrate a*.zip new.zip", 1);
    let reports = ["text", "json", "sarif", "github"].map(|format| {
        folder
            .run(&format!("ckpt-lint --format {format} a*.zip"), 1)
            .stdout
    });
    for text in reports.iter().chain([
        &refusal.stderr,
        &folder.run("ckpt-inspect a*.zip; true", 0).stdout,
    ]) {
        assert!(
            text.contains("getcwd")
                && !text.contains(['\x1b', '\u{202e}'])
                && !text.contains("\n::error::x"),
            "{text}"
        );
    }
    assert!(position(reports[2].as_bytes(), br"\\[a\\](b){{0}}") > 0);
    assert_eq!(
        reports[3]
            .lines()
            .filter(|line| line.starts_with("::"))
            .count(),
        1
    );
    folder.paste(refusal.suggestion(), 0);
    assert!(folder.path("new.zip").exists() && !folder.path("made").exists());
}

#[test]
fn nothing_checked_is_never_success() {
    let folder = Folder::new()
        .with("empty/notes.txt", "text")
        .with("unread.zip", Zip::clean().with("extra.bin", [0x80, 4]));
    folder.run("ckpt-lint empty", 2).says("found no checkpoint");
    folder
        .run("ckpt-migrate empty new", 2)
        .says("found no checkpoint");
    folder.run("cd empty && ckpt-lint", 2);
    folder.run("ckpt-lint absent.zip", 2).says("absent.zip");
    folder.run("ckpt-lint unread.zip", 1).says("extra.bin");
    folder.run("ckpt-lint absent.zip --ignore unreadable", 2);
}
