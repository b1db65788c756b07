//! A GGUF tensor's data, checked against its format and its shape.

use rayon::prelude::*;

use super::{BlockFormat, RowLayout};
use crate::error::{Error, Result};
use crate::os::threads;
use crate::types::view;

/// Rows of quantized weights, as GGUF stores them.
pub struct GgufRows<'a> {
    /// What each row becomes on the device.
    pub layout: RowLayout,
    /// The number of rows, in all batch entries together.
    pub rows: usize,
    bytes: &'a [u8],
}

impl<'a> GgufRows<'a> {
    /// The last axis of `shape` is k.
    pub fn new(bytes: &'a [u8], format: &str, shape: &[usize]) -> Result<Self> {
        let unknown = || Error::invalid("format", format, format!("it must be one of {}", BlockFormat::names()));
        let (format, (&k, outer)) =
            (BlockFormat::named(format).ok_or_else(unknown)?, shape.split_last().unwrap_or((&0, &[])));
        let refuse = |cause: String| {
            let shape = Vec::from_iter(shape.iter().map(usize::to_string)).join("x");
            Error::Shape(format!("cannot read {shape} weights of {}: {cause}", format.name))
        };
        format.check_k(k).map_err(refuse)?;
        let needed = view::elements(&[outer, &[k / format.block_size(), format.block_bytes]].concat());
        match bytes.len() {
            given if given as u128 != needed => {
                Err(refuse(format!("they take {needed} bytes, and {given} were given")))
            }
            0 => Err(refuse("there are none".to_owned())),
            given => Ok(Self { layout: RowLayout { format, k }, rows: given / format.gguf_bytes(k), bytes }),
        }
    }

    /// Repacks as many rows as `target` has room for, from row `first` on.
    pub fn repack(&self, first: usize, target: &mut [u8]) {
        let RowLayout { format, k } = self.layout;
        let (given, repacked) = (format.gguf_bytes(k), self.layout.bytes());
        let source = &self.bytes[first * given..];
        let pack = |(row, bytes): (&mut [u8], &[u8])| self.layout.pack(format.blocks(bytes), row);
        match (target.len() >= MIN_PARALLEL).then(threads::pool).flatten() {
            Some(pool) => pool.install(|| target.par_chunks_mut(repacked).zip(source.par_chunks(given)).for_each(pack)),
            None => target.chunks_mut(repacked).zip(source.chunks(given)).for_each(pack),
        }
    }
}

/// Fewer bytes are repacked sooner than other threads could start.
const MIN_PARALLEL: usize = 1 << 18;
