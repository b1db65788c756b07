//! Test data for GEMMs, whose every result the host knows.
//!
//! A's rows and B's columns repeat, so C repeats too. Nothing repeats along k.

use ndarray::{Array2, ArrayView2, Axis, ShapeBuilder, Zip, s};
use num_complex::Complex64;

use super::{Gemm, KeptParts, Math, quantized};
use crate::ops::epilogue::Role;
use crate::ops::example::rounded;
use crate::ops::{Answer, Data, Example, Pattern};
use crate::types::{Dtype, Element, Precision, ProductOf};

/// Primes that divide no tile, so a kernel that reads the wrong row or column does not meet a copy of the right one.
const ROW_PERIOD: usize = 61;
const COLUMN_PERIOD: usize = 67;

/// The error allowed on zero-mean data, in roundings of Σ|a·b|. Inputs rounded to tf32 miss it many times over.
const ROUNDINGS: f64 = 16.0;

/// The error allowed to 8-bit floats on zero-mean data, as a share of Σ|a·b|. Tensor cores keep 14 bits of their sums.
const FP8_ACCUMULATION: f64 = 1.0 / 512.0;

/// Patterns for A, B, the epilogue inputs and C, with alpha and beta, and the answer in `f64`. For an 8-bit or a
/// grouped GEMM, `T` and `U` are `f64`, and hold only values of the operands' own types.
pub fn example<T: Element, U: ProductOf<T>>(gemm: &Gemm, data: Data) -> Example<T, U> {
    example_within(gemm, data, 0.0)
}

/// The same, where a sum of integers may be off by this share of its least product.
pub fn example_within<T: Element, U: ProductOf<T>>(gemm: &Gemm, data: Data, share: f64) -> Example<T, U> {
    let scalars = match data {
        Data::Blended => [Complex64::new(2.0, 1.0), Complex64::new(-3.0, 2.0)],
        _ => [Complex64::ONE, Complex64::ZERO],
    };
    example_with(gemm, data, share, scalars)
}

