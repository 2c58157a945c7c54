//! Runs a function once for each path that some progress can take, and joins the results into one
//! formula.
//!
//! There is only one input, so each path owns a region of it and there are about as many paths as
//! breaks. A loop over thirty milestones has 31, where splitting blindly would give a billion.

use std::collections::{HashMap, HashSet};

use super::span;
use super::span::{Region, Span, Spans};
use super::stop::{Flow, Stop};
use crate::limits::{BYTECODE_PATHS, Meter};
use crate::schedule::{Builder, Node, Op, Term};

struct Decision {
    condition: Term,
    taken: bool,
    branch: Branch,
    /// The condition has no value for some progress, so the formula must evaluate it even if it
    /// never branches.
    has_gap: bool,
}

enum Branch {
    Forced,
    /// On the true side, with the false side's region still to do.
    First(Region),
    /// On the false side, with the true side's result.
    Second(Term),
}

pub(super) struct Paths {
    pub builder: Builder,
    pub work: Meter,
    region: Region,
    /// The current path. A run replays these, and then makes new ones.
    decisions: Vec<Decision>,
    replayed: usize,
    decided: HashMap<Term, bool>,
    /// Every term that this run computed, used or not.
    computed: Vec<Term>,
    pub finished: usize,
}

impl Paths {
    pub fn new(domain: f64, work: Meter) -> Self {
        let builder = Builder::new();
        let region = vec![(-domain, domain)];
        Self {
            builder,
            work,
            region,
            decisions: Vec::new(),
            replayed: 0,
            decided: HashMap::new(),
            computed: Vec::new(),
            finished: 0,
        }
    }

    pub fn has_branched(&self) -> bool {
        self.finished > 0
            || self
                .decisions
                .iter()
                .any(|decision| !matches!(decision.branch, Branch::Forced))
    }

    /// While it replays, the region is still that of the path's end, and says nothing of the
    /// earlier steps.
    pub fn is_replaying(&self) -> bool {
        self.replayed < self.decisions.len()
    }

    pub fn record(&mut self, term: Term) {
        self.computed.push(term);
    }

    pub fn span(&self, term: Term) -> Flow<Span> {
        Ok(Spans::new(&self.builder, &self.region).of(term, &self.work)?)
    }

    /// The truth of `condition` on this path.
    pub fn decide(&mut self, mut condition: Term) -> Flow<bool> {
        let mut negated = false;
        while let Node::Apply(op @ (Op::Not | Op::ToBool), args) = &self.builder[condition] {
            self.work.charge(1)?;
            condition = args[0];
            negated ^= *op == Op::Not;
        }
        if let Some(taken) = self.decided.get(&condition) {
            return Ok(taken ^ negated);
        }
        if !self.is_replaying() {
            let split = span::split(&self.builder, condition, &self.region, &self.work)?;
            let (taken, region, branch) = match (split.holds.is_empty(), split.fails.is_empty()) {
                (true, true) => return Err(Stop::NoValue(self.truth_of(condition)?)),
                (true, false) => (false, split.fails, Branch::Forced),
                (false, true) => (true, split.holds, Branch::Forced),
                (false, false) => (true, split.holds, Branch::First(split.fails)),
            };
            self.region = region;
            self.decisions.push(Decision {
                condition,
                taken,
                branch,
                has_gap: split.has_gap,
            });
        }
        let taken = self.decisions[self.replayed].taken;
        self.replayed += 1;
        self.decided.insert(condition, taken);
        Ok(taken ^ negated)
    }

    /// A complex number has a truth, so a formula must not take it for a gap.
    fn truth_of(&mut self, condition: Term) -> Flow<Term> {
        let is_comparison =
            matches!(self.builder[condition], Node::Apply(op, _) if op.is_comparison());
        Ok(if is_comparison {
            condition
        } else {
            self.builder.apply(Op::ToBool, &[condition])?
        })
    }

