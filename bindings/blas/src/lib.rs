//! `libgemmtune_blas`: the level 3 routines on host memory, for CBLAS and for Fortran. `include/gemmtune_blas.h`
//! declares and describes them.
//!
//! A call that does not go to the device is passed unchanged to the program's original BLAS. So is a call that seems
//! illegal here, since that library may accept more, as OpenBLAS accepts `CblasConjNoTrans`.

mod call;
mod cblas;
mod dispatch;
mod original;
mod payback;
mod xerbla;

use std::ffi::{CStr, c_int};

use call::{Arguments, Call, Flag, Number};
use cblas::{Scalar, Word};
use dispatch::Original;
use gemm_tune::bindings::Routine;
use gemm_tune::{Complex32, Complex64};
use original::Function;

/// Exports the Fortran and the CBLAS function of one routine and type. Each scalar comes with the type that CBLAS
/// passes for it. A program's error handler may throw an exception through both functions.
#[rustfmt::skip]
macro_rules! export {
    ($name:expr, $routine:expr, $type:ty, [$($flag:ident: $kind:ident),*], [$($size:ident),*], $alpha_type:ty,
     [$($input:ident $leading:ident),*] $(, $beta:ident: $beta_type:ty)?) => {
        const _: () = {
            type Pointee<S> = <S as Scalar>::Value;
            // Fortran is also given the length of each string, of which only the first letter counts.
            type Fortran = unsafe extern "C-unwind" fn(
                $(each!($flag, *const u8),)* $(each!($size, *const c_int),)* *const Pointee<$alpha_type>,
                $(each!($input, *const $type), *const c_int,)* $(*const Pointee<$beta_type>,)? *mut $type, *const c_int,
                $(each!($flag, usize)),*
            );
            type Cblas = unsafe extern "C-unwind" fn(
                Word, $(each!($flag, Word),)* $(each!($size, Word),)* $alpha_type,
                $(each!($input, *const $type), Word,)* $($beta_type,)? *mut $type, Word
            );
            const NAME: &CStr = c_string(concat!("cblas_", $name, "\0"));
            const ROUTINE: (Option<Routine>, &[Flag]) = ($routine, &[$(Flag::$kind),*]);
            // SAFETY: these are the functions' types in every BLAS.
            static FORTRAN: Function<Fortran> = unsafe { Function::named(c_string(concat!($name, "_\0"))) };
            // SAFETY: as above.
            static CBLAS: Function<Cblas> = unsafe { Function::named(NAME) };

            #[unsafe(export_name = concat!($name, "_"))]
            unsafe extern "C-unwind" fn in_fortran(
                $($flag: *const u8,)* $($size: *const c_int,)* alpha: *const Pointee<$alpha_type>,
                $($input: *const $type, $leading: *const c_int,)* $($beta: *const Pointee<$beta_type>,)?
                c: *mut $type, ldc: *const c_int,
            ) {
                // SAFETY: the caller keeps to BLAS's conditions, and the original gets the very same arguments.
                unsafe {
                    let original = FORTRAN.get().map(|(function, library)| (library, move || {
                        function($($flag,)* $($size,)* alpha, $($input, $leading,)* $($beta,)? c, ldc, $(one!($flag)),*)
                    }));
                    let inputs = [$(($input, *$leading)),*];
                    let given = Arguments::new(ROUTINE, &[$(*$flag),*], &[$(*$size),*], &inputs, (c, *ldc));
                    let scalars = || scalars(&[alpha.value().into() $(, $beta.value().into())?]);
                    let read = || match given.illegal_flag().or_else(|| given.illegal_size()) {
                        Some(position) => Err(position),
                        None => Ok((!given.is_empty()).then(|| (given, scalars()))),
                    };
                    let alone = |arguments: &_, scalars| dispatch::run(arguments, scalars, None);
                    serve(given.gemm_sizes(), original, read, alone, |position| xerbla::refuse(NAME, position));
                }
            }

            #[unsafe(export_name = concat!("cblas_", $name))]
            unsafe extern "C-unwind" fn in_c(
                order: Word, $($flag: Word,)* $($size: Word,)* alpha: $alpha_type,
                $($input: *const $type, $leading: Word,)* $($beta: $beta_type,)? c: *mut $type, ldc: Word,
            ) {
                // SAFETY: the caller keeps to CBLAS's conditions, and the original gets the very same arguments.
                unsafe {
                    let original = CBLAS.get().map(|(function, library)| (library, move || {
                        function(order, $($flag,)* $($size,)* alpha, $($input, $leading,)* $($beta,)? c, ldc)
                    }));
                    let (letters, sizes) = ([$(Flag::$kind.letter($flag as c_int)),*], [$($size as c_int),*]);
                    let inputs = [$(($input, $leading as c_int)),*];
                    let given = Arguments::new(ROUTINE, &letters, &sizes, &inputs, (c, ldc as c_int));
                    let scalars = || scalars(&[alpha.value().into() $(, $beta.value().into())?]);
                    let read = || cblas::by_columns(order as c_int, given, scalars);
                    let refuse = |(position, in_fortran)| xerbla::refuse_cblas(NAME, position, in_fortran);
                    serve(given.gemm_sizes(), original, read, |call, scalars| without_cblas(call, scalars), refuse);
                }
            }

            /// A call of CBLAS, in a program whose BLAS has at most Fortran's routine.
            unsafe fn without_cblas(arguments: &Arguments<$type>, scalars: [$type; 2]) {
                let Arguments { letters: [$($flag,)* ..], sizes: [$($size,)* ..], result: (c, ldc), .. } = arguments;
                let [$(($input, $leading),)* ..] = &arguments.inputs;
                // A complex number starts with its real part, so it can stand for a real scalar.
                let [alpha, $($beta,)? ..] = [0, 1].map(|at| &raw const scalars[at]);
                // SAFETY: the caller guarantees the memory, and the original gets the same arguments.
                unsafe {
                    let Some((function, library)) = FORTRAN.get() else {
                        return dispatch::run(arguments, scalars, None);
                    };
                    let call = &|| function(
                        $($flag,)* $($size,)* alpha.cast(), $(*$input, $leading,)* $($beta.cast(),)? c.cast_mut(), ldc,
                        $(one!($flag)),*
                    );
                    dispatch::run(arguments, scalars, Some(Original { library, call }));
                }
            }
        };
    };
}

