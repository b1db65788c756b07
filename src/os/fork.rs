//! A child of `fork` has none of its parent's threads. It would wait for ever for them, and for the locks that they
//! held.

use std::fs::File;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Mutex, PoisonError};

use once_cell::race::OnceBox;

use crate::error::{Error, Result};

/// The threads of the OpenCL drivers.
pub static DRIVERS: Threads = Threads(AtomicU8::new(UNUSED));

/// The threads of the host backend.
pub static POOL: Threads = Threads(AtomicU8::new(UNUSED));

const UNUSED: u8 = 0;
const RUNNING: u8 = 1;
const LOST: u8 = 2;

#[cfg(any(unix, feature = "bindings"))]
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Threads that start on first use, and last as long as the process.
pub struct Threads(AtomicU8);

impl Threads {
    /// Whether this process can use the threads. If so, they count as running from now on.
    #[inline]
    pub fn claim(&self) -> bool {
        if self.0.load(Relaxed) == UNUSED {
            without_fork(|| self.0.store(RUNNING, Relaxed));
        }
        !self.are_lost()
    }

    /// Whether the threads were started before a `fork`, and so do not exist in this process.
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

/// Whether this process was forked after the library was loaded.
#[cfg(feature = "bindings")]
#[inline]
pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Runs `work` while no thread can fork, so that a child inherits none of the locks that it takes. It must be brief,
/// and must not call this function again.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    let _held = ForkLock::take();
    work()
}

/// Marks a call into a driver, which may load libraries, for as long as it lives. A child that is forked meanwhile
/// starts no threads of ours, since glibc aborts it if it finds a library half loaded.
#[cfg(unix)]
pub struct DriverCall(());

#[cfg(unix)]
static DRIVER_CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

#[cfg(unix)]
impl DriverCall {
    /// Call this before the driver.
    pub fn begin() -> Self {
        DRIVER_CALLS.fetch_add(1, Acquire);
        Self(())
    }
}

#[cfg(unix)]
impl Drop for DriverCall {
    fn drop(&mut self) {
        DRIVER_CALLS.fetch_sub(1, Release);
    }
}

/// Held by [`without_fork`] and by `fork` itself. It spins, because a child cannot release a lock that has sleepers.
struct ForkLock;

static IS_LOCKED: AtomicBool = AtomicBool::new(false);

impl ForkLock {
    fn take() -> Self {
        while IS_LOCKED.swap(true, Acquire) {
            std::thread::yield_now();
        }
        Self
    }
}

impl Drop for ForkLock {
    fn drop(&mut self) {
        IS_LOCKED.store(false, Release);
    }
}

/// A value that is computed on first use. No thread waits for another, as it would in a `LazyLock`: each that finds no
/// value computes one, and the first is kept.
pub struct Lazy<T>(OnceBox<T>, fn() -> T);

impl<T> Lazy<T> {
    /// `compute` may run more than once.
    pub const fn new(compute: fn() -> T) -> Self {
        Self(OnceBox::new(), compute)
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.get_or_init(|| Box::new(self.1()))
    }
}

/// A file that a child does not keep open. A lock on it therefore ends with this process.
#[derive(Debug)]
pub struct ParentsFile(File);

static PARENTS_FILES: Mutex<Vec<i32>> = Mutex::new(Vec::new());

impl ParentsFile {
    /// Opens and registers the file while no thread can fork.
    pub fn new(open: impl FnOnce() -> std::io::Result<File>) -> std::io::Result<Self> {
        without_fork(|| {
            let file = Self(open()?);
            PARENTS_FILES.lock().unwrap_or_else(PoisonError::into_inner).push(file.descriptor());
            Ok(file)
        })
    }

    fn descriptor(&self) -> i32 {
        #[cfg(unix)]
        return std::os::fd::AsRawFd::as_raw_fd(&self.0);
        #[cfg(not(unix))]
        return -1;
    }
}

impl Deref for ParentsFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for ParentsFile {
    fn drop(&mut self) {
        let own = self.descriptor();
        without_fork(|| PARENTS_FILES.lock().unwrap_or_else(PoisonError::into_inner).retain(|other| *other != own));
    }
}

/// Installs the `fork` handlers as the library loads. The first call would be too late: a `fork` that another thread
/// has already begun does not run them, and its child would inherit that call's locks.
#[cfg(unix)]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn before() {
        std::mem::forget(ForkLock::take());
    }
    extern "C" fn in_parent() {
        drop(ForkLock);
    }
    extern "C" fn in_child() {
        let _held = ForkLock;
        IS_CHILD.store(true, Relaxed);
        for threads in [&DRIVERS, &POOL] {
            let _ = threads.0.compare_exchange(RUNNING, LOST, Relaxed, Relaxed);
        }
        if DRIVER_CALLS.load(Relaxed) > 0 {
            POOL.0.store(LOST, Relaxed);
        }
        for &file in PARENTS_FILES.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            // SAFETY: the descriptor is ours. It stays open, on another file, for its owner to close.
            unsafe {
                let nothing = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
                libc::dup2(nothing, file);
                libc::fcntl(file, libc::F_SETFD, libc::FD_CLOEXEC);
                libc::close(nothing);
            }
        }
    }
    extern "C" fn install() {
        // SAFETY: the handlers do not unwind, and the child's neither allocates nor waits.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
    install
};
