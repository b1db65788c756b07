//! Operators that make a tensor from attributes, or from a shape.

use super::context::Step;
use super::tensor::{Fact, Size};
use crate::onnx::element::ElementType;

pub fn constant(step: &Step) -> Result<Fact, String> {
    let node = step.node;
    None.or_else(|| node.tensor("value").map(|tensor| Fact::stored(&tensor)))
        .or_else(|| node.int("value_int").map(|value| Ok(Fact::scalar(ElementType::I64, value as f64))))
        .or_else(|| node.float("value_float").map(|value| Ok(Fact::scalar(ElementType::F32, value.into()))))
        .or_else(|| node.ints("value_ints").map(|ints| Fact::list(ElementType::I64, ints.map(|int| int as f64))))
        .or_else(|| node.floats("value_floats").map(|floats| Fact::list(ElementType::F32, floats.map(f64::from))))
        .unwrap_or_else(|| Err("its value is neither numbers nor a dense tensor".to_owned()))
}

pub fn constant_of_shape(step: &Step) -> Result<Fact, String> {
    let zero = Fact::scalar(ElementType::F32, 0.0);
    let value = step.node.tensor("value").map_or(Ok(zero), |tensor| Fact::stored(&tensor)?.reshaped(Vec::new()))?;
    Ok(value.shaped(step.sizes(0)?)?.filled(|_| value.at(&[])))
}

pub fn range(step: &Step) -> Result<Fact, String> {
    let (start, limit, delta) = (step.scalar(0)?, step.scalar(1)?, step.scalar(2)?);
    let count = ((limit - start) / delta).ceil();
    if !count.is_finite() {
        return Err(format!("the range from {start} to {limit} in steps of {delta} has no end"));
    }
    Ok(step.input(0)?.shaped(vec![count.max(0.0) as Size])?.computed(|index| Some(start + index[0] as f64 * delta)))
}

pub fn shape(step: &Step) -> Result<Fact, String> {
    let shape = &step.input(0)?.shape;
    let rank = shape.len() as Size;
    let bounds = [step.int("start", 0), step.int("end", rank)];
    let [start, end] = bounds.map(|bound| if bound < 0 { bound + rank } else { bound }.clamp(0, rank) as usize);
    Fact::list(ElementType::I64, shape[start..end.max(start)].iter().map(|&size| size as f64))
}
