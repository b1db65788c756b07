//! Rows of sums under a spreadsheet's columns, which would pass for one huge problem.

use super::header::Header;
use super::row::digits;
use crate::error::quoted;

const LABELS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];

/// The sum of each column: of all rows so far, and of those since the last total.
#[derive(Default)]
pub struct Totals([Vec<u128>; 2]);

impl Totals {
    /// Whether a row is a total. In one with that label, each size must be the sum of those above it, or be left out.
    pub fn take(&mut self, header: &Header, cells: &[&str]) -> Result<bool, String> {
        let number = |at: usize| digits(cells.get(at)?, header.separator)?.parse::<u64>().ok().map(u128::from);
        let label = cells.iter().find(|cell| !cell.is_empty()).map_or("", |cell| cell.trim_end_matches(':'));
        self.0.iter_mut().for_each(|sums| sums.resize(header.columns.len(), 0));
        if !LABELS.iter().any(|total| label.eq_ignore_ascii_case(total)) {
            for sums in &mut self.0 {
                sums.iter_mut().enumerate().for_each(|(at, sum)| *sum += number(at).unwrap_or(0));
            }
            return Ok(false);
        }
        let sizes = || header.kind.required().iter().filter_map(|name| header.position(name));
        let holds = |sums: &Vec<u128>| sizes().all(|at| number(at).is_none_or(|size| size == sums[at]));
        if !self.0.iter().any(holds) {
            return Err(format!(
                "the row is labelled {}, but is not the sum of those above. Rename or remove it",
                quoted(label)
            ));
        }
        self.0[1].clear();
        Ok(true)
    }
}
