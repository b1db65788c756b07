//! Implicit GEMM: each group's filters times its im2col matrix, which is never written out. The host side of `im2col.h`
//! and `channel_blocks.cl` in `kernels/conv/`.
//!
//! The rows of C must be contiguous. So in NCHW the filters are A and the im2col matrix is B, and in NHWC it is the
//! other way round.

use super::lowering::{Form, copy_launch, reserve};
use super::{Conv, Geometry, Window};
use crate::ops::gemm::args::{ABSENT_INPUT, OperandArgs, in_scratch, int, long, rebind, strided, transposed};
use crate::ops::gemm::im2col::{Border, Im2col, mask_bits};
use crate::ops::gemm::{Access, Gemm};
use crate::types::source::kernel_file;
use crate::types::{Arg, Description, Launch, Plan};

const X: usize = 0;
const W: usize = 1;

pub fn gemm(conv: &Conv, form: Form) -> Gemm {
    let Conv { geometry, math, .. } = conv;
    let ([filters, _], [taps, _, outputs]) = (geometry.per_group(), geometry.areas());
    let (channels, columns) = (padded_channels(conv, form), geometry.batch * outputs);
    let epilogue = conv.epilogue.clone();
    let dense = |sizes: [usize; 3], batch: usize| Gemm { epilogue, ..Gemm::dense(sizes, [false; 2], batch, *math) };
    if form == Form::Plain && !geometry.channels_last {
        let gemm = dense([filters, outputs, channels], geometry.batch * geometry.groups);
        return if conv.is_aligned { gemm } else { gemm.unaligned() };
    }
    let along_k = |length: usize| {
        let alignment = if form == Form::ChannelBlocks { math.types.a.widest_load() } else { conv.alignment(length) };
        Access { along_k: true, alignment }
    };
    let (w, im2col) = (along_k(channels.max(1) * taps), (form != Form::Plain).then(|| im2col(geometry)));
    if geometry.channels_last {
        let gemm = dense([columns, filters, channels * taps], geometry.groups);
        let (a, c_alignment) = (along_k(channels.max(1)), conv.alignment(filters.max(1)));
        return Gemm { a, b: w, c_alignment, im2col, epilogue: conv.epilogue.swapped(), ..gemm };
    }
    let c_alignment = conv.alignment(outputs);
    let pixels = Access { along_k: false, alignment: if geometry.is_pointwise() { c_alignment } else { 1 } };
    let b = if form == Form::ChannelBlocks { along_k(channels) } else { pixels };
    Gemm { a: w, b, c_alignment, im2col, ..dense([filters, columns, channels * taps], geometry.groups) }
}

fn im2col(geometry @ &Geometry { windows, channels_last, .. }: &Geometry) -> Im2col {
    let border = match windows.iter().any(|window| window.has_border()) {
        false => Border::Absent,
        true if windows.iter().all(|window| window.filter <= mask_bits(windows.len())) => Border::Masks,
        true => Border::Coordinates,
    };
    Im2col { axes: windows.len(), channels_last, has_taps: geometry.areas()[0] > 1, border }
}

/// The channels of a group as the GEMM sees them, with the zeros that fill the last channel block.
fn padded_channels(conv: &Conv, form: Form) -> usize {
    let block = if form == Form::ChannelBlocks { conv.math.types.a.widest_load() as usize } else { 1 };
    conv.geometry.per_group()[1].next_multiple_of(block)
}

/// In NHWC the kernel's offsets count padded channels, so a copy must keep within the limits of any tensor. In NCHW
/// they count blocks, of which there are never more than elements.
pub fn check_padded(conv: &Conv, form: Form) -> Result<(), String> {
    let channels = conv.geometry.groups * padded_channels(conv, form);
    if conv.geometry.channels_last { Geometry { channels, ..conv.geometry }.check() } else { Ok(()) }
}

