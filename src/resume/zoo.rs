//! The files without which RL Zoo's `enjoy` cannot play an output in its layout.

use std::io::Write;
use std::path::Path;

use ckpt_core::environment::zoo::config_text;
use ckpt_core::error::Result;
use ckpt_core::fs::output::{
    FolderLock, Output, folder_of, has_same_content, named_after, set_aside,
};
use ckpt_core::model::Checkpoint;

/// For `ENV_N/ENV.zip`, writes `ENV_N/ENV/vecnormalize.pkl`, and `config.yml` there if that is missing.
pub(super) fn complete_run(checkpoint: &Checkpoint, output: &Path) -> Result<()> {
    let folder = named_after(output, "");
    let run = std::path::absolute(folder_of(output))?;
    let run = run.file_name().unwrap_or_default().to_string_lossy();
    let is_run = run.rsplit_once('_').is_some_and(|(name, number)| {
        folder.ends_with(name) && name.contains("-v") && number.parse::<u32>().is_ok()
    });
    let Some(config) = config_text(checkpoint).filter(|_| is_run) else {
        return Ok(());
    };

    let path = folder.join("config.yml");
    if !path.exists() {
        let written = Output::write(&path, None, &|_| Ok(()), |out| {
            Ok(out.write_all(config.as_bytes())?)
        })?;
        written.commit(false, &FolderLock::around(&path))?;
    }
    let (statistics, path) = (
        named_after(output, ".vecnormalize.pkl"),
        folder.join("vecnormalize.pkl"),
    );
    if checkpoint.statistics.is_some() && !has_same_content(&statistics, &path) {
        let (copy, lock) = (Output::copy(&statistics, &path)?, FolderLock::around(&path));
        if path.exists() {
            set_aside(&path, &lock)?;
        }
        copy.commit(false, &lock)?;
    }
    Ok(())
}
