//! The parts of a pickle that are not plain data: a schedule is recovered, a class is named, and
//! the rest is refused.

use super::contents::Contents;
use super::decode::Decoder;
use crate::bytecode;
use crate::bytecode::{Recovered, Returns, Source};
use crate::error::Result;
use crate::lint::{Finding, Outcome, Rule};
use crate::model::{ClassName, SCHEDULE_KEYS, Value, keys};
use crate::pickle::names::{Code, Known};
use crate::pickle::{Id, Node};
use crate::schedule::{Record, Schedule};
use crate::text::{home_folder, is_within, shortened};
use crate::{Message, Remedy, message};

/// Under a user's key, only a function with one of these words is worth examining.
const SCHEDULE_WORDS: [&str; 10] = [
    "schedul",
    "rate",
    "lr",
    "coef",
    "clip",
    "eps",
    "decay",
    "anneal",
    "std",
    "temperature",
];

/// A longer formula would be cut off in a message.
const LONGEST_ADVICE: usize = 500;

impl Decoder<'_, '_> {
    fn is_schedule_key(&self) -> bool {
        SCHEDULE_KEYS.contains(&self.path.as_str())
            || matches!(
                self.path.as_str(),
                "lr_schedule" | keys::schedule::EXPLORATION | "delta_std_schedule"
            )
    }

    fn may_be_schedule(&self, id: Id) -> bool {
        let last = self
            .path
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let is_suggestive = last
            .split('_')
            .any(|word| SCHEDULE_WORDS.iter().any(|start| word.starts_with(start)));
        let is_ready_made = match self.graph.known_call(id) {
            Some((Known::Code(Code::Partial), call)) => call
                .args
                .first()
                .is_some_and(|&function| self.graph.known(function).is_some()),
            Some((Known::Code(code), _)) => {
                matches!(
                    code,
                    Code::FloatSchedule
                        | Code::ConstantSchedule
                        | Code::LinearSchedule
                        | Code::ZooSchedule
                        | Code::Composition
                )
            }
            _ => false,
        };
        let is_of_network = is_within(&self.path, "policy_kwargs") || self.path.ends_with(".pth");
        self.is_schedule_key() || !is_of_network && (is_suggestive || is_ready_made)
    }

    /// A name that the pickle does not call.
    pub fn name(&mut self, id: Id) -> Result<Option<Value>> {
        let (module, name) = self.graph.name(id).unwrap_or_default();
        let class = ClassName::new(module, name).ok().filter(|class| {
            !class.is_forbidden() && !self.is_schedule_key() && !self.path.ends_with(".pth")
        });
        let Some(class) = class else {
            return self.callable(id);
        };
        self.audit.accept(id);
        self.reading
            .budget
            .callables
            .charge(class.is_users().into())?;
        Ok(Some(self.reading.class(&self.path, class, false).into()))
    }

    /// A function, an embedded class, or an object of a class that we do not know.
    pub fn callable(&mut self, id: Id) -> Result<Option<Value>> {
        self.reading.budget.callables.charge(1)?;
        let contents = self.audit.claim(id)?;
        self.report_home_path(&contents);
        if let Some(class) = self.embedded_class(id)
            && !self.is_schedule_key()
        {
            self.report_contents(
                &contents,
                Outcome::Loss,
                &format!(": the code of {class}, which is left out"),
            );
            return Ok(Some(self.reading.class(&self.path, class, true).into()));
        }
        if self.path == "policy_kwargs.activation_fn" && !contents.acts_on_load() {
            let recovered = self
                .source(&contents)
                .and_then(|source| bytecode::recover_activation(&source, id, self.reading.budget));
            return match recovered {
                Ok(activation) => {
                    self.report_contents(
                        &contents,
                        Outcome::Fixed,
                        &format!("; it builds {activation}"),
                    );
                    Ok(Some(activation))
                }
                Err(why) if contents.code.is_empty() && contents.causes().is_empty() => {
                    self.refuse_value(id, &format!("holds code, and {why}"))
                }
                Err(why) => self.refuse_contents(&contents, Some(why.into())),
            };
        }
        if contents.acts_on_load() || !self.may_be_schedule(id) {
            return self.refuse_contents(
                &contents,
                self.embedded_class(self.graph.call(id).map_or(id, |call| call.callee))
                    .map(|class| format!("it is an instance of {class}").into()),
            );
        }
        let recovered = match self.recover(id, &contents) {
            Ok(recovered) => recovered,
            Err(why) => return self.refuse_contents(&contents, Some(why.into())),
        };
        let mut fate = format!(
            "; it computes {}",
            shortened(&recovered.schedule.to_string(), 200)
        );
        let mut outcome = Outcome::Fixed;
        // SB3 calls its own keys with progress, and takes the result as a float.
        if !self.is_schedule_key() && !self.is_written_as_it_is(id, &recovered.schedule) {
            if let Some(why) = self.why_not_a_schedule(&recovered) {
                return self.refuse_contents(&contents, Some(why));
            }
            if !recovered.takes_progress {
                fate += ", and is taken for a function of progress by its names: above 1 it may \
                         now give other values";
                outcome = Outcome::Loss;
            }
            if contents.code.is_empty() {
                let message = "keeps its values from progress 1 down, but becomes another kind \
                               of object, with other attributes";
                self.reading
                    .report(Finding::changed(Rule::TypeChanged, &self.path, message));
            }
            if let Some(change) = change_of_type(&recovered) {
                fate = format!("{fate}, and {change}");
                outcome = Outcome::Loss;
                if contents.code.is_empty() {
                    self.reading.report(Finding::new(
                        Rule::PlatformObject,
                        outcome,
                        &self.path,
                        change,
                    ));
                }
            }
        }
        self.report_contents(&contents, outcome, &fate);
        Ok(Some(recovered.schedule.into()))
    }

