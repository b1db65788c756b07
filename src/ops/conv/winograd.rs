//! Winograd's F(4x4, 3x3) and F(4x4, 5x5): two transforms around a batched GEMM. The host side of
//! `kernels/conv/winograd.cl`.

use ndarray::{Array2, Array4, ArrayView4, s};

use super::lowering::{copy_launch, reserve};
use super::{Conv, Geometry, Window};
use crate::ops::gemm::args::{in_scratch, int, long, rebind, strided};
use crate::ops::gemm::{Gemm, Math, packed, tiled};
use crate::types::source::{constants, kernel_file};
use crate::types::{Arg, Config, Description, Element, Family, Plan, Precision};

/// Each Winograd family has the knobs of the inner family that runs the GEMM between the transforms.
static TILED: Family = Family { name: "winograd", knobs: tiled::KNOBS, presets: &[] };
static PACKED: Family = Family { name: "winograd-packed", knobs: packed::KNOBS, presets: &[] };

pub static OUTER: [&Family; 2] = [&TILED, &PACKED];
static INNER: [&Family; 2] = [&tiled::FAMILY, &packed::FAMILY];

/// The side of a tile of the output.
const TILE: usize = 4;

/// Rows between the transforms are padded to a multiple of this, so that the GEMM can make its widest loads.
const PITCH: usize = 4;

/// The pairs of points for square filters with this side, in eighths. A side that has no transform has none.
fn pairs(filter: usize) -> &'static [u32] {
    match filter {
        // Their rounding error is under half that of the usual ±1 and ±2.
        3 => &[5, 12],
        // No other multiples of 1/16 give less rounding error in a tile's worst element.
        5 => &[4, 8, 16],
        _ => &[],
    }
}

/// The error allowed on zero-mean data, in roundings of Σ max|w| · max|x| over the channels.
pub fn roundings(geometry: &Geometry) -> f64 {
    if geometry.windows[0].filter == 3 { 512.0 } else { 4096.0 }
}

/// Whether there are transforms for these filters and this layout.
pub fn suits(geometry: &Geometry) -> bool {
    let filter = geometry.windows[0].filter;
    (geometry.windows.len(), geometry.channels_last) == (2, false)
        && geometry.windows.iter().all(|it| (it.filter, it.stride, it.dilation) == (filter, 1, 1))
        && !pairs(filter).is_empty()
}

/// The config of the inner GEMM, if `config` is of a Winograd family.
pub fn inner_config(config: &Config) -> Option<Config> {
    moved_between(config, OUTER, INNER)
}

/// The inverse of [`inner_config`].
pub fn outer_config(config: &Config) -> Option<Config> {
    moved_between(config, INNER, OUTER)
}

