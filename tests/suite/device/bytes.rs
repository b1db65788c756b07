//! GEMMs of `i8` and of the 8-bit floats, in every family.

use gemm_tune::ndarray::{Array2, Array3, ArrayRef3, Zip, arr0, array};
use gemm_tune::{GemmOptions, OptimizedKernelEngine, Value, bf16, e4m3, e5m2, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::*;

fn product(a: &ArrayRef3<f64>, b: &ArrayRef3<f64>) -> Array3<f64> {
    reference([1.0, 0.0], [a, b, &Array3::zeros((a.dim().0, a.dim().1, b.dim().2))], [false; 2])
}

fn random_bytes(dim: (usize, usize, usize), rng: &mut SmallRng) -> Array3<i8> {
    Array3::from_shape_simple_fn(dim, || rng.random())
}

/// Stores each batch entry by columns, or leaves it.
fn laid<T: Clone>(batch: Array3<T>, is_by_columns: bool) -> Array3<T> {
    if is_by_columns { by_columns(&batch) } else { batch }
}

/// One GEMM of `i8` in sizes `[entries, m, n, k]`: plain, and then with zero points, scales and a bias. The bits of
/// `transposed` say whether A, B and C lie by columns.
pub fn check_integers(engine: &OptimizedKernelEngine, [entries, m, n, k]: [usize; 4], transposed: u8, seed: u64) {
    let (rng, is_set) = (&mut SmallRng::seed_from_u64(seed), |bit: u8| transposed >> bit & 1 == 1);
    let (a, b) =
        (laid(random_bytes((entries, m, k), rng), is_set(2)), laid(random_bytes((entries, k, n), rng), is_set(1)));
    let (wide_a, wide_b) = (a.mapv(f64::from), b.mapv(f64::from));
    let mut sums = laid(Array3::from_elem((entries, m, n), 7_i32), is_set(0));
    engine.gemm_scaled(&a, &b, &mut sums, &GemmOptions::new()).unwrap();
    assert!(sums.mapv(f64::from) == product(&wide_a, &wide_b), "{entries} of {m}x{n}x{k}");

    let mut dim = |full: [usize; 3]| full.map(|length| if rng.random_ratio(3, 4) { length } else { 1 }).into();
    let [zero_a, zero_b, scale_a, scale_b] =
        [[entries, m, 1], [entries, 1, n], [entries, m, 1], [1, 1, n]].map(&mut dim);
    let [zero_a, zero_b] = [zero_a, zero_b].map(|dim| random_bytes(dim, rng));
    let [scale_a, scale_b] = [scale_a, scale_b].map(|dim| integer_batch::<f32>(dim, 1).mapv(f32::exp2));
    let bias = integer_batch::<f32>((1, 1, n), 2);
    let options =
        GemmOptions::new().scale_a(&engine.upload(&scale_a).unwrap()).scale_b(&engine.upload(&scale_b).unwrap());
    let options = options.zero_point_a(&engine.upload(&zero_a).unwrap()).zero_point_b(&engine.upload(&zero_b).unwrap());
    let mut scaled = laid(Array3::from_elem((entries, m, n), f32::NAN), is_set(0));
    engine.gemm_scaled(&a, &b, &mut scaled, &options.bias(&engine.upload(&bias).unwrap())).unwrap();
    let shifted = product(&(wide_a - zero_a.mapv(f64::from)), &(wide_b - zero_b.mapv(f64::from)));
    assert!(scaled == shifted.mapv(|sum| sum as f32) * scale_a * scale_b + bias, "{entries} of {m}x{n}x{k}");
}

/// Sizes, and the bits of `transposed`, with the text of their problem. Tensor cores need both inputs along k.
fn random_problem(family: &str, types: &str, rng: &mut SmallRng) -> ([usize; 4], u8, String) {
    let (entries, [m, n]) = (rng.random_range(1..=2), [(); 2].map(|()| rng.random_range(2..=300)));
    let k = rng.random_range(2..=1200_usize).next_multiple_of(*[1, 4, 16, 16].choose(rng).unwrap());
    let transposed = if family.ends_with("mma") && rng.random() { 0b010 } else { rng.random_range(0..4_u8) << 1 };
    let letters = ["nn", "nt", "tn", "tt"][usize::from(transposed >> 1)];
    ([entries, m, n, k], transposed, format!("gemm {m}x{n}x{k}:{letters}:b{entries} {types}"))
}

fn draws(types: &str) -> impl Iterator<Item = (&'static str, u64)> {
    let families = families_for(device(), &format!("gemm 256:nt {types}"));
    assert!(families.contains(&"tiled"));
    let seeds_of = |family: &'static str| seeds().step_by(if family.ends_with("mma") { 1 } else { 8 });
    families.into_iter().flat_map(move |family| seeds_of(family).map(move |seed| (family, seed)))
}

#[test]
fn random_configs_of_i8_are_exact() {
    for (family, seed) in draws("dtype=i8") {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let (sizes, transposed, problem) = random_problem(family, "dtype=i8", rng);
        check_integers(&randomly_pinned(device(), &problem, family, rng), sizes, transposed, seed);
    }
}

#[test]
fn scales_follow_their_operands_when_c_lies_by_columns() {
    check_integers(&untuned(device()).build().unwrap(), [2, 70, 45, 130], 0b011, 1);
}

#[test]
fn the_deepest_sum_of_i8_is_exact_and_a_deeper_one_is_refused() {
    let engine = untuned(device()).build().unwrap();
    let zero = engine.upload(&arr0(127_i8)).unwrap();
    let (one, both) =
        (GemmOptions::new().zero_point_a(&zero), GemmOptions::new().zero_point_a(&zero).zero_point_b(&zero));
    for (options, deepest, term) in
        [(GemmOptions::new(), 131_071, 128 * 128), (one, 65_793, 255 * 128), (both, 33_025, 255 * 255)]
    {
        let mut c = array![[0, 0], [0, 0]];
        let [a, deeper] = [deepest, deepest + 1].map(|k| Array2::from_elem((2, k as usize), i8::MIN));
        engine.gemm_scaled(&a, &a.t(), &mut c, &options).unwrap();
        let error = engine.gemm_scaled(&deeper, &deeper.t(), &mut c, &options).unwrap_err().to_string();
        assert!(error.contains("overflow") && c.iter().all(|sum| *sum == deepest * term), "{c} and {error}");
    }
}

/// `from_bits` and `to_f32` of an 8-bit float.
type Float<T> = (fn(u8) -> T, fn(T) -> f32);
const E4M3: Float<e4m3> = (e4m3::from_bits, e4m3::to_f32);
const E5M2: Float<e5m2> = (e5m2::from_bits, e5m2::to_f32);

/// Finite numbers with random bits, of which those outside `mask` are 0.
fn random_floats<T: Value>(dim: [usize; 3], (from_bits, to_f32): Float<T>, mask: u8, rng: &mut SmallRng) -> Array3<T> {
    let mut numbers =
        std::iter::repeat_with(|| from_bits(rng.random::<u8>() & mask)).filter(|it| to_f32(*it).is_finite());
    Array3::from_shape_simple_fn(dim, || numbers.next().unwrap())
}

/// Asserts that each element is within `share` of Σ|a·b|.
fn check_floats<A: Value, B: Value>(
    engine: &OptimizedKernelEngine,
    (first, second): (Float<A>, Float<B>),
    ([entries, m, n, k], transposed): ([usize; 4], u8),
    (mask, share): (u8, f64),
) {
    let rng = &mut SmallRng::seed_from_u64(1);
    let a = laid(random_floats([entries, m, k], first, mask, rng), transposed & 0b100 != 0);
    let b = laid(random_floats([entries, k, n], second, mask, rng), transposed & 0b010 != 0);
    let (scales, mut c) = (integer_batch::<f32>((1, m, 1), 1), Array3::from_elem((entries, m, n), f32::NAN));
    engine.gemm_scaled(&a, &b, &mut c, &GemmOptions::new().scale_a(&engine.upload(&scales).unwrap())).unwrap();
    let (a, b) = ((a.mapv(first.1) * scales).mapv(f64::from), b.mapv(second.1).mapv(f64::from));
    Zip::from(&c).and(&product(&a, &b)).and(&product(&a.abs(), &b.abs())).for_each(|found, exact, size| {
        assert!((f64::from(*found) - exact).abs() <= share * size, "{found}, not {exact}, in {m}x{n}x{k}");
    });
}

#[test]
fn random_configs_of_fp8_keep_their_bound() {
    for (family, seed) in draws("dtype=e4m3") {
        let (rng, is_mixed) = (&mut SmallRng::seed_from_u64(seed), seed % 2 == 0 && family != "packed");
        let types = if is_mixed { "dtype=e4m3 b=e5m2" } else { "dtype=e4m3" };
        let (sizes, transposed, problem) = random_problem(family, &format!("{types} scale_a=m"), rng);
        let engine = randomly_pinned(device(), &problem, family, rng);
        let share = if family == "wgmma" { 2_f64.powi(-6) } else { (sizes[3] + 1) as f64 * 2_f64.powi(-24) };
        match is_mixed {
            true => check_floats(&engine, (E4M3, E5M2), (sizes, transposed), (0xFF, share)),
            false => check_floats(&engine, (E4M3, E4M3), (sizes, transposed), (0xFF, share)),
        }
    }
}

/// A tensor core's own accumulator would stop growing long before the end.
#[test]
fn a_long_positive_sum_of_fp8_does_not_stall() {
    let engine = untuned(device()).build().unwrap();
    check_floats(&engine, (E5M2, E4M3), ([1, 64, 64, 32_768], 0b010), (0x3F, 2_f64.powi(-9)));
}

#[test]
fn every_fp8_number_is_read_exactly() {
    fn check<T: Value>((from_bits, to_f32): Float<T>, one: T) {
        let a = Array2::from_shape_fn((256, 16), |(row, at)| from_bits(if at == row % 16 { row as u8 } else { 0 }));
        let (b, mut c) = (Array2::from_elem((64, 16), one), Array2::<f32>::zeros((256, 64)));
        untuned(device()).build().unwrap().gemm_scaled(&a, &b.t(), &mut c, &GemmOptions::new()).unwrap();
        for ((row, _), found) in c.indexed_iter() {
            let expected = to_f32(from_bits(row as u8));
            assert!(*found == expected || (found.is_nan() && expected.is_nan()), "{found}, not {expected}");
        }
    }
    check(E4M3, e4m3::from_f32(1.0));
    check(E5M2, e5m2::from_f32(1.0));
}

#[test]
fn a_16_bit_c_is_rounded_once_after_its_scales() {
    let (engine, a) = (untuned(device()).build().unwrap(), Array2::from_elem((3, 1000), 127_i8));
    let options = GemmOptions::new().scale_b(&engine.upload(&array![1e-3_f32, 1e-4, 1e-5]).unwrap());
    let (mut half, mut brain) = (Array2::from_elem((3, 3), f16::NAN), Array2::from_elem((3, 3), bf16::NAN));
    engine.gemm_scaled(&a, &a.t(), &mut half, &options).unwrap();
    engine.gemm_scaled(&a, &a.t(), &mut brain, &options).unwrap();
    let expected = array![16_129.0, 1612.9, 161.29];
    assert!(half.row(2) == expected.mapv(f16::from_f64) && brain.row(2) == expected.mapv(bf16::from_f64));
}

#[test]
fn scales_that_make_no_sense_are_refused() {
    let (engine, a, plain) = (untuned(device()).build().unwrap(), Array2::<i8>::ones((4, 4)), GemmOptions::new());
    let (floats, mut c) = (a.mapv(|_| e4m3::from_f32(1.0)), Array2::from_elem((4, 4), 7.0_f32));
    let scaled = |dim: &[usize]| GemmOptions::new().scale_a(&engine.zeros::<f32, _>(dim).unwrap());
    let shifted = GemmOptions::new().zero_point_b(&engine.zeros::<i8, _>(4).unwrap());
    for (result, cause) in [
        (engine.gemm_scaled(&a, &floats, &mut c, &plain), "cannot multiply i8 by e4m3"),
        (engine.gemm_scaled(&c.clone(), &c.clone(), &mut c, &plain), "takes i8, e4m3 or e5m2, not f32"),
        (engine.gemm_scaled(&a, &a, &mut a.clone(), &plain), "cannot give i8"),
        (engine.gemm_scaled(&a, &a, &mut c, &scaled(&[3])), "scale_a has shape"),
        (engine.gemm_scaled(&a, &a, &mut c, &scaled(&[4, 4])), "scale_a cannot vary with n"),
        (engine.gemm_scaled(&a, &a, &mut Array2::<i32>::zeros((4, 4)), &scaled(&[4])), "needs a C of f32"),
        (engine.gemm_scaled(&floats, &floats, &mut c, &shifted), "is for inputs of i8"),
        (engine.gemm_with(1.0, &c.clone(), &c.clone(), 0.0, &mut c, &scaled(&[4])), "is for 8-bit inputs"),
    ] {
        assert!(result.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{result:?}, not {cause}");
    }
    assert!(c.iter().all(|value| *value == 7.0));
}
