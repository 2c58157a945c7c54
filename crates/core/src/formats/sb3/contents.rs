//! The names and calls that an audit finds, and the words for them.

use std::collections::BTreeSet;

use crate::lint::Rule;
use crate::model::is_dangerous;
use crate::pickle::{Graph, Id};
use crate::text::{listed, shortened};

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
        let mut causes = Vec::new();
        if !self.dangerous.is_empty() {
            let names = list(&self.dangerous);
            let message = format!("names {names}, which can reach the system");
            causes.push((Rule::DangerousName, message));
        }
        if !self.called.is_empty() {
            let names = list(&self.called);
            let message = format!("holds an object made by {names}, which loading would run");
            causes.push((Rule::UnknownName, message));
        }
        let mut imported: Vec<_> = self.named.difference(&self.called).collect();
        if self.code.is_empty() {
            imported.extend(&self.machinery);
        }
        if !imported.is_empty() {
            let names = listed(&imported);
            let message = format!("names {names}, which loading would import");
            causes.push((Rule::UnknownName, message));
        }
        if !self.odd.is_empty() {
            let names = list(&self.odd);
            let message = format!("calls {names} in a way that no real checkpoint does");
            causes.push((Rule::HiddenCall, message));
        }
        causes
    }
}

/// For a stream that broke off, in which nothing else can be checked.
pub(super) fn unknown_names(graph: &Graph) -> Contents {
    let mut contents = Contents::default();
    for (id, _) in graph.iter() {
        let Some((module, name)) = graph.name(id) else {
            continue;
        };
        if graph.known(id).is_some() {
            continue;
        }
        if is_dangerous(module, name) {
            contents.dangerous.insert(dotted(module, name));
        } else {
            contents.named.insert(dotted(module, name));
        }
    }
    contents
}

pub(super) fn dotted(module: &str, name: &str) -> String {
    shortened(
        &format!("{}.{}", shortened(module, 100), shortened(name, 100)),
        120,
    )
}

fn list(names: &BTreeSet<String>) -> String {
    listed(&Vec::from_iter(names))
}
