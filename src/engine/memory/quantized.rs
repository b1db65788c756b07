//! Quantized weights on the device.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{Ix2, Ix3};

use super::{Input, Matrix, Memory, Rank, Resident};
use crate::error::Result;
use crate::runtime::Buffer;
use crate::types::quantized::{GgufRows, RowLayout};
use crate::types::{Element, Layout};

/// Weights in one of GGUF's block formats, in device memory: n rows of k, or with [`Ix3`](type@Ix3) a batch of such
/// matrices. [`upload_quantized`](crate::OptimizedKernelEngine::upload_quantized) makes them.
///
/// A GEMM must sum along their rows. So they are its B as `w.t()`, or its A as they are. The other input is of `f32`,
/// `f16` or `bf16`. Like a [`DeviceTensor`](crate::DeviceTensor), this is a handle that is cheap to clone.
#[derive(Clone)]
pub struct QuantizedTensor<D = Ix2> {
    weights: QuantizedWeights,
    rank: PhantomData<D>,
}

/// A [`QuantizedTensor`] of either rank.
#[derive(Clone)]
pub struct QuantizedWeights {
    /// The repacked rows, as matrices of bytes.
    pub(crate) bytes: Resident<i8>,
    pub(crate) row: RowLayout,
    pub(crate) is_transposed: bool,
}

impl QuantizedWeights {
    /// Batch entries, rows and columns.
    pub(crate) fn shape(&self) -> [usize; 3] {
        let [entries, rows, columns] = self.bytes.shape();
        if self.is_transposed { [entries, self.row.k, columns] } else { [entries, rows, self.row.k] }
    }
}

impl Memory {
    /// Repacks and uploads rows to byte `start` on, a few megabytes at a time, so that the host never holds a copy.
    pub fn write_repacked(&self, buffer: &Buffer, start: usize, given: &GgufRows<'_>) -> Result<()> {
        const CHUNK_BYTES: usize = 8 << 20;
        let pitch = given.layout.bytes();
        let rows_in_chunk = (CHUNK_BYTES / pitch).clamp(1, given.rows);
        let mut chunk = vec![0; rows_in_chunk * pitch];
        (0..given.rows).step_by(rows_in_chunk).try_for_each(|first| {
            let chunk = &mut chunk[..rows_in_chunk.min(given.rows - first) * pitch];
            given.repack(first, chunk);
            self.queue.write(buffer, start + first * pitch, chunk)
        })
    }
}

impl<D: Rank> QuantizedTensor<D> {
    pub(crate) fn upload(memory: &Arc<Memory>, given: &GgufRows<'_>, entries: usize) -> Result<Self> {
        let pitch = given.layout.bytes();
        let bytes = Resident::allocate(
            memory,
            "the repacked weights",
            Layout::dense(entries, [given.rows / entries, pitch], false),
        )?;
        memory.write_repacked(bytes.binding().buffer, 0, given)?;
        Ok(Self::repacked(bytes, given.layout))
    }

    /// Rows of bytes that have the layout `row` already.
    pub(crate) fn repacked(bytes: Resident<i8>, row: RowLayout) -> Self {
        Self { weights: QuantizedWeights { bytes, row, is_transposed: false }, rank: PhantomData }
    }

    /// The transpose of the matrix, or of each batch entry, with no copy.
    #[must_use]
    pub fn t(&self) -> Self {
        let QuantizedWeights { bytes, row, is_transposed } = &self.weights;
        let weights =
            QuantizedWeights { bytes: bytes.view(bytes.layout().t()), row: *row, is_transposed: !is_transposed };
        Self { weights, rank: PhantomData }
    }

    /// The shape as a tuple: `(rows, columns)` for a matrix, and `(entries, rows, columns)` for a batch.
    pub fn dim(&self) -> D::Pattern {
        let mut dim = D::default();
        let rank = dim.ndim();
        dim.slice_mut().copy_from_slice(&self.weights.shape()[3 - rank..]);
        dim.into_pattern()
    }

    /// The format's name, such as `q4_k`.
    pub fn format(&self) -> &'static str {
        self.weights.row.format.name
    }

    /// The bytes that the weights take on the device.
    pub fn device_bytes(&self) -> usize {
        self.weights.bytes.layout().elements() as usize
    }
}

/// One matrix of weights also serves a whole batch of activations.
impl<T: Element, D: Rank> Matrix<T, D> for QuantizedTensor<Ix2> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Quantized(&self.weights)
    }
}

impl<T: Element> Matrix<T, Ix3> for QuantizedTensor<Ix3> {
    fn as_input(&self) -> Input<'_, T> {
        Input::Quantized(&self.weights)
    }
}

impl<D: Rank> fmt::Debug for QuantizedTensor<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QuantizedTensor").field(&self.format()).field(&self.dim()).finish()
    }
}
