//! The roofline model: the speed that a device's measured peaks allow a problem.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Op;

/// A part of a device that can limit a kernel's speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Reads that miss the caches.
    Memory,
    /// The FMA units, on `f32`.
    F32,
    /// The FMA units, on `f64`.
    F64,
    /// Matrix cores, on either 16-bit type.
    MatrixF16,
    /// Matrix cores, on tf32.
    MatrixTf32,
    /// Matrix cores, on `f64`.
    MatrixF64,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The peak of each unit that was measured: GB/s for memory, and otherwise GFLOPS.
#[derive(Clone, Debug, Default)]
pub struct Peaks(pub BTreeMap<Unit, f64>);

/// The most GFLOPS that a problem can have, unless its operands stay in a cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Roof {
    pub gflops: f64,
    /// The unit that sets the limit.
    pub unit: Unit,
}

impl Peaks {
    /// The compute roof: the peak of the fastest unit that may do the problem's arithmetic.
    pub fn arithmetic(&self, op: &Op) -> Option<Roof> {
        let roofs =
            op.units().iter().filter_map(|&(unit, cost)| Some(Roof { gflops: self.0.get(&unit)? / cost, unit }));
        roofs.max_by(|one, other| one.gflops.total_cmp(&other.gflops))
    }

    /// The lower of the compute roof and the memory roof.
    pub fn roof(&self, op: &Op) -> Option<Roof> {
        let memory = Roof { gflops: self.0.get(&Unit::Memory)? * intensity(op), unit: Unit::Memory };
        self.arithmetic(op).map(|arithmetic| if memory.gflops < arithmetic.gflops { memory } else { arithmetic })
    }
}

/// The arithmetic intensity: the operations for each byte, if every operand is moved once.
pub fn intensity(op: &Op) -> f64 {
    op.flops() / op.bytes() as f64
}

/// The units of `device` that the roofs of these problems depend on.
#[cfg(feature = "cli")]
pub fn units<'a>(ops: impl IntoIterator<Item = &'a Op>, device: &crate::types::Description) -> Vec<Unit> {
    let arithmetic = ops.into_iter().flat_map(Op::units).map(|(unit, _)| *unit);
    let all: std::collections::BTreeSet<Unit> = arithmetic.chain([Unit::Memory]).collect();
    all.into_iter().filter(|unit| super::Probe::new(*unit, device).is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::device::samples::{hopper, polaris};

    fn op(text: &str) -> Op {
        format!("gemm {text}").parse().unwrap()
    }

    #[test]
    fn a_roof_is_that_of_memory_or_of_the_fastest_unit_permitted() {
        let peaks = Peaks([(Unit::Memory, 3000.0), (Unit::F32, 60e3), (Unit::MatrixTf32, 450e3)].into());
        let roof = |text: &str| peaks.roof(&op(text)).map(|Roof { gflops, unit }| (gflops.round(), unit));
        assert_eq!(roof("4096"), Some((60e3, Unit::F32)));
        assert_eq!(roof("4096 precision=tf32"), Some((450e3, Unit::MatrixTf32)));
        assert_eq!(roof("4096 precision=split"), Some((150e3, Unit::MatrixTf32)));
        assert_eq!(roof("60"), Some((30e3, Unit::Memory)));
        assert_eq!(roof("4096 dtype=f64"), None);
    }

    #[test]
    fn only_units_that_the_device_has_are_measured() {
        let ops = [op("64 dtype=bf16")];
        assert_eq!(units(&ops, &hopper()), [Unit::Memory, Unit::F32, Unit::MatrixF16]);
        assert_eq!(units(&ops, &polaris()), [Unit::Memory, Unit::F32]);
    }
}
