//! The layers of `torch.nn` that run one function: what each registers, and how it calls that function.

use std::rc::Rc;

use super::table::{self, Call};
use super::tensor::Element;
use crate::bytecode::binding::wrong_arguments;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::{Arguments, Value};

impl Machine<'_, '_> {
    /// Without `sizes` the parameter is registered as `None`.
    pub(super) fn add_parameter(
        &mut self,
        module: Value,
        name: &str,
        sizes: Option<&[usize]>,
    ) -> Flow<()> {
        let parameter = sizes.map_or(Ok(Value::None), |sizes| self.new_parameter(sizes, true))?;
        self.register(module, name, parameter, |members| &mut members.parameters)
    }

    fn add_weights(
        &mut self,
        module: Value,
        weight: Option<&[usize]>,
        bias: Option<&[usize]>,
    ) -> Flow<()> {
        self.add_parameter(module, "weight", weight)?;
        self.add_parameter(module, "bias", bias)
    }

    /// `__init__` of a class of `torch.nn`.
    pub(super) fn initialize_layer(&mut self, module: Value, call: &Call) -> Flow<()> {
        self.initialize_module(module)?;
        if self.element_or(call.given("dtype"), Element::Float)? != Element::Float {
            return self.misuse("leaves float32");
        }
        if matches!(
            call.name,
            "Sequential" | "ModuleList" | "ModuleDict" | "ParameterList"
        ) {
            return self.fill_container(module, call);
        }
        for (name, value) in &call.arguments {
            if !matches!(
                &**name,
                "device" | "dtype" | "args" | "kwargs" | "encoder_layer"
            ) {
                self.set_plain(module, name, *value)?;
            }
        }
        let has_bias = call["bias"] != Value::Null && self.truth(call["bias"])?;
        match call.name {
            "Linear" => {
                let (inputs, outputs) = (
                    self.natural(call["in_features"])?,
                    self.natural(call["out_features"])?,
                );
                self.add_weights(
                    module,
                    Some(&[outputs, inputs]),
                    has_bias.then_some(&[outputs]),
                )
            }
            "Conv1d" | "Conv2d" => self.initialize_convolution(module, call, has_bias),
            "Embedding" => {
                let sizes = [
                    self.natural(call["num_embeddings"])?,
                    self.natural(call["embedding_dim"])?,
                ];
                self.add_parameter(module, "weight", Some(&sizes))
            }
            "PReLU" => self
                .natural(call["num_parameters"])
                .and_then(|count| self.add_parameter(module, "weight", Some(&[count]))),
            "MaxPool1d" | "MaxPool2d" | "AvgPool1d" | "AvgPool2d" => self.set_plain(
                module,
                "stride",
                call.given("stride").unwrap_or(call["kernel_size"]),
            ),
            "LayerNorm" | "RMSNorm" => {
                let sizes = self.naturals(call["normalized_shape"])?;
                self.set_sizes(module, "normalized_shape", &sizes)?;
                let weight = self
                    .truth(call["elementwise_affine"])?
                    .then_some(&sizes[..]);
                self.add_weights(module, weight, weight.filter(|_| has_bias))
            }
            "GroupNorm" | "BatchNorm1d" | "BatchNorm2d" | "InstanceNorm1d" | "InstanceNorm2d" => {
                let channels =
                    [self.natural(call.given("num_channels").unwrap_or(call["num_features"]))?];
                let weight = self.truth(call["affine"])?.then_some(&channels[..]);
                self.add_weights(module, weight, weight.filter(|_| has_bias))?;
                if call.name.starts_with("Batch") {
                    self.add_statistics(module, &channels)
                } else {
                    Ok(())
                }
            }
            "LSTM" | "GRU" | "RNN" | "LSTMCell" | "GRUCell" => {
                self.initialize_recurrent(module, call, has_bias)
            }
            "MultiheadAttention" => self.initialize_attention(module, call, has_bias),
            "TransformerEncoderLayer" => self.initialize_encoder_layer(module, call),
            "TransformerEncoder" => self.initialize_encoder(module, call),
            _ => Ok(()),
        }
    }

    fn set_sizes(&mut self, module: Value, name: &str, sizes: &[usize]) -> Flow<()> {
        let sizes = self.tuple(sizes.iter().copied().map(Value::int).collect())?;
        self.set_plain(module, name, sizes)
    }

    fn add_statistics(&mut self, module: Value, channels: &[usize]) -> Flow<()> {
        for (name, sizes, element) in [
            ("running_mean", channels, Element::Float),
            ("running_var", channels, Element::Float),
            ("num_batches_tracked", &[], Element::Long),
        ] {
            let buffer = self.placeholder(sizes, element)?;
            self.register(module, name, buffer, |members| &mut members.buffers)?;
        }
        Ok(())
    }

