//! `ckpt-eval`: arguments in, a ranking out.

mod arguments;
mod play;
mod ranking;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use self::arguments::Arguments;
use self::ranking::Ranking;
use super::command::Command;
use super::program::Answer;
use super::{json, signals, walk, wildcards};

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<Answer> {
    let stop = Arc::default();
    let caught = signals::Caught::setting(&stop)?;
    let (paths, unreadable) = checkpoints(&wildcards::expand(&arguments.paths)?);
    let played = match play::all(&paths, arguments, &stop) {
        Ok(played) => played,
        // The signal may have ended a Python that was starting.
        Err(_) if caught.exit_code().is_some() => Vec::new(),
        Err(error) => return Err(error),
    };
    let ranking = Ranking::new(played, unreadable);
    let text = if arguments.json {
        json::text(&ranking.record(arguments.episodes.get(), arguments.seed))?
    } else {
        ranking.text()
    };
    let mut answer = Answer::new(ranking.exit_code(), &text);
    answer.complaints = ranking.complaints(command);
    if let Some(code) = caught.exit_code() {
        answer.code = code;
        answer.complaints +=
            "error: it was stopped, so only the agents that had finished are ranked\n";
    }
    Ok(answer)
}

/// With the files that cannot be read, and why.
type Found = (Vec<PathBuf>, Vec<(PathBuf, String)>);

fn checkpoints(named: &[PathBuf]) -> Found {
    let mut paths = Vec::new();
    let mut unreadable = Vec::new();
    for path in named {
        if !walk::is_searched(path) {
            paths.push(path.clone());
            continue;
        }
        let saves = walk::saves(path);
        if saves.checkpoints.is_empty() && saves.unreadable.is_empty() {
            unreadable.push((
                path.clone(),
                "found no checkpoint in this folder".to_owned(),
            ));
        }
        paths.extend(saves.checkpoints);
        unreadable.extend(saves.unreadable);
    }
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(std::path::absolute(path).unwrap_or_else(|_| path.clone())));
    (paths, unreadable)
}
