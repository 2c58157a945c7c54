//! The difference between two files as text.

use ckpt_core::text::listed;

use crate::cli::program::{BOLD, YELLOW};
use crate::cli::table;
use crate::jobs::inspect::wording::{cut, short};
use crate::jobs::{ChangedValue, Difference};

const LONGEST_VALUE: usize = 200;

pub fn text(difference: &Difference) -> String {
    let mut text = String::new();
    for ChangedValue { key, a, b } in &difference.differences {
        let [a, b] = [a, b].map(|side| cut(side.as_deref().unwrap_or("(none)"), LONGEST_VALUE));
        let note = if a == b {
            " (they differ beyond what is shown)"
        } else {
            ""
        };
        text += &format!("{BOLD}{}{BOLD:#}  {a} → {b}{note}\n", cut(key, 120));
    }
    if !difference.state.is_empty() {
        text += &format!(
            "The state of training differs in {}.\n",
            cut(&difference.state.join(", "), 600)
        );
    }
    if difference.same {
        text += "There is no difference.\n";
    } else if difference.layers.is_empty() && difference.unmoved_layers > 0 {
        text += "No layer that both have has moved.\n";
    } else if !difference.layers.is_empty() {
        text += &layers(difference);
    }
    if !difference.not_compared.is_empty() {
        let keys = cut(&listed(&Vec::from_iter(&difference.not_compared)), 600);
        text += &format!("{YELLOW}not compared{YELLOW:#}, since a file's was refused: {keys}\n");
    }
    text
}

fn layers(difference: &Difference) -> String {
    let rows = difference.layers.iter().map(|layer| {
        vec![
            short(layer.distance),
            short(layer.relative),
            short(layer.largest),
            cut(&layer.name, 120),
        ]
    });
    let text = format!(
        "\n{}",
        table::text(&["moved by", "relative", "largest", "layer"], rows)
    );
    match difference.unmoved_layers {
        0 => text,
        count => text + &format!("and {count} not at all\n"),
    }
}
