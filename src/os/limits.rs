//! Checks that the limits of the process leave room for a driver. PoCL and LLVM abort when they run out.

use std::{ptr, thread};

use parking_lot::RwLock;

use super::threads;
use crate::error::{Error, Result};

/// Fails if `ulimit -v` or `ulimit -d` leaves less than `bytes`.
pub fn check_memory(bytes: usize) -> Result<()> {
    let is_limited = |resource| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only fills the record.
        unsafe { libc::getrlimit(resource, &mut limit) == 0 && limit.rlim_cur != libc::RLIM_INFINITY }
    };
    // SAFETY: the mapping is new, is never touched, and is given back whole.
    let can_map = || unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        let start = libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        start != libc::MAP_FAILED && libc::munmap(start, bytes) == 0
    };
    if (is_limited(libc::RLIMIT_AS) || is_limited(libc::RLIMIT_DATA)) && !can_map() {
        let mib = bytes >> 20;
        return Err(Error::Environment(format!(
            "the memory limit of this process (ulimit -v or -d) does not leave the {mib} MiB that OpenCL needs"
        )));
    }
    Ok(())
}

/// Fails unless `count` more threads or child processes can run at once. Only trying shows the limits of a container.
pub fn check_threads(count: usize) -> Result<()> {
    let gate = RwLock::new(());
    let started = thread::scope(|scope| {
        let _closed = gate.write();
        (0..count).try_for_each(|_| threads::spawn_in(scope, || drop(gate.read())).map(drop))
    });
    started.map_err(|cause| Error::Environment(format!("this process cannot start the threads of OpenCL: {cause}")))
}
