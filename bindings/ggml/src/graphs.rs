//! Turns ggml's nodes into the engine's graph, and keeps the graphs that have been compiled.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use gemm_tune::bindings::Buffer;
use gemm_tune::bindings::graph::{Compiled, Graph, Place, Region};
use lru::LruCache;

use crate::description::{Kind, Node};
use crate::translate::translate;

/// The nodes of all the graphs that are kept. A model of 32 layers has about 1,000, and a graph for each size of batch.
const MAX_NODES: usize = 1 << 14;
const MAX_IDS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// Compiled graphs by their nodes, and by the ids that ggml's scheduler gives to graphs that it reuses.
pub struct Graphs {
    by_nodes: LruCache<Box<[Node]>, Arc<Compiled>>,
    by_id: LruCache<u64, Weak<Compiled>>,
    nodes: usize,
}

impl Graphs {
    pub fn new() -> Self {
        Self { by_nodes: LruCache::unbounded(), by_id: LruCache::new(MAX_IDS), nodes: 0 }
    }

    pub fn with_id(&mut self, id: u64) -> Option<Arc<Compiled>> {
        self.by_id.get(&id)?.upgrade()
    }

    pub fn with_nodes(&mut self, nodes: &[Node]) -> Option<Arc<Compiled>> {
        self.by_nodes.get(nodes).cloned()
    }

    pub fn keep(&mut self, id: u64, nodes: &[Node], compiled: &Arc<Compiled>) {
        if id != 0 {
            self.by_id.put(id, Arc::downgrade(compiled));
        }
        if self.by_nodes.contains(nodes) {
            return;
        }
        self.nodes += nodes.len();
        while self.nodes > MAX_NODES
            && let Some((oldest, _)) = self.by_nodes.pop_lru()
        {
            self.nodes -= oldest.len();
        }
        self.by_nodes.put(nodes.into(), Arc::clone(compiled));
    }
}

/// `buffer_at` gives the buffer with an address.
pub fn assemble(nodes: &[Node], buffer_at: impl Fn(usize) -> Arc<Buffer>) -> Result<Graph, String> {
    let (private, mut graph, mut regions) = (private_bases(nodes), Graph::default(), HashMap::new());
    for Node { operation, operands, result, .. } in nodes.iter().filter(|node| node.operation.kind != Kind::Nothing) {
        let layouts = operation.operands.iter().chain([&operation.result]);
        let mut own = [0; 5];
        for ((region, place), layout) in own.iter_mut().zip(operands.iter().chain([result])).zip(layouts) {
            if place.buffer != 0 {
                *region = *regions.entry(place.base).or_insert_with(|| {
                    let (bytes, is_private) = (layout.stored_bytes(), private.contains(&place.base));
                    graph.add(Region {
                        place: Place::Given(buffer_at(place.buffer), place.start as usize),
                        bytes,
                        is_private,
                    })
                });
            }
        }
        let node =
            translate(operation, own, &mut graph).map_err(|cause| format!("a node cannot be computed: {cause}"))?;
        graph.nodes.push(node);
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
