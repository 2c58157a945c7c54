//! Gives a checkpoint its statistics while it is read, or notes that it lacks them.

use std::path::Path;

use super::{Choice, Reason, Search, stray_statistics};
use crate::error::{Error, ErrorKind, Result, Within};
use crate::formats::sb3::Draft;
use crate::lint::{Finding, Reading, Rule};
use crate::model::evidence::{Evidence, Fit};
use crate::model::keys;
use crate::model::{Checkpoint, Statistics};
use crate::model::{Lookup, Normalized};
use crate::read::objects;
use crate::read::options::{ReadOptions, Wanted};
use crate::{Remedy, message};

/// This comes before the edits, so that those of the statistics and of the spaces reach them. `configured` is
/// what the run's configuration says.
pub(crate) fn statistics(
    draft: &mut Draft,
    archive: Option<&Path>,
    configured: Option<Normalized>,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<Choice> {
    let checkpoint = &mut draft.checkpoint;
    let recorded = Normalized::take_record(&mut draft.data);
    let evidence = Evidence::new(checkpoint.algorithm, &draft.data);
    let recorded =
        recorded
            .or(configured
                .filter(|_| evidence.shows().is_none() && !evidence.shows_raw_observations()));
    let mut missing = None;
    let mut choice = match &options.statistics {
        Wanted::File(path) => {
            let given = objects::statistics(path, options, reading).within(path.display())?;
            replace(checkpoint, given, &evidence, reading);
            Choice::file(path, Reason::Given)
        }
        Wanted::Held => return Ok(Choice::default()),
        _ if checkpoint.statistics.is_some() => Choice::without_file(Reason::InArchive),
        _ => {
            let search = Search::new(archive, &evidence, recorded, options);
            checkpoint.known_normalization = search.normalized;
            if search.choice.path.is_none()
                && search
                    .normalized
                    .is_some_and(|known| known != Normalized::Nothing)
            {
                missing = Some(search.missing(&evidence, recorded));
            }
            search.choice
        }
    };
    if options.statistics == Wanted::None {
        let held = checkpoint.statistics.take();
        let found = choice.path.as_ref().map(|_| Normalized::Observations);
        checkpoint.known_normalization = held
            .as_ref()
            .map(Normalized::by)
            .or(checkpoint.known_normalization)
            .or(found);
        checkpoint.lookup = Lookup::Declined;
        choice = Choice::without_file(Reason::Declined);
    } else if let Some(path) = choice.found() {
        checkpoint.statistics = read_found(path, choice.reason, options, reading)?;
    } else if let Some(finding) = missing {
        reading.report(finding.clone());
        checkpoint.lookup = Lookup::Failed(refusal(finding));
    } else {
        for candidate in &choice.passed_over {
            let message = format!("is not taken, since {}", candidate.why);
            reading.report(Finding::kept(
                Rule::Sidecar,
                &candidate.path.to_string_lossy(),
                message,
            ));
        }
    }
    if let Some(statistics) = &checkpoint.statistics {
        checkpoint.known_normalization = Some(Normalized::by(statistics));
        let strays =
            archive.map(|archive| stray_statistics(archive, statistics, choice.path.as_deref()));
        strays
            .into_iter()
            .flatten()
            .for_each(|finding| reading.report(finding));
    }
    Ok(choice)
}

/// An agent whose statistics were dropped still needs them.
pub(crate) fn check_after_edits(checkpoint: &mut Checkpoint) {
    if checkpoint.statistics.is_none()
        && matches!(checkpoint.lookup, Lookup::Done)
        && checkpoint.needs_statistics()
    {
        let message = "of VecNormalize are left out, and training used them";
        let finding = Finding::kept(Rule::MissingStatistics, "statistics", message);
        checkpoint.lookup = Lookup::Failed(refusal(finding));
    }
}

fn refusal(finding: Finding) -> Error {
    // The finding of an on-policy agent says already when that is right.
    let finding = if finding.key == keys::LAST_ORIGINAL_OBS.name {
        finding
    } else {
        finding.with_caveat(message![
            "if you normalise observations yourself, pass ",
            Remedy::NoStatistics
        ])
    };
    Error::from_findings(ErrorKind::Refused, vec![finding.into_refusal()])
}

/// The caller's file is taken whatever the archive shows, as in SB3.
fn replace(
    checkpoint: &mut Checkpoint,
    given: Option<Statistics>,
    evidence: &Evidence,
    reading: &mut Reading,
) {
    let Some(given) = given else { return };
    if checkpoint
        .statistics
        .as_ref()
        .is_some_and(|own| !own.has_moments_of(&given))
    {
        let message = "of the archive differ from those given, which replace them";
        reading.report(Finding::changed(
            Rule::StatisticsMismatch,
            "statistics",
            message,
        ));
    } else if let Fit::Disproved(why) = evidence.fit(&given) {
        let message = format!("are used as given, but seem to be another agent's: {why}");
        reading.report(Finding::kept(
            Rule::StatisticsMismatch,
            "statistics",
            message,
        ));
    }
    checkpoint.statistics = Some(given);
}

/// What is merely old in that file is its own matter, and is reported when it is checked itself.
fn read_found(
    path: &Path,
    reason: Reason,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<Option<Statistics>> {
    let earlier = reading.findings.len();
    let statistics = objects::statistics(path, options, reading).within(path.display())?;
    let mut found = reading.findings.split_off(earlier);
    found.retain(Finding::is_refusal);
    let place = format!("that is in {}", path.display());
    reading
        .findings
        .extend(found.into_iter().map(|finding| finding.with_caveat(&place)));
    let message = format!(
        "are not in the archive, and are taken from {} ({reason})",
        path.display()
    );
    reading.report(Finding::fixed(
        Rule::MissingStatistics,
        "statistics",
        message,
    ));
    Ok(statistics)
}
