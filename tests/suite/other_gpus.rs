//! What the drivers of AMD, Intel and mobile GPUs do, under a mock loader that gives their answers.

use std::fs;

use gemm_tune::internals::{Context, Op, describe, load, typical_device};
use gemm_tune::ndarray::s;
use gemm_tune::{Device, Error, OptimizedKernelEngine, f16};

use crate::device::convolution::check_small_layers;
use crate::device::groups::check_small_groups;
use crate::device::rows::check_config;
use crate::device::types::{check_conversions, check_product};
use crate::device::{bytes, quantized};
use crate::support::*;

fn card() -> &'static Device {
    &gemm_tune::devices().unwrap()[0]
}

/// An engine with the mock's own database and cache.
fn engine() -> OptimizedKernelEngine {
    OptimizedKernelEngine::builder().device(0).note_wanted(false).build().unwrap()
}

fn run_on(cards: &str) {
    let warnings = passes(&mut Mock::new().showing(cards, this_test(&[], cards)()));
    assert!(!warnings.contains("warning"), "{warnings}");
}

#[test]
fn every_card_gets_its_architecture_and_the_larger_comes_first() {
    let rows = json(&mut Mock::new().command("rx590-2024 rx7900 mi210 a770 b580 adreno mali", "devices"));
    let found: Vec<&str> = rows.iter().map(|row| row["architecture"].as_str().unwrap()).collect();
    assert_eq!(found, ["gfx90a", "gfx1100", "gfx803", "dg2", "bmg", "mali-g52", "adreno-640"]);
    assert_eq!(rows[2]["name"], "AMD Radeon RX 590 Series (polaris10)");
}

#[test]
fn a_card_keeps_its_winners_through_every_name_that_mesa_gives_it() {
    let mock = Mock::new();
    let source =
        |card: &str, size: u32| json(&mut mock.command(card, &format!("select --shapes {size}")))[0]["source"].clone();
    // The first release kept `radeonsi` in a name, so an update gave the card a second row.
    invent_sweep(&mock.0.db(), &named("Radeon RX 590 Series (polaris10)"), &[64], 1.0);
    invent_sweep(&mock.0.db(), &named("other"), &[512], 1.0);
    mock.0
        .sql()
        .execute("UPDATE device SET name = 'Radeon RX 590 Series (radeonsi, polaris10)' WHERE id = 2", [])
        .unwrap();
    fs::write(mock.0.path("old.jsonl"), mock.0.output("db export")).unwrap();
    let count = |table: &str| mock.0.value::<u32>(&format!("SELECT count(*) FROM {table}"));
    let trials = count("trial");

    for card in ["rx590-2022", "rx590-2024", "rx590-2025"] {
        assert_eq!([source(card, 64), source(card, 512)], ["stale", "stale"], "{card}");
    }
    assert_eq!(source("rx6800-mesa", 64), "default");

    run(&mut mock.command("rx590-2024", "bench --shapes 16"));
    mock.0.output("db import old.jsonl");
    assert_eq!([count("device"), count("best"), count("trial")], [1, 2, trials]);
    assert_eq!(mock.0.value::<String>("SELECT name FROM device"), "AMD Radeon RX 590 Series (polaris10)");
}

#[test]
fn a_card_that_two_platforms_list_is_swept_once() {
    let mock = Mock::new();
    let output =
        mock.command("rx6800-mesa rx6800-rocm mali", &sweep_of(1, "--device all --shapes 16")).output().unwrap();
    assert!(stderr(&output).contains("device 1, which is the same card as device 0"), "{}", stderr(&output));
    let swept: String = mock.0.value("SELECT group_concat(device) FROM (SELECT device FROM best ORDER BY device)");
    assert_eq!(swept, "Mali-G52 r1p0,gfx1030");
}

#[test]
fn rusticl_with_no_device_names_its_variable() {
    refuses(&mut Mock::new().command("no-gpu", "devices"), "RUSTICL_ENABLE names its driver: radeonsi for AMD");
}

#[test]
fn androids_loader_is_found_among_the_vendors_libraries() {
    let mock = Mock::new();
    fs::create_dir_all(mock.0.path("system/vendor/lib64/egl")).unwrap();
    fs::copy(mock.library(), mock.0.path("system/vendor/lib64/egl/libGLES_mali.so")).unwrap();
    fs::write(mock.0.path("libOpenCL.so"), "not a library").unwrap();
    let mut devices = mock.command("mali", "devices");
    devices.env_remove("OPENCL_DYLIB_PATH").env("LD_LIBRARY_PATH", mock.0.path(""));
    assert_eq!(json(devices.env("ANDROID_ROOT", mock.0.path("system")))[0]["name"], "Mali-G52 r1p0");
}

