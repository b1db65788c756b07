//! Notes the problems that calls meet untuned, for `gemm-tune sweep --wanted`. A thread of its own does the writing.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Once, Weak};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::device::Description;
use crate::ops::Op;
use crate::warning::warn_once;
use crate::{db, fork};

/// Notes that may wait for the thread. More are dropped, since a call must never wait.
const BACKLOG: usize = 4096;

/// A problem, and calls of it that have not been noted before.
type Note = (Op, u64);

/// Those that have a writer. A C program, or one that keeps its engine in a static, never drops them.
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
pub struct Tally {
    wanted: Arc<Wanted>,
    op: Op,
    calls: AtomicU64,
}

impl Wanted {
    pub fn new(path: PathBuf, device: &'static Description) -> Arc<Self> {
        Arc::new(Self { path, device, writer: Mutex::new(None) })
    }

    pub fn tally(self: &Arc<Self>, op: Op) -> Tally {
        Tally { wanted: Arc::clone(self), op, calls: AtomicU64::new(0) }
    }

    #[cold]
    fn note(self: &Arc<Self>, note: Note) {
        let mut writer = self.writer.lock();
        if writer.is_none() {
            let ((sender, notes), path, device) = (mpsc::sync_channel(BACKLOG), self.path.clone(), self.device);
            let thread = thread::Builder::new().name("gemm-tune".to_owned());
            *writer = thread.spawn(move || write(&path, device, &notes)).ok().map(|thread| (sender, thread));
            self.flush_at_exit();
        }
        if let Some((sender, _)) = &*writer {
            let _ = sender.try_send(note);
        }
    }

    fn flush_at_exit(self: &Arc<Self>) {
        extern "C" fn at_exit() {
            if !fork::DRIVERS.are_lost() {
                flush_all();
            }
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
        if fork::DRIVERS.are_lost() {
            return std::mem::forget((sender, thread));
        }
        drop(sender);
        let _ = thread.join();
    }
}

impl Drop for Wanted {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Waits until every engine's notes so far are in the database.
pub fn flush_all() {
    let writing = std::mem::take(&mut *WRITING.lock());
    writing.iter().filter_map(Weak::upgrade).for_each(|wanted| wanted.flush());
}

impl Tally {
    /// Calls are noted whenever their number has doubled, which is exact enough to share out a budget.
    #[inline]
    pub fn count(&self) {
        let calls = self.calls.fetch_add(1, Relaxed) + 1;
        if calls.is_power_of_two() {
            self.wanted.note((self.op.clone(), calls.div_ceil(2)));
        }
    }
}

fn write(path: &Path, device: &Description, notes: &Receiver<Note>) {
    while let Ok(first) = notes.recv() {
        let batch: Vec<Note> = [first].into_iter().chain(notes.try_iter().take(BACKLOG)).collect();
        if let Err(error) = db::note_wanted(path, device, &batch) {
            return warn_once(&error.to_string(), format!("{error}. Untuned shapes will not be noted"));
        }
    }
}
