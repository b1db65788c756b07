//! The interface that every kind of problem implements.

use std::fmt;

use super::{Op, Operand, SelfTest, TransferredConfig};
use crate::types::{Config, Description, Dtype, Family, Plan, Precision};

/// Adapts the config tuned for a similar problem. Returns `None` if it is too far away or does not fit.
pub type Adapter<'a> = Box<dyn Fn(&Op, &Config) -> Option<TransferredConfig> + 'a>;

/// A problem's text starts with its operation's name. An error here is the reason that a config does not fit.
pub trait Problem: fmt::Display {
    /// The built-in families that compete for this problem.
    fn families(&self) -> &'static [&'static Family];

    /// The types of its first input and of its output.
    fn dtypes(&self) -> [Dtype; 2];

    /// The floating-point operations that define its speed.
    fn flops(&self) -> f64;

    /// Operands that canonicalize to this problem, with the output last.
    fn operands(&self) -> Vec<Operand>;

    /// Callers use [`Op::plan`], which also checks the type.
    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String>;

    /// Callers use [`Op::smoke_test`].
    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String>;

    /// Configs that should do well with no measurement, most promising first. Some may not fit.
    fn defaults(&self, device: &Description) -> Vec<Config>;

    fn config_adapter<'a>(&'a self, device: &'a Description) -> Adapter<'a>;

    /// What the problems of its [`Group`](super::Group) have in common. It is only a key, and need not be valid.
    fn rounded(&self) -> Op;

    /// Like the defaults, for families that have never run on their hardware. Only a sweep's workers may try them.
    fn unproven(&self, _: &Description) -> Vec<Config> {
        Vec::new()
    }

    /// The estimated time of a config, if its trials may serve to fit the device's cost constants. It is linear in the
    /// device's `fitted_costs`.
    fn time_to_fit(&self, _: &Config, _: &Description) -> Option<f64> {
        None
    }

    /// The type of its second input.
    fn b_dtype(&self) -> Dtype {
        self.dtypes()[0]
    }

    fn precision(&self) -> Precision {
        Precision::default()
    }

    /// m, n, k and the batch, if it is a GEMM.
    fn gemm_sizes(&self) -> Option<[usize; 4]> {
        None
    }

    /// The strides of its [`operands`](Self::operands), if its calls pass them as scalars.
    fn strides(&self) -> Vec<i64> {
        Vec::new()
    }

    /// The tests that a driver must pass before it is given a config that relies on more than OpenCL promises.
    fn self_tests(&self, _: &Config, _: &Description) -> Vec<SelfTest> {
        Vec::new()
    }

    /// A short part of this problem that runs on the same operands at about the same speed, if there is one.
    fn excerpt(&self) -> Option<Op> {
        None
    }
}

/// Passes if `holds`, and otherwise refuses with the reason.
pub fn require(holds: bool, reason: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason()) }
}

pub fn check_local_memory(bytes: u64, limit: u64) -> Result<(), String> {
    require(bytes <= limit, || format!("it needs {bytes} bytes of local memory, and the device has {limit}"))
}

/// The kernels of GEMMs, convolutions and sorts number their work-items in `int`.
pub fn check_work_items(plan: Plan) -> Result<Plan, String> {
    let fits = plan.launches.iter().all(|launch| launch.groups.saturating_mul(launch.group_size) <= i32::MAX as usize);
    require(fits, || "it needs too many work-items".to_owned()).map(|()| plan)
}
