//! The rules for ONNX Runtime's contrib operators: the fused and quantized ones that it saves in an optimised model.

use super::attention::Attention;
use super::context::NodeContext;
use super::matmul::{MatMul, projected};
use super::recurrent::Recurrent;
use super::rules::{self, NO_RULE, is_among, same_as_input, with_statistics};
use super::tensor::{Size, TensorInfo, broadcast, product};
use super::{index, layout, reduce, spatial};
use crate::onnx::element::ElementType;

/// Operators whose first output has the type and shape of their first input.
const SAME_AS_INPUT: &str = "BiasAdd BiasDropout BiasGelu BiasSoftmax FastGelu GatedRMSNorm Gelu GroupNorm MoE \
    MRotaryEmbedding QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QMoE QuickGelu RotaryEmbedding ScaledSiLU Trilu";

/// Operators that share the rule of the standard operator of the same name.
const STANDARD: &str = "CausalConvWithState DequantizeLinear GatherND GridSample QLinearConv QuantizeLinear Range";

pub fn outputs(ctx: &NodeContext) -> Result<Vec<TensorInfo>, String> {
    Ok(match ctx.node.operator() {
        operator if is_among(STANDARD, operator) => rules::standard(ctx)?,
        "Attention" | "QAttention" | "MultiHeadAttention" | "GroupQueryAttention" => Attention::of(ctx)?.outputs()?,
        "DynamicQuantizeLSTM" => Recurrent::of(ctx)?.outputs()?,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => {
            [with_statistics(ctx)?, vec![same_as_input(ctx)?]].concat()
        }
        "SkipGroupNorm" => vec![same_as_input(ctx)?; 2],
        operator @ ("EmbedLayerNormalization" | "QEmbedLayerNormalization") => {
            let ([batch, length], [_, hidden]) = (ctx.shape(0)?, ctx.shape(2)?);
            let element = ctx.element(if operator.starts_with('Q') { 8 } else { 2 })?;
            let embedded = TensorInfo::new(element, vec![batch, length, hidden])?;
            vec![embedded.clone(), TensorInfo::new(ElementType::I32, vec![batch])?, embedded]
        }
        "MatMulNBitsMlp" => vec![projected(ctx, ctx.count("N")?)?, same_as_input(ctx)?],
        "MatMulNBitsQkv" => {
            let (queries, keys) = (projected(ctx, ctx.count("Nq")?)?, projected(ctx, ctx.count("Nkv")?)?);
            vec![queries, keys.clone(), keys, same_as_input(ctx)?]
        }
        _ => vec![output(ctx)?],
    })
}

fn output(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let gemm = |element| MatMul::of(ctx)?.output(element);
    match ctx.node.operator() {
        operator if is_among(SAME_AS_INPUT, operator) => same_as_input(ctx),
        "FusedGemm" | "FusedMatMul" | "FusedMatMulActivation" | "TransposeMatMul" | "GemmFastGelu" => gemm(None),
        "DynamicQuantizeMatMul" => gemm(None),
        "MatMulIntegerToFloat" => gemm(Some(ctx.element(2)?)),
        "MatMulInteger16" => gemm(Some(ElementType::I32)),
        "QGemm" => gemm(Some(ctx.element(8).unwrap_or(ElementType::F32))),
        "GemmFloat8" => gemm(ctx.type_attribute("dtype").or(Some(ElementType::F32))),
        "MatMulNBits" | "MatMulBnb4" => projected(ctx, ctx.count("N")?),
        "SwiGLU" if ctx.is_given(1) => same_as_input(ctx),
        "SwiGLU" | "BiasSplitGelu" => projected(ctx, ctx.input(0)?.shape.last().unwrap_or(&0) / 2),

        "FusedConv" | "NhwcConv" | "NhwcFusedConv" => spatial::Convolution::of(ctx)?.output(ctx.element(0)?),
        "NhwcMaxPool" | "QLinearAveragePool" => spatial::pool(ctx),
        "QLinearGlobalAveragePool" => reduce::global_pool(ctx),

        "QLinearAdd" | "QLinearMul" => ctx.input(0)?.shaped(broadcast(&ctx.input(0)?.shape, &ctx.input(3)?.shape)?),
        // Each input is followed by its scale and its zero point, and those of the output come first.
        "QLinearConcat" => {
            let concat = NodeContext::new(ctx.node, ctx.opset, ctx.inputs.iter().skip(2).step_by(3).copied().collect());
            concat.apply(index::concat).map_err(|cause| cause.text().to_owned())?
        }
        "ExpandDims" => layout::unsqueeze(ctx),
        "GatherBlockQuantized" => gather_blocks(ctx),
        _ => Err(NO_RULE.to_owned()),
    }
}

/// Rows of a quantized table, whose elements may be packed into bytes.
fn gather_blocks(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (table, indices) = (ctx.input(0)?, ctx.input(1)?);
    let (mut shape, axis) = (table.shape.clone(), super::tensor::axis(ctx.int("gather_axis", 0), table.rank())?);
    if table.element == ElementType::U8 {
        shape[table.rank() - 1] *= 8 / ctx.int("bits", 4).clamp(1, 8);
    }
    shape.splice(axis..=axis, indices.shape.iter().copied());
    TensorInfo::new(ctx.element(2)?, shape)
}

/// The rules for the domain `com.microsoft.nchwc`. The layout is blocked by channel, but shapes are given as NCHW.
pub fn nchwc_output(ctx: &NodeContext) -> Result<TensorInfo, String> {
    match ctx.node.operator() {
        "Conv" => spatial::Convolution::of(ctx)?.output(ctx.element(0)?),
        "MaxPool" | "AveragePool" => spatial::pool(ctx),
        "GlobalMaxPool" | "GlobalAveragePool" => reduce::global_pool(ctx),
        "ReorderInput" => {
            let ([n, a, b, c], input) = (ctx.shape(0)?, ctx.input(0)?);
            input.shaped(if ctx.flag("channels_last") { vec![n, c, a, b] } else { vec![n, a, b, c] })
        }
        "ReorderOutput" => {
            let ([n, _, h, w], c) = (ctx.shape(0)?, ctx.count("channels")?);
            ctx.input(0)?.shaped(if ctx.flag("channels_last") { vec![n, h, w, c] } else { vec![n, c, h, w] })
        }
        "Upsample" => {
            let (input, scales): (_, Vec<Size>) = (ctx.input(0)?, ctx.ints("scales")?.unwrap_or_default());
            input.shaped(input.shape.iter().zip(scales).map(|(&size, scale)| product(&[size, scale])).collect())
        }
        _ => Err(NO_RULE.to_owned()),
    }
}
