//! A kernel object, and its arguments.

use std::ops::Range;
use std::ptr;

use opencl3::kernel::{
    CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_NUM_ARGS, CL_KERNEL_PRIVATE_MEM_SIZE, CL_KERNEL_WORK_GROUP_SIZE,
    get_kernel_info, get_kernel_work_group_info, set_kernel_arg,
};

use super::handle::Handle;
use super::queue::Events;
use super::scratch::ScratchBuffers;
use super::{Buffer, Call, Device, EventOut, Program, Queue, Result, Scalar, failed_to};
use crate::types::plan::Grid;
use crate::types::{Arg, Launch};

#[derive(Debug)]
pub struct Kernel {
    handle: Handle,
    /// The identity of what each argument was last set to, so that only those that change are set again.
    arguments: Vec<Option<u128>>,
    /// The arguments that hold a caller's buffers, each with its operand. They are set at every launch.
    borrowed: Vec<(usize, usize)>,
    /// Its last argument, if [`pack_scalars`](crate::runtime::ptx::pack_scalars) has put all the scalars there.
    packed: Option<Vec<u8>>,
    /// Its launch's, if that has three axes.
    grid: Option<Grid>,
}

impl Kernel {
    pub fn new(program: &Program, launch: &Launch) -> Result<Self> {
        let handle = program.kernel(launch)?;
        let count = || get_kernel_info(handle.raw(), CL_KERNEL_NUM_ARGS).map_err(failed_to("describe a kernel"));
        let packed = (program.may_be_packed && (u32::from(count()?) as usize) < launch.args.len()).then(Vec::new);
        Ok(Self { handle, arguments: vec![None; launch.args.len()], borrowed: Vec::new(), packed, grid: launch.grid })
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
        self.packed.iter_mut().for_each(Vec::clear);
        let mut index = 0;
        for &arg in args {
            let value = Value::of(arg, call, scratch);
            if let Some((packed, bytes)) = self.packed.as_mut().zip(value.scalar_bytes()) {
                packed.resize(packed.len().next_multiple_of(bytes.len()), 0);
                packed.extend_from_slice(bytes);
                continue;
            }
            let identity = value.identity();
            match (arg, identity) {
                (Arg::Buffer(operand), None) => self.borrowed.push((index, operand)),
                _ if self.arguments[index] != identity => value.set(&self.handle, index)?,
                _ => {}
            }
            self.arguments[index] = identity;
            index += 1;
        }
        self.packed.iter().try_for_each(|packed| set(&self.handle, index, &packed[..]))
    }

    /// Enqueues a range of its work-groups, which have `local` work-items each. A grid is always launched whole.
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
        let (axes, global, local, first) = match self.grid {
            None => (1, [groups.len() * local, 1, 1], [local, 1, 1], groups.start * local),
            Some(Grid { groups, group_size }) => (3, [0, 1, 2].map(|at| groups[at] * group_size[at]), group_size, 0),
        };
        let (kernel, offset) = (self.handle.raw(), if first > 0 { &raw const first } else { ptr::null() });
        queue.enqueue("launch a kernel", end, |cl, Events { count, awaited, own }| {
            let (global, local) = (global.as_ptr(), local.as_ptr());
            cl.clEnqueueNDRangeKernel(queue.raw(), kernel, axes, offset, global, local, count, awaited, own)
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
            Arg::Cache => Self::Buffer(scratch.cache),
            Arg::CacheOffset => Self::Long(scratch.cache_offset as i64),
            Arg::CacheVersion => Self::Long(scratch.cache_version as i64),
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

    fn scalar_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Int(value) => Some(bytemuck::bytes_of(value)),
            Self::Long(value) => Some(bytemuck::bytes_of(value)),
            Self::Scalar(value) => Some(value.bytes()),
            Self::Buffer(_) => None,
        }
    }

    #[inline]
    fn set(self, kernel: &Handle, index: usize) -> Result<()> {
        match self {
            Self::Int(value) => set(kernel, index, &value),
            Self::Long(value) => set(kernel, index, &value),
            Self::Scalar(value) => set(kernel, index, value.bytes()),
            Self::Buffer(buffer) => set(kernel, index, &buffer.map_or(ptr::null_mut(), Buffer::raw)),
        }
    }
}

#[inline]
fn set<T: ?Sized>(kernel: &Handle, index: usize, value: &T) -> Result<()> {
    // SAFETY: the driver copies the value before it returns, and the caller has the kernel to itself.
    unsafe { set_kernel_arg(kernel.raw(), index as u32, size_of_val(value), ptr::from_ref(value).cast()) }
        .map_err(failed_to("set a kernel argument"))
}
