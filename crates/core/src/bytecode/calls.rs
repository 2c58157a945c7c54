//! Calling things: binding arguments, and making instances.

use std::rc::Rc;

use super::binding::wrong_arguments;
use super::instruction::Collection;
use super::machine::Machine;
use super::run::Exit;
use super::stop::{Flow, refuse};
use super::value::{Arguments, Fields, Frame, Function, Iter, Object, Value, field};
use crate::limits::BYTECODE_CALLS;
use crate::schedule::Builder;

impl Machine<'_, '_> {
    /// Runs `body` one level deeper. Every recursion of the executor goes through here.
    pub fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        self.charge(2)?;
        BYTECODE_CALLS.check(self.depth)?;
        self.depth += 1;
        let result = body(self);
        self.depth -= 1;
        result
    }

    pub fn call(&mut self, callable: Value, mut arguments: Arguments) -> Flow<Value> {
        self.nested(
            |machine| match (callable, machine.object(callable).as_deref()) {
                (Value::Native(name), _) => machine.call_native(name, arguments),
                (_, Some(Object::Function(function))) => machine.call_function(function, arguments),
                (_, Some(Object::Partial(inner, fixed))) => {
                    machine.charge(
                        fixed.positional.len()
                            + fixed.keywords.len() * (1 + arguments.keywords.len()),
                    )?;
                    arguments
                        .positional
                        .splice(..0, fixed.positional.iter().copied());
                    let kept: Fields = fixed
                        .keywords
                        .iter()
                        .filter(|(name, _)| field(&arguments.keywords, name).is_none())
                        .cloned()
                        .collect();
                    arguments.keywords.extend(kept);
                    machine.call(*inner, arguments)
                }
                (_, Some(Object::Table(table))) => {
                    let x = only_argument(&arguments, "np.interp")?;
                    machine.interp(x, table.clone())
                }
                (_, Some(Object::Composition(functions))) => {
                    let x = only_argument(&arguments, "ComposeTransform")?;
                    functions
                        .iter()
                        .try_fold(x, |x, &function| machine.call(function, [x].into()))
                }
                (_, Some(&Object::ItemGetter(key))) => {
                    machine.item(only_argument(&arguments, "operator.itemgetter")?, key)
                }
                (_, Some(Object::Attribute(owner, name))) => {
                    let attribute = machine.attribute(*owner, name)?;
                    machine.call(attribute, arguments)
                }
                (_, Some(Object::ReadyMadeMethod(class, name)))
                    if super::torch::table::has(class) =>
                {
                    machine.call_torch_method(class, name, arguments)
                }
                (_, Some(Object::ReadyMadeMethod(class, name))) => {
                    machine.call_ready_made_method(class, name, arguments)
                }
                (_, Some(Object::Instance(..))) => {
                    let method = machine.special_method(callable, "__call__")?;
                    method
                        .map_or_else(|| refuse("calls an object that has no `__call__`"), Ok)
                        .and_then(|method| machine.call(method, arguments))
                }
                (_, Some(Object::Class(_))) => machine.instantiate(callable, arguments),
                (_, Some(Object::Module(name))) => {
                    machine.build_activation(callable, name, arguments)
                }
                // An instance has its class's name too, and calling that builds nothing.
                (Value::Saved(id), Some(Object::Foreign(name)))
                    if machine.saved.graph.name(id).is_some() =>
                {
                    machine.build_activation(callable, name, arguments)
                }
                _ => machine.cannot("calls", callable),
            },
        )
    }

    pub fn instantiate(&mut self, class: Value, mut arguments: Arguments) -> Flow<Value> {
        if self.is_named_tuple(class)? {
            let new = self
                .class_attribute(class, "__new__")?
                .unwrap_or(Value::None);
            arguments.positional.insert(0, class);
            return self.call(new, arguments);
        }
        let instance = self.make(Object::Instance(class, Vec::new(), None))?;
        match self.special_method(instance, "__init__")? {
            Some(initialise) => {
                let result = self.call(initialise, arguments).map(|_| instance);
                self.noting_class(instance, result)
            }
            None if arguments.positional.is_empty() && arguments.keywords.is_empty() => {
                Ok(instance)
            }
            None => refuse("makes an instance of a class that has no `__init__`"),
        }
    }

    pub fn keywords(&mut self, entries: impl IntoIterator<Item = (Value, Value)>) -> Flow<Fields> {
        entries
            .into_iter()
            .map(|(name, value)| {
                self.text(name).map_or_else(
                    || self.cannot("names an argument with", name),
                    |name| Ok((name, value)),
                )
            })
            .collect()
    }

    fn call_function(&mut self, function: &Function, arguments: Arguments) -> Flow<Value> {
        let (program, reading) = self.program(function.code)?;
        let code = &program.code;
        self.reserve(code.slots.len())?;
        self.charge(code.slots.len() * arguments.keywords.len() / 4)?;
        let mut frame = Frame {
            program: Rc::clone(&program),
            reading,
            globals: function.globals,
            slots: vec![Value::Null; code.slots.len()],
            stack: Vec::new(),
            blocks: Vec::new(),
            next: 0,
        };
        let closure = self.optional_items(function.closure)?;
        if closure.len() != code.free
            || code.is_async()
            || self.bind(&mut frame, function, arguments)?.is_none()
        {
            return refuse(format!(
                "calls `{}` with arguments that it does not take",
                code.name
            ));
        }
        if let Some(slot) = code
            .slots
            .iter()
            .position(|name| &**name == "progress_remaining")
        {
            self.note_progress_parameter(frame.slots[slot]);
        }
        if self.depth <= 1 {
            self.is_named_like_progress |= code
                .slots
                .iter()
                .zip(&frame.slots)
                .any(|(name, &value)| is_progress_by_name(name, value));
        }
        frame.slots[code.slots.len() - code.free..].copy_from_slice(&closure);
        if code.is_generator() {
            return self.make(Object::Iterator(Iter::Generator(Box::new(frame))));
        }
        match self.run(&mut frame)? {
            Exit::Returned(value) => Ok(value),
            Exit::Yielded(_) => refuse("yields outside a generator"),
        }
    }

    fn optional_items(&mut self, items: Value) -> Flow<Vec<Value>> {
        if items == Value::None {
            Ok(Vec::new())
        } else {
            self.collect(items)
        }
    }

    /// `None` where Python would raise a `TypeError`.
    fn bind(
        &mut self,
        frame: &mut Frame,
        function: &Function,
        Arguments {
            mut positional,
            keywords,
        }: Arguments,
    ) -> Flow<Option<()>> {
        let code = &frame.program.code;
        let slots = &mut frame.slots;
        let named = code.positional + code.keyword_only;
        let extra = positional.split_off(positional.len().min(code.positional));
        slots[..positional.len()].copy_from_slice(&positional);
        if code.takes_args() {
            slots[named] = self.tuple(extra)?;
        } else if !extra.is_empty() {
            return Ok(None);
        }
        let mut leftover = Vec::new();
        for (name, value) in keywords {
            match (code.positional_only..named).find(|&slot| code.slots[slot] == name) {
                Some(slot) if slots[slot] == Value::Null => slots[slot] = value,
                None if code.takes_kwargs() => leftover.extend([self.string(&name)?, value]),
                _ => return Ok(None),
            }
        }
        if code.takes_kwargs() {
            slots[named + usize::from(code.takes_args())] =
                self.make(Object::Items(Collection::Dict, leftover))?;
        }
        let defaults = self.optional_items(function.defaults)?;
        for (slot, default) in slots[..code.positional]
            .iter_mut()
            .rev()
            .zip(defaults.into_iter().rev())
            .filter(|(slot, _)| **slot == Value::Null)
        {
            *slot = default;
        }
        if function.keyword_defaults != Value::None {
            let entries = self.entries(function.keyword_defaults)?;
            self.charge(entries.len() * code.keyword_only)?;
            let defaults = self.keywords(entries)?;
            for slot in (code.positional..named)
                .filter(|&slot| slots[slot] == Value::Null)
                .collect::<Vec<_>>()
            {
                slots[slot] = field(&defaults, &code.slots[slot]).unwrap_or(Value::Null);
            }
        }
        Ok(if !slots[..named].contains(&Value::Null) {
            Some(())
        } else {
            None
        })
    }
}

fn only_argument(arguments: &Arguments, function: &str) -> Flow<Value> {
    match arguments.positional[..] {
        [only] if arguments.keywords.is_empty() => Ok(only),
        _ => wrong_arguments(function),
    }
}

fn is_progress_by_name(parameter: &str, argument: Value) -> bool {
    argument == Value::Symbol(Builder::PROGRESS)
        && (parameter == "p" || parameter.contains("progress"))
}
