//! `ckpt-migrate`.

mod arguments;
mod causes;
mod lines;
mod record;
mod render;

use std::path::Path;
use std::time::Duration;

use ckpt_core::read::resolve;
use indicatif::{ProgressBar, ProgressStyle};

use self::arguments::Arguments;
use super::command::Command;
use super::program::{Answer, with_progress_bar};
use crate::jobs::{Migration, walk};

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<Answer> {
    let arguments = &arguments.settled()?;
    let old = &arguments.old;
    let spinner = progress_bar(old);
    let counter = spinner.clone();
    let read = arguments.read_options()?;
    let write = arguments
        .write_options()
        .on_progress(move |bytes| counter.inc(bytes));
    let report = with_progress_bar(ProgressBar::no_length(), |control| {
        let job = Migration {
            read,
            write,
            control,
        };
        match &arguments.new {
            Some(new) => job.run(old, new),
            None if arguments.in_place => {
                job.run_in_place(&[std::slice::from_ref(old), &arguments.more].concat())
            }
            None => job.dry_run(old),
        }
    });
    spinner.finish_and_clear();
    render::answer(&report?, arguments, command)
}

/// Only a large file takes long enough to need one.
fn progress_bar(old: &Path) -> ProgressBar {
    if walk::is_searched(old)
        || !old.is_dir() && resolve(old).metadata().map_or(0, |metadata| metadata.len()) < 64 << 20
    {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed}, {bytes} written")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