    /// Whether the callable is one of the SB3 part's own forms, which compute the same again for
    /// any argument.
    fn is_written_as_it_is(&self, id: Id, schedule: &Schedule) -> bool {
        let graph = self.graph;
        match graph.known_call(id) {
            Some((Known::Code(Code::Composition), call)) => {
                let parts = call
                    .state
                    .and_then(|state| graph.sequence(graph.field(state, "parts")?));
                matches!(parts, Some(&[table, cast])
                    if self.is_interp(table)
                        && self.partial_of(cast) == Some(("builtins", "float")))
            }
            Some((Known::Code(Code::Partial), call))
                if matches!(self.partial_of(id), Some(("operator" | "_operator", "mul"))) =>
            {
                let in_state = call
                    .state
                    .and_then(|state| graph.sequence(*graph.sequence(state)?.get(1)?));
                let factors = in_state.unwrap_or(&call.args[1..]);
                matches!(factors, &[factor] if matches!(graph[factor], Node::Float(_)))
                    && schedule.as_constant().is_none()
            }
            _ => self.is_interp(id) && matches!(schedule.0, Record::Table(_) | Record::Constant(_)),
        }
    }

    fn is_interp(&self, id: Id) -> bool {
        self.partial_of(id) == Some(("numpy", "interp"))
    }

    /// The module and name of the function, if the node is a `partial` of a named one.
    fn partial_of(&self, id: Id) -> Option<(&str, &str)> {
        let (Known::Code(Code::Partial), call) = self.graph.known_call(id)? else {
            return None;
        };
        self.graph.name(*call.args.first()?)
    }

    /// The SB3 part keeps a function only from progress 1 down, and only as floats.
    fn why_not_a_schedule(&self, recovered: &Recovered) -> Option<Message> {
        let is_named_schedule =
            recovered.is_named_like_progress && self.path.to_lowercase().contains("schedul");
        let why = if !recovered.takes_progress && !is_named_schedule {
            "nothing shows that its argument is progress remaining. If it is"
        } else if recovered.returns == Returns::Whole {
            "it returns whole numbers, where a schedule returns floats. If floats will do"
        } else {
            return None;
        };
        let formula = recovered.schedule.to_string();
        let formula = if formula.len() > LONGEST_ADVICE {
            "FORMULA"
        } else {
            &formula
        };
        Some(message![
            why,
            ", keep it with ",
            Remedy::set(&self.path, format!("lambda p: {formula}"))
        ])
    }

    fn recover(&self, id: Id, contents: &Contents) -> Result<Recovered, String> {
        bytecode::recover(&self.source(contents)?, id, self.reading.budget)
    }

