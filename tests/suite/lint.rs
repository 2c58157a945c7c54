//! `ckpt-lint` in a pipeline: its outputs, flags and settings.

use serde_json::json;

use crate::support::{Folder, Zip, fixture, pickled_schedules};

fn project() -> Folder {
    Folder::new()
        .with("old/code.zip", fixture("ppo-cnn.zip"))
        .with("new/default.zip", fixture("ppo-default.zip"))
}

#[test]
fn text_says_where_why_and_what_to_run() {
    let expected = "\
zero.zip
  warning[zero-learning-rate] learning_rate: is always 0, so training would change nothing; \
  the suggested 0.0003 is the optimizer's last rate, as a constant
    to fix: ckpt-migrate zero.zip NEW.zip --set learning_rate=0.0003
    why: The usual `custom_objects` recipe leaves this behind, and training then changes nothing.

1 file checked: 0 errors, 1 warning
";
    assert_eq!(
        Folder::new()
            .with("zero.zip", Zip::clean().set("learning_rate", json!(0)))
            .run("ckpt-lint zero.zip", 0)
            .stdout,
        expected
    );
}

#[test]
fn a_folder_is_searched_by_content_in_a_stable_order() {
    let folder = project()
        .with(".gitignore", "*")
        .with(".hidden/stats", fixture("a2c-normalized.vecnormalize.pkl"))
        .with("buffer.pkl", fixture("sac-her.buffer.pkl"))
        .with("photos.zip", Zip::default().with("a.txt", "text"));
    let report = folder.run("ckpt-lint . --format json", 1).json();
    let files: Vec<_> = report["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| format!("{} {}", file["path"], file["kind"]).replace('"', ""))
        .collect();
    assert_eq!(
        files,
        [
            "./.hidden/stats statistics",
            "./buffer.pkl replay-buffer",
            "./new/default.zip checkpoint",
            "./old/code.zip checkpoint"
        ]
    );
    assert_eq!(
        (&report["version"], &report["summary"]["left_alone"]),
        (&json!(1), &json!(2))
    );
}

#[test]
fn a_stand_in_for_a_file_fails_the_run() {
    let zip = fixture("ppo-default.zip");
    let pickle = fixture("sac-her.buffer.pkl");
    for (name, whole) in [("bad.zip", zip), ("bad.pkl", pickle)] {
        for content in [
            &b""[..],
            b"version https://git-lfs.github.com/spec/v1\n",
            &whole[..whole.len() / 2],
        ] {
            project()
                .with(&format!("new/{name}"), content)
                .run("ckpt-lint new", 2)
                .says(name)
                .says("default.zip");
        }
    }
}

#[test]
fn a_hook_may_be_handed_files_that_are_none_of_ours() {
    let folder = project()
        .with("photos.zip", Zip::default().with("a.txt", "text"))
        .with("empty.zip", "");
    folder.run("ckpt-lint photos.zip", 2);
    folder
        .run("ckpt-lint --scan photos.zip", 0)
        .says("1 other file left alone");
    folder.run("ckpt-lint --scan photos.zip old/code.zip", 1);
    folder.run("ckpt-lint --scan photos.zip empty.zip", 2);
}

#[test]
fn flags_move_the_gate() {
    let folder = project();
    folder.run("ckpt-lint new", 0);
    folder.run("ckpt-lint new --deny-warnings", 1);
    folder
        .run("ckpt-lint new --sb3 2.6", 1)
        .says("error[newer-feature]");
    folder
        .run("ckpt-lint new --sb3 2.4", 1)
        .says("error[numpy-private]");
    folder.run("ckpt-lint new --sb3 2.7 --deny-warnings", 0);
    folder
        .run("ckpt-lint old --ignore bytecode,gym-space", 0)
        .says("5 ignored");
    folder
        .run("ckpt-lint old --ignore bytecod", 2)
        .says("there is no rule");
    folder
        .run("ckpt-lint --explain gym-space", 0)
        .says("shimmy");
}

#[test]
fn github_gets_one_annotation_for_each_finding() {
    let run = project().run("ckpt-lint ./old --format github", 1);
    assert_eq!(
        run.stdout
            .lines()
            .filter(|line| line.starts_with("::error file=old/code.zip,title=ckpt-lint bytecode::"))
            .count(),
        3
    );
}

#[test]
fn settings_come_from_either_file_and_are_relative_to_it() {
    let own = "[per-path-ignores]\n\"old/*.zip\" = [\"bytecode\", \"gym-space\"]\n";
    let shared = "[project]\nname = \"x\"\n[tool.ckpt-lint]\nexclude = [\"old\"]\n";
    for (name, text) in [("ckpt-lint.toml", own), ("pyproject.toml", shared)] {
        let folder = project().with(name, text);
        folder.run("ckpt-lint . && cd old && ckpt-lint ..", 0);
        folder.run("ckpt-lint . --no-config", 1);
        folder
            .with("new/code.zip", fixture("ppo-cnn.zip"))
            .run("ckpt-lint .", 1);
    }
    project()
        .with("ckpt-lint.toml", "\u{feff}sb3 = \"2.0\"\r\n")
        .run("ckpt-lint new", 1);
}

#[test]
fn a_folder_that_is_checked_cannot_bring_its_own_settings() {
    project()
        .with("old/ckpt-lint.toml", "ignore = [\"bytecode\"]")
        .run("ckpt-lint old", 1);
}

#[test]
fn a_mistake_in_the_settings_is_an_error() {
    for (name, text, words) in [
        (
            "ckpt-lint.toml",
            "\ndeny_warnings = true",
            "line 2, `deny_warnings = true`: unknown field `deny_warnings`",
        ),
        (
            "ckpt-lint.toml",
            "ignore = [\"gym\"]",
            "there is no rule `gym`",
        ),
        ("ckpt-lint.toml", "sb3 = 2.10", "put it in quotes"),
        ("ckpt-lint.toml", "exclude = [\"[\"]", "exclude"),
        (
            "pyproject.toml",
            "[tool.ckpt-lint]\nalow = []",
            "unknown field `alow`",
        ),
        ("pyproject.toml", "[tool.ckpt_lint]\n", "with a dash"),
    ] {
        project()
            .with(name, text)
            .run("ckpt-lint new", 2)
            .says(name)
            .says(words);
    }
}

#[test]
fn what_the_newest_sb3_cannot_load_is_an_error() {
    let in_folder = Zip::clean().renamed(|name| format!("agent/{name}"));
    let folder = Folder::new().with("a.zip", in_folder);
    folder.run("ckpt-lint a.zip", 1).says("error[repacked]");
    let squashed = Zip::clean().set("policy_kwargs", serde_json::json!({"squash_output": true}));
    folder
        .with("b.zip", squashed)
        .run("ckpt-lint b.zip", 1)
        .says("squash_output");
}

#[test]
fn a_pickle_with_code_fails_under_any_name() {
    let (_, function) = pickled_schedules(12)
        .into_iter()
        .find(|(_, pickle)| pickle.windows(8).any(|word| word == b"CodeType"))
        .unwrap();
    let with_dill = b"\x80\x02cdill._dill\n_create_code\n)R.".to_vec();
    for pickle in [function, with_dill] {
        let folder = Folder::new()
            .with("a.zip", Zip::clean())
            .with("schedule.pkl", pickle);
        folder.run("ckpt-lint .", 1).says("error[bytecode]");
    }
    let other = Folder::new()
        .with("a.zip", Zip::clean())
        .with("tree.pkl", *b"\x80\x02csklearn.tree\nTree\n)R.");
    other.run("ckpt-lint .", 0).says("unchecked");
    other.run("ckpt-lint . --deny-warnings", 2);
}

#[test]
fn the_hook_takes_a_file_named_like_a_flag_for_a_file() {
    let folder = Folder::new()
        .with("-notes.txt", "text")
        .with("--ignore=bytecode", "")
        .with("a.zip", fixture("ppo-closures.zip"));
    folder.run("ckpt-lint --scan -notes.txt", 0);
    folder
        .run("ckpt-lint --scan --ignore=bytecode a.zip", 1)
        .says("error[bytecode]");
}

#[test]
fn a_negative_second_moment_is_an_error() {
    let negate = |bytes: &[u8]| {
        bytes
            .chunks(4)
            .flat_map(|_| (-1.0f32).to_le_bytes())
            .collect()
    };
    // The records are each parameter's step, exp_avg and exp_avg_sq.
    let zip = Zip::clean().edit_torch("policy.optimizer.pth", "data/2", negate);
    let folder = Folder::new().with("a.zip", zip);
    folder.run("ckpt-lint a.zip", 1).says("negative exp_avg_sq");
    folder.paste(folder.run("ckpt-migrate a.zip b.zip", 1).suggestion(), 0);
}
