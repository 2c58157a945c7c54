//! The parts of a pickle that are not plain data: a schedule is recovered, a class is named, and the rest is refused.

use super::audit::Contents;
use super::decode::Decoder;
use crate::bytecode::{self, Source};
use crate::checkpoint::SCHEDULE_KEYS;
use crate::names::{Code, Known};
use crate::pickle::Id;
use crate::reading::is_within;
use crate::text::{home_folder, shortened};
use crate::{ClassName, Finding, Outcome, Result, Rule, Schedule, Value};

/// A function of one number need not be a function of progress, so under a user's key it takes one of these words.
const SCHEDULE_WORDS: [&str; 10] = ["schedul", "rate", "lr", "coef", "clip", "eps", "decay", "anneal", "std", "temperature"];

impl Decoder<'_, '_> {
    fn is_schedule_key(&self) -> bool {
        SCHEDULE_KEYS.contains(&self.path.as_str())
            || matches!(self.path.as_str(), "lr_schedule" | "exploration_schedule" | "delta_std_schedule")
    }

    fn may_be_schedule(&self, id: Id) -> bool {
        let last = self.path.rsplit('.').next().unwrap_or_default().to_lowercase();
        let is_suggestive = last.split('_').any(|word| SCHEDULE_WORDS.iter().any(|start| word.starts_with(start)));
        let is_ready_made = match self.graph.known_call(id) {
            Some((Known::Code(Code::Partial), call)) => call.args.first().is_some_and(|&function| self.graph.known(function).is_some()),
            other => matches!(
                other,
                Some((Known::Code(Code::FloatSchedule | Code::ConstantSchedule | Code::LinearSchedule | Code::ZooSchedule), _))
            ),
        };
        let is_of_network = is_within(&self.path, "policy_kwargs") || self.path.ends_with(".pth");
        self.is_schedule_key() || !is_of_network && (is_suggestive || is_ready_made)
    }

    /// A name that the pickle does not call.
    pub fn name(&mut self, id: Id) -> Result<Option<Value>> {
        let (module, name) = self.graph.name(id).unwrap_or_default();
        let class = ClassName::new(module, name)
            .ok()
            .filter(|class| !class.is_forbidden() && !self.is_schedule_key() && !self.path.ends_with(".pth"));
        let Some(class) = class else { return self.callable(id) };
        self.audit.accept(id);
        self.reading.budget.callables.charge(class.is_users().into())?;
        Ok(Some(self.reading.class(&self.path, class, false).into()))
    }

    /// A function, an embedded class, or an object of a class that we do not know.
    pub fn callable(&mut self, id: Id) -> Result<Option<Value>> {
        self.reading.budget.callables.charge(1)?;
        let contents = self.audit.claim(id)?;
        self.report_home_path(&contents);
        if let Some(class) = self.embedded_class(id).filter(|_| !self.is_schedule_key()) {
            self.report_contents(&contents, Outcome::Loss, &format!(": the code of {class}, which stays behind"));
            return Ok(Some(self.reading.class(&self.path, class, true).into()));
        }
        if contents.acts_on_load() || !self.may_be_schedule(id) {
            return self.refuse_contents(
                &contents,
                self.embedded_class(self.graph.call(id).map_or(id, |call| call.callee))
                    .map(|class| format!("it is an instance of {class}")),
            );
        }
        match self.recover(id, &contents) {
            Ok(schedule) => {
                self.report_contents(&contents, Outcome::Mended, &format!("; it computes {}", shortened(&schedule.to_string(), 200)));
                Ok(Some(schedule.into()))
            }
            Err(why) => self.refuse_contents(&contents, Some(why)),
        }
    }

