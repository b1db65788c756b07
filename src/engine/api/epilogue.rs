//! The epilogue in a call's options: its inputs and its activation.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use half::{bf16, f16};
use ndarray::{IxDyn, Slice};

use crate::engine::OptimizedKernelEngine;
use crate::engine::dispatch::{BoundEpilogue, Executor};
use crate::engine::memory::{OnDevice, OwnedBinding, Source};
use crate::error::{Error, Result};
use crate::ops::conv::EPILOGUE_AXES;
use crate::ops::epilogue::{Epilogue, EpilogueInput, Role};
use crate::runtime::Binding;
use crate::types::{Dtype, Element, Expr, Plain, Value, View};

#[derive(Clone, Debug, Default)]
pub struct EpilogueOptions {
    /// Indexed by [`Role`]. Options have no element type, so each tensor keeps its own.
    inputs: [Option<Arc<dyn AnyTensor>>; Role::ALL.len()],
    pub expression: Option<Expr>,
}

/// A tensor on the device, of any element type.
pub trait AnyTensor: Any + Debug + Send + Sync {
    fn dtype(&self) -> Dtype;

    fn binding(&self) -> Binding<'_>;

    /// The tensor's view, once it is known to be readable and to belong to this engine.
    fn checked_view(&self, executor: &Executor, role: Role) -> Result<View>;

    fn view(&self) -> &View;

    /// Another view of the same buffer.
    fn viewed(&self, view: View) -> Arc<dyn AnyTensor>;

    /// The tensor as an operand, broadcast to `shape`. With `dense`, it is copied unless it is row-major with no gaps.
    fn bind(&self, executor: &Executor, role: Role, shape: &[usize], dense: bool) -> Result<OwnedBinding>;

    /// The tensor as `f32`. It must be of `f32` or of a 16-bit type.
    fn to_f32(&self, engine: &OptimizedKernelEngine) -> Result<OnDevice<f32>>;
}

impl<T: Value> AnyTensor for OnDevice<T> {
    fn dtype(&self) -> Dtype {
        T::Plain::DTYPE
    }

    fn binding(&self) -> Binding<'_> {
        Self::binding(self)
    }

    fn checked_view(&self, executor: &Executor, role: Role) -> Result<View> {
        executor.input(role.name(), Source::Device(self.clone())).map(|checked| checked.view)
    }

    fn view(&self) -> &View {
        &self.view
    }

    fn viewed(&self, view: View) -> Arc<dyn AnyTensor> {
        Arc::new(Self::viewed::<IxDyn>(self, view))
    }

    fn bind(&self, executor: &Executor, role: Role, shape: &[usize], dense: bool) -> Result<OwnedBinding> {
        let mut view = self.checked_view(executor, role)?;
        // A vector for the rows of A stands upright.
        if role.axis() == Some(0) && view.shape.len() == 1 {
            view.shape.push(1);
            view.strides.push(0);
        }
        let broadcast: Self = self.viewed(role.broadcast(&view, shape)?);
        if !dense {
            return Ok(broadcast.resident.with_layout(broadcast.resident.layout()));
        }
        executor
            .dense_input(role.name(), Source::Device(broadcast))
            .map(|it| it.resident.with_layout(it.binding().layout))
    }

    fn to_f32(&self, engine: &OptimizedKernelEngine) -> Result<OnDevice<f32>> {
        let any: &dyn Any = self;
        let converted = any.downcast_ref::<OnDevice<f16>>().map(|half| engine.convert::<f16, f32>(half));
        let converted =
            converted.or_else(|| any.downcast_ref::<OnDevice<bf16>>().map(|half| engine.convert::<bf16, f32>(half)));
        let refusal = || Err(Error::Shape(format!("{} cannot be widened to f32", T::Plain::DTYPE)));
        any.downcast_ref().cloned().map(Ok).or(converted).unwrap_or_else(refusal)
    }
}

impl EpilogueOptions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.inputs.iter().all(Option::is_none) && self.expression.is_none()
    }

    pub fn set<T: Value>(&mut self, role: Role, tensor: OnDevice<T>) {
        self.inputs[role as usize] = Some(Arc::new(tensor));
    }

    pub fn inputs(&self) -> impl Iterator<Item = (Role, &dyn AnyTensor)> {
        Role::ALL.into_iter().zip(&self.inputs).filter_map(|(role, input)| Some((role, input.as_deref()?)))
    }

    /// The input of a role, if it is given and has this type.
    pub fn typed<T: Element>(&self, role: Role) -> Option<&OnDevice<T>> {
        (self.inputs[role as usize].as_deref()? as &dyn Any).downcast_ref()
    }

    /// The epilogue as a convolution's problem describes it.
    pub fn of_convolution(&self) -> Epilogue {
        let axes = |role: Role| EPILOGUE_AXES.get(role as usize).copied().unwrap_or_default();
        let describe = |role: Role, dtype| EpilogueInput { role, dtype, varies: axes(role) };
        let inputs = self.inputs().map(|(role, input)| describe(role, input.dtype())).collect();
        Epilogue { inputs, expression: self.expression.clone() }
    }

    /// The same epilogue, with its bias and its residual checked and broadcast to these shapes.
    pub fn broadcast(&self, executor: &Executor, shapes: [&[usize]; 2]) -> Result<Self> {
        let mut epilogue = self.clone();
        for ((role, shape), input) in Role::VARIABLES.into_iter().zip(shapes).zip(&mut epilogue.inputs) {
            let Some(input) = input else { continue };
            *input = input.viewed(role.broadcast(&input.checked_view(executor, role)?, shape)?);
        }
        Ok(epilogue)
    }

    /// The same epilogue, with one input [cropped](View::cropped).
    pub fn cropped(&self, role: Role, first_axis: usize, parts: &[Slice]) -> Result<Self> {
        let mut epilogue = self.clone();
        if let Some(input) = &mut epilogue.inputs[role as usize] {
            *input = input.viewed(input.view().cropped(first_axis, parts)?);
        }
        Ok(epilogue)
    }

    /// Broadcasts the inputs to the shape of C: batch entries, rows and columns.
    pub fn bind_to_gemm(&self, executor: &Executor, shape: [usize; 3]) -> Result<BoundEpilogue> {
        let bind = |(role, input): (Role, &dyn AnyTensor)| {
            Ok((role, input.dtype(), input.bind(executor, role, &shape, false)?))
        };
        let inputs = self.inputs().map(bind).collect::<Result<_>>()?;
        Ok(BoundEpilogue { inputs, expression: self.expression.clone() })
    }
}
