//! The distance between two GEMMs, which predicts how well the config tuned for one suits the other. The unit is about
//! what a doubling of m costs.

use std::cell::RefCell;
use std::collections::HashMap;

use super::families::{GemmFamily, mirrored};
use super::{Access, Gemm};
use crate::ops::epilogue::Role;
use crate::ops::problem::Adapter;
use crate::ops::{Op, TransferredConfig};
use crate::types::{Config, Description, Dtype};

/// A config from this far away is worse than the default.
pub const MAX_DISTANCE: f64 = 7.0;

/// Problems nearer than this are nearly the same.
const CLOSE_DISTANCE: f64 = 1.5;

/// What a doubling of the estimated time adds to a score. The estimate is good enough to dominate, and distance settles
/// what the estimate cannot see, such as layouts.
const ESTIMATE_WEIGHT: f64 = 20.0;

/// An m or n up to this size fits in one tile, and so decides the tile's shape.
const SHORT_SIDE: usize = 128;

/// With an m or n this small, the time goes to reading the other input.
const NARROW: usize = 32;

/// A config is rejected if it is estimated to take over this many times as long as a baseline: a GEMM's best default
/// whose estimate can be trusted, or a convolution's first default. Its tiles may have suited only its own problem. A
/// portable config gets more leeway, since its estimate comes from another cost model.
const MAX_SLOWDOWN: f64 = 1.02;
const MAX_PORTABLE_SLOWDOWN: f64 = 1.25;

/// The vendor defaults for quantized weights are so near the best that a transferred config must clearly beat them.
const QUANTIZED_MARGIN: f64 = 1.26;

/// A config from this near, in the same precision, is trusted whatever its estimate.
const TRUSTED_DISTANCE: f64 = 0.25;

pub fn config_adapter<'a>(gemm: &'a Gemm, device: &'a Description) -> Adapter<'a> {
    // The best default is estimated once, for all the configs that are adapted. Portable defaults count only where the
    // estimates can be trusted: on a CPU, and where they have been fitted to the device.
    let time = |config: Config| gemm.time(&config, device);
    let is_trusted = device.can.is_serial || device.fitted_costs.is_some();
    let portable = is_trusted.then(|| gemm.portable_defaults(device).into_iter().find_map(time)).flatten();
    let (ozaki, others): (Vec<Config>, _) = gemm.vendor_defaults(device).into_iter().partition(is_ozaki);
    let ozaki_time = ozaki.into_iter().filter_map(time).fold(f64::INFINITY, f64::min);
    let times =
        others.into_iter().filter_map(time).chain([ozaki_time]).chain(portable.filter(|_| !gemm.is_quantized()));
    let default_time = times.fold(f64::INFINITY, f64::min) / if gemm.is_quantized() { QUANTIZED_MARGIN } else { 1.0 };
    // Many winners have the same config, and estimates take most of a new shape's time on the host.
    let estimates: RefCell<HashMap<Config, Option<f64>>> = RefCell::default();
    Box::new(move |other, winner| {
        let Op::Gemm(other) = other else { return None };
        let direct = distance(gemm, other);
        let swapped = if gemm.has_few_columns() { distance(&gemm.swapped(), other) + 0.5 } else { MAX_DISTANCE };
        let nearer = direct.min(swapped);
        // Another type has another instruction, which no sweep may have checked.
        let is_unproven =
            || GemmFamily::of(winner).is_ok_and(|it| it.is_unproven) && gemm.math.types != other.math.types;
        if nearer >= MAX_DISTANCE || is_unproven() {
            return None;
        }
        let config = gemm.adapt(if direct <= swapped { winner.clone() } else { mirrored(winner) }, device);
        // The distance ignores tile and wave quantization. The estimated time covers them.
        let time = (*estimates.borrow_mut().entry(config.clone()).or_insert_with(|| gemm.time(&config, device)))?;
        // On a CPU the estimate is too rough to overrule what was measured on nearly the same problem.
        let default_time = if device.can.is_serial && nearer < CLOSE_DISTANCE { f64::INFINITY } else { default_time };
        // For doubles, the precision adds only the Ozaki families.
        let is_alike =
            gemm.math.precision == other.math.precision || gemm.math.types.a.is_double() && time < ozaki_time;
        transferred(config, nearer, [time, default_time], is_alike)
    })
}

