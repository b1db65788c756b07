//! The file that an owner sends: a line that describes the device, and then the rows of `db export`.

use std::convert::Infallible;
use std::env::{self, consts};
use std::ops::ControlFlow;
use std::path::{self, Path, PathBuf};

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::os::{file, settings};
use crate::runtime::Device;
use crate::store::db::{Archive, Selection};

/// Refuses a file that could not be written, or that exists, before minutes are spent.
pub fn check_target(path: &Path) -> Result<()> {
    let refuse =
        |cause: &dyn ToString| Error::Environment(format!("cannot write {}: {}", path.display(), cause.to_string()));
    if path.exists() {
        return Err(refuse(&"it exists. Move it away, or name another with --out"));
    }
    let absolute = path::absolute(path).map_err(|cause| refuse(&cause))?;
    tempfile::tempfile_in(absolute.parent().unwrap_or(&absolute)).map(drop).map_err(|cause| refuse(&cause))
}

/// `steps` has whether each command succeeded, and its words.
pub fn write(path: &Path, device: &Device, steps: &[(bool, String)], database: &Path) -> Result<()> {
    let (mut text, folders) = (format!("{}\n", first_line(device, steps)), personal_folders());
    let ControlFlow::<Infallible>::Continue(()) =
        Archive::open(database)?.each_record(&Selection::default(), |_, record| {
            let mut row = json!(record);
            // Only the cause of a failure is free text, such as a compiler's log.
            if let Some(Value::String(detail)) = row.get_mut("detail") {
                *detail = without_paths(detail, &folders);
            }
            text += &format!("{row}\n");
            ControlFlow::Continue(())
        })?;
    let written = path::absolute(path).and_then(|path| file::replace(&path, &[text.as_bytes()]));
    written.map_err(|cause| Error::Environment(format!("cannot write {}: {cause}", path.display())))
}

/// It has the fields of the first line of a file in `tuning_db/`, so `db import` takes it for that.
fn first_line(device: &Device, steps: &[(bool, String)]) -> Value {
    let own = device.description();
    json!({
        "device": own.name,
        "platform": own.platform,
        "vendor": own.vendor,
        "type": own.kind.to_string(),
        "architecture": own.architecture,
        "compute_units": own.reported_units,
        "driver": own.driver,
        "max_group_size": own.max_group_size,
        "local_memory": own.local_memory,
        "memory": own.memory,
        "max_buffer": own.max_buffer,
        "is_integrated": device.shares_host_memory(),
        "extensions": device.extensions(),
        "system": format!("{}-{}", consts::ARCH, consts::OS),
        "steps": Vec::from_iter(steps.iter().map(|(passed, command)| json!({"command": command, "passed": passed}))),
    })
}

/// The folders whose names may tell who the user is, longest first.
fn personal_folders() -> Vec<String> {
    let folders = [env::home_dir(), Some(env::temp_dir()), env::current_dir().ok(), settings::cache()];
    let named = folders.into_iter().flatten().filter(|folder| folder.file_name().is_some());
    let mut names: Vec<String> = named.map(|folder: PathBuf| folder.display().to_string()).collect();
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    names
}

/// Replaces each word that holds a path. The `folders` go first, since their names may be several words.
fn without_paths(text: &str, folders: &[String]) -> String {
    let text = folders.iter().fold(text.to_owned(), |text, folder| text.replace(folder, "/path"));
    let is_path = |word: &str| word.contains(['/', '\\']) && word.contains(char::is_alphabetic);
    let words = text.split_inclusive(char::is_whitespace);
    words.map(|word| if is_path(word) { word.replace(word.trim_end(), "<path>") } else { word.to_owned() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_loses_its_paths_and_nothing_else() {
        let log = "/home/a b c/.cache/k.cl:3:1: error: 1 / 2\nin \"D:\\Users\\ann\\x.cl\" and ~ann/y";
        assert_eq!(without_paths(log, &["/home/a b c".into()]), "<path> error: 1 / 2\nin <path> and <path>");
    }
}
