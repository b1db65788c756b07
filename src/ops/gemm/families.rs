//! The list of a product's families, and the way from a config to its family's functions.
//!
//! Every family has a knob `swap`, at which it computes Cᵀ = Bᵀ · Aᵀ. So a kernel for few rows serves few columns too,
//! and no family needs to know which it has.

use std::sync::LazyLock;

use super::{Gemm, args, packed, tiled};
use crate::ops::problem::require;
use crate::ops::{SelfTest, vendors};
use crate::types::{Config, Description, Family, Plan};

/// Every GEMM family. Where all else is equal, the defaults of a later one come first.
static ALL: LazyLock<Vec<&GemmFamily>> =
    LazyLock::new(|| [&[&tiled::GEMM_FAMILY, &packed::GEMM_FAMILY][..], &vendors::GEMM_FAMILIES].concat());

/// Their names and knobs.
pub static FAMILIES: LazyLock<Vec<&Family>> = LazyLock::new(|| ALL.iter().map(|methods| methods.family).collect());

/// The position of `swap` among any family's knobs.
const SWAP: usize = 0;

/// It is given the product as the config's kernel sees it, with `swap` applied.
type Method<T> = fn(&Gemm, &Config, &Description) -> T;

type Defaults = fn(&Gemm, &Description) -> Vec<Config>;

/// What a family does. [`GemmFamily::new`] takes what every family needs, and has a plain default for the rest.
pub struct GemmFamily {
    pub family: &'static Family,
    /// The plan, or the reason that the config does not fit. m, n and the batch are at least 1, and k may be 0.
    pub plan: Method<Result<Plan, String>>,
    /// The m, n and k that a product must exceed to reach all the kernel's edge cases.
    pub smoke_test_size: Method<Result<[u32; 3], String>>,
    /// A rough estimate, or `None` if the config does not fit. The unit is the time in which one compute unit, at its
    /// peak, makes one multiply-add of `f32`. So a perfect kernel takes m · n · k · batch / compute units.
    pub time: Method<Option<f64>>,
    /// Configs that are worth trying with no measurement. The product is the caller's, since they choose their `swap`.
    pub defaults: Defaults,

    /// The plan that takes a product just over `smoke_test_size` through those cases, with the program that `plan`
    /// gives. By default it is `plan`.
    pub plan_smoke_test: Method<Result<Plan, String>>,
    /// Makes another product's winner over for this one. By default it stays as it is.
    pub adapt: fn(&Gemm, Config, &Description) -> Config,
    /// What a driver must pass first, if the kernel relies on more than OpenCL promises.
    pub self_test: Method<Option<SelfTest>>,
    /// Whether it can load B as `kernels/conv/im2col.h` describes it. If not, it gets only the convolutions that are
    /// plain products.
    pub supports_im2col: bool,
    /// The bytes in its narrowest load. An implicit GEMM that cannot make those first copies its input to blocks of
    /// channels.
    pub narrowest_load: u32,
    /// Whether its defaults keep their order. Those of the other families, the rivals, go among them by `time`.
    pub is_portable: bool,
}

impl GemmFamily {
    pub const fn new(
        family: &'static Family,
        plan: Method<Result<Plan, String>>,
        smoke_test_size: Method<Result<[u32; 3], String>>,
        time: Method<Option<f64>>,
        defaults: Defaults,
    ) -> Self {
        Self {
            family,
            plan,
            smoke_test_size,
            time,
            defaults,
            plan_smoke_test: plan,
            adapt: |_, winner, _| winner,
            self_test: |_, _, _| None,
            supports_im2col: false,
            narrowest_load: 1,
            is_portable: false,
        }
    }

    pub fn of(config: &Config) -> Result<&'static Self, String> {
        let found = ALL.iter().find(|methods| methods.family.name == config.family().name);
        found.copied().ok_or_else(|| "it computes no product".to_owned())
    }
}

impl Gemm {
    /// The family of `config`, and the product that its kernel computes.
    pub(super) fn hand_to(&self, config: &Config) -> Result<(&'static GemmFamily, Self), String> {
        let methods = GemmFamily::of(config)?;
        if self.im2col.is_some() {
            require(methods.supports_im2col, || "it cannot gather windows".to_owned())?;
            require(!swaps(config), || "windows cannot change places with filters".to_owned())?;
        }
        Ok((methods, self.as_seen_by(config)))
    }

