//! The GEMM routines, for any element type. They check arguments in the same order as CLBlast.
//!
//! Their safety conditions are CLBlast's: every handle must be null or live, and every pointer null or valid.

use gemm_tune::Element;
use gemm_tune::bindings::{BatchEntry, Layout};

use crate::handles::{Handle, Target, binding, checked_buffer, engine_on};
use crate::shape::Shape;
use crate::status::Status;

/// An operand's arguments. `P` says where its entries start.
#[derive(Clone, Copy)]
pub struct Operand<P> {
    pub buffer: Handle,
    pub leading: usize,
    pub offsets: P,
}

#[derive(Clone, Copy)]
pub struct Strided {
    pub offset: usize,
    pub stride: usize,
}

/// `gemm`, `gemmWithTempBuffer` and `gemmStridedBatched`.
#[inline]
pub unsafe fn strided<T: Element>(
    shape: Shape,
    scalars: [T; 2],
    operands: [Operand<Strided>; 3],
    entries: usize,
    temp: Handle,
    target: Target,
) -> Result<(), Status> {
    // SAFETY: here and below, the caller guarantees its handles and pointers.
    let queue = unsafe { target.open::<T>() }?;
    Status::INVALID_BATCH_COUNT.unless(entries > 0)?;
    shape.check()?;
    let open = |index: usize| {
        let Operand { buffer, leading, offsets: Strided { offset, stride } } = operands[index];
        let (matrix, is_valid) = shape.matrix(index, leading);
        Status::INVALID_LEADING[index].unless(is_valid)?;
        let layout = Layout { offset, entries, batch_stride: if entries > 1 { stride as isize } else { 0 }, ..matrix };
        // SAFETY: as above.
        unsafe { checked_buffer::<T>(&queue, index, buffer, layout) }.map(|buffer| (buffer, layout))
    };
    let opened = [open(0)?, open(1)?, open(2)?];
    if !temp.is_null() {
        // SAFETY: as above.
        Status::INSUFFICIENT_TEMP.unless(unsafe { queue.buffer(temp) }?.bytes() >= temp_bytes(shape.sizes))?;
    }
    let operands = opened.each_ref().map(binding);
    // SAFETY: as above.
    unsafe { target.enqueue(|wants_event| queue.gemm(scalars, shape.conjugates(), operands, wants_event)) }
}

/// `gemmBatched`. Each array has `batch` elements.
pub unsafe fn batched<T: Element>(
    shape: Shape,
    scalars: [*const T; 2],
    operands: [Operand<*const usize>; 3],
    batch: usize,
    target: Target,
) -> Result<(), Status> {
    // SAFETY: here and below, the caller guarantees its handles and pointers.
    let (queue, offsets) = (unsafe { target.open::<T>() }?, operands.map(|operand| operand.offsets));
    Status::INVALID_BATCH_COUNT.unless(batch > 0)?;
    shape.check()?;
    Status::INVALID_VALUE.unless(!scalars.iter().any(|at| at.is_null()) && !offsets.iter().any(|at| at.is_null()))?;
    // SAFETY: as above.
    let entry = |at: usize| unsafe {
        BatchEntry { scalars: scalars.map(|all| all.add(at).read()), offsets: offsets.map(|all| all.add(at).read()) }
    };
    let entries: Vec<BatchEntry<T>> = (0..batch).map(entry).collect();
    let open = |index: usize| {
        let (matrix, is_valid) = shape.matrix(index, operands[index].leading);
        // The lines of an input may overlap here.
        Status::INVALID_LEADING[index].unless(is_valid || index < 2)?;
        let last = Layout { offset: entries.iter().map(|entry| entry.offsets[index]).max().unwrap_or(0), ..matrix };
        // SAFETY: as above.
        unsafe { checked_buffer::<T>(&queue, index, operands[index].buffer, last) }.map(|buffer| (buffer, matrix))
    };
    let opened = [open(0)?, open(1)?, open(2)?];
    let operands = opened.each_ref().map(binding);
    // SAFETY: as above.
    unsafe { target.enqueue(|wants_event| queue.gemm_batched(&entries, shape.conjugates(), operands, wants_event)) }
}

/// `GemmTempBufferSize`, which accepts any shape, as CLBlast's does.
pub unsafe fn temp_size(sizes: [usize; 3], queue: *const Handle, size: *mut usize) -> Result<(), Status> {
    // SAFETY: the caller guarantees both pointers, and for the queue.
    unsafe {
        engine_on(queue)?;
        *size.as_mut().ok_or(Status::INVALID_VALUE)? = temp_bytes(sizes);
    }
    Ok(())
}

/// Scratch stays with the queue, so a caller's temporary buffer is never used. But programs rely on what CLBlast asks
/// for: 0 bytes for a small GEMM, and for a large one a size above 0, since OpenCL cannot allocate an empty buffer.
fn temp_bytes(sizes: [usize; 3]) -> usize {
    const SMALL: usize = 1 << 21;
    if sizes.into_iter().fold(1, usize::saturating_mul) <= SMALL { 0 } else { 64 }
}
