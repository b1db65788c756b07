//! Operators that concatenate, split, slice, gather and pad.

use num_integer::Integer;

use super::context::{NodeContext, with_length};
use super::tensor::{MAX_VALUES, Size, TensorInfo, distinct_axes};

pub fn concat(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (first, axis) = (ctx.input(0)?, ctx.axis(1)?);
    let agrees = |other: &TensorInfo| {
        other.rank() == first.rank() && (0..first.rank()).all(|i| i == axis || other.shape[i] == first.shape[i])
    };
    if let Some(other) = ctx.all().find(|other| !agrees(other)) {
        return Err(format!("{:?} and {:?} cannot be joined along axis {axis}", first.shape, other.shape));
    }
    let mut shape = first.shape.clone();
    shape[axis] = ctx.all().map(|input| input.shape[axis]).sum();
    Ok(first.shaped(shape)?.filled(|index| {
        for input in ctx.all() {
            if index[axis] < input.shape[axis] {
                return input.at(index);
            }
            index[axis] -= input.shape[axis];
        }
        None
    }))
}

pub fn split(ctx: &NodeContext) -> Result<Vec<TensorInfo>, String> {
    let (input, axis, parts) = (ctx.input(0)?, ctx.axis(0)?, ctx.node.outputs().count());
    if !(1..=MAX_VALUES).contains(&parts) {
        return Err(format!("it has {parts} outputs, and must have from 1 to {MAX_VALUES}"));
    }
    let length = input.shape[axis];
    let each = Integer::div_ceil(&length, &(parts as Size));
    let even = || (0..parts as Size).map(|part| each.min(length - part * each)).collect();
    let sizes = with_length("split", ctx.list("split", 1)?.unwrap_or_else(even), parts)?;
    if sizes.iter().sum::<Size>() != length {
        return Err(format!("the parts {sizes:?} do not add up to {length}"));
    }
    let mut end = 0;
    let part = |size| {
        end += size;
        sliced(input, &[AxisSlice { axis, start: end - size, stride: 1, size }])
    };
    sizes.into_iter().map(part).collect()
}

/// The elements that are kept along one axis.
struct AxisSlice {
    axis: usize,
    start: Size,
    stride: Size,
    size: Size,
}

fn sliced(input: &TensorInfo, slices: &[AxisSlice]) -> Result<TensorInfo, String> {
    let mut shape = input.shape.clone();
    slices.iter().for_each(|slice| shape[slice.axis] = slice.size);
    Ok(input.shaped(shape)?.filled(|index| {
        slices.iter().for_each(|slice| index[slice.axis] = slice.start + index[slice.axis] * slice.stride);
        input.at(index)
    }))
}

pub fn slice(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (input, starts) = (ctx.input(0)?, ctx.required_list("starts", 1)?);
    let count = starts.len();
    let ends = with_length("ends", ctx.required_list("ends", 2)?, count)?;
    let axes = with_length("axes", ctx.list("axes", 3)?.unwrap_or_else(|| (0..count as Size).collect()), count)?;
    let strides = with_length("steps", ctx.list("steps", 4)?.unwrap_or_else(|| vec![1; count]), count)?;
    if strides.contains(&0) {
        return Err("it has a step of 0".to_owned());
    }
    let slices = distinct_axes(&axes, input.rank())?.into_iter().enumerate().map(|(i, axis)| {
        let (length, stride) = (input.shape[axis], strides[i]);
        let [start, end] = [starts[i], ends[i]].map(|bound| if bound < 0 { bound + length } else { bound });
        let [start, end] = match stride > 0 {
            true => [start.clamp(0, length), end.clamp(0, length)],
            false => [start.max(0).min(length - 1), end.clamp(-1, length - 1)],
        };
        AxisSlice { axis, start, stride, size: Integer::div_ceil(&(end - start), &stride).max(0) }
    });
    sliced(input, &Vec::from_iter(slices))
}

pub fn gather(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (data, indices, axis) = (ctx.input(0)?, ctx.input(1)?, ctx.axis(0)?);
    let (length, after) = (data.shape[axis], axis + indices.rank());
    if let Some(outside) = indices.values.iter().flatten().find(|&&i| !(-length..length).contains(&(i as Size))) {
        return Err(format!("the index {outside} is outside an axis of {length}"));
    }
    let shape = [&data.shape[..axis], &indices.shape, &data.shape[axis + 1..]].concat();
    Ok(data.shaped(shape)?.filled(|index| {
        let picked = (indices.at(&index[axis..after])? as Size).rem_euclid(length);
        data.at(&[&index[..axis], &[picked], &index[after..]].concat())
    }))
}

pub fn gather_nd(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (data, indices) = (ctx.input(0)?, ctx.input(1)?);
    let shape = indices.shape.split_last().and_then(|(depth, outer)| {
        Some([outer, data.shape.get(usize::try_from(ctx.int("batch_dims", 0) + depth).ok()?..)?].concat())
    });
    data.shaped(shape.ok_or_else(|| format!("{:?} cannot index {:?}", indices.shape, data.shape))?)
}

pub fn pad(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let axes = ctx.list("axes", 3)?.unwrap_or_else(|| (0..input.rank() as Size).collect());
    let pads = with_length("pads", ctx.required_list("pads", 1)?, 2 * axes.len())?;
    let mut shape = input.shape.clone();
    for (i, axis) in distinct_axes(&axes, input.rank())?.into_iter().enumerate() {
        shape[axis] += pads[i] + pads[axes.len() + i];
    }
    input.shaped(shape)
}

pub fn one_hot(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let mut shape = ctx.input(0)?.shape.clone();
    shape.insert(super::tensor::axis(ctx.int("axis", -1), shape.len() + 1)?, ctx.size(1)?);
    TensorInfo::new(ctx.element(2)?, shape)
}
