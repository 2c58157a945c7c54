//! Keeps track of which ONNX value holds each node, and in which order of axes.
//!
//! A permutation is not written until an operator needs it. Our convolutions have their channels last
//! and ONNX's have them first, so the permutations on both sides of one are never written.

use std::collections::HashMap;

use super::proto::{self, Attribute, Element};
use super::{Model, Port};
use crate::error::{Error, Result};
use crate::graph::{Graph, NodeId};
use crate::ops::{Constant, Op, Operation, Permute, View};
use crate::shape::{DType, Shape};

/// An ONNX value that is a node with its axes in this order.
#[derive(Clone)]
pub(super) struct Held {
    pub name: String,
    pub order: Permute,
}

pub(super) struct Writer<'a> {
    pub graph: &'a Graph,
    pub opset: u32,
    /// The highest opset beyond that which an operator has needed, and the operator.
    pub lacks: Option<(u32, &'static str)>,
    pub proto: proto::Graph,
    /// The values of each node, of which the first is the one that was computed.
    held: HashMap<NodeId, Vec<Held>>,
    first_input: Option<&'a Port>,
}

pub(super) fn element(dtype: DType) -> Element {
    match dtype {
        DType::Float => Element::F32,
        DType::Bool => Element::Bool,
        DType::Index => Element::I64,
    }
}

pub(super) fn in_order(rank: usize) -> Permute {
    Permute((0..rank).collect())
}

impl<'a> Writer<'a> {
    pub fn write(model: &'a Model, outputs: &[NodeId], opset: u32) -> Result<Self> {
        let graph = &model.graph;
        let mut writer = Self {
            graph,
            opset,
            lacks: None,
            proto: proto::Graph::default(),
            held: HashMap::new(),
            first_input: model.inputs.first(),
        };
        "predict".clone_into(&mut writer.proto.name);
        let nodes = graph.leading_to(outputs);
        for port in &model.inputs {
            writer.proto.inputs.push(value_info(graph, port));
            if nodes.contains(&port.node) {
                writer.input(port);
            }
        }
        for node in nodes {
            if let Some(held) = writer.operation(node)? {
                writer.held.insert(node, vec![held]);
            }
        }
        for port in &model.outputs {
            writer.proto.outputs.push(value_info(graph, port));
            writer.output(port)?;
        }
        Ok(writer)
    }

    fn input(&mut self, port: &Port) {
        let mut name = port.name.clone();
        if let Some(centre) = &port.centre {
            let bytes = centre.iter().flat_map(|number| number.to_le_bytes());
            let centre = self.tensor(Element::F64, &self.graph.shape(port.node), bytes.collect());
            let doubles = self.cast(&name, port.element, Element::F64);
            let centred = self.node("Sub", &[&doubles, &centre]);
            name = self.cast(&centred, Element::F64, Element::F32);
        } else {
            name = self.cast(&name, port.element, Element::F32);
        }
        let order = Permute(port.axes(self.graph));
        self.held.insert(port.node, vec![Held { name, order }]);
    }

    fn output(&mut self, port: &Port) -> Result<()> {
        let value = self.fetch_as(port.node, &Permute(port.axes(self.graph)))?;
        let value = self.cast(&value, element(self.graph[port.node].dtype), port.element);
        self.node("Identity", &[&value]);
        if let Some(last) = self.proto.nodes.last_mut() {
            last.output.clone_from(&port.name);
        }
        Ok(())
    }

    /// Notes that `operator` needs this opset.
    pub fn need(&mut self, opset: u32, operator: &'static str) {
        if opset > self.opset {
            self.lacks = self.lacks.max(Some((opset, operator)));
        }
    }

    /// The value that was computed for `node`, unless that is a constant.
    pub fn held(&self, node: NodeId) -> Option<Held> {
        let is_constant = matches!(self.graph[node].op, Op::Constant(_));
        self.held
            .get(&node)?
            .first()
            .filter(|_| !is_constant)
            .cloned()
    }

    pub fn fetch(&mut self, node: NodeId) -> Result<String> {
        self.fetch_as(node, &in_order(self.graph.shape(node).len()))
    }

