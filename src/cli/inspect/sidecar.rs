//! Statistics or a replay buffer as text.

use crate::cli::program::{BOLD, RED};
use crate::cli::table;
use crate::jobs::inspect::wording::{cut, feature_name, short};
use crate::jobs::{RunningMoments, SidecarContent, SidecarSummary};

/// More features are left to the JSON, but for those that are not finite.
const SHOWN_FEATURES: usize = 24;

pub fn text(summary: &SidecarSummary) -> String {
    let mut text = format!("{BOLD}{}{BOLD:#}\n", cut(&summary.class, 200));
    let spaces = [
        ("observations", summary.observation_space.clone()),
        ("actions", summary.action_space.clone()),
    ];
    for (label, fact) in spaces.into_iter().chain(facts(&summary.content)) {
        text += &format!("  {label:<13}{}\n", cut(&fact, 600));
    }
    if let SidecarContent::Statistics {
        observations,
        returns,
        ..
    } = &summary.content
    {
        let features = observations
            .iter()
            .flat_map(|moments| rows(moments, |index| feature_name(moments.key.as_deref(), index)));
        let rows = features.chain(rows(returns, |_| "the discounted return".to_owned()));
        text += &format!("\n{}", table::text(&["mean", "variance", "of"], rows));
    }
    if !summary.finite {
        text += &format!("{RED}It holds NaN or infinity.{RED:#}\n");
    }
    text
}

fn facts(content: &SidecarContent) -> [(&'static str, String); 2] {
    match content {
        SidecarContent::Statistics {
            norm_obs,
            norm_reward,
            training,
            clip_obs,
            clip_reward,
            gamma,
            returns,
            observations,
            ..
        } => {
            let steps = observations.first().unwrap_or(returns).count;
            let settings = format!(
                "norm_obs={norm_obs}, norm_reward={norm_reward}, training={training}, \
                     clip_obs={clip_obs}, clip_reward={clip_reward}, gamma={gamma}"
            );
            [("steps", format!("{steps:.0}")), ("settings", settings)]
        }
        SidecarContent::ReplayBuffer {
            transitions,
            capacity,
            n_envs,
            episodes,
            mean_reward,
        } => {
            let reward = mean_reward.map_or_else(|| "no".to_owned(), short);
            [
                (
                    "transitions",
                    format!("{transitions} of {capacity}, with n_envs={n_envs}"),
                ),
                (
                    "episodes",
                    format!("{episodes} ended; {reward} reward a step"),
                ),
            ]
        }
    }
}

fn rows(moments: &RunningMoments, name: impl Fn(usize) -> String) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (index, (&mean, &var)) in moments.mean.iter().zip(&moments.var).enumerate() {
        let is_broken = !(mean + var).is_finite();
        if rows.len() < SHOWN_FEATURES || is_broken && rows.len() < 2 * SHOWN_FEATURES {
            rows.push(vec![short(mean), short(var), name(index)]);
        }
    }
    if let more @ 1.. = moments.mean.len() - rows.len() {
        rows.push(vec![
            String::new(),
            String::new(),
            format!("and {more} more, which --json gives"),
        ]);
    }
    rows
}
