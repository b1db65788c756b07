//! Compiles kernels for devices that are absent.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{stderr, stdout};

pub const NVPTX: &str = "-target nvptx64-nvidia-nvcl -march=sm_80 -fgnu-keywords \
                         -Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc";

pub const GFX803: &str = "-target amdgcn-mesa-mesa3d -mcpu=gfx803 -nogpulib \
                          -Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/polaris10-amdgcn-mesa-mesa3d.bc";

pub fn clang_command() -> String {
    std::env::var("SUITE_CLANG").unwrap_or("clang-15".to_owned())
}

/// The assembly of some OpenCL C.
pub fn compile(source: &str, target: &str) -> String {
    clang(source, &format!("-x cl -cl-std=CL1.1 {target}"))
}

/// The assembly of a source in the language that `options` name.
pub fn clang(source: &str, options: &str) -> String {
    let mut clang = Command::new(clang_command());
    clang.args(options.split_whitespace()).args(["-O3", "-S", "-o", "-", "-"]);
    clang.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = clang.spawn().expect("clang is missing; run scripts/test");
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output)
}
