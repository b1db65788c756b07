//! What can be checked of the families for NVIDIA's tensor cores with no such device.

use gemm_tune::internals::{Arg, Description, Op, Plan, Probe, Unit, describe, engine_on, pretend, retarget, samples};
use gemm_tune::{Error, Precision};

use crate::support::*;

fn ptx(problem: &str, config: &str, architecture: &str) -> String {
    let (op, device): (Op, _) = (
        problem.parse().or_else(|_| format!("gemm {problem}").parse()).unwrap(),
        Description { architecture: architecture.into(), ..samples::hopper() }.identified(),
    );
    let source = op.plan(&op.parse_config(config).unwrap(), &device).unwrap().source;
    // This clang knows no later target, and passes inline instructions through unread.
    let ptx =
        compile(&source.render(), &samples::hopper()).replace(".target sm_80", &format!(".target {architecture}"));
    assert!(!ptx.contains("__local_depot"), "{problem} under {config} keeps an array in memory");
    assert_eq!(source.retargeted, ptx.contains("//sm_90a"));
    if source.retargeted { retarget(ptx.as_bytes()).unwrap() } else { ptx }
}

/// Whether a line that is no comment holds `text`.
fn has(ptx: &str, text: &str) -> bool {
    ptx.lines().any(|line| line.split("//").next().unwrap().contains(text))
}

#[test]
fn mma_compiles_to_the_instructions_of_each_generation() {
    for (problem, architecture, instructions) in [
        ("512 dtype=f16", "sm_80", ["m16n8k16.row.col.f32.f16.f16.f32", "ldmatrix.sync.aligned.m8n8.x4.trans"]),
        ("511:nt dtype=bf16 out=f32", "sm_89", ["m16n8k16.row.col.f32.bf16.bf16.f32", ".entry repack"]),
        ("511:tn precision=tf32", "sm_86", ["cvt.rna.tf32.f32", "cp.async.ca"]),
        ("512:tt precision=tf32", "sm_90", ["cvt.rn.tf32.f32", "cp.async.cg"]),
        ("512 precision=split", "sm_80", ["m16n8k8.row.col.f32.tf32.tf32.f32", "vote.sync.any"]),
        ("512 dtype=f64", "sm_80", ["m8n8k4.row.col.f64", "cp.async.cg"]),
        ("conv2d 8x20x9x9:32x3x3 pad=1 dtype=f16 bias", "sm_80", [".entry make_blocks", "cp.async.ca"]),
        ("conv2d 8x32x8x8:32x1x1 dtype=bf16 residual", "sm_90", ["m8n8.x4.trans", "cp.async.cg"]),
        ("conv3d 2x3x5x9x9:32x3x3x3 pad=1 channels_last dtype=f16", "sm_80", [".entry make_blocks", "cp.async.ca"]),
        ("512:nt groups=8 dtype=bf16", "sm_80", ["m16n8k16.row.col.f32.bf16.bf16.f32", "cp.async.cg"]),
        ("511 dtype=f64", "sm_90", ["m16n8k8.row.col.f64", "cp.async.ca"]),
        ("511:cn dtype=c64", "sm_90", ["m16n8k8.row.col.f64", "cp.async.cg"]),
        ("512:nt dtype=i8", "sm_80", ["m16n8k32.row.col.s32.s8.s8.s32", "cp.async.cg"]),
    ] {
        let ptx = ptx(problem, "mma", architecture);
        instructions.iter().for_each(|text| assert!(has(&ptx, text), "{problem} on {architecture} has no {text}"));
    }
}

#[test]
fn the_rewrite_brings_every_instruction_of_wgmma_to_life() {
    for (problem, config, product) in [
        ("512 dtype=f16", "wgmma:tile_n=176", "m64n176k16.f32.f16.f16"),
        ("511:tn dtype=bf16 out=f32", "wgmma:tile_n=8,swap=1", "m64n8k16.f32.bf16.bf16"),
        ("512:nt precision=tf32", "wgmma:tile_n=48,blocks=2", "m64n48k8.f32.tf32.tf32"),
        ("512 dtype=f16 bias=n residual=mn expr=relu(x)", "wgmma", "m64n128k16.f32.f16.f16"),
        ("512 dtype=f16 bias=n residual=mn", "wgmma:swap=1,tile_n=80", "m64n80k16.f32.f16.f16"),
        ("512 precision=tf32", "wgmma:swap=1,tile_n=256", "m64n256k8.f32.tf32.tf32"),
        ("512 dtype=f16", "wgmma:tile_n=160,blocks=2,pingpong=1", "m64n160k16.f32.f16.f16"),
        ("512:nt groups=8 dtype=bf16", "wgmma", "m64n128k16.f32.bf16.bf16"),
        ("conv2d 8x20x9x9:32x3x3 pad=1 dtype=f16 bias", "wgmma", "m64n128k16.f32.f16.f16"),
        ("conv3d 2x16x5x9x9:64x3x3x3 channels_last dtype=bf16", "wgmma", "m64n128k16.f32.bf16.bf16"),
        ("512 precision=split", "wgmma:tile_n=96", "m64n96k8.f32.tf32.tf32"),
        ("512 precision=split", "wgmma:tile_n=32,stream_a=1", "m64n32k8.f32.tf32.tf32"),
        ("512:nt dtype=i8", "wgmma", "m64n128k32.s32.s8.s8"),
        ("512:nt dtype=e4m3 b=e5m2", "wgmma", "m64n128k32.f32.e4m3.e5m2"),
    ] {
        let ptx = ptx(problem, config, "sm_90");
        let always = [".target sm_90a", "wgmma.fence", "wgmma.commit_group", "wgmma.wait_group", "tensormap.replace"];
        always.iter().chain([&product]).for_each(|text| assert!(has(&ptx, text), "{problem} has no {text}"));
        assert!(!ptx.contains("//sm_90a"));
    }
}

