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

/// Far more than the longest log of a compiler.
const MAX_LINE: u64 = 64 << 20;

/// A file that has been opened for import.
pub struct Source<'a> {
    path: &'a Path,
    /// A database has none.
    text: Option<File>,
}

impl<'a> Source<'a> {
    /// `-` is standard input. A pipe is read to its end now, so that no database is locked while it takes its time.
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
        open().map(|text| Self { path, text }).map_err(|cause| blame(path, None, cause.to_string()))
    }

    /// Adds its rows.
    pub fn add_to(self, import: &mut Import<'_>) -> Result<()> {
        let Some(file) = self.text else { return import.add_database(self.path) };
        let mut reader =
            BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file));
        let (mut line, mut header) = (Vec::new(), None);
        for number in 1.. {
            let blame = |cause: String| blame(self.path, Some(number), cause);
            line.clear();
            if (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line).map_err(|cause| blame(cause.to_string()))? == 0
            {
                break;
            }
            if let Some(record) = parse(line.trim_ascii(), &mut header).map_err(blame)? {
                import.add(record, blame)?;
            }
        }
        Ok(())
    }
}

/// A line that holds no row gives `None`. That which starts a file of `tuning_db/` is kept as `header`.
fn parse(line: &[u8], header: &mut Option<Header>) -> Result<Option<Record>, String> {
    if line.is_empty() {
        return Ok(None);
    }
    let mut object: Map<String, Value> = serde_json::from_slice(line).map_err(|cause| {
        let cause = cause.to_string().replace(" at line 1 column ", " at column ");
        format!("it is not a JSON object ({cause:.120}). Import takes a database, or the JSON lines of an export")
    })?;
    if !Record::is_one(&object) {
        if let Ok(first) = Header::deserialize(&object) {
            *header = Some(first);
            return Ok(None);
        }
        header.iter().for_each(|header| shipped::complete(&mut object, header));
    }
    Record::from_json(object).map(Some)
}

fn blame(path: &Path, line: Option<u64>, cause: String) -> Error {
    let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
    Error::Environment(format!("{}{line}: {cause}", path.display()))
}
