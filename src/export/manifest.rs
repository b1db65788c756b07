//! `manifest.json`. Programs read it, so a field keeps its name and its meaning. `docs/reference/export.md` describes
//! each.

use serde::Serialize;

#[derive(Serialize)]
pub struct Manifest {
    pub format: u32,
    pub target: String,
    pub planned_for: PlannedFor,
    pub routines: Vec<Routine>,
    pub sources: Vec<Source>,
}

#[derive(Serialize)]
pub struct PlannedFor {
    pub device: String,
    pub architecture: String,
    pub compute_units: u32,
}

/// The launches that compute a problem, or all its gradients.
#[derive(Serialize)]
pub struct Routine {
    pub name: String,
    pub problem: String,
    pub pass: &'static str,
    pub buffers: Vec<Buffer>,
    pub scalars: Vec<Scalar>,
    pub launches: Vec<Launch>,
}

#[derive(Clone, Serialize)]
pub struct Buffer {
    pub name: String,
    pub role: Role,
    pub bytes: usize,
    #[serde(flatten)]
    pub tensor: Option<Tensor>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Input,
    Output,
    /// What it holds before and after the routine means nothing.
    Scratch,
    /// It must hold zeros before the routine first runs, and does again after each run.
    Counters,
}

/// What an input or an output holds. The offset and the strides count elements.
#[derive(Clone, Serialize)]
pub struct Tensor {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

#[derive(Serialize)]
pub struct Scalar {
    pub name: &'static str,
    pub dtype: String,
}

#[derive(Serialize)]
pub struct Launch {
    pub file: String,
    pub entry: String,
    pub groups: [usize; 3],
    pub group_size: [usize; 3],
    pub dynamic_local_bytes: usize,
    pub args: Vec<Arg>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Arg {
    Buffer(String),
    Scalar(&'static str),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
}

#[derive(Serialize)]
pub struct Source {
    pub file: String,
    pub options: String,
    pub problem: String,
    pub config: String,
    pub source: String,
    pub reason: String,
    pub tuned_under: Option<TunedUnder>,
    #[serde(skip)]
    pub text: String,
}

#[derive(Serialize)]
pub struct TunedUnder {
    pub device: String,
    pub api: &'static str,
    pub driver: String,
}
