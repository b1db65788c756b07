//! An export as a program that does not link the crate reads it.

use std::collections::HashMap;
use std::path::PathBuf;

use gemm_tune::export::Exporter;
use serde::Deserialize;
use tempfile::TempDir;

/// The bytes of a routine's buffers and scalars, by name.
pub type Memory = HashMap<String, Vec<u8>>;

pub struct Export {
    folder: TempDir,
    pub manifest: Manifest,
}

impl Export {
    pub fn new(exporter: &Exporter, problem: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        exporter.write([problem], &folder).unwrap_or_else(|error| panic!("{problem}: {error}"));
        let manifest = serde_json::from_slice(&std::fs::read(folder.path().join("manifest.json")).unwrap()).unwrap();
        Self { folder, manifest }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn text(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }
}

#[derive(Deserialize)]
pub struct Manifest {
    pub routines: Vec<Routine>,
    pub sources: Vec<Source>,
}

#[derive(Deserialize)]
pub struct Source {
    pub file: String,
    pub options: String,
    pub config: String,
}

#[derive(Deserialize)]
pub struct Routine {
    pub buffers: Vec<Buffer>,
    pub launches: Vec<Launch>,
}

#[derive(Deserialize)]
pub struct Buffer {
    pub name: String,
    pub role: String,
    pub bytes: usize,
    #[serde(flatten)]
    pub tensor: Option<Tensor>,
}

impl Buffer {
    /// What it holds before a routine runs. Scratch holds NaN.
    pub fn contents(&self, memory: &Memory) -> Vec<u8> {
        let blank = || vec![if self.role == "counters" { 0 } else { 0xFF }; self.bytes];
        memory.get(&self.name).cloned().unwrap_or_else(blank)
    }
}

#[derive(Deserialize)]
pub struct Tensor {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
}

#[derive(Deserialize)]
pub struct Launch {
    pub file: String,
    pub entry: String,
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub dynamic_local_bytes: u32,
    pub args: Vec<Arg>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arg {
    Buffer(String),
    Scalar(String),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
}

impl Launch {
    /// The bytes of each argument. `handle` gives the word that stands for a buffer.
    pub fn arg_bytes(&self, memory: &Memory, handle: impl Fn(&str) -> u64) -> Vec<Vec<u8>> {
        let bytes = |arg: &Arg| match arg {
            Arg::Buffer(name) => handle(name).to_ne_bytes().into(),
            Arg::Scalar(name) => memory[name].clone(),
            Arg::I32(value) => value.to_ne_bytes().into(),
            Arg::I64(value) => value.to_ne_bytes().into(),
            Arg::F32(value) => value.to_ne_bytes().into(),
            Arg::F64(value) => value.to_ne_bytes().into(),
        };
        self.args.iter().map(bytes).collect()
    }
}

/// Runs the routines of one export.
pub trait Runtime {
    /// Leaves every buffer's last contents in `memory`.
    fn run(&self, routine: &Routine, memory: &mut Memory);
}
