//! The executor's state.
//!
//! Everything is concrete except numbers that depend on progress, which become terms of a formula.
//! Nothing here can reach outside this process: the library is a table of pure functions of our
//! own.

use std::collections::HashMap;
use std::rc::Rc;

use super::choices::Choices;
use super::cloudpickle::builtin_type;
use super::code::Code;
use super::decode;
use super::instruction::Collection;
use super::paths::Paths;
use super::pickled_objects::Saved;
use super::span::Span;
use super::stop::{Flow, Stop, refuse};
use super::torch::{Item, Torch};
use super::types::{Type, Types};
use super::value::{Object, Program, Value};
use super::versions::{NumpyChange, SUM_VERSION, Versions};
use crate::limits::{BYTECODE_ITEMS, Meter};
use crate::pickle::Id;
use crate::schedule::{Builder, Op, Term};

pub(super) struct Machine<'a, 'b> {
    pub saved: &'b mut Saved<'a>,
    pub programs: &'b mut HashMap<Id, Rc<Program>>,
    pub choices: &'b mut Choices,
    pub paths: Paths,
    pub versions: Versions,
    /// The types that each term can have, as far as they have been asked for.
    pub term_types: Vec<Types>,
    /// The types that the paths so far can return.
    pub result_types: Types,
    /// Whether the function's argument has reached a parameter that is known to be progress
    /// remaining.
    pub takes_progress: bool,
    /// Whether the function itself calls it `p` or `progress`.
    pub is_named_like_progress: bool,
    /// Whether the function may call the constructor of a torch activation.
    pub builds_activation: bool,
    pub torch: Torch,
    fresh: Vec<Rc<Object>>,
    /// How many of the fresh objects a module's `__init__` made. A pass may not change them.
    pub frozen: usize,
    items: Meter,
    pub depth: usize,
    /// Whether some caller would catch an exception.
    pub in_try: bool,
    /// The versions of the code that is running.
    pub minors: (u8, u8),
    /// The function and line at which the run stopped.
    pub stopped_at: Option<String>,
}

impl<'a, 'b> Machine<'a, 'b> {
    pub fn new(
        saved: &'b mut Saved<'a>,
        programs: &'b mut HashMap<Id, Rc<Program>>,
        choices: &'b mut Choices,
        paths: Paths,
        versions: Versions,
    ) -> Self {
        let items = Meter::new(BYTECODE_ITEMS);
        Self {
            saved,
            programs,
            choices,
            paths,
            versions,
            term_types: Vec::new(),
            result_types: Types::default(),
            takes_progress: false,
            is_named_like_progress: false,
            builds_activation: false,
            torch: Torch::default(),
            fresh: Vec::new(),
            frozen: 0,
            items,
            depth: 0,
            in_try: false,
            minors: (0, u8::MAX),
            stopped_at: None,
        }
    }

    /// Calls `function` with progress along every path.
    pub fn explore(&mut self, function: Value) -> Flow<Term> {
        loop {
            self.fresh = Vec::new();
            self.items = Meter::new(BYTECODE_ITEMS);
            self.in_try = false;
            self.stopped_at = None;
            let returned = self.call(function, [Value::Symbol(Builder::PROGRESS)].into());
            let result = match returned.map(|value| self.unboxed(value)) {
                // SB3 would fail on `None` as it does on an exception.
                Ok(Value::None) | Err(Stop::Raises) => None,
                Err(Stop::NoValue(condition)) => Some(condition),
                Ok(value) if value.is_number() => {
                    self.result_types = self.possible_types(value)?.union(self.result_types);
                    Some(self.term(value)?)
                }
                Ok(other) => return self.cannot("returns", other),
                Err(stop) => return Err(stop),
            };
            if let Some(formula) = self.paths.finish(result)? {
                return Ok(formula);
            }
        }
    }

    /// `argument` goes to a parameter that is known to be progress remaining.
    pub fn note_progress_parameter(&mut self, argument: Value) {
        self.takes_progress |= argument == Value::Symbol(Builder::PROGRESS);
    }

