//! Hands a product to the family of a config.
//!
//! Every family has a knob `swap`, at which it computes Cᵀ = Bᵀ · Aᵀ. So a kernel for few rows serves few columns too,
//! and no family needs to know which it has.

use super::matrix::{self, mma, wgmma};
use super::{Gemm, args, packed, tiled};
use crate::config::{Config, Family};
use crate::device::Description;
use crate::ops::SelfTest;
use crate::plan::Plan;

/// The families that can compute a product.
pub static FAMILIES: [&Family; 4] = [&tiled::FAMILY, &packed::FAMILY, &mma::FAMILY, &wgmma::FAMILY];

/// The position of `swap` among any family's knobs.
const SWAP: usize = 0;

type Method<T> = fn(&Gemm, &Config, &Description) -> T;

/// What a family does. `plan` and `miniature` are given the product as their kernel sees it.
struct Methods {
    plan: Method<Result<Plan, String>>,
    miniature: Method<Result<(Gemm, Plan), String>>,
    time: Method<Option<f64>>,
    adapt: fn(&Gemm, Config, &Description) -> Config,
    self_test: Method<Option<SelfTest>>,
}

impl Methods {
    fn of(config: &Config) -> Self {
        match config.family().name {
            "tiled" => Self {
                plan: tiled::plan,
                miniature: tiled::miniature,
                time: matrix::time_of_tiled,
                adapt: tiled::adapt,
                self_test: |_, _, _| None,
            },
            "packed" => Self {
                plan: packed::plan,
                miniature: packed::miniature,
                time: packed::time,
                adapt: |_, winner, _| winner,
                self_test: |_, _, _| None,
            },
            _ => Self {
                plan: matrix::plan,
                miniature: matrix::miniature,
                time: matrix::time,
                adapt: matrix::adapt,
                self_test: matrix::self_test,
            },
        }
    }
}

impl Gemm {
    pub(in crate::ops) fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        self.check_sizes()?;
        if self.m == 0 || self.n == 0 || self.batch == 0 {
            let smallest = Self { m: self.m.max(1), n: self.n.max(1), batch: 1, ..*self }.plan(config, device)?;
            return Ok(Plan { launches: Vec::new(), ..smallest });
        }
        Ok(bind((Methods::of(config).plan)(&self.as_seen_by(config), config, device)?, config))
    }

    pub(in crate::ops) fn miniature(&self, config: &Config, device: &Description) -> Result<(Self, Plan), String> {
        let (small, plan) = (Methods::of(config).miniature)(&self.as_seen_by(config), config, device)?;
        Ok((small.as_seen_by(config), bind(plan, config)))
    }

    pub(in crate::ops) fn self_test(&self, config: &Config, device: &Description) -> Option<SelfTest> {
        (Methods::of(config).self_test)(&self.as_seen_by(config), config, device)
    }

    /// Those for the matrix units go before the portable ones if they are estimated to be faster.
    pub(in crate::ops) fn defaults(&self, device: &Description) -> Vec<Config> {
        let (mut matrix, mut all) = (matrix::defaults(self, device).into_iter().peekable(), Vec::new());
        for portable in [packed::defaults(self, device), tiled::defaults(self, device)].concat() {
            let time = matrix.peek().and_then(|_| self.time(&portable, device)).unwrap_or(f64::INFINITY);
            all.extend(std::iter::from_fn(|| matrix.next_if(|(own, _)| *own < time)).map(|(_, config)| config));
            all.push(portable);
        }
        all.extend(matrix.map(|(_, config)| config));
        all
    }

    /// The product that the kernel of `config` computes.
    pub(super) fn as_seen_by(&self, config: &Config) -> Self {
        if swaps(config) { self.swapped() } else { *self }
    }

    /// Another product's winner, with the split of k that this one needs.
    pub(super) fn adapt(&self, winner: Config, device: &Description) -> Config {
        (Methods::of(&winner).adapt)(self, winner, device)
    }

    /// A rough estimate of a config's time, if it fits. The unit is the same for all the families that suit a device.
    pub(super) fn time(&self, config: &Config, device: &Description) -> Option<f64> {
        (Methods::of(config).time)(self, config, device)
    }
}

/// The config that does for the transposed product what `config` does for this one.
pub fn mirrored(config: &Config) -> Config {
    config.with(SWAP, u32::from(!swaps(config)))
}

/// Whether `config` computes the transposed product.
pub fn swaps(config: &Config) -> bool {
    config.values()[SWAP] == 1
}

/// Points a family's plan at the caller's operands.
fn bind(mut plan: Plan, config: &Config) -> Plan {
    if swaps(config) {
        plan.launches.iter_mut().flat_map(|launch| &mut launch.args).for_each(|arg| *arg = args::swapped(*arg));
    }
    plan
}
