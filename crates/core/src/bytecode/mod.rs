//! Recovers a schedule or a network from pickled CPython bytecode, by symbolic execution of our own
//! instruction set.
//!
//! `decode` reads the bytecode, and `machine` and its helpers run it. For a schedule, `paths` joins the
//! runs into a formula. For a network, `torch` records the steps.

mod activation;
mod arithmetic;
mod arrays;
mod attributes;
mod binding;
mod builtins;
mod calls;
mod choices;
mod cloudpickle;
mod code;
mod collections;
mod decode;
mod inference;
mod instruction;
mod introspection;
mod iterators;
mod kinds;
mod library;
mod machine;
mod math;
mod methods;
mod numpy;
mod numpy_lookups;
mod numpy_reductions;
mod opcodes;
mod operators;
mod ordering;
mod paths;
mod pickled_objects;
mod ready_made;
mod run;
pub(crate) mod signatures;
mod span;
mod stop;
mod torch;
mod translate;
mod types;
mod value;
mod versions;

pub(crate) use cloudpickle::{attachment, builtin_type, definition};
pub(crate) use decode::newest_python;
pub(crate) use torch::{Agent, Recovery, Subject};

use std::collections::HashMap;
use std::rc::Rc;

use self::choices::Choices;
use self::machine::Machine;
use self::paths::Paths;
use self::pickled_objects::Saved;
use self::stop::{Flow, Stop};
use self::types::{Type, Types};
use self::value::{Program, Value};
use self::versions::Versions;

use crate::limits::{Budget, Meter, SCHEDULE_STEPS};
use crate::model;
use crate::pickle::{Graph, Id};
use crate::schedule::{Builder, DOMAIN, Op, Schedule};
use crate::stack::on_large_stack;

const MOST_READINGS: usize = 64;
const AMBIGUOUS: &str = "the file does not show which version of Python or numpy wrote it, and they \
                         would compute different things";

/// The oldest and newest CPython that could have written the code object at `id`.
pub(crate) fn python_versions(graph: &Graph, id: Id, budget: &Budget) -> Option<(u8, u8)> {
    let readings = decode::readings(&code::Code::new(graph, &graph.call(id)?.args, budget)?);
    Some((readings.first()?.minors.0, readings.last()?.minors.1))
}

/// A pickle that may hold callables.
pub(crate) struct Source<'a> {
    pub graph: &'a Graph,
    /// The result of [`attachment`] for every node that has one.
    pub states: &'a HashMap<Id, Id>,
    pub is_numpy_1: Option<bool>,
    /// The minor version, if it is numpy 2.
    pub numpy_2_minor: Option<u32>,
}

/// What a callable was proved to compute.
#[derive(Clone, PartialEq)]
pub(crate) struct Recovered {
    pub schedule: Schedule,
    /// Whether its argument goes to a ready-made schedule, or to a parameter with SB3's name for
    /// progress remaining.
    pub takes_progress: bool,
    /// Whether its own parameter is called `p` or `progress`, which is weaker evidence.
    pub is_named_like_progress: bool,
    pub returns: Returns,
}

/// The type of a callable's result, at every progress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Returns {
    Float,
    NumpyFloat,
    /// Integers or booleans.
    Whole,
    /// Any other type, or several.
    Other,
}

impl From<Types> for Returns {
    fn from(types: Types) -> Self {
        match types.only() {
            Some(Type::Float) => Self::Float,
            Some(Type::Np64) => Self::NumpyFloat,
            _ if types.all(Type::is_whole) => Self::Whole,
            _ => Self::Other,
        }
    }
}

/// What the callable at `root` computes from progress, or a sentence that says why that cannot be
/// proved.
pub(crate) fn recover(source: &Source, root: Id, budget: &Budget) -> Result<Recovered, String> {
    on_large_stack(|| agreed(source, root, budget))
}

/// The torch activation that the callable at `root` builds, or a sentence that says why that cannot
/// be proved.
pub(crate) fn recover_activation(
    source: &Source,
    root: Id,
    budget: &Budget,
) -> Result<model::Value, String> {
    on_large_stack(|| {
        Attempts::new(source, budget)
            .agreed_on(root, |machine, function| machine.activation_of(function))
    })
}

/// What is to stand in the place of the user's classes, or a sentence that says why that cannot be proved.
/// `kwargs` is the `policy_kwargs`, and `imported` a dict of what the user has imported, by `module:name`.
pub(crate) fn recover_network(
    source: &Source,
    (subject, kwargs, imported): (Subject, Id, Option<Id>),
    agent: &Agent,
    budget: &Budget,
) -> Result<Recovery, String> {
    on_large_stack(|| {
        let mut attempts = Attempts::new(source, budget);
        (attempts.saved.knows_torch, attempts.saved.imported) = (true, imported);
        attempts.agreed_on(kwargs, |machine, kwargs| {
            machine.recover_network(subject, kwargs, agent)
        })
    })
}

