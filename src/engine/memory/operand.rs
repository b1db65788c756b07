//! Operands of any rank, on the host or on the device, and their way to and from a kernel.

use std::sync::Arc;

use ndarray::{ArrayBase, ArrayRef, ArrayViewD, ArrayViewMutD, Data, DataMut, Dimension, IxDyn, Slice};

use crate::engine::DeviceTensor;
use crate::engine::dispatch::executor::Executor;
use crate::error::{Error, Result};
use crate::runtime::Binding;
use crate::types::Value;
use crate::types::dtype::WIDEST_LOAD;

/// An input of any rank: an `ndarray` array or view, or a [`DeviceTensor`]. It cannot be implemented elsewhere.
pub trait Tensor<T: Value> {
    #[doc(hidden)]
    fn as_source(&self) -> Source<'_, T>;

    /// What Winograd's algorithm makes of it as the filters of so many groups, if it keeps that.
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

/// A tensor on the device, of any rank.
pub type OnDevice<T> = DeviceTensor<T, IxDyn>;

pub enum Source<'a, T> {
    Host(ArrayViewD<'a, T>),
    Device(OnDevice<T>),
}

pub enum Target<'a, T> {
    Host(ArrayViewMutD<'a, T>),
    Device(OnDevice<T>),
}

impl<T: Value> Source<'_, T> {
    pub(crate) fn shape(&self) -> &[usize] {
        match self {
            Self::Host(array) => array.shape(),
            Self::Device(tensor) => tensor.shape(),
        }
    }
}

impl<T: Value> Target<'_, T> {
    pub(crate) fn shape(&self) -> &[usize] {
        match self {
            Self::Host(array) => array.shape(),
            Self::Device(tensor) => tensor.shape(),
        }
    }
}

impl<T: Value> OnDevice<T> {
    /// Whether it is stored by rows with no gaps, from where the widest load can start.
    fn is_packed(&self) -> bool {
        self.view.is_dense() && self.view.offset.is_multiple_of(WIDEST_LOAD / size_of::<T>())
    }
}

impl Executor {
    /// An input on the device, with any strides. What a host array repeats travels once.
    pub fn input<T: Value>(&self, name: &'static str, source: Source<'_, T>) -> Result<OnDevice<T>> {
        match source {
            Source::Host(array) => {
                let once = array
                    .slice_each_axis(|axis| Slice::from(..if axis.stride == 0 { axis.len.min(1) } else { axis.len }));
                let tensor = OnDevice::upload(&self.memory, name, once)?;
                Ok(tensor.view.broadcast(array.shape()).map_or(tensor.clone(), |view| tensor.viewed(view)))
            }
            Source::Device(tensor) => self.check_tensor(name, &tensor).map(|()| tensor),
        }
    }

    /// An input as an [`Operand::dense`](crate::ops::Operand::dense) that starts on a multiple of 16 bytes. It is
    /// copied unless it is one.
    pub fn dense_input<T: Value>(&self, name: &'static str, source: Source<'_, T>) -> Result<OnDevice<T>> {
        let tensor = self.input(name, source)?;
        if tensor.is_packed() {
            return Ok(tensor);
        }
        let copy = OnDevice::allocate(&self.memory, name, tensor.shape())?;
        self.copy(&tensor, &copy).map(|()| copy)
    }

    /// Sets `target`, which must have this shape, to what `fill` writes to a tensor of that same kind. That one has
    /// undefined contents, and is clear of `inputs`. Waits only if the target is on the host.
    pub fn dense_output<T: Value>(
        &self,
        (name, shape): (&'static str, &[usize]),
        target: Target<'_, T>,
        inputs: &[Binding<'_>],
        fill: impl FnOnce(&OnDevice<T>) -> Result<()>,
    ) -> Result<()> {
        let is_clear =
            |tensor: &OnDevice<T>| !inputs.iter().any(|input| input.may_overlap(&tensor.binding(), size_of::<T>()));
        self.output((name, shape), target, |tensor| tensor.is_packed() && is_clear(tensor), fill)
    }

    /// The same, but `fill` is given the target itself wherever that is on the device and `suits`.
    pub fn output<T: Value>(
        &self,
        (name, shape): (&'static str, &[usize]),
        target: Target<'_, T>,
        suits: impl FnOnce(&OnDevice<T>) -> bool,
        fill: impl FnOnce(&OnDevice<T>) -> Result<()>,
    ) -> Result<()> {
        if target.shape() != shape {
            return Err(Error::Shape(format!("{name} has shape {:?}, but the result has {shape:?}", target.shape())));
        }
        if let Target::Device(tensor) = &target {
            self.check_tensor(name, tensor)?;
            tensor.view.check_writable(name)?;
            if suits(tensor) {
                return fill(tensor);
            }
        }
        let staged = OnDevice::allocate(&self.memory, name, shape)?;
        fill(&staged)?;
        match target {
            Target::Host(array) => staged.resident.read_view(&staged.view, array),
            Target::Device(tensor) => self.copy(&staged, &tensor),
        }
    }

    fn check_tensor<T: Value>(&self, name: &'static str, tensor: &OnDevice<T>) -> Result<()> {
        if !Arc::ptr_eq(tensor.resident.memory(), &self.memory) {
            return Err(Error::ForeignTensor { operand: name });
        }
        tensor.resident.check_readable(name, &tensor.view)
    }
}

impl<T: Value, D: Dimension, S: Data<Elem = T>> Tensor<T> for ArrayBase<S, D> {
    fn as_source(&self) -> Source<'_, T> {
        Source::Host(self.view().into_dyn())
    }
}

impl<T: Value, D: Dimension, S: DataMut<Elem = T>> TensorMut<T> for ArrayBase<S, D> {
    fn as_target(&mut self) -> Target<'_, T> {
        Target::Host(self.view_mut().into_dyn())
    }
}

impl<T: Value, D: Dimension> Tensor<T> for ArrayRef<T, D> {
    fn as_source(&self) -> Source<'_, T> {
        Source::Host(self.view().into_dyn())
    }
}

impl<T: Value, D: Dimension> TensorMut<T> for ArrayRef<T, D> {
    fn as_target(&mut self) -> Target<'_, T> {
        Target::Host(self.view_mut().into_dyn())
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

/// The traits take the place of deref coercion, so they see through the usual pointers.
macro_rules! forward {
    ($($pointer:ty),+) => {$(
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
forward!(&M, &mut M, Box<M>, std::rc::Rc<M>, Arc<M>);

impl<T: Value, M: TensorMut<T> + ?Sized> TensorMut<T> for &mut M {
    fn as_target(&mut self) -> Target<'_, T> {
        (**self).as_target()
    }
}
