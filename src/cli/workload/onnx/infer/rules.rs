//! The shape inference rule of each operator.

use super::attention::{self, Attention};
use super::context::{Domain, NodeContext};
use super::matmul::{self, MatMul};
use super::recurrent::Recurrent;
use super::tensor::TensorInfo;
use super::{contrib, elementwise, generate, index, layout, reduce, signal, spatial};
use crate::onnx::element::ElementType;

/// Operators whose first output has the type and shape of their first input, and whose values never feed a shape.
const SAME_AS_INPUT: &str = "Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Celu Cos Cosh CumProd \
    CumSum Elu Erf Exp Expm1 GeGLU Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN \
    LeakyRelu Log Log1p LogCumSumExp LogSoftmax LpNormalization MeanVarianceNormalization Mish PRelu RMSNormalization \
    ReverseSequence RotaryEmbedding Scatter ScatterElements ScatterND Selu Shrink Sigmoid SimplifiedLayerNormalization \
    Sin Sinh Softmax Softplus Softsign SwiGLU Swish Tan Tanh TensorScatter ThresholdedRelu Trilu";

pub const NO_RULE: &str = "there is no rule for this operator";

/// Infers a node's first outputs. Later ones that only training uses may be left out.
pub fn outputs(ctx: &NodeContext) -> Result<Vec<TensorInfo>, String> {
    match ctx.operator().0 {
        Domain::Onnx => standard(ctx),
        Domain::Contrib => contrib::outputs(ctx),
        Domain::Nchwc => Ok(vec![contrib::nchwc_output(ctx)?]),
        Domain::Other => Err(NO_RULE.to_owned()),
    }
}

pub fn standard(ctx: &NodeContext) -> Result<Vec<TensorInfo>, String> {
    match ctx.node.operator() {
        "Split" => index::split(ctx),
        "TopK" => reduce::top_k(ctx),
        "MaxPool" => spatial::pool(ctx).map(with_indices),
        "Dropout" => Ok(vec![same_as_input(ctx)?, retyped(ctx, ElementType::BOOL)?]),
        "LayerNormalization" => with_statistics(ctx),
        "DynamicQuantizeLinear" => {
            let scalar = |element| TensorInfo::new(element, Vec::new());
            Ok(vec![retyped(ctx, ElementType::U8)?, scalar(ElementType::F32)?, scalar(ElementType::U8)?])
        }
        "Attention" => Attention::of(ctx)?.outputs(),
        "LinearAttention" => attention::linear(ctx),
        "LSTM" | "GRU" | "RNN" => Recurrent::of(ctx)?.outputs(),
        "CausalConvWithState" => {
            let ([batch, channels, _], [_, _, taps]) = (ctx.shape(0)?, ctx.shape(1)?);
            let state = ctx.input(0)?.shaped(vec![batch, channels, (taps - 1) * ctx.int("dilation", 1)])?;
            Ok(vec![same_as_input(ctx)?, state])
        }
        operator if is_among(SAME_AS_INPUT, operator) => Ok(vec![same_as_input(ctx)?]),
        _ => Ok(vec![output(ctx)?]),
    }
}

pub fn is_among(list: &str, operator: &str) -> bool {
    list.split(' ').any(|name| name == operator)
}

