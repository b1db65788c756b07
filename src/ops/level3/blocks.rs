//! Divides a triangle into blocks, of which those with one shape are one batch of a GEMM.
//!
//! ```text
//! d
//! 1 d          d: on the diagonal
//! 2 2 d        1: a batch of two blocks
//! 2 2 1 d      2: one block, of twice the size
//! ```

use std::iter::successors;

use crate::types::{Description, Dtype, Layout};

/// A rank update halves its diagonal blocks at most this often. They then cost a 32nd of a GEMM too much.
const MAX_HALVINGS: usize = 4;

/// Blocks start at multiples of this, so that they are aligned as their matrix is.
const ALIGNMENT: usize = 16;

/// Blocks of one shape, each `step` rows and columns after the one before it.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    /// The first block's first row and column.
    pub corner: [usize; 2],
    pub shape: [usize; 2],
    pub entries: usize,
    pub step: usize,
}

impl Blocks {
    /// The block with these rows and columns.
    pub fn one(corner: [usize; 2], shape: [usize; 2]) -> Self {
        Self { corner, shape, entries: 1, step: 0 }
    }

    /// Their mirror image in the other triangle.
    pub fn t(self) -> Self {
        Self { corner: [self.corner[1], self.corner[0]], shape: [self.shape[1], self.shape[0]], ..self }
    }

    /// These blocks of a square matrix, as a batch.
    pub fn of(&self, matrix: Layout) -> Layout {
        self.batch(matrix, self.corner, self.shape, matrix.strides[0] + matrix.strides[1])
    }

    /// The whole rows of another matrix that have the numbers of the blocks' rows (axis 0) or columns (axis 1).
    pub fn rows_of(&self, matrix: Layout, axis: usize) -> Layout {
        self.batch(matrix, [self.corner[axis], 0], [self.shape[axis], matrix.shape[1]], matrix.strides[0])
    }

    fn batch(&self, matrix: Layout, [row, column]: [usize; 2], shape: [usize; 2], stride: isize) -> Layout {
        let shift = row as isize * matrix.strides[0] + column as isize * matrix.strides[1];
        let batch_stride = if self.entries > 1 { self.step as isize * stride } else { 0 };
        Layout {
            offset: matrix.offset.wrapping_add_signed(shift),
            shape,
            entries: self.entries,
            batch_stride,
            ..matrix
        }
    }

    fn exist(&self) -> bool {
        self.entries > 0 && self.shape[0] > 0
    }
}

/// The diagonal blocks of a matrix of this `order`. The last may be smaller than `size`.
pub fn on_diagonal(order: usize, size: usize) -> impl Iterator<Item = Blocks> {
    let (whole, rest) = (Blocks { corner: [0; 2], shape: [size; 2], entries: order / size, step: size }, order % size);
    [whole, Blocks::one([order - rest; 2], [rest; 2])].into_iter().filter(Blocks::exist)
}

/// All that lies below those blocks.
pub fn below_diagonal(order: usize, size: usize) -> impl Iterator<Item = Blocks> {
    let sizes = successors(Some(size), |size| Some(2 * size)).take_while(move |size| *size < order);
    let level = move |size: usize| {
        let (entries, rest) = (order / (2 * size), order % (2 * size));
        let last = Blocks::one([order - rest + size, order - rest], [rest.saturating_sub(size), size]);
        [Blocks { corner: [size, 0], shape: [size; 2], entries, step: 2 * size }, last]
    };
    sizes.flat_map(level).filter(Blocks::exist)
}

/// The size of a rank update's diagonal blocks, which are computed whole, into scratch. They are halved while the work
/// and the scratch traffic that this saves outweigh one more GEMM's launch and its pass over the inputs.
pub fn diagonal_size([order, k]: [usize; 2], dtype: Dtype, device: &Description) -> usize {
    let costs = device.ranking_costs();
    let (k, copied_element) = (k as f64, dtype.accumulator().size() as f64 * costs.copied_byte);
    let halved = |&size: &usize| {
        let saved_per_row = size as f64 * (k / 4.0 + copied_element) - k * copied_element;
        let saved = order as f64 * saved_per_row / f64::from(device.compute_units());
        (size > 4 * ALIGNMENT && saved > costs.reduction_launch).then(|| size.div_ceil(2).next_multiple_of(ALIGNMENT))
    };
    successors(Some(order), halved).take(MAX_HALVINGS + 1).last().unwrap_or(order)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;
    use crate::types::device::samples::hopper;

    #[test]
    fn the_blocks_cover_each_element_of_the_triangle_once() {
        for (order, size) in (1..70).flat_map(|order| [1, 3, 16, 80].map(|size| (order, size))) {
            let mut covered = Array2::<u32>::zeros((order, order));
            for Blocks { corner, shape, entries, step } in on_diagonal(order, size).chain(below_diagonal(order, size)) {
                for [row, column] in (0..entries).map(|entry| corner.map(|first| first + entry * step)) {
                    covered.slice_mut(s![row..row + shape[0], column..column + shape[1]]).mapv_inplace(|it| it + 1);
                }
            }
            let expected = Array2::from_shape_fn((order, order), |(i, j)| u32::from(j / size <= i / size));
            assert_eq!(covered, expected, "{order} in blocks of {size}");
        }
    }

    #[test]
    fn a_large_rank_update_does_little_over_half_of_a_gemms_work() {
        for order in [3000, 4096, 5001] {
            let size = diagonal_size([order; 2], Dtype::F32, &hopper());
            let blocks = on_diagonal(order, size).chain(below_diagonal(order, size));
            let elements: usize = blocks.map(|blocks| blocks.entries * blocks.shape[0] * blocks.shape[1]).sum();
            assert!(elements * 100 <= 54 * order * order, "{order} in blocks of {size}");
        }
        assert_eq!(diagonal_size([300, 300], Dtype::F32, &hopper()), 300);
    }
}
