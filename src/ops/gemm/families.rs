//! Hands a product to the family of a config.
//!
//! Every family has a knob `swap`, at which it computes Cᵀ = Bᵀ · Aᵀ. So a kernel for few rows serves few columns too,
//! and no family needs to know which it has.

use super::matrix::{self, mma, wgmma};
use super::{Gemm, args, packed, require, tiled};
use crate::config::{Config, Family};
use crate::device::Description;
use crate::ops::SelfTest;
use crate::plan::Plan;

/// The families that can compute a product.
pub static FAMILIES: [&Family; 4] = [&tiled::FAMILY, &packed::FAMILY, &mma::FAMILY, &wgmma::FAMILY];

/// The position of `swap` among any family's knobs.
const SWAP: usize = 0;

type Method<T> = fn(&Gemm, &Config, &Description) -> T;

/// What a family does. The first three are given the product as their kernel sees it.
struct Methods {
    plan: Method<Result<Plan, String>>,
    least_test: Method<Result<[u32; 3], String>>,
    plan_test: Method<Result<Plan, String>>,
    time: Method<Option<f64>>,
    adapt: fn(&Gemm, Config, &Description) -> Config,
    self_test: Method<Option<SelfTest>>,
}

impl Methods {
    fn of(config: &Config) -> Self {
        match config.family().name {
            "tiled" => Self {
                plan: tiled::plan,
                least_test: tiled::least_test,
                plan_test: tiled::plan_test,
                time: matrix::time_of_tiled,
                adapt: tiled::adapt,
                self_test: |_, _, _| None,
            },
            "packed" => Self {
                plan: packed::plan,
                least_test: packed::least_test,
                plan_test: packed::plan_test,
                time: packed::time,
                adapt: |_, winner, _| winner,
                self_test: |_, _, _| None,
            },
            _ => Self {
                plan: matrix::plan,
                least_test: matrix::least_test,
                plan_test: matrix::plan_test,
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
        self.check_swap(config)?;
        if self.m == 0 || self.n == 0 || self.batch == 0 {
            let smallest = Self { m: self.m.max(1), n: self.n.max(1), batch: 1, ..*self }.plan(config, device)?;
            return Ok(Plan { launches: Vec::new(), ..smallest });
        }
        Ok(bind((Methods::of(config).plan)(&self.as_seen_by(config), config, device)?, config))
    }

    pub(in crate::ops) fn miniature(&self, config: &Config, device: &Description) -> Result<(Self, Plan), String> {
        let small = self.as_seen_by(config).just_over(self.least_test(config, device)?);
        Ok((small.as_seen_by(config), bind(small.plan_test(config, device)?, config)))
    }

    /// The m, n and k, as the kernel sees them, that a product must exceed to reach all its edge cases.
    pub(in crate::ops) fn least_test(&self, config: &Config, device: &Description) -> Result<[u32; 3], String> {
        self.check_swap(config)?;
        (Methods::of(config).least_test)(&self.as_seen_by(config), config, device)
    }

    /// The plan that takes such a product, as the kernel sees it, through them.
    fn plan_test(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        (Methods::of(config).plan_test)(self, config, device)
    }

    /// The same for a product that has yet to be swapped.
    pub(in crate::ops) fn plan_thoroughly(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        Ok(bind(self.as_seen_by(config).plan_test(config, device)?, config))
    }

    fn check_swap(&self, config: &Config) -> Result<(), String> {
        require(self.windows.is_none() || !swaps(config), || "windows cannot change places with filters".to_owned())
    }

    pub(in crate::ops) fn self_test(&self, config: &Config, device: &Description) -> Option<SelfTest> {
        (Methods::of(config).self_test)(&self.as_seen_by(config), config, device)
    }

    pub(in crate::ops) fn defaults(&self, device: &Description) -> Vec<Config> {
        interleaved(self.portable_defaults(device), matrix::defaults(self, device), |config| self.time(config, device))
    }

    /// Those that need no matrix units.
    pub(in crate::ops) fn portable_defaults(&self, device: &Description) -> Vec<Config> {
        [packed::defaults(self, device), tiled::defaults(self, device)].concat()
    }

    /// The product that the kernel of `config` computes.
    pub(super) fn as_seen_by(&self, config: &Config) -> Self {
        if swaps(config) { self.swapped() } else { *self }
    }

    /// Another product's winner, with the split of k that this one needs.
    pub(in crate::ops) fn adapt(&self, winner: Config, device: &Description) -> Config {
        (Methods::of(&winner).adapt)(self, winner, device)
    }

    /// A rough estimate of a config's time, if it fits. The unit is the same for all the families that suit a device.
    pub(in crate::ops) fn time(&self, config: &Config, device: &Description) -> Option<f64> {
        self.check_swap(config).ok()?;
        (Methods::of(config).time)(self, config, device)
    }
}

/// The `portable` configs in their order, each after the `rivals` that are estimated to be faster. Those are in order
/// of their times.
pub fn interleaved(
    portable: Vec<Config>,
    rivals: Vec<(f64, Config)>,
    time: impl Fn(&Config) -> Option<f64>,
) -> Vec<Config> {
    let (mut rivals, mut all) = (rivals.into_iter().peekable(), Vec::new());
    for config in portable {
        let time = rivals.peek().and_then(|_| time(&config));
        // One that does not fit says nothing about the rivals.
        all.extend(std::iter::from_fn(|| rivals.next_if(|(own, _)| Some(*own) < time)).map(|(_, rival)| rival));
        all.push(config);
    }
    all.extend(rivals.map(|(_, rival)| rival));
    all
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
        args::rebind(&mut plan, &[1, 0, 2, 3, 4].map(|operand| args::transposed(args::operand_args(operand))));
    }
    plan
}
