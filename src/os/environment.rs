//! Guards that restore the process's environment variables and locale when they are dropped.

use std::collections::HashMap;
use std::env;
use std::ffi::{CStr, CString, OsString};
use std::ptr;

use super::fork;

/// PoCL adds `HWLOC_PLUGINS_PATH` as it starts, and Khronos's loader cuts `OCL_ICD_FILENAMES` short as it reads it.
pub struct Variables(HashMap<OsString, OsString>);

impl Variables {
    pub fn save() -> Self {
        Self(variables())
    }

    fn restore(&self) {
        let now = variables();
        for name in now.keys().filter(|name| !self.0.contains_key(*name)) {
            // SAFETY: another thread's `getenv` could race with this, but only as it could with the driver's own
            // change.
            unsafe { env::remove_var(name) };
        }
        for (name, value) in self.0.iter().filter(|(name, value)| now.get(*name) != Some(value)) {
            // SAFETY: as above.
            unsafe { env::set_var(name, value) };
        }
    }
}

impl Drop for Variables {
    fn drop(&mut self) {
        // A child would wait for ever for the standard library's lock on the environment.
        fork::without_fork(|| self.restore());
    }
}

/// A name with `=` in it is left out, since it cannot be set or removed.
fn variables() -> HashMap<OsString, OsString> {
    env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().contains(&b'=')).collect()
}

/// The locale of all categories.
pub struct Locale(Option<CString>);

impl Locale {
    pub fn save() -> Self {
        Self(locale())
    }
}

impl Drop for Locale {
    fn drop(&mut self) {
        if let Some(saved) = self.0.as_ref().filter(|_| locale() != self.0) {
            // SAFETY: it is a name that `setlocale` gave, and this only undoes a driver's own call.
            unsafe { libc::setlocale(libc::LC_ALL, saved.as_ptr()) };
        }
    }
}

fn locale() -> Option<CString> {
    // SAFETY: a null name changes nothing, and the answer is a C string, which is copied at once.
    unsafe { libc::setlocale(libc::LC_ALL, ptr::null()).as_ref().map(|name| CStr::from_ptr(name).to_owned()) }
}
