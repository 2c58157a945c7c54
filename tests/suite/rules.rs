//! Each rule has a file that fires it, and a close relative that does not.

use ckpt_migrate::{
    Checkpoint, ReadOptions, Report, Rule, Schedule, Severity, WriteOptions, migrate,
};
use serde_json::json;

use crate::support::{Folder, Zip, examine, fixture, has, migrated, open, pickle_in, repository};

fn pair(rule: Rule) -> [Report; 2] {
    let clean = Zip::clean;
    let versus_clean = |bad: Zip| [examine(bad), examine(clean())];
    let fixed = |name| [examine(fixture(name)), examine(migrated(fixture(name)))];
    let extra = |pickle: &str| versus_clean(clean().pickle("extra", pickle));
    let legacy = |name| repository("fixtures/legacy").join(name);
    match rule {
        Rule::Bytecode | Rule::GymSpace | Rule::RandomGenerator => fixed("ppo-cartpole.zip"),
        Rule::UnknownName => extra("cmy_module\nbuild\n(tR."),
        Rule::DangerousName => extra("cos\ngetcwd\n(tR."),
        Rule::HiddenCall => [
            extra("ccollections\nOrderedDict\n(tR0N."),
            extra("ccollections\nOrderedDict\n(tR."),
        ]
        .map(|[report, _]| report),
        Rule::UserClass => {
            let file = || {
                clean().pickle(
                    "policy_kwargs",
                    "(Vnet_arch\n(I8\nlVactivation_fn\ncmine\nSwish\nd.",
                )
            };
            [
                examine(file()),
                ReadOptions::new()
                    .allow("mine.Swish")
                    .unwrap()
                    .examine_bytes(file()),
            ]
        }
        Rule::UnreadMember => [
            examine(clean().with("extra.bin", b"\x80\x04N.")),
            examine(clean().with("notes.txt", "hello")),
        ],
        Rule::NonFinite => versus_clean(clean().edit_torch("policy.pth", "data/0", |weights| {
            [&f32::NAN.to_le_bytes(), &weights[4..]].concat()
        })),
        Rule::ShapeMismatch => {
            versus_clean(clean().set("policy_kwargs", json!({ "net_arch": [9] })))
        }
        Rule::OptimizerMismatch => versus_clean(clean().with(
            "policy.optimizer.pth",
            Zip::of(&fixture("ppo-shared.zip")).get("policy.optimizer.pth"),
        )),
        Rule::PartsDisagree => {
            let both = Zip::of(&migrated(clean()));
            [
                examine(both.clone().set("gamma", json!(0.5))),
                examine(both.edit_json("data", |_| {})),
            ]
        }
        Rule::Unreadable => [examine(""), examine(clean())],
        Rule::DeviceTensor => fixed("recurrent-cuda.zip"),
        Rule::NumpyPrivate | Rule::NewerFeature => fixed("ppo-default.zip"),
        Rule::Outdated => fixed("ppo-shared.zip"),
        Rule::ZooClass => versus_clean(clean().pickle(
            "learning_rate",
            b"\x80\x02crl_zoo3.utils\nSimpleLinearSchedule\n)\x81(Vinitial_value\nF0.001\ndb.",
        )),
        Rule::PlatformObject => extra("cpathlib\nPosixPath\n(Vruns\ntR."),
        Rule::UnsupportedValue => extra("cbuiltins\nrange\n(I0\nI9\nI1\ntR."),
        Rule::Repacked => [
            examine(clean().renamed(|name| format!("model/{name}"))),
            examine(clean().deflated()),
        ],
        Rule::ExtraMember => versus_clean(clean().with("notes.txt", "hello")),
        Rule::HomePath => [
            examine(clean().set("log", json!("/home/someone/runs"))),
            examine(clean().set("log", json!("runs/home"))),
        ],
        Rule::ZeroLearningRate => versus_clean(clean().set("learning_rate", json!(0.0))),
        Rule::ScheduleMismatch => {
            let file =
                || clean().pickle("lr_schedule", pickle_in("ppo-default.zip", "lr_schedule"));
            [
                examine(file().set("learning_rate", json!(0.5))),
                examine(file()),
            ]
        }
        Rule::MissingStatistics => {
            let given = ReadOptions::new().vecnormalize(legacy("a2c-normalized.vecnormalize.pkl"));
            [ReadOptions::new(), given].map(|options| options.examine(legacy("a2c-normalized.zip")))
        }
        Rule::ScheduleTable => ["ppo-dict-gsde.zip", "ppo-cartpole.zip"].map(|name| {
            migrate(
                legacy(name),
                Folder::new().path("new.zip"),
                &ReadOptions::new(),
                &WriteOptions::new().dry_run(true),
            )
        }),
        Rule::ObservationBounds => [
            examine(fixture("ppo-cartpole.zip")),
            examine(fixture("ppo-default.zip")),
        ],
        Rule::BadSetting => versus_clean(clean().set("batch_size", json!(0))),
        Rule::OddSetting => versus_clean(clean().set("gamma", json!(1.5))),
        Rule::LargeBuffer => versus_clean(clean().set("n_steps", json!(1u64 << 32))),
        Rule::EnvImport => [
            examine(clean().set("env", json!("plugin:Task-v0"))),
            examine(clean().set("env", json!(null))),
        ],
        Rule::StatisticsMismatch => {
            let given = ReadOptions::new().vecnormalize(legacy("a2c-normalized.vecnormalize.pkl"));
            [
                given
                    .clone()
                    .set("num_timesteps", "1000")
                    .set("_last_obs", "None"),
                given,
            ]
            .map(|options| options.examine(legacy("a2c-normalized.zip")))
        }
        Rule::RecoveredNetwork => fixed("ppo-extractor.zip"),
        Rule::TypeChanged => extra("ccollections\nOrderedDict\n(tR."),
        Rule::UncheckedClass => ["ppo-opaque.zip", "ppo-cartpole.zip"].map(|name| {
            let read = ReadOptions::new().allow("__main__.Opaque").unwrap();
            migrate(
                legacy(name),
                Folder::new().path("new.zip"),
                &read,
                &WriteOptions::new().dry_run(true),
            )
        }),
        Rule::FollowsEdit => ["n_delta", "n_top"].map(|key| {
            ReadOptions::new()
                .set(key, "1")
                .examine(legacy("ars-linear.zip"))
        }),
        Rule::Sidecar => ["new.vecnormalize.pkl", "other.pkl"].map(|name| {
            let folder = Folder::new().with(name, fixture("a2c-normalized.vecnormalize.pkl"));
            migrate(
                legacy("ppo-cartpole.zip"),
                folder.path("new.zip"),
                &ReadOptions::new(),
                &WriteOptions::new(),
            )
        }),
        Rule::Reshaped => [
            ReadOptions::new().actions("1,0").unwrap(),
            ReadOptions::new(),
        ]
        .map(|options| options.examine(legacy("ppo-cartpole.zip"))),
        Rule::Slim => [true, false].map(|is_slim| {
            let write = WriteOptions::new().slim(is_slim).dry_run(true);
            migrate(
                legacy("ppo-cartpole.zip"),
                Folder::new().path("new.zip"),
                &ReadOptions::new(),
                &write,
            )
        }),
        other => panic!("{other} has no test"),
    }
}

