//! The formats, and their decoders. To add one, give it a line and a decoder here.
//!
//! Each decoder's comment lists the fields of a block in order. `d` and `m` are `f16`.

use half::f16;

use super::Scales::{Exponent, Half, Integer};
use super::Values::{Linear, Table};
use super::{BLOCK, Block, Definition, SUPER_BLOCK};

/// The non-linear levels of `iq4_nl` and `iq4_xs`.
const IQ4: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Twice the values of the 4-bit float E2M1.
const FP4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

macro_rules! formats {
    ($($name:ident: $gguf_type:expr, $block_bytes:expr, $bits:expr, $values:expr, $group:expr, $scales:expr,
       $has_min:expr, $decode:expr;)+) => {
        &[$(Definition {
            name: stringify!($name), gguf_type: $gguf_type, block_bytes: $block_bytes, bits: $bits, values: $values,
            group: $group, scales: $scales, has_min: $has_min, decode: $decode,
        }),+]
    };
}

pub static FORMATS: &[Definition] = formats! {
    //      type bytes bits values      group scales     min    decoder
    q4_0:   2,   18,   4, Linear(8),    32, Half,       false, q4_0;
    q4_1:   3,   20,   4, Linear(0),    32, Half,       true,  q4_1;
    q5_0:   6,   22,   5, Linear(16),   32, Half,       false, q5_0;
    q5_1:   7,   24,   5, Linear(0),    32, Half,       true,  q5_1;
    q8_0:   8,   34,   8, Linear(128),  32, Half,       false, q8_0;
    q2_k:   10,  84,   2, Linear(0),    16, Integer(4), true,  q2_k;
    q3_k:   11,  110,  3, Linear(4),    16, Integer(8), false, q3_k;
    q4_k:   12,  144,  4, Linear(0),    32, Integer(8), true,  q4_k;
    q5_k:   13,  176,  5, Linear(0),    32, Integer(8), true,  q5_k;
    q6_k:   14,  210,  6, Linear(32),   16, Integer(8), false, q6_k;
    iq4_nl: 20,  18,   4, Table(&IQ4),  32, Half,       false, q4_0;
    iq4_xs: 23,  136,  4, Table(&IQ4),  32, Integer(8), false, iq4_xs;
    mxfp4:  39,  17,   4, Table(&FP4),  32, Exponent,   false, mxfp4;
};

/// d, and the codes.
fn q4_0(bytes: &[u8], block: &mut Block) {
    block.groups[0][0] = half(bytes).to_bits();
    unpack::<4, 16>(&bytes[2..], &mut block.codes[..BLOCK], 0);
}

/// d, m, and the codes.
fn q4_1(bytes: &[u8], block: &mut Block) {
    block.groups[0] = [half(bytes), half(&bytes[2..])].map(f16::to_bits);
    unpack::<4, 16>(&bytes[4..], &mut block.codes[..BLOCK], 0);
}

/// d, the codes' fifth bits, and their low four.
fn q5_0(bytes: &[u8], block: &mut Block) {
    block.groups[0][0] = half(bytes).to_bits();
    unpack::<1, 1>(&bytes[2..], &mut block.codes[..BLOCK], 4);
    unpack::<4, 16>(&bytes[6..], &mut block.codes[..BLOCK], 0);
}

/// d, m, and the rest as in `q5_0`.
fn q5_1(bytes: &[u8], block: &mut Block) {
    q5_0(&bytes[2..], block);
    block.groups[0] = [half(bytes), half(&bytes[2..])].map(f16::to_bits);
}

/// d, and signed bytes.
fn q8_0(bytes: &[u8], block: &mut Block) {
    block.groups[0][0] = half(bytes).to_bits();
    block.codes.iter_mut().zip(&bytes[2..]).for_each(|(code, value)| *code = value.wrapping_add(128));
}

/// A byte for each group with its scale and min, the codes, d, and the d of the mins, which are subtracted.
fn q2_k(bytes: &[u8], block: &mut Block) {
    block.groups = std::array::from_fn(|group| [bytes[group] & 15, bytes[group] >> 4].map(u16::from));
    unpack::<2, 32>(&bytes[16..], &mut block.codes, 0);
    block.super_scales = [half(&bytes[80..]), -half(&bytes[82..])];
}

