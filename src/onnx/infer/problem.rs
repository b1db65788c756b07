//! The problem that a node poses.

use super::fact::Size;
use super::product::Product;
use super::step::Step;
use super::window::{Convolution, Window};
use crate::dtype::Dtype;
use crate::onnx::element::ElementType;
use crate::onnx::model::Node;
use crate::ops::conv::Geometry;
use crate::ops::gemm::MAX_SIZE;

/// Operators that multiply much, but pose no problem that can be tuned. The user should hear that they are left out.
const UNTUNED: [&str; 4] = ["ConvInteger", "ConvTranspose", "Einsum", "MatMulInteger"];

/// Each size is from 1 to `MAX_SIZE`.
#[derive(Debug, PartialEq)]
pub enum Problem {
    Product { sizes: [usize; 3], transposes: [bool; 2], batch: usize },
    Convolution(Geometry),
}

pub fn is_posed_by(node: Node) -> bool {
    let operator = node.operator();
    node.domain().is_none() && (matches!(operator, "Conv" | "Gemm" | "MatMul") || UNTUNED.contains(&operator))
}

pub fn pose(step: &Step) -> Result<(Problem, Dtype), String> {
    let problem = match step.node.operator() {
        "Conv" => convolution(Convolution::of(step)?)?,
        "Gemm" => product(Product::gemm(step)?)?,
        "MatMul" => product(Product::matmul(step)?)?,
        operator => return Err(format!("{operator} is not tuned")),
    };
    let dtype = match (step.input(0)?.element, step.input(1)?.element) {
        (a, b) if a != b => return Err(format!("the inputs are of unlike types, {a} and {b}")),
        (ElementType::F16, _) => Dtype::F16,
        (ElementType::BF16, _) => Dtype::Bf16,
        (ElementType::F32, _) => Dtype::F32,
        (ElementType::F64, _) => Dtype::F64,
        (other, _) => return Err(format!("no kernel multiplies {other}")),
    };
    Ok((problem, dtype))
}

fn product(Product { sizes: [m, n, k], transposes, batch, .. }: Product) -> Result<Problem, String> {
    Ok(Problem::Product { sizes: [size(m)?, size(n)?, size(k)?], transposes, batch: size(batch)? })
}

fn convolution(Convolution { batch, channels, filters, groups, windows }: Convolution) -> Result<Problem, String> {
    let [y, x] = match windows[..] {
        [x] => [Window::FLAT, x],
        [y, x] => [y, x],
        _ => return Err(format!("a convolution in {} dimensions is not tuned", windows.len())),
    };
    Ok(Problem::Convolution(Geometry {
        batch: size(batch)?,
        channels: size(channels)?,
        input: [size(y.input)?, size(x.input)?],
        filters: size(filters)?,
        filter: [size(y.filter)?, size(x.filter)?],
        stride: [size(y.stride)?, size(x.stride)?],
        padding: [y.padding[0], x.padding[0], y.padding[1], x.padding[1]].map(|padding| padding as usize),
        dilation: [size(y.dilation)?, size(x.dilation)?],
        groups: size(groups)?,
    }))
}

fn size(size: Size) -> Result<usize, String> {
    let fitting = usize::try_from(size).ok().filter(|size| (1..=MAX_SIZE).contains(size));
    fitting.ok_or_else(|| format!("a size is {size}, but must be from 1 to {MAX_SIZE}"))
}
