//! What a call can ask for beyond its operands.

use std::marker::PhantomData;

use half::{bf16, f16};

use crate::element::{Element, Precision, ProductOf};

/// Options for [`gemm_with`](crate::OptimizedKernelEngine::gemm_with). The default changes nothing.
///
/// `O` is the type that [`output`](Self::output) has named, or `()` for that of the inputs.
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct GemmOptions<O = ()> {
    pub(super) conjugates: [bool; 2],
    pub(super) precision: Option<Precision>,
    output: PhantomData<O>,
}

impl Default for GemmOptions {
    #[inline]
    fn default() -> Self {
        Self { conjugates: [false; 2], precision: None, output: PhantomData }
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

    /// The same for B.
    pub fn conjugate_b(mut self, conjugate: bool) -> Self {
        self.conjugates[1] = conjugate;
        self
    }

    /// The type of C, alpha and beta. Inputs of 16 bits can give `f32`, in which they are summed anyway.
    pub fn output<U: Element>(self) -> GemmOptions<U> {
        GemmOptions { conjugates: self.conjugates, precision: self.precision, output: PhantomData }
    }

    /// In place of the engine's, since each problem of a benchmark may name its own.
    pub(crate) fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }
}

/// What [`GemmOptions::output`] may name for inputs of type `T`: `T` itself, or `f32` for the 16-bit types. It cannot
/// be implemented outside this crate.
#[diagnostic::on_unimplemented(message = "a product of `{T}` cannot give `{Self}`")]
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
