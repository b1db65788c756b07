//! Operators on the spatial axes of images, which follow the batch and the channels.

use num_integer::Integer;

use super::context::{Domain, Step, counted};
use super::tensor::{Fact, Size, distinct_axes};
use crate::error::quoted;
use crate::onnx::element::ElementType;

/// The largest filter, stride, dilation or padding, so that a few of them can be multiplied.
const MAX_SETTING: Size = 1 << 30;

/// How a filter moves along one axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub input: Size,
    pub filter: Size,
    pub stride: Size,
    pub dilation: Size,
    /// Before and after the input.
    pub padding: [Size; 2],
}

impl Window {
    /// The axis that makes a row into an image.
    pub const FLAT: Self = Self { input: 1, filter: 1, stride: 1, dilation: 1, padding: [0; 2] };

    fn all(step: &Step, filter: &[Size]) -> Result<Vec<Self>, String> {
        let (shape, axes) = (channels_first(step, 0)?, filter.len());
        if axes == 0 || shape.len() != axes + 2 || !filter.iter().all(|size| (1..=MAX_SETTING).contains(size)) {
            return Err(format!("a filter of {filter:?} does not suit an input of {shape:?}"));
        }
        let (strides, dilations) = (settings(step, "strides", axes, 1)?, settings(step, "dilations", axes, 1)?);
        let pads = settings(step, "pads", 2 * axes, 0)?;
        let auto_pad = step.node.text("auto_pad").unwrap_or_default();
        let window = |i: usize| {
            let (input, stride) = (shape[2 + i], strides[i]);
            let bare = Self { input, filter: filter[i], stride, dilation: dilations[i], padding: [0; 2] };
            let same = ((Integer::div_ceil(&input, &stride) - 1) * stride + bare.span() - input).max(0);
            let padding = match auto_pad {
                "" | "NOTSET" => [pads[i], pads[axes + i]],
                "VALID" => [0; 2],
                "SAME_UPPER" => [same / 2, same - same / 2],
                "SAME_LOWER" => [same - same / 2, same / 2],
                other => return Err(format!("auto_pad is {}, which ONNX does not define", quoted(other))),
            };
            Ok(Self { padding, ..bare })
        };
        (0..axes).map(window).collect()
    }

    fn span(self) -> Size {
        (self.filter - 1) * self.dilation + 1
    }

    /// With `overhangs`, a last window that passes the end counts too, unless it starts beyond the input.
    fn positions(self, overhangs: bool) -> Result<Size, String> {
        let padded = self.input + self.padding[0] + self.padding[1];
        let room = padded - self.span() + if overhangs { self.stride - 1 } else { 0 };
        if room < 0 {
            return Err(format!("a filter that spans {} is larger than its padded input of {padded}", self.span()));
        }
        let last = room / self.stride;
        Ok(last + Size::from(!overhangs || last * self.stride < self.input + self.padding[0]))
    }
}

/// A list whose entries are `least` where it is absent.
fn settings(step: &Step, name: &str, count: usize, least: Size) -> Result<Vec<Size>, String> {
    let list = step.ints(name)?.filter(|list| !list.is_empty()).unwrap_or_else(|| vec![least; count]);
    if !list.iter().all(|entry| (least..=MAX_SETTING).contains(entry)) {
        return Err(format!("{name} is {list:?}, but each must be from {least} to {MAX_SETTING}"));
    }
    counted(name, list, count)
}

/// Some of ONNX Runtime's operators take and give NHWC.
fn is_channels_last(step: &Step) -> bool {
    step.node.operator().starts_with("Nhwc") || step.flag("channels_last")
}

/// The shape of the images, or of the filters of an operator that is named for NHWC, with the channels second.
fn channels_first(step: &Step, position: usize) -> Result<Vec<Size>, String> {
    let mut shape = step.input(position)?.shape.clone();
    if shape.len() > 2 && if position == 0 { is_channels_last(step) } else { step.node.operator() == "NhwcConv" } {
        shape[1..].rotate_right(1);
    }
    Ok(shape)
}

/// The shape of the output. `outer` are its batch and its channels.
fn image(step: &Step, outer: &[Size], windows: &[Window]) -> Result<Vec<Size>, String> {
    let sides = windows.iter().map(|window| window.positions(step.flag("ceil_mode")));
    let mut shape: Vec<Size> = outer.iter().copied().map(Ok).chain(sides).collect::<Result<_, _>>()?;
    if is_channels_last(step) {
        shape[1..].rotate_left(1);
    }
    Ok(shape)
}

