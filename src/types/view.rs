//! Where a tensor of any rank lies in a buffer.

use std::cmp::Reverse;
use std::ops::Range;

use ndarray::{Slice, SliceInfoElem};
use smallvec::{SmallVec, smallvec};

use super::{Layout, layout};
use crate::error::{Error, Result};

/// An element is at `offset`, plus each of its indices times that axis's stride. All are counted in elements, and
/// strides may be zero or negative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the type's own text describes each field")]
pub struct View {
    pub offset: usize,
    pub shape: PerAxis<usize>,
    pub strides: PerAxis<isize>,
}

/// A value for each axis. Up to four need no allocation, which would show in a call that lasts a few microseconds.
pub type PerAxis<T> = SmallVec<[T; 4]>;

impl View {
    /// Stored by rows with no gaps.
    pub fn dense(shape: &[usize]) -> Self {
        let strides = (1..=shape.len()).map(|next| elements(&shape[next..]) as isize).collect();
        Self { offset: 0, shape: shape.into(), strides }
    }

    /// The last `rank` axes of a batch.
    pub fn of(layout: &Layout, rank: usize) -> Self {
        let (shape, strides) = layout.axes()[3 - rank..].iter().copied().unzip();
        Self { offset: layout.offset, shape, strides }
    }

    /// The view as a [`Layout`], if it has the two axes of a matrix or the three of a batch.
    pub fn as_layout(&self) -> Option<Layout> {
        match (&self.shape[..], &self.strides[..]) {
            (&[rows, columns], &[down, across]) => Some(Layout::matrix(self.offset, [rows, columns], [down, across])),
            (&[entries, rows, columns], &[batch_stride, down, across]) => {
                Some(Layout { entries, batch_stride, ..Layout::matrix(self.offset, [rows, columns], [down, across]) })
            }
            _ => None,
        }
    }

    /// The length and the stride of each axis.
    pub fn axes(&self) -> impl Iterator<Item = (usize, isize)> + Clone + '_ {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether it is stored by rows with no gaps, from wherever it starts.
    pub fn is_dense(&self) -> bool {
        let follows = |((length, stride), next)| length == 1 || stride as u128 == elements(&self.shape[next..]);
        self.is_empty() || self.axes().zip(1..).all(follows)
    }

    /// Whether each element is in the same place as that of another view of the same shape.
    pub fn is_same(&self, other: &Self) -> bool {
        self.offset == other.offset && self.axes().zip(other.axes()).all(|(own, other)| own.0 == 1 || own == other)
    }

    /// The part of a buffer of `len` elements that it reaches, or an error if it reaches outside.
    pub fn span(&self, operand: &'static str, len: usize) -> Result<Range<usize>> {
        if self.is_empty() { Ok(0..0) } else { layout::span(operand, self.offset, self.axes(), len) }
    }

    /// Refuses a view whose elements may coincide.
    pub fn check_writable(&self, operand: &'static str) -> Result<()> {
        if self.is_empty() || layout::are_disjoint(&mut self.axes().collect::<PerAxis<_>>()) {
            return Ok(());
        }
        Err(Error::OverlappingOutput { operand, shape: self.shape.to_vec(), strides: self.strides.to_vec() })
    }

