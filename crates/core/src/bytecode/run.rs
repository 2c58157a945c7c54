//! Runs a frame's instructions.

use std::rc::Rc;

use super::instruction::Instruction;
use super::instruction::Instruction::*;
use super::instruction::{Block, Collection};
use super::library;
use super::machine::{CATCHES, Machine};
use super::stop::{Flow, Stop, refuse};
use super::value::{Arguments, Frame, Function, Object, Value};
use crate::bytecode::signatures::is_always_there;

pub(super) enum Exit {
    Returned(Value),
    Yielded(Value),
}

impl Frame {
    /// The structural check proved the stack deep enough, except after the jumps that blocks make.
    fn pop(&mut self) -> Value {
        self.stack.pop().unwrap_or(Value::Null)
    }

    fn pop_many(&mut self, count: usize) -> Vec<Value> {
        self.stack.split_off(self.stack.len().saturating_sub(count))
    }

    fn at_depth(&self, depth: usize) -> usize {
        self.stack.len() - depth
    }
}

impl Machine<'_, '_> {
    pub fn run(&mut self, frame: &mut Frame) -> Flow<Exit> {
        let program = Rc::clone(&frame.program);
        let caller = (self.in_try, self.minors);
        let reading = &program.readings[frame.reading];
        self.minors = reading.minors;
        loop {
            let Some((&instruction, &(offset, is_covered))) = reading
                .instructions
                .get(frame.next)
                .zip(reading.places.get(frame.next))
            else {
                return refuse("has bytecode that runs off its end");
            };
            frame.next += 1;
            self.in_try = caller.0
                || is_covered
                || frame.blocks.iter().any(|(block, _)| *block == Block::Try);
            if self.saved.knows_torch {
                self.torch.place = Some((Rc::clone(&program), reading.minors.0, offset));
            }
            let stop = match self.step(frame, instruction) {
                Ok(None) => continue,
                Ok(Some(exit)) => {
                    (self.in_try, self.minors) = caller;
                    return Ok(exit);
                }
                Err(Stop::Raises | Stop::NoValue(_)) if self.in_try => {
                    Stop::Refused(CATCHES.to_owned())
                }
                Err(stop) => stop,
            };
            self.stopped_at
                .get_or_insert_with(|| program.code.place(reading.minors.0, offset));
            return Err(stop);
        }
    }

    fn step(&mut self, frame: &mut Frame, instruction: Instruction) -> Flow<Option<Exit>> {
        let (needs, leaves) = instruction.effect();
        self.charge(1 + needs.max(leaves) / 4)?;
        if frame.stack.len() < needs || frame.blocks.len() > MOST_BLOCKS {
            return refuse("has bytecode that no compiler writes");
        }
        match instruction {
            Return => {
                let value = frame.pop();
                while self.leave_block(frame, true)? {}
                return Ok(Some(Exit::Returned(value)));
            }
            Yield => {
                let value = frame.pop();
                frame.stack.push(Value::None);
                return Ok(Some(Exit::Yielded(value)));
            }
            Raise => return Err(Stop::Raises),
            Unsupported(name) => {
                return refuse(format!(
                    "uses {}, which cannot be followed",
                    library::statement(name)
                ));
            }
            Pop => {
                frame.pop();
            }
            Swap(depth) => {
                let top = frame.at_depth(1);
                let other = frame.at_depth(depth);
                frame.stack.swap(top, other);
            }
            Sink(depth) => {
                let start = frame.at_depth(depth);
                frame.stack[start..].rotate_right(1);
            }
            Store(_) | MakeCell(_) | StoreCell(_) | StoreGlobal(_) | StoreAttribute(_)
            | StoreItem | Add(..) | Extend(_) => self.store(frame, instruction)?,
            Jump(_)
            | JumpIf(..)
            | Next { .. }
            | EnterBlock(_)
            | LeaveBlock
            | Break
            | Continue(_) => self.jump(frame, instruction)?,
            Unpack(before, after) => {
                let items = self.unpack(frame.pop(), before, after)?;
                frame.stack.extend(items.into_iter().rev());
            }
            _ => {
                let value = self.evaluate(frame, instruction)?;
                frame.stack.push(value);
            }
        }
        Ok(None)
    }

