//! The graph of SB3's `predict`, from the raw observation to the action. ONNX and C are both written from it.

use ckpt_nn::slots::Slots;
use ckpt_nn::{Activation, Binary, DType, Graph, NodeId, Reduction, Shape};

use super::plan::{ExtraOutput, Plan, single};
use crate::environment::Feed;
use crate::error::{Error, Result};
use crate::lowering::blueprint::Head;
use crate::lowering::{Emitter, Mode, Scaling};
use crate::model::Space;

/// A graph whose inputs are still being added.
pub(super) struct Builder<'a> {
    plan: &'a Plan<'a>,
    emitter: Emitter<'a>,
    mask: Option<NodeId>,
    /// The history that is given, and the pieces of the next one so far.
    history: Option<NodeId>,
    next_history: Vec<NodeId>,
}

/// Each node has a batch.
pub(super) struct Prediction {
    pub graph: Graph,
    /// The logits, Q-values or means, with the mask applied.
    pub scores: NodeId,
    /// It has the shape of the action space.
    pub action: NodeId,
    pub extras: Vec<(ExtraOutput, NodeId)>,
    pub next_memory: Option<NodeId>,
    pub next_history: Option<NodeId>,
    /// These are true unless the network gives NaN or the mask allows nothing.
    pub requirements: Vec<NodeId>,
}

impl<'a> Builder<'a> {
    pub fn new(plan: &'a Plan<'a>, no_slots: &'a Slots) -> Self {
        let emitter = Emitter::new(plan.checkpoint, &plan.blueprint, no_slots, Mode::Evaluation);
        Self {
            plan,
            emitter,
            mask: None,
            history: None,
            next_history: Vec::new(),
        }
    }

    pub fn graph(&mut self) -> &mut Graph {
        &mut self.emitter.graph
    }

    pub fn input(&mut self, sizes: &[usize]) -> Result<NodeId> {
        Ok(self.graph().input(Shape::batch_of(sizes)?)?)
    }

    /// Gives the history of [`Plan::history_len`], before any part of the observation.
    pub fn set_history(&mut self, history: NodeId) -> Result<()> {
        let graph = self.graph();
        let steps = graph.slice(history, 1, 0..1)?;
        self.next_history = vec![graph.offset(steps, 1.0)?];
        self.history = Some(history);
        Ok(())
    }

    /// Adds the input for the part of the observation at `offset`. With `centres`, it also returns the
    /// mean that the caller subtracts in float64.
    pub fn observation(
        &mut self,
        offset: usize,
        sizes: &[usize],
        centres: bool,
    ) -> Result<(NodeId, Option<Vec<f64>>)> {
        let plan = self.plan;
        if plan.handles_frames() && plan.needs_double() {
            return Err(Error::unsupported(
                "a feature varies too little for float32, in which an export holds frames; use Policy",
            ));
        }
        let centres = centres && !plan.handles_frames();
        let input = self.input(sizes)?;
        let scaling = plan.scaling(offset);
        let normalized = match (&plan.feed, self.history, scaling) {
            (Some(feed), Some(history), _) => self.stacked(input, offset, feed, history)?,
            (.., Some(scaling)) if scaling.frames > 1 => {
                normalize_frames(self.graph(), input, scaling)?
            }
            (.., Some(scaling)) => normalize(self.graph(), input, scaling, centres)?,
            (.., None) => input,
        };
        self.emitter.sources.observations.insert(offset, normalized);
        Ok((
            input,
            scaling
                .filter(|_| centres)
                .map(|scaling| scaling.mean.clone()),
        ))
    }

