//! Every element type, in every family.

use gemm_tune::ndarray::{Array1, Array2, Array3, Axis, array};
use gemm_tune::{Complex32, Complex64, Device, GemmOptions, OptimizedKernelEngine, OutputType, Precision, bf16, f16};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::random::{random_config, seeds_for};
use crate::support::*;

/// Requires an exact GEMM, with inputs laid out and conjugated as the bits of `variant` say.
pub fn check_product<T: Number>(engine: &OptimizedKernelEngine, sizes: [usize; 4], variant: u32) {
    check_product_in::<T, T>(engine, sizes, variant);
}

/// The same for a C of type `U`. A sixth bit makes beta 0.
pub fn check_product_in<T: Number, U: Number + OutputType<T, Element = U>>(
    engine: &OptimizedKernelEngine,
    [items, m, n, k]: [usize; 4],
    variant: u32,
) {
    fn operand<E: Number>(dim: (usize, usize, usize), index: u32, variant: u32) -> Array3<E> {
        let batch = integer_batch(dim, index.into());
        if variant >> index & 1 == 1 { by_columns(&batch) } else { batch }
    }
    let bit = |place: u32| variant >> place & 1 == 1;
    let (a, b) = (operand::<T>((items, m, k), 0, variant), operand::<T>((items, k, n), 1, variant));
    let (mut c, beta) =
        (operand::<U>((items, m, n), 2, variant), if bit(5) { U::of(0.0, 0.0) } else { U::of(-1.0, 3.0) });
    let (scalars, conjugates) = ([U::of(2.0, -1.0), beta], [bit(3), bit(4)]);
    let expected = reference_in(scalars, [&a, &b], &c, conjugates);
    let options = GemmOptions::new().conjugate_a(conjugates[0]).conjugate_b(conjugates[1]).output::<U>();
    engine.gemm_with(scalars[0], &a, &b, scalars[1], &mut c, &options).unwrap();
    assert!(c == expected, "{} {items} of {m}x{n}x{k}, variant {variant:06b}: {:?}", T::NAME, engine.explain(&a, &b));
}

/// One random config, on random batches of one layout whose k is deep enough to be split.
pub fn check_random_config_of<T: Number>(device: &Device, family: &str, seed: u64, max_size: usize) {
    check_random_batches::<T, T>(device, family, Precision::Ieee, seed, max_size);
}

pub fn check_random_batches<T: Number, U: Number + OutputType<T, Element = U>>(
    device: &Device,
    family: &str,
    precision: Precision,
    seed: u64,
    max_size: usize,
) {
    let mut rng = SmallRng::seed_from_u64(seed * 64 + T::NAME.bytes().map(u64::from).sum::<u64>());
    let config = random_config::<T>(device, family, precision, &mut rng);
    println!("{} seed {seed}: {config}", T::NAME);
    let engine = untuned(device).precision(precision).pin(config.to_string()).build().unwrap();
    let (variant, grain) = (rng.random_range(0..64), 1 << rng.random_range(0..5).min(3));
    for _ in 0..4 {
        // Odd multiples keep the alignment, and so the program.
        let mut size = |limit: usize| (rng.random_range(2..=(limit / grain).max(2)) | 1) * grain;
        let sizes = [size(max_size), size(max_size), size(30 * max_size)];
        check_product_in::<T, U>(&engine, [rng.random_range(1..=3), sizes[0], sizes[1], sizes[2]], variant);
    }
}

fn check_every_family<T: Number, U: Number + OutputType<T, Element = U>>(precision: Precision) {
    for family in families::<T>(device(), precision) {
        seeds_for(family).for_each(|seed| check_random_batches::<T, U>(device(), family, precision, seed, 100));
    }
}

#[test]
fn random_batches_of_f32_and_f64() {
    check_every_family::<f32, f32>(Precision::Ieee);
    check_every_family::<f64, f64>(Precision::Ieee);
}

#[test]
fn random_batches_of_complex_types() {
    check_every_family::<Complex32, Complex32>(Precision::Ieee);
    check_every_family::<Complex64, Complex64>(Precision::Ieee);
}

#[test]
fn random_batches_of_16_bit_types() {
    check_every_family::<f16, f16>(Precision::Ieee);
    check_every_family::<bf16, bf16>(Precision::Ieee);
}

#[test]
fn random_batches_of_16_bit_types_that_give_f32() {
    check_every_family::<f16, f32>(Precision::Ieee);
    check_every_family::<bf16, f32>(Precision::Ieee);
}

#[test]
fn random_batches_in_other_precisions() {
    [Precision::Split, Precision::Tf32].into_iter().for_each(check_every_family::<f32, f32>);
}

#[test]
fn a_tiny_c_with_a_deep_k_in_every_layout() {
    let engine = untuned(device()).build().unwrap();
    for layouts in 0..4 {
        check_product::<f32>(&engine, [1, 3, 5, 20_011], layouts);
        check_product_in::<f16, f32>(&engine, [2, 9, 2, 1_037], layouts);
    }
}