#[test]
fn a_long_call_is_cut_into_parts_that_cover_it_once() {
    when_isolated(|_| {
        let engine = engine();
        let (a, b, old) = (integers((520, 900), 1), integers((900, 516), 2), integers((520, 516), 3));
        engine.explain(&a, &b).unwrap();
        for call in 0..3 {
            take_logged("launch");
            let mut c = old.clone();
            engine.gemm_into(1.0, &a, &b, 1.0, &mut c).unwrap();
            assert!(c == host_gemm(&a, &b) + &old);
            let parts = take_logged("launch");
            assert!(parts.len() > 1 || call > 0, "an untimed kernel was trusted");
            assert!(parts.windows(2).all(|pair| pair[1][0] == pair[0][0] + pair[0][1]), "{parts:?}");
        }
        let small = integers((8, 8), 1);
        engine.explain(&small, &small).unwrap();
        take_logged("launch");
        engine.gemm(&small, &small).unwrap();
        assert_eq!(take_logged("launch").len(), 1);
    });
    run_on("mali");
}

#[test]
fn one_work_group_never_gets_a_k_that_would_outlast_the_watchdog() {
    when_isolated(|_| {
        let (a, b) = (integers((4, 2_000_000), 1), integers((2_000_000, 4), 2));
        assert_eq!(engine().gemm(&a, &b).unwrap(), host_gemm(&a, &b));
        let error = untuned(card()).pin("float4-small").build().unwrap().gemm(&a, &b).unwrap_err();
        assert!(error.to_string().contains("watchdog"), "{error}");
    });
    run_on("mali");
}

#[test]
fn a_kernels_own_group_limit_is_remembered_by_later_processes() {
    when_isolated(|process| {
        let (a, b) = (integers((70, 20), 1), integers((20, 70), 2));
        let pinned = OptimizedKernelEngine::builder().device(0).pin("float4-clover").build().unwrap();
        assert!(matches!(pinned.gemm(&a, &b), Err(Error::GroupLimit { size: 256, limit: 64, .. })));
        assert_eq!(engine().gemm(&a, &b).unwrap(), host_gemm(&a, &b));
        assert_eq!(take_logged("build").is_empty(), process == "second");
    });
    let mock = Mock::new();
    for process in ["first", "second"] {
        passes(mock.showing("adreno", this_test(&[], process)()).env("MOCK_GROUP_LIMIT", "64"));
    }
}

#[test]
fn every_operation_has_a_default_within_a_group_limit_of_64() {
    when_isolated(|_| {
        let engine = engine();
        check_product::<f16>(&engine, [2, 70, 90, 64], 0b010);
        check_conversions(&engine);
        check_small_layers(&engine);
        check_small_groups(&engine);
        quantized::check_product::<f32>(&engine, "q4_k", [1, 1, 70, 512]);
        bytes::check_integers(&engine, [1, 33, 20, 70], 0b010, 1);
        let (context, device) = (Context::new(card(), None).unwrap(), describe(card()));
        for problem in ["map 5000 x+1", "reduce 40x900 sum", "rows 37x1000 softmax", "attention 1x300x64 heads=2"] {
            let op: Op = problem.parse().unwrap();
            let is_within = |config: &_| {
                op.plan(config, device).is_ok_and(|plan| plan.launches.iter().all(|it| it.group_size <= 64))
            };
            check_config(&context, &op, &op.defaults(device).into_iter().find(is_within).expect(problem));
        }
    });
    passes(Mock::new().showing("adreno", this_test(&[], "adreno")()).env("MOCK_GROUP_LIMIT", "64"));
}

#[test]
fn an_integrated_gpu_gets_large_arrays_with_no_copy_by_the_driver() {
    when_isolated(|_| {
        let (engine, array) = (engine(), integers((900, 1001), 1));
        for view in [array.view(), array.slice(s![..;-1, 1..;2]), array.t()] {
            assert!(engine.upload(&view).unwrap().to_array().unwrap() == view);
        }
        assert_eq!(take_logged("copy"), [[0; 0]; 0]);
    });
    run_on("mali");
}

#[test]
fn a_driver_whose_half_loads_flush_subnormals_gets_integer_conversions() {
    when_isolated(|_| check_conversions(&engine()));
    let flushing = "#undef vload_half\n\
        #define vload_half(i, p) ((*(const ushort*)(p) & 0x7C00) == 0 ? 0.0f : _cl_vload_half(i, p))\n";
    let warnings = passes(&mut Mock::new().with_model(flushing).showing("adreno", this_test(&[], "adreno")()));
    assert!(!warnings.contains("warning"), "{warnings}");
}

