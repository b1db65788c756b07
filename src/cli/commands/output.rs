//! Printing, which must not panic when a reader such as `head` goes away.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use crate::error::{Error, Result};

/// Prints a result on standard output.
pub fn print(text: impl Display) -> Result<()> {
    printed(writeln!(io::stdout(), "{text}"))
}

/// Converts the result of a write to standard output. A closed pipe is not an error.
pub fn printed(result: io::Result<()>) -> Result<()> {
    match result {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Environment(format!("cannot print: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Prints rows as one JSON array.
pub fn print_json(rows: &[impl Serialize]) -> Result<()> {
    print(serde_json::to_string_pretty(rows).map_err(|cause| Error::Environment(cause.to_string()))?)
}

/// Prints a remark on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn note_waiting() {
    note("waiting for another process on this device");
}

/// Aligned columns. As in a format string, a `>` before a heading aligns its column to the right.
pub fn table(headings: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    let names = headings.iter().map(|heading| heading.as_ref().trim_start_matches('>'));
    table.load_style(presets::NOTHING).set_header(names).add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.as_ref().starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
