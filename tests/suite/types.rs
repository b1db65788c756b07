//! Every element type, in every family.

use gemm_tune::ndarray::{Array1, Array2, Axis, array};
use gemm_tune::{Complex32, Device, GemmOptions, OptimizedKernelEngine, bf16, f16};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::for_every_type;
use crate::random::{random_config, seeds};
use crate::support::*;

/// Requires an exact product, with inputs laid out and conjugated as the bits of `variant` say.
pub fn check_product<T: Number>(engine: &OptimizedKernelEngine, [items, m, n, k]: [usize; 4], variant: u32) {
    let bit = |place: u32| variant >> place & 1 == 1;
    let [a, b, mut c] = [(0, m, k), (1, k, n), (2, m, n)].map(|(operand, rows, columns)| {
        let batch = whole_batch::<T>((items, rows, columns), operand.into());
        if bit(operand) { by_columns(&batch) } else { batch }
    });
    let (scalars, conjugates) = ([T::of(2.0, -1.0), T::of(-1.0, 3.0)], [bit(3), bit(4)]);
    let expected = reference(scalars, [&a, &b, &c], conjugates);
    let options = GemmOptions::new().conjugate_a(conjugates[0]).conjugate_b(conjugates[1]);
    engine.gemm_with(scalars[0], &a, &b, scalars[1], &mut c, &options).unwrap();
    assert!(c == expected, "{} {items} of {m}x{n}x{k}, variant {variant:05b}: {:?}", T::NAME, engine.explain(&a, &b));
}

/// One random config, on random batches of one layout whose k is deep enough to be split.
pub fn check_random_config_of<T: Number>(device: &Device, family: &str, seed: u64, max_size: usize) {
    let mut rng = SmallRng::seed_from_u64(seed * 64 + T::NAME.bytes().map(u64::from).sum::<u64>());
    let config = random_config(device, family, T::NAME, &mut rng);
    println!("{} seed {seed}: {config}", T::NAME);
    let engine = untuned(device).pin(config.to_string()).build().unwrap();
    let (variant, grain) = (rng.random_range(0..32), 1 << rng.random_range(0..4));
    for _ in 0..4 {
        // Odd multiples keep the alignment, and so the program.
        let mut size = |limit: usize| (rng.random_range(2..=(limit / grain).max(2)) | 1) * grain;
        let sizes = [size(max_size), size(max_size), size(30 * max_size)];
        check_product::<T>(&engine, [rng.random_range(1..=3), sizes[0], sizes[1], sizes[2]], variant);
    }
}

#[test]
fn random_tiled_configs() {
    seeds().step_by(8).for_each(|seed| for_every_type!(check_random_config_of(device(), "tiled", seed, 100)));
}

#[test]
fn random_packed_configs() {
    seeds().step_by(8).for_each(|seed| for_every_type!(check_random_config_of(pocl(), "packed", seed, 100)));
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
    let others = [untuned(pocl()).pin("packed:block_k=64,split_k=4"), OptimizedKernelEngine::builder().pin("host")];
    engines()
        .into_iter()
        .chain(others.map(|builder| builder.build().unwrap()))
        .for_each(|engine| check_sums_are_wide(&engine));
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
    engines()[..2].iter().for_each(check_conversions);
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
