//! `libgemmtune_blas`: GEMM on host memory, for CBLAS and for Fortran. `include/gemmtune_blas.h` declares and describes
//! the functions.
//!
//! A call that does not go to the device is passed unchanged to the program's original BLAS. So is a call that seems
//! illegal here, since that library may accept more, as OpenBLAS accepts `CblasConjNoTrans`.

mod call;
mod dispatch;
mod original;
mod payback;
mod xerbla;

use std::ffi::c_int;

use call::{Gemm, Input, Transpose};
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

/// CBLAS's routine, whose alpha and beta have the type `F`.
type Cblas<T, F> =
    unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word, Word, F, *const T, Word, *const T, Word, F, *mut T, Word);

/// Exports the Fortran and the CBLAS function of one type. CBLAS passes a real scalar by value and a complex one by
/// address, so `$read` makes a `$type` of a `$scalar`. A program's error handler may throw an exception through them.
#[rustfmt::skip]
macro_rules! export {
    ($letter:literal, $names:expr, $type:ty, $scalar:ty, $read:expr) => {
        const _: () = {
            const ROUTINE: Routine = Routine { fortran: $names.0, cblas: $names.2 };
            // SAFETY: these are the functions' types in every BLAS.
            static FORTRAN: Function<Fortran<$type>> = unsafe { Function::named($names.1) };
            // SAFETY: as above.
            static CBLAS: Function<Cblas<$type, $scalar>> = unsafe { Function::named($names.2) };

            #[unsafe(export_name = concat!($letter, "gemm_"))]
            unsafe extern "C-unwind" fn fortran(
                trans_a: *const u8, trans_b: *const u8, m: *const c_int, n: *const c_int, k: *const c_int,
                alpha: *const $type, a: *const $type, lda: *const c_int, b: *const $type, ldb: *const c_int,
                beta: *const $type, c: *mut $type, ldc: *const c_int,
            ) {
                // SAFETY: the caller keeps to BLAS's conditions, and the original gets the very same arguments.
                unsafe {
                    let original = FORTRAN.get().map(|(gemm, library)| {
                        (library, move || gemm(trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, 1, 1))
                    });
                    let input = |position: c_int, letter: u8, start, leading| {
                        let input = Transpose::from_letter(letter).map(|transpose| Input { start, leading, transpose });
                        input.ok_or(position)
                    };
                    let sizes = [*m, *n, *k];
                    let read = || {
                        let inputs = [input(1, *trans_a, a, *lda)?, input(2, *trans_b, b, *ldb)?];
                        Gemm::checked(sizes, inputs, c, *ldc, || [alpha, beta].map(|at| at.read_unaligned()))
                    };
                    serve(sizes, original, read, |gemm| dispatch::run(gemm, None), |at| ROUTINE.refuse(at));
                }
            }

            #[unsafe(export_name = concat!("cblas_", $letter, "gemm"))]
            unsafe extern "C-unwind" fn cblas(
                order: Word, trans_a: Word, trans_b: Word, m: Word, n: Word, k: Word, alpha: $scalar,
                a: *const $type, lda: Word, b: *const $type, ldb: Word, beta: $scalar, c: *mut $type, ldc: Word,
            ) {
                // SAFETY: the caller keeps to CBLAS's conditions, and the original gets the very same arguments.
                unsafe {
                    let original = CBLAS.get().map(|(gemm, library)| {
                        (library, move || gemm(order, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc))
                    });
                    let [order, trans_a, trans_b, m, n, k, lda, ldb, ldc] =
                        [order, trans_a, trans_b, m, n, k, lda, ldb, ldc].map(|word| word as c_int);
                    let input = |position: c_int, value: c_int, start, leading| {
                        let input = Transpose::from_cblas(value).map(|transpose| Input { start, leading, transpose });
                        input.ok_or((position, None))
                    };
                    let read = || {
                        let row_major = is_row_major(order).ok_or((1, None))?;
                        let [a, b] = [input(2, trans_a, a, lda)?, input(3, trans_b, b, ldb)?];
                        // By columns, a row-major call is Cᵀ = Bᵀ · Aᵀ.
                        let (sizes, inputs) = if row_major { ([n, m, k], [b, a]) } else { ([m, n, k], [a, b]) };
                        let gemm = Gemm::checked(sizes, inputs, c, ldc, || [alpha, beta].map($read));
                        gemm.map_err(|position| (cblas_position(position, row_major), Some(position)))
                    };
                    let refuse = |(position, in_fortran)| ROUTINE.refuse_cblas(position, in_fortran);
                    serve([m, n, k], original, read, |gemm| run_as_fortran(gemm, &FORTRAN), refuse);
                }
            }
        };
    };
}