    /// The same elements in the same order, in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let refusal = |cause| Error::Shape(format!("cannot reshape {:?} to {shape:?}: {cause}", self.shape));
        if elements(shape) != elements(&self.shape) {
            return Err(refusal("they differ in their number of elements"));
        }
        if self.is_dense() {
            return Ok(Self { offset: self.offset, ..Self::dense(shape) });
        }
        self.regrouped(shape).ok_or_else(|| refusal("no strides give its elements in that order, so copy it first"))
    }

    /// The same elements in the same order, in another shape, if the strides allow that. Neither shape is empty.
    pub fn regrouped(&self, shape: &[usize]) -> Option<Self> {
        let mut own = PerAxis::from_iter(self.axes().filter(|&(length, _)| length > 1));
        // From the last axis on, `left` elements are `stride` apart and belong to no new axis yet.
        let (mut left, mut stride, mut strides) = (1, 1, smallvec![0; shape.len()]);
        for (axis, &length) in shape.iter().enumerate().rev() {
            while left % length != 0 {
                let (more, step) = own.pop().filter(|&(_, step)| left == 1 || step == stride * left as isize)?;
                (stride, left) = (if left == 1 { step } else { stride }, left * more);
            }
            (strides[axis], stride, left) = (stride, stride * length as isize, left / length);
        }
        (left == 1 && own.is_empty()).then(|| Self { offset: self.offset, shape: shape.into(), strides })
    }

    /// The view with a new axis at this position.
    pub fn with_axis(mut self, axis: usize, (length, stride): (usize, isize)) -> Self {
        self.shape.insert(axis, length);
        self.strides.insert(axis, stride);
        self
    }

    /// The view with a new last axis.
    pub fn with_last_axis(self, axis: (usize, isize)) -> Self {
        let rank = self.shape.len();
        self.with_axis(rank, axis)
    }

    /// The first `rank` axes, at index 0 of the others.
    pub fn leading(&self, rank: usize) -> Self {
        Self { offset: self.offset, shape: self.shape[..rank].into(), strides: self.strides[..rank].into() }
    }

    /// Takes the first axis as a table's rows, and repeats each row over new axes of the shape `indices`.
    pub fn as_table(&self, indices: &[usize]) -> Self {
        indices.iter().rev().fold(self.clone(), |view, &length| view.with_axis(1, (length, 0)))
    }

    /// Splits one axis in two, of which the first has the length `parts`. That must divide the axis's length.
    pub fn split(&self, axis: usize, parts: usize) -> Self {
        let (mut split, length, stride) = (self.clone(), self.shape[axis] / parts, self.strides[axis]);
        split.shape[axis] = length;
        split.with_axis(axis, (parts, stride.saturating_mul(length as isize)))
    }

    /// Axis `i` of the result is axis `order[i]` of this.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
            return Err(Error::Shape(format!("{order:?} does not name each axis of {:?} once", self.shape)));
        }
        let (shape, strides) = order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Ok(Self { offset: self.offset, shape, strides })
    }

    /// A part of one axis, by the rules of `ndarray`: a negative step takes the same range from its end.
    pub fn sliced(&self, axis: usize, slice @ Slice { start, end, step }: Slice) -> Result<Self> {
        let refusal = || Error::Shape(format!("cannot take {slice:?} of axis {axis} of {:?}", self.shape));
        let (length, stride) = self.axes().nth(axis).filter(|_| step != 0).ok_or_else(refusal)?;
        let place = |at: isize| if at < 0 { length.checked_add_signed(at) } else { Some(at as usize) };
        let inside = |at: isize| place(at).filter(|&place| place <= length).ok_or_else(refusal);
        let (start, end) = (inside(start)?, end.map_or(Ok(length), inside)?);
        let mut part = self.clone();
        part.shape[axis] = end.saturating_sub(start).div_ceil(step.unsigned_abs());
        if !part.is_empty() {
            let first = if step < 0 { end - 1 } else { start };
            // A view that leaves the range of addresses stays outside every buffer.
            part.offset = (self.offset as i128 + first as i128 * stride as i128).try_into().unwrap_or(usize::MAX);
            part.strides[axis] = stride.saturating_mul(step);
        }
        Ok(part)
    }

    /// A part of each axis from `first_axis` on.
    pub fn cropped(&self, first_axis: usize, parts: &[Slice]) -> Result<Self> {
        (first_axis..).zip(parts).try_fold(self.clone(), |view, (axis, &part)| view.sliced(axis, part))
    }

    /// A slice or an index for each axis, with any new axes among them, by the rules of `ndarray`.
    pub fn indexed(&self, parts: &[SliceInfoElem]) -> Result<Self> {
        let (given, rank) = (parts.iter().filter(|part| !part.is_new_axis()).count(), self.shape.len());
        if given != rank {
            return Err(Error::Shape(format!("a tensor of shape {:?} needs {rank} indices, not {given}", self.shape)));
        }
        let (mut view, mut axis) = (self.clone(), 0);
        for &part in parts {
            match part {
                SliceInfoElem::Slice { start, end, step } => view = view.sliced(axis, Slice { start, end, step })?,
                SliceInfoElem::NewAxis => view = view.with_axis(axis, (1, 0)),
                SliceInfoElem::Index(index) => {
                    let length = view.shape[axis];
                    let at = if index < 0 { length.checked_add_signed(index) } else { Some(index as usize) };
                    let refusal = || Error::Shape(format!("there is no index {index} in an axis of length {length}"));
                    let at = at.filter(|&at| at < length).ok_or_else(refusal)?;
                    view = view.sliced(axis, (at..=at).into())?;
                    let _ = (view.shape.remove(axis), view.strides.remove(axis));
                }
            }
            axis += usize::from(!part.is_index());
        }
        Ok(view)
    }

    /// Broadcasts the view to `shape` as NumPy would, if that is possible.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let own = self.axes().zip(&shape[added..]).map(|((length, stride), &wanted)| match length {
            1 => Some(0),
            _ => (length == wanted).then_some(stride),
        });
        let strides = std::iter::repeat_n(Some(0), added).chain(own).collect::<Option<_>>()?;
        Some(Self { offset: self.offset, shape: shape.into(), strides })
    }
}

/// The number of elements of a shape, or `u128::MAX` if there are more.
pub fn elements(shape: &[usize]) -> u128 {
    shape.iter().fold(1, |product, &length| product.saturating_mul(length as u128))
}

/// The shape to which NumPy would broadcast two shapes, if there is one.
pub fn common_shape(one: &[usize], other: &[usize]) -> Option<PerAxis<usize>> {
    let rank = one.len().max(other.len());
    let length = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |own| shape[own]);
    let common = |axis: usize| match (length(one, axis), length(other, axis)) {
        (1, length) | (length, 1) => Some(length),
        (one, other) => (one == other).then_some(one),
    };
    (0..rank).map(common).collect()
}

/// Merges the axes of equally shaped views into as few as possible, but at least one, ordered by the strides of the
/// last view. Elements that had the same indices still do.
pub fn merged(views: &[View]) -> Vec<View> {
    let View { shape, strides, .. } = &views[views.len() - 1];
    let mut order: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    order.sort_by_key(|&axis| Reverse(strides[axis].unsigned_abs()));
    let can_merge = |&outer: &usize, &inner: &usize| {
        views.iter().all(|view| view.strides[inner].checked_mul(shape[inner] as isize) == Some(view.strides[outer]))
    };
    let merge = |view: &View| {
        let axis =
            |axes: &[usize]| (axes.iter().map(|&at| shape[at]).product::<usize>(), view.strides[axes[axes.len() - 1]]);
        let (shape, strides) = order.chunk_by(can_merge).map(axis).chain(order.is_empty().then_some((1, 1))).unzip();
        View { offset: view.offset, shape, strides }
    };
    views.iter().map(merge).collect()
}
