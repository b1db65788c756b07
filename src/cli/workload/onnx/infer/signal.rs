//! Operators on signals, and those that sample or rearrange parts of images.

use super::context::{NodeContext, with_length};
use super::tensor::{self, Size, TensorInfo, distinct_axes, product};
use crate::onnx::element::ElementType;

/// `None` if the operator is not one of these.
pub fn apply(ctx: &NodeContext) -> Option<Result<TensorInfo, String>> {
    let rule: fn(&NodeContext) -> Result<Vec<Size>, String> = match ctx.node.operator() {
        "BlackmanWindow" | "HammingWindow" | "HannWindow" => return Some(generated(ctx, |[size]| vec![size])),
        "MelWeightMatrix" => return Some(generated(ctx, |[bins, length]| vec![length / 2 + 1, bins])),
        "DFT" => dft,
        "STFT" => stft,
        "AffineGrid" => |ctx| {
            let sizes = ctx.sizes(1)?;
            let dims = sizes.get(2..).ok_or("its size has no axes of an image")?;
            Ok([&sizes[..1], dims, &[dims.len() as Size]].concat())
        },
        "GridSample" => |ctx| match (&ctx.input(0)?.shape[..], &ctx.input(1)?.shape[..]) {
            ([n, c, ..], [_, dims @ .., _]) => Ok([&[*n, *c], dims].concat()),
            (image, grid) => Err(format!("a grid of {grid:?} cannot sample {image:?}")),
        },
        "RoiAlign" => |ctx| {
            let ([_, channels, _, _], [regions, _]) = (ctx.shape(0)?, ctx.shape(1)?);
            Ok(vec![regions, channels, ctx.int("output_height", 1), ctx.int("output_width", 1)])
        },
        "MaxRoiPool" => |ctx| {
            let ([_, channels, _, _], [regions, _]) = (ctx.shape(0)?, ctx.shape(1)?);
            Ok([vec![regions, channels], ctx.ints("pooled_shape")?.unwrap_or_default()].concat())
        },
        "Col2Im" => |ctx| {
            let ([batch, rows, _], block) = (ctx.shape(0)?, product(&ctx.sizes(2)?).max(1));
            Ok([vec![batch, rows / block], ctx.sizes(1)?].concat())
        },
        "CenterCropPad" => |ctx| {
            let mut shape = ctx.input(0)?.shape.clone();
            let axes = distinct_axes(&ctx.ints("axes")?.unwrap_or((0..shape.len() as Size).collect()), shape.len())?;
            let sizes = with_length("shape", ctx.sizes(1)?, axes.len())?;
            axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
            Ok(shape)
        },
        _ => return None,
    };
    Some(rule(ctx).and_then(|shape| ctx.input(0)?.shaped(shape)))
}

/// A tensor whose shape follows from the node's first `N` inputs, which are scalars.
fn generated<const N: usize>(ctx: &NodeContext, shape: fn([Size; N]) -> Vec<Size>) -> Result<TensorInfo, String> {
    let mut numbers = [0; N];
    for (position, number) in numbers.iter_mut().enumerate() {
        *number = ctx.size(position)?;
    }
    TensorInfo::new(ctx.type_attribute("output_datatype").unwrap_or(ElementType::F32), shape(numbers))
}

fn dft(ctx: &NodeContext) -> Result<Vec<Size>, String> {
    let mut shape = ctx.input(0)?.shape.clone();
    let default = if ctx.opset < 20 { ctx.int("axis", 1) } else { -2 };
    let axis = tensor::axis(if ctx.is_given(2) { ctx.size(2)? } else { default }, shape.len())?;
    let last = shape.len() - 1;
    let given = ctx.is_given(1).then(|| ctx.size(1)).transpose()?;
    (shape[axis], shape[last]) = match (ctx.flag("onesided"), ctx.flag("inverse")) {
        (true, true) => (given.unwrap_or(2 * (shape[axis] - 1)), 1),
        (true, false) => (given.unwrap_or(shape[axis]) / 2 + 1, 2),
        (false, _) => (given.unwrap_or(shape[axis]), 2),
    };
    Ok(shape)
}

fn stft(ctx: &NodeContext) -> Result<Vec<Size>, String> {
    let ([batch, length, _], hop) = (ctx.shape(0)?, ctx.size(1)?.max(1));
    let frame = if ctx.is_given(3) { ctx.size(3)? } else { ctx.shape::<1>(2)?[0] };
    Ok(vec![batch, (length - frame) / hop + 1, if ctx.int("onesided", 1) != 0 { frame / 2 + 1 } else { frame }, 2])
}
