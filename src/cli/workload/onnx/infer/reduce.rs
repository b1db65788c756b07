//! Reductions, global pooling and `TopK`.

use super::context::NodeContext;
use super::rules::with_indices;
use super::tensor::{Size, TensorInfo, distinct_axes};
use crate::onnx::element::ElementType;

pub fn reduce(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let mut axes = distinct_axes(&ctx.list("axes", 1)?.unwrap_or_default(), input.rank())?;
    if axes.is_empty() && !ctx.flag("noop_with_empty_axes") {
        axes.extend(0..input.rank());
    }
    let output = input.shaped(reduced(ctx, input, &axes))?;
    let function: fn(f64, f64) -> f64 = match ctx.node.operator() {
        // Shapes need only the values of reductions to one element.
        _ if output.count() != 1 => return Ok(output),
        "ReduceSum" => |a, b| a + b,
        "ReduceProd" => |a, b| a * b,
        "ReduceMax" => f64::max,
        "ReduceMin" => f64::min,
        _ => return Ok(output),
    };
    Ok(output.computed(|_| input.values.as_ref()?.iter().copied().reduce(function)))
}

pub fn arg(ctx: &NodeContext) -> Result<TensorInfo, String> {
    TensorInfo::new(ElementType::I64, reduced(ctx, ctx.input(0)?, &[ctx.axis(0)?]))
}

fn reduced(ctx: &NodeContext, input: &TensorInfo, axes: &[usize]) -> Vec<Size> {
    let kept = (ctx.int("keepdims", 1) != 0).then_some(1);
    let dim = |(axis, &size): (usize, &Size)| if axes.contains(&axis) { kept } else { Some(size) };
    input.shape.iter().enumerate().filter_map(dim).collect()
}

pub fn global_pool(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let channels = if ctx.flag("channels_last") { input.rank().saturating_sub(1) } else { 1 };
    let dim = |(axis, &size): (usize, &Size)| if axis == 0 || axis == channels { size } else { 1 };
    input.shaped(input.shape.iter().enumerate().map(dim).collect())
}

pub fn top_k(ctx: &NodeContext) -> Result<Vec<TensorInfo>, String> {
    let (input, axis) = (ctx.input(0)?, ctx.axis(-1)?);
    let mut shape = input.shape.clone();
    shape[axis] = ctx.node.int("k").map_or_else(|| ctx.scalar(1).map(|k| k as i64), Ok)?.into();
    if shape[axis] > input.shape[axis] {
        return Err(format!("it takes {} of {} elements", shape[axis], input.shape[axis]));
    }
    input.shaped(shape).map(with_indices)
}
