//! Our own threads. They take none of the program's signals, and keep no caller's floating-point mode.

use std::io;
use std::sync::OnceLock;
use std::thread::{Builder, JoinHandle, Scope, ScopedJoinHandle};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{float_mode, fork, settings};

/// As much as a main thread has, since a driver's compiler may need that.
const STACK_BYTES: usize = 8 << 20;

/// The threads that a GEMM on the host may use: one for each core, within the user's limit.
pub fn count() -> usize {
    cores().min(settings::thread_limit().unwrap_or(usize::MAX))
}

/// The cores that this process may run on.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The pool of [`count`] threads, which starts on first use. It is `None` if the caller's thread has to do the work:
/// only one is allowed, they cannot start, or they stayed behind in a parent process.
pub fn pool() -> Option<&'static ThreadPool> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    let start = || {
        let builder = ThreadPoolBuilder::new().num_threads(Some(count()).filter(|count| *count > 1)?);
        builder.spawn_handler(|worker| spawn(|| worker.run()).map(drop)).build().ok()
    };
    fork::POOL.claim().then(|| POOL.get_or_init(start).as_ref())?
}

/// Starts a thread.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    start(|builder| builder.spawn(in_default_mode(work)))
}

/// Starts a thread within a scope.
pub fn spawn_in<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    start(|builder| builder.spawn_scoped(scope, in_default_mode(work)))
}

/// A new thread inherits the signal mask, so blocking signals here covers it from its first instruction.
fn start<T>(spawn: impl FnOnce(Builder) -> T) -> T {
    #[cfg(unix)]
    let _blocked = super::signals::Blocked::all();
    spawn(Builder::new().name("gemm-tune".to_owned()).stack_size(STACK_BYTES))
}

fn in_default_mode<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    || {
        float_mode::reset();
        work()
    }
}
