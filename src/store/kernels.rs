//! The folder of users' kernels, which holds a file `NAME.cl` for each. A database holds only their names and results.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::ops::user::{self, UserKernel};
use crate::os::logging::warn_once;
use crate::os::settings;

/// Offers the kernels that the folder now holds. A file that is no kernel is only a warning.
pub fn load() {
    let Ok(folder) = settings::kernels() else { return };
    let found = read(&folder).unwrap_or_else(|error| vec![Err(error)]);
    let warn = |error: &Error| warn_once(&error.to_string(), format!("skipping a user's kernel: {error}"));
    user::offer(&Vec::from_iter(found.into_iter().filter_map(|kernel| kernel.inspect_err(warn).ok())));
}

/// Each file's kernel, in the order of their names.
fn read(folder: &Path) -> Result<Vec<Result<&'static UserKernel>>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|cause| failed(folder, cause))?,
    };
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cl"));
    paths.sort();
    Ok(paths.iter().map(|path| read_file(folder, path)).collect())
}

fn read_file(folder: &Path, path: &Path) -> Result<&'static UserKernel> {
    let text = fs::read_to_string(path).map_err(|cause| failed(path, cause))?;
    let kernel = user::register(text.trim_start_matches('\u{FEFF}')).map_err(|cause| failed(path, cause))?;
    let misnamed = || failed(path, format!("its @name is {0}, so it must be called {0}.cl", kernel.name()));
    if path == file(folder, kernel.name()) { Ok(kernel) } else { Err(misnamed()) }
}

pub fn file(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.cl"))
}

/// Copies a kernel into the folder, in place of any with its name.
#[cfg(feature = "cli")]
pub fn add(kernel: &UserKernel) -> Result<PathBuf> {
    let path = file(&settings::kernels()?, kernel.name());
    write(&path, kernel.text).map(|()| path)
}

/// Writes a whole file or none, and makes its folder if need be.
#[cfg(feature = "cli")]
pub fn write(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| crate::os::file::replace(path, &[text.as_bytes()])).map_err(|cause| failed(path, cause))
}

#[cfg(feature = "cli")]
pub fn remove(name: &str) -> Result<PathBuf> {
    user::check_name(name).map_err(|cause| Error::invalid("name", name, cause))?;
    let path = file(&settings::kernels()?, name);
    match fs::remove_file(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            Err(Error::invalid("name", name, "no kernel has it. `gemm-tune kernel list` lists them"))
        }
        removed => removed.map_err(|cause| failed(&path, cause)).map(|()| path),
    }
}

pub fn failed(path: &Path, cause: impl ToString) -> Error {
    Error::Environment(format!("{}: {}", path.display(), cause.to_string()))
}
