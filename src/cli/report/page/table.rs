//! Tables that `tables.js` can sort and filter.

use maud::{Markup, Render, html};

/// The number of rows that are shown until the reader asks for all. A browser is slow to lay out thousands.
const SHOWN: usize = 200;

#[derive(Default)]
pub struct Table {
    /// Taken from the first row.
    headings: Markup,
    rows: Vec<Markup>,
}

pub struct Cell {
    heading: String,
    content: Markup,
    /// Whether its column sorts by `value`. Other columns sort by their text.
    is_number: bool,
    value: Option<f64>,
}

impl Cell {
    pub fn text(heading: &str, content: impl Render) -> Self {
        Self { heading: heading.to_owned(), content: content.render(), is_number: false, value: None }
    }

    /// Shows a dash if there is no value.
    pub fn number<R: Render>(heading: &str, value: Option<f64>, format: impl Fn(f64) -> R) -> Self {
        let content = value.map_or_else(|| "–".render(), |value| format(value).render());
        Self { heading: heading.to_owned(), content, is_number: true, value }
    }
}

impl Table {
    /// Every row must have the same headings.
    pub fn add(&mut self, cells: &[Cell]) {
        if self.rows.is_empty() {
            self.headings = html! {
                @for cell in cells { th.number[cell.is_number] scope="col" { button type="button" { (cell.heading) } } }
            };
        }
        self.rows.push(html! {
            tr hidden[self.rows.len() >= SHOWN] {
                @for Cell { content, is_number, value, .. } in cells {
                    td.number[*is_number] data-value=[value.map(|value| value as f32)] { (content) }
                }
            }
            "\n"
        });
    }

    /// The table under a `remark` and a search box that suggests `example`, or `None` if it has no rows.
    pub fn filtered(&self, example: &str, remark: &str) -> Option<Markup> {
        (!self.rows.is_empty()).then(|| {
            html! {
                p.about { (remark) }
                div.filtered data-shown=(SHOWN) {
                    div.controls {
                        input type="search" aria-label="Filter the rows" placeholder={ "Filter, such as " (example) };
                        output {}
                        button.all type="button" hidden { "Show all" }
                    }
                    (self.plain())
                }
            }
        })
    }

    pub fn plain(&self) -> Markup {
        html! {
            div.scroll tabindex="0" {
                table {
                    thead { tr { (self.headings) } }
                    tbody { @for row in &self.rows { (row) } }
                }
            }
        }
    }
}
