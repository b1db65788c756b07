//! What `split` and `tf32` promise, and what the tensor cores must not change for any type.

use gemm_tune::ndarray::{Array2, Zip, s};
use gemm_tune::{GemmOptions, OptimizedKernelEngine, OutputType, Precision, bf16, f16};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

const ROUNDING: f64 = 1.0 / (1 << 24) as f64;

/// The device's own choice, and each family that it has, both ways round if it can be swapped.
fn engines_with(precision: Precision) -> Vec<OptimizedKernelEngine> {
    let mut names = Vec::from_iter(families::<f32>(device(), precision).into_iter().map(|name| format!("{name}:")));
    if precision == Precision::Split && names.iter().any(|name| name == "wgmma:") {
        names.push("wgmma:stream_a=1,".to_owned());
    }
    let kernels = names.iter().flat_map(|name| [0, 1].map(|swap| format!("{name}swap={swap}")));
    let kernels = kernels.filter(|kernel| kernel != "f16x3:swap=1");
    let builders = [untuned(device())].into_iter().chain(kernels.map(|kernel| untuned(device()).pin(kernel)));
    builders.map(|builder| builder.precision(precision).build().unwrap()).collect()
}

/// Requires each element to be within `share` of Σ|a·b|, apart from underflow.
fn check_bound(engine: &OptimizedKernelEngine, a: &Array2<f32>, b: &Array2<f32>, share: f64) {
    println!("{}", engine.explain(a, b).unwrap());
    check_result(&engine.gemm(a, b).unwrap(), a, b, share);
}

fn check_result(c: &Array2<f32>, a: &Array2<f32>, b: &Array2<f32>, share: f64) {
    let (wide_a, wide_b) = (a.mapv(f64::from), b.mapv(f64::from));
    let (exact, sizes) = (wide_a.dot(&wide_b), wide_a.abs().dot(&wide_b.abs()));
    let underflow = a.ncols() as f64 * f64::from(f32::from_bits(1));
    Zip::indexed(c).and(&exact).and(&sizes).for_each(|index, &found, exact, size| {
        let error = (f64::from(found) - exact).abs();
        assert!(error <= share * size + underflow, "{index:?} is {found}, not {exact}");
    });
}

/// Factors of either sign from 1 to 2, times 2 to the power that each function gives for its row and column.
fn scaled(k: usize, seed: u64, powers: [&dyn Fn(usize, usize) -> i32; 2]) -> [Array2<f32>; 2] {
    let mut rng = SmallRng::seed_from_u64(seed);
    [((72, k), powers[0]), ((k, 136), powers[1])].map(|(dim, power)| {
        let mut factor = || rng.random_range(1.0..2.0_f32) * if rng.random() { 1.0 } else { -1.0 };
        Array2::from_shape_fn(dim, |(i, j)| factor() * 2_f64.powi(power(i, j)) as f32)
    })
}

#[test]
fn split_keeps_its_bound_over_the_whole_normal_range() {
    for engine in engines_with(Precision::Split) {
        for k in [4, 8, 36, 200] {
            let cases = [
                scaled(k, 1, [&|_, _| 0, &|_, _| 0]),
                scaled(k, 2, [&|_, _| 0, &|_, _| 0]).map(|input| input.abs()),
                // Rows of mixed magnitudes: all within what can be split, and then far beyond it.
                scaled(k, 3, [&|i, j| scatter(i, j, 81) - 22, &|i, j| scatter(j, i, 81) - 22]),
                scaled(k, 4, [&|i, j| scatter(i, j, 100) - 45, &|i, j| scatter(j + 1, i, 100) - 45]),
                // Each side of both ends of that range, and products of parts that underflow.
                scaled(k, 10, [&|_, _| -103, &|_, _| 59]),
                scaled(k, 11, [&|_, _| 60, &|_, _| -104]),
                scaled(k, 12, [&|_, _| 59, &|_, _| 59]).map(|input| input.abs()),
                scaled(k, 13, [&|i, _| -40 - i as i32 % 60, &|_, _| -70]).map(|input| input.abs()),
                // Every term counts, however small or large its factors are.
                scaled(k, 5, [&|_, term| scatter(0, term, 126), &|term, _| -scatter(0, term, 126)]),
                scaled(k, 6, [&|_, _| -126, &|_, _| 100]),
                scaled(k, 7, [&|_, _| -20, &|_, _| 127]),
                scaled(k, 8, [&|_, _| -62, &|_, _| -62]),
                // Zeros times the largest that can be split must not crowd out products of the smallest.
                scaled(k, 9, [&|_, term| [-999, -48][term % 2], &|term, _| [59, -70][term % 2]]),
            ];
            for [a, b] in &cases {
                check_bound(&engine, a, b, (k + 2 + 16) as f64 * ROUNDING);
            }
        }
    }
}

