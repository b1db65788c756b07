//! Counts of calls, in memory that grows only with the distinct problems.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use super::Workload;

/// The most types that a note names.
const MAX_TYPES: usize = 8;

pub struct Tally<P> {
    problems: Vec<(P, u64)>,
    positions: HashMap<P, usize>,
    /// By their reason.
    skipped: BTreeMap<&'static str, Skipped>,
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
            skipped: BTreeMap::new(),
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

    pub fn skip(&mut self, reason: &'static str, line: u64) {
        self.skipped.entry(reason).or_insert(Skipped { calls: 0, first_line: line }).calls += 1;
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
        let others = self.skipped.iter().map(|(reason, skipped)| skipped.note(reason));
        Workload { problems: self.problems, notes: unsupported.into_iter().chain(others).collect() }
    }
}

impl Skipped {
    fn note(&self, reason: &str) -> String {
        match self.calls {
            1 => format!("skipped 1 problem {reason}, on line {}", self.first_line),
            calls => format!("skipped {calls} problems {reason}, the first on line {}", self.first_line),
        }
    }
}
