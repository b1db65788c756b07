//! Streams, and the CUDA graphs that are captured from them.

use super::{Cuda, Driver};
use crate::cli::library::{Handle, Opaque, check};
use crate::error::Result;

// The driver's constants, without the prefix `CU_`.
const STREAM_NON_BLOCKING: u32 = 1;
const STREAM_CAPTURE_MODE_RELAXED: i32 = 2;

/// A queue of work on the GPU. It does not wait for a buffer's copies, so [`Cuda::wait`] must come between the two.
pub struct Stream<'a> {
    driver: &'a Driver,
    handle: Handle,
}

impl<'a> Stream<'a> {
    pub fn new(Cuda { driver, .. }: &'a Cuda) -> Result<Self> {
        // SAFETY: the first function writes a stream, which the second frees.
        let handle = unsafe {
            let create = |stream| (driver.cuStreamCreate)(stream, STREAM_NON_BLOCKING);
            Handle::new("cuStreamCreate", create, driver.cuStreamDestroy_v2)?
        };
        Ok(Self { driver, handle })
    }

    pub fn raw(&self) -> Opaque {
        self.handle.raw()
    }

    /// Records the work that `enqueue` puts on this stream, and runs none of it.
    pub fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Graph<'_>> {
        let (driver, stream) = (self.driver, self.raw());
        // SAFETY: the stream is live.
        let status = unsafe { (driver.cuStreamBeginCapture_v2)(stream, STREAM_CAPTURE_MODE_RELAXED) };
        check("cuStreamBeginCapture", status)?;
        // The capture must end even after a failure, or the stream could run nothing more.
        let enqueued = enqueue();
        // SAFETY: each object is paired with its own destructor. An executable graph does not need its source.
        let executable = unsafe {
            let end = |graph| (driver.cuStreamEndCapture)(stream, graph);
            let graph = enqueued.and(Handle::new("cuStreamEndCapture", end, driver.cuGraphDestroy))?;
            let instantiate = |executable| (driver.cuGraphInstantiateWithFlags)(executable, graph.raw(), 0);
            Handle::new("cuGraphInstantiate", instantiate, driver.cuGraphExecDestroy)?
        };
        Ok(Graph { stream: self, executable })
    }
}

/// Captured work, which one launch replays.
pub struct Graph<'a> {
    stream: &'a Stream<'a>,
    executable: Handle,
}

impl Graph<'_> {
    /// Starts a replay on the stream that it was captured from.
    ///
    /// # Safety
    /// The memory and the kernels that the captured work uses must still be live.
    pub unsafe fn launch(&self) -> Result<()> {
        // SAFETY: the graph and the stream are live, and the caller guarantees the rest.
        check("cuGraphLaunch", unsafe { (self.stream.driver.cuGraphLaunch)(self.executable.raw(), self.stream.raw()) })
    }
}
