//! Runs each kind of call forward and backward on random data, and prints all the tensors as lines of JSON.
//!
//! `scripts/check-gradients.py` compares those with PyTorch.

use gemm_tune::Reduction::{Max, Mean, Min, Product, Sum};
use gemm_tune::ndarray::{Array, Dimension, Ix3, IxDyn};
use gemm_tune::{ConvBackward, ConvOptions, DeviceTensor, GemmOptions, OptimizedKernelEngine, Result, Tensor};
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
    let planes = [
        ([4, 16, 14, 14], [24, 16, 3, 3], [1, 1], [1, 1, 1, 1], [1, 1], 1),
        ([2, 3, 32, 32], [8, 3, 7, 7], [2, 2], [3, 3, 3, 3], [1, 1], 1),
        ([3, 16, 12, 12], [32, 16, 1, 1], [2, 2], [0, 0, 0, 0], [1, 1], 1),
        ([3, 6, 17, 13], [10, 3, 3, 2], [3, 2], [5, 0, 1, 3], [2, 3], 2),
        ([2, 8, 10, 10], [16, 1, 3, 3], [2, 1], [0, 1, 1, 1], [1, 1], 8),
    ];
    let volumes = [
        ([2, 8, 6, 10, 10], [12, 8, 3, 3, 3], [1, 1, 1], [1, 1, 1, 1, 1, 1], [1, 1, 1], 1),
        ([2, 6, 9, 8, 7], [10, 3, 2, 3, 2], [3, 2, 1], [1, 0, 2, 0, 1, 1], [2, 1, 2], 2),
    ];
    for (channels_last, transposed) in [(false, false), (true, false), (false, true), (true, true)] {
        let form = Form { engine, channels_last, transposed };
        for (x, w, stride, padding, dilation, groups) in planes {
            let options = ConvOptions::new().padding(padding);
            let (options, call, [x, w, bias]) = form.layer(options, [&x, &w, &padding], [stride, dilation], groups)?;
            let y = engine.conv2d_resident(&x, &w, &options)?.into_dyn();
            let dy = random(engine, y.shape())?;
            print_convolution(call, &engine.conv2d_backward(&x, &w, &options, &dy)?, [x, w, bias, y, dy])?;
        }
        for (x, w, stride, padding, dilation, groups) in volumes {
            let options = ConvOptions::new_3d().padding(padding);
            let (options, call, [x, w, bias]) = form.layer(options, [&x, &w, &padding], [stride, dilation], groups)?;
            let y = engine.conv3d_resident(&x, &w, &options)?.into_dyn();
            let dy = random(engine, y.shape())?;
            print_convolution(call, &engine.conv3d_backward(&x, &w, &options, &dy)?, [x, w, bias, y, dy])?;
        }
    }
    Ok(())
}

struct Form<'a> {
    engine: &'a OptimizedKernelEngine,
    channels_last: bool,
    transposed: bool,
}

impl Form<'_> {
    /// The options of a layer, the same as JSON, and its x, w and bias. The shapes are given for a plain one in NCHW.
    fn layer<const AXES: usize>(
        &self,
        padded: ConvOptions<AXES>,
        [x, w, padding]: [&[usize]; 3],
        [stride, dilation]: [[usize; AXES]; 2],
        groups: usize,
    ) -> Result<(ConvOptions<AXES>, Value, [Floats; 3])> {
        const EXPRESSION: &str = "silu(x + bias)";
        let (&Self { engine, channels_last, transposed }, output_padding) = (self, stride.map(|step| step - 1));
        let (inputs, outputs) = if transposed { (w[0], x[1]) } else { (x[1], w[0]) };
        let [x, w] = [[&[x[0], inputs], &x[2..]].concat(), w.to_vec()].map(|mut shape| {
            shape[1..].rotate_left(channels_last.into());
            random(engine, &shape)
        });
        let bias = random(engine, &[outputs])?;
        let options = padded.stride(stride).dilation(dilation).groups(groups).channels_last(channels_last);
        let options = if transposed { options.transposed(output_padding) } else { options };
        let call = json!({
            "call": "convolution", "expression": EXPRESSION, "channels_last": channels_last,
            "stride": stride[..], "padding": padding, "dilation": dilation[..], "groups": groups,
            "output_padding": transposed.then_some(&output_padding[..]),
        });
        Ok((options.bias(&bias).expression(EXPRESSION.parse()?), call, [x?, w?, bias]))
    }
}

fn print_convolution<D: Dimension>(call: Value, pass: &ConvBackward<f32, D>, tensors: [Floats; 5]) -> Result<()> {
    let ([x, w, bias, y, dy], dx, dw) = (tensors, pass.input()?.into_dyn(), pass.filters()?.into_dyn());
    print(call, [y, dy], [("x", x, dx), ("w", w, dw), ("bias", bias, pass.bias()?)])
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
