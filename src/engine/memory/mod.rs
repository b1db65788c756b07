//! An engine's context and queue, its pool of buffers, and the tensors in them.

mod operand;
mod quantized;
mod resident;
mod tensor;

use std::collections::VecDeque;
use std::sync::Arc;

use ndarray::{ArrayView3, ArrayViewMut3};
pub use operand::*;
use parking_lot::Mutex;
pub use quantized::{QuantizedTensor, QuantizedWeights};
pub use resident::{OwnedBinding, Resident};
pub use tensor::{DeviceTensor, OnDevice, Rank};

use crate::error::Result;
use crate::os::fork;
use crate::runtime::{Buffer, Context, Queue, Staging};
use crate::types::{Layout, Plain, view};

/// The pool holds at most 32 idle buffers, which take at most an eighth of the device's memory and at most 1 GiB.
const MAX_IDLE: usize = 32;
const MAX_IDLE_SHARE: u64 = 8;
const MAX_IDLE_BYTES: u64 = 1 << 30;

/// What an engine shares with its tensors.
#[derive(Debug)]
pub struct Memory {
    /// First, so that it is drained before anything else is released.
    pub queue: Queue,
    /// The pool, oldest first. The queue runs in order, so a buffer can be reused while its last command is pending.
    idle: Mutex<VecDeque<Arc<Buffer>>>,
    staging: Staging,
    pub context: Arc<Context>,
}

/// A buffer that returns to the pool when dropped, unless it is too large to keep or is a caller's.
#[derive(Debug)]
pub struct PooledBuffer {
    pub buffer: Arc<Buffer>,
    pub memory: Arc<Memory>,
}

impl Memory {
    pub fn new(context: Arc<Context>, queue: Queue) -> Arc<Self> {
        Arc::new(Self { queue, idle: Mutex::default(), staging: Staging::default(), context })
    }

    /// Copies `array`, in the order of its axes, to the start of `buffer`. The caller may reuse it at once.
    pub fn write<T: Plain>(&self, buffer: &Buffer, array: ArrayView3<'_, T>) -> Result<()> {
        self.staging.write(&self.context, &self.queue, buffer, array)
    }

    /// Waits for all earlier commands, and fills `array` with the elements from `start` on.
    pub fn read<T: Plain>(&self, buffer: &Buffer, start: usize, array: ArrayViewMut3<'_, T>) -> Result<()> {
        self.staging.read(&self.context, &self.queue, buffer, start, array)
    }

    /// Frees the pool and the queue's scratch.
    #[cfg(feature = "bindings")]
    pub fn shrink(&self) {
        self.idle.lock().clear();
        self.queue.shrink();
    }

    /// The number of elements in a layout, or an error if they exceed the device's largest buffer.
    pub fn check_fits<T>(&self, name: &str, layout: &Layout) -> Result<usize> {
        self.check_shape::<T>(name, &layout.axes().map(|(length, _)| length)[usize::from(layout.entries == 1)..])
    }

    /// The number of elements in a shape, or an error if they exceed the device's largest buffer.
    pub fn check_shape<T>(&self, name: &str, shape: &[usize]) -> Result<usize> {
        let what = || format!("{name}, which is {},", shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x"));
        let elements = view::elements(shape);
        self.context.description().check_buffer(elements.saturating_mul(size_of::<T>() as u128), what)?;
        Ok(elements as usize)
    }

    /// A buffer of at least `bytes`, and at most twice that, with undefined contents.
    pub fn acquire(self: &Arc<Self>, bytes: usize) -> Result<PooledBuffer> {
        fork::claim_drivers()?;
        let mut idle = self.idle.lock();
        let fitting = idle.iter().enumerate().filter(|(_, buffer)| (bytes..=2 * bytes).contains(&buffer.bytes()));
        let smallest = fitting.min_by_key(|(_, buffer)| buffer.bytes()).map(|(index, _)| index);
        let buffer = match smallest.and_then(|index| idle.remove(index)) {
            Some(buffer) => buffer,
            None => Arc::new(self.context.allocate(bytes).or_else(|_| {
                idle.clear();
                self.context.allocate(bytes)
            })?),
        };
        Ok(PooledBuffer { buffer, memory: Arc::clone(self) })
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        let limit = (self.memory.context.description().memory / MAX_IDLE_SHARE).min(MAX_IDLE_BYTES);
        if self.buffer.bytes() as u64 > limit || self.buffer.is_borrowed() || fork::DRIVERS.are_lost() {
            return;
        }
        let mut idle = self.memory.idle.lock();
        idle.push_back(Arc::clone(&self.buffer));
        while idle.len() > MAX_IDLE || idle.iter().map(|buffer| buffer.bytes() as u64).sum::<u64>() > limit {
            idle.pop_front();
        }
    }
}
