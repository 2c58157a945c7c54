//! What people see of a run: messages, a progress bar and charts.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};

use super::tensorboard::Events;
use crate::base::text::printable;
use crate::cli::program;
use crate::model::{Map, keys};
use crate::schedule::Schedule;
use crate::train::{Trainer, Update};

/// Without a terminal there is no bar, so a log gets a line this often.
const LOG_PERIOD: Duration = Duration::from_secs(30);

/// A smaller rise of the share of random actions goes without a warning.
const NOTABLE_EXPLORATION: f64 = 0.01;

pub fn tell(line: &str) {
    program::complain(&format!("{}\n", printable(line)));
}

/// More steps move the schedules, so this shows each as it was saved and as it goes on.
pub fn tell_schedules(
    schedules: &Map<Schedule>,
    saved: f64,
    trainer: &Trainer,
) -> anyhow::Result<()> {
    use keys::schedule::{CLIP_RANGE, CLIP_RANGE_VF, EXPLORATION, LEARNING_RATE};
    let progress = trainer.progress();
    let total = progress.total_timesteps;
    let [now, end] = [progress.num_timesteps as f64, trainer.last_step()].map(|step| {
        if step < total {
            1.0 - step / total
        } else {
            0.0
        }
    });
    for key in [LEARNING_RATE, CLIP_RANGE, CLIP_RANGE_VF, EXPLORATION] {
        if let Some(schedule) = schedules.get(key) {
            let [before, now, end] =
                [saved, now, end].map(|point| schedule.at_or_last(point).map(rounded));
            tell(&format!(
                "  {key}: {} before, {} now, {} at the end",
                before?, now?, end?
            ));
        }
    }
    if let Some(exploration) = schedules.get(EXPLORATION)
        && exploration.at_or_last(now)? > exploration.at_or_last(saved)? + NOTABLE_EXPLORATION
    {
        tell(
            "warning: the longer plan makes the agent explore again, as in SB3; --until STEP would keep its rate",
        );
    }
    if trainer.last_step() > total {
        tell(&format!(
            "warning: the saved plan ends at step {total}, and from there the schedules hold their last values"
        ));
    }
    Ok(())
}

/// To four significant digits.
pub fn rounded(value: f64) -> String {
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
    pub fn new(trainer: &Trainer, tensorboard: Option<&Path>) -> anyhow::Result<Self> {
        let progress = trainer.progress();
        let events = tensorboard
            .map(|folder| Events::create(folder).with_context(|| folder.display().to_string()))
            .transpose()?;
        let bar =
            ProgressBar::new((trainer.last_step() as u64).saturating_sub(progress.num_timesteps));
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

        // A record that is cut off spoils all that follow, so the first failure ends the charts.
        let Some(mut events) = self.events.take() else {
            return Ok(());
        };
        let scalars = update
            .metrics()
            .chain([("time/fps", self.steps_per_second.floor())]);
        let known = scalars.map(|(tag, value)| (tag, value as f32));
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
