//! The rows of `docs/architecture.md`, and the rule that only `ops/vendors.rs` reaches into a vendor's folder.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top. A folder imports only from the rows below its own.
const ROWS: &[&[&str]] = &[
    &["cli"],
    &["engine"],
    &["tune", "export"],
    &["runtime", "store", "onnx"],
    &["ops"],
    &["types"],
    &["os"],
    &["error.rs"],
];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each file under `path`, with its lines of code that are neither comments nor tests.
fn code(path: PathBuf) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| code(entry.unwrap().path())).collect();
    }
    let text = if path.ends_with("tests.rs") { String::new() } else { fs::read_to_string(&path).unwrap() };
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    vec![(path, lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))]
}

fn row_of(name: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.iter().any(|entry| entry.trim_end_matches(".rs") == name.trim_end_matches(".rs")))
}

#[test]
fn every_entry_of_src_has_a_row() {
    for entry in fs::read_dir(src()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(row_of(&name).is_some() || ["lib.rs", "main.rs"].contains(&name.as_str()), "{name} has no row");
    }
}

#[test]
fn a_folder_imports_only_from_the_rows_below_it() {
    let mut imports = 0;
    for folder in ROWS.concat() {
        for (file, code) in code(src().join(folder)) {
            for path in code.split("crate::").skip(1) {
                // Any other name is one that `lib.rs` exports, which is at most as high as the engine.
                let name = path.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap();
                let name = if row_of(name).is_some() { name } else { "engine" };
                let is_own = name == folder.trim_end_matches(".rs");
                assert!(is_own || row_of(name) > row_of(folder), "{} imports {name}", file.display());
                assert!((folder, name) != ("export", "runtime"), "{} imports runtime", file.display());
                imports += 1;
            }
        }
    }
    assert!(imports > 500, "only {imports} imports were found");
}

#[test]
fn portable_code_names_no_vendor() {
    let portable = ["ops", "engine", "tune", "store", "../kernels"].into_iter().flat_map(|name| code(src().join(name)));
    for (file, code) in portable {
        let is_a_vendors = file
            .iter()
            .any(|part| ["amd", "intel", "nvidia", "vendors.rs", "no_sdk.h", "hip.h"].iter().any(|own| part == *own));
        let code = ["amd", "intel", "nvidia"].iter().fold(code, |code, own| code.replace(&format!("mod {own};"), ""));
        let names = ["nvidia", "hopper", "compute_capability", "is_amd", "gfx", "intel", "amdgcn", "adreno", "asm("];
        let named = names.into_iter().find(|name| code.to_lowercase().contains(name));
        assert!(is_a_vendors || named.is_none(), "{} names {named:?}", file.display());
    }
}
