//! Splits a stream into numbered lines of bounded length.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::ReadError;

/// The bytes kept of a line. The rest is dropped, since a longer line may be unrelated output in a log.
const MAX_LINE: usize = 64 << 10;

pub struct Line<'a> {
    pub number: u64,
    pub text: Cow<'a, str>,
    is_truncated: bool,
}

impl Line<'_> {
    pub fn check_length(&self) -> Result<(), ReadError> {
        let error = || ReadError::at(self.number, format!("it is longer than {MAX_LINE} bytes"));
        if self.is_truncated { Err(error()) } else { Ok(()) }
    }
}

/// Lines end in LF, CRLF or CR. All that matters is ASCII, so text in a legacy code page can be read as lossy UTF-8.
pub struct Lines<R> {
    source: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    bytes: Vec<u8>,
    /// The lines read so far.
    pub count: u64,
    after_cr: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(source: R) -> Self {
        let source = BufReader::new(DecodeReaderBytesBuilder::new().build(source));
        Self { source, bytes: Vec::new(), count: 0, after_cr: false }
    }

    pub fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        if self.after_cr && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        if self.source.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.bytes.clear();
        let mut length = 0;
        loop {
            let chunk = self.source.fill_buf()?;
            let end = chunk.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(chunk.len());
            let terminator = chunk.get(end).copied();
            self.bytes.extend_from_slice(&chunk[..end.min(MAX_LINE - self.bytes.len())]);
            self.source.consume(end + usize::from(terminator.is_some()));
            length += end;
            if terminator.is_some() || end == 0 {
                self.after_cr = terminator == Some(b'\r');
                break;
            }
        }
        self.count += 1;
        let text = String::from_utf8_lossy(&self.bytes);
        Ok(Some(Line { number: self.count, text, is_truncated: length > MAX_LINE }))
    }
}