export!("s", (c"SGEMM ", c"sgemm_", c"cblas_sgemm"), f32, f32, f32::from);
export!("d", (c"DGEMM ", c"dgemm_", c"cblas_dgemm"), f64, f64, f64::from);
export!("c", (c"CGEMM ", c"cgemm_", c"cblas_cgemm"), Complex32, *const Complex32, |at| at.read_unaligned());
export!("z", (c"ZGEMM ", c"zgemm_", c"cblas_zgemm"), Complex64, *const Complex64, |at| at.read_unaligned());

/// Serves a call of either interface. `read` parses it into a GEMM, `None` if C is empty, or the illegal argument's
/// position. `without_original` and `refuse` are used only if there is no `original`.
///
/// # Safety
/// The caller must have kept to BLAS's conditions.
#[inline]
unsafe fn serve<T: gemm_tune::Element + Default, E>(
    sizes: [c_int; 3],
    original: Option<(&'static str, impl Fn())>,
    read: impl FnOnce() -> Result<Option<Gemm<T>>, E>,
    without_original: impl FnOnce(&Gemm<T>),
    refuse: impl FnOnce(E),
) {
    match original {
        Some((_, call)) if dispatch::goes_straight_to_original(sizes) => call(),
        Some((library, call)) => match read() {
            // SAFETY: the arguments are legal, and the caller guarantees the memory.
            Ok(Some(gemm)) => unsafe { dispatch::run(&gemm, Some(Original { library, call: &call })) },
            Ok(None) | Err(_) => call(),
        },
        None => read().map_or_else(refuse, |gemm| gemm.as_ref().map_or((), without_original)),
    }
}

/// A call of CBLAS, in a program whose BLAS has at most Fortran's routine.
///
/// # Safety
/// As for [`dispatch::run`].
unsafe fn run_as_fortran<T: gemm_tune::Element + Default>(gemm: &Gemm<T>, fortran: &'static Function<Fortran<T>>) {
    let Gemm { sizes: [m, n, k], inputs: [a, b], scalars: [alpha, beta], c, ldc } = gemm;
    let [trans_a, trans_b] = [a, b].map(|input| input.transpose.letter());
    // SAFETY: the caller guarantees the GEMM's memory, and the original gets the same arguments.
    unsafe {
        let Some((function, library)) = fortran.get() else { return dispatch::run(gemm, None) };
        let call = &|| {
            function(&trans_a, &trans_b, m, n, k, alpha, a.start, &a.leading, b.start, &b.leading, beta, *c, ldc, 1, 1)
        };
        dispatch::run(gemm, Some(Original { library, call }));
    }
}

fn is_row_major(order: c_int) -> Option<bool> {
    [ROW_MAJOR, COLUMN_MAJOR].contains(&order).then_some(order == ROW_MAJOR)
}

/// An argument's position in CBLAS's list, which starts with the layout. A row-major call swaps m and n, and lda and
/// ldb.
fn cblas_position(in_fortran: c_int, row_major: bool) -> c_int {
    match (row_major, in_fortran + 1) {
        (true, 4) => 5,
        (true, 5) => 4,
        (true, 9) => 11,
        (true, 11) => 9,
        (_, position) => position,
    }
}
