//! A graph as the body of a C99 function, for a batch of one row.
//!
//! It follows the same plan as the CPU executor. Each instruction is a plain loop with constant
//! sizes, which a compiler vectorises, and each buffer is an array on the stack.

mod expressions;
mod statements;

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::graph::{Graph, NodeId};
use crate::plan::{Operand, Place, Plan};

/// An array that the function reads one input of the graph from.
#[derive(Clone, Debug)]
pub struct Input {
    pub array: String,
    /// Where the input begins in it.
    pub offset: usize,
    /// Its C type. If that is `float` or `double`, a NaN makes the function fail.
    pub element: &'static str,
    /// What is subtracted from it in `double`, before it is rounded to `float`.
    pub centre: Option<Vec<f64>>,
}

/// An array that the function writes, once it has read all inputs.
#[derive(Clone, Debug)]
pub struct Output {
    pub array: String,
    pub element: &'static str,
    pub node: NodeId,
}

/// The parts of a C file. The function returns 0, or -1 if it fails, and then writes nothing.
pub struct Source {
    /// What the name of each constant begins with.
    prefix: String,
    /// The definitions of the constant arrays.
    pub constants: Vec<String>,
    /// The statements of the function.
    pub body: Vec<String>,
    pub stack_bytes: usize,
    /// The name of each constant of the graph, by its address.
    names: HashMap<usize, String>,
    inputs: Vec<Array>,
}

/// Numbers that a statement can read.
#[derive(Clone)]
enum Array {
    Named(String),
    /// The text before and after the index.
    Wrapped([String; 2]),
    /// A cast to `float` of `input[index] - centre[index]`.
    Centred {
        input: String,
        centre: String,
    },
    Scalar(f32),
}

impl Array {
    fn at(&self, index: &str) -> String {
        match self {
            Self::Named(name) => format!("{name}[{index}]"),
            Self::Wrapped([before, after]) => format!("{before}{index}{after}"),
            Self::Centred { input, centre } => {
                format!("(float)({input}{index}] - {centre}[{index}])")
            }
            Self::Scalar(number) => format!("({})", float(*number)),
        }
    }
}

/// A number as a C literal.
fn float(number: f32) -> String {
    match number {
        f32::INFINITY => "INFINITY".to_owned(),
        f32::NEG_INFINITY => "-INFINITY".to_owned(),
        _ if number.is_nan() => "NAN".to_owned(),
        _ => format!("{number:e}f"),
    }
}

impl Source {
    /// `inputs` are in the order of the graph's. The function fails unless each number of `requirements` is true.
    pub fn new(
        prefix: &str,
        graph: &mut Graph,
        inputs: &[Input],
        outputs: &[Output],
        requirements: &[NodeId],
    ) -> Result<Self> {
        let results = requirements
            .iter()
            .copied()
            .chain(outputs.iter().map(|output| output.node));
        let results: Vec<_> = results.collect();
        graph.fold_constants(&results)?;
        let plan = Plan::for_outputs(graph, &results);
        let mut source = Self {
            prefix: prefix.to_owned(),
            constants: Vec::new(),
            body: Vec::new(),
            stack_bytes: plan.scratch.iter().sum::<usize>() * size_of::<f32>(),
            names: HashMap::new(),
            inputs: Vec::new(),
        };
        for (buffer, len) in plan.scratch.iter().enumerate() {
            source.body.push(format!("float values_{buffer}[{len}];"));
        }
        let nodes = graph
            .nodes
            .iter()
            .filter(|node| matches!(node.op, crate::ops::Op::Input(_)));
        for (input, node) in inputs.iter().zip(nodes) {
            source.add_input(input, node.shape.count());
        }

        let routine = &plan.routines[0];
        for instruction in &routine.instructions {
            source.instruction(instruction)?;
        }
        for (position, (result, _)) in routine.results.iter().enumerate() {
            let value = source.array(result)?.at("i");
            let statement = match position
                .checked_sub(requirements.len())
                .map(|at| &outputs[at])
            {
                Some(Output { array, element, .. }) => format!("{array}[i] = ({element}){value};"),
                None => format!("if ({value} < 0.5f) return -1;"),
            };
            source.each(result.shape.count(), &statement);
        }
        Ok(source)
    }

    fn add_input(&mut self, input: &Input, len: usize) {
        let opening = format!("{}[{} + ", input.array, input.offset);
        if matches!(input.element, "float" | "double") {
            self.each(len, &format!("if (isnan({opening}i])) return -1;"));
        }
        let array = match &input.centre {
            Some(centre) => Array::Centred {
                input: opening,
                centre: self.doubles(centre),
            },
            None if input.element == "float" => Array::Wrapped([opening, "]".to_owned()]),
            None => Array::Wrapped([format!("(float){opening}"), "]".to_owned()]),
        };
        self.inputs.push(array);
    }

    /// Defines a constant array, and returns its name.
    pub fn floats(&mut self, values: &[f32]) -> String {
        self.define("float", values.iter().map(|&value| float(value)))
    }

    /// The same for finite doubles.
    pub fn doubles(&mut self, values: &[f64]) -> String {
        self.define("double", values.iter().map(|value| format!("{value:e}")))
    }

    fn define(&mut self, element: &str, literals: impl ExactSizeIterator<Item = String>) -> String {
        let name = format!("{}_constant_{}", self.prefix, self.constants.len());
        let mut text = format!("static const {element} {name}[{}] = {{", literals.len());
        for (position, literal) in literals.enumerate() {
            let gap = if position % 6 == 0 { "\n    " } else { " " };
            // Writing to a string cannot fail.
            let _ = write!(text, "{gap}{literal},");
        }
        self.constants.push(text + "\n};\n");
        name
    }

    fn array(&mut self, operand: &Operand) -> Result<Array> {
        let len = operand.shape.count();
        match &operand.place {
            Place::Input(position) => {
                let missing = || Error::Invalid("an input has no array".to_owned());
                self.inputs.get(*position).cloned().ok_or_else(missing)
            }
            Place::Constant(values) if len == 1 => Ok(Array::Scalar(values[0])),
            Place::Constant(values) => {
                let address = Arc::as_ptr(values) as usize;
                if !self.names.contains_key(&address) {
                    let name = self.floats(&values[..len]);
                    self.names.insert(address, name);
                }
                Ok(Array::Named(self.names[&address].clone()))
            }
            Place::Scratch(buffer) => Ok(Array::Named(format!("values_{buffer}"))),
            Place::Weight(_) | Place::Permuted(_) | Place::Kept(_) | Place::Gradient(_) => Err(
                Error::Unsupported("a graph with parameters cannot be exported".to_owned()),
            ),
        }
    }

    /// A loop over `i`.
    fn each(&mut self, count: usize, statement: &str) {
        self.body
            .push(format!("for (long i = 0; i < {count}; i++) {statement}"));
    }
}