    /// For a step that may raise for a reason that we do not model.
    pub fn require_no_try(&self) -> Flow<()> {
        if self.in_try { refuse(CATCHES) } else { Ok(()) }
    }

    pub fn charge(&self, amount: usize) -> Flow<()> {
        Ok(self.paths.work.charge(amount as u64)?)
    }

    /// Pays for `count` items before they are made.
    pub fn reserve(&self, count: usize) -> Flow<()> {
        self.items.charge(count as u64)?;
        self.charge(count / 8)
    }

    pub fn make(&mut self, object: Object) -> Flow<Value> {
        self.reserve(match &object {
            Object::Items(_, items) => 4 + items.len(),
            Object::Array(array) => 4 + array.items.len(),
            Object::Str(text) => 4 + text.len() / 8,
            _ => 4,
        })?;
        self.fresh.push(Rc::new(object));
        Ok(Value::Fresh(self.fresh.len() - 1))
    }

    pub fn tuple(&mut self, items: Vec<Value>) -> Flow<Value> {
        self.make(Object::Items(Collection::Tuple, items))
    }

    pub fn list(&mut self, items: Vec<Value>) -> Flow<Value> {
        self.make(Object::Items(Collection::List, items))
    }

    pub fn string(&mut self, text: &str) -> Flow<Value> {
        self.make(Object::Str(text.into()))
    }

    pub fn object(&mut self, value: Value) -> Option<Rc<Object>> {
        match value {
            Value::Saved(id) => Some(self.saved.object(id)),
            Value::Fresh(index) => self.fresh.get(index).cloned(),
            _ => None,
        }
    }

    /// Only what this call made may change. A change to anything else would outlive it.
    pub fn object_mut(&mut self, value: Value, what: &str) -> Flow<&mut Object> {
        match value {
            Value::Fresh(index) if index >= self.frozen => Ok(Rc::make_mut(&mut self.fresh[index])),
            _ => refuse(format!("changes {what}, and so keeps state between calls")),
        }
    }

    pub fn freeze(&mut self) {
        self.frozen = self.fresh.len();
    }

    pub fn text(&mut self, value: Value) -> Option<Rc<str>> {
        if let Object::Str(text) = &*self.object(value)? {
            Some(Rc::clone(text))
        } else {
            None
        }
    }

    /// A refusal that names `value`, and says why if it is something impure.
    pub fn cannot<T>(&mut self, verb: &str, value: Value) -> Flow<T> {
        let what = match (value, self.object(value).as_deref()) {
            (_, Some(Object::Foreign(name) | Object::Module(name))) => {
                return refuse(super::library::why_not(name, self.saved.knows_torch));
            }
            (_, Some(Object::Opaque)) => "a formatted string",
            (_, Some(Object::Str(_))) => "a string",
            (_, Some(Object::Items(Collection::Set, _))) => "a set, whose order is not defined",
            (_, Some(Object::Items(..) | Object::Range(_) | Object::View(..))) => "a collection",
            (_, Some(Object::Array(_))) => "an array",
            (_, Some(Object::Torch(Item::Tensor(_) | Item::SavedTensor(_)))) => "a tensor",
            (_, Some(Object::Torch(Item::BatchSize(_)))) => "the batch size",
            (_, Some(Object::Torch(Item::Space(_)))) => "a space",
            (_, Some(Object::Torch(Item::Device))) => "a device",
            (Value::Number(_) | Value::Symbol(_), _) => "a number",
            (Value::None, _) => "None",
            _ => "an object",
        };
        refuse(format!("{verb} {what}, which cannot be followed"))
    }

    pub fn term(&mut self, value: Value) -> Flow<Term> {
        match value {
            Value::Symbol(term) => Ok(term),
            Value::Number(number) => Ok(self.paths.builder.constant(number)?),
            other => self.cannot("computes with", other),
        }
    }

