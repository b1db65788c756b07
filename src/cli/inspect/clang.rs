//! Runs clang, which can compile for a device without its driver or its hardware.

use std::fmt;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use super::Assembly;
use crate::error::{Error, Result};
use crate::export::Target;
use crate::os::settings;
use crate::types::Description;
use crate::types::source::kernel_file;

/// Where distributions keep OpenCL's built-in functions.
const LIBCLC: [&str; 4] = ["/usr/lib/clc", "/usr/lib64/clc", "/usr/share/clc", "/usr/local/share/clc"];

/// The newest architecture that every clang knows. Later PTX hardly differs, and clang does not check inline PTX.
const NEWEST_NVIDIA: u32 = 80;

/// The version of PTX that it needs. With no CUDA installed, a recent clang assumes an older one, and fails.
const PTX_VERSION: &str = "-Xclang -target-feature -Xclang +ptx70";

/// Polaris, for an AMD GPU whose name does not give its architecture.
const DEFAULT_AMD: &str = "gfx803";

/// A CPU has no libclc, so built-in functions stay calls. These two would hide all the arithmetic.
const CPU_PRELUDE: &str = "#define fma(a, b, c) ((a) * (b) + (c))\n#define mad fma\n";

/// The compiler, with its options for one language and one device.
pub struct Clang {
    pub(super) assembly: Assembly,
    /// Goes before the source, to replace the CUDA SDK's headers or to make a CPU's arithmetic countable.
    pub(super) prelude: &'static str,
    command: String,
    processor: String,
    options: String,
    is_for_opencl: bool,
}

impl Clang {
    /// Finds clang, and libclc if that is needed.
    pub fn new(target: Target, device: &Description) -> Result<Self> {
        let (assembly, processor) = processor(device)?;
        // A vendor's headers would call into its library, which is not linked.
        let (opencl, device_only) = ("-x cl -target", "--cuda-device-only -nostdinc -nogpuinc -nogpulib");
        let (options, prelude) = match (target, assembly) {
            (Target::Cuda, _) => (
                format!("-x cuda --cuda-gpu-arch={processor} {PTX_VERSION} {device_only}"),
                kernel_file("common/no_sdk.h"),
            ),
            (Target::Hip, _) => (format!("-x hip --offload-arch={processor} {device_only}"), ""),
            (_, Assembly::Ptx) => {
                let library = libclc("nvptx64--nvidiacl.bc")?;
                (format!("{opencl} nvptx64-nvidia-nvcl -march={processor} {PTX_VERSION} -fgnu-keywords {library}"), "")
            }
            (_, Assembly::Gcn) => {
                let library = libclc("tahiti-amdgcn-mesa-mesa3d.bc")?;
                (format!("{opencl} amdgcn-mesa-mesa3d -mcpu={processor} -nogpulib {library}"), "")
            }
            (_, Assembly::X86) => {
                (format!("{opencl} x86_64-linux-gnu -march={processor} -mprefer-vector-width=512"), CPU_PRELUDE)
            }
            (_, Assembly::Aarch64) => (format!("{opencl} aarch64-linux-gnu -march={processor}"), CPU_PRELUDE),
        };
        Ok(Self { assembly, command: command()?, processor, options, prelude, is_for_opencl: target == Target::OpenCl })
    }

    /// Compiles a source to assembly, without adding the prelude. Of its OpenCL options, only the version counts.
    pub fn compile(&self, source: &str, options: &str) -> Result<String> {
        let version = options.split(' ').filter(|option| option.starts_with("-cl-std=") && self.is_for_opencl);
        let options = Vec::from_iter(version.chain([self.options.as_str()])).join(" ");
        if self.assembly != Assembly::Aarch64 {
            return self.run(source, &options);
        }
        // The AArch64 back end crashes on a kernel's calling convention, so the kernels are first made plain functions.
        let code = self.run(source, &format!("{options} -emit-llvm"))?;
        self.run(&code.replace(" spir_kernel ", " "), "-x ir -target aarch64-linux-gnu")
    }

    fn run(&self, source: &str, options: &str) -> Result<String> {
        let run = || {
            // Unlike a write to a pipe, a write to a file never blocks.
            let mut input = tempfile::tempfile()?;
            input.write_all(source.as_bytes()).and_then(|()| input.rewind())?;
            let mut clang = Command::new(&self.command);
            clang.args(options.split(' ')).args(["-w", "-O3", "-S", "-o", "-", "-"]).stdin(input).output()
        };
        let output = run().map_err(|cause| Error::Environment(format!("cannot run {}: {cause}", self.command)))?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            let start: Vec<&str> = log.lines().take(12).collect();
            return Err(Error::Environment(format!("{self} failed: {}", start.join("\n"))));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl fmt::Display for Clang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.command, self.processor)
    }
}

/// The assembly language of a device, and clang's name for its processor.
fn processor(device: &Description) -> Result<(Assembly, String)> {
    let known = |assembly: Assembly, name: &str| Ok((assembly, name.to_owned()));
    match (device.compute_capability(), device.architecture.split_once('-')) {
        (Some(generation), _) => known(Assembly::Ptx, &format!("sm_{}", generation.min(NEWEST_NVIDIA))),
        (_, Some(("x86_64", "512"))) => known(Assembly::X86, "x86-64-v4"),
        (_, Some(("x86_64", "256"))) => known(Assembly::X86, "x86-64-v3"),
        (_, Some(("x86_64", _))) => known(Assembly::X86, "x86-64-v2"),
        (_, Some(("aarch64", _))) => known(Assembly::Aarch64, "armv8-a"),
        _ if device.gfx_version().is_some() => known(Assembly::Gcn, &device.architecture),
        _ if Target::Hip.suits(device, None) || (device.architecture.is_empty() && device.vendor.is_empty()) => {
            known(Assembly::Gcn, DEFAULT_AMD)
        }
        _ => Err(Error::Environment(format!("clang cannot compile for {}. Name another --arch", device.name))),
    }
}

/// The clang that the user names, or else the newest installed, since a clang cannot read a later libclc.
fn command() -> Result<String> {
    if let Some(command) = settings::clang() {
        return Ok(command);
    }
    let mut names = (13..40).rev().map(|version| format!("clang-{version}")).chain(["clang".to_owned()]);
    let missing = || Error::Environment("cannot find clang. Install it, or name it in GEMM_TUNE_CLANG".to_owned());
    names.find(|name| Command::new(name).arg("--version").output().is_ok()).ok_or_else(missing)
}

/// The options that link one of libclc's files.
fn libclc(file: &str) -> Result<String> {
    let path = LIBCLC.iter().map(|folder| format!("{folder}/{file}")).find(|path| Path::new(path).exists());
    let missing = || Error::Environment(format!("cannot find {file}. Install libclc (Debian 12: libclc-15)"));
    path.map(|path| format!("-Xclang -mlink-builtin-bitcode -Xclang {path}")).ok_or_else(missing)
}
