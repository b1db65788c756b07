//! A call in BLAS's own terms, which are column-major.

use std::ffi::c_int;

use gemm_tune::ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use gemm_tune::{Element, GemmOptions};

use crate::engines;

/// What is done to an input before it is multiplied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transpose {
    No,
    Yes,
    Conjugate,
}

impl Transpose {
    pub fn from_letter(letter: u8) -> Option<Self> {
        match letter.to_ascii_uppercase() {
            b'N' => Some(Self::No),
            b'T' => Some(Self::Yes),
            b'C' => Some(Self::Conjugate),
            _ => None,
        }
    }

    pub fn from_cblas(value: c_int) -> Option<Self> {
        match value {
            111 => Some(Self::No),
            112 => Some(Self::Yes),
            113 => Some(Self::Conjugate),
            _ => None,
        }
    }
}

/// A or B.
#[derive(Clone, Copy)]
pub struct Input<T> {
    pub start: *const T,
    pub leading: c_int,
    pub transpose: Transpose,
}

impl<T> Input<T> {
    /// The rows and columns that are stored, if the product sees these.
    fn stored(&self, [rows, columns]: [c_int; 2]) -> [c_int; 2] {
        if self.transpose == Transpose::No { [rows, columns] } else { [columns, rows] }
    }

    /// # Safety
    /// The sizes must have been checked, and the matrix must be there unless it is empty.
    unsafe fn view<'a>(&self, shape: [c_int; 2]) -> ArrayView2<'a, T> {
        let [rows, columns] = self.stored(shape).map(|size| size as usize);
        // A caller need not point at a matrix that is never read.
        let (start, strides) = match rows.min(columns) {
            0 => (std::ptr::dangling(), (0, 0)),
            _ => (self.start, (1, self.leading as usize)),
        };
        // SAFETY: these are the elements that BLAS may read, and the caller leaves them alone meanwhile.
        let stored = unsafe { ArrayView2::from_shape_ptr((rows, columns).strides(strides), start) };
        if self.transpose == Transpose::No { stored } else { stored.reversed_axes() }
    }
}

/// C = alpha · op(A) · op(B) + beta · C.
pub struct Product<T> {
    /// m, n and k.
    pub sizes: [c_int; 3],
    pub inputs: [Input<T>; 2],
    /// alpha and beta.
    pub scalars: [T; 2],
    pub c: *mut T,
    pub ldc: c_int,
}

impl<T: Element + Default> Product<T> {
    /// Cᵀ = Bᵀ · Aᵀ, which is how a row-major call looks by columns.
    pub fn transposed(self) -> Self {
        let Self { sizes: [m, n, k], inputs: [a, b], .. } = self;
        Self { sizes: [n, m, k], inputs: [b, a], ..self }
    }

    /// Multiplies, or gives the position of the first illegal argument in Fortran's list.
    ///
    /// # Safety
    /// The matrices that BLAS would touch must be there, and C must share no element with the others.
    pub unsafe fn run(&self) -> Result<(), c_int> {
        let Self { sizes: [m, n, k], inputs: [a, b], scalars: [alpha, beta], c, ldc } = *self;
        let [lda, ldb] = [a.stored([m, k])[0], b.stored([k, n])[0]].map(|rows| rows.max(1));
        let limits = [(3, m, 0), (4, n, 0), (5, k, 0), (8, a.leading, lda), (10, b.leading, ldb), (13, ldc, m.max(1))];
        if let Some((position, ..)) = limits.into_iter().find(|(_, value, least)| value < least) {
            return Err(position);
        }
        if m == 0 || n == 0 {
            return Ok(());
        }
        let k = if alpha == T::default() { 0 } else { k };
        let [conjugate_a, conjugate_b] = [a, b].map(|input| input.transpose == Transpose::Conjugate);
        let options = GemmOptions::new().conjugate_a(conjugate_a).conjugate_b(conjugate_b);
        let c_shape = (m as usize, n as usize).strides((1, ldc as usize));
        // SAFETY: the sizes are legal, and the caller vouches for the memory.
        let (a, b, mut c) = unsafe { (a.view([m, k]), b.view([k, n]), ArrayViewMut2::from_shape_ptr(c_shape, c)) };
        let terms = f64::from(m) * f64::from(n) * f64::from(k);
        engines::run(terms, |engine| engine.gemm_with(alpha, &a, &b, beta, &mut c, &options));
        Ok(())
    }
}
