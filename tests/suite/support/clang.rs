//! Compiles kernels for devices that are absent.

use gemm_tune::export::Target;
use gemm_tune::internals::{Clang, Description};

/// The assembly of some OpenCL C: PTX for Hopper's sample, and that of gfx803 for Polaris's.
pub fn compile(source: &str, device: &Description) -> String {
    compile_as(Target::OpenCl, source, device)
}

pub fn compile_as(target: Target, source: &str, device: &Description) -> String {
    Clang::new(target, device).and_then(|clang| clang.compile(source)).unwrap_or_else(|error| panic!("{error}"))
}
