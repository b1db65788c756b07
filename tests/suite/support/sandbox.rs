//! A folder with a database of its own, and the command line run in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use gemm_tune::Device;
use gemm_tune::internals::{Description, Measurement, Op, Run, Stage, Trial, describe};
use rusqlite::Connection;
use rusqlite::types::FromSql;
use serde_json::Value;
use tempfile::TempDir;

use super::{pocl, shared_cache, stderr, stdout};

pub struct Sandbox(TempDir, &'static Device);

impl Sandbox {
    pub fn new() -> Self {
        Self::on(pocl())
    }

    pub fn on(device: &'static Device) -> Self {
        Self(tempfile::tempdir().unwrap(), device)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn db(&self) -> PathBuf {
        self.path("tuning.db")
    }

    /// Points a process at this device and database. Its own temporary folder gives it its own device lock.
    pub fn confine(&self, mut command: Command) -> Command {
        command.env("GEMM_TUNE_DEVICE", self.1.index().to_string()).env_remove("GEMM_TUNE_PRECISION");
        command.env("GEMM_TUNE_DB", self.db()).env("GEMM_TUNE_CACHE", shared_cache()).env("TMPDIR", self.0.path());
        command.env("GEMM_TUNE_KERNELS", self.path("kernels"));
        command
    }

    /// `gemm-tune` with the words of `line`, in this folder.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.confine(Command::new(env!("CARGO_BIN_EXE_gemm-tune")));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn json(&self, line: &str) -> Vec<Value> {
        json(&mut self.command(line))
    }

    /// What a command that must succeed prints.
    pub fn output(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", stderr(&output));
        stdout(&output)
    }

    pub fn sql(&self) -> Connection {
        Connection::open(self.db()).unwrap()
    }

    pub fn value<T: FromSql>(&self, query: &str) -> T {
        self.sql().query_row(query, [], |row| row.get(0)).unwrap()
    }

    /// Notes problems as wanted on every device that the database has.
    pub fn want(&self, problems: &[&str]) {
        let (sql, insert) = (self.sql(), "INSERT INTO wanted (device_id, problem, calls) SELECT id, ?1, 1 FROM device");
        problems.iter().for_each(|problem| assert!(sql.execute(insert, [problem]).unwrap() > 0));
    }

    /// Stores a winner for PoCL, as a sweep would.
    pub fn crown(&self, problem: &str, config: &str) {
        crown(&self.db(), describe(self.1), problem, config);
    }
}

/// Stores a winner, as a sweep would.
pub fn crown(path: &Path, device: &Description, problem: &str, config: &str) {
    let op: Op = problem.parse().unwrap();
    let config = op.parse_config(config).unwrap();
    let fingerprint = op.plan(&config, device).map(|plan| plan.source.fingerprint()).unwrap_or_default();
    let outcome = Ok(Measurement { samples: vec![1e-3], ..Measurement::default() });
    let trial = Trial { config, is_default: false, fingerprint, stage: Stage::Winner, allowance: 1.0, outcome };
    Run::begin(path, device, false).unwrap().record(&op, &[trial]).unwrap();
}

/// The rows that a command prints with `--json`.
pub fn json(command: &mut Command) -> Vec<Value> {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Requires that a command fails, with no panic, and that its message holds `cause`. Returns the message.
pub fn refuses(command: &mut Command, cause: &str) -> String {
    let output = command.output().unwrap();
    let message = stderr(&output);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{command:?} ended with {}: {message}", output.status);
    assert!(message.contains("error: ") && message.contains(cause), "{command:?}: {message}");
    message
}
