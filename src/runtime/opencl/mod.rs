//! The OpenCL backend, on `opencl3`. Except for a caller's wait list, it calls nothing newer than OpenCL 1.1.

mod buffer;
mod context;
mod devices;
mod event;
mod executable;
mod foreign;
mod handle;
mod kernel;
mod loader;
mod mapping;
mod pinned;
mod program;
mod query;
mod queue;
mod scratch;
mod watchdog;

pub use buffer::Buffer;
pub use context::{Context, Statistics};
#[cfg(feature = "cli")]
pub use devices::hidden_gpu_hint;
pub use devices::{Device, device, devices};
pub use event::{Event, EventOut};
pub use executable::{Binding, Call, Executable, Scalar};
#[cfg(feature = "bindings")]
pub use foreign::DeviceContext;
#[cfg(feature = "cli")]
pub use loader::has_loader;
pub use pinned::Pinned;
pub use program::Program;
pub use queue::Queue;
pub use watchdog::Parts;

use opencl3::error_codes::{CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE, error_text};

use crate::error::{Error, Result};

/// Calls one of the loader's own functions, which gives `None` if it is missing.
#[inline]
fn call_loader(action: &'static str, call: impl FnOnce(&cl3::OpenClRuntime) -> Option<i32>) -> Result<()> {
    match cl3::load_library().as_ref().ok().and_then(call).unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
        CL_SUCCESS => Ok(()),
        code => Err(failed_to(action)(code)),
    }
}

/// Turns a status into an error that says what was being done.
fn failed_to(action: &'static str) -> impl Fn(i32) -> Error {
    move |code| Error::OpenCl { action, code, name: error_text(code) }
}
