//! Products whose every element the host knows.
//!
//! A's rows and B's columns repeat, so C repeats too. Nothing repeats along k.

use ndarray::Array2;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Gemm;
use crate::ops::{Data, Example};

/// Primes that divide no tile, so a kernel that reads the wrong row or column does not meet a copy of the right one.
const ROW_PERIOD: usize = 61;
const COLUMN_PERIOD: usize = 67;

/// The error allowed on zero-mean data, as a share of Σ|a·b|. Inputs rounded to tf32 miss it many times over.
const ROUNDING: f64 = 16.0 / (1 << 24) as f64;

/// Patterns for A, B and C, with alpha and beta, and their product in `f64`.
pub fn example(gemm: &Gemm, data: Data) -> Example {
    let (rows, columns) = (gemm.m.min(ROW_PERIOD), gemm.n.min(COLUMN_PERIOD));
    let mut rng = SmallRng::seed_from_u64(data as u64);
    let mut draw = || match data {
        Data::Random => rng.random_range(-1.0..1.0_f32),
        // With random signs, sums stay far below 2²⁴ at any k.
        Data::Whole | Data::Blended => [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0][rng.random_range(0..6_usize)],
    };
    let a = Array2::from_shape_simple_fn((rows, gemm.k), &mut draw);
    let b = Array2::from_shape_simple_fn((gemm.k, columns), &mut draw);
    let (mut expected, magnitude) = product(&a, &b);
    let (c, scalars) = if data == Data::Blended {
        let (c, alpha, beta) = (Array2::from_shape_simple_fn((rows, columns), draw), 2.0, -3.0);
        expected = expected * f64::from(alpha) + c.mapv(|c| f64::from(c * beta));
        (c, vec![alpha, beta])
    } else {
        (Array2::from_elem((rows, columns), f32::NAN), vec![1.0, 0.0])
    };
    let tolerance = magnitude * if data == Data::Random { ROUNDING } else { 0.0 };
    Example { patterns: vec![a, b, c], scalars, expected, tolerance }
}

/// A·B and |A|·|B|, widened a slab of k at a time to keep memory small.
fn product(a: &Array2<f32>, b: &Array2<f32>) -> (Array2<f64>, Array2<f64>) {
    const SLAB: usize = 512;
    let mut sums = Array2::zeros((a.nrows(), b.ncols()));
    let mut magnitudes = sums.clone();
    for (a, b) in a.axis_chunks_iter(ndarray::Axis(1), SLAB).zip(b.axis_chunks_iter(ndarray::Axis(0), SLAB)) {
        let (a, b) = (a.mapv(f64::from), b.mapv(f64::from));
        sums += &a.dot(&b);
        magnitudes += &a.abs().dot(&b.abs());
    }
    (sums, magnitudes)
}
