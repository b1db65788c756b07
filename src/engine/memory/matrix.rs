//! What can be an operand: a matrix or a batch, on the host or on the device.

use std::sync::Arc;

use ndarray::{ArrayBase, ArrayRef, ArrayView3, ArrayViewMut3, Data, DataMut, Ix2};

use super::Memory;
use super::resident::Resident;
use crate::engine::{DeviceTensor, Rank};
use crate::error::Result;
use crate::runtime::Binding;
use crate::types::{Element, Layout};

/// An input: any `ndarray` array or view, or a [`DeviceTensor`]. With [`Ix3`](type@ndarray::Ix3), it is a batch of
/// matrices. It cannot be implemented elsewhere.
pub trait Matrix<T: Element, D: Rank = Ix2> {
    #[doc(hidden)]
    fn as_input(&self) -> Input<'_, T>;
}

/// An output: an `ndarray` array or mutable view, or a [`DeviceTensor`].
pub trait MatrixMut<T: Element, D: Rank = Ix2>: Matrix<T, D> {
    #[doc(hidden)]
    fn as_output(&mut self) -> Output<'_, T>;
}

#[derive(Clone, Copy)]
pub enum Input<'a, T> {
    Host(ArrayView3<'a, T>),
    Device(&'a Resident<T>),
}

pub enum Output<'a, T> {
    Host(ArrayViewMut3<'a, T>),
    Device(&'a Resident<T>),
}

impl<'a, T: Element> Input<'a, T> {
    /// Entries, rows and columns.
    #[inline]
    pub(crate) fn shape(&self) -> [usize; 3] {
        match self {
            Self::Host(array) => array.dim().into(),
            Self::Device(tensor) => tensor.shape(),
        }
    }

    /// The layout that a kernel will see.
    pub(crate) fn layout(&self) -> Layout {
        match self {
            Self::Host(array) => staged_layout(array),
            Self::Device(tensor) => tensor.layout(),
        }
    }

    #[inline]
    pub(crate) fn check(&self, name: &'static str, memory: &Arc<Memory>) -> Result<()> {
        match self {
            Self::Host(_) => memory.check_fits::<T>(name, &self.layout()).map(drop),
            Self::Device(tensor) => tensor.check_input(name, memory),
        }
    }

    /// The input on the device. A host array is copied there, and `upload` then holds it.
    #[inline]
    pub(crate) fn stage<'b>(
        self,
        name: &'static str,
        memory: &Arc<Memory>,
        upload: &'b mut Option<Resident<T>>,
    ) -> Result<Binding<'b>>
    where
        'a: 'b,
    {
        match self {
            Self::Host(mut array) => {
                let layout = self.layout();
                array.slice_axis_inplace(ndarray::Axis(0), (..layout.entries).into());
                Ok(upload.insert(Resident::upload(memory, name, array, layout)?).binding())
            }
            Self::Device(tensor) => Ok(tensor.binding()),
        }
    }
}

/// A host array travels with its gaps closed, in the order in which it lies, so a transposed view is never shuffled. A
/// matrix that is broadcast over a batch travels once.
pub(crate) fn staged_layout<T>(array: &ndarray::ArrayRef3<T>) -> Layout {
    let ((entries, rows, columns), strides) = (array.dim(), array.strides());
    let by_rows = Layout::matrix(0, [rows, columns], [strides[1], strides[2]]).runs_along_rows() || columns <= 1;
    let is_broadcast = strides[0] == 0 && !array.is_empty();
    Layout::dense(if is_broadcast { 1 } else { entries }, [rows, columns], !by_rows)
}

impl<T: Element, D: Rank, S: Data<Elem = T>> Matrix<T, D> for ArrayBase<S, D> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Host(D::to_batch(self.view()))
    }
}

impl<T: Element, D: Rank, S: DataMut<Elem = T>> MatrixMut<T, D> for ArrayBase<S, D> {
    fn as_output(&mut self) -> Output<'_, T> {
        Output::Host(D::to_batch(self.view_mut()))
    }
}

impl<T: Element, D: Rank> Matrix<T, D> for ArrayRef<T, D> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Host(D::to_batch(self.view()))
    }
}

impl<T: Element, D: Rank> MatrixMut<T, D> for ArrayRef<T, D> {
    fn as_output(&mut self) -> Output<'_, T> {
        Output::Host(D::to_batch(self.view_mut()))
    }
}

impl<T: Element, D: Rank> Matrix<T, D> for DeviceTensor<T, D> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Device(&self.resident)
    }
}

impl<T: Element, D: Rank> MatrixMut<T, D> for DeviceTensor<T, D> {
    fn as_output(&mut self) -> Output<'_, T> {
        Output::Device(&self.resident)
    }
}

/// The traits take the place of deref coercion, so they see through the usual pointers.
macro_rules! forward {
    ($($pointer:ty),+) => {$(
        impl<T: Element, D: Rank, M: Matrix<T, D> + ?Sized> Matrix<T, D> for $pointer {
            fn as_input(&self) -> Input<'_, T> {
                (**self).as_input()
            }
        }
    )+};
}
forward!(&M, &mut M, Box<M>, std::rc::Rc<M>, Arc<M>);

impl<T: Element, D: Rank, M: MatrixMut<T, D> + ?Sized> MatrixMut<T, D> for &mut M {
    fn as_output(&mut self) -> Output<'_, T> {
        (**self).as_output()
    }
}
