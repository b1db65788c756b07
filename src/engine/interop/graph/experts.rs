//! Expands the GEMMs of a mixture of experts. A row is one choice of one token. The rows are sorted by expert,
//! scattered into that order, multiplied by a grouped GEMM, and gathered back.
//!
//! A layer's projections share their choices. So they share one sort, and the rows stay sorted from the first
//! projection to the last: an elementwise node whose inputs have sorted copies is repeated on those copies. Nodes whose
//! results nothing reads are then dropped.

use super::{GemmEpilogue, Graph, Indexing, Narrowing, Node, Operation, Order, Place, Region, Role, Steps, Tensor};
use crate::types::{Dtype, Expr, View, view};

/// A sort of the choices `ids`: the place of each, and the size of each expert's group.
#[derive(Clone)]
struct Routing {
    ids: Tensor,
    places: Tensor,
    sizes: Tensor,
}

/// A matrix with the rows of `original`, in the order of a routing.
struct SortedCopy {
    original: Tensor,
    routing: Routing,
    rows: Tensor,
}

/// A graph that is being expanded, and what its nodes so far have sorted.
struct Expansion<'a> {
    graph: &'a mut Graph,
    copies: Vec<SortedCopy>,
}

impl Graph {
    pub(super) fn expand_experts(&mut self) {
        let (nodes, mut expansion) = (std::mem::take(&mut self.nodes), Expansion { graph: self, copies: Vec::new() });
        for node in nodes {
            let written = node.output.region;
            let copy = match node.operation {
                Operation::Experts { narrowing } => Some(expansion.add_experts(&node, narrowing)),
                _ => {
                    let copy = expansion.add_sorted_map(&node);
                    expansion.graph.nodes.push(node);
                    copy
                }
            };
            expansion.copies.retain(|copy| copy.original.region != written && copy.routing.ids.region != written);
            expansion.copies.extend(copy.filter(|copy| copy.routing.ids.region != written));
        }
    }

    /// Drops the nodes whose results only this graph could read, if it does not.
    pub(super) fn drop_unread_nodes(&mut self) {
        let mut is_read = Vec::from_iter(self.regions.iter().map(|region| !region.is_private));
        self.nodes.reverse();
        self.nodes.retain(|node| {
            let is_kept = is_read[node.output.region];
            node.inputs.iter().for_each(|input| is_read[input.region] |= is_kept);
            is_kept
        });
        self.nodes.reverse();
    }
}

