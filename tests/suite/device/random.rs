//! Seeded property tests: any valid config gives the exact answer, for any shape and any views.

use gemm_tune::internals::{Config, Op, describe};
use gemm_tune::{Device, DeviceKind, Precision, bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::views::{View, check_views};
use crate::support::*;

/// How an operand lies. A case keeps these over its shapes, so that it needs few builds.
#[derive(Clone, Copy)]
struct Style {
    by_columns: bool,
    alignment: usize,
}

/// Checks one random config of `family` on `shapes` random GEMMs, with sizes up to about `max_size`.
pub fn check_random_config<T: Number>(
    device: &Device,
    family: &str,
    precision: Precision,
    seed: u64,
    shapes: usize,
    max_size: usize,
) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let widest = 16 / size_of::<T>();
    let alignments = [1, 2, widest, widest, widest];
    let styles = [(); 3].map(|()| Style { by_columns: rng.random(), alignment: *alignments.choose(&mut rng).unwrap() });
    let config = random_config::<T>(device, family, precision, &mut rng);
    println!("{} {precision} seed {seed}: {config}", T::NAME);
    let engine = untuned(device).precision(precision).pin(config.to_string()).build().unwrap();
    for _ in 0..shapes {
        let mut size = |users: [(usize, bool); 2]| {
            let contiguous = users.iter().filter(|(operand, by_columns)| styles[*operand].by_columns == *by_columns);
            let grain = contiguous.map(|(operand, _)| styles[*operand].alignment).max().unwrap_or(1);
            let limit = *[8, max_size, max_size].choose(&mut rng).unwrap();
            rng.random_range(2..=limit).next_multiple_of(grain)
        };
        let (m, n, k) = (size([(0, true), (2, true)]), size([(1, false), (2, false)]), size([(0, false), (1, true)]));
        let mut len = 0;
        let views = [(0, (m, k)), (1, (k, n)), (2, (m, n))]
            .map(|(i, dim)| random_view(dim, styles[i], i < 2, &mut len, &mut rng));
        let [alpha, beta] =
            [&[1.0, 2.0, 3.0][..], &[-1.0, 0.0, 0.0, 1.0, 2.0]].map(|values| *values.choose(&mut rng).unwrap());
        check_views(&engine, len, views, T::of(alpha, 0.0), T::of(beta, 0.0));
    }
}

/// A config that fits every layout.
pub fn random_config<T: Number>(device: &Device, family: &str, precision: Precision, rng: &mut SmallRng) -> Config {
    let dtype = T::NAME;
    let texts = ["nn", "nt", "tn", "tt"].iter().flat_map(|t| {
        [1, 2, 4, 8].map(|a| format!("gemm 64:{t} dtype={dtype} align={a}/{a}/{a} precision={precision}"))
    });
    let ops: Vec<Op> = texts.map(|text| text.parse().unwrap()).collect();
    let base = ops[0].parse_config(family).unwrap();
    let is_quick = |config: &Config| device.kind() != DeviceKind::Cpu || is_quick_to_build(config);
    let fits = |config: &Config| is_quick(config) && ops.iter().all(|op| op.fits(config, describe(device)));
    draw_config(&base, rng, fits)
}

/// A view past `len`, which grows to its very last element. Unaligned lines may have gaps or run backwards, and
/// those of an input may overlap or all be one.
fn random_view(
    dim: (usize, usize),
    Style { by_columns, alignment }: Style,
    is_input: bool,
    len: &mut usize,
    rng: &mut SmallRng,
) -> View {
    let (lines, length) = if by_columns { (dim.1, dim.0) } else { dim };
    let step = if alignment == 1 { rng.random_range(1..=2) } else { 1 };
    let clear = if is_input && rng.random_ratio(1, 6) { 0 } else { length * step };
    let pitch = clear + alignment * rng.random_range(0..3_usize);
    let start = len.next_multiple_of(8) + alignment;
    *len = start + (lines - 1) * pitch + (length - 1) * step + 1;
    let (offset, pitch) = if alignment == 1 && rng.random_ratio(1, 3) {
        (start + (lines - 1) * pitch, -(pitch as isize))
    } else {
        (start, pitch as isize)
    };
    View { offset, dim, strides: if by_columns { (step as isize, pitch) } else { (pitch, step as isize) } }
}

/// The seeds for a family. A portable one differs little from type to type, and gets most of its share in plain `f32`.
pub fn seeds_for(family: &str) -> impl Iterator<Item = u64> {
    seeds().step_by(if family.ends_with("mma") || family == "f16x3" { 2 } else { 16 })
}

fn check_every_family<T: Number>(precision: Precision) {
    for family in families::<T>(device(), precision) {
        seeds_for(family).for_each(|seed| check_random_config::<T>(device(), family, precision, seed, 12, 300));
    }
}

#[test]
fn views_of_f32() {
    for family in families::<f32>(device(), Precision::Ieee) {
        seeds().for_each(|seed| check_random_config::<f32>(device(), family, Precision::Ieee, seed, 12, 300));
    }
}

#[test]
fn views_of_f32_that_may_be_split() {
    check_every_family::<f32>(Precision::Split);
}

#[test]
fn views_of_f32_that_may_be_rounded() {
    check_every_family::<f32>(Precision::Tf32);
}

#[test]
fn views_of_f16() {
    check_every_family::<f16>(Precision::Ieee);
}

#[test]
fn views_of_bf16() {
    check_every_family::<bf16>(Precision::Ieee);
}

#[test]
fn views_of_f64() {
    check_every_family::<f64>(Precision::Ieee);
}

#[test]
fn every_small_shape() {
    // The tiled family's other loops would each need dozens of builds.
    for (_, engine) in engines().iter().enumerate().filter(|(index, _)| !(2..4).contains(index)) {
        for (m, n, k) in (1..=9).flat_map(|m| (1..=9).flat_map(move |n| [1, 3, 9].map(|k| (m, n, k)))) {
            let (a, b) = (integers((m, k), 1), integers((k, n), 2));
            assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b));
        }
    }
}
