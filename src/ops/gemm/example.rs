//! Products whose every element the host knows.
//!
//! A's rows and B's columns repeat, so C repeats too. Nothing repeats along k.

use ndarray::{Array2, ArrayView2, Axis, ShapeBuilder, Zip};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Gemm;
use crate::element::{Element, Precision, ProductOf};
use crate::ops::{Answer, Data, Example, Pattern};

/// Primes that divide no tile, so a kernel that reads the wrong row or column does not meet a copy of the right one.
const ROW_PERIOD: usize = 61;
const COLUMN_PERIOD: usize = 67;

/// The error allowed on zero-mean data, in roundings of Σ|a·b|. Inputs rounded to tf32 miss it many times over.
const ROUNDINGS: f64 = 16.0;

/// Patterns for A, B and C, with alpha and beta, and their product in `f64`.
pub fn example<T: Element, U: ProductOf<T>>(gemm: &Gemm, data: Data) -> Example<T, U> {
    let (rows, columns) = ((gemm.m + gemm.batch - 1).min(ROW_PERIOD), (gemm.n + gemm.batch - 1).min(COLUMN_PERIOD));
    let mut rng = SmallRng::seed_from_u64(data as u64);
    let mut part = || match data {
        Data::Random => rng.random_range(-1.0..1.0),
        // With random signs, sums stay far below 2²⁴ at any k.
        Data::Whole | Data::Blended | Data::Extreme => [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0][rng.random_range(0..6_usize)],
    };
    let mut draw = || Complex64::new(part(), if T::DTYPE.is_complex() { part() } else { 0.0 });
    // Each lies in the order of its operand, which is then filled by plain copies.
    let mut a = Array2::from_shape_simple_fn((rows, gemm.k).set_f(!gemm.a.along_k), || T::nearest(draw()));
    let mut b = Array2::from_shape_simple_fn((gemm.k, columns).set_f(gemm.b.along_k), || T::nearest(draw()));
    if data == Data::Extreme {
        stretch(&mut a, &mut b);
    }
    let (c, [alpha, beta]) = match data {
        Data::Blended => {
            let scalars = [Complex64::new(2.0, 1.0), Complex64::new(-3.0, 2.0)].map(U::nearest);
            (Array2::from_shape_simple_fn((rows, columns), || U::nearest(draw())), scalars)
        }
        _ => (Array2::from_elem((rows, columns), U::nearest(Complex64::new(f64::NAN, f64::NAN))), [U::ONE, U::ZERO]),
    };

    let sums = product(&a, &b, gemm.math.conjugates);
    let answer = if data == Data::Random {
        let magnitudes = plane_product(&a, &b, magnitude::<T>, magnitude::<T>);
        Zip::from(&sums).and(&magnitudes).map_collect(|&value, magnitude| {
            let summing =
                (ROUNDINGS * T::DTYPE.sum().unit_roundoff() + input_rounding(gemm.math.precision)) * magnitude;
            Answer { value, tolerance: summing + output_rounding::<U>(value.norm() + summing) }
        })
    } else {
        Zip::from(&sums).and(&c).map_collect(|sum, c| {
            let kept = if beta == U::ZERO { Complex64::ZERO } else { beta.to_exact() * c.to_exact() };
            Answer { value: U::nearest(alpha.to_exact() * sum + kept).to_exact(), tolerance: 0.0 }
        })
    };
    Example {
        inputs: vec![Pattern::sliding(a, [true, false]), Pattern::sliding(b, [false, true])],
        output: Pattern::sliding(c, [true; 2]),
        scalars: vec![alpha, beta],
        answer: Pattern::sliding(answer, [true; 2]),
    }
}

/// Moves a large power of two from one factor of a few terms to the other, each way in turn. The last term is
/// one of them, since its step is not whole.
fn stretch<T: Element>(a: &mut Array2<T>, b: &mut Array2<T>) {
    const APART: usize = 83;
    for (term, factor) in
        (0..a.ncols()).rev().step_by(APART).zip([2_f64.powi(100), 2_f64.powi(-100)].into_iter().cycle())
    {
        a.column_mut(term).mapv_inplace(|element| T::nearest(element.to_exact() * factor));
        b.row_mut(term).mapv_inplace(|element| T::nearest(element.to_exact() / factor));
    }
}

/// The share of a term that it may lose because its factors are rounded.
fn input_rounding(precision: Precision) -> f64 {
    if precision == Precision::Tf32 { (1.0 + 2_f64.powi(-11)).powi(2) - 1.0 } else { 0.0 }
}

fn magnitude<T: Element>(value: Complex64) -> f64 {
    if T::DTYPE.is_complex() { value.norm_sqr().sqrt() } else { value.re.abs() }
}

/// What a sum of this size loses when it becomes a narrower element. That loss stops shrinking at the subnormals.
fn output_rounding<T: Element>(size: f64) -> f64 {
    let least_normal = half::f16::MIN_POSITIVE.to_f64();
    if T::DTYPE == T::DTYPE.sum() { 0.0 } else { T::DTYPE.unit_roundoff() * size.max(least_normal) }
}

fn product<T: Element>(a: &Array2<T>, b: &Array2<T>, conjugates: [bool; 2]) -> Array2<Complex64> {
    let (re, im) = (|z: Complex64| z.re, |z: Complex64| z.im);
    let mut sums = plane_product(a, b, re, re).mapv(Complex64::from);
    if T::DTYPE.is_complex() {
        let [a_unit, b_unit] = conjugates.map(|conjugated| if conjugated { -Complex64::I } else { Complex64::I });
        sums += &plane_product(a, b, im, re).mapv(|sum| a_unit * sum);
        sums += &plane_product(a, b, re, im).mapv(|sum| b_unit * sum);
        sums += &plane_product(a, b, im, im).mapv(|sum| a_unit * b_unit * sum);
    }
    sums
}

/// The product of a real function of A and one of B, widened a slab of k at a time to keep memory small.
fn plane_product<T: Element>(
    a: &Array2<T>,
    b: &Array2<T>,
    of_a: impl Fn(Complex64) -> f64,
    of_b: impl Fn(Complex64) -> f64,
) -> Array2<f64> {
    const SLAB: usize = 512;
    let slabs = a.axis_chunks_iter(Axis(1), SLAB).zip(b.axis_chunks_iter(Axis(0), SLAB));
    slabs.fold(Array2::zeros((a.nrows(), b.ncols())), |sums, (a, b)| sums + plane(a, &of_a).dot(&plane(b, &of_b)))
}

fn plane<T: Element>(slab: ArrayView2<'_, T>, of: impl Fn(Complex64) -> f64) -> Array2<f64> {
    Zip::from(slab).map_collect(|element| of(element.to_exact()))
}
