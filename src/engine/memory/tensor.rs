//! Tensors that stay on the device.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{
    Array, ArrayBase, ArrayViewD, Axis, Dimension, IntoDimension, Ix2, Ix3, IxDyn, RawData, Slice, SliceArg,
};

use super::Memory;
use super::resident::Resident;
use crate::error::{Error, Result};
use crate::runtime::Binding;
use crate::types::value::zeros_of;
use crate::types::{Layout, Value, View};

/// A tensor in device memory, so that calls can follow each other with no copies. `D` is its number of axes, as in
/// `ndarray`: by default a matrix, and with [`Ix3`](type@Ix3) a batch of them.
///
/// It is a handle: clones, transposes, slices and other views all share one buffer, and see each other's writes in the
/// order of the calls. It can only be used with the engine that made it.
#[derive(Clone)]
pub struct DeviceTensor<T, D = Ix2> {
    /// For a matrix or a batch, its layout repeats `view`, in the form that a GEMM call reads with no allocation.
    pub(crate) resident: Resident<T>,
    pub(crate) view: View,
    rank: PhantomData<D>,
}

/// A device tensor of any rank.
pub type OnDevice<T> = DeviceTensor<T, IxDyn>;

impl<T: Value, D: Dimension> DeviceTensor<T, D> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    /// The shape as a tuple: `(rows, columns)` for a matrix, and `(entries, rows, columns)` for a batch.
    pub fn dim(&self) -> D::Pattern {
        self.raw_dim().into_pattern()
    }

    /// The same tensor, with its number of axes left out of its type.
    #[must_use]
    pub fn into_dyn(self) -> DeviceTensor<T, IxDyn> {
        DeviceTensor { resident: self.resident, view: self.view, rank: PhantomData }
    }

    /// The same tensor with the dimension `E`, such as [`Ix2`](type@Ix2) for a GEMM. Fails if its rank is another.
    pub fn into_dimensionality<E: Dimension>(self) -> Result<DeviceTensor<T, E>> {
        match E::NDIM {
            Some(rank) if rank != self.shape().len() => {
                Err(Error::Shape(format!("a tensor of shape {:?} does not have {rank} axes", self.shape())))
            }
            _ => Ok(DeviceTensor { resident: self.resident, view: self.view, rank: PhantomData }),
        }
    }

    /// The same elements in another shape, with no copy. It fails where NumPy would copy, as for a transposed matrix
    /// that is flattened.
    pub fn reshape<E: Dimension>(&self, shape: impl IntoDimension<Dim = E>) -> Result<DeviceTensor<T, E>> {
        Ok(self.viewed(self.view.reshaped(shape.into_dimension().slice())?))
    }

    /// The view whose axis `i` is axis `order[i]` of this.
    pub fn permuted_axes(&self, order: &[usize]) -> Result<Self> {
        Ok(self.viewed(self.view.permuted(order)?))
    }

    /// The view of a part of one axis, such as `2..5`, or `Slice::new(0, None, -1)` for all of it backwards.
    pub fn slice_axis(&self, axis: usize, slice: impl Into<Slice>) -> Result<Self> {
        Ok(self.viewed(self.view.sliced(axis, slice.into())?))
    }

    /// The view that `ndarray`'s `s![1, ..;2, NewAxis]` describes, with a slice or an index for each axis.
    pub fn slice<I: SliceArg<D>>(&self, parts: I) -> Result<DeviceTensor<T, I::OutDim>> {
        Ok(self.viewed(self.view.indexed(parts.as_ref())?))
    }

    /// The view with two axes exchanged.
    pub fn swapped_axes(&self, one: usize, other: usize) -> Result<Self> {
        let mut order = Vec::from_iter(0..self.shape().len());
        if one.max(other) >= order.len() {
            return Err(Error::Shape(format!("a tensor of shape {:?} has no axis {}", self.shape(), one.max(other))));
        }
        order.swap(one, other);
        self.permuted_axes(&order)
    }

    /// The view that repeats it to fill `shape`, as NumPy would. Repeated elements cannot be an output.
    pub fn broadcast<E: Dimension>(&self, shape: impl IntoDimension<Dim = E>) -> Result<DeviceTensor<T, E>> {
        let shape = shape.into_dimension();
        let refusal = || Error::Shape(format!("cannot broadcast {:?} to {:?}", self.shape(), shape.slice()));
        Ok(self.viewed(self.view.broadcast(shape.slice()).ok_or_else(refusal)?))
    }

    /// Waits for the calls that write it, and copies it to the host.
    pub fn to_array(&self) -> Result<Array<T, D>> {
        self.resident.check_readable("the tensor", &self.view)?;
        let mut array = zeros_of(self.raw_dim())?;
        self.resident.read_view(&self.view, array.view_mut().into_dyn()).map(|()| array)
    }

    /// A row-major tensor with no gaps and undefined contents. `shape` has the axes of `D`.
    pub(crate) fn allocate(memory: &Arc<Memory>, name: &str, shape: &[usize]) -> Result<Self> {
        let line = Layout::dense(1, [1, memory.check_shape::<T>(name, shape)?], false);
        Ok(Self::within(&Resident::allocate(memory, name, line)?, View::dense(shape)))
    }

    /// A row-major copy of `array`.
    pub(crate) fn upload(memory: &Arc<Memory>, name: &str, array: ArrayViewD<'_, T>) -> Result<Self> {
        let tensor = Self::allocate(memory, name, array.shape())?;
        tensor.resident.write(array).map(|()| tensor)
    }

    /// Another tensor in the same buffer. `view` has the axes of `E`.
    pub(crate) fn viewed<E: Dimension>(&self, view: View) -> DeviceTensor<T, E> {
        DeviceTensor::within(&self.resident, view)
    }

    /// `view` has the axes of `D`.
    pub(crate) fn within(buffer: &Resident<T>, view: View) -> Self {
        Self { resident: buffer.view(view.as_layout().unwrap_or_else(|| buffer.whole())), view, rank: PhantomData }
    }

    /// The tensor as an [`Operand::dense`](crate::ops::Operand::dense). If it is not dense, only the offset is right.
    pub(crate) fn binding(&self) -> Binding<'_> {
        let layout = Layout { offset: self.view.offset, ..Layout::lines(self.shape()) };
        Binding { layout, ..self.resident.binding() }
    }

    fn raw_dim(&self) -> D {
        let mut dim = D::zeros(self.shape().len());
        dim.slice_mut().copy_from_slice(self.shape());
        dim
    }
}

