//! A graph as launches that are bound to their buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::lowering::LoweredCall;
use super::{ALIGNMENT, Graph, Place, Region};
use crate::engine::dispatch::{Executor, LoadedKernel};
use crate::engine::memory::{Memory, PooledBuffer};
use crate::error::{Error, Result};
use crate::os::logging;
use crate::runtime::{Binding, Buffer, Call, Event, Executable, Queue, Scalar};
use crate::types::Layout;

/// The queue is flushed after so many calls, so that the device starts on them while the host enqueues the next. Each
/// flush costs the device several microseconds.
const FLUSHES: [usize; 3] = [16, 64, 256];

/// The run that is profiled, if the log takes that. The device is warm by then.
const PROFILED_RUN: u64 = 3;

/// A graph that is ready to run. It keeps its buffers alive.
pub struct Compiled {
    calls: Vec<BoundCall>,
    runs: AtomicU64,
}

struct BoundCall {
    kernel: Arc<LoadedKernel>,
    /// Kernel objects of its own, so that their arguments are set only once.
    executable: Executable,
    operands: Vec<(Arc<Buffer>, Layout)>,
    scalars: Vec<Scalar>,
}

impl Compiled {
    /// Temporaries come from the engine's pool, and go back after their last use here. So graphs share them, and two
    /// must never be enqueued at the same time.
    pub(super) fn new(graph: &Graph, Executor { dispatcher, memory, .. }: &Executor) -> Result<Self> {
        let mut last_uses = vec![0; graph.regions.len()];
        for (index, node) in graph.nodes.iter().enumerate() {
            node.tensors().for_each(|tensor| last_uses[tensor.region] = index);
        }
        let (mut held, mut calls) = (Vec::from_iter(graph.regions.iter().map(|_| None)), Vec::new());
        for (index, node) in graph.nodes.iter().enumerate() {
            for tensor in node.tensors() {
                let (region, span) = (&graph.regions[tensor.region], tensor.span());
                if span.end > region.bytes {
                    return Err(Error::Shape(format!("a tensor reaches byte {} of {}", span.end, region.bytes)));
                }
                if held[tensor.region].is_none() {
                    held[tensor.region] = Some(Held::new(region, memory)?);
                }
            }
            for LoweredCall { op, operands, scalars } in node.lower().map_err(Error::Shape)? {
                let kernel = dispatcher.kernel_for(&memory.context, &op)?;
                let operands = operands.into_iter().filter_map(|(region, dtype, layout)| {
                    let Held { buffer, start, .. } = held[region].as_ref()?;
                    Some((Arc::clone(buffer), Layout { offset: layout.offset + start / dtype.size(), ..layout }))
                });
                calls.push(BoundCall {
                    executable: kernel.executable.duplicate()?,
                    kernel,
                    operands: operands.collect(),
                    scalars,
                });
            }
            node.tensors()
                .filter(|tensor| last_uses[tensor.region] == index)
                .for_each(|tensor| held[tensor.region] = None);
        }
        Ok(Self { calls, runs: AtomicU64::new(0) })
    }

    /// The kernels that one run launches.
    pub fn launches(&self) -> usize {
        self.calls.iter().map(|call| call.executable.launches()).sum()
    }

    pub(super) fn enqueue(&self, memory: &Memory) -> Result<()> {
        if self.runs.fetch_add(1, Relaxed) + 1 == PROFILED_RUN && logging::wants_debug() {
            return self.run_and_log_profile(memory);
        }
        for (bound, number) in self.calls.iter().zip(1..) {
            bound.call(|call| bound.kernel.launch_as(&bound.executable, memory, call, None))?;
            if FLUSHES.contains(&number) {
                memory.queue.flush()?;
            }
        }
        Ok(())
    }

    /// Logs each problem's calls, and the time that the driver gives for their launches.
    fn run_and_log_profile(&self, Memory { context, queue, .. }: &Memory) -> Result<()> {
        queue.finish()?;
        let queue = Queue::profiling(context)?;
        let enqueue = |bound: &BoundCall| bound.call(|call| bound.executable.enqueue_each(context, &queue, call));
        let events = self.calls.iter().map(enqueue).collect::<Result<Vec<Vec<Event>>>>()?;
        let mut problems: Vec<(&Arc<LoadedKernel>, usize, f64)> = Vec::new();
        for (BoundCall { kernel, .. }, events) in self.calls.iter().zip(events) {
            let micros = 1e6 * events.iter().map(|it| it.wait().and_then(|()| it.seconds())).sum::<Result<f64>>()?;
            match problems.iter_mut().find(|(own, ..)| Arc::ptr_eq(own, kernel)) {
                Some((_, calls, total)) => (*calls, *total) = (*calls + 1, *total + micros),
                None => problems.push((kernel, 1, micros)),
            }
        }
        for (kernel, calls, total) in problems {
            let (each, problem) = (total / calls as f64, kernel.choice.problem());
            logging::debug(format_args!("profile: {total:8.0} µs in {calls:3} calls of {each:7.1} µs: {problem}"));
        }
        Ok(())
    }
}

impl BoundCall {
    fn call<T>(&self, run: impl FnOnce(Call<'_>) -> T) -> T {
        let operands = Vec::from_iter(self.operands.iter().map(|(buffer, layout)| Binding { buffer, layout: *layout }));
        run(Call { operands: &operands, scalars: &self.scalars })
    }
}

/// A region's buffer, and its first byte there.
struct Held {
    buffer: Arc<Buffer>,
    start: usize,
    /// Keeps a temporary out of the pool.
    _loan: Option<PooledBuffer>,
}

impl Held {
    fn new(region: &Region, memory: &Arc<Memory>) -> Result<Self> {
        let (buffer, start, _loan) = match &region.place {
            Place::Given(buffer, start) => (Arc::clone(buffer), *start, None),
            Place::Constant(values) => {
                (Arc::new(memory.context.filled(bytemuck::cast_slice(values).to_vec())?), 0, None)
            }
            Place::Temporary => {
                // Similar sizes share their buffers.
                let pooled = memory.acquire(region.bytes.next_power_of_two())?;
                (Arc::clone(&pooled.buffer), 0, Some(pooled))
            }
        };
        if !start.is_multiple_of(ALIGNMENT) || start.saturating_add(region.bytes) > buffer.bytes() {
            return Err(Error::Shape(format!("a tensor at byte {start} is not aligned, or lies outside its buffer")));
        }
        Ok(Self { buffer, start, _loan })
    }
}
