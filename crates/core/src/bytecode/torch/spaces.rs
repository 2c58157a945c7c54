//! Gymnasium's spaces, and SB3's functions on them.

use std::rc::Rc;

use super::Item;
use super::table::{self, Call};
use super::tensor::Element;
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Arguments, Object, Value};
use crate::model::{DType, Space, Tensor};

/// The width of a flat observation, once SB3 has made its choices one-hot.
fn flat_width(space: &Space) -> Option<usize> {
    match space {
        Space::Dict(parts) => parts
            .iter()
            .try_fold(0_usize, |sum, (_, part)| sum.checked_add(flat_width(part)?)),
        _ => Some(
            space
                .prepared_shape()?
                .into_iter()
                .fold(1, usize::saturating_mul),
        ),
    }
}

impl Machine<'_, '_> {
    pub(super) fn new_space(&mut self, space: &Space) -> Flow<Value> {
        self.reserve(space.parts().len())?;
        self.new_item(Item::Space(Rc::new(space.clone())))
    }

    pub(super) fn space(&mut self, value: Value) -> Flow<Rc<Space>> {
        match self.object(value).as_deref() {
            Some(Object::Torch(Item::Space(space))) => Ok(Rc::clone(space)),
            _ => self.cannot("takes for a space", value),
        }
    }

    pub(super) fn class_of_space(&mut self, space: &Space) -> Flow<Value> {
        let package = if self.torch.is_gym {
            "gym"
        } else {
            "gymnasium"
        };
        let class = table::listed(&format!("{package}.spaces.{}", space.kind().path().1));
        class
            .map(Value::Native)
            .map_or_else(|| refuse(format!("uses the space {space}")), Ok)
    }

    /// The dict of a `Dict`.
    pub(super) fn subspaces(&mut self, space: &Space) -> Flow<Option<Value>> {
        let Space::Dict(parts) = space else {
            return Ok(None);
        };
        let mut items = Vec::new();
        for (key, part) in parts.iter() {
            items.extend([self.string(key)?, self.new_space(part)?]);
        }
        self.make(Object::Items(Collection::Dict, items)).map(Some)
    }

    /// The executor's own arrays have two axes at most, and no narrow integers.
    fn numpy_array(&mut self, array: &Tensor) -> Flow<Value> {
        match self
            .saved
            .array(array, self.versions.is_numpy_1 == Some(true))
        {
            Some(array) => self.make(array),
            None => self.tensor_of_saved(array).and_then(|x| self.new_numpy(x)),
        }
    }

    /// `None` only where the attribute is certainly missing.
    pub(super) fn space_attribute(
        &mut self,
        owner: Value,
        space: &Space,
        name: &str,
    ) -> Flow<Option<Value>> {
        let found = match (name, space) {
            ("shape", _) => match space.shape() {
                Some(shape) => self.tuple(shape.iter().copied().map(Value::int).collect()),
                None => Ok(Value::None),
            },
            ("low", Space::Box { low: array, .. })
            | ("high", Space::Box { high: array, .. })
            | ("nvec", Space::MultiDiscrete { counts: array, .. }) => self.numpy_array(array),
            ("n", Space::Discrete { n, .. }) => Ok(Value::int(*n)),
            (
                "n",
                Space::MultiBinary {
                    shape,
                    is_count: true,
                },
            ) => Ok(Value::int(shape[0])),
            ("start", Space::Discrete { start, .. }) => Ok(Value::int(*start)),
            ("spaces", Space::Dict(_)) => return self.subspaces(space),
            ("keys" | "values" | "items", Space::Dict(_)) | ("sample", _) => {
                return self.method_of("gymnasium.spaces.Space", name, owner);
            }
            ("dtype", Space::Box { low, .. }) if low.dtype() == DType::F32 => {
                Ok(Value::Native("np.float32"))
            }
            ("dtype", Space::Box { low, .. }) if low.dtype() == DType::F64 => {
                Ok(Value::Native("np.float64"))
            }
            ("dtype", Space::Box { low, .. }) if low.dtype() == DType::U8 => {
                Ok(Value::Native("numpy.uint8"))
            }
            ("n", Space::MultiBinary { .. }) | ("spaces", Space::Tuple(_)) => {
                self.cannot(&format!("reads `{name}` of"), owner)
            }
            ("low" | "high" | "nvec" | "n" | "spaces" | "keys" | "values" | "items", _) => {
                return Ok(None);
            }
            _ => self.cannot(&format!("reads `{name}` of"), owner),
        };
        found.map(Some)
    }

