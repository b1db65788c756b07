//! What `split` promises for doubles, against exact arithmetic.

use gemm_tune::internals::{Op, describe};
use gemm_tune::ndarray::{Array2, Zip, s};
use gemm_tune::{Complex64, OptimizedKernelEngine, Precision};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::epilogue::check_random_epilogues;
use super::random::{check_random_config, seeds_for};
use super::types::check_random_batches;
use crate::support::*;

const ROUNDING: f64 = f64::EPSILON / 2.0;
const LEAST: f64 = f64::from_bits(1);

const M: usize = 19;
const N: usize = 22;

fn ozaki_families() -> Vec<&'static str> {
    let mut all = families::<f64>(device(), Precision::Split);
    all.retain(|family| family.starts_with("ozaki-"));
    assert!(all.contains(&"ozaki-tiled"), "{all:?}");
    all
}

/// An engine for each Ozaki family of the device.
fn emulating() -> Vec<OptimizedKernelEngine> {
    let engine = |family| untuned(device()).precision(Precision::Split).pin(family).build().unwrap();
    ozaki_families().into_iter().map(engine).collect()
}

/// The sum of these numbers with a single rounding, by Shewchuk's expansions.
fn exact_sum(terms: impl IntoIterator<Item = f64>) -> f64 {
    let mut partials: Vec<f64> = Vec::new();
    for mut term in terms {
        partials.retain_mut(|partial| {
            let sum = term + *partial;
            let added = sum - term;
            (*partial, term) = ((term - (sum - added)) + (*partial - added), sum);
            *partial != 0.0
        });
        partials.push(term);
    }
    partials.iter().sum()
}

/// How far `found` is from the sum of these products, and Σ|a·b|. Both are exact but for underflow.
fn error_and_size(found: f64, products: impl Iterator<Item = (f64, f64)> + Clone) -> [f64; 2] {
    let pieces = products.clone().flat_map(|(a, b)| [a * b, a.mul_add(b, -(a * b))]);
    [exact_sum(pieces.chain([-found])).abs(), products.map(|(a, b)| (a * b).abs()).sum()]
}

/// The largest error of an element beyond underflow, in roundings of Σ|a·b|.
fn worst_error(engine: &OptimizedKernelEngine, a: &Array2<f64>, b: &Array2<f64>) -> f64 {
    let c = engine.gemm(a, b).unwrap();
    assert_eq!(engine.gemm(a, b).unwrap().mapv(f64::to_bits), c.mapv(f64::to_bits));
    Zip::indexed(&c).fold(0.0, |worst: f64, (i, j), &found| {
        let [error, size] = error_and_size(found, (0..a.ncols()).map(|term| (a[(i, term)], b[(term, j)])));
        assert!(!error.is_nan(), "({i}, {j}) is {found}");
        worst.max((error - 2.0 * a.ncols() as f64 * LEAST).max(0.0) / size / ROUNDING)
    })
}

/// Factors of either sign from 1 to 2, times 2 to the power that each function gives for a line and a term.
fn scaled(k: usize, powers: [&dyn Fn(usize, usize) -> i32; 2]) -> [Array2<f64>; 2] {
    let mut rng = SmallRng::seed_from_u64(k as u64);
    let mut factor =
        |power: i32| libm::ldexp(rng.random_range(1.0..2.0) * if rng.random() { 1.0 } else { -1.0 }, power);
    let a = Array2::from_shape_fn((M, k), |(line, term)| factor(powers[0](line, term)));
    [a, Array2::from_shape_fn((k, N), |(term, line)| factor(powers[1](line, term)))]
}

