//! A kernel object, and its arguments.

use std::ptr;

use opencl3::error_codes::{CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE};
use opencl3::kernel::set_kernel_arg;
use opencl3::types::{cl_event, cl_int};

use super::handle::Handle;
use super::{Buffer, Call, Event, Program, Queue, Result, failed_to};
use crate::plan::{Arg, Launch};

#[derive(Debug)]
pub struct Kernel {
    pub name: &'static str,
    handle: Handle,
    /// The identity of what each argument was last set to, so that only those that change are set again.
    arguments: Vec<Option<u64>>,
}

impl Kernel {
    pub fn new(program: &Program, launch: &Launch) -> Result<Self> {
        Ok(Self {
            name: launch.kernel,
            handle: program.kernel(launch.kernel)?,
            arguments: vec![None; launch.args.len()],
        })
    }

    /// Sets the arguments for a call.
    pub fn bind(&mut self, args: &[Arg], call: Call<'_>, scratch: Option<&Buffer>) -> Result<()> {
        for (index, (&arg, last)) in args.iter().zip(&mut self.arguments).enumerate() {
            let value = Value::of(arg, call, scratch);
            let identity = Some(value.identity());
            if *last != identity {
                value.set(&self.handle, index).map_err(failed_to("set a kernel argument"))?;
                *last = identity;
            }
        }
        Ok(())
    }

    /// Goes to the loader itself, because `opencl3` asks for an event on every launch.
    #[inline]
    pub fn launch(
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

/// An argument, in the type that the kernel takes.
#[derive(Clone, Copy)]
enum Value<'a> {
    Int(i32),
    Long(i64),
    Float(f32),
    Buffer(Option<&'a Buffer>),
}

impl<'a> Value<'a> {
    fn of(arg: Arg, call: Call<'a>, scratch: Option<&'a Buffer>) -> Self {
        match arg {
            Arg::Int(value) => Self::Int(value),
            Arg::Scalar(index) => Self::Float(call.scalars[index]),
            Arg::Offset(index) => Self::Long(call.operands[index].layout.offset as i64),
            Arg::Stride(index, axis) => Self::Long(call.operands[index].layout.strides[axis] as i64),
            Arg::Buffer(index) => Self::Buffer(Some(call.operands[index].buffer)),
            Arg::Scratch => Self::Buffer(scratch),
        }
    }

    /// Two values of one type are the same if these are.
    fn identity(self) -> u64 {
        match self {
            Self::Int(value) => value as u64,
            Self::Long(value) => value as u64,
            Self::Float(value) => value.to_bits().into(),
            Self::Buffer(buffer) => buffer.map_or(u64::MAX, |buffer| buffer.id),
        }
    }

    fn set(self, kernel: &Handle, index: usize) -> Result<(), cl_int> {
        fn set<T>(kernel: &Handle, index: usize, value: T) -> Result<(), cl_int> {
            // SAFETY: the driver copies the value before it returns, and `bind` has the kernel to itself.
            unsafe { set_kernel_arg(kernel.raw(), index as u32, size_of::<T>(), ptr::from_ref(&value).cast()) }
        }
        match self {
            Self::Int(value) => set(kernel, index, value),
            Self::Long(value) => set(kernel, index, value),
            Self::Float(value) => set(kernel, index, value),
            Self::Buffer(buffer) => set(kernel, index, buffer.map_or(ptr::null_mut(), Buffer::raw)),
        }
    }
}
