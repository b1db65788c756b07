//! What all families need for a quantized B: the macros of `kernels/quantized/row.h`, and test data.

use half::f16;
use ndarray::{Array2, ShapeBuilder};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Gemm;
use crate::ops::Data;
use crate::types::quantized::{Block, RowLayout, Scales, Values};
use crate::types::source::constants;
use crate::types::{BlockFormat, Description, Source};

pub fn define(source: &mut Source, format: BlockFormat, device: &Description) {
    let layout = RowLayout { format, k: 0 };
    let [low_bits, high_bits] = layout.plane_bits();
    let (zero_point, table) = match format.values {
        Values::Linear(zero) => (zero, None),
        Values::Table(table) => (128, Some(table.map(|value| value.cast_unsigned().wrapping_add(128)))),
    };
    let macros = [
        ("B_QUANTIZED", 1),
        ("LOW_BITS", low_bits as u32),
        ("HIGH_BITS", high_bits as u32),
        ("ZERO_POINT", zero_point.into()),
        ("HAS_TABLE", table.is_some().into()),
        ("GROUP", format.group as u32),
        ("HAS_MIN", format.has_min.into()),
        ("SCALE_BITS", format.scales.bits()),
        ("SCALE_BYTES", layout.scale_bytes() as u32),
        ("SUPER_BLOCKS", matches!(format.scales, Scales::Integer(_)).into()),
    ];
    source.constants.extend(constants("", macros));
    let words = table.iter().flat_map(|table| table.as_chunks().0).map(|bytes| u32::from_le_bytes(*bytes));
    let names = ["TABLE_0", "TABLE_1", "TABLE_2", "TABLE_3"];
    source.definitions.extend(names.into_iter().zip(words.map(|word| format!("{word:#010x}u"))));
    source.flag("USES_F16", true);
    source.flag("NATIVE_F16", device.can.native_f16);
    source.flag("NATIVE_PERMUTE", device.can.native_permute);
}

/// The values of k that `load_activations` of `kernels/quantized/block.h` reads at once.
pub fn activation_width(gemm: &Gemm) -> u32 {
    if gemm.a.along_k && gemm.a.alignment >= 4 { 4 } else { 1 }
}

/// Random weights, k × n: their values, and their bytes with each column repacked.
pub fn example(format: BlockFormat, [k, n]: [usize; 2], data: Data) -> (Array2<f32>, Array2<i8>) {
    let (layout, mut rng) = (RowLayout { format, k }, SmallRng::seed_from_u64(data as u64));
    let (mut weights, mut bytes) = (Array2::zeros((k, n).f()), Array2::zeros((layout.bytes(), n).f()));
    let mut row = vec![0; layout.bytes()];
    for (mut weights, mut bytes) in weights.columns_mut().into_iter().zip(bytes.columns_mut()) {
        let blocks = Vec::from_iter((0..k / format.block_size()).map(|_| random_block(format, data, &mut rng)));
        weights.iter_mut().zip(blocks.iter().flat_map(|block| format.weights(block))).for_each(|(to, from)| *to = from);
        layout.pack(blocks.iter(), &mut row);
        bytes.iter_mut().zip(&row).for_each(|(to, from)| *to = from.cast_signed());
    }
    (weights, bytes)
}

/// A block with any codes, whose weights are at most about 4. Unless the data is random, each has at most 8 significant
/// bits, so that no type rounds it and sums are exact.
fn random_block(format: BlockFormat, data: Data, rng: &mut SmallRng) -> Block {
    let (mut block, is_random) = (Block::default(), data == Data::Random);
    let value_bits = if matches!(format.values, Values::Table(_)) { 7 } else { format.bits as i32 };
    let half = |exponent: i32, rng: &mut SmallRng| {
        let size = if is_random { rng.random_range(0.1..2.0) } else { f32::from(rng.random_range(1..=2_u8)) };
        f16::from_f32(libm::ldexpf(if rng.random() { size } else { -size }, exponent - value_bits))
    };
    rng.fill(&mut block.codes[..format.block_size()]);
    block.codes.iter_mut().for_each(|code| *code >>= 8 - format.bits);
    for field in block.groups[..format.block_size() / format.group].as_flattened_mut() {
        *field = match format.scales {
            Scales::Half => half(0, rng).to_bits(),
            Scales::Exponent => rng.random_range(122..=125),
            // A signed scale takes any byte, and an unsigned one has at most 6 bits.
            Scales::Integer(bits) if is_random => {
                rng.random_range(0..1 << if format.has_min { bits.min(6) } else { 8 })
            }
            Scales::Integer(_) if format.has_min => rng.random_range(1..=2),
            Scales::Integer(_) => {
                [1, 2, -1_i8, -2].map(|scale| u16::from(scale.cast_unsigned()))[rng.random_range(0..4_usize)]
            }
        };
    }
    block.super_scales = [(); 2].map(|()| half(if is_random { -5 } else { 0 }, rng));
    block
}
