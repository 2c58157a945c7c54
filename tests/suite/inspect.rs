//! `ckpt-inspect`.

use serde_json::json;

use crate::support::{Folder, fixture};

#[test]
fn text_shows_the_agent_and_plots_its_schedules() {
    let run = Folder::new()
        .with("old.zip", fixture("ppo-cartpole.zip"))
        .run("ckpt-inspect old.zip", 0);
    let run = run
        .says("PPO with ActorCriticPolicy")
        .says("Stable-Baselines3 1.5.0, Python 3.7")
        .says("64 of 64 steps")
        .says("Discrete(2)");
    run.says("[4] → Linear(8) → Tanh → Linear(2) → argmax")
        .says("learning_rate = 0.001 * p\n")
        .says("─▲ now: 0.0\n")
        .says("clip_range = 0.2\n");
}

#[test]
fn json_has_each_schedules_record_and_values() {
    let report = Folder::new()
        .with("old.zip", fixture("ppo-cartpole.zip"))
        .run("ckpt-inspect old.zip --json --at -0.5,1", 0)
        .json();
    assert_eq!(
        (&report["algorithm"], &report["num_timesteps"]),
        (&json!("PPO"), &json!(64))
    );
    assert_eq!(
        report["schedules"]["learning_rate"]["record"],
        json!({ "kind": "linear", "start": 0.001, "end": 0.0 })
    );
    assert_eq!(
        report["schedules"]["learning_rate"]["values"],
        json!([-0.0005, 0.001])
    );
    assert_eq!(
        report["schedules"]["clip_range"]["values"],
        json!([0.2, 0.2])
    );
}

#[test]
fn it_shows_what_it_can_of_a_refused_file() {
    Folder::new()
        .with("old.zip", fixture("ppo-sym.zip"))
        .run("ckpt-inspect old.zip", 0)
        .says("32 of 32 steps")
        .says("__main__.Symbols");
}
