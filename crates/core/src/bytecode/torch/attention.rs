//! Attention, and the transformer's encoder.

use super::table::Call;
use super::tensor::{ACROSS_ROWS, Element, Size, Tensor};
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::{Arguments, Value};
use crate::recovered::Binary;
use crate::schedule::Op;

fn keywords<const N: usize>(positional: &[Value], named: [(&str, Value); N]) -> Arguments {
    Arguments {
        positional: positional.to_vec(),
        keywords: named.map(|(name, value)| (name.into(), value)).into(),
    }
}

impl Machine<'_, '_> {
    /// What is added to the scores: minus infinity where a boolean `mask` is `blocks`.
    fn additive(&mut self, mask: &Tensor, blocks: bool) -> Flow<Tensor> {
        if mask.element.is_float() {
            return Ok(mask.clone());
        }
        let (blocked, open) = (self.scalar(f64::NEG_INFINITY)?, self.scalar(0.0)?);
        if blocks {
            self.choose(mask, &blocked, &open)
        } else {
            self.choose(mask, &open, &blocked)
        }
    }

    pub(super) fn causal_mask(&mut self, sizes: [usize; 2]) -> Flow<Tensor> {
        let is_past = self.lower_triangle(sizes, 0)?;
        self.additive(&is_past, false)
    }

    /// Over the last two axes. Returns the result and the weights. Where a query may attend to nothing, torch's
    /// fused function gives zeros, and its plain one NaN.
    fn attend(
        &mut self,
        [query, key, value]: [&Tensor; 3],
        masks: &[Tensor],
        scale: Option<f64>,
        dropout: f64,
        is_fused: bool,
    ) -> Flow<[Tensor; 2]> {
        let last = query.rank().max(1) - 1;
        let scale = scale.unwrap_or_else(|| {
            (query.sizes.last().copied().unwrap_or(1) as f64)
                .sqrt()
                .recip()
        });
        let query = self.with_number(Binary::Mul, query, scale)?;
        let keys = self.transpose(key, last.max(1) - 1, last.max(1))?;
        let mut scores = self.matmul(&query, &keys)?;
        let mut total: Option<Tensor> = None;
        for mask in masks {
            total = Some(match total {
                Some(total) => self.combine(Binary::Add, &total, mask)?,
                None => mask.clone(),
            });
        }
        let mut is_open = None;
        if let Some(mut mask) = total {
            if is_fused {
                is_open = self.open_rows(&mask)?;
            }
            if let Some(is_open) = &is_open {
                let zero = self.scalar(0.0)?;
                mask = self.choose(is_open, &mask, &zero)?;
            }
            scores = self.combine(Binary::Add, &scores, &mask)?;
        }
        let mut weights = self.softmax(&scores, scores.rank() - 1)?;
        if let Some(is_open) = &is_open {
            weights = self.combine(Binary::Mul, &weights, is_open)?;
        }
        let weights = self.dropout(&weights, dropout, &[])?;
        Ok([self.matmul(&weights, value)?, weights])
    }

    /// Whether each query may attend to anything. `None` if a constant mask shows that all may.
    fn open_rows(&mut self, mask: &Tensor) -> Flow<Option<Tensor>> {
        let greatest =
            self.reduce_tensor(crate::recovered::Op::Amax, mask, &[mask.rank().max(1) - 1])?;
        let is_open = self.number_with(Binary::Less, f64::NEG_INFINITY, &greatest)?;
        let is_surely_open = self
            .mask_values(&is_open)?
            .is_some_and(|rows| rows.iter().all(|&row| row != 0.0));
        Ok((!is_surely_open).then_some(is_open))
    }

    pub(super) fn scaled_dot_product(&mut self, call: &Call) -> Flow<Tensor> {
        let [query, key, value] = [
            self.tensor(call["query"])?,
            self.tensor(call["key"])?,
            self.tensor(call["value"])?,
        ];
        self.require_free_axes(&key, 2)?;
        if query.rank() != key.rank() {
            return self.misuse("gets tensors with different numbers of axes");
        }
        let mut masks = Vec::new();
        if let Some(mask) = self.optional_tensor(call.given("attn_mask"))? {
            masks.push(self.additive(&mask, false)?);
        }
        if self.truth(call["is_causal"])? {
            self.require_free_axes(&query, 2)?;
            masks.push(self.causal_mask([&query, &key].map(|x| x.sizes[x.rank() - 2]))?);
        }
        let scale = call
            .given("scale")
            .map(|scale| self.real(scale))
            .transpose()?;
        let dropout = self.real(call["dropout_p"])?;
        self.attend([&query, &key, &value], &masks, scale, dropout, true)
            .map(|[result, _]| result)
    }

