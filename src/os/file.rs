//! Writes a file so that readers see all of it or none, and a full disk leaves the earlier one whole.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// Joins `parts` in a draft beside `path`, and renames that. The draft has the same extension, so that whatever tidies
/// the folder also finds one that a killed process has left.
pub fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut suffix = OsString::from(".");
    suffix.push(path.extension().unwrap_or_default());
    let folder = path.parent().unwrap_or(path);
    let mut draft = tempfile::Builder::new().suffix(&suffix).make_in(folder, |path: &Path| File::create_new(path))?;
    parts.iter().try_for_each(|part| draft.write_all(part))?;
    draft.persist(path)?;
    Ok(())
}
