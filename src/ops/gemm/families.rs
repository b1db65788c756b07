//! The list of GEMM families, and the dispatch from a config to its family's functions.
//!
//! Every family has a knob `swap`, at which it computes Cᵀ = Bᵀ · Aᵀ. So a kernel for few rows serves few columns too,
//! and no family needs to know which it has.

use super::args::{FIRST_INPUT, operand_args, rebind, transposed};
use super::emulation::ozaki;
use super::{Gemm, groups, packed, qdots, qgemv, tiled, zero_points};
use crate::ops::epilogue::Role;
use crate::ops::problem::require;
use crate::ops::{SelfTest, vendors};
use crate::os::fork::Lazy;
use crate::types::dtype::WIDEST_LOAD;
use crate::types::{Config, Description, Family, Plan};

/// Every GEMM family. Where all else is equal, the defaults of a later one come first.
static ALL: Lazy<Vec<&GemmFamily>> = Lazy::new(|| {
    let portable = [&tiled::GEMM_FAMILY, &packed::GEMM_FAMILY, &qgemv::GEMM_FAMILY, &qdots::GEMM_FAMILY];
    let direct = portable.into_iter().chain(vendors::GEMM_FAMILIES);
    direct.clone().chain(direct.filter(|family| family.supports_i8).map(ozaki::family_of)).collect()
});

/// The names and knobs of the GEMM families.
pub static FAMILIES: Lazy<Vec<&Family>> = Lazy::new(|| ALL.iter().map(|entry| entry.family).collect());

/// The position of `swap` among any family's knobs.
const SWAP: usize = 0;

/// A family's function. The GEMM that it is given has the config's `swap` applied already.
type FamilyFn<T> = fn(&Gemm, &Config, &Description) -> T;

type Defaults = fn(&Gemm, &Description) -> Vec<Config>;

/// The functions of a GEMM family. [`GemmFamily::new`] takes the required ones, and has defaults for the rest.
pub struct GemmFamily {
    pub family: &'static Family,
    /// The plan, or the reason that the config does not fit. m, n and the batch are at least 1, and k may be 0.
    pub plan: FamilyFn<Result<Plan, String>>,
    /// The m, n and k that a GEMM must exceed to reach all the kernel's edge cases.
    pub smoke_test_size: FamilyFn<Result<[u32; 3], String>>,
    /// A rough estimate, or `None` if the config does not fit. The unit is the time in which one compute unit, at its
    /// peak, makes one multiply-add of `f32`. So a perfect kernel takes m · n · k · batch / compute units.
    pub time: FamilyFn<Option<f64>>,
    /// Configs to try with no measurement. The GEMM is not swapped, since each config chooses its own `swap`.
    pub defaults: Defaults,

    /// Plans a GEMM just over `smoke_test_size` so that it reaches those edge cases, with the program that `plan`
    /// gives. By default it is `plan`.
    pub plan_smoke_test: FamilyFn<Result<Plan, String>>,
    /// Adapts a config that was tuned for another GEMM. By default the config stays as it is.
    pub adapt: fn(&Gemm, Config, &Description) -> Config,
    /// The test that a driver must pass first, if the kernel relies on more than OpenCL promises.
    pub self_test: FamilyFn<Option<SelfTest>>,
    /// If it is an emulation, the GEMMs that its plans [nest](super::emulation), with their configs.
    pub nested: FamilyFn<Result<Vec<(Gemm, Config)>, String>>,
    /// If it is an Ozaki family, the one that multiplies its residues. Its defaults come from that one.
    pub int8_family: Option<&'static GemmFamily>,
    /// Whether it can take `i8`, and so has an Ozaki family.
    pub supports_i8: bool,
    /// Whether it has a loader for `kernels/conv/im2col.h`. If not, it gets only convolutions that are plain GEMMs.
    pub supports_im2col: bool,
    /// Whether it loads plain matrices with TMA, which needs aligned rows and is much faster than its im2col loader.
    /// That loader then takes only 16-bit inputs that TMA cannot.
    pub loads_with_tma: bool,
    /// Whether it can read `kernels/quantized/row.h`.
    pub supports_quantized: bool,
    /// Whether it finds its tiles through `kernels/gemm/groups.h`, and launches [`Gemm::tiles`] of them.
    pub supports_groups: bool,
    /// The bytes in its narrowest load. A convolution that has no such vectors is first copied to channel blocks.
    pub narrowest_load: u32,
    /// Whether it is a plain portable family, whose defaults keep their order. The others' go among them by `time`.
    pub is_portable: bool,
    /// Whether it has never run on its hardware. A call then gets it only as a winner, and never as a default.
    pub is_unproven: bool,
}

impl GemmFamily {
    pub const fn new(
        family: &'static Family,
        plan: FamilyFn<Result<Plan, String>>,
        smoke_test_size: FamilyFn<Result<[u32; 3], String>>,
        time: FamilyFn<Option<f64>>,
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
            nested: |_, _, _| Ok(Vec::new()),
            int8_family: None,
            supports_i8: false,
            supports_im2col: false,
            loads_with_tma: false,
            supports_quantized: false,
            supports_groups: false,
            narrowest_load: 1,
            is_portable: false,
            is_unproven: false,
        }
    }

    pub fn of(config: &Config) -> Result<&'static Self, String> {
        let found = ALL.iter().find(|entry| entry.family.name == config.family().name);
        found.copied().ok_or_else(|| "it is not a GEMM family".to_owned())
    }
}