    pub(super) fn initialize_attention(
        &mut self,
        module: Value,
        call: &Call,
        has_bias: bool,
    ) -> Flow<()> {
        let width = self.positive(call["embed_dim"])?;
        let mut size = |name| {
            call.given(name)
                .map_or(Ok(width), |size| self.positive(size))
        };
        let widths = [width, size("kdim")?, size("vdim")?];
        let is_packed = widths == [width; 3];
        for (name, inputs) in ["q_proj_weight", "k_proj_weight", "v_proj_weight"]
            .into_iter()
            .zip(widths)
        {
            self.add_parameter(module, name, (!is_packed).then_some(&[width, inputs]))?;
        }
        self.add_parameter(
            module,
            "in_proj_weight",
            is_packed.then_some(&[3 * width, width]),
        )?;
        self.add_parameter(module, "in_proj_bias", has_bias.then_some(&[3 * width]))?;
        let projection = self.call_named(
            "nn.Linear",
            [call["embed_dim"], call["embed_dim"], call["bias"]],
        )?;
        self.add_child(module, "out_proj", projection)?;
        let head = width / self.positive(call["num_heads"])?;
        for (name, value) in [
            ("head_dim", Value::int(head)),
            ("kdim", Value::int(widths[1])),
            ("vdim", Value::int(widths[2])),
            ("bias", Value::Null),
        ] {
            self.set_plain(module, name, value)?;
        }
        Ok(())
    }

    fn tensor_attribute(&mut self, module: Value, name: &str) -> Flow<Option<Tensor>> {
        let value = self.get(module, name)?;
        self.optional_tensor(Some(value))
    }

    /// The query, the key and the value, as `[rows, heads, steps, features]`.
    fn heads(&mut self, module: Value, call: &Call, is_batch_first: bool) -> Flow<Vec<Tensor>> {
        let count = self
            .get(module, "num_heads")
            .and_then(|count| self.positive(count))?;
        let width = self
            .get(module, "embed_dim")
            .and_then(|width| self.positive(width))?;
        let (packed, biases) = (
            self.tensor_attribute(module, "in_proj_weight")?,
            self.tensor_attribute(module, "in_proj_bias")?,
        );
        let mut heads = Vec::new();
        for (at, name) in ["query", "key", "value"].into_iter().enumerate() {
            let x = self.tensor(call[name])?;
            if x.rank() != 3 {
                return self.misuse(ACROSS_ROWS);
            }
            let x = if is_batch_first {
                x
            } else {
                self.transpose(&x, 0, 1)?
            };
            let mut part = |all: &Tensor| match all.rank() {
                0 => self.misuse("has a weight without axes"),
                _ => self.slice_along(all, 0, at * width..(at + 1) * width),
            };
            let (weight, bias) = (
                packed.as_ref().map(&mut part).transpose()?,
                biases.as_ref().map(part).transpose()?,
            );
            let Some(weight) =
                weight.or(self.tensor_attribute(module, &format!("{}_proj_weight", &name[..1]))?)
            else {
                return self.misuse("has no weights");
            };
            let projected = self.linear(&x, &weight, bias.as_ref())?;
            let split = self.respan(&projected, 2..3, &[Size::Fixed(count), Size::Free])?;
            heads.push(self.transpose(&split, 1, 2)?);
        }
        Ok(heads)
    }

    /// The numbers of a mask that depends only on constants and the state dict.
    fn mask_values(&mut self, mask: &Tensor) -> Flow<Option<Vec<f32>>> {
        let values = self.torch.recorder.values(mask.step);
        self.recorded(values)
    }

