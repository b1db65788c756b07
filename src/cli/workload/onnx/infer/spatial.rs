//! Convolution, pooling and resizing: operators on the spatial axes, which follow the batch and the channels.

use num_integer::Integer;

use super::context::{Domain, NodeContext, with_length};
use super::tensor::{Size, TensorInfo, distinct_axes};
use crate::error::quoted;
use crate::onnx::element::ElementType;

/// The largest filter, stride, dilation or padding, so that a few of them can be multiplied without overflow.
const MAX_ATTRIBUTE: Size = 1 << 30;

/// A filter's sliding window along one axis.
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
    fn all(ctx: &NodeContext, filter: &[Size]) -> Result<Vec<Self>, String> {
        let (shape, axes) = (channels_first(ctx, 0)?, filter.len());
        if axes == 0 || shape.len() != axes + 2 || !filter.iter().all(|size| (1..=MAX_ATTRIBUTE).contains(size)) {
            return Err(format!("a filter of {filter:?} does not suit an input of {shape:?}"));
        }
        let (strides, dilations) = (per_axis(ctx, "strides", axes, 1)?, per_axis(ctx, "dilations", axes, 1)?);
        let pads = per_axis(ctx, "pads", 2 * axes, 0)?;
        let auto_pad = ctx.node.text("auto_pad").unwrap_or_default();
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

    /// With `ceil_mode`, a last window that overhangs the end counts too, unless it starts beyond the input.
    fn output_size(self, ceil_mode: bool) -> Result<Size, String> {
        let padded = self.input + self.padding[0] + self.padding[1];
        let room = padded - self.span() + if ceil_mode { self.stride - 1 } else { 0 };
        if room < 0 {
            return Err(format!("a filter that spans {} is larger than its padded input of {padded}", self.span()));
        }
        let last = room / self.stride;
        Ok(last + Size::from(!ceil_mode || last * self.stride < self.input + self.padding[0]))
    }
}

/// An attribute with `count` entries, each at least `least`, which is also their default.
fn per_axis(ctx: &NodeContext, name: &str, count: usize, least: Size) -> Result<Vec<Size>, String> {
    let list = ctx.ints(name)?.filter(|list| !list.is_empty()).unwrap_or_else(|| vec![least; count]);
    if !list.iter().all(|entry| (least..=MAX_ATTRIBUTE).contains(entry)) {
        return Err(format!("{name} is {list:?}, but each must be from {least} to {MAX_ATTRIBUTE}"));
    }
    with_length(name, list, count)
}

/// Some of ONNX Runtime's operators take and give NHWC.
fn is_channels_last(ctx: &NodeContext) -> bool {
    ctx.node.operator().starts_with("Nhwc") || ctx.flag("channels_last")
}

/// An input's shape with the channels second, as in NCHW. Only `NhwcConv` also has its filters in NHWC.
fn channels_first(ctx: &NodeContext, position: usize) -> Result<Vec<Size>, String> {
    let mut shape = ctx.input(position)?.shape.clone();
    if shape.len() > 2 && if position == 0 { is_channels_last(ctx) } else { ctx.node.operator() == "NhwcConv" } {
        shape[1..].rotate_right(1);
    }
    Ok(shape)
}

/// The shape of the output. `outer` are its batch and its channels.
fn output_shape(ctx: &NodeContext, outer: &[Size], windows: &[Window]) -> Result<Vec<Size>, String> {
    let dims = windows.iter().map(|window| window.output_size(ctx.flag("ceil_mode")));
    let mut shape: Vec<Size> = outer.iter().copied().map(Ok).chain(dims).collect::<Result<_, _>>()?;
    if is_channels_last(ctx) {
        shape[1..].rotate_left(1);
    }
    Ok(shape)
}

pub fn pool(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let (input, windows) = (ctx.input(0)?, Window::all(ctx, &ctx.ints("kernel_shape")?.unwrap_or_default())?);
    input.shaped(output_shape(ctx, &channels_first(ctx, 0)?[..2], &windows)?)
}

pub struct Convolution {
    pub batch: Size,
    pub channels: Size,
    pub filters: Size,
    pub groups: Size,
    pub windows: Vec<Window>,
    pub channels_last: bool,
    /// What lengthens each axis of the output, if it is transposed.
    pub output_padding: Option<Vec<Size>>,
    output: Vec<Size>,
}