    fn initialize_convolution(&mut self, module: Value, call: &Call, has_bias: bool) -> Flow<()> {
        let axes = if call.name == "Conv1d" { 1 } else { 2 };
        for name in ["kernel_size", "stride", "padding", "dilation"] {
            if self.text(call[name]).is_none() {
                let sizes = self.for_each_axis(call[name], axes)?;
                self.set_sizes(module, name, &sizes)?;
            }
        }
        let filters = self.natural(call["out_channels"])?;
        let channels = self.natural(call["in_channels"])? / self.positive(call["groups"])?;
        let weight = [
            vec![filters, channels],
            self.for_each_axis(call["kernel_size"], axes)?,
        ]
        .concat();
        self.add_weights(module, Some(&weight), has_bias.then_some(&[filters]))
    }

    /// `forward` of a layer whose row names a function.
    pub(super) fn run_layer(
        &mut self,
        class: &'static str,
        module: Value,
        arguments: Arguments,
    ) -> Flow<Value> {
        let function = table::rows(class)
            .first()
            .and_then(|row| table::listed(row.function.as_ref()?));
        let (Some(function), &[input], []) =
            (function, &arguments.positional[..], &arguments.keywords[..])
        else {
            return wrong_arguments(class);
        };
        let (_, name) = table::split(class);
        if name == "Identity" {
            return Ok(input);
        }
        self.torch.operation = class;
        let mut given = Arguments::from([input]);
        self.adapt_arguments(name, module, &mut given)?;
        let parameters = table::rows(function)
            .first()
            .map_or(&[][..], |row| &row.signature.parameters[1..]);
        for parameter in parameters {
            let is_given = given
                .keywords
                .iter()
                .any(|(name, _)| **name == *parameter.name);
            let is_attribute = self.own_field(module, parameter.name).is_some()
                || matches!(
                    parameter.name,
                    "weight" | "bias" | "running_mean" | "running_var"
                );
            if is_attribute && !is_given {
                given
                    .keywords
                    .push((parameter.name.into(), self.get(module, parameter.name)?));
            }
        }
        let mut call = self.bind_call(function, &given)?;
        if name.starts_with("BatchNorm") {
            call.arguments.push((
                "num_batches_tracked".into(),
                self.get(module, "num_batches_tracked")?,
            ));
        }
        self.run_call(class, &call)
    }

    /// Fills in the arguments that are not simply the layer's attributes of the same names.
    fn adapt_arguments(&mut self, layer: &str, module: Value, given: &mut Arguments) -> Flow<()> {
        let mut keywords: Vec<(&str, Value)> = Vec::new();
        let rank = self.tensor(given.positional[0])?.rank();
        let axes = if layer.ends_with("1d") { 1 } else { 2 };
        match layer {
            "Unflatten" => keywords.push(("sizes", self.get(module, "unflattened_size")?)),
            "InstanceNorm1d" | "InstanceNorm2d" if rank != axes + 2 => {
                return self.misuse("takes the batch for its channels");
            }
            "InstanceNorm1d" | "InstanceNorm2d" => {
                keywords.push((
                    "num_groups",
                    Value::int(self.tensor(given.positional[0])?.sizes[1]),
                ));
            }
            "BatchNorm1d" | "BatchNorm2d"
                if self.get(module, "track_running_stats")? != Value::bool(true) =>
            {
                return self.misuse("has its statistics turned off");
            }
            "Conv1d" | "Conv2d" => {
                let mode = self.get(module, "padding_mode")?;
                if self.text(mode).as_deref() != Some("zeros") {
                    given.positional[0] =
                        self.padded_for(module, given.positional[0], mode, axes)?;
                    keywords.push(("padding", Value::int(0)));
                }
            }
            _ if layer.contains("Pad") => {
                let sides = self
                    .get(module, "padding")
                    .and_then(|sides| self.listed(sides))?;
                keywords.push((
                    "pad",
                    self.tuple(if sides.len() == 1 {
                        sides.repeat(2 * axes)
                    } else {
                        sides
                    })?,
                ));
                let mode = match &layer[..4] {
                    "Refl" => "reflect",
                    "Repl" => "replicate",
                    _ => "constant",
                };
                keywords.push(("mode", self.string(mode)?));
            }
            _ => {}
        }
        given.keywords.extend(
            keywords
                .into_iter()
                .map(|(name, value)| (Rc::from(name), value)),
        );
        Ok(())
    }

    /// The input of a convolution whose `padding_mode` is not `zeros`.
    fn padded_for(&mut self, module: Value, input: Value, mode: Value, axes: usize) -> Flow<Value> {
        let mut sizes = |name| {
            self.get(module, name)
                .and_then(|sizes| self.for_each_axis(sizes, axes))
        };
        let (kernel, dilation) = (sizes("kernel_size")?, sizes("dilation")?);
        if kernel.contains(&0) {
            return self.misuse("gets a size of 0");
        }
        let padding = self.get(module, "padding")?;
        let sides = self
            .convolution_padding(padding, &kernel, &dilation)?
            .into_iter()
            .rev()
            .flatten();
        let sides = self.tuple(sides.map(Value::int).collect())?;
        self.call_named("F.pad", [input, sides, mode])
    }
}
