//! The calls with which cloudpickle builds a function or a class.

use crate::pickle::names::{Code, Known};
use crate::pickle::{Graph, Id};

/// The name in `types` that the node looks up, such as `CodeType`.
pub(crate) fn builtin_type(graph: &Graph, id: Id) -> Option<&str> {
    match graph.known_call(id)? {
        (Known::Code(Code::BuiltinType), call) if call.args.len() == 1 => graph.str(call.args[0]),
        _ => None,
    }
}

/// The function or class that a node stands for: cloudpickle's calls that attach state return their
/// first argument.
pub(crate) fn definition(graph: &Graph, id: Id) -> Id {
    attachment(graph, id).map_or(id, |(target, _)| target)
}

/// If the node attaches state to a function or a class: that, and the state.
pub(crate) fn attachment(graph: &Graph, id: Id) -> Option<(Id, Id)> {
    match graph.known_call(id)? {
        (Known::Code(Code::FillFunction | Code::SetFunctionState | Code::SetClassState), call)
            if call.args.len() == 2 =>
        {
            Some((call.args[0], call.args[1]))
        }
        _ => None,
    }
}
