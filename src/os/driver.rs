//! Calls into an OpenCL driver that may change the process: its start, new contexts and queues, and its compiler.
//!
//! They run on a thread of ours. So the caller's stack may be small, its signal stack and floating-point mode stay as
//! they are, and the threads that the driver starts inherit our blocked signals. The calling thread meanwhile restores
//! the signal handlers that the driver replaces.

#[cfg(not(unix))]
pub use elsewhere::*;
#[cfg(unix)]
pub use unix::*;

use crate::error::Error;

fn no_thread(cause: std::io::Error) -> Error {
    Error::Environment(format!("this process cannot start a thread for OpenCL: {cause}"))
}

#[cfg(unix)]
mod unix {
    use std::cell::Cell;
    use std::panic::resume_unwind;
    use std::sync::mpsc::{self, RecvTimeoutError};
    use std::time::Duration;

    use super::no_thread;
    use crate::error::Result;
    use crate::os::environment::{Locale, Variables};
    use crate::os::fork::DriverCall;
    pub use crate::os::linker::needs_guard as needs_linker_guard;
    use crate::os::signals::Handlers;
    use crate::os::{limits, linker, threads};

    /// The address space that PoCL takes to start, for each core, and to build a kernel, each with a margin of a half.
    const START_BYTES: usize = 768 << 20;
    const CORE_BYTES: usize = 32 << 20;
    const BUILD_BYTES: usize = 384 << 20;

    /// The longest that a driver's signal handler stays in place of the program's.
    const POLL: Duration = Duration::from_millis(2);

    thread_local! {
        static IS_ISOLATED: Cell<bool> = const { Cell::new(false) };
    }

    /// Loads the drivers, if the limits of the process leave room for them.
    pub fn start<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let cores = threads::cores();
        limits::check_memory(START_BYTES + cores * CORE_BYTES)?;
        limits::check_threads(cores + 2)?;
        // Other calls do not restore the environment, since that would also undo another thread's concurrent change.
        let _variables = Variables::save();
        call(work)
    }

    /// Builds or loads a program. `links` says whether the driver does that by running the linker.
    pub fn build<T: Send>(links: bool, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        limits::check_memory(BUILD_BYTES)?;
        let _linker = (links && !IS_ISOLATED.get()).then(linker::Guard::open);
        call(work)
    }

    /// Runs any other call that may change the process.
    pub fn call<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if IS_ISOLATED.get() {
            return work();
        }
        let (handlers, _locale, _call) = (Handlers::save(), Locale::save(), DriverCall::begin());
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let isolated = move || {
                let _running = running;
                IS_ISOLATED.set(true);
                work()
            };
            let thread = threads::spawn_in(scope, isolated).map_err(no_thread)?;
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                handlers.restore();
            }
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}

/// Windows has no signals to keep, and its drivers run no linker. But a thread has only 1 MiB of stack by default.
#[cfg(not(unix))]
mod elsewhere {
    use std::panic::resume_unwind;

    use super::no_thread;
    use crate::error::Result;
    use crate::os::threads;

    pub use self::call as start;

    pub fn build<T: Send>(_links: bool, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        call(work)
    }

    pub fn needs_linker_guard() -> bool {
        false
    }

    pub fn call<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        std::thread::scope(|scope| {
            let thread = threads::spawn_in(scope, work).map_err(no_thread)?;
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}
