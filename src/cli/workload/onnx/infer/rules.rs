//! Which rule gives the outputs of each operator.

use super::attention::{self, Attention};
use super::context::{Domain, Step};
use super::matmul::{self, Product};
use super::recurrent::Recurrent;
use super::tensor::{Fact, Size};
use super::{contrib, elementwise, generate, index, layout, reduce, signal, spatial};
use crate::onnx::element::ElementType;

/// Operators whose first output has the type and shape of their first input, and whose values shapes never need.
const ALIKE: &str = "Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Celu Cos Cosh CumProd CumSum Elu Erf \
    Exp Expm1 GeGLU Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN LeakyRelu Log Log1p \
    LogCumSumExp LogSoftmax LpNormalization MeanVarianceNormalization Mish PRelu RMSNormalization ReverseSequence \
    RotaryEmbedding Scatter ScatterElements ScatterND Selu Shrink Sigmoid SimplifiedLayerNormalization Sin Sinh Softmax \
    Softplus Softsign SwiGLU Swish Tan Tanh TensorScatter ThresholdedRelu Trilu";

pub const UNKNOWN: &str = "there is no rule for this operator";

/// A node's leading outputs. Those that only training uses may be left out.
pub fn outputs(step: &Step) -> Result<Vec<Fact>, String> {
    match step.operator().0 {
        Domain::Onnx => standard(step),
        Domain::Runtime => contrib::outputs(step),
        Domain::Blocked => Ok(vec![contrib::blocked_output(step)?]),
        Domain::Other => Err(UNKNOWN.to_owned()),
    }
}

pub fn standard(step: &Step) -> Result<Vec<Fact>, String> {
    match step.node.operator() {
        "Split" => index::split(step),
        "TopK" => reduce::top_k(step),
        "MaxPool" => spatial::pool(step).map(with_indices),
        "Dropout" => Ok(vec![alike(step)?, retyped(step, ElementType::BOOL)?]),
        "LayerNormalization" => with_statistics(step),
        "DynamicQuantizeLinear" => {
            let scalar = |element| Fact::new(element, Vec::new());
            Ok(vec![retyped(step, ElementType::U8)?, scalar(ElementType::F32)?, scalar(ElementType::U8)?])
        }
        "Attention" => Attention::of(step)?.outputs(),
        "LinearAttention" => attention::linear(step),
        "LSTM" | "GRU" | "RNN" => Recurrent::of(step)?.outputs(),
        "CausalConvWithState" => {
            let ([batch, channels, _], [_, _, taps]) = (step.shape(0)?, step.shape(1)?);
            Ok(vec![alike(step)?, step.input(0)?.shaped(vec![batch, channels, (taps - 1) * step.int("dilation", 1)])?])
        }
        operator if is_among(ALIKE, operator) => Ok(vec![alike(step)?]),
        _ => Ok(vec![output(step)?]),
    }
}

pub fn is_among(list: &str, operator: &str) -> bool {
    list.split(' ').any(|name| name == operator)
}

