//! The object graph that a pickle describes. It is flat, so cycles and depth cost nothing.

use super::names::{Known, lookup};
use crate::fs::blob::Blob;

/// The position of a node in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(pub u32);

#[derive(Debug)]
pub(crate) enum Node {
    None,
    Bool(bool),
    Int(i128),
    /// An integer beyond 128 bits, as random generators hold. Its value is never needed.
    BigInt,
    Float(f64),
    Str(String),
    Bytes(Blob),
    ByteArray(Blob),
    List(Vec<Id>),
    Tuple(Vec<Id>),
    Set(Vec<Id>),
    FrozenSet(Vec<Id>),
    Dict(Vec<(Id, Id)>),
    /// A module and a name in it, which Python would import, and what that is if we know it.
    Name(Box<(String, String, Option<Known>)>),
    Call(Box<Call>),
    Persistent(Id),
}

impl Node {
    pub(super) fn name(module: String, name: String) -> Self {
        let known = lookup(&module, &name);
        Self::Name(Box::new((module, name, known)))
    }
}

/// A call that Python would make, and all that the pickle then does to its result.
#[derive(Debug)]
pub(crate) struct Call {
    pub callee: Id,
    pub args: Vec<Id>,
    /// `callee.__new__(callee, ...)` rather than `callee(...)`.
    pub is_new: bool,
    pub keywords: Option<Id>,
    pub state: Option<Id>,
    pub items: Vec<Id>,
    pub entries: Vec<(Id, Id)>,
}

impl Call {
    /// Whether the call is all there is: no keywords, state, items or entries.
    pub fn is_bare(&self) -> bool {
        self.state.is_none() && self.has_only_state()
    }

    pub fn has_only_state(&self) -> bool {
        self.keywords.is_none() && self.items.is_empty() && self.entries.is_empty()
    }
}

/// Every node that the pickle made, reachable from the root or not.
#[derive(Debug)]
pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub root: Id,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Takes in the nodes of another pickle, and returns its root.
    pub fn append(&mut self, other: Self) -> Id {
        let offset = self.nodes.len() as u32;
        let shift = |id: &mut Id| id.0 += offset;
        let both = |(key, value): &mut (Id, Id)| [key, value].into_iter().for_each(shift);
        for mut node in other.nodes {
            match &mut node {
                Node::List(items)
                | Node::Tuple(items)
                | Node::Set(items)
                | Node::FrozenSet(items) => items.iter_mut().for_each(shift),
                Node::Dict(entries) => entries.iter_mut().for_each(both),
                Node::Persistent(inner) => shift(inner),
                Node::Call(call) => {
                    let Call {
                        callee,
                        args,
                        keywords,
                        state,
                        items,
                        entries,
                        ..
                    } = &mut **call;
                    [callee]
                        .into_iter()
                        .chain(args)
                        .chain(keywords)
                        .chain(state)
                        .chain(items)
                        .for_each(shift);
                    entries.iter_mut().for_each(both);
                }
                _ => {}
            }
            self.nodes.push(node);
        }
        Id(other.root.0 + offset)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Node)> {
        (0..).map(Id).zip(&self.nodes)
    }

    pub fn is_none(&self, id: Id) -> bool {
        matches!(self[id], Node::None)
    }

    pub fn str(&self, id: Id) -> Option<&str> {
        if let Node::Str(text) = &self[id] {
            Some(text)
        } else {
            None
        }
    }

    pub fn int(&self, id: Id) -> Option<i128> {
        if let Node::Int(value) = self[id] {
            Some(value)
        } else {
            None
        }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        self.int(id)?.try_into().ok()
    }

    pub fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        self.sequence(id)?
            .iter()
            .map(|&item| self.size(item))
            .collect()
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Node::List(items) | Node::Tuple(items) = &self[id] {
            Some(items)
        } else {
            None
        }
    }

    pub fn dict(&self, id: Id) -> Option<&[(Id, Id)]> {
        if let Node::Dict(entries) = &self[id] {
            Some(entries)
        } else {
            None
        }
    }

    /// The value under a string key. As in Python, the last of repeated keys wins.
    pub fn field(&self, dict: Id, key: &str) -> Option<Id> {
        self.dict(dict)?
            .iter()
            .rev()
            .find(|(name, _)| self.str(*name) == Some(key))
            .map(|(_, value)| *value)
    }

    pub fn call(&self, id: Id) -> Option<&Call> {
        if let Node::Call(call) = &self[id] {
            Some(call)
        } else {
            None
        }
    }

    pub fn name(&self, id: Id) -> Option<(&str, &str)> {
        if let Node::Name(name) = &self[id] {
            Some((&name.0, &name.1))
        } else {
            None
        }
    }

    pub fn push_children(&self, id: Id, out: &mut Vec<Id>) {
        let flat = |entries: &[(Id, Id)], out: &mut Vec<Id>| {
            out.extend(entries.iter().flat_map(|&(a, b)| [a, b]))
        };
        match &self[id] {
            Node::List(items) | Node::Tuple(items) | Node::Set(items) | Node::FrozenSet(items) => {
                out.extend(items)
            }
            Node::Dict(entries) => flat(entries, out),
            Node::Persistent(inner) => out.push(*inner),
            Node::Call(call) => {
                out.push(call.callee);
                out.extend(
                    call.args
                        .iter()
                        .chain(&call.keywords)
                        .chain(&call.state)
                        .chain(&call.items),
                );
                flat(&call.entries, out);
            }
            _ => {}
        }
    }
}
