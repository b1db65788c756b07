//! A call in BLAS's own terms, which are column-major.

use std::ffi::c_int;

use gemm_tune::bindings::HostCall;
use gemm_tune::ndarray::{ArrayView2, ArrayViewMut2, ArrayViewMut3, Axis, ShapeBuilder};
use gemm_tune::{Element, OptimizedKernelEngine};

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

    pub fn letter(self) -> u8 {
        match self {
            Self::No => b'N',
            Self::Yes => b'T',
            Self::Conjugate => b'C',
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
    /// The stored rows and columns, given those after the transpose.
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
pub struct Gemm<T> {
    /// m, n and k.
    pub sizes: [c_int; 3],
    pub inputs: [Input<T>; 2],
    /// alpha and beta.
    pub scalars: [T; 2],
    pub c: *mut T,
    pub ldc: c_int,
}

impl<T: Element + Default> Gemm<T> {
    /// The GEMM, or `None` if C is empty, or the position of the first illegal argument in Fortran's list. `scalars`
    /// are read only if there is a GEMM.
    pub fn checked(
        [m, n, k]: [c_int; 3],
        [a, b]: [Input<T>; 2],
        c: *mut T,
        ldc: c_int,
        scalars: impl FnOnce() -> [T; 2],
    ) -> Result<Option<Self>, c_int> {
        let [lda, ldb] = [a.stored([m, k])[0], b.stored([k, n])[0]].map(|rows| rows.max(1));
        let limits = [(3, m, 0), (4, n, 0), (5, k, 0), (8, a.leading, lda), (10, b.leading, ldb), (13, ldc, m.max(1))];
        if let Some((position, ..)) = limits.into_iter().find(|(_, value, least)| value < least) {
            return Err(position);
        }
        Ok((m > 0 && n > 0).then(|| Self { sizes: [m, n, k], inputs: [a, b], scalars: scalars(), c, ldc }))
    }

    /// Gives `work` the same call on an engine, and its C.
    ///
    /// # Safety
    /// The matrices that BLAS would touch must be there, and C must share no element with the others.
    pub unsafe fn with_call<R>(
        &self,
        engine: &OptimizedKernelEngine,
        work: impl FnOnce(&HostCall<'_, T>, ArrayViewMut3<'_, T>) -> gemm_tune::Result<R>,
    ) -> gemm_tune::Result<R> {
        let Self { sizes: [m, n, k], inputs: [a, b], scalars, c, ldc } = *self;
        let k = if scalars[0] == T::default() { 0 } else { k };
        let conjugates = [a, b].map(|input| input.transpose == Transpose::Conjugate);
        let c_shape = (m as usize, n as usize).strides((1, ldc as usize));
        // SAFETY: the sizes are legal, and the caller guarantees the memory.
        let (a, b, c) = unsafe { (a.view([m, k]), b.view([k, n]), ArrayViewMut2::from_shape_ptr(c_shape, c)) };
        let inputs = [a, b].map(|input| input.insert_axis(Axis(0)));
        work(&HostCall::new(engine, scalars, inputs, conjugates, m > 1)?, c.insert_axis(Axis(0)))
    }
}
