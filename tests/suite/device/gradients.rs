//! Every gradient against finite differences of its forward call, in `f64`.

use gemm_tune::Reduction::{self, Max, Mean, Min, Product, Sum};
use gemm_tune::ndarray::{Array3, ArrayD, Dimension, Ix2, Ix3, array};
use gemm_tune::{Axes, Complex32, ConvOptions, DeviceTensor, GemmOptions, OptimizedKernelEngine, Result, Tensor};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::maps::expr;
use crate::support::*;

type Values = ArrayD<f64>;

fn engine() -> OptimizedKernelEngine {
    untuned(device()).build().unwrap()
}

fn host<D: Dimension>(tensor: Result<DeviceTensor<f64, D>>) -> Values {
    tensor.unwrap().to_array().unwrap().into_dyn()
}

/// On random operands, compares each gradient with the change of Σ dy · forward along two random directions.
fn check<const N: usize>(
    shapes: [&[usize]; N],
    forward: impl Fn(&[Values; N]) -> Values,
    backward: impl Fn(&[Values; N], &Values) -> [Values; N],
) {
    const STEP: f64 = 1e-6;
    let mut rng = SmallRng::seed_from_u64(7);
    let mut random = |shape: &[usize]| ArrayD::from_shape_simple_fn(shape, || rng.random_range(-1.0..1.0));
    let operands = shapes.map(&mut random);
    let dy = random(forward(&operands).shape());
    for (at, gradient) in backward(&operands, &dy).iter().enumerate() {
        assert_eq!(gradient.shape(), shapes[at]);
        for direction in [random(shapes[at]), random(shapes[at])] {
            let loss = |step: f64| {
                let mut moved = operands.clone();
                moved[at].scaled_add(step, &direction);
                (forward(&moved) * &dy).sum()
            };
            let (found, expected) = ((gradient * &direction).sum(), (loss(STEP) - loss(-STEP)) / (2.0 * STEP));
            assert!(expected.abs() > 1e-4, "operand {at} of {shapes:?} has no effect");
            assert!((found - expected).abs() < 1e-6, "operand {at} of {shapes:?}: {found}, not {expected}");
        }
    }
}

#[test]
fn of_a_map_by_whole_and_broadcast_inputs() {
    fn named([x, dy, shift]: &[Values; 3]) -> [(&str, &dyn Tensor<f64>); 3] {
        [("x", x), ("dy", dy), ("shift", shift)]
    }
    let (engine, formula) = (engine(), expr("gelu(x * dy) + shift"));
    check(
        [&[3, 4, 5], &[4, 1], &[]],
        |operands| host(engine.map(&formula, &named(operands))),
        |operands, dy| named(operands).map(|(name, _)| host(engine.map_gradient(&formula, &named(operands), name, dy))),
    );
}

#[test]
fn of_every_reduction() {
    let engine = engine();
    for (reduction, keep) in [(Sum, false), (Mean, true), (Max, false), (Min, true), (Product, false)] {
        let axes = || Axes::from([0, -1]).keep_dims(keep);
        check(
            [&[2, 5, 3]],
            |[x]| host(engine.reduce(reduction, x, axes())),
            |[x], dy| [host(engine.reduce_gradient(reduction, x, axes(), dy))],
        );
    }
}

#[test]
fn ties_share_and_factors_may_be_zero() {
    let (engine, x) = (engine(), array![[2.0, 0.0, 2.0], [0.0, 0.0, 4.0]]);
    let gradient = |reduction| host(engine.reduce_gradient(reduction, &x, 1, &array![8.0, 1.0]));
    assert_eq!(gradient(Max), array![[4.0, 0.0, 4.0], [0.0, 0.0, 1.0]].into_dyn());
    assert_eq!(gradient(Product), array![[0.0, 32.0, 0.0], [0.0, 0.0, 0.0]].into_dyn());
}

#[test]
fn more_ties_than_f16_can_count_still_share() {
    let (x, dy) = (Array3::from_elem((1, 256, 512), gemm_tune::f16::ZERO), array![gemm_tune::f16::from_f32(1024.0)]);
    let dx = engine().reduce_gradient(Max, &x, [1, 2], &dy).unwrap().to_array().unwrap();
    assert!(dx.iter().all(|share| share.to_f32() == 1.0 / 128.0));
}

