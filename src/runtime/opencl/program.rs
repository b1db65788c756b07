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
use crate::os::logging;
use crate::runtime::ptx::{UNASSEMBLABLE, assemblable, pack_scalars, retarget};
use crate::types::{Launch, Source};

/// A program that is ready to run on its context's device.
#[derive(Clone, Debug)]
pub struct Program {
    handle: Arc<Handle>,
    /// Whether its kernels may have been through [`pack_scalars`].
    pub(super) may_be_packed: bool,
    /// One for each of its source's companions.
    pub(super) companions: Vec<Program>,
}

impl Program {
    pub(super) fn with_companions(mut self, companions: Vec<Self>) -> Self {
        self.companions = companions;
        self
    }

    /// Builds a source, but not its companions, with no test and no cache.
    pub fn from_source(context: &Context, source: &Source) -> Result<Self> {
        Self::from_text(context, &source.render(), source.options, source.retargeted)
    }

    /// Builds a text, with no test and no cache. The other arguments are those of a [`Source`].
    pub fn from_text(context: &Context, text: &str, options: &str, retargeted: bool) -> Result<Self> {
        if let Some(program) = Self::with_packed_scalars(context, text, options, retargeted) {
            return Ok(program);
        }
        let program = Self::unbuilt(context, text)?.build(context, options).map_err(|error| match error {
            Error::Build { log } => Error::Build { log: follow_line_directive(&log, text) },
            other => other,
        })?;
        if !retargeted {
            return Ok(program);
        }
        let ptx = retarget(&program.binary().unwrap_or_default()).map_err(|log| Error::Build { log })?;
        Self::from_binary(context, ptx.as_bytes(), options)
    }

    /// The program after [`pack_scalars`], if NVIDIA's driver goes along with that. Assembling takes half of a build's
    /// time, so the first build is made to fail before that. The driver still hands over the PTX.
    fn with_packed_scalars(context: &Context, text: &str, options: &str, retargeted: bool) -> Option<Self> {
        context.description().can.packs_scalars.then_some(())?;
        let first = Self::unbuilt(context, &format!("{text}{UNASSEMBLABLE}")).ok()?;
        first.clone().build(context, options).err()?;
        let ptx = pack_scalars(&assemblable(&first.binary()?)?);
        let ptx = if retargeted { retarget(ptx.as_bytes()).ok()? } else { ptx };
        Self::from_binary(context, ptx.as_bytes(), options).inspect_err(|error| logging::debug(error)).ok()
    }

    fn unbuilt(context: &Context, text: &str) -> Result<Self> {
        let raw = cl::create_program_with_source(context.handle.raw(), &[text]);
        Ok(Self::adopt(context, raw.map_err(failed_to("create a program"))?))
    }

    pub(super) fn from_binary(context: &Context, binary: &[u8], options: &str) -> Result<Self> {
        let device = context.device().raw();
        // SAFETY: the context is alive, and the device is its own.
        let raw = unsafe { cl::create_program_with_binary(context.handle.raw(), &[device], &[binary]) };
        Self::adopt(context, raw.map_err(failed_to("load a binary"))?).build(context, options)
    }

    fn adopt(context: &Context, new: cl_program) -> Self {
        // SAFETY: both callers have just created the program, and keep no reference.
        let handle = Arc::new(unsafe { Handle::adopt(new, cl::release_program) });
        Self { handle, may_be_packed: context.description().can.packs_scalars, companions: Vec::new() }
    }

    fn build(self, context: &Context, options: &str) -> Result<Self> {
        match cl::build_program(self.handle.raw(), &[context.device().raw()], &c_text(options), None, ptr::null_mut()) {
            Ok(()) => Ok(self),
            Err(CL_BUILD_PROGRAM_FAILURE | CL_INVALID_BINARY) => Err(Error::Build { log: self.log(context) }),
            Err(code) => Err(failed_to("build a program")(code)),
        }
    }

    /// The compiler's log.
    pub fn log(&self, context: &Context) -> String {
        let log = cl::get_program_build_info(self.handle.raw(), context.device().raw(), cl::CL_PROGRAM_BUILD_LOG);
        log.map(String::from).unwrap_or_default().trim().to_owned()
    }

    /// The driver's binary, if it offers one.
    pub fn binary(&self) -> Option<Vec<u8>> {
        let binaries: Vec<Vec<u8>> = cl::get_program_info(self.handle.raw(), cl::CL_PROGRAM_BINARIES).ok()?.into();
        binaries.into_iter().find(|binary| !binary.is_empty())
    }

    /// A new kernel object for a launch, which keeps its program alive.
    pub(super) fn kernel(&self, launch: &Launch) -> Result<Handle> {
        let program = launch.program.checked_sub(1).map_or(self, |index| &self.companions[index]);
        let raw = create_kernel(program.handle.raw(), &c_text(launch.kernel)).map_err(failed_to("create a kernel"))?;
        // SAFETY: the kernel was just created, and nothing else owns it.
        Ok(unsafe { Handle::adopt(raw, release_kernel) })
    }
}

/// Options and kernel names are literals of this crate, with no NUL in them.
fn c_text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// NVIDIA's compiler ignores the `#line` before a user's kernel, and counts from the top of the `text`. This gives its
/// messages the file and the line that the user knows.
fn follow_line_directive(log: &str, text: &str) -> String {
    let directive = (1_usize..).zip(text.lines()).find_map(|(at, line)| Some((at, line.strip_prefix("#line 1 ")?)));
    let moved = |message: &str| {
        let ((before, file), (line, rest)) = (directive?, message.strip_prefix("<kernel>:")?.split_once(':')?);
        let line = line.parse::<usize>().ok().filter(|line| *line > before)? - before;
        Some(format!("{}:{line}:{rest}", file.trim_matches('"')))
    };
    Vec::from_iter(log.lines().map(|message| moved(message).unwrap_or_else(|| message.to_owned()))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_about_a_users_kernel_count_its_own_lines() {
        let log = "<kernel>:4:10: error: no\n    zero;\n<kernel>:1:9: note: here";
        let moved = follow_line_directive(log, "#define X 1\n#line 1 \"mine.cl\"\n\nzero;");
        assert_eq!(moved, "mine.cl:2:10: error: no\n    zero;\n<kernel>:1:9: note: here");
        assert_eq!(follow_line_directive(log, "#define X 1\n\n\nzero;"), log);
    }
}
