//! Makes a device fall behind its caller.

use gemm_tune::internals::Queue;
use opencl3::command_queue::{CL_QUEUE_CONTEXT, enqueue_barrier_with_wait_list, get_command_queue_info};
use opencl3::event::{CL_COMPLETE, Event, create_user_event, set_user_event_status};

/// Runs `part` while the queues, which share a context, start nothing. It must not wait for them.
pub fn while_held<T>(queues: &[&Queue], part: impl FnOnce() -> T) -> T {
    let context = get_command_queue_info(queues[0].raw(), CL_QUEUE_CONTEXT).unwrap().to_ptr();
    let gate = Event::new(create_user_event(context as _).unwrap());
    for queue in queues {
        // SAFETY: the queue and the one event in the list are alive.
        drop(Event::new(unsafe { enqueue_barrier_with_wait_list(queue.raw(), 1, &gate.get()) }.unwrap()));
    }
    let result = part();
    set_user_event_status(gate.get(), CL_COMPLETE).unwrap();
    result
}
