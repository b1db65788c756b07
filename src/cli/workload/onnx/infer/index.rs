//! Operators that pick, cut and join parts of tensors.

use num_integer::Integer;

use super::context::{Step, counted};
use super::tensor::{Fact, MAX_VALUES, Size, distinct_axes};

pub fn concat(step: &Step) -> Result<Fact, String> {
    let (first, axis) = (step.input(0)?, step.axis(1)?);
    let agrees = |other: &Fact| {
        other.rank() == first.rank() && (0..first.rank()).all(|i| i == axis || other.shape[i] == first.shape[i])
    };
    if let Some(other) = step.all().find(|other| !agrees(other)) {
        return Err(format!("{:?} and {:?} cannot be joined along axis {axis}", first.shape, other.shape));
    }
    let mut shape = first.shape.clone();
    shape[axis] = step.all().map(|input| input.shape[axis]).sum();
    Ok(first.shaped(shape)?.filled(|index| {
        for input in step.all() {
            if index[axis] < input.shape[axis] {
                return input.at(index);
            }
            index[axis] -= input.shape[axis];
        }
        None
    }))
}

pub fn split(step: &Step) -> Result<Vec<Fact>, String> {
    let (input, axis, parts) = (step.input(0)?, step.axis(0)?, step.node.outputs().count());
    if !(1..=MAX_VALUES).contains(&parts) {
        return Err(format!("it has {parts} outputs, and must have from 1 to {MAX_VALUES}"));
    }
    let whole = input.shape[axis];
    let each = Integer::div_ceil(&whole, &(parts as Size));
    let even = || (0..parts as Size).map(|part| each.min(whole - part * each)).collect();
    let sizes = counted("split", step.list("split", 1)?.unwrap_or_else(even), parts)?;
    if sizes.iter().sum::<Size>() != whole {
        return Err(format!("the parts {sizes:?} do not add up to {whole}"));
    }
    let mut end = 0;
    let part = |size| {
        end += size;
        cut(input, &[Cut { axis, start: end - size, stride: 1, size }])
    };
    sizes.into_iter().map(part).collect()
}

/// The elements that are kept along one axis.
struct Cut {
    axis: usize,
    start: Size,
    stride: Size,
    size: Size,
}

fn cut(input: &Fact, cuts: &[Cut]) -> Result<Fact, String> {
    let mut shape = input.shape.clone();
    cuts.iter().for_each(|cut| shape[cut.axis] = cut.size);
    Ok(input.shaped(shape)?.filled(|index| {
        cuts.iter().for_each(|cut| index[cut.axis] = cut.start + index[cut.axis] * cut.stride);
        input.at(index)
    }))
}

pub fn slice(step: &Step) -> Result<Fact, String> {
    let (input, starts) = (step.input(0)?, step.required_list("starts", 1)?);
    let count = starts.len();
    let ends = counted("ends", step.required_list("ends", 2)?, count)?;
    let axes = counted("axes", step.list("axes", 3)?.unwrap_or_else(|| (0..count as Size).collect()), count)?;
    let strides = counted("steps", step.list("steps", 4)?.unwrap_or_else(|| vec![1; count]), count)?;
    if strides.contains(&0) {
        return Err("it has a step of 0".to_owned());
    }
    let cuts = distinct_axes(&axes, input.rank())?.into_iter().enumerate().map(|(i, axis)| {
        let (length, stride) = (input.shape[axis], strides[i]);
        let [start, end] = [starts[i], ends[i]].map(|bound| if bound < 0 { bound + length } else { bound });
        let [start, end] = match stride > 0 {
            true => [start.clamp(0, length), end.clamp(0, length)],
            false => [start.max(0).min(length - 1), end.clamp(-1, length - 1)],
        };
        Cut { axis, start, stride, size: Integer::div_ceil(&(end - start), &stride).max(0) }
    });
    cut(input, &Vec::from_iter(cuts))
}

pub fn gather(step: &Step) -> Result<Fact, String> {
    let (data, indices, axis) = (step.input(0)?, step.input(1)?, step.axis(0)?);
    let (length, after) = (data.shape[axis], axis + indices.rank());
    if let Some(stray) = indices.values.iter().flatten().find(|&&i| !(-length..length).contains(&(i as Size))) {
        return Err(format!("the index {stray} is outside an axis of {length}"));
    }
    let shape = [&data.shape[..axis], &indices.shape, &data.shape[axis + 1..]].concat();
    Ok(data.shaped(shape)?.filled(|index| {
        let picked = (indices.at(&index[axis..after])? as Size).rem_euclid(length);
        data.at(&[&index[..axis], &[picked], &index[after..]].concat())
    }))
}

pub fn gather_nd(step: &Step) -> Result<Fact, String> {
    let (data, indices) = (step.input(0)?, step.input(1)?);
    let shape = indices.shape.split_last().and_then(|(depth, outer)| {
        Some([outer, data.shape.get(usize::try_from(step.int("batch_dims", 0) + depth).ok()?..)?].concat())
    });
    data.shaped(shape.ok_or_else(|| format!("{:?} cannot index {:?}", indices.shape, data.shape))?)
}

pub fn pad(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let axes = step.list("axes", 3)?.unwrap_or_else(|| (0..input.rank() as Size).collect());
    let pads = counted("pads", step.required_list("pads", 1)?, 2 * axes.len())?;
    let mut shape = input.shape.clone();
    for (i, axis) in distinct_axes(&axes, input.rank())?.into_iter().enumerate() {
        shape[axis] += pads[i] + pads[axes.len() + i];
    }
    input.shaped(shape)
}

pub fn one_hot(step: &Step) -> Result<Fact, String> {
    let mut shape = step.input(0)?.shape.clone();
    shape.insert(super::tensor::axis(step.int("axis", -1), shape.len() + 1)?, Size::from(step.scalar(1)? as i64));
    Fact::new(step.element(2)?, shape)
}
