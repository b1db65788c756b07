//! What a call accepts as an operand, on the host or on the device. GEMM takes a [`Matrix`], which needs no allocation.
//! The other calls take a [`Tensor`] of any rank.

use std::ops::Deref;
use std::sync::Arc;

use ndarray::{ArrayBase, ArrayRef, ArrayView3, ArrayViewD, ArrayViewMut3, ArrayViewMutD};
use ndarray::{Data, DataMut, Dimension, Ix2, IxDyn};

use super::resident::Resident;
use super::{DeviceTensor, Memory, OnDevice, QuantizedWeights, Rank};
use crate::error::Result;
use crate::runtime::Binding;
use crate::types::{Dtype, Layout, Plain, Value};

/// An input of a GEMM: any `ndarray` array or view, a [`DeviceTensor`], or a
/// [`QuantizedTensor`](super::QuantizedTensor). With [`Ix3`](type@ndarray::Ix3), it is a batch of matrices. It cannot
/// be implemented outside this crate.
pub trait Matrix<T: Value, D: Rank = Ix2> {
    #[doc(hidden)]
    fn as_input(&self) -> Input<'_, T>;

    /// Its high and low parts as a B, if they have been kept.
    #[doc(hidden)]
    fn kept_parts(&self) -> Option<&PartsOnDevice> {
        None
    }
}

/// The two arrays of [`KeptParts`](crate::ops::gemm::KeptParts).
#[derive(Clone)]
pub struct PartsOnDevice {
    pub(crate) parts: Resident<half::f16>,
    pub(crate) lines: Resident<f32>,
}

/// The output of a GEMM: an `ndarray` array or mutable view, or a [`DeviceTensor`].
pub trait MatrixMut<T: Value, D: Rank = Ix2>: Matrix<T, D> {
    #[doc(hidden)]
    fn as_output(&mut self) -> Output<'_, T>;
}

/// An input of any rank: an `ndarray` array or view, or a [`DeviceTensor`]. It cannot be implemented elsewhere.
pub trait Tensor<T: Value> {
    #[doc(hidden)]
    fn as_source(&self) -> Source<'_, T>;

    /// The Winograd transform of these filters for this number of groups, if it has been kept.
    #[doc(hidden)]
    fn transformed(&self, _groups: usize) -> Option<&OnDevice<T>> {
        None
    }
}

/// An output of any rank: an `ndarray` array or mutable view, or a [`DeviceTensor`].
pub trait TensorMut<T: Value>: Tensor<T> {
    #[doc(hidden)]
    fn as_target(&mut self) -> Target<'_, T>;
}

