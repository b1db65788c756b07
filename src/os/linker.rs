//! Lets a driver run the linker as a child process. PoCL aborts if it cannot find `ld`, or if the program takes the
//! child's exit status before it can.

use std::ffi::{OsStr, OsString};
use std::{env, mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, sigaction};
use parking_lot::{Mutex, MutexGuard};

use super::signals::{action, set_action};

/// Where the system keeps `ld`.
const SYSTEM_PATH: &str = "/usr/bin:/bin";

/// While a guard lives, SIGCHLD has its default action, and `ld` is on the PATH.
pub struct Guard {
    /// The program's action, if it had to be replaced.
    action: Option<sigaction>,
    /// The program's PATH, if it had to be extended.
    path: Option<Option<OsString>>,
    _alone: MutexGuard<'static, ()>,
}

/// Whether a driver would fail to link without an [`Guard`].
pub fn needs_guard() -> bool {
    programs_action().is_some() || !is_on_path()
}

impl Guard {
    pub fn open() -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let (_alone, action) = (ONE_AT_A_TIME.lock(), programs_action());
        if action.is_some() {
            // SAFETY: all zeros is the default action.
            unsafe { set_action(SIGCHLD, &mem::zeroed()) };
        }
        let path = (!is_on_path()).then(|| env::var_os("PATH"));
        if let Some(own) = &path {
            let folders: Vec<&OsStr> = own.as_deref().into_iter().chain([SYSTEM_PATH.as_ref()]).collect();
            // SAFETY: another thread's `getenv` could race with this, but without it the process would surely abort.
            unsafe { env::set_var("PATH", folders.join(OsStr::new(":"))) };
        }
        Self { action, path, _alone }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // SAFETY: as in `open`, whose change this undoes.
        unsafe {
            match &self.path {
                Some(Some(own)) => env::set_var("PATH", own),
                Some(None) => env::remove_var("PATH"),
                None => {}
            }
        }
        // An action that the program has set meanwhile stays.
        if let Some(own) = self.action.as_ref().filter(|_| programs_action().is_none()) {
            // SAFETY: the program had set it.
            unsafe { set_action(SIGCHLD, own) };
            catch_up(own);
        }
    }
}

fn programs_action() -> Option<sigaction> {
    action(SIGCHLD).filter(|action| action.sa_sigaction != SIG_DFL || reaps_by_itself(action))
}

fn reaps_by_itself(action: &sigaction) -> bool {
    action.sa_sigaction == SIG_IGN || action.sa_flags & libc::SA_NOCLDWAIT != 0
}

fn is_on_path() -> bool {
    env::var_os("PATH").is_some_and(|path| env::split_paths(&path).any(|folder| folder.join("ld").exists()))
}

/// Reaps or signals the program's own children that ended under the guard, as its `action` would have.
fn catch_up(action: &sigaction) {
    // SAFETY: the record is plain data, which `waitid` fills. The signal is one that the program expects.
    unsafe {
        let mut child: libc::siginfo_t = mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut child, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        while reaps_by_itself(action) && libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG) > 0 {}
        if child.si_signo == SIGCHLD {
            libc::kill(libc::getpid(), SIGCHLD);
        }
    }
}
