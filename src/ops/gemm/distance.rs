//! How well one product's winner is likely to suit another. The unit is about what a doubling of m costs.

use super::families::{GemmFamily, mirrored};
use super::{Access, Gemm};
use crate::ops::TransferredConfig;
use crate::ops::epilogue::Role;
use crate::types::{Config, Description, Dtype};

/// A winner from further away is worse than the default.
pub const REACH: f64 = 7.0;

/// A problem this near is all but the same.
const CLOSE: f64 = 1.5;

/// The distance that a doubling of the estimated time counts for. The estimate is good enough to lead, and distance
/// settles what it cannot see, such as layouts.
const ESTIMATE: f64 = 20.0;

/// A side up to this long fits in one tile, and so decides the tile's shape.
const SHORT_SIDE: usize = 128;

/// With a side this short, the time goes to reading the other input.
const NARROW: usize = 32;

/// A winner is no guide if it is estimated to take this many times as long as a default for the matrix units. Its tiles
/// may have suited only its own problem. A portable one gets more leeway, since its estimate is another model's.
const OUTCLASSED: f64 = 1.05;
const PORTABLE_OUTCLASSED: f64 = 1.25;

/// A winner from this near, in the same precision, is trusted whatever its estimate.
const SAME: f64 = 0.25;

/// A product that is offered the winners of others.
pub struct ConfigAdapter<'a> {
    gemm: &'a Gemm,
    device: &'a Description,
    /// The estimate of the best default for the matrix units.
    rival: f64,
}

impl<'a> ConfigAdapter<'a> {
    /// It weighs the defaults once, for all offers.
    pub fn new(gemm: &'a Gemm, device: &'a Description) -> Self {
        let times = gemm.vendor_defaults(device).into_iter().filter_map(|config| gemm.time(&config, device));
        let rival = times.fold(f64::INFINITY, f64::min);
        Self { gemm, device, rival }
    }

    /// `winner`, which won `other`, as it would be used here.
    pub fn adapt(&self, other: &Gemm, winner: &Config) -> Option<TransferredConfig> {
        let Self { gemm, device, rival } = *self;
        let direct = distance(gemm, other);
        let swapped = if gemm.has_few_columns() { distance(&gemm.swapped(), other) + 0.5 } else { REACH };
        let nearer = direct.min(swapped);
        if nearer >= REACH {
            return None;
        }
        let config = gemm.adapt(if direct <= swapped { winner.clone() } else { mirrored(winner) }, device);
        // Distance knows nothing of tiles that hang over the edges, or that are too few. The estimate does.
        let time = gemm.time(&config, device)?;
        transferred(config, nearer, [time, rival], gemm.math.precision == other.math.precision)
    }
}

/// A winner from this `distance`, unless its estimated time is outclassed by its rival's. `is_alike` says whether both
/// problems let the same kernels compete.
pub fn transferred(
    config: Config,
    distance: f64,
    [time, rival]: [f64; 2],
    is_alike: bool,
) -> Option<TransferredConfig> {
    let is_portable = GemmFamily::of(&config).map_or(true, |family| family.is_portable);
    let is_outclassed = time > rival * if is_portable { PORTABLE_OUTCLASSED } else { OUTCLASSED };
    let score = distance + ESTIMATE * time.max(1.0).log2();
    (distance < SAME && is_alike || !is_outclassed).then_some(TransferredConfig {
        config,
        is_close: distance < CLOSE,
        score,
    })
}

pub fn distance(one: &Gemm, other: &Gemm) -> f64 {
    let doublings = |measure: fn(&Gemm) -> f64| (measure(one).max(1.0) / measure(other).max(1.0)).log2().abs();
    let differ = |same: bool, weight: f64| if same { 0.0 } else { weight };
    let (math, its) = (one.math, other.math);
    let kind = |dtype: Dtype| (dtype.size(), dtype.is_complex());
    1.5 * (doublings(|gemm| tile_side(gemm.m)) + doublings(|gemm| tile_side(gemm.n)))
        + 0.2 * (doublings(|gemm| gemm.m as f64) + doublings(|gemm| gemm.n as f64))
        + 0.5 * doublings(|gemm| gemm.m as f64 * gemm.n as f64 * gemm.batch as f64)
        + 0.5 * doublings(|gemm| gemm.k.min(1024) as f64)
        + 0.2 * doublings(|gemm| gemm.k as f64)
        + mismatch(one.a, other.a, [one.m, one.n])
        + mismatch(one.b, other.b, [one.n, one.m])
        + differ(one.c_alignment == other.c_alignment, 0.1)
        + differ(math.types.accumulator.size() == its.types.accumulator.size(), REACH)
        + differ(kind(math.types.a) == kind(its.types.a) && kind(math.types.b) == kind(its.types.b), 1.5)
        + differ(math == its, 0.1)
        + differ(one.epilogue.is_empty() == other.epilogue.is_empty() && roles(one).eq(roles(other)), 0.1)
        + differ(one.im2col == other.im2col, 0.5)
}

fn roles(gemm: &Gemm) -> impl Iterator<Item = (Role, [bool; 2])> {
    gemm.epilogue.inputs.iter().map(|input| (input.role, input.varies))
}

/// The side of the smallest tile that covers a short side.
fn tile_side(side: usize) -> f64 {
    side.min(SHORT_SIDE).next_power_of_two() as f64
}

/// How an input is loaded matters more, the less often each of its elements is used.
fn mismatch(one: Access, other: Access, [side, uses]: [usize; 2]) -> f64 {
    let weight = match (side <= NARROW, uses <= NARROW) {
        (_, true) => 3.0,
        (true, false) => 1.5,
        (false, false) => 0.75,
    };
    weight * (f64::from(one.along_k != other.along_k) + f64::from(one.alignment != other.alignment) / 2.0)
}
