//! Functions that real interpreters pickled, and the formula language.

use ckpt_migrate::{Checkpoint, ErrorKind, Format, Remedy, Rule, Schedule, WriteOptions};
use serde_json::{Value, json};

use crate::support::{Folder, Zip, assert_fails, examine, open, pickled_schedules};

fn with_rate(base: &Zip, row: &Value, pickle: &[u8]) -> Zip {
    base.clone()
        .with(
            "system_info.txt",
            format!("- Numpy: {}\n", row["numpy"].as_str().unwrap()),
        )
        .pickle("learning_rate", pickle)
}

#[test]
fn every_python_gives_cpythons_values_or_a_refusal_where_the_function_is_impure() {
    let base = Zip::clean();
    for minor in 6..=15 {
        let rows = pickled_schedules(minor);
        assert!(rows.len() > 30);
        for (row, pickle) in rows {
            let name = format!("{} of Python 3.{minor}", row["name"]);
            let report = examine(with_rate(&base, &row, &pickle));
            let Some(values) = row["values"].as_array() else {
                let error = report.check().expect_err(&name);
                assert_eq!(error.kind(), ErrorKind::Refused, "{name}: {error}");
                assert!(
                    error
                        .findings()
                        .iter()
                        .any(|finding| matches!(&finding.remedy[..], [Remedy::Set { key, .. }] if key == "learning_rate")),
                    "{name}: {error}"
                );
                continue;
            };
            let schedule = report
                .into_checkpoint()
                .expect(&name)
                .schedules
                .remove("learning_rate")
                .unwrap();
            assert_eq!(
                schedule.to_string().parse::<Schedule>().expect(&name),
                schedule,
                "{name}"
            );
            if minor == 6 || minor == 15 {
                in_view(&schedule.to_string());
            }
            for (progress, wanted) in row["progress"].as_array().unwrap().iter().zip(values) {
                match (schedule.at(progress.as_f64().unwrap()), wanted.as_f64()) {
                    (Ok(got), Some(wanted))
                        if (got - wanted).abs() <= 1e-9 * wanted.abs() + 1e-18 => {}
                    (Err(_), None) => {}
                    (got, _) => panic!("{name} at {progress} is {got:?}, not {wanted}"),
                }
            }
        }
    }
}

#[test]
fn bytecode_from_a_python_newer_than_we_know_is_refused() {
    let (_, pickle) = pickled_schedules(15).swap_remove(0);
    let file = |version| {
        Zip::clean()
            .with("system_info.txt", format!("- Python: {version}\n"))
            .pickle("learning_rate", &pickle)
    };
    examine(file("3.15.0")).check().unwrap();
    assert_fails(file("3.99.0"), ErrorKind::Refused, "3.99");
}

#[test]
fn one_file_can_hold_bytecode_of_two_pythons() {
    let [old, new] = [6, 13].map(|minor| pickled_schedules(minor).swap_remove(0).1);
    let checkpoint = Checkpoint::from_bytes(
        Zip::clean()
            .pickle("learning_rate", old)
            .pickle("clip_range", new),
    )
    .unwrap();
    assert_eq!(
        checkpoint.schedules.get("learning_rate"),
        checkpoint.schedules.get("clip_range")
    );
}

#[test]
fn a_refusal_names_the_function_and_ends_with_a_command_that_works() {
    let (row, pickle) = pickled_schedules(12)
        .into_iter()
        .find(|(row, _)| row["name"].as_str().unwrap().contains("random"))
        .unwrap();
    let folder = Folder::new().with("old.zip", with_rate(&Zip::clean(), &row, &pickle));
    let refusal = folder
        .run("ckpt-migrate old.zip new.zip", 1)
        .says("learning_rate")
        .says("random")
        .says("line ");
    assert_eq!(folder.files(""), ["old.zip"]);
    folder.paste(refusal.suggestion(), 0);
    folder.run("ckpt-lint new.zip", 0);
}

#[test]
fn a_users_own_function_is_a_schedule_only_if_it_takes_progress() {
    let file = |key: &str, wanted: &str| {
        let (_, pickle) = pickled_schedules(12)
            .into_iter()
            .find(|(row, _)| row["name"] == wanted)
            .unwrap();
        Zip::clean().pickle(key, pickle)
    };
    let named = Checkpoint::from_bytes(file("noise_schedule", "linear")).unwrap();
    assert_eq!(
        named.schedules.get("noise_schedule"),
        Some(&Schedule::linear(3e-4, 0.0))
    );
    // The key and the parameter's name are enough together, but not the name alone.
    let by_names = Checkpoint::from_bytes(file("noise_schedule", "warmup-cosine")).unwrap();
    assert!(by_names.schedules.contains("noise_schedule"));
    assert_fails(
        file("noise_rate", "warmup-cosine"),
        ErrorKind::Refused,
        "nothing shows that its argument is progress",
    );
}