#[test]
fn a_c_of_f32_takes_what_16_bits_cannot_hold() {
    let host = OptimizedKernelEngine::builder().pin("host").build().unwrap();
    for engine in engines().into_iter().chain([host]) {
        let (a, mut c) = (Array2::from_elem((8, 4104), f16::from_f32(255.0)), Array2::from_elem((8, 8), 0.5));
        let b = Array2::from_shape_fn((4104, 8), |(term, _)| f16::from_f32(f32::from(term > 0)));
        let options = GemmOptions::new().output::<f32>();
        engine.gemm_with(1.0, &a, &b, 1.0, &mut c, &options).unwrap();
        assert_eq!(c, Array2::from_elem((8, 8), 255.0 * 4103.0 + 0.5));
        engine.gemm_with(0.0, &a, &b, 1e6, &mut c, &options).unwrap();
        assert_eq!(c, Array2::from_elem((8, 8), (255.0 * 4103.0 + 0.5) * 1e6));
    }
}

/// In f16 a sum of ones stops at 2048, and in bf16 at 256.
pub fn check_sums_are_wide(engine: &OptimizedKernelEngine) {
    fn check<T: Number>(engine: &OptimizedKernelEngine) {
        let ones = |dim: (usize, usize)| Array2::from_elem(dim, T::of(1.0, 0.0));
        assert_eq!(
            engine.gemm(&ones((4, 4096)), &ones((4096, 4))).unwrap(),
            Array2::from_elem((4, 4), T::of(4096.0, 0.0))
        );
        // A partial sum that was rounded to the element's type would lose the ones.
        let mut spiked = ones((4, 4096));
        spiked.column_mut(0).fill(T::of(32768.0, 0.0));
        spiked.column_mut(4095).fill(T::of(-32768.0, 0.0));
        spiked.slice_mut(gemm_tune::ndarray::s![.., 8..4095]).fill(T::of(0.0, 0.0));
        assert_eq!(engine.gemm(&spiked, &ones((4096, 4))).unwrap(), Array2::from_elem((4, 4), T::of(7.0, 0.0)));
    }
    check::<f16>(engine);
    check::<bf16>(engine);
}

#[test]
fn narrow_types_are_summed_in_f32() {
    let has_packed = families::<f16>(device(), Precision::Ieee).contains(&"packed");
    let kernels = has_packed.then_some("packed:block_k=64,split_k=4").into_iter().chain(["host"]);
    let others = kernels.map(|kernel| untuned(device()).pin(kernel).build().unwrap());
    engines().into_iter().chain(others).for_each(|engine| check_sums_are_wide(&engine));
}

/// Multiplies every 16-bit pattern by a few factors. The products are exact in f32, so one rounding is all there is.
pub fn check_conversions(engine: &OptimizedKernelEngine) {
    fn check<T: Number>(engine: &OptimizedKernelEngine, from_bits: fn(u16) -> T, least: f64) {
        let all = Array1::from_iter((0..=u16::MAX).map(from_bits)).insert_axis(Axis(1));
        let factors = array![[1.0, 1.5, 0.751, 1.0 / 1024.0]].mapv(|factor| T::of(factor, 0.0));
        for ((i, j), found) in engine.gemm(&all, &factors).unwrap().indexed_iter() {
            let (input, found) = (all[(i, 0)].exact().re, found.exact().re);
            let exact = input * factors[(0, j)].exact().re;
            let is_flushed = input.abs().min(exact.abs()) < least;
            let is_right = found == T::of(exact, 0.0).exact().re || (found.is_nan() && exact.is_nan());
            assert!(is_right || is_flushed, "{} {i:#06x} times {} is {found}", T::NAME, factors[(0, j)]);
        }
    }
    check(engine, f16::from_bits, 0.0);
    // Its subnormals are those of f32, which a device may flush to zero.
    check(engine, bf16::from_bits, f32::MIN_POSITIVE.into());
}

#[test]
fn every_16_bit_value_is_widened_exactly_and_rounded_to_the_nearest() {
    check_conversions(&untuned(device()).build().unwrap());
    for family in families::<f16>(device(), Precision::Ieee) {
        check_conversions(&untuned(device()).pin(family).build().unwrap());
    }
}

#[test]
fn f64_keeps_all_its_bits() {
    let (a, b) = (array![[1.0 + f64::EPSILON, -1.0]], array![[1.0], [1.0]]);
    assert_eq!(untuned(device()).build().unwrap().gemm(&a, &b).unwrap(), array![[f64::EPSILON]]);
}

#[test]
fn a_conjugate_transpose_gives_the_gram_matrix() {
    let (engine, z) = (untuned(device()).build().unwrap(), Complex32::new);
    let (a, mut gram) = (array![[z(1.0, 2.0), z(0.0, 1.0)], [z(3.0, 0.0), z(1.0, -1.0)]], Array2::zeros((2, 2)));
    engine.gemm_with(z(1.0, 0.0), &a.t(), &a, z(0.0, 0.0), &mut gram, &GemmOptions::new().conjugate_a(true)).unwrap();
    assert_eq!(gram, array![[z(14.0, 0.0), z(5.0, -2.0)], [z(5.0, 2.0), z(3.0, 0.0)]]);
}

#[test]
fn calls_that_differ_only_in_type_or_conjugation_do_not_share_a_kernel() {
    let engine = untuned(device()).build().unwrap();
    for variant in [0, 0b01000, 0b10000, 0] {
        check_product::<Complex32>(&engine, [1, 5, 7, 9], variant);
    }
    check_product::<f64>(&engine, [1, 5, 7, 9], 0);
}
