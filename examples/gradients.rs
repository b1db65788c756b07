//! Runs each kind of call forward and backward on random data, and prints all the tensors as lines of JSON.
//!
//! `scripts/check-gradients.py` compares those with PyTorch.

use gemm_tune::Reduction::{Max, Mean, Min, Product, Sum};
use gemm_tune::ndarray::{Array, Dimension, Ix3, IxDyn};
use gemm_tune::{ConvOptions, DeviceTensor, GemmOptions, OptimizedKernelEngine, Result, Tensor};
use rand::RngExt;
use serde_json::{Value, json};

type Floats = DeviceTensor<f32, IxDyn>;

fn main() -> Result<()> {
    let engine = OptimizedKernelEngine::builder().note_wanted(false).build()?;
    maps(&engine)?;
    reductions(&engine)?;
    gemms(&engine)?;
    convolutions(&engine)
}

fn maps(engine: &OptimizedKernelEngine) -> Result<()> {
    for text in ["gelu(a * b) + silu(a)", "max(a, b) * leaky_relu(a, 0.1) + abs(b)", "tanh(a) / softplus(b) + mish(a)"]
    {
        let (expression, a, b) = (text.parse()?, quarters(engine, &[6, 5, 8])?, quarters(engine, &[5, 1])?);
        let inputs: [(&str, &dyn Tensor<f32>); 2] = [("a", &a), ("b", &b)];
        let y = engine.map(&expression, &inputs)?;
        let dy = random(engine, y.shape())?;
        let [da, db] = ["a", "b"].map(|name| engine.map_gradient(&expression, &inputs, name, &dy));
        print(json!({"call": "map", "expression": text}), [y, dy], [("a", a, da?), ("b", b, db?)])?;
    }
    Ok(())
}

fn reductions(engine: &OptimizedKernelEngine) -> Result<()> {
    for reduction in [Sum, Mean, Max, Min, Product] {
        let x = quarters(engine, &[3, 40, 2])?;
        let y = engine.reduce(reduction, &x, [0, 2])?;
        let dy = random(engine, y.shape())?;
        let dx = engine.reduce_gradient(reduction, &x, [0, 2], &dy)?;
        print(json!({"call": reduction.to_string(), "axes": [0, 2]}), [y, dy], [("x", x, dx)])?;
    }
    Ok(())
}

fn gemms(engine: &OptimizedKernelEngine) -> Result<()> {
    const EXPRESSION: &str = "gelu(x + bias) * residual";
    for b_batch in [3, 1] {
        let [a, b] = [[3, 20, 33], [b_batch, 33, 24]].map(|shape| random(engine, &shape)?.into_dimensionality::<Ix3>());
        let (a, b, bias, residual) = (a?, b?, random(engine, &[24])?, random(engine, &[3, 20, 24])?);
        let options = GemmOptions::new().bias(&bias).residual(&residual).expression(EXPRESSION.parse()?);
        let (mut y, dy) = (engine.zeros((3, 20, 24))?, random(engine, &[3, 20, 24])?);
        engine.gemm_with(0.5, &a, &b, 0.0, &mut y, &options)?;
        let pass = engine.gemm_backward(0.5, &a, &b, &options, &dy)?;
        let operands = [
            ("a", a.into_dyn(), pass.a()?.into_dyn()),
            ("b", b.into_dyn(), pass.b()?.into_dyn()),
            ("bias", bias, pass.bias()?),
            ("residual", residual, pass.residual()?),
        ];
        print(json!({"call": "gemm", "alpha": 0.5, "expression": EXPRESSION}), [y.into_dyn(), dy], operands)?;
    }
    Ok(())
}

fn convolutions(engine: &OptimizedKernelEngine) -> Result<()> {
    const EXPRESSION: &str = "silu(x + bias)";
    let cases = [
        ([4, 16, 14, 14], [24, 16, 3, 3], [1, 1], [1, 1, 1, 1], [1, 1], 1),
        ([2, 3, 32, 32], [8, 3, 7, 7], [2, 2], [3, 3, 3, 3], [1, 1], 1),
        ([3, 16, 12, 12], [32, 16, 1, 1], [2, 2], [0, 0, 0, 0], [1, 1], 1),
        ([3, 6, 17, 13], [10, 3, 3, 2], [3, 2], [5, 0, 1, 3], [2, 3], 2),
        ([2, 8, 10, 10], [16, 1, 3, 3], [2, 1], [0, 1, 1, 1], [1, 1], 8),
    ];
    for (x, w, stride, padding, dilation, groups) in cases {
        let (bias, x, w) = (random(engine, &w[..1])?, random(engine, &x)?, random(engine, &w)?);
        let options = ConvOptions::new().stride(stride).padding(padding).dilation(dilation).groups(groups);
        let options = options.bias(&bias).expression(EXPRESSION.parse()?);
        let y = engine.conv2d_resident(&x, &w, &options)?.into_dyn();
        let dy = random(engine, y.shape())?;
        let pass = engine.conv2d_backward(&x, &w, &options, &dy)?;
        let call = json!({
            "call": "conv2d", "expression": EXPRESSION,
            "stride": stride, "padding": padding, "dilation": dilation, "groups": groups,
        });
        let (dx, dw) = (pass.input()?.into_dyn(), pass.filters()?.into_dyn());
        print(call, [y, dy], [("x", x, dx), ("w", w, dw), ("bias", bias, pass.bias()?)])?;
    }
    Ok(())
}

fn random(engine: &OptimizedKernelEngine, shape: &[usize]) -> Result<Floats> {
    engine.upload(&Array::from_shape_simple_fn(shape, || rand::rng().random_range(-1.0..1.0)))
}

/// Multiples of 1/4, so that maxima tie and values lie on the kinks of activations.
fn quarters(engine: &OptimizedKernelEngine, shape: &[usize]) -> Result<Floats> {
    engine.map(&"round(4 * x) / 4".parse()?, &[("x", &random(engine, shape)?)])
}

/// Each operand has its name, its value and its gradient.
fn print<const N: usize>(call: Value, [y, dy]: [Floats; 2], operands: [(&str, Floats, Floats); N]) -> Result<()> {
    let mut line = json!({"settings": call, "y": to_json(&y)?, "dy": to_json(&dy)?});
    for (name, value, gradient) in operands {
        (line["operands"][name], line["gradients"][name]) = (to_json(&value)?, to_json(&gradient)?);
    }
    println!("{line}");
    Ok(())
}

fn to_json<D: Dimension>(tensor: &DeviceTensor<f32, D>) -> Result<Value> {
    Ok(json!({"shape": tensor.shape(), "elements": tensor.to_array()?.iter().collect::<Vec<_>>()}))
}