#[test]
fn formulas_use_pythons_arithmetic() {
    let at = |formula: &str, progress| formula.parse::<Schedule>().unwrap().at(progress).ok();
    assert_eq!(at("(p * 10) // 3", -0.1), Some(-1.0));
    assert_eq!(at("(p * 10) % 3", -0.1), Some(2.0));
    assert_eq!(
        [0.5, 1.5, 2.5].map(|progress| at("round(p)", progress)),
        [Some(0.0), Some(2.0), Some(2.0)]
    );
    assert_eq!(at("int(p)", -0.9), Some(0.0));
    assert_eq!(at("-p ** 2", 3.0), Some(-9.0));
    assert_eq!(
        [at("1e16 + p - 1e16", 1.0), at("sum(1e16, p, -1e16)", 1.0)],
        [Some(0.0), Some(1.0)]
    );
    assert_eq!(
        [
            at("1 / p", 0.0),
            at("sqrt(p)", -0.01),
            at("p ** 0.5", -0.01),
            at("log(p)", 0.0)
        ],
        [None; 4]
    );
}

#[test]
fn a_formula_that_is_constant_or_linear_becomes_that_record() {
    let record = |formula: &str| json!(formula.parse::<Schedule>().unwrap());
    assert_eq!(
        record("2 * 0.25 + sqrt(4)"),
        json!({ "kind": "constant", "value": 2.5 })
    );
    assert_eq!(
        record("0.5 + (p - 1) / 4"),
        json!({ "kind": "linear", "start": 0.5, "end": 0.25 })
    );
    assert_eq!(
        "max(1e-5,3e-4*p)".parse::<Schedule>().unwrap().to_string(),
        "max(1e-05, 0.0003 * p)"
    );
}

#[test]
fn malformed_formulas_are_errors() {
    for formula in [
        "",
        "p +",
        "q",
        "max(",
        "1 2",
        "__import__('os')",
        "p.real",
        &"(".repeat(100_000),
        &"-".repeat(100_000),
    ] {
        assert!(formula.parse::<Schedule>().is_err(), "{formula:.20}");
    }
}

fn in_view(formula: &str) -> (Schedule, Schedule) {
    let mut checkpoint = open("ppo-default.zip");
    let exact = formula.parse::<Schedule>().unwrap();
    checkpoint.schedules.insert("learning_rate", exact.clone());
    let view = WriteOptions::new()
        .format(Format::Sb3)
        .to_bytes(&checkpoint)
        .unwrap();
    (
        exact,
        Checkpoint::from_bytes(view)
            .unwrap()
            .schedules
            .remove("learning_rate")
            .unwrap(),
    )
}

#[test]
fn the_sb3_part_is_exact_on_both_sides_of_a_step() {
    let (exact, view) = in_view("0.1 if p > 0.3 else 0.01 if p >= -0.2 else 0.5");
    for progress in [0.3f64, -0.2]
        .into_iter()
        .flat_map(|step| [step.next_down(), step, step.next_up()])
        .chain([1.0, -40.0])
    {
        assert_eq!(
            view.at(progress).unwrap(),
            exact.at(progress).unwrap(),
            "at {progress}"
        );
    }
}

#[test]
fn the_sb3_part_keeps_a_schedule_that_counts_timesteps() {
    for (total, allowed) in [(200_000, 0.0), (1_000_000, 1e-5)] {
        let (exact, view) = in_view(&format!("1 - int((1 - p) * {total}) / {total}"));
        for progress in (-9_973..=9_973).map(|step| f64::from(step) / 9_973.0) {
            assert!(
                (view.at(progress).unwrap() - exact.at(progress).unwrap()).abs() <= allowed,
                "{total} at {progress}"
            );
        }
    }
}

#[test]
fn the_sb3_part_samples_a_curve_closely_and_holds_the_last_real_value() {
    for formula in ["1 + cos(9 * p)", "sqrt(p)", "exp(-1e4 * (p - 0.37) ** 2)"] {
        let (exact, view) = in_view(formula);
        for progress in (-10_000..=10_000).map(|step| f64::from(step) / 10_000.0) {
            assert!(
                (view.at(progress).unwrap() - exact.at_or_last(progress).unwrap()).abs() <= 2e-5,
                "{formula} at {progress}"
            );
        }
    }
}

#[test]
fn what_cannot_be_sampled_is_refused_for_the_sb3_part_only() {
    let mut checkpoint = open("ppo-default.zip");
    checkpoint
        .schedules
        .insert("learning_rate", "sin(1e7 * p)".parse().unwrap());
    let error = WriteOptions::new().to_bytes(&checkpoint).unwrap_err();
    assert_eq!(
        (error.findings()[0].rule, &error.findings()[0].remedy[..]),
        (Rule::ScheduleTable, &[Remedy::PortableFormat][..])
    );
    assert_eq!(
        Checkpoint::from_bytes(Zip::portable(&checkpoint))
            .unwrap()
            .schedules,
        checkpoint.schedules
    );
}
