//! The steps that are left, and what they do to the schedules.

use super::notice::Listener;
use super::options::ResumeOptions;
use crate::base::text::rounded;
use crate::model::{Map, Progress, keys};
use crate::schedule::Schedule;
use crate::train::{Error, Result, Trainer};

/// A smaller rise of the share of random actions goes without a warning.
const NOTABLE_EXPLORATION: f64 = 0.01;

pub(super) fn check_steps_are_left(options: &ResumeOptions, progress: Progress) -> Result<()> {
    let done = progress.num_timesteps;
    let total = progress.total_timesteps;
    let why = match (options.timesteps, options.until) {
        (Some(_), Some(_)) => "--timesteps and --until exclude each other".to_owned(),
        (_, Some(step)) if step <= done => {
            format!("--until is {step}, and the run is at step {done} already")
        }
        (None, None) if done as f64 >= total => format!(
            "the run is finished, at {done} of {total} steps; pass --timesteps N to train N more, \
             which moves the schedules, or --until STEP, which holds them"
        ),
        _ => return Ok(()),
    };
    Err(Error::Invalid(why))
}

/// More steps move the schedules, so this shows each as it was saved and as it goes on.
pub(super) fn tell_schedules(
    schedules: &Map<Schedule>,
    saved: f64,
    trainer: &Trainer,
    listener: &Listener,
) -> Result<()> {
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
            listener.note(format!(
                "  {key}: {} before, {} now, {} at the end",
                before?, now?, end?
            ));
        }
    }
    if let Some(exploration) = schedules.get(EXPLORATION)
        && exploration.at_or_last(now)? > exploration.at_or_last(saved)? + NOTABLE_EXPLORATION
    {
        listener.warn("the longer plan makes the agent explore again, as in SB3; --until STEP would keep its rate",
        );
    }
    if trainer.last_step() > total {
        listener.warn(format!(
"the saved plan ends at step {total}, and from there the schedules hold their last values"
        ));
    }
    Ok(())
}
