//! Which kernel an engine chose, and why.

use std::fmt;

use super::placement::{Decision, Estimates};
use crate::ops::Op;
use crate::store::select::{Candidate, Origin};
use crate::types::Config;

/// What runs a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// A kernel on the OpenCL device.
    OpenCl,
    /// The host's cores.
    Host,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OpenCl => "opencl",
            Self::Host => "host",
        })
    }
}

/// The kernel that a call runs, and why.
#[derive(Clone, Debug)]
pub struct Choice {
    pub(crate) op: Op,
    /// `None` on the host.
    config: Option<Config>,
    origin: Origin,
    reason: String,
    /// The estimates that decided between the host and the device.
    pub(crate) estimates: Option<Estimates>,
}

impl Choice {
    pub(crate) fn new(op: Op, Candidate { config, origin, reason, .. }: Candidate) -> Self {
        Self { op, config: Some(config), origin, reason, estimates: None }
    }

    pub(crate) fn host(op: Op, decision: &Decision) -> Self {
        Self {
            op,
            config: None,
            origin: Origin::Default,
            reason: decision.to_string(),
            estimates: decision.estimates(),
        }
    }

    /// Adds the reason that the device runs the call, and not the host.
    pub(crate) fn because(self, decision: &Decision) -> Self {
        Self { reason: format!("{}; {decision}", self.reason), estimates: decision.estimates(), ..self }
    }

    /// The kernel, where it came from, and why.
    pub(crate) fn summary(&self) -> String {
        let preset = self.preset().map(|name| format!("{name} = ")).unwrap_or_default();
        format!("{preset}{} ({}: {})", self.config(), self.origin, self.reason)
    }

    /// The problem, as the database and `gemm-tune sweep --shapes` name it.
    pub fn problem(&self) -> String {
        self.op.to_string()
    }

    /// What runs the call.
    pub fn backend(&self) -> Backend {
        if self.config.is_some() { Backend::OpenCl } else { Backend::Host }
    }

    /// The kernel, as [`pin`](crate::EngineBuilder::pin) takes it. For a call that runs on the host, it is `host`.
    pub fn config(&self) -> String {
        self.config.as_ref().map_or_else(|| Backend::Host.to_string(), Config::to_string)
    }

    /// The kernel's name, if it is a preset.
    pub fn preset(&self) -> Option<&'static str> {
        self.config.as_ref()?.preset()
    }

    /// Where the choice came from. For a call that runs on the host, it is [`Origin::Default`].
    pub fn source(&self) -> Origin {
        self.origin
    }

    /// Why this kernel was chosen, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.op, self.summary())
    }
}
