//! A plan with its kernels loaded. This is the only code that launches, for the tuner and the engine alike.

use std::ptr;
use std::sync::Arc;

use opencl3::error_codes::{CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE};
use opencl3::kernel::set_kernel_arg;
use opencl3::types::{cl_event, cl_int};
use parking_lot::Mutex;

use super::handle::Handle;
use super::{Buffer, Context, Event, Program, Queue, Result, failed_to};
use crate::layout::Layout;
use crate::plan::{Arg, Launch, Plan};

/// An operand in device memory.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    /// The memory.
    pub buffer: &'a Buffer,
    /// The matrix in it, which the caller has checked to lie inside.
    pub layout: Layout,
}

/// What a plan's arguments refer to. The operands must pose the problem that was planned.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The inputs, and then the output.
    pub operands: &'a [Binding<'a>],
    /// Factors such as alpha and beta.
    pub scalars: &'a [f32],
}

/// A plan that can be enqueued, from any thread, on any queue of its context.
#[derive(Debug)]
pub struct Executable {
    launches: Vec<Launch>,
    scratch_bytes: usize,
    /// Arguments are state of the kernel object, so the lock is held from the first argument to the last enqueue.
    kernels: Mutex<Vec<Kernel>>,
}

impl Executable {
    /// Loads a plan's kernels from its program.
    pub fn new(program: &Program, plan: &Plan) -> Result<Self> {
        let mut kernels: Vec<Kernel> = Vec::new();
        for Launch { kernel: name, args, .. } in &plan.launches {
            if kernels.iter().all(|kernel| kernel.name != *name) {
                kernels.push(Kernel { name, handle: program.kernel(name)?, arguments: vec![None; args.len()] });
            }
        }
        Ok(Self { launches: plan.launches.clone(), scratch_bytes: plan.scratch_bytes, kernels: Mutex::new(kernels) })
    }

    /// Enqueues the plan on an in-order queue, as cheaply as the driver allows: with no event, if it needs none.
    pub fn submit(&self, context: &Context, queue: &Queue, call: Call<'_>) -> Result<()> {
        if self.scratch_bytes > 0 {
            return self.enqueue(context, queue, call).map(drop);
        }
        let mut kernels = self.kernels.lock();
        for launch in &self.launches {
            bind(&mut kernels, launch, call, None)?.launch(queue, launch, None, None)?;
        }
        Ok(())
    }

    /// Enqueues the plan, and returns an event that ends when all of it has. Launches are ordered by events.
    pub fn enqueue(&self, context: &Context, queue: &Queue, call: Call<'_>) -> Result<Arc<Event>> {
        if self.scratch_bytes == 0 {
            return self.chain(queue, call, None, &mut None);
        }
        let scratch = &mut *context.scratch.lock();
        if scratch.buffer.as_ref().is_none_or(|buffer| buffer.bytes() < self.scratch_bytes) {
            scratch.buffer = Some(context.allocate(self.scratch_bytes)?);
        }
        let done = self.chain(queue, call, scratch.buffer.as_ref(), &mut scratch.fence)?;
        // The next user of the scratch may wait for this from another queue.
        queue.flush()?;
        Ok(done)
    }

    /// Each launch waits for `last`, and then becomes it.
    fn chain(
        &self,
        queue: &Queue,
        call: Call<'_>,
        scratch: Option<&Buffer>,
        last: &mut Option<Arc<Event>>,
    ) -> Result<Arc<Event>> {
        let mut kernels = self.kernels.lock();
        for launch in &self.launches {
            let mut raw = ptr::null_mut();
            bind(&mut kernels, launch, call, scratch)?.launch(queue, launch, last.as_deref(), Some(&mut raw))?;
            // SAFETY: the launch succeeded, so it made an event that nothing else owns.
            *last = Some(Arc::new(unsafe { Event::adopt(raw) }));
        }
        last.clone().ok_or_else(malformed)
    }
}

#[derive(Debug)]
struct Kernel {
    name: &'static str,
    handle: Handle,
    /// What each argument was last set to, so that a repeated call sets none.
    arguments: Vec<Option<u64>>,
}

fn bind<'a>(
    kernels: &'a mut [Kernel],
    launch: &Launch,
    call: Call<'_>,
    scratch: Option<&Buffer>,
) -> Result<&'a Kernel> {
    let kernel = kernels.iter_mut().find(|kernel| kernel.name == launch.kernel).ok_or_else(malformed)?;
    for (index, arg) in launch.args.iter().enumerate() {
        match *arg {
            Arg::Int(value) => kernel.set(index, value, value as u64),
            Arg::Scalar(i) => kernel.set(index, call.scalars[i], call.scalars[i].to_bits().into()),
            Arg::Offset(i) => kernel.set_long(index, call.operands[i].layout.offset as i64),
            Arg::Stride(i, axis) => kernel.set_long(index, call.operands[i].layout.strides[axis] as i64),
            Arg::Buffer(i) => kernel.set_buffer(index, call.operands[i].buffer),
            Arg::Scratch => kernel.set_buffer(index, scratch.ok_or_else(malformed)?),
        }
        .map_err(failed_to("set a kernel argument"))?;
    }
    Ok(kernel)
}

fn malformed() -> crate::error::Error {
    failed_to("run a malformed plan")(opencl3::error_codes::CL_INVALID_KERNEL_ARGS)
}

impl Kernel {
    /// Sets an argument, unless its last value had the same `identity`.
    fn set<T: Copy>(&mut self, index: usize, value: T, identity: u64) -> Result<(), cl_int> {
        if self.arguments[index] != Some(identity) {
            // SAFETY: the driver copies the value before it returns, and `&mut self` excludes other threads.
            unsafe { set_kernel_arg(self.handle.raw(), index as u32, size_of::<T>(), ptr::from_ref(&value).cast()) }?;
            self.arguments[index] = Some(identity);
        }
        Ok(())
    }

    fn set_long(&mut self, index: usize, value: i64) -> Result<(), cl_int> {
        self.set(index, value, value as u64)
    }

    fn set_buffer(&mut self, index: usize, buffer: &Buffer) -> Result<(), cl_int> {
        self.set(index, buffer.handle.raw(), buffer.id)
    }

    /// Goes to the loader itself, because `opencl3` asks for an event on every launch.
    fn launch(
        &self,
        queue: &Queue,
        launch: &Launch,
        after: Option<&Event>,
        event: Option<&mut cl_event>,
    ) -> Result<()> {
        let (global, local) = (launch.groups * launch.group_size, launch.group_size);
        let after = after.map(|event| event.0.raw());
        let (waits, wait_list) = after.as_ref().map_or((0, ptr::null()), |event| (1, ptr::from_ref(event)));
        let event = event.map_or(ptr::null_mut(), ptr::from_mut);
        let (queue, kernel) = (queue.0.raw(), self.handle.raw());
        let status = cl3::load_library().as_ref().ok().and_then(|loader| {
            loader.clEnqueueNDRangeKernel(queue, kernel, 1, ptr::null(), &global, &local, waits, wait_list, event)
        });
        match status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
            CL_SUCCESS => Ok(()),
            code => Err(failed_to("launch a kernel")(code)),
        }
    }
}
