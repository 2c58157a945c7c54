//! SB3's two enums, as they are pickled.

use crate::model::domain::GOAL_STRATEGIES;
use crate::pickle::names::{Code, Known};
use crate::pickle::{Graph, Id};

/// A member of one of SB3's two enums, as the string that SB3 takes in its place.
pub(super) fn enum_member(graph: &Graph, id: Id) -> Option<String> {
    let (known, call) = graph.known_call(id).filter(|(_, call)| call.is_bare())?;
    let (class, text) = match (known, call.args.as_slice()) {
        (Known::Code(Code::GetAttr), &[class, name]) => (
            graph.known(class)?,
            graph
                .str(name)
                .filter(|name| name.len() < 10)?
                .to_lowercase(),
        ),
        (Known::GoalStrategy, &[index]) => (
            known,
            (*GOAL_STRATEGIES.get(graph.size(index)?)?).to_owned(),
        ),
        (Known::TrainFreqUnit, &[unit]) => (
            known,
            graph.str(unit).filter(|unit| unit.len() < 10)?.to_owned(),
        ),
        _ => return None,
    };
    let is_member = class == Known::GoalStrategy && GOAL_STRATEGIES.contains(&text.as_str())
        || class == Known::TrainFreqUnit && matches!(text.as_str(), "step" | "episode");
    if is_member { Some(text) } else { None }
}
