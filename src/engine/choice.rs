//! An engine's account of a kernel that it chose.

use std::fmt;

use crate::config::Config;
use crate::ops::Op;
use crate::select::{Candidate, Origin};

/// The kernel that a call runs, and why.
#[derive(Clone, Debug)]
pub struct Choice {
    op: Op,
    config: Config,
    origin: Origin,
    reason: String,
}

impl Choice {
    pub(super) fn new(op: Op, Candidate { config, origin, reason, .. }: Candidate) -> Self {
        Self { op, config, origin, reason }
    }

    /// The problem, as the database and `gemm-tune sweep --shapes` name it.
    pub fn problem(&self) -> String {
        self.op.to_string()
    }

    /// What runs the call: `opencl`.
    pub fn backend(&self) -> &'static str {
        "opencl"
    }

    /// The kernel, as [`pin`](crate::EngineBuilder::pin) takes it.
    pub fn config(&self) -> String {
        self.config.to_string()
    }

    /// The kernel's name, if it is a preset.
    pub fn preset(&self) -> Option<&'static str> {
        self.config.preset()
    }

    /// Where the choice came from.
    pub fn source(&self) -> Origin {
        self.origin
    }

    /// Why it was made, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let preset = self.preset().map(|name| format!("{name} = ")).unwrap_or_default();
        write!(f, "{}: {preset}{} ({}: {})", self.op, self.config, self.origin, self.reason)
    }
}
