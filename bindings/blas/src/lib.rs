//! `libgemmtune_blas`: GEMM on host memory, for CBLAS and for Fortran. `include/gemmtune_blas.h` declares and describes
//! the functions.

mod engines;
mod product;
mod xerbla;

use std::ffi::c_int;

use gemm_tune::{Complex32, Complex64};
use product::{Input, Product, Transpose};
use xerbla::Routine;

const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;

/// Both functions of one type. CBLAS passes a real factor as it is, and a complex one by its address, so `$read` makes
/// a `$type` of a `$factor`.
#[rustfmt::skip]
macro_rules! export {
    ($letter:literal, $names:expr, $type:ty, $factor:ty, $read:expr) => {
        const _: () = {
            const ROUTINE: Routine = Routine { fortran: $names.0, cblas: $names.1 };

            /// Fortran adds the lengths of the two strings, of which only the first letters count.
            #[unsafe(export_name = concat!($letter, "gemm_"))]
            unsafe extern "C" fn fortran(
                trans_a: &u8, trans_b: &u8, m: &c_int, n: &c_int, k: &c_int, alpha: &$type,
                a: *const $type, lda: &c_int, b: *const $type, ldb: &c_int, beta: &$type, c: *mut $type, ldc: &c_int,
            ) {
                let input = |position: c_int, letter: u8, start, leading| {
                    Transpose::from_letter(letter).map(|transpose| Input { start, leading, transpose }).ok_or(position)
                };
                let run = || {
                    let inputs = [input(1, *trans_a, a, *lda)?, input(2, *trans_b, b, *ldb)?];
                    // SAFETY: the caller keeps to BLAS's conditions.
                    unsafe { Product { sizes: [*m, *n, *k], inputs, scalars: [*alpha, *beta], c, ldc: *ldc }.run() }
                };
                run().unwrap_or_else(|position| ROUTINE.refuse(position));
            }

            #[unsafe(export_name = concat!("cblas_", $letter, "gemm"))]
            unsafe extern "C" fn cblas(
                order: c_int, trans_a: c_int, trans_b: c_int, m: c_int, n: c_int, k: c_int, alpha: $factor,
                a: *const $type, lda: c_int, b: *const $type, ldb: c_int, beta: $factor, c: *mut $type, ldc: c_int,
            ) {
                let input = |position: c_int, value: c_int, start, leading| {
                    let input = Transpose::from_cblas(value).map(|transpose| Input { start, leading, transpose });
                    input.ok_or((position, None))
                };
                let run = || {
                    let by_rows = is_row_major(order).ok_or((1, None))?;
                    let inputs = [input(2, trans_a, a, lda)?, input(3, trans_b, b, ldb)?];
                    let product = Product { sizes: [m, n, k], inputs, scalars: [alpha, beta].map($read), c, ldc };
                    // SAFETY: the caller keeps to CBLAS's conditions.
                    let result = unsafe { if by_rows { product.transposed() } else { product }.run() };
                    result.map_err(|position| (cblas_position(position, by_rows), Some(position)))
                };
                run().unwrap_or_else(|(position, in_fortran)| ROUTINE.refuse_cblas(position, in_fortran));
            }
        };
    };
}

export!("s", (c"SGEMM ", c"cblas_sgemm"), f32, f32, f32::from);
export!("d", (c"DGEMM ", c"cblas_dgemm"), f64, f64, f64::from);
export!("c", (c"CGEMM ", c"cblas_cgemm"), Complex32, &Complex32, Complex32::clone);
export!("z", (c"ZGEMM ", c"cblas_zgemm"), Complex64, &Complex64, Complex64::clone);

fn is_row_major(order: c_int) -> Option<bool> {
    [ROW_MAJOR, COLUMN_MAJOR].contains(&order).then_some(order == ROW_MAJOR)
}

/// CBLAS's list starts with the layout, and by rows, m has changed places with n, and lda with ldb.
fn cblas_position(in_fortran: c_int, by_rows: bool) -> c_int {
    match (by_rows, in_fortran + 1) {
        (true, 4) => 5,
        (true, 5) => 4,
        (true, 9) => 11,
        (true, 11) => 9,
        (_, position) => position,
    }
}