impl<T: Value, D: Rank> DeviceTensor<T, D> {
    pub(crate) fn new(resident: Resident<T>) -> Self {
        Self { view: View::of(&resident.layout(), D::NDIM.unwrap_or(3)), resident, rank: PhantomData }
    }

    /// The transpose of the matrix, or of each batch entry, with no copy.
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

    /// A batch in the same buffer, as [`strided`](Self::strided) gives a matrix. The first axis is the batch.
    #[must_use]
    pub fn strided_batch(
        &self,
        offset: usize,
        (entries, rows, columns): (usize, usize, usize),
        (batch_stride, down, across): (isize, isize, isize),
    ) -> DeviceTensor<T, Ix3> {
        let layout = Layout { offset, shape: [rows, columns], strides: [down, across], entries, batch_stride };
        DeviceTensor::new(self.resident.view(layout))
    }
}

impl<T, D> fmt::Debug for DeviceTensor<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceTensor").field(&self.view).finish()
    }
}

/// The dimension of a GEMM's operand: [`Ix2`](type@Ix2) for a matrix, or [`Ix3`](type@Ix3) for a batch of matrices,
/// whose first axis counts them. It cannot be implemented outside this crate.
pub trait Rank: Dimension + sealed::Sealed {}

impl Rank for Ix2 {}
impl Rank for Ix3 {}

mod sealed {
    use super::{ArrayBase, Ix3, RawData};

    pub trait Sealed: Sized {
        fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3>;

        /// A matrix must come from a batch of one.
        fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self>;
    }
}

impl sealed::Sealed for Ix2 {
    #[inline]
    fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3> {
        array.insert_axis(Axis(0))
    }

    #[inline]
    fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self> {
        batch.remove_axis(Axis(0))
    }
}

impl sealed::Sealed for Ix3 {
    fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3> {
        array
    }

    fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self> {
        batch
    }
}
