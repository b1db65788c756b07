//! A plan with its kernels loaded. This is the only code that launches, for the tuner and the engine alike.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use opencl3::error_codes::CL_INVALID_VALUE;
use parking_lot::Mutex;

use super::kernel::Kernel;
use super::scratch::{CacheId, ScratchBuffers, ScratchIds};
use super::{Buffer, Context, Event, EventOut, Parts, Program, Queue, Result, failed_to};
use crate::error::Error;
use crate::types::{Dtype, Element, Launch, Layout, Plain, Plan, Resources};

/// An operand in device memory.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    /// The memory.
    pub buffer: &'a Buffer,
    /// The matrices in it, which the caller has checked to lie inside.
    pub layout: Layout,
}

impl Binding<'_> {
    /// False only if the two share no memory. Their elements have `size` bytes.
    #[inline]
    pub fn may_overlap(&self, other: &Self, size: usize) -> bool {
        let [one, two] = [self.buffer.location, other.buffer.location];
        let moved = |layout: Layout, elements: usize| Layout { offset: layout.offset + elements, ..layout };
        // Buffers over host memory may start a fraction of an element apart, and each element then overlaps two.
        let gap = one.offset.abs_diff(two.offset);
        let (lower, upper) = if one.offset <= two.offset { (self, other) } else { (other, self) };
        let overlaps = |elements: usize| lower.layout.may_overlap(&moved(upper.layout, elements));
        one.allocation == two.allocation
            && gap < lower.buffer.bytes
            && (overlaps(gap / size) || overlaps(gap.div_ceil(size)))
    }
}

/// A scalar argument such as alpha, in the accumulator's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(16))]
pub struct Scalar {
    bytes: [u8; 16],
    len: u8,
}

impl Scalar {
    /// Converts a value to its accumulator's type.
    #[inline]
    pub fn new<T: Element>(value: T) -> Self {
        Self::plain(value.to_accumulator())
    }

    /// A value that has the accumulator's type already.
    #[inline]
    pub fn plain<T: Plain>(value: T) -> Self {
        let (mut bytes, len) = ([0; 16], size_of::<T>());
        bytes[..len].copy_from_slice(bytemuck::bytes_of(&value));
        Self { bytes, len: len as u8 }
    }

    /// A number in the accumulator's type of `dtype`, which is not complex.
    pub fn real(value: f64, dtype: Dtype) -> Self {
        match dtype.accumulator() {
            Dtype::F64 => Self::plain(value),
            Dtype::I32 => Self::plain(value as i32),
            _ => Self::plain(value as f32),
        }
    }

    /// A 64-bit integer, for a plan that takes its strides as scalars.
    pub fn long(value: i64) -> Self {
        Self { bytes: bytemuck::cast([value, 0]), len: 8 }
    }

    /// The value as it lies in memory.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    pub(super) fn bits(self) -> u128 {
        u128::from_ne_bytes(self.bytes)
    }
}

/// What a plan's arguments refer to. The operands must match the problem that was planned.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The inputs, and then the output.
    pub operands: &'a [Binding<'a>],
    /// Scalars such as alpha and beta.
    pub scalars: &'a [Scalar],
}

/// A plan that can be enqueued, from any thread, on any queue of its context.
#[derive(Debug)]
pub struct Executable {
    #[cfg_attr(not(feature = "bindings"), allow(dead_code, reason = "only `duplicate` reads it"))]
    program: Program,
    launches: Vec<Launch>,
    scratch_bytes: usize,
    counters: usize,
    /// Duplicates share it.
    cache: Option<CacheId>,
    /// How each launch is cut, if a call may last long enough for a watchdog. Duplicates share what has been timed.
    parts: Option<Arc<Mutex<Vec<Parts>>>>,
    /// Arguments are state of the kernel object, so the lock is held from the first argument to the last enqueue.
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// One for each launch.
    kernels: Vec<Kernel>,
    /// The call that the arguments are known to be set for.
    bound: Option<BoundCall>,
}

/// A call, with ids in place of its buffers. A caller's buffers have no id, so `Kernel::launch` sets them every time.
#[derive(Debug, Default)]
struct BoundCall {
    operands: Vec<(Option<NonZeroU64>, Layout)>,
    scalars: Vec<Scalar>,
    scratch: ScratchIds,
}

impl BoundCall {
    #[inline]
    fn is(&self, call: Call<'_>, scratch: ScratchBuffers<'_>) -> bool {
        let same = |((id, layout), now): (&(_, Layout), &Binding<'_>)| *id == now.buffer.id && *layout == now.layout;
        self.operands.iter().zip(call.operands).all(same)
            && self.scalars == call.scalars
            && self.scratch == scratch.ids()
    }

    fn set(&mut self, call: Call<'_>, scratch: ScratchBuffers<'_>) {
        self.operands.splice(.., call.operands.iter().map(|operand| (operand.buffer.id, operand.layout)));
        call.scalars.clone_into(&mut self.scalars);
        self.scratch = scratch.ids();
    }
}

impl Executable {
    /// Loads a plan's kernels from its program.
    pub fn new(program: &Program, plan: &Plan) -> Result<Self> {
        let loaded = Self::load(program.clone(), plan.launches.clone(), plan.scratch_bytes, plan.counters)?;
        Ok(Self { cache: plan.has_cache().then(CacheId::new), ..loaded })
    }

    /// The same plan with kernel objects of its own, which keep their own arguments.
    #[cfg(feature = "bindings")]
    pub fn duplicate(&self) -> Result<Self> {
        let duplicate = Self::load(self.program.clone(), self.launches.clone(), self.scratch_bytes, self.counters)?;
        Ok(Self { cache: self.cache, parts: self.parts.clone(), ..duplicate })
    }

