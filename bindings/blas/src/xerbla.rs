//! Where there is no other BLAS, illegal arguments are reported as in the reference BLAS, through handlers that a
//! program may replace.
//!
//! The default handlers are exported because a linker only shows a program's handler to libraries that name it. When
//! preloaded, they also get the errors of routines that this library lacks, and pass those on.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::io::Write;

use gemm_tune::bindings::Lookup;

type Xerbla = unsafe extern "C-unwind" fn(*const c_char, *const c_int, usize);
type CblasXerbla = unsafe extern "C-unwind" fn(c_int, *const c_char, *const c_char, ...);

thread_local! {
    /// The CBLAS routine whose error is being reported, and the position of its argument.
    static CBLAS_ERROR: Cell<Option<(&'static CStr, c_int)>> = const { Cell::new(None) };
}

/// Reports the illegal argument at this position in Fortran's list. `routine` is the name in CBLAS.
#[cold]
pub fn refuse(routine: &CStr, position: c_int) {
    let name = format!("{:6}\0", routine.to_string_lossy().trim_start_matches("cblas_").to_uppercase());
    // SAFETY: this is the handler's type in every BLAS, and the name has the given length.
    unsafe {
        let handler = Lookup::First.function::<Xerbla>(c"xerbla_").unwrap_or(xerbla_);
        handler(name.as_ptr().cast(), &position, name.len() - 1);
    }
}

/// Reports the illegal argument at this position in CBLAS's list. The reference CBLAS leaves the check of sizes to the
/// Fortran routine, so for those Fortran's handler is called first, with the position `in_fortran`.
#[cold]
pub fn refuse_cblas(routine: &'static CStr, position: c_int, in_fortran: Option<c_int>) {
    CBLAS_ERROR.set(Some((routine, position)));
    in_fortran.map_or_else(|| call_cblas_handler(routine, position), |position| refuse(routine, position));
    CBLAS_ERROR.set(None);
}

fn call_cblas_handler(name: &CStr, position: c_int) {
    // SAFETY: this is the handler's type in every CBLAS, and an empty format takes no arguments.
    match unsafe { Lookup::First.function::<CblasXerbla>(c"cblas_xerbla") } {
        // SAFETY: as above.
        Some(handler) => unsafe { handler(position, name.as_ptr(), c"".as_ptr()) },
        None => print_error(name.to_bytes(), position),
    }
}

fn print_error(name: &[u8], position: c_int) {
    let name = String::from_utf8_lossy(name);
    let _ =
        writeln!(std::io::stderr(), "gemm-tune: error: argument {position} of {} has an illegal value", name.trim());
}

/// # Safety
/// `name` must have `length` characters, or end with a NUL before that.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn xerbla_(name: *const c_char, position: *const c_int, length: usize) {
    /// C callers often give no length.
    const LONGEST: usize = 32;
    if let Some((name, position)) = CBLAS_ERROR.get() {
        return call_cblas_handler(name, position);
    }
    // SAFETY: the other library's handler has this very type, and the caller guarantees the pointers.
    unsafe {
        if let Some(original) = Lookup::Next.function::<Xerbla>(c"xerbla_") {
            return original(name, position, length);
        }
        let letters = (0..length.min(LONGEST)).map(|at| name.cast::<u8>().add(at).read());
        print_error(&letters.take_while(|&letter| letter != 0).collect::<Vec<u8>>(), *position);
    }
}

/// A format follows the name, and in every CBLAS at most two integers follow that. They are read only by the original.
///
/// # Safety
/// `name` and `format` must be C strings.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn cblas_xerbla(
    position: c_int,
    name: *const c_char,
    format: *const c_char,
    first: usize,
    second: usize,
) {
    // SAFETY: this is the handler's type in every CBLAS, and the caller guarantees the name.
    unsafe {
        match Lookup::Next.function::<CblasXerbla>(c"cblas_xerbla").filter(|_| CBLAS_ERROR.get().is_none()) {
            Some(original) => original(position, name, format, first, second),
            None => print_error(CStr::from_ptr(name).to_bytes(), position),
        }
    }
}
