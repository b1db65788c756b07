//! What a call's enumerators, sizes and leading dimensions say about its matrices.

use std::ffi::c_int;

use gemm_tune::bindings::{Layout, warn_once};

use crate::status::Status;

pub const ROW_MAJOR: c_int = 101;
pub const COLUMN_MAJOR: c_int = 102;
pub const NO_TRANSPOSE: c_int = 111;
pub const CONJUGATE_TRANSPOSE: c_int = 113;

/// The first six arguments of a GEMM.
#[derive(Clone, Copy)]
pub struct Shape {
    pub order: c_int,
    pub transposes: [c_int; 2],
    /// m, n and k.
    pub sizes: [usize; 3],
}

impl Shape {
    /// An unknown enumerator is only a warning: CLBlast has no status for it, and reads it as these methods do.
    #[inline]
    pub fn check(&self) -> Result<(), Status> {
        let is_known = |transpose| (NO_TRANSPOSE..=CONJUGATE_TRANSPOSE).contains(transpose);
        if ![ROW_MAJOR, COLUMN_MAJOR].contains(&self.order) || !self.transposes.iter().all(is_known) {
            let Self { order, transposes: [a, b], .. } = self;
            warn_once("enumerator", format!("layout {order} with transposes {a} and {b} is not a valid CLBlast call"));
        }
        Status::INVALID_DIMENSION.unless(!self.sizes.contains(&0))
    }

    #[inline]
    pub fn conjugates(&self) -> [bool; 2] {
        self.transposes.map(|transpose| transpose == CONJUGATE_TRANSPOSE)
    }

    /// One matrix of an operand at offset 0, and whether `leading` is at least the length of a stored row or column.
    #[inline]
    pub fn matrix(&self, operand: usize, leading: usize) -> (Layout, bool) {
        let ([m, n, k], [a, b]) = (self.sizes, self.transposes);
        let (shape, transpose) = [([m, k], a), ([k, n], b), ([m, n], NO_TRANSPOSE)][operand];
        let row_major = self.order == if transpose == NO_TRANSPOSE { ROW_MAJOR } else { COLUMN_MAJOR };
        matrix(shape, row_major, leading)
    }
}

/// A matrix at offset 0, and whether `leading` is at least the length of a stored row or column.
#[inline]
pub fn matrix(shape: [usize; 2], row_major: bool, leading: usize) -> (Layout, bool) {
    // No buffer reaches as far as the largest pitch.
    let pitch = isize::try_from(leading).unwrap_or(isize::MAX);
    let strides = if row_major { [pitch, 1] } else { [1, pitch] };
    (Layout::matrix(0, shape, strides), leading >= shape[usize::from(row_major)])
}
