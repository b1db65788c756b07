//! The `packed` family's default configs, which are tried before anything is measured.

use super::{FAMILY, Knobs};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::families::ranked;
use crate::types::{Config, Description};

/// With no more rows or columns than these, an element of the other input is used too seldom to be worth packing.
const FEW: usize = 32;

/// Under this many rows and columns, the edge of C takes much of the time. From a k of this size, the estimates hold.
const SMALL: usize = 256;

/// A GEMM is deep when k is this many times m + n. Split-K then divides the packing among the cores too.
const DEEP: usize = 16;

/// Micro-kernels that fill the register file, for AVX-512's 32 registers and for 16.
const GENERAL_32: &[&str] = &[
    "micro_m=6,micro_vectors=4,pack_a=0,strips=1,block_n=256,block_k=512",
    "micro_m=6,micro_vectors=4,pack_a=1,strips=8,block_n=1024,block_k=512",
    "micro_m=8,micro_vectors=3,pack_a=0,strips=1,block_n=384,block_k=384",
    "micro_m=12,micro_vectors=2,pack_a=1,strips=16,block_n=1024,block_k=256",
];
const GENERAL_16: &[&str] = &[
    "micro_m=6,micro_vectors=2,pack_a=1,strips=4,block_n=1024,block_k=1024",
    "micro_m=6,micro_vectors=2,pack_a=1,strips=16,block_n=1024,block_k=256",
    "micro_m=6,micro_vectors=2,pack_a=0,strips=1,block_n=256,block_k=384",
    "micro_m=4,micro_vectors=2,pack_a=1,strips=16,block_n=512,block_k=256",
];

/// The most promising come first.
pub fn defaults(gemm: &Gemm, device: &Description) -> Vec<Config> {
    if !device.can.is_serial {
        return Vec::new();
    }
    let vector = 1 << device.vector_width.clamp(4, 16).ilog2();
    let (registers, general) = if vector == 16 { (32, GENERAL_32) } else { (16, GENERAL_16) };
    let mut general: Vec<String> = general.iter().map(|&settings| settings.to_owned()).collect();
    let reads_a_in_place = |settings: &str| FAMILY.config(settings).is_ok_and(|it| Knobs::from(&it).pack_a == 0);
    // Configs that pack A come first if it is transposed, since its values of k are then far apart in memory.
    general.sort_by_key(|settings| !gemm.a.along_k && reads_a_in_place(settings));
    // A complex GEMM also holds B times i in registers, which only the smallest micro-kernel has to spare.
    if gemm.math.types.a.is_complex() && registers == 16 {
        general.rotate_right(1);
    }
    let (narrow, is_narrow) = match gemm.im2col {
        None if gemm.is_quantized() => (Vec::new(), false),
        None => (narrow(gemm, registers), gemm.m.min(gemm.n) <= FEW),
        Some(im2col) if im2col.channels_last => {
            (vec![format!("micro_m={},micro_vectors=2,block_k=512", registers * 3 / 8)], gemm.n <= FEW)
        }
        Some(_) => (vec![format!("micro_m={},micro_vectors=4,block_n=256", gemm.m.clamp(1, 2))], gemm.m <= 2),
    };
    let settings = if is_narrow { [narrow, general] } else { [general, narrow] };

    let config = |settings: &String| {
        Some(with_split_k(gemm, FAMILY.config(&format!("vector={vector},{settings}")).ok()?, device))
    };
    let mut configs: Vec<Config> = settings.iter().flatten().filter_map(config).collect();
    if is_narrow && gemm.im2col.is_none() && gemm.m.max(gemm.n) < SMALL && gemm.k >= SMALL {
        configs.extend(small(gemm, registers).iter().filter_map(config));
        configs = ranked(configs.into_iter(), |it| gemm.time(it, device)).into_iter().map(|(_, it)| it).collect();
    }
    configs
}

/// Gives a deep GEMM a split for each core.
pub fn with_split_k(gemm: &Gemm, config: Config, device: &Description) -> Config {
    if gemm.batch > 1 || gemm.k < DEEP * (gemm.m + gemm.n) {
        return config;
    }
    let splits = 1 << device.compute_units().min(64).ilog2();
    config.clone().with_settings(&format!("split_k={splits}")).unwrap_or(config)
}

/// Configs for a C that is small each way: dot products, and narrow panels, which waste less at its edge.
fn small(gemm: &Gemm, registers: usize) -> Vec<String> {
    let orders = [(0, gemm.m, gemm.n), (1, gemm.n, gemm.m)];
    let configs = orders.into_iter().flat_map(|(swap, m, n)| {
        let (rows, columns) = (m.clamp(1, registers / 8), n.clamp(1, 4));
        let dots = format!("dots=1,micro_m={rows},micro_vectors={columns},unroll=2,block_k=512");
        let rows = m.clamp(1, 4);
        let panels = (1..=3).map(move |vectors| format!("micro_m={rows},micro_vectors={vectors},pack_b=0,block_k=128"));
        panels.chain([dots]).map(move |settings| format!("swap={swap},strips=8,{settings}"))
    });
    configs.collect()
}

/// Configs for a small m or n. They read the large input once and in place: as B if it is contiguous along its axis of
/// C, and as A if it is K-major.
fn narrow(gemm: &Gemm, registers: usize) -> Vec<String> {
    let (few, large, is_a) = if gemm.m <= gemm.n { (gemm.m, gemm.b, false) } else { (gemm.n, gemm.a, true) };
    let swap = u32::from(large.along_k != is_a);
    if !large.along_k {
        let (rows, vectors) = if few <= 2 { (few, 4) } else { (4, if registers > 16 { 4 } else { 3 }) };
        let blocks = "pack_a=1,pack_b=0,strips=8,block_n=2048,block_k=16";
        return vec![format!("swap={swap},micro_m={rows},micro_vectors={vectors},{blocks}")];
    }
    let blocks = "pack_a=0,strips=1,block_n=64,block_k=4096";
    let (rows, columns) = if few <= 2 { (4, few) } else { (registers * 3 / 16, 4) };
    let mut both = vec![
        format!("swap={swap},dots=1,micro_m={rows},micro_vectors={columns},unroll=2,{blocks}"),
        format!("swap={swap},micro_m={},micro_vectors=2,{blocks}", registers * 3 / 8),
    ];
    // With enough columns to fill two vectors, the outer-product micro-kernel loads less.
    both.rotate_left(usize::from(few >= registers));
    both
}
