//! Aligned columns of text.

use comfy_table::{CellAlignment, Table, presets};

/// One line for the headings and one for each row. The last column is text, and the others are
/// numbers.
pub fn lines(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(headings)
        .add_rows(rows);
    for column in table.column_iter_mut().take(headings.len() - 1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
        .lines()
        .map(|line| line.trim_end().to_owned())
        .collect()
}

/// The whole table, with its headings in bold.
pub fn text(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines = lines(headings, rows);
    lines[0] = format!("{0}{1}{0:#}", super::program::BOLD, lines[0]);
    lines.join("\n") + "\n"
}
