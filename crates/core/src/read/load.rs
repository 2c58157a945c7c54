//! The one read that every program shares.

use std::fs::File;
use std::path::Path;

use super::objects;
use super::objects::Role;
use super::options::Wanted;
use super::{FileKind, ReadOptions, Report, input, migrated};
use crate::Remedy;
use crate::edit;
use crate::edit::Edit;
use crate::error::{Result, Within};
use crate::formats::archive;
use crate::formats::archive::{Folder, Members};
use crate::formats::content::{Content, Probe};
use crate::formats::portable;
use crate::formats::sb3;
use crate::formats::sb3::Standalone;
use crate::fs::blob::Blob;
use crate::limits::Budget;
use crate::lint::{Finding, Reading, Rule};
use crate::model::Checkpoint;
use crate::model::evidence::Fit;
use crate::model::history;
use crate::sidecar::{attach, config};

pub(crate) enum Source<'a> {
    /// With what is known of its content, if it has been looked at.
    Path(&'a Path, Option<Probe>),
    Bytes(Vec<u8>),
}

/// The report, and the content if that is not a checkpoint.
pub(crate) fn load(source: Source, options: &ReadOptions) -> (Report, Option<Standalone>) {
    let path = match source {
        Source::Path(path, _) => Some(input::resolve(path)),
        Source::Bytes(_) => None,
    };
    let (options, space_edits) = options.before_reshape();
    let mut load = Load {
        path: path.as_deref(),
        options: &options,
        space_edits,
        report: Report::of(path.clone()),
        standalone: None,
    };
    if let Err(error) = load.run(source) {
        load.report.fail(error);
    }
    edit::suggest(&mut load.report.findings, load.report.checkpoint.as_ref());
    (load.report, load.standalone)
}

struct Load<'a> {
    path: Option<&'a Path>,
    options: &'a ReadOptions,
    /// They are of the spaces that the reshape makes.
    space_edits: Vec<Edit>,
    report: Report,
    standalone: Option<Standalone>,
}

