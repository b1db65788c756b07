//! Hands a product to the family of a config.
//!
//! Every family has a knob `swap`, at which it computes Cᵀ = Bᵀ · Aᵀ. So a kernel for few rows serves few columns too,
//! and no family needs to know which it has.

use super::{Gemm, MAX_SIZE, args, packed, require, tiled};
use crate::config::{Config, Family};
use crate::device::Description;
use crate::plan::Plan;

/// The families that can compute a product.
pub static FAMILIES: [&Family; 2] = [&tiled::FAMILY, &packed::FAMILY];

/// The position of `swap` among any family's knobs.
const SWAP: usize = 0;

impl Gemm {
    pub(in crate::ops) fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        require([self.m, self.n, self.k, self.batch].iter().all(|&size| size <= MAX_SIZE), || {
            format!("m, n, k and the batch must be at most {MAX_SIZE}")
        })?;
        if self.m == 0 || self.n == 0 || self.batch == 0 {
            let smallest = Self { m: self.m.max(1), n: self.n.max(1), batch: 1, ..*self }.plan(config, device)?;
            return Ok(Plan { launches: Vec::new(), ..smallest });
        }
        let plan = if is_packed(config) { packed::plan } else { tiled::plan };
        Ok(bind(plan(&self.as_seen_by(config), config, device)?, config))
    }

    pub(in crate::ops) fn miniature(&self, config: &Config, device: &Description) -> Result<(Self, Plan), String> {
        let miniature = if is_packed(config) { packed::miniature } else { tiled::miniature };
        let (small, plan) = miniature(&self.as_seen_by(config), config, device)?;
        Ok((small.as_seen_by(config), bind(plan, config)))
    }

    pub(in crate::ops) fn defaults(&self, device: &Description) -> Vec<Config> {
        [packed::defaults(self, device), tiled::defaults(self, device)].concat()
    }

    /// The product that the kernel of `config` computes.
    pub(super) fn as_seen_by(&self, config: &Config) -> Self {
        if swaps(config) { self.swapped() } else { *self }
    }

    /// Another product's winner with what it lacks for this one, and a rough estimate of its time if it fits. It may
    /// have won where its tiles happened to fill the device.
    pub(super) fn adapt(&self, winner: Config, device: &Description) -> Option<(f64, Config)> {
        if is_packed(&winner) {
            return Some((packed::estimate(&self.as_seen_by(&winner), &winner, device), winner));
        }
        let config = tiled::with_split(self, &winner, device).unwrap_or(winner);
        Some((tiled::time(self, &config, device)?, config))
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

fn is_packed(config: &Config) -> bool {
    config.family().name == packed::FAMILY.name
}