impl Gemm {
    /// The family of `config`, and the GEMM that its kernel computes.
    pub(super) fn resolve(&self, config: &Config) -> Result<(&'static GemmFamily, Self), String> {
        let family = GemmFamily::of(config)?;
        if self.im2col.is_some() {
            require(family.supports_im2col, || "it has no im2col loader".to_owned())?;
            require(!swaps(config), || "an implicit GEMM cannot be swapped".to_owned())?;
        }
        require(self.groups.is_none() || family.supports_groups, || "it takes no groups".to_owned())?;
        if self.is_quantized() {
            require(family.supports_quantized, || "it takes no quantized weights".to_owned())?;
            require(!swaps(config), || "quantized weights cannot be swapped".to_owned())?;
            require(self.b.alignment == WIDEST_LOAD as u32, || "quantized weights must be aligned".to_owned())?;
        }
        Ok((family, self.swapped_for(config)))
    }

    /// The GEMM that the kernel of `config` computes: the transpose if the config swaps, and otherwise this one.
    pub(in crate::ops) fn swapped_for(&self, config: &Config) -> Self {
        if swaps(config) { self.swapped() } else { self.clone() }
    }

    /// The m, n and k, as the kernel sees them, that a GEMM must exceed to reach all its edge cases.
    pub(in crate::ops) fn smoke_test_size(&self, config: &Config, device: &Description) -> Result<[u32; 3], String> {
        let (family, gemm) = self.resolve(config)?;
        (family.smoke_test_size)(&gemm, config, device)
    }

    /// The plan that takes a GEMM of just over that size through those edge cases.
    pub(in crate::ops) fn plan_smoke_test(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        let (family, gemm) = self.resolve(config)?;
        Ok(bind((family.plan_smoke_test)(&gemm, config, device)?, &gemm, config, device))
    }

    /// The defaults of the portable families, most promising first.
    pub(in crate::ops) fn portable_defaults(&self, device: &Description) -> Vec<Config> {
        self.defaults_where(|family| family.is_portable, device)
    }

    /// The defaults of the vendor families and the emulations, unranked.
    pub(in crate::ops) fn vendor_defaults(&self, device: &Description) -> Vec<Config> {
        self.defaults_where(|family| !family.is_portable && !family.is_unproven, device)
    }

    /// The defaults of the families that need a sweep, most promising first.
    pub(super) fn unproven_defaults(&self, device: &Description) -> Vec<Config> {
        let configs = self.defaults_where(|family| family.is_unproven, device).into_iter();
        ranked(configs, |config| self.time(config, device)).into_iter().map(|(_, config)| config).collect()
    }

    fn defaults_where(&self, is_wanted: fn(&GemmFamily) -> bool, device: &Description) -> Vec<Config> {
        let wanted = ALL.iter().rev().filter(|family| is_wanted(family));
        let defaults = |family: &&GemmFamily| match family.int8_family {
            Some(inner) => ozaki::defaults(self, family.family, inner, device),
            None => (family.defaults)(self, device),
        };
        wanted.flat_map(defaults).collect()
    }

    /// Adapts another GEMM's winner, by giving it the split-K that this GEMM needs.
    pub(in crate::ops) fn adapt(&self, winner: Config, device: &Description) -> Config {
        let Ok((family, gemm)) = self.resolve(&winner) else { return winner };
        (family.adapt)(&gemm, winner, device)
    }

    /// A rough estimate of a config's time, if it fits, in the unit of [`GemmFamily::time`].
    pub(in crate::ops) fn time(&self, config: &Config, device: &Description) -> Option<f64> {
        let (family, gemm) = self.resolve(config).ok()?;
        let slow_doubles = if family.int8_family.is_none() { self.slow_doubles(device) } else { 0.0 };
        Some((family.time)(&gemm, config, device)? + slow_doubles)
    }
}

/// Merges two lists. The `ordered` configs keep their order, and each follows those `others` that are estimated to be
/// faster. Any of the `others` that has no `time` is left out.
pub fn interleaved(ordered: Vec<Config>, others: Vec<Config>, time: impl Fn(&Config) -> Option<f64>) -> Vec<Config> {
    let (mut others, mut all) = (ranked(others.into_iter(), &time).into_iter().peekable(), Vec::new());
    for config in ordered {
        let time = others.peek().and_then(|_| time(&config));
        // A config that does not fit has no time, and lets none of the others pass.
        all.extend(std::iter::from_fn(|| others.next_if(|(own, _)| Some(*own) < time)).map(|(_, other)| other));
        all.push(config);
    }
    all.extend(others.map(|(_, other)| other));
    all
}

/// The configs that have a `time`, from the fastest.
pub fn ranked(configs: impl Iterator<Item = Config>, time: impl Fn(&Config) -> Option<f64>) -> Vec<(f64, Config)> {
    let mut timed: Vec<(f64, Config)> = configs.filter_map(|config| Some((time(&config)?, config))).collect();
    timed.sort_by(|one, other| one.0.total_cmp(&other.0));
    timed
}

/// The config that does for the transposed GEMM what `config` does for this one.
pub fn mirrored(config: &Config) -> Config {
    config.with(SWAP, u32::from(!swaps(config)))
}

pub fn swaps(config: &Config) -> bool {
    config.values()[SWAP] == 1
}

/// Binds a family's plan of `gemm` to the caller's operands, which a swap exchanges and transposes. It first adds the
/// launches that zero points need.
pub fn bind(mut plan: Plan, gemm: &Gemm, config: &Config, device: &Description) -> Plan {
    zero_points::add_sums(&mut plan, gemm, device);
    if swaps(config) {
        let operands = [1, 0, 2].into_iter().chain(Role::ALL.map(|role| FIRST_INPUT + role.swapped() as usize));
        let operands = operands.chain([groups::SIZES]);
        rebind(&mut plan, &Vec::from_iter(operands.map(|operand| transposed(operand_args(operand)))));
    }
    plan
}