#[test]
fn of_a_fused_gemm_whose_inputs_may_serve_a_whole_batch() {
    let engine = engine();
    let options = |bias: &Values, residual: &Values| {
        let options = GemmOptions::new().expression(expr("tanh(x) * residual"));
        options.bias(&engine.upload(bias).unwrap()).residual(&engine.upload(residual).unwrap())
    };
    let batch = |values: &Values| values.clone().into_dimensionality::<Ix3>().unwrap();
    for [a_items, b_items] in [[3, 3], [3, 1], [1, 3]] {
        check(
            [&[a_items, 5, 7], &[b_items, 7, 9], &[9], &[3, 5, 9]],
            |[a, b, bias, residual]| {
                let mut c = Array3::zeros((3, 5, 9));
                engine.gemm_with(0.5, &batch(a), &batch(b), 0.0, &mut c, &options(bias, residual)).unwrap();
                c.into_dyn()
            },
            |[a, b, bias, residual], dy| {
                let pass = engine.gemm_backward(0.5, &batch(a), &batch(b), &options(bias, residual), dy).unwrap();
                [host(pass.a()), host(pass.b()), host(pass.bias()), host(pass.residual())]
            },
        );
    }
}

#[test]
fn of_a_plain_gemm() {
    let (engine, matrix) = (engine(), |values: &Values| values.clone().into_dimensionality::<Ix2>().unwrap());
    check(
        [&[5, 7], &[7, 9]],
        |[a, b]| engine.gemm(&matrix(a), &matrix(b)).unwrap().into_dyn(),
        |[a, b], dy| {
            let pass = engine.gemm_backward(1.0, &matrix(a), &matrix(b), &GemmOptions::new(), dy).unwrap();
            [host(pass.a()), host(pass.b())]
        },
    );
}

#[test]
fn of_convolutions_with_strides_dilation_groups_and_uneven_padding() {
    let (engine, new) = (engine(), ConvOptions::new);
    let cases: [(&[usize], &[usize], ConvOptions); 2] = [
        (&[2, 3, 7, 9], &[5, 3, 3, 3], new().stride([2, 2]).padding([1; 4]).expression(expr("silu(x)"))),
        (&[3, 6, 11, 9], &[10, 3, 3, 2], new().stride([3, 2]).dilation([2, 2]).padding([5, 0, 1, 3]).groups(2)),
    ];
    for (x, w, options) in cases {
        let options = |bias: &Values| options.clone().bias(&engine.upload(bias).unwrap());
        check(
            [x, w, &w[..1]],
            |[x, w, bias]| engine.conv2d(x, w, &options(bias)).unwrap().into_dyn(),
            |[x, w, bias], dy| {
                let pass = engine.conv2d_backward(x, w, &options(bias), dy).unwrap();
                [host(pass.input()), host(pass.filters()), host(pass.bias())]
            },
        );
    }
}

#[test]
fn an_empty_batch_leaves_gradients_of_zero() {
    let engine = engine();
    let [x, w, dy] = [[0, 2, 4, 4], [3, 2, 3, 3], [0, 3, 2, 2]].map(|shape| Values::ones(&shape[..]));
    let pass = engine.conv2d_backward(&x, &w, &ConvOptions::new(), &dy).unwrap();
    assert_eq!([host(pass.input()), host(pass.filters())], [x, w * 0.0]);
}

#[test]
fn mistakes_are_named() {
    let (engine, x, plain) = (engine(), integers((2, 2), 1), GemmOptions::new());
    let (z, needy) = (x.mapv(Complex32::from), GemmOptions::new().expression(expr("x * bias")));
    let refusals = [
        (engine.map_gradient(&expr("a * a"), &[("a", &x)], "b", &x).err(), "none of that name"),
        (engine.map_gradient(&expr("a + b"), &[("a", &x)], "a", &x).err(), "b is given no value"),
        (engine.reduce_gradient(Sum, &x, 0, &x).err(), "dy has shape [2, 2], but the result has [2]"),
        (engine.reduce_gradient(Reduction::Any, &x, [], &x).err(), "no gradient"),
        (engine.gemm_backward(1.0, &x, &x, &plain, &x).unwrap().bias().err(), "hold no bias"),
        (engine.gemm_backward(1.0, &x, &x, &needy, &x).err(), "bias"),
        (engine.gemm_backward(Complex32::ONE, &z, &z, &plain, &z).err(), "a gradient takes f32"),
        (engine.conv2d_backward(&x, &x, &ConvOptions::new(), &x).err(), "4 axes"),
    ];
    for (error, cause) in refusals {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?}");
    }
}
