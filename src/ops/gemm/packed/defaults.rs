//! Points of the packed family that are worth trying before anything is measured.

use super::FAMILY;
use crate::ops::gemm::Gemm;
use crate::types::{Config, Description};

/// With no more rows or columns than these, an element of the other input is used too seldom to be worth packing.
const FEW: usize = 32;

/// A product is deep when k is this many times m + n. A split of k then shares the packing as well as the sums.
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
    // Rows of a transposed A lie far apart, and panels bring them together.
    general.sort_by_key(|settings| !gemm.a.along_k && settings.contains("pack_a=0"));
    // B times i takes registers too, which only the smallest micro-kernel has to spare.
    if gemm.math.types.a.is_complex() && registers == 16 {
        general.rotate_right(1);
    }
    let (narrow, is_narrow) = match gemm.im2col {
        None => (narrow(gemm, registers), gemm.m.min(gemm.n) <= FEW),
        Some(_) => (vec![format!("micro_m={},micro_vectors=4,block_n=256", gemm.m.clamp(1, 2))], gemm.m <= 2),
    };
    let settings = if is_narrow { [narrow, general] } else { [general, narrow] };

    let is_deep = gemm.batch == 1 && gemm.k >= DEEP * (gemm.m + gemm.n);
    let split_k = if is_deep { 1 << device.compute_units.min(64).ilog2() } else { 1 };
    let config = |settings: &String| FAMILY.config(&format!("vector={vector},split_k={split_k},{settings}")).ok();
    settings.iter().flatten().filter_map(config).collect()
}

/// These read the large input once, where it lies: as B if it runs along its side of C, and otherwise as A.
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
    // With enough columns to fill two vectors, the outer product loads less.
    both.rotate_left(usize::from(few >= registers));
    both
}
