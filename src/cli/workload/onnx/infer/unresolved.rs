//! What could not be resolved, grouped by cause.

use std::collections::HashMap;
use std::rc::Rc;

use crate::cli::format::count;

/// Why something is not known. All that follows from one failure shares its text.
pub type Cause = Rc<str>;

pub struct Gaps {
    /// The cause that the model's inputs have open sizes. It costs most nodes, whose names would bury its remedy.
    open: Cause,
    /// In order of appearance, each with the labels of the nodes whose problems it costs.
    causes: Vec<(Cause, Vec<String>)>,
    positions: HashMap<Cause, usize>,
}

impl Gaps {
    pub fn new(open: Cause) -> Self {
        Self { open, causes: Vec::new(), positions: HashMap::new() }
    }

    pub fn add(&mut self, cause: &Cause, lost: Option<String>) {
        let position = *self.positions.entry(cause.clone()).or_insert_with(|| {
            self.causes.push((cause.clone(), Vec::new()));
            self.causes.len() - 1
        });
        self.causes[position].1.extend(lost);
    }

    pub fn into_notes(self) -> Vec<String> {
        let note = |(cause, lost): (Cause, Vec<String>)| match lost.len() {
            0 => cause.to_string(),
            n if cause == self.open => format!("skipped {}: {cause}", count(n, "node")),
            n => format!("skipped {} ({}): {cause}", count(n, "node"), lost.join(", ")),
        };
        self.causes.into_iter().map(note).collect()
    }
}
