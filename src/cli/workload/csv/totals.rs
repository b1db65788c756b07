//! Rows of sums under a spreadsheet's columns, which would otherwise be read as one huge problem.

use super::cells::digits;
use super::header::Header;
use crate::error::quoted;

const LABELS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];

/// The sum of each column: of all rows so far, and of those since the last total.
#[derive(Default)]
pub struct Totals([Vec<u128>; 2]);

impl Totals {
    /// Whether the row is a total. Any other row is added to the sums. In a total, each size must be empty or its sum.
    pub fn is_total(&mut self, header: &Header, cells: &[&str]) -> Result<bool, String> {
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
            let label = quoted(label);
            return Err(format!("the row is labelled {label}, but is not the sum of those above. Rename or remove it"));
        }
        self.0[1].clear();
        Ok(true)
    }
}
