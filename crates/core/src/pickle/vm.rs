//! Turns the opcodes of protocols 0 to 5 into a [`Graph`]. Each opcode is modelled or refused.

use foldhash::HashMap;

use super::opcode as op;
use super::{Call, Cursor, Graph, Id, Node};
use crate::error::{Error, Result, Within};
use crate::fs::blob::Blob;
use crate::limits::Budget;

/// A stream that could not be parsed, with what it had built by then, so that its names still
/// count.
#[derive(Debug)]
pub(crate) struct Broken {
    pub error: Error,
    pub partial: Graph,
}

impl From<Broken> for Error {
    fn from(broken: Broken) -> Self {
        broken.error
    }
}

/// Parses a blob that holds exactly one pickle.
pub(crate) fn parse(blob: &Blob, budget: &Budget) -> Result<Graph, Broken> {
    let mut cursor = Cursor::new(blob);
    let graph = parse_next(&mut cursor, budget)?;
    match cursor.remaining() {
        0 => Ok(graph),
        extra => Err(Broken {
            error: Error::damaged(format!("{extra} bytes follow the pickle's end")),
            partial: graph,
        }),
    }
}

/// Parses one pickle and leaves the cursor behind it.
pub(crate) fn parse_next(cursor: &mut Cursor, budget: &Budget) -> Result<Graph, Broken> {
    let nodes = vec![Node::None, Node::Bool(false), Node::Bool(true)];
    let mut vm = Vm {
        cursor,
        budget,
        nodes,
        stack: Vec::new(),
        marks: Vec::new(),
        memo: HashMap::default(),
    };
    match vm.run() {
        Ok(root) => Ok(Graph {
            nodes: vm.nodes,
            root,
        }),
        Err(error) => Err(Broken {
            error,
            partial: Graph {
                nodes: vm.nodes,
                root: NONE,
            },
        }),
    }
}

const NONE: Id = Id(0);
const FALSE: Id = Id(1);
const TRUE: Id = Id(2);
/// A call takes several times the memory of another node.
const CALL_COST: u64 = 4;

