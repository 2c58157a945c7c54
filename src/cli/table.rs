//! Aligned columns of text.

use std::io::Write;

use tabwriter::{Alignment, TabWriter};

/// One line for the headings and one for each row. The last column is text, and the others are
/// numbers.
pub fn lines(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right);
    let rows = rows.into_iter().map(|cells| cells.join("\t"));
    for row in [headings.join("\t")].into_iter().chain(rows) {
        // Writing to memory cannot fail.
        let _ = writeln!(table, "{row}");
    }
    let bytes = table.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .lines()
        .map(str::to_owned)
        .collect()
}

/// The whole table, with its headings in bold.
pub fn text(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines = lines(headings, rows);
    lines[0] = format!("{0}{1}{0:#}", super::program::BOLD, lines[0]);
    lines.join("\n") + "\n"
}
