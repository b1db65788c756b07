//! The bias, the residual and the expression that a call's options hold.

use std::any::Any;
use std::sync::Arc;

use ndarray::Dimension;

use crate::engine::DeviceTensor;
use crate::engine::memory::operand::OnDevice;
use crate::error::{Error, Result};
use crate::ops::epilogue::{self, SIDES};
use crate::types::{Dtype, Element, Expr};

/// Options have no element type, so a side keeps its own until a call asks for it.
#[derive(Clone, Debug)]
struct Side {
    dtype: Dtype,
    tensor: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone, Debug, Default)]
pub struct Finish {
    sides: [Option<Side>; 2],
    pub expression: Option<Expr>,
}

impl Finish {
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self, Self { sides: [None, None], expression: None })
    }

    /// `side` is a position in [`SIDES`].
    pub fn set<T: Element, D: Dimension>(&mut self, side: usize, tensor: &DeviceTensor<T, D>) {
        self.sides[side] = Some(Side { dtype: T::DTYPE, tensor: Arc::new(tensor.clone().into_dyn()) });
    }

    /// The bias and the residual of a call whose inputs are of `T`.
    pub fn sides<T: Element>(&self) -> Result<[Option<&OnDevice<T>>; 2]> {
        let typed = |index: usize| {
            let Some(Side { dtype, tensor }) = &self.sides[index] else { return Ok(None) };
            let mismatch =
                || Error::Shape(format!("the {} is of {dtype}, and the inputs of {}", SIDES[index], T::DTYPE));
            tensor.downcast_ref().map(Some).ok_or_else(mismatch)
        };
        Ok([typed(0)?, typed(1)?])
    }
}

/// A side, repeated as NumPy would to fill the result's `shape`.
pub fn broadcast<T: Element>(name: &str, side: &OnDevice<T>, shape: &[usize]) -> Result<OnDevice<T>> {
    Ok(side.viewed(epilogue::fill(name, &side.view, shape)?))
}
