//! What CBLAS adds to Fortran's interface: row-major calls, and scalars that are passed by value.

use std::ffi::c_int;

use gemm_tune::bindings::Routine;

use crate::call::{Arguments, Call, Number};

const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;

/// An integer argument. Where the calling convention gives it a whole word, all of that is handed on, because some
/// builds of BLAS have 64-bit integers under the same names.
#[cfg(target_os = "linux")]
pub type Word = isize;
#[cfg(not(target_os = "linux"))]
pub type Word = c_int;

/// alpha or beta as it is passed. CBLAS passes a real one by value, and a complex one by address.
pub trait Scalar: Copy {
    type Value;

    /// # Safety
    /// An address must be that of a number.
    unsafe fn value(self) -> Self::Value;
}

macro_rules! by_value {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            type Value = Self;

            unsafe fn value(self) -> Self {
                self
            }
        }
    )*};
}
by_value!(f32, f64);

impl<T> Scalar for *const T {
    type Value = T;

    unsafe fn value(self) -> T {
        // SAFETY: the caller guarantees the address.
        unsafe { self.read_unaligned() }
    }
}

/// An illegal argument's position in CBLAS's list, and in Fortran's if the reference CBLAS leaves its check to that.
pub type Illegal = (c_int, Option<c_int>);

/// The call as Fortran's, or `None` if its result is empty. `scalars` are read only if there is a call.
pub fn by_columns<T: Number>(
    order: c_int,
    given: Arguments<T>,
    scalars: impl FnOnce() -> [T; 2],
) -> Result<Option<Call<T>>, Illegal> {
    // CBLAS's list starts with the layout, so each other argument comes one later.
    if ![ROW_MAJOR, COLUMN_MAJOR].contains(&order) {
        return Err((1, None));
    }
    if let Some(position) = given.illegal_flag() {
        return Err((position + 1, None));
    }
    let is_row_major = order == ROW_MAJOR;
    let arguments = if is_row_major { given.transposed() } else { given };
    if let Some(position) = arguments.illegal_size() {
        let before = if is_row_major { given.position_before_transposing(position) } else { position };
        return Err((before + 1, Some(position)));
    }
    let conjugates = is_row_major && given.routine == Some(Routine::Her2k);
    let scalars = (!arguments.is_empty()).then(scalars);
    Ok(scalars.map(|[alpha, beta]| (arguments, [if conjugates { alpha.conjugate() } else { alpha }, beta])))
}