fn moved_between(config: &Config, from: [&Family; 2], to: [&'static Family; 2]) -> Option<Config> {
    from.iter().position(|family| family.name == config.family().name).map(|index| config.in_family(to[index]))
}

/// The tiles of an image, down and across.
pub fn tiles(geometry: &Geometry) -> [usize; 2] {
    [0, 1].map(|axis| geometry.windows[axis].output().div_ceil(TILE))
}

/// The points of a transformed tile, which are as many as the pixels of a patch.
fn points(geometry: &Geometry) -> usize {
    (TILE + geometry.windows[0].filter - 1).pow(2)
}

/// The padded filters of a group, and the padded tiles of all images.
fn pitches(geometry: &Geometry) -> [usize; 2] {
    let [down, across] = tiles(geometry);
    [geometry.per_group()[0], geometry.batch * down * across].map(|length| length.next_multiple_of(PITCH))
}

/// The shape of the transformed filters: points, groups, a group's channels, and its padded filters.
pub fn filters_shape(geometry: &Geometry) -> [usize; 4] {
    [points(geometry), geometry.groups, geometry.per_group()[1], pitches(geometry)[0]]
}

/// The elements of the transformed filters, the transformed patches and the GEMM's results.
fn lengths(geometry: &Geometry) -> [usize; 3] {
    let [filters, tiles] = pitches(geometry);
    [geometry.channels * filters, geometry.channels * tiles, geometry.groups * filters * tiles]
        .map(|each| points(geometry) * each)
}

/// The elements that the transforms read and write.
pub fn moved(conv: &Conv) -> usize {
    let (geometry, [filters, patches, results]) = (&conv.geometry, lengths(&conv.geometry));
    let shapes = [geometry.x_shape(), geometry.w_shape(), geometry.y_shape()];
    let [x, w, y] = shapes.map(|shape| shape.iter().product::<usize>());
    x + patches + results + y + if conv.keeps_filters() { 0 } else { w + filters }
}

pub fn gemm(conv: &Conv) -> Gemm {
    let (geometry, [filters, tiles]) = (&conv.geometry, pitches(&conv.geometry));
    let math = Math::new(conv.math.types.a, Precision::Ieee);
    Gemm::dense([filters, tiles, geometry.per_group()[1]], [true, false], points(geometry) * geometry.groups, math)
}

/// Puts the transforms before and after the GEMM's launches.
pub fn add_transforms(conv: &Conv, plan: &mut Plan, device: &Description) {
    let Conv { geometry, epilogue, .. } = conv;
    let ([filters, channels], [w_pitch, pitch]) = (geometry.per_group(), pitches(geometry));
    let (([bias, residual], kept), mut lengths) = (epilogue.positions(), lengths(geometry));
    let (y, w_count) = if conv.keeps_filters() { (kept + 1, 0) } else { (kept, geometry.channels * filters) };
    lengths[0] *= usize::from(w_count > 0);
    let [w_start, patches, results] = lengths.map(|length| reserve(conv, plan, length));

    let like_w = [channels * w_pitch, 1, w_pitch];
    let a = if conv.keeps_filters() { strided(kept, like_w) } else { in_scratch(w_start, like_w) };
    let b = in_scratch(patches, [channels * pitch, pitch, 1]);
    rebind(plan, &[a, b, in_scratch(results, [w_pitch * pitch, pitch, 1])]);

    let ([down, across], windows) = (tiles(geometry), [0, 1].map(|axis| geometry.windows[axis]));
    let count = geometry.batch * down * across;
    let tile_args = |start: usize, channels: usize, [height, width]: [usize; 2]| {
        let divisors = [count, down * across, across].map(Arg::divisor);
        [&[Arg::Scratch, long(start)][..], &divisors, &[pitch, channels, height, width].map(int)].concat()
    };
    let tensor = |operand: usize| [Arg::Buffer(operand), Arg::Offset(operand)];
    let to_points = [
        &tile_args(patches, geometry.channels, windows.map(|window| window.input))[..],
        &tensor(0),
        &windows.map(|window| int(window.padding[0])),
        &tensor(1),
        &[long(w_start), int(w_count), int(w_pitch), Arg::divisor(filters), Arg::divisor(channels)],
    ];
    let from_points = [
        &tile_args(results, geometry.filters, windows.map(Window::output))[..],
        &[Arg::divisor(filters), int(w_pitch), long(geometry.groups * w_pitch * pitch)],
        // An epilogue input that is not given is never read.
        &[y, bias.unwrap_or(0), residual.unwrap_or(0)].map(tensor).concat(),
    ];
    plan.launches.insert(0, copy_launch("to_points", w_count + geometry.channels * count, to_points.concat(), device));
    plan.launches.push(copy_launch("from_points", geometry.filters * count, from_points.concat(), device));

    let (filter, y_width) = (windows[0].filter, conv.alignment(windows[1].output()).min(TILE as u32));
    let pair_eighths = pairs(filter).iter().rfold(0, |bytes, eighths| (bytes << 8) | eighths);
    let own = [("FILTER_SIDE", filter as u32), ("PAIR_EIGHTHS", pair_eighths), ("Y_WIDTH", y_width)];
    plan.source.constants.extend(constants("", own));
    plan.source.parts.push(kernel_file("conv/winograd.cl"));
    epilogue.define(&mut plan.source, conv.math.types, device);
}

/// Transforms grouped filters as the kernel `to_points` does, but with one rounding. The padding holds zeros.
pub fn transform_filters<T: Element>(w: ArrayView4<'_, T>, groups: usize) -> Array4<T> {
    let (filters, channels, filter_side) = (w.dim().0 / groups, w.dim().1, w.dim().2);
    let positive = pairs(filter_side).iter().map(|eighths| f64::from(*eighths) / 8.0);
    let points = Vec::from_iter([0.0].into_iter().chain(positive.flat_map(|point| [point, -point])));
    let side = points.len() + 1;
    // A row evaluates a filter at one point, and divides by that point's distances from the others. The last is for
    // infinity.
    let to_points = Array2::from_shape_fn((side, filter_side), |(row, tap)| match points.get(row) {
        Some(point) => {
            let distances = points.iter().filter(|other| *other != point).map(|other| point - other);
            point.powi(tap as i32) / distances.product::<f64>()
        }
        None => f64::from(tap + 1 == filter_side),
    });
    let mut transformed = Array4::from_elem((side * side, groups, channels, filters.next_multiple_of(PITCH)), T::ZERO);
    for (index, filter) in w.outer_iter().enumerate() {
        for (channel, taps) in filter.outer_iter().enumerate() {
            let mut target = transformed.slice_mut(s![.., index / filters, channel, index % filters]);
            for (point, element) in target.iter_mut().enumerate() {
                let weight = |(i, j): (usize, usize)| to_points[[point / side, i]] * to_points[[point % side, j]];
                let sum: f64 = taps.indexed_iter().map(|(tap, value)| weight(tap) * value.to_exact().re).sum();
                *element = T::nearest(sum.into());
            }
        }
    }
    transformed
}
