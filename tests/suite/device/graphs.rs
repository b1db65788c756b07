//! Graphs on memory that their caller reuses: fusion must save launches, and never change a result.

use std::sync::Arc;

use gemm_tune::bindings::Buffer;
use gemm_tune::bindings::graph::{
    ALIGNMENT, Dtype, GemmEpilogue, Graph, Narrowing, Node, Operation, Place, Region, Role, Runner, Steps, Tensor, View,
};
use gemm_tune::f16;
use gemm_tune::ndarray::Array2;

use crate::support::*;

const SIDE: usize = 32;
const BYTES: usize = SIDE * SIDE * size_of::<f32>();

/// A buffer of square matrices, of which number i holds `integers(.., i)`.
struct Arena {
    runner: Runner,
    buffer: Arc<Buffer>,
    graph: Graph,
}

fn matrix(slot: usize) -> Array2<f32> {
    integers((SIDE, SIDE), slot as u64)
}

impl Arena {
    fn new() -> Self {
        const { assert!(BYTES.is_multiple_of(ALIGNMENT)) };
        let runner = Runner::new(untuned(device()).build().unwrap());
        let buffer = runner.allocate(8 * BYTES).unwrap();
        for slot in 0..8 {
            runner.write(&buffer, slot * BYTES, bytemuck::cast_slice(matrix(slot).as_slice().unwrap())).unwrap();
        }
        Self { runner, buffer, graph: Graph::default() }
    }

    /// A new tensor, which shares its memory with all others in that slot.
    fn tensor(&mut self, slot: usize, is_private: bool) -> Tensor {
        let region = self.graph.add(Region {
            place: Place::Given(Arc::clone(&self.buffer), slot * BYTES),
            bytes: BYTES,
            is_private,
        });
        Tensor { region, dtype: Dtype::F32, view: View::dense(&[SIDE, SIDE]) }
    }

    fn add(&mut self, operation: Operation, inputs: &[&Tensor], (slot, is_private): (usize, bool)) -> Tensor {
        let output = self.tensor(slot, is_private);
        self.graph.nodes.push(Node {
            operation,
            inputs: inputs.iter().copied().cloned().collect(),
            output: output.clone(),
        });
        output
    }

    fn gemm(&mut self, a: &Tensor, b: &Tensor, place: (usize, bool)) -> Tensor {
        self.add(
            Operation::Gemm { narrowing: Narrowing::Any, epilogue: GemmEpilogue::default(), is_grouped: false },
            &[a, b],
            place,
        )
    }

    fn map(&mut self, expression: &str, inputs: &[&Tensor], place: (usize, bool)) -> Tensor {
        self.add(Operation::Map(expression.parse().unwrap()), inputs, place)
    }

    /// Runs the graph, and returns its launches and the matrix in a slot.
    fn run(self, slot: usize) -> (usize, Array2<f32>) {
        let (compiled, mut result) = (self.runner.compile(self.graph).unwrap(), Array2::zeros((SIDE, SIDE)));
        self.runner.run(&compiled).unwrap();
        self.runner.read(&self.buffer, slot * BYTES, bytemuck::cast_slice_mut(result.as_slice_mut().unwrap())).unwrap();
        (compiled.launches(), result)
    }
}

fn product(a: usize, b: usize) -> Array2<f32> {
    host_gemm(&matrix(a), &matrix(b).t())
}

#[test]
fn a_residual_joins_the_epilogue_unless_the_product_is_read_elsewhere() {
    for (is_private, launches) in [(true, 1), (false, 2)] {
        let mut arena = Arena::new();
        let [a, b, residual] = [0, 1, 2].map(|slot| arena.tensor(slot, false));
        let c = arena.gemm(&a, &b, (3, is_private));
        arena.map("r+c", &[&residual, &c], (4, false));
        assert_eq!(arena.run(4), (launches, product(0, 1) + matrix(2)));
    }
}

#[test]
fn a_gemm_is_not_delayed_past_the_reuse_of_its_input() {
    let mut arena = Arena::new();
    let [a, b, other] = [0, 1, 2].map(|slot| arena.tensor(slot, false));
    let c = arena.gemm(&a, &b, (3, true));
    let doubled = arena.map("2*x", &[&other], (0, false));
    arena.map("r+c", &[&doubled, &c], (4, false));
    assert_eq!(arena.run(4), (3, product(0, 1) + matrix(2) * 2.0));
}

#[test]
fn a_fused_result_never_overwrites_an_input_of_its_gemm() {
    for (is_private, launches) in [(true, 2), (false, 3)] {
        let mut arena = Arena::new();
        let [a, b, residual] = [0, 1, 2].map(|slot| arena.tensor(slot, false));
        let c = arena.gemm(&a, &b, (3, true));
        let sum = arena.map("r+c", &[&residual, &c], (0, is_private));
        arena.map("x*y", &[&sum, &sum], (4, false));
        assert_eq!(arena.run(4), (launches, (product(0, 1) + matrix(2)).pow2()));
    }
}

#[test]
fn gemms_of_adjacent_weights_become_one() {
    for (second, launches) in [(2, 2), (5, 3)] {
        let mut arena = Arena::new();
        let [a, b, next] = [0, 1, second].map(|slot| arena.tensor(slot, false));
        let [right, left] = [(&next, 3), (&b, 4)].map(|(weights, slot)| arena.gemm(&a, weights, (slot, true)));
        let [left, right] = [left, right].map(|it| it.viewed(it.view.permuted(&[1, 0]).unwrap()));
        arena.map("x-y", &[&left, &right], (6, false));
        assert_eq!(arena.run(6), (launches, (product(0, 1) - product(0, second)).reversed_axes()));
    }
}

#[test]
fn activations_beyond_f16_do_not_overflow_with_weights_of_f16() {
    let mut arena = Arena::new();
    let (x, weights) = (arena.tensor(0, false), Tensor { dtype: Dtype::F16, ..arena.tensor(1, false) });
    let scales = Array2::from_shape_fn((SIDE, 1), |(row, _)| 2_f32.powi(6 * row as i32 - 90));
    for (slot, bytes) in [
        (0, bytemuck::cast_slice((matrix(0) * &scales).as_slice().unwrap())),
        (1, bytemuck::cast_slice(matrix(1).mapv(f16::from_f32).as_slice().unwrap())),
    ] {
        arena.runner.write(&arena.buffer, slot * BYTES, bytes).unwrap();
    }
    arena.gemm(&x, &weights, (2, false));
    assert_eq!(arena.run(2).1, product(0, 1) * scales);
}

#[test]
fn a_tensor_outside_its_region_is_refused() {
    let mut arena = Arena::new();
    let (mut x, y) = (arena.tensor(7, false), arena.tensor(0, false));
    x.view.offset = 1;
    arena.graph.nodes.push(Node::rows(Steps::default(), vec![(Role::X, x)], y));
    let error = arena.runner.compile(arena.graph).map(drop).unwrap_err().to_string();
    assert_eq!(error, "a tensor reaches byte 4100 of 4096");
}
