use super::*;

fn format(name: &str) -> BlockFormat {
    BlockFormat::named(name).unwrap()
}

#[test]
fn a_block_of_q4_0_decodes_to_its_low_nibbles_and_then_its_high_ones() {
    let bytes =
        [&f16::from_f32(0.5).to_le_bytes()[..], &Vec::from_iter((0..16).map(|at| at | (15 - at) << 4))].concat();
    let q4_0 = format("Q4_0");
    let weights = Vec::from_iter(q4_0.weights(&q4_0.blocks(&bytes).next().unwrap()));
    assert_eq!(weights, Vec::from_iter((0..16).chain((0..16).rev()).map(|code| (code - 8) as f32 / 2.0)));
}

#[test]
fn repacking_adds_at_most_a_tenth_from_a_k_of_512_on() {
    for format in BlockFormat::all() {
        for k in (format.block_size()..20_000).step_by(format.block_size()) {
            let (packed, given) = (RowLayout { format, k }.bytes(), format.gguf_bytes(k));
            assert!(packed as f64 <= 1.1 * given as f64 || (k < 512 && packed <= given + 32), "{format:?} at {k}");
        }
    }
}

#[test]
fn the_factor_brings_any_rows_largest_weight_into_the_top_of_f16() {
    for format in BlockFormat::all() {
        for byte in [0x12, 0x35, 0x7B, 0xC4, 0xF3] {
            let (given, layout) = (vec![byte; format.block_bytes], RowLayout { format, k: format.block_size() });
            let mut row = vec![0; layout.bytes()];
            layout.pack(format.blocks(&given), &mut row);
            let factor = f32::from_le_bytes(*row.last_chunk().unwrap());
            let block = format.blocks(&given).next().unwrap();
            let largest = format.weights(&block).fold(0.0, |most, weight| weight.abs().max(most)) * factor;
            assert!((128.0..32768.0).contains(&largest), "{format:?} of {byte}: {largest}");
        }
    }
}
