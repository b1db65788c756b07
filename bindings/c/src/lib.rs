//! `libgemmtune`: CLBlast's functions for GEMM, the routines that are built on it, and convolution.
//! `include/gemmtune.h` declares and describes them for C, and `include/gemmtune.hpp` for C++.
//!
//! Each element type has the layout and the calling convention of both OpenCL's type and C++'s.

mod convolution;
mod gemm;
mod handles;
mod routines;
mod shape;
mod status;

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use convolution::convgemm;
use gemm::{Operand, Strided, batched, strided, temp_size};
use gemm_tune::bindings::{BorrowedQueue, Geometry, Lookup, Routine, Window, Windows};
use gemm_tune::{Complex32, Complex64, f16};
use handles::{Handle, Target};
use routines::{Options, gemv, ger, level3};
use shape::Shape;
use status::Status;

/// Exports a function under its name in C, and under the symbol that `build.rs` has worked out for C++.
macro_rules! export {
    ($letter:literal $name:literal $parameters:tt $body:block) => {
        export!(as concat!("CLBlast", $letter, $name), $parameters $body);
        export!(as env!(concat!("CLBlast", $letter, $name)), $parameters $body);
    };
    (as $symbol:expr, ($($parameter:ident: $type:ty),* $(,)?) $body:block) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn exported($($parameter: $type),*) -> Status {
                // SAFETY: the caller keeps to CLBlast's conditions.
                Status::of(|| unsafe { $body })
            }
        };
    };
}

#[rustfmt::skip]
macro_rules! gemm {
    ($($letter:literal $type:ty),*) => {$(
        // In C++, this is `Gemm` with no temporary buffer.
        export!(as concat!("CLBlast", $letter, "gemm"), (
            order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alpha: $type,
            a: Handle, a_offset: usize, lda: usize, b: Handle, b_offset: usize, ldb: usize, beta: $type,
            c: Handle, c_offset: usize, ldc: usize, queue: *const Handle, event: *mut Handle,
        ) {
            let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
            let operands = [(a, a_offset, lda, 0), (b, b_offset, ldb, 0), (c, c_offset, ldc, 0)].map(operand);
            strided(shape, [alpha, beta], operands, 1, null_mut(), Target { queue, event })
        });

        export!($letter "gemmWithTempBuffer" (
            order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alpha: $type,
            a: Handle, a_offset: usize, lda: usize, b: Handle, b_offset: usize, ldb: usize, beta: $type,
            c: Handle, c_offset: usize, ldc: usize, queue: *const Handle, event: *mut Handle, temp: Handle,
        ) {
            let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
            let operands = [(a, a_offset, lda, 0), (b, b_offset, ldb, 0), (c, c_offset, ldc, 0)].map(operand);
            strided(shape, [alpha, beta], operands, 1, temp, Target { queue, event })
        });

        export!($letter "gemmStridedBatched" (
            order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alpha: $type,
            a: Handle, a_offset: usize, lda: usize, a_stride: usize, b: Handle, b_offset: usize, ldb: usize,
            b_stride: usize, beta: $type, c: Handle, c_offset: usize, ldc: usize, c_stride: usize,
            batch: usize, queue: *const Handle, event: *mut Handle,
        ) {
            let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
            let operands = [(a, a_offset, lda, a_stride), (b, b_offset, ldb, b_stride), (c, c_offset, ldc, c_stride)];
            strided(shape, [alpha, beta], operands.map(operand), batch, null_mut(), Target { queue, event })
        });

        export!($letter "gemmBatched" (
            order: c_int, trans_a: c_int, trans_b: c_int, m: usize, n: usize, k: usize, alphas: *const $type,
            a: Handle, a_offsets: *const usize, lda: usize, b: Handle, b_offsets: *const usize, ldb: usize,
            betas: *const $type, c: Handle, c_offsets: *const usize, ldc: usize,
            batch: usize, queue: *const Handle, event: *mut Handle,
        ) {
            let shape = Shape { order, transposes: [trans_a, trans_b], sizes: [m, n, k] };
            let operands = [(a, a_offsets, lda), (b, b_offsets, ldb), (c, c_offsets, ldc)]
                .map(|(buffer, offsets, leading)| Operand { buffer, leading, offsets });
            batched(shape, [alphas, betas], operands, batch, Target { queue, event })
        });

        export!($letter "GemmTempBufferSize" (
            _order: c_int, _trans_a: c_int, _trans_b: c_int, m: usize, n: usize, k: usize,
            _a_offset: usize, _lda: usize, _b_offset: usize, _ldb: usize, _c_offset: usize, _ldc: usize,
            queue: *const Handle, size: *mut usize,
        ) {
            temp_size([m, n, k], queue, size)
        });

        export!($letter "gemv" (
            layout: c_int, transpose: c_int, m: usize, n: usize, alpha: $type, a: Handle, a_offset: usize, lda: usize,
            x: Handle, x_offset: usize, incx: usize, beta: $type, y: Handle, y_offset: usize, incy: usize,
            queue: *const Handle, event: *mut Handle,
        ) {
            let options = Options { layout, transpose, ..Options::PLAIN };
            let operands = [(a, a_offset, lda), (x, x_offset, incx), (y, y_offset, incy)];
            gemv(options, [m, n], [alpha, beta], operands, Target { queue, event })
        });
    )*};
}

