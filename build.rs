//! Lists the files of `tuning_db/` for `src/shipped.rs`, so that adding a device needs no change to the code.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=tuning_db");
    let folder = |variable: &str| env::var_os(variable).map(PathBuf::from).ok_or(io::ErrorKind::NotFound);
    let entries = fs::read_dir(folder("CARGO_MANIFEST_DIR")?.join("tuning_db"))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    let items: String = files.iter().map(|file| format!("include_str!({file:?}),")).collect();
    fs::write(folder("OUT_DIR")?.join("shipped.rs"), format!("&[{items}]"))
}
