//! ONNX's own tests of its operators. Each node becomes one call of the engine.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use gemm_tune::internals::workload::{self, Item, Options};
use gemm_tune::internals::{Layer, Model, Node};
use gemm_tune::ndarray::{Array2, ArrayD, Axis, Ix2, Ix3, IxDyn, Zip};
use gemm_tune::onnx::{Tensor, Values};
use gemm_tune::{Axes, ConvOptions, DeviceTensor, GemmOptions, OptimizedKernelEngine, Reduction, Result, Value};

use crate::support::*;

#[test]
fn every_case_of_a_node_passes() {
    all_pass("onnx/node");
}

#[test]
fn every_case_from_pytorch_passes() {
    all_pass("onnx/pytorch-converted");
}

fn all_pass(folder: &str) {
    let Some(folder) = outside_data(folder) else { return };
    let engine = untuned(device()).build().unwrap();
    let cases = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!cases.is_empty());
    for case in cases {
        let read = |name: &str| fs::read(case.join(format!("test_data_set_0/{name}.pb"))).unwrap();
        let tensor = |name: &str| Tensor::from_bytes(&read(name)).unwrap().values;
        let found = evaluate(&engine, &case.join("model.onnx"), |index| tensor(&format!("input_{index}")));
        let (found, expected) = (found.unwrap_or_else(|error| panic!("{case:?}: {error}")), tensor("output_0"));
        assert!(agree(&found, &expected), "{case:?} gives {found:?}, and not {expected:?}");
    }
}

/// To the tolerance of ONNX's own runner.
fn agree(found: &Values, expected: &Values) -> bool {
    let (Values::F32(found), Values::F32(expected)) = (found, expected) else { return found == expected };
    let is_close = |a: &f32, b: &f32| a == b || (b.is_finite() && (a - b).abs() <= 1e-7 + 1e-3 * b.abs());
    found.shape() == expected.shape() && Zip::from(found).and(expected).all(is_close)
}

fn evaluate(engine: &OptimizedKernelEngine, path: &Path, input: impl Fn(usize) -> Values) -> Result<Values> {
    let file = fs::read(path).unwrap();
    let graph = Model::parse(&file).unwrap().graph;
    let mut tensors: HashMap<_, _> = graph.initializers().map(|tensor| (tensor.name, tensor.load().unwrap())).collect();
    let open = Vec::from_iter(graph.inputs().map(|input| input.name()).filter(|name| !tensors.contains_key(name)));
    tensors.extend(open.into_iter().zip((0..).map(input)));
    for node in graph.nodes() {
        let output = Step { engine, node, inputs: node.inputs().map(|name| &tensors[name]).collect() }.run(path)?;
        tensors.insert(node.outputs().next().unwrap(), output);
    }
    Ok(tensors.remove(graph.outputs().next().unwrap().name()).unwrap())
}

struct Step<'a> {
    engine: &'a OptimizedKernelEngine,
    node: Node<'a>,
    inputs: Vec<&'a Values>,
}

