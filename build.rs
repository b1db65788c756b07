//! Lists the files of `kernels/` and `tuning_db/` for the crate to embed, so that adding one needs no change here.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=kernels\ncargo::rerun-if-changed=tuning_db");
    let folder = |variable: &str| env::var_os(variable).map(PathBuf::from).ok_or(io::ErrorKind::NotFound);
    let (root, out) = (folder("CARGO_MANIFEST_DIR")?, folder("OUT_DIR")?);

    let kernels = files(&root.join("kernels"), "", &["cl", "h", "wgsl"])?;
    let kernels: String = kernels.iter().map(|(name, file)| format!("({name:?}, include_str!({file:?})),")).collect();
    fs::write(out.join("kernels.rs"), format!("&[{kernels}]"))?;

    let shipped = files(&root.join("tuning_db"), "", &["jsonl"])?;
    let shipped: String = shipped.iter().map(|(_, file)| format!("include_str!({file:?}),")).collect();
    fs::write(out.join("shipped.rs"), format!("&[{shipped}]"))
}

/// The files under a folder that have one of these extensions, each with its relative name after `prefix`, in order.
fn files(folder: &Path, prefix: &str, extensions: &[&str]) -> io::Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (path, name) = entry.map(|entry| (entry.path(), format!("{prefix}{}", entry.file_name().display())))?;
        if path.is_dir() {
            found.extend(files(&path, &format!("{name}/"), extensions)?);
        } else if path.extension().is_some_and(|extension| extensions.iter().any(|wanted| extension == *wanted)) {
            found.push((name, path));
        }
    }
    found.sort();
    Ok(found)
}
