//! Merges GEMMs of the same activations whose weights follow each other in memory, as a layer's Q, K and V often do.
//! They become one wider GEMM, and what read their results reads its columns.

use std::sync::Arc;

use super::{Graph, Node, Operation, Place, Region, Tensor};
use crate::types::View;

/// The most nodes between two GEMMs that are merged.
const REACH: usize = 8;

impl Graph {
    pub(super) fn merge_gemms(&mut self) {
        let mut first = 0;
        while first < self.nodes.len() {
            let is_merged =
                (first + 1..self.nodes.len().min(first + REACH)).any(|second| self.merge(first, second).is_some());
            first += usize::from(!is_merged);
        }
    }

    /// Puts the merged GEMM in the first one's place, or changes nothing.
    fn merge(&mut self, first: usize, second: usize) -> Option<()> {
        let pair = [&self.nodes[first], &self.nodes[second]];
        let [left, right] =
            [pair, [pair[1], pair[0]]].into_iter().find(|[left, right]| self.are_neighbours(left, right))?;
        let is_written =
            |input: &Tensor| self.nodes[first..second].iter().any(|node| node.output.region == input.region);
        let is_movable = |Tensor { region, view, .. }: &Tensor| {
            let writers = self.nodes.iter().filter(|node| node.output.region == *region);
            self.regions[*region].is_private && view.offset == 0 && view.is_dense() && writers.count() == 1
        };
        if pair[1].inputs.iter().any(is_written) || !pair.iter().all(|node| is_movable(&node.output)) {
            return None;
        }

        let (last, [weights, results]) = (left.output.view.shape.len() - 1, [0, 1].map(|new| self.regions.len() + new));
        let [left_n, right_n] = [left, right].map(|node| node.output.view.shape[last]);
        let mut merged = left.clone();
        (merged.inputs[1].region, merged.inputs[1].view.shape[last - 1]) = (weights, left_n + right_n);
        merged.inputs[2..].iter_mut().for_each(|scales| scales.view.shape[last] = left_n + right_n);
        merged.output.view.shape[last] = left_n + right_n;
        merged.output = Tensor { region: results, view: View::dense(&merged.output.view.shape), ..merged.output };
        merged.lower().ok()?;

        let mut readers = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().skip(first) {
            if !node.inputs.iter().any(|input| pair.iter().any(|gemm| gemm.output.region == input.region)) {
                continue;
            }
            let mut reader = node.clone();
            for input in &mut reader.inputs {
                let parts = [(left, 0, left_n), (right, left_n, right_n)];
                if let Some(&(_, column, n)) = parts.iter().find(|(gemm, ..)| gemm.output.region == input.region) {
                    let view = in_wider_rows(&input.view, n, left_n + right_n, column)
                        .filter(|_| input.dtype == merged.output.dtype)?;
                    *input = Tensor { region: results, view, ..*input };
                }
            }
            reader.lower().ok()?;
            readers.push((index, reader));
        }

        let Place::Given(buffer, start) = &self.regions[left.inputs[1].region].place else { return None };
        let place = Place::Given(Arc::clone(buffer), *start);
        self.add(Region { place, bytes: merged.inputs[1].span().end, is_private: false });
        self.add(Region { place: Place::Temporary, bytes: merged.output.span().end, is_private: true });
        readers.into_iter().for_each(|(index, reader)| self.nodes[index] = reader);
        self.nodes[first] = merged;
        self.nodes.remove(second);
        Some(())
    }

    /// Whether two nodes are GEMMs that differ only in their weights, and the right one's rows follow the left one's.
    fn are_neighbours(&self, left: &Node, right: &Node) -> bool {
        let (
            Operation::Gemm { epilogue, is_grouped: false, .. },
            Operation::Gemm { epilogue: other, is_grouped: false, .. },
        ) = (&left.operation, &right.operation)
        else {
            return false;
        };
        let (rank, [b, next]) = (left.output.view.shape.len(), [left, right].map(|node| &node.inputs[1]));
        // An epilogue may only have inputs that do not vary along n, as the scales of narrowed rows.
        let is_shared = |(one, other): (&Tensor, &Tensor)| {
            let rows = |tensor: &Tensor| (tensor.region, tensor.view.leading(rank - 1), tensor.view.strides[rank - 1]);
            rows(one) == rows(other) && rows(one).2 == 0
        };
        let is_alike = left.inputs[0] == right.inputs[0]
            && epilogue == other
            && left.output.dtype == right.output.dtype
            && left.inputs[2..].iter().zip(&right.inputs[2..]).all(is_shared);
        let follows = match [b, next].map(|tensor| &self.regions[tensor.region].place) {
            [Place::Given(buffer, start), Place::Given(next_buffer, next_start)] => {
                Arc::ptr_eq(buffer, next_buffer) && start + b.span().end == next_start + next.span().start
            }
            _ => false,
        };
        let is_plain = |weights: &Tensor| {
            weights.is_one_matrix() && weights.view.strides[rank - 2..] == [weights.view.shape[rank - 1] as isize, 1]
        };
        is_alike && follows && b.dtype == next.dtype && is_plain(b) && is_plain(next)
    }
}

/// A view of rows of `n` elements, once they are `pitch` apart and start at `column`. It must not run on from one row
/// into the next.
fn in_wider_rows(view: &View, n: usize, pitch: usize, column: usize) -> Option<View> {
    let is_within_row = |stride: isize| stride % n as isize != 0;
    let along_row = view.axes().filter(|&(_, stride)| is_within_row(stride));
    let reach: usize = along_row.map(|(length, stride)| (length - 1) * stride.unsigned_abs()).sum();
    let widened = |&stride: &isize| if is_within_row(stride) { stride } else { stride / n as isize * pitch as isize };
    let (offset, strides) =
        (view.offset / n * pitch + view.offset % n + column, view.strides.iter().map(widened).collect());
    let is_forward = view.strides.iter().all(|&stride| stride >= 0);
    (is_forward && view.offset % n + reach < n).then(|| View { offset, shape: view.shape.clone(), strides })
}
