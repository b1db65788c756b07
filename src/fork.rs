//! A child of `fork` has none of its parent's threads, and would wait for them for ever.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::error::{Error, Result};

/// Those of the OpenCL drivers.
pub static DRIVERS: Threads = Threads(AtomicU8::new(UNUSED));

/// Those of the host backend.
pub static POOL: Threads = Threads(AtomicU8::new(UNUSED));

const UNUSED: u8 = 0;
const RUNNING: u8 = 1;
const LOST: u8 = 2;

/// Threads that start on first use, and last as long as the process.
pub struct Threads(AtomicU8);

impl Threads {
    /// Whether this process can use them. If so, it is taken to.
    #[inline]
    pub fn claim(&self) -> bool {
        if self.0.load(Relaxed) == UNUSED {
            watch();
            self.0.store(RUNNING, Relaxed);
        }
        !self.are_lost()
    }

    /// Whether they stayed behind in a parent process.
    #[inline]
    pub fn are_lost(&self) -> bool {
        self.0.load(Relaxed) == LOST
    }
}

/// Fails in a process that cannot use OpenCL.
#[inline]
pub fn claim_drivers() -> Result<()> {
    const CAUSE: &str = "this process was forked from one that had started OpenCL, which does not survive that. Fork \
        before the first call, or start the process anew (in Python, with multiprocessing's \"spawn\")";
    if DRIVERS.claim() { Ok(()) } else { Err(Error::Environment(CAUSE.to_owned())) }
}

#[cold]
fn watch() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            for threads in [&DRIVERS, &POOL] {
                let _ = threads.0.compare_exchange(RUNNING, LOST, Relaxed, Relaxed);
            }
        }
        // SAFETY: the handler touches only atomics, and does no harm if it is registered more than once.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}
