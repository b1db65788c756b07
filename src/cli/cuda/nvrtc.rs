//! NVRTC, NVIDIA's CUDA compiler as a library. It needs no GPU.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use crate::cli::library::{Library, check, functions};
use crate::error::{Error, Result};

type Program = *mut c_void;
type Size = unsafe extern "C" fn(Program, *mut usize) -> i32;
type Contents = unsafe extern "C" fn(Program, *mut u8) -> i32;

functions!(Api {
    nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, i32, *const c_void, *const c_void) -> i32;
    nvrtcCompileProgram(Program, i32, *const *const c_char) -> i32;
    nvrtcDestroyProgram(*mut Program) -> i32;
    nvrtcGetProgramLogSize(Program, *mut usize) -> i32;
    nvrtcGetProgramLog(Program, *mut u8) -> i32;
    nvrtcGetPTXSize(Program, *mut usize) -> i32;
    nvrtcGetPTX(Program, *mut u8) -> i32;
    nvrtcGetCUBINSize(Program, *mut usize) -> i32;
    nvrtcGetCUBIN(Program, *mut u8) -> i32;
});

pub struct Nvrtc(Api);

pub struct Compiled {
    pub ptx: String,
    pub cubin: Vec<u8>,
    /// Includes ptxas's report of each kernel's registers and spills.
    pub log: String,
}

impl Nvrtc {
    pub fn open() -> Result<Self> {
        let files = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so", "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"];
        let remedy = "It comes with the CUDA toolkit, whose lib64 must be on the library path";
        Api::load(Library::open(&files, remedy)?).map(Self)
    }

    /// `architecture` is like `sm_90a`.
    pub fn compile(&self, source: &str, architecture: &str) -> Result<Compiled> {
        let failed = |cause: &str| Error::Environment(format!("NVRTC for {architecture} failed: {cause}"));
        let c_text = |text: &str| CString::new(text).map_err(|cause| failed(&cause.to_string()));
        let (api, source, target) = (&self.0, c_text(source)?, c_text(&format!("-arch={architecture}"))?);
        let (options, mut program) = ([target.as_ptr(), c"--ptxas-options=-v".as_ptr()], ptr::null_mut());
        // SAFETY: the texts outlive the calls, each buffer has the size that was reported for it, and the program is
        // destroyed once, after its last use.
        unsafe {
            let none = ptr::null();
            let status = (api.nvrtcCreateProgram)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, none, none);
            check("nvrtcCreateProgram", status)?;
            let status = (api.nvrtcCompileProgram)(program, options.len() as i32, options.as_ptr());
            let fetch = |size: Size, contents: Contents| {
                let mut len = 0;
                let mut bytes = vec![0; if size(program, &mut len) == 0 { len } else { 0 }];
                if bytes.is_empty() || contents(program, bytes.as_mut_ptr()) == 0 { bytes } else { Vec::new() }
            };
            let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned();
            let compiled = Compiled {
                ptx: text(fetch(api.nvrtcGetPTXSize, api.nvrtcGetPTX)),
                cubin: fetch(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN),
                log: text(fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)),
            };
            (api.nvrtcDestroyProgram)(&mut program);
            if status == 0 && !compiled.cubin.is_empty() { Ok(compiled) } else { Err(failed(compiled.log.trim())) }
        }
    }
}