    /// [`Feed::advance`] for one part, with its normalising.
    fn stacked(
        &mut self,
        frame: NodeId,
        offset: usize,
        feed: &Feed,
        history: NodeId,
    ) -> Result<NodeId> {
        let Some(part) = feed.parts.iter().rfind(|part| part.offset == offset) else {
            return Ok(frame);
        };
        let scaling = self.plan.scaling(offset);
        let graph = &mut self.emitter.graph;
        let mut x = graph.flatten(frame)?;
        if part.is_timed {
            let steps = graph.slice(history, 1, 0..1)?;
            let gone = with_each(
                graph,
                Binary::Mul,
                steps,
                &[(-1.0 / feed.time_limit) as f32],
            )?;
            let left = graph.offset(gone, 1.0)?;
            x = graph.concat(&[x, left], 1)?;
        }
        if let Some(scaling) = scaling.filter(|scaling| scaling.frames > 1) {
            x = normalize(graph, x, scaling, false)?;
        }
        if feed.frames > 1 {
            let width = (feed.frames - 1) * part.columns;
            let start = 1 + offset - offset / feed.frames;
            let older = graph.slice(history, 1, start..start + part.rows * width)?;
            let pieces = [
                graph.reshape(older, &[1, part.rows, width])?,
                graph.reshape(x, &[1, part.rows, part.columns])?,
            ];
            x = graph.concat(&pieces, 2)?;
            let kept = graph.slice(x, 2, part.columns..part.columns + width)?;
            self.next_history.push(graph.flatten(kept)?);
        }
        let parts = self.plan.observation_parts();
        let shape = parts
            .iter()
            .find(|(start, ..)| *start == offset)
            .and_then(|(.., space)| space.shape());
        x = graph.reshape_to(x, Shape::batch_of(shape.unwrap_or_default())?)?;
        match scaling.filter(|scaling| scaling.frames == 1) {
            Some(scaling) => normalize(graph, x, scaling, false),
            None => Ok(x),
        }
    }

    /// Adds the input for the mask, if the agent takes one.
    pub fn mask(&mut self) -> Result<Option<NodeId>> {
        self.mask = self
            .plan
            .mask_len()
            .map(|len| self.input(&[len]))
            .transpose()?;
        Ok(self.mask)
    }

    /// `memory` has the states of [`Plan::memory`], as [`Emitter`] lays them out.
    pub fn finish(mut self, memory: Option<NodeId>) -> Result<Prediction> {
        let blueprint = &self.plan.blueprint;
        self.emitter.sources.memory = memory;
        let mut scores = self.emitter.emit(&[blueprint.actor.output])?[0];
        let graph = &mut self.emitter.graph;
        let mut requirements = vec![graph.binary(Binary::Equal, scores, scores)?];
        if let Some(mask) = self.mask {
            let lowest = graph.scalar(f32::MIN)?;
            scores = graph.select(mask, scores, lowest)?;
            for group in groups(graph, mask, &blueprint.actor.head)? {
                requirements.push(graph.reduce(Reduction::Max, group, [1])?);
            }
        }
        let action = self.action(scores)?;
        let mut extras = Vec::new();
        for &extra in &self.plan.extras {
            extras.push((extra, self.extra(extra, scores)?));
        }
        let next_memory = memory.map(|_| self.emitter.next_memory()).transpose()?;
        for name in self.emitter.tensor_names() {
            self.plan.check_finite(name)?;
        }
        let next_history = self
            .history
            .map(|_| self.emitter.graph.concat(&self.next_history, 1))
            .transpose()?;
        Ok(Prediction {
            next_history,
            graph: self.emitter.graph,
            scores,
            action,
            extras,
            next_memory,
            requirements,
        })
    }

    fn action(&mut self, scores: NodeId) -> Result<NodeId> {
        let space = &self.plan.checkpoint.action_space;
        let head = &self.plan.blueprint.actor.head;
        let graph = self.graph();
        let mut action = scores;
        match *head {
            Head::Categorical(_) => {
                let mut choices = Vec::new();
                for group in groups(graph, scores, head)? {
                    choices.push(graph.argmax(group)?);
                }
                action = graph.concat(&choices, 1)?;
            }
            Head::Bernoulli => {
                let zero = graph.scalar(0.0)?;
                action = graph.indicator(Binary::Less, zero, scores)?;
            }
            Head::Continuous { tanh, rescale } => {
                if tanh {
                    action = graph.activate(Activation::Tanh, action)?;
                }
                action = bound(graph, action, space, rescale)?;
            }
        }
        if let Space::MultiBinary { .. } = space {
            action = graph.cast(action, DType::Float)?;
        }
        Ok(graph.reshape_to(action, Shape::batch_of(space.shape().unwrap_or_default())?)?)
    }

    fn extra(&mut self, extra: ExtraOutput, scores: NodeId) -> Result<NodeId> {
        let blueprint = &self.plan.blueprint;
        let head = &blueprint.actor.head;
        let graph = &mut self.emitter.graph;
        Ok(match extra {
            ExtraOutput::Probabilities if *head == Head::Bernoulli => {
                graph.activate(Activation::Sigmoid, scores)?
            }
            ExtraOutput::Probabilities => {
                let mut shares = Vec::new();
                for group in groups(graph, scores, head)? {
                    shares.push(graph.softmax(group, 1)?);
                }
                graph.concat(&shares, 1)?
            }
            ExtraOutput::QValues if blueprint.critics.is_empty() => scores,
            ExtraOutput::QValues => {
                self.emitter.sources.action = Some(graph.activate(Activation::Tanh, scores)?);
                self.emitter.q_values()?
            }
            ExtraOutput::Value => {
                let value = match blueprint.value {
                    Some(value) => self.emitter.emit(&[value])?[0],
                    None => graph.reduce(Reduction::Max, scores, [1])?,
                };
                self.graph().reshape(value, &[1])?
            }
        })
    }
}