    fn source(&self, contents: &Contents) -> Result<Source<'_>, String> {
        if let Some(why) = self
            .origin
            .unknown_python()
            .filter(|_| !contents.code.is_empty())
        {
            return Err(why);
        }
        let is_numpy_1 = self.audit.is_numpy_1.or(self.origin.is_numpy_1);
        Ok(Source {
            graph: self.graph,
            states: &self.audit.states,
            is_numpy_1,
            numpy_2_minor: self.origin.numpy_2_minor,
        })
    }

    fn embedded_class(&self, id: Id) -> Option<ClassName> {
        let graph = self.graph;
        let id = bytecode::definition(self.graph, id);
        let (Known::Code(Code::MakeClass), call) = graph.known_call(id)? else {
            return None;
        };
        let state = self.audit.states.get(&id).map(|&state| {
            graph
                .sequence(state)
                .and_then(<[Id]>::first)
                .copied()
                .unwrap_or(state)
        });
        let module = state
            .into_iter()
            .chain(call.args.get(3).copied())
            .find_map(|fields| graph.field(fields, "__module__"));
        ClassName::new(graph.str(module?)?, graph.str(*call.args.get(1)?)?)
            .ok()
            .filter(|class| !class.is_forbidden())
    }

    /// For a part whose loss does not matter to the value around it.
    pub fn leave_behind(&mut self, id: Id) -> Result<()> {
        self.reading.budget.callables.charge(1)?;
        let contents = self.audit.claim(id)?;
        if contents.acts_on_load() {
            return self.refuse_contents(&contents, None).map(drop);
        }
        self.report_contents(&contents, Outcome::Loss, ", which is left out");
        Ok(())
    }

    fn bytecode_message(&self, contents: &Contents) -> Option<String> {
        if !contents.code.is_empty() {
            Some(format!(
                "holds bytecode for {}",
                self.audit.pythons(contents)
            ))
        } else {
            None
        }
    }

    fn report_contents(&mut self, contents: &Contents, outcome: Outcome, fate: &str) {
        let bytecode = self
            .bytecode_message(contents)
            .map(|message| (Rule::Bytecode, message + fate));
        // Any real class or function names more than our table does, and its bytecode is an error
        // already.
        let causes = contents
            .causes()
            .into_iter()
            .filter(|(rule, _)| bytecode.is_none() || *rule == Rule::DangerousName);
        for (rule, message) in causes.collect::<Vec<_>>().into_iter().chain(bytecode) {
            self.reading
                .report(Finding::new(rule, outcome, &self.path, message));
        }
    }

    fn report_home_path(&mut self, contents: &Contents) {
        let texts = contents
            .code
            .iter()
            .filter_map(|&id| self.graph.call(id))
            .flat_map(|call| &call.args)
            .filter_map(|&id| self.graph.str(id));
        if let Some(home) = texts.into_iter().find_map(home_folder) {
            self.reading.report(Finding::fixed(
                Rule::HomePath,
                &self.path,
                format!("has bytecode that names the folder {home}"),
            ));
        }
    }

    pub fn refuse_contents(
        &mut self,
        contents: &Contents,
        why: Option<Message>,
    ) -> Result<Option<Value>> {
        let causes = contents.causes().into_iter();
        let mut causes: Vec<_> = causes
            .map(|(rule, message)| (rule, Message::from(message)))
            .collect();
        match (self.bytecode_message(contents), why) {
            (Some(message), why) => {
                let is_cause = causes.is_empty() || why.is_some();
                let why = match why {
                    None if is_cause => Some("it is code, not data".into()),
                    other => other,
                };
                causes.retain(|(_, message)| {
                    why.is_none() || contents.acts_on_load() || !message.starts_with("names")
                });
                causes.push((
                    Rule::Bytecode,
                    why.map_or_else(
                        || message![&message],
                        |why| message![&message, ", and ", why],
                    ),
                ));
            }
            (None, Some(why)) => match causes.first_mut() {
                Some((_, message)) => {
                    *message = message![message.clone(), "; its code is not in the file"]
                }
                None => causes.push((
                    Rule::UnsupportedValue,
                    message!["is not a schedule that can be recovered: ", why],
                )),
            },
            (None, None) if causes.is_empty() => {
                causes.push((Rule::UnsupportedValue, "holds code, not data".into()))
            }
            (None, None) => {}
        }
        for (rule, message) in causes {
            self.reading
                .refuse(&self.path, Finding::refused(rule, &self.path, message));
        }
        Ok(None)
    }

    /// For an object of a known class that has no portable form.
    pub fn refuse_value(&mut self, id: Id, message: &str) -> Result<Option<Value>> {
        self.reading.budget.callables.charge(1)?;
        let contents = self.audit.claim(id)?;
        if !contents.code.is_empty() || !contents.causes().is_empty() {
            return self.refuse_contents(&contents, None);
        }
        self.reading.refuse(
            &self.path,
            Finding::refused(Rule::UnsupportedValue, &self.path, message),
        );
        Ok(None)
    }
}

/// How the result of a user's own schedule differs in the SB3 part, if it does.
fn change_of_type(recovered: &Recovered) -> Option<&'static str> {
    match (&recovered.schedule.0, recovered.returns) {
        (Record::Table(_), Returns::NumpyFloat) => None,
        (Record::Table(_), _) => Some("now returns numpy's float64"),
        (_, Returns::Float) => None,
        _ => Some("now always returns Python's float"),
    }
}