/// The same for any alpha and beta that keep the sums exact. Unless beta is 0, the `data` must be `Blended`.
pub fn example_with<T: Element, U: ProductOf<T>>(
    gemm: &Gemm,
    data: Data,
    share: f64,
    scalars: [Complex64; 2],
) -> Example<T, U> {
    let Gemm { epilogue, math: Math { types, .. }, .. } = gemm;
    let ([m, n, _], entries) = (gemm.sizes(), gemm.groups().unwrap_or(gemm.batch));
    let (rows, columns) = ((m + entries - 1).min(ROW_PERIOD), (n + entries - 1).min(COLUMN_PERIOD));
    let (mut part, scale) = (data.numbers(), epilogue.test_scale(gemm.k));
    let mut draw = || Complex64::new(part(), if T::DTYPE.is_complex() { part() } else { 0.0 });
    let factor = |dtype: Dtype, value: Complex64, scale: f64| match dtype {
        Dtype::I8 if data == Data::Random => T::nearest((128.0 * value.re).floor().into()),
        Dtype::I8 => T::nearest(value),
        Dtype::E4m3 => rounded(dtype, value * scale.max(1.0 / 512.0)),
        _ => rounded(dtype, value * scale),
    };
    // Each pattern has the memory order of its operand, which can then be filled by plain copies.
    let mut a = Array2::from_shape_simple_fn((rows, gemm.k).set_f(!gemm.a.along_k), || factor(types.a, draw(), scale));
    let quantized = types.b.block_format().map(|format| quantized::example(format, [gemm.k, columns], data));
    let mut dense =
        || Array2::from_shape_simple_fn((gemm.k, columns).set_f(gemm.b.along_k), || factor(types.b, draw(), 1.0));
    let mut b =
        quantized.as_ref().map_or_else(&mut dense, |(_, bytes)| bytes.mapv(|byte| T::nearest(f64::from(byte).into())));
    for (k, factor) in extreme_scales(gemm.k, data) {
        a.column_mut(k).mapv_inplace(|element| T::nearest(element.to_exact() * factor));
        b.row_mut(k).mapv_inplace(|element| T::nearest(element.to_exact() / factor));
    }
    let least = if data == Data::Subnormal { half::f16::MIN_POSITIVE_SUBNORMAL.to_f64() } else { 1.0 };
    if data == Data::Subnormal {
        let shrink = |element: T| T::nearest(element.to_exact() * least);
        a.slice_mut(s![.., ..;2]).mapv_inplace(shrink);
        b.slice_mut(s![1..;2, ..]).mapv_inplace(shrink);
    }
    let [alpha, beta] = scalars.map(U::nearest);
    let c = match data {
        Data::Blended => Array2::from_shape_simple_fn((rows, columns), || U::nearest(draw() * scale)),
        _ => Array2::from_elem((rows, columns), U::nearest(Complex64::new(f64::NAN, f64::NAN))),
    };
    let inputs = Role::ALL.map(|role| {
        let input = epilogue.input(role)?;
        // An `i8` cannot take the test's scale, so the scale of A does.
        let scale = if role == Role::ScaleA && types.a == Dtype::I8 { scale } else { 1.0 };
        Some(Array2::from_shape_simple_fn(input.shape([rows, columns]), || factor(input.dtype, draw(), scale)))
    });
    let input_at = |role: Role, [row, column]: [usize; 2], absent: f64| {
        let value_of = |input: &Array2<T>| input[[row % input.nrows(), column % input.ncols()]].to_exact().re;
        inputs[role as usize].as_ref().map_or(absent, value_of)
    };
    let centred = |input: &Array2<T>, role: Role| {
        let zero = |at: (usize, usize)| input_at(role, at.into(), 0.0);
        Zip::indexed(input).map_collect(|at, element| element.to_exact().re - zero(at))
    };

    let (acc, magnitudes) = match &quantized {
        Some((weights, _)) => products(&a, weights, gemm.math, data),
        None if types.a == Dtype::I8 => {
            products(&centred(&a, Role::ZeroPointA), &centred(&b, Role::ZeroPointB), gemm.math, data)
        }
        None => products(&a, &b, gemm.math, data),
    };
    let reference = epilogue.reference(if types.a.is_8_bit() { Dtype::F32 } else { types.accumulator });
    let slack = share * least * scale * alpha.to_exact().norm();
    let answer = Zip::indexed(&acc).and(&c).map_collect(|(row, column), sum, c| {
        let kept = if beta == U::ZERO { Complex64::ZERO } else { beta.to_exact() * c.to_exact() };
        let scales = input_at(Role::ScaleA, [row, column], 1.0) * input_at(Role::ScaleB, [row, column], 1.0);
        let tolerance = magnitudes.as_ref().map_or(slack, |sizes| accumulation_error(gemm.math) * sizes[[row, column]]);
        let result = Answer { value: alpha.to_exact() * scales * sum + kept, tolerance: tolerance * scales.abs() };
        reference(result, Role::VARIABLES.map(|role| input_at(role, [row, column], 0.0))).stored_as(types.c)
    });
    let kept = gemm.keeps_parts.then(|| KeptParts::of(b.mapv(|element| element.to_exact().re as f32).view()));
    let kept = kept.map(|KeptParts { parts, lines }| [parts.mapv(f32::from), lines]).into_iter().flatten();
    let kept = kept.map(|values| Pattern::sliding(values.mapv(|it| T::nearest(f64::from(it).into())), [false; 2]));
    let a_and_b = [Pattern::sliding(a, [true, false]), Pattern::sliding(b, [false, true])];
    let ends = gemm.groups.map(|groups| groups.example_ends()).unwrap_or_default();
    let inputs = inputs.into_iter().flatten().zip(&epilogue.inputs).map(|(values, input)| match input.varies[0] {
        true => Pattern::like_c(values, &ends),
        false => Pattern::sliding(values, [true; 2]),
    });
    let size =
        |(_, group): (usize, usize)| T::nearest(((ends[group] - ends[..group].last().unwrap_or(&0)) as f64).into());
    let sizes = gemm.groups().map(|count| Pattern::sliding(Array2::from_shape_fn((1, count), size), [false; 2]));
    Example {
        inputs: a_and_b.into_iter().chain(inputs).chain(sizes).chain(kept).collect(),
        output: Pattern::like_c(c, &ends),
        scalars: vec![alpha, beta],
        answer: Pattern::like_c(answer, &ends),
    }
}

