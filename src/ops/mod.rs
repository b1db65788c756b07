//! What can be computed: problems, their kernel families and their references. Nothing here does I/O.

mod example;
pub mod gemm;

use std::fmt;
use std::str::FromStr;

pub use example::{Data, Example, Operand};
use gemm::Gemm;

use crate::config::{Config, Family};
use crate::device::Description;
use crate::error::{Error, Result};
use crate::plan::Plan;

/// A problem: all that changes an answer, or which kernels fit. Its text is the database's key.
///
/// The tuner, the database and the selector know problems only through these methods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A matrix product.
    Gemm(Gemm),
}

impl Op {
    /// The families that compete for this problem.
    pub fn families(&self) -> &'static [&'static Family] {
        match self {
            Self::Gemm(_) => &gemm::FAMILIES,
        }
    }

    /// The presets of those families, with their names. Some may not fit.
    pub fn presets(&self) -> impl Iterator<Item = (&'static str, Config)> {
        self.families().iter().flat_map(|family| family.preset_configs())
    }

    /// Reads a config or preset of one of those families.
    pub fn parse_config(&self, text: &str) -> Result<Config> {
        Config::parse(text, self.families())
    }

    /// Plans a config. This is the only check of whether it fits the problem and the device.
    pub fn plan(&self, config: &Config, device: &Description) -> Result<Plan> {
        let plan = match self {
            Self::Gemm(gemm) => gemm.plan(config, device),
        };
        plan.map_err(|cause| Error::Unfit { problem: self.to_string(), config: config.to_string(), cause })
    }

    /// Configs that should do well with no measurement, most promising first. Some may not fit.
    pub fn defaults(&self, device: &Description) -> Vec<Config> {
        match self {
            Self::Gemm(gemm) => gemm.defaults(device),
        }
    }

    /// The error for a problem that no config fits, with the reason of the least demanding one.
    pub fn no_kernel_fits(&self, device: &Description) -> Error {
        let refusal = self.defaults(device).iter().rev().find_map(|config| self.plan(config, device).err());
        refusal.unwrap_or_else(|| Error::Environment(format!("no kernel fits {self}")))
    }

    /// The floating-point operations that define its speed.
    pub fn flops(&self) -> f64 {
        match self {
            Self::Gemm(gemm) => gemm.flops(),
        }
    }

    /// How poorly the other problem's winner is likely to suit this one, or `None` if it is no guide.
    pub fn distance(&self, other: &Self) -> Option<f64> {
        match (self, other) {
            (Self::Gemm(gemm), Self::Gemm(other)) => Some(gemm.distance(other)),
        }
    }

    /// Operands that pose this problem, with the output last.
    pub fn operands(&self) -> Vec<Operand> {
        match self {
            Self::Gemm(gemm) => gemm.operands(),
        }
    }

    /// Values for those operands, and the right answer.
    pub fn example(&self, data: Data) -> Example {
        match self {
            Self::Gemm(gemm) => gemm::example(gemm, data),
        }
    }

    /// A small problem that runs the same program as this one does under `config`, and reaches its edge cases.
    pub fn miniature(&self, config: &Config) -> Self {
        match self {
            Self::Gemm(gemm) => Self::Gemm(gemm.miniature(config)),
        }
    }

    /// A short part of this problem that runs on the same operands at about the same speed, if there is one.
    pub fn excerpt(&self) -> Option<Self> {
        match self {
            Self::Gemm(gemm) => gemm.excerpt().map(Self::Gemm),
        }
    }

    /// Refuses a problem whose operands the device cannot hold `copies` times over.
    pub fn check_fits(&self, device: &Description, copies: u32) -> Result<()> {
        let operands = self.operands();
        for operand in &operands {
            device.check_buffer(operand.bytes(), || format!("{} of {self}", operand.name))?;
        }
        let bytes = operands.iter().map(Operand::bytes).sum::<u128>() * u128::from(copies);
        let what = || if copies == 1 { self.to_string() } else { format!("{self}, with {copies} sets of test data,") };
        device.check_memory(bytes, what)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gemm(gemm) => write!(f, "gemm {gemm}"),
        }
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once(' ') {
            Some(("gemm", rest)) => rest.parse().map(Self::Gemm),
            _ => Err(Error::invalid("problem", text, "it must start with an operation, such as gemm")),
        }
    }
}