    fn sample(&mut self, space: &Space) -> Flow<Value> {
        if let Space::Dict(parts) = space {
            let mut items = Vec::new();
            for (key, part) in parts.iter() {
                items.extend([self.string(key)?, self.sample(part)?]);
            }
            return self.make(Object::Items(Collection::Dict, items));
        }
        let (Some(shape), Some(element)) = (space.shape(), Element::of(space.dtype())) else {
            return self.misuse(&format!("samples {space}"));
        };
        let like = super::tensor::Tensor {
            step: 0,
            sizes: shape.to_vec(),
            batch: None,
            element,
        };
        let sample = self.unknown(&like, "is random")?;
        self.new_numpy(sample)
    }

    fn new_box(&mut self, call: &Call) -> Flow<Value> {
        let dtype = match self.element_or(call.given("dtype"), Element::Float)? {
            Element::Byte => DType::U8,
            Element::Float => DType::F32,
            Element::Double => DType::F64,
            _ => return self.misuse("has a dtype that cannot be followed"),
        };
        let [low, high] = [
            self.tensor_of_data(call["low"])?,
            self.tensor_of_data(call["high"])?,
        ];
        let shape = match call.given("shape") {
            Some(shape) => self.sizes(shape)?,
            None if low.rank().max(high.rank()) == 0 => return self.misuse("has no shape"),
            None => {
                if low.rank() > 0 {
                    low.shape()
                } else {
                    high.shape()
                }
            }
        };
        let mut bound = |bound| {
            let spread = self.expand(bound, &shape)?;
            self.reserve(spread.count() / 4)?;
            let values: Vec<f64> = self.values(&spread)?.into_iter().map(f64::from).collect();
            Ok::<_, crate::bytecode::stop::Stop>(Tensor::from_f64_as(
                dtype,
                &spread.sizes,
                &values,
            )?)
        };
        let space = Space::bounded(bound(&low)?, bound(&high)?)?;
        self.new_space(&space)
    }

    pub(super) fn is_image(&mut self, space: &Space, is_normalized: bool) -> Flow<bool> {
        self.charge(space.flat_len().unwrap_or(0) / 64)?;
        Ok(
            matches!(space, Space::Box { low, .. } if low.shape().len() == 3)
                && (is_normalized || space.is_image()),
        )
    }

    pub(super) fn flat_width(&mut self, space: &Space) -> Flow<Value> {
        self.charge(space.parts().len())?;
        flat_width(space)
            .map(Value::int)
            .map_or_else(|| self.misuse(&format!("flattens {space}")), Ok)
    }

    pub(super) fn call_on_space(&mut self, call: &Call) -> Flow<Value> {
        let Some(given) = ["space", "observation_space", "action_space"]
            .into_iter()
            .find_map(|name| call.given(name))
        else {
            return self.new_box(call);
        };
        let space = self.space(given)?;
        let shape = space.shape().unwrap_or_default();
        let is_channels_first = shape.first() == shape.iter().min();
        match call.name {
            "sample" => self.sample(&space),
            "flatdim" | "get_flattened_obs_dim" => self.flat_width(&space),
            "get_action_dim" => space
                .flat_len()
                .map(Value::int)
                .map_or_else(|| self.misuse("gets no action space"), Ok),
            "is_image_space_channels_first" => Ok(Value::bool(is_channels_first)),
            "is_image_space" => {
                let is_normalized = self.truth(call["normalized_image"])?;
                let has_colours =
                    || matches!(shape[if is_channels_first { 0 } else { 2 }], 1 | 3 | 4);
                Ok(Value::bool(
                    self.is_image(&space, is_normalized)?
                        && (!self.truth(call["check_channels"])? || has_colours()),
                ))
            }
            view => {
                let parts = self.subspaces(&space)?.unwrap_or(Value::None);
                self.get(parts, view)
                    .and_then(|method| self.call(method, Arguments::default()))
            }
        }
    }
}
