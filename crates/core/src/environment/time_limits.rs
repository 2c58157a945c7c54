//! The time limits that environments are registered with. A time feature counts down from one, and RL Zoo's files lack it.

use super::Environment;

/// Each holds for every version of the id from the given one on.
const LIMITS: &[(u64, u32, &[&str])] = &[
    (
        50,
        1,
        &[
            "FetchPickAndPlace",
            "FetchPush",
            "FetchReach",
            "FetchSlide",
            "PandaPickAndPlace",
            "PandaPush",
            "PandaReach",
            "PandaSlide",
            "Reacher",
        ],
    ),
    (100, 1, &["PandaStack", "Pusher"]),
    (150, 0, &["PusherBulletEnv", "ReacherBulletEnv"]),
    (500, 1, &["Acrobot", "CartPole"]),
    (200, 0, &["CartPole", "MountainCar", "Pendulum"]),
    (999, 0, &["MountainCarContinuous"]),
    (
        1000,
        2,
        &[
            "Ant",
            "HalfCheetah",
            "Hopper",
            "Humanoid",
            "HumanoidStandup",
            "InvertedDoublePendulum",
            "InvertedPendulum",
            "LunarLander",
            "LunarLanderContinuous",
            "Swimmer",
            "Walker2d",
        ],
    ),
    (
        1000,
        0,
        &[
            "AntBulletEnv",
            "HalfCheetahBulletEnv",
            "HopperBulletEnv",
            "HumanoidBulletEnv",
            "InvertedDoublePendulumBulletEnv",
            "InvertedPendulumBulletEnv",
            "InvertedPendulumSwingupBulletEnv",
            "Walker2DBulletEnv",
        ],
    ),
    (1600, 2, &["BipedalWalker"]),
    (2000, 2, &["BipedalWalkerHardcore"]),
];

impl Environment {
    /// The `max_episode_steps` of its spec.
    pub(super) fn episode_steps(&self) -> Option<u64> {
        let wrappers = self.wrappers.iter().rev().map(|wrapper| &wrapper.arguments);
        let mut given = wrappers
            .chain([&self.arguments])
            .filter_map(|arguments| arguments.get("max_episode_steps")?.as_u64());
        self.time_limit.or_else(|| given.next()).or_else(|| {
            let (name, version) = self.id.as_ref()?.rsplit_once("-v")?;
            let version: u32 = version.parse().ok()?;
            let row = LIMITS
                .iter()
                .find(|(_, first, names)| version >= *first && names.contains(&name));
            row.map(|row| row.0)
        })
    }
}
