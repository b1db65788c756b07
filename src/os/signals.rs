//! The program's signal masks and handlers.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, sigaction};
use parking_lot::Mutex;

/// Linux has this many, and other systems refuse the numbers that they lack.
const LAST_SIGNAL: c_int = 64;

/// Blocks signals on this thread, until it is dropped.
pub struct Blocked(libc::sigset_t);

impl Blocked {
    /// Blocks all signals but faults such as SIGSEGV. A blocked fault would kill the process.
    pub fn all() -> Self {
        // SAFETY: the sets are plain data, which these functions fill.
        unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS] {
                libc::sigdelset(&mut all, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            Self(before)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: it is the mask that this thread had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// What the process does with a signal, if there is such a signal.
pub fn action(signal: c_int) -> Option<sigaction> {
    // SAFETY: the record is plain data, and the call only fills it.
    unsafe {
        let mut action = mem::zeroed();
        (sigaction(signal, ptr::null(), &mut action) == 0).then_some(action)
    }
}

/// # Safety
/// `action` must be the default, or one that the program has set for this signal.
pub unsafe fn set_action(signal: c_int, action: &sigaction) {
    // SAFETY: the caller guarantees that the handler is valid.
    unsafe { sigaction(signal, action, ptr::null_mut()) };
}

/// Restores the program's signal handlers when dropped. LLVM and PoCL replace 15 of them as they start.
pub struct Handlers(());

/// The number of live [`Handlers`], and the actions that they share. Only the first saves, since a later one could find
/// a driver's handler in place.
static SAVED: Mutex<(usize, Vec<(c_int, sigaction)>)> = Mutex::new((0, Vec::new()));

impl Handlers {
    pub fn save() -> Self {
        let (users, actions) = &mut *SAVED.lock();
        if *users == 0 {
            // The module `linker` changes the action of SIGCHLD on purpose.
            let signals = (1..=LAST_SIGNAL).filter(|signal| *signal != libc::SIGCHLD);
            *actions = signals.filter_map(|signal| Some((signal, action(signal)?))).collect();
        }
        *users += 1;
        Self(())
    }

    /// Restores the handlers that a driver has replaced so far.
    pub fn restore(&self) {
        let actions = &mut SAVED.lock().1;
        for index in 0..actions.len() {
            let (signal, saved) = actions[index];
            match action(signal).filter(|now| now.sa_sigaction != saved.sa_sigaction) {
                Some(now) if is_the_programs(&now, actions) => actions[index].1 = now,
                // SAFETY: the program had set it.
                Some(_) => unsafe { set_action(signal, &saved) },
                None => {}
            }
        }
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        self.restore();
        SAVED.lock().0 -= 1;
    }
}

/// Whether a new handler was set by another thread of the program, and not by a driver. If so, it lies in the
/// executable, or in a library that had a handler before, such as Python's.
fn is_the_programs(new: &sigaction, saved: &[(c_int, sigaction)]) -> bool {
    let known = saved.iter().map(|(_, action)| action.sa_sigaction).chain(address_in_executable());
    let base = |address: usize| library_of(address).map(|library| library.dli_fbase);
    let home = base(new.sa_sigaction);
    [SIG_DFL, SIG_IGN].contains(&new.sa_sigaction) || known.filter_map(base).any(|other| Some(other) == home)
}

fn address_in_executable() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: it only reads what the kernel gave the process.
    return Some(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    #[cfg(not(target_os = "linux"))]
    return None;
}

/// The library or executable that holds an address.
pub(super) fn library_of(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: the record is plain data, and any address may be asked about.
    unsafe {
        let mut record: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut record) != 0).then_some(record)
    }
}