    fn load(program: Program, launches: Vec<Launch>, scratch_bytes: usize, counters: usize) -> Result<Self> {
        let kernels = launches.iter().map(|launch| Kernel::new(&program, launch)).collect::<Result<_>>()?;
        let state = Mutex::new(State { kernels, bound: None });
        Ok(Self { program, launches, scratch_bytes, counters, cache: None, parts: None, state })
    }

    /// Cuts its launches into these parts, if there are any.
    #[must_use]
    pub fn cut_into(self, parts: Option<Vec<Parts>>) -> Self {
        Self { parts: parts.map(|parts| Arc::new(Mutex::new(parts))), ..self }
    }

    /// Refuses a plan with a kernel whose own limit on work-groups is below the size that it is launched with.
    pub fn check_group_limits(&self, context: &Context) -> Result<()> {
        let state = self.state.lock();
        let refusal =
            state.kernels.iter().zip(&self.launches).find_map(|(kernel, &Launch { group_size: size, .. })| {
                kernel
                    .group_limit(context.device())
                    .filter(|&limit| limit < size)
                    .map(|limit| Error::GroupLimit { size, limit })
            });
        refusal.map_or(Ok(()), Err)
    }

    /// The kernels that one call launches.
    #[cfg(feature = "bindings")]
    pub fn launches(&self) -> usize {
        self.launches.len()
    }

    /// The launches, local memory, private memory and scratch that the plan uses.
    pub fn resources(&self, context: &Context) -> Resources {
        let memory = self.state.lock().kernels.iter().map(|kernel| kernel.memory(context.device())).collect::<Vec<_>>();
        let [local_bytes, private_bytes] = [0, 1].map(|kind| memory.iter().map(|bytes| bytes[kind]).max().unwrap_or(0));
        let (groups, group_size) = self.launches.last().map_or((0, 0), |launch| (launch.groups, launch.group_size));
        let (launches, scratch_bytes) = (self.launches.len(), self.scratch_bytes);
        Resources { launches, groups, group_size, local_bytes, private_bytes, scratch_bytes }
    }

    /// Enqueues the plan as cheaply as the driver allows. On a GPU a small call lasts a few microseconds, so an event,
    /// or even a look at each argument, would show.
    #[inline]
    pub fn submit(&self, context: &Context, queue: &Queue, call: Call<'_>) -> Result<()> {
        self.launch(context, queue, call, None)
    }

    /// Enqueues the plan, and returns an event that ends when all of it has.
    pub fn enqueue(&self, context: &Context, queue: &Queue, call: Call<'_>) -> Result<Event> {
        let mut end = None;
        self.launch(context, queue, call, Some(&mut end))?;
        end.ok_or_else(|| failed_to("run a plan with no launch")(CL_INVALID_VALUE))
    }

    /// Enqueues the plan, and returns the event of each launch.
    #[cfg(feature = "bindings")]
    pub fn enqueue_each(&self, context: &Context, queue: &Queue, call: Call<'_>) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.for_each_launch(context, queue, call, |kernel, index| {
            self.for_each_part(queue, index, |groups, size| {
                let mut end = None;
                kernel.launch(queue, groups, size, call, Some(&mut end)).map(|()| events.extend(end))
            })
        })?;
        Ok(events)
    }

    /// Enqueues the plan, and stores the event of its last launch in `end` if that is given.
    #[inline]
    pub(crate) fn launch(&self, context: &Context, queue: &Queue, call: Call<'_>, mut end: EventOut<'_>) -> Result<()> {
        self.for_each_launch(context, queue, call, |kernel, index| {
            self.for_each_part(queue, index, |groups, size| {
                let is_last = index + 1 == self.launches.len() && groups.end == self.launches[index].groups;
                kernel.launch(queue, groups, size, call, end.take_if(|_| is_last))
            })
        })
    }

    /// Gives `enqueue` the work-groups of each part of one launch, and their size. Most launches are one part.
    #[inline]
    fn for_each_part(
        &self,
        queue: &Queue,
        index: usize,
        mut enqueue: impl FnMut(Range<usize>, usize) -> Result<()>,
    ) -> Result<()> {
        let Launch { groups, group_size, .. } = self.launches[index];
        match &self.parts {
            Some(parts) => parts.lock()[index].run(queue, |part| enqueue(part, group_size)),
            None => enqueue(0..groups, group_size),
        }
    }

    /// Sets the arguments, and gives `enqueue` each kernel with the index of its launch.
    #[inline]
    fn for_each_launch(
        &self,
        context: &Context,
        queue: &Queue,
        call: Call<'_>,
        mut enqueue: impl FnMut(&Kernel, usize) -> Result<()>,
    ) -> Result<()> {
        queue.throttle()?;
        let mut owner = (self.scratch_bytes > 0 || self.cache.is_some()).then(|| queue.scratch.lock());
        let scratch = match &mut owner {
            Some(scratch) => {
                scratch.reserve(context, [self.scratch_bytes, self.counters], self.cache, call.operands)?
            }
            None => ScratchBuffers::default(),
        };
        let State { kernels, bound } = &mut *self.state.lock();
        if !bound.as_ref().is_some_and(|bound| bound.is(call, scratch)) {
            let mut bound_call = bound.take().unwrap_or_default();
            for (kernel, launch) in kernels.iter_mut().zip(&self.launches) {
                kernel.bind(&launch.args, call, scratch)?;
            }
            bound_call.set(call, scratch);
            *bound = Some(bound_call);
        }
        kernels.iter().enumerate().try_for_each(|(index, kernel)| enqueue(kernel, index))
    }
}
