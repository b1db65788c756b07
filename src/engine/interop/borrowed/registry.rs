//! The queues that callers have shown us.
//!
//! OpenCL does not say when an object is released, so each queue and its context are retained while they are known, and
//! those that nobody else holds are let go when a new one comes.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;

use super::BorrowedQueue;
use crate::engine::EngineBuilder;
use crate::engine::dispatch::Dispatcher;
use crate::engine::dispatch::executor::Executor;
use crate::engine::memory::Memory;
use crate::error::Result;
use crate::os::{float_mode, fork, settings};
use crate::runtime::{Context, Queue};
use crate::types::Precision;

const MAX_QUEUES: usize = 32;

/// This many stay whole in any case, so that a program which makes a queue for each call keeps its contexts' kernels.
const RECENT: usize = 3;

/// The most recently used first.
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
        if let Some(position) = queues.iter().position(|known| known.executor.memory.queue.raw() == raw) {
            queues[..=position].rotate_right(1);
            return Ok(Arc::clone(&queues[0]));
        }
        // SAFETY: the condition is the same.
        let new = Arc::new(float_mode::with_default(|| unsafe { Self::new(raw, &queues) })?);
        let retired = make_room(&mut queues);
        queues.insert(0, Arc::clone(&new));
        // The last of a site waits for its notes to be written, and other threads' calls should not.
        drop((queues, retired));
        Ok(new)
    }

    /// Lets go of every queue, context, kernel and buffer. Later calls read the database again.
    pub fn forget_all() {
        if !fork::DRIVERS.are_lost() {
            let queues = std::mem::take(&mut *QUEUES.lock());
            drop(queues);
        }
    }

    #[cold]
    unsafe fn new(raw: *mut c_void, others: &[Arc<Self>]) -> Result<Self> {
        // SAFETY: the caller vouches for the queue.
        let (queue, site) = unsafe { Queue::borrow(raw) }?;
        let (context, dispatcher) = match others.iter().find(|other| other.site == site) {
            Some(other) => (Arc::clone(&other.executor.memory.context), Arc::clone(&other.executor.dispatcher)),
            None => {
                // SAFETY: the site is that of `queue`.
                let context = unsafe { Context::borrow(site, settings::cache()) }?;
                let dispatcher = Dispatcher::new(EngineBuilder::default().ranking(context.description()).0);
                (Arc::new(context), Arc::new(dispatcher))
            }
        };
        Ok(Self {
            executor: Executor::new(dispatcher, Memory::new(context, queue)),
            site,
            precision: Precision::from_environment()?,
        })
    }
}

/// Returns those that have had to go.
#[cold]
fn make_room(queues: &mut Vec<Arc<BorrowedQueue>>) -> Vec<Arc<BorrowedQueue>> {
    let older = RECENT.min(queues.len())..;
    queues[older.clone()].iter().for_each(|known| known.executor.memory.shrink());
    let mut retired: Vec<_> = queues.extract_if(older, |known| known.executor.memory.queue.is_abandoned()).collect();
    retired.extend(queues.drain(queues.len().min(MAX_QUEUES - 1)..));
    retired
}
