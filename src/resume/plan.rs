//! The steps that are left, and what they do to the schedules.

use super::options::ResumeOptions;
use crate::train::Listener;
use crate::train::{Error, Result, Trainer};
use ckpt_core::error::ErrorKind;
use ckpt_core::lint::{Finding, Rule};
use ckpt_core::model::keys::schedule::{CLIP_RANGE, CLIP_RANGE_VF, EXPLORATION, LEARNING_RATE};
use ckpt_core::model::{Checkpoint, Map, Progress, Value, keys};
use ckpt_core::schedule::Schedule;
use ckpt_core::text::rounded;
use ckpt_core::{Remedy, message};

/// A smaller rise of the share of random actions goes without a warning.
const NOTABLE_EXPLORATION: f64 = 0.01;

/// Proves that there are steps to train, and that they can change the weights.
pub(super) fn check(
    options: &ResumeOptions,
    checkpoint: &Checkpoint,
    listener: &Listener,
) -> Result<()> {
    let done = checkpoint.progress.num_timesteps as f64;
    let saved_total = checkpoint.progress.total_timesteps;
    let (end, total) = match (options.timesteps, options.until) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid(message![
                Remedy::Timesteps,
                " and ",
                Remedy::Until,
                " exclude each other"
            ]));
        }
        (Some(more), None) => (done + more as f64, done + more as f64),
        (None, Some(step)) if step as f64 <= done => {
            return Err(Error::invalid(format!(
                "it cannot train until step {step}, since the run is at step {done} already"
            )));
        }
        (None, Some(step)) if saved_total <= 0.0 => (step as f64, step as f64),
        (None, Some(step)) => (step as f64, saved_total),
        (None, None) if done >= saved_total => return Err(finished(checkpoint)),
        (None, None) => (saved_total, saved_total),
    };
    let remaining = |step: f64| {
        if total.is_finite() {
            (1.0 - step / total).max(0.0)
        } else {
            1.0
        }
    };
    let span = [done, end].map(remaining);

    let stays_zero = |key| is_zero_over(checkpoint.schedules.get(key), span);
    let frozen = |key, effect| {
        let message = format!("is 0 over all the steps that were asked for, so {effect}");
        Checkpoint::suggest_constant(
            Some(checkpoint),
            key,
            Finding::refused(Rule::ZeroLearningRate, key, message),
        )
    };
    let clipped =
        stays_zero(CLIP_RANGE).then(|| frozen(CLIP_RANGE, "the policy can hardly change"));
    if stays_zero(LEARNING_RATE) {
        let findings = [frozen(LEARNING_RATE, "no weight would change")]
            .into_iter()
            .chain(clipped);
        return Err(
            ckpt_core::error::Error::from_findings(ErrorKind::Refused, findings.collect()).into(),
        );
    }
    clipped
        .into_iter()
        .for_each(|finding| listener.warn(finding.in_full()));
    let learning_starts = checkpoint
        .attributes
        .get(keys::LEARNING_STARTS.name)
        .and_then(Value::as_f64);
    if let Some(start) = learning_starts.filter(|&start| start >= end) {
        listener.warn(format!(
            "learning_starts is {start}, so this run only fills the replay buffer, as in SB3"
        ));
    }
    Ok(())
}

fn finished(checkpoint: &Checkpoint) -> Error {
    let Progress {
        num_timesteps,
        total_timesteps,
        ..
    } = checkpoint.progress;
    let mut why = message![
        format!("the run is finished, at {num_timesteps} of {total_timesteps} steps; pass "),
        Remedy::Timesteps,
        " to train N more, which moves the schedules"
    ];
    if !is_zero_over(checkpoint.schedules.get(LEARNING_RATE), [0.0, 0.0]) {
        why = message![why, ", or ", Remedy::Until, ", which holds them"];
    }
    Error::invalid(why)
}

/// Whether the schedule is never above 0 between these two values of the remaining progress.
fn is_zero_over(schedule: Option<&Schedule>, [first, last]: [f64; 2]) -> bool {
    const SAMPLES: u32 = 1000;
    let mut points =
        (0..=SAMPLES).map(|index| first + (last - first) * f64::from(index) / f64::from(SAMPLES));
    schedule.is_some_and(|schedule| {
        points.all(|point| schedule.at_or_last(point).is_ok_and(|value| value <= 0.0))
    })
}

/// More steps move the schedules, so this shows each as it was saved and as it will continue.
pub(super) fn tell_schedules(
    schedules: &Map<Schedule>,
    saved: f64,
    trainer: &Trainer,
    listener: &Listener,
) -> Result<()> {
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
        let warning = message![
            "with more total timesteps the agent explores again, as in SB3; ",
            Remedy::Until,
            " would keep its exploration rate"
        ];
        listener.warn(warning);
    }
    if trainer.last_step() > total {
        listener.warn(format!(
            "the saved total timesteps are {total}, and from there the schedules hold their last values"
        ));
    }
    Ok(())
}
