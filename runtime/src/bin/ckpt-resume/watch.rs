//! What people see of a run: messages, a progress bar and charts.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use ckpt_migrate::cli::program;
use ckpt_migrate::{Map, Progress, Schedule, printable};
use ckpt_resume::Update;
use indicatif::{ProgressBar, ProgressStyle};

use crate::tensorboard::Events;

/// Without a terminal there is no bar, so a log gets a line this often.
const LOG_PERIOD: Duration = Duration::from_secs(30);

pub fn tell(line: &str) {
    program::complain(&format!("{}\n", printable(line)));
}

/// More steps move the schedules, so this shows each as it was saved and as it goes on.
pub fn tell_schedules(
    schedules: &Map<Schedule>,
    saved: f64,
    resumed: f64,
) -> ckpt_migrate::Result<()> {
    for (key, schedule) in schedules
        .iter()
        .filter(|(key, _)| *key == "learning_rate" || key.starts_with("clip_range"))
    {
        let at = |progress| schedule.at_or_last(progress).map(rounded);
        tell(&format!(
            "  {key}: {} before, {} now, {} at the end",
            at(saved)?,
            at(resumed)?,
            at(0.0)?
        ));
    }
    Ok(())
}

pub fn tell_rewards(rewards: &[f64], summary: &mut serde_json::Value) {
    let count = rewards.len() as f64;
    let mean = rewards.iter().sum::<f64>() / count;
    let deviation = (rewards
        .iter()
        .map(|reward| (reward - mean).powi(2))
        .sum::<f64>()
        / count)
        .sqrt();
    tell(&format!(
        "mean reward {} +/- {} over {count} episodes",
        rounded(mean),
        rounded(deviation)
    ));
    (summary["mean_reward"], summary["std_reward"]) = (mean.into(), deviation.into());
}

/// To four significant digits.
fn rounded(value: f64) -> String {
    format!("{:?}", format!("{value:.3e}").parse().unwrap_or(value))
}

pub struct Watch {
    bar: ProgressBar,
    events: Option<Events>,
    first_step: u64,
    started: Instant,
    logged: Instant,
    steps_per_second: f64,
}

impl Watch {
    pub fn new(progress: Progress, tensorboard: Option<&Path>) -> anyhow::Result<Self> {
        let events = tensorboard
            .map(|folder| Events::create(folder).with_context(|| folder.display().to_string()))
            .transpose()?;
        let bar = ProgressBar::new(
            (progress.total_timesteps as u64).saturating_sub(progress.num_timesteps),
        );
        bar.set_style(ProgressStyle::with_template(
            "{wide_bar} {percent}% {msg}, {eta} left",
        )?);
        bar.set_message("collecting");
        bar.enable_steady_tick(Duration::from_millis(250));
        Ok(Self {
            bar,
            events,
            first_step: progress.num_timesteps,
            started: Instant::now(),
            logged: Instant::now(),
            steps_per_second: 0.0,
        })
    }

    pub fn record(&mut self, update: &Update) -> anyhow::Result<()> {
        let steps = update.num_timesteps - self.first_step;
        self.steps_per_second = steps as f64 / self.started.elapsed().as_secs_f64();
        let reward = update
            .mean_reward
            .map_or_else(|| "unknown".to_owned(), rounded);
        let status = format!(
            "step {}, reward {reward}, {:.0} steps/s",
            update.num_timesteps, self.steps_per_second
        );
        if self.bar.is_hidden() && self.logged.elapsed() >= LOG_PERIOD {
            self.logged = Instant::now();
            tell(&status);
        }
        self.bar.set_position(steps);
        self.bar.set_message(status);

        let losses = &update.losses;
        let scalars = [
            ("rollout/ep_rew_mean", update.mean_reward),
            ("rollout/ep_len_mean", update.mean_length),
            ("rollout/success_rate", update.success_rate),
            ("time/fps", Some(self.steps_per_second.floor())),
            ("train/approx_kl", Some(losses.approx_kl)),
            ("train/clip_fraction", Some(losses.clip_fraction)),
            ("train/clip_range", Some(update.clip_range)),
            ("train/clip_range_vf", update.clip_range_vf),
            ("train/entropy_loss", Some(losses.entropy_loss)),
            ("train/explained_variance", Some(losses.explained_variance)),
            ("train/learning_rate", Some(update.learning_rate)),
            ("train/loss", Some(losses.loss)),
            (
                "train/policy_gradient_loss",
                Some(losses.policy_gradient_loss),
            ),
            ("train/std", losses.std),
            ("train/value_loss", Some(losses.value_loss)),
        ];
        // A record that is cut off spoils all that follow, so the first failure ends the charts.
        let Some(mut events) = self.events.take() else {
            return Ok(());
        };
        let known = scalars
            .into_iter()
            .filter_map(|(tag, value)| Some((tag, value? as f32)));
        events
            .scalars(update.num_timesteps, known)
            .context("TensorBoard events are no longer written")?;
        self.events = Some(events);
        Ok(())
    }

    pub fn warn(&self, warning: &str) {
        self.bar.suspend(|| tell(&format!("warning: {warning}")));
    }

    /// Returns the steps a second.
    pub fn finish(self) -> f64 {
        self.bar.finish_and_clear();
        self.steps_per_second
    }
}