struct Vm<'a> {
    cursor: &'a mut Cursor,
    budget: &'a Budget,
    nodes: Vec<Node>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Vm<'_> {
    fn run(&mut self) -> Result<Id> {
        loop {
            let start = self.cursor.position();
            if let Some(root) = self.next(start).within(format_args!("byte {start}"))? {
                return Ok(root);
            }
        }
    }

    fn next(&mut self, start: u64) -> Result<Option<Id>> {
        self.budget.steps.charge(1)?;
        match self.cursor.array()? {
            [op::STOP] if self.cursor.in_frame() => {
                Err(Error::damaged("the pickle stops inside a frame"))
            }
            [op::STOP] => self.pop().map(Some),
            [op::FRAME] => {
                let len = self.cursor.unsigned::<8>()?;
                self.cursor.check_frame_edge(start)?;
                self.cursor.start_frame(len)?;
                Ok(None)
            }
            [opcode] => {
                self.step(opcode)?;
                self.cursor.check_frame_edge(start)?;
                Ok(None)
            }
        }
    }

    /// Opcodes that work on existing objects; the rest make a new one.
    fn step(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            op::PROTO => match self.cursor.unsigned::<1>()? {
                0..=5 => {}
                protocol => {
                    return Err(Error::damaged(format!(
                        "pickle protocol {protocol} is unknown"
                    )));
                }
            },
            op::MARK => self.marks.push(self.stack.len()),
            op::POP if self.marks.last() == Some(&self.stack.len()) => {
                self.marks.pop();
            }
            op::POP => {
                self.pop()?;
            }
            op::POP_MARK => {
                self.pop_to_mark()?;
            }
            op::DUP => self.stack.push(self.top()?),
            op::NONE => self.stack.push(NONE),
            op::NEWTRUE => self.stack.push(TRUE),
            op::NEWFALSE => self.stack.push(FALSE),
            op::PUT | op::BINPUT | op::LONG_BINPUT | op::MEMOIZE => {
                let index = self.memo_index(opcode)?;
                self.memo.insert(index, self.top()?);
            }
            op::GET | op::BINGET | op::LONG_BINGET => {
                let index = self.memo_index(opcode)?;
                let id = self
                    .memo
                    .get(&index)
                    .ok_or_else(|| Error::damaged("a memo entry is missing"))?;
                self.stack.push(*id);
            }
            op::APPEND | op::APPENDS => {
                let items = match opcode {
                    op::APPEND => self.pop_many(1)?,
                    _ => self.pop_to_mark()?,
                };
                match self.top_mut()? {
                    Node::List(list) => list.extend(items),
                    Node::Call(call) => call.items.extend(items),
                    _ => return Err(Error::damaged("APPEND to something that is not a list")),
                }
            }
            op::SETITEM | op::SETITEMS => {
                let items = match opcode {
                    op::SETITEM => self.pop_many(2)?,
                    _ => self.pop_to_mark()?,
                };
                let entries = pairs(items)?;
                match self.top_mut()? {
                    Node::Dict(dict) => dict.extend(entries),
                    Node::Call(call) => call.entries.extend(entries),
                    _ => return Err(Error::damaged("SETITEM on something that is not a dict")),
                }
            }
            op::ADDITEMS => {
                let items = self.pop_to_mark()?;
                let Node::Set(set) = self.top_mut()? else {
                    return Err(Error::damaged("ADDITEMS on something that is not a set"));
                };
                set.extend(items);
            }
            op::BUILD => {
                let state = self.pop()?;
                match self.top_mut()? {
                    Node::Call(call) if call.state.is_none() => call.state = Some(state),
                    _ => {
                        return Err(Error::damaged(
                            "BUILD on something that is not a new object",
                        ));
                    }
                }
            }
            _ => {
                let node = self.make(opcode)?;
                let id = self.add(node)?;
                self.stack.push(id);
            }
        }
        Ok(())
    }

    fn make(&mut self, opcode: u8) -> Result<Node> {
        Ok(match opcode {
            op::INT | op::LONG => match self.text_line()?.trim_end_matches('L') {
                "00" if opcode == op::INT => Node::Bool(false),
                "01" if opcode == op::INT => Node::Bool(true),
                digits => decimal(digits)?,
            },
            op::BININT => Node::Int(i32::from_le_bytes(self.cursor.array()?).into()),
            op::BININT1 => Node::Int(self.cursor.unsigned::<1>()?.into()),
            op::BININT2 => Node::Int(self.cursor.unsigned::<2>()?.into()),
            op::LONG1 => twos_complement(&self.counted::<1>()?),
            op::LONG4 => twos_complement(&self.counted::<4>()?),
            op::FLOAT => Node::Float(
                self.text_line()?
                    .parse()
                    .map_err(|_| Error::damaged("a malformed float"))?,
            ),
            op::BINFLOAT => Node::Float(f64::from_be_bytes(self.cursor.array()?)),
            op::UNICODE => Node::Str(
                raw_unicode(&self.line()?).ok_or_else(|| Error::damaged("a malformed string"))?,
            ),
            op::SHORT_BINUNICODE | op::SHORT_BINSTRING => Node::Str(utf8(self.counted::<1>()?)?),
            op::BINUNICODE | op::BINSTRING => Node::Str(utf8(self.counted::<4>()?)?),
            op::BINUNICODE8 => Node::Str(utf8(self.counted::<8>()?)?),
            op::STRING => Node::Str(
                quoted(&self.text_line()?).ok_or_else(|| Error::damaged("a Python 2 string"))?,
            ),
            op::SHORT_BINBYTES => self.bytes::<1>()?,
            op::BINBYTES => self.bytes::<4>()?,
            op::BINBYTES8 => self.bytes::<8>()?,
            op::BYTEARRAY8 => {
                let len = self.cursor.unsigned::<8>()?;
                Node::ByteArray(self.cursor.blob(len)?)
            }
            op::EMPTY_LIST => Node::List(Vec::new()),
            op::EMPTY_TUPLE => Node::Tuple(Vec::new()),
            op::EMPTY_DICT => Node::Dict(Vec::new()),
            op::EMPTY_SET => Node::Set(Vec::new()),
            op::LIST => Node::List(self.pop_to_mark()?),
            op::TUPLE => Node::Tuple(self.pop_to_mark()?),
            op::TUPLE1 => Node::Tuple(self.pop_many(1)?),
            op::TUPLE2 => Node::Tuple(self.pop_many(2)?),
            op::TUPLE3 => Node::Tuple(self.pop_many(3)?),

            op::DICT => Node::Dict(pairs(self.pop_to_mark()?)?),
            op::FROZENSET => Node::FrozenSet(self.pop_to_mark()?),
            op::GLOBAL => self.name_from_lines()?,
            op::STACK_GLOBAL => {
                let name = self.pop_str()?;
                self.budget.steps.charge(CALL_COST)?;
                Node::name(self.pop_str()?, name)
            }
            op::REDUCE | op::NEWOBJ | op::NEWOBJ_EX => {
                let keywords = if opcode == op::NEWOBJ_EX {
                    Some(self.pop()?)
                } else {
                    None
                };
                let args = self.pop()?;
                let Node::Tuple(args) = &self.nodes[args.0 as usize] else {
                    return Err(Error::damaged("the arguments of a call are not a tuple"));
                };
                let args = args.clone();
                let callee = self.pop()?;
                self.call(callee, args, opcode != op::REDUCE, keywords)?
            }
            op::INST => {
                let name = self.name_from_lines()?;
                let callee = self.add(name)?;
                let args = self.pop_to_mark()?;
                self.call(callee, args, false, None)?
            }
            op::OBJ => match self.pop_to_mark()?.split_first() {
                Some((&callee, args)) => self.call(callee, args.to_vec(), false, None)?,
                None => return Err(underflow()),
            },
            op::PERSID => {
                let text = Node::Str(self.text_line()?);
                Node::Persistent(self.add(text)?)
            }
            op::BINPERSID => Node::Persistent(self.pop()?),
            op::EXT1 | op::EXT2 | op::EXT4 => {
                return Err(Error::damaged("the extension registry (EXT) is refused"));
            }
            op::NEXT_BUFFER | op::READONLY_BUFFER => {
                return Err(Error::damaged("out-of-band buffers are refused"));
            }
            _ => {
                return Err(Error::damaged(format!(
                    "{opcode:#04x} is not a pickle opcode"
                )));
            }
        })
    }

    fn add(&mut self, node: Node) -> Result<Id> {
        let id = u32::try_from(self.nodes.len()).map_err(|_| crate::limits::STEPS.exceeded())?;
        self.nodes.push(node);
        Ok(Id(id))
    }

    fn call(&self, callee: Id, args: Vec<Id>, is_new: bool, keywords: Option<Id>) -> Result<Node> {
        self.budget.steps.charge(CALL_COST + args.len() as u64)?;

        Ok(Node::Call(Box::new(Call {
            callee,
            args,
            is_new,
            keywords,
            state: None,
            items: Vec::new(),
            entries: Vec::new(),
        })))
    }

    fn name_from_lines(&mut self) -> Result<Node> {
        self.budget.steps.charge(CALL_COST)?;
        Ok(Node::name(self.text_line()?, self.text_line()?))
    }

    fn memo_index(&mut self, opcode: u8) -> Result<u64> {
        match opcode {
            op::BINPUT | op::BINGET => self.cursor.unsigned::<1>(),
            op::LONG_BINPUT | op::LONG_BINGET => self.cursor.unsigned::<4>(),
            op::MEMOIZE => Ok(self.memo.len() as u64),
            _ => self
                .text_line()?
                .parse()
                .map_err(|_| Error::damaged("a malformed memo index")),
        }
    }

    fn counted<const N: usize>(&mut self) -> Result<Vec<u8>> {
        let len = self.cursor.unsigned::<N>()?;
        self.budget.text.charge(len.min(self.cursor.remaining()))?;
        self.cursor.bytes(len)
    }

    fn bytes<const N: usize>(&mut self) -> Result<Node> {
        let len = self.cursor.unsigned::<N>()?;
        self.cursor.blob(len).map(Node::Bytes)
    }

    fn line(&mut self) -> Result<Vec<u8>> {
        let line = self.cursor.line()?;
        self.budget.text.charge(line.len() as u64)?;
        Ok(line)
    }

    fn text_line(&mut self) -> Result<String> {
        utf8(self.line()?)
    }

    /// Nothing may reach below the newest mark.
    fn floor(&self) -> usize {
        self.marks.last().copied().unwrap_or(0)
    }

    fn top(&self) -> Result<Id> {
        self.stack[self.floor()..]
            .last()
            .copied()
            .ok_or_else(underflow)
    }

    fn top_mut(&mut self) -> Result<&mut Node> {
        let id = self.top()?;
        Ok(&mut self.nodes[id.0 as usize])
    }

    fn pop(&mut self) -> Result<Id> {
        let id = self.top()?;
        self.stack.pop();
        Ok(id)
    }

    fn pop_str(&mut self) -> Result<String> {
        let id = self.pop()?;
        let Node::Str(text) = &self.nodes[id.0 as usize] else {
            return Err(Error::damaged("a name that is not a string"));
        };
        self.budget.text.charge(text.len() as u64)?;
        Ok(text.clone())
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        match self.stack.len().checked_sub(count) {
            Some(start) if start >= self.floor() => Ok(self.stack.split_off(start)),
            _ => Err(underflow()),
        }
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        let start = self
            .marks
            .pop()
            .ok_or_else(|| Error::damaged("a mark is missing"))?;
        Ok(self.stack.split_off(start))
    }
}