fn output(step: &Step) -> Result<Fact, String> {
    let element_of = |position| step.element(position);
    match step.node.operator() {
        "Constant" => generate::constant(step),
        "ConstantOfShape" => generate::constant_of_shape(step),
        "Range" => generate::range(step),
        "Shape" => generate::shape(step),
        "Size" => Ok(Fact::scalar(ElementType::I64, step.input(0)?.count() as f64)),
        "RandomNormalLike" | "RandomUniformLike" | "Bernoulli" | "EyeLike" => {
            retyped(step, step.stated_type("dtype").unwrap_or(element_of(0)?))
        }
        "RandomNormal" | "RandomUniform" => stated(step, "dtype"),
        "DequantizePacked" => stated(step, "output_dtype"),
        "Multinomial" => {
            let element = step.stated_type("dtype").unwrap_or(ElementType::I32);
            Fact::new(element, vec![step.shape::<2>(0)?[0], step.int("sample_size", 1)])
        }
        "OneHot" => index::one_hot(step),

        "Identity" => step.input(0).cloned(),
        "Cast" => elementwise::cast(step, ElementType(step.node.int("to").unwrap_or(0))),
        "BitCast" => retyped(step, ElementType(step.node.int("to").unwrap_or(0))),
        "CastLike" => elementwise::cast(step, element_of(1)?),
        "Clip" => elementwise::clip(step),
        "Where" => elementwise::select(step),
        "IsInf" | "IsNaN" | "RegexFullMatch" => retyped(step, ElementType::BOOL),
        "QuantizeLinear" => {
            retyped(step, element_of(2).ok().or(step.stated_type("output_dtype")).unwrap_or(ElementType::U8))
        }
        "DequantizeLinear" => retyped(step, step.stated_type("output_dtype").map_or_else(|| element_of(1), Ok)?),
        "Unpack" => {
            let (mut shape, axis) = (step.input(0)?.shape.clone(), step.axis(-1)?);
            shape[axis] = Size::from(step.scalar(1)? as i64);
            Fact::new(ElementType::U8, shape)
        }

        "Reshape" => layout::reshape(step),
        "Flatten" => layout::flatten(step),
        "Squeeze" => layout::squeeze(step),
        "Unsqueeze" => layout::unsqueeze(step),
        "Transpose" => layout::transpose(step),
        "Expand" => layout::expand(step),
        "Tile" => layout::tile(step),
        "DepthToSpace" => layout::move_blocks(step, true),
        "SpaceToDepth" => layout::move_blocks(step, false),

        "Concat" => index::concat(step),
        "Gather" => index::gather(step),
        "GatherElements" => step.input(0)?.shaped(step.input(1)?.shape.clone()),
        "GatherND" => index::gather_nd(step),
        "Slice" => index::slice(step),
        "Pad" => index::pad(step),

        "ArgMax" | "ArgMin" => reduce::arg(step),
        operator if operator.starts_with("Reduce") => reduce::reduce(step),
        "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => reduce::global_pool(step),

        "AveragePool" | "LpPool" => spatial::pool(step),
        "Conv" | "DeformConv" => spatial::Convolution::of(step)?.output(element_of(1)?),
        "QLinearConv" => spatial::Convolution::of(step)?.output(element_of(7)?),
        "ConvInteger" => spatial::Convolution::of(step)?.output(ElementType::I32),
        "ConvTranspose" => spatial::conv_transpose(step),
        "Resize" | "Upsample" => spatial::resize(step),

        "Gemm" | "MatMul" => Product::of(step)?.output(None),
        "MatMulInteger" => Product::of(step)?.output(Some(ElementType::I32)),
        "QLinearMatMul" => Product::of(step)?.output(Some(element_of(7)?)),
        "GroupedMatMul" => matmul::grouped(step),
        "Det" => step.input(0).and_then(|x| x.shaped(x.shape[..x.rank().saturating_sub(2)].to_vec())),
        "Einsum" => matmul::einsum(step),

        _ => elementwise::apply(step).or_else(|| signal::apply(step)).unwrap_or_else(|| Err(UNKNOWN.to_owned())),
    }
}

/// A tensor whose shape and type are attributes.
fn stated(step: &Step, type_attribute: &str) -> Result<Fact, String> {
    Fact::new(step.stated_type(type_attribute).unwrap_or(ElementType::F32), step.ints("shape")?.unwrap_or_default())
}

pub fn alike(step: &Step) -> Result<Fact, String> {
    retyped(step, step.element(0)?)
}

/// A normalised tensor, its mean and its inverse deviation.
pub fn with_statistics(step: &Step) -> Result<Vec<Fact>, String> {
    let (mut shape, axis) = (step.input(0)?.shape.clone(), step.axis(-1)?);
    shape[axis..].fill(1);
    let statistic = Fact::new(ElementType::F32, shape)?;
    Ok(vec![alike(step)?, statistic.clone(), statistic])
}

fn retyped(step: &Step, element: ElementType) -> Result<Fact, String> {
    Fact::new(element, step.input(0)?.shape.clone())
}

pub fn with_indices(values: Fact) -> Vec<Fact> {
    vec![values.clone(), Fact { element: ElementType::I64, ..values }]
}