impl Load<'_> {
    fn run(&mut self, source: Source) -> Result<()> {
        let budget = self.budget(&source)?;
        let mut reading = self.options.reading(&budget);
        let result = self
            .content(source, &mut reading)
            .and_then(|()| self.reshape(&mut reading));
        self.report.findings = reading.findings;
        self.report.absent_keys = reading.absent;
        result
    }

    fn budget(&self, source: &Source) -> Result<Budget> {
        let mut size = match source {
            Source::Bytes(bytes) => bytes.len() as u64,
            Source::Path(given, _) => input::size(self.path.unwrap_or(given))?,
        };
        if let Wanted::File(statistics) = &self.options.statistics {
            size = size.saturating_add(input::size(statistics).within(statistics.display())?);
        }
        Budget::new(size, self.options.max_size)
    }

    fn content(&mut self, source: Source, reading: &mut Reading) -> Result<()> {
        if let Some(folder) = self.path.and_then(Folder::at) {
            let members = folder.read(&mut reading.findings)?;
            return self.archive(&members, reading);
        }
        let probe = match source {
            Source::Bytes(bytes) => Probe::new(bytes.into())?,
            Source::Path(_, Some(probe)) => probe,
            Source::Path(given, None) => {
                Probe::new(Blob::from_file(File::open(self.path.unwrap_or(given))?)?)?
            }
        };
        if probe.content != Content::Zip {
            return self.object(probe, reading);
        }
        let members = archive::members(
            &probe.blob,
            reading.budget,
            is_member,
            &mut reading.findings,
        )?;
        self.archive(&members, reading)
    }

    /// A file that is refused keeps its spaces, and then gives no checkpoint.
    fn reshape(&mut self, reading: &mut Reading) -> Result<()> {
        let reshape = &self.options.reshape;
        let is_refused = reading
            .findings
            .iter()
            .any(|finding| finding.is_refusal() && !finding.leaves_readable);
        if reshape.is_empty() {
            return Ok(());
        }
        if let Some(finding) = reading
            .findings
            .iter()
            .find(|finding| finding.is_users_network())
        {
            let class = match finding.remedy.last() {
                Some(Remedy::Allow(class)) => class,
                _ => &finding.key,
            };
            return Err(edit::unknown_network(class));
        }
        let edits = &self.space_edits;
        let result = match (&mut self.report.checkpoint, &mut self.standalone) {
            _ if is_refused => Ok(()),
            (Some(checkpoint), _) => {
                // The agent leaves that environment. An empty record keeps its folder's from being taken again.
                checkpoint.environment =
                    checkpoint.environment.as_ref().map(|_| Default::default());
                edit::reshape_checkpoint(checkpoint, reshape, edits, reading)
            }
            (_, Some(Standalone::Statistics(statistics))) => {
                edit::reshape_statistics(statistics, reshape, edits, reading)
            }
            (_, Some(Standalone::Buffer(buffer))) => {
                edit::reshape_buffer(buffer, reshape, edits, reading)
            }
            (None, None) => Ok(()),
        };
        if result.is_err() {
            self.report.checkpoint = None;
        }
        result
    }

    fn object(&mut self, probe: Probe, reading: &mut Reading) -> Result<()> {
        if let Content::Object(kind) = probe.content {
            self.report.kind = Some(FileKind::of_record(kind));
        }
        let Some(standalone) = objects::read(probe, Role::Input, self.options, reading)? else {
            return Ok(());
        };
        for finding in standalone.newer_features() {
            reading.report(finding);
        }
        if matches!(&standalone, Standalone::Statistics(statistics) if !statistics.is_finite()) {
            reading.report(Finding::refused(
                Rule::NonFinite,
                "statistics",
                "holds NaN or infinity",
            ));
        }
        if let Standalone::Statistics(statistics) = &standalone {
            reading.findings.extend(statistics.negative_variance());
        }
        self.standalone = Some(standalone);
        Ok(())
    }

    fn archive(&mut self, members: &Members, reading: &mut Reading) -> Result<()> {
        self.report.kind = Some(FileKind::Checkpoint);
        let is_migrated = portable::is_present(members);
        let mut checkpoint = self.checkpoint(members, is_migrated, reading)?;
        for (old, new) in &reading.kept_classes {
            if old != new {
                checkpoint
                    .history
                    .push(history::entry("allow", format_args!("{old}={new}")));
            } else if !is_migrated {
                checkpoint.history.push(history::entry("allow", old));
            }
        }
        for finding in self.findings(&checkpoint, is_migrated)? {
            reading.report(edit::in_view_of_edits(finding, &self.options.edits.list));
        }
        for finding in reading
            .findings
            .iter_mut()
            .filter(|finding| finding.is_refusal())
        {
            let attribute = finding.exact_key.split('.').next().unwrap_or_default();
            finding.hides_setting =
                attribute == "policy_kwargs" || checkpoint.algorithm.has_setting(attribute);
        }
        self.report.checkpoint = Some(checkpoint);
        Ok(())
    }

    fn checkpoint(
        &mut self,
        members: &Members,
        is_migrated: bool,
        reading: &mut Reading,
    ) -> Result<Checkpoint> {
        let mut draft = if is_migrated {
            migrated::read(members, self.options, reading)?
        } else {
            sb3::assemble(sb3::read(members, reading)?, reading)?
        };
        let configured;
        (self.report.files.environment, configured) =
            config::attach(&mut draft.checkpoint, self.path, self.options, reading);
        let choice = attach::statistics(&mut draft, self.path, configured, self.options, reading)?;
        let mut edits = self.options.edits.clone();
        edits.has_statistics_file = choice.path.is_some();
        self.report.files.statistics = choice;

        let mut checkpoint = draft.checkpoint;
        let upgrade = if is_migrated {
            sb3::turn_off_gpu_options
        } else {
            sb3::upgrade_model
        };
        edit::apply(&mut checkpoint, draft.data, &edits, reading, upgrade)?;
        attach::check_after_edits(&mut checkpoint);
        let was_her_wrapper = reading
            .findings
            .iter()
            .any(|finding| finding.rule == Rule::Outdated && finding.key == "model_class");
        config::complete(&mut checkpoint, was_her_wrapper, self.options)?;
        if let Some(saved) = draft.saved_exploration {
            sb3::compare_exploration(&saved, &checkpoint, reading);
        }
        Ok(checkpoint)
    }

    /// What only the checkpoint as a whole shows.
    fn findings(&self, checkpoint: &Checkpoint, is_migrated: bool) -> Result<Vec<Finding>> {
        if checkpoint.refused.is_empty() {
            checkpoint.check_structure()?;
        }
        let mut found = checkpoint.findings()?;
        let is_reshaped = checkpoint.history_of("observations").next().is_some();
        if is_reshaped
            && let Wanted::File(given) = &self.options.statistics
            && checkpoint.statistics.as_ref().is_some_and(|statistics| {
                !matches!(checkpoint.evidence().fit(statistics), Fit::Proved(_))
            })
        {
            let message = format!(
                "in {} must have been migrated with the same list of observations as the agent, or they are those of its old features",
                given.display()
            );
            found.push(Finding::kept(
                Rule::StatisticsMismatch,
                "statistics",
                message,
            ));
        }
        if !is_migrated {
            found.extend(sb3::several_groups(checkpoint));
            found.extend(sb3::unbuildable(checkpoint));
        }
        found.extend(sb3::newer_features(checkpoint));
        found.extend(checkpoint.machine_paths());
        Ok(found)
    }
}

fn is_member(name: &str, all: &Members) -> bool {
    sb3::is_member(name, all) || portable::is_member(name, all)
}
