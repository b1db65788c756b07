//! The callers' queues that calls have used.
//!
//! OpenCL does not say when an object is released, so each registered queue and its context are retained. Those that
//! nobody else holds are released when a new queue is registered.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;

use super::BorrowedQueue;
use crate::engine::EngineBuilder;
use crate::engine::dispatch::{Dispatcher, Executor};
use crate::engine::memory::Memory;
use crate::error::Result;
use crate::os::{float_mode, fork, settings};
use crate::runtime::{Context, Queue};
use crate::types::Precision;

const MAX_QUEUES: usize = 32;

/// This many recent queues are never shrunk or released, so a program that makes a queue per call keeps its kernels.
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
        // Dropping a context's last queue waits for its notes to be written, which must not block other threads.
        drop((queues, retired));
        Ok(new)
    }

    /// Releases every queue, context, kernel and buffer. Later calls read the database again.
    pub fn forget_all() {
        if !fork::DRIVERS.are_lost() {
            let queues = std::mem::take(&mut *QUEUES.lock());
            drop(queues);
        }
    }

    #[cold]
    unsafe fn new(raw: *mut c_void, others: &[Arc<Self>]) -> Result<Self> {
        // SAFETY: the caller guarantees that the queue is live.
        let (queue, device_context) = unsafe { Queue::borrow(raw) }?;
        let (context, dispatcher) = match others.iter().find(|other| other.device_context == device_context) {
            Some(other) => (Arc::clone(&other.executor.memory.context), Arc::clone(&other.executor.dispatcher)),
            None => {
                // SAFETY: the context and the device are those of `queue`.
                let context = unsafe { Context::borrow(device_context, settings::cache()) }?;
                let dispatcher = Dispatcher::new(EngineBuilder::default().ranked_policy(context.description()).0);
                (Arc::new(context), Arc::new(dispatcher))
            }
        };
        let executor = Executor::new(dispatcher, Memory::new(context, queue));
        Ok(Self { executor, device_context, precision: Precision::from_environment()? })
    }
}

/// Shrinks the older queues, and returns those that are evicted.
#[cold]
fn make_room(queues: &mut Vec<Arc<BorrowedQueue>>) -> Vec<Arc<BorrowedQueue>> {
    let older = RECENT.min(queues.len())..;
    queues[older.clone()].iter().for_each(|known| known.executor.memory.shrink());
    let mut retired: Vec<_> = queues.extract_if(older, |known| known.executor.memory.queue.is_abandoned()).collect();
    retired.extend(queues.drain(queues.len().min(MAX_QUEUES - 1)..));
    retired
}
