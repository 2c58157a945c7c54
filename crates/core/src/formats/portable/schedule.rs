//! A schedule's record in the manifest.

use std::sync::Arc;

use super::item::{Item, NodeRecord, ScheduleRecord};
use crate::error::{Error, Result};
use crate::model::Value;
use crate::schedule::{Builder, Node, Number, Op, Record, Schedule, Table};
use crate::text::shortened;

impl From<&Node> for NodeRecord {
    fn from(node: &Node) -> Self {
        let plain = |op: &str| Self {
            op: op.to_owned(),
            args: node.operands().to_vec(),
            value: None,
            cast: None,
            knots: Vec::new(),
            values: Vec::new(),
        };
        match node {
            Node::Progress => plain("p"),
            Node::Apply(op, _) => plain(&op.name()),
            Node::Interp(_, table) => Self {
                knots: table.knots().to_vec(),
                values: table.values().to_vec(),
                ..plain("interp")
            },
            Node::Constant(number) => {
                let (cast, value) = match number.as_cast() {
                    (cast, Number::Bool(value)) => (cast, Item::Bool(value)),
                    (cast, Number::Int(value)) => (cast, value.into()),
                    (cast, value) => (cast, value.real().into()),
                };
                Self {
                    value: Some(value),
                    cast: cast.map(Op::name),
                    ..plain("const")
                }
            }
        }
    }
}

impl From<&Schedule> for ScheduleRecord {
    fn from(schedule: &Schedule) -> Self {
        match &schedule.0 {
            Record::Constant(value) => Self::Constant { value: *value },
            Record::Linear { start, end } => Self::Linear {
                start: *start,
                end: *end,
            },
            Record::Table(table) => Self::Table {
                knots: table.knots().to_vec(),
                values: table.values().to_vec(),
            },
            Record::Formula(formula) => Self::Formula {
                nodes: formula.nodes().iter().map(NodeRecord::from).collect(),
            },
        }
    }
}

impl TryFrom<ScheduleRecord> for Schedule {
    type Error = Error;

    fn try_from(record: ScheduleRecord) -> Result<Self> {
        match record {
            ScheduleRecord::Constant { value } => Ok(Self::constant(value)),
            ScheduleRecord::Linear { start, end } => Ok(Self::linear(start, end)),
            ScheduleRecord::Table { knots, values } => Self::table(knots, values),
            ScheduleRecord::Formula { nodes } => formula(nodes),
        }
    }
}

fn formula(nodes: Vec<NodeRecord>) -> Result<Schedule> {
    let operation = |name: &str| {
        Op::named(name)
            .ok_or_else(|| Error::damaged(format!("`{}` is not an operation", shortened(name, 30))))
    };
    let mut builder = Builder::new();
    let mut terms = Vec::new();
    for NodeRecord {
        op,
        args,
        value,
        cast,
        knots,
        values,
    } in nodes
    {
        let args: Option<Vec<_>> = args.iter().map(|&arg| terms.get(arg).copied()).collect();
        let args =
            args.ok_or_else(|| Error::damaged("a node refers to itself or to a later one"))?;
        terms.push(
            match (
                op.as_str(),
                args.as_slice(),
                value,
                cast,
                knots.len() + values.len(),
            ) {
                ("p", [], None, None, 0) => Builder::PROGRESS,
                ("interp", &[x], None, None, _) => {
                    builder.interp(x, Arc::new(Table::new(knots, values)?))?
                }
                ("const", [], Some(value), cast, 0) => {
                    let plain = builder.constant(match value.scalar()? {
                        Value::Bool(value) => Number::Bool(value),
                        Value::Int(value) => Number::Int(value),
                        _ => Number::Float(value.number()?),
                    })?;
                    cast.map_or(Ok(plain), |cast| builder.apply(operation(&cast)?, &[plain]))?
                }
                (name, args, None, None, 0) => builder.apply(operation(name)?, args)?,
                _ => {
                    return Err(Error::damaged(
                        "a node has a field that its operation does not take",
                    ));
                }
            },
        );
    }
    Ok(Schedule::from_term(
        &builder,
        *terms
            .last()
            .ok_or_else(|| Error::damaged("a formula has no nodes"))?,
    ))
}

/// As its record in `manifest.json`.
impl serde::Serialize for Schedule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ScheduleRecord::from(self).serialize(serializer)
    }
}
