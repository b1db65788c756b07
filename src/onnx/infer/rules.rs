//! Which rule gives the outputs of each operator.

use super::fact::Fact;
use super::step::Step;
use super::{elementwise, generate, index, layout, product, reduce, window};
use crate::onnx::element::ElementType;

/// Operators whose first output has the type and shape of their first input, and whose values shapes never need.
const ALIKE: &str = "Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Celu Cos Cosh CumSum Dropout Elu \
    Erf Exp Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN LayerNormalization \
    LeakyRelu Log LogSoftmax LpNormalization MeanVarianceNormalization Mish PRelu RMSNormalization ReverseSequence \
    RotaryEmbedding Scatter ScatterElements ScatterND Selu Shrink Sigmoid SimplifiedLayerNormalization Sin Sinh \
    Softmax Softplus Softsign Swish Tan Tanh ThresholdedRelu Trilu";

/// The same among ONNX Runtime's own.
const ALIKE_IN_RUNTIME: &str =
    "BiasGelu FastGelu Gelu QuickGelu RotaryEmbedding SkipLayerNormalization SkipSimplifiedLayerNormalization";

/// A node's leading outputs. Those that only training uses are left out.
pub fn outputs(step: &Step) -> Result<Vec<Fact>, String> {
    let operator = step.node.operator();
    let is_in = |list: &str| list.split(' ').any(|name| name == operator);
    match (step.node.domain(), operator) {
        (None, "Split") => index::split(step),
        (None, "TopK") => reduce::top_k(step),
        (None, "MaxPool") => window::pool(step).map(with_indices),
        (None, "DynamicQuantizeLinear") => {
            let scalar = |element| Fact::new(element, Vec::new());
            Ok(vec![retyped(step, ElementType::U8)?, scalar(ElementType::F32)?, scalar(ElementType::U8)?])
        }
        (None, _) if !is_in(ALIKE) => Ok(vec![output(step)?]),
        (Some(domain), _) if domain != "com.microsoft" || !is_in(ALIKE_IN_RUNTIME) => Err(UNKNOWN.to_owned()),
        _ => Ok(vec![retyped(step, step.input(0)?.element)?]),
    }
}

const UNKNOWN: &str = "there is no rule for this operator";

fn output(step: &Step) -> Result<Fact, String> {
    let element_of = |position| step.input(position).map(|input| input.element);
    match step.node.operator() {
        "Constant" => generate::constant(step),
        "ConstantOfShape" => generate::constant_of_shape(step),
        "Range" => generate::range(step),
        "Shape" => generate::shape(step),
        "Size" => Ok(Fact::scalar(ElementType::I64, step.input(0)?.count() as f64)),
        "RandomNormalLike" | "RandomUniformLike" | "Bernoulli" | "EyeLike" => {
            retyped(step, step.node.int("dtype").map_or(element_of(0)?, ElementType))
        }

        "Identity" => step.input(0).cloned(),
        "Cast" => elementwise::cast(step, ElementType(step.node.int("to").unwrap_or(0))),
        "CastLike" => elementwise::cast(step, element_of(1)?),
        "Clip" => elementwise::clip(step),
        "Where" => elementwise::select(step),
        "IsInf" | "IsNaN" => retyped(step, ElementType::BOOL),
        "QuantizeLinear" => {
            let stated = step.node.int("output_dtype").filter(|code| *code != 0).map(ElementType);
            retyped(step, element_of(2).ok().or(stated).unwrap_or(ElementType::U8))
        }
        "DequantizeLinear" => retyped(step, element_of(1)?),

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

        "AveragePool" | "LpPool" => window::pool(step),
        "Conv" => window::Convolution::of(step)?.output(element_of(0)?),
        "ConvInteger" => window::Convolution::of(step)?.output(ElementType::I32),
        "ConvTranspose" => window::conv_transpose(step),
        "Resize" | "Upsample" => window::resize(step),

        "Gemm" => Fact::new(element_of(0)?, product::Product::gemm(step)?.shape),
        "MatMul" => Fact::new(element_of(0)?, product::Product::matmul(step)?.shape),
        "MatMulInteger" => Fact::new(ElementType::I32, product::Product::matmul(step)?.shape),
        "Einsum" => product::einsum(step),

        _ => elementwise::apply(step).unwrap_or_else(|| Err(UNKNOWN.to_owned())),
    }
}

fn retyped(step: &Step, element: ElementType) -> Result<Fact, String> {
    Fact::new(element, step.input(0)?.shape.clone())
}

pub fn with_indices(values: Fact) -> Vec<Fact> {
    vec![values.clone(), Fact { element: ElementType::I64, ..values }]
}