pub fn pool(step: &Step) -> Result<Fact, String> {
    let (input, windows) = (step.input(0)?, Window::all(step, &step.ints("kernel_shape")?.unwrap_or_default())?);
    input.shaped(image(step, &channels_first(step, 0)?[..2], &windows)?)
}

pub struct Convolution {
    pub batch: Size,
    pub channels: Size,
    pub filters: Size,
    pub groups: Size,
    pub windows: Vec<Window>,
    output: Vec<Size>,
}

impl Convolution {
    pub fn of(step: &Step) -> Result<Self, String> {
        let weights = channels_first(step, if step.node.operator() == "QLinearConv" { 3 } else { 1 })?;
        let (mut input, windows, groups) =
            (channels_first(step, 0)?, filter_windows(step, &weights)?, step.int("group", 1));
        // Channels in blocks are padded to a size that only the filters show.
        if step.operator().0 == Domain::Blocked {
            input[1] = input[1].max(weights[1] * groups);
        }
        if groups < 1 || weights[1] * groups != input[1] || weights[0] % groups != 0 {
            return Err(format!("filters of {weights:?} with group={groups} do not suit an input of {input:?}"));
        }
        let output = image(step, &[input[0], weights[0]], &windows)?;
        Ok(Self { batch: input[0], channels: input[1], filters: weights[0], groups, windows, output })
    }

    pub fn output(self, element: ElementType) -> Result<Fact, String> {
        Fact::new(element, self.output)
    }
}

/// Once it succeeds, both the input and the weights are known to have at least three axes.
fn filter_windows(step: &Step, weights: &[Size]) -> Result<Vec<Window>, String> {
    let filter = weights.get(2..).unwrap_or_default();
    match step.ints("kernel_shape")? {
        Some(stated) if stated != filter => Err(format!("kernel_shape is {stated:?}, but the filters are {filter:?}")),
        _ => Window::all(step, filter),
    }
}

pub fn conv_transpose(step: &Step) -> Result<Fact, String> {
    let (input, weights) = (step.input(0)?, &step.input(1)?.shape);
    let windows = filter_windows(step, weights)?;
    if input.shape[1] != weights[0] {
        return Err(format!("filters of {weights:?} do not suit an input of {:?}", input.shape));
    }
    let is_same = step.node.text("auto_pad").is_some_and(|mode| mode.starts_with("SAME"));
    let side = |(window, extra): (&Window, Size)| match is_same {
        true => window.input * window.stride,
        false => (window.input - 1) * window.stride + window.span() + extra - window.padding[0] - window.padding[1],
    };
    let sides = match step.ints("output_shape")? {
        Some(stated) => counted("output_shape", stated, windows.len())?,
        None => windows.iter().zip(settings(step, "output_padding", windows.len(), 0)?).map(side).collect(),
    };
    input.shaped([vec![input.shape[0], weights[1] * step.int("group", 1)], sides].concat())
}

pub fn resize(step: &Step) -> Result<Fact, String> {
    let input = step.input(0)?;
    let axes = distinct_axes(&step.ints("axes")?.unwrap_or_else(|| (0..input.rank() as Size).collect()), input.rank())?;
    let old = axes.iter().map(|&axis| input.shape[axis] as f32);
    // Runtimes scale in single precision, which decides where a size is rounded down.
    let sizes = if step.optional(3).is_some_and(|sizes| sizes.count() > 0) {
        let sizes = counted("sizes", step.sizes(3)?, axes.len())?;
        let ratios = sizes.iter().zip(old.clone()).map(|(&new, old)| new as f32 / old);
        let scale = match step.node.text("keep_aspect_ratio_policy") {
            Some("not_larger") => ratios.reduce(f32::min),
            Some("not_smaller") => ratios.reduce(f32::max),
            _ => None,
        };
        scale.map_or(sizes, |scale| old.map(|size| (size * scale).round() as Size).collect())
    } else {
        let scales = counted("scales", scales(step)?, axes.len())?;
        old.zip(scales).map(|(size, scale)| (size * scale).floor() as Size).collect()
    };
    let mut shape = input.shape.clone();
    axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
    input.shaped(shape)
}

fn scales(step: &Step) -> Result<Vec<f32>, String> {
    if step.node.text("coordinate_transformation_mode") == Some("tf_crop_and_resize") {
        return Err("there is no rule for a crop that is scaled".to_owned());
    }
    let position = if step.inputs.len() > 2 { 2 } else { 1 };
    match step.node.floats("scales") {
        Some(scales) => Ok(scales.collect()),
        None => Ok(step.values(position)?.iter().map(|&scale| scale as f32).collect()),
    }
}