/// These repeat a type, or the number 1, for each name of a list.
macro_rules! each {
    ($name:ident, $type:ty) => {
        $type
    };
}
macro_rules! one {
    ($name:ident) => {
        1
    };
}

/// The argument lists. `$alpha` and `$beta` are the scalars' types in CBLAS.
#[rustfmt::skip]
macro_rules! routine {
    (gemm $name:expr, $type:ty, $alpha:ty) => {
        export!($name, None, $type, [trans_a: Transpose, trans_b: Transpose], [m, n, k], $alpha, [a lda, b ldb],
                beta: $alpha);
    };
    (symmetric $name:expr, $routine:ident, $type:ty, $alpha:ty) => {
        export!($name, Some(Routine::$routine), $type, [side: Side, uplo: Triangle], [m, n], $alpha, [a lda, b ldb],
                beta: $alpha);
    };
    (rank_k $name:expr, $routine:ident, $type:ty, $alpha:ty) => {
        export!($name, Some(Routine::$routine), $type, [uplo: Triangle, trans: Transpose], [n, k], $alpha, [a lda],
                beta: $alpha);
    };
    (rank_2k $name:expr, $routine:ident, $type:ty, $alpha:ty, $beta:ty) => {
        export!($name, Some(Routine::$routine), $type, [uplo: Triangle, trans: Transpose], [n, k], $alpha,
                [a lda, b ldb], beta: $beta);
    };
    (triangular $name:expr, $routine:ident, $type:ty, $alpha:ty) => {
        export!($name, Some(Routine::$routine), $type, [side: Side, uplo: Triangle, trans: Transpose, diag: Diagonal],
                [m, n], $alpha, [a lda]);
    };
}

macro_rules! routines {
    ($letter:literal, $type:ty, $scalar:ty $(, real $real:ty)?) => {
        routine!(gemm concat!($letter, "gemm"), $type, $scalar);
        routine!(symmetric concat!($letter, "symm"), Symm, $type, $scalar);
        routine!(rank_k concat!($letter, "syrk"), Syrk, $type, $scalar);
        routine!(rank_2k concat!($letter, "syr2k"), Syr2k, $type, $scalar, $scalar);
        routine!(triangular concat!($letter, "trmm"), Trmm, $type, $scalar);
        routine!(triangular concat!($letter, "trsm"), Trsm, $type, $scalar);
        $(
            routine!(symmetric concat!($letter, "hemm"), Hemm, $type, $scalar);
            routine!(rank_k concat!($letter, "herk"), Herk, $type, $real);
            routine!(rank_2k concat!($letter, "her2k"), Her2k, $type, $scalar, $real);
        )?
    };
}

routines!("s", f32, f32);
routines!("d", f64, f64);
routines!("c", Complex32, *const Complex32, real f32);
routines!("z", Complex64, *const Complex64, real f64);

/// Serves a call of either interface. `read` parses it into its arguments and scalars, `None` if the result is empty,
/// or the illegal argument's position. `without_original` and `refuse` are used only if there is no `original`.
///
/// # Safety
/// The caller must have kept to BLAS's conditions.
#[inline]
unsafe fn serve<T: Number, E>(
    gemm_sizes: [usize; 3],
    original: Option<(&'static str, impl Fn())>,
    read: impl FnOnce() -> Result<Option<Call<T>>, E>,
    without_original: impl FnOnce(&Arguments<T>, [T; 2]),
    refuse: impl FnOnce(E),
) {
    match original {
        Some((_, call)) if dispatch::goes_straight_to_original(gemm_sizes) => call(),
        Some((library, call)) => match read() {
            Ok(Some((arguments, scalars))) => {
                // SAFETY: the arguments are legal, and the caller guarantees the memory.
                unsafe { dispatch::run(&arguments, scalars, Some(Original { library, call: &call })) }
            }
            Ok(None) | Err(_) => call(),
        },
        None => match read() {
            Ok(Some((arguments, scalars))) => without_original(&arguments, scalars),
            Ok(None) => {}
            Err(position) => refuse(position),
        },
    }
}

/// alpha and beta. A routine with no beta overwrites its result.
fn scalars<T: Number>(given: &[T]) -> [T; 2] {
    [given[0], given.get(1).copied().unwrap_or_default()]
}

const fn c_string(text: &str) -> &CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(string) => string,
        Err(_) => panic!("a name must end with its only NUL"),
    }
}
