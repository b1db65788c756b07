//! The options of a GEMM.

use std::marker::PhantomData;

use half::{bf16, f16};
use ndarray::Dimension;

use super::epilogue::EpilogueOptions;
use crate::engine::DeviceTensor;
use crate::ops::epilogue::Role;
use crate::types::{Element, Expr, Precision, ProductOf};

/// Options for [`gemm_with`](crate::OptimizedKernelEngine::gemm_with) and
/// [`gemm_scaled`](crate::OptimizedKernelEngine::gemm_scaled). The default changes nothing.
///
/// `O` is the type that [`output`](Self::output) has named, or `()` for that of the inputs.
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct GemmOptions<O = ()> {
    pub(crate) conjugates: [bool; 2],
    pub(crate) precision: Option<Precision>,
    pub(super) epilogue: EpilogueOptions,
    output: PhantomData<O>,
}

impl Default for GemmOptions {
    #[inline]
    fn default() -> Self {
        Self { conjugates: [false; 2], precision: None, epilogue: EpilogueOptions::default(), output: PhantomData }
    }
}

impl GemmOptions {
    /// No options.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }
}

impl<O> GemmOptions<O> {
    /// Whether A's elements are conjugated. With a transposed view, that gives Aᴴ. It has no effect on real types.
    pub fn conjugate_a(mut self, conjugate: bool) -> Self {
        self.conjugates[0] = conjugate;
        self
    }

    /// Whether B's elements are conjugated. With a transposed view, that gives Bᴴ. It has no effect on real types.
    pub fn conjugate_b(mut self, conjugate: bool) -> Self {
        self.conjugates[1] = conjugate;
        self
    }

    /// The type of C, alpha and beta. Inputs of 16 bits can give `f32`, which is the type of their accumulators.
    pub fn output<U: Element>(self) -> GemmOptions<U> {
        let Self { conjugates, precision, epilogue, .. } = self;
        GemmOptions { conjugates, precision, epilogue, output: PhantomData }
    }

    /// Adds `bias` in the epilogue, before C is stored. It has the type of the inputs or of the accumulator, and is
    /// broadcast to C as in NumPy: a vector has one value for each column.
    pub fn bias<T: Element, D: Dimension>(mut self, bias: &DeviceTensor<T, D>) -> Self {
        self.epilogue.set(Role::Bias, bias.clone().into_dyn());
        self
    }

    /// Adds a second tensor in the epilogue, under the rules of [`bias`](Self::bias). It usually has the shape of C.
    pub fn residual<T: Element, D: Dimension>(mut self, residual: &DeviceTensor<T, D>) -> Self {
        self.epilogue.set(Role::Residual, residual.clone().into_dyn());
        self
    }

    /// The epilogue's activation, such as `relu(x)`. Its `x` is alpha · A · B + beta · C, plus whichever of the bias
    /// and the residual it does not name: `relu(x) + residual` adds the bias before the ReLU, and the residual after.
    ///
    /// A GEMM with a bias, a residual or an expression always runs on the device, and its type must be real.
    pub fn expression(mut self, expression: Expr) -> Self {
        self.epilogue.expression = Some(expression);
        self
    }

    /// For [`gemm_scaled`](crate::OptimizedKernelEngine::gemm_scaled), what A is multiplied by: one number, or a vector
    /// with one for each row. A batch may have its own for each entry, in the shape `(entries, m, 1)`.
    pub fn scale_a<D: Dimension>(mut self, scale: &DeviceTensor<f32, D>) -> Self {
        self.epilogue.set(Role::ScaleA, scale.clone().into_dyn());
        self
    }

    /// Likewise for B: one number, a vector with one for each column, or the shape `(entries, 1, n)`.
    pub fn scale_b<D: Dimension>(mut self, scale: &DeviceTensor<f32, D>) -> Self {
        self.epilogue.set(Role::ScaleB, scale.clone().into_dyn());
        self
    }

    /// For inputs of `i8`, what is subtracted from A before it is scaled. It has a shape that
    /// [`scale_a`](Self::scale_a) could have.
    pub fn zero_point_a<D: Dimension>(mut self, zero_point: &DeviceTensor<i8, D>) -> Self {
        self.epilogue.set(Role::ZeroPointA, zero_point.clone().into_dyn());
        self
    }

    /// Likewise for B, in a shape that [`scale_b`](Self::scale_b) could have.
    pub fn zero_point_b<D: Dimension>(mut self, zero_point: &DeviceTensor<i8, D>) -> Self {
        self.epilogue.set(Role::ZeroPointB, zero_point.clone().into_dyn());
        self
    }

    /// Overrides the engine's precision, since each problem of a benchmark may name its own.
    pub(crate) fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }
}

/// What [`GemmOptions::output`] may name for inputs of type `T`: `T` itself, or `f32` for the 16-bit types. It cannot
/// be implemented outside this crate.
#[diagnostic::on_unimplemented(message = "a GEMM of `{T}` cannot give `{Self}`")]
pub trait OutputType<T: Element>: sealed::Sealed {
    /// The type of C's elements.
    type Element: ProductOf<T>;
}

impl<T: Element> OutputType<T> for () {
    type Element = T;
}

impl<T: Element> OutputType<T> for T {
    type Element = T;
}

impl OutputType<f16> for f32 {
    type Element = f32;
}

impl OutputType<bf16> for f32 {
    type Element = f32;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for () {}
    impl<T: super::Element> Sealed for T {}
}
