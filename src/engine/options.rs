//! What a call can ask for beyond its operands.

/// Options for [`gemm_with`](crate::OptimizedKernelEngine::gemm_with). The default changes nothing.
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct GemmOptions {
    pub(super) conjugates: [bool; 2],
}

impl GemmOptions {
    /// No options.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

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
}