/// For [`Data::Extreme`] and [`Data::Wide`]: a few values of k, each with a large power of two that multiplies one
/// input there and divides the other. The last k is among them, since it is in the main loop's partial iteration.
pub fn extreme_scales(size_k: usize, data: Data) -> impl Iterator<Item = (usize, f64)> {
    const APART: usize = 83;
    let powers: &[i32] = match data {
        Data::Extreme => &[110, -110],
        Data::Wide => &[18, -18],
        _ => &[],
    };
    (0..size_k).rev().step_by(APART).zip(powers.iter().map(|power| 2_f64.powi(*power)).cycle())
}

/// The share of Σ|a·b| that a sum of zero-mean products may lose, to its own roundings and to those of its factors.
pub fn accumulation_error(Math { types, precision, .. }: Math) -> f64 {
    let factors = match (types.a, types.b) {
        _ if precision == Precision::Tf32 => (1.0 + 2_f64.powi(-11)).powi(2) - 1.0,
        (Dtype::F16 | Dtype::Bf16, Dtype::Quantized(_)) => types.a.unit_roundoff(),
        (Dtype::E4m3 | Dtype::E5m2, _) => FP8_ACCUMULATION,
        // An integer's conversion to a float, and its two scales.
        (Dtype::I8, _) if !types.c.is_integer() => 3.0 * Dtype::F32.unit_roundoff(),
        _ => 0.0,
    };
    ROUNDINGS * types.accumulator.unit_roundoff() + factors
}

/// A · B, and Σ|a·b| if the data leaves room for rounding.
fn products<T: Element, V: Element>(
    a: &Array2<T>,
    b: &Array2<V>,
    math: Math,
    data: Data,
) -> (Array2<Complex64>, Option<Array2<f64>>) {
    let magnitudes = (data == Data::Random).then(|| multiply_planes(a, b, magnitude::<T>, magnitude::<T>));
    (multiply(a, b, math.conjugates), magnitudes)
}

fn magnitude<T: Element>(value: Complex64) -> f64 {
    if T::DTYPE.is_complex() { value.norm_sqr().sqrt() } else { value.re.abs() }
}

fn multiply<T: Element, V: Element>(a: &Array2<T>, b: &Array2<V>, conjugates: [bool; 2]) -> Array2<Complex64> {
    let (re, im) = (|z: Complex64| z.re, |z: Complex64| z.im);
    let mut acc = multiply_planes(a, b, re, re).mapv(Complex64::from);
    if T::DTYPE.is_complex() {
        let [a_unit, b_unit] = conjugates.map(|conjugated| if conjugated { -Complex64::I } else { Complex64::I });
        acc += &multiply_planes(a, b, im, re).mapv(|sum| a_unit * sum);
        acc += &multiply_planes(a, b, re, im).mapv(|sum| b_unit * sum);
        acc += &multiply_planes(a, b, im, im).mapv(|sum| a_unit * b_unit * sum);
    }
    acc
}

/// Multiplies a real function of A by one of B. It widens them to `f64` a slab of k at a time, to keep memory small.
fn multiply_planes<T: Element, V: Element>(
    a: &Array2<T>,
    b: &Array2<V>,
    of_a: impl Fn(Complex64) -> f64,
    of_b: impl Fn(Complex64) -> f64,
) -> Array2<f64> {
    const SLAB: usize = 512;
    let slabs = a.axis_chunks_iter(Axis(1), SLAB).zip(b.axis_chunks_iter(Axis(0), SLAB));
    slabs.fold(Array2::zeros((a.nrows(), b.ncols())), |acc, (a, b)| acc + plane(a, &of_a).dot(&plane(b, &of_b)))
}

fn plane<T: Element>(slab: ArrayView2<'_, T>, of: impl Fn(Complex64) -> f64) -> Array2<f64> {
    Zip::from(slab).map_collect(|element| of(element.to_exact()))
}
