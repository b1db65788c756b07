//! Operators that rearrange or repeat a whole tensor.

use super::context::{Step, counted};
use super::tensor::{Fact, Size, broadcast, distinct_axes, product};
use crate::onnx::element::ElementType;

pub fn reshape(step: &Step) -> Result<Fact, String> {
    let wanted = step.required_list("shape", 1)?;
    if step.is_given(0) && step.peek(0).is_none() && wanted.iter().all(|size| *size > 0) {
        return Fact::new(ElementType::UNDEFINED, wanted);
    }
    let input = step.input(0)?;
    let refusal = || format!("{:?} cannot be reshaped to {wanted:?}", input.shape);
    let mut shape = wanted.clone();
    if !step.flag("allowzero") {
        for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == 0) {
            *size = *input.shape.get(axis).ok_or_else(refusal)?;
        }
    }
    if let Some(open) = shape.iter().position(|size| *size == -1) {
        shape[open] = 1;
        shape[open] = input.count().checked_div(product(&shape)).ok_or_else(refusal)?;
    }
    input.reshaped(shape).map_err(|_| refusal())
}

pub fn flatten(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let axis = if step.int("axis", 1) == input.rank() as Size { input.rank() } else { step.axis(1)? };
    input.reshaped(vec![product(&input.shape[..axis]), product(&input.shape[axis..])])
}

pub fn squeeze(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let axes = distinct_axes(&step.list("axes", 1)?.unwrap_or_default(), input.rank())?;
    let stays = |axis: &usize| if axes.is_empty() { input.shape[*axis] != 1 } else { !axes.contains(axis) };
    input.reshaped((0..input.rank()).filter(stays).map(|axis| input.shape[axis]).collect())
}

pub fn unsqueeze(step: &Step) -> Result<Fact, String> {
    let (input, axes) = (step.input(0)?, step.required_list("axes", 1)?);
    let mut axes = distinct_axes(&axes, input.rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = input.shape.clone();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    input.reshaped(shape)
}

pub fn transpose(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let order = step.ints("perm")?.unwrap_or_else(|| (0..input.rank() as Size).rev().collect());
    let order = distinct_axes(&counted("perm", order, input.rank())?, input.rank())?;
    Ok(input.shaped(order.iter().map(|&axis| input.shape[axis]).collect())?.filled(|index| {
        let mut source = index.to_vec();
        order.iter().zip(index).for_each(|(&axis, position)| source[axis] = *position);
        input.at(&source)
    }))
}

pub fn expand(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    Ok(input.shaped(broadcast(&input.shape, &step.sizes(1)?)?)?.filled(|index| input.at(index)))
}

pub fn tile(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let repeats = counted("repeats", step.sizes(1)?, input.rank())?;
    let shape = input.shape.iter().zip(repeats).map(|(size, repeats)| size * repeats).collect();
    Ok(input.shaped(shape)?.filled(|index| input.at(index)))
}

/// Trades channels for blocks of pixels, or the reverse.
pub fn move_blocks(step: &Step, to_space: bool) -> Result<Fact, String> {
    let (input, side) = (step.input(0)?, step.int("blocksize", 0));
    match input.shape[..] {
        [n, c, h, w] if side > 0 && to_space && c % (side * side) == 0 => {
            input.shaped(vec![n, c / (side * side), h * side, w * side])
        }
        [n, c, h, w] if side > 0 && !to_space && h % side == 0 && w % side == 0 => {
            input.shaped(vec![n, product(&[c, side, side]), h / side, w / side])
        }
        _ => Err(format!("{:?} does not divide into blocks of side {side}", input.shape)),
    }
}