    pub(super) fn run_attention(&mut self, module: Value, call: &Call) -> Flow<Value> {
        let is_fused = !self.truth(call["need_weights"])?;
        let is_batch_first = self
            .get(module, "batch_first")
            .and_then(|flag| self.truth(flag))?;
        let heads = self.heads(module, call, is_batch_first)?;
        let mut masks = Vec::new();
        if let Some(mask) = self.optional_tensor(call.given("attn_mask"))? {
            let mask = if mask.rank() == 3 {
                self.respan(&mask, 0..1, &heads[0].shape()[..2])?
            } else {
                mask
            };
            masks.push(self.additive(&mask, true)?);
        }
        // It is a hint, on which some of torch's kernels ignore the mask.
        if call
            .given("is_causal")
            .map_or(Ok(false), |hint| self.truth(hint))?
        {
            let causal = self.causal_mask([heads[0].sizes[2], heads[1].sizes[2]])?;
            let given = masks
                .first()
                .cloned()
                .map(|mask| self.mask_values(&mask))
                .transpose()?;
            if given.flatten() != self.mask_values(&causal)? {
                return self.misuse("calls a mask causal that is not");
            }
        }
        if let Some(mask) = self.optional_tensor(call.given("key_padding_mask"))? {
            if mask.rank() != 2 {
                return self.misuse("gets a padding mask that is no matrix");
            }
            let mask = self.respan(&mask, 1..1, &[Size::Fixed(1); 2])?;
            masks.push(self.additive(&mask, true)?);
        }
        let is_training = self
            .get(module, "training")
            .and_then(|flag| self.truth(flag))?;
        let dropout = if is_training {
            self.get(module, "dropout")
                .and_then(|rate| self.real(rate))?
        } else {
            0.0
        };
        let [result, mut weights] = self.attend(
            [&heads[0], &heads[1], &heads[2]],
            &masks,
            None,
            dropout,
            is_fused,
        )?;

        let result = self.transpose(&result, 1, 2)?;
        let result = self.merge_axes(&result, 2, 3)?;
        let projection = self.get(module, "out_proj")?;
        let (weight, bias) = (
            self.get(projection, "weight")
                .and_then(|weight| self.tensor(weight))?,
            self.tensor_attribute(projection, "bias")?,
        );
        let result = self.linear(&result, &weight, bias.as_ref())?;
        let result = if is_batch_first {
            result
        } else {
            self.transpose(&result, 0, 1)?
        };
        if self.truth(call["average_attn_weights"])? {
            weights = self
                .mean_over(&weights, &[1])
                .and_then(|mean| self.squeeze(&mean, &[1]))?;
        }
        let weights = if !is_fused {
            self.new_variable(weights)?
        } else {
            Value::None
        };
        let pair = vec![self.new_variable(result)?, weights];
        self.tuple(pair)
    }

    pub(super) fn initialize_encoder_layer(&mut self, module: Value, call: &Call) -> Flow<()> {
        let [width, inner, rate, bias] =
            ["d_model", "dim_feedforward", "dropout", "bias"].map(|name| call[name]);
        let attention = keywords(
            &[width, call["nhead"], rate, bias],
            [("batch_first", call["batch_first"])],
        );
        let norm = keywords(&[width, call["layer_norm_eps"]], [("bias", bias)]);
        for (name, class, arguments) in [
            ("self_attn", "nn.MultiheadAttention", attention),
            ("linear1", "nn.Linear", [width, inner, bias].into()),
            ("dropout", "nn.Dropout", [rate].into()),
            ("linear2", "nn.Linear", [inner, width, bias].into()),
            ("norm1", "nn.LayerNorm", norm.clone()),
            ("norm2", "nn.LayerNorm", norm),
            ("dropout1", "nn.Dropout", [rate].into()),
            ("dropout2", "nn.Dropout", [rate].into()),
        ] {
            let child = self.call_named(class, arguments)?;
            self.add_child(module, name, child)?;
        }
        let activation = match self.text(call["activation"]).as_deref() {
            Some("relu") => Value::Native("torch.nn.functional.relu"),
            Some("gelu") => Value::Native("torch.nn.functional.gelu"),
            _ => call["activation"],
        };
        self.set_module_attribute(module, &"activation".into(), activation)
    }

