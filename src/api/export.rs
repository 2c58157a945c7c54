//! From a checkpoint's file to an ONNX graph or a C header.

use std::io::Write;
use std::path::Path;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::input;
use super::options::ReadOptions;
use super::place::{Content, Job};
use super::write::WriteOptions;
use crate::base::{Error, ErrorKind, Result, Within};
use crate::formats::export::c::{self, Trials};
use crate::formats::export::{Plan, Port, onnx};
use crate::lint::{Outcome, Rule};
use crate::model::Space;
use crate::policy::Policy;

/// The self-test has about this many numbers of observations, and 2 to 8 steps.
const TRIAL_NUMBERS: usize = 256;

/// What an export may do. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Replace an output that exists.
    pub overwrite: bool,
    /// Leave `VecNormalize` out, so that the result takes observations that are normalised already.
    pub without_statistics: bool,
}

/// What was exported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// What the ONNX graph or the C function reads.
    pub inputs: Vec<Port>,
    /// What it writes. A C function also reads its `state`.
    pub outputs: Vec<Port>,
    /// The name of the C function.
    pub function: Option<String>,
    /// Whether the statistics of `VecNormalize` are applied inside.
    pub normalizes: bool,
    /// Why it may act otherwise than its user expects.
    pub warnings: Vec<String>,
}

/// Writes SB3's deterministic `predict`, from raw observation to final action: as ONNX if `new`
/// ends in `.onnx`, and as a C header if in `.h`.
///
/// ```
/// use ckpt_migrate::{ExportOptions, ReadOptions, export};
///
/// # let folder = tempfile::tempdir()?;
/// # let new = folder.path().join("agent.onnx");
/// let old = "fixtures/legacy/ppo-cartpole.zip";
/// let exported = export(old, new, &ReadOptions::new(), &ExportOptions::default())?;
/// assert_eq!(exported.inputs[0].shape, [None, Some(4)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// As [`ReadOptions::open`], or if only Python can run the actor, the statistics that it needs are
/// missing, or `new` cannot be written.
pub fn export(
    old: impl AsRef<Path>,
    new: impl AsRef<Path>,
    read: &ReadOptions,
    options: &ExportOptions,
) -> Result<Export> {
    let old = old.as_ref();
    let new = new.as_ref();
    let is_header = match new.extension().map(|suffix| suffix.to_ascii_lowercase()) {
        Some(suffix) if suffix == "h" => true,
        Some(suffix) if suffix == "onnx" => false,
        _ => {
            return Err(
                Error::invalid("the output's name must end in .onnx or .h").within(new.display())
            );
        }
    };
    let mut report = read.examine(old);
    let mut warnings = Vec::new();
    for finding in &mut report.findings {
        match finding.rule {
            Rule::MissingStatistics if !options.without_statistics => {
                finding.outcome = Outcome::Refused
            }
            Rule::StatisticsMismatch if !options.without_statistics => {
                warnings.push(finding.to_string())
            }
            _ => {}
        }
    }
    if let Some(finding) = report
        .findings
        .iter()
        .find(|finding| finding.is_users_network())
    {
        let class = finding.remedy.last().unwrap_or(&finding.key);
        let message = format!("the policy has {class}, which only Python can run");
        return Err(Error::unsupported(message).within(old.display()));
    }
    let mut checkpoint = report.into_checkpoint()?;
    let lacks_statistics = options.without_statistics
        && (checkpoint.statistics.is_some() || checkpoint.needs_statistics());
    if options.without_statistics {
        checkpoint.statistics = None;
    } else if checkpoint.needs_statistics() && checkpoint.statistics.is_none() {
        return Err(Error::new(
            ErrorKind::Refused,
            "the statistics of VecNormalize are missing",
        )
        .within(old.display()));
    } else if checkpoint.shows_statistics().is_none() && checkpoint.statistics.is_none() {
        warnings.push(
            "this file does not show whether training used VecNormalize; if it did, give the \
             statistics with --vecnormalize FILE, and if not, --no-vecnormalize silences this"
                .to_owned(),
        );
    }
    if lacks_statistics {
        warnings
            .push("the statistics are left out, so normalise each observation yourself".to_owned());
    }

    let plan = Plan::new(&checkpoint, input::hash(old)?, lacks_statistics).within(old.display())?;
    if is_header && let Some(place) = plan.too_fine_for_single() {
        warnings.push(format!(
            "C takes the observation as float, which is too coarse for its number {place}, so \
             actions will differ from SB3's; the ONNX graph takes float64"
        ));
    }
    let prefix = c::prefix(&new.file_stem().unwrap_or_default().to_string_lossy());
    if is_header && prefix == "math" {
        return Err(
            Error::invalid("this would hide C's own math.h; name another output")
                .within(new.display()),
        );
    }
    let (bytes, [inputs, outputs]) = if is_header {
        let header = trials(&plan).and_then(|trials| c::header(&plan, &prefix, &trials));
        (header.map(String::into_bytes), c::ports(&plan))
    } else {
        (onnx::encode(&plan), onnx::ports(&plan))
    };
    let bytes = bytes.within(old.display())?;
    let content: Content = &|out| Ok(out.write_all(&bytes)?);
    let job = Job {
        files: &[(new.to_owned(), content)],
        progress: &|_| {},
        verify: &|_| Ok(()),
        original: None,
    };
    WriteOptions::new()
        .overwrite(options.overwrite)
        .made_from(old, read)
        .placement
        .write(&job)?;
    let function = if is_header {
        Some(format!("{prefix}_predict"))
    } else {
        None
    };
    Ok(Export {
        inputs,
        outputs,
        function,
        normalizes: !plan.scalings.is_empty(),
        warnings,
    })
}

/// Made-up observations of one episode, with the actions that `Policy` takes.
fn trials(plan: &Plan) -> Result<Trials> {
    let policy = Policy::new(plan.checkpoint)?;
    let space = &plan.checkpoint.observation_space;
    let mut memory = policy.memory();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut trials = Trials {
        observations: Vec::new(),
        actions: Vec::new(),
    };
    for _ in 0..(TRIAL_NUMBERS / space.flat_len().unwrap_or(1)).clamp(2, 8) {
        let mut observation = Vec::new();
        for (_, part) in space.parts() {
            draw(part, &mut random, &mut observation);
        }
        for scaling in &plan.scalings {
            for (element, place) in scaling.range.clone().enumerate() {
                let distance = scaling.deviation[element] * random.random_range(-1.0..1.0);
                observation[place] = (scaling.mean[element] + distance) as f32;
            }
        }
        let action = policy.step(&observation, &mut memory, None)?;
        action.append_to(&mut trials.actions);
        trials.observations.extend(observation);
    }
    Ok(trials)
}

fn draw(part: &Space, random: &mut Xoshiro256PlusPlus, observation: &mut Vec<f32>) {
    let choices = part.choices();
    for element in 0..part.flat_len().unwrap_or(0) {
        observation.push(match (&choices, part) {
            (Some(sizes), _) => random.random_range(0..sizes[element].max(1)) as f32,
            (_, Space::MultiBinary { .. }) => random.random::<bool>().into(),
            _ if part.is_image() => random.random::<u8>().into(),
            _ => random.random_range(-1.0..1.0),
        });
    }
}
