//! A kernel object, and its arguments.

use std::ptr;

use opencl3::kernel::{
    CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE, get_kernel_work_group_info, set_kernel_arg,
};
use opencl3::types::cl_int;

use super::handle::Handle;
use super::queue::Events;
use super::scratch::Lent;
use super::{Buffer, Call, Device, End, Program, Queue, Result, Scalar, failed_to};
use crate::plan::{Arg, Launch};

#[derive(Debug)]
pub struct Kernel {
    handle: Handle,
    /// The identity of what each argument was last set to, so that only those that change are set again.
    arguments: Vec<Option<u128>>,
}

impl Kernel {
    pub fn new(program: &Program, launch: &Launch) -> Result<Self> {
        Ok(Self { handle: program.kernel(launch.kernel)?, arguments: vec![None; launch.args.len()] })
    }

    /// The bytes of local and of private memory that it needs, or 0 where the driver does not say.
    pub fn memory(&self, device: &Device) -> [u64; 2] {
        let ask = |what| get_kernel_work_group_info(self.handle.raw(), device.raw(), what).map_or(0, u64::from);
        [CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE].map(ask)
    }

    /// Sets the arguments for a call.
    pub fn bind(&mut self, args: &[Arg], call: Call<'_>, scratch: Lent<'_>) -> Result<()> {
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

    #[inline]
    pub fn launch(&self, queue: &Queue, launch: &Launch, end: End<'_>) -> Result<()> {
        let (kernel, global, local) = (self.handle.raw(), launch.groups * launch.group_size, launch.group_size);
        queue.enqueue("launch a kernel", end, |cl, Events { count, awaited, own }| {
            cl.clEnqueueNDRangeKernel(queue.raw(), kernel, 1, ptr::null(), &global, &local, count, awaited, own)
        })
    }
}

/// An argument, in the type that the kernel takes.
#[derive(Clone, Copy)]
enum Value<'a> {
    Int(i32),
    Long(i64),
    Scalar(Scalar),
    Buffer(Option<&'a Buffer>),
}

impl<'a> Value<'a> {
    fn of(arg: Arg, call: Call<'a>, scratch: Lent<'a>) -> Self {
        match arg {
            Arg::Int(value) => Self::Int(value),
            Arg::Long(value) => Self::Long(value),
            Arg::Scalar(index) => Self::Scalar(call.scalars[index]),
            Arg::Offset(index) => Self::Long(call.operands[index].layout.offset as i64),
            Arg::Stride(index, axis) => Self::Long(call.operands[index].layout.strides[axis] as i64),
            Arg::ItemStride(index) => Self::Long(call.operands[index].layout.item_stride as i64),
            Arg::Buffer(index) => Self::Buffer(Some(call.operands[index].buffer)),
            Arg::Scratch => Self::Buffer(scratch.memory),
            Arg::Counters => Self::Buffer(scratch.counters),
        }
    }

    /// Two values of one type are the same if these are.
    fn identity(self) -> u128 {
        match self {
            Self::Int(value) => value as u128,
            Self::Long(value) => value as u128,
            Self::Scalar(value) => value.bits(),
            Self::Buffer(buffer) => buffer.map_or(u128::MAX, |buffer| buffer.id.into()),
        }
    }

    fn set(self, kernel: &Handle, index: usize) -> Result<(), cl_int> {
        fn set<T: ?Sized>(kernel: &Handle, index: usize, value: &T) -> Result<(), cl_int> {
            // SAFETY: the driver copies the value before it returns, and `bind` has the kernel to itself.
            unsafe { set_kernel_arg(kernel.raw(), index as u32, size_of_val(value), ptr::from_ref(value).cast()) }
        }
        match self {
            Self::Int(value) => set(kernel, index, &value),
            Self::Long(value) => set(kernel, index, &value),
            Self::Scalar(value) => set(kernel, index, value.bytes()),
            Self::Buffer(buffer) => set(kernel, index, &buffer.map_or(ptr::null_mut(), Buffer::raw)),
        }
    }
}