#[rustfmt::skip]
macro_rules! ger {
    ($name:literal, $conjugates:literal: $($letter:literal $type:ty),*) => {$(
        export!($letter $name (
            layout: c_int, m: usize, n: usize, alpha: $type, x: Handle, x_offset: usize, incx: usize,
            y: Handle, y_offset: usize, incy: usize, a: Handle, a_offset: usize, lda: usize,
            queue: *const Handle, event: *mut Handle,
        ) {
            let operands = [(x, x_offset, incx), (y, y_offset, incy), (a, a_offset, lda)];
            ger(Options { layout, ..Options::PLAIN }, [m, n], (alpha, $conjugates), operands, Target { queue, event })
        });
    )*};
}

#[rustfmt::skip]
macro_rules! symmetric {
    ($name:literal, $routine:ident: $($letter:literal $type:ty),*) => {$(
        export!($letter $name (
            layout: c_int, side: c_int, triangle: c_int, m: usize, n: usize, alpha: $type,
            a: Handle, a_offset: usize, lda: usize, b: Handle, b_offset: usize, ldb: usize, beta: $type,
            c: Handle, c_offset: usize, ldc: usize, queue: *const Handle, event: *mut Handle,
        ) {
            let call = (Routine::$routine, Options { layout, side, triangle, ..Options::PLAIN });
            let operands = [(a, a_offset, lda), (b, b_offset, ldb), (c, c_offset, ldc)];
            level3(call, [m, n], [alpha, beta], &operands, Target { queue, event })
        });
    )*};
}

/// alpha and beta have the type `$scalar`.
#[rustfmt::skip]
macro_rules! rank_k {
    ($name:literal, $routine:ident: $($letter:literal $type:ty | $scalar:ty),*) => {$(
        export!($letter $name (
            layout: c_int, triangle: c_int, transpose: c_int, n: usize, k: usize, alpha: $scalar,
            a: Handle, a_offset: usize, lda: usize, beta: $scalar, c: Handle, c_offset: usize, ldc: usize,
            queue: *const Handle, event: *mut Handle,
        ) {
            let call = (Routine::$routine, Options { layout, triangle, transpose, ..Options::PLAIN });
            let operands = [(a, a_offset, lda), (c, c_offset, ldc)];
            level3(call, [n, k], [alpha, beta].map(<$type>::from), &operands, Target { queue, event })
        });
    )*};
}

/// Only beta has the type `$scalar`.
#[rustfmt::skip]
macro_rules! rank_2k {
    ($name:literal, $routine:ident: $($letter:literal $type:ty | $scalar:ty),*) => {$(
        export!($letter $name (
            layout: c_int, triangle: c_int, transpose: c_int, n: usize, k: usize, alpha: $type,
            a: Handle, a_offset: usize, lda: usize, b: Handle, b_offset: usize, ldb: usize, beta: $scalar,
            c: Handle, c_offset: usize, ldc: usize, queue: *const Handle, event: *mut Handle,
        ) {
            let call = (Routine::$routine, Options { layout, triangle, transpose, ..Options::PLAIN });
            let operands = [(a, a_offset, lda), (b, b_offset, ldb), (c, c_offset, ldc)];
            level3(call, [n, k], [alpha, <$type>::from(beta)], &operands, Target { queue, event })
        });
    )*};
}

