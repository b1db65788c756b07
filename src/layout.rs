//! Where a matrix lies in a buffer.

use std::ops::Range;

use crate::error::{Error, Result};

/// Element `(i, j)` is at `offset + i * strides[0] + j * strides[1]`. All are counted in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The position of element `(0, 0)`.
    pub offset: usize,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// The steps to the next row and to the next column. They may be zero or negative.
    pub strides: [isize; 2],
}

impl Layout {
    /// A matrix with no gaps, stored by rows or by columns.
    pub fn dense(shape: [usize; 2], by_columns: bool) -> Self {
        let strides = if by_columns { [1, shape[0] as isize] } else { [shape[1] as isize, 1] };
        Self { offset: 0, shape, strides }
    }

    /// The same memory, with rows and columns exchanged.
    pub fn t(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// Whether a walk along a row stays closer in memory than a walk down a column. A single row or column runs along
    /// its length, whatever the unused stride says.
    #[inline]
    pub fn runs_along_rows(&self) -> bool {
        let [down, along] = self.strides.map(isize::unsigned_abs);
        match self.shape {
            [0 | 1, _] => true,
            [_, 0 | 1] => false,
            _ => along == 1 || (down != 1 && along <= down),
        }
    }

    /// The widest pack, of 4, 2 or 1 elements, into which every row divides with each pack aligned.
    #[inline]
    pub fn row_alignment(&self) -> u32 {
        if self.strides[1] != 1 {
            return 1;
        }
        let pitch = if self.shape[0] > 1 { self.strides[0].unsigned_abs() } else { 0 };
        1 << (self.offset | self.shape[1] | pitch).trailing_zeros().min(2)
    }

    /// The part of a buffer of `len` elements that the matrix reaches, or an error if it reaches outside.
    pub fn span(&self, operand: &'static str, len: usize) -> Result<Range<usize>> {
        if self.shape.contains(&0) {
            return Ok(0..0);
        }
        let reach = [0, 1].map(|axis| (self.shape[axis] - 1) as i128 * self.strides[axis] as i128);
        let first = (self.offset as i128).saturating_add(reach[0].min(0)).saturating_add(reach[1].min(0));
        let last = (self.offset as i128).saturating_add(reach[0].max(0)).saturating_add(reach[1].max(0));
        if first < 0 || last >= len as i128 {
            return Err(Error::OutOfBounds { operand, first, last, len });
        }
        Ok(first as usize..last as usize + 1)
    }

    /// Refuses a layout that cannot be written, because its rows or its columns are not clear of each other.
    pub fn check_writable(&self, operand: &'static str) -> Result<()> {
        let lines = if self.runs_along_rows() { *self } else { self.t() };
        let ([count, length], [pitch, step]) = (lines.shape, lines.strides.map(isize::unsigned_abs));
        let elements_collide = length > 1 && step == 0;
        let lines_collide = count > 1 && pitch <= step.saturating_mul(length.saturating_sub(1));
        if !self.shape.contains(&0) && (elements_collide || lines_collide) {
            return Err(Error::OverlappingOutput { operand, shape: self.shape.into(), strides: self.strides.into() });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(offset: usize, shape: [usize; 2], strides: [isize; 2]) -> Layout {
        Layout { offset, shape, strides }
    }

    #[test]
    fn alignment_needs_offset_length_and_pitch_to_agree() {
        assert_eq!(layout(8, [3, 16], [20, 1]).row_alignment(), 4);
        assert_eq!(layout(2, [3, 16], [20, 1]).row_alignment(), 2);
        assert_eq!(layout(8, [3, 15], [20, 1]).row_alignment(), 1);
        assert_eq!(layout(8, [3, 16], [17, 1]).row_alignment(), 1);
        assert_eq!(layout(8, [1, 16], [17, 1]).row_alignment(), 4);
        assert_eq!(layout(16, [3, 16], [16, -1]).row_alignment(), 1);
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
}
