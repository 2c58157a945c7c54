//! What every part of the manifest is declared with.

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::model::DType;

/// Declares a part of the manifest.
macro_rules! wire {
    ($($item:item)*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        $item
    )*};
}
pub(super) use wire;

pub(super) type Table<T> = IndexMap<String, T>;

pub(super) fn dtype(name: &str) -> Result<DType> {
    DType::named(name).ok_or_else(|| {
        Error::damaged(format!(
            "`{}` is not a dtype",
            crate::text::shortened(name, 30)
        ))
    })
}