    fn recover(&self, id: Id, contents: &Contents) -> Result<Schedule, String> {
        let newest = bytecode::newest_python();
        if let Some(minor) = self.origin.python_minor.filter(|&minor| minor > newest.into() && !contents.code.is_empty()) {
            return Err(format!("system_info.txt names Python 3.{minor}, and this release reads bytecode up to 3.{newest}"));
        }
        let is_numpy_1 = self.audit.is_numpy_1.or(self.origin.is_numpy_1);
        bytecode::recover(&Source { graph: self.graph, states: &self.audit.states, is_numpy_1 }, id, self.reading.budget)
    }

    fn embedded_class(&self, id: Id) -> Option<ClassName> {
        let (graph, id) = (self.graph, bytecode::definition(self.graph, id));
        let (Known::Code(Code::MakeClass), call) = graph.known_call(id)? else { return None };
        let state = self.audit.states.get(&id).map(|&state| graph.sequence(state).and_then(<[Id]>::first).copied().unwrap_or(state));
        let module = state.into_iter().chain(call.args.get(3).copied()).find_map(|fields| graph.field(fields, "__module__"));
        ClassName::new(graph.str(module?)?, graph.str(*call.args.get(1)?)?).ok().filter(|class| !class.is_forbidden())
    }

    /// For a part whose loss does not matter to the value around it.
    pub fn leave_behind(&mut self, id: Id) -> Result<()> {
        self.reading.budget.callables.charge(1)?;
        let contents = self.audit.claim(id)?;
        if contents.acts_on_load() {
            return self.refuse_contents(&contents, None).map(drop);
        }
        self.report_contents(&contents, Outcome::Loss, ", which stays behind");
        Ok(())
    }

    fn bytecode_message(&self, contents: &Contents) -> Option<String> {
        (!contents.code.is_empty()).then(|| format!("holds bytecode for {}", self.audit.pythons(contents)))
    }

    fn report_contents(&mut self, contents: &Contents, outcome: Outcome, fate: &str) {
        let bytecode = self.bytecode_message(contents).map(|message| (Rule::Bytecode, message + fate));
        // Any real class or function names more than our table does, and its bytecode is an error already.
        let causes = contents.causes().into_iter().filter(|(rule, _)| bytecode.is_none() || *rule == Rule::DangerousName);
        for (rule, message) in causes.collect::<Vec<_>>().into_iter().chain(bytecode) {
            self.reading.report(Finding::new(rule, outcome, &self.path, message));
        }
    }

    fn report_home_path(&mut self, contents: &Contents) {
        let texts =
            contents.code.iter().filter_map(|&id| self.graph.call(id)).flat_map(|call| &call.args).filter_map(|&id| self.graph.str(id));
        if let Some(home) = texts.into_iter().find_map(home_folder) {
            self.reading.report(Finding::mended(Rule::HomePath, &self.path, format!("has bytecode that names the folder {home}")));
        }
    }

    pub fn refuse_contents(&mut self, contents: &Contents, why: Option<String>) -> Result<Option<Value>> {
        let mut causes = contents.causes();
        match (self.bytecode_message(contents), why) {
            (Some(message), why) => {
                let is_cause = causes.is_empty() || why.is_some();
                let why = why.or_else(|| is_cause.then(|| "it is code, not data".to_owned()));
                causes.retain(|(_, message)| why.is_none() || contents.acts_on_load() || !message.starts_with("names"));
                causes.push((Rule::Bytecode, why.map_or_else(|| message.clone(), |why| format!("{message}, and {why}"))));
            }
            (None, Some(why)) => match causes.first_mut() {
                Some((_, message)) => *message = format!("{message}; its code is not in the file"),
                None => causes.push((Rule::UnsupportedValue, format!("is not a schedule that can be recovered: {why}"))),
            },
            (None, None) if causes.is_empty() => causes.push((Rule::UnsupportedValue, "holds code, not data".to_owned())),
            (None, None) => {}
        }
        for (rule, message) in causes {
            self.reading.refuse(&self.path, Finding::refused(rule, &self.path, message));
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
        self.reading.refuse(&self.path, Finding::refused(Rule::UnsupportedValue, &self.path, message));
        Ok(None)
    }
}
