//! How well one product's winner is likely to suit another. The unit is about what a doubling of m costs.

use super::families::mirrored;
use super::{Access, Gemm};
use crate::ops::{Loan, nvidia};
use crate::types::{Config, Description};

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
pub struct Borrower<'a> {
    gemm: &'a Gemm,
    device: &'a Description,
    /// The estimate of the best default for the matrix units.
    rival: f64,
}

impl<'a> Borrower<'a> {
    /// It weighs the defaults once, for all offers.
    pub fn new(gemm: &'a Gemm, device: &'a Description) -> Self {
        let rival = nvidia::defaults(gemm, device).first().map_or(f64::INFINITY, |(time, _)| *time);
        Self { gemm, device, rival }
    }

    /// `winner`, which won `other`, as it would be used here.
    pub fn borrow(&self, other: &Gemm, winner: &Config) -> Option<Loan> {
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
        loan(config, nearer, [time, rival], gemm.math.precision == other.math.precision)
    }
}

/// A winner from this `distance`, unless its estimated time is outclassed by its rival's. `is_alike` says whether both
/// problems let the same kernels compete.
pub fn loan(config: Config, distance: f64, [time, rival]: [f64; 2], is_alike: bool) -> Option<Loan> {
    let is_outclassed = time > rival * if nvidia::owns(&config) { OUTCLASSED } else { PORTABLE_OUTCLASSED };
    let doubt = distance + ESTIMATE * time.max(1.0).log2();
    (distance < SAME && is_alike || !is_outclassed).then_some(Loan { config, is_close: distance < CLOSE, doubt })
}

pub fn distance(one: &Gemm, other: &Gemm) -> f64 {
    let doublings = |measure: fn(&Gemm) -> f64| (measure(one).max(1.0) / measure(other).max(1.0)).log2().abs();
    let differ = |same: bool, weight: f64| if same { 0.0 } else { weight };
    let (math, its) = (one.math, other.math);
    1.5 * (doublings(|gemm| tile_side(gemm.m)) + doublings(|gemm| tile_side(gemm.n)))
        + 0.2 * (doublings(|gemm| gemm.m as f64) + doublings(|gemm| gemm.n as f64))
        + 0.5 * doublings(|gemm| gemm.m as f64 * gemm.n as f64 * gemm.batch as f64)
        + 0.5 * doublings(|gemm| gemm.k.min(1024) as f64)
        + 0.2 * doublings(|gemm| gemm.k as f64)
        + mismatch(one.a, other.a, [one.m, one.n])
        + mismatch(one.b, other.b, [one.n, one.m])
        + differ(one.c_alignment == other.c_alignment, 0.1)
        + differ(math.dtype.sum().size() == its.dtype.sum().size(), REACH)
        + differ(math.dtype.size() == its.dtype.size() && math.dtype.is_complex() == its.dtype.is_complex(), 1.5)
        + differ(math == its, 0.1)
        + differ(one.sides == other.sides, 0.1)
        + differ(one.windows == other.windows, 0.5)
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
