//! The sizes of a convolution along each of its spatial axes.

use std::ops::{Deref, DerefMut};

/// How a filter slides along one axis. Output `o` and tap `t` meet pixel `o · stride + t · dilation − padding[0]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The pixels of the input.
    pub input: usize,
    /// The taps of the filter.
    pub filter: usize,
    /// The step in the input from one output pixel to the next.
    pub stride: usize,
    /// The step from one tap to the next.
    pub dilation: usize,
    /// The zeros before and after the input.
    pub padding: [usize; 2],
}

impl Window {
    /// One tap on one pixel. Such an axis changes nothing.
    pub const UNIT: Self = Self { input: 1, filter: 1, stride: 1, dilation: 1, padding: [0; 2] };

    pub(super) fn padded(self) -> usize {
        self.padding[0] + self.input + self.padding[1]
    }

    /// The input pixels that this many neighbouring outputs span, from the first tap to the last.
    pub fn receptive_field(self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + (self.filter - 1) * self.dilation + 1
    }

    /// The pixels of the output. The filter must fit in the padded input.
    pub fn output(self) -> usize {
        (self.padded() - self.receptive_field(1)) / self.stride + 1
    }

    /// Whether any tap falls in the padding.
    pub(super) fn has_border(self) -> bool {
        self.padding[0] > 0 || self.receptive_field(self.output()) > self.input
    }
}

/// A window for each spatial axis. It dereferences to a slice of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Windows {
    /// The height and the width.
    Plane([Window; 2]),
    /// The depth, the height and the width.
    Volume([Window; 3]),
}

impl Windows {
    /// One window stands for an image of one row. There are none in over three dimensions.
    pub fn new(windows: &[Window]) -> Option<Self> {
        match *windows {
            [width] => Some(Self::Plane([Window::UNIT, width])),
            [height, width] => Some(Self::Plane([height, width])),
            [depth, height, width] => Some(Self::Volume([depth, height, width])),
            _ => None,
        }
    }

    /// Replaces each window, given its axis.
    pub fn changed(mut self, mut change: impl FnMut(usize, Window) -> Window) -> Self {
        self.iter_mut().enumerate().for_each(|(axis, window)| *window = change(axis, *window));
        self
    }

    /// The depth, the height and the width. A plane has one layer.
    pub(super) fn as_volume(self) -> [Window; 3] {
        match self {
            Self::Plane([height, width]) => [Window::UNIT, height, width],
            Self::Volume(windows) => windows,
        }
    }

    /// One size of each window.
    pub fn sizes(&self, size: fn(Window) -> usize) -> impl Iterator<Item = usize> + Clone {
        self.iter().copied().map(size)
    }

    /// The zeros before each axis and then those after each, as ONNX lists them.
    pub fn padding(&self) -> Vec<usize> {
        self.sizes(|it| it.padding[0]).chain(self.sizes(|it| it.padding[1])).collect()
    }

    /// The inverse of [`padding`](Self::padding).
    pub fn with_padding(self, zeros: &[usize]) -> Self {
        self.changed(|axis, window| Window { padding: [zeros[axis], zeros[self.len() + axis]], ..window })
    }
}

impl Deref for Windows {
    type Target = [Window];

    fn deref(&self) -> &[Window] {
        match self {
            Self::Plane(windows) => windows,
            Self::Volume(windows) => windows,
        }
    }
}

impl DerefMut for Windows {
    fn deref_mut(&mut self) -> &mut [Window] {
        match self {
            Self::Plane(windows) => windows,
            Self::Volume(windows) => windows,
        }
    }
}