/// Parts of `f16` are in fixed point below about 2⁻¹⁷ of a line's norm. Each case goes from within that to far past.
#[test]
fn split_keeps_its_bound_where_small_elements_decide_the_result() {
    const ZERO: i32 = -999;
    let where_ = |holds: bool, power: i32| if holds { power } else { 0 };
    for engine in engines_with(Precision::Split) {
        for (k, depth) in [8, 200].into_iter().flat_map(|k| [6, 10, 13, 16, 19, 22, 30, 45].map(|depth| (k, depth))) {
            let cases = [
                scaled(k, 1, [&|i, _| scatter(i, 0, depth), &|_, j| scatter(0, j, depth)]),
                scaled(k, 2, [&|i, term| where_(term == i % k, -2 * depth), &|_, _| 0]),
                scaled(k, 3, [&|i, term| where_(term == i % k, depth), &|term, j| where_(term == j % k, ZERO)]),
                scaled(k, 4, [&|_, term| where_(term % 2 == 0, -depth), &|term, _| where_(term % 2 == 1, ZERO)]),
                // The largest elements of each input meet only zeros, beside the least products.
                scaled(k, 5, [&|_, term| [0, ZERO, -depth][term % 3], &|term, _| [ZERO, 0, -depth][term % 3]]),
                scaled(k, 6, [&|i, term| where_(term > i, ZERO), &|term, j| where_(term != j % k, -depth)]),
            ];
            for [a, b] in &cases {
                check_bound(&engine, a, b, (k + 2 + 16) as f64 * ROUNDING);
            }
        }
    }
}

#[test]
fn weights_that_are_kept_split_keep_the_bound_in_every_call_that_takes_them() {
    for engine in engines_with(Precision::Split) {
        for (k, reach) in [(4, 0), (100, 0), (600, 2), (100, 9), (100, 40), (100, 60)] {
            let [a, mut b] = scaled(k, 1, [&|_, _| 0, &|term, j| scatter(term, j, reach) + scatter(0, j, 9)]);
            b.column_mut(5).fill(0.0);
            let kept = engine.keep_split(&engine.upload(&b).unwrap()).unwrap();
            check_result(&engine.gemm(&a, &kept).unwrap(), &a, &b, (k + 2 + 16) as f64 * ROUNDING);
        }
        let (a, mut b) = (integers((72, 100), 1), integers((136, 100), 2).reversed_axes());
        let (kept, expected) = (engine.keep_split(&b).unwrap(), host_gemm(&a, &b));
        assert_eq!(kept.dim(), (100, 136));
        let uses_parts = families::<f32>(device(), Precision::Split).contains(&"f16x3");
        assert_eq!(engine.explain(&a, &kept).unwrap().problem().ends_with(" kept"), uses_parts);

        let batch = a.view().into_shape_with_order((3, 24, 100)).unwrap();
        assert_eq!(engine.gemm(&batch, &kept).unwrap().into_shape_with_order((72, 136)).unwrap(), expected);
        let gapped = batch.slice(s![.., ..20, ..]);
        let with_gaps = engine.upload(&batch).unwrap().slice(s![.., ..20, ..]).unwrap();
        assert_eq!(engine.gemm(&with_gaps, &kept).unwrap(), engine.gemm(&gapped, &kept).unwrap());
        let (mut by_columns, bias) = (Array2::zeros((136, 72)).reversed_axes(), integers((1, 136), 3));
        let layer = GemmOptions::new().bias(&engine.upload(&bias).unwrap());
        for c in [&mut by_columns, &mut Array2::zeros((72, 136))] {
            engine.gemm_with(2.0, &a, &kept, 0.0, c, &layer).unwrap();
            assert_eq!(*c, &expected * 2.0 + &bias);
        }
        assert_eq!(engine.gemm(&kept, &b.t()).unwrap(), host_gemm(&b, &b.t()));

        b[(3, 4)] = f32::NAN;
        let c = engine.gemm(&a, &engine.keep_split(&b).unwrap()).unwrap();
        assert!(c.indexed_iter().all(|((i, j), found)| if j == 4 {
            found.is_nan()
        } else {
            *found == expected[(i, j)]
        }));
    }
}

