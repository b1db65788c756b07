//! Tables that `tables.js` can sort and filter.

use maud::{Markup, html};

/// The rows that are shown until the reader asks for all. A browser is slow to lay out thousands.
const SHOWN: usize = 200;

pub struct Table {
    /// One that starts with `>` is over numbers.
    headings: Vec<String>,
    rows: Vec<Markup>,
}

pub struct Cell {
    content: Markup,
    /// What it sorts by, in a column of numbers. Other columns sort by their text.
    value: Option<f64>,
}

impl Cell {
    pub fn new(content: Markup, value: Option<f64>) -> Self {
        Self { content, value }
    }

    pub fn text(text: impl AsRef<str>) -> Self {
        Self::new(html! { (text.as_ref()) }, None)
    }

    pub fn number(value: Option<f64>, format: impl Fn(f64) -> String) -> Self {
        Self::new(html! { (value.map_or("–".to_owned(), format)) }, value)
    }

    pub fn count(count: usize) -> Self {
        Self::number(Some(count as f64), |count| count.to_string())
    }
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { headings: headings.into_iter().map(|heading| heading.to_string()).collect(), rows: Vec::new() }
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(html! {
            tr hidden[self.rows.len() >= SHOWN] {
                @for (cell, heading) in cells.into_iter().zip(&self.headings) {
                    td.number[heading.starts_with('>')] data-value=[cell.value.map(|value| value as f32)] {
                        (cell.content)
                    }
                }
            }
            "\n"
        });
    }

    /// With a filter and a `remark` above it, unless it has no rows.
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
                    thead { tr {
                        @for heading in &self.headings {
                            th.number[heading.starts_with('>')] scope="col" {
                                button type="button" { (heading.strip_prefix('>').unwrap_or(heading)) }
                            }
                        }
                    } }
                    tbody { @for row in &self.rows { (row) } }
                }
            }
        }
    }
}
