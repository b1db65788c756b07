//! Serialises database access among the copies of this crate in one process.
//!
//! A program may load several of the bindings, each with a SQLite of its own. SQLite's file locks belong to a process,
//! so one copy would take another's open journal for a crashed one, and roll it back.

use std::fs::File;

/// A non-reentrant lock on `/proc/self`, which every copy can name and no other process does. It works only on Linux.
#[derive(Debug)]
pub struct ProcessLock(Option<File>);

impl ProcessLock {
    /// It needs no timeout, since each holder has SQLite's busy timeout.
    pub fn acquire() -> Self {
        Self(File::open("/proc/self").ok().filter(|folder| folder.lock().is_ok()))
    }
}

impl Drop for ProcessLock {
    /// Closing would not be enough if the process has forked meanwhile.
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(File::unlock);
    }
}
