//! Operators on signals, and those that sample or rearrange parts of images.

use super::context::{Step, counted};
use super::tensor::{self, Fact, Size, distinct_axes, product};
use crate::onnx::element::ElementType;

/// `None` if the operator is not one of these.
pub fn apply(step: &Step) -> Option<Result<Fact, String>> {
    let rule: fn(&Step) -> Result<Vec<Size>, String> = match step.node.operator() {
        "BlackmanWindow" | "HammingWindow" | "HannWindow" => return Some(generated(step, |[size]| vec![size])),
        "MelWeightMatrix" => return Some(generated(step, |[bins, length]| vec![length / 2 + 1, bins])),
        "DFT" => dft,
        "STFT" => stft,
        "AffineGrid" => |step| {
            let sizes = step.sizes(1)?;
            let sides = sizes.get(2..).ok_or("its size has no axes of an image")?;
            Ok([&sizes[..1], sides, &[sides.len() as Size]].concat())
        },
        "GridSample" => |step| match (&step.input(0)?.shape[..], &step.input(1)?.shape[..]) {
            ([n, c, ..], [_, sides @ .., _]) => Ok([&[*n, *c], sides].concat()),
            (image, grid) => Err(format!("a grid of {grid:?} cannot sample {image:?}")),
        },
        "RoiAlign" => |step| {
            let ([_, channels, _, _], [regions, _]) = (step.shape(0)?, step.shape(1)?);
            Ok(vec![regions, channels, step.int("output_height", 1), step.int("output_width", 1)])
        },
        "MaxRoiPool" => |step| {
            let ([_, channels, _, _], [regions, _]) = (step.shape(0)?, step.shape(1)?);
            Ok([vec![regions, channels], step.ints("pooled_shape")?.unwrap_or_default()].concat())
        },
        "Col2Im" => |step| {
            let ([batch, rows, _], block) = (step.shape(0)?, product(&step.sizes(2)?).max(1));
            Ok([vec![batch, rows / block], step.sizes(1)?].concat())
        },
        "CenterCropPad" => |step| {
            let mut shape = step.input(0)?.shape.clone();
            let axes = distinct_axes(&step.ints("axes")?.unwrap_or((0..shape.len() as Size).collect()), shape.len())?;
            let sizes = counted("shape", step.sizes(1)?, axes.len())?;
            axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
            Ok(shape)
        },
        _ => return None,
    };
    Some(rule(step).and_then(|shape| step.input(0)?.shaped(shape)))
}

/// A tensor whose shape follows from its first inputs, which are numbers.
fn generated<const N: usize>(step: &Step, shape: fn([Size; N]) -> Vec<Size>) -> Result<Fact, String> {
    let mut numbers = [0; N];
    for (position, number) in numbers.iter_mut().enumerate() {
        *number = size(step, position)?;
    }
    Fact::new(step.stated_type("output_datatype").unwrap_or(ElementType::F32), shape(numbers))
}

fn size(step: &Step, position: usize) -> Result<Size, String> {
    step.scalar(position).map(|value| Size::from(value as i64))
}

fn dft(step: &Step) -> Result<Vec<Size>, String> {
    let mut shape = step.input(0)?.shape.clone();
    let default = if step.opset < 20 { step.int("axis", 1) } else { -2 };
    let (axis, last) =
        (tensor::axis(if step.is_given(2) { size(step, 2)? } else { default }, shape.len())?, shape.len() - 1);
    let given = step.is_given(1).then(|| size(step, 1)).transpose()?;
    (shape[axis], shape[last]) = match (step.flag("onesided"), step.flag("inverse")) {
        (true, true) => (given.unwrap_or(2 * (shape[axis] - 1)), 1),
        (true, false) => (given.unwrap_or(shape[axis]) / 2 + 1, 2),
        (false, _) => (given.unwrap_or(shape[axis]), 2),
    };
    Ok(shape)
}

fn stft(step: &Step) -> Result<Vec<Size>, String> {
    let ([batch, length, _], hop) = (step.shape(0)?, size(step, 1)?.max(1));
    let frame = if step.is_given(3) { size(step, 3)? } else { step.shape::<1>(2)?[0] };
    Ok(vec![batch, (length - frame) / hop + 1, if step.int("onesided", 1) != 0 { frame / 2 + 1 } else { frame }, 2])
}
