//! Tables of row-major products or of convolutions, as people and spreadsheets save them.

mod cells;
mod columns;
mod header;
mod row;
mod totals;
mod types;

use header::Header;
use totals::Totals;

use super::Flaw;
use super::call::Counted;
use super::lines::Line;
use crate::error::quoted;

/// A quote that is open for more lines than this is a mistake.
const MAX_RECORD_LINES: u64 = 50;

/// The most ignored columns that the note names.
const MAX_IGNORED: usize = 64;

/// Takes a file's lines one by one.
///
/// A title, or noise in a log, can look like a header. So a header is believed only once a good row follows it, and
/// until then a flaw is held back. A later header takes over, which also lets tables be joined end to end.
#[derive(Default)]
pub struct Table {
    header: Option<Header>,
    has_rows: bool,
    held_flaw: Option<Flaw>,
    /// The first line that is made of numbers and was not read as a row. It is no title, so no header excuses it.
    stray_row: Option<u64>,
    /// The lines so far of a record whose quote is still open, and the number of the first.
    unfinished: Option<(String, u64)>,
    totals: Totals,
    ignored: Vec<String>,
}

impl Table {
    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    /// Gives a call and its count, if the line ends a row.
    pub fn read(&mut self, line: &Line) -> Result<Option<Counted>, Flaw> {
        match self.record(line) {
            Ok(Some(row)) => {
                self.has_rows = true;
                let stray = self.stray_row.map(|line| Flaw::at(line, "the row stands above the header"));
                self.held_flaw.take().or(stray).map_or(Ok(Some(row)), Err)
            }
            Err(flaw) if !self.has_rows => {
                self.held_flaw.get_or_insert(flaw);
                self.stray_row = self.stray_row.or(is_made_of_numbers(&line.text).then_some(line.number));
                Ok(None)
            }
            other => other,
        }
    }

    /// Gives the note on the columns that were ignored, if any were.
    pub fn finish(self) -> Result<Option<String>, Flaw> {
        let unclosed = self.header.and(self.unfinished).map(|(_, first)| unclosed_quote(first));
        self.held_flaw.or(unclosed).map_or(Ok(()), Err)?;
        let list = |names: Vec<&String>| Vec::from_iter(names.into_iter().map(|name| quoted(name))).join(", ");
        let doubtful = list(self.ignored.iter().filter(|name| columns::may_matter(&header::normalise(name))).collect());
        let warning = if doubtful.is_empty() { doubtful } else { format!(". {doubtful} may change the problems") };
        let noun = if self.ignored.len() == 1 { "column" } else { "columns" };
        Ok((!self.ignored.is_empty())
            .then(|| format!("ignored the {noun} {}{warning}", list(self.ignored.iter().collect()))))
    }

    fn record(&mut self, line: &Line) -> Result<Option<Counted>, Flaw> {
        let (text, first) = match self.unfinished.take() {
            Some((text, first)) if line.number - first < MAX_RECORD_LINES => (text + "\n" + &line.text, first),
            Some((_, first)) if self.header.is_some() => return Err(unclosed_quote(first)),
            _ => (line.text.to_string(), line.number),
        };
        let Some(header) = &self.header else {
            self.stray_row = self.stray_row.or(is_made_of_numbers(&text).then_some(first));
            return self.seek_header(text, first, line).map(|()| None);
        };
        line.require_whole()?;
        let Some(cells) = cells::split(&text, header.separator) else {
            self.unfinished = Some((text, first));
            return Ok(None);
        };
        let (separator, is_noise) = (header.separator, header.is_from_rocm && !is_made_of_numbers(&text));
        let row = row::parse(header, &cells, &mut self.totals);
        if matches!(row, Ok(Some(_))) {
            for ((name, column), cell) in header.names.iter().zip(&header.columns).zip(&cells) {
                let is_ignored = !cell.is_empty() && column.is_none_or(|column| types::is_label(column, cell));
                if is_ignored && !name.is_empty() && self.ignored.len() < MAX_IGNORED && !self.ignored.contains(name) {
                    self.ignored.push(name.clone());
                }
            }
        }
        row.or_else(|cause| match Header::parse(&text) {
            Some(Ok(next)) if !self.has_rows || next.separator == separator => {
                self.adopt(next);
                Ok(None)
            }
            _ if is_noise => Ok(None),
            _ => Err(Flaw::at(first, cause)),
        })
    }

    /// A header's cell may hold a line break, but a title's stray quote must not swallow the header.
    fn seek_header(&mut self, text: String, first: u64, line: &Line) -> Result<(), Flaw> {
        let alone = if first < line.number { Header::parse(&line.text) } else { None };
        match (Header::parse(&text), alone) {
            (Some(Ok(header)), _) | (_, Some(Ok(header))) => self.adopt(header),
            _ if cells::may_be_open(&text) => self.unfinished = Some((text, first)),
            (Some(Err(cause)), _) => return Err(Flaw::at(first, cause)),
            (None, _) => {}
        }
        Ok(())
    }

    /// A header that is only repeated does not excuse the rows above it.
    fn adopt(&mut self, header: Header) {
        if self.header.as_ref() != Some(&header) {
            self.held_flaw.take_if(|_| self.stray_row.is_none());
            self.totals = Totals::default();
            self.header = Some(header);
        }
    }
}

/// Whether at least two of a line's cells are whole numbers, under any of the usual separators, and it is no comment.
fn is_made_of_numbers(text: &str) -> bool {
    let is_number = |cell: &&str| cell.trim().trim_matches('"').parse::<u64>().is_ok();
    let is_all_numbers = text.split_whitespace().count() > 2 && text.split_whitespace().all(|cell| is_number(&cell));
    !text.starts_with('#') && (is_all_numbers || text.split([',', ';', '\t', '|']).filter(is_number).count() > 1)
}

fn unclosed_quote(line: u64) -> Flaw {
    Flaw::at(line, "a quote is never closed")
}
