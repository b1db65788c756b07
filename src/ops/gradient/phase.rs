//! The sizes, along one axis, of the convolutions that give a convolution's gradients.
//!
//! The forward convolution pairs output `o` and tap `t` with pixel `o · stride + t · dilation − padding`.

use std::ops::Range;

use ndarray::Slice;
use num_integer::gcd;

use crate::ops::conv::Geometry;

/// The part of an axis that a convolution reads, and the padding around it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub inside: Range<usize>,
    pub padding: [usize; 2],
}

/// One phase of a polyphase decomposition: input pixels a stride apart, which are all multiplied by the same taps.
/// Their gradient is a convolution of the output's gradient with those taps, at a stride of 1, so no inserted zero is
/// ever multiplied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phase {
    pub pixels: Slice,
    /// The phase's taps, from the last to the first.
    pub taps: Slice,
    pub dilation: usize,
    /// The part of the output's gradient that the phase reads.
    pub footprint: Footprint,
}

impl Footprint {
    /// The footprint of `extent` pixels from `start` on an axis of this length, unless they all lie outside.
    fn new(start: isize, extent: usize, length: usize) -> Option<Self> {
        let end = start + extent as isize;
        let [first, last] = [start, end].map(|place| place.clamp(0, length as isize));
        let padding = [first - start, end - last].map(|zeros| zeros as usize);
        (first < last).then_some(Self { inside: first as usize..last as usize, padding })
    }

    /// The footprint of the forward convolution on its input.
    pub fn of_forward(geometry: &Geometry, axis: usize) -> Option<Self> {
        let (outputs, taps) = (geometry.output()[axis], geometry.filter[axis]);
        let extent = (outputs - 1) * geometry.stride[axis] + (taps - 1) * geometry.dilation[axis] + 1;
        Self::new(-(geometry.padding[axis] as isize), extent, geometry.input[axis])
    }
}

/// The phases that contribute to any output. The gradient of all other pixels is 0.
pub fn phases(geometry: &Geometry, axis: usize) -> Vec<Phase> {
    let (stride, taps, length) = (geometry.stride[axis], geometry.filter[axis], geometry.input[axis]);
    let shared = gcd(stride, geometry.dilation[axis]);
    let (apart, dilation) = (stride / shared, geometry.dilation[axis] / shared);
    let phase = |last_tap: usize| {
        // Through its last tap, the phase's first pixel contributes to the output `-ahead`.
        let place = (last_tap * geometry.dilation[axis]) as isize - geometry.padding[axis] as isize;
        let (ahead, first) = (place.div_euclid(stride as isize), place.rem_euclid(stride as isize));
        let pixels = length.checked_sub(first as usize).filter(|&rest| rest > 0)?.div_ceil(stride);
        Some(Phase {
            pixels: Slice::new(first, None, stride as isize),
            taps: Slice::new(0, Some(last_tap as isize + 1), -(apart as isize)),
            dilation,
            footprint: Footprint::new(-ahead, pixels + last_tap / apart * dilation, geometry.output()[axis])?,
        })
    };
    (taps.saturating_sub(apart)..taps).filter_map(phase).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Axis};

    use super::*;

    /// Each pixel, tap and output that the convolutions of the phases bring together.
    fn pairings(geometry: &Geometry) -> Vec<[usize; 3]> {
        let pick = |length: usize, slice| Array1::from_iter(0..length).slice_axis(Axis(0), slice).to_vec();
        let mut found = Vec::new();
        for Phase { pixels, taps, dilation, footprint: Footprint { inside, padding } } in phases(geometry, 0) {
            let (pixels, taps) = (pick(geometry.input[0], pixels), pick(geometry.filter[0], taps));
            let outputs = [vec![None; padding[0]], inside.map(Some).collect(), vec![None; padding[1]]].concat();
            assert_eq!(outputs.len(), pixels.len() + (taps.len() - 1) * dilation);
            for (window, &pixel) in pixels.iter().enumerate() {
                let met = taps.iter().zip(outputs[window..].iter().step_by(dilation));
                found.extend(met.filter_map(|(&tap, &output)| Some([pixel, tap, output?])));
            }
        }
        found.sort_unstable();
        found
    }

    #[test]
    fn the_phases_make_each_product_of_the_forward_pass_once() {
        let mut checked = 0;
        for (length, taps, stride, dilation, before, after) in ndarray::indices((9, 5, 5, 5, 6, 4)) {
            let plain = Geometry::plain([1, 1, length, 1], [1, taps, 1]);
            let geometry =
                Geometry { stride: [stride, 1], dilation: [dilation, 1], padding: [before, 0, after, 0], ..plain };
            if geometry.check().is_ok() {
                let all = ndarray::indices((length, taps, geometry.output()[0])).into_iter().map(<[usize; 3]>::from);
                let forward = all.filter(|&[pixel, tap, output]| pixel + before == output * stride + tap * dilation);
                assert_eq!(pairings(&geometry), forward.collect::<Vec<_>>(), "{geometry:?}");
                checked += 1;
            }
        }
        assert!(checked > 5000);
    }
}
