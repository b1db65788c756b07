//! Compiles a kernel to assembly, for reading and for counting its instructions.

mod clang;
mod counts;

pub use clang::Clang;
pub use counts::Counts;

use super::cuda::nvrtc::Nvrtc;
use crate::error::Result;
use crate::export::Target;
use crate::runtime::ptx::MARK;
use crate::runtime::{Context, Device, Program};
use crate::types::Description;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Assembly {
    Ptx,
    Gcn,
    #[serde(rename = "x86_64")]
    X86,
    Aarch64,
}

pub struct Listing {
    pub assembly: Assembly,
    pub text: String,
    /// PTX has only virtual registers. ptxas, which allocates the real ones, reports them here.
    log: String,
}

pub struct Compiler {
    /// Includes the architecture, as in "NVRTC for sm_90".
    pub name: String,
    tool: Tool,
}

enum Tool {
    Driver(Box<Context>),
    Nvrtc(Nvrtc, String),
    Clang(Clang),
}

impl Compiler {
    /// Uses NVIDIA's compiler if it is available, and otherwise clang. `present` is `device`, if this machine has it.
    pub fn new(target: Target, device: &Description, present: Option<&'static Device>) -> Result<Self> {
        let (architecture, is_nvidia) = (&device.architecture, device.compute_capability().is_some());
        if let Some(present) = present.filter(|_| target == Target::OpenCl && is_nvidia) {
            let name = format!("NVIDIA's driver {} for {architecture}", device.driver);
            return Ok(Self { name, tool: Tool::Driver(Box::new(Context::new(present, None)?)) });
        }
        if let Some(Ok(nvrtc)) = (target == Target::Cuda).then(Nvrtc::open) {
            let name = format!("NVRTC for {architecture}");
            return Ok(Self { name, tool: Tool::Nvrtc(nvrtc, architecture.clone()) });
        }
        let clang = Clang::new(target, device)?;
        Ok(Self { name: clang.to_string(), tool: Tool::Clang(clang) })
    }

    /// `options` are those for OpenCL. `retargeted` is whether the source has instructions of only one architecture.
    pub fn compile(&self, source: &str, options: &str, retargeted: bool) -> Result<Listing> {
        let ptx = |text: String, log: String| Listing { assembly: Assembly::Ptx, text, log };
        match &self.tool {
            Tool::Driver(context) => {
                let program = Program::from_text(context, source, &format!("{options} -cl-nv-verbose"), retargeted)?;
                let text = String::from_utf8_lossy(&program.binary().unwrap_or_default()).replace('\0', "");
                Ok(ptx(text, program.log(context)))
            }
            Tool::Nvrtc(nvrtc, architecture) => {
                let compiled =
                    nvrtc.compile(source, &format!("{architecture}{}", if retargeted { "a" } else { "" }))?;
                Ok(ptx(compiled.ptx, compiled.log))
            }
            Tool::Clang(clang) => Ok(Listing {
                assembly: clang.assembly,
                text: clang.compile(&format!("{}{source}", clang.prelude), options)?.replace(MARK, ""),
                log: String::new(),
            }),
        }
    }
}
