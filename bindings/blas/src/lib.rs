//! `libgemmtune_blas`: GEMM on host memory, for CBLAS and for Fortran. `include/gemmtune_blas.h` declares and describes
//! the functions.
//!
//! A call that does not go to the device goes to the BLAS that the program had, as it came. That library also judges
//! whatever seems illegal here, since it may know more, as OpenBLAS knows `CblasConjNoTrans`.

mod call;
mod dispatch;
mod original;
mod payback;
mod xerbla;

use std::ffi::c_int;

use call::{Input, Product, Transpose};
use dispatch::Original;
use gemm_tune::{Complex32, Complex64};
use original::Function;
use xerbla::Routine;

const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;

/// An integer argument of CBLAS. Where the calling convention gives it a whole word, all of that is handed on, because
/// some builds of BLAS have 64-bit integers under the same names.
#[cfg(target_os = "linux")]
type Word = isize;
#[cfg(not(target_os = "linux"))]
type Word = c_int;

/// Fortran's routine. It is also given the lengths of its two strings, of which only the first letters count.
#[rustfmt::skip]
type Fortran<T> = unsafe extern "C-unwind" fn(
    *const u8, *const u8, *const c_int, *const c_int, *const c_int, *const T,
    *const T, *const c_int, *const T, *const c_int, *const T, *mut T, *const c_int, usize, usize,
);

/// CBLAS's routine, whose factors have the type `F`.
type Cblas<T, F> =
    unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word, Word, F, *const T, Word, *const T, Word, F, *mut T, Word);

/// Both functions of one type. CBLAS passes a real factor as it is, and a complex one by its address, so `$read` makes
/// a `$type` of a `$factor`. A program's handler of errors may throw an exception through them.
#[rustfmt::skip]
macro_rules! export {
    ($letter:literal, $names:expr, $type:ty, $factor:ty, $read:expr) => {
        const _: () = {
            const ROUTINE: Routine = Routine { fortran: $names.0, cblas: $names.2 };
            // SAFETY: these are the functions' types in every BLAS.
            static FORTRAN: Function<Fortran<$type>> = unsafe { Function::named($names.1) };
            // SAFETY: as above.
            static CBLAS: Function<Cblas<$type, $factor>> = unsafe { Function::named($names.2) };

            #[unsafe(export_name = concat!($letter, "gemm_"))]
            unsafe extern "C-unwind" fn fortran(
                trans_a: *const u8, trans_b: *const u8, m: *const c_int, n: *const c_int, k: *const c_int,
                alpha: *const $type, a: *const $type, lda: *const c_int, b: *const $type, ldb: *const c_int,
                beta: *const $type, c: *mut $type, ldc: *const c_int,
            ) {
                // SAFETY: the caller keeps to BLAS's conditions, and the original gets the very same arguments.
                unsafe {
                    let original = FORTRAN.get().map(|(function, library)| {
                        (library, move || function(trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 1, 1))
                    });
                    let input = |position: c_int, letter: u8, start, leading| {
                        Transpose::from_letter(letter).map(|transpose| Input { start, leading, transpose }).ok_or(position)
                    };
                    let sizes = [*m, *n, *k];
                    let read = || {
                        let inputs = [input(1, *trans_a, a, *lda)?, input(2, *trans_b, b, *ldb)?];
                        Product::checked(sizes, inputs, c, *ldc, || [alpha, beta].map(|at| at.read_unaligned()))
                    };
                    serve(sizes, original, read, |product| dispatch::run(product, None), |at| ROUTINE.refuse(at));
                }
            }

            #[unsafe(export_name = concat!("cblas_", $letter, "gemm"))]
            unsafe extern "C-unwind" fn cblas(
                order: Word, trans_a: Word, trans_b: Word, m: Word, n: Word, k: Word, alpha: $factor,
                a: *const $type, lda: Word, b: *const $type, ldb: Word, beta: $factor, c: *mut $type, ldc: Word,
            ) {
                // SAFETY: the caller keeps to CBLAS's conditions, and the original gets the very same arguments.
                unsafe {
                    let original = CBLAS.get().map(|(function, library)| {
                        (library, move || function(order, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc))
                    });
                    let [order, trans_a, trans_b, m, n, k, lda, ldb, ldc] =
                        [order, trans_a, trans_b, m, n, k, lda, ldb, ldc].map(|word| word as c_int);
                    let input = |position: c_int, value: c_int, start, leading| {
                        let input = Transpose::from_cblas(value).map(|transpose| Input { start, leading, transpose });
                        input.ok_or((position, None))
                    };
                    let read = || {
                        let by_rows = is_row_major(order).ok_or((1, None))?;
                        let [a, b] = [input(2, trans_a, a, lda)?, input(3, trans_b, b, ldb)?];
                        // By columns, a row-major call is Cᵀ = Bᵀ · Aᵀ.
                        let (sizes, inputs) = if by_rows { ([n, m, k], [b, a]) } else { ([m, n, k], [a, b]) };
                        let product = Product::checked(sizes, inputs, c, ldc, || [alpha, beta].map($read));
                        product.map_err(|position| (cblas_position(position, by_rows), Some(position)))
                    };
                    let refuse = |(position, in_fortran)| ROUTINE.refuse_cblas(position, in_fortran);
                    serve([m, n, k], original, read, |product| run_as_fortran(product, &FORTRAN), refuse);
                }
            }
        };
    };
}

