//! Transposed convolutions. One takes the output of a convolution back to the shape of its input, with the same
//! filters. It runs as one plain convolution for each [`Phase`] of the stride, so it needs no kernel of its own.

use ndarray::Slice;

use super::phase::{Phase, phases};
use super::{Geometry, Window};
use crate::ops::problem::require;
use crate::types::view::{self, PerAxis};

/// Each phase takes several launches, so a call with more would be of no use.
const MAX_PHASES: u128 = 1 << 16;

/// A convolution, or its transpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layer {
    /// The sizes of the convolution. Its transpose reads a tensor shaped as its y, and writes one shaped as its x.
    pub geometry: Geometry,
    /// Whether the layer is the transpose.
    pub is_transposed: bool,
}

/// The plain convolution that gives one phase of a transposed convolution.
#[derive(Debug)]
pub struct PhaseConvolution {
    pub geometry: Geometry,
    phases: Vec<Phase>,
}

impl From<Geometry> for Layer {
    fn from(geometry: Geometry) -> Self {
        Self { geometry, is_transposed: false }
    }
}

impl Layer {
    /// The transposed convolution whose own input has the channels and the sides of `given`, and whose output has its
    /// `filters`. The padding crops that output, and `output_padding` lengthens each of its axes at the end.
    pub fn transposed(given: Geometry, output_padding: &[usize]) -> Result<Self, String> {
        given.check_each_size()?;
        let mut windows = given.windows;
        for (window, &extra) in windows.iter_mut().zip(output_padding) {
            let Window { input, stride, padding: [before, after], .. } = *window;
            require(input > 0, || "a transposed convolution needs an image with pixels".to_owned())?;
            require(extra < stride, || {
                format!("the output padding is {extra}, but must be under the stride, {stride}")
            })?;
            let whole = window.receptive_field(input) + extra;
            let refusal = || format!("a padding of {before} and {after} crops more than the output's {whole} pixels");
            window.input = whole.checked_sub(before + after).ok_or_else(refusal)?;
        }
        let geometry = Geometry { channels: given.filters, filters: given.channels, windows, ..given };
        geometry.check().map_err(|cause| format!("it is the transpose of a convolution that is too large: {cause}"))?;
        let count = view::elements(&windows.sizes(|it| it.filter.min(it.stride)).collect::<PerAxis<_>>());
        require(count <= MAX_PHASES, || format!("its stride has {count} phases, and the limit is {MAX_PHASES}"))?;
        Ok(Self { geometry, is_transposed: true })
    }

    /// The shape of its result.
    pub fn output_shape(&self) -> PerAxis<usize> {
        if self.is_transposed { self.geometry.x_shape() } else { self.geometry.y_shape() }
    }

    /// The plain convolutions that compute it.
    pub fn convolutions(&self) -> Vec<Geometry> {
        match self.is_transposed {
            true => self.geometry.phase_convolutions().iter().map(|phase| phase.geometry).collect(),
            false => vec![self.geometry],
        }
    }
}

impl Geometry {
    /// The convolutions that make up the transpose. Within each group, filters and channels change places.
    pub(crate) fn phase_convolutions(&self) -> Vec<PhaseConvolution> {
        let mut combinations = if self.is_empty() { Vec::new() } else { vec![Vec::new()] };
        for along_axis in self.windows.iter().copied().map(phases) {
            let extended = |earlier: &Vec<Phase>, phase: &Phase| [&earlier[..], std::slice::from_ref(phase)].concat();
            let all = combinations.iter().flat_map(|earlier| along_axis.iter().map(|phase| extended(earlier, phase)));
            combinations = all.collect();
        }
        let convolution = |phases: Vec<Phase>| {
            let windows = self.windows.changed(|axis, _| phases[axis].window);
            PhaseConvolution {
                geometry: Self { channels: self.filters, filters: self.channels, windows, ..*self },
                phases,
            }
        };
        combinations.into_iter().map(convolution).collect()
    }

    /// Whether the phases write every pixel of the transpose's result.
    pub(crate) fn phases_cover_input(&self) -> bool {
        !self.is_empty() && self.windows.iter().all(|&window| phases(window).len() == window.stride)
    }

    /// Whether it multiplies nothing.
    pub(crate) fn is_empty(&self) -> bool {
        self.x_shape().contains(&0) || self.filters == 0
    }
}

impl PhaseConvolution {
    /// Its part of each spatial axis of the transpose's input, of the filters and of the result.
    pub fn parts(&self) -> [Vec<Slice>; 3] {
        [|it: &Phase| it.outputs, |it: &Phase| it.taps, |it: &Phase| it.pixels]
            .map(|part| self.phases.iter().map(part).collect())
    }
}
