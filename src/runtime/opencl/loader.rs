//! Opens the library that finds OpenCL's drivers.

use std::env;
use std::sync::LazyLock;

use crate::error::{Error, Result};
use crate::os::{fork, settings};

/// The list of libraries that `cl3` tries before `libOpenCL.so.1`. It has no other way to be told.
const LIBRARIES: &str = "OPENCL_DYLIB_PATH";

/// Whether the loader could be opened. This must come before any other use of OpenCL.
pub fn has_loader() -> bool {
    static IS_OPEN: LazyLock<bool> = LazyLock::new(|| match settings::android_root() {
        Some(root) if env::var_os(LIBRARIES).is_none() => fork::without_fork(|| open_among(&android_libraries(&root))),
        _ => cl3::load_library().is_ok(),
    });
    *IS_OPEN
}

pub fn require_loader() -> Result<()> {
    if has_loader() { Ok(()) } else { Err(Error::NoOpenCl { cause: "no OpenCL loader was found" }) }
}

/// Android has no `libOpenCL.so.1`. Its vendors' libraries have no version, and may lie outside the linker's path.
fn android_libraries(root: &str) -> String {
    let vendor = format!("{root}/vendor/{}", if cfg!(target_pointer_width = "64") { "lib64" } else { "lib" });
    format!("libOpenCL.so;{vendor}/libOpenCL.so;{vendor}/egl/libGLES_mali.so")
}

fn open_among(libraries: &str) -> bool {
    // SAFETY: another thread's `getenv` could race with this, as it could with the changes that drivers make as they
    // start. It happens once, and only on Android.
    unsafe { env::set_var(LIBRARIES, libraries) };
    let is_open = cl3::load_library().is_ok();
    // SAFETY: as above.
    unsafe { env::remove_var(LIBRARIES) };
    is_open
}