#[rustfmt::skip]
macro_rules! triangular {
    ($name:literal, $routine:ident: $($letter:literal $type:ty),*) => {$(
        export!($letter $name (
            layout: c_int, side: c_int, triangle: c_int, transpose: c_int, diagonal: c_int, m: usize, n: usize,
            alpha: $type, a: Handle, a_offset: usize, lda: usize, b: Handle, b_offset: usize, ldb: usize,
            queue: *const Handle, event: *mut Handle,
        ) {
            let call = (Routine::$routine, Options { layout, side, triangle, transpose, diagonal });
            let operands = [(a, a_offset, lda), (b, b_offset, ldb)];
            level3(call, [m, n], [alpha, <$type>::default()], &operands, Target { queue, event })
        });
    )*};
}

#[rustfmt::skip]
macro_rules! convgemm {
    ($($letter:literal $type:ty),*) => {$(
        export!($letter "convgemm" (
            mode: c_int, channels: usize, height: usize, width: usize, rows: usize, columns: usize,
            pad_h: usize, pad_w: usize, stride_h: usize, stride_w: usize, dilation_h: usize, dilation_w: usize,
            filters: usize, batch: usize, x: Handle, x_offset: usize, w: Handle, w_offset: usize,
            y: Handle, y_offset: usize, queue: *const Handle, event: *mut Handle,
        ) {
            let windows = Windows::Plane([
                Window { input: height, filter: rows, stride: stride_h, dilation: dilation_h, padding: [pad_h; 2] },
                Window { input: width, filter: columns, stride: stride_w, dilation: dilation_w, padding: [pad_w; 2] },
            ]);
            let geometry = Geometry { batch, channels, filters, ..Geometry::new(windows) };
            convgemm::<$type>(mode, geometry, [(x, x_offset), (w, w_offset), (y, y_offset)], Target { queue, event })
        });
    )*};
}

gemm!("S" f32, "D" f64, "C" Complex32, "Z" Complex64, "H" f16);
ger!("ger", false: "S" f32, "D" f64, "H" f16);
ger!("geru", false: "C" Complex32, "Z" Complex64);
ger!("gerc", true: "C" Complex32, "Z" Complex64);
symmetric!("symm", Symm: "S" f32, "D" f64, "C" Complex32, "Z" Complex64, "H" f16);
symmetric!("hemm", Hemm: "C" Complex32, "Z" Complex64);
rank_k!("syrk", Syrk: "S" f32 | f32, "D" f64 | f64, "C" Complex32 | Complex32, "Z" Complex64 | Complex64);
rank_k!("syrk", Syrk: "H" f16 | f16);
rank_k!("herk", Herk: "C" Complex32 | f32, "Z" Complex64 | f64);
rank_2k!("syr2k", Syr2k: "S" f32 | f32, "D" f64 | f64, "C" Complex32 | Complex32, "Z" Complex64 | Complex64);
rank_2k!("syr2k", Syr2k: "H" f16 | f16);
rank_2k!("her2k", Her2k: "C" Complex32 | f32, "Z" Complex64 | f64);
triangular!("trmm", Trmm: "S" f32, "D" f64, "C" Complex32, "Z" Complex64, "H" f16);
triangular!("trsm", Trsm: "S" f32, "D" f64, "C" Complex32, "Z" Complex64);
convgemm!("S" f32, "H" f16);

#[inline]
fn operand((buffer, offset, leading, stride): (Handle, usize, usize, usize)) -> Operand<Strided> {
    Operand { buffer, leading, offsets: Strided { offset, stride } }
}

export!(as "CLBlastClearCache", () { clear_cache(c"CLBlastClearCache") });
export!(as "_ZN7clblast10ClearCacheEv", () { clear_cache(c"_ZN7clblast10ClearCacheEv") });

/// Also clears CLBlast's own cache if it is loaded, since it serves the routines that this library lacks.
///
/// # Safety
/// `symbol` must be that of CLBlast's function, in either language.
unsafe fn clear_cache(symbol: &CStr) -> Result<(), Status> {
    BorrowedQueue::forget_all();
    // SAFETY: this is the function's type in CLBlast's headers.
    let original = unsafe { Lookup::Next.function::<extern "C" fn() -> Status>(symbol) };
    original.map(|clear| clear()).map_or(Ok(()), |status| status.unless(status == Status::SUCCESS))
}