/// Where the bytes fit several versions, every reading must give the same record.
fn agreed(source: &Source, root: Id, budget: &Budget) -> Result<Recovered, String> {
    let mut attempts = Attempts::new(source, budget);
    let mut first: Option<Recovered> = None;
    for _ in 0..MOST_READINGS {
        let recovered = match attempts.run(root, DOMAIN) {
            // A loop that runs longer the lower progress is has no end of paths, except over the
            // range that matters.
            Err(failure) if failure.may_narrow => attempts.run(root, 1.0),
            other => other,
        };
        let recovered = recovered.map_err(|failure| failure.why)?;
        let agreed = first.get_or_insert_with(|| recovered.clone());
        if agreed.schedule != recovered.schedule {
            break;
        }
        if agreed.returns != recovered.returns {
            agreed.returns = Returns::Other;
        }
        if !attempts.choices.advance() {
            return match agreed
                .schedule
                .unmodelled_at(&budget.bytecode)
                .map_err(|error| format!("it is {error}"))?
            {
                Some(progress) => Err(format!(
                    "at progress {progress} it computes with complex or very large numbers, \
                     which cannot be followed"
                )),
                None => Ok(agreed.clone()),
            };
        }
    }
    Err(AMBIGUOUS.to_owned())
}

/// What the attempts at one callable share.
struct Attempts<'a> {
    saved: Saved<'a>,
    programs: HashMap<Id, Rc<Program>>,
    choices: Choices,
    versions: Versions,
}

struct Failure {
    why: String,
    /// Whether the cause may lie outside the range of progress that matters.
    may_narrow: bool,
}

impl<'a> Attempts<'a> {
    fn new(source: &Source<'a>, budget: &'a Budget) -> Self {
        let graph = source.graph;
        Self {
            saved: Saved::new(graph, source.states, budget),
            programs: HashMap::new(),
            choices: Choices::default(),
            versions: Versions {
                is_numpy_1: source.is_numpy_1,
                numpy_2_minor: source.numpy_2_minor,
                has_int32: graph
                    .iter()
                    .any(|(id, _)| matches!(graph.str(id), Some("i4" | "int32"))),
            },
        }
    }

    /// The schedule for progress within `domain` of zero.
    fn run(&mut self, root: Id, domain: f64) -> Result<Recovered, Failure> {
        self.attempt(root, domain, |machine, function| {
            let term = formula_of(machine, function, domain)?;
            Ok(Recovered {
                schedule: Schedule::from_term(&machine.paths.builder, term),
                takes_progress: machine.takes_progress,
                is_named_like_progress: machine.is_named_like_progress,
                returns: machine.result_types.into(),
            })
        })
    }

    /// What `examine` finds, if every reading gives the same.
    fn agreed_on<T: PartialEq>(
        &mut self,
        root: Id,
        examine: impl Fn(&mut Machine, Value) -> Flow<T>,
    ) -> Result<T, String> {
        let mut first = None;
        for _ in 0..MOST_READINGS {
            let found = self.attempt(root, DOMAIN, |machine, value| {
                charged(machine, |machine| examine(machine, value))
            });
            let found = found.map_err(|failure| failure.why)?;
            if first.is_some_and(|first| first != found) {
                break;
            }
            if !self.choices.advance() {
                return Ok(found);
            }
            first = Some(found);
        }
        Err(AMBIGUOUS.to_owned())
    }

    fn attempt<T>(
        &mut self,
        root: Id,
        domain: f64,
        examine: impl FnOnce(&mut Machine, Value) -> Flow<T>,
    ) -> Result<T, Failure> {
        let function = self.saved.value(root);
        let paths = Paths::new(domain, Meter::new(SCHEDULE_STEPS));
        let mut machine = Machine::new(
            &mut self.saved,
            &mut self.programs,
            &mut self.choices,
            paths,
            self.versions,
        );
        let (why, may_narrow) = match examine(&mut machine, function) {
            Ok(result) => return Ok(result),
            Err(Stop::OverBudget(why) | Stop::Unmodelled(why)) => {
                (why, machine.paths.has_branched())
            }
            Err(Stop::Refused(why)) => (why, false),
            Err(Stop::Located(why)) => {
                return Err(Failure {
                    why,
                    may_narrow: false,
                });
            }
            Err(Stop::Raises | Stop::NoValue(_)) => ("raises an exception".to_owned(), false),
        };
        let subject = match (
            machine.stopped_at,
            machine
                .torch
                .stopped_in
                .filter(|_| machine.saved.knows_torch),
        ) {
            (Some(place), Some(class)) => format!("in `{class}`, the function {place}"),
            (Some(place), None) => format!("the function {place}"),
            (None, _) => "it".to_owned(),
        };
        Err(Failure {
            why: format!("{subject} {why}"),
            may_narrow,
        })
    }
}

/// The file's budget pays for the work, whether or not it succeeds.
fn charged<T>(machine: &mut Machine, work: impl FnOnce(&mut Machine) -> Flow<T>) -> Flow<T> {
    let budget = &machine.saved.budget.bytecode;
    budget.charge(1)?;
    let result = work(machine);
    budget.charge(SCHEDULE_STEPS.most - machine.paths.work.left())?;
    result
}

fn formula_of(machine: &mut Machine, function: Value, domain: f64) -> Flow<usize> {
    let explored = charged(machine, |machine| machine.explore(function));
    if domain < DOMAIN {
        Ok(only_within(&mut machine.paths.builder, explored?, domain)?)
    } else {
        explored
    }
}

fn only_within(builder: &mut Builder, term: usize, bound: f64) -> crate::error::Result<usize> {
    let sides = [
        builder.apply(Op::Abs, &[Builder::PROGRESS])?,
        builder.float(bound)?,
    ];
    let args = [
        builder.apply(Op::Gt, &sides)?,
        builder.apply(Op::Undefined, &[])?,
        term,
    ];
    builder.apply(Op::If, &args)
}