/// Binds the GEMM's plan to the convolution's operands.
pub fn bind(conv: &Conv, form: Form, plan: &mut Plan, device: &Description) {
    let geometry @ &Geometry { groups, channels_last, .. } = &conv.geometry;
    let ([filters, _], [taps, pixels, outputs]) = (geometry.per_group(), geometry.areas());
    let (channels, copies) = (padded_channels(conv, form), (form == Form::ChannelBlocks).then(|| copies(conv, plan)));
    let input = |operand: usize, strides: [usize; 3]| match copies {
        Some(starts) => in_scratch(starts[operand], strides),
        None => strided(operand, strides),
    };
    // The strides of a tensor of images, for groups, channels and pixels.
    let images =
        |each: usize, area: usize| if channels_last { [each, 1, groups * each] } else { [each * area, area, 1] };
    // In a plain GEMM of one group in NCHW, the batch entries are images, which share their filters and their bias.
    let per_entry = if groups > 1 { filters } else { 0 };
    let (([bias, residual], y), like_y) = (conv.epilogue.positions(), images(filters, outputs));
    let mut operands: [OperandArgs; 5] = [
        input(W, [per_entry * channels * taps, channels * taps, 1]),
        input(X, images(channels, pixels)),
        strided(y + usize::from(conv.keeps_filters()), like_y),
        bias.map_or(ABSENT_INPUT, |bias| strided(bias, [per_entry, 1, 0])),
        residual.map_or(ABSENT_INPUT, |residual| strided(residual, like_y)),
    ];
    if channels_last {
        operands = operands.map(transposed);
        operands.swap(0, 1);
    }
    rebind(plan, &operands);
    if form != Form::Plain {
        let planes = if copies.is_some() && !channels_last { blocks(conv) } else { channels };
        plan.launches.iter_mut().for_each(|launch| drop(launch.args.splice(..0, im2col_args(geometry, planes))));
    }
    if let Some(starts) = copies {
        plan.source.parts.push(kernel_file("conv/channel_blocks.cl"));
        plan.launches.insert(0, make_blocks(conv, starts, device));
    }
}

/// The values of `IM2COL_PARAMETERS`, where a group of the input has `planes` channels, or blocks of them.
fn im2col_args(geometry: &Geometry, planes: usize) -> Vec<Arg> {
    let ([taps, pixels, outputs], all_planes) = (geometry.areas(), geometry.groups * planes);
    let (inner_k, gap) =
        (if geometry.channels_last { planes } else { taps }, geometry.filters.saturating_sub(1) * outputs);
    let mut args =
        [&[outputs, inner_k].map(Arg::divisor)[..], &[all_planes * pixels, all_planes, gap].map(int)].concat();
    for &window @ Window { input, filter, stride, dilation, padding } in geometry.windows.iter() {
        args.extend([window.output(), filter].map(Arg::divisor));
        args.extend([input, stride, dilation, padding[0]].map(int));
    }
    args
}

/// The channel blocks that hold one group's channels.
fn blocks(conv: &Conv) -> usize {
    conv.geometry.per_group()[1].div_ceil(conv.math.types.a.widest_load() as usize)
}

/// The blocks in the copies of x and w.
fn block_counts(conv: &Conv) -> [usize; 2] {
    let (Geometry { batch, filters, groups, .. }, [taps, pixels, _]) = (conv.geometry, conv.geometry.areas());
    [batch * groups * pixels, filters * taps].map(|places| places * blocks(conv))
}

/// About the elements that making those copies reads and writes.
pub fn moved_to_blocks(conv: &Conv) -> usize {
    2 * block_counts(conv).iter().sum::<usize>() * conv.math.types.a.widest_load() as usize
}

/// Reserves scratch for the copies of x and w, and returns where each starts.
fn copies(conv: &Conv, plan: &mut Plan) -> [usize; 2] {
    block_counts(conv).map(|count| reserve(conv, plan, count * conv.math.types.a.widest_load() as usize))
}

/// The launch that makes the copies. In NHWC it takes each pixel for an image, and so only pads the channels.
fn make_blocks(conv: &Conv, starts: [usize; 2], device: &Description) -> Launch {
    let (width, counts) = (conv.math.types.a.widest_load() as usize, block_counts(conv));
    let [taps, pixels, _] = if conv.geometry.channels_last { [1; 3] } else { conv.geometry.areas() };
    let tensor = |at: usize, area: usize| {
        [Arg::Buffer(at), Arg::Offset(at), long(starts[at] / width), Arg::divisor(area), int(counts[at])]
    };
    let own = [Arg::Scratch, Arg::divisor(blocks(conv)), int(conv.geometry.per_group()[1])];
    copy_launch("make_blocks", counts[X] + counts[W], [&tensor(W, taps)[..], &tensor(X, pixels), &own].concat(), device)
}