    /// Ends this path with `result`. Returns the whole formula once no path is left.
    pub fn finish(&mut self, result: Option<Term>) -> Flow<Option<Term>> {
        self.finished += 1;
        BYTECODE_PATHS.check(self.finished)?;
        let mut term = match result {
            Some(result) => self.after_unused_work(result)?,
            None => self.builder.apply(Op::Undefined, &[])?,
        };
        self.replayed = 0;
        self.decided.clear();
        self.computed.clear();
        while let Some(decision) = self.decisions.pop() {
            term = match decision.branch {
                Branch::First(region) => {
                    self.region = region;
                    self.decisions.push(Decision {
                        taken: false,
                        branch: Branch::Second(term),
                        ..decision
                    });
                    return Ok(None);
                }
                Branch::Second(then) => self.select(decision.condition, then, term)?,
                Branch::Forced if decision.has_gap => {
                    let truth = self.truth_of(decision.condition)?;
                    self.builder.apply(Op::After, &[truth, term])?
                }
                Branch::Forced => term,
            };
        }
        Ok(Some(term))
    }

    /// Python raises even in a computation whose result is never used, so the formula must keep any
    /// that can.
    fn after_unused_work(&mut self, mut result: Term) -> Flow<Term> {
        let kept = self
            .decisions
            .iter()
            .filter(|decision| decision.has_gap || !matches!(decision.branch, Branch::Forced));
        let mut pending: Vec<_> = kept
            .map(|decision| decision.condition)
            .chain([result])
            .collect();
        let mut covered = HashSet::new();
        let mut risky = Vec::new();
        let mut spans = Spans::new(&self.builder, &self.region);
        for &term in self.computed.iter().rev() {
            while let Some(used) = pending.pop() {
                self.work.charge(1)?;
                if covered.insert(used) {
                    pending.extend(self.builder[used].strict_operands());
                }
            }
            let never_raises = matches!(
                self.builder[term],
                Node::Apply(
                    Op::Not | Op::ToBool | Op::Add | Op::Sub | Op::Mul | Op::Sum,
                    _
                )
            );
            if !covered.contains(&term)
                && !never_raises
                && !matches!(spans.of(term, &self.work)?, Span::Between(..))
            {
                risky.push(term);
                pending.push(term);
            }
        }
        for term in risky {
            result = self.builder.apply(Op::After, &[term, result])?;
        }
        Ok(result)
    }

    /// `then if condition else otherwise`, with the `and` or `or` put back that the compiler took
    /// apart.
    fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Flow<Term> {
        let (op, inner, then, otherwise) = match (self.branches(then), self.branches(otherwise)) {
            (Some([inner, a, b]), _) if b == otherwise => (Op::And, inner, a, b),
            (_, Some([inner, a, b])) if a == then => (Op::Or, inner, a, b),
            _ if then == otherwise && self.is_total(condition) => return Ok(then),
            _ if then == condition => {
                return Ok(self.builder.apply(Op::Or, &[condition, otherwise])?);
            }
            _ => return Ok(self.builder.apply(Op::If, &[condition, then, otherwise])?),
        };
        let joined = self.builder.apply(op, &[condition, inner])?;
        Ok(self.builder.apply(Op::If, &[joined, then, otherwise])?)
    }

    /// The condition and the two sides of an `if`.
    fn branches(&self, term: Term) -> Option<[Term; 3]> {
        if let Node::Apply(Op::If, args) = &self.builder[term] {
            Some([args[0], args[1], args[2]])
        } else {
            None
        }
    }

    /// Whether `term` has a value at every progress.
    fn is_total(&self, term: Term) -> bool {
        let everywhere = vec![(-crate::schedule::DOMAIN, crate::schedule::DOMAIN)];
        matches!(
            Spans::new(&self.builder, &everywhere).of(term, &self.work),
            Ok(Span::Between(..))
        )
    }
}
