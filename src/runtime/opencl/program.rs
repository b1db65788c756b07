//! Built programs.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BINARY};
use opencl3::kernel::{create_kernel, release_kernel};
use opencl3::program as cl;
use opencl3::types::cl_program;

use super::handle::Handle;
use super::{Context, Result, failed_to};
use crate::error::Error;
use crate::runtime::ptx::retarget;
use crate::types::Source;

/// A program that is ready to run on its context's device.
#[derive(Clone, Debug)]
pub struct Program(Arc<Handle>);

impl Program {
    pub(super) fn from_source(context: &Context, source: &Source) -> Result<Self> {
        Self::from_text(context, &source.render(), source.options, source.retargeted)
    }

    /// Builds a text, with no test and no cache. The other arguments are those of a [`Source`].
    pub fn from_text(context: &Context, text: &str, options: &str, retargeted: bool) -> Result<Self> {
        let raw = cl::create_program_with_source(context.handle.raw(), &[text]);
        let program = Self::build(context, raw.map_err(failed_to("create a program"))?, options)?;
        if !retargeted {
            return Ok(program);
        }
        let ptx = retarget(&program.binary().unwrap_or_default()).map_err(|log| Error::Build { log })?;
        Self::from_binary(context, ptx.as_bytes(), options)
    }

    pub(super) fn from_binary(context: &Context, binary: &[u8], options: &str) -> Result<Self> {
        let device = context.device().raw();
        // SAFETY: the context is alive, and the device is its own.
        let raw = unsafe { cl::create_program_with_binary(context.handle.raw(), &[device], &[binary]) };
        Self::build(context, raw.map_err(failed_to("load a binary"))?, options)
    }

    fn build(context: &Context, new: cl_program, options: &str) -> Result<Self> {
        // SAFETY: both callers have just created the program, and keep no reference.
        let program = Self(Arc::new(unsafe { Handle::adopt(new, cl::release_program) }));
        match cl::build_program(new, &[context.device().raw()], &c_text(options), None, ptr::null_mut()) {
            Ok(()) => Ok(program),
            Err(CL_BUILD_PROGRAM_FAILURE | CL_INVALID_BINARY) => Err(Error::Build { log: program.log(context) }),
            Err(code) => Err(failed_to("build a program")(code)),
        }
    }

    /// The compiler's log.
    pub fn log(&self, context: &Context) -> String {
        let log = cl::get_program_build_info(self.0.raw(), context.device().raw(), cl::CL_PROGRAM_BUILD_LOG);
        log.map(String::from).unwrap_or_default().trim().to_owned()
    }

    /// The driver's binary, if it offers one.
    pub fn binary(&self) -> Option<Vec<u8>> {
        let binaries: Vec<Vec<u8>> = cl::get_program_info(self.0.raw(), cl::CL_PROGRAM_BINARIES).ok()?.into();
        binaries.into_iter().find(|binary| !binary.is_empty())
    }

    /// A new kernel object, which keeps the program alive.
    pub(super) fn kernel(&self, name: &str) -> Result<Handle> {
        let raw = create_kernel(self.0.raw(), &c_text(name)).map_err(failed_to("create a kernel"))?;
        // SAFETY: the kernel was just created, and nothing else owns it.
        Ok(unsafe { Handle::adopt(raw, release_kernel) })
    }
}

/// Options and kernel names are literals of this crate, with no NUL in them.
fn c_text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}
