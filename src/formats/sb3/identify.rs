//! Tells whether a pickle holds statistics or a replay buffer, by its class or, for a subclass, by its attributes.

use crate::base::blob::Blob;
use crate::base::limits::Budget;
use crate::base::{Result, magic};
use crate::model::{ClassName, RecordKind};
use crate::python::names::{self, Known};
use crate::python::pickle::{self, Cursor, Graph, Node};

const STATISTICS_FIELDS: [&str; 4] = ["observation_space", "ret_rms", "norm_obs", "clip_reward"];
/// These come before the arrays, so even the start of a long pickle has them.
const BUFFER_FIELDS: [&str; 5] = ["buffer_size", "observation_space", "obs_shape", "action_dim", "pos"];

/// Which of the two a pickle holds, if either. Opcodes in front of the object do not hide it.
pub(crate) fn standalone_kind(blob: &Blob) -> Result<Option<RecordKind>> {
    let head = blob.head(512)?;
    if !magic::is_pickle(&head) {
        return Ok(None);
    }
    // SB3's own classes show in the first bytes, so their files are parsed only once.
    if let Some(kind) = first_name(&head).and_then(|(module, name)| kind_of_class(&module, &name)) {
        return Ok(Some(kind));
    }
    Ok(match pickle::parse_next(&mut Cursor::new(blob), &Budget::small()) {
        Ok(graph) => kind_of_result(&graph),
        Err(broken) => kind_of_start(&broken.partial),
    })
}

/// Protocols 0 and 1 have no mark, so only parsing tells whether unpickling a file would import something.
pub(crate) fn is_unmarked_pickle(blob: &Blob) -> bool {
    let (graph, is_whole) = match pickle::parse_next(&mut Cursor::new(blob), &Budget::small()) {
        Ok(graph) => (graph, true),
        Err(broken) => (broken.partial, false),
    };
    let imports = graph.iter().filter_map(|(id, _)| graph.name(id)).any(|(module, name)| ClassName::new(module, name).is_ok());
    // Any text that starts with `c` and has two lines begins as a pickle.
    imports && (is_whole || graph.iter().any(|(_, node)| matches!(node, Node::Call(_))))
}

fn first_name(head: &[u8]) -> Option<(String, String)> {
    const FRAME: u8 = 0x95;
    const GLOBAL: u8 = b'c';
    const SHORT_BINUNICODE: u8 = 0x8c;
    let body = head.get(2..)?;
    let body = if body.first() == Some(&FRAME) { body.get(9..)? } else { body };
    let (module, name) = match body {
        [GLOBAL, rest @ ..] => {
            let mut lines = rest.split(|&byte| byte == b'\n');
            (lines.next()?, lines.next()?)
        }
        [SHORT_BINUNICODE, len, rest @ ..] => {
            let (module, rest) = rest.split_at_checked(usize::from(*len))?;
            let [_memoize, SHORT_BINUNICODE, len, rest @ ..] = rest else { return None };
            (module, rest.get(..usize::from(*len))?)
        }
        _ => return None,
    };
    Some((String::from_utf8(module.to_vec()).ok()?, String::from_utf8(name.to_vec()).ok()?))
}

fn kind_of_class(module: &str, name: &str) -> Option<RecordKind> {
    match names::lookup(module, name) {
        Some(Known::Record(kind @ (RecordKind::VecNormalize | RecordKind::ReplayBuffer))) => Some(kind),
        _ => None,
    }
}

fn kind_of_result(graph: &Graph) -> Option<RecordKind> {
    let call = graph.call(graph.root)?;
    let (module, name) = graph.name(call.callee)?;
    let has = |field: &str| call.state.and_then(|state| graph.field(state, field)).is_some();
    kind_of_class(module, name).or_else(|| kind_of_subclass(module, name, has))
}

/// For a pickle that is cut off, or longer than a first look takes.
fn kind_of_start(graph: &Graph) -> Option<RecordKind> {
    let (module, name) = graph.iter().find_map(|(id, _)| graph.name(id))?;
    let has = |field: &str| graph.iter().any(|(_, node)| matches!(node, Node::Str(text) if text == field));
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
pub(super) fn is_of_tensorflow(module: &str) -> bool {
    module.starts_with("stable_baselines.")
}
