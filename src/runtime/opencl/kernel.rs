//! A kernel object, and its arguments.

use std::ops::Range;
use std::ptr;

use opencl3::kernel::{
    CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE, CL_KERNEL_WORK_GROUP_SIZE, get_kernel_work_group_info,
    set_kernel_arg,
};

use super::handle::Handle;
use super::queue::Events;
use super::scratch::ScratchBuffers;
use super::{Buffer, Call, Device, EventOut, Program, Queue, Result, Scalar, failed_to};
use crate::types::{Arg, Launch};

#[derive(Debug)]
pub struct Kernel {
    handle: Handle,
    /// The identity of what each argument was last set to, so that only those that change are set again.
    arguments: Vec<Option<u128>>,
    /// The arguments that hold a caller's buffers, each with its operand. They are set at every launch.
    borrowed: Vec<(usize, usize)>,
}

impl Kernel {
    pub fn new(program: &Program, launch: &Launch) -> Result<Self> {
        let handle = program.kernel(launch.kernel)?;
        Ok(Self { handle, arguments: vec![None; launch.args.len()], borrowed: Vec::new() })
    }

    /// The bytes of local and of private memory that it needs, or 0 where the driver does not say.
    pub fn memory(&self, device: &Device) -> [u64; 2] {
        let ask = |what| get_kernel_work_group_info(self.handle.raw(), device.raw(), what).map_or(0, u64::from);
        [CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE].map(ask)
    }

    /// The most work-items that a group of it can have, if the driver says.
    pub fn group_limit(&self, device: &Device) -> Option<usize> {
        let limit = get_kernel_work_group_info(self.handle.raw(), device.raw(), CL_KERNEL_WORK_GROUP_SIZE).ok()?;
        Some(usize::from(limit)).filter(|&limit| limit > 0 && !device.description().can.understates_group_limit)
    }

    /// Sets the arguments for a call.
    pub fn bind(&mut self, args: &[Arg], call: Call<'_>, scratch: ScratchBuffers<'_>) -> Result<()> {
        self.borrowed.clear();
        for (index, (&arg, last)) in args.iter().zip(&mut self.arguments).enumerate() {
            let value = Value::of(arg, call, scratch);
            let identity = value.identity();
            match (arg, identity) {
                (Arg::Buffer(operand), None) => self.borrowed.push((index, operand)),
                _ if *last != identity => value.set(&self.handle, index)?,
                _ => {}
            }
            *last = identity;
        }
        Ok(())
    }

    /// Enqueues a range of its work-groups, which have `local` work-items each.
    #[inline]
    pub fn launch(
        &self,
        queue: &Queue,
        groups: Range<usize>,
        local: usize,
        call: Call<'_>,
        end: EventOut<'_>,
    ) -> Result<()> {
        for &(index, operand) in &self.borrowed {
            Value::Buffer(Some(call.operands[operand].buffer)).set(&self.handle, index)?;
        }
        let (kernel, global, first) = (self.handle.raw(), groups.len() * local, groups.start * local);
        let offset = if first > 0 { &raw const first } else { ptr::null() };
        queue.enqueue("launch a kernel", end, |cl, Events { count, awaited, own }| {
            cl.clEnqueueNDRangeKernel(queue.raw(), kernel, 1, offset, &global, &local, count, awaited, own)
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
    fn of(arg: Arg, call: Call<'a>, scratch: ScratchBuffers<'a>) -> Self {
        match arg {
            Arg::Int(value) => Self::Int(value),
            Arg::Long(value) => Self::Long(value),
            Arg::Scalar(index) => Self::Scalar(call.scalars[index]),
            Arg::Offset(index) => Self::Long(call.operands[index].layout.offset as i64),
            Arg::Stride(index, axis) => Self::Long(call.operands[index].layout.strides[axis] as i64),
            Arg::BatchStride(index) => Self::Long(call.operands[index].layout.batch_stride as i64),
            Arg::Buffer(index) => Self::Buffer(Some(call.operands[index].buffer)),
            Arg::Scratch => Self::Buffer(scratch.memory),
            Arg::Counters => Self::Buffer(scratch.counters),
        }
    }

    /// A key that is equal for equal values of one type. A caller's buffer has none.
    fn identity(self) -> Option<u128> {
        match self {
            Self::Int(value) => Some(value as u128),
            Self::Long(value) => Some(value as u128),
            Self::Scalar(value) => Some(value.bits()),
            Self::Buffer(buffer) => buffer.map_or(Some(0), |buffer| Some(buffer.id?.get().into())),
        }
    }

    #[inline]
    fn set(self, kernel: &Handle, index: usize) -> Result<()> {
        fn set<T: ?Sized>(kernel: &Handle, index: usize, value: &T) -> Result<()> {
            // SAFETY: the driver copies the value before it returns, and the caller has the kernel to itself.
            unsafe { set_kernel_arg(kernel.raw(), index as u32, size_of_val(value), ptr::from_ref(value).cast()) }
                .map_err(failed_to("set a kernel argument"))
        }
        match self {
            Self::Int(value) => set(kernel, index, &value),
            Self::Long(value) => set(kernel, index, &value),
            Self::Scalar(value) => set(kernel, index, value.bytes()),
            Self::Buffer(buffer) => set(kernel, index, &buffer.map_or(ptr::null_mut(), Buffer::raw)),
        }
    }
}
