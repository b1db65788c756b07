//! NVIDIA's libraries at their best. Each offers several kernels for a problem, and has two columns of results: its
//! fastest kernel when called from the host, and its fastest when replayed in a CUDA graph.

mod cublas;
mod cudnn;
mod screening;

use std::rc::Rc;

pub use cublas::{CuBlas, CuBlasEmulated};
pub use cudnn::CuDnn;

use super::{BufferLayout, Variant};
use crate::cli::cuda::{Address, Buffer, Cuda, Graph, Stream};
use crate::error::Result;
use crate::runtime::Device;

/// Starts one of a library's kernels on a set of operands. It owns the kernel's descriptors and workspace.
type Call<'a> = Rc<dyn Fn(usize) -> Result<()> + 'a>;

/// A GPU, and the stream on which a library runs.
struct Gpu {
    cuda: &'static Cuda,
    stream: Stream<'static>,
}

impl Gpu {
    fn open(device: &Device, library: &str) -> Result<Self> {
        let cuda = Box::leak(Box::new(Cuda::open(device, library)?));
        Ok(Self { cuda, stream: Stream::new(cuda)? })
    }

    /// A problem's buffers. They start as zeros, on which the kernels are screened.
    fn allocate(&self, layout: &BufferLayout) -> Result<Rc<Operands>> {
        let allocate = |operand| self.cuda.zeros(layout.len(operand) * layout.operands[operand].dtype.size());
        let buffers = (0..layout.operands.len()).map(allocate).collect::<Result<_>>()?;
        self.cuda.wait()?;
        Ok(Rc::new(Operands { layout: layout.clone(), buffers }))
    }

    /// The variants that deserve a full timing. Those that replay a graph compete in `graph_column`.
    fn finalists<'a>(
        &'a self,
        graph_column: &'static str,
        operands: &Rc<Operands>,
        calls: impl Iterator<Item = Result<Call<'a>>>,
    ) -> Result<Vec<Box<dyn Variant + 'a>>> {
        let sets = operands.layout.sets;
        let called = |call| CudaVariant { replay: None, call, operands: operands.clone(), cuda: self.cuda };
        let capture = |CudaVariant { call, .. }: &CudaVariant<'a>, calls: usize| {
            let graph = self.stream.capture(|| (0..calls).try_for_each(|index| call(index % sets)))?;
            Ok(CudaVariant { replay: Some(Replay { graph, calls, column: graph_column }), ..called(call.clone()) })
        };
        let finalists = screening::screen(calls.map(|call| call.map(called)), capture, sets)?;
        Ok(finalists.into_iter().map(|variant| Box::new(variant) as Box<dyn Variant>).collect())
    }
}

/// The buffers of a problem's operands, which all of a library's kernels share.
struct Operands {
    layout: BufferLayout,
    buffers: Vec<Buffer<'static>>,
}

impl Operands {
    /// Where one set's first two inputs and its output start.
    fn addresses(&self, set: usize) -> [Address; 3] {
        [0, 1, self.buffers.len() - 1]
            .map(|i| self.buffers[i].at(self.layout.offset(i, set) * self.layout.operands[i].dtype.size()))
    }

    /// For each of those three, the largest power of two up to `most` that divides its address in every set.
    fn alignments(&self, most: u64) -> [u64; 3] {
        [0, 1, 2].map(|i| (0..self.layout.sets).map(|set| self.addresses(set)[i]).fold(most, num_integer::gcd))
    }
}

/// One kernel, called from the host or replayed.
struct CudaVariant<'a> {
    replay: Option<Replay<'a>>,
    call: Call<'a>,
    operands: Rc<Operands>,
    cuda: &'a Cuda,
}

/// A graph of back-to-back calls, which rotate through the sets from the first.
struct Replay<'a> {
    graph: Graph<'a>,
    calls: usize,
    column: &'static str,
}

impl Variant for CudaVariant<'_> {
    fn column(&self) -> Option<&'static str> {
        self.replay.as_ref().map(|replay| replay.column)
    }

    fn repeats(&self) -> usize {
        self.replay.as_ref().map_or(1, |replay| replay.calls)
    }

    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        self.operands.buffers[operand].write(bytes)?;
        self.cuda.wait()
    }

    fn call(&mut self, set: usize) -> Result<()> {
        match &self.replay {
            // SAFETY: this value keeps the captured call and its operands alive.
            Some(replay) => unsafe { replay.graph.launch() },
            None => (self.call)(set),
        }
    }

    fn wait(&mut self) -> Result<()> {
        self.cuda.wait()
    }

    fn read(&mut self, output: &mut [u8]) -> Result<()> {
        self.operands.buffers[self.operands.buffers.len() - 1].read(output)
    }
}
