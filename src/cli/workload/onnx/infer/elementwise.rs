//! Operators that work element by element.

use super::context::Step;
use super::tensor::{Fact, Size, broadcast};
use crate::onnx::element::ElementType;

/// `None` if the operator is not one of arithmetic, comparison or logic.
pub fn apply(step: &Step) -> Option<Result<Fact, String>> {
    let operator = step.node.operator();
    if let Some(function) = unary(operator) {
        return Some(
            step.input(0).and_then(|x| Ok(x.shaped(x.shape.clone())?.computed(|i| x.operand(i).map(function)))),
        );
    }
    if let Some(holds) = comparison(operator) {
        return Some(fold(step, Some(ElementType::BOOL), |a, b| Some(f64::from(holds(&a, &b)))));
    }
    let function: fn(f64, f64) -> Option<f64> = match operator {
        "Add" | "Sum" => |a, b| Some(a + b),
        "Sub" => |a, b| Some(a - b),
        "Mul" => |a, b| Some(a * b),
        "Div" => |a, b| Some(a / b),
        "Pow" => |a, b| Some(a.powf(b)),
        "Max" => |a, b| Some(a.max(b)),
        "Min" => |a, b| Some(a.min(b)),
        "Mod" if step.flag("fmod") => |a, b| Some(a % b),
        // The remainder takes the sign of the divisor.
        "Mod" => |a, b| Some(if a % b * b < 0.0 { a % b + b } else { a % b }),
        "Mean" | "BitShift" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" | "StringConcat" => |_, _| None,
        _ => return None,
    };
    Some(fold(step, None, function))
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

fn fold(step: &Step, element: Option<ElementType>, function: impl Fn(f64, f64) -> Option<f64>) -> Result<Fact, String> {
    let first = step.input(0)?;
    let element = element.unwrap_or(first.element);
    // Before opset 7, the second input could be aligned with any axis of the first.
    if step.opset < 7 && step.node.int("axis").is_some() {
        return Fact::new(element, first.shape.clone());
    }
    Ok(Fact::new(element, common_shape(step)?)?.computed(|index| {
        step.all().skip(1).try_fold(first.operand(index)?, |value, input| function(value, input.operand(index)?))
    }))
}

fn common_shape(step: &Step) -> Result<Vec<Size>, String> {
    step.all().try_fold(Vec::new(), |shape, input| broadcast(&shape, &input.shape))
}

pub fn select(step: &Step) -> Result<Fact, String> {
    let (condition, yes, no) = (step.input(0)?, step.input(1)?, step.input(2)?);
    Ok(yes.shaped(common_shape(step)?)?.filled(|index| if condition.at(index)? != 0.0 { yes } else { no }.at(index)))
}

pub fn cast(step: &Step, element: ElementType) -> Result<Fact, String> {
    match step.input(0)? {
        input if input.element == element => Ok(input.clone()),
        input => Ok(Fact::new(element, input.shape.clone())?.computed(|index| input.operand(index))),
    }
}

pub fn clip(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let bound = |name, position, default| match step.is_given(position) {
        true => step.peek(position)?.values.as_ref()?.first().copied(),
        false => Some(step.node.float(name).map_or(default, f64::from)),
    };
    let (least, most) = (bound("min", 1, f64::NEG_INFINITY), bound("max", 2, f64::INFINITY));
    Ok(input.shaped(input.shape.clone())?.filled(|index| Some(input.at(index)?.max(least?).min(most?))))
}
