//! Films one episode of an agent.

use std::path::Path;

use ckpt_core::ReadOptions;
use ckpt_core::error::Within;
use ckpt_core::fs::output::{FolderLock, Output};
use ckpt_train::{EnvOptions, Error, Options, Result, evaluate};

/// Fails now if [`film`] could not write `video`.
///
/// # Errors
/// If its name has another suffix than `.mp4` or `.gif`, or it is in the way.
pub fn check_video(video: &Path, overwrite: bool) -> Result<()> {
    suffix(video)?;
    Ok(Output::check(video, overwrite)?)
}

fn suffix(video: &Path) -> Result<&'static str> {
    let known = ["mp4", "gif"].into_iter().find(|known| {
        video
            .extension()
            .is_some_and(|own| own.eq_ignore_ascii_case(known))
    });
    known.ok_or_else(|| Error::invalid("a video's name must end in .mp4 or .gif").within(video))
}

/// Plays the episode that [`rank`](super::rank) begins with, and writes a frame of the environment's own rendering for each step.
///
/// # Errors
/// As [`check_video`] and [`evaluate`], or if that Python lacks `imageio-ffmpeg` or the environment renders nothing.
pub fn film(
    agent: &Path,
    video: &Path,
    overwrite: bool,
    read: &ReadOptions,
    options: &Options,
    environments: &EnvOptions,
) -> Result<()> {
    let checkpoint = read.open_agent(agent)?.checkpoint;
    let folder = tempfile::tempdir().within("the temporary folder")?;
    let draft = folder.path().join("video").with_extension(suffix(video)?);
    let (mut environments, mut options) = (environments.clone(), options.clone());
    environments.video = Some(draft.clone());
    (options.seed, options.seeds_each_episode, options.stop) =
        (options.seed.or(Some(0)), true, environments.stop.clone());
    // The video is whole once its environment is dropped.
    evaluate(
        &checkpoint,
        &mut environments.start(&checkpoint, 1)?,
        1,
        &options,
    )?;
    if options.stop.load(std::sync::atomic::Ordering::Relaxed) {
        return Err(Error::Stopped);
    } else if !draft.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return Err(Error::invalid("the encoder wrote nothing").within(video));
    }
    Ok(Output::copy(&draft, video)?.commit(overwrite, &FolderLock::around(video))?)
}
