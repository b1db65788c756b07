//! Implicit GEMM: each group's filters times its im2col matrix, which is never written out. The host side of `im2col.h`
//! and `channel_blocks.cl` in `kernels/conv/`.

use super::lowering::{Form, copy_launch, reserve};
use super::{Conv, Geometry};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::args::{ABSENT_INPUT, OperandArgs, in_scratch, int, long, rebind, strided};
use crate::ops::gemm::im2col::{Border, Im2col, Im2colVector, MASK_BITS};
use crate::types::source::kernel_file;
use crate::types::{Arg, Description, Launch, Plan};

const X: usize = 0;
const W: usize = 1;

pub fn gemm(conv: &Conv, form: Form) -> Gemm {
    let Conv { geometry, math, .. } = conv;
    let ([filters, channels], [taps, _, outputs]) = (geometry.per_group(), geometry.areas());
    let epilogue = conv.epilogue.clone();
    let dense = |sizes: [usize; 3], batch: usize| Gemm { epilogue, ..Gemm::dense(sizes, [false; 2], batch, *math) };
    if form == Form::Plain {
        let gemm = dense([filters, outputs, channels], geometry.batch * geometry.groups);
        return if conv.is_aligned { gemm } else { gemm.unaligned() };
    }
    let (block, pixels) = (math.types.a.widest_load(), conv.alignment(outputs));
    let (channels, vector, a_alignment) = match form {
        Form::ChannelBlocks => (channels.next_multiple_of(block as usize), Im2colVector::Channels(block), block),
        _ => {
            let vector = Im2colVector::Pixels(if geometry.is_pointwise() { pixels } else { 1 });
            (channels, vector, conv.alignment(channels.max(1) * taps))
        }
    };
    let border = match geometry.has_border() {
        false => Border::Absent,
        true if geometry.filter.iter().all(|side| *side <= MASK_BITS) => Border::Masks,
        true => Border::Coordinates,
    };
    let im2col = Im2col { has_taps: taps > 1, border };
    let gemm = dense([filters, geometry.batch * outputs, channels * taps], geometry.groups);
    gemm.with_im2col(im2col, vector, [a_alignment, pixels])
}

/// Binds the GEMM's plan to the convolution's operands.
pub fn bind(conv: &Conv, form: Form, plan: &mut Plan, device: &Description) {
    let geometry = &conv.geometry;
    let ([filters, channels], [taps, pixels, outputs]) = (geometry.per_group(), geometry.areas());
    // In a plain GEMM of one group, the batch entries are images, which share their filters and their bias.
    let per_entry = if geometry.groups > 1 { filters } else { 0 };
    let (copying, [w, x], planes) = match form {
        Form::ChannelBlocks => {
            let (launch, copies) = make_blocks(conv, plan, device);
            (Some(launch), copies, blocks(conv))
        }
        _ => {
            let w = strided(W, [per_entry * channels * taps, channels * taps, 1]);
            (None, [w, strided(X, [channels * pixels, pixels, 1])], channels)
        }
    };
    let (([bias, residual], y), like_y) = (conv.epilogue.positions(), [filters * outputs, outputs, 1]);
    let y = strided(y + usize::from(conv.keeps_filters()), like_y);
    let bias = bias.map_or(ABSENT_INPUT, |bias| strided(bias, [per_entry, 1, 0]));
    rebind(plan, &[w, x, y, bias, residual.map_or(ABSENT_INPUT, |residual| strided(residual, like_y))]);
    if form != Form::Plain {
        plan.launches.iter_mut().for_each(|launch| drop(launch.args.splice(..0, im2col_args(geometry, planes))));
    }
    plan.launches.splice(..0, copying);
}

/// The values of `IM2COL_PARAMETERS`, where a group of the input has `planes` channels, or blocks of them.
fn im2col_args(geometry: &Geometry, planes: usize) -> impl Iterator<Item = Arg> + use<> {
    let Geometry { input: [height, width], filter, stride, dilation, padding: [top, left, ..], .. } = *geometry;
    let [taps, pixels, outputs] = geometry.areas();
    let (image, gap) = (geometry.groups * planes * pixels, geometry.filters.saturating_sub(1) * outputs);
    let counts = [height, width, image, stride[0], stride[1], dilation[0], dilation[1], top, left, filter[0], gap];
    [outputs, geometry.output()[1], taps, filter[1]].map(Arg::divisor).into_iter().chain(counts.map(int))
}

/// The channel blocks that hold one group's channels.
fn blocks(conv: &Conv) -> usize {
    conv.geometry.per_group()[1].div_ceil(conv.math.types.a.widest_load() as usize)
}

/// The blocks in the copies of the filters and of the input.
fn block_counts(conv: &Conv) -> [usize; 2] {
    let (Geometry { batch, filters, groups, .. }, [taps, pixels, _]) = (conv.geometry, conv.geometry.areas());
    [filters * taps, batch * groups * pixels].map(|places| places * blocks(conv))
}

/// About the elements that making those copies reads and writes.
pub fn moved_to_blocks(conv: &Conv) -> usize {
    2 * block_counts(conv).iter().sum::<usize>() * conv.math.types.a.widest_load() as usize
}

/// The launch that makes the copies, and what the GEMM then takes for A and B.
fn make_blocks(conv: &Conv, plan: &mut Plan, device: &Description) -> (Launch, [OperandArgs; 2]) {
    let ([filters, channels], [taps, pixels, _]) = (conv.geometry.per_group(), conv.geometry.areas());
    let (width, counts) = (conv.math.types.a.widest_load() as usize, block_counts(conv));
    let [w_start, x_start] = counts.map(|count| reserve(conv, plan, count * width));
    let tensor = |operand: usize, start: usize, area: usize, count: usize| {
        [Arg::Buffer(operand), Arg::Offset(operand), long(start / width), Arg::divisor(area), int(count)]
    };
    let own = [Arg::Scratch, Arg::divisor(blocks(conv)), int(channels)];
    let args = [&tensor(W, w_start, taps, counts[0])[..], &tensor(X, x_start, pixels, counts[1]), &own].concat();
    plan.source.parts.push(kernel_file("conv/channel_blocks.cl"));
    let (k, image) = (blocks(conv) * width * taps, blocks(conv) * width * pixels);
    let copies = [in_scratch(w_start, [filters * k, k, 1]), in_scratch(x_start, [image, 0, 0])];
    (copy_launch("make_blocks", counts[0] + counts[1], args, device), copies)
}