fn is_ozaki(config: &Config) -> bool {
    GemmFamily::of(config).is_ok_and(|family| family.int8_family.is_some())
}

/// Scores a config from this `distance`, or rejects it if its estimated time is too far above the default's. `is_alike`
/// says whether both problems let the same kernels compete.
pub fn transferred(config: Config, distance: f64, times: [f64; 2], is_alike: bool) -> Option<TransferredConfig> {
    let [time, default_time] = times;
    let is_portable = GemmFamily::of(&config).map_or(true, |family| family.is_portable);
    let is_slow = time > default_time * if is_portable { MAX_PORTABLE_SLOWDOWN } else { MAX_SLOWDOWN };
    let score = distance + ESTIMATE_WEIGHT * time.max(1.0).log2();
    let (is_trusted, is_close) = (distance < TRUSTED_DISTANCE && is_alike, distance < CLOSE_DISTANCE);
    (is_trusted || !is_slow).then_some(TransferredConfig { config, is_close, score })
}

pub fn distance(one: &Gemm, other: &Gemm) -> f64 {
    let doublings = |measure: fn(&Gemm) -> f64| (measure(one).max(1.0) / measure(other).max(1.0)).log2().abs();
    let differ = |same: bool, weight: f64| if same { 0.0 } else { weight };
    let (math, other_math) = (one.math, other.math);
    let kind = |dtype: Dtype| (dtype.size(), dtype.is_complex());
    1.5 * (doublings(|gemm| tile_side(gemm.m)) + doublings(|gemm| tile_side(gemm.n)))
        + 0.2 * (doublings(|gemm| gemm.m as f64) + doublings(|gemm| gemm.n as f64))
        + 0.5 * doublings(|gemm| gemm.m as f64 * gemm.n as f64 * gemm.batch as f64)
        + 0.5 * doublings(|gemm| gemm.k.min(1024) as f64)
        + 0.2 * doublings(|gemm| gemm.k as f64)
        + mismatch(one.a, other.a, [one.m, one.n])
        + mismatch(one.b, other.b, [one.n, one.m])
        + differ(one.c_alignment == other.c_alignment, 0.1)
        + differ(math.types.accumulator.size() == other_math.types.accumulator.size(), MAX_DISTANCE)
        + differ(kind(math.types.a) == kind(other_math.types.a) && kind(math.types.b) == kind(other_math.types.b), 1.5)
        + differ(one.is_quantized() == other.is_quantized(), MAX_DISTANCE)
        + 2.0 * doublings(|gemm| gemm.math.types.b.block_format().map_or(0.0, |format| format.bits.into()))
        + differ(math.types.b == other_math.types.b || !one.is_quantized(), 0.3)
        + differ(math == other_math, 0.1)
        + differ(one.epilogue.is_empty() == other.epilogue.is_empty() && roles(one).eq(roles(other)), 0.1)
        + differ(one.groups.is_some() == other.groups.is_some(), 0.1)
        + differ(one.keeps_parts == other.keeps_parts, 0.5)
        + differ(one.im2col == other.im2col, 0.5)
}

fn roles(gemm: &Gemm) -> impl Iterator<Item = (Role, [bool; 2])> {
    gemm.epilogue.inputs.iter().map(|input| (input.role, input.varies))
}

/// The side of the smallest tile that covers a small m or n.
fn tile_side(side: usize) -> f64 {
    side.min(SHORT_SIDE).next_power_of_two() as f64
}

/// The distance between two layout classes of an input. It matters more, the less often each element is reused.
fn mismatch(one: Access, other: Access, [side, uses]: [usize; 2]) -> f64 {
    let weight = match (side <= NARROW, uses <= NARROW) {
        (_, true) => 3.0,
        (true, false) => 1.5,
        (false, false) => 0.75,
    };
    weight * (f64::from(one.along_k != other.along_k) + f64::from(one.alignment != other.alignment) / 2.0)
}
