//! The layout class of a map's operand: its memory layout, as far as that decides which kernel suits it.

use std::cmp::Reverse;

use crate::types::{Dtype, View};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayoutClass {
    /// The axes that it has, from the longest stride to the shortest. It is broadcast over the others.
    pub axes: Vec<usize>,
    pub alignment: AlignmentClass,
}

/// How well an operand suits loads of 16 bytes, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AlignmentClass {
    /// It has every axis, in order and with no gaps, and starts where a load can.
    Flat,
    /// Each line along the last axis is a multiple of 16 bytes, and is aligned.
    Rows,
    /// It has any other offset or strides.
    Loose,
}

impl LayoutClass {
    pub fn of(view: &View, dtype: Dtype) -> Self {
        let mut axes: Vec<usize> = (0..view.shape.len()).filter(|&axis| view.strides[axis] != 0).collect();
        axes.sort_by_key(|&axis| Reverse(view.strides[axis].unsigned_abs()));
        let (last, is_aligned) =
            (view.shape.len() - 1, |count: usize| count.is_multiple_of(dtype.widest_load() as usize));
        let has_rows = view.strides[last] == 1
            && axes.last() == Some(&last)
            && is_aligned(view.shape[last])
            && view.strides[..last].iter().all(|stride| is_aligned(stride.unsigned_abs()));
        let alignment = match is_aligned(view.offset) {
            true if view.is_dense() => AlignmentClass::Flat,
            true if has_rows => AlignmentClass::Rows,
            _ => AlignmentClass::Loose,
        };
        Self { axes, alignment }
    }

    /// The class of a tensor with no gaps which has these axes of `shape`.
    pub fn dense(axes: Vec<usize>, shape: &[usize], dtype: Dtype) -> Self {
        let layout = Self { axes, alignment: AlignmentClass::Loose };
        match Self::of(&layout.dense_view(shape), dtype).alignment {
            // A single element is flat, even if it is said to be broadcast.
            AlignmentClass::Flat => Self { axes: (0..shape.len()).collect(), alignment: AlignmentClass::Flat },
            alignment => Self { alignment, ..layout },
        }
    }

    pub fn has(&self, axis: usize) -> bool {
        self.axes.contains(&axis)
    }

    /// Takes a value for each axis of the map, and returns those of this operand's axes, in its memory order.
    pub fn arrange(&self, values: &[usize]) -> Vec<usize> {
        self.axes.iter().map(|&axis| values[axis]).collect()
    }

    /// A tensor of this class with no gaps, broadcast to the map's `shape`.
    pub fn dense_view(&self, shape: &[usize]) -> View {
        let mut strides = vec![0; shape.len()];
        for (&axis, stride) in self.axes.iter().zip(View::dense(&self.arrange(shape)).strides) {
            strides[axis] = stride;
        }
        View { offset: 0, shape: shape.into(), strides: strides.into() }
    }
}
