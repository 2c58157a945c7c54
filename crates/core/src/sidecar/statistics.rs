//! The search for the statistics of an archive that does not hold its own.

use std::path::{Path, PathBuf};

use super::choice::{Candidate, Choice, Reason};
use super::names;
use crate::Remedy;
use crate::error::ErrorKind;
use crate::limits::Budget;
use crate::lint::{Finding, Rule};
use crate::message;
use crate::model::Normalized;
use crate::model::evidence::{Evidence, Fit};
use crate::model::{Statistics, keys};
use crate::read::{FileKind, ReadOptions, objects};
use crate::sidecar::listing::{Listings, ReadStatistics};
use crate::text::listed;

/// How a file's name and place tie it to an archive, from most to least.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Tie {
    Named,
    /// RL Zoo saved it for the archive's run.
    ZooRun,
    /// It has the usual name for a run's statistics. A folder may hold several runs.
    Run,
    /// `CheckpointCallback` saved it at another step of the archive's run, or it lies above the
    /// folder of a callback.
    OtherStep,
    Folder,
    /// It is named after another archive.
    OtherArchive,
}

struct Examined {
    path: PathBuf,
    tie: Tie,
    statistics: ReadStatistics,
    fit: Fit,
    /// The neighbouring archive whose file it is, and whether that may be the same agent.
    owner: Option<(PathBuf, bool)>,
}

/// The outcome of one search.
pub(crate) struct Search {
    pub choice: Choice,
    /// What the archive and the files around it show.
    pub normalized: Option<Normalized>,
}

impl Search {
    /// `recorded` is what the archive says of its need.
    pub fn new(
        archive: Option<&Path>,
        evidence: &Evidence,
        recorded: Option<Normalized>,
        options: &ReadOptions,
    ) -> Self {
        let mut search = Self {
            choice: Choice::default(),
            normalized: recorded.or_else(|| evidence.shows()),
        };
        let Some(archive) = archive else {
            return search;
        };
        let listings = options.listings();
        let mut examined = examine(named(archive), evidence, &listings);
        let is_proved = |examined: &[Examined]| {
            examined
                .iter()
                .any(|file| matches!(file.fit, Fit::Proved(_)))
        };
        let is_raw = search.normalized == Some(Normalized::Nothing);
        let is_settled = is_raw
            || is_proved(&examined)
            || matches!(&examined[..], [only] if search.may_take(only, archive, evidence) && only.surplus_steps(evidence).is_none());
        if !is_settled {
            examined.extend(examine(
                others(archive, evidence, options),
                evidence,
                &listings,
            ));
            if !is_proved(&examined) {
                examined
                    .iter_mut()
                    .for_each(|file| file.find_owner(evidence, &listings));
            }
        }
        search.choose(&examined, archive, evidence);
        search
    }

    fn choose(&mut self, examined: &[Examined], archive: &Path, evidence: &Evidence) {
        // Proof comes first, and then the closest tie.
        let rank = |file: &Examined| match file.fit {
            Fit::Proved(_) if file.tie == Tie::Named => (0.0, file.tie),
            Fit::Proved(error) => (error, file.tie),
            _ => (f64::INFINITY, file.tie),
        };
        let takable: Vec<_> = examined
            .iter()
            .filter(|file| self.may_take(file, archive, evidence))
            .collect();
        let best = takable
            .iter()
            .copied()
            .reduce(|best, file| if rank(file) < rank(best) { file } else { best });
        let has_rival = |best: &Examined| {
            let is_rival = |other: &&Examined| rank(other) == rank(best) && !other.is_copy_of(best);
            !matches!(best.fit, Fit::Proved(_)) && takable.iter().any(is_rival)
        };
        if let Some(best) = best.filter(|best| !has_rival(best)) {
            let reason = match best.tie {
                Tie::Named => Reason::NamedAfterAgent,
                Tie::ZooRun | Tie::Run => Reason::RunLayout,
                _ => Reason::Proved,
            };
            self.choice = Choice::file(&best.path, reason);
            return;
        }
        for file in examined {
            let shows_need = file.shows_need(evidence);
            if shows_need {
                self.normalized = self.normalized.or(Some(Normalized::Observations));
            }
            let is_possible = file.statistics.is_ok()
                && !matches!(file.owner, Some((_, false)))
                && (shows_need || file.fit == Fit::Unknown && file.tie < Tie::OtherArchive);
            if is_possible || file.tie <= Tie::Run {
                self.choice.passed_over.push(Candidate {
                    path: file.path.clone(),
                    why: file.objection(best.is_some(), evidence),
                    is_possible,
                });
            }
        }
    }

