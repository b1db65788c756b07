//! Large host arrays, which a card gets in chunks through pinned memory.

use gemm_tune::internals::{Description, describe, engine_on, pretend};
use gemm_tune::ndarray::{Array2, Array3, s};
use gemm_tune::{DeviceKind, OptimizedKernelEngine};

use crate::support::*;

/// On a CPU, one that believes that it has a card.
fn engine() -> OptimizedKernelEngine {
    let card = pretend(device(), Description { kind: DeviceKind::Gpu, ..describe(device()).clone() }.identified());
    engine_on(card, untuned(device()).pin("float4-small")).unwrap()
}

fn numbered(dim: (usize, usize, usize)) -> Array3<f64> {
    Array3::from_shape_fn(dim, |(item, row, column)| ((item * dim.1 + row) * dim.2 + column) as f64)
}

#[test]
fn chunks_may_be_batch_entries_rows_or_parts_of_a_row() {
    let engine = engine();
    for dim in [(700, 61, 67), (2, 1500, 1001), (1, 2, 2_500_001), (1, 1024, 1024), (1, 400, 400)] {
        let array = numbered(dim);
        for view in [array.view(), array.slice(s![..;-1, .., 1..;2]), array.view().permuted_axes([0, 2, 1])] {
            assert!(engine.upload(&view).unwrap().to_array().unwrap() == view, "{dim:?} by {:?}", view.strides());
        }
    }
    let array = numbered((3, 1000, 1000));
    let last_two = engine.upload(&array).unwrap().strided_batch(1_000_000, (2, 1000, 1000), (1_000_000, 1000, 1));
    assert!(last_two.to_array().unwrap() == array.slice(s![1.., .., ..]));
}

#[test]
fn threads_each_get_their_own_padded_c_back() {
    let engine = &engine();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || {
                let (a, b, mut frame) =
                    (integers((1700, 2), seed), integers((2, 1400), seed + 9), integers((1702, 1403), seed));
                let mut expected: Array2<f32> = frame.clone();
                expected.slice_mut(s![1..1701, 3..]).scaled_add(1.0, &host_gemm(&a, &b));
                engine.gemm_into(1.0, &a, &b, 1.0, &mut frame.slice_mut(s![1..1701, 3..])).unwrap();
                assert!(frame == expected);
            });
        }
    });
}
