//! The sizes of a convolution, and the order of its tensors' axes.

use super::{Window, Windows};
use crate::ops::gemm::MAX_SIZE;
use crate::ops::problem::require;
use crate::ops::text::joined;
use crate::types::view::{self, PerAxis};

/// Kernels index a tensor in 32 bits.
const MAX_ELEMENTS: u128 = i32::MAX as u128;

/// Every aligned load divides this many elements.
const WIDEST: usize = 8;

/// The input is `batch` images of `channels` each. There are `filters` filters, of `channels` / `groups` each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// The number of images.
    pub batch: usize,
    /// The channels of the input, in all groups together.
    pub channels: usize,
    /// The channels of the output, in all groups together.
    pub filters: usize,
    /// Each group of filters sees only its own group of channels.
    pub groups: usize,
    /// The sizes along each spatial axis.
    pub windows: Windows,
    /// Whether the channels are the last axis of every tensor, as in NHWC, and not the second, as in NCHW.
    pub channels_last: bool,
}

impl Geometry {
    /// One channel and one filter on one image, in NCHW.
    pub fn new(windows: Windows) -> Self {
        Self { batch: 1, channels: 1, filters: 1, groups: 1, windows, channels_last: false }
    }

    /// The same settings for an x and a w of these shapes, which are checked.
    pub fn sized(self, x: &[usize], w: &[usize]) -> Result<Self, String> {
        let geometry = self.with_input(x)?.with_filters(w)?;
        geometry.check()?;
        let (given, needed) = (w[self.channel_axis()], geometry.per_group()[1]);
        require(given == needed, || format!("a filter has {given} channels, but a group of x has {needed}"))?;
        Ok(geometry)
    }

    /// Takes the batch, the channels and the size of an image from the shape of x.
    pub fn with_input(self, x: &[usize]) -> Result<Self, String> {
        let sides = self.spatial_part("x", x)?;
        let windows = self.windows.changed(|axis, window| Window { input: sides[axis], ..window });
        Ok(Self { batch: x[0], channels: x[self.channel_axis()], windows, ..self })
    }

    /// Takes the number of filters and their taps from the shape of w.
    pub fn with_filters(self, w: &[usize]) -> Result<Self, String> {
        let sides = self.spatial_part("w", w)?;
        let windows = self.windows.changed(|axis, window| Window { filter: sides[axis], ..window });
        Ok(Self { filters: w[0], windows, ..self })
    }

