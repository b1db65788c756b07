//! Operators that rearrange or repeat a whole tensor.

use super::context::{NodeContext, with_length};
use super::tensor::{Size, TensorInfo, broadcast, distinct_axes, product};
use crate::onnx::element::ElementType;

pub fn reshape(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let wanted = ctx.required_list("shape", 1)?;
    if ctx.is_given(0) && ctx.peek(0).is_none() && wanted.iter().all(|size| *size > 0) {
        return TensorInfo::new(ElementType::UNDEFINED, wanted);
    }
    let input = ctx.input(0)?;
    let error = || format!("{:?} cannot be reshaped to {wanted:?}", input.shape);
    let mut shape = wanted.clone();
    if !ctx.flag("allowzero") {
        for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == 0) {
            *size = *input.shape.get(axis).ok_or_else(error)?;
        }
    }
    if let Some(inferred) = shape.iter().position(|size| *size == -1) {
        shape[inferred] = 1;
        shape[inferred] = input.count().checked_div(product(&shape)).ok_or_else(error)?;
    }
    input.reshaped(shape).map_err(|_| error())
}

pub fn flatten(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let axis = if ctx.int("axis", 1) == input.rank() as Size { input.rank() } else { ctx.axis(1)? };
    input.reshaped(vec![product(&input.shape[..axis]), product(&input.shape[axis..])])
}

pub fn squeeze(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let axes = distinct_axes(&ctx.list("axes", 1)?.unwrap_or_default(), input.rank())?;
    let stays = |axis: &usize| if axes.is_empty() { input.shape[*axis] != 1 } else { !axes.contains(axis) };
    input.reshaped((0..input.rank()).filter(stays).map(|axis| input.shape[axis]).collect())
}

pub fn unsqueeze(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (input, axes) = (ctx.input(0)?, ctx.required_list("axes", 1)?);
    let mut axes = distinct_axes(&axes, input.rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = input.shape.clone();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    input.reshaped(shape)
}

pub fn transpose(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let order = ctx.ints("perm")?.unwrap_or_else(|| (0..input.rank() as Size).rev().collect());
    let order = distinct_axes(&with_length("perm", order, input.rank())?, input.rank())?;
    Ok(input.shaped(order.iter().map(|&axis| input.shape[axis]).collect())?.filled(|index| {
        let mut source = index.to_vec();
        order.iter().zip(index).for_each(|(&axis, position)| source[axis] = *position);
        input.at(&source)
    }))
}

pub fn expand(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    Ok(input.shaped(broadcast(&input.shape, &ctx.sizes(1)?)?)?.filled(|index| input.at(index)))
}

pub fn tile(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let repeats = with_length("repeats", ctx.sizes(1)?, input.rank())?;
    let shape = input.shape.iter().zip(repeats).map(|(size, repeats)| size * repeats).collect();
    Ok(input.shaped(shape)?.filled(|index| input.at(index)))
}

/// `DepthToSpace`, or `SpaceToDepth`.
pub fn depth_to_space(ctx: &NodeContext, to_space: bool) -> Result<TensorInfo, String> {
    let (input, block) = (ctx.input(0)?, ctx.int("blocksize", 0));
    match input.shape[..] {
        [n, c, h, w] if block > 0 && to_space && c % (block * block) == 0 => {
            input.shaped(vec![n, c / (block * block), h * block, w * block])
        }
        [n, c, h, w] if block > 0 && !to_space && h % block == 0 && w % block == 0 => {
            input.shaped(vec![n, product(&[c, block, block]), h / block, w / block])
        }
        _ => Err(format!("{:?} does not divide into blocks of size {block}", input.shape)),
    }
}