/// The columns of each group of a discrete action.
fn groups(graph: &mut Graph, columns: NodeId, head: &Head) -> Result<Vec<NodeId>> {
    let Head::Categorical(sizes) = head else {
        return Ok(Vec::new());
    };
    let mut start = 0;
    let mut group = |size: &usize| {
        start += size;
        Ok(graph.slice(columns, 1, start - size..start)?)
    };
    sizes.iter().map(&mut group).collect()
}

/// `function(x, numbers)`, with a number for each element of a row.
fn with_each(graph: &mut Graph, function: Binary, x: NodeId, numbers: &[f32]) -> Result<NodeId> {
    if !numbers.iter().all(|number| number.is_finite()) {
        return Err(Error::unsupported(
            "the statistics hold NaN or infinity, so the agent cannot act",
        ));
    }
    let constant = graph.constant(&graph.shape(x)[1..], numbers)?;
    Ok(graph.binary(function, x, constant)?)
}

/// [`Scaling::apply`] in float32, which small runtimes are limited to.
fn normalize(
    graph: &mut Graph,
    mut x: NodeId,
    scaling: &Scaling,
    is_centred: bool,
) -> Result<NodeId> {
    if !is_centred {
        // What float32 loses of a large mean would swamp a small standard deviation, so it is subtracted too.
        let mean = single(&scaling.mean);
        let rest = scaling
            .mean
            .iter()
            .zip(&mean)
            .map(|(exact, &rounded)| exact - f64::from(rounded));
        let rest: Vec<_> = rest.map(|rest| rest as f32).collect();
        x = with_each(graph, Binary::Sub, x, &mean)?;
        x = with_each(graph, Binary::Sub, x, &rest)?;
    }
    let high = single(&scaling.bounds);
    let low: Vec<_> = high.iter().map(|bound| -bound).collect();
    x = with_each(graph, Binary::Div, x, &single(&scaling.std_dev))?;
    x = with_each(graph, Binary::Max, x, &low)?;
    with_each(graph, Binary::Min, x, &high)
}

/// [`Scaling::apply`] for a stack of vectors.
fn normalize_frames(graph: &mut Graph, stack: NodeId, scaling: &Scaling) -> Result<NodeId> {
    let (len, zero) = (scaling.mean.len(), graph.scalar(0.0)?);
    let (mut frames, mut greatest) = (Vec::new(), zero);
    for position in 0..scaling.frames {
        let raw = graph.slice(stack, 1, position * len..(position + 1) * len)?;
        let mut frame = normalize(graph, raw, scaling, false)?;
        if position + 1 < scaling.frames {
            let negated = graph.binary(Binary::Sub, zero, raw)?;
            let magnitudes = graph.binary(Binary::Max, raw, negated)?;
            let own = graph.reduce(Reduction::Max, magnitudes, [1])?;
            let own = graph.reshape(own, &[1, 1])?;
            greatest = graph.binary(Binary::Max, own, greatest)?;
            let has_begun = graph.binary(Binary::Less, zero, greatest)?;
            frame = graph.select(has_begun, frame, zero)?;
        }
        frames.push(frame);
    }
    Ok(graph.concat(&frames, 1)?)
}

/// Maps -1 to 1 onto the bounds of `space`, or else clips to them. An infinite bound becomes the greatest number.
fn bound(graph: &mut Graph, mut action: NodeId, space: &Space, rescale: bool) -> Result<NodeId> {
    let Space::Box { low, high } = space else {
        return Ok(action);
    };
    let (low, high) = (single(&low.to_f64()?), single(&high.to_f64()?));
    if !rescale {
        action = with_each(graph, Binary::Max, action, &low)?;
        return with_each(graph, Binary::Min, action, &high);
    }
    let half_ranges = low
        .iter()
        .zip(&high)
        .map(|(low, high)| 0.5 * high - 0.5 * low);
    action = graph.offset(action, 1.0)?;
    action = with_each(graph, Binary::Mul, action, &half_ranges.collect::<Vec<_>>())?;
    with_each(graph, Binary::Add, action, &low)
}
