//! From a checkpoint's file to an ONNX graph or a C header.

use std::io::Write;
use std::path::{Path, PathBuf};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use ckpt_core::error::{Error, Result, Within};
use ckpt_core::export::c;
use ckpt_core::export::c::Trials;
use ckpt_core::export::{Engine, ExtraOutput, Plan, Port, onnx};
use ckpt_core::model::Normalized;
use ckpt_core::model::Space;
use ckpt_core::policy::Policy;
use ckpt_core::read::Agent;
use ckpt_core::read::options::ReadOptions;
use ckpt_core::sidecar::Reason;
use ckpt_core::write::commit::{Content, Job};
use ckpt_core::write::options::WriteOptions;
use ckpt_core::{Message, Remedy, message};

/// The self-test has about this many numbers of observations, and 2 to 8 steps.
const TRIAL_NUMBERS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum ExportFormat {
    Onnx,
    C,
}

/// What an export may do. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Replace an output that exists.
    pub overwrite: bool,
    /// What to give besides the action.
    pub outputs: Vec<ExtraOutput>,
    /// ONNX's opset, from 9 to 21. By default it is the lowest that has the graph's operators.
    pub opset: Option<u32>,
    /// Name the ONNX inputs and outputs as this program expects.
    pub engine: Option<Engine>,
    /// Take one raw frame at a time, and carry the stacked frames and the time feature of the agent's
    /// [environment](crate::Environment) in a `history`.
    pub raw_frames: bool,
}

/// What was exported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// What the ONNX graph or the C function reads.
    pub inputs: Vec<Port>,
    /// What it writes. A C function also reads its `state` and its `history`.
    pub outputs: Vec<Port>,
    /// The ONNX graph's opset.
    pub opset: Option<u32>,
    /// The name of the C function.
    pub function: Option<String>,
    /// Whether the statistics of `VecNormalize` are applied inside.
    pub normalizes: bool,
    /// The sidecar file that they come from, if any.
    pub statistics_file: Option<PathBuf>,
    /// Why it may act otherwise than its user expects.
    pub warnings: Vec<Message>,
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
    let format = match new.extension().map(|suffix| suffix.to_ascii_lowercase()) {
        Some(suffix) if suffix == "h" => ExportFormat::C,
        Some(suffix) if suffix == "onnx" => ExportFormat::Onnx,
        _ => {
            return Err(
                Error::invalid("the output's name must end in .onnx or .h").within(new.display())
            );
        }
    };
    if format == ExportFormat::C && (options.opset.is_some() || options.engine.is_some()) {
        return Err(
            Error::invalid("an opset and an engine apply only to ONNX").within(new.display())
        );
    }
    let Agent {
        checkpoint,
        files,
        mut warnings,
        ..
    } = read.open_agent(old)?;
    checkpoint.check_statistics_to_act().within(old.display())?;
    let lacks_statistics = checkpoint.statistics.is_none()
        && checkpoint.normalized() == Some(Normalized::Observations);
    if lacks_statistics {
        warnings.push("the statistics are left out: if training normalised observations, normalise each one yourself".into());
    } else if checkpoint.normalized().is_none()
        && files.statistics.reason != Reason::Declined
        && !checkpoint.evidence().shows_raw_observations()
    {
        warnings.push(message!["no statistics were found, and this file cannot show whether training used VecNormalize; if it did, pass ", Remedy::Statistics(None)]);
    }

    let plan = Plan::new(
        &checkpoint,
        &options.outputs,
        ckpt_core::read::hash(old)?,
        lacks_statistics,
    )
    .within(old.display())?;
    let plan = if options.raw_frames {
        plan.with_raw_frames().within(old.display())?
    } else {
        plan
    };
    if plan.feed.is_none() && plan.handles_frames() {
        warnings.push(message![
            "it takes a stack of raw frames, and older frames of only zeros stand for the time before the episode. If a real frame can be all zeros, pass ",
            if checkpoint.environment.as_ref().is_some_and(|environment| environment.frames() > 1) { Remedy::RawFrames } else { Remedy::FrameStack(plan.scalings[0].frames) }
        ]);
    }
    let prefix = c::prefix(&new.file_stem().unwrap_or_default().to_string_lossy());
    if format == ExportFormat::C && prefix == "math" {
        return Err(
            Error::invalid("this would hide C's own math.h; name another output")
                .within(new.display()),
        );
    }
    let exported = match format {
        ExportFormat::C => c::header(&plan, &prefix, || trials(&plan)),
        ExportFormat::Onnx => onnx::encode(&plan, options.opset, options.engine),
    };
    let exported = exported.within(old.display())?;
    let content: Content = &|out| Ok(out.write_all(&exported.bytes)?);
    let job = Job {
        files: &[(new.to_owned(), content)],
        progress: &|_| Ok(()),
        verify: &|_| Ok(()),
        original: None,
    };
    WriteOptions::new()
        .overwrite(options.overwrite)
        .made_from(old, files.statistics.path.as_deref())
        .placement
        .write(&job)?;
    let function = (format == ExportFormat::C).then(|| format!("{prefix}_predict"));
    Ok(Export {
        inputs: exported.inputs,
        outputs: exported.outputs,
        opset: exported.opset,
        function,
        normalizes: !plan.scalings.is_empty(),
        statistics_file: files.statistics.path,
        warnings,
    })
}

/// Made-up observations of one episode, with the actions that `Policy` takes.
fn trials(plan: &Plan) -> Result<Trials> {
    let policy = Policy::without_critics(plan.checkpoint)?;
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
        let mut exact: Vec<_> = observation.iter().copied().map(f64::from).collect();
        for scaling in &plan.scalings {
            for (element, place) in (0..scaling.mean.len()).cycle().zip(scaling.range.clone()) {
                let value = scaling.mean[element]
                    + scaling.std_dev[element] * random.random_range(-1.0..1.0);
                observation[place] = value as f32;
                exact[place] = if plan.needs_double() {
                    value
                } else {
                    observation[place].into()
                };
            }
        }
        if let Some(feed) = &plan.feed {
            exact = feed.newest(&exact);
            observation = exact.iter().map(|&number| number as f32).collect();
        }
        let batch = policy.batch(&observation).doubles(&exact);
        for action in batch
            .memories(std::slice::from_mut(&mut memory))
            .actions()?
        {
            action.append_to(&mut trials.actions);
        }
        trials.observations.extend(exact);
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
