//! Operators that make a tensor from attributes, or from a shape.

use super::context::NodeContext;
use super::tensor::{Size, TensorInfo};
use crate::onnx::element::ElementType;

pub fn constant(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let node = ctx.node;
    None.or_else(|| node.tensor("value").map(|tensor| TensorInfo::stored(&tensor)))
        .or_else(|| node.int("value_int").map(|value| Ok(TensorInfo::scalar(ElementType::I64, value as f64))))
        .or_else(|| node.float("value_float").map(|value| Ok(TensorInfo::scalar(ElementType::F32, value.into()))))
        .or_else(|| node.ints("value_ints").map(|ints| TensorInfo::list(ElementType::I64, ints.map(|int| int as f64))))
        .or_else(|| node.floats("value_floats").map(|floats| TensorInfo::list(ElementType::F32, floats.map(f64::from))))
        .unwrap_or_else(|| Err("its value is neither numbers nor a dense tensor".to_owned()))
}

pub fn constant_of_shape(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let value = ctx.node.tensor("value").map(|tensor| TensorInfo::stored(&tensor)?.reshaped(Vec::new()));
    let value = value.unwrap_or(Ok(TensorInfo::scalar(ElementType::F32, 0.0)))?;
    Ok(value.shaped(ctx.sizes(0)?)?.filled(|_| value.at(&[])))
}

pub fn range(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (start, limit, delta) = (ctx.scalar(0)?, ctx.scalar(1)?, ctx.scalar(2)?);
    let count = ((limit - start) / delta).ceil();
    if !count.is_finite() {
        return Err(format!("the range from {start} to {limit} in steps of {delta} has no end"));
    }
    Ok(ctx.input(0)?.shaped(vec![count.max(0.0) as Size])?.computed(|index| Some(start + index[0] as f64 * delta)))
}

pub fn shape(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let shape = &ctx.input(0)?.shape;
    let rank = shape.len() as Size;
    let bounds = [ctx.int("start", 0), ctx.int("end", rank)];
    let [start, end] = bounds.map(|bound| if bound < 0 { bound + rank } else { bound }.clamp(0, rank) as usize);
    TensorInfo::list(ElementType::I64, shape[start..end.max(start)].iter().map(|&size| size as f64))
}
