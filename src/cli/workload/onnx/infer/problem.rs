//! The GEMMs or the convolution that a node computes.

use super::attention::Attention;
use super::context::{Domain, NodeContext};
use super::matmul::MatMul;
use super::recurrent::Recurrent;
use super::spatial::{Convolution, Window};
use super::tensor::Size;
use crate::cli::workload::{GemmArgs, Item};
use crate::onnx::element::ElementType;
use crate::ops::conv::{self, Geometry, Layer, Windows};
use crate::ops::gemm::MAX_SIZE;
use crate::types::Dtype;

/// A problem and its number of calls, or why it cannot be tuned.
pub type Found = Result<(Item, u64), String>;

/// The kinds of compute-heavy operator.
pub enum Kind {
    Gemm,
    Convolution,
    Attention,
    Recurrent,
    /// It is skipped, with a note.
    Untuned,
}

pub fn kind(ctx: &NodeContext) -> Option<Kind> {
    use Domain::{Contrib, Nchwc, Onnx};
    Some(match ctx.operator() {
        (Onnx, "Gemm" | "MatMul" | "MatMulInteger" | "QLinearMatMul")
        | (Contrib, "FusedGemm" | "FusedMatMul" | "FusedMatMulActivation" | "TransposeMatMul" | "GemmFastGelu")
        | (Contrib, "DynamicQuantizeMatMul" | "MatMulIntegerToFloat" | "MatMulInteger16" | "QGemm" | "GemmFloat8") => {
            Kind::Gemm
        }
        (Onnx | Nchwc, "Conv")
        | (Onnx, "ConvInteger" | "ConvTranspose")
        | (Contrib, "FusedConv" | "NhwcConv" | "NhwcFusedConv") => Kind::Convolution,
        (Onnx | Contrib, "Attention") | (Contrib, "QAttention" | "MultiHeadAttention" | "GroupQueryAttention") => {
            Kind::Attention
        }
        (Onnx, "LSTM" | "GRU" | "RNN") => Kind::Recurrent,
        (Onnx | Contrib, "QLinearConv" | "CausalConvWithState" | "LinearAttention")
        | (Onnx, "DeformConv" | "Einsum" | "GroupedMatMul")
        | (Contrib, "MatMulNBits" | "MatMulNBitsMlp" | "MatMulNBitsQkv" | "MatMulBnb4" | "MoE" | "QMoE")
        | (Contrib, "DynamicQuantizeLSTM") => Kind::Untuned,
        _ => return None,
    })
}

/// A fused operator gives the problems of the plain nodes that it stands for. `model_dtype` replaces the node's type,
/// which must still be one that is supported. An 8-bit GEMM keeps its own.
pub fn of_node(ctx: &NodeContext, model_dtype: Option<Dtype>) -> Vec<Found> {
    let dtype = |elements| dtype(elements).map(|own| Some(model_dtype.unwrap_or(own)));
    let gemm = |MatMul { sizes: [m, n, k], transposes, batch, elements, .. }, calls: Size| {
        let (sizes, batch) = ([size(m)?, size(n)?, size(k)?], size(batch)?);
        let args = GemmArgs { sizes, transposes, batch, ..GemmArgs::default() };
        let args = match byte_types(ctx, elements) {
            Some([a, b, c]) => GemmArgs { dtype: Some(a), b_dtype: Some(b), output: Some(c), ..args },
            None => GemmArgs { dtype: dtype(elements)?, ..args },
        };
        Ok((Item::Gemm(args), calls.max(1) as u64))
    };
    let found = || match kind(ctx) {
        None => Ok(Vec::new()),
        Some(Kind::Gemm) => Ok(vec![gemm(MatMul::of(ctx)?, 1)]),
        Some(Kind::Convolution) => {
            let (layer, elements) = (layer(Convolution::of(ctx)?)?, [ctx.element(0)?, ctx.element(1)?]);
            Ok(vec![Ok((Item::Convolution { layer, dtype: dtype(elements)?, precision: None }, 1))])
        }
        Some(Kind::Attention) => Ok(Attention::of(ctx)?.gemms().into_iter().map(|it| gemm(it, 1)).collect()),
        Some(Kind::Recurrent) => Ok(Recurrent::of(ctx)?.gemms().map(|(it, calls)| gemm(it, calls)).into()),
        Some(Kind::Untuned) => Err(format!("{} is not tuned", ctx.node.operator())),
    };
    found().unwrap_or_else(|cause| vec![Err(cause)])
}

/// The types of A, B and C, if the inputs have 8 bits. An unsigned byte is an `i8` with a zero point. A result that the
/// node quantizes again is `f32` when it leaves the GEMM.
fn byte_types(ctx: &NodeContext, [a, b]: [ElementType; 2]) -> Option<[Dtype; 3]> {
    let dtype = |element| match element {
        ElementType::I8 | ElementType::U8 => Some(Dtype::I8),
        ElementType::E4M3 => Some(Dtype::E4m3),
        ElementType::E5M2 => Some(Dtype::E5m2),
        _ => None,
    };
    let c = match (ctx.node.operator(), ctx.type_attribute("dtype")) {
        ("MatMulInteger", _) => Dtype::I32,
        (_, Some(ElementType::F16)) => Dtype::F16,
        (_, Some(ElementType::BF16)) => Dtype::Bf16,
        _ => Dtype::F32,
    };
    Some([dtype(if ctx.node.operator() == "DynamicQuantizeMatMul" { b } else { a })?, dtype(b)?, c])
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

fn layer(node: Convolution) -> Result<Layer, String> {
    let window = |&Window { input, filter, stride, dilation, padding }: &Window| {
        let (stride, dilation, padding) = (size(stride)?, size(dilation)?, padding.map(zeros));
        Ok(conv::Window { input: size(input)?, filter: size(filter)?, stride, dilation, padding })
    };
    let windows = node.windows.iter().map(window).collect::<Result<Vec<_>, String>>()?;
    let geometry = Geometry {
        batch: size(node.batch)?,
        channels: size(node.channels)?,
        filters: size(node.filters)?,
        groups: size(node.groups)?,
        windows: Windows::new(&windows).ok_or(format!("a convolution in {} dimensions is not tuned", windows.len()))?,
        channels_last: node.channels_last,
    };
    let Some(output_padding) = node.output_padding else { return Ok(geometry.into()) };
    let added_axis = (windows.len() == 1).then_some(0);
    Layer::transposed(geometry, &Vec::from_iter(added_axis.into_iter().chain(output_padding.into_iter().map(zeros))))
}

/// A padding, which is never negative. One that is too large stays so.
fn zeros(count: Size) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}

fn size(size: Size) -> Result<usize, String> {
    let fitting = usize::try_from(size).ok().filter(|size| (1..=MAX_SIZE).contains(size));
    fitting.ok_or_else(|| format!("a size is {size}, but must be from 1 to {MAX_SIZE}"))
}
