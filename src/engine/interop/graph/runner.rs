//! A device that runs graphs, and the plain memory that their caller manages.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Compiled, GgufRows, Graph, Node};
use crate::engine::OptimizedKernelEngine;
use crate::engine::memory::Memory;
use crate::error::{Error, Result};
use crate::os::logging;
use crate::runtime::{Buffer, Device};

/// What the driver, the kernels, their scratch and the temporaries may take: a 16th of the memory, up to 512 MiB.
const RESERVE_SHARE: u64 = 16;
const MAX_RESERVE: u64 = 512 << 20;

/// What a caller can learn of a device without starting it.
pub struct DeviceFacts {
    /// Its memory, in bytes.
    pub memory: u64,
    /// The part of that which [`Runner::allocate`] may hand out.
    pub allocatable: u64,
    /// The largest buffer.
    pub max_buffer: u64,
    /// Whether its memory is the host's.
    pub is_integrated: bool,
    /// Its PCI address, such as `0000:c1:00.0`, if the driver says.
    pub pci_address: Option<String>,
}

impl DeviceFacts {
    /// Asks the driver.
    pub fn of(device: &Device) -> Self {
        let (memory, max_buffer) = (device.description().memory, device.description().max_buffer);
        let (is_integrated, pci_address) = (device.shares_host_memory(), device.pci_address());
        Self {
            memory,
            allocatable: memory - (memory / RESERVE_SHARE).min(MAX_RESERVE),
            max_buffer,
            is_integrated,
            pci_address,
        }
    }
}

/// An engine of its own on one device. Threads can share it, and everything runs in the order of their calls.
pub struct Runner {
    engine: OptimizedKernelEngine,
    /// Held while a graph is enqueued, since graphs share their temporaries.
    enqueuing: Mutex<()>,
}

impl Runner {
    /// Takes an engine that has a device, and that nothing else uses.
    pub fn new(engine: OptimizedKernelEngine) -> Self {
        Self { engine, enqueuing: Mutex::new(()) }
    }

    /// Refuses a node that the device cannot compute. Its regions need not exist.
    pub fn check(device: &Device, node: &Node) -> Result<(), String> {
        let mut graph = Graph { nodes: vec![node.clone()], regions: Vec::new() };
        graph.expand_experts();
        graph.nodes.iter().try_for_each(|node| node.check(device.description()))
    }

    /// Chooses and builds a graph's kernels, and binds them to its memory.
    pub fn compile(&self, mut graph: Graph) -> Result<Compiled> {
        let (executor, nodes) = (self.engine.executor()?, graph.nodes.len());
        graph.expand_experts();
        graph.drop_unread_nodes();
        graph.narrow(executor.memory.context.description());
        graph.fuse();
        graph.merge_gemms();
        let compiled = Compiled::new(&graph, executor)?;
        logging::debug(format_args!("a graph of {nodes} operations runs as {} launches", compiled.launches()));
        Ok(compiled)
    }

    /// Enqueues a graph that this runner has compiled.
    pub fn run(&self, graph: &Compiled) -> Result<()> {
        let _alone = self.enqueuing.lock();
        graph.enqueue(self.memory()?)
    }

    /// Waits until everything so far has finished.
    pub fn finish(&self) -> Result<()> {
        self.engine.finish()
    }

    /// Frees the scratch, and the temporaries that no compiled graph holds.
    pub fn shrink(&self) {
        self.memory().iter().for_each(|memory| memory.shrink());
    }

    /// The bytes in all its buffers.
    pub fn used_memory(&self) -> u64 {
        self.engine.statistics().memory_bytes
    }

    /// A buffer with undefined contents. Drivers promise more memory than they have, and find out at a buffer's first
    /// use. So this counts for itself, and then uses the buffer.
    pub fn allocate(&self, bytes: usize) -> Result<Arc<Buffer>> {
        let Memory { context, queue, .. } = self.memory()?;
        let limit = DeviceFacts::of(context.device()).allocatable.saturating_sub(self.used_memory());
        if bytes as u64 > limit {
            return Err(Error::TooLarge {
                what: "a buffer".to_owned(),
                bytes: bytes as u128,
                holder: "the device has only",
                limit,
            });
        }
        let buffer = context.allocate(bytes.max(2))?;
        queue.copy(&buffer, 0..1, &buffer, buffer.bytes() - 1)?;
        queue.finish().map(|()| Arc::new(buffer))
    }

    /// Copies bytes to a buffer, from byte `start` on. The caller may reuse them at once.
    pub fn write(&self, buffer: &Buffer, start: usize, bytes: &[u8]) -> Result<()> {
        self.memory()?.queue.write(buffer, start, bytes)
    }

    /// Likewise for quantized rows, which are repacked.
    pub fn write_repacked(&self, buffer: &Buffer, start: usize, rows: &GgufRows<'_>) -> Result<()> {
        self.memory()?.write_repacked(buffer, start, rows)
    }

    /// Waits for everything so far, and fills `bytes` from byte `start` on.
    pub fn read(&self, buffer: &Buffer, start: usize, bytes: &mut [u8]) -> Result<()> {
        self.memory()?.queue.read(buffer, start, bytes)
    }

    /// Enqueues a copy of a range of bytes, to byte `at` of `target`.
    pub fn copy(&self, source: &Buffer, bytes: Range<usize>, target: &Buffer, at: usize) -> Result<()> {
        self.memory()?.queue.copy(source, bytes, target, at)
    }

    /// Sets every byte of a buffer. OpenCL 1.1 has no command for that, so the device doubles what the host sends.
    pub fn fill(&self, buffer: &Buffer, value: u8) -> Result<()> {
        let mut filled = buffer.bytes().min(1 << 16);
        self.write(buffer, 0, &vec![value; filled])?;
        while filled < buffer.bytes() {
            self.copy(buffer, 0..filled.min(buffer.bytes() - filled), buffer, filled)?;
            filled *= 2;
        }
        Ok(())
    }

    fn memory(&self) -> Result<&Memory> {
        Ok(&self.engine.executor()?.memory)
    }
}
