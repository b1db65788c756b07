//! Exports are run from their manifests alone, by code that knows nothing of plans.

mod backward;
mod cases;
mod command;
mod cuda;
mod forward;
mod manifest;
mod opencl;
mod operands;
mod webgpu;

use cases::{BEYOND_WGSL, GRADIENTS, HOPPER, ONLY_OPENCL, PORTABLE};
use cuda::Nvcc;
use gemm_tune::export::{Exporter, Target};
use gemm_tune::internals::{Config, Cuda, Description, Op, samples};
use manifest::{Export, Runtime};
use opencl::OpenCl;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rayon::prelude::*;
use webgpu::WebGpu;

use crate::support::{compile_as, device, draw_config, is_quick_to_build, seeds};

fn export(exporter: &Exporter, (problem, config): (&str, &str)) -> Export {
    Export::new(&if config.is_empty() { exporter.clone() } else { exporter.clone().config(config) }, problem)
}

/// The problem of one of the cases, with any config of its family that can be exported. A sweep may crown any.
fn random_case(exporter: &Exporter, cases: &[(&'static str, &str)], seed: u64) -> (&'static str, String) {
    let (case, folder) = (cases[seed as usize % cases.len()], tempfile::tempdir().unwrap());
    let base = case.0.parse::<Op>().unwrap().parse_config(&export(exporter, case).manifest.sources[0].config).unwrap();
    let fits = |config: &Config| {
        is_quick_to_build(config) && exporter.clone().config(config.to_string()).write([case.0], &folder).is_ok()
    };
    let config = draw_config(&base, &mut SmallRng::seed_from_u64(seed), fits).to_string();
    println!("seed {seed}: {} with {config}", case.0);
    (case.0, config)
}

fn check_forward<R: Runtime>(exporter: &Exporter, case: (&str, &str), build: impl Fn(&Export) -> R) {
    let export = export(exporter, case);
    forward::check(&build(&export), &export.manifest.routines[0], case.0);
}

/// In `f64` against differences, and in the narrower types against `f64`.
fn check_backward<R: Runtime>(
    exporter: &Exporter,
    pattern: &str,
    narrow: &[(&str, f64)],
    build: impl Fn(&Export) -> R,
) {
    let problem = |dtype: &str| pattern.replace("{}", &format!("dtype={dtype}"));
    let in_type = |dtype: &str| Export::new(&exporter.clone().backward(true), &problem(dtype));
    let export = in_type("f64");
    let runtime = build(&export);
    backward::check(&runtime, &export, &problem("f64"));
    let exact = backward::gradients(&runtime, &export);
    for (dtype, tolerance) in narrow {
        let export = in_type(dtype);
        for (name, gradient) in backward::gradients(&build(&export), &export) {
            let (error, size) = ((gradient - &exact[&name]).abs().sum(), exact[&name].abs().sum());
            assert!(error <= tolerance * size, "{name} of {} is off by {}", problem(dtype), error / size);
        }
    }
}

#[test]
fn opencl_gives_the_right_answers() {
    let exporter = Exporter::new(Target::OpenCl);
    [PORTABLE, BEYOND_WGSL, ONLY_OPENCL]
        .concat()
        .into_iter()
        .for_each(|case| check_forward(&exporter, case, OpenCl::build));
}

#[test]
fn opencl_for_a_cpu_gives_the_right_answers() {
    let exporter = Exporter::new(Target::OpenCl).architecture("x86_64-256");
    for case in [("gemm 100x90x80", ""), ("conv2d 1x8x12x12:16x3x3 winograd", "winograd-packed")] {
        assert!(export(&exporter, case).manifest.sources[0].config.contains("packed:"));
        check_forward(&exporter, case, OpenCl::build);
    }
}

#[test]
fn opencl_gives_the_right_gradients() {
    let exporter = Exporter::new(Target::OpenCl);
    for (at, pattern) in GRADIENTS.iter().enumerate() {
        check_backward(&exporter, pattern, if at == 0 { &[("f16", 1e-3)] } else { &[] }, OpenCl::build);
    }
}

#[test]
fn wgsl_gives_the_right_answers() {
    PORTABLE.iter().for_each(|case| check_forward(&Exporter::new(Target::Wgsl), *case, WebGpu::build));
}

/// Lavapipe silently ends a shader's loops after 65,535 passes.
#[test]
fn wgsl_is_right_at_any_depth() {
    for case in [
        ("gemm 128x128x40000", ""),
        ("gemm 2x3x3000000", ""),
        ("gemm 128x128x40000", "gcn4-ultra"),
        ("conv2d 1x9000x3x3:8x3x3", ""),
        ("reduce 3x4000000 sum axes=1", ""),
        ("reduce 300000x40 sum axes=0", ""),
    ] {
        check_forward(&Exporter::new(Target::Wgsl), case, WebGpu::build);
    }
}

#[test]
fn wgsl_is_right_with_any_config() {
    let exporter = Exporter::new(Target::Wgsl);
    for (problem, config) in seeds().map(|seed| random_case(&exporter, PORTABLE, seed)) {
        check_forward(&exporter, (problem, &config), WebGpu::build);
    }
}

#[test]
fn wgsl_takes_more_groups_than_one_axis_holds() {
    let (exporter, case) = (Exporter::new(Target::Wgsl), ("map 70001 x+1", "packs:group=1,width=1"));
    assert_eq!(export(&exporter, case).manifest.routines[0].launches[0].groups, [35_001, 2, 1]);
    check_forward(&exporter, case, WebGpu::build);
}

/// Each entry point must be in the assembly, as `marker` followed by its name.
fn check_compiles(exporter: &Exporter, cases: &[(&str, &str)], (target, device): (Target, &Description), marker: &str) {
    for case in cases {
        let export = export(exporter, *case);
        let compile = |source: &manifest::Source| compile_as(target, &export.text(&source.file), device);
        let assembly: String = export.manifest.sources.iter().map(compile).collect();
        for launch in &export.manifest.routines[0].launches {
            assert!(assembly.contains(&format!("{marker}{}", launch.entry)), "{case:?} lacks {}", launch.entry);
        }
    }
}

#[test]
fn cuda_compiles_to_ptx() {
    // clang compiles for sm_80, and passes Hopper's instructions on unread.
    let cuda = (Target::Cuda, &samples::hopper());
    check_compiles(&Exporter::new(Target::Cuda), &[PORTABLE, BEYOND_WGSL].concat(), cuda, ".entry ");
    check_compiles(&Exporter::new(Target::Cuda).architecture("sm_90"), HOPPER, cuda, ".entry ");
}

#[test]
fn hip_compiles_for_polaris_and_cdna() {
    for architecture in ["gfx803", "gfx90a"] {
        let card = Description { architecture: architecture.into(), ..samples::polaris() };
        let exporter = Exporter::new(Target::Hip).architecture(architecture);
        check_compiles(&exporter, &[PORTABLE, BEYOND_WGSL].concat(), (Target::Hip, &card), ".amdhsa_kernel ");
    }
}

#[test]
#[ignore = "it needs nvcc, and a Hopper GPU as GEMM_TUNE_DEVICE"]
fn on_hopper_cuda_gives_the_right_answers_and_gradients() {
    let open = || Cuda::open(device(), "this test").unwrap();
    let exporter = Exporter::new(Target::Cuda).architecture("sm_90");
    let cases = [PORTABLE, BEYOND_WGSL, HOPPER].concat();
    let drawn: Vec<_> = seeds().map(|seed| random_case(&exporter, &cases, seed)).collect();
    cases.par_iter().copied().chain(drawn.par_iter().map(|(problem, config)| (*problem, &**config))).for_each(|case| {
        let cuda = open();
        check_forward(&exporter, case, |export| Nvcc::build(&cuda, export));
    });
    GRADIENTS.par_iter().for_each(|pattern| {
        let cuda = open();
        check_backward(&exporter, pattern, &[("f32", 1e-5), ("f16", 4e-3)], |export| Nvcc::build(&cuda, export));
    });
}

#[test]
#[ignore = "it needs a Hopper GPU as GEMM_TUNE_DEVICE"]
fn on_hopper_opencl_uses_the_tensor_cores() {
    let exporter = Exporter::new(Target::OpenCl).architecture("sm_90");
    // OpenCL cannot express `wgmma`, on which `f16x3` runs too.
    let cases = HOPPER.par_iter().filter(|(_, config)| !config.contains("wgmma") && *config != "f16x3");
    cases.for_each(|case| check_forward(&exporter, *case, OpenCl::build));
}
