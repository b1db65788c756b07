//! The functions of the program's original BLAS, which this library stands in front of.

use std::ffi::CStr;
use std::sync::OnceLock;

use gemm_tune::bindings::{Lookup, fork};

/// A function of type `F`, which is looked up once.
pub struct Function<F> {
    name: &'static CStr,
    found: OnceLock<Option<(F, String)>>,
}

impl<F: Copy> Function<F> {
    /// # Safety
    /// `F` must be the type of the function with this name.
    pub const unsafe fn named(name: &'static CStr) -> Self {
        Self { name, found: OnceLock::new() }
    }

    /// The function and the file of its library, if the program has one.
    #[inline]
    pub fn get(&self) -> Option<(F, &str)> {
        let found = self.found.get().unwrap_or_else(|| {
            // SAFETY: the caller of `named` guarantees the type.
            let found = unsafe { Lookup::Next.function_and_file(self.name) };
            fork::without_fork(|| self.found.get_or_init(|| found))
        });
        found.as_ref().map(|(function, file)| (*function, file.as_str()))
    }
}