    /// The instructions that push one value.
    fn evaluate(&mut self, frame: &mut Frame, instruction: Instruction) -> Flow<Value> {
        let code = &frame.program.code;
        match instruction {
            Null => Ok(Value::Null),
            Copy(depth) => Ok(frame.stack[frame.at_depth(depth)]),
            Constant(index) => Ok(self.saved.value(code.constants[index])),
            Integer(value) => Ok(Value::int(value)),
            Common("''") => self.string(""),
            Common("-1") => Ok(Value::int(-1)),
            Common(name) => self.library("builtins", name),
            Load(slot) => require_bound(frame.slots[slot]),
            Take(slot) => Ok(std::mem::replace(&mut frame.slots[slot], Value::Null)),
            // Old cloudpickle saves a closure's values without their cells.
            LoadCell(slot) => require_bound(
                if let Some(Object::Cell(content)) = self.object(frame.slots[slot]).as_deref() {
                    *content
                } else {
                    frame.slots[slot]
                },
            ),
            LoadGlobal(name) => {
                let graph = self.saved.graph;
                let name = &code.names[name];
                self.charge(
                    frame
                        .globals
                        .iter()
                        .flatten()
                        .filter_map(|&globals| graph.dict(globals))
                        .map(<[_]>::len)
                        .sum::<usize>()
                        / 4,
                )?;
                match frame
                    .globals
                    .iter()
                    .flatten()
                    .find_map(|&globals| graph.field(globals, name))
                {
                    Some(id) => Ok(self.saved.value(id)),
                    None => self.library("builtins", name),
                }
            }
            LoadAttribute(name) => {
                let name = Rc::clone(&code.names[name]);
                self.attribute(frame.pop(), &name)
            }
            Import(name) => {
                let name = Rc::clone(&code.names[name]);
                let names = frame.pop();
                let level = frame.pop();
                if level != Value::int(0) || !is_always_there(&name) {
                    self.require_no_try()?;
                }
                let module = if names == Value::None {
                    name.split('.').next().unwrap_or_default()
                } else {
                    &name
                };
                self.make(Object::Module(if level == Value::int(0) {
                    module.into()
                } else {
                    format!(".{module}").into()
                }))
            }
            Unary(op) => self.unary(op, frame.pop()),
            ContextMethod(name) => self.context_method(frame.pop(), name),
            Binary(_) | InPlace(_) | MatrixProduct | Is | In | LoadItem => {
                let right = frame.pop();
                let left = frame.pop();
                match instruction {
                    Binary(op) => self.binary(op, left, right),
                    InPlace(op) => self.in_place(op, left, right),
                    MatrixProduct => self.matrix_product(left, right),
                    Is => self.is_identical(left, right).map(Value::bool),
                    In => self.contains(right, left).map(Value::bool),
                    _ => self.item(left, right),
                }
            }
            Format(count) => self.format(&frame.pop_many(count)),
            JoinText(count) => self.joined_text(&frame.pop_many(count)),
            Build(..) | Join(..) | BuildKeyed(_) => self.build(frame, instruction),
            MakeFunction | SetFunctionPart(_) => self.make_function(frame, instruction),
            Library(name, count) if name.starts_with("match ") => {
                self.match_pattern(name, &frame.pop_many(count))
            }
            Library(name, count) => self.call_native(
                name,
                Arguments {
                    positional: frame.pop_many(count),
                    keywords: Vec::new(),
                },
            ),
            _ => self.call_from(frame, instruction),
        }
    }

