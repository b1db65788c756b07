//! Brings tensors of any rank to and from a kernel, and launches the elementwise maps that copy them.

use std::sync::Arc;

use ndarray::Slice;

use super::{Executor, LoadedKernel};
use crate::engine::memory::{OnDevice, Source, Target};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::map::{MAX_ELEMENTS, Map};
use crate::runtime::{Binding, Call, Scalar};
use crate::types::dtype::WIDEST_LOAD;
use crate::types::{Dtype, Expr, Plain, Value, View, view};

/// All that decides a map's problem. Of each offset, that is only its alignment.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct MapCall {
    expression: Expr,
    dtype: Dtype,
    views: Vec<View>,
}

/// A map's kernel, and the strides that are its scalars.
pub(super) type CanonicalMap = (Arc<LoadedKernel>, Vec<Scalar>);

impl Executor {
    /// Puts an input on the device, with any strides. A host array's broadcast axes are not uploaded repeatedly.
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

    /// Puts an input on the device as an [`Operand::dense`](crate::ops::Operand::dense) that is aligned to 16 bytes,
    /// which may take a copy.
    pub fn dense_input<T: Value>(&self, name: &'static str, source: Source<'_, T>) -> Result<OnDevice<T>> {
        let tensor = self.input(name, source)?;
        if is_dense_and_aligned(&tensor) {
            return Ok(tensor);
        }
        let copy = OnDevice::allocate(&self.memory, name, tensor.shape())?;
        self.copy(&tensor, &copy).map(|()| copy)
    }

    /// Sets `target` to the result that `fill` writes. `fill` is given a dense and aligned tensor that overlaps none of
    /// `inputs`, and whose contents are undefined. Waits only if the target is on the host.
    pub fn dense_output<T: Value>(
        &self,
        (name, shape): (&'static str, &[usize]),
        target: Target<'_, T>,
        inputs: &[Binding<'_>],
        fill: impl FnOnce(&OnDevice<T>) -> Result<()>,
    ) -> Result<()> {
        let is_unaliased =
            |tensor: &OnDevice<T>| !inputs.iter().any(|input| input.may_overlap(&tensor.binding(), size_of::<T>()));
        self.output((name, shape), target, |tensor| is_dense_and_aligned(tensor) && is_unaliased(tensor), fill)
    }

    /// Checks that `target` has `shape`, and lets `fill` write it: in place if it is a device tensor that `suits`, and
    /// otherwise through a temporary.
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

    /// Copies between checked tensors of one shape that do not overlap.
    pub fn copy<T: Value>(&self, from: &OnDevice<T>, to: &OnDevice<T>) -> Result<()> {
        self.map(&Expr::variable("input"), std::slice::from_ref(from), to)
    }

    /// Evaluates an expression, with one checked input of the output's shape for each variable.
    pub fn map<T: Value>(&self, expression: &Expr, inputs: &[OnDevice<T>], output: &OnDevice<T>) -> Result<()> {
        if output.view.is_empty() {
            return Ok(());
        }
        if view::elements(output.shape()) > MAX_ELEMENTS as u128 {
            return self.map_in_halves(expression, inputs, output);
        }
        let operands = || inputs.iter().chain([output]);
        let views = operands().map(|OnDevice { view, .. }| View { offset: view.offset % WIDEST_LOAD, ..view.clone() });
        let call = MapCall { expression: expression.clone(), dtype: T::Plain::DTYPE, views: views.collect() };
        let (kernel, strides) = &*self.maps.get_or(call, |call| self.look_up_map(call))?;
        let operands: Vec<Binding<'_>> = operands().map(OnDevice::binding).collect();
        kernel.launch(&self.memory, Call { operands: &operands, scalars: strides }, None)
    }

    #[cold]
    fn look_up_map(&self, call: &MapCall) -> Result<CanonicalMap> {
        let (map, strides) = Map::canonicalize(&call.expression, call.dtype, &call.views)
            .map_err(|cause| Error::invalid("map", &call.expression.to_string(), cause))?;
        let kernel = self.dispatcher.kernel_for(&self.memory.context, &Op::Map(map))?;
        Ok((kernel, strides.into_iter().map(Scalar::long).collect()))
    }

    fn map_in_halves<T: Value>(&self, expression: &Expr, inputs: &[OnDevice<T>], output: &OnDevice<T>) -> Result<()> {
        let (axis, length) = output.shape().iter().enumerate().find(|&(_, &length)| length > 1).unwrap_or((0, &0));
        // A cut at a power of two leaves both parts aligned.
        let cut = length.next_power_of_two() / 2;
        [Slice::from(..cut), Slice::from(cut..)].into_iter().try_for_each(|half| {
            let inputs = inputs.iter().map(|input| input.slice_axis(axis, half)).collect::<Result<Vec<_>>>()?;
            self.map(expression, &inputs, &output.slice_axis(axis, half)?)
        })
    }
}

/// Whether a tensor is row-major with no gaps, and aligned for the widest load.
fn is_dense_and_aligned<T: Value>(tensor: &OnDevice<T>) -> bool {
    tensor.view.is_dense() && tensor.view.offset.is_multiple_of(WIDEST_LOAD / size_of::<T>())
}
