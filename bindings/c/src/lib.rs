//! `libgemmtune`: CLBlast's C functions for GEMM and convolution. `include/gemmtune.h` declares and describes them.

mod convolution;
mod routines;
mod shape;
mod status;

use std::ffi::c_int;
use std::ptr::null_mut;

use convolution::convgemm;
use gemm_tune::bindings::{BorrowedQueue, Geometry, Lookup};
use gemm_tune::{Complex32, Complex64, f16};
use routines::{Handle, Operand, Strided, Target, batched, strided, temp_size};
use shape::Shape;
use status::Status;

/// Exports the five functions of one type, which has the layout and the calling convention of OpenCL's type.
#[rustfmt::skip]
macro_rules! export {
    ($letter:literal, $type:ty) => {
        const _: () = {
            #[unsafe(export_name = concat!("CLBlast", $letter, "gemm"))]
            unsafe extern "C" fn gemm(
                order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alpha: $type,
                a: Handle, a_offset: usize, lda: usize, b: Handle, b_offset: usize, ldb: usize, beta: $type,
                c: Handle, c_offset: usize, ldc: usize,
                queue: *const Handle, event: *mut Handle,
            ) -> Status {
                let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
                let operands = [(a, a_offset, lda, 0), (b, b_offset, ldb, 0), (c, c_offset, ldc, 0)].map(operand);
                let target = Target { queue, event };
                // SAFETY: the caller keeps to CLBlast's conditions.
                Status::of(|| unsafe { strided(shape, [alpha, beta], operands, 1, null_mut(), target) })
            }

            #[unsafe(export_name = concat!("CLBlast", $letter, "gemmWithTempBuffer"))]
            unsafe extern "C" fn gemm_with_temp_buffer(
                order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alpha: $type,
                a: Handle, a_offset: usize, lda: usize, b: Handle, b_offset: usize, ldb: usize, beta: $type,
                c: Handle, c_offset: usize, ldc: usize,
                queue: *const Handle, event: *mut Handle, temp: Handle,
            ) -> Status {
                let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
                let operands = [(a, a_offset, lda, 0), (b, b_offset, ldb, 0), (c, c_offset, ldc, 0)].map(operand);
                // SAFETY: the caller keeps to CLBlast's conditions.
                Status::of(|| unsafe { strided(shape, [alpha, beta], operands, 1, temp, Target { queue, event }) })
            }

            #[unsafe(export_name = concat!("CLBlast", $letter, "gemmStridedBatched"))]
            unsafe extern "C" fn gemm_strided_batched(
                order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alpha: $type,
                a: Handle, a_offset: usize, lda: usize, a_stride: usize, b: Handle, b_offset: usize, ldb: usize,
                b_stride: usize, beta: $type, c: Handle, c_offset: usize, ldc: usize, c_stride: usize,
                batch: usize, queue: *const Handle, event: *mut Handle,
            ) -> Status {
                let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
                let operands =
                    [(a, a_offset, lda, a_stride), (b, b_offset, ldb, b_stride), (c, c_offset, ldc, c_stride)];
                let (operands, target) = (operands.map(operand), Target { queue, event });
                // SAFETY: the caller keeps to CLBlast's conditions.
                Status::of(|| unsafe { strided(shape, [alpha, beta], operands, batch, null_mut(), target) })
            }

            #[unsafe(export_name = concat!("CLBlast", $letter, "gemmBatched"))]
            unsafe extern "C" fn gemm_batched(
                order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alphas: *const $type,
                a: Handle, a_offsets: *const usize, lda: usize, b: Handle, b_offsets: *const usize, ldb: usize,
                betas: *const $type, c: Handle, c_offsets: *const usize, ldc: usize,
                batch: usize, queue: *const Handle, event: *mut Handle,
            ) -> Status {
                let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
                let operands = [(a, a_offsets, lda), (b, b_offsets, ldb), (c, c_offsets, ldc)]
                    .map(|(buffer, offsets, leading)| Operand { buffer, leading, offsets });
                // SAFETY: the caller keeps to CLBlast's conditions.
                Status::of(|| unsafe { batched(shape, [alphas, betas], operands, batch, Target { queue, event }) })
            }

            #[unsafe(export_name = concat!("CLBlast", $letter, "GemmTempBufferSize"))]
            unsafe extern "C" fn gemm_temp_buffer_size(
                _order: c_int, _trans_a: c_int, _trans_b: c_int, m: usize, n: usize, k: usize,
                _a_offset: usize, _lda: usize, _b_offset: usize, _ldb: usize, _c_offset: usize, _ldc: usize,
                queue: *const Handle, size: *mut usize,
            ) -> Status {
                // SAFETY: the caller keeps to CLBlast's conditions.
                Status::of(|| unsafe { temp_size([m, n, k], queue, size) })
            }
        };
    };
}

export!("S", f32);
export!("D", f64);
export!("C", Complex32);
export!("Z", Complex64);
export!("H", f16);

#[rustfmt::skip]
macro_rules! export_convgemm {
    ($letter:literal, $type:ty) => {
        const _: () = {
            #[unsafe(export_name = concat!("CLBlast", $letter, "convgemm"))]
            unsafe extern "C" fn exported(
                mode: c_int, channels: usize, height: usize, width: usize, rows: usize, columns: usize,
                pad_h: usize, pad_w: usize, stride_h: usize, stride_w: usize, dilation_h: usize, dilation_w: usize,
                filters: usize, batch: usize, x: Handle, x_offset: usize, w: Handle, w_offset: usize,
                y: Handle, y_offset: usize, queue: *const Handle, event: *mut Handle,
            ) -> Status {
                let geometry = Geometry {
                    stride: [stride_h, stride_w],
                    padding: [pad_h, pad_w, pad_h, pad_w],
                    dilation: [dilation_h, dilation_w],
                    ..Geometry::plain([batch, channels, height, width], [filters, rows, columns])
                };
                let operands = [(x, x_offset), (w, w_offset), (y, y_offset)];
                // SAFETY: the caller keeps to CLBlast's conditions.
                Status::of(|| unsafe { convgemm::<$type>(mode, geometry, operands, Target { queue, event }) })
            }
        };
    };
}

export_convgemm!("S", f32);
export_convgemm!("H", f16);

#[inline]
fn operand((buffer, offset, leading, stride): (Handle, usize, usize, usize)) -> Operand<Strided> {
    Operand { buffer, leading, offsets: Strided { offset, stride } }
}

/// Also clears CLBlast's own cache if it is loaded, since it serves the routines that this library lacks.
#[unsafe(export_name = "CLBlastClearCache")]
extern "C" fn clear_cache() -> Status {
    Status::of(|| {
        BorrowedQueue::forget_all();
        // SAFETY: this is the function's type in CLBlast's header.
        let original = unsafe { Lookup::Next.function::<extern "C" fn() -> Status>(c"CLBlastClearCache") };
        original.map(|clear| clear()).map_or(Ok(()), |status| status.unless(status == Status::SUCCESS))
    })
}
