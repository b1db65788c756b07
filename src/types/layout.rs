//! Where a matrix, or a batch of them, lies in a buffer.

use std::ops::Range;

use num_integer::gcd;

use crate::error::{Error, Result};

/// Element `(i, j)` of an entry is at `offset + entry * batch_stride + i * strides[0] + j * strides[1]`. All are
/// counted in elements, and strides may be zero or negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The position of the first entry's element `(0, 0)`.
    pub offset: usize,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// The steps to the next row and to the next column.
    pub strides: [isize; 2],
    /// The matrices in the batch.
    pub entries: usize,
    /// The step to the next batch entry.
    pub batch_stride: isize,
}

impl Layout {
    /// One matrix.
    pub fn matrix(offset: usize, shape: [usize; 2], strides: [isize; 2]) -> Self {
        Self { offset, shape, strides, entries: 1, batch_stride: 0 }
    }

    /// Matrices whose rows start `pitch` apart, one after another.
    #[inline]
    pub fn pitched(entries: usize, shape: [usize; 2], pitch: usize) -> Self {
        let batch_stride = if entries > 1 { shape[0].wrapping_mul(pitch) as isize } else { 0 };
        Self { offset: 0, shape, strides: [pitch as isize, 1], entries, batch_stride }
    }

    /// Matrices with no gaps, stored by rows or by columns.
    #[inline]
    pub fn dense(entries: usize, [rows, columns]: [usize; 2], by_columns: bool) -> Self {
        match by_columns {
            true => Self::pitched(entries, [columns, rows], rows).t(),
            false => Self::pitched(entries, [rows, columns], columns),
        }
    }

    /// A tensor that is stored by rows with no gaps, as the matrix whose rows run along its last axis.
    pub fn lines(shape: &[usize]) -> Self {
        let (&length, leading) = shape.split_last().unwrap_or((&1, &[]));
        Self::dense(1, [leading.iter().fold(1, |rows, &length| length.saturating_mul(rows)), length], false)
    }

    /// The same memory, with rows and columns exchanged.
    #[inline]
    pub fn t(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// The length and the stride of each axis: entries, rows and columns.
    #[inline]
    pub fn axes(&self) -> [(usize, isize); 3] {
        [(self.entries, self.batch_stride), (self.shape[0], self.strides[0]), (self.shape[1], self.strides[1])]
    }

    /// The number of elements, or `u128::MAX` if there are more.
    pub fn elements(&self) -> u128 {
        (self.shape[0] as u128 * self.shape[1] as u128).saturating_mul(self.entries as u128)
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries == 0 || self.shape.contains(&0)
    }

    /// The batch as one tall matrix, if each entry starts one row stride after the last row of the entry before it.
    pub fn stacked(&self) -> Option<Self> {
        let [rows, columns] = self.shape;
        let pitch = if rows == 1 { self.batch_stride } else { self.strides[0] };
        let fits = pitch.checked_mul(rows.try_into().ok()?) == Some(self.batch_stride);
        fits.then_some(Self::matrix(self.offset, [rows.checked_mul(self.entries)?, columns], [pitch, self.strides[1]]))
    }

    /// Whether it is row-major: whether neighbours along a row are closer in memory than neighbours down a column. A
    /// single row counts as row-major and a single column as column-major, whatever the unused stride says.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        let [down, along] = self.strides.map(isize::unsigned_abs);
        match self.shape {
            [0 | 1, _] => true,
            [_, 0 | 1] => false,
            _ => along == 1 || (down != 1 && along <= down),
        }
    }

    /// The widest vector into which every row divides with each vector aligned: a power of two up to `widest`. It is 1
    /// if any stride is negative, which TMA cannot follow.
    #[inline]
    pub fn row_alignment(&self, widest: u32) -> u32 {
        let [entry, row, _] = self.axes().map(|(length, stride)| if length > 1 { stride } else { 0 });
        if self.strides[1] != 1 || entry < 0 || row < 0 {
            return 1;
        }
        1 << (self.offset | self.shape[1] | (row | entry) as usize | widest as usize).trailing_zeros()
    }

    /// The part of a buffer of `len` elements that it reaches, or an error if it reaches outside.
    #[inline]
    pub fn span(&self, operand: &'static str, len: usize) -> Result<Range<usize>> {
        if self.is_empty() { Ok(0..0) } else { span(operand, self.offset, self.axes().into_iter(), len) }
    }

    /// False only if the two have no element in common, were they in one buffer.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let [Ok(one), Ok(two)] = [self, other].map(|layout| layout.span("", usize::MAX)) else { return false };
        // Blocks of one large matrix have overlapping address ranges, but each keeps to its own part of every row.
        let axes = |layout: &Self| layout.axes().into_iter().filter(|&(length, _)| length > 1);
        let long_steps = axes(self).chain(axes(other)).filter(|&(_, stride)| stride != 1);
        let pitch = long_steps.fold(0, |pitch, (_, stride)| gcd(pitch, stride.unsigned_abs())) as i128;
        let width = |layout| axes(layout).filter(|axis| axis.1 == 1).map(|axis| axis.0 as i128 - 1).sum::<i128>() + 1;
        let gap = (other.offset as i128 - self.offset as i128).checked_rem_euclid(pitch);
        let are_side_by_side = gap.is_some_and(|gap| gap >= width(self) && pitch - gap >= width(other));
        one.start < two.end && two.start < one.end && !are_side_by_side
    }

    /// Refuses a layout that cannot be written.
    pub fn check_writable(&self, operand: &'static str) -> Result<()> {
        if !are_disjoint(&mut self.axes()) && !self.is_empty() {
            let (shape, strides) = self.axes()[usize::from(self.entries == 1)..].iter().copied().unzip();
            return Err(Error::OverlappingOutput { operand, shape, strides });
        }
        Ok(())
    }
}

