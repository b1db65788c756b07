//! Starts this program again, as a worker.

use std::ffi::OsString;
use std::process::Command;

use crate::error::{Error, Result};
use crate::runtime::Device;

pub struct Launcher {
    /// The program, and any arguments that make it this command.
    words: Vec<OsString>,
}

impl Launcher {
    pub fn new(words: Option<Vec<OsString>>) -> Result<Self> {
        let lost = |cause| Error::Environment(format!("cannot find this program: {cause}"));
        let words = match words.filter(|words| !words.is_empty()) {
            Some(words) => words,
            None => vec![std::env::current_exe().map_err(lost)?.into()],
        };
        Ok(Self { words })
    }

    pub fn worker(&self, device: &Device) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).args(["worker", &device.index().to_string()]);
        command
    }
}
