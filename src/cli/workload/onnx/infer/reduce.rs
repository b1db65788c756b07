//! Operators that shrink axes.

use super::context::Step;
use super::rules::with_indices;
use super::tensor::{Fact, Size, distinct_axes};
use crate::onnx::element::ElementType;

pub fn reduce(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let mut axes = distinct_axes(&step.list("axes", 1)?.unwrap_or_default(), input.rank())?;
    if axes.is_empty() && !step.flag("noop_with_empty_axes") {
        axes.extend(0..input.rank());
    }
    let output = input.shaped(reduced(step, input, &axes))?;
    let function: fn(f64, f64) -> f64 = match step.node.operator() {
        // Shapes need only the reductions of a whole list.
        _ if output.count() != 1 => return Ok(output),
        "ReduceSum" => |a, b| a + b,
        "ReduceProd" => |a, b| a * b,
        "ReduceMax" => f64::max,
        "ReduceMin" => f64::min,
        _ => return Ok(output),
    };
    Ok(output.computed(|_| input.values.as_ref()?.iter().copied().reduce(function)))
}

pub fn arg(step: &Step) -> Result<Fact, String> {
    Fact::new(ElementType::I64, reduced(step, step.input(0)?, &[step.axis(0)?]))
}

fn reduced(step: &Step, input: &Fact, axes: &[usize]) -> Vec<Size> {
    let kept = (step.int("keepdims", 1) != 0).then_some(1);
    input
        .shape
        .iter()
        .enumerate()
        .filter_map(|(axis, &size)| if axes.contains(&axis) { kept } else { Some(size) })
        .collect()
}

pub fn global_pool(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let channels = if step.flag("channels_last") { input.rank().saturating_sub(1) } else { 1 };
    let side = |(axis, &size): (usize, &Size)| if axis == 0 || axis == channels { size } else { 1 };
    input.shaped(input.shape.iter().enumerate().map(side).collect())
}

pub fn top_k(step: &Step) -> Result<Vec<Fact>, String> {
    let (input, axis) = (step.input(0)?, step.axis(-1)?);
    let mut shape = input.shape.clone();
    shape[axis] = step.node.int("k").map_or_else(|| step.scalar(1).map(|k| k as i64), Ok)?.into();
    if shape[axis] > input.shape[axis] {
        return Err(format!("it takes {} of {} elements", shape[axis], input.shape[axis]));
    }
    input.shaped(shape).map(with_indices)
}