    /// Runs these attributes of `module` in turn.
    pub(super) fn through(&mut self, module: Value, names: &[&str], x: Value) -> Flow<Value> {
        names.iter().try_fold(x, |x, name| {
            self.get(module, name)
                .and_then(|layer| self.call(layer, [x].into()))
        })
    }

    /// Outside training, torch has a fused kernel that blocks wherever a mask is not 0.
    fn require_hard_mask(&mut self, mask: Option<Value>) -> Flow<()> {
        const BLOCKING: f32 = -1e4;
        let Some(mask) = self
            .optional_tensor(mask)?
            .filter(|mask| mask.element != Element::Bool)
        else {
            return Ok(());
        };
        let values = self.mask_values(&mask)?;
        if values.is_some_and(|values| {
            values
                .iter()
                .all(|&value| value == 0.0 || value <= BLOCKING)
        }) {
            Ok(())
        } else {
            self.misuse("gets a mask of floats that torch's kernels treat differently")
        }
    }

    pub(super) fn run_encoder_layer(&mut self, module: Value, call: &Call) -> Flow<Value> {
        let attention = self.get(module, "self_attn")?;
        if self.torch.phase == super::Phase::Pass
            && self
                .get(attention, "batch_first")
                .and_then(|flag| self.truth(flag))?
        {
            self.require_hard_mask(call.given("src_mask"))?;
            self.require_hard_mask(call.given("src_key_padding_mask"))?;
        }
        let is_norm_first = self
            .get(module, "norm_first")
            .and_then(|flag| self.truth(flag))?;
        let mut x = call["src"];
        for norm in ["norm1", "norm2"] {
            let input = if is_norm_first {
                self.through(module, &[norm], x)?
            } else {
                x
            };
            let change = if norm == "norm1" {
                let masks = [
                    ("attn_mask", call["src_mask"]),
                    ("key_padding_mask", call["src_key_padding_mask"]),
                    ("is_causal", call["is_causal"]),
                    ("need_weights", Value::bool(false)),
                ];
                let pair = self.call(attention, keywords(&[input; 3], masks))?;
                self.item(pair, Value::int(0))
                    .and_then(|result| self.through(module, &["dropout1"], result))?
            } else {
                self.through(
                    module,
                    &["linear1", "activation", "dropout", "linear2", "dropout2"],
                    input,
                )?
            };
            x = self.binary(Op::Add, x, change)?;
            if !is_norm_first {
                x = self.through(module, &[norm], x)?;
            }
        }
        Ok(x)
    }

    pub(super) fn initialize_encoder(&mut self, module: Value, call: &Call) -> Flow<()> {
        let copies =
            (0..self.positive(call["num_layers"])?).map(|_| self.deep_copy(call["encoder_layer"]));
        let copies = copies.collect::<Flow<_>>()?;
        let layers = self
            .list(copies)
            .and_then(|copies| self.call_named("nn.ModuleList", [copies]))?;
        self.add_child(module, "layers", layers)?;
        self.set_module_attribute(module, &"norm".into(), call["norm"])
    }

    pub(super) fn run_encoder(&mut self, module: Value, call: &Call) -> Flow<Value> {
        let layers = self
            .get(module, "layers")
            .and_then(|layers| self.collect(layers))?;
        let is_causal = Value::bool(self.truth(call["is_causal"])?);
        let mut x = call["src"];
        for layer in layers {
            if call.given("src_key_padding_mask").is_some() {
                let attention = self.get(layer, "self_attn")?;
                let mut flag =
                    |owner, name| self.get(owner, name).and_then(|flag| self.truth(flag));
                if flag(module, "enable_nested_tensor")?
                    && flag(attention, "batch_first")?
                    && !flag(layer, "norm_first")?
                {
                    return self.misuse("gives other values at padded steps outside training, unless it has `enable_nested_tensor=False`");
                }
            }
            let masks = [
                ("src_mask", call["mask"]),
                ("src_key_padding_mask", call["src_key_padding_mask"]),
                ("is_causal", is_causal),
            ];
            x = self.call(layer, keywords(&[x], masks))?;
        }
        if self.get(module, "norm")? == Value::None {
            Ok(x)
        } else {
            self.through(module, &["norm"], x)
        }
    }
}
