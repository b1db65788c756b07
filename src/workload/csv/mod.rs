//! Tables of row-major products or of convolutions, as people and spreadsheets save them.

mod cells;
mod columns;
mod header;
mod row;

use header::Header;

use super::lines::Line;
use super::{Flaw, Item};

/// A quote that is open for more lines than this is a mistake.
const MAX_RECORD_LINES: u64 = 50;

/// Takes a file's lines one by one.
///
/// A title, or noise in a log, can look like a header. So a header is believed only once a good row follows it, and
/// until then a flaw is held back. A later header takes over, which also lets tables be joined end to end.
#[derive(Default)]
pub struct Table {
    header: Option<Header>,
    has_rows: bool,
    held_flaw: Option<Flaw>,
    /// The lines so far of a record whose quote is still open, and the number of the first.
    unfinished: Option<(String, u64)>,
}

impl Table {
    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    /// Gives a problem and its count, if the line ends a row.
    pub fn read(&mut self, line: &Line) -> Result<Option<(Item, u64)>, Flaw> {
        match self.record(line) {
            Ok(Some(row)) => {
                self.has_rows = true;
                self.held_flaw.take().map_or(Ok(Some(row)), Err)
            }
            Err(flaw) if !self.has_rows => {
                self.held_flaw.get_or_insert(flaw);
                Ok(None)
            }
            other => other,
        }
    }

    pub fn finish(self) -> Result<(), Flaw> {
        let unclosed = self.header.and(self.unfinished).map(|(_, first)| unclosed_quote(first));
        self.held_flaw.or(unclosed).map_or(Ok(()), Err)
    }

    fn record(&mut self, line: &Line) -> Result<Option<(Item, u64)>, Flaw> {
        let (text, first) = match self.unfinished.take() {
            Some((text, first)) if line.number - first < MAX_RECORD_LINES => (text + "\n" + &line.text, first),
            Some((_, first)) if self.header.is_some() => return Err(unclosed_quote(first)),
            _ => (line.text.to_string(), line.number),
        };
        let Some(header) = &self.header else {
            return self.seek_header(text, first, line).map(|()| None);
        };
        line.require_whole()?;
        let Some(cells) = cells::split(&text, header.separator) else {
            self.unfinished = Some((text, first));
            return Ok(None);
        };
        let separator = header.separator;
        row::parse(header, &cells).or_else(|cause| match Header::parse(&text) {
            Some(Ok(next)) if !self.has_rows || next.separator == separator => {
                self.adopt(next);
                Ok(None)
            }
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
            self.held_flaw = None;
            self.header = Some(header);
        }
    }
}

fn unclosed_quote(line: u64) -> Flaw {
    Flaw::at(line, "a quote is never closed")
}
