//! The queues that callers have shown us.
//!
//! OpenCL does not say when an object is released, so each queue and its context are retained while they are known, and
//! those that nobody else holds are let go when a new one comes.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;

use super::BorrowedQueue;
use crate::backend::{Context, Queue};
use crate::engine::EngineBuilder;
use crate::engine::dispatch::Dispatcher;
use crate::engine::memory::Memory;
use crate::engine::opencl::OpenCl;
use crate::error::Result;
use crate::{fork, settings};

const MAX_QUEUES: usize = 32;

/// So that a program which makes a queue for each call keeps its contexts' kernels.
const MAX_ABANDONED: usize = 3;

/// Newest first.
static QUEUES: Mutex<Vec<Arc<BorrowedQueue>>> = Mutex::new(Vec::new());

impl BorrowedQueue {
    /// The engine on a queue, with the settings of the environment.
    ///
    /// # Safety
    /// `raw` must be a live `cl_command_queue`, or null.
    #[inline]
    pub unsafe fn of(raw: *mut c_void) -> Result<Arc<Self>> {
        fork::claim_drivers()?;
        let mut queues = QUEUES.lock();
        if let Some(known) = queues.iter().find(|known| known.opencl.memory.queue.raw() == raw) {
            return Ok(Arc::clone(known));
        }
        // SAFETY: the condition is the same.
        let new = Arc::new(unsafe { Self::new(raw, &queues) }?);
        let retired = make_room(&mut queues);
        queues.insert(0, Arc::clone(&new));
        // The last of a site waits for its notes to be written, and other threads' calls should not.
        drop((queues, retired));
        Ok(new)
    }

    /// Lets go of every queue, context, kernel and buffer. Later calls read the database again.
    pub fn forget_all() {
        let queues = std::mem::take(&mut *QUEUES.lock());
        drop(queues);
    }

    #[cold]
    unsafe fn new(raw: *mut c_void, others: &[Arc<Self>]) -> Result<Self> {
        // SAFETY: the caller vouches for the queue.
        let (queue, site) = unsafe { Queue::borrow(raw) }?;
        let (context, dispatcher) = match others.iter().find(|other| other.site == site) {
            Some(other) => (Arc::clone(&other.opencl.memory.context), Arc::clone(&other.opencl.dispatcher)),
            None => {
                // SAFETY: the site is that of `queue`.
                let context = unsafe { Context::borrow(site, settings::cache()) }?;
                let dispatcher = Dispatcher::new(EngineBuilder::default().ranking(context.description()));
                (Arc::new(context), Arc::new(dispatcher))
            }
        };
        Ok(Self {
            opencl: OpenCl::new(dispatcher, Memory::new(context, queue)),
            site,
            precision: settings::precision()?,
        })
    }
}

/// Returns those that have had to go.
#[cold]
fn make_room(queues: &mut Vec<Arc<BorrowedQueue>>) -> Vec<Arc<BorrowedQueue>> {
    let mut abandoned = 0..;
    let is_surplus = |known: &mut Arc<BorrowedQueue>| {
        known.opencl.memory.queue.is_abandoned() && abandoned.next() >= Some(MAX_ABANDONED)
    };
    let mut retired: Vec<_> = queues.extract_if(.., is_surplus).collect();
    retired.extend(queues.drain(queues.len().min(MAX_QUEUES - 1)..));
    retired
}
