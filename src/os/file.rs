//! Writes a file so that readers see all of it or none, and a full disk leaves the earlier one whole.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// Writes `parts` to a temporary file beside `path`, and renames it. The temporary has the same extension, so that
/// whatever cleans the folder also finds one that a killed process has left.
pub fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut suffix = OsString::from(".");
    suffix.push(path.extension().unwrap_or_default());
    let folder = path.parent().unwrap_or(path);
    let mut temporary =
        tempfile::Builder::new().suffix(&suffix).make_in(folder, |path: &Path| File::create_new(path))?;
    parts.iter().try_for_each(|part| temporary.write_all(part))?;
    temporary.persist(path)?;
    Ok(())
}
