//! Notes the untuned problems that calls run, for `gemm-tune sweep --wanted`. A background thread writes the notes.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Once, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::error::Result;
use crate::ops::Op;
use crate::os::logging::warn_once;
use crate::os::{fork, threads};
use crate::store::db;
use crate::types::Description;

/// Notes that may wait for the thread. More are dropped, since a call must never wait.
const BACKLOG: usize = 4096;

/// How long notes are gathered for one commit, so that a program of many shapes does not keep the database locked.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

/// Problems that may wait for a commit. Past this, the oldest are dropped.
const MAX_UNWRITTEN: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

/// A problem, and the number of its calls since its last note.
type Note = (Op, u64);

/// Each [`Wanted`] with a writer, to flush at exit: a C program, or one whose engine is in a static, never drops it.
static WRITING: Mutex<Vec<Weak<Wanted>>> = Mutex::new(Vec::new());

/// Dropping it waits for the last notes to be written, and so does the end of the process.
#[derive(Debug)]
pub struct Wanted {
    path: PathBuf,
    device: &'static Description,
    /// Started by the first note.
    writer: Mutex<Option<(SyncSender<Note>, JoinHandle<()>)>>,
}

/// Counts the calls of one problem.
#[derive(Debug)]
pub struct CallCounter {
    wanted: Arc<Wanted>,
    op: Op,
    calls: AtomicU64,
}

impl Wanted {
    pub fn new(path: PathBuf, device: &'static Description) -> Arc<Self> {
        Arc::new(Self { path, device, writer: Mutex::new(None) })
    }

    pub fn counter(self: &Arc<Self>, op: &Op) -> CallCounter {
        CallCounter { wanted: Arc::clone(self), op: op.clone(), calls: AtomicU64::new(0) }
    }

    #[cold]
    fn note(self: &Arc<Self>, note: Note) {
        let mut writer = self.writer.lock();
        if writer.is_none() {
            let ((sender, notes), path, device) = (mpsc::sync_channel(BACKLOG), self.path.clone(), self.device);
            let commit = move |batch: &[Note]| db::note_wanted(&path, device, batch);
            *writer =
                threads::spawn(move || write(&notes, COMMIT_INTERVAL, commit)).ok().map(|thread| (sender, thread));
            self.flush_at_exit();
        }
        if let Some((sender, _)) = &*writer {
            let _ = sender.try_send(note);
        }
    }

    fn flush_at_exit(self: &Arc<Self>) {
        extern "C" fn at_exit() {
            flush_all();
        }
        static HOOK: Once = Once::new();
        // SAFETY: the handler is a plain function that does not unwind.
        HOOK.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        let mut writing = WRITING.lock();
        writing.retain(|other| other.strong_count() > 0);
        writing.push(Arc::downgrade(self));
    }

    fn flush(&self) {
        let Some((sender, thread)) = self.writer.lock().take() else { return };
        drop(sender);
        let _ = thread.join();
    }
}

impl Drop for Wanted {
    fn drop(&mut self) {
        if fork::DRIVERS.are_lost() {
            return std::mem::forget(self.writer.get_mut().take());
        }
        self.flush();
    }
}

/// Waits until every engine's notes so far are in the database.
pub fn flush_all() {
    if fork::DRIVERS.are_lost() {
        return;
    }
    let writing = std::mem::take(&mut *WRITING.lock());
    writing.iter().filter_map(Weak::upgrade).for_each(|wanted| wanted.flush());
}

impl CallCounter {
    /// Notes the problem each time its calls have doubled, which is exact enough to divide a sweep's budget.
    #[inline]
    pub fn count(&self) {
        let calls = self.calls.fetch_add(1, Relaxed) + 1;
        if calls.is_power_of_two() {
            self.wanted.note((self.op.clone(), calls.div_ceil(2)));
        }
    }
}

/// A database may be locked or full only for a while, so notes that it refuses go with the next ones, or at the end.
fn write(notes: &Receiver<Note>, interval: Duration, mut commit: impl FnMut(&[Note]) -> Result<()>) {
    let (mut unwritten, mut is_open) = (LruCache::new(MAX_UNWRITTEN), true);
    while is_open {
        is_open = gather(notes, interval, |(op, calls)| *unwritten.get_or_insert_mut(op, || 0) += calls);
        let batch: Vec<Note> = unwritten.iter().rev().map(|(op, calls)| (op.clone(), *calls)).collect();
        match if batch.is_empty() { Ok(()) } else { commit(&batch) } {
            Ok(()) => unwritten.clear(),
            Err(error) => warn_once(&error.to_string(), format!("{error}. Untuned shapes are not noted meanwhile")),
        }
    }
}

/// Takes the next note, and those that follow it within `time`. Returns whether more may come.
fn gather(notes: &Receiver<Note>, time: Duration, mut take: impl FnMut(Note)) -> bool {
    let Ok(first) = notes.recv() else { return false };
    take(first);
    let began = Instant::now();
    while let Some(left) = time.checked_sub(began.elapsed()) {
        match notes.recv_timeout(left) {
            Ok(note) => take(note),
            Err(cause) => return cause == RecvTimeoutError::Timeout,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    fn note(side: u32, calls: u64) -> Note {
        (format!("gemm {side}").parse().unwrap(), calls)
    }

    #[test]
    fn notes_share_a_commit_which_the_last_does_not_wait_for() {
        let ((sender, notes), mut batches) = (mpsc::channel(), Vec::new());
        [note(8, 1), note(8, 2), note(16, 1)].into_iter().for_each(|note| sender.send(note).unwrap());
        drop(sender);
        write(&notes, Duration::from_secs(3600), |batch| {
            batches.push(batch.to_vec());
            Ok(())
        });
        assert_eq!(batches, [[note(8, 3), note(16, 1)]]);
    }

    #[test]
    fn notes_that_a_locked_database_refused_go_with_the_next() {
        let ((sender, notes), mut batches) = (mpsc::channel(), Vec::new());
        sender.send(note(8, 1)).unwrap();
        let mut sender = Some(sender);
        write(&notes, Duration::ZERO, |batch| {
            if let Some(sender) = sender.take() {
                sender.send(note(16, 1)).unwrap();
                return Err(Error::Environment("it is locked".to_owned()));
            }
            batches.push(batch.to_vec());
            Ok(())
        });
        assert_eq!(batches, [[note(8, 1), note(16, 1)]]);
    }
}
