//! Round trips on seeded random input, and damage to every part of a file.

use ckpt_migrate::{Checkpoint, DType, Format, Schedule, Tensor, Value, WriteOptions};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::{Zip, fixture, migrated, open};

fn tensors(dtypes: &'static [DType]) -> impl Strategy<Value = Tensor> {
    (select(dtypes), vec(0..4usize, 1..4)).prop_flat_map(|(dtype, shape)| {
        let bytes = vec(
            0..=if dtype == DType::Bool { 1 } else { 255u8 },
            dtype.size() * shape.iter().product::<usize>(),
        );
        bytes.prop_map(move |bytes| Tensor::from_bytes(dtype, &shape, bytes).unwrap())
    })
}

fn values() -> impl Strategy<Value = Value> {
    const NUMPY: &[DType] = &[
        DType::Bool,
        DType::U8,
        DType::I16,
        DType::U64,
        DType::F16,
        DType::F32,
        DType::F64,
        DType::Complex128,
    ];
    let leaf = prop_oneof![
        Just(Value::None),
        any::<bool>().prop_map(Value::Bool),
        (any::<i128>(), 0..128).prop_map(|(value, shift)| Value::Int(value >> shift)),
        proptest::num::f64::ANY.prop_map(Value::Float),
        any::<(f64, f64)>().prop_map(|(real, imaginary)| Value::Complex(real, imaginary)),
        vec(any::<char>(), 0..8).prop_map(|text| Value::Str(text.into_iter().collect())),
        vec(any::<u8>(), 0..300).prop_map(Value::Bytes),
        tensors(NUMPY).prop_map(Value::Array),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::List),
            vec(inner.clone(), 0..5).prop_map(Value::Tuple),
            vec(inner.clone(), 0..4).prop_map(|items| Value::Deque(items, Some(9))),
            btree_map("[a-c:]{0,3}", inner.clone(), 0..4).prop_map(Value::dict),
            btree_map(any::<i32>(), inner, 0..4).prop_map(|entries| Value::Dict(
                entries
                    .into_iter()
                    .map(|(key, value)| (key.into(), value))
                    .collect()
            )),
        ]
    })
}

fn formulas() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        3 => Just("p".to_owned()),
        1 => (-9..9).prop_map(|n| format!("({n})")),
        1 => (0.0..3.0).prop_map(|x| format!("{x:?}")),
    ];
    leaf.prop_recursive(5, 24, 3, |inner| {
        let unary = select(&["-", "abs", "cos", "exp", "sqrt", "int", "round", "floor"][..]);
        let binary = select(&["+", "-", "*", "/", "//", "%", "**", "<", ">="][..]);
        prop_oneof![
            3 => (inner.clone(), binary, inner.clone())
                .prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            1 => (unary, inner.clone())
                .prop_map(|(name, a)| format!("({name}({a}))")),
            1 => (select(&["min", "max"][..]), inner.clone(), inner.clone())
                .prop_map(|(name, a, b)| format!("{name}({a}, {b})")),
            1 => (inner.clone(), inner.clone(), inner)
                .prop_map(|(a, b, c)| format!("({a} if {b} > 0.5 else {c})")),
        ]
    })
}

fn through(format: Format, checkpoint: &Checkpoint) -> Checkpoint {
    Checkpoint::from_bytes(
        WriteOptions::new()
            .format(format)
            .to_bytes(checkpoint)
            .unwrap(),
    )
    .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_value_survives_each_format(
        value in values(),
        format in select(&[Format::Both, Format::Sb3][..])
    ) {
        let mut checkpoint = open("ppo-default.zip");
        checkpoint.attributes.insert("extra", value);
        prop_assert_eq!(through(format, &checkpoint).attributes, checkpoint.attributes);
    }

    #[test]
    fn a_tensor_survives_bit_for_bit(
        tensor in tensors(&[DType::Bool, DType::I8, DType::U32, DType::BF16,
            DType::F32, DType::Complex32, DType::F8E4M3])
    ) {
        let mut checkpoint = open("ppo-default.zip");
        checkpoint.modules.insert("extra", [("x", tensor)].into_iter().collect());
        prop_assert_eq!(&through(Format::Both, &checkpoint).modules, &checkpoint.modules);
        prop_assert_eq!(&through(Format::Sb3, &checkpoint).modules, &checkpoint.modules);
    }

    #[test]
    fn a_formula_survives_printing_and_the_manifest(text in formulas()) {
        let Ok(schedule) = text.parse::<Schedule>() else {
            return Err(TestCaseError::reject("it never has a value"));
        };
        prop_assert_eq!(&schedule.to_string().parse::<Schedule>().unwrap(), &schedule);
        prop_assume!(schedule.at(0.5).is_ok());
        let mut checkpoint = open("ppo-default.zip");
        checkpoint.schedules.insert("clip_range", schedule);
        prop_assert_eq!(through(Format::Portable, &checkpoint).schedules, checkpoint.schedules);
    }
}