impl Expansion<'_> {
    fn add_experts(&mut self, Node { inputs, output, .. }: &Node, narrowing: Narrowing) -> SortedCopy {
        let (a, b, ids) = (&inputs[0], &inputs[1], &inputs[2]);
        let routing = self.routing(ids, b.view.shape[0]);
        let sorted_a = self.sorted(a, &routing).unwrap_or_else(|| self.add_scatter(a, &routing));
        let rows = self.temporary(output.dtype, &[sorted_a.view.shape[0], b.view.shape[1]]);
        let operation = Operation::Gemm { narrowing, epilogue: GemmEpilogue::default(), is_grouped: true };
        let inputs = vec![sorted_a, b.clone(), routing.sizes.clone()];
        self.graph.nodes.push(Node { operation, inputs, output: rows.clone() });

        let steps = Steps { indexing: Some(Indexing::Gather), is_padded: true, ..Steps::default() };
        let inputs = vec![(Role::X, routing.as_table(&rows)), (Role::Indices, routing.indices(&rows))];
        self.graph.nodes.push(Node::rows(steps, inputs, output.clone()));
        SortedCopy { original: output.clone(), routing, rows }
    }

    /// Repeats a map on the sorted copies of its inputs, if they all have one.
    fn add_sorted_map(&mut self, Node { operation, inputs, output }: &Node) -> Option<SortedCopy> {
        let Operation::Map(_) = operation else { return None };
        let first = inputs.first()?;
        let routing = self.copies.iter().find(|copy| copy.original.region == first.region)?.routing.clone();
        let shape = self.sorted(first, &routing)?.view.shape;
        let sorted = |input: &Tensor| match input.view.axes().all(|(length, stride)| length == 1 || stride == 0) {
            true => input.view.regrouped(&shape).map(|view| input.viewed(view)),
            false => self.sorted(input, &routing),
        };
        let inputs = inputs.iter().map(sorted).collect::<Option<_>>()?;
        let rows = self.temporary(output.dtype, &shape);
        self.graph.nodes.push(Node { operation: operation.clone(), inputs, output: rows.clone() });
        Some(SortedCopy { original: output.clone(), routing, rows })
    }

    /// The tensor's rows in sorted order, if a copy holds them. They may be parts of the copy's rows, as a gate and an
    /// up projection are when one GEMM computes both.
    fn sorted(&self, tensor: &Tensor, routing: &Routing) -> Option<Tensor> {
        let within = |SortedCopy { original, rows, .. }: &SortedCopy| {
            let (count, length) = (rows.view.shape[0], rows.view.shape[1]);
            let width = (view::elements(&tensor.view.shape) as usize).div_ceil(count);
            let [whole, part] = [(original, length), (tensor, width)].map(|(it, n)| it.view.regrouped(&[count, n]));
            let (Some(whole), Some(part)) = (whole, part) else { return (original == tensor).then(|| rows.clone()) };
            let column = part.offset.checked_sub(whole.offset).filter(|column| column + width <= length)?;
            let is_part = whole.strides[1] == 1 && part.strides == whole.strides && tensor.dtype == rows.dtype;
            is_part.then(|| rows.viewed(View { offset: column, shape: part.shape, ..rows.view.clone() }))
        };
        let is_alike =
            |copy: &&SortedCopy| copy.original.region == tensor.region && copy.routing.sizes == routing.sizes;
        self.copies.iter().filter(is_alike).find_map(within)
    }

    fn add_scatter(&mut self, a: &Tensor, routing: &Routing) -> Tensor {
        let rows = self.temporary(a.dtype, &[a.view.shape[0] * a.view.shape[1], a.view.shape[2]]);
        let steps = Steps { indexing: Some(Indexing::Scatter), ..Steps::default() };
        let inputs = vec![(Role::X, a.clone()), (Role::Indices, routing.indices(&rows))];
        self.graph.nodes.push(Node::rows(steps, inputs, routing.as_table(&rows)));
        self.copies.push(SortedCopy { original: a.clone(), routing: routing.clone(), rows: rows.clone() });
        rows
    }

    /// The sort of these choices, which is added unless it is there already.
    fn routing(&mut self, ids: &Tensor, experts: usize) -> Routing {
        let is_same = |routing: &&Routing| routing.ids == *ids && routing.sizes.view.shape[1] == experts;
        if let Some(known) = self.copies.iter().map(|copy| &copy.routing).find(is_same) {
            return known.clone();
        }
        let (count, mut keys) = (view::elements(&ids.view.shape) as usize, ids.clone());
        if !ids.view.is_dense() {
            keys = self.temporary(ids.dtype, &ids.view.shape);
            let operation = Operation::Map(Expr::variable("x"));
            self.graph.nodes.push(Node { operation, inputs: vec![ids.clone()], output: keys.clone() });
        }
        let inputs = vec![keys.viewed(View { offset: keys.view.offset, ..View::dense(&[count]) })];
        let output = self.temporary(Dtype::I32, &[count + experts]);
        let places = output.viewed(View::dense(&ids.view.shape));
        let sizes = output.viewed(View { offset: count, ..View::dense(&[1, experts]) });
        self.graph.nodes.push(Node { operation: Operation::Sort(Order::Groups(experts)), inputs, output });
        Routing { ids: ids.clone(), places, sizes }
    }

    fn temporary(&mut self, dtype: Dtype, shape: &[usize]) -> Tensor {
        let bytes = view::elements(shape) as usize * dtype.size();
        let region = self.graph.add(Region { place: Place::Temporary, bytes, is_private: true });
        Tensor { region, dtype, view: View::dense(shape) }
    }
}

impl Routing {
    /// Sorted rows, as the table of a gather or a scatter.
    fn as_table(&self, rows: &Tensor) -> Tensor {
        rows.viewed(rows.view.as_table(&self.places.view.shape))
    }

    /// The indices into that table.
    fn indices(&self, rows: &Tensor) -> Tensor {
        self.places.viewed(self.places.view.clone().with_last_axis((rows.view.shape[1], 0)))
    }
}