#[test]
fn the_bound_holds_for_every_kind_of_input() {
    const ZERO: i32 = -9999;
    let where_ = |holds: bool, power: i32| if holds { power } else { 0 };
    for k in [1, 7, 64, 300] {
        let ordinary = scaled(k, [&|_, _| 0, &|_, _| 0]);
        let mut cancelling = ordinary.clone().map(|input| input.abs());
        for term in 0..k / 2 {
            let [a, b] = &mut cancelling;
            let (column, row) = (-&a.column(term), b.row(term).to_owned() * (1.0 + 1e-9));
            a.column_mut(k - 1 - term).assign(&column);
            b.row_mut(k - 1 - term).assign(&row);
        }
        let mut cases = vec![
            ("ordinary", ordinary),
            ("cancelling", cancelling),
            ("scaled lines", scaled(k, [&|line, _| scatter(line, 0, 440), &|line, _| scatter(line, 1, 440)])),
            ("lines out of range", scaled(k, [&|line, _| 900 - line as i32, &|line, _| line as i32 - 900])),
            ("subnormal lines", scaled(k, [&|line, _| where_(line % 3 == 0, -1060), &|_, _| 70])),
            ("subnormal elements", scaled(k, [&|line, term| where_(term % 9 == line % 9, -1050), &|_, _| 0])),
            ("subnormal results", scaled(k, [&|_, _| -530, &|_, _| -520])),
            ("lines of zeros", scaled(k, [&|line, _| where_(line % 2 == 0, ZERO), &|line, _| where_(line < 3, ZERO)])),
            ("only zeros", scaled(k, [&|_, _| ZERO, &|_, _| ZERO])),
            (
                "triangles",
                scaled(k, [&|line, term| where_(term > line, ZERO), &|line, term| where_(term < line, ZERO)]),
            ),
        ];
        // Each sweeps from what the fewest moduli hold to what none do.
        for reach in [3, 8, 14, 20, 30, 45, 70, 200] {
            let half = |term: usize, own: usize| where_(term % 2 == own, -2 * reach);
            cases.extend([
                ("wide", scaled(k, [&|i, j| scatter(i, j, reach), &|i, j| scatter(j, i + 99, reach)])),
                ("scaled terms", scaled(k, [&|_, term| scatter(0, term, reach), &|_, term| -scatter(0, term, reach)])),
                ("one huge element", scaled(k, [&|line, term| where_(term == line % k, 2 * reach), &|_, _| 0])),
                (
                    "one huge element against a zero",
                    scaled(
                        k,
                        [&|line, term| where_((line, term) == (5, 0), 2 * reach), &|_, term| where_(term == 0, ZERO)],
                    ),
                ),
                ("the large against the small", scaled(k, [&|_, term| half(term, 0), &|_, term| half(term, 1)])),
            ]);
        }
        for engine in emulating() {
            for (index, (name, [a, b])) in cases.iter().enumerate() {
                let worst = worst_error(&engine, a, b);
                assert!(worst <= (k + 2 + 16) as f64, "case {index}, {name}, is off by {worst} with a k of {k}");
            }
        }
    }
}

#[test]
fn long_sums_are_as_good_as_in_plain_arithmetic() {
    let [a, b] = scaled(5000, [&|i, j| scatter(i, j, 2), &|i, j| scatter(j, i, 2)]);
    emulating().iter().for_each(|engine| assert!(worst_error(engine, &a, &b) < 2.0));
}

/// No plain kernel could pass, so this also shows which inputs the scheme takes itself.
#[test]
fn inputs_that_fit_in_fixed_point_give_the_exact_sum_with_few_moduli_and_with_many() {
    const HALF: usize = 100;
    for reach in [0, 2, 5, 9, 14, 17] {
        let power = |term: usize| 2_f64.powi(scatter(0, term % HALF, reach));
        // The two halves of k cancel each other's leading bits.
        let small = |line: usize, term: usize| f64::from(scatter(line, term % HALF, 1000)) * 2_f64.powi(-40);
        let sign = |term: usize| if term < HALF { 1.0 } else { -1.0 };
        let a = Array2::from_shape_fn((M, 2 * HALF), |(i, t)| (sign(t) + small(i, t)) * power(t));
        let b = Array2::from_shape_fn((2 * HALF, N), |(t, j)| (1.0 + small(j + M, t)) / power(t));
        assert!(worst_error(&untuned(device()).build().unwrap(), &a, &b) > 1e-5);
        emulating().iter().for_each(|engine| assert!(worst_error(engine, &a, &b) < 1e-6, "with a reach of {reach}"));
    }
}

