//! The axes that a reduction runs over.

use crate::error::{Error, Result};

/// Some axes of a tensor, made from one number or a list. A negative one counts from the end, as in NumPy, and an empty
/// list reduces nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` is all of them.
    listed: Option<Vec<isize>>,
    keeps_dims: bool,
}

impl Axes {
    /// Every axis.
    pub const ALL: Self = Self { listed: None, keeps_dims: false };

    /// Whether they stay in the result, with a length of 1. By default they do not.
    #[must_use]
    pub fn keep_dims(self, keep: bool) -> Self {
        Self { keeps_dims: keep, ..self }
    }

    /// Each axis of a shape, with whether it is among these.
    pub(crate) fn mark(&self, shape: &[usize]) -> Result<Vec<(usize, bool)>> {
        let mut marked: Vec<_> = shape.iter().map(|&length| (length, self.listed.is_none())).collect();
        for &axis in self.listed.iter().flatten() {
            let index = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis as usize) };
            match index.and_then(|index| marked.get_mut(index)) {
                None => return Err(Error::Shape(format!("a tensor of shape {shape:?} has no axis {axis}"))),
                Some((_, true)) => return Err(Error::Shape(format!("axis {axis} of {shape:?} is named twice"))),
                Some((_, is_reduced)) => *is_reduced = true,
            }
        }
        Ok(marked)
    }

    /// The shape that is left of one.
    pub(crate) fn reduce(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let left = |(length, is_reduced)| if is_reduced { self.keeps_dims.then_some(1) } else { Some(length) };
        Ok(self.mark(shape)?.into_iter().filter_map(left).collect())
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        Self { listed: Some(axes), keeps_dims: false }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        axes.to_vec().into()
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes.to_vec().into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}