#[test]
fn split_is_as_good_as_plain_arithmetic_on_long_sums() {
    let mut rng = SmallRng::seed_from_u64(9);
    let [a, b] =
        [(72, 20_000), (20_000, 24)].map(|dim| Array2::from_shape_simple_fn(dim, || rng.random_range(-1.0..1.0)));
    engines_with(Precision::Split).iter().for_each(|engine| check_bound(engine, &a, &b, 4.0 * ROUNDING));
}

#[test]
fn one_extreme_factor_is_multiplied_exactly_wherever_it_lies() {
    for engine in engines_with(Precision::Split) {
        for place in 0..136 {
            // A split would round the largest float to infinity, and lose the last bit of the small one.
            let extreme = if place % 2 == 0 { f32::MAX } else { f32::MIN_POSITIVE.next_up() };
            let (mut lone, other) = (Array2::zeros((136, 40)), integers((40, 136), 1).signum());
            lone[(place, place % 40)] = extreme;
            assert_eq!(engine.gemm(&lone, &other).unwrap(), host_gemm(&lone, &other), "row {place}");
            assert_eq!(engine.gemm(&other.t(), &lone.t()).unwrap(), host_gemm(&other.t(), &lone.t()), "column {place}");
        }
    }
}

#[test]
fn infinities_and_nans_reach_the_same_elements_as_in_plain_arithmetic() {
    let (mut a, mut b) = (integers((72, 100), 1), integers((100, 136), 2));
    (a[(3, 5)], a[(9, 99)], a[(20, 40)], a[(71, 0)]) = (f32::INFINITY, f32::NAN, -f32::INFINITY, f32::from_bits(!0));
    (b[(5, 7)], b[(64, 135)], a[(20, 41)]) = (0.0, f32::INFINITY, f32::INFINITY);
    let kinds = |c: Array2<f32>| c.mapv(|value| if value.is_nan() { None } else { Some(value) });
    let plain = untuned(device()).build().unwrap();
    for engine in [Precision::Split, Precision::Tf32].into_iter().flat_map(engines_with) {
        assert_eq!(kinds(engine.gemm(&a, &b).unwrap()), kinds(plain.gemm(&a, &b).unwrap()));
    }
    // A NaN that only its last bit tells from infinity, and two products that overflow although their sum does not.
    a[(30, 30)] = f32::from_bits(0x7F80_0001);
    a.slice_mut(s![40, 8..10]).fill(1e30);
    (b[(8, 50)], b[(9, 50)]) = (1e30, -1e30);
    let expected = plain.gemm(&a, &b).unwrap();
    assert!(expected[(30, 0)].is_nan() && !expected[(40, 50)].is_finite());
    for engine in engines_with(Precision::Split) {
        let found = engine.gemm(&a, &b).unwrap();
        assert_eq!(found.mapv(f32::is_finite), expected.mapv(f32::is_finite));
        assert!(found.row(30).iter().all(|value| value.is_nan()));
    }
}

#[test]
fn tf32_rounds_its_inputs_to_the_nearest_if_at_all() {
    let mut rng = SmallRng::seed_from_u64(10);
    // An odd last bit rules out ties.
    let x = Array2::from_shape_simple_fn((72, 72), || f32::from_bits(rng.random_range(-9.0..9.0_f32).to_bits() | 1));
    let (nearest, identity) = (x.mapv(|x| f32::from_bits((x.to_bits() + 0x1000) & !0x1FFF)), Array2::eye(72));
    for engine in engines_with(Precision::Tf32) {
        let as_a = [engine.gemm(&x, &identity), engine.gemm(&x.t(), &identity).map(Array2::reversed_axes)];
        let as_b = [engine.gemm(&identity, &x), engine.gemm(&identity, &x.t()).map(Array2::reversed_axes)];
        for found in as_a.into_iter().chain(as_b).map(Result::unwrap) {
            assert!(found == nearest || found == x, "{:?}", engine.explain(&x, &identity));
        }
    }
}

