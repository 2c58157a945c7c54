//! A CSV log of SB3's, also as a spreadsheet saves it again.

use std::path::Path;

use ckpt_core::error::{Error, Result};
use ckpt_core::text::shortened;

/// A monitor file of this size has some thirty million episodes.
const LARGEST: u64 = 1 << 30;

pub(super) struct Table {
    /// The line in front of the header, which `Monitor` writes, without quotes.
    pub comment: String,
    pub header: Vec<String>,
    /// One list for each column that was wanted. An empty cell, or text, is NaN.
    pub columns: Vec<Vec<f64>>,
    /// Whether the last line has no end, and so may be cut off.
    pub is_open: bool,
}

impl Table {
    /// Every cell of the `required` columns must be a number. Without any, all columns are read.
    pub fn read(path: &Path, required: &[&str]) -> Result<Self> {
        if path.metadata()?.len() > LARGEST {
            return Err(Error::invalid("a log of more than 1 GiB is not read"));
        }
        let bytes = std::fs::read(path)?;
        let text = str::from_utf8(&bytes)
            .map_err(|_| Error::damaged("this is not UTF-8; save it as CSV in UTF-8"))?;
        Self::parse(text.trim_start_matches('\u{feff}'), required)
    }

    fn parse(mut text: &str, required: &[&str]) -> Result<Self> {
        let mut comment = "";
        if text.trim_start_matches('"').starts_with('#') {
            (comment, text) = text.split_once(['\n', '\r']).unwrap_or((text, ""));
        }
        // Where the decimal mark is a comma, a spreadsheet puts semicolons between cells.
        let delimiter = text
            .bytes()
            .find(|byte| b",;\t".contains(byte))
            .unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .flexible(true)
            .from_reader(text.as_bytes());
        let damaged = |error: csv::Error| Error::damaged(error.to_string());
        let all: Vec<_> = reader
            .headers()
            .map_err(damaged)?
            .iter()
            .map(|name| name.trim().to_owned())
            .collect();
        let header = if required.is_empty() {
            all.clone()
        } else {
            required.iter().map(|&name| name.to_owned()).collect()
        };
        let place = |name: &String| {
            all.iter()
                .position(|other| other == name)
                .ok_or_else(|| Error::damaged(format!("it has no column `{name}`")))
        };
        let places: Vec<_> = if required.is_empty() {
            (0..all.len()).collect()
        } else {
            header.iter().map(place).collect::<Result<_>>()?
        };

        let is_open = !text.ends_with(['\n', '\r']);
        let (mut columns, mut record) = (vec![Vec::new(); places.len()], csv::StringRecord::new());
        while reader.read_record(&mut record).map_err(damaged)? {
            if record.iter().all(str::is_empty) {
                continue;
            }
            let line =
                record.position().map_or(0, csv::Position::line) + u64::from(!comment.is_empty());
            let may_be_cut = is_open && reader.position().byte() == text.len() as u64;
            // A short row stands for a whole one, so a small file could ask for much memory.
            if record.len() < all.len() && !may_be_cut
                || record.iter().skip(all.len()).any(|cell| !cell.is_empty())
            {
                return Err(Error::damaged(format!(
                    "line {line} has {} cells, and the header {}",
                    record.len(),
                    all.len()
                )));
            }
            for ((column, &place), name) in columns.iter_mut().zip(&places).zip(&header) {
                let cell = record.get(place).unwrap_or_default().trim();
                let number = cell.parse().ok().or_else(|| {
                    cell.replacen(',', ".", 1)
                        .parse()
                        .ok()
                        .filter(|_| delimiter == b';')
                });
                if number.is_none() && !required.is_empty() && !may_be_cut {
                    return Err(Error::damaged(format!(
                        "`{name}` in line {line} is `{}`, which is no number",
                        shortened(cell, 40)
                    )));
                }
                column.push(number.unwrap_or(f64::NAN));
            }
        }
        Ok(Self {
            comment: comment.replace('"', ""),
            header,
            columns,
            is_open,
        })
    }

    /// The value of `key` in the comment's JSON, which a spreadsheet cuts into cells.
    pub fn noted(&self, key: &str) -> Option<&str> {
        let (_, rest) = self.comment.split_once(&format!("{key}:"))?;
        rest.split([',', ';', '\t', '}']).next().map(str::trim)
    }

    pub fn drop_last_row(&mut self) {
        self.columns
            .iter_mut()
            .for_each(|column| column.truncate(column.len().saturating_sub(1)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spreadsheets_copy_reads_the_same() {
        for text in [
            "#{\"t_start\": 5.5, \"env_id\": \"A-v0\"}\nr,l,t\r\n-1.5,10,0.25\r\n",
            "\"#{\"\"t_start\"\": 5.5\",\" \"\"env_id\"\": \"\"A-v0\"\"}\",\r\nr,l,t\r\n-1.5,10,0.25\r\n,,\r\n",
            "\"#{\"\"t_start\"\": 5.5\";\" \"\"env_id\"\": \"\"A-v0\"\"}\";\rr;l;t\r-1,5;10;0,25",
        ] {
            let table = Table::parse(text, &["r", "l", "t"]).unwrap();
            assert_eq!(table.columns, [[-1.5], [10.0], [0.25]]);
            assert_eq!(
                [table.noted("t_start"), table.noted("env_id")],
                [Some("5.5"), Some("A-v0")]
            );
        }
    }

    #[test]
    fn a_cell_that_a_spreadsheet_has_mangled_is_named() {
        let error = Table::parse("#{}\nr;l;t\n1.234.567;1;1\n", &["r", "l", "t"])
            .err()
            .unwrap();
        assert!(
            error.to_string().contains("`r` in line 3 is `1.234.567`"),
            "{error}"
        );
    }
}