impl Step<'_> {
    fn run(&self, model: &Path) -> Result<Values> {
        match self.node.operator() {
            "Add" => self.map("a + b"),
            "Relu" => self.map("relu(a)"),
            "Sigmoid" => self.map("sigmoid(a)"),
            "Tanh" => self.map("tanh(a)"),
            "LeakyRelu" => self.map(&format!("leaky_relu(a, {})", self.node.float("alpha").unwrap_or(0.01))),
            "Gelu" if self.node.text("approximate") == Some("tanh") => self.map("gelu_tanh(a)"),
            "Gelu" => self.map("gelu(a)"),
            "ReduceSum" => self.reduce(Reduction::Sum),
            "ReduceProd" => self.reduce(Reduction::Product),
            "ReduceMax" => self.reduce(Reduction::Max),
            "ReduceMin" => self.reduce(Reduction::Min),
            "ReduceMean" => self.reduce(Reduction::Mean),
            "Transpose" => self.transpose(),
            "MatMul" => self.matmul(),
            "Gemm" => self.gemm(),
            "Conv" | "ConvTranspose" => self.conv(model),
            operator => panic!("{operator} has no adapter"),
        }
    }

    fn input(&self, position: usize) -> Result<DeviceTensor<f32, IxDyn>> {
        self.engine.upload(&ArrayD::try_from(self.inputs[position].clone())?)
    }

    fn is_set(&self, flag: &str) -> bool {
        self.node.int(flag) == Some(1)
    }

    fn map(&self, expression: &str) -> Result<Values> {
        let (a, b) = (self.input(0)?, self.input(self.inputs.len() - 1)?);
        download(self.engine.map(&expression.parse()?, &[("a", &a), ("b", &b)])?)
    }

    fn reduce(&self, reduction: Reduction) -> Result<Values> {
        let listed = self.inputs.get(1).map(|&axes| ArrayD::<i64>::try_from(axes.clone())).transpose()?;
        let listed = Vec::from_iter(listed.into_iter().flatten().map(|axis| axis as isize));
        let axes = if listed.is_empty() && !self.is_set("noop_with_empty_axes") { Axes::ALL } else { listed.into() };
        let axes = axes.keep_dims(self.node.int("keepdims") != Some(0));
        match self.inputs[0] {
            Values::Bool(truths) => download(self.engine.reduce(reduction, truths, axes)?),
            _ => download(self.engine.reduce(reduction, &self.input(0)?, axes)?),
        }
    }

    fn transpose(&self) -> Result<Values> {
        let order = Vec::from_iter(self.node.ints("perm").unwrap().map(|axis| axis as usize));
        download(self.engine.copy(&self.input(0)?.permuted_axes(&order)?)?)
    }

    /// The inputs have the same outer axes, which become one.
    fn matmul(&self) -> Result<Values> {
        let batch = |position: usize| {
            let (items, &[rows, columns]) = self.inputs[position].shape().split_last_chunk().unwrap();
            self.input(position)?.reshape::<Ix3>([items.iter().product(), rows, columns])
        };
        let c = self.engine.gemm_resident(&batch(0)?, &batch(1)?)?;
        download(c.reshape([self.inputs[0].shape().split_last().unwrap().1, &c.shape()[2..]].concat())?)
    }

    /// ONNX's C is a bias, which may be broadcast.
    fn gemm(&self) -> Result<Values> {
        let matrix = |position, flag| {
            self.input(position)?.into_dimensionality::<Ix2>().map(|it| if self.is_set(flag) { it.t() } else { it })
        };
        let (a, b) = (matrix(0, "transA")?, matrix(1, "transB")?);
        let [alpha, beta] = ["alpha", "beta"].map(|name| self.node.float(name).unwrap_or(1.0));
        let mut options = GemmOptions::new();
        if self.inputs.len() > 2 {
            options = options.bias(&self.input(2)?).expression(format!("x + {beta} * bias").parse()?);
        }
        let mut c = Array2::zeros((a.dim().0, b.dim().1));
        self.engine.gemm_with(alpha, &a, &b, 0.0, &mut c, &options).map(|()| c.into())
    }

    /// The settings are those that `--workload` finds, so that they are checked too.
    fn conv(&self, model: &Path) -> Result<Values> {
        let problems = workload::read(model, &Options::default(), |item| Ok(vec![item]))?.problems;
        let [(Item::Convolution { layer, .. }, 1)] = problems[..] else { panic!("{model:?} poses {problems:?}") };
        let (windows, rank) = (layer.geometry.windows, self.inputs[0].shape().len());
        // A convolution in one dimension has images of one row.
        let [x, w] = [0, 1].map(|position| {
            let (outer, sides) = self.inputs[position].shape().split_at(2);
            self.input(position)?.reshape([outer, &[1][..usize::from(rank == 3)], sides].concat())
        });
        let y = match windows.padding().try_into() {
            Ok(padding) => {
                let options = self.settings(layer, ConvOptions::new().padding(padding))?;
                self.engine.conv2d(&x?, &w?, &options)?.into_dyn()
            }
            Err(padding) => {
                let options = self.settings(layer, ConvOptions::new_3d().padding(padding.try_into().unwrap()))?;
                self.engine.conv3d(&x?, &w?, &options)?.into_dyn()
            }
        };
        Ok(if rank == 3 { y.remove_axis(Axis(2)) } else { y }.into())
    }

    fn settings<const AXES: usize>(&self, layer: Layer, padded: ConvOptions<AXES>) -> Result<ConvOptions<AXES>> {
        let windows: [_; AXES] = layer.geometry.windows[..].try_into().unwrap();
        let mut options = padded.stride(windows.map(|it| it.stride)).dilation(windows.map(|it| it.dilation));
        if layer.is_transposed {
            let spare = windows.map(|it| it.padding[0] + it.input + it.padding[1] - it.receptive_field(it.output()));
            options = options.transposed(spare);
        }
        let options = options.groups(layer.geometry.groups);
        Ok(if self.inputs.len() > 2 { options.bias(&self.input(2)?) } else { options })
    }
}

fn download<T: Value>(tensor: DeviceTensor<T, IxDyn>) -> Result<Values>
where
    Values: From<ArrayD<T>>,
{
    tensor.to_array().map(Values::from)
}
