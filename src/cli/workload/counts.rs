//! Counts of calls, in memory that grows only with the number of distinct problems.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

/// The most unsupported types that a note names.
const MAX_TYPES: usize = 8;

/// A map whose entries are in order of first insertion.
pub struct OrderedMap<K, V> {
    pub entries: Vec<(K, V)>,
    positions: HashMap<K, usize>,
}

impl<K: Clone + Eq + Hash, V: Default> OrderedMap<K, V> {
    pub fn new() -> Self {
        Self { entries: Vec::new(), positions: HashMap::new() }
    }

    /// The key's value, which starts as the default.
    pub fn entry(&mut self, key: &K) -> &mut V {
        let position = *self.positions.entry(key.clone()).or_insert_with(|| {
            self.entries.push((key.clone(), V::default()));
            self.entries.len() - 1
        });
        &mut self.entries[position].1
    }
}

/// The problems of a table or a log that are not tuned.
#[derive(Default)]
pub struct Skipped {
    /// How many were skipped for each reason, and the line of the first. The reason `None` is an unsupported type.
    by_reason: BTreeMap<Option<&'static str>, (u64, u64)>,
    types: BTreeSet<String>,
}

impl Skipped {
    pub fn add(&mut self, reason: Option<&'static str>, line: u64) {
        self.by_reason.entry(reason).or_insert((0, line)).0 += 1;
    }

    pub fn add_type(&mut self, name: String, line: u64) {
        self.add(None, line);
        if self.types.len() < MAX_TYPES {
            self.types.insert(name);
        }
    }

    pub fn into_notes(self) -> impl Iterator<Item = String> {
        let unsupported = format!("of an unsupported type ({})", Vec::from_iter(self.types).join(", "));
        self.by_reason.into_iter().map(move |(reason, (count, line))| match (count, reason.unwrap_or(&unsupported)) {
            (1, reason) => format!("skipped 1 problem {reason}, on line {line}"),
            (_, reason) => format!("skipped {count} problems {reason}, the first on line {line}"),
        })
    }
}
