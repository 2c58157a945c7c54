//! A graph made ready to run: each tensor has a place in one flat array, and each result a buffer.

use std::ops::Range;

use ckpt_kernels::{Activation, Buffer, Convolution};

use crate::error::{Error, Result};
use crate::graph::{Graph, NodeId, Op};

/// The tensors that a graph names.
pub trait Tensors {
    /// The first name of a tensor that has several, and else `name` itself.
    fn first_name(&self, name: &str) -> String;

    /// `None` if there is no such tensor.
    fn shape(&self, name: &str) -> Option<&[usize]>;
}

/// The position of a [`Slot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId(pub usize);

/// Where one tensor lies in the flat array.
#[derive(Clone, Debug)]
pub struct Slot {
    /// Of a tensor with several names, the first.
    pub name: String,
    pub shape: Vec<usize>,
    pub range: Range<usize>,
}

/// As [`Op`], with slots for names.
#[derive(Clone, Debug)]
pub enum Kind {
    /// No output that was asked for needs it.
    Unused,
    Observation {
        offset: usize,
    },
    Action,
    Concat,
    /// Its input as it is.
    Same {
        stops_gradient: bool,
    },
    ScaleImage,
    OneHot(Vec<usize>),
    Linear {
        weight: SlotId,
        bias: Option<SlotId>,
    },
    Convolution {
        sizes: Convolution,
        weight: SlotId,
        bias: SlotId,
    },
    Activation(Activation),
    /// Its hidden and cell states lie from `memory` on, in a row of all states.
    Lstm {
        weight_ih: SlotId,
        weight_hh: SlotId,
        biases: Vec<SlotId>,
        memory: usize,
    },
    Renorm(RenormSlots),
    Clamp(f32),
    QuantileMean(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct RenormSlots {
    pub scale: SlotId,
    pub bias: SlotId,
    pub mean: SlotId,
    pub var: SlotId,
    pub epsilon: f32,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub kind: Kind,
    pub inputs: Vec<NodeId>,
    pub width: usize,
    /// The node whose buffer holds its result. That is an earlier one if it works in place.
    pub holder: NodeId,
}

#[derive(Debug, Default)]
pub struct Program {
    /// One for each node of the graph.
    pub layers: Vec<Layer>,
    pub slots: Vec<Slot>,
    pub observation_len: usize,
    /// The numbers in all LSTM states of one environment.
    pub memory_len: usize,
}

impl std::ops::Index<NodeId> for Program {
    type Output = Layer;

    #[inline]
    fn index(&self, id: NodeId) -> &Layer {
        &self.layers[id.0]
    }
}

impl std::ops::Index<SlotId> for Program {
    type Output = Slot;

    #[inline]
    fn index(&self, id: SlotId) -> &Slot {
        &self.slots[id.0]
    }
}

impl Program {
    /// Adds the layers that `outputs` need. The tensors must have the shapes that the graph calls
    /// for.
    pub fn compile(
        &mut self,
        tensors: &dyn Tensors,
        graph: &Graph,
        outputs: &[NodeId],
    ) -> Result<()> {
        let needed = graph.leading_to(outputs);
        let mut readers = vec![0; graph.nodes.len()];
        for input in graph.nodes.iter().flat_map(|node| &node.inputs) {
            readers[input.0] += 1;
        }
        self.observation_len = graph.observation_len;
        for (position, node) in graph.nodes.iter().enumerate() {
            let id = NodeId(position);
            let width = node.width.unwrap_or(0);
            let kind = match needed.binary_search(&id) {
                Ok(_) => self.kind(tensors, &node.op, node.inputs.len(), width)?,
                Err(_) => Kind::Unused,
            };
            let holder = match (&kind, &node.inputs[..]) {
                (Kind::Same { .. }, &[input]) => self[input].holder,
                (_, &[input]) if readers[input.0] == 1 && kind.can_overwrite(&self[input].kind) => {
                    input
                }
                _ => id,
            };
            self.layers.push(Layer {
                kind,
                inputs: node.inputs.clone(),
                width,
                holder,
            });
        }
        Ok(())
    }

    fn kind(
        &mut self,
        tensors: &dyn Tensors,
        op: &Op,
        inputs: usize,
        width: usize,
    ) -> Result<Kind> {
        let memory = self.memory_len;
        if let Op::Lstm { .. } = op {
            self.memory_len += 2 * width;
        }
        let mut slot = |name: &String| self.place(tensors, name);
        Ok(match op {
            Op::Observation { offset, .. } => Kind::Observation { offset: *offset },
            Op::Action => Kind::Action,
            Op::Concat if inputs == 1 => Kind::Same {
                stops_gradient: false,
            },
            Op::Concat => Kind::Concat,
            Op::StopGradient => Kind::Same {
                stops_gradient: true,
            },
            Op::ScaleImage => Kind::ScaleImage,
            Op::OneHot(sizes) => Kind::OneHot(sizes.clone()),
            Op::Linear { weight, bias } => Kind::Linear {
                weight: slot(weight)?,
                bias: bias.as_ref().map(slot).transpose()?,
            },
            Op::Conv2d {
                weight,
                bias,
                image,
                kernel,
                stride,
            } => {
                let weight = slot(weight)?;
                let bias = slot(bias)?;
                let sizes = Convolution {
                    image: *image,
                    filters: self[bias].range.len(),
                    kernel: *kernel,
                    stride: *stride,
                };
                Kind::Convolution {
                    sizes,
                    weight,
                    bias,
                }
            }
            Op::Activation(function) => Kind::Activation(*function),
            Op::Lstm {
                weight_ih,
                weight_hh,
                biases,
            } => Kind::Lstm {
                weight_ih: slot(weight_ih)?,
                weight_hh: slot(weight_hh)?,
                biases: biases.iter().map(slot).collect::<Result<_>>()?,
                memory,
            },
            Op::BatchRenorm { module, epsilon } => Kind::Renorm(RenormSlots {
                scale: slot(&format!("{module}.scale"))?,
                bias: slot(&format!("{module}.bias"))?,
                mean: slot(&format!("{module}.ra_mean"))?,
                var: slot(&format!("{module}.ra_var"))?,
                epsilon: *epsilon as f32,
            }),
            Op::Clamp(bound) => Kind::Clamp(*bound as f32),
            Op::QuantileMean(quantiles) => Kind::QuantileMean(*quantiles),
            Op::Foreign(name) => {
                return Err(Error::Unsupported(format!(
                    "the policy has {name}, which only Python can run"
                )));
            }
        })
    }

    /// The slot of a tensor or a variable, which is added if it is new.
    pub fn place(&mut self, tensors: &dyn Tensors, name: &str) -> Result<SlotId> {
        if let Some(slot) = self.find(tensors, name) {
            return Ok(slot);
        }
        let name = tensors.first_name(name);
        let shape = tensors
            .shape(&name)
            .ok_or_else(|| Error::Invalid(format!("`{name}` is missing")))?;
        let len: usize = shape.iter().product();
        if len == 0 {
            return Err(Error::Unsupported(format!("`{name}` holds no number")));
        }
        let start = self.len();
        self.slots.push(Slot {
            name,
            shape: shape.to_vec(),
            range: start..start + len,
        });
        Ok(SlotId(self.slots.len() - 1))
    }

    pub fn find(&self, tensors: &dyn Tensors, name: &str) -> Option<SlotId> {
        let name = tensors.first_name(name);
        self.slots
            .iter()
            .position(|slot| slot.name == name)
            .map(SlotId)
    }

    /// The length of the flat array. The gaps between slots hold zeros.
    #[expect(clippy::len_without_is_empty, reason = "a program is no collection")]
    pub fn len(&self) -> usize {
        self.slots
            .last()
            .map_or(0, |slot| slot.range.end.next_multiple_of(Buffer::ALIGNMENT))
    }

    /// The size of each LSTM layer among `nodes`, and where its states begin.
    pub fn lstms(&self, nodes: &[NodeId]) -> Vec<(usize, usize)> {
        let mut found = Vec::new();
        for &node in nodes {
            if let Kind::Lstm { memory, .. } = self[node].kind {
                found.push((self[node].width, memory));
            }
        }
        found
    }
}

impl Kind {
    /// Whether no gradient needs the result of `input` once this has run.
    fn can_overwrite(&self, input: &Self) -> bool {
        match (self, input) {
            (Self::ScaleImage, Self::Observation { .. }) => true,
            (Self::Activation(function), Self::Linear { .. } | Self::Convolution { .. }) => {
                !function.needs_input()
            }
            _ => false,
        }
    }

    /// The slots that it multiplies by.
    pub fn matrices(&self) -> [Option<SlotId>; 2] {
        match *self {
            Self::Linear { weight, .. } | Self::Convolution { weight, .. } => [Some(weight), None],
            Self::Lstm {
                weight_ih,
                weight_hh,
                ..
            } => [Some(weight_ih), Some(weight_hh)],
            _ => [None; 2],
        }
    }
}
