//! Records as CSV that is safe to open in a spreadsheet.

use std::io::{self, Write};

use serde_json::Value;

use crate::store::db::Record;

/// One table, with a column for every field of any record.
pub struct Spreadsheet<W: Write> {
    writer: csv::Writer<W>,
    fields: Vec<&'static str>,
}

impl<W: Write> Spreadsheet<W> {
    /// Writes the header. With `trials_only`, it leaves out the columns of other tables.
    pub fn new(output: W, trials_only: bool) -> io::Result<Self> {
        let mut sheet = Self { writer: csv::Writer::from_writer(output), fields: Record::fields(trials_only) };
        sheet.writer.write_record(["table"].iter().chain(&sheet.fields)).map_err(io_error)?;
        Ok(sheet)
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let cells = self.fields.iter().map(|field| match record.get(field) {
            Value::Null => String::new(),
            Value::String(text) => escape_formulas(text),
            Value::Number(number) => number.to_string(),
            other => escape_formulas(&other.to_string()),
        });
        self.writer.write_record([record.table().to_owned()].into_iter().chain(cells)).map_err(io_error)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// The csv crate's own conversion would hide that a pipe has closed.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Puts an apostrophe before whatever a spreadsheet could take for a formula: at the start, and wherever a spreadsheet
/// that is set to another separator would start a cell.
fn escape_formulas(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for piece in text.split_inclusive([';', '\t', '\r', '\n']) {
        let start = piece.trim_start_matches(|c: char| c == '"' || c.is_whitespace() || c.is_control());
        if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            || (safe.is_empty() && piece.starts_with(['\t', '\r']))
        {
            safe.push('\'');
        }
        safe.push_str(piece);
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::escape_formulas;

    #[test]
    fn no_cell_can_start_a_formula_and_other_text_is_unchanged() {
        for (text, safe) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-2+3", "'-2+3"),
            ("\t+1", "'\t'+1"),
            ("3.1;=cmd|' /C calc'!A0", "3.1;'=cmd|' /C calc'!A0"),
            ("log\n\"=1\"", "log\n'\"=1\""),
        ] {
            assert_eq!(escape_formulas(text), safe);
        }
        for text in ["", "gfx90a:sramecc+:xnack-", "a\"b,<i>'", "580.178.04; OpenCL 3.0", "tiled:swap=0,pad=1"] {
            assert_eq!(escape_formulas(text), text);
        }
    }
}
