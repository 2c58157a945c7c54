//! What people see of a run: messages and a progress bar.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::flags;
use crate::cli::program::tell;
use crate::resume::Run;
use crate::train::Notice;
use crate::train::Update;
use ckpt_core::text::rounded;

/// Without a terminal there is no bar, so a log gets a line this often.
const LOG_PERIOD: Duration = Duration::from_secs(30);

pub struct Watch {
    bar: ProgressBar,
    first_step: u64,
    logged: Instant,
}

impl Watch {
    pub fn new() -> Self {
        Self {
            bar: ProgressBar::hidden(),
            first_step: 0,
            logged: Instant::now(),
        }
    }

    /// Prints notices above the bar.
    pub fn listener(&self) -> impl Fn(Notice) + use<> {
        let bar = self.bar.clone();
        move |notice| {
            let label = if notice.is_warning { "warning: " } else { "" };
            bar.suspend(|| tell(&format!("{label}{}", flags::text(&notice.text))));
        }
    }

    pub fn begin(&mut self, run: &Run) -> anyhow::Result<()> {
        self.first_step = run.trainer().progress().num_timesteps;
        let steps = (run.trainer().last_step() as u64).saturating_sub(self.first_step);
        self.bar.set_length(steps);
        self.bar.set_style(ProgressStyle::with_template(
            "{wide_bar} {percent}% {msg}, {eta} left",
        )?);
        self.bar.set_message("collecting");
        self.bar.reset();
        self.bar
            .set_draw_target(indicatif::ProgressDrawTarget::stderr());
        self.bar.enable_steady_tick(Duration::from_millis(250));
        Ok(())
    }

    pub fn record(&mut self, update: &Update, steps_per_second: f64) {
        let reward = update
            .mean_reward
            .map_or_else(|| "unknown".to_owned(), rounded);
        let status = format!(
            "step {}, reward {reward}, {steps_per_second:.0} steps/s",
            update.num_timesteps
        );
        if self.bar.is_hidden() && self.logged.elapsed() >= LOG_PERIOD {
            self.logged = Instant::now();
            tell(&status);
        }
        self.bar
            .set_position(update.num_timesteps - self.first_step);
        self.bar.set_message(status);
    }

    pub fn finish(self) {
        self.bar.finish_and_clear();
    }
}
