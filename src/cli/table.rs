//! Aligned columns of text.

use std::io::Write;

use tabwriter::{Alignment, TabWriter};

use super::program::BOLD;

/// One bold line for the headings, and one for each row. The last column is text, and the others are
/// numbers.
pub fn lines(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right);
    let rows = rows.into_iter().map(|cells| cells.join("\t"));
    for row in [headings.join("\t")].into_iter().chain(rows) {
        // Writing to memory cannot fail.
        let _ = writeln!(table, "{row}");
    }
    let bytes = table.into_inner().unwrap_or_default();
    let mut lines: Vec<_> = String::from_utf8_lossy(&bytes)
        .lines()
        .map(str::to_owned)
        .collect();
    lines[0] = format!("{BOLD}{}{BOLD:#}", lines[0]);
    lines
}

/// The whole table.
pub fn text(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    lines(headings, rows).join("\n") + "\n"
}
