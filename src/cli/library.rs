//! Optional shared libraries, opened by name at run time.

use std::ffi::c_void;
use std::ptr;

use crate::error::{Error, Result};

/// A library stays loaded until the process ends, because these libraries leave threads and exit handlers behind.
#[derive(Clone, Copy)]
pub struct Library(&'static libloading::Library);

impl Library {
    /// Opens the first of `files` that loads. `remedy` says how to get it.
    pub fn open(files: &[&str], remedy: &str) -> Result<Self> {
        // SAFETY: the user asked for this library, and its initialisers run as they would if it were linked.
        let found = files.iter().find_map(|file| unsafe { libloading::Library::new(*file) }.ok());
        let missing = || Error::Environment(format!("cannot load {}. {remedy}", files.join(" or ")));
        Ok(Self(Box::leak(Box::new(found.ok_or_else(missing)?))))
    }

    /// # Safety
    /// `F` must be the function's type.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F> {
        // SAFETY: the caller guarantees the type, and the library is never unloaded.
        let symbol = unsafe { self.0.get::<F>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| Error::Environment(format!("the library has no function {name}")))
    }
}

/// Declares a struct of C functions, each named as its symbol is, and a `load` that finds them.
macro_rules! functions {
    ($api:ident { $($name:ident($($argument:ty),*) $(-> $result:ty)?;)+ }) => {
        #[allow(non_snake_case, reason = "fields are named as the C symbols are")]
        struct $api {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?),+
        }

        impl $api {
            fn load(library: $crate::cli::library::Library) -> $crate::error::Result<Self> {
                // SAFETY: each type is that of the library's header.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?),+ }) }
            }
        }
    };
}
pub(crate) use functions;

/// All of these libraries return 0 for success.
pub fn check(function: &str, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Environment(format!("{function} failed with status {status}"))) }
}

/// A pointer to an object whose layout only its library knows.
pub type Opaque = *mut c_void;

/// An object of a library, which is destroyed when this value is dropped.
pub struct Handle {
    raw: Opaque,
    destroy: unsafe extern "C" fn(Opaque) -> i32,
}

impl Handle {
    /// `create` calls `function` with the place for the new object, and returns its status.
    ///
    /// # Safety
    /// If `create` succeeds, it must have written an object that `destroy` frees.
    pub unsafe fn new(
        function: &str,
        create: impl FnOnce(*mut Opaque) -> i32,
        destroy: unsafe extern "C" fn(Opaque) -> i32,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        check(function, create(&mut raw)).map(|()| Self { raw, destroy })
    }

    pub fn raw(&self) -> Opaque {
        self.raw
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this value owns the object, and destroys it once.
        unsafe { (self.destroy)(self.raw) };
    }
}