impl Convolution {
    pub fn of(ctx: &NodeContext) -> Result<Self, String> {
        if ctx.node.operator() == "ConvTranspose" {
            return Self::transposed(ctx);
        }
        let weights = channels_first(ctx, if ctx.node.operator() == "QLinearConv" { 3 } else { 1 })?;
        let (mut input, windows, groups) =
            (channels_first(ctx, 0)?, filter_windows(ctx, &weights)?, ctx.int("group", 1));
        // NCHWc pads the channels to a multiple of the block, which only the filters' shape shows.
        if ctx.operator().0 == Domain::Nchwc {
            input[1] = input[1].max(weights[1] * groups);
        }
        if groups < 1 || weights[1] * groups != input[1] || weights[0] % groups != 0 {
            return Err(format!("filters of {weights:?} with group={groups} do not suit an input of {input:?}"));
        }
        let output = output_shape(ctx, &[input[0], weights[0]], &windows)?;
        let (batch, channels, filters, channels_last) = (input[0], input[1], weights[0], is_channels_last(ctx));
        Ok(Self { batch, channels, filters, groups, windows, channels_last, output_padding: None, output })
    }

    /// Where the node states the size of its output, the padding follows from that.
    fn transposed(ctx: &NodeContext) -> Result<Self, String> {
        let (input, weights, groups) = (&ctx.input(0)?.shape, &ctx.input(1)?.shape, ctx.int("group", 1));
        let mut windows = filter_windows(ctx, weights)?;
        if input[1] != weights[0] {
            return Err(format!("filters of {weights:?} do not suit an input of {input:?}"));
        }
        let (axes, auto_pad) = (windows.len(), ctx.node.text("auto_pad").unwrap_or_default());
        let stated = ctx.ints("output_shape")?.map(|sides| with_length("output_shape", sides, axes)).transpose()?;
        let mut output_padding = per_axis(ctx, "output_padding", axes, 0)?;
        let mut output = vec![input[0], weights[1] * groups];
        for (axis, (window, extra)) in windows.iter_mut().zip(&mut output_padding).enumerate() {
            let whole = (window.input - 1) * window.stride + window.span() + *extra;
            let same = auto_pad.starts_with("SAME").then_some(window.input * window.stride);
            if let Some(side) = stated.as_ref().map(|sides| sides[axis]).or(same) {
                let (half, cropped) = ((whole - side).max(0) / 2, (whole - side).max(0));
                window.padding = if auto_pad == "SAME_UPPER" { [half, cropped - half] } else { [cropped - half, half] };
                *extra += (side - whole).max(0);
                output.push(side);
            } else {
                output.push(whole - window.padding[0] - window.padding[1]);
            }
        }
        let (batch, channels, filters, output_padding) = (input[0], input[1], output[1], Some(output_padding));
        Ok(Self { batch, channels, filters, groups, windows, channels_last: false, output_padding, output })
    }

    pub fn output(self, element: ElementType) -> Result<TensorInfo, String> {
        TensorInfo::new(element, self.output)
    }
}

/// Once it succeeds, both the input and the weights are known to have at least three axes.
fn filter_windows(ctx: &NodeContext, weights: &[Size]) -> Result<Vec<Window>, String> {
    let filter = weights.get(2..).unwrap_or_default();
    match ctx.ints("kernel_shape")? {
        Some(stated) if stated != filter => Err(format!("kernel_shape is {stated:?}, but the filters are {filter:?}")),
        _ => Window::all(ctx, filter),
    }
}

pub fn resize(ctx: &NodeContext) -> Result<TensorInfo, String> {
    let input = ctx.input(0)?;
    let axes = distinct_axes(&ctx.ints("axes")?.unwrap_or_else(|| (0..input.rank() as Size).collect()), input.rank())?;
    let old = axes.iter().map(|&axis| input.shape[axis] as f32);
    // Runtimes scale in single precision, which decides where a size is rounded down.
    let sizes = if ctx.optional(3).is_some_and(|sizes| sizes.count() > 0) {
        let sizes = with_length("sizes", ctx.sizes(3)?, axes.len())?;
        let ratios = sizes.iter().zip(old.clone()).map(|(&new, old)| new as f32 / old);
        let scale = match ctx.node.text("keep_aspect_ratio_policy") {
            Some("not_larger") => ratios.reduce(f32::min),
            Some("not_smaller") => ratios.reduce(f32::max),
            _ => None,
        };
        scale.map_or(sizes, |scale| old.map(|size| (size * scale).round() as Size).collect())
    } else {
        let scales = with_length("scales", scales(ctx)?, axes.len())?;
        old.zip(scales).map(|(size, scale)| (size * scale).floor() as Size).collect()
    };
    let mut shape = input.shape.clone();
    axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
    input.shaped(shape)
}

fn scales(ctx: &NodeContext) -> Result<Vec<f32>, String> {
    if ctx.node.text("coordinate_transformation_mode") == Some("tf_crop_and_resize") {
        return Err("there is no rule for a crop that is scaled".to_owned());
    }
    let position = if ctx.inputs.len() > 2 { 2 } else { 1 };
    match ctx.node.floats("scales") {
        Some(scales) => Ok(scales.collect()),
        None => Ok(ctx.values(position)?.iter().map(|&scale| scale as f32).collect()),
    }
}
