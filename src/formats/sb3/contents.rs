//! The names and calls that an audit finds, and the words for them.

use std::collections::BTreeSet;

use crate::base::text::{listed, shortened};
use crate::lint::Rule;
use crate::model::is_dangerous;
use crate::python::pickle::{Graph, Id};

/// What a part of a pickle would make Python import or run.
#[derive(Default)]
pub(super) struct Contents {
    pub code: Vec<Id>,
    pub dangerous: BTreeSet<String>,
    /// What the pickle calls to make an object that is not data.
    pub called: BTreeSet<String>,
    /// Unknown names that it only imports.
    pub named: BTreeSet<String>,
    /// Known names that have a use only beside bytecode.
    pub machinery: BTreeSet<String>,
    /// Calls that no real file makes.
    pub odd: BTreeSet<String>,
}

impl Contents {
    /// Whether loading would do more than build values and import names.
    pub fn acts_on_load(&self) -> bool {
        !(self.dangerous.is_empty() && self.called.is_empty() && self.odd.is_empty())
    }

    /// The rule and the message for each kind of name or call in it.
    pub fn causes(&self) -> Vec<(Rule, String)> {
        let machinery = self.machinery.iter().filter(|_| self.code.is_empty());
        let list = |names: &mut dyn Iterator<Item = &String>| {
            Some(listed(&names.collect::<Vec<_>>())).filter(|list| !list.is_empty())
        };
        [
            (
                Rule::DangerousName,
                "names",
                list(&mut self.dangerous.iter()),
                ", which can reach the system",
            ),
            (
                Rule::UnknownName,
                "holds an object made by",
                list(&mut self.called.iter()),
                ", which loading would run",
            ),
            (
                Rule::UnknownName,
                "names",
                list(&mut self.named.difference(&self.called).chain(machinery)),
                ", which loading would import",
            ),
            (
                Rule::HiddenCall,
                "calls",
                list(&mut self.odd.iter()),
                " in a way that no real checkpoint does",
            ),
        ]
        .into_iter()
        .filter_map(|(rule, verb, names, rest)| Some((rule, format!("{verb} {}{rest}", names?))))
        .collect()
    }
}

/// For a stream that broke off, in which nothing else can be judged.
pub(super) fn unknown_names(graph: &Graph) -> Contents {
    let mut contents = Contents::default();
    for (module, name) in graph
        .iter()
        .filter_map(|(id, _)| graph.name(id).filter(|_| graph.known(id).is_none()))
    {
        (if is_dangerous(module, name) {
            &mut contents.dangerous
        } else {
            &mut contents.named
        })
        .insert(dotted(module, name));
    }
    contents
}

pub(super) fn dotted(module: &str, name: &str) -> String {
    shortened(
        &format!("{}.{}", shortened(module, 100), shortened(name, 100)),
        120,
    )
}
