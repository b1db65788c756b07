//! Keeps the copies of this crate in one process out of each other's way.
//!
//! A program may load several of the bindings, each with a SQLite of its own. SQLite's file locks belong to a process,
//! so one copy would take another's open journal for a crashed one, and roll it back.

use std::fs::File;

/// A lock on something that every copy can name and that no other process does. Only Linux has such a thing.
/// A thread that holds one must not take another.
#[derive(Debug)]
pub struct Turn(Option<File>);

impl Turn {
    /// Each holder has a limit to its own patience, so this needs none.
    pub fn take() -> Self {
        Self(File::open("/proc/self").ok().filter(|folder| folder.lock().is_ok()))
    }
}

impl Drop for Turn {
    /// Closing would not be enough if the process has forked meanwhile.
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(File::unlock);
    }
}
