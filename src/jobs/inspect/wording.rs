//! Short texts for numbers and names.

use ckpt_core::text::{printable, shortened};

/// Three significant digits, or all of a whole part that is short.
pub fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if (100.0..1e5).contains(&rounded.abs()) {
        return format!("{value:.0}");
    }
    if rounded.abs() >= 1e5 && rounded.is_finite() {
        return format!("{rounded:e}");
    }
    ckpt_core::model::Value::Float(rounded).to_string()
}

/// Keeps a huge value from flooding the terminal.
pub fn cut(text: &str, most: usize) -> String {
    printable(&shortened(text, most))
}

pub fn feature_name(key: Option<&str>, index: usize) -> String {
    match key {
        Some(key) => format!("feature {index} of `{}`", cut(key, 60)),
        None => format!("feature {index}"),
    }
}
