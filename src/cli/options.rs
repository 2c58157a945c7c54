//! From the flags that several programs have to the library's options.

use anyhow::Context;

use crate::api::ReadOptions;

pub fn reading(max_size: Option<u64>, allow: &[String]) -> anyhow::Result<ReadOptions> {
    let mut options = ReadOptions::new();
    if let Some(bytes) = max_size {
        options = options.max_size(bytes);
    }
    for class in allow {
        options = options.allow(class).context("--allow")?;
    }
    Ok(options)
}

/// Every `--drop` comes before any `--set`.
pub fn with_edits(
    mut options: ReadOptions,
    drop: &[String],
    set: &[String],
) -> anyhow::Result<ReadOptions> {
    for key in drop {
        options = options.drop(key);
    }
    for pair in set {
        let (key, value) = pair
            .split_once('=')
            .with_context(|| format!("--set {pair}: expected KEY=VALUE"))?;
        options = options.set(key, value);
    }
    Ok(options)
}