#[test]
fn a_gemv_adds_its_slices_within_subgroups_where_those_divide_them() {
    when_isolated(|model| {
        let context = Context::new(card(), None).unwrap();
        let cases = [
            ("1x9x999:nt", "tiled:stages=0,tile_m=1,thread_m=1,tile_n=4,thread_n=2,tile_k=2"),
            ("1x9x512:nt b=q4_0", "qgemv:thread_n=1"),
        ];
        for ((problem, config), slices) in cases.into_iter().flat_map(|case| [8, 32].map(|slices| (case, slices))) {
            let op: Op = format!("gemm {problem}").parse().unwrap();
            let config = op.parse_config(&format!("{config},slices={slices}")).unwrap();
            match model {
                "right" => check_config(&context, &op, &config),
                _ => assert_eq!(
                    load(&context, &op, &config, &op.plan(&config, describe(card())).unwrap()).is_ok(),
                    slices == 8
                ),
            }
        }
    });
    for (role, model) in [("right", MATRIX_MODEL), ("wrong", &MATRIX_MODEL.replace("lane < 16", "lane < 15"))] {
        passes(&mut Mock::new().with_model(model).showing("a770", this_test(&[], role)()));
    }
}

/// The first defaults of a square, a GEMV, few rows in both layouts, a small C with a deep k, and quantized weights.
#[test]
fn the_portable_defaults_compile_with_no_spill_and_room_for_two_waves() {
    for architecture in ["gfx803", "gfx1030", "gfx1100", "dg2"] {
        let device = typical_device(architecture).unwrap();
        for shape in [
            "4096",
            "1x4096x4096:nt dtype=f16",
            "8x4096x4096",
            "8x4096x4096:nt",
            "96x96x20000:tn",
            "4x4096x4096:nt b=q6_k",
        ] {
            let op: Op = format!("gemm {shape}").parse().unwrap();
            let plan = op.defaults(&device).iter().find_map(|config| op.plan(config, &device).ok()).unwrap();
            let Compiled { assembly, spills } = compile_for_gpu(&plan.source, architecture);
            let is_crowded = assembly.split("; Kernel info").any(|kernel| {
                kernel.lines().find_map(|line| line.strip_prefix("; Occupancy: ")).is_some_and(|waves| waves == "1")
            });
            assert!(!spills && !is_crowded, "{op} on {architecture}");
        }
    }
}

#[test]
fn a_mobile_gpus_default_needs_no_local_memory_and_a_small_group() {
    for (architecture, shape) in [("mali-g78", "1024"), ("adreno-740", "1024"), ("adreno-740", "100x3000x700:nt")] {
        let (op, device): (Op, _) = (format!("gemm {shape}").parse().unwrap(), typical_device(architecture).unwrap());
        let plan = op.defaults(&device).iter().find_map(|config| op.plan(config, &device).ok()).unwrap();
        assert!(plan.source.constant("STAGES") == 0 && plan.launches[0].group_size <= 128, "{op} on {architecture}");
    }
}

#[test]
fn one_command_checks_tunes_and_times_a_card_and_writes_a_file_with_no_path() {
    // The card has no model of its matrix cores, so the compiler's log of their failure names a file.
    let mock = Mock::new();
    let output = mock.command("rx9070", "contribute --budget 2 --out card.jsonl").output().unwrap();
    let (printed, file) = (stdout(&output), fs::read_to_string(mock.0.path("card.jsonl")).unwrap());
    assert!(stderr(&output).contains("error: 3 checks failed"), "{printed}{}", stderr(&output));
    for family in ["tiled", "qgemv", "direct", "winograd", "packs", "tree", "lanes", "flash"] {
        assert!(printed.contains(&format!("ok      {family} ")), "{family}: {printed}");
    }
    assert!(printed.contains("FAILED  wmma") && file.contains("<path>"), "{printed}");
    assert!(!file.contains("/tmp") && !file.contains(".cache"), "{file}");

    mock.0.output("db import card.jsonl --db theirs.db");
    let rows = mock.0.output("db export --db theirs.db");
    assert_eq!(rows.lines().count(), file.lines().count() - 1);
    assert_eq!(rows.lines().count(), mock.0.output("db export").lines().count());
    refuses(&mut mock.command("rx9070", "contribute --out card.jsonl"), "it exists");
}