#[derive(Clone, Copy)]
pub enum Input<'a, T> {
    Host(ArrayView3<'a, T>),
    Device(&'a Resident<T>),
    Quantized(&'a QuantizedWeights),
}

pub enum Output<'a, T> {
    Host(ArrayViewMut3<'a, T>),
    Device(&'a Resident<T>),
}

impl<'a, T: Value> Input<'a, T> {
    /// Entries, rows and columns.
    #[inline]
    pub(crate) fn shape(&self) -> [usize; 3] {
        match self {
            Self::Host(array) => array.dim().into(),
            Self::Device(tensor) => tensor.shape(),
            Self::Quantized(weights) => weights.shape(),
        }
    }

    pub(crate) fn dtype(&self) -> Dtype {
        if let Self::Quantized(weights) = self { Dtype::Quantized(weights.row.format) } else { T::Plain::DTYPE }
    }

    /// The layout that a kernel will see.
    pub(crate) fn layout(&self) -> Layout {
        match self {
            Self::Host(array) => staged_layout(array),
            Self::Device(tensor) => tensor.layout(),
            Self::Quantized(weights) => weights.bytes.layout(),
        }
    }

    #[inline]
    pub(crate) fn check(&self, name: &'static str, memory: &Arc<Memory>) -> Result<()> {
        match self {
            Self::Host(_) => memory.check_fits::<T>(name, &self.layout()).map(drop),
            Self::Device(tensor) => tensor.check_input(name, memory),
            Self::Quantized(weights) => weights.bytes.check_input(name, memory),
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
            Self::Quantized(weights) => Ok(weights.bytes.binding()),
        }
    }
}

/// The layout of a host array on the device. Its gaps are closed but its order is kept, so a transposed view needs no
/// transposition. A matrix that is broadcast over a batch is uploaded once.
pub(crate) fn staged_layout<T>(array: &ndarray::ArrayRef3<T>) -> Layout {
    let ((entries, rows, columns), strides) = (array.dim(), array.strides());
    let by_rows = Layout::matrix(0, [rows, columns], [strides[1], strides[2]]).is_row_major() || columns <= 1;
    let is_broadcast = strides[0] == 0 && !array.is_empty();
    Layout::dense(if is_broadcast { 1 } else { entries }, [rows, columns], !by_rows)
}

pub enum HostOrDevice<A, T> {
    Host(A),
    Device(OnDevice<T>),
}

pub type Source<'a, T> = HostOrDevice<ArrayViewD<'a, T>, T>;
pub type Target<'a, T> = HostOrDevice<ArrayViewMutD<'a, T>, T>;

impl<T: Value, A: Deref<Target = ArrayRef<T, IxDyn>>> HostOrDevice<A, T> {
    pub(crate) fn shape(&self) -> &[usize] {
        match self {
            Self::Host(array) => array.shape(),
            Self::Device(tensor) => tensor.shape(),
        }
    }
}

macro_rules! impl_for_host_array {
    ($array:ty $(, $storage:ident)?) => {
        impl<T: Value, D: Rank $(, $storage: Data<Elem = T>)?> Matrix<T, D> for $array {
            fn as_input(&self) -> Input<'_, T> {
                Input::Host(D::to_batch(self.view()))
            }
        }

        impl<T: Value, D: Rank $(, $storage: DataMut<Elem = T>)?> MatrixMut<T, D> for $array {
            fn as_output(&mut self) -> Output<'_, T> {
                Output::Host(D::to_batch(self.view_mut()))
            }
        }

        impl<T: Value, D: Dimension $(, $storage: Data<Elem = T>)?> Tensor<T> for $array {
            fn as_source(&self) -> Source<'_, T> {
                Source::Host(self.view().into_dyn())
            }
        }

        impl<T: Value, D: Dimension $(, $storage: DataMut<Elem = T>)?> TensorMut<T> for $array {
            fn as_target(&mut self) -> Target<'_, T> {
                Target::Host(self.view_mut().into_dyn())
            }
        }
    };
}
impl_for_host_array!(ArrayBase<S, D>, S);
impl_for_host_array!(ArrayRef<T, D>);

impl<T: Value, D: Rank> Matrix<T, D> for DeviceTensor<T, D> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Device(&self.resident)
    }
}

impl<T: Value, D: Rank> MatrixMut<T, D> for DeviceTensor<T, D> {
    fn as_output(&mut self) -> Output<'_, T> {
        Output::Device(&self.resident)
    }
}

impl<T: Value, D: Dimension> Tensor<T> for DeviceTensor<T, D> {
    fn as_source(&self) -> Source<'_, T> {
        Source::Device(self.clone().into_dyn())
    }
}

impl<T: Value, D: Dimension> TensorMut<T> for DeviceTensor<T, D> {
    fn as_target(&mut self) -> Target<'_, T> {
        Target::Device(self.clone().into_dyn())
    }
}

/// Generic arguments get no deref coercion, so the usual pointers implement the traits too.
macro_rules! impl_for_pointers {
    ($($pointer:ty),+) => {$(
        impl<T: Value, D: Rank, M: Matrix<T, D> + ?Sized> Matrix<T, D> for $pointer {
            fn as_input(&self) -> Input<'_, T> {
                (**self).as_input()
            }

            fn kept_parts(&self) -> Option<&PartsOnDevice> {
                (**self).kept_parts()
            }
        }

        impl<T: Value, M: Tensor<T> + ?Sized> Tensor<T> for $pointer {
            fn as_source(&self) -> Source<'_, T> {
                (**self).as_source()
            }

            fn transformed(&self, groups: usize) -> Option<&OnDevice<T>> {
                (**self).transformed(groups)
            }
        }
    )+};
}
impl_for_pointers!(&M, &mut M, Box<M>, std::rc::Rc<M>, Arc<M>);

impl<T: Value, D: Rank, M: MatrixMut<T, D> + ?Sized> MatrixMut<T, D> for &mut M {
    fn as_output(&mut self) -> Output<'_, T> {
        (**self).as_output()
    }
}

impl<T: Value, M: TensorMut<T> + ?Sized> TensorMut<T> for &mut M {
    fn as_target(&mut self) -> Target<'_, T> {
        (**self).as_target()
    }
}
