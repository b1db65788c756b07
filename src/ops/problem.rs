//! What every kind of problem must say of itself.

use std::fmt;

use super::{Op, Operand, SelfTest, TransferredConfig};
use crate::types::{Config, Description, Dtype, Family, Plan, Precision};

/// Makes another problem's winner over for this one, unless it is no guide or does not fit.
pub type Adapter<'a> = Box<dyn Fn(&Op, &Config) -> Option<TransferredConfig> + 'a>;

/// [`Op`] has a method of each name, which says what it is for. Its text starts with the operation's name, and an error
/// is the reason that a config does not fit.
pub trait Problem: fmt::Display {
    fn families(&self) -> &'static [&'static Family];
    fn dtypes(&self) -> [Dtype; 2];
    fn flops(&self) -> f64;
    fn operands(&self) -> Vec<Operand>;
    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String>;
    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String>;
    fn defaults(&self, device: &Description) -> Vec<Config>;
    fn config_adapter<'a>(&'a self, device: &'a Description) -> Adapter<'a>;

    /// What the problems of its [`Group`](super::Group) have in common. It is only a key, and need not be valid.
    fn rounded(&self) -> Op;

    fn precision(&self) -> Precision {
        Precision::default()
    }

    fn gemm_sizes(&self) -> Option<[usize; 4]> {
        None
    }

    fn strides(&self) -> Vec<i64> {
        Vec::new()
    }

    fn self_test(&self, _: &Config, _: &Description) -> Option<SelfTest> {
        None
    }

    fn excerpt(&self) -> Option<Op> {
        None
    }
}

/// Passes if `holds`, and otherwise refuses with the reason.
pub fn require(holds: bool, reason: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason()) }
}

/// The kernels of products and convolutions number their work-items in `int`.
pub fn check_work_items(plan: Plan) -> Result<Plan, String> {
    let fits = plan.launches.iter().all(|launch| launch.groups.saturating_mul(launch.group_size) <= i32::MAX as usize);
    require(fits, || "it needs too many work-items".to_owned()).map(|()| plan)
}
