//! A formula: a flat list of nodes, each of which refers only to earlier ones.

use std::sync::Arc;

use indexmap::IndexSet;

use super::{Computed, Fault, Number, Op, Table};
use crate::error::{Error, Result};
use crate::limits::{FORMULA_SIZE, Meter};

/// The position of a node.
pub(crate) type Term = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Progress,
    Constant(Number),
    Apply(Op, Vec<Term>),
    Interp(Term, Arc<Table>),
}

impl Node {
    pub fn operands(&self) -> &[Term] {
        match self {
            Self::Progress | Self::Constant(_) => &[],
            Self::Apply(_, args) => args,
            Self::Interp(x, _) => std::slice::from_ref(x),
        }
    }

    /// The operands that are evaluated whenever this node is.
    pub fn strict_operands(&self) -> &[Term] {
        match self {
            Self::Apply(op, args) if op.is_lazy() => &args[..1],
            _ => self.operands(),
        }
    }

    pub fn renumbered(&self, new: impl Fn(Term) -> Term) -> Self {
        match self {
            Self::Apply(op, args) => Self::Apply(*op, args.iter().copied().map(new).collect()),
            Self::Interp(x, table) => Self::Interp(new(*x), Arc::clone(table)),
            leaf => leaf.clone(),
        }
    }
}

/// The last node is the result. Nodes are distinct and in one canonical order, so equal formulas
/// compare equal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Formula {
    nodes: Vec<Node>,
}

impl Formula {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }
}

/// Makes formulas: shares equal nodes and folds constants.
pub(crate) struct Builder {
    nodes: IndexSet<Node>,
    size: Meter,
}

impl std::ops::Index<Term> for Builder {
    type Output = Node;

    fn index(&self, term: Term) -> &Node {
        &self.nodes[term]
    }
}

impl Builder {
    pub const PROGRESS: Term = 0;

    pub fn new() -> Self {
        Self {
            nodes: IndexSet::from([Node::Progress]),
            size: Meter::new(FORMULA_SIZE),
        }
    }

    pub fn constant(&mut self, number: Number) -> Result<Term> {
        // Every NaN prints alike, so all must be one node.
        self.intern(Node::Constant(if number.real().is_nan() {
            number.with_real(f64::NAN)
        } else {
            number
        }))
    }

    pub fn float(&mut self, value: f64) -> Result<Term> {
        self.constant(Number::Float(value))
    }

    pub fn as_constant(&self, term: Term) -> Option<Number> {
        if let Node::Constant(number) = self[term] {
            Some(number)
        } else {
            None
        }
    }

    pub fn apply(&mut self, op: Op, args: &[Term]) -> Result<Term> {
        if !op.takes(args.len()) {
            return Err(Error::invalid(format!(
                "`{}` does not take {} arguments",
                op.name(),
                args.len()
            )));
        }
        let constants: Option<Vec<_>> = args.iter().map(|&arg| self.as_constant(arg)).collect();
        if let Some(Ok(folded)) = constants.map(|constants| op.apply(&constants)) {
            return self.constant(folded);
        }
        match (op, args) {
            (Op::ToFloat, &[x])
                if matches!(self[x], Node::Progress | Node::Apply(Op::ToFloat, _)) =>
            {
                Ok(x)
            }
            _ => self.intern(Node::Apply(op, args.to_vec())),
        }
    }

    pub fn interp(&mut self, x: Term, table: Arc<Table>) -> Result<Term> {
        match self.as_constant(x) {
            Some(x) => self.constant(Number::Np64(table.at(x.real()))),
            None => self.intern(Node::Interp(x, table)),
        }
    }

    fn intern(&mut self, node: Node) -> Result<Term> {
        let size = 1 + node.operands().len() as u64;
        let (term, is_new) = self.nodes.insert_full(node);
        self.size.charge(if is_new { size } else { 0 })?;
        Ok(term)
    }

    /// The nodes that `root` needs, operands first.
    pub fn finish(&self, root: Term) -> Formula {
        let mut order = IndexSet::new();
        let mut stack = vec![(root, 0)];
        while let Some((term, visited)) = stack.pop() {
            match self[term].operands().get(visited) {
                Some(operand) if order.contains(operand) => stack.push((term, visited + 1)),
                Some(&operand) => stack.extend([(term, visited + 1), (operand, 0)]),
                None => {
                    order.insert(term);
                }
            }
        }
        let position = |term| order.get_index_of(&term).unwrap_or_default();
        Formula {
            nodes: order
                .iter()
                .map(|&term| self[term].renumbered(position))
                .collect(),
        }
    }
}

/// Evaluates only the nodes that the result needs, without recursion.
pub(super) struct Evaluator<'a> {
    nodes: &'a [Node],
    values: Vec<Option<Computed>>,
    /// The nodes that the last run evaluated, operands first.
    pub visited: Vec<Term>,
    stack: Vec<Term>,
}

impl<'a> Evaluator<'a> {
    pub fn new(formula: &'a Formula) -> Self {
        Self {
            nodes: &formula.nodes,
            values: vec![None; formula.nodes.len()],
            visited: Vec::new(),
            stack: Vec::new(),
        }
    }

    pub fn value(&self, term: Term) -> Computed {
        self.values[term].unwrap_or(Err(Fault::Unknown))
    }

    pub fn run(&mut self, progress: f64) -> Computed {
        for term in self.visited.drain(..) {
            self.values[term] = None;
        }
        let root = self.nodes.len() - 1;
        self.stack.push(root);
        while let Some(&term) = self.stack.last() {
            match self.compute(term, progress) {
                Err(needed) => self.stack.push(needed),
                Ok(value) => {
                    self.values[term] = Some(value);
                    self.visited.extend(self.stack.pop());
                }
            }
        }
        self.value(root)
    }

    /// The node's value, or an operand that must be evaluated first.
    fn compute(&self, term: Term, progress: f64) -> Result<Computed, Term> {
        let operand = |term: Term| self.values[term].ok_or(term);
        Ok(match &self.nodes[term] {
            Node::Progress => Ok(Number::Float(progress)),
            Node::Constant(number) => Ok(*number),
            Node::Interp(x, table) => match operand(*x)? {
                Ok(x) => Ok(Number::Np64(table.at(x.real()))),
                Err(fault) => Err(Op::ToFloat.on_fault(fault)),
            },
            Node::Apply(op, args) if op.is_lazy() => match op.chosen(operand(args[0])?, args.len())
            {
                Ok(position) => operand(args[position])?,
                Err(fault) => Err(fault),
            },
            Node::Apply(op, args) => {
                let mut few = [Number::Int(0); 3];
                let mut many = Vec::new();
                let mut worst = None;
                let numbers = few.get_mut(..args.len()).unwrap_or_else(|| {
                    many.resize(args.len(), Number::Int(0));
                    &mut many
                });
                for (number, &arg) in numbers.iter_mut().zip(args) {
                    match operand(arg)? {
                        Ok(value) => *number = value,
                        Err(fault) => worst = worst.max(Some(fault)),
                    }
                }
                let is_numpy = numbers.iter().any(|number| number.is_numpy());
                let worst = worst.map(|fault| {
                    if is_numpy {
                        fault.max(Fault::NpComplex)
                    } else {
                        fault
                    }
                });
                worst.map_or_else(|| op.apply(numbers), |fault| Err(op.on_fault(fault)))
            }
        })
    }
}