    /// A value that holds `node` with its axes in this `order`.
    pub fn fetch_as(&mut self, node: NodeId, order: &Permute) -> Result<String> {
        let known = self.held.get(&node).map_or(&[][..], Vec::as_slice);
        if let Some(held) = known.iter().find(|held| held.order == *order) {
            return Ok(held.name.clone());
        }
        let name = match (&self.graph[node].op, self.held(node)) {
            (Op::Constant(constant), _) => self.constant(constant, order)?,
            (_, Some(held)) => {
                let axes = order.apply(&held.order.inverse().0);
                self.with(
                    "Transpose",
                    &[&held.name],
                    vec![Attribute::of_sizes("perm", &axes)],
                )
            }
            (_, None) => return Err(Error::Invalid("an input has no port".to_owned())),
        };
        let (order, held) = (order.clone(), self.held.entry(node).or_default());
        held.push(Held {
            name: name.clone(),
            order,
        });
        Ok(name)
    }

    fn constant(&mut self, constant: &Constant, order: &Permute) -> Result<String> {
        let shape = order.output(&[constant.kind])?.shape;
        let mut values = constant.values().to_vec();
        if !order.0.is_sorted() {
            let source = View {
                values: constant.values(),
                shape: constant.kind.shape,
            };
            order.reference(&[source], &shape, &mut values)?;
        }
        let numbers = values.into_iter();
        let bytes = match constant.kind.dtype {
            DType::Float => numbers.flat_map(f32::to_le_bytes).collect(),
            DType::Bool => numbers.map(|number| number as u8).collect(),
            DType::Index => numbers
                .flat_map(|number| (number as i64).to_le_bytes())
                .collect(),
        };
        Ok(self.tensor(element(constant.kind.dtype), &shape, bytes))
    }

    fn tensor(&mut self, element: Element, sizes: &[usize], raw_data: Vec<u8>) -> String {
        let name = format!("constant_{}", self.proto.initializers.len());
        self.proto.initializers.push(proto::Tensor {
            dims: sizes.iter().map(|&size| size as i64).collect(),
            data_type: element as i32,
            name: name.clone(),
            raw_data,
        });
        name
    }

    pub fn floats(&mut self, sizes: &[usize], values: &[f32]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        self.tensor(Element::F32, sizes, bytes.collect())
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        self.tensor(Element::I64, &[values.len()], bytes.collect())
    }

    pub fn with(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let name = format!("{operator}_{}", self.proto.nodes.len());
        let output = format!("{name}_out");
        self.proto.nodes.push(proto::Node {
            inputs: inputs.iter().map(|&input| input.to_owned()).collect(),
            output: output.clone(),
            name,
            op_type: operator.to_owned(),
            attributes,
        });
        output
    }

    pub fn node(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.with(operator, inputs, Vec::new())
    }

    /// `operator(x, number)`
    pub fn with_scalar(&mut self, operator: &str, x: &str, number: f32) -> String {
        let constant = self.floats(&[], &[number]);
        self.node(operator, &[x, &constant])
    }

    pub fn cast(&mut self, x: &str, from: Element, to: Element) -> String {
        if from == to {
            return x.to_owned();
        }
        self.with("Cast", &[x], vec![Attribute::of_int("to", to as i64)])
    }

    pub fn reshape(&mut self, x: &str, shape: &Shape) -> String {
        let mut sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
        if shape.is_batched() {
            sizes[0] = -1;
        }
        let sizes = self.ints(&sizes);
        self.node("Reshape", &[x, &sizes])
    }

    /// The size of the batch, as a list of one int64.
    pub fn batch_size(&mut self) -> Result<String> {
        let no_input = || Error::Invalid("a model needs an input".to_owned());
        let port = self.first_input.ok_or_else(no_input)?;
        let sizes = self.node("Shape", &[&port.name]);
        let axis = self.ints(&[port.batch_axis as i64]);
        Ok(self.node("Gather", &[&sizes, &axis]))
    }
}

fn value_info(graph: &Graph, port: &Port) -> proto::ValueInfo {
    let dims = port.shape(graph).into_iter().map(|size| proto::Dimension {
        size: size.map(|size| size as i64),
        name: size.is_none().then(|| "batch".to_owned()),
    });
    let tensor = proto::TensorType {
        element_type: port.element as i32,
        shape: proto::Shape {
            dims: dims.collect(),
        },
    };
    proto::ValueInfo {
        name: port.name.clone(),
        kind: proto::Type { tensor },
    }
}