    fn build(&mut self, frame: &mut Frame, instruction: Instruction) -> Flow<Value> {
        let (kind, items) = match instruction {
            Build(kind, count) => (kind, frame.pop_many(count)),
            BuildKeyed(count) => {
                let keys = self.collect(frame.pop())?;
                (
                    Collection::Dict,
                    keys.into_iter()
                        .zip(frame.pop_many(count))
                        .flat_map(|(key, value)| [key, value])
                        .collect(),
                )
            }
            Join(kind, count) => {
                let joined = self.make(Object::Items(kind, Vec::new()))?;
                for part in frame.pop_many(count) {
                    self.extend(joined, part)?;
                }
                return Ok(joined);
            }
            _ => return refuse("has bytecode that no compiler writes"),
        };
        let collection = self.make(Object::Items(kind, Vec::new()))?;
        self.add_all(collection, &items)?;
        Ok(collection)
    }

    fn make_function(&mut self, frame: &mut Frame, instruction: Instruction) -> Flow<Value> {
        let top = frame.pop();
        if let SetFunctionPart(part) = instruction {
            let value = frame.pop();
            if let Object::Function(function) = self.object_mut(top, "a function")? {
                match part {
                    1 => function.defaults = value,
                    2 => function.keyword_defaults = value,
                    8 => function.closure = value,
                    _ => {}
                }
            }
            return Ok(top);
        }
        let Some(&Object::Code(code)) = self.object(top).as_deref() else {
            return self.cannot("makes a function of", top);
        };
        self.make(Object::Function(Function {
            code,
            globals: frame.globals,
            defaults: Value::None,
            keyword_defaults: Value::None,
            closure: Value::None,
        }))
    }

    fn call_from(&mut self, frame: &mut Frame, instruction: Instruction) -> Flow<Value> {
        let (slots, mut arguments) = match instruction {
            Call { args, slots, named } => {
                let names = if named {
                    self.collect(frame.pop())?
                } else {
                    Vec::new()
                };
                let mut positional = frame.pop_many(args);
                let values = positional.split_off(positional.len().saturating_sub(names.len()));
                (
                    slots,
                    Arguments {
                        positional,
                        keywords: self.keywords(names.into_iter().zip(values))?,
                    },
                )
            }
            CallUnpacked { slots } => {
                let mapping = frame.pop();
                let iterable = frame.pop();
                let entries = if mapping == Value::Null {
                    Vec::new()
                } else {
                    self.entries(mapping)?
                };
                (
                    slots,
                    Arguments {
                        positional: self.collect(iterable)?,
                        keywords: self.keywords(entries)?,
                    },
                )
            }
            _ => return refuse("has bytecode that no compiler writes"),
        };
        // The placeholder is below the callable up to 3.12 and above it since. A second value is a
        // first argument.
        let mut below = frame
            .pop_many(slots)
            .into_iter()
            .filter(|&value| value != Value::Null);
        let callable = below.next().unwrap_or(Value::Null);
        arguments.positional.splice(..0, below);
        if callable == Value::Native("super") && arguments.positional.is_empty() {
            arguments.positional = self.implicit_super(frame)?;
        }
        self.call(callable, arguments)
    }

    fn implicit_super(&mut self, frame: &Frame) -> Flow<Vec<Value>> {
        let class = frame
            .program
            .code
            .slots
            .iter()
            .position(|name| &**name == "__class__");
        let Some(class) = class else {
            return refuse("calls `super()` outside a class");
        };
        let content = |slot: usize| {
            if let Some(Object::Cell(content)) = self.object(frame.slots[slot]).as_deref() {
                *content
            } else {
                frame.slots[slot]
            }
        };
        Ok([class, 0].map(content).into())
    }

