//! The one look at a file's bytes that tells what it holds.

use super::archive;
use crate::error::{ErrorKind, Result};
use crate::formats::magic;
use crate::fs::blob::Blob;
use crate::limits::Budget;
use crate::model::{ClassName, RecordKind};
use crate::pickle;
use crate::pickle::names;
use crate::pickle::names::Known;
use crate::pickle::opcode::{FRAME, GLOBAL, SHORT_BINUNICODE};
use crate::pickle::{Broken, Graph, Node};

const STATISTICS_FIELDS: [&str; 4] = ["observation_space", "ret_rms", "norm_obs", "clip_reward"];
/// These come before the arrays, so even the start of a long pickle has them.
const BUFFER_FIELDS: [&str; 5] = [
    "buffer_size",
    "observation_space",
    "obs_shape",
    "action_dim",
    "pos",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// Any zip but a torch file.
    Zip,
    /// What `torch.save` writes, as a zip or in the older way.
    Torch,
    /// The pickle of statistics or of a replay buffer, by its class or, for a subclass, by its
    /// attributes.
    Object(RecordKind),
    /// Any other pickle.
    Pickle,
    Other,
}

/// A file, and what a look at it has shown.
pub(crate) struct Probe {
    pub blob: Blob,
    pub head: Vec<u8>,
    pub content: Content,
    /// The pickle, if only parsing could tell what it is.
    parsed: Option<Result<Graph, Broken>>,
}

impl Probe {
    pub fn new(blob: Blob) -> Result<Self> {
        let head = blob.head(512)?;
        let mut parsed = None;
        let content = if magic::is_zip(&head) {
            // Reading a damaged zip says what is wrong with it.
            if archive::is_torch_file(&blob).unwrap_or(false) {
                Content::Torch
            } else {
                Content::Zip
            }
        } else if magic::is_pickle(&head) && magic::is_legacy_torch(&head) {
            Content::Torch
        } else if let Some(kind) =
            first_name(&head).and_then(|(module, name)| kind_of_class(&module, &name))
        {
            Content::Object(kind)
        } else {
            let first_look = parsed.insert(pickle::parse(&blob, &Budget::small()));
            content_of_parsed(first_look, magic::is_pickle(&head))
        };
        Ok(Self {
            blob,
            head,
            content,
            parsed,
        })
    }

    /// The file as one pickle. It is parsed again only if it was too large for the first look.
    pub fn parse(self, budget: &Budget) -> Result<Graph, Broken> {
        match self.parsed {
            Some(Err(broken)) if broken.error.kind() == ErrorKind::Limit => {
                pickle::parse(&self.blob, budget)
            }
            Some(parsed) => parsed,
            None => pickle::parse(&self.blob, budget),
        }
    }
}

/// Opcodes in front of an object do not hide it.
fn content_of_parsed(parsed: &Result<Graph, Broken>, has_mark: bool) -> Content {
    let graph = parsed.as_ref().unwrap_or_else(|broken| &broken.partial);
    if !has_mark {
        return if is_unmarked_pickle(graph, parsed.is_ok()) {
            Content::Pickle
        } else {
            Content::Other
        };
    }
    let kind = if parsed.is_ok() {
        kind_of_result(graph)
    } else {
        kind_of_result(graph).or_else(|| kind_of_start(graph))
    };
    kind.map_or(Content::Pickle, Content::Object)
}

/// Protocols 0 and 1 have no mark, so only parsing tells whether unpickling a file would import
/// something.
fn is_unmarked_pickle(graph: &Graph, is_whole: bool) -> bool {
    let mut names = graph.iter().filter_map(|(id, _)| graph.name(id));
    let imports = names.any(|(module, name)| ClassName::new(module, name).is_ok());
    // Any text that starts with `c` and has two lines begins as a pickle.
    imports && (is_whole || graph.iter().any(|(_, node)| matches!(node, Node::Call(_))))
}

/// SB3's own classes show in the first bytes.
fn first_name(head: &[u8]) -> Option<(String, String)> {
    if !magic::is_pickle(head) {
        return None;
    }
    let body = head.get(2..)?;
    let body = if body.first() == Some(&FRAME) {
        body.get(9..)?
    } else {
        body
    };
    let (module, name) = match body {
        [GLOBAL, rest @ ..] => {
            let mut lines = rest.split(|&byte| byte == b'\n');
            (lines.next()?, lines.next()?)
        }
        [SHORT_BINUNICODE, len, rest @ ..] => {
            let (module, rest) = rest.split_at_checked(usize::from(*len))?;
            let [_memoize, SHORT_BINUNICODE, len, rest @ ..] = rest else {
                return None;
            };
            (module, rest.get(..usize::from(*len))?)
        }
        _ => return None,
    };
    Some((
        String::from_utf8(module.to_vec()).ok()?,
        String::from_utf8(name.to_vec()).ok()?,
    ))
}

fn kind_of_class(module: &str, name: &str) -> Option<RecordKind> {
    match names::lookup(module, name) {
        Some(Known::Record(kind @ (RecordKind::VecNormalize | RecordKind::ReplayBuffer))) => {
            Some(kind)
        }
        _ => None,
    }
}

fn kind_of_result(graph: &Graph) -> Option<RecordKind> {
    let call = graph.call(graph.root)?;
    let (module, name) = graph.name(call.callee)?;
    let has = |field: &str| {
        call.state
            .and_then(|state| graph.field(state, field))
            .is_some()
    };
    kind_of_class(module, name).or_else(|| kind_of_subclass(module, name, has))
}

/// For a pickle that is cut off, or longer than a first look takes.
fn kind_of_start(graph: &Graph) -> Option<RecordKind> {
    let (module, name) = graph.iter().find_map(|(id, _)| graph.name(id))?;
    let has = |field: &str| {
        graph
            .iter()
            .any(|(_, node)| matches!(node, Node::Str(text) if text == field))
    };
    kind_of_subclass(module, name, has)
}

fn kind_of_subclass(module: &str, name: &str, has: impl Fn(&str) -> bool) -> Option<RecordKind> {
    if names::lookup(module, name).is_some() || is_of_tensorflow(module) {
        None
    } else if STATISTICS_FIELDS.into_iter().all(&has) {
        Some(RecordKind::VecNormalize)
    } else if BUFFER_FIELDS.into_iter().all(&has) {
        Some(RecordKind::ReplayBuffer)
    } else {
        None
    }
}

/// SB3's forerunner has classes of the same names, with the same attributes.
pub(crate) fn is_of_tensorflow(module: &str) -> bool {
    module.starts_with("stable_baselines.")
}