/// The part of a buffer of `len` elements that some axes reach from `offset`, or an error if they reach outside. Each
/// is a length, which is not 0, and a stride.
#[inline]
pub fn span(
    operand: &'static str,
    offset: usize,
    axes: impl Iterator<Item = (usize, isize)> + Clone,
    len: usize,
) -> Result<Range<usize>> {
    let reach = axes.map(|(length, stride)| (length - 1) as i128 * stride as i128);
    let first = reach.clone().fold(offset as i128, |sum, step| sum.saturating_add(step.min(0)));
    let last = reach.fold(offset as i128, |sum, step| sum.saturating_add(step.max(0)));
    if first < 0 || last >= len as i128 {
        return Err(Error::OutOfBounds { operand, first, last, len });
    }
    Ok(first as usize..last as usize + 1)
}

/// Whether each axis's stride exceeds the extent of all axes with smaller strides, so that no two elements coincide.
pub fn are_disjoint(axes: &mut [(usize, isize)]) -> bool {
    axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
    let mut steps =
        axes.iter().filter(|&&(length, _)| length > 1).map(|&(length, stride)| (stride.unsigned_abs(), length));
    let reach = steps.try_fold(0, |reach, (step, length)| {
        (step > reach).then(|| step.saturating_mul(length - 1).saturating_add(reach))
    });
    reach.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(offset: usize, shape: [usize; 2], strides: [isize; 2]) -> Layout {
        Layout::matrix(offset, shape, strides)
    }

    #[test]
    fn alignment_needs_offset_length_and_pitch_to_agree() {
        assert_eq!(layout(8, [3, 16], [20, 1]).row_alignment(4), 4);
        assert_eq!(layout(2, [3, 16], [20, 1]).row_alignment(4), 2);
        assert_eq!(layout(8, [3, 15], [20, 1]).row_alignment(4), 1);
        assert_eq!(layout(8, [3, 16], [17, 1]).row_alignment(4), 1);
        assert_eq!(layout(8, [1, 16], [17, 1]).row_alignment(4), 4);
        assert_eq!(layout(16, [3, 16], [16, -1]).row_alignment(4), 1);
        assert_eq!(layout(32, [3, 16], [-16, 1]).row_alignment(4), 1);
        assert_eq!(layout(8, [3, 16], [24, 1]).row_alignment(8), 8);
        assert_eq!(Layout { entries: 2, batch_stride: 62, ..layout(8, [3, 16], [20, 1]) }.row_alignment(4), 2);
    }

    #[test]
    fn spans_follow_negative_strides_and_never_overflow() {
        assert_eq!(layout(11, [3, 4], [-4, -1]).span("A", 12).unwrap(), 0..12);
        assert!(layout(10, [3, 4], [-4, -1]).span("A", 12).is_err());
        assert!(layout(usize::MAX, [usize::MAX; 2], [isize::MAX; 2]).span("A", 12).is_err());
        assert!(layout(0, [usize::MAX; 2], [isize::MIN; 2]).span("A", 12).is_err());
    }

    #[test]
    fn no_layout_with_a_repeated_element_is_writable() {
        for (rows, columns) in [(1, 1), (1, 3), (3, 1), (2, 3), (4, 2)] {
            for (down, along) in (-7..=7).flat_map(|down| (-7..=7).map(move |along| (down, along))) {
                let places: std::collections::HashSet<_> =
                    (0..rows).flat_map(|i| (0..columns).map(move |j| i * down + j * along)).collect();
                let writable = layout(99, [rows as usize, columns as usize], [down, along]).check_writable("C").is_ok();
                assert!(!writable || places.len() as isize == rows * columns, "{rows}x{columns} by {down}, {along}");
            }
        }
        assert!(layout(0, [3, 4], [-7, 2]).check_writable("C").is_ok());
    }

    #[test]
    fn no_overlap_is_missed_and_blocks_of_one_matrix_have_none() {
        let places = |layout: &Layout| -> Vec<isize> {
            let ([rows, columns], [down, along]) = (layout.shape.map(|length| length as isize), layout.strides);
            (0..rows * columns).map(|at| layout.offset as isize + at / columns * down + at % columns * along).collect()
        };
        let mut all = Vec::new();
        for strides in [[6, 1], [1, 6], [12, 1], [4, 1], [-6, 1], [6, -1], [6, 2], [1, 1], [0, 1]] {
            for shape in [[1, 1], [1, 3], [3, 1], [2, 2], [3, 4]] {
                all.extend((20..34).map(|offset| layout(offset, shape, strides)));
            }
        }
        for (one, other) in all.iter().flat_map(|one| all.iter().map(move |other| (one, other))) {
            let overlaps = places(one).iter().any(|place| places(other).contains(place));
            assert!(!overlaps || one.may_overlap(other), "{one:?} and {other:?}");
        }
        let block = |row: usize, column: usize, shape| layout(row * 10 + column, shape, [10, 1]);
        assert!(!block(2, 0, [8, 2]).may_overlap(&block(2, 2, [8, 8])));
        assert!(!block(2, 2, [8, 8]).may_overlap(&block(2, 0, [8, 2]).t()));
    }

    #[test]
    fn batch_entries_may_interleave_but_not_collide() {
        let heads =
            |batch_stride| Layout { entries: 3, batch_stride, ..layout(0, [5, 4], [12, 1]) }.check_writable("C");
        assert!(heads(4).is_ok() && heads(52).is_ok());
        assert!(heads(0).is_err() && heads(3).is_err() && heads(6).is_err() && heads(51).is_err());
    }
}
