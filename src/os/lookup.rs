//! Finds C functions that several libraries define. Only Unix has an order among libraries.

use std::ffi::{CStr, CString, c_void};
use std::ptr::NonNull;

type Address = NonNull<c_void>;

/// Which of the definitions to take.
#[derive(Clone, Copy, Debug)]
pub enum Lookup {
    /// The definition that the program's own calls reach (`RTLD_DEFAULT`).
    First,
    /// The definition that they would reach without this library (`RTLD_NEXT`).
    Next,
}

impl Lookup {
    /// The function, if there is one.
    ///
    /// # Safety
    /// `F` must be its type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the caller guarantees the type.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// The function, and the name of its library's file.
    ///
    /// # Safety
    /// `F` must be its type.
    pub unsafe fn function_and_file<F: Copy>(self, name: &CStr) -> Option<(F, String)> {
        let address = self.address(name)?;
        let file = file_of(address.as_ptr()).unwrap_or_default();
        // SAFETY: the caller guarantees the type.
        Some((unsafe { std::mem::transmute_copy(&address) }, file.to_string_lossy().into_owned()))
    }

    #[cfg(unix)]
    fn address(self, name: &CStr) -> Option<Address> {
        // SAFETY: the name is a C string.
        let find = |scope| NonNull::new(unsafe { libc::dlsym(scope, name.as_ptr()) });
        match self {
            Self::First => find(libc::RTLD_DEFAULT),
            #[cfg(target_os = "linux")]
            Self::Next => find(libc::RTLD_NEXT).or_else(|| in_private_library(name)),
            #[cfg(not(target_os = "linux"))]
            Self::Next => find(libc::RTLD_NEXT),
        }
    }

    #[cfg(not(unix))]
    fn address(self, _: &CStr) -> Option<Address> {
        None
    }
}

/// The file of the library that holds an address.
#[cfg(unix)]
fn file_of(address: *const c_void) -> Option<CString> {
    // SAFETY: the loader has filled in the name, and keeps it while the library is loaded.
    super::signals::library_of(address as usize).map(|library| unsafe { CStr::from_ptr(library.dli_fname) }.to_owned())
}

#[cfg(not(unix))]
fn file_of(_: *const c_void) -> Option<CString> {
    None
}

/// Searches libraries loaded with `RTLD_LOCAL`, such as those of Python's extensions, which `RTLD_NEXT` skips.
#[cfg(target_os = "linux")]
fn in_private_library(name: &CStr) -> Option<Address> {
    use std::ffi::c_int;

    unsafe extern "C" fn note(library: *mut libc::dl_phdr_info, _: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library, and hands back the vector that it was given.
        unsafe { (*files.cast::<Vec<CString>>()).push(CStr::from_ptr((*library).dlpi_name).to_owned()) };
        0
    }
    let (own, mut files) = (file_of(note as *const c_void)?, Vec::<CString>::new());
    // SAFETY: `note` expects this vector.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut files).cast()) };
    let later = &files[files.iter().position(|file| *file == own)? + 1..];
    // SAFETY: no library is loaded anew. The one that has the function stays open, so that it cannot be unloaded.
    later.iter().find_map(|file| unsafe {
        let library = NonNull::new(libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        let address = NonNull::new(libc::dlsym(library.as_ptr(), name.as_ptr()));
        let own = address.filter(|address| file_of(address.as_ptr()).as_ref() == Some(file));
        if own.is_none() {
            libc::dlclose(library.as_ptr());
        }
        own
    })
}
