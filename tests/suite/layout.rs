//! The source imports one way: each folder from those before it, and the files of a folder never in
//! a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::support::repository;

/// As in `docs/architecture.md`.
const LAYERS: [&str; 12] = [
    "base", "schedule", "model", "graph", "lint", "python", "formats", "edit", "policy", "train",
    "api", "cli",
];

/// A module or an item, from the crate's root.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Source {
    /// Every path that each module names.
    imports: BTreeMap<ModulePath, Vec<ModulePath>>,
    /// Where each item that a `pub use` passes on comes from.
    origins: BTreeMap<ModulePath, ModulePath>,
}

impl Source {
    fn read() -> Self {
        let root = repository("src");
        let mut source = Self::default();
        for entry in walkdir::WalkDir::new(&root).min_depth(2) {
            let path = entry.unwrap().into_path();
            if path.extension().is_none_or(|suffix| suffix != "rs") {
                continue;
            }
            let relative = path.strip_prefix(&root).unwrap().with_extension("");
            let mut module: ModulePath = relative
                .iter()
                .map(|part| part.to_str().unwrap().to_owned())
                .collect();
            module.pop_if(|name| name == "mod");
            source.add(module, &fs::read_to_string(path).unwrap());
        }
        source
    }

    fn add(&mut self, module: ModulePath, text: &str) {
        let before_tests = text.split("#[cfg(test)]\nmod ").next().unwrap();
        let lines: Vec<_> = before_tests
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        let mut imports = Vec::new();
        for statement in lines.join("\n").split(';') {
            let passed_on = statement
                .lines()
                .find(|line| line.starts_with("pub") && line.contains(" use "));
            let Some(line) = passed_on else {
                imports.extend(paths_in(statement, &module));
                continue;
            };
            let tree = statement[statement.find(line).unwrap()..]
                .split_once(" use ")
                .unwrap()
                .1;
            for origin in paths_in(
                &format!("self::{}", tree.trim_start_matches("self::")),
                &module,
            ) {
                let alias = [&module[..], &origin[origin.len() - 1..]].concat();
                self.origins.insert(alias, origin);
            }
        }
        self.imports.insert(module, imports);
    }

    /// The module that defines what `path` names.
    fn home_of(&self, path: &[String]) -> ModulePath {
        let len = (0..=path.len())
            .rev()
            .find(|&len| len == 0 || self.imports.contains_key(&path[..len]))
            .unwrap();
        match path.get(..=len).and_then(|item| self.origins.get(item)) {
            Some(origin) if !path.starts_with(origin) => self.home_of(origin),
            _ => path[..len].to_vec(),
        }
    }

    /// Between the files and folders that lie side by side. A folder's `mod.rs` goes by the
    /// folder's name and `mod`.
    fn edges(&self) -> BTreeSet<(String, String)> {
        let mut edges = BTreeSet::new();
        for (module, imports) in &self.imports {
            for target in imports
                .iter()
                .map(|path| self.home_of(path))
                .filter(|target| target != module)
            {
                let shared = module
                    .iter()
                    .zip(&target)
                    .take_while(|(a, b)| a == b)
                    .count();
                edges.insert((sibling(module, shared), sibling(&target, shared)));
            }
        }
        edges
    }
}

fn sibling(module: &[String], depth: usize) -> String {
    match module.get(..=depth) {
        Some(path) => path.join("/"),
        None => format!("{}/mod", module.join("/")),
    }
}

/// The paths that start with `crate`, `super` or `self`, with one level of braces expanded.
fn paths_in(code: &str, module: &[String]) -> Vec<ModulePath> {
    let mut paths = Vec::new();
    for (start, base) in [
        ("crate::", &[][..]),
        ("super::", &module[..module.len() - 1]),
        ("self::", module),
    ] {
        for (position, _) in code
            .match_indices(start)
            .filter(|(position, _)| !code[..*position].ends_with("(in "))
        {
            let rest = &code[position + start.len()..];
            let end = rest
                .find(|character: char| !character.is_alphanumeric() && !"_:".contains(character))
                .unwrap_or(rest.len());
            let stem = rest[..end]
                .split("::")
                .filter(|part| !part.is_empty())
                .map(str::to_owned);
            let path: ModulePath = base.iter().cloned().chain(stem).collect();
            let Some((leaves, _)) = rest[end..]
                .strip_prefix('{')
                .and_then(|list| list.split_once('}'))
            else {
                paths.push(path);
                continue;
            };
            for leaf in leaves
                .split(',')
                .filter_map(|leaf| leaf.split_whitespace().next())
            {
                paths.push([&path[..], &[leaf.to_owned()]].concat());
            }
        }
    }
    paths
}

#[test]
fn a_folder_imports_only_from_those_before_it() {
    let edges = Source::read().edges();
    assert!(
        edges.contains(&("api".to_owned(), "formats".to_owned())),
        "the imports were not found"
    );
    let rank = |folder: &str| LAYERS.iter().position(|layer| *layer == folder);
    let between_layers = edges
        .iter()
        .filter(|(from, _)| !from.contains('/') && from != "bin");
    let wrong: Vec<_> = between_layers
        .filter(|(from, to)| rank(to).is_none() || rank(to) > rank(from))
        .collect();
    assert!(
        wrong.is_empty(),
        "these import from a later folder, or through lib.rs: {wrong:?}"
    );
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut edges = Source::read().edges();
    // An edge is on no circle if nothing leads to its start, or nothing leads on from its end.
    loop {
        let starts: BTreeSet<_> = edges.iter().map(|(from, _)| from.clone()).collect();
        let ends: BTreeSet<_> = edges.iter().map(|(_, to)| to.clone()).collect();
        let count = edges.len();
        edges.retain(|(from, to)| ends.contains(from) && starts.contains(to));
        if edges.len() == count {
            break;
        }
    }
    assert!(edges.is_empty(), "these imports lie on circles: {edges:?}");
}