    /// The product that the kernel of `config` computes.
    pub(in crate::ops) fn as_seen_by(&self, config: &Config) -> Self {
        if swaps(config) { self.swapped() } else { self.clone() }
    }

    pub(super) fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Self, Plan), String> {
        let (methods, seen) = self.hand_to(config)?;
        let small = seen.just_over((methods.smoke_test_size)(&seen, config, device)?);
        Ok((small.as_seen_by(config), bind((methods.plan_smoke_test)(&small, config, device)?, config)))
    }

    /// The m, n and k, as the kernel sees them, that a product must exceed to reach all its edge cases.
    pub(in crate::ops) fn smoke_test_size(&self, config: &Config, device: &Description) -> Result<[u32; 3], String> {
        let (methods, seen) = self.hand_to(config)?;
        (methods.smoke_test_size)(&seen, config, device)
    }

    /// The plan that takes such a product through them.
    pub(in crate::ops) fn plan_smoke_test(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        let (methods, seen) = self.hand_to(config)?;
        Ok(bind((methods.plan_smoke_test)(&seen, config, device)?, config))
    }

    /// The defaults of the baseline families, from the most promising.
    pub(in crate::ops) fn portable_defaults(&self, device: &Description) -> Vec<Config> {
        self.defaults_where(|methods| methods.is_portable, device)
    }

    /// Those of the other families, which have yet to be ranked.
    pub(in crate::ops) fn vendor_defaults(&self, device: &Description) -> Vec<Config> {
        self.defaults_where(|methods| !methods.is_portable, device)
    }

    fn defaults_where(&self, is_wanted: fn(&GemmFamily) -> bool, device: &Description) -> Vec<Config> {
        let wanted = ALL.iter().rev().filter(|methods| is_wanted(methods));
        wanted.flat_map(|methods| (methods.defaults)(self, device)).collect()
    }

    /// Another product's winner, with the split of k that this one needs.
    pub(in crate::ops) fn adapt(&self, winner: Config, device: &Description) -> Config {
        let Ok((methods, seen)) = self.hand_to(&winner) else { return winner };
        (methods.adapt)(&seen, winner, device)
    }

    /// A rough estimate of a config's time, if it fits, in the unit of [`GemmFamily::time`].
    pub(in crate::ops) fn time(&self, config: &Config, device: &Description) -> Option<f64> {
        let (methods, seen) = self.hand_to(config).ok()?;
        (methods.time)(&seen, config, device)
    }
}

/// The `baseline` configs in their order, each after the `rivals` that are estimated to be faster. A rival that has no
/// `time` is left out.
pub fn interleaved(baseline: Vec<Config>, rivals: Vec<Config>, time: impl Fn(&Config) -> Option<f64>) -> Vec<Config> {
    let (mut rivals, mut all) = (ranked(rivals.into_iter(), &time).into_iter().peekable(), Vec::new());
    for config in baseline {
        let time = rivals.peek().and_then(|_| time(&config));
        // One that does not fit says nothing about the rivals.
        all.extend(std::iter::from_fn(|| rivals.next_if(|(own, _)| Some(*own) < time)).map(|(_, rival)| rival));
        all.push(config);
    }
    all.extend(rivals.map(|(_, rival)| rival));
    all
}

/// The configs that have a `time`, from the fastest.
pub fn ranked(configs: impl Iterator<Item = Config>, time: impl Fn(&Config) -> Option<f64>) -> Vec<(f64, Config)> {
    let mut timed: Vec<(f64, Config)> = configs.filter_map(|config| Some((time(&config)?, config))).collect();
    timed.sort_by(|one, other| one.0.total_cmp(&other.0));
    timed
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
pub fn bind(mut plan: Plan, config: &Config) -> Plan {
    if swaps(config) {
        args::rebind(&mut plan, &[1, 0, 2, 3, 4].map(|operand| args::transposed(args::operand_args(operand))));
    }
    plan
}
