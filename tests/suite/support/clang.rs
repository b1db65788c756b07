//! Compiles kernels for devices that are absent.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{stderr, stdout};

pub const NVPTX: &str = "-target nvptx64-nvidia-nvcl -march=sm_80 -fgnu-keywords \
                         -Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc";

pub const GFX803: &str = "-target amdgcn-mesa-mesa3d -mcpu=gfx803 -nogpulib \
                          -Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/polaris10-amdgcn-mesa-mesa3d.bc";

/// The assembly.
pub fn compile(source: &str, target: &str) -> String {
    const OPTIONS: &str = "-x cl -cl-std=CL1.1 -O3 -S -o - -";
    let mut clang = Command::new(std::env::var("SUITE_CLANG").unwrap_or("clang-15".to_owned()));
    clang.args(OPTIONS.split_whitespace()).args(target.split_whitespace());
    clang.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = clang.spawn().expect("clang is missing; run scripts/test");
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output)
}
