//! Compiles kernels for devices that are absent.

use std::fs;
use std::process::Command;

use gemm_tune::export::Target;
use gemm_tune::internals::{Clang, Description, Source};

use super::run;

/// The assembly of some OpenCL C: PTX for Hopper's sample, and that of gfx803 for Polaris's.
pub fn compile(source: &str, device: &Description) -> String {
    compile_as(Target::OpenCl, source, device)
}

pub fn compile_as(target: Target, source: &str, device: &Description) -> String {
    Clang::new(target, device)
        .and_then(|clang| clang.compile(source, "-cl-std=CL1.1"))
        .unwrap_or_else(|error| panic!("{error}"))
}

/// A program as a GPU's own compiler leaves it.
pub struct Compiled {
    pub assembly: String,
    pub spills: bool,
}

/// Compiles for AMD with a clang that knows every architecture, and for Intel with `ocloc`.
pub fn compile_for_gpu(source: &Source, architecture: &str) -> Compiled {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.cl"), source.render()).unwrap();
    let command = |line: &str| {
        let mut command = Command::new(line.split(' ').next().unwrap());
        command.args(line.split(' ').skip(1)).current_dir(folder.path());
        command
    };
    if architecture.starts_with("gfx") {
        let library = "-nogpulib -Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/tahiti-amdgcn-mesa-mesa3d.bc";
        let target = format!("-target amdgcn-mesa-mesa3d -mcpu={architecture}");
        let assembly = run(&mut command(&format!("clang-22 {target} {library} {} -O3 -S -o - k.cl", source.options)));
        let sizes: Vec<&str> = assembly
            .split("; Kernel info")
            .skip(1)
            .filter_map(|info| info.lines().find_map(|line| line.strip_prefix("; ScratchSize: ")))
            .collect();
        assert!(!sizes.is_empty() && !assembly.contains("s_swappc"), "it has no kernel, or calls a function");
        return Compiled { spills: sizes.iter().any(|size| *size != "0"), assembly };
    }
    // Debian's `ocloc` has these extensions, but lists them for no device.
    let extensions = ["cl_intel_subgroup_matrix_multiply_accumulate", "cl_intel_subgroup_local_block_io"];
    let mut ocloc = command(&format!("ocloc compile -file k.cl -device {architecture}"));
    ocloc.args(["-options", &format!("{} -D{}", source.options, extensions.join(" -D"))]);
    ocloc.args(["-internal_options", &format!("-cl-ext=+{}", extensions.join(",+"))]);
    run(ocloc.env("IGC_ShaderDumpEnable", "1").env("IGC_DumpToCustomDir", folder.path()));
    let files = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let listings = files.filter(|path| path.extension().is_some_and(|extension| extension == "asm"));
    let assembly: String = listings.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(assembly.contains(".kernel"), "ocloc wrote no assembly");
    Compiled { spills: assembly.contains(".spill size") || assembly.contains(".private memory size"), assembly }
}
