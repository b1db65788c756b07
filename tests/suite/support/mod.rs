//! Devices, data and sandboxes for the tests.

mod backlog;
mod browser;
mod clang;
mod configs;
mod history;
mod mock;
mod numbers;
mod process;
mod sandbox;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use backlog::*;
pub use browser::*;
pub use clang::*;
pub use configs::*;
use gemm_tune::internals::{Config, Op, describe};
use gemm_tune::ndarray::{Array2, ArrayRef2};
use gemm_tune::{Device, DeviceKind, EngineBuilder, OptimizedKernelEngine, Precision};
pub use history::*;
pub use mock::*;
pub use numbers::*;
pub use process::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
pub use sandbox::*;

pub const PRESETS: [&str; 7] =
    ["float4-clover", "float4-small", "float4-vec", "register-tiled", "gcn4-vec4", "gcn4-streaming", "gcn4-ultra"];

/// The tiled family's double-buffered loop with both splits of k. Its small register tile shortens its builds.
pub const SPLIT_BOTH_WAYS: &str = "tiled:tile_m=16,tile_n=32,tile_k=4,thread_m=2,stages=2,slices=2,wave=16";

/// A limit that work does not reach, however slow the machine is.
pub const AMPLE: Duration = Duration::from_secs(1200);

/// The arguments of a sweep that ends after so many configs of each problem, and never by the clock.
pub fn sweep_of(configs: usize, options: &str) -> String {
    format!("sweep --max-configs {configs} --budget {} {options}", AMPLE.as_secs())
}

fn devices() -> &'static [Device] {
    gemm_tune::devices().unwrap()
}

pub fn device_on(platform: &str) -> &'static Device {
    let found = devices().iter().find(|device| describe(device).platform == platform);
    found.unwrap_or_else(|| panic!("no device of {platform} is installed; run scripts/test"))
}

pub fn pocl() -> &'static Device {
    device_on("Portable Computing Language")
}

/// The device that `GEMM_TUNE_DEVICE` names, or else PoCL's.
pub fn device() -> &'static Device {
    let named = std::env::var("GEMM_TUNE_DEVICE").ok();
    named.map_or_else(pocl, |index| &devices()[index.parse::<usize>().unwrap()])
}

/// Binaries that tests share, and keep from one run to the next.
pub fn shared_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels")
}

pub fn test_data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(path)
}

/// A path in the folder of outside data, which lies beside the project. With no such folder, a test is skipped.
pub fn outside_data(path: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    if !folder.is_dir() {
        // The harness would hide what `eprintln!` says in a test that passes.
        std::io::stderr().write_all(format!("skipped: there is no {}\n", folder.display()).as_bytes()).unwrap();
    }
    folder.is_dir().then(|| folder.join(path))
}

/// An engine's settings, with no tuning results and nothing of the user's.
pub fn untuned(device: &Device) -> EngineBuilder {
    let builder = OptimizedKernelEngine::builder().device(device.index()).precision(Precision::Ieee);
    builder.database(shared_cache().join("absent.db")).note_wanted(false).cache(shared_cache())
}

/// A fixed but irregular number from `-reach` to `reach`.
pub fn scatter(i: usize, j: usize, reach: i32) -> i32 {
    SmallRng::seed_from_u64((i * 100_003 + j) as u64).random_range(-reach..=reach)
}

/// The families that can multiply `T` on a device.
pub fn families<T: Number>(device: &Device, precision: Precision) -> Vec<&'static str> {
    families_for(device, &format!("gemm 64 dtype={} precision={precision}", T::NAME))
}

pub fn families_for(device: &Device, problem: &str) -> Vec<&'static str> {
    let op: Op = problem.parse().unwrap();
    let fits = |name: &&str| op.fits(&op.parse_config(name).unwrap(), describe(device));
    op.families().iter().map(|family| family.name).filter(fits).collect()
}

/// An engine that is pinned to a random config of `family`, among those that fit `problem`.
pub fn randomly_pinned(device: &Device, problem: &str, family: &str, rng: &mut SmallRng) -> OptimizedKernelEngine {
    let op: Op = problem.parse().unwrap();
    let is_quick = |config: &Config| device.kind() != DeviceKind::Cpu || is_quick_to_build(config);
    let fits = |config: &Config| is_quick(config) && op.fits(config, describe(device));
    let config = draw_config(&op.parse_config(family).unwrap(), rng, fits);
    println!("{problem} with {config}");
    untuned(device).pin(config.to_string()).build().unwrap()
}

/// The device's own choice, and each of the tiled family's main loops. Then its families for tensor cores, which split
/// `f32`.
pub fn engines() -> Vec<OptimizedKernelEngine> {
    let pinned = ["float4-vec", "float4-small", SPLIT_BOTH_WAYS].map(|kernel| untuned(device()).pin(kernel));
    let matrix = families::<f32>(device(), Precision::Split).into_iter().filter(|family| family.ends_with("mma"));
    let matrix = matrix.map(|family| untuned(device()).precision(Precision::Split).pin(family));
    [untuned(device())].into_iter().chain(pinned).chain(matrix).map(|builder| builder.build().unwrap()).collect()
}

/// A choice's source, with one name for the two that a machine with no results can have, depending on its CPU.
pub fn tuned_or_not(source: &str) -> &str {
    if ["shipped", "default"].contains(&source) { "untuned" } else { source }
}

/// Small integers, none 0, whose sums are exact in any order.
pub fn integers(dim: (usize, usize), seed: u64) -> Array2<f32> {
    let mut rng = SmallRng::seed_from_u64(seed);
    Array2::from_shape_simple_fn(dim, || rng.random_range(1..=4) as f32 * if rng.random() { 1.0 } else { -1.0 })
}

/// A · B on the host.
pub fn host_gemm(a: &ArrayRef2<f32>, b: &ArrayRef2<f32>) -> Array2<f32> {
    a.mapv(f64::from).dot(&b.mapv(f64::from)).mapv(|sum| sum as f32)
}