/// The codes' third bits, their low two, the scales' low four bits, their high two, and d.
fn q3_k(bytes: &[u8], block: &mut Block) {
    unpack::<1, 32>(bytes, &mut block.codes, 2);
    unpack::<2, 32>(&bytes[32..], &mut block.codes, 0);
    let mut scales = [0; 16];
    unpack::<4, 8>(&bytes[96..], &mut scales, 0);
    unpack::<2, 4>(&bytes[104..], &mut scales, 4);
    set_centred_scales(block, &scales, half(&bytes[108..]));
}

/// d, the d of the mins, which are subtracted, 12 bytes of scales and mins, and the codes.
fn q4_k(bytes: &[u8], block: &mut Block) {
    set_scales_and_mins(block, bytes);
    unpack::<4, 32>(&bytes[16..], &mut block.codes, 0);
}

/// As `q4_k`, with the codes' fifth bits before their low four.
fn q5_k(bytes: &[u8], block: &mut Block) {
    set_scales_and_mins(block, bytes);
    unpack::<1, 32>(&bytes[16..], &mut block.codes, 4);
    unpack::<4, 32>(&bytes[48..], &mut block.codes, 0);
}

/// The codes' low four bits, their high two, a signed byte for each scale, and d.
fn q6_k(bytes: &[u8], block: &mut Block) {
    unpack::<4, 64>(bytes, &mut block.codes, 0);
    unpack::<2, 32>(&bytes[128..], &mut block.codes, 4);
    block.groups = std::array::from_fn(|group| [bytes[192 + group].into(), 0]);
    block.super_scales[0] = half(&bytes[208..]);
}

/// d, the scales' high two bits, their low four, and the codes.
fn iq4_xs(bytes: &[u8], block: &mut Block) {
    let mut scales = [0; SUPER_BLOCK / BLOCK];
    unpack::<2, 1>(&bytes[2..], &mut scales, 4);
    unpack::<4, 1>(&bytes[4..], &mut scales, 0);
    set_centred_scales(block, &scales, half(bytes));
    unpack::<4, 16>(&bytes[8..], &mut block.codes, 0);
}

/// The exponent, and the codes.
fn mxfp4(bytes: &[u8], block: &mut Block) {
    block.groups[0][0] = bytes[0].into();
    unpack::<4, 16>(&bytes[1..], &mut block.codes[..BLOCK], 0);
}

fn half(bytes: &[u8]) -> f16 {
    f16::from_le_bytes([bytes[0], bytes[1]])
}

/// Adds a field of `BITS` bits to each of `numbers`, from bit `shift` up. Each `SPAN` bytes hold the fields of `SPAN`
/// numbers in their lowest bits, those of the next `SPAN` numbers above them, and so on until they are full.
fn unpack<const BITS: usize, const SPAN: usize>(bytes: &[u8], numbers: &mut [u8], shift: u32) {
    for (index, numbers) in numbers.chunks_exact_mut(SPAN).enumerate() {
        let (start, lowest) = (index * BITS / 8 * SPAN, index * BITS % 8);
        for (number, byte) in numbers.iter_mut().zip(&bytes[start..start + SPAN]) {
            *number |= (byte >> lowest & ((1 << BITS) - 1)) << shift;
        }
    }
}

/// For 6-bit scales that are stored with 32 added.
fn set_centred_scales(block: &mut Block, scales: &[u8], d: f16) {
    block.groups.iter_mut().zip(scales).for_each(|(group, scale)| group[0] = scale.wrapping_sub(32).into());
    block.super_scales[0] = d;
}

/// The first 16 bytes of `q4_k` and `q5_k`. After the two d, the first four scales and then the first four mins have
/// six bits of a byte each. The others keep their high two bits above those, and their low four in the last bytes.
fn set_scales_and_mins(block: &mut Block, bytes: &[u8]) {
    block.super_scales = [half(bytes), -half(&bytes[2..])];
    for group in 0..4 {
        let ([scale, min], low) = ([bytes[4 + group], bytes[8 + group]], bytes[12 + group]);
        block.groups[group] = [scale & 63, min & 63].map(u16::from);
        block.groups[4 + group] = [(scale >> 6 << 4) | (low & 15), (min >> 6 << 4) | (low >> 4)].map(u16::from);
    }
}
