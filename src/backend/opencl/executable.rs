//! A plan with its kernels loaded. This is the only code that launches, for the tuner and the engine alike.

use std::ptr;
use std::sync::Arc;

use opencl3::error_codes::CL_INVALID_VALUE;
use parking_lot::Mutex;

use super::kernel::Kernel;
use super::{Buffer, Context, Event, Program, Queue, Result, failed_to};
use crate::layout::Layout;
use crate::plan::{Launch, Plan};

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
    /// Each with the index of its kernel.
    launches: Vec<(usize, Launch)>,
    scratch_bytes: usize,
    /// Arguments are state of the kernel object, so the lock is held from the first argument to the last enqueue.
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    kernels: Vec<Kernel>,
    /// The call that the arguments are known to be set for.
    bound: Option<Memo>,
}

/// A call, remembered without its buffers.
#[derive(Debug, Default)]
struct Memo {
    operands: Vec<(u64, Layout)>,
    scalars: Vec<u32>,
}

impl Memo {
    #[inline]
    fn is(&self, call: Call<'_>) -> bool {
        let same = |((id, layout), now): (&(u64, Layout), &Binding<'_>)| *id == now.buffer.id && *layout == now.layout;
        self.operands.iter().zip(call.operands).all(same)
            && self.scalars.iter().zip(call.scalars).all(|(bits, now)| *bits == now.to_bits())
    }

    fn set(&mut self, call: Call<'_>) {
        self.operands.splice(.., call.operands.iter().map(|operand| (operand.buffer.id, operand.layout)));
        self.scalars.splice(.., call.scalars.iter().map(|scalar| scalar.to_bits()));
    }
}

impl Executable {
    /// Loads a plan's kernels from its program.
    pub fn new(program: &Program, plan: &Plan) -> Result<Self> {
        let mut kernels: Vec<Kernel> = Vec::new();
        let mut launches = Vec::new();
        for launch in &plan.launches {
            let index = kernels.iter().position(|kernel| kernel.name == launch.kernel).unwrap_or(kernels.len());
            if index == kernels.len() {
                kernels.push(Kernel::new(program, launch)?);
            }
            launches.push((index, launch.clone()));
        }
        Ok(Self { launches, scratch_bytes: plan.scratch_bytes, state: Mutex::new(State { kernels, bound: None }) })
    }

    /// Enqueues the plan on an in-order queue, as cheaply as the driver allows. On a GPU a small call lasts a few
    /// microseconds, so an event, or even a look at each argument, would show.
    #[inline]
    pub fn submit(&self, context: &Context, queue: &Queue, call: Call<'_>) -> Result<()> {
        let ([(_, launch)], 0) = (&self.launches[..], self.scratch_bytes) else {
            return self.enqueue(context, queue, call).map(drop);
        };
        let State { kernels, bound } = &mut *self.state.lock();
        if !bound.as_ref().is_some_and(|bound| bound.is(call)) {
            let mut memo = bound.take().unwrap_or_default();
            kernels[0].bind(&launch.args, call, None)?;
            memo.set(call);
            *bound = Some(memo);
        }
        kernels[0].launch(queue, launch, None, None)
    }

    /// Enqueues the plan, and returns an event that ends when all of it has. Launches are ordered by events.
    pub fn enqueue(&self, context: &Context, queue: &Queue, call: Call<'_>) -> Result<Arc<Event>> {
        if self.scratch_bytes == 0 {
            return self.chain(queue, call, None, &mut None);
        }
        let mut scratch = context.scratch.lock();
        let (buffer, fence) = scratch.reserve(context, self.scratch_bytes)?;
        let done = self.chain(queue, call, Some(buffer), fence)?;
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
        let State { kernels, bound } = &mut *self.state.lock();
        *bound = None;
        for (kernel, launch) in &self.launches {
            let mut raw = ptr::null_mut();
            kernels[*kernel].bind(&launch.args, call, scratch)?;
            kernels[*kernel].launch(queue, launch, last.as_deref(), Some(&mut raw))?;
            // SAFETY: the launch succeeded, so it made an event that nothing else owns.
            *last = Some(Arc::new(unsafe { Event::adopt(raw) }));
        }
        last.clone().ok_or_else(|| failed_to("run a plan with no launch")(CL_INVALID_VALUE))
    }
}
