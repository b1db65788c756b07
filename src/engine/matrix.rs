//! What can be an operand: a matrix on the host or on the device.

use std::sync::Arc;

use ndarray::{ArrayBase, ArrayRef2, ArrayViewMut2, Data, DataMut, Ix2};

use super::DeviceTensor;
use super::memory::Memory;
use crate::element::Element;
use crate::error::Result;
use crate::layout::Layout;

/// An input: any two-dimensional `ndarray` array or view, or a [`DeviceTensor`]. It cannot be implemented elsewhere.
pub trait Matrix<T: Element> {
    #[doc(hidden)]
    fn as_input(&self) -> Input<'_, T>;
}

/// An output: a two-dimensional `ndarray` array or mutable view, or a [`DeviceTensor`].
pub trait MatrixMut<T: Element>: Matrix<T> {
    #[doc(hidden)]
    fn as_output(&mut self) -> Output<'_, T>;
}

#[derive(Clone, Copy)]
pub enum Input<'a, T> {
    Host(&'a ArrayRef2<T>),
    Device(&'a DeviceTensor<T>),
}

pub enum Output<'a, T> {
    Host(ArrayViewMut2<'a, T>),
    Device(&'a DeviceTensor<T>),
}

impl<'a, T: Element> Input<'a, T> {
    /// The layout that a kernel will see.
    #[inline]
    pub(super) fn layout(&self) -> Layout {
        match self {
            Self::Host(array) => staged_layout(array),
            Self::Device(tensor) => tensor.binding().layout,
        }
    }

    #[inline]
    pub(super) fn check(&self, name: &'static str, memory: &Arc<Memory>) -> Result<()> {
        match self {
            Self::Host(_) => memory.check_fits::<T>(name, self.layout().shape).map(drop),
            Self::Device(tensor) => tensor.check_input(name, memory),
        }
    }

    /// The input as it is, if it is on the device and clear of `output`.
    #[inline]
    pub(super) fn usable_beside(self, output: &DeviceTensor<T>) -> Option<&'a DeviceTensor<T>> {
        match self {
            Self::Device(tensor) if !tensor.may_overlap(output) => Some(tensor),
            _ => None,
        }
    }

    /// The input on the device and clear of `output`, copied there if need be.
    pub(super) fn stage(self, name: &'static str, output: &DeviceTensor<T>) -> Result<DeviceTensor<T>> {
        match self {
            Self::Host(array) => DeviceTensor::upload(output.memory(), name, array.view(), self.layout()),
            Self::Device(tensor) if tensor.may_overlap(output) => tensor.copy(name),
            Self::Device(tensor) => Ok(tensor.clone()),
        }
    }
}

/// A host matrix travels with its gaps closed, in the order in which it lies, so a transposed view is never shuffled.
pub(super) fn staged_layout<T>(array: &ArrayRef2<T>) -> Layout {
    let (shape, strides) = (array.dim().into(), [array.strides()[0], array.strides()[1]]);
    Layout::dense(shape, !Layout { offset: 0, shape, strides }.runs_along_rows() && array.ncols() > 1)
}

impl<T: Element, S: Data<Elem = T>> Matrix<T> for ArrayBase<S, Ix2> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Host(self)
    }
}

impl<T: Element, S: DataMut<Elem = T>> MatrixMut<T> for ArrayBase<S, Ix2> {
    fn as_output(&mut self) -> Output<'_, T> {
        Output::Host(self.view_mut())
    }
}

impl<T: Element> Matrix<T> for ArrayRef2<T> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Host(self)
    }
}

impl<T: Element> MatrixMut<T> for ArrayRef2<T> {
    fn as_output(&mut self) -> Output<'_, T> {
        Output::Host(self.view_mut())
    }
}

impl<T: Element> Matrix<T> for DeviceTensor<T> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Device(self)
    }
}

impl<T: Element> MatrixMut<T> for DeviceTensor<T> {
    fn as_output(&mut self) -> Output<'_, T> {
        Output::Device(self)
    }
}

/// The traits take the place of deref coercion, so they see through the usual pointers.
macro_rules! forward {
    ($($pointer:ty),+) => {$(
        impl<T: Element, M: Matrix<T> + ?Sized> Matrix<T> for $pointer {
            fn as_input(&self) -> Input<'_, T> {
                (**self).as_input()
            }
        }
    )+};
}
forward!(&M, &mut M, Box<M>, std::rc::Rc<M>, Arc<M>);

impl<T: Element, M: MatrixMut<T> + ?Sized> MatrixMut<T> for &mut M {
    fn as_output(&mut self) -> Output<'_, T> {
        (**self).as_output()
    }
}
