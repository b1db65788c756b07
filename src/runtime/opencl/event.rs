//! OpenCL events.

use opencl3::event::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START,
    create_user_event, get_event_info, get_event_profiling_info, release_event, retain_event, set_user_event_status,
    wait_for_events,
};
use opencl3::types::cl_event;

use super::handle::Handle;
use super::{Context, Result, failed_to};

/// Where to put the event of a call's last command, if one is wanted. An event costs as much as a small launch.
pub type EventOut<'a> = Option<&'a mut Option<Event>>;

/// Signals the end of a command.
#[derive(Debug)]
pub struct Event(pub(super) Handle);

impl Event {
    /// # Safety
    /// The caller must own one reference to `raw`.
    pub(super) unsafe fn adopt(raw: cl_event) -> Self {
        // SAFETY: the caller gives up its reference.
        Self(unsafe { Handle::adopt(raw, release_event) })
    }

    /// An event that is already complete, and belongs to no command.
    pub(super) fn ended(context: &Context) -> Result<Self> {
        let failed = failed_to("make an event");
        // SAFETY: the event was just created, and nothing else owns it.
        let event = unsafe { Self::adopt(create_user_event(context.handle.raw()).map_err(&failed)?) };
        set_user_event_status(event.0.raw(), CL_COMPLETE).map(|()| event).map_err(&failed)
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        // SAFETY: the event is alive, and the functions are those of its type.
        let handle = unsafe { Handle::share(self.0.raw(), retain_event, release_event) };
        handle.map(Self).map_err(failed_to("keep an event"))
    }

    /// Waits for the command, and fails if it did.
    pub fn wait(&self) -> Result<()> {
        self.wait_to("run a kernel")
    }

    pub(super) fn wait_to(&self, action: &'static str) -> Result<()> {
        wait_for_events(&[self.0.raw()]).map_err(failed_to(action))
    }

    /// Whether the driver says that the command has yet to end.
    pub(super) fn is_pending(&self) -> bool {
        get_event_info(self.0.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS)
            .is_ok_and(|state| i32::from(state) > CL_COMPLETE)
    }

    /// How long the driver says that the command took. It must have been awaited, on a profiling queue.
    pub fn seconds(&self) -> Result<f64> {
        let time = |moment| {
            get_event_profiling_info(self.0.raw(), moment).map(u64::from).map_err(failed_to("read an event's times"))
        };
        Ok(time(CL_PROFILING_COMMAND_END)?.saturating_sub(time(CL_PROFILING_COMMAND_START)?) as f64 / 1e9)
    }
}
