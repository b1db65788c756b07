//! Elementwise operators.

use super::context::NodeContext;
use super::tensor::{Size, TensorInfo, broadcast};
use crate::onnx::element::ElementType;

/// `None` if the operator is not one of arithmetic, comparison or logic.
pub fn apply(ctx: &NodeContext) -> Option<Result<TensorInfo, String>> {
    let operator = ctx.node.operator();
    if let Some(function) = unary(operator) {
        let map = |x: &TensorInfo| Ok(x.shaped(x.shape.clone())?.computed(|index| x.operand(index).map(function)));
        return Some(ctx.input(0).and_then(map));
    }
    if let Some(holds) = comparison(operator) {
        return Some(fold(ctx, ElementType::BOOL, |a, b| Some(f64::from(holds(&a, &b)))));
    }
    let function: fn(f64, f64) -> Option<f64> = match operator {
        "Add" | "Sum" => |a, b| Some(a + b),
        "Sub" => |a, b| Some(a - b),
        "Mul" => |a, b| Some(a * b),
        "Div" => |a, b| Some(a / b),
        "Pow" => |a, b| Some(a.powf(b)),
        "Max" => |a, b| Some(a.max(b)),
        "Min" => |a, b| Some(a.min(b)),
        "Mod" if ctx.flag("fmod") => |a, b| Some(a % b),
        // The remainder takes the sign of the divisor.
        "Mod" => |a, b| Some(if a % b * b < 0.0 { a % b + b } else { a % b }),
        "Mean" | "BitShift" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" | "StringConcat" => |_, _| None,
        _ => return None,
    };
    Some(ctx.element(0).and_then(|element| fold(ctx, element, function)))
}

fn unary(operator: &str) -> Option<fn(f64) -> f64> {
    Some(match operator {
        "Abs" => f64::abs,
        "Ceil" => f64::ceil,
        "Floor" => f64::floor,
        "Neg" => |x| -x,
        "Not" => |x| 1.0 - x,
        "Reciprocal" => f64::recip,
        "Relu" => |x| x.max(0.0),
        "Round" => f64::round_ties_even,
        "Sign" => |x| if x == 0.0 { 0.0 } else { x.signum() },
        "Sqrt" => f64::sqrt,
        _ => return None,
    })
}

fn comparison(operator: &str) -> Option<fn(&f64, &f64) -> bool> {
    Some(match operator {
        "Equal" => f64::eq,
        "Greater" => f64::gt,
        "GreaterOrEqual" => f64::ge,
        "Less" => f64::lt,
        "LessOrEqual" => f64::le,
        "And" => |a, b| a * b != 0.0,
        "Or" => |a, b| a + b != 0.0,
        "Xor" => f64::ne,
        _ => return None,
    })
}

/// Combines all inputs from left to right, with broadcasting.
fn fold(ctx: &NodeContext, element: ElementType, op: impl Fn(f64, f64) -> Option<f64>) -> Result<TensorInfo, String> {
    let first = ctx.input(0)?;
    // Before opset 7, the second input could be aligned with any axis of the first.
    if ctx.opset < 7 && ctx.node.int("axis").is_some() {
        return TensorInfo::new(element, first.shape.clone());
    }
    Ok(TensorInfo::new(element, common_shape(ctx)?)?.computed(|index| {
        ctx.all().skip(1).try_fold(first.operand(index)?, |value, input| op(value, input.operand(index)?))
    }))
}

fn common_shape(ctx: &NodeContext) -> Result<Vec<Size>, String> {
    ctx.all().try_fold(Vec::new(), |shape, input| broadcast(&shape, &input.shape))
}

pub fn select(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (condition, yes, no) = (ctx.input(0)?, ctx.input(1)?, ctx.input(2)?);
    Ok(yes.shaped(common_shape(ctx)?)?.filled(|index| if condition.at(index)? != 0.0 { yes } else { no }.at(index)))
}

pub fn cast(ctx: &NodeContext, element: ElementType) -> Result<TensorInfo, String> {
    match ctx.input(0)? {
        input if input.element == element => Ok(input.clone()),
        input => Ok(TensorInfo::new(element, input.shape.clone())?.computed(|index| input.operand(index))),
    }
}

pub fn clip(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let bound = |name, position, default| match ctx.is_given(position) {
        true => ctx.peek(position)?.values.as_ref()?.first().copied(),
        false => Some(ctx.node.float(name).map_or(default, f64::from)),
    };
    let (least, most) = (bound("min", 1, f64::NEG_INFINITY), bound("max", 2, f64::INFINITY));
    Ok(input.shaped(input.shape.clone())?.filled(|index| Some(input.at(index)?.max(least?).min(most?))))
}