    pub fn value_of(&self, term: Term) -> Value {
        self.paths
            .builder
            .as_constant(term)
            .map_or(Value::Symbol(term), Value::Number)
    }

    pub fn symbol(&mut self, term: Term) -> Flow<Value> {
        if let Some(number) = self.paths.builder.as_constant(term) {
            return Ok(Value::Number(number));
        }
        if self.in_try
            && !self.paths.is_replaying()
            && !matches!(self.paths.span(term)?, Span::Between(..))
        {
            return refuse(CATCHES);
        }
        self.paths.record(term);
        Ok(Value::Symbol(term))
    }

    /// A whole number. One that depends on progress takes a path for each value.
    pub fn integer(&mut self, value: Value) -> Flow<i128> {
        let value = self.unboxed(value);
        self.require_index(value)?;
        if let Value::Number(number) = value {
            return number.integer().ok_or(Stop::Raises);
        }
        let sign = if self.test(Op::Lt, value, Value::int(0))? {
            -1
        } else {
            1
        };
        let mut candidate = if sign < 0 { -1 } else { 0 };
        while !self.test(
            if sign < 0 { Op::Ge } else { Op::Le },
            value,
            Value::int(candidate),
        )? {
            candidate += sign;
        }
        Ok(candidate)
    }

    /// Raises for a float, as Python does.
    pub fn require_index(&mut self, value: Value) -> Flow<()> {
        if !value.is_number() {
            return self.cannot("counts with", value);
        }
        if self.are_all(&[value], Type::is_index)? {
            return Ok(());
        }
        if self.type_of(value)? == Type::NpBool && !self.numpy_has(NumpyChange::StrictScalars) {
            return Ok(());
        }
        Err(Stop::Raises)
    }

    /// The code object at `id`, with the reading of it that this attempt uses.
    pub fn program(&mut self, id: Id) -> Flow<(Rc<Program>, usize)> {
        if !self.programs.contains_key(&id) {
            let graph = self.saved.graph;
            let budget = self.saved.budget;
            let call = graph
                .call(id)
                .filter(|call| builtin_type(graph, call.callee) == Some("CodeType"));
            let Some(code) = call.and_then(|call| Code::new(graph, &call.args, budget)) else {
                budget.bytecode.charge(1)?;
                return refuse("has a code object that no CPython we know would write");
            };
            self.programs.insert(
                id,
                Rc::new(Program {
                    readings: decode::readings(&code),
                    code,
                }),
            );
        }
        let program = Rc::clone(&self.programs[&id]);
        if program.readings.is_empty() {
            return refuse(format!(
                "has bytecode (`{}`) that fits no CPython from 3.6 to 3.{}",
                program.code.name,
                decode::newest_python()
            ));
        }
        let reading = self.choices.choose(id, program.readings.len());
        Ok((program, reading))
    }
}

pub(super) const CATCHES: &str = "has a `try` around something that can raise";

impl Machine<'_, '_> {
    /// Python 3.9 is the last that those releases run on.
    pub fn may_be_numpy_before_1_20(&self) -> bool {
        self.versions.is_numpy_1 != Some(false) && self.minors.0 <= 9
    }

    pub fn numpy_has(&mut self, change: NumpyChange) -> bool {
        // The release of numpy 2 that made it, and the oldest Python that this runs on.
        let (release, oldest_python) = match change {
            NumpyChange::OwnScalarRules => (0, 9),
            NumpyChange::RoundingKeepsIntegers => (1, 10),
            NumpyChange::StrictScalars => (3, 11),
        };
        let newest_python_without = if release == 3 { 13 } else { 12 };
        match (self.versions.is_numpy_1, self.versions.numpy_2_minor) {
            (Some(true), _) => false,
            (_, Some(minor)) => minor >= release,
            (Some(false), _) if release == 0 => true,
            _ if self.minors.1 < oldest_python => false,
            _ if self.minors.0 > newest_python_without => true,
            _ => self.choices.choose(Id(SUM_VERSION.0 - 1 - release), 2) == 0,
        }
    }
}
