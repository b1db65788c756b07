//! The sizes of a convolution.

use crate::ops::gemm::MAX_SIZE;
use crate::ops::problem::require;

/// Kernels index a tensor in 32 bits.
const MAX_ELEMENTS: u128 = i32::MAX as u128;

/// Every aligned load divides this many elements.
const WIDEST: usize = 8;

/// Pairs are for the height and the width. The input is NCHW, and the filters are `filters` × (`channels` / `groups`) ×
/// `filter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// The number of images.
    pub batch: usize,
    /// The channels of the input, in all groups together.
    pub channels: usize,
    /// The size of an image.
    pub input: [usize; 2],
    /// The channels of the output, in all groups together.
    pub filters: usize,
    /// The taps of a filter.
    pub filter: [usize; 2],
    /// The step in the input from one output pixel to the next.
    pub stride: [usize; 2],
    /// The zeros above, to the left, below and to the right, in the order of ONNX.
    pub padding: [usize; 4],
    /// The step from one tap to the next.
    pub dilation: [usize; 2],
    /// Each group of filters sees only its own group of channels.
    pub groups: usize,
}

impl Geometry {
    /// One group, with no padding and a stride and a dilation of 1.
    pub fn plain([batch, channels, height, width]: [usize; 4], [filters, rows, columns]: [usize; 3]) -> Self {
        let (input, filter) = ([height, width], [rows, columns]);
        Self { batch, channels, input, filters, filter, stride: [1; 2], padding: [0; 4], dilation: [1; 2], groups: 1 }
    }

    /// Refuses sizes that make no convolution. The other methods are for one that has passed.
    pub fn check(&self) -> Result<(), String> {
        let Self { batch, channels, input, filters, filter, stride, padding, dilation, groups } = *self;
        let positive = [("filter's size", filter), ("stride", stride), ("dilation", dilation)];
        for (name, pair) in positive.into_iter().chain([("number of groups", [groups; 2])]) {
            require(!pair.contains(&0), || format!("the {name} must be at least 1"))?;
        }
        let sizes = [&[batch, channels, filters][..], &input, &filter, &stride, &padding, &dilation].concat();
        require(sizes.iter().all(|&size| size <= MAX_SIZE), || format!("every size must be at most {MAX_SIZE}"))?;
        for (count, things) in [(channels, "channels"), (filters, "filters")] {
            require(count % groups == 0, || format!("{groups} groups do not divide {count} {things}"))?;
        }
        let ([rows, columns], [height, width]) =
            ([0, 1].map(|axis| self.receptive_field(axis)), [0, 1].map(|i| self.padded(i)));
        require(rows <= height && columns <= width, || {
            format!("a window of {rows}x{columns} does not fit in an image of {height}x{width}, padding included")
        })?;
        require(height.max(width) <= MAX_SIZE, || format!("a padded side must be at most {MAX_SIZE}"))?;
        let padded = [batch, channels, height, width];
        for (name, shape) in [("padded input", padded), ("filters", self.w_shape()), ("output", self.y_shape())] {
            let elements = shape.iter().map(|&length| length.max(1) as u128).product::<u128>();
            require(elements <= MAX_ELEMENTS, || {
                format!("the {name} would hold {elements} elements, and the limit is {MAX_ELEMENTS}")
            })?;
        }
        Ok(())
    }

    fn padded(&self, axis: usize) -> usize {
        self.padding[axis] + self.input[axis] + self.padding[axis + 2]
    }

    /// The input pixels from a filter's first tap to its last.
    pub(super) fn receptive_field(&self, axis: usize) -> usize {
        (self.filter[axis] - 1) * self.dilation[axis] + 1
    }

    /// The size of an image of the output.
    pub fn output(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.padded(axis) - self.receptive_field(axis)) / self.stride[axis] + 1)
    }

    /// The shape of the input.
    pub fn x_shape(&self) -> [usize; 4] {
        [self.batch, self.channels, self.input[0], self.input[1]]
    }

    /// The shape of the filters.
    pub fn w_shape(&self) -> [usize; 4] {
        [self.filters, self.channels / self.groups, self.filter[0], self.filter[1]]
    }

    /// The shape of the output.
    pub fn y_shape(&self) -> [usize; 4] {
        let [height, width] = self.output();
        [self.batch, self.filters, height, width]
    }

    /// The k of the implicit GEMM: a group's channels times a filter's taps.
    pub fn gemm_k(&self) -> usize {
        self.w_shape()[1..].iter().product()
    }

    /// The filters and the channels of one group.
    pub fn per_group(&self) -> [usize; 2] {
        [self.filters / self.groups, self.channels / self.groups]
    }

    /// The taps of a filter on one channel, the pixels of one channel of the input, and those of the output.
    pub fn areas(&self) -> [usize; 3] {
        [self.filter, self.input, self.output()].map(|[rows, columns]| rows * columns)
    }

    /// Whether it has 1x1 filters with no stride or padding, so that the im2col matrix is the input itself.
    pub fn is_pointwise(&self) -> bool {
        (self.filter, self.stride, self.padding) == ([1; 2], [1; 2], [0; 4])
    }

    /// Whether any tap falls in the padding.
    pub fn has_border(&self) -> bool {
        let end = |axis: usize| (self.output()[axis] - 1) * self.stride[axis] + self.receptive_field(axis);
        (0..2).any(|axis| self.padding[axis] > 0 || end(axis) > self.input[axis])
    }

    /// For a smoke test: shortens the filter's sides to a little over `least`, and the image by as much, so that the
    /// output keeps its size. Each side keeps its alignment.
    pub fn with_short_filter(mut self, least: usize) -> Self {
        for axis in 0..2 {
            let spare = self.filter[axis].saturating_sub(least + 1);
            let cut = spare.min(self.input[axis].saturating_sub(1) / self.dilation[axis]) / WIDEST * WIDEST;
            self.filter[axis] -= cut;
            self.input[axis] -= cut * self.dilation[axis];
        }
        self
    }

    /// For a smoke test: the same filter on small images, with a little more than this many filters and channels in
    /// each of a few groups. The sides and the channels keep their alignments, so the same kernel serves both.
    pub fn shrunk(&self, [filters, channels]: [usize; 2]) -> Self {
        let input = [0, 1].map(|axis| {
            let (side, period) = (self.input[axis], WIDEST * self.stride[axis]);
            let spare = (self.output()[axis] / WIDEST).saturating_sub(1).min(side.saturating_sub(1) / period);
            if side == 0 { period } else { side - spare * period }
        });
        let (groups, rest) = (self.groups.min(2), (self.per_group()[1].max(1) - 1) % WIDEST + 1);
        let channels = groups * (channels.next_multiple_of(WIDEST) + rest);
        Self { input, groups, channels, filters: groups * (filters + 1), ..*self }
    }
}