fn output(ctx: &NodeContext) -> Result<TensorInfo, String> {
    match ctx.node.operator() {
        "Constant" => generate::constant(ctx),
        "ConstantOfShape" => generate::constant_of_shape(ctx),
        "Range" => generate::range(ctx),
        "Shape" => generate::shape(ctx),
        "Size" => Ok(TensorInfo::scalar(ElementType::I64, ctx.input(0)?.count() as f64)),
        "RandomNormalLike" | "RandomUniformLike" | "Bernoulli" | "EyeLike" => {
            retyped(ctx, ctx.type_attribute("dtype").unwrap_or(ctx.element(0)?))
        }
        "RandomNormal" | "RandomUniform" => from_attributes(ctx, "dtype"),
        "DequantizePacked" => from_attributes(ctx, "output_dtype"),
        "Multinomial" => {
            let element = ctx.type_attribute("dtype").unwrap_or(ElementType::I32);
            TensorInfo::new(element, vec![ctx.shape::<2>(0)?[0], ctx.int("sample_size", 1)])
        }
        "OneHot" => index::one_hot(ctx),

        "Identity" => ctx.input(0).cloned(),
        "Cast" => elementwise::cast(ctx, ElementType(ctx.node.int("to").unwrap_or(0))),
        "BitCast" => retyped(ctx, ElementType(ctx.node.int("to").unwrap_or(0))),
        "CastLike" => elementwise::cast(ctx, ctx.element(1)?),
        "Clip" => elementwise::clip(ctx),
        "Where" => elementwise::select(ctx),
        "IsInf" | "IsNaN" | "RegexFullMatch" => retyped(ctx, ElementType::BOOL),
        "QuantizeLinear" => {
            retyped(ctx, ctx.element(2).ok().or(ctx.type_attribute("output_dtype")).unwrap_or(ElementType::U8))
        }
        "DequantizeLinear" => retyped(ctx, ctx.type_attribute("output_dtype").map_or_else(|| ctx.element(1), Ok)?),
        "Unpack" => {
            let (mut shape, axis) = (ctx.input(0)?.shape.clone(), ctx.axis(-1)?);
            shape[axis] = ctx.size(1)?;
            TensorInfo::new(ElementType::U8, shape)
        }

        "Reshape" => layout::reshape(ctx),
        "Flatten" => layout::flatten(ctx),
        "Squeeze" => layout::squeeze(ctx),
        "Unsqueeze" => layout::unsqueeze(ctx),
        "Transpose" => layout::transpose(ctx),
        "Expand" => layout::expand(ctx),
        "Tile" => layout::tile(ctx),
        "DepthToSpace" => layout::depth_to_space(ctx, true),
        "SpaceToDepth" => layout::depth_to_space(ctx, false),

        "Concat" => index::concat(ctx),
        "Gather" => index::gather(ctx),
        "GatherElements" => ctx.input(0)?.shaped(ctx.input(1)?.shape.clone()),
        "GatherND" => index::gather_nd(ctx),
        "Slice" => index::slice(ctx),
        "Pad" => index::pad(ctx),

        "ArgMax" | "ArgMin" => reduce::arg(ctx),
        operator if operator.starts_with("Reduce") => reduce::reduce(ctx),
        "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => reduce::global_pool(ctx),

        "AveragePool" | "LpPool" => spatial::pool(ctx),
        "Conv" | "ConvTranspose" | "DeformConv" => spatial::Convolution::of(ctx)?.output(ctx.element(1)?),
        "QLinearConv" => spatial::Convolution::of(ctx)?.output(ctx.element(7)?),
        "ConvInteger" => spatial::Convolution::of(ctx)?.output(ElementType::I32),
        "Resize" | "Upsample" => spatial::resize(ctx),

        "Gemm" | "MatMul" => MatMul::of(ctx)?.output(None),
        "MatMulInteger" => MatMul::of(ctx)?.output(Some(ElementType::I32)),
        "QLinearMatMul" => MatMul::of(ctx)?.output(Some(ctx.element(7)?)),
        "GroupedMatMul" => matmul::grouped(ctx),
        "Det" => ctx.input(0).and_then(|x| x.shaped(x.shape[..x.rank().saturating_sub(2)].to_vec())),
        "Einsum" => matmul::einsum(ctx),

        _ => elementwise::apply(ctx).or_else(|| signal::apply(ctx)).unwrap_or_else(|| Err(NO_RULE.to_owned())),
    }
}

/// A tensor whose shape and type are attributes.
fn from_attributes(ctx: &NodeContext, name: &str) -> Result<TensorInfo, String> {
    TensorInfo::new(ctx.type_attribute(name).unwrap_or(ElementType::F32), ctx.ints("shape")?.unwrap_or_default())
}

pub fn same_as_input(ctx: &NodeContext) -> Result<TensorInfo, String> {
    retyped(ctx, ctx.element(0)?)
}

/// The outputs of a layer normalisation: Y, Mean and InvStdDev.
pub fn with_statistics(ctx: &NodeContext) -> Result<Vec<TensorInfo>, String> {
    let (mut shape, axis) = (ctx.input(0)?.shape.clone(), ctx.axis(-1)?);
    shape[axis..].fill(1);
    let statistic = TensorInfo::new(ElementType::F32, shape)?;
    Ok(vec![same_as_input(ctx)?, statistic.clone(), statistic])
}

fn retyped(ctx: &NodeContext, element: ElementType) -> Result<TensorInfo, String> {
    TensorInfo::new(element, ctx.input(0)?.shape.clone())
}

pub fn with_indices(values: TensorInfo) -> Vec<TensorInfo> {
    vec![values.clone(), TensorInfo { element: ElementType::I64, ..values }]
}
