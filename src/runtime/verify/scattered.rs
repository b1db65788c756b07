//! Runs a call on copies of its operands whose strides are all unrelated, as those of a caller's views may be.

use crate::error::{Error, Result};
use crate::runtime::{Binding, Buffer, Call, Context, Queue};
use crate::types::{Dtype, Layout};

/// Everything around the elements is this byte, which makes a NaN in every type.
const FILLER: u8 = 0xFF;

/// The elements before and after an operand.
const GUARD: usize = 256;

#[derive(Clone, Copy)]
pub enum Strides {
    /// Rows stay contiguous and aligned, and only the gaps between them and between batch entries change.
    Aligned,
    /// No axis is contiguous, and every other one runs backwards. `flipped` chooses which.
    Any { flipped: usize },
}

/// Gives `run` the copies, and then copies the output back.
pub fn run_scattered(
    context: &Context,
    queue: &Queue,
    (dtype, strides): (Dtype, Strides),
    call: Call<'_>,
    run: impl FnOnce(Call<'_>) -> Result<()>,
) -> Result<()> {
    let read = |buffer: &Buffer| {
        let mut bytes = vec![0_u8; buffer.bytes()];
        queue.read(buffer, 0, &mut bytes).map(|()| bytes)
    };
    let (size, mut copies) = (dtype.size(), Vec::new());
    for (place, Binding { buffer, layout }) in (1..).zip(call.operands) {
        let (scattered, len) = scattered(*layout, place, strides, dtype.widest_load() as usize);
        let (original, mut bytes) = (read(buffer)?, vec![FILLER; len * size]);
        for (from, to) in positions(*layout).zip(positions(scattered)) {
            bytes[to * size..][..size].copy_from_slice(&original[from * size..][..size]);
        }
        copies.push((context.filled(bytes)?, scattered));
    }
    let operands = Vec::from_iter(copies.iter().map(|(buffer, layout)| Binding { buffer, layout: *layout }));
    run(Call { operands: &operands, ..call })?;

    let Some((output, copy)) = call.operands.last().zip(operands.last()) else { return Ok(()) };
    let (mut bytes, mut written) = (read(output.buffer)?, read(copy.buffer)?);
    for (to, from) in positions(output.layout).zip(positions(copy.layout)) {
        bytes[to * size..][..size].copy_from_slice(&written[from * size..][..size]);
        written[from * size..][..size].fill(FILLER);
    }
    if written.iter().any(|byte| *byte != FILLER) {
        return Err(Error::WrongResult { detail: "it wrote outside C".to_owned() });
    }
    queue.write(output.buffer, 0, &bytes)
}

/// The layout for the operand in this `place`, and the elements of its buffer. Gaps are multiples of `widest`.
fn scattered(layout: Layout, place: usize, strides: Strides, widest: usize) -> (Layout, usize) {
    let turn = |own: Layout| if layout.strides[1] == 1 { own } else { own.t() };
    let (Layout { shape: [rows, columns], entries, .. }, gap) = (turn(layout), place * widest);
    let step = if matches!(strides, Strides::Aligned) { 1 } else { place + 1 };
    let pitch = columns * step + gap;
    let axes = [(entries, rows * pitch + 3 * gap), (rows, pitch), (columns, step)];
    let (mut offset, mut signed) = (GUARD + gap, [0; 3]);
    for (axis, (length, stride)) in axes.into_iter().enumerate() {
        let is_backwards = matches!(strides, Strides::Any { flipped } if (place + axis + flipped).is_multiple_of(2));
        signed[axis] = if is_backwards { -(stride as isize) } else { stride as isize };
        offset += if is_backwards { (length - 1) * stride } else { 0 };
    }
    let own =
        Layout { offset, shape: [rows, columns], strides: [signed[1], signed[2]], entries, batch_stride: signed[0] };
    (turn(own), 2 * GUARD + gap + entries * axes[0].1)
}

/// Where each element lies, by entry, row and column.
fn positions(layout: Layout) -> impl Iterator<Item = usize> {
    let [entry, row, column] = layout.axes();
    ndarray::indices((entry.0, row.0, column.0)).into_iter().map(move |(e, i, j)| {
        layout.offset.wrapping_add_signed(e as isize * entry.1 + i as isize * row.1 + j as isize * column.1)
    })
}
