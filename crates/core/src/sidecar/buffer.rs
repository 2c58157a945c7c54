//! The search for an agent's replay buffer.

use std::path::Path;

use super::choice::{AgentFiles, Candidate, Choice, Reason};
use super::names;
use crate::formats::sb3::Standalone;
use crate::lint::{Finding, Rule};
use crate::model::Checkpoint;
use crate::model::buffer_evidence::BufferFit;
use crate::model::evidence::{Evidence, Fit};
use crate::read::{FileKind, ReadOptions};
use crate::{Remedy, message};

impl AgentFiles {
    /// Fills in [`replay_buffer`](Self::replay_buffer) for `checkpoint`, which was read from the
    /// archive with `options`.
    ///
    /// A buffer that is named after the archive is taken unless the archive disproves it. Any other
    /// is taken only if it holds the agent's last observation.
    pub fn find_replay_buffer(&mut self, checkpoint: &Checkpoint, options: &ReadOptions) {
        if let Some(archive) = &self.archive
            && checkpoint.algorithm.has_replay_buffer()
        {
            self.replay_buffer = search(archive, &checkpoint.evidence(), options);
        }
    }
}

fn search(archive: &Path, evidence: &Evidence, options: &ReadOptions) -> Choice {
    let mut named = names::named_buffers(archive);
    named.retain(|path| path.is_file());
    let mut passed_over = Vec::new();
    let mut unproved = Vec::new();
    for path in &named {
        match fit(path, evidence, options) {
            BufferFit::Proved => return Choice::file(path, Reason::NamedAfterAgent),
            BufferFit::Unknown => unproved.push(path),
            BufferFit::Disproved(why) => passed_over.push(candidate(path, why, false)),
        }
    }
    if let [only] = unproved[..] {
        return Choice::file(only, Reason::NamedAfterAgent);
    }
    passed_over.extend(
        unproved
            .iter()
            .map(|path| candidate(path, "another file fits as well", true)),
    );

    let evidence = &evidence.without_common_episodes();
    for path in options.listings().near(archive, FileKind::ReplayBuffer) {
        let saved_at = names::callback_sidecar_name(&path, "replay_buffer").map(|(_, steps)| steps);
        if named.contains(&path) || saved_at.is_some_and(|steps| steps != evidence.num_timesteps())
        {
            continue;
        }
        match fit(&path, evidence, options) {
            BufferFit::Proved => return Choice::file(&path, Reason::Proved),
            _ if saved_at.is_some() || names::is_of_other_archive(&path) => {}
            BufferFit::Unknown => {
                passed_over.push(candidate(
                    &path,
                    "the archive cannot prove that it is the agent's",
                    true,
                ));
            }
            BufferFit::Disproved(why) => passed_over.push(candidate(&path, why, false)),
        }
    }
    Choice {
        passed_over,
        ..Choice::default()
    }
}

fn candidate(path: &Path, why: &str, is_possible: bool) -> Candidate {
    Candidate {
        path: path.to_owned(),
        why: why.to_owned(),
        is_possible,
    }
}

/// A file that cannot be read is [`BufferFit::Unknown`]. If it is taken, reading it says why.
fn fit(path: &Path, evidence: &Evidence, options: &ReadOptions) -> BufferFit {
    match options.for_replay_buffer().open_replay_buffer(path) {
        Ok(buffer) => evidence.buffer_fit(&buffer),
        Err(_) => BufferFit::Unknown,
    }
}

/// Whether the content of `path` is proved to go with `checkpoint`.
pub(crate) fn is_sidecar_of(path: &Path, checkpoint: &Checkpoint, options: &ReadOptions) -> bool {
    match options.for_replay_buffer().examine_any(path).1 {
        Some(Standalone::Buffer(buffer)) => {
            checkpoint.algorithm.has_replay_buffer()
                && checkpoint.evidence().buffer_fit(&buffer) == BufferFit::Proved
        }
        Some(Standalone::Statistics(statistics)) => {
            matches!(checkpoint.evidence().fit(&statistics), Fit::Proved(_))
        }
        None => false,
    }
}

/// A buffer is a file of its own, and takes a command of its own.
pub(crate) fn buffer_left_behind(buffer: &Path, new: &Path) -> Option<Finding> {
    let target = names::buffer_path(new);
    let remedy = Remedy::Migrate {
        old: buffer.to_owned(),
        new: target.clone(),
    };
    let message = message!["is the agent's replay buffer. To migrate it too: ", remedy];
    (!target.exists()).then(|| Finding::kept(Rule::Sidecar, &buffer.to_string_lossy(), message))
}