#[test]
fn no_truncation_or_flipped_bit_of_a_file_changes_the_model_silently() {
    for whole in [
        fixture("ppo-cartpole.zip"),
        fixture("ppo-cartpole-mac.zip"),
        migrated(fixture("ppo-closures.zip")),
    ] {
        let original = Checkpoint::from_bytes(whole.clone()).unwrap();
        // Every byte of the directory, and a sample of the content, which checksums cover.
        for place in (0..whole.len())
            .filter(|place| place % 13 == 0 || *place < 100 || whole.len() - place < 900)
        {
            let mut flipped = whole.clone();
            flipped[place] ^= 1 << (place % 8);
            for read in [flipped, whole[..place].to_vec()]
                .map(Checkpoint::from_bytes)
                .into_iter()
                .flatten()
            {
                assert_eq!(
                    (&read.tensors, &read.optimizers, &read.schedules),
                    (&original.tensors, &original.optimizers, &original.schedules),
                    "{place}"
                );
            }
        }
    }
}

#[test]
fn no_flipped_bit_behind_a_right_checksum_panics() {
    let legacy = Zip::of(&fixture("ppo-cartpole.zip"));
    let portable = Zip::portable(&open("ppo-classes.zip"));
    let mut refused = 0;
    for (zip, member) in [
        (&legacy, "data"),
        (&portable, "manifest.json"),
        (&portable, "policy.safetensors"),
    ] {
        for place in (0..zip.get(member).len()).step_by(7) {
            let mut content = zip.get(member).to_vec();
            content[place] ^= 1 << (place % 5);
            let read = Checkpoint::from_bytes(zip.clone().with(member, content));
            refused += usize::from(
                read.and_then(|checkpoint| WriteOptions::new().to_bytes(&checkpoint))
                    .is_err(),
            );
        }
    }
    assert!(refused > 500, "{refused}");
}

/// Plain data, as serde-pickle holds it.
fn plain_data() -> impl Strategy<Value = serde_pickle::Value> {
    use serde_pickle::{HashableValue, Value as Plain};
    let scalar = prop_oneof![
        Just(Plain::None),
        any::<bool>().prop_map(Plain::Bool),
        any::<i64>().prop_map(Plain::I64),
        any::<f64>().prop_map(Plain::F64),
        any::<String>().prop_map(Plain::String),
        any::<Vec<u8>>().prop_map(Plain::Bytes),
    ];
    scalar.prop_recursive(3, 24, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Plain::List),
            prop::collection::vec(inner.clone(), 0..5).prop_map(Plain::Tuple),
            prop::collection::btree_map(any::<i64>().prop_map(HashableValue::I64), inner, 0..5)
                .prop_map(Plain::Dict),
        ]
    })
}

fn as_ours(plain: serde_pickle::Value) -> ckpt_migrate::Value {
    use ckpt_migrate::Value as Ours;
    use serde_pickle::Value as Plain;
    match plain {
        Plain::None => Ours::None,
        Plain::Bool(flag) => flag.into(),
        Plain::I64(number) => number.into(),
        Plain::Int(number) => Ours::Int(number.to_string().parse().unwrap()),
        Plain::F64(number) => number.into(),
        Plain::String(text) => text.into(),
        Plain::Bytes(bytes) => Ours::Bytes(bytes),
        Plain::List(items) => Ours::List(items.into_iter().map(as_ours).collect()),
        Plain::Tuple(items) => Ours::Tuple(items.into_iter().map(as_ours).collect()),
        Plain::Dict(entries) => Ours::Dict(
            entries
                .into_iter()
                .map(|(key, item)| (as_ours(key.into_value()), as_ours(item)))
                .collect(),
        ),
        other => panic!("{other} is never drawn"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        ..ProptestConfig::default()
    })]

    /// A second opinion on the VM and on the writer.
    #[test]
    fn serde_pickle_and_we_read_what_the_other_writes(plain in plain_data(), is_protocol_2: bool) {
        // A tuple is never written as JSON.
        let plain = serde_pickle::Value::Tuple(vec![plain]);
        let mut options = serde_pickle::SerOptions::new();
        if is_protocol_2 {
            options = options.proto_v2();
        }
        let theirs = serde_pickle::value_to_vec(&plain, options).unwrap();
        let checkpoint = Checkpoint::from_bytes(Zip::clean().pickle("mine", theirs)).unwrap();
        prop_assert_eq!(&checkpoint.attributes["mine"], &as_ours(plain));

        let archive = Zip::of(&WriteOptions::new().to_bytes(&checkpoint).unwrap());
        let ours = archive.pickle_at("mine");
        let options = serde_pickle::DeOptions::new();
        let read_back = serde_pickle::value_from_slice(&ours, options).unwrap();
        prop_assert_eq!(&as_ours(read_back), &checkpoint.attributes["mine"]);
    }
}

#[test]
fn any_nan_is_written_to_the_same_bytes_again() {
    use crate::support::{Zip, migrated};

    let once = migrated(Zip::clean().pickle("extra", b"G\x7f\xf9\xa2\xb0\xd3\xcb\xc4\x8f."));
    assert!(migrated(once.clone()) == once);
}