#[test]
fn each_rule_fires_and_stays_quiet() {
    // Only the program reports these two, so `gate.rs` and `tests/python/test_gate.py` have them.
    for &rule in Rule::ALL
        .iter()
        .filter(|rule| !matches!(rule, Rule::ZooConfig | Rule::PolicyFile))
    {
        let [fires, quiet] = pair(rule);
        assert!(
            has(&fires, rule),
            "{rule} does not fire: {:?}",
            fires.findings
        );
        assert!(
            !has(&quiet, rule) && quiet.check().is_ok(),
            "{rule} is not quiet: {:?}",
            quiet.findings
        );
    }
}

#[test]
fn the_clean_file_has_no_finding_and_a_default_save_no_error() {
    assert_eq!(examine(Zip::clean()).findings, []);
    assert!(
        examine(fixture("ppo-default.zip"))
            .findings
            .iter()
            .all(|finding| finding.severity(None) < Severity::Error)
    );
}

#[test]
fn learning_rate_wins_over_lr_schedule_as_in_sb3() {
    let file = Zip::of(&fixture("ppo-default.zip")).set("learning_rate", json!(0.5));
    assert_eq!(
        Checkpoint::from_bytes(file)
            .unwrap()
            .schedules
            .get("learning_rate"),
        Some(&Schedule::constant(0.5))
    );
    assert_eq!(
        open("ppo-default.zip").schedules.get("learning_rate"),
        Some(&Schedule::constant(3e-4))
    );
}

#[test]
fn the_rules_page_is_current() {
    let page = std::fs::read_to_string(repository("docs/rules.md")).unwrap();
    assert!(
        Folder::new().run("ckpt-lint --explain all", 0).stdout == page,
        "run `ckpt-lint --explain all > docs/rules.md`"
    );
}