#[test]
fn each_part_of_a_complex_element_keeps_its_own_bound() {
    const K: usize = 90;
    let [a_real, b_real] = scaled(K, [&|_, _| 0, &|_, _| 0]);
    for power in [0, -10, -25, -100, -9999] {
        let [a_imaginary, b_imaginary] = scaled(K + 1, [&|_, _| power, &|_, _| power]);
        let a = Array2::from_shape_fn((M, K), |at| Complex64::new(a_real[at], a_imaginary[at]));
        let b = Array2::from_shape_fn((K, N), |at| Complex64::new(b_real[at], b_imaginary[at]));
        for engine in emulating() {
            for ((i, j), found) in engine.gemm(&a, &b).unwrap().indexed_iter() {
                let pairs = (0..K).map(|term| (a[(i, term)], b[(term, j)]));
                let real = error_and_size(found.re, pairs.clone().flat_map(|(a, b)| [(a.re, b.re), (-a.im, b.im)]));
                let imaginary = error_and_size(found.im, pairs.flat_map(|(a, b)| [(a.re, b.im), (a.im, b.re)]));
                for [error, size] in [real, imaginary] {
                    assert!(error <= (2 * K + 2 + 16) as f64 * ROUNDING * size, "({i}, {j}) at the power {power}");
                }
            }
        }
    }
}

#[test]
fn infinities_and_nans_reach_the_same_elements_as_in_plain_arithmetic() {
    let kinds = |c: Array2<f64>| c.mapv(|value| (!value.is_nan()).then_some(value));
    let plain = untuned(device()).build().unwrap();
    for special in [f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::from_bits(!0)] {
        let [mut a, mut b] = [(M, 40), (40, N)].map(|dim| integers(dim, 1).mapv(f64::from));
        // The other input is 0 there, or everywhere.
        a.row_mut(3).fill(0.0);
        (a[(3, 39)], b[(39, 7)]) = (special, 0.0);
        for b in [b.clone(), b * 0.0] {
            for engine in emulating() {
                assert_eq!(kinds(engine.gemm(&a, &b).unwrap()), kinds(plain.gemm(&a, &b).unwrap()));
                assert_eq!(kinds(engine.gemm(&b.t(), &a.t()).unwrap()), kinds(plain.gemm(&b.t(), &a.t()).unwrap()));
            }
        }
    }
}

#[test]
fn panels_keep_the_limit_on_scratch_and_cover_all_of_c() {
    for (m, n, k) in [(130, 130, 130), (40, 44, 900), (300, 6, 500), (301, 203, 2)] {
        let op: Op = format!("gemm {m}x{n}x{k} dtype=c64 precision=split").parse().unwrap();
        let plan = op.plan(&op.parse_config("ozaki-tiled").unwrap(), describe(device())).unwrap();
        assert!(plan.scratch_bytes as f64 <= 2.5 * op.bytes() as f64, "{op} takes {}", plan.scratch_bytes);
        assert!(plan.launches.iter().filter(|launch| launch.kernel == "recombine").count() > 1, "{op}");

        let [a, b] = [(m, 2 * k), (k, 2 * n)].map(|dim| {
            let parts = integers(dim, 2).mapv(f64::from);
            Zip::from(parts.slice(s![.., ..;2]))
                .and(parts.slice(s![.., 1..;2]))
                .map_collect(|re, im| Complex64::new(*re, *im))
        });
        emulating().iter().for_each(|engine| assert_eq!(engine.gemm(&a, &b).unwrap(), a.dot(&b), "{op}"));
    }
}

#[test]
fn random_views_batches_and_epilogues() {
    for family in ozaki_families() {
        for seed in seeds_for(family).step_by(4) {
            check_random_config::<f64>(device(), family, Precision::Split, seed, 4, 200);
            check_random_batches::<Complex64, Complex64>(device(), family, Precision::Split, seed, 100);
            check_random_epilogues::<f64>(device(), family, Precision::Split, seed, 200);
        }
    }
}
