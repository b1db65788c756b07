//! Any problem, as the buffers of a race hold it.

use ndarray::Ix3;

use crate::engine::{DeviceTensor, Rank};
use crate::ops::{Op, Operand};
use crate::types::{Description, Element};

/// Each operand has a buffer, which holds `sets` copies of it.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The problem.
    pub op: Op,
    /// Where the first set lies. The output is last.
    pub operands: Vec<Operand>,
    /// The copies that calls take in turn.
    pub sets: usize,
}

impl Layer {
    /// With `cold`, there are enough sets to pass the device's caches.
    pub fn new(op: &Op, device: &Description, cold: bool) -> Self {
        Self { op: op.clone(), operands: op.operands(), sets: if cold { op.sets_to_stay_cold(device) } else { 1 } }
    }

    /// The elements in an operand's buffer.
    pub fn len(&self, operand: usize) -> usize {
        self.sets * self.operands[operand].copy_stride()
    }

    /// Where one set's operand starts, in elements.
    pub fn offset(&self, operand: usize, set: usize) -> usize {
        self.operands[operand].copy_offset(set)
    }
}

/// One set's operand, in a tensor that holds its whole buffer.
pub fn view<T: Element, D: Rank>(operand: &Operand, set: usize, whole: &DeviceTensor<T, D>) -> DeviceTensor<T, Ix3> {
    let axes = operand.layout.axes();
    let (dim, strides) = (axes.map(|(length, _)| length).into(), axes.map(|(_, stride)| stride).into());
    whole.strided_batch(operand.copy_offset(set), dim, strides)
}
