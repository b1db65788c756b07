//! Where a call runs. BLAS has no way to say that one failed, so it must be right or not return.

use std::io::Write;
use std::sync::LazyLock;

use gemm_tune::bindings::{contain, is_device_named, may_have_written, warn_once};
use gemm_tune::{Error, OptimizedKernelEngine, Result};

/// A host is through this many multiply-adds before a device could answer. Such calls are not even timed, and a program
/// that makes no others never starts OpenCL.
const SMALL: f64 = (1 << 21) as f64;

static IS_NAMED: LazyLock<Result<bool>> = LazyLock::new(is_device_named);
static HOST: LazyLock<Result<OptimizedKernelEngine>> =
    LazyLock::new(|| OptimizedKernelEngine::builder().pin("host").build());
static BEST: LazyLock<Result<OptimizedKernelEngine>> = LazyLock::new(OptimizedKernelEngine::new);

/// Makes a call of so many multiply-adds.
pub fn run(terms: f64, mut call: impl FnMut(&OptimizedKernelEngine) -> Result<()>) {
    let mut on = |engine: &Result<OptimizedKernelEngine>| call(engine.as_ref().map_err(Error::clone)?);
    let result = contain(|| match IS_NAMED.clone()? {
        true => on(&BEST),
        false if terms <= SMALL => on(&HOST),
        false => on(&BEST).or_else(|error| {
            if may_have_written(&error) {
                return Err(error);
            }
            warn_once("blas", format!("a call will run on the host's processor, because {error}"));
            on(&HOST)
        }),
    });
    if let Err(error) | Ok(Err(error)) = result {
        let _ = writeln!(std::io::stderr(), "gemm-tune: error: {error}");
        std::process::exit(1);
    }
}
