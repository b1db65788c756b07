//! The outputs of the fused and quantized operators that ONNX Runtime saves in an optimised model.

use super::attention::Attention;
use super::context::Step;
use super::matmul::{Product, projected};
use super::recurrent::Recurrent;
use super::rules::{self, UNKNOWN, alike, is_among, with_statistics};
use super::tensor::{Fact, Size, broadcast, product};
use super::{index, layout, reduce, spatial};
use crate::onnx::element::ElementType;

/// Operators whose first output has the type and shape of their first input.
const ALIKE: &str = "BiasAdd BiasDropout BiasGelu BiasSoftmax FastGelu GatedRMSNorm Gelu GroupNorm MoE MRotaryEmbedding \
    QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QMoE QuickGelu RotaryEmbedding ScaledSiLU Trilu";

/// Those that have the rule of ONNX's operator of the same name.
const STANDARD: &str = "CausalConvWithState DequantizeLinear GatherND GridSample QLinearConv QuantizeLinear Range";

pub fn outputs(step: &Step) -> Result<Vec<Fact>, String> {
    Ok(match step.node.operator() {
        operator if is_among(STANDARD, operator) => rules::standard(step)?,
        "Attention" | "QAttention" | "MultiHeadAttention" | "GroupQueryAttention" => Attention::of(step)?.outputs()?,
        "DynamicQuantizeLSTM" => Recurrent::of(step)?.outputs()?,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => {
            [with_statistics(step)?, vec![alike(step)?]].concat()
        }
        "SkipGroupNorm" => vec![alike(step)?; 2],
        operator @ ("EmbedLayerNormalization" | "QEmbedLayerNormalization") => {
            let ([batch, length], [_, hidden]) = (step.shape(0)?, step.shape(2)?);
            let element = step.element(if operator.starts_with('Q') { 8 } else { 2 })?;
            let embedded = Fact::new(element, vec![batch, length, hidden])?;
            vec![embedded.clone(), Fact::new(ElementType::I32, vec![batch])?, embedded]
        }
        "MatMulNBitsMlp" => vec![projected(step, step.count("N")?)?, alike(step)?],
        "MatMulNBitsQkv" => {
            let (queries, shared) = (projected(step, step.count("Nq")?)?, projected(step, step.count("Nkv")?)?);
            vec![queries, shared.clone(), shared, alike(step)?]
        }
        _ => vec![output(step)?],
    })
}

fn output(step: &Step) -> Result<Fact, String> {
    let gemm = |element| Product::of(step)?.output(element);
    match step.node.operator() {
        operator if is_among(ALIKE, operator) => alike(step),
        "FusedGemm"
        | "FusedMatMul"
        | "FusedMatMulActivation"
        | "TransposeMatMul"
        | "GemmFastGelu"
        | "DynamicQuantizeMatMul" => gemm(None),
        "MatMulIntegerToFloat" => gemm(Some(step.element(2)?)),
        "MatMulInteger16" => gemm(Some(ElementType::I32)),
        "QGemm" => gemm(Some(step.element(8).unwrap_or(ElementType::F32))),
        "GemmFloat8" => gemm(step.stated_type("dtype").or(Some(ElementType::F32))),
        "MatMulNBits" | "MatMulBnb4" => projected(step, step.count("N")?),
        "SwiGLU" if step.is_given(1) => alike(step),
        "SwiGLU" | "BiasSplitGelu" => projected(step, step.input(0)?.shape.last().unwrap_or(&0) / 2),

        "FusedConv" | "NhwcConv" | "NhwcFusedConv" => spatial::Convolution::of(step)?.output(step.element(0)?),
        "NhwcMaxPool" | "QLinearAveragePool" => spatial::pool(step),
        "QLinearGlobalAveragePool" => reduce::global_pool(step),

        "QLinearAdd" | "QLinearMul" => step.input(0)?.shaped(broadcast(&step.input(0)?.shape, &step.input(3)?.shape)?),
        // Each part is followed by its scale and its zero point, and those of the output come first.
        "QLinearConcat" => {
            let parts = step.inputs.iter().skip(2).step_by(3).copied().collect();
            Step::new(step.node, step.opset, parts).apply(index::concat).map_err(|cause| cause.to_string())?
        }
        "ExpandDims" => layout::unsqueeze(step),
        "GatherBlockQuantized" => gather_blocks(step),
        _ => Err(UNKNOWN.to_owned()),
    }
}

/// Rows of a quantized table, whose elements may be packed into bytes.
fn gather_blocks(step: &Step) -> Result<Fact, String> {
    let (table, indices) = (step.input(0)?, step.input(1)?);
    let (mut shape, axis) = (table.shape.clone(), super::tensor::axis(step.int("gather_axis", 0), table.rank())?);
    if table.element == ElementType::U8 {
        shape[table.rank() - 1] *= 8 / step.int("bits", 4).clamp(1, 8);
    }
    shape.splice(axis..=axis, indices.shape.iter().copied());
    Fact::new(step.element(2)?, shape)
}

/// Those of the domain `com.microsoft.nchwc`. Channels are in blocks there, but shapes are still given as NCHW.
pub fn blocked_output(step: &Step) -> Result<Fact, String> {
    match step.node.operator() {
        "Conv" => spatial::Convolution::of(step)?.output(step.element(0)?),
        "MaxPool" | "AveragePool" => spatial::pool(step),
        "GlobalMaxPool" | "GlobalAveragePool" => reduce::global_pool(step),
        "ReorderInput" => {
            let ([n, a, b, c], input) = (step.shape(0)?, step.input(0)?);
            input.shaped(if step.flag("channels_last") { vec![n, c, a, b] } else { vec![n, a, b, c] })
        }
        "ReorderOutput" => {
            let ([n, _, h, w], c) = (step.shape(0)?, step.count("channels")?);
            step.input(0)?.shaped(if step.flag("channels_last") { vec![n, h, w, c] } else { vec![n, c, h, w] })
        }
        "Upsample" => {
            let (input, scales): (_, Vec<Size>) = (step.input(0)?, step.ints("scales")?.unwrap_or_default());
            input.shaped(input.shape.iter().zip(scales).map(|(&size, scale)| product(&[size, scale])).collect())
        }
        _ => Err(UNKNOWN.to_owned()),
    }
}
