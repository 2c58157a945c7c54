//! Recovers a schedule from pickled CPython bytecode, by symbolic execution of our own instruction set.
//!
//! `decode` reads the bytecode, `machine` and its helpers run it, and `paths` joins the runs into a formula.

mod arrays;
mod attributes;
mod builtins;
mod calls;
mod code;
mod collections;
mod decode;
mod instruction;
mod library;
mod machine;
mod methods;
mod opcodes;
mod operators;
mod ordering;
mod paths;
mod run;
mod saved;
mod span;
mod stop;
mod translate;
mod value;

use std::collections::HashMap;

use machine::Machine;
use paths::Paths;
use saved::Saved;
use stop::Stop;

use crate::Schedule;
use crate::limits::{Budget, Meter, SCHEDULE_STEPS};
use crate::names::{Code, Known};
use crate::pickle::{Graph, Id};
use crate::schedule::{Builder, DOMAIN, Op};

/// Room for the deepest recursion that the limits allow, whatever thread the caller is on.
const STACK_SIZE: usize = if cfg!(debug_assertions) { 64 << 20 } else { 16 << 20 };
const MOST_READINGS: usize = 64;
/// Choices that belong to no code object. The first two nodes of a graph are `None` and `False`.
const NUMPY_VERSION: Id = Id(0);
const SUM_VERSION: Id = Id(1);

/// Whether a schedule may call this name.
pub(crate) fn is_pure(module: &str, name: &str) -> bool {
    library::lookup(module, name).is_some()
}

/// The minor version of the newest CPython that has a table.
pub(crate) fn newest_python() -> u8 {
    opcodes::PYTHONS.last().map_or(0, |python| python.minor)
}

/// The name in `types` that the node looks up, such as `CodeType`.
pub(crate) fn builtin_type(graph: &Graph, id: Id) -> Option<&str> {
    match graph.known_call(id)? {
        (Known::Code(Code::BuiltinType), call) if call.args.len() == 1 => graph.str(call.args[0]),
        _ => None,
    }
}

/// The function or class that a node stands for: cloudpickle's calls that attach state return their first argument.
pub(crate) fn definition(graph: &Graph, id: Id) -> Id {
    attachment(graph, id).map_or(id, |(target, _)| target)
}

/// If the node attaches state to a function or a class: that, and the state.
pub(crate) fn attachment(graph: &Graph, id: Id) -> Option<(Id, Id)> {
    match graph.known_call(id)? {
        (Known::Code(Code::FillFunction | Code::SetFunctionState | Code::SetClassState), call) if call.args.len() == 2 => {
            Some((call.args[0], call.args[1]))
        }
        _ => None,
    }
}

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
}

/// What the callable at `root` computes from progress, or a sentence that says why that cannot be proved.
pub(crate) fn recover(source: &Source, root: Id, budget: &Budget) -> Result<Schedule, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, || agreed(source, root, budget));
        let thread = thread.map_err(|error| format!("it could not be examined: {error}"))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Where the bytes fit several versions, every reading must give the same record.
fn agreed(source: &Source, root: Id, budget: &Budget) -> Result<Schedule, String> {
    let (mut saved, mut programs, mut choices) = (Saved::new(source.graph, source.states, budget), HashMap::new(), Choices::default());
    let mut attempt = |choices: &mut Choices, domain: f64| {
        let function = saved.value(root);
        let mut machine = Machine::new(&mut saved, &mut programs, choices, Paths::new(domain, Meter::new(SCHEDULE_STEPS)));
        machine.is_numpy_1 = source.is_numpy_1;
        let result = budget.bytecode.charge(1).map_err(Stop::from).and_then(|()| machine.explore(function));
        let result = budget.bytecode.charge(SCHEDULE_STEPS.most - machine.paths.work.left()).map_err(Stop::from).and(result);
        let result =
            result.and_then(|term| Ok(if domain < DOMAIN { only_within(&mut machine.paths.builder, term, domain)? } else { term }));
        let subject = machine.stopped_at.take().map_or_else(|| "it".to_owned(), |place| format!("the function {place}"));
        match result {
            Ok(term) => Ok(Schedule::from_term(&machine.paths.builder, term)),
            Err(Stop::OverBudget(why)) => Err((format!("{subject} {why}"), machine.paths.has_branched())),
            Err(Stop::Refused(why)) => Err((format!("{subject} {why}"), false)),
            Err(Stop::Raises | Stop::NoValue(_)) => Err((format!("{subject} raises an exception"), false)),
        }
    };
    let mut first = None;
    for _ in 0..MOST_READINGS {
        // A loop that runs longer the lower progress is has no end of paths, except over the range that matters.
        let schedule = attempt(&mut choices, DOMAIN)
            .or_else(|(why, may_narrow)| if may_narrow { attempt(&mut choices, 1.0).map_err(|(why, _)| why) } else { Err(why) })?;
        if *first.get_or_insert_with(|| schedule.clone()) != schedule {
            break;
        }
        if !choices.advance() {
            return match schedule.unmodelled_at(&budget.bytecode).map_err(|error| format!("it is {error}"))? {
                Some(progress) => {
                    Err(format!("at progress {progress} it computes with complex or very large numbers, which cannot be followed"))
                }
                None => Ok(schedule),
            };
        }
    }
    Err("the file does not show which version of Python or numpy wrote it, and they would compute different things".to_owned())
}

fn only_within(builder: &mut Builder, term: usize, bound: f64) -> crate::Result<usize> {
    let sides = [builder.apply(Op::Abs, &[Builder::PROGRESS])?, builder.float(bound)?];
    let args = [builder.apply(Op::Gt, &sides)?, builder.apply(Op::Undefined, &[])?, term];
    builder.apply(Op::If, &args)
}

/// Counts through every combination of the ambiguities that a run meets.
#[derive(Default)]
struct Choices(Vec<(Id, usize, usize)>);

impl Choices {
    fn choose(&mut self, subject: Id, options: usize) -> usize {
        let made = self.0.iter().find(|(known, ..)| *known == subject).map(|&(_, chosen, _)| chosen);
        if made.is_none() && options > 1 {
            self.0.push((subject, 0, options));
        }
        made.unwrap_or(0)
    }

    fn advance(&mut self) -> bool {
        while self.0.pop_if(|(_, chosen, options)| *chosen + 1 == *options).is_some() {}
        self.0.last_mut().map(|(_, chosen, _)| *chosen += 1).is_some()
    }
}
