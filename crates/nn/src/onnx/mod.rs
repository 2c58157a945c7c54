//! A graph as an ONNX model, in the lowest opset that has its operators or in a given one.

mod operators;
mod proto;
mod writer;

use prost::Message;

pub use proto::Element;
use writer::Writer;

use crate::error::{Error, Result};
use crate::graph::{Graph, NodeId};

/// The opsets that can be written. Current runtimes do not read older ones.
pub const OPSETS: std::ops::RangeInclusive<u32> = 9..=21;

/// An input or an output of the model.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub node: NodeId,
    pub element: Element,
    /// The axis that the batch has outside. In the graph it is the first.
    pub batch_axis: usize,
    /// What is subtracted from an input in float64, before it is rounded to float32.
    pub centre: Option<Vec<f64>>,
}

impl Port {
    pub fn new(name: impl Into<String>, node: NodeId, element: Element) -> Self {
        Self {
            name: name.into(),
            node,
            element,
            batch_axis: 0,
            centre: None,
        }
    }

    /// The node's axes, in the order that the port has them.
    fn axes(&self, graph: &Graph) -> Vec<usize> {
        let mut axes: Vec<_> = (1..graph.shape(self.node).len()).collect();
        axes.insert(self.batch_axis.min(axes.len()), 0);
        axes
    }

    /// `None` is the batch.
    pub fn shape(&self, graph: &Graph) -> Vec<Option<usize>> {
        let size = |axis: usize| (axis > 0).then(|| graph.shape(self.node)[axis]);
        self.axes(graph).into_iter().map(size).collect()
    }
}

/// Every port has a batch, and every input of the graph has a port.
pub struct Model {
    pub graph: Graph,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub metadata: Vec<(String, String)>,
}

impl Model {
    /// Returns the file's bytes, and its opset.
    ///
    /// # Errors
    /// If the graph has an operation of training or is too large, or `opset` lacks one of its operators.
    pub fn encode(&mut self, opset: Option<u32>) -> Result<(Vec<u8>, u32)> {
        let outputs: Vec<_> = self.outputs.iter().map(|port| port.node).collect();
        self.graph.fold_constants(&outputs)?;
        let asked = opset.unwrap_or(*OPSETS.start());
        if !OPSETS.contains(&asked) {
            let (first, last) = OPSETS.into_inner();
            return Err(Error::Invalid(format!(
                "the opset must be from {first} to {last}"
            )));
        }
        let mut writer = Writer::write(self, &outputs, asked)?;
        if let Some((needed, operator)) = writer.lacks {
            if opset.is_some() {
                return Err(Error::Unsupported(format!(
                    "the network needs opset {needed} or later, for {operator}"
                )));
            }
            writer = Writer::write(self, &outputs, needed)?;
        }

        let version = writer.opset;
        let metadata = self.metadata.iter().cloned();
        let model = proto::Model {
            ir_version: ir_version(version),
            producer_name: "ckpt-migrate".to_owned(),
            producer_version: env!("CARGO_PKG_VERSION").to_owned(),
            graph: writer.proto,
            opset_import: vec![proto::Opset {
                domain: String::new(),
                version: version.into(),
            }],
            metadata: metadata
                .map(|(key, value)| proto::Entry { key, value })
                .collect(),
        };
        if i32::try_from(model.encoded_len()).is_err() {
            return Err(Error::Unsupported(
                "the network is larger than the 2 GiB of an ONNX file".to_owned(),
            ));
        }
        Ok((model.encode_to_vec(), version))
    }
}

/// The version of the file format that came with an opset.
fn ir_version(opset: u32) -> i64 {
    match opset {
        ..=9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21.. => 10,
    }
}
