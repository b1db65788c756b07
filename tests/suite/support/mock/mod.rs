//! Shows PoCL's device as other GPUs, through `loader.c`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Sandbox, pocl, stderr};

pub const MATRIX_MODEL: &str = include_str!("matrix_cores.cl");

/// A sandbox with the mock loader in it, and a kernel cache of its own.
pub struct Mock(pub Sandbox);

impl Mock {
    pub fn new() -> Self {
        let mock = Self(Sandbox::on(pocl()));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/support/mock/loader.c");
        let real = run(Command::new("cc").arg("-print-file-name=libOpenCL.so.1"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-w", &format!("-DREAL_LOADER={:?}", real.trim()), "-o"]).arg(mock.library());
        run(cc.arg(source).args(["-Wl,--no-as-needed", "-lOpenCL", "-ldl"]));
        mock
    }

    pub fn library(&self) -> PathBuf {
        self.0.path("libmock.so")
    }

    /// Makes a process see only these `cards`, whose keys `loader.c` lists.
    pub fn showing(&self, cards: &str, command: Command) -> Command {
        let mut command = self.0.confine(command);
        command.env("OPENCL_DYLIB_PATH", self.library()).env("MOCK_CARDS", cards).env("MOCK_LOG", self.0.path("log"));
        command.env("GEMM_TUNE_CACHE", self.0.path("kernels")).env("GEMM_TUNE_DEVICE", "0");
        command.envs(Some(self.0.path("model.cl")).filter(|model| model.exists()).map(|model| ("MOCK_MODEL", model)));
        command
    }

    /// `gemm-tune` with the words of `line`.
    pub fn command(&self, cards: &str, line: &str) -> Command {
        self.showing(cards, self.0.command(line))
    }

    /// Gives the cards matrix cores, which behave as this text says.
    pub fn with_model(self, model: &str) -> Self {
        fs::write(self.0.path("model.cl"), model).unwrap();
        self
    }
}

/// In a process under the mock: the numbers of each logged call of this kind. It empties the log.
pub fn take_logged(kind: &str) -> Vec<Vec<usize>> {
    let path = std::env::var("MOCK_LOG").unwrap();
    let log = fs::read_to_string(&path).unwrap_or_default();
    fs::write(path, "").unwrap();
    let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().unwrap()).collect();
    log.lines().filter_map(|line| line.strip_prefix(kind)).map(numbers).collect()
}

/// What a program that must succeed prints.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}; run scripts/test"));
    assert!(output.status.success(), "{command:?}: {}{}", super::stdout(&output), stderr(&output));
    super::stdout(&output)
}
