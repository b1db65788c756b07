//! The `direct` family: direct convolution, for depthwise layers. Its kernel is `kernels/conv/direct.cl`.

use super::{Conv, Geometry, Window};
use crate::ops::gemm::args::int;
use crate::ops::problem::{Problem, require};
use crate::ops::program::uniform_program;
use crate::ops::{Op, TransferredConfig};
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Arg, Config, Description, Family, Launch, Plan};

knobs! {
    /// The filters that one work-item computes.
    filters: [1, 2, 4, 8], absent 1;
    /// Rows of a work-item's tile of the output.
    rows: [1, 2, 4, 7, 8], absent 4;
    /// Columns of a work-item's tile of the output.
    columns: [1, 2, 4, 8], absent 1;
    /// The work-group size, as far as the device allows.
    threads: [32, 64, 128, 256], absent 128;
}

pub static FAMILY: Family = Family { name: "direct", knobs: KNOBS, presets: &[] };

/// More multiply-adds for a channel take long to build, and a larger patch does not fit in registers.
const MAX_UNROLLED: usize = 1024;
const MAX_PATCH: usize = 256;

/// Up to these many filters and channels in a group, this family is the first default, and is a default at all.
const BEST_UP_TO: usize = 4;
const TRIED_UP_TO: usize = 16;

/// llvmpipe leaves a kernel's loops after 65,535 iterations. Nested ones make several for each multiply-add.
const LLVMPIPE_WORK: usize = 10_000;

pub fn owns(config: &Config) -> bool {
    config.family().name == FAMILY.name
}

pub fn plan(conv: &Conv, config: &Config, device: &Description) -> Result<Plan, String> {
    let (Conv { geometry, epilogue, .. }, knobs) = (conv, Knobs::from(config));
    let (Geometry { batch, groups, windows, channels_last, .. }, [filters, channels]) =
        (*geometry, geometry.per_group());
    let volume @ [depth, height, width] = windows.as_volume();
    let [own_filters, rows, columns] = [knobs.filters, knobs.rows, knobs.columns].map(|knob| knob as usize);
    let patch = height.receptive_field(rows).saturating_mul(width.receptive_field(columns));
    let unrolled = own_filters * rows * columns * height.filter * width.filter;
    require(patch <= MAX_PATCH, || format!("a work-item would hold {patch} pixels"))?;
    require(unrolled <= MAX_UNROLLED, || format!("it would unroll {unrolled} multiply-adds"))?;
    let is_too_deep = device.limits_loops() && (channels * depth.filter + 1) * (patch + unrolled) > LLVMPIPE_WORK;
    require(!is_too_deep, || format!("llvmpipe cannot sum {channels} channels with it"))?;

    let [y_depth, y_height, y_width] = volume.map(Window::output);
    let blocks = [y_width.div_ceil(columns), y_height.div_ceil(rows), y_depth, filters.div_ceil(own_filters), groups];
    let ([bias, residual], y) = epilogue.positions();
    // An epilogue input that is not given is never read.
    let operands = [0, 1, bias.unwrap_or(0), residual.unwrap_or(0), y + usize::from(conv.keeps_filters())];
    let args = (operands.into_iter().flat_map(|operand| [Arg::Buffer(operand), Arg::Offset(operand)]))
        .chain(blocks.map(Arg::divisor))
        .chain([batch, filters, channels, depth.input, height.input, width.input, y_height, y_width].map(int))
        .chain(volume.map(|window| int(window.padding[0])));
    let work_items = batch * blocks.iter().product::<usize>();
    let group_size = device.max_group_size.min(knobs.threads as usize);
    let launch = Launch::new("convolve", work_items.div_ceil(group_size), group_size, args.collect());

    let mut macros = constants("", [("FILTERS", knobs.filters), ("ROWS", knobs.rows), ("COLUMNS", knobs.columns)]);
    macros.extend(constants("", [("HAS_DEPTH", (windows.len() > 2).into()), ("CHANNELS_LAST", channels_last.into())]));
    for (axis, Window { filter, stride, dilation, .. }) in ["D", "H", "W"].into_iter().zip(volume) {
        let sizes = [("FILTER", filter), ("STRIDE", stride), ("DILATION", dilation)];
        macros.extend(sizes.map(|(name, size)| (format!("{name}_{axis}"), size as u32)));
    }
    let mut source = uniform_program("conv/direct.cl", conv.math.types.a, macros, device);
    epilogue.define(&mut source, conv.math.types, device);
    let launches = (work_items > 0).then_some(launch).into_iter().collect();
    Ok(Plan { source, launches, scratch_bytes: 0, counters: 0 })
}

/// Two small images, with a full block of filters and a ragged one.
pub fn smoke_test(conv: &Conv, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
    let geometry = Geometry { batch: 2, ..conv.geometry.shrunk([Knobs::from(config).filters as usize, 0]) };
    geometry.check()?;
    let small = Conv { geometry, ..conv.clone() };
    plan(&small, config, device).map(|plan| (Op::Conv(small), plan))
}

/// Whether no GEMM is likely to be faster.
pub fn is_best(conv: &Conv) -> bool {
    conv.geometry.per_group().iter().all(|count| *count <= BEST_UP_TO)
}

/// The most promising come first. With one column each, neighbouring work-items read neighbouring pixels.
pub fn defaults(conv: &Conv) -> Vec<Config> {
    let (counts @ [filters, _], [height, _]) = (conv.geometry.per_group(), output_layer(conv));
    let (filters, rows) = (filters.next_power_of_two().min(4), if height % 7 == 0 { 7 } else { 8 });
    let shapes = [(rows, 1), (4, 2), (4, 1), (2, 2), (1, 1)].into_iter();
    let shapes = shapes.filter(|(rows, _)| *rows <= height && counts.iter().all(|count| *count <= TRIED_UP_TO));
    shapes
        .flat_map(|(rows, columns)| FAMILY.config(&format!("filters={filters},rows={rows},columns={columns}")))
        .collect()
}

/// The height and the width of the output.
fn output_layer(conv: &Conv) -> [usize; 2] {
    let [_, height, width] = conv.geometry.windows.as_volume();
    [height, width].map(Window::output)
}

/// A config transfers between layers with the same filter size, stride, group size, layout and type. The score is the
/// distance between their output sizes.
pub fn transferred(conv: &Conv, other: &Conv, winner: &Config, device: &Description) -> Option<TransferredConfig> {
    let kind = |Conv { geometry, math, .. }: &Conv| {
        let windows = geometry.windows.as_volume().map(|window| (window.filter, window.stride));
        (windows, geometry.per_group(), geometry.channels_last, math.types.a)
    };
    let doublings = |axis: usize| (output_layer(conv)[axis] as f64 / output_layer(other)[axis] as f64).log2().abs();
    let score = doublings(0) + doublings(1);
    let suits = kind(conv) == kind(other) && score < 3.0 && conv.plan(winner, device).is_ok();
    suits.then(|| TransferredConfig { config: winner.clone(), is_close: score < 1.0, score })
}