    fn may_take(&self, file: &Examined, archive: &Path, evidence: &Evidence) -> bool {
        if file.statistics.is_err() || file.owner.is_some() {
            return false;
        }
        let surplus = file.surplus_steps(evidence);
        // An off-policy archive can prove its statistics, so a run's are never taken on trust.
        let trusts_run = !evidence.is_off_policy() && self.normalized.is_some();
        match (file.fit, file.tie) {
            (Fit::Proved(_), _)
            | (Fit::Close, Tie::Named | Tie::ZooRun | Tie::Run)
            | (Fit::Unknown, Tie::Named) => true,
            (Fit::Unknown, Tie::ZooRun) => trusts_run,
            // `EvalCallback` saves no statistics, so its model plays with those of the run's end.
            (Fit::Unknown, Tie::Run) => {
                trusts_run
                    && surplus
                        .is_none_or(|surplus| surplus > 0.0 && names::is_intermediate(archive))
            }
            _ => false,
        }
    }

    /// The finding for an agent that needs statistics and has none.
    pub fn missing(&self, evidence: &Evidence, recorded: Option<Normalized>) -> Finding {
        let (key, cause) = match (recorded, evidence.shows()) {
            (Some(Normalized::Rewards), _) => (
                "statistics",
                "of VecNormalize are missing. It normalised only rewards, so only training needs them",
            ),
            (Some(_), _) => (
                "statistics",
                "of VecNormalize are missing, and the archive or its config.yml records that it needs them",
            ),
            (None, Some(_)) if evidence.is_off_policy() => (
                keys::LAST_OBS.name,
                "was normalised by VecNormalize, whose statistics are missing",
            ),
            (None, Some(_)) => (
                keys::LAST_ORIGINAL_OBS.name,
                "shows that training used VecNormalize, whose statistics are missing",
            ),
            (None, None) => (
                "statistics",
                "of VecNormalize are not in the archive, and a file in its folder suggests that training used them",
            ),
        };
        let mut finding = Finding::kept(Rule::MissingStatistics, key, cause);
        if key == keys::LAST_ORIGINAL_OBS.name {
            finding = finding.with_caveat(message![
                "if that normalised only rewards (norm_obs=False), ",
                Remedy::NoStatistics,
                " with raw observations is exact"
            ]);
        }
        let candidates: Vec<_> = self
            .choice
            .passed_over
            .iter()
            .map(Candidate::to_string)
            .collect();
        for candidate in candidates.iter().take(3) {
            finding = finding.with_caveat(candidate);
        }
        let possible: Vec<_> = self
            .choice
            .possible()
            .map(|candidate| &candidate.path)
            .collect();
        let placeholder = match possible[..] {
            [only] => return finding.with(Remedy::Statistics(Some(only.clone()))),
            [] => "the file that VecNormalize.save() wrote".to_owned(),
            _ => {
                let names: Vec<_> = possible.iter().map(|path| path.to_string_lossy()).collect();
                format!("one of {}", listed(&names))
            }
        };
        finding
            .with_caveat(format!("FILE is {placeholder}"))
            .with(Remedy::Statistics(None))
    }
}

impl Examined {
    fn is_copy_of(&self, other: &Self) -> bool {
        match (&self.statistics, &other.statistics) {
            (Ok(Some(own)), Ok(Some(other))) => own.has_moments_of(other),
            _ => self.path == other.path,
        }
    }

    fn surplus_steps(&self, evidence: &Evidence) -> Option<f64> {
        evidence.surplus_steps(self.statistics.as_ref().ok()?.as_ref()?)
    }

    fn find_owner(&mut self, evidence: &Evidence, listings: &Listings) {
        let Ok(Some(statistics)) = &self.statistics else {
            return;
        };
        if !matches!(self.tie, Tie::Run | Tie::OtherStep | Tie::Folder)
            || matches!(self.fit, Fit::Disproved(_))
        {
            return;
        }
        let neighbours = listings.agents_near(&self.path, super::neighbours::agents);
        self.owner = neighbours
            .iter()
            .find(|(_, other)| evidence.yields_to(other, statistics))
            .map(|(path, other)| (path.clone(), evidence.has_algorithm_of(other)));
    }

    /// Whether a file that is not taken is still a sign that training used `VecNormalize`.
    fn shows_need(&self, evidence: &Evidence) -> bool {
        match (self.fit, &self.statistics) {
            _ if self.tie == Tie::OtherArchive || self.owner.is_some() => false,
            (Fit::Disproved(_), _) => false,
            (Fit::Proved(_) | Fit::Close | Fit::OtherStep, _) => true,
            _ if self.tie < Tie::Folder => true,
            (_, Ok(Some(statistics))) => {
                evidence.is_off_policy()
                    && statistics.norm_obs
                    && self
                        .surplus_steps(evidence)
                        .is_none_or(|surplus| surplus > 0.0)
            }
            _ => false,
        }
    }