fn underflow() -> Error {
    Error::damaged("the pickle's stack is empty")
}

fn pairs(items: Vec<Id>) -> Result<Vec<(Id, Id)>> {
    match items.as_chunks() {
        (pairs, []) => Ok(pairs.iter().map(|&[key, value]| (key, value)).collect()),
        _ => Err(Error::damaged("a key without a value")),
    }
}

fn utf8(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Error::damaged("a string that is not UTF-8"))
}

fn decimal(text: &str) -> Result<Node> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    // Python's two unpicklers read a leading zero differently.
    let plain = digits.bytes().all(|byte| byte.is_ascii_digit())
        && (digits == "0" || !digits.starts_with('0'));
    if digits.is_empty() || !plain {
        return Err(Error::damaged("a malformed integer"));
    }
    Ok(text.parse().map_or(Node::BigInt, Node::Int))
}

fn twos_complement(bytes: &[u8]) -> Node {
    let is_negative = bytes.last().is_some_and(|byte| byte & 0x80 != 0);
    let mut wide = if is_negative { [0xff; 16] } else { [0; 16] };
    let Some(low) = wide.get_mut(..bytes.len()) else {
        return Node::BigInt;
    };
    low.copy_from_slice(bytes);
    Node::Int(i128::from_le_bytes(wide))
}

