//! The bias, the residual and the expression that a call's options hold.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::engine::OptimizedKernelEngine;
use crate::engine::dispatch::executor::{BoundEpilogue, Executor};
use crate::engine::memory::operand::{OnDevice, Source};
use crate::engine::memory::resident::Untyped;
use crate::error::Result;
use crate::ops::conv::EPILOGUE_AXES;
use crate::ops::epilogue::{Epilogue, EpilogueInput, Role};
use crate::types::{Dtype, Element, Expr};

#[derive(Clone, Debug, Default)]
pub struct EpilogueOptions {
    /// For each [`Role`]. Options have no element type, so each tensor keeps its own.
    inputs: [Option<Arc<dyn AnyTensor>>; 2],
    pub expression: Option<Expr>,
}

/// A tensor on the device, of any element type.
pub trait AnyTensor: Any + Debug + Send + Sync {
    fn dtype(&self) -> Dtype;

    /// It as an operand, broadcast to `shape`. With `dense`, it is copied unless it is stored by rows with no gaps.
    fn bind(&self, executor: &Executor, role: Role, shape: &[usize], dense: bool) -> Result<Untyped>;

    /// It in `f32`, if it has that type or one of 16 bits.
    fn to_f32(&self, engine: &OptimizedKernelEngine) -> Result<OnDevice<f32>>;
}

impl<T: Element> AnyTensor for OnDevice<T> {
    fn dtype(&self) -> Dtype {
        T::DTYPE
    }

    fn bind(&self, executor: &Executor, role: Role, shape: &[usize], dense: bool) -> Result<Untyped> {
        let checked = executor.input(role.name(), Source::Device(self.clone()))?;
        let whole: Self = checked.viewed(role.broadcast(&checked.view, shape)?);
        if !dense {
            return Ok(whole.resident.untyped(whole.resident.layout()));
        }
        executor.dense_input(role.name(), Source::Device(whole)).map(|it| it.resident.untyped(it.binding().layout))
    }

    fn to_f32(&self, engine: &OptimizedKernelEngine) -> Result<OnDevice<f32>> {
        (self as &dyn Any).downcast_ref().cloned().map_or_else(|| engine.convert::<T, f32>(self), Ok)
    }
}

impl EpilogueOptions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self, Self { inputs: [None, None], expression: None })
    }

    pub fn set<T: Element>(&mut self, role: Role, tensor: OnDevice<T>) {
        self.inputs[role as usize] = Some(Arc::new(tensor));
    }

    /// The inputs that are given.
    pub fn inputs(&self) -> impl Iterator<Item = (Role, &dyn AnyTensor)> {
        Role::ALL.into_iter().zip(&self.inputs).filter_map(|(role, input)| Some((role, input.as_deref()?)))
    }

    /// The input of a role, if it is given and has this type.
    pub fn typed<T: Element>(&self, role: Role) -> Option<&OnDevice<T>> {
        (self.inputs[role as usize].as_deref()? as &dyn Any).downcast_ref()
    }

    /// What a convolution's problem knows of it.
    pub fn of_convolution(&self) -> Epilogue {
        let input = |(role, input): (Role, &dyn AnyTensor)| EpilogueInput {
            role,
            dtype: input.dtype(),
            varies: EPILOGUE_AXES[role as usize],
        };
        Epilogue { inputs: self.inputs().map(input).collect(), expression: self.expression.clone() }
    }

    /// For a C of these batch entries, rows and columns.
    pub fn bind_to_gemm(&self, executor: &Executor, shape: [usize; 3]) -> Result<BoundEpilogue> {
        let bind = |(role, input): (Role, &dyn AnyTensor)| {
            Ok((role, input.dtype(), input.bind(executor, role, &shape, false)?))
        };
        Ok(BoundEpilogue {
            inputs: self.inputs().map(bind).collect::<Result<_>>()?,
            expression: self.expression.clone(),
        })
    }
}
