//! Notes the problems that calls meet untuned, for `gemm-tune sweep --wanted`. A thread of its own does the writing.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use crate::db;
use crate::device::Description;
use crate::ops::Op;
use crate::warning::warn_once;

/// Notes that may wait for the thread. More are dropped, since a call must never wait.
const BACKLOG: usize = 4096;

/// A problem, and calls of it that have not been noted before.
type Note = (Op, u64);

/// Dropping it waits for the last notes to be written.
#[derive(Debug)]
pub struct Wanted {
    path: PathBuf,
    device: &'static Description,
    /// Started by the first note.
    writer: OnceLock<Option<(SyncSender<Note>, JoinHandle<()>)>>,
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
        Arc::new(Self { path, device, writer: OnceLock::new() })
    }

    pub fn tally(self: &Arc<Self>, op: Op) -> Tally {
        Tally { wanted: Arc::clone(self), op, calls: AtomicU64::new(0) }
    }

    #[cold]
    fn note(&self, note: Note) {
        let start = || {
            let ((sender, notes), path, device) = (mpsc::sync_channel(BACKLOG), self.path.clone(), self.device);
            let thread = thread::Builder::new().name("gemm-tune".to_owned());
            Some((sender, thread.spawn(move || write(&path, device, &notes)).ok()?))
        };
        if let Some((sender, _)) = self.writer.get_or_init(start) {
            let _ = sender.try_send(note);
        }
    }
}

impl Drop for Wanted {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.writer.take().flatten() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl Tally {
    /// Calls are noted whenever their number has doubled, which is exact enough to share out a budget.
    #[inline]
    pub fn count(&self) {
        let calls = self.calls.fetch_add(1, Relaxed) + 1;
        if calls.is_power_of_two() {
            self.wanted.note((self.op, calls.div_ceil(2)));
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