/// Python's `raw-unicode-escape`: Latin-1, with `\uXXXX` and `\UXXXXXXXX`.
fn raw_unicode(mut bytes: &[u8]) -> Option<String> {
    let mut text = String::new();
    while let [first, rest @ ..] = bytes {
        bytes = match (first, rest) {
            (b'\\', [kind @ (b'u' | b'U'), rest @ ..]) => {
                let (digits, rest) = rest.split_at_checked(if *kind == b'u' { 4 } else { 8 })?;
                text.push(char::from_u32(
                    u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?,
                )?);
                rest
            }
            (b'\\', [second, rest @ ..]) => {
                text.extend(['\\', char::from(*second)]);
                rest
            }
            _ => {
                text.push(char::from(*first));
                rest
            }
        };
    }
    Some(text)
}

/// Python 3 never writes STRING, so only its form without escapes is taken.
fn quoted(line: &str) -> Option<String> {
    let unquote = |quote: char| line.strip_prefix(quote)?.strip_suffix(quote);
    unquote('\'')
        .or_else(|| unquote('"'))
        .filter(|text| !text.contains('\\'))
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(bytes: &[u8]) -> Result<Graph, Broken> {
        parse(&bytes.to_vec().into(), &Budget::small())
    }

    #[test]
    fn every_protocol_gives_the_same_list() {
        for bytes in [
            &b"(lp0\nI7\naVa\np1\na."[..],
            b"\x80\x02]q\x00(K\x07X\x01\x00\x00\x00aq\x01e.",
            b"\x80\x04\x95\x0b\x00\x00\x00\x00\x00\x00\x00]\x94(K\x07\x8c\x01a\x94e.",
        ] {
            let graph = parsed(bytes).unwrap();
            let &[number, text] = graph.sequence(graph.root).unwrap() else {
                panic!("{graph:?}")
            };
            assert!(matches!(graph[number], Node::Int(7)));
            assert_eq!(graph.str(text), Some("a"));
        }
    }

    #[test]
    fn a_call_is_recorded_even_if_its_result_is_dropped() {
        let graph = parsed(b"cmine\nbuild\n(tR0N.").unwrap();
        assert!(graph.is_none(graph.root));
        let callees: Vec<_> = graph
            .iter()
            .filter_map(|(id, _)| graph.name(graph.call(id)?.callee))
            .collect();
        assert_eq!(callees, [("mine", "build")]);
    }

    #[test]
    fn the_memo_shares_a_node() {
        let graph = parsed(b"]q\x00h\x00a.").unwrap();
        assert_eq!(graph.sequence(graph.root), Some(&[graph.root][..]));
    }

    #[test]
    fn a_broken_stream_keeps_the_names_that_it_had() {
        let broken = parsed(b"cmine\nbuild\n(").unwrap_err();
        assert!(
            broken
                .partial
                .iter()
                .any(|(id, _)| broken.partial.name(id) == Some(("mine", "build")))
        );
    }

    #[test]
    fn malformed_streams_are_damaged() {
        let huge_length = b"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\x7f.";
        for bytes in [
            &b""[..],
            b".",
            b"N.N",
            b"h\x05.",
            b"Nt.",
            b"\x82\x01.",
            b"\xff",
            huge_length,
        ] {
            assert_eq!(
                parsed(bytes).unwrap_err().error.kind(),
                crate::ErrorKind::Damaged,
                "{bytes:?}"
            );
        }
    }
}
