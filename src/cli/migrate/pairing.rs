//! Which statistics belong to a model, where the layout leaves no doubt.

use std::path::{Path, PathBuf};

/// The places in which the statistics of `model` would be, by the tool that saved both.
pub fn candidates(model: &Path) -> Vec<PathBuf> {
    let (Some(folder), Some(name)) = (model.parent(), model.file_name().and_then(|name| name.to_str())) else { return Vec::new() };
    let stem = name.rsplit_once('.').filter(|(_, suffix)| suffix.eq_ignore_ascii_case("zip")).map_or(name, |(stem, _)| stem);
    // Ours, and RL Zoo's. Its best_model.zip gets none: the file is overwritten when training ends.
    let mut places = vec![folder.join(format!("{stem}.vecnormalize.pkl")), folder.join(stem).join("vecnormalize.pkl")];
    // CheckpointCallback's.
    let numbered = stem.strip_suffix("_steps").and_then(|rest| rest.rsplit_once('_')).filter(|(_, steps)| steps.parse::<u64>().is_ok());
    places.extend(numbered.map(|(prefix, steps)| folder.join(format!("{prefix}_vecnormalize_{steps}_steps.pkl"))));
    // What RL Zoo uploads to the Hugging Face Hub: one zip, beside its unpacked twin.
    if folder.join("config.yml").is_file() && folder.join(stem).join("policy.pth").is_file() {
        places.push(folder.join("vec_normalize.pkl"));
    }
    places
}
