//! Numbers as rows of blocks.

use crate::jobs::inspect::wording::short;
use ckpt_core::schedule::Schedule;

const WIDTH: usize = 56;
const HEIGHT: usize = 4;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// `now` is the progress remaining, which gets a mark.
pub fn plot(schedule: &Schedule, now: f64) -> String {
    let values: Vec<_> = (0..WIDTH)
        .map(|column| schedule.at(1.0 - column as f64 / (WIDTH - 1) as f64).ok())
        .collect();
    let mark = ((1.0 - now).clamp(0.0, 1.0) * (WIDTH - 1) as f64).round() as usize;
    let value = schedule
        .at(now)
        .map_or_else(|_| "no value".to_owned(), short);
    let axis = format!(
        "{:>9} └{}▲{} now: {value}\n",
        "",
        "─".repeat(mark),
        "─".repeat(WIDTH - 1 - mark)
    );
    bars(&values) + &axis
}

/// A column for each value, on a scale that holds them all and 0.
fn bars(values: &[Option<f64>]) -> String {
    let low = values.iter().flatten().copied().fold(0.0, f64::min);
    let high = values.iter().flatten().copied().fold(0.0, f64::max);
    let mut text = String::new();
    for row in (0..HEIGHT).rev() {
        let mut blocks = String::new();
        for value in values {
            let eighths = value.map_or(0, |value| {
                1 + ((value - low) / (high - low) * (8 * HEIGHT - 1) as f64).round() as usize
            });
            blocks.push(BLOCKS[eighths.saturating_sub(8 * row).min(8)]);
        }
        let label = match row {
            0 => short(low),
            _ if row == HEIGHT - 1 => short(high),
            _ => String::new(),
        };
        text += &format!("{label:>9} │{}\n", blocks.trim_end());
    }
    text
}

/// One row, from the least value to the greatest, with that range behind it. `!` is a value that is
/// not finite.
pub fn sparkline(values: &[Option<f64>]) -> Option<String> {
    let finite = values
        .iter()
        .flatten()
        .copied()
        .filter(|value| value.is_finite());
    let low = finite.clone().reduce(f64::min)?;
    let high = finite.fold(low, f64::max);
    let is_logarithmic = low > 0.0 && high > 1e3 * low;
    let scaled = |value: f64| if is_logarithmic { value.ln() } else { value };
    let mut line = String::new();
    for column in values.chunks(values.len().div_ceil(WIDTH)) {
        let known = column.iter().flatten().copied();
        line.push(match known.clone().reduce(f64::max) {
            None => ' ',
            Some(_) if !known.clone().all(f64::is_finite) => '!',
            Some(value) => {
                let share = (scaled(value) - scaled(low)) / (scaled(high) - scaled(low));
                BLOCKS[1 + (share * 7.0).round() as usize]
            }
        });
    }
    let scale = if is_logarithmic { ", logarithmic" } else { "" };
    Some(format!("{line}  {} to {}{scale}", short(low), short(high)))
}
