//! Starts this program again, as a worker.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::backend::Device;
use crate::error::{Error, Result};

pub struct Launcher {
    program: PathBuf,
    environment: Vec<(OsString, OsString)>,
}

impl Launcher {
    /// It must be made before OpenCL starts, because Khronos's loader cuts `OCL_ICD_FILENAMES` short in place as it
    /// reads it.
    pub fn new() -> Result<Self> {
        let lost = |cause| Error::Environment(format!("cannot find this program: {cause}"));
        Ok(Self { program: std::env::current_exe().map_err(lost)?, environment: std::env::vars_os().collect() })
    }

    pub fn worker(&self, device: &Device) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["worker", &device.index().to_string()]).envs(self.environment.clone());
        command
    }
}
