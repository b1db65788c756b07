//! Reads what can be imported: another database, the JSON lines of an export, or a file of `tuning_db/`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::shipped;
use crate::error::{Error, Result};
use crate::store::db::{Import, Record};
use crate::store::shipped::Header;

const SQLITE: &[u8] = b"SQLite format 3\0";

/// In bytes. The longest lines hold a compiler's log, and are far shorter than this.
const MAX_LINE: u64 = 64 << 20;

/// A file that has been opened for import.
pub struct Source<'a> {
    path: &'a Path,
    /// `None` for a database, which is opened by its path.
    text: Option<File>,
}

impl<'a> Source<'a> {
    /// `-` is standard input. A pipe is read to its end now, so that a slow writer keeps no database locked.
    pub fn open(path: &'a Path) -> Result<Self> {
        let spool = |pipe: &mut dyn Read| {
            let mut file = tempfile::tempfile()?;
            io::copy(pipe, &mut file).map(|_| file)
        };
        let open = || {
            let is_file = path != Path::new("-") && path.metadata()?.is_file();
            let mut file = match path.to_str() {
                Some("-") => spool(&mut io::stdin())?,
                _ if is_file => File::open(path)?,
                _ => spool(&mut File::open(path)?)?,
            };
            let mut start = Vec::new();
            file.rewind().and_then(|()| (&file).take(SQLITE.len() as u64).read_to_end(&mut start))?;
            match start == SQLITE {
                true if is_file => Ok(None),
                true => Err(io::Error::other("a database must be given as a file, not through a pipe")),
                false => file.rewind().map(|()| Some(file)),
            }
        };
        open().map(|text| Self { path, text }).map_err(|cause| file_error(path, None, cause.to_string()))
    }

    pub fn add_to(self, import: &mut Import<'_>) -> Result<()> {
        let Some(file) = self.text else { return import.add_database(self.path) };
        let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let (mut reader, mut line, mut header) = (BufReader::new(decoder), Vec::new(), None);
        for number in 1.. {
            let error = |cause: String| file_error(self.path, Some(number), cause);
            line.clear();
            let length = (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line);
            if length.map_err(|cause| error(cause.to_string()))? == 0 {
                break;
            }
            if let Some(record) = parse(line.trim_ascii(), &mut header).map_err(error)? {
                import.add(record, error)?;
            }
        }
        Ok(())
    }
}

/// Returns `None` for a blank line, and for the first line of a file in `tuning_db/`, which is saved in `header`.
fn parse(line: &[u8], header: &mut Option<Header>) -> Result<Option<Record>, String> {
    if line.is_empty() {
        return Ok(None);
    }
    let mut object: Map<String, Value> = serde_json::from_slice(line).map_err(|cause| {
        let cause = cause.to_string().replace(" at line 1 column ", " at column ");
        format!("it is not a JSON object ({cause:.120}). Import takes a database, or the JSON lines of an export")
    })?;
    if !Record::is_record(&object) {
        if let Ok(first) = Header::deserialize(&object) {
            *header = Some(first);
            return Ok(None);
        }
        header.iter().for_each(|header| shipped::complete(&mut object, header));
    }
    Record::from_json(object).map(Some)
}

fn file_error(path: &Path, line: Option<u64>, cause: String) -> Error {
    let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
    Error::Environment(format!("{}{line}: {cause}", path.display()))
}
