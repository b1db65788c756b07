//! The folder that a report is written to. It replaces an earlier report, and nothing else.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{fs, str};

use serde::Serialize;

use crate::error::{Error, Result};
use crate::os::file;

const PAGE: &str = "index.html";

/// Text that every report's page contains, and the text before the name of each of its PNG files.
const SIGNATURE: &str = r#"<meta name="generator" content="gemm-tune"#;
const FIGURE: &str = r#"<figure id=""#;

#[derive(Debug, PartialEq, Serialize)]
pub struct File {
    pub path: String,
    title: String,
}

pub struct Folder {
    path: PathBuf,
    /// The page of the earlier report, or nothing.
    earlier: String,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            fs::create_dir_all(path)?;
            let earlier = match fs::read(path.join(PAGE)) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
                read => String::from_utf8_lossy(&read?).into_owned(),
            };
            if !earlier.is_empty() && !earlier.contains(SIGNATURE) {
                return Err(io::Error::other(format!("its {PAGE} is not a report. Choose another folder with --out")));
            }
            Ok(Self { path: std::path::absolute(path)?, earlier })
        };
        open().map_err(cannot_write(path))
    }

    /// Fails if a picture would replace a file that the earlier report does not show.
    pub fn check_picture(&self, name: &str) -> Result<()> {
        if self.picture(name).exists() && !self.earlier.contains(&format!("{FIGURE}{name}\"")) {
            let cause = format!("its {name}.png is not part of a report. Choose another folder with --out");
            return Err(cannot_write(&self.path)(io::Error::other(cause)));
        }
        Ok(())
    }

    pub fn add_picture(&self, name: &str, title: &str, png: &[u8]) -> Result<File> {
        self.add(self.picture(name), title, png)
    }

    /// Writes the page, and removes the pictures that only the earlier one had.
    pub fn finish(self, html: &str, pictures: Vec<File>) -> Result<Vec<File>> {
        let page = self.add(self.path.join(PAGE), "The report", html.as_bytes())?;
        let names = self.earlier.split(FIGURE).skip(1).filter_map(|rest| rest.split('"').next());
        for name in names.filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')) {
            if !pictures.iter().any(|picture| picture.path == self.picture(name).display().to_string()) {
                // The user may have moved the file.
                let _ = fs::remove_file(self.picture(name));
            }
        }
        Ok([page].into_iter().chain(pictures).collect())
    }

    fn picture(&self, name: &str) -> PathBuf {
        self.path.join(format!("{name}.png"))
    }

    fn add(&self, path: PathBuf, title: &str, contents: &[u8]) -> Result<File> {
        file::replace(&path, &[contents]).map_err(cannot_write(&self.path))?;
        Ok(File { path: path.display().to_string(), title: title.to_owned() })
    }
}

fn cannot_write(folder: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Environment(format!("cannot write a report to {}: {cause}", folder.display()))
}
