//! Runs a kernel from its source and its plan alone, and compares all that it writes with the host reference.

use super::kernel::{Buffer, Kernel, Role};
use super::reference::TestCase;
use crate::cli::cuda::Cuda;
use crate::cli::cuda::nvrtc::Nvrtc;
use crate::error::{Error, Result};
use crate::export::Target;
use crate::ops::program::OPTIONS;
use crate::runtime::{Binding, Call, Context, Device, Executable, Program, Queue};
use crate::types::{Arg, Launch, Layout, Plan, Source};

/// Each buffer is followed by this many NaNs. They expose a read that is out of bounds, and must not be overwritten.
const GUARD: usize = 256;

/// A buffer's bits.
type Words = Vec<u32>;

pub enum Runner {
    OpenCl(Box<Context>, Box<Queue>),
    Cuda(Box<Cuda>, Nvrtc),
}

impl Runner {
    pub fn new(target: Target, device: &'static Device) -> Result<Self> {
        if target == Target::Cuda {
            return Ok(Self::Cuda(Box::new(Cuda::open(device, "a check of CUDA")?), Nvrtc::open()?));
        }
        let context = Box::new(Context::new(device, None)?);
        Queue::new(&context).map(|queue| Self::OpenCl(context, Box::new(queue)))
    }

    pub fn check(&self, kernel: &Kernel, case: &TestCase) -> Result<()> {
        let before: Vec<Words> = kernel.buffers.iter().map(|buffer| initial_contents(buffer, case)).collect();
        let mut after = before.clone();
        match self {
            Self::OpenCl(context, queue) => run_opencl(context, queue, kernel, &mut after),
            Self::Cuda(cuda, nvrtc) => run_cuda(cuda, nvrtc, kernel, &mut after),
        }?;
        for (Buffer { name, .. }, (before, after)) in kernel.buffers.iter().zip(before.iter().zip(&after)) {
            let expected = case.expected.get(name).map_or(&[][..], Vec::as_slice);
            for (at, (&bits, (answer, bound))) in after.iter().zip(expected).enumerate() {
                let value = f64::from(f32::from_bits(bits));
                if value.is_nan() || (value - answer).abs() > *bound {
                    let detail = format!("{name}[{at}] is {value}, and should be within {bound:.1e} of {answer}");
                    return Err(Error::WrongResult { detail });
                }
            }
            if before[expected.len()..] != after[expected.len()..] {
                return Err(Error::WrongResult { detail: format!("it wrote where it should not, in or after {name}") });
            }
        }
        Ok(())
    }
}

fn initial_contents(Buffer { name, role, shape, below, .. }: &Buffer, case: &TestCase) -> Words {
    let (len, nan) = (shape.iter().product(), f32::NAN.to_bits());
    let bits = |&value: &f64| if below.is_some() { value as u32 } else { (value as f32).to_bits() };
    let mut words = match role {
        Role::Input => case.inputs[name].iter().map(bits).collect(),
        Role::Output => vec![nan; len],
        Role::Zeroed => vec![0; len],
    };
    words.resize(len + GUARD, nan);
    words
}

fn run_opencl(context: &Context, queue: &Queue, kernel: &Kernel, memory: &mut [Words]) -> Result<()> {
    let buffers = memory.iter().map(|words| context.allocate(4 * words.len())).collect::<Result<Vec<_>>>()?;
    buffers.iter().zip(&*memory).try_for_each(|(buffer, words)| queue.write(buffer, 0, words))?;
    let args = (0..buffers.len()).map(Arg::Buffer).collect();
    let launch = Launch::new(kernel.entry, kernel.groups, kernel.group_size, args);
    let plan = Plan { source: Source::default(), launches: vec![launch], scratch_bytes: 0, counters: 0 };
    let executable = Executable::new(&Program::from_text(context, &kernel.source, OPTIONS, false)?, &plan)?;
    let operands: Vec<_> = buffers.iter().map(|buffer| Binding { buffer, layout: Layout::lines(&[0]) }).collect();
    executable.enqueue(context, queue, Call { operands: &operands, scalars: &[] })?.wait()?;
    buffers.iter().zip(memory).try_for_each(|(buffer, words)| queue.read(buffer, 0, words))
}

fn run_cuda(cuda: &Cuda, nvrtc: &Nvrtc, kernel: &Kernel, memory: &mut [Words]) -> Result<()> {
    let buffers = memory.iter().map(|words| cuda.allocate(4 * words.len())).collect::<Result<Vec<_>>>()?;
    buffers.iter().zip(&*memory).try_for_each(|(buffer, words)| buffer.write(bytemuck::cast_slice(words)))?;
    let args: Vec<Vec<u8>> = buffers.iter().map(|buffer| buffer.at(0).to_ne_bytes().to_vec()).collect();
    let cubin = nvrtc.compile(&kernel.source, &cuda.architecture()?)?.cubin;
    // SAFETY: the image is NVRTC's whole output, and the kernel's parameters are the addresses of these buffers.
    unsafe {
        let loaded = cuda.load(&cubin, kernel.entry, 0)?;
        loaded.launch(kernel.groups as u32, kernel.group_size as u32, &args).and_then(|()| cuda.wait())?;
    }
    buffers.iter().zip(memory).try_for_each(|(buffer, words)| buffer.read(bytemuck::cast_slice_mut(words)))
}
