//! The problem that a node poses.

use super::attention::Attention;
use super::context::{Domain, Step};
use super::matmul::Product;
use super::recurrent::Recurrent;
use super::spatial::{Convolution, Window};
use super::tensor::Size;
use crate::onnx::element::ElementType;
use crate::ops::conv::Geometry;
use crate::ops::gemm::MAX_SIZE;
use crate::types::Dtype;

/// Each size is from 1 to `MAX_SIZE`.
#[derive(Debug, PartialEq)]
pub enum Problem {
    Product { sizes: [usize; 3], transposes: [bool; 2], batch: usize },
    Convolution(Geometry),
}

/// A problem, its type and its number of calls, or why it cannot be tuned.
pub type Posed = Result<(Problem, Dtype, u64), String>;

/// What an operator that multiplies much is made of.
enum Work {
    Gemm,
    Convolution,
    Attention,
    Recurrent,
    /// The user should hear that it is left out.
    Untuned,
}

fn work(step: &Step) -> Option<Work> {
    use Domain::{Blocked, Onnx, Runtime};
    Some(match step.operator() {
        (Onnx, "Gemm" | "MatMul" | "MatMulInteger" | "QLinearMatMul")
        | (Runtime, "FusedGemm" | "FusedMatMul" | "FusedMatMulActivation" | "TransposeMatMul" | "GemmFastGelu")
        | (Runtime, "DynamicQuantizeMatMul" | "MatMulIntegerToFloat" | "MatMulInteger16" | "QGemm" | "GemmFloat8") => {
            Work::Gemm
        }
        (Onnx | Blocked, "Conv") | (Onnx, "ConvInteger") | (Runtime, "FusedConv") => Work::Convolution,
        (Onnx | Runtime, "Attention") | (Runtime, "QAttention" | "MultiHeadAttention" | "GroupQueryAttention") => {
            Work::Attention
        }
        (Onnx, "LSTM" | "GRU" | "RNN") => Work::Recurrent,
        (Onnx | Runtime, "QLinearConv" | "CausalConvWithState" | "LinearAttention")
        | (Onnx, "ConvTranspose" | "DeformConv" | "Einsum" | "GroupedMatMul")
        | (Runtime, "MatMulNBits" | "MatMulNBitsMlp" | "MatMulNBitsQkv" | "MatMulBnb4" | "MoE" | "QMoE")
        | (Runtime, "NhwcConv" | "NhwcFusedConv" | "DynamicQuantizeLSTM") => Work::Untuned,
        _ => return None,
    })
}

pub fn is_posed_by(step: &Step) -> bool {
    work(step).is_some()
}

/// A fused operator poses the problems of the plain nodes that it stands for.
pub fn of_node(step: &Step) -> Vec<Posed> {
    let gemm = |it: Product, calls: Size| Ok((product(&it)?, dtype(it.elements)?, calls.max(1) as u64));
    let posed = || match work(step) {
        None => Ok(Vec::new()),
        Some(Work::Gemm) => Ok(vec![gemm(Product::of(step)?, 1)]),
        Some(Work::Convolution) => {
            let (found, elements) = (convolution(Convolution::of(step)?)?, [step.element(0)?, step.element(1)?]);
            Ok(vec![Ok((found, dtype(elements)?, 1))])
        }
        Some(Work::Attention) => Ok(Attention::of(step)?.products().into_iter().map(|it| gemm(it, 1)).collect()),
        Some(Work::Recurrent) => Ok(Recurrent::of(step)?.products().map(|(it, calls)| gemm(it, calls)).into()),
        Some(Work::Untuned) => Err(format!("{} is not tuned", step.node.operator())),
    };
    posed().unwrap_or_else(|cause| vec![Err(cause)])
}

fn dtype(elements: [ElementType; 2]) -> Result<Dtype, String> {
    match elements {
        [ElementType::UNDEFINED, known] | [known, ElementType::UNDEFINED] if known != ElementType::UNDEFINED => {
            dtype([known; 2])
        }
        [a, b] if a != b => Err(format!("no kernel multiplies {a} by {b}")),
        [ElementType::F16, _] => Ok(Dtype::F16),
        [ElementType::BF16, _] => Ok(Dtype::Bf16),
        [ElementType::F32, _] => Ok(Dtype::F32),
        [ElementType::F64, _] => Ok(Dtype::F64),
        [ElementType::UNDEFINED, _] => Err("the type of its inputs is not known".to_owned()),
        [other, _] => Err(format!("no kernel multiplies {other}")),
    }
}

fn product(&Product { sizes: [m, n, k], transposes, batch, .. }: &Product) -> Result<Problem, String> {
    Ok(Problem::Product { sizes: [size(m)?, size(n)?, size(k)?], transposes, batch: size(batch)? })
}

fn convolution(Convolution { batch, channels, filters, groups, windows, .. }: Convolution) -> Result<Problem, String> {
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
