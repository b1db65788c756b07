//! Counts of calls, in memory that grows only with the distinct problems.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use super::Workload;

/// The most types that a note names.
const MAX_TYPES: usize = 8;

pub struct Tally<P> {
    problems: Vec<(P, u64)>,
    positions: HashMap<P, usize>,
    empty: Option<Skipped>,
    unsupported: Option<Skipped>,
    unsupported_types: BTreeSet<String>,
}

struct Skipped {
    calls: u64,
    first_line: u64,
}

impl<P: Clone + Eq + Hash> Tally<P> {
    pub fn new() -> Self {
        Self {
            problems: Vec::new(),
            positions: HashMap::new(),
            empty: None,
            unsupported: None,
            unsupported_types: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, problem: P, calls: u64) {
        let position = *self.positions.entry(problem.clone()).or_insert_with(|| {
            self.problems.push((problem, 0));
            self.problems.len() - 1
        });
        let total = &mut self.problems[position].1;
        *total = total.saturating_add(calls);
    }

    pub fn skip_empty(&mut self, line: u64) {
        self.empty.get_or_insert(Skipped { calls: 0, first_line: line }).calls += 1;
    }

    pub fn skip_type(&mut self, name: String, line: u64) {
        self.unsupported.get_or_insert(Skipped { calls: 0, first_line: line }).calls += 1;
        if self.unsupported_types.len() < MAX_TYPES {
            self.unsupported_types.insert(name);
        }
    }

    pub fn finish(self) -> Workload<P> {
        let types = Vec::from_iter(self.unsupported_types).join(", ");
        let unsupported = self.unsupported.map(|skipped| skipped.note(&format!("of an unsupported type ({types})")));
        let empty = self.empty.map(|skipped| skipped.note("with a size of 0"));
        Workload { problems: self.problems, notes: unsupported.into_iter().chain(empty).collect() }
    }
}

impl Skipped {
    fn note(&self, reason: &str) -> String {
        match self.calls {
            1 => format!("skipped 1 product {reason}, on line {}", self.first_line),
            calls => format!("skipped {calls} products {reason}, the first on line {}", self.first_line),
        }
    }
}
