//! Trouble that leaves answers right but may make them slower.

use std::collections::BTreeSet;
use std::io::Write;

use parking_lot::Mutex;

/// Starts every warning.
pub const PREFIX: &str = "gemm-tune: warning: ";

/// Prints `message` on standard error, unless this process has already warned about `subject`.
pub fn warn_once(subject: &str, message: impl std::fmt::Display) {
    static SUBJECTS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SUBJECTS.lock().insert(subject.to_owned()) {
        // A closed standard error is no reason to fail a multiplication.
        let _ = writeln!(std::io::stderr(), "{PREFIX}{message}");
    }
}
