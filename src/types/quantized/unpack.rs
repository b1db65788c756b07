//! Turns repacked rows back into GGUF's bytes.
//!
//! Repacking only moves bits, and inverts or repeats some. So its inverse is found by repacking each bit of a block
//! alone, and no format needs an encoder.

use super::RowLayout;

/// Where one bit of a block lies once it is repacked.
struct Moved {
    plane: usize,
    /// Within the block's part of the plane.
    bit: usize,
    is_inverted: bool,
}

fn bit_at(bytes: &[u8], bit: usize) -> bool {
    bytes[bit / 8] >> (bit % 8) & 1 == 1
}

impl RowLayout {
    /// Fills `gguf` with the rows that `repacked` holds. It is slow: about 100 MB a second.
    pub fn unpack(&self, repacked: &[u8], gguf: &mut [u8]) {
        let block = Self { k: self.format.block_size(), ..*self };
        let (moves, sizes, starts) = (block.moves(), block.plane_bytes(), self.starts());
        for (row, target) in repacked.chunks(self.bytes()).zip(gguf.chunks_mut(self.format.gguf_bytes(self.k))) {
            for (number, bytes) in target.chunks_mut(self.format.block_bytes).enumerate() {
                let planes = [0, 1, 2, 3].map(|plane| &row[(starts[plane] + number * sizes[plane]).min(row.len())..]);
                let read = |moved: &Moved| u8::from(bit_at(planes[moved.plane], moved.bit) != moved.is_inverted);
                for (byte, moves) in bytes.iter_mut().zip(moves.chunks(8)) {
                    *byte = moves.iter().rev().fold(0, |byte, moved| byte << 1 | read(moved));
                }
            }
        }
    }

    /// For a row of one block, the first place to which each of its bits goes.
    fn moves(&self) -> Vec<Moved> {
        let repacked = |bit: Option<usize>| {
            let (mut block, mut row) = (vec![0; self.format.block_bytes], vec![0; self.bytes()]);
            bit.into_iter().for_each(|bit| block[bit / 8] = 1 << (bit % 8));
            self.pack(self.format.blocks(&block), &mut row);
            row
        };
        let (zeros, starts) = (repacked(None), self.starts());
        let moved = |bit: usize| {
            let row = repacked(Some(bit));
            let byte = row.iter().zip(&zeros).position(|(one, zero)| one != zero).unwrap_or(0);
            let (bit, plane) = (
                8 * byte + (row[byte] ^ zeros[byte]).trailing_zeros() as usize,
                starts[1..].partition_point(|&start| start <= byte),
            );
            Moved { plane, bit: bit - 8 * starts[plane], is_inverted: bit_at(&zeros, bit) }
        };
        (0..8 * self.format.block_bytes).map(moved).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::super::{BlockFormat, GgufRows};

    #[test]
    fn any_bytes_come_back_as_they_were() {
        for format in BlockFormat::all() {
            let mut bytes = vec![0; 3 * format.gguf_bytes(768)];
            SmallRng::seed_from_u64(0).fill(&mut bytes[..]);
            let rows = GgufRows::new(&bytes, format.name, &[3, 768]).unwrap();
            let (mut repacked, mut back) = (vec![0; 3 * rows.layout.bytes()], vec![0; bytes.len()]);
            rows.repack(0, &mut repacked);
            rows.layout.unpack(&repacked, &mut back);
            assert!(back == bytes, "{format:?}");
        }
    }
}
