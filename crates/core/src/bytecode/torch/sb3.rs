//! The layers of `stable_baselines3.common.torch_layers`.

use super::table::{Call, SB3_LAYERS};
use super::tensor::Element;
use crate::bytecode::machine::Machine;
use crate::bytecode::signatures::Kind;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::{Arguments, Value};
use crate::lowering::NATURE_CNN;
use crate::schedule::Op;

const RELU: Value = Value::Native("torch.nn.ReLU");

impl Machine<'_, '_> {
    pub(super) fn initialize_sb3_layer(&mut self, module: Value, call: &Call) -> Flow<()> {
        self.initialize_module(module)?;
        if call.name == "MlpExtractor" {
            return self.initialize_mlp_extractor(module, call);
        }
        let space = call["observation_space"];
        self.set_plain(module, "_observation_space", space)?;
        let width = match call.name {
            "FlattenExtractor" => {
                let flatten = self.call_named("nn.Flatten", [])?;
                self.add_child(module, "flatten", flatten)?;
                self.space(space)
                    .and_then(|space| self.flat_width(&space))?
            }
            "NatureCNN" => self
                .initialize_nature_cnn(module, call)
                .map(|()| call["features_dim"])?,
            "CombinedExtractor" => self.initialize_combined(module, call)?,
            _ => call["features_dim"],
        };
        self.set_plain(module, "_features_dim", width)
    }

    fn add_sequential(&mut self, module: Value, name: &str, layers: Vec<Value>) -> Flow<Value> {
        let sequential = self
            .list(layers)
            .and_then(|layers| self.sequential(layers))?;
        self.add_child(module, name, sequential)
            .map(|()| sequential)
    }

    fn initialize_nature_cnn(&mut self, module: Value, call: &Call) -> Flow<()> {
        let space = self.space(call["observation_space"])?;
        let Some(&[mut channels, height, width]) = space.shape() else {
            return self.misuse(&format!("cannot read {space}"));
        };
        let image = self.placeholder(&[1, channels, height, width], Element::Float)?;
        let mut layers = Vec::new();
        for (filters, kernel, stride) in NATURE_CNN {
            layers.push(self.call_named(
                "nn.Conv2d",
                [channels, filters, kernel, stride].map(Value::int),
            )?);
            layers.push(self.call(RELU, Arguments::default())?);
            channels = filters;
        }
        layers.push(self.call_named("nn.Flatten", [])?);
        let cnn = self.add_sequential(module, "cnn", layers)?;
        let features = self
            .call(cnn, [image].into())
            .and_then(|features| self.tensor(features))?;
        let linear = self.call_named(
            "nn.Linear",
            [Value::int(features.count()), call["features_dim"]],
        )?;
        let layers = vec![linear, self.call(RELU, Arguments::default())?];
        self.add_sequential(module, "linear", layers).map(drop)
    }

    /// Returns the width of the features.
    fn initialize_combined(&mut self, module: Value, call: &Call) -> Flow<Value> {
        let extractors = self.call_named("nn.ModuleDict", [])?;
        let is_normalized = self.truth(call["normalized_image"])?;
        let mut total = Value::int(0);
        for (key, part) in self.entries(call["observation_space"])? {
            let space = self.space(part)?;
            let (extractor, width) = if self.is_image(&space, is_normalized)? {
                let width = call["cnn_output_dim"];
                (
                    self.call_named(&format!("{SB3_LAYERS}.NatureCNN"), [part, width])?,
                    width,
                )
            } else {
                (self.call_named("nn.Flatten", [])?, self.flat_width(&space)?)
            };
            self.set_item(extractors, key, extractor)?;
            total = self.binary(Op::Add, total, width)?;
        }
        self.add_child(module, "extractors", extractors)
            .map(|()| total)
    }

    fn initialize_mlp_extractor(&mut self, module: Value, call: &Call) -> Flow<()> {
        let architecture = call["net_arch"];
        for (key, child, attribute) in [
            ("pi", "policy_net", "latent_dim_pi"),
            ("vf", "value_net", "latent_dim_vf"),
        ] {
            let key = self.string(key)?;
            let widths = match self.is_of_kind(architecture, Kind::Dict)? {
                true if self.contains(architecture, key)? => self
                    .item(architecture, key)
                    .and_then(|widths| self.collect(widths))?,
                true => Vec::new(),
                false => self.collect(architecture)?,
            };
            let (mut layers, mut last) = (Vec::new(), call["feature_dim"]);
            for width in widths {
                layers.push(
                    self.call_named("nn.Linear", [std::mem::replace(&mut last, width), width])?,
                );
                layers.push(self.call(call["activation_fn"], Arguments::default())?);
            }
            self.add_sequential(module, child, layers)?;
            self.set_plain(module, attribute, last)?;
        }
        Ok(())
    }

    pub(super) fn run_sb3_layer(&mut self, class: &str, module: Value, call: &Call) -> Flow<Value> {
        let x = call.given("features").unwrap_or(call["observations"]);
        match (class, call.name) {
            ("FlattenExtractor", _) => self.through(module, &["flatten"], x),
            ("NatureCNN", _) => self.through(module, &["cnn", "linear"], x),
            ("CombinedExtractor", _) => {
                let mut parts = Vec::new();
                for (key, extractor) in self
                    .get(module, "extractors")
                    .and_then(|extractors| self.entries(extractors))?
                {
                    parts.push(
                        self.item(x, key)
                            .and_then(|part| self.call(extractor, [part].into()))?,
                    );
                }
                self.list(parts)
                    .and_then(|parts| self.call_named("torch.cat", [parts, Value::int(1)]))
            }
            (_, "forward_actor") => self.through(module, &["policy_net"], x),
            (_, "forward_critic") => self.through(module, &["value_net"], x),
            _ => {
                let both = vec![
                    self.through(module, &["forward_actor"], x)?,
                    self.through(module, &["forward_critic"], x)?,
                ];
                self.tuple(both)
            }
        }
    }

    pub(super) fn create_mlp(&mut self, call: &Call) -> Flow<Value> {
        let mut classes = |name| {
            call.given(name)
                .map_or(Ok(Vec::new()), |classes| self.collect(classes))
        };
        let (before, after) = (
            classes("pre_linear_modules")?,
            classes("post_linear_modules")?,
        );
        let hidden = self.collect(call["net_arch"])?;
        let output = (self.whole(call["output_dim"])? > 0).then_some(call["output_dim"]);
        let (mut layers, mut last) = (Vec::new(), call["input_dim"]);
        for (at, width) in hidden.iter().copied().chain(output).enumerate() {
            for &class in &before {
                layers.push(self.call(class, [last].into())?);
            }
            layers.push(self.call_named(
                "nn.Linear",
                [
                    std::mem::replace(&mut last, width),
                    width,
                    call["with_bias"],
                ],
            )?);
            if at < hidden.len() {
                for &class in &after {
                    layers.push(self.call(class, [width].into())?);
                }
                layers.push(self.call(
                    call.given("activation_fn").unwrap_or(RELU),
                    Arguments::default(),
                )?);
            }
        }
        if self.truth(call["squash_output"])? {
            layers.push(self.call_named("nn.Tanh", [])?);
        }
        self.list(layers)
    }
}
