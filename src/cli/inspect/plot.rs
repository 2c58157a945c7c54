//! A schedule as a few rows of blocks, from the start of training to its planned end.

use crate::schedule::Schedule;

const WIDTH: usize = 56;
const HEIGHT: usize = 4;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// `now` is the progress remaining, which gets a mark.
pub fn plot(schedule: &Schedule, now: f64) -> Vec<String> {
    let values: Vec<_> = (0..WIDTH).map(|column| schedule.at(1.0 - column as f64 / (WIDTH - 1) as f64).ok()).collect();
    let (low, high) = values.iter().flatten().fold((0.0_f64, 0.0_f64), |(low, high), &value| (low.min(value), high.max(value)));
    let eighths = |value: f64| 1 + ((value - low) / (high - low) * (8 * HEIGHT - 1) as f64).round() as usize;
    let row = |row: usize| {
        let blocks: String = values.iter().map(|value| BLOCKS[value.map_or(0, eighths).saturating_sub(8 * row).min(8)]).collect();
        let label = if row == 0 {
            short(low)
        } else if row == HEIGHT - 1 {
            short(high)
        } else {
            String::new()
        };
        format!("{label:>9} │{}", blocks.trim_end())
    };
    let mark = ((1.0 - now).clamp(0.0, 1.0) * (WIDTH - 1) as f64).round() as usize;
    let value = schedule.at(now).map_or_else(|_| "no value".to_owned(), short);
    let axis = format!("{:>9} └{}▲{} now: {value}", "", "─".repeat(mark), "─".repeat(WIDTH - 1 - mark));
    (0..HEIGHT).rev().map(row).chain([axis]).collect()
}

/// Three significant digits.
fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    crate::model::Value::Float(rounded).to_string()
}