    fn spatial_part<'a>(&self, name: &str, shape: &'a [usize]) -> Result<&'a [usize], String> {
        let rank = self.windows.len() + 2;
        require(shape.len() == rank, || format!("{name} has shape {shape:?}, but must have {rank} axes"))?;
        Ok(&shape[self.first_spatial_axis()..][..self.windows.len()])
    }

    /// Refuses sizes that make no convolution. The methods below are for one that has passed.
    pub fn check(&self) -> Result<(), String> {
        self.check_each_size()?;
        let (field, padded) = (self.windows.sizes(|it| it.receptive_field(1)), self.windows.sizes(Window::padded));
        require(field.clone().zip(padded.clone()).all(|(field, padded)| field <= padded), || {
            let (field, padded) = (joined(field), joined(padded.clone()));
            format!("a window of {field} does not fit in an image of {padded}, padding included")
        })?;
        require(padded.clone().all(|side| side <= MAX_SIZE), || format!("a padded side must be at most {MAX_SIZE}"))?;
        let padded = self.shape([self.batch, self.channels], Window::padded);
        for (name, shape) in [("padded input", padded), ("filters", self.w_shape()), ("output", self.y_shape())] {
            let elements = view::elements(&shape.iter().map(|&length| length.max(1)).collect::<PerAxis<_>>());
            require(elements <= MAX_ELEMENTS, || {
                format!("the {name} would hold {elements} elements, and the limit is {MAX_ELEMENTS}")
            })?;
        }
        Ok(())
    }

    /// The part of [`check`](Self::check) that does not ask whether the filters fit in the images.
    pub(super) fn check_each_size(&self) -> Result<(), String> {
        let Self { batch, channels, filters, groups, windows, .. } = *self;
        let check_limit = |sizes: &[usize]| {
            require(sizes.iter().all(|&size| size <= MAX_SIZE), || format!("every size must be at most {MAX_SIZE}"))
        };
        for &Window { input, filter, stride, dilation, padding: [before, after] } in windows.iter() {
            for (name, size) in [("filter's size", filter), ("stride", stride), ("dilation", dilation)] {
                require(size > 0, || format!("the {name} must be at least 1"))?;
            }
            check_limit(&[input, filter, stride, dilation, before, after])?;
        }
        require(groups > 0, || "the number of groups must be at least 1".to_owned())?;
        check_limit(&[batch, channels, filters])?;
        for (count, things) in [(channels, "channels"), (filters, "filters")] {
            require(count % groups == 0, || format!("{groups} groups do not divide {count} {things}"))?;
        }
        Ok(())
    }

    /// The position of the channels among the axes of x, w and y.
    pub fn channel_axis(&self) -> usize {
        if self.channels_last { self.windows.len() + 1 } else { 1 }
    }

    /// The position of the first spatial axis among them.
    pub fn first_spatial_axis(&self) -> usize {
        if self.channels_last { 1 } else { 2 }
    }

    /// The shape of a tensor with this many images or filters, these channels, and a `side` for each window.
    fn shape(&self, [outer, channels]: [usize; 2], side: fn(Window) -> usize) -> PerAxis<usize> {
        let mut shape: PerAxis<usize> = [outer].into_iter().chain(self.windows.sizes(side)).collect();
        shape.insert(self.channel_axis(), channels);
        shape
    }

    /// The shape of the input.
    pub fn x_shape(&self) -> PerAxis<usize> {
        self.shape([self.batch, self.channels], |it| it.input)
    }

    /// The shape of the filters.
    pub fn w_shape(&self) -> PerAxis<usize> {
        self.shape([self.filters, self.per_group()[1]], |it| it.filter)
    }

    /// The shape of the output.
    pub fn y_shape(&self) -> PerAxis<usize> {
        self.shape([self.batch, self.filters], Window::output)
    }

    /// The k of the implicit GEMM: a group's channels times a filter's taps.
    pub fn gemm_k(&self) -> usize {
        self.per_group()[1] * self.areas()[0]
    }

    /// The filters and the channels of one group.
    pub fn per_group(&self) -> [usize; 2] {
        [self.filters / self.groups, self.channels / self.groups]
    }

    /// The taps of a filter on one channel, the pixels of one channel of the input, and those of the output.
    pub fn areas(&self) -> [usize; 3] {
        [|it: Window| it.filter, |it: Window| it.input, Window::output].map(|side| self.windows.sizes(side).product())
    }

    /// Whether it has filters of one tap with no stride or padding, so that the im2col matrix is the input itself.
    pub fn is_pointwise(&self) -> bool {
        self.windows.iter().all(|it| (it.filter, it.stride, it.padding) == (1, 1, [0; 2]))
    }

    /// For a smoke test: shortens the filter's sides to a little over `least`, and the image by as much, so that the
    /// output keeps its size. Each side keeps its alignment.
    pub(super) fn with_short_filter(self, least: usize) -> Self {
        let windows = self.windows.changed(|_, window @ Window { input, filter, dilation, .. }| {
            let cut = filter.saturating_sub(least + 1).min(input.saturating_sub(1) / dilation) / WIDEST * WIDEST;
            Window { filter: filter - cut, input: input - cut * dilation, ..window }
        });
        Self { windows, ..self }
    }

    /// For a smoke test: the same filter on small images, with a little more than this many filters and channels in
    /// each of a few groups. Every axis along which vectors run keeps its alignment, so the same kernel serves both.
    pub(super) fn shrunk(&self, [filters, channels]: [usize; 2]) -> Self {
        let windows = self.windows.changed(|_, window @ Window { input, stride, .. }| {
            let period = WIDEST * stride;
            let spare = (window.output() / WIDEST).saturating_sub(1).min(input.saturating_sub(1) / period);
            Window { input: if input == 0 { period } else { input - spare * period }, ..window }
        });
        let just_over = |least: usize, own: usize| least.next_multiple_of(WIDEST) + (own.max(1) - 1) % WIDEST + 1;
        let (groups, [own_filters, own_channels]) = (self.groups.min(2), self.per_group());
        let filters = if self.channels_last { just_over(filters, own_filters) } else { filters + 1 };
        Self {
            windows,
            groups,
            channels: groups * just_over(channels, own_channels),
            filters: groups * filters,
            ..*self
        }
    }
}
