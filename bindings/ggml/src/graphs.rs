//! Turns ggml's nodes into the engine's graph, and keeps the graphs that have been compiled.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use gemm_tune::bindings::Buffer;
use gemm_tune::bindings::graph::{Compiled, Graph, Place, Region};
use lru::LruCache;

use crate::description::{self, Kind, Node, OPERANDS, Operation};
use crate::translate::translate;

/// The steps of all the graphs that are kept. A model of 32 layers has about 600, and a graph for each size of batch.
const MAX_STEPS: usize = 1 << 13;
const MAX_IDS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// Compiled graphs by their steps, and by the ids that ggml's scheduler gives to graphs that it reuses.
pub struct Graphs {
    by_steps: LruCache<Vec<Step>, Arc<Compiled>>,
    by_id: LruCache<u64, Weak<Compiled>>,
}

impl Graphs {
    pub fn new() -> Self {
        Self { by_steps: LruCache::unbounded(), by_id: LruCache::new(MAX_IDS) }
    }

    pub fn with_id(&mut self, id: u64) -> Option<Arc<Compiled>> {
        self.by_id.get(&id)?.upgrade()
    }

    pub fn with_steps(&mut self, steps: &[Step]) -> Option<Arc<Compiled>> {
        self.by_steps.get(steps).cloned()
    }

    pub fn keep(&mut self, id: u64, steps: Vec<Step>, compiled: &Arc<Compiled>) {
        if id != 0 {
            self.by_id.put(id, Arc::downgrade(compiled));
        }
        self.by_steps.put(steps, Arc::clone(compiled));
        while self.by_steps.len() > 1 && self.by_steps.iter().map(|(steps, _)| steps.len()).sum::<usize>() > MAX_STEPS {
            self.by_steps.pop_lru();
        }
    }
}

/// A node that computes something, with no address of ggml's structs in it. So it is equal in a graph that is built
/// anew.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    operation: Operation,
    /// Of the operands, and then of the result. Their bases are numbered in the order of their first use.
    places: [description::Place; OPERANDS + 1],
    is_private: bool,
}

pub fn steps(nodes: &[Node]) -> Vec<Step> {
    let (private, mut numbers) = (private_bases(nodes), HashMap::new());
    let step = |Node { operation, operands, result, .. }: &Node| {
        let places = std::array::from_fn(|at| {
            let (place, next) = (*operands.get(at).unwrap_or(result), numbers.len());
            description::Place { base: *numbers.entry(place.base).or_insert(next), ..place }
        });
        Step { operation: operation.clone(), places, is_private: private.contains(&result.base) }
    };
    nodes.iter().filter(|node| node.operation.kind != Kind::Nothing).map(step).collect()
}

/// `buffer_at` gives the buffer with an address.
pub fn assemble(steps: &[Step], buffer_at: impl Fn(usize) -> Arc<Buffer>) -> Result<Graph, String> {
    let (mut graph, mut regions) = (Graph::default(), HashMap::new());
    for Step { operation, places, is_private } in steps {
        let mut own = [0; OPERANDS + 1];
        for (at, given) in places.iter().enumerate().filter(|(_, place)| place.buffer != 0) {
            // A private base is first met as the result of the node that computes it.
            own[at] = *regions.entry(given.base).or_insert_with(|| {
                let place = Place::Given(buffer_at(given.buffer), given.start as usize);
                let bytes = operation.operands.get(at).unwrap_or(&operation.result).stored_bytes();
                graph.add(Region { place, bytes, is_private: *is_private && at == OPERANDS })
            });
        }
        let node = translate(operation, own, &mut graph);
        graph.nodes.push(node.map_err(|cause| format!("a node cannot be computed: {cause}"))?);
    }
    Ok(graph)
}

/// The tensors that these nodes compute, and that nothing else reads, not even through a view.
fn private_bases(nodes: &[Node]) -> HashSet<usize> {
    let mut uses: HashMap<usize, u32> = HashMap::new();
    nodes.iter().flat_map(|node| node.sources).filter(|&id| id != 0).for_each(|id| *uses.entry(id).or_default() += 1);
    let computed = nodes.iter().filter(|node| node.operation.kind != Kind::Nothing && node.id == node.result.base);
    let mut private: HashSet<usize> = computed.map(|node| node.id).collect();
    for node in nodes.iter().filter(|node| node.is_output != 0 || uses.get(&node.id) != Some(&node.uses)) {
        private.remove(&node.result.base);
    }
    private
}
