//! Statistics or a replay buffer, as text and as JSON.

use serde::Serialize;

use super::plot::short;
use super::subject::cut;
use crate::base::Result;
use crate::cli::json;
use crate::cli::program::{BOLD, RED};
use crate::formats::sb3::Standalone;
use crate::model::tensor::Finiteness;
use crate::model::{Moments, ReplayBuffer, Statistics};

/// More features are left to the JSON, but for those that are not finite.
const SHOWN_FEATURES: usize = 24;

#[derive(Serialize)]
pub struct SideFile {
    version: u32,
    class: String,
    observation_space: String,
    action_space: String,
    finite: bool,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Content {
    Statistics {
        norm_obs: bool,
        norm_reward: bool,
        training: bool,
        clip_obs: f64,
        clip_reward: f64,
        gamma: f64,
        epsilon: f64,
        observations: Vec<Learned>,
        returns: Learned,
    },
    ReplayBuffer {
        transitions: usize,
        capacity: usize,
        n_envs: usize,
        episodes: usize,
        mean_reward: Option<f64>,
    },
}

#[derive(Serialize)]
struct Learned {
    key: Option<String>,
    count: f64,
    mean: Vec<f64>,
    var: Vec<f64>,
}

impl From<&Moments> for Learned {
    fn from(moments: &Moments) -> Self {
        Self {
            key: moments.key.clone(),
            count: moments.count,
            mean: moments.mean.clone(),
            var: moments.var.clone(),
        }
    }
}

pub fn feature_name(key: Option<&str>, index: usize) -> String {
    match key {
        Some(key) => format!("feature {index} of `{}`", cut(key, 60)),
        None => format!("feature {index}"),
    }
}

impl SideFile {
    pub fn new(file: &Standalone) -> Result<Self> {
        match file {
            Standalone::Statistics(statistics) => Ok(Self::of_statistics(statistics)),
            Standalone::Buffer(buffer) => Self::of_buffer(buffer),
        }
    }

    fn of_statistics(statistics: &Statistics) -> Self {
        let class = statistics.class.as_ref().map(ToString::to_string);
        Self {
            version: json::VERSION,
            class: class.unwrap_or_else(|| "VecNormalize".to_owned()),
            observation_space: statistics.observation_space.to_string(),
            action_space: statistics.action_space.to_string(),
            finite: statistics.is_finite(),
            content: Content::Statistics {
                norm_obs: statistics.norm_obs,
                norm_reward: statistics.norm_reward,
                training: statistics.training,
                clip_obs: statistics.clip_obs,
                clip_reward: statistics.clip_reward,
                gamma: statistics.gamma,
                epsilon: statistics.epsilon,
                observations: statistics.observations.iter().map(Learned::from).collect(),
                returns: Learned::from(&statistics.returns),
            },
        }
    }

    fn of_buffer(buffer: &ReplayBuffer) -> Result<Self> {
        let saved = buffer.transitions()?;
        let count = saved.rows() * saved.n_envs();
        let mut finite = true;
        let observations = saved.observations.iter().chain(&saved.next_observations);
        for array in observations.chain([&saved.actions, &saved.rewards]) {
            finite &= array.finiteness()? == Finiteness::Finite;
        }
        let total: f64 = saved.rewards.to_f64()?[..count].iter().sum();
        let ends = saved.dones.to_f32()?;
        Ok(Self {
            version: json::VERSION,
            class: buffer.class.name().to_owned(),
            observation_space: buffer.observation_space()?.to_string(),
            action_space: buffer.action_space()?.to_string(),
            finite,
            content: Content::ReplayBuffer {
                transitions: count,
                capacity: saved.capacity() * saved.n_envs(),
                n_envs: saved.n_envs(),
                episodes: ends[..count].iter().filter(|&&end| end != 0.0).count(),
                mean_reward: (count > 0).then(|| total / count as f64),
            },
        })
    }

    pub fn text(&self) -> String {
        let mut text = format!("{BOLD}{}{BOLD:#}\n", cut(&self.class, 200));
        let spaces = [
            ("observations", self.observation_space.clone()),
            ("actions", self.action_space.clone()),
        ];
        for (label, fact) in spaces.into_iter().chain(self.content.facts()) {
            text += &format!("  {label:<13}{}\n", cut(&fact, 600));
        }
        if let Content::Statistics {
            observations,
            returns,
            ..
        } = &self.content
        {
            text += &format!("\n{:>10} {:>10}\n", "mean", "variance");
            for learned in observations {
                text += &learned.rows(|index| feature_name(learned.key.as_deref(), index));
            }
            text += &returns.rows(|_| "the discounted return".to_owned());
        }
        if !self.finite {
            text += &format!("{RED}It holds NaN or infinity.{RED:#}\n");
        }
        text
    }
}

impl Content {
    fn facts(&self) -> [(&'static str, String); 2] {
        match self {
            Self::Statistics {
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
            Self::ReplayBuffer {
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
}

impl Learned {
    fn rows(&self, name: impl Fn(usize) -> String) -> String {
        let mut text = String::new();
        let mut shown = 0;
        for (index, (&mean, &var)) in self.mean.iter().zip(&self.var).enumerate() {
            let is_broken = !(mean + var).is_finite();
            if shown < SHOWN_FEATURES || is_broken && shown < 2 * SHOWN_FEATURES {
                text += &format!("{:>10} {:>10}  {}\n", short(mean), short(var), name(index));
                shown += 1;
            }
        }
        match self.mean.len() - shown {
            0 => text,
            more => text + &format!("{:23}and {more} more, which --json gives\n", ""),
        }
    }
}
