//! What users read, word for word, so that a change of wording shows in review.
//! `INSTA_UPDATE=always cargo test` accepts one.

use crate::support::{Folder, Zip, fixture};

const CALLS_SYSTEM: &[u8] = b"\x80\x04cos\nsystem\n\x8c\x04true\x85R.";

/// A run as people keep one: agents, statistics, a buffer, notes, and some files that went wrong.
fn run_folder() -> Folder {
    let fixtures = [
        "ppo-cartpole.zip",
        "a2c-normalized.zip",
        "a2c-normalized.vecnormalize.pkl",
        "ppo-opaque.zip",
        "ppo-sym.zip",
        "sac-her.buffer.pkl",
        "failed-save.zip",
    ];
    let mut folder = Folder::new();
    for name in fixtures {
        folder = folder.with(&format!("runs/{name}"), fixture(name));
    }
    folder.with("runs/notes.txt", "seed 0").with(
        "runs/hostile.zip",
        Zip::clean().pickle("mine", CALLS_SYSTEM),
    )
}

/// The commands with their exit codes and all that they print.
fn transcript(folder: &Folder, commands: &[&str]) -> String {
    let mut text = String::new();
    for command in commands {
        let output = folder
            .shell(command)
            .env("COLUMNS", "100")
            .output()
            .unwrap();
        text += &format!("$ {command}\n");
        text += &String::from_utf8_lossy(&output.stderr);
        text += &String::from_utf8_lossy(&output.stdout);
        text += &format!("[exit {}]\n\n", output.status.code().unwrap());
    }
    text.replace(
        concat!("\"", env!("CARGO_PKG_VERSION"), "\""),
        "\"VERSION\"",
    )
}

fn for_each_fixture(names: &[&str], command: &str) -> String {
    let mut text = String::new();
    for name in names {
        let name = format!("{name}.zip");
        let folder = Folder::new().with(&name, fixture(&name));
        text += &transcript(&folder, &[&command.replace("FILE", &name)]);
    }
    text
}

const AGENTS: [&str; 16] = [
    "a2c-normalized",
    "ars-linear",
    "crossq",
    "ddpg-noise",
    "dqn-closures",
    "maskable",
    "ppo-cartpole",
    "ppo-closures",
    "ppo-dict-gsde",
    "ppo-shared",
    "qrdqn",
    "recurrent-cuda",
    "sac-her",
    "td3",
    "tqc-gsde",
    "trpo-binary",
];

#[test]
fn help() {
    let commands = [
        "ckpt-migrate --help",
        "ckpt-lint --help",
        "ckpt-inspect --help",
        "ckpt-eval --help",
    ];
    insta::assert_snapshot!(transcript(&Folder::new(), &commands));
}

#[test]
fn reports() {
    insta::assert_snapshot!(for_each_fixture(&AGENTS, "ckpt-migrate FILE new.zip"));
}

#[test]
fn refusals() {
    let commands = [
        "ckpt-migrate runs/ppo-opaque.zip new.zip",
        "ckpt-migrate runs/ppo-sym.zip new.zip",
        "ckpt-migrate runs/hostile.zip new.zip",
        "ckpt-migrate runs/failed-save.zip new.zip",
        "ckpt-migrate runs/notes.txt new.zip",
        "ckpt-migrate runs/ppo-cartpole.zip runs/ppo-sym.zip",
        "ckpt-migrate runs/ppo-cartpole.zip new.zip --set batch_size=0",
        "ckpt-migrate runs/ppo-cartpole.zip new.zip --set gama=0.9",
        "ckpt-migrate runs/ppo-cartpole.zip new.zip --set 'learning_rate=3e-4 *'",
        "ckpt-migrate runs/ppo-cartpole.zip new.zip --set 'policy_kwargs.net_arch=[3]'",
        "ckpt-migrate runs/ppo-sym.zip new.zip --json",
    ];
    insta::assert_snapshot!(transcript(&run_folder(), &commands));
}

#[test]
fn folder() {
    let commands = ["ckpt-migrate runs new", "ckpt-migrate runs new --json"];
    insta::assert_snapshot!(transcript(&run_folder(), &commands));
}

#[test]
fn lint_text() {
    insta::assert_snapshot!(transcript(
        &run_folder(),
        &["ckpt-lint runs --no-config", "ckpt-lint --explain bytecode"]
    ));
}

#[test]
fn lint_for_programs() {
    let folder = run_folder();
    for format in ["json", "sarif", "github"] {
        let command = format!(
            "ckpt-lint runs/hostile.zip runs/a2c-normalized.zip --no-config --sb3 2.0 --format \
             {format}"
        );
        insta::assert_snapshot!(format!("lint_{format}"), transcript(&folder, &[&command]));
    }
}

#[test]
fn inspect_text() {
    insta::assert_snapshot!(for_each_fixture(&AGENTS, "ckpt-inspect FILE --at 0.5"));
}

#[test]
fn inspect_json() {
    insta::assert_snapshot!(for_each_fixture(
        &["ppo-cartpole", "ppo-sym"],
        "ckpt-inspect FILE --json --at 0.5"
    ));
}
