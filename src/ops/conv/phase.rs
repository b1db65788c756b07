//! The sizes, along one axis, of the convolutions that make up a transposed convolution, and so a gradient.

use std::ops::Range;

use ndarray::Slice;
use num_integer::gcd;

use super::Window;

/// The part of an axis that a convolution reads, and the padding around it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub inside: Range<usize>,
    pub padding: [usize; 2],
}

/// One phase of a polyphase decomposition: input pixels a stride apart, which are all multiplied by the same taps. The
/// transpose gets them by a convolution of the output with those taps, at a stride of 1, so no inserted zero is ever
/// multiplied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phase {
    pub pixels: Slice,
    /// The phase's taps, from the last to the first.
    pub taps: Slice,
    /// The part of the output that the phase reads.
    pub outputs: Slice,
    /// The phase's own convolution, of those outputs with those taps.
    pub window: Window,
}

impl Footprint {
    /// The footprint of `extent` pixels from `start` on an axis of this length, unless they all lie outside.
    fn new(start: isize, extent: usize, length: usize) -> Option<Self> {
        let end = start + extent as isize;
        let [first, last] = [start, end].map(|place| place.clamp(0, length as isize));
        let padding = [first - start, end - last].map(|zeros| zeros as usize);
        (first < last).then_some(Self { inside: first as usize..last as usize, padding })
    }

    /// The footprint of a convolution on its input.
    pub fn of(window: Window) -> Option<Self> {
        Self::new(-(window.padding[0] as isize), window.receptive_field(window.output()), window.input)
    }
}

/// The phases that meet any output. All other pixels of the transpose are 0.
pub fn phases(window: Window) -> Vec<Phase> {
    let Window { input, filter, stride, .. } = window;
    let shared = gcd(stride, window.dilation);
    let (apart, dilation) = (stride / shared, window.dilation / shared);
    let phase = |last_tap: usize| {
        // Through its last tap, the phase's first pixel meets the output `-ahead`.
        let place = (last_tap * window.dilation) as isize - window.padding[0] as isize;
        let (ahead, first) = (place.div_euclid(stride as isize), place.rem_euclid(stride as isize));
        let pixels = input.checked_sub(first as usize).filter(|&rest| rest > 0)?.div_ceil(stride);
        let taps = last_tap / apart + 1;
        let Footprint { inside, padding } = Footprint::new(-ahead, pixels + (taps - 1) * dilation, window.output())?;
        Some(Phase {
            pixels: Slice::new(first, None, stride as isize),
            taps: Slice::new(0, Some(last_tap as isize + 1), -(apart as isize)),
            window: Window { input: inside.len(), filter: taps, stride: 1, dilation, padding },
            outputs: inside.into(),
        })
    };
    (filter.saturating_sub(apart)..filter).filter_map(phase).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Axis};

    use super::*;
    use crate::ops::conv::{Geometry, Windows};

    /// Each pixel, tap and output that the convolutions of the phases bring together.
    fn pairings(forward: Window) -> Vec<[usize; 3]> {
        let pick = |length: usize, slice| Array1::from_iter(0..length).slice_axis(Axis(0), slice).to_vec();
        let mut found = Vec::new();
        for Phase { pixels, taps, outputs, window } in phases(forward) {
            let (pixels, taps) = (pick(forward.input, pixels), pick(forward.filter, taps));
            let inside = Vec::from_iter(pick(forward.output(), outputs).into_iter().map(Some));
            assert_eq!([window.input, window.filter, window.output()], [inside.len(), taps.len(), pixels.len()]);
            let outputs = [vec![None; window.padding[0]], inside, vec![None; window.padding[1]]].concat();
            for (start, &pixel) in pixels.iter().enumerate() {
                let met = taps.iter().zip(outputs[start..].iter().step_by(window.dilation));
                found.extend(met.filter_map(|(&tap, &output)| Some([pixel, tap, output?])));
            }
        }
        found.sort_unstable();
        found
    }

    #[test]
    fn the_phases_make_each_product_of_the_forward_pass_once() {
        let mut checked = 0;
        for (input, filter, stride, dilation, before, after) in ndarray::indices((9, 5, 5, 5, 6, 4)) {
            let window = Window { input, filter, stride, dilation, padding: [before, after] };
            if Geometry::new(Windows::Plane([window, Window::UNIT])).check().is_ok() {
                let all = ndarray::indices((input, filter, window.output())).into_iter().map(<[usize; 3]>::from);
                let forward = all.filter(|&[pixel, tap, output]| pixel + before == output * stride + tap * dilation);
                assert_eq!(pairings(window), forward.collect::<Vec<_>>(), "{window:?}");
                checked += 1;
            }
        }
        assert!(checked > 5000);
    }
}