    fn store(&mut self, frame: &mut Frame, instruction: Instruction) -> Flow<()> {
        let program = Rc::clone(&frame.program);
        match instruction {
            Store(slot) => frame.slots[slot] = frame.pop(),
            MakeCell(slot) => frame.slots[slot] = self.make(Object::Cell(frame.slots[slot]))?,
            StoreCell(slot) => {
                *self.object_mut(
                    frame.slots[slot],
                    &format!("`{}`", program.code.slots[slot]),
                )? = Object::Cell(frame.pop())
            }
            StoreGlobal(name) => {
                return refuse(format!(
                    "changes the global `{}`, and so keeps state between calls",
                    program.code.names[name]
                ));
            }
            StoreAttribute(name) => {
                let owner = frame.pop();
                let value = frame.pop();
                self.set_attribute(owner, &program.code.names[name], value)?;
            }
            StoreItem => {
                let key = frame.pop();
                let owner = frame.pop();
                let value = frame.pop();
                self.set_item(owner, key, value)?;
            }
            Add(count, depth) => {
                let items = frame.pop_many(count);
                self.add_all(frame.stack[frame.at_depth(depth)], &items)?;
            }
            Extend(depth) => {
                let source = frame.pop();
                self.extend(frame.stack[frame.at_depth(depth)], source)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn jump(&mut self, frame: &mut Frame, instruction: Instruction) -> Flow<()> {
        match instruction {
            Jump(target) => frame.next = target,
            JumpIf(wanted, target) => {
                let condition = frame.pop();
                if self.is_undecided(condition)? {
                    self.pass_check(frame, target)?;
                } else if self.truth(condition)? == wanted {
                    frame.next = target;
                }
            }
            Next { depth, stays, end } => match self.next(frame.stack[frame.at_depth(depth)])? {
                Some(item) => frame.stack.push(item),
                None => {
                    frame.stack.resize(
                        if stays {
                            frame.stack.len() + 1
                        } else {
                            frame.stack.len() - 1
                        },
                        Value::None,
                    );
                    frame.next = end;
                }
            },
            EnterBlock(block) => frame.blocks.push((block, frame.stack.len())),
            LeaveBlock => {
                frame.blocks.pop();
            }
            Break | Continue(_) => {
                while self.leave_block(frame, false)? {}
                if let Continue(target) = instruction {
                    frame.next = target;
                } else if let Some((Block::Loop(end), depth)) = frame.blocks.pop() {
                    frame.stack.truncate(depth);
                    frame.next = end;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Before 3.8 a jump out of a block closes it. Returns whether there was one.
    fn leave_block(&mut self, frame: &mut Frame, leaves_loops: bool) -> Flow<bool> {
        let left = frame
            .blocks
            .pop_if(|(block, _)| leaves_loops || !matches!(block, Block::Loop(_)));
        if let Some((Block::With, depth)) = left {
            frame.stack.truncate(depth.saturating_sub(1));
            self.call(frame.pop(), [Value::None; 3].into())?;
        }
        Ok(left.is_some())
    }

    fn unpack(&mut self, iterable: Value, before: usize, after: Option<usize>) -> Flow<Vec<Value>> {
        let mut items = self.collect(iterable)?;
        match after {
            None if items.len() == before => {}
            Some(after) if items.len() >= before + after => {
                let middle = before..items.len() - after;
                let starred = self.list(items[middle.clone()].to_vec())?;
                items.splice(middle, [starred]);
            }
            _ => return Err(Stop::Raises),
        }
        Ok(items)
    }

    /// Formatting plain data has no effect, and a user's `__str__` might. A format that does not
    /// fit its value raises.
    pub fn format(&mut self, parts: &[Value]) -> Flow<Value> {
        self.require_no_try()?;
        for &part in parts {
            let object = self.object(part);
            let shown = match object.as_deref() {
                Some(Object::Items(_, items)) => &items[..],
                _ => &[part],
            };
            self.charge(shown.len() / 4)?;
            for &value in shown {
                if let Some(Object::Instance(Value::Saved(_), _, None)) =
                    self.object(value).as_deref()
                    && !self.prints_plainly(value)?
                {
                    return self.cannot("formats", value);
                }
            }
        }
        self.make(Object::Opaque)
    }
}

fn require_bound(value: Value) -> Flow<Value> {
    if value == Value::Null {
        Err(Stop::Raises)
    } else {
        Ok(value)
    }
}

/// CPython's own limit on nested blocks, with room to spare.
const MOST_BLOCKS: usize = 40;
