//! ggml's buffers. It reads and writes any bytes of a tensor, as they would lie on the host, though quantized rows are
//! repacked on the device.

use std::ops::Range;
use std::sync::Arc;

use gemm_tune::bindings::graph::{GgufRows, RowLayout};

use crate::Result;
use crate::description::Layout;
use crate::device::Device;

pub struct Buffer {
    pub device: &'static Device,
    pub memory: Arc<gemm_tune::bindings::Buffer>,
}

/// The quantized rows that hold some of a tensor's bytes.
struct Rows {
    layout: RowLayout,
    count: usize,
    /// Where the first lies in the buffer.
    start: usize,
    /// Those bytes, among the rows as ggml has them.
    wanted: Range<usize>,
}

impl Rows {
    fn new(layout: RowLayout, base_start: usize, offset: usize, bytes: usize) -> Self {
        let row_bytes = layout.format.gguf_bytes(layout.k);
        let wanted = offset % row_bytes..offset % row_bytes + bytes;
        Self {
            layout,
            count: wanted.end.div_ceil(row_bytes),
            start: base_start + offset / row_bytes * layout.bytes(),
            wanted,
        }
    }

    fn gguf_bytes(&self) -> usize {
        self.count * self.layout.format.gguf_bytes(self.layout.k)
    }
}

impl Buffer {
    /// The tensor's base starts at byte `start` of the buffer, and `offset` is counted within the tensor.
    pub fn write(&self, tensor: &Layout, start: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        let (runner, offset) = (self.device.runner()?, tensor.offset as usize + offset);
        let Some(layout) = tensor.repacking() else { return Ok(runner.write(&self.memory, start + offset, bytes)?) };
        let (rows, mut whole) = (Rows::new(layout, start, offset, bytes.len()), Vec::new());
        if bytes.len() < rows.gguf_bytes() {
            whole = self.unpacked(&rows)?;
            whole[rows.wanted.clone()].copy_from_slice(bytes);
        }
        let given =
            GgufRows::new(if whole.is_empty() { bytes } else { &whole }, layout.format.name, &[rows.count, layout.k])?;
        Ok(runner.write_repacked(&self.memory, rows.start, &given)?)
    }

    pub fn read(&self, tensor: &Layout, start: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (runner, offset) = (self.device.runner()?, tensor.offset as usize + offset);
        let Some(layout) = tensor.repacking() else { return Ok(runner.read(&self.memory, start + offset, bytes)?) };
        let rows = Rows::new(layout, start, offset, bytes.len());
        self.unpacked(&rows).map(|whole| bytes.copy_from_slice(&whole[rows.wanted]))
    }

    fn unpacked(&self, rows: &Rows) -> Result<Vec<u8>> {
        let (mut repacked, mut gguf) = (vec![0; rows.count * rows.layout.bytes()], vec![0; rows.gguf_bytes()]);
        self.device.runner()?.read(&self.memory, rows.start, &mut repacked)?;
        rows.layout.unpack(&repacked, &mut gguf);
        Ok(gguf)
    }
}