#[test]
fn mma_compiles_with_quantized_weights_that_are_decoded_in_registers() {
    let few = ptx("8x4096x4096:nt dtype=f16 b=q4_k", "qmma", "sm_80");
    assert!(has(&few, "m16n8k16.row.col.f32.f16.f16.f32") && has(&few, "cp.async.cg"));
    let many = ptx("512x4096x4096:nt dtype=bf16 b=q6_k", "qwgmma", "sm_90");
    assert!(has(&many, "k16.f32.bf16.bf16") && !many.contains("//sm_90a"));
}

/// PoCL, described as a Hopper GPU, is a driver that rejects all PTX.
#[test]
fn a_driver_that_fails_the_self_tests_gets_the_next_family_and_is_not_asked_again() {
    let Description { architecture, kind, driver, .. } = samples::hopper();
    let claimed =
        Description { architecture, kind, driver, vendor: String::new(), ..describe(pocl()).clone() }.identified();
    let (device, sandbox) = (pretend(pocl(), claimed), Sandbox::new());
    let builder = || untuned(pocl()).precision(Precision::Tf32).cache(sandbox.path("cache"));
    let (a, b) = (integers((512, 512), 1), integers((512, 512), 2));
    let op: Op = "gemm 512 precision=tf32".parse().unwrap();
    assert_eq!(op.defaults(describe(device))[0].family().name, "wgmma");

    // At first, a self-test or two for each family, and the kernel that runs.
    for builds in [3..=4, 0..=0] {
        let engine = engine_on(device, builder()).unwrap();
        assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b));
        assert!(engine.explain(&a, &b).unwrap().config().starts_with("tiled:"));
        assert!(builds.contains(&engine.statistics().builds), "{:?}", engine.statistics());
    }
    let pinned = engine_on(device, builder().pin("wgmma")).unwrap();
    assert!(matches!(pinned.gemm(&a, &b), Err(Error::SelfTest { feature: "wgmma", .. })));

    let updated = pretend(pocl(), Description { driver: "999.1".into(), ..describe(device).clone() });
    let pinned = engine_on(updated, builder().pin("wgmma")).unwrap();
    assert!(pinned.gemm(&a, &b).is_err() && pinned.statistics().builds == 1);
}

/// A peak is right only if no compiler can drop or merge what its probe claims to do.
#[test]
fn probes_compile_to_as_many_instructions_as_they_count() {
    for (architecture, unit, instruction, operations) in [
        ("sm_80", Unit::F32, "fma.rn.f32", 2 * 256),
        ("sm_80", Unit::F64, "fma.rn.f64", 2 * 256),
        ("sm_80", Unit::MatrixF16, "m16n8k16.row.col.f32.f16", 8 * 2 * 16 * 8 * 16),
        ("sm_86", Unit::MatrixTf32, "m16n8k8.row.col.f32.tf32", 8 * 2 * 16 * 8 * 8),
        ("sm_80", Unit::MatrixF64, "m8n8k4.row.col.f64", 8 * 2 * 8 * 8 * 4),
        ("sm_90", Unit::MatrixF64, "m16n8k8.row.col.f64", 8 * 2 * 16 * 8 * 8),
        ("sm_90", Unit::MatrixF16, "m64n256k16.f32.f16", 2 * 2 * 64 * 256 * 16),
        ("sm_90", Unit::MatrixTf32, "m64n256k8.f32.tf32", 2 * 2 * 64 * 256 * 8),
    ] {
        let probe =
            Probe::new(unit, &Description { architecture: architecture.into(), ..samples::hopper() }.identified())
                .unwrap();
        let Plan { source, launches, .. } = probe.plan(1);
        let Arg::Int(passes) = launches[0].args[1] else { panic!("{launches:?}") };
        let count = compile(&source.render(), &samples::hopper()).matches(instruction).count();
        assert_eq!(count * operations * passes as usize, probe.work, "{unit} on {architecture}");
    }
}
