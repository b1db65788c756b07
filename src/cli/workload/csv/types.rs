//! The types of a row, from all the columns that can give one.

use super::row::Row;
use crate::cli::workload::field::{dtype, is_quantized};
use crate::error::quoted;
use crate::types::{Dtype, Precision};

/// What a row says, where it says anything.
#[derive(Default)]
pub struct Types<'a> {
    /// The names of the types of A, B and C.
    pub names: Option<[&'a str; 3]>,
    /// Whether C is of `f32`, whatever the inputs are.
    pub widens: bool,
    pub precision: Option<Precision>,
}

impl<'a> Types<'a> {
    pub fn of(row: &Row<'a>) -> Result<Self, String> {
        let cell = |column: &'static str| match row.cell(column).filter(|text| !is_label(column, text)) {
            Some(text) if !is_type(text) => {
                let names = Dtype::ALL.map(|dtype| dtype.to_string()).join(", ");
                Err(format!("{column} is {}, but must be one of {names}, split and tf32", quoted(text)))
            }
            text => Ok(text),
        };
        let general = [cell("dtype")?, cell("type")?, cell("precision")?].into_iter().flatten();
        let is_xf32 = row.cell("compute_type").is_some_and(|name| name.contains("xf32") || name.contains("tf32"));
        let precision = general.clone().find_map(|text| text.parse().ok()).or(is_xf32.then_some(Precision::Tf32));
        // A precision alone implies `f32`.
        let implied = general.clone().find(|text| text.parse::<Precision>().is_ok()).map(|_| "f32");
        let mut named = general.filter(|text| text.parse::<Precision>().is_err());
        let common = named.next().or(implied);
        if let Some((first, other)) = common.zip(named.find(|other| dtype(other) != common.and_then(dtype))) {
            return Err(format!("the row gives two types, {} and {}. Remove one column", quoted(first), quoted(other)));
        }
        let (a, b, c) = (cell("a_type")?.or(common), cell("b_type")?.or(common), cell("out_type")?.or(cell("c_type")?));
        let widens = c.and_then(dtype) == Some(Dtype::F32);
        // A C of any other type has inputs of that type.
        let input = a.or(b).or(c.filter(|_| !widens || row.header.is_from_rocm));
        Ok(Self { names: input.map(|input| [input, b.unwrap_or(input), c.unwrap_or(input)]), widens, precision })
    }
}

fn is_type(text: &str) -> bool {
    dtype(text).is_some() || text.parse::<Precision>().is_ok() || is_quantized(text)
}

/// Columns named `type` and `order` may hold anything, such as "attention" or 3.
pub fn is_label(column: &str, text: &str) -> bool {
    match column {
        "type" => text.len() < 2 || !is_type(text),
        "order" => super::row::is_column_major(text).is_none(),
        _ => false,
    }
}
