//! GEMMs with an epilogue, in every family.

use gemm_tune::internals::{Context, Op, describe, load};
use gemm_tune::ndarray::{Array1, Array2, Array3, Array4, Zip, array, s};
use gemm_tune::{Complex32, ConvOptions, Device, Expr, GemmOptions, OptimizedKernelEngine, Precision, bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::random::{random_config, seeds_for};
use crate::support::*;

fn expression(text: &str) -> Expr {
    text.parse().unwrap()
}

/// Each epilogue input is absent, or varies along some of the axes. It and C lie by rows or by columns.
fn check_random_epilogue<T: Number>(engine: &OptimizedKernelEngine, rng: &mut SmallRng, most: usize) {
    let grain = *[1, 2, 8, 8].choose(rng).unwrap();
    let [m, n] = [(); 2].map(|()| rng.random_range(1..=most).next_multiple_of(grain));
    let (items, k) = (rng.random_range(1..=2), rng.random_range(1..=4 * most).next_multiple_of(grain));
    let upload = |batch: &Array3<T>, by_columns: bool| match by_columns {
        true => engine.upload(&batch.view().permuted_axes([0, 2, 1])).unwrap().t(),
        false => engine.upload(batch).unwrap(),
    };
    let (a, c) = (integer_batch::<T>((items, m, k), 1), integer_batch::<T>((items, m, n), 3));
    let b = integer_batch::<T>((rng.random_range(1..=items), k, n), 2);
    let [bias, residual] = [4, 5].map(|seed| {
        let dim = [items, m, n].map(|length| if rng.random_ratio(2, 3) { length } else { 1 });
        rng.random_ratio(4, 5).then(|| integer_batch::<T>(dim.into(), seed))
    });
    let mut options = GemmOptions::new();
    options = bias.iter().fold(options, |options, bias| options.bias(&upload(bias, rng.random_ratio(1, 4))));
    options = residual.iter().fold(options, |options, side| options.residual(&upload(side, rng.random_ratio(1, 4))));
    options = options.expression(expression(if residual.is_some() { "abs(x) - 2 * residual" } else { "abs(x)" }));
    let (mut result, beta) = (upload(&c, rng.random_ratio(1, 4)), *[0.0, 0.0, -1.0].choose(rng).unwrap());
    engine.gemm_with(T::of(2.0, 0.0), &a, &b, T::of(beta, 0.0), &mut result, &options).unwrap();

    let wide = |batch: &Array3<T>| batch.mapv(|value| value.exact().re);
    let [bias, residual] = [bias, residual].map(|side| side.as_ref().map_or(Array3::zeros((1, 1, 1)), wide));
    let b = wide(&b).broadcast((items, k, n)).unwrap().to_owned();
    let x = reference([2.0, beta], [&wide(&a), &b, &wide(&c)], [false; 2]) + bias;
    let expected = (x.abs() - 2.0 * residual).mapv(|value| T::of(value, 0.0));
    assert!(result.to_array().unwrap() == expected, "{} {items} of {m}x{n}x{k} with {options:?}", T::NAME);
}

pub fn check_random_epilogues<T: Number>(device: &Device, family: &str, precision: Precision, seed: u64, most: usize) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let config = random_config::<T>(device, family, precision, &mut rng);
    println!("{} {precision} seed {seed}: {config}", T::NAME);
    let engine = untuned(device).precision(precision).pin(config.to_string()).build().unwrap();
    (0..2).for_each(|_| check_random_epilogue::<T>(&engine, &mut rng, most));
}

fn check_every_family<T: Number>(precision: Precision) {
    for family in families::<T>(device(), precision) {
        seeds_for(family).for_each(|seed| check_random_epilogues::<T>(device(), family, precision, seed, 200));
    }
}

#[test]
fn random_epilogues_of_f32() {
    for family in families::<f32>(device(), Precision::Split) {
        seeds()
            .step_by(4)
            .for_each(|seed| check_random_epilogues::<f32>(device(), family, Precision::Split, seed, 200));
    }
}

#[test]
fn random_epilogues_of_other_types() {
    check_every_family::<f16>(Precision::Ieee);
    check_every_family::<bf16>(Precision::Ieee);
    check_every_family::<f64>(Precision::Ieee);
}

#[test]
fn split_k_runs_the_epilogue_once() {
    let (a, b, bias) = (integers((5, 4000), 1), integers((4000, 12), 2), Array1::range(1.0, 13.0, 1.0));
    let packed = families::<f32>(device(), Precision::Ieee).contains(&"packed").then_some("packed:split_k=8");
    for kernel in ["float4-small:slices=2,wave=16"].into_iter().chain(packed) {
        let (engine, mut c) = (untuned(device()).pin(kernel).build().unwrap(), Array2::zeros((5, 12)));
        let options = GemmOptions::new().bias(&engine.upload(&bias).unwrap()).expression(expression("relu(x) + 1"));
        engine.gemm_with(1.0, &a, &b, 0.0, &mut c, &options).unwrap();
        assert_eq!(c, (host_gemm(&a, &b) + &bias).mapv(|x| x.max(0.0) + 1.0), "{kernel}");
    }
}

