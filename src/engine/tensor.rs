//! Matrices, and batches of them, that stay on the device.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{Array, Ix2, Ix3};

use super::Rank;
use super::resident::Resident;
use crate::element::Element;
use crate::error::Result;
use crate::layout::Layout;

/// A matrix in device memory, or with [`Ix3`](type@Ix3) a batch of them, so that calls can follow each other with no
/// copies.
///
/// It is a handle: clones, transposes and strided views all share one buffer, and see each other's writes in the order
/// of the calls. It can only be used with the engine that made it.
#[derive(Clone)]
pub struct DeviceTensor<T, D = Ix2> {
    pub(super) resident: Resident<T>,
    rank: PhantomData<D>,
}

impl<T: Element, D: Rank> DeviceTensor<T, D> {
    pub(super) fn new(resident: Resident<T>) -> Self {
        Self { resident, rank: PhantomData }
    }

    /// Its rows and columns, after the number of items if it is a batch.
    pub fn dim(&self) -> D::Pattern {
        D::from_shape(self.resident.shape()).into_pattern()
    }

    /// Its transpose, or that of each item, with no copy.
    #[must_use]
    pub fn t(&self) -> Self {
        Self::new(self.resident.view(self.resident.layout().t()))
    }

    /// Another matrix in the same buffer, with element `(i, j)` at `offset + i * strides.0 + j * strides.1` from the
    /// buffer's start. Strides may be negative, and an input's may be zero.
    ///
    /// If the view reaches outside the buffer, the call that uses it fails, and says which operand it was.
    #[must_use]
    pub fn strided(&self, offset: usize, dim: (usize, usize), strides: (isize, isize)) -> DeviceTensor<T> {
        DeviceTensor::new(self.resident.view(Layout::matrix(offset, dim.into(), strides.into())))
    }

    /// The same for a batch, whose first length and stride are those of its items.
    #[must_use]
    pub fn strided_batch(
        &self,
        offset: usize,
        (items, rows, columns): (usize, usize, usize),
        (item_stride, down, across): (isize, isize, isize),
    ) -> DeviceTensor<T, Ix3> {
        let layout = Layout { offset, shape: [rows, columns], strides: [down, across], items, item_stride };
        DeviceTensor::new(self.resident.view(layout))
    }

    /// Waits for the calls that write it, and copies it to the host.
    pub fn to_array(&self) -> Result<Array<T, D>> {
        self.resident.to_array().map(D::from_batch)
    }
}

impl<T: Element, D> fmt::Debug for DeviceTensor<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceTensor").field(&self.resident.layout()).finish()
    }
}
