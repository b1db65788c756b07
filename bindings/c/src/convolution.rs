//! `convgemm`, for any element type. It checks arguments in the same order as CLBlast.

use std::ffi::c_int;

use gemm_tune::Element;
use gemm_tune::bindings::{Geometry, Layout, Window, warn_once};

use crate::handles::{Handle, Target, checked_buffer};
use crate::status::Status;

const CROSS_CORRELATION: c_int = 151;
const CONVOLUTION: c_int = 152;

/// `operands` are the buffer and the offset of the images, the filters and the result.
///
/// # Safety
/// Every handle must be null or live, and every pointer null or valid.
pub unsafe fn convgemm<T: Element>(
    mode: c_int,
    geometry: Geometry,
    operands: [(Handle, usize); 3],
    target: Target,
) -> Result<(), Status> {
    // SAFETY: here and below, the caller guarantees its handles and pointers.
    let queue = unsafe { target.open::<T>() }?;
    if ![CROSS_CORRELATION, CONVOLUTION].contains(&mode) {
        warn_once("enumerator", format!("kernel mode {mode} is not a valid CLBlast call"));
    }
    let geometry = checked(geometry)?;
    let shapes = [geometry.x_shape(), geometry.w_shape(), geometry.y_shape()];
    let open = |index: usize| {
        let (buffer, offset) = operands[index];
        let line = Layout::matrix(offset, [1, shapes[index].iter().product()], [0, 1]);
        // SAFETY: as above.
        unsafe { checked_buffer::<T>(&queue, index, buffer, line) }.map(|buffer| (buffer, offset))
    };
    // CLBlast never checks the images, so they are checked last.
    let (w, y, x) = (open(1)?, open(2)?, open(0)?);
    let operands = [&x, &w, &y].map(|(buffer, offset)| (buffer, *offset));
    // SAFETY: as above.
    unsafe { target.enqueue(|wants_event| queue.conv2d::<T>(geometry, mode == CONVOLUTION, operands, wants_event)) }
}

/// A filter that is larger than its padded image gives one output pixel in CLBlast, as if the padding went on.
fn checked(mut geometry: Geometry) -> Result<Geometry, Status> {
    Status::INVALID_BATCH_COUNT.unless(geometry.batch > 0)?;
    Status::INVALID_DIMENSION.unless(geometry.channels > 0 && geometry.filters > 0)?;
    for Window { input, filter, stride, dilation, padding: [before, after] } in geometry.windows.iter_mut() {
        Status::INVALID_DIMENSION.unless(![*input, *filter, *stride, *dilation].contains(&0))?;
        let reach = (*filter - 1).saturating_mul(*dilation).saturating_add(1);
        *after = reach.saturating_sub(*before).saturating_sub(*input).max(*after);
    }
    geometry.check().map_err(gemm_tune::Error::Shape)?;
    Ok(geometry)
}
