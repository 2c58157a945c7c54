//! The page of what differs between two files.

use std::path::Path;

use ckpt_core::text::listed;
use maud::html;

use super::chart::bar;
use super::{name, page, table};
use crate::cli::findings::counted;
use crate::jobs::Difference;
use crate::jobs::inspect::wording::{cut, short};

pub fn diff(paths: [&Path; 2], difference: &Difference) -> String {
    let [a, b] = paths.map(|path| name(path, path));
    let side = |text: &Option<String>| cut(text.as_deref().unwrap_or("(none)"), 300);
    let values = difference
        .differences
        .iter()
        .map(|each| vec![cut(&each.key, 120), side(&each.a), side(&each.b)]);
    let layers = &difference.layers;
    let farthest = layers
        .iter()
        .map(|layer| layer.relative)
        .filter(|share| share.is_finite())
        .fold(0.0, f64::max);
    let rows = layers.iter().map(|layer| {
        vec![
            cut(&layer.name, 120),
            short(layer.distance),
            short(layer.relative),
            short(layer.largest),
        ]
    });
    let body = html! {
        @if difference.same { p.card { "There is no difference." } }
        @if !difference.not_compared.is_empty() {
            p.card.warning { "Not compared, since a file's was refused: " (cut(&listed(&Vec::from_iter(&difference.not_compared)), 600)) }
        }
        @if !difference.differences.is_empty() { h2 { "What changed" } (table(&["key", "first", "second"], 3, values)) }
        @if !difference.state.is_empty() { p.muted { "The state of training differs in " (cut(&difference.state.join(", "), 600)) "." } }
        @if !layers.is_empty() {
            h2 { "How far each layer moved" }
            p.muted { "The distance, as a share of the layer's norm in the first file. " (counted(difference.unmoved_layers, "layer")) " did not move." }
            @for layer in layers { (bar(&layer.name, [0.0, layer.relative / farthest, layer.relative / farthest], &format!("{}%", short(100.0 * layer.relative)))) }
            details { summary { "All numbers" } (table(&["layer", "distance", "relative", "largest"], 1, rows)) }
        }
    };
    page(&format!("{a} → {b}"), &body)
}
