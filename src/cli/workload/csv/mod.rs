//! Tables of row-major GEMMs or of convolutions, as people and spreadsheets save them.

mod cells;
mod columns;
mod convolution;
mod header;
mod row;
mod totals;

use header::Header;
use totals::Totals;

use super::ReadError;
use super::field::quoted_list;
use super::item::Counted;
use super::lines::Line;

/// A quote that is open for more lines than this is a mistake.
const MAX_RECORD_LINES: u64 = 50;

/// The most ignored columns that the note names.
const MAX_IGNORED: usize = 64;

/// A parser that is fed a file one line at a time.
///
/// A title, or unrelated output in a log, can look like a header. So a header counts only once a valid row follows it,
/// and until then errors are deferred. A later header replaces it, which also lets tables be concatenated.
#[derive(Default)]
pub struct Table {
    header: Option<Header>,
    pub has_rows: bool,
    deferred_error: Option<ReadError>,
    /// The first line of numbers that was not read as a row. It is not a title, so it is an error if a table follows.
    stray_row: Option<u64>,
    /// The lines so far of a record whose quote is still open, and the number of its first line.
    unfinished: Option<(String, u64)>,
    totals: Totals,
    ignored: Vec<String>,
}

impl Table {
    /// Returns a call and its count, if the line ends a row.
    pub fn read(&mut self, line: &Line) -> Result<Option<Counted>, ReadError> {
        match self.record(line) {
            Ok(Some(row)) => {
                self.has_rows = true;
                let stray = self.stray_row.map(|line| ReadError::at(line, "the row is above the header"));
                self.deferred_error.take().or(stray).map_or(Ok(Some(row)), Err)
            }
            Err(error) if !self.has_rows => {
                self.deferred_error.get_or_insert(error);
                self.stray_row = self.stray_row.or(is_numeric(&line.text).then_some(line.number));
                Ok(None)
            }
            other => other,
        }
    }

    /// Returns the note that lists the ignored columns, if there are any.
    pub fn finish(self) -> Result<Option<String>, ReadError> {
        let unclosed = self.header.and(self.unfinished).map(|(_, first)| unclosed_quote(first));
        self.deferred_error.or(unclosed).map_or(Ok(()), Err)?;
        let suspect = quoted_list(self.ignored.iter().filter(|name| columns::may_matter(&header::normalise(name))));
        let warning = if suspect.is_empty() { suspect } else { format!(". {suspect} may change the problems") };
        let noun = if self.ignored.len() == 1 { "column" } else { "columns" };
        Ok((!self.ignored.is_empty()).then(|| format!("ignored the {noun} {}{warning}", quoted_list(&self.ignored))))
    }

    fn record(&mut self, line: &Line) -> Result<Option<Counted>, ReadError> {
        let (text, first) = match self.unfinished.take() {
            Some((text, first)) if line.number - first < MAX_RECORD_LINES => (text + "\n" + &line.text, first),
            Some((_, first)) if self.header.is_some() => return Err(unclosed_quote(first)),
            _ => (line.text.to_string(), line.number),
        };
        let Some(header) = &self.header else {
            self.stray_row = self.stray_row.or(is_numeric(&text).then_some(first));
            return self.find_header(text, first, line).map(|()| None);
        };
        line.check_length()?;
        let Some(cells) = cells::split(&text, header.separator) else {
            self.unfinished = Some((text, first));
            return Ok(None);
        };
        let (separator, is_other_output) = (header.separator, header.is_from_rocm && !is_numeric(&text));
        let row = row::parse(header, &cells, &mut self.totals);
        if matches!(row, Ok(Some(_))) {
            for ((name, column), cell) in header.names.iter().zip(&header.columns).zip(&cells) {
                let is_ignored = !cell.is_empty() && column.is_none_or(|column| row::is_label(column, cell));
                if is_ignored && !name.is_empty() && self.ignored.len() < MAX_IGNORED && !self.ignored.contains(name) {
                    self.ignored.push(name.clone());
                }
            }
        }
        row.or_else(|cause| match Header::parse(&text) {
            Some(Ok(next)) if !self.has_rows || next.separator == separator => {
                self.set_header(next);
                Ok(None)
            }
            _ if is_other_output => Ok(None),
            _ => Err(ReadError::at(first, cause)),
        })
    }

    /// A header's cell may hold a line break, but a title's stray quote must not swallow the header.
    fn find_header(&mut self, text: String, first: u64, line: &Line) -> Result<(), ReadError> {
        let alone = if first < line.number { Header::parse(&line.text) } else { None };
        match (Header::parse(&text), alone) {
            (Some(Ok(header)), _) | (_, Some(Ok(header))) => self.set_header(header),
            _ if cells::may_be_open(&text) => self.unfinished = Some((text, first)),
            (Some(Err(cause)), _) => return Err(ReadError::at(first, cause)),
            (None, _) => {}
        }
        Ok(())
    }

    /// A new header clears the deferred error, unless a line of numbers came before. A repeated header never does.
    fn set_header(&mut self, header: Header) {
        if self.header.as_ref() != Some(&header) {
            self.deferred_error.take_if(|_| self.stray_row.is_none());
            self.totals = Totals::default();
            self.header = Some(header);
        }
    }
}

/// Whether at least two of a line's cells are integers, under any of the usual separators, and it is no comment.
fn is_numeric(text: &str) -> bool {
    let is_number = |cell: &&str| cell.trim().trim_matches('"').parse::<u64>().is_ok();
    let is_all_numbers = text.split_whitespace().count() > 2 && text.split_whitespace().all(|cell| is_number(&cell));
    !text.starts_with('#') && (is_all_numbers || text.split([',', ';', '\t', '|']).filter(is_number).count() > 1)
}

fn unclosed_quote(line: u64) -> ReadError {
    ReadError::at(line, "a quote is never closed")
}
