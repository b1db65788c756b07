//! The problems of a command that is given none.

use crate::ops::Op;
use crate::ops::gemm::{Gemm, Math};
use crate::types::{Description, DeviceKind};

/// The sides of the squares. The last is for GPUs only.
const SQUARES: [usize; 6] = [128, 256, 512, 1024, 2048, 4096];

/// The long side of the other shapes, on a GPU and on a CPU.
const GPU_SIDE: usize = 3584;
const CPU_SIDE: usize = 1792;

/// A GPU does not get a shape whose one call may take more seconds than these, unless it is one of the first few.
const LONGEST_CALL: f64 = 1.0;
const ALWAYS: usize = 3;

/// m, n and k, whether A and B are transposed, and the batch.
type Shape = ([usize; 3], [bool; 2], usize);

/// The squares, and if it `has_all_classes`, a shape for each other kind of kernel.
pub fn problems(device: Option<&Description>, math: Math, has_all_classes: bool) -> Vec<Op> {
    let gpu = device.filter(|device| device.kind == DeviceKind::Gpu);
    let squares = SQUARES[..SQUARES.len() - usize::from(gpu.is_none())].iter().map(|&side| ([side; 3], [false; 2], 1));
    let others = has_all_classes.then(|| other_classes(if gpu.is_some() { GPU_SIDE } else { CPU_SIDE }));
    let is_quick = |op: &Op| gpu.is_none_or(|gpu| gpu.conservative_seconds(op.flops(), op.dtype()) <= LONGEST_CALL);
    let mut problems = Vec::new();
    for (sizes, transposes, batch) in squares.chain(others.into_iter().flatten()) {
        // Quantized weights have one layout, and need whole blocks.
        let op = Gemm::dense(sizes, transposes, batch, math).checked().map(Op::Gemm);
        problems.extend(op.ok().filter(|op| !problems.contains(op) && (problems.len() < ALWAYS || is_quick(op))));
    }
    problems
}

fn other_classes(side: usize) -> [Shape; 8] {
    let [nn, nt, tn] = [[false, false], [false, true], [true, false]];
    [
        // A GEMV streams B, in another way for each layout. So does a GEMM with few rows.
        ([1, side, side], nn, 1),
        ([1, side, side], nt, 1),
        ([12, side, side], nn, 1),
        ([12, side, side], nt, 1),
        // One row of tiles.
        ([96, side, side], nt, 1),
        // A deep k, which must be split.
        ([160, 160, 8 * side], tn, 1),
        // Batches with a short k, and of small matrices.
        ([384, 384, 96], nt, side / 128),
        ([48, 48, 48], nn, side / 4),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::device::samples::polaris;

    #[test]
    fn a_sweep_gets_every_class_and_a_slow_gpu_no_large_square() {
        let sizes = |device: &Description, has_all_classes: bool| -> Vec<[usize; 4]> {
            problems(Some(device), Math::default(), has_all_classes).iter().filter_map(|op| op.gemm_sizes()).collect()
        };
        let all = sizes(&polaris(), true);
        assert!(all.len() == 14 && all.starts_with(&sizes(&polaris(), false)));
        assert!(all.iter().any(|[m, ..]| *m == 1) && all.iter().any(|[m, _, k, _]| *k > 100 * m && *m > 100));
        let phone = Description { vendor: "ARM".into(), reported_units: 2, ..polaris() }.identified();
        assert_eq!(sizes(&phone, false).last(), Some(&[1024, 1024, 1024, 1]));
    }
}