#[test]
fn long_sums_of_16_bit_types_keep_the_accuracy_of_f32() {
    fn check<T: Number>(engine: &OptimizedKernelEngine)
    where
        f32: OutputType<T, Element = f32>,
    {
        const K: usize = 70_000;
        let mut rng = SmallRng::seed_from_u64(11);
        for (least, roundings) in [(-1.0, 16), (0.0, K + 2)] {
            let mut draw = || T::of(rng.random_range(least..1.0), 0.0);
            let ([a, b], mut c) =
                ([(24, K), (K, 40)].map(|dim| Array2::from_shape_simple_fn(dim, &mut draw)), Array2::zeros((24, 40)));
            engine.gemm_with(1.0, &a, &b, 0.0, &mut c, &GemmOptions::new().output::<f32>()).unwrap();
            let [a, b] = [a, b].map(|input| input.mapv(|element| element.exact().re));
            let shares = (c.mapv(f64::from) - a.dot(&b)).abs() / a.abs().dot(&b.abs());
            assert!(shares.iter().all(|share| *share <= roundings as f64 * ROUNDING), "{}", T::NAME);
        }
    }
    for family in families::<f16>(device(), Precision::Ieee) {
        // Where the family has the knob, it is asked not to split k.
        let kernel = if family.ends_with("mma") { format!("{family}:split_k=1") } else { family.to_owned() };
        let engine = untuned(device()).pin(kernel).build().unwrap();
        check::<f16>(&engine);
        check::<bf16>(&engine);
    }
}

#[test]
fn a_subnormal_f16_counts_as_no_more_than_the_least_normal_one() {
    let [a, b] =
        [[-24, -14], [10, -16]].map(|powers| Array2::from_shape_fn((8, 2), |(_, term)| 2_f64.powi(powers[term])));
    let sizes = a.mapv(|size| size.max(f16::MIN_POSITIVE.into())).dot(&b.t());
    for family in families::<f16>(device(), Precision::Ieee) {
        let (engine, mut c) = (untuned(device()).pin(family).build().unwrap(), Array2::zeros((8, 8)));
        let [narrow_a, narrow_b] = [&a, &b].map(|input| input.mapv(f16::from_f64));
        engine.gemm_with(1.0, &narrow_a, &narrow_b.t(), 0.0, &mut c, &GemmOptions::new().output::<f32>()).unwrap();
        let errors = (c.mapv(f64::from) - a.dot(&b.t())).abs();
        println!("{family} is off by {:e}", errors[(0, 0)]);
        assert!((errors / &sizes).iter().all(|share| *share <= 4.0 * ROUNDING));
    }
}

#[test]
fn unwaited_calls_on_different_operands_share_their_scratch_and_nothing_else() {
    for engine in [Precision::Split, Precision::Tf32].into_iter().flat_map(engines_with) {
        let inputs: Vec<_> =
            (0..6).map(|i| [integers((72 + 8 * i, 520), i as u64), integers((40, 520), 9 + i as u64)]).collect();
        let resident: Vec<_> = inputs.iter().map(|pair| pair.each_ref().map(|x| engine.upload(x).unwrap())).collect();
        let mut sums: Vec<_> = inputs.iter().map(|[a, _]| engine.zeros::<f32, _>((a.nrows(), 40)).unwrap()).collect();
        let mut round = || {
            for ([a, b], c) in resident.iter().zip(&mut sums) {
                engine.gemm_into(1.0, a, &b.t(), 1.0, c).unwrap();
            }
            engine.statistics()
        };
        let after_first = round();
        (1..50).for_each(|_| assert_eq!(round(), after_first));
        for ([a, b], c) in inputs.iter().zip(&sums) {
            assert_eq!(c.to_array().unwrap(), host_gemm(a, &b.t()) * 50.0);
        }
    }
}