    fn objection(&self, is_ambiguous: bool, evidence: &Evidence) -> String {
        if let Some((owner, _)) = &self.owner {
            return format!("it goes with {}", owner.display());
        }
        match (&self.statistics, self.fit) {
            (Err(error), _) => format!("it cannot be read: {error}"),
            (_, Fit::Disproved(why)) => format!("its statistics are another agent's: {why}"),
            (_, Fit::Distant) => "it does not give the model's last observation".to_owned(),
            (_, Fit::Close | Fit::OtherStep) => {
                "it is from another step of the run, or from a similar run".to_owned()
            }
            _ if is_ambiguous => "another file fits as well".to_owned(),
            (Ok(Some(statistics)), _) if evidence.surplus_steps(statistics).is_some() => {
                format!(
                    "it has seen {:.0} steps and the model {}",
                    statistics.steps_seen(),
                    evidence.num_timesteps()
                )
            }
            _ => "the archive cannot prove that it is the agent's".to_owned(),
        }
    }
}

fn named(archive: &Path) -> Vec<(PathBuf, Tie)> {
    let paths = names::named_statistics(archive).into_iter();
    paths.map(|path| (path, Tie::Named)).collect()
}

/// Every other file that could hold the statistics, each once and with its closest tie.
fn others(archive: &Path, evidence: &Evidence, options: &ReadOptions) -> Vec<(PathBuf, Tie)> {
    let mut files = Vec::from_iter(names::zoo_statistics(archive).map(|path| (path, Tie::ZooRun)));
    files.extend(names::run_statistics(archive).map(|path| (path, Tie::Run)));
    let above = names::run_statistics_above(archive).into_iter();
    files.extend(above.map(|path| (path, Tie::OtherStep)));
    let own_prefix = names::callback_name(archive).map(|(prefix, _)| prefix);
    let is_best_model = own_prefix.is_none() && names::is_intermediate(archive);
    let mut other_steps = Vec::new();
    for path in options.listings().near(archive, FileKind::Statistics) {
        let tie = match names::callback_sidecar_name(&path, "vecnormalize") {
            Some((_, steps)) if steps == evidence.num_timesteps() && is_best_model => Tie::Named,
            Some((_, steps)) if steps == evidence.num_timesteps() => Tie::OtherArchive,
            Some((prefix, steps)) => {
                if is_best_model || own_prefix.as_deref() == Some(prefix) {
                    other_steps.push((steps.abs_diff(evidence.num_timesteps()), path));
                }
                continue;
            }
            None if names::is_of_other_archive(&path) => Tie::OtherArchive,
            None => Tie::Folder,
        };
        files.push((path, tie));
    }
    files.extend(
        other_steps
            .into_iter()
            .min()
            .map(|(_, path)| (path, Tie::OtherStep)),
    );
    let mut seen: std::collections::HashSet<_> =
        names::named_statistics(archive).into_iter().collect();
    files.retain(|(path, _)| seen.insert(path.clone()));
    files
}

fn examine(files: Vec<(PathBuf, Tie)>, evidence: &Evidence, listings: &Listings) -> Vec<Examined> {
    let files = files.into_iter().filter(|(path, _)| path.is_file());
    let examined = files.map(|(path, tie)| {
        let statistics = match tie {
            Tie::Folder | Tie::OtherArchive => listings.statistics(&path, read),
            _ => read(&path),
        };
        let fit = match &statistics {
            Ok(Some(statistics)) => evidence.fit(statistics),
            _ => evidence.fit_of_unread(),
        };
        Examined {
            path,
            tie,
            statistics,
            fit,
            owner: None,
        }
    });
    examined.collect()
}

fn read(path: &Path) -> ReadStatistics {
    let options = ReadOptions::new();
    match objects::statistics(path, &options, &mut options.reading(&Budget::small())) {
        Err(error) if error.kind() == ErrorKind::Limit => Ok(None),
        read => read,
    }
}

/// A finding for each file that is named after `archive` and holds other statistics than `in_use`.
/// SB3's user would load that file.
pub(crate) fn stray_statistics(
    archive: &Path,
    in_use: &Statistics,
    taken: Option<&Path>,
) -> Vec<Finding> {
    let mut found = Vec::new();
    for path in names::named_statistics(archive) {
        if !path.is_file() || Some(&*path) == taken {
            continue;
        }
        let problem = match read(&path) {
            Ok(Some(other)) if !in_use.has_moments_of(&other) => {
                "holds other statistics than those in use. If they are not this agent's, move the file away".to_owned()
            }
            Err(error) => format!("cannot be read: {error}"),
            Ok(_) => continue,
        };
        let message = format!(
            "of this model would be in {}, which {problem}",
            path.display()
        );
        found.push(Finding::kept(
            Rule::StatisticsMismatch,
            "statistics",
            message,
        ));
    }
    found
}
