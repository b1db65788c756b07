//! Seeded property tests: any valid config gives the exact answer, for any shape and any views.
//!
//! `SUITE_CONFIGS` sets how many configs of each family are drawn.

use gemm_tune::internals::{Config, Op, describe};
use gemm_tune::{Device, DeviceKind};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::*;
use crate::views::{View, check_views};

/// How an operand lies. A case keeps these over its shapes, so that it needs few builds.
#[derive(Clone, Copy)]
struct Style {
    by_columns: bool,
    alignment: usize,
}

/// Checks one random config of `family` on `shapes` random products, with sizes up to about `max_size`.
pub fn check_random_config(device: &Device, family: &str, seed: u64, shapes: usize, max_size: usize) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let styles =
        [(); 3].map(|()| Style { by_columns: rng.random(), alignment: *[1, 2, 4, 4].choose(&mut rng).unwrap() });
    let config = random_config(device, family, "f32", &mut rng);
    println!("seed {seed}: {config}");
    let engine = untuned(device).pin(config.to_string()).build().unwrap();
    for _ in 0..shapes {
        let mut size = |users: [(usize, bool); 2]| {
            let contiguous = users.iter().filter(|(operand, by_columns)| styles[*operand].by_columns == *by_columns);
            let grain = contiguous.map(|(operand, _)| styles[*operand].alignment).max().unwrap_or(1);
            let limit = *[8, max_size, max_size].choose(&mut rng).unwrap();
            rng.random_range(2..=limit).next_multiple_of(grain)
        };
        let (m, n, k) = (size([(0, true), (2, true)]), size([(1, false), (2, false)]), size([(0, false), (1, true)]));
        let mut len = 0;
        let views =
            [(0, (m, k)), (1, (k, n)), (2, (m, n))].map(|(i, dim)| random_view(dim, styles[i], &mut len, &mut rng));
        check_views(&engine, len, views, rng.random_range(1..=3) as f32, rng.random_range(-1..=2) as f32);
    }
}

/// A config that fits every layout.
pub fn random_config(device: &Device, family: &str, dtype: &str, rng: &mut SmallRng) -> Config {
    let texts = ["nn", "nt", "tn", "tt"]
        .iter()
        .flat_map(|t| [1, 2, 4, 8].map(|a| format!("gemm 64:{t} dtype={dtype} align={a}/{a}/{a}")));
    let ops: Vec<Op> = texts.map(|text| text.parse().unwrap()).collect();
    let base = ops[0].parse_config(family).unwrap();
    let draw = || {
        let knobs = base.family().knobs.iter().enumerate();
        knobs.fold(base.clone(), |config, (index, knob)| config.with(index, *knob.values.choose(rng).unwrap()))
    };
    // A CPU driver takes many seconds to build a kernel with many sums.
    let is_quick = |config: &Config| {
        let knob =
            |name: &str| config.family().knobs.iter().position(|knob| knob.name == name).map(|i| config.values()[i]);
        let unrolled: u32 = ["thread_m", "thread_n", "tile_k"].into_iter().filter_map(knob).product();
        device.kind() != DeviceKind::Cpu || unrolled <= if dtype == "f32" { 512 } else { 128 }
    };
    let fits = |config: &Config| is_quick(config) && ops.iter().all(|op| op.fits(config, describe(device)));
    std::iter::repeat_with(draw).take(100_000).find(fits).expect("no config of the family fits")
}

/// A view past `len`, which grows to its very last element. Lines may run backwards, and unaligned ones may have gaps.
fn random_view(
    dim: (usize, usize),
    Style { by_columns, alignment }: Style,
    len: &mut usize,
    rng: &mut SmallRng,
) -> View {
    let (lines, length) = if by_columns { (dim.1, dim.0) } else { dim };
    let step = if alignment == 1 { rng.random_range(1..=2) } else { 1 };
    let pitch = length * step + alignment * rng.random_range(0..3_usize);
    let start = len.next_multiple_of(4) + alignment;
    *len = start + (lines - 1) * pitch + (length - 1) * step + 1;
    let (offset, pitch) =
        if rng.random_ratio(1, 4) { (start + (lines - 1) * pitch, -(pitch as isize)) } else { (start, pitch as isize) };
    View { offset, dim, strides: if by_columns { (step as isize, pitch) } else { (pitch, step as isize) } }
}

pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SUITE_CONFIGS").map_or(16, |count| count.parse().unwrap())
}

#[test]
fn tiled_configs() {
    seeds().for_each(|seed| check_random_config(device(), "tiled", seed, 12, 300));
}

#[test]
fn packed_configs() {
    seeds().for_each(|seed| check_random_config(pocl(), "packed", seed, 12, 300));
}

#[test]
fn every_small_shape() {
    for engine in &engines()[..2] {
        for (m, n, k) in (1..=9).flat_map(|m| (1..=9).flat_map(move |n| [1, 3, 9].map(|k| (m, n, k)))) {
            let (a, b) = (whole((m, k), 1), whole((k, n), 2));
            assert_eq!(engine.gemm(&a, &b).unwrap(), product(&a, &b));
        }
    }
}
