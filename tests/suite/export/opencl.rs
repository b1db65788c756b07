//! Runs an export through OpenCL's own calls.

use std::collections::HashMap;
use std::ptr;
use std::sync::LazyLock;

use gemm_tune::internals::device_id;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::program::Program;

use super::manifest::{Export, Memory, Routine, Runtime};
use crate::support::device;

/// One for all exports, since a context's first build is slow.
static CONTEXT: LazyLock<Context> = LazyLock::new(|| Context::from_device(&Device::new(device_id(device()))).unwrap());

pub struct OpenCl {
    programs: HashMap<String, Program>,
}

impl OpenCl {
    pub fn build(export: &Export) -> Self {
        let build = |file: &str, options: &str| {
            Program::create_and_build_from_source(&CONTEXT, &export.text(file), options).unwrap()
        };
        let sources = export.manifest.sources.iter();
        Self { programs: sources.map(|source| (source.file.clone(), build(&source.file, &source.options))).collect() }
    }
}

impl Runtime for OpenCl {
    fn run(&self, routine: &Routine, memory: &mut Memory) {
        // SAFETY: the buffers have the manifest's sizes, the kernels get its arguments, and every transfer blocks.
        unsafe {
            let queue = CommandQueue::create(&CONTEXT, CONTEXT.default_device(), 0).unwrap();
            let mut buffers = HashMap::new();
            for buffer in &routine.buffers {
                let mut bytes = buffer.contents(memory);
                let made = Buffer::<u8>::create(&CONTEXT, CL_MEM_COPY_HOST_PTR, bytes.len(), bytes.as_mut_ptr().cast());
                buffers.insert(buffer.name.as_str(), (made.unwrap(), bytes));
            }
            for launch in &routine.launches {
                let kernel = Kernel::create(&self.programs[&launch.file], &launch.entry).unwrap();
                for (at, bytes) in (0..).zip(launch.arg_bytes(memory, |name| buffers[name].0.get() as u64)) {
                    set_kernel_arg(kernel.get(), at, bytes.len(), bytes.as_ptr().cast()).unwrap();
                }
                let (all, size) = ((launch.groups[0] * launch.group_size[0]) as usize, launch.group_size[0] as usize);
                queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &all, &size, &[]).unwrap();
            }
            for (name, (buffer, mut bytes)) in buffers {
                queue.enqueue_read_buffer(&buffer, 1, 0, &mut bytes, &[]).unwrap();
                memory.insert(name.to_owned(), bytes);
            }
        }
    }
}