#[test]
fn activations_see_the_accumulators_before_they_are_narrowed() {
    let engine = untuned(device()).build().unwrap();
    let [a, b] = [integers((24, 600), 1), integers((600, 16), 2)];
    let [a_narrow, b_narrow] = [&a, &b].map(|input| input.mapv(f16::from_f32));
    let bias = engine.upload(&Array1::from_elem(16, f16::from_f32(0.25))).unwrap();
    let (gelu, mut c) = (expression("gelu(x / 64)"), Array2::<f32>::zeros((24, 16)));
    let options = GemmOptions::new().bias(&bias).expression(gelu.clone()).output::<f32>();
    engine.gemm_with(1.0, &a_narrow, &b_narrow, 0.0, &mut c, &options).unwrap();
    let expected = host_gemm(&a, &b).mapv(|sum| gelu.evaluate(&[("x", f64::from(sum) + 0.25)]).unwrap());
    assert!(Zip::from(&c).and(&expected).all(|c, expected| (f64::from(*c) - expected).abs() < 1e-5));
}

#[test]
fn the_epilogue_runs_even_when_k_or_alpha_is_0() {
    let (engine, before) = (untuned(device()).build().unwrap(), integers((3, 4), 1));
    let options = GemmOptions::new().bias(&engine.upload(&Array1::from_elem(4, 2.0_f32)).unwrap());
    let (a, b) = (Array2::from_elem((3, 2), f32::NAN), Array2::from_elem((2, 4), f32::NAN));
    for (alpha, k) in [(0.0, 2), (f32::INFINITY, 0)] {
        let mut c = before.clone();
        engine.gemm_with(alpha, &a.slice(s![.., ..k]), &b.slice(s![..k, ..]), 1.0, &mut c, &options).unwrap();
        assert_eq!(c, &before + 2.0);
    }
}

#[test]
fn an_epilogue_input_may_lie_in_c() {
    let (engine, [a, b, before]) = (untuned(device()).build().unwrap(), [1, 2, 3].map(|seed| integers((90, 90), seed)));
    let mut c = engine.upload(&before).unwrap();
    let options = GemmOptions::new().residual(&c.t()).bias(&c.strided(0, (1, 90), (0, 1)));
    engine.gemm_with(1.0, &a, &b, 0.0, &mut c, &options).unwrap();
    assert_eq!(c.to_array().unwrap(), host_gemm(&a, &b) + before.t() + before.row(0));
}

#[test]
fn an_epilogue_that_makes_no_sense_is_refused() {
    let (engine, a, mut c) = (untuned(device()).build().unwrap(), integers((4, 4), 1), Array2::from_elem((4, 4), 7.0));
    let outside = engine.zeros::<f32, _>((2, 2)).unwrap().strided(0, (4, 4), (4, 1));
    for (options, cause) in [
        (GemmOptions::new().bias(&engine.zeros::<f32, _>(3).unwrap()), "the bias has shape [3]"),
        (GemmOptions::new().residual(&engine.zeros::<f16, _>(4).unwrap()), "the residual is of f16"),
        (GemmOptions::new().residual(&outside), "residual"),
        (GemmOptions::new().expression(expression("x * scale")), "names scale"),
    ] {
        let error = engine.gemm_with(1.0, &a, &a, 0.0, &mut c, &options).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(c.iter().all(|value| *value == 7.0));
    let (z, options) = (a.mapv(Complex32::from), GemmOptions::new().expression(expression("relu(x)")));
    let error = engine.gemm_with(Complex32::ONE, &z, &z, Complex32::ZERO, &mut z.clone(), &options).unwrap_err();
    assert!(error.to_string().contains("cannot be of c32"), "{error}");
}

/// A build passes its smoke test, on exact data of each operand's own type, before it is loaded.
#[test]
fn each_operand_has_its_own_type() {
    let context = Context::new(device(), None).unwrap();
    let check = |problem: &str, family: &str| {
        let op: Op = problem.parse().unwrap();
        assert_eq!(op.to_string(), problem);
        let config = op.parse_config(family).unwrap();
        load(&context, &op, &config, &op.plan(&config, describe(device())).unwrap()).unwrap();
    };
    check("gemm 64x64x64:nt b=f16", "float4-vec");
    check("gemm 64x64x64 dtype=bf16 b=f16 out=f32 bias=n", "float4-small:swap=1");
    check("conv2d 2x4x9x9:4x3x3 groups=4 dtype=f16 bias:f32 residual", "direct");
    for family in families::<f16>(device(), Precision::Ieee) {
        check("gemm 64x64x64 dtype=f16 bias=n:f32 residual=mn", family);
    }
}

#[test]
fn an_input_of_the_accumulators_type_keeps_its_precision() {
    let engine = untuned(device()).build().unwrap();
    let (a, mut c) = (array![[f16::from_f32(32.0)]], array![[f16::ZERO]]);
    let bias = engine.upload(&array![-1023.875_f32]).unwrap();
    engine.gemm_with(f16::ONE, &a, &a, f16::ZERO, &mut c, &GemmOptions::new().bias(&bias)).unwrap();
    let x = Array4::from_elem((1, 1, 1, 1), a[[0, 0]]);
    let y = engine.conv2d(&x, &x, &ConvOptions::new().bias(&bias)).unwrap();
    assert_eq!([c[[0, 0]], y[[0, 0, 0, 0]]], [f16::from_f32(0.125); 2]);
}
