//! Messages for the user. They go to the program's logger through the `log` crate. A program with no logger gets them
//! on standard error, up to the level of `GEMM_TUNE_LOG`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use log::{Level, LevelFilter};

use super::{fork, settings};

/// Starts every warning on standard error.
pub const WARNING_PREFIX: &str = "gemm-tune: warning: ";

const TARGET: &str = "gemm_tune";

/// Reports trouble that leaves answers right but may make them slower, unless this process has warned about `subject`.
pub fn warn_once(subject: &str, message: impl Display) {
    if is_enabled(Level::Warn) && is_new((Level::Warn, subject)) {
        emit(Level::Warn, message);
    }
}

/// Whether a message at the level `info` would be shown, so that a caller can skip its work.
#[inline]
pub fn wants_info() -> bool {
    is_enabled(Level::Info)
}

/// Likewise for the level `debug`.
#[cfg(feature = "bindings")]
pub fn wants_debug() -> bool {
    is_enabled(Level::Debug)
}

/// Reports what a call did, unless this process has reported on `subject`.
pub fn info_once(subject: impl Hash, message: impl Display) {
    if wants_info() && is_new((Level::Info, subject)) {
        emit(Level::Info, message);
    }
}

/// Reports a step that takes time, or the figures behind a decision.
pub fn debug(message: impl Display) {
    if is_enabled(Level::Debug) {
        emit(Level::Debug, message);
    }
}

/// Without a logger, the `log` crate uses a zero-sized one, with every level off.
#[inline]
fn has_logger() -> bool {
    log::max_level() != LevelFilter::Off || size_of_val(log::logger()) > 0
}

#[inline]
fn is_enabled(level: Level) -> bool {
    if has_logger() { log::log_enabled!(target: TARGET, level) } else { level as usize <= own_level() }
}

/// The level of `GEMM_TUNE_LOG`, which is read once.
#[inline]
fn own_level() -> usize {
    const UNREAD: usize = usize::MAX;
    static LEVEL: AtomicUsize = AtomicUsize::new(UNREAD);
    if LEVEL.load(Relaxed) == UNREAD {
        let level = settings::log_level();
        LEVEL.store(*level.as_ref().unwrap_or(&LevelFilter::Warn) as usize, Relaxed);
        level.map_or_else(|error| warn_once("log", error), drop);
    }
    LEVEL.load(Relaxed)
}

fn is_new(subject: impl Hash) -> bool {
    static SUBJECTS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let mut hasher = DefaultHasher::new();
    subject.hash(&mut hasher);
    fork::without_fork(|| SUBJECTS.lock().unwrap_or_else(PoisonError::into_inner).insert(hasher.finish()))
}

fn emit(level: Level, message: impl Display) {
    if has_logger() {
        return log::log!(target: TARGET, level, "{message}");
    }
    let line = match level {
        Level::Warn => format!("{WARNING_PREFIX}{message}\n"),
        other => format!("gemm-tune: {}: {message}\n", other.as_str().to_lowercase()),
    };
    // A duplicate descriptor avoids the lock of `stderr`, which a forked child could find taken.
    #[cfg(unix)]
    let stream = std::os::fd::AsFd::as_fd(&std::io::stderr()).try_clone_to_owned().map(std::fs::File::from);
    #[cfg(not(unix))]
    let stream = std::io::Result::Ok(std::io::stderr());
    // A closed standard error is no reason to fail a call.
    let _ = stream.and_then(|mut stream| stream.write_all(line.as_bytes()));
}
