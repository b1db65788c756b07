//! Where a call runs. BLAS has no way to say that one failed, so it must be right or not return.

use std::io::Write;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::{process, thread};

use gemm_tune::bindings::{contain, is_device_named, may_have_written, warn_once};
use gemm_tune::{Error, OptimizedKernelEngine, Result};

/// A host is through this many multiply-adds before a device could answer. Such calls are not even timed, and a program
/// that makes no others never starts OpenCL.
const SMALL: f64 = (1 << 21) as f64;

static IS_NAMED: LazyLock<Result<bool>> = LazyLock::new(is_device_named);
static HOST: LazyLock<Result<OptimizedKernelEngine>> =
    LazyLock::new(|| OptimizedKernelEngine::builder().pin("host").build());
static BEST: LazyLock<Result<OptimizedKernelEngine>> = LazyLock::new(OptimizedKernelEngine::new);

/// The process that loaded this library. A forked child cannot tell whether its parent had started OpenCL by itself.
static LOADER: LazyLock<u32> = LazyLock::new(process::id);

#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        LazyLock::force(&LOADER);
    }
    at_load
};

thread_local! {
    /// It has a destructor, so it is gone by the time that exit handlers run.
    static WITNESS: Vec<u8> = const { Vec::new() };
}

/// Makes a call of so many multiply-adds.
pub fn run(terms: f64, mut call: impl FnMut(&OptimizedKernelEngine) -> Result<()> + Send) {
    let mut on = |engine: &Result<OptimizedKernelEngine>| call(engine.as_ref().map_err(Error::clone)?);
    let result = contain(|| {
        if WITNESS.try_with(|_| ()).is_err() {
            // So is the host backend's memory for this thread, and a driver's compiler may be.
            return thread::scope(|scope| scope.spawn(|| on(&HOST)).join())
                .unwrap_or_else(|panic| resume_unwind(panic));
        }
        match IS_NAMED.clone()? {
            true => on(&BEST),
            false if terms <= SMALL || process::id() != *LOADER => on(&HOST),
            false => match on(&BEST) {
                Err(error) if !may_have_written(&error) => {
                    warn_once("blas", format!("a call will run on the host's processor, because {error}"));
                    on(&HOST)
                }
                result => result,
            },
        }
    });
    if let Err(error) | Ok(Err(error)) = result {
        let _ = writeln!(std::io::stderr(), "gemm-tune: error: {error}");
        process::exit(1);
    }
}