export!("s", (c"SGEMM ", c"sgemm_", c"cblas_sgemm"), f32, f32, f32::from);
export!("d", (c"DGEMM ", c"dgemm_", c"cblas_dgemm"), f64, f64, f64::from);
export!("c", (c"CGEMM ", c"cgemm_", c"cblas_cgemm"), Complex32, *const Complex32, |at| at.read_unaligned());
export!("z", (c"ZGEMM ", c"zgemm_", c"cblas_zgemm"), Complex64, *const Complex64, |at| at.read_unaligned());

/// Serves a call of either interface. `read` gives its product, which is `None` if C is empty, or the illegal argument.
/// Only with no `original` does it get to `alone` or to `refuse`.
///
/// # Safety
/// The caller must have kept to BLAS's conditions.
#[inline]
unsafe fn serve<T: gemm_tune::Element + Default, E>(
    sizes: [c_int; 3],
    original: Option<(&'static str, impl Fn())>,
    read: impl FnOnce() -> Result<Option<Product<T>>, E>,
    alone: impl FnOnce(&Product<T>),
    refuse: impl FnOnce(E),
) {
    match original {
        Some((_, call)) if dispatch::is_plainly_the_hosts(sizes) => call(),
        Some((library, call)) => match read() {
            // SAFETY: the arguments are legal, and the caller vouches for the memory.
            Ok(Some(product)) => unsafe { dispatch::run(&product, Some(Original { library, call: &call })) },
            Ok(None) | Err(_) => call(),
        },
        None => read().map_or_else(refuse, |product| product.as_ref().map_or((), alone)),
    }
}

/// A call of CBLAS, in a program whose BLAS has at most Fortran's routine.
///
/// # Safety
/// As for [`dispatch::run`].
unsafe fn run_as_fortran<T: gemm_tune::Element + Default>(
    product: &Product<T>,
    fortran: &'static Function<Fortran<T>>,
) {
    let Product { sizes: [m, n, k], inputs: [a, b], scalars: [alpha, beta], c, ldc } = product;
    let [trans_a, trans_b] = [a, b].map(|input| input.transpose.letter());
    // SAFETY: the caller vouches for the product, and the original gets the same one.
    unsafe {
        let Some((function, library)) = fortran.get() else { return dispatch::run(product, None) };
        let call = &|| {
            function(&trans_a, &trans_b, m, n, k, alpha, a.start, &a.leading, b.start, &b.leading, beta, *c, ldc, 1, 1)
        };
        dispatch::run(product, Some(Original { library, call }));
    }
}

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
