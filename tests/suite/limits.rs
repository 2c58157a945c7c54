//! Bombs end with the name of a limit, under a cap of 512 MiB on memory. To time them, set
//! `KEEP_BOMBS` to a folder.

use serde_json::json;

use crate::support::{Folder, Zip, fixture, memory_limit, open, pickled_schedules};

#[track_caller]
fn assert_over(file: impl Into<Vec<u8>>, limit: &str) {
    let folder = Folder::new().with("bomb.zip", file);
    if let Some(kept) = std::env::var_os("KEEP_BOMBS") {
        let name = format!("{limit}-{}.zip", std::panic::Location::caller().line());
        std::fs::copy(
            folder.path("bomb.zip"),
            std::path::Path::new(&kept).join(name),
        )
        .unwrap();
    }
    folder
        .run(
            &format!("{}ckpt-migrate bomb.zip new.zip", memory_limit()),
            2,
        )
        .says(&format!("`{limit}` limit"));
    assert_eq!(folder.files(""), ["bomb.zip"]);
}

fn extra(pickle: impl AsRef<[u8]>) -> Vec<u8> {
    Zip::clean().pickle("extra", pickle).into()
}

#[test]
fn size_and_the_flag_that_raises_it() {
    let folder = Folder::new().with("old.zip", fixture("ppo-default.zip"));
    for program in ["ckpt-migrate --dry-run", "ckpt-lint", "ckpt-inspect"] {
        folder
            .run(&format!("{program} old.zip --max-size 1K"), 2)
            .says("`size` limit")
            .says("--max-size");
        folder.run(&format!("{program} old.zip --max-size 64G"), 0);
    }
    // Elsewhere the file would not be sparse.
    if cfg!(unix) {
        std::fs::File::options()
            .write(true)
            .open(folder.path("old.zip"))
            .unwrap()
            .set_len(17 << 30)
            .unwrap();
        folder.run("ckpt-lint old.zip", 2).says("`size` limit");
    }
}

#[test]
fn a_deflate_bomb_at_either_level() {
    let zeros = vec![0; 100 << 20];
    assert_over(
        Zip::clean().with("padding", zeros.clone()).deflated(),
        "expansion",
    );
    assert_over(
        Zip::clean().edit("policy.pth", |inner| {
            Zip::of(inner).with("archive/data/99", zeros).deflated()
        }),
        "expansion",
    );
}

#[test]
fn a_zero_stride_bomb() {
    let pickle = "(Vx\nctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nFloatStorage\nV0\n\
                  Vcpu\nI1\ntQI0\n(I99999\nI99999\nt(I0\nI0\ntI00\n(dtRd.";
    let member = Zip::default()
        .with("archive/data.pkl", pickle)
        .with("archive/data/0", [0; 4]);
    assert_over(
        Zip::clean().with("pytorch_variables.pth", member),
        "expansion",
    );
}

#[test]
fn memo_bombs() {
    assert_over(
        extra([&b"]"[..], &b"2\x86".repeat(35), b"."].concat()),
        "values",
    );
    let text = [&b"(X\0\0\x10\0"[..], &[b'a'; 1 << 20], &[b'2'; 1000], b"l."].concat();
    assert_over(extra(text), "text");
}

#[test]
fn deep_nesting_in_each_syntax() {
    assert_over(
        extra([&b"N"[..], &[0x85; 500_000], b"."].concat()),
        "nesting",
    );
    let brackets = format!("{{\"a\": {}{}}}", "[".repeat(500_000), "]".repeat(500_000));
    assert_over(Zip::clean().with("data", brackets.clone()), "nesting");
    assert_over(
        Zip::portable(&open("ppo-default.zip")).with("manifest.json", brackets),
        "nesting",
    );
    assert_over(
        (0..5).fold(Zip::clean(), |inner, _| {
            Zip::default().with("inner.zip", inner)
        }),
        "zip-nesting",
    );
}

#[test]
fn a_cycle_can_be_dropped() {
    let cycle = extra("(lp0\ng0\na.");
    assert_over(cycle.clone(), "nesting");
    Folder::new()
        .with("old.zip", cycle)
        .run(
            "ckpt-migrate old.zip new.zip --drop extra && ckpt-lint new.zip",
            0,
        )
        .says("it is left out");
}

#[test]
fn too_many_of_anything() {
    assert_over(
        extra([&b"N0".repeat(2_100_000)[..], b"N."].concat()),
        "steps",
    );
    assert_over(
        extra([&b"("[..], &b"]".repeat(3_900_000), b"l."].concat()),
        "values",
    );
    assert_over(
        Zip((0..100_001)
            .map(|index| (index.to_string(), Vec::new()))
            .collect()),
        "entries",
    );
    assert_over(
        extra(
            [
                &b"cnumpy\nndarray\n(("[..],
                &b"I1\n".repeat(33),
                b"tVu1\nC\x01AtR.",
            ]
            .concat(),
        ),
        "dimensions",
    );
    assert_over(
        extra(format!(
            "({}l.",
            (0..1001)
                .map(|index| format!("cmine\nC{index}\n"))
                .collect::<String>()
        )),
        "callables",
    );
    assert_over(Zip::clean().set(&"k".repeat(1001), json!(0)), "key");
    assert_over(
        Zip::clean().set("policy_kwargs", json!({ "net_arch": vec![1; 1001] })),
        "layers",
    );
}

#[test]
fn a_huge_formula_in_a_manifest() {
    let nodes: Vec<_> = [json!({ "op": "p" })]
        .into_iter()
        .chain((0..110_000).map(|last| json!({ "op": "sin", "args": [last] })))
        .collect();
    let record = json!({ "kind": "formula", "nodes": nodes });
    let file = Zip::portable(&open("ppo-default.zip")).edit_json("manifest.json", |manifest| {
        manifest["schedules"]["clip_range"] = record
    });
    assert_over(file, "formula-size");
}

#[test]
fn endless_and_forking_bytecode_is_refused() {
    let is_bomb =
        |(row, _): &(serde_json::Value, _)| row["name"].as_str().unwrap().starts_with("bomb");
    let bombs: Vec<_> = pickled_schedules(12).into_iter().filter(is_bomb).collect();
    assert!(bombs.len() >= 4);
    for (_, pickle) in bombs {
        let folder = Folder::new().with("bomb.zip", Zip::clean().pickle("learning_rate", pickle));
        folder
            .run(
                &format!("{}ckpt-migrate bomb.zip new.zip", memory_limit()),
                1,
            )
            .says("` limit")
            .says("--set learning_rate=");
    }
}
