//! ONNX and C.

use std::path::PathBuf;

use ckpt_migrate::{ExportOptions, Port};
use pyo3::prelude::*;

use crate::failure::Result;
use crate::reading::Reading;

#[derive(IntoPyObject)]
pub struct Exported {
    function: Option<String>,
    opset: Option<u32>,
    normalizes: bool,
    inputs: Vec<Described>,
    outputs: Vec<Described>,
    warnings: Vec<String>,
}

#[derive(IntoPyObject)]
struct Described {
    name: String,
    dtype: &'static str,
    shape: Vec<Option<usize>>,
}

impl From<Port> for Described {
    fn from(port: Port) -> Self {
        Self {
            name: port.name,
            dtype: port.dtype,
            shape: port.shape,
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    force: bool,
    outputs: Vec<String>,
    opset: Option<u32>,
    engine: Option<String>,
    raw_frames: bool,
}

#[pyfunction]
pub fn export(
    py: Python<'_>,
    old: PathBuf,
    new: PathBuf,
    reading: &Reading,
    settings: Settings,
) -> Result<Exported> {
    let mut options = ExportOptions::default();
    options.overwrite = settings.force;
    for name in settings.outputs {
        options.outputs.push(name.parse()?);
    }
    options.opset = settings.opset;
    options.engine = settings.engine.as_deref().map(str::parse).transpose()?;
    options.raw_frames = settings.raw_frames;
    let export = py.detach(|| ckpt_migrate::export(old, new, &reading.options, &options))?;
    Ok(Exported {
        function: export.function,
        opset: export.opset,
        normalizes: export.normalizes,
        inputs: export.inputs.into_iter().map(Described::from).collect(),
        outputs: export.outputs.into_iter().map(Described::from).collect(),
        warnings: export.warnings.iter().map(crate::keywords::text).collect(),
    })
}
