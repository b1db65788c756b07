//! Weights that are split once for the precision `split`, and not in every call.

use std::fmt;
use std::sync::Arc;

use ndarray::{ArrayView2, Axis, Ix2};

use crate::engine::OptimizedKernelEngine;
use crate::engine::memory::{Input, Matrix, Memory, PartsOnDevice, Rank, Resident, staged_layout};
use crate::error::{Error, Result};
use crate::ops::gemm::{KeptParts, can_use_kept_parts};
use crate::types::{Precision, Value};

/// A constant B of `f32` on the device, with its high and low parts if a kernel there can use them. A GEMM accepts it
/// in place of that matrix. [`keep_split`](OptimizedKernelEngine::keep_split) makes it, and it is cheap to clone.
#[derive(Clone)]
pub struct KeptSplit {
    matrix: Resident<f32>,
    parts: Option<PartsOnDevice>,
}

impl KeptSplit {
    pub(crate) fn new(memory: &Arc<Memory>, b: ArrayView2<'_, f32>, splits: bool) -> Result<Self> {
        fn upload<T: Value>(memory: &Arc<Memory>, matrix: ArrayView2<'_, T>) -> Result<Resident<T>> {
            let batch = matrix.insert_axis(Axis(0));
            Resident::upload(memory, "B", batch, staged_layout(&batch))
        }
        let on_device = |KeptParts { parts, lines }| {
            Ok(PartsOnDevice { parts: upload(memory, parts.view())?, lines: upload(memory, lines.view())? })
        };
        let matrix = upload(memory, b)?;
        Ok(Self { matrix, parts: (splits && !b.is_empty()).then(|| on_device(KeptParts::of(b))).transpose()? })
    }

    /// Its k and n.
    pub fn dim(&self) -> (usize, usize) {
        let [_, k, n] = self.matrix.shape();
        (k, n)
    }
}

impl fmt::Debug for KeptSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeptSplit").field(&self.dim()).finish()
    }
}

/// One matrix of weights also serves a whole batch of activations.
impl<D: Rank> Matrix<f32, D> for KeptSplit {
    fn as_input(&self) -> Input<'_, f32> {
        Input::Device(&self.matrix)
    }

    fn kept_parts(&self) -> Option<&PartsOnDevice> {
        self.parts.as_ref()
    }
}

impl OptimizedKernelEngine {
    /// Copies a matrix to the device, to be the B of many GEMMs. If the engine's precision is [`Precision::Split`] and
    /// the device multiplies parts of `f16`, the matrix is also split once, which takes as much memory again. The copy
    /// ignores later changes to `b`.
    pub fn keep_split(&self, b: &(impl Matrix<f32, Ix2> + ?Sized)) -> Result<KeptSplit> {
        let memory = &self.executor()?.memory;
        b.as_input().check("B", memory)?;
        let splits = self.precision == Precision::Split && can_use_kept_parts(memory.context.description());
        match b.as_input() {
            Input::Host(b) => KeptSplit::new(memory, b.index_axis(Axis(0), 0), splits),
            Input::Device(b) => KeptSplit::new(memory, b.to_array()?.index_axis(Axis(0), 0), splits),
            Input::Quantized(_) => Err(Error::Shape("quantized weights cannot be split".to_owned())),
        }
    }
}
