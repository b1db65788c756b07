//! Sends a legal call to the device or the host. BLAS cannot report a failure, so the host runs what the device cannot.

use std::cell::Cell;
use std::io::Write;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use std::{panic, process, thread};

use gemm_tune::bindings::{
    Decision, HOST_BACKEND, HostCall, SMALL, catch_panic, float_mode, fork, host_engine, lazy_engine, named_device,
    skipping_cpus, threads, wants_info, warn_once,
};
use gemm_tune::ndarray::ArrayViewMut3;
use gemm_tune::{Error, OptimizedKernelEngine, Precision, Result};

use crate::call::{Arguments, Number};
use crate::payback::Payback;

/// The unchanged call to the program's original BLAS.
pub struct Original<'a> {
    /// The file of that library.
    pub library: &'static str,
    pub call: &'a dyn Fn(),
}

struct Settings {
    engine: OptimizedKernelEngine,
    is_named: bool,
}

static SETTINGS: fork::Lazy<Settings> = fork::Lazy::new(read_settings);

static PAYBACK: Mutex<Payback> = Mutex::new(Payback::NEW);

thread_local! {
    /// The reference CBLAS calls Fortran's routine, and so comes back to this library.
    static IS_IN_ORIGINAL: Cell<bool> = const { Cell::new(false) };

    /// It has a destructor, so it is gone by the time that exit handlers run.
    static EXIT_SENTINEL: Vec<u8> = const { Vec::new() };
}

/// Whether a call with the work of this GEMM can go straight to the original, with no look at its other arguments.
#[inline]
pub fn goes_straight_to_original(sizes: [usize; 3]) -> bool {
    let is_small = sizes.map(|size| size as u128).into_iter().product::<u128>() <= SMALL;
    (is_small && !SETTINGS.is_named && !wants_info()) || IS_IN_ORIGINAL.get()
}

/// # Safety
/// The arguments must be legal, the matrices that BLAS would touch must be there, and C must not be empty.
pub unsafe fn run<T: Number>(arguments: &Arguments<T>, scalars: [T; 2], original: Option<Original<'_>>) {
    let kernel = original.as_ref().map_or(HOST_BACKEND, |original| original.library);
    // SAFETY: the caller guarantees the matrices, and only one closure at a time has C.
    let with_call = |work: &mut Work<'_, T>| unsafe {
        float_mode::with_default(|| {
            catch_panic(|| arguments.with_call(&SETTINGS.engine, scalars, work)).and_then(|next| next)
        })
    };
    let decision = match with_call(&mut |call, c| Ok(try_device(call, c, kernel))) {
        Ok(Next::Nothing) => return,
        Ok(Next::Host(decision)) => decision,
        Err(_) => None,
    };
    let began = Instant::now();
    if let Some(Original { call, .. }) = original {
        IS_IN_ORIGINAL.set(true);
        call();
        IS_IN_ORIGINAL.set(false);
    } else if let Err(error) = with_call(&mut |call, c| on_host_backend(call, c).map(|()| Next::Nothing)) {
        let _ = writeln!(std::io::stderr(), "gemm-tune: error: {error}");
        process::exit(1);
    }
    if let Some((decision, scale)) = decision {
        float_mode::with_default(|| {
            payback(|payback| {
                payback.add_host_call(arguments.gemm_sizes(), &decision, scale, began.elapsed().as_secs_f64())
            })
        });
    }
}

/// Something to do with a call and its C.
type Work<'a, T> = dyn FnMut(&HostCall<'_, T>, ArrayViewMut3<'_, T>) -> Result<Next> + 'a;

/// What is left to do.
enum Next {
    Nothing,
    /// To run the call on the host. It is timed if there is a decision, which comes with the host scale that it used.
    Host(Option<(Decision, f64)>),
}

/// Runs the call on the device, if it is expected to be faster there and the device works.
fn try_device<T: Number>(call: &HostCall<'_, T>, c: ArrayViewMut3<'_, T>, kernel: &str) -> Next {
    let stay = |reason: &dyn std::fmt::Display, decision: Option<(Decision, f64)>| {
        call.report_host(kernel, reason);
        Next::Host(decision)
    };
    if is_exiting() {
        return stay(&"the process is ending", None);
    }
    let mut estimates = None;
    if !SETTINGS.is_named {
        // A child cannot tell whether its parent had started OpenCL by itself.
        if fork::is_child() {
            return stay(&"the process is a forked child", None);
        }
        let scale = payback(|payback| payback.host_scale());
        // The first step does not start OpenCL, and the second does.
        for step in [HostCall::preliminary_decision, HostCall::decision] {
            match step(call, scale) {
                Some(Decision::Device(it)) if payback(|payback| payback.can_afford(it)) => estimates = Some(it),
                Some(decision @ Decision::Device(_)) => {
                    return stay(&"a GPU may be faster, but would not yet repay its start", Some((decision, scale)));
                }
                Some(decision) => return stay(&decision.clone(), Some((decision, scale))),
                None => {}
            }
        }
    }
    let (began, result) = (Instant::now(), call.on_device(c));
    if let Some(estimates) = estimates {
        payback(|payback| payback.add_device_call(estimates, began.elapsed().as_secs_f64(), result.is_ok()));
    }
    let Err(error) = result else { return Next::Nothing };
    warn_once("blas", format!("a call will run on the host's processor, because {error}"));
    stay(&Decision::Refused(error), None)
}

fn on_host_backend<T: Number>(call: &HostCall<'_, T>, c: ArrayViewMut3<'_, T>) -> Result<()> {
    if !is_exiting() {
        return call.on_host(c);
    }
    // The backend's thread-local memory is gone, so a new thread runs the call.
    thread::scope(|scope| {
        let thread =
            threads::spawn_in(scope, || call.on_host(c)).map_err(|cause| Error::Environment(cause.to_string()))?;
        thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Whether this thread's locals have been destroyed. A driver's compiler may be gone too.
fn is_exiting() -> bool {
    EXIT_SENTINEL.try_with(|_| ()).is_err()
}

fn payback<T>(change: impl FnOnce(&mut Payback) -> T) -> T {
    change(&mut PAYBACK.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A variable that cannot be read leaves every call on the host.
#[cold]
fn read_settings() -> Settings {
    let read = || Ok(Settings { engine: lazy_engine(skipping_cpus())?, is_named: named_device()?.is_some() });
    read().unwrap_or_else(|error: Error| {
        warn_once("blas", format!("calls will run on the host's processor, because of an {error}"));
        Settings { engine: host_engine(Precision::default()), is_named: false }
    })
}
