//! The closed table of wrappers. `_recipes.py` builds each under the same name.

use super::record::{self, Arguments, Wrapper, shown};
use crate::text::is_within;

/// RL Zoo's was `utils.wrappers` before it became a package. The first of each list is today's module.
const ZOO: &[&str] = &["rl_zoo3.wrappers", "utils.wrappers"];
const TIME_FEATURE: &[&str] = &[
    "sb3_contrib.common.wrappers",
    "rl_zoo3.wrappers",
    "utils.wrappers",
];
const ATARI: &[&str] = &["stable_baselines3.common.atari_wrappers"];
const GYMNASIUM: &[&str] = &["gymnasium.wrappers", "gym.wrappers"];

/// The name, the modules that have it, and its arguments.
const TABLE: &[(&str, &[&str], &[&str])] = &[
    (
        "TimeFeatureWrapper",
        TIME_FEATURE,
        &["max_steps", "test_mode"],
    ),
    ("ActionNoiseWrapper", ZOO, &["noise_std"]),
    ("ActionSmoothingWrapper", ZOO, &["smoothing_coef"]),
    ("DelayedRewardWrapper", ZOO, &["delay"]),
    (
        "DoneOnSuccessWrapper",
        ZOO,
        &["reward_offset", "n_successes"],
    ),
    ("FrameSkip", ZOO, &["skip"]),
    ("HistoryWrapper", ZOO, &["horizon"]),
    ("HistoryWrapperObsDict", ZOO, &["horizon"]),
    ("MaskVelocityWrapper", ZOO, &[]),
    (
        "TruncatedOnSuccessWrapper",
        ZOO,
        &["reward_offset", "n_successes"],
    ),
    ("YAMLCompatResizeObservation", ZOO, &["shape"]),
    (
        "AtariWrapper",
        ATARI,
        &[
            "noop_max",
            "frame_skip",
            "screen_size",
            "terminal_on_life_loss",
            "clip_reward",
            "action_repeat_probability",
        ],
    ),
    ("ClipRewardEnv", ATARI, &[]),
    ("EpisodicLifeEnv", ATARI, &[]),
    ("FireResetEnv", ATARI, &[]),
    ("MaxAndSkipEnv", ATARI, &["skip"]),
    ("NoopResetEnv", ATARI, &["noop_max"]),
    ("StickyActionEnv", ATARI, &["action_repeat_probability"]),
    ("WarpFrame", ATARI, &["width", "height"]),
    (
        "AtariPreprocessing",
        GYMNASIUM,
        &[
            "noop_max",
            "frame_skip",
            "screen_size",
            "terminal_on_life_loss",
            "grayscale_obs",
            "grayscale_newaxis",
            "scale_obs",
        ],
    ),
    ("ClipAction", GYMNASIUM, &[]),
    ("ClipReward", GYMNASIUM, &["min_reward", "max_reward"]),
    ("DelayObservation", GYMNASIUM, &["delay"]),
    ("FilterObservation", GYMNASIUM, &["filter_keys"]),
    ("FlattenObservation", GYMNASIUM, &[]),
    (
        "FrameStackObservation",
        GYMNASIUM,
        &["stack_size", "padding_type"],
    ),
    ("GrayscaleObservation", GYMNASIUM, &["keep_dim"]),
    ("MaxAndSkipObservation", GYMNASIUM, &["skip"]),
    ("RescaleAction", GYMNASIUM, &["min_action", "max_action"]),
    ("RescaleObservation", GYMNASIUM, &["min_obs", "max_obs"]),
    ("ReshapeObservation", GYMNASIUM, &["shape"]),
    ("ResizeObservation", GYMNASIUM, &["shape"]),
    (
        "StickyAction",
        GYMNASIUM,
        &["repeat_action_probability", "repeat_action_duration"],
    ),
    (
        "TimeAwareObservation",
        GYMNASIUM,
        &["flatten", "normalize_time", "dict_time_key"],
    ),
    ("TimeLimit", GYMNASIUM, &["max_episode_steps"]),
];

/// Gymnasium 1.0 renamed these.
const RENAMED: [(&str, &str); 2] = [
    ("GrayScaleObservation", "GrayscaleObservation"),
    ("FrameStack", "FrameStackObservation"),
];

/// These only watch.
const WATCHERS: [&str; 3] = [
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
];

impl Wrapper {
    /// From the dotted name of its class. `None` if it changes nothing.
    pub(super) fn named(class: &str, mut arguments: Arguments) -> Option<Self> {
        let (module, name) = class.rsplit_once('.').unwrap_or(("", class));
        let is_in = |modules: &[&str]| modules.iter().any(|known| is_within(module, known));
        if is_in(GYMNASIUM) && WATCHERS.contains(&name) {
            return None;
        }
        let name = RENAMED
            .iter()
            .find(|(old, _)| *old == name)
            .map_or(name, |pair| pair.1);
        let name = if TABLE
            .iter()
            .any(|(known, modules, _)| *known == name && is_in(modules))
        {
            arguments
                .shift_remove("num_stack")
                .map(|size| arguments.insert("stack_size".into(), size));
            name.to_owned()
        } else {
            format!("{module}.{}", class.rsplit('.').next().unwrap_or_default())
        };
        Some(Self { name, arguments })
    }

    /// The dotted name that today's RL Zoo imports.
    pub(super) fn class(&self) -> Option<String> {
        let (name, modules, _) = TABLE.iter().find(|(name, ..)| *name == self.name)?;
        Some(format!("{}.{name}", modules[0]))
    }
}

pub(super) fn objection(wrapper: &Wrapper) -> Option<String> {
    let Some((name, _, known)) = TABLE.iter().find(|(name, ..)| *name == wrapper.name) else {
        return Some(format!(
            "the wrapper {} is none of those that are built in, and no module is imported because a file names it",
            shown(&wrapper.name)
        ));
    };
    wrapper.arguments.iter().find_map(|(argument, value)| {
        match known.contains(&argument.as_str()) {
            true => record::objection(argument, value),
            false => Some(format!("{name} has no argument `{}`", shown(argument))),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_in_its_own_modules() {
        let name = |class| Wrapper::named(class, Arguments::new()).unwrap().name;
        assert_eq!(
            name("utils.wrappers.TimeFeatureWrapper"),
            "TimeFeatureWrapper"
        );
        assert_eq!(
            name("gym.wrappers.gray_scale_observation.GrayScaleObservation"),
            "GrayscaleObservation"
        );
        assert_eq!(name("mine.FrameSkip"), "mine.FrameSkip");
        assert_eq!(name("FrameSkip"), ".FrameSkip");
    }

    #[test]
    fn the_manual_lists_every_wrapper() {
        let manual = include_str!("../../../../docs/environments.md");
        for (name, ..) in TABLE {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}
