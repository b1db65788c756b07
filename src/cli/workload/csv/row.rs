//! Parses a row: its cells and its types, and a GEMM with its layouts.

use super::cells::digits;
use super::columns::Kind;
use super::convolution;
use super::header::{Header, normalise};
use super::totals::Totals;
use crate::cli::workload::field::{self, Transform, dtype, is_quantized, quoted};
use crate::cli::workload::item::{Call, Counted, GemmArgs, Item};
use crate::ops::gemm::MAX_SIZE;
use crate::types::{Dtype, Precision};

/// Returns the call and its count, or `None` for a blank row, a ruled line, a comment or a total.
pub fn parse(header: &Header, cells: &[&str], totals: &mut Totals) -> Result<Option<Counted>, String> {
    let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    let is_blank = cells.iter().all(|cell| cell.chars().all(|c| "-=:+`".contains(c)));
    if is_blank || is_comment(&cells[..filled], header.separator) || totals.is_total(header, cells)? {
        return Ok(None);
    }
    // An extra cell would shift the others under the wrong names. So would a missing one, if spaces separate them.
    let width = header.columns.len();
    if filled > width || (header.separator == ' ' && filled < width) {
        return Err(format!("the row has {filled} cells, but the header has {width}"));
    }
    let row = Row { header, cells };
    let call = match header.kind {
        Kind::Gemms => row.gemm()?,
        Kind::Convolutions => convolution::parse(&row)?,
    };
    Ok(Some((call, row.number("count", 1, u64::MAX)?.unwrap_or(1))))
}

/// Not every `#` starts a comment: `#N/A` is a spreadsheet's error value, and `#1` may be a name.
fn is_comment(cells: &[&str], separator: char) -> bool {
    match cells {
        [only] => only.starts_with('#'),
        [first, ..] => first.starts_with("# ") || (*first == "#" && separator == ' '),
        [] => false,
    }
}

/// `None` unless the text is a word such as `row`, `col` or `ColumnMajor`.
fn is_column_major(text: &str) -> Option<bool> {
    match normalise(text).trim_end_matches("major") {
        "row" | "rows" => Some(false),
        "col" | "column" | "columns" => Some(true),
        _ => None,
    }
}

pub struct Row<'a> {
    header: &'a Header,
    cells: &'a [&'a str],
}

impl<'a> Row<'a> {
    fn gemm(&self) -> Result<Call, String> {
        let (sizes, (transforms, col_major)) =
            ([self.required("m")?, self.required("n")?, self.required("k")?], self.layouts()?);
        let mut args = GemmArgs::new(sizes, transforms, self.size("batch")?.unwrap_or(1));
        args.leading = [self.size("lda")?, self.size("ldb")?, self.size("ldc")?];
        let [a, b, c] = ["stride_a", "stride_b", "stride_c"].map(|name| self.number(name, 0, isize::MAX as u64));
        args.batch_strides = [a?, b?, c?.filter(|stride| *stride > 0)].map(|stride| Some(stride? as usize));
        let (args, names, line) = match col_major {
            true => (args.into_row_major(), ["ldb", "lda", "ldc"], "column"),
            false => (args, ["lda", "ldb", "ldc"], "row"),
        };
        for ((name, leading), length) in names.into_iter().zip(args.leading).zip(args.row_lengths()) {
            if let Some(leading) = leading.filter(|leading| *leading < length && !self.header.is_from_rocm) {
                let advice = if col_major { "" } else { ": a table is row-major unless its column `order` says col" };
                return Err(format!("{name} is {leading}, but a {line} has {length} elements{advice}"));
            }
        }
        let Types { names, wide_output, precision } = Types::of(self)?;
        let mut call = match names {
            Some([a, b, c]) => Call::typed(args, if col_major { [b, a, c] } else { [a, b, c] }, dtype, false),
            None => Call::new(GemmArgs { output: wide_output.then_some(Dtype::F32), ..args }),
        };
        if let Call::Problem(Item::Gemm(args)) = &mut call {
            args.precision = precision;
        }
        Ok(call)
    }

    /// transA and transB, and whether the GEMM is column-major. The layout of C decides that.
    fn layouts(&self) -> Result<([Transform; 2], bool), String> {
        let mut transforms = [self.transform("trans_a")?, self.transform("trans_b")?];
        let mut common = self.cell("order").and_then(is_column_major).unwrap_or(self.header.is_from_rocm);
        if let Some(text) = self.cell("layout") {
            let letters = text.split_at_checked(1).map(|(a, b)| [a, b].map(|letter| field::transform("", letter)));
            let is_new = self.cell("trans_a").or(self.cell("trans_b")).is_none();
            match (is_column_major(text), letters) {
                (Some(col_major), _) => common = col_major,
                (_, Some([Ok(a), Ok(b)])) if is_new || transforms == [a, b] => transforms = [a, b],
                (_, Some([Ok(_), Ok(_)])) => return Err(format!("layout is {text}, but trans_a and trans_b differ")),
                _ => return Err(format!("layout is {}, but must be NN, NT, TN, TT, row or col", quoted(text))),
            }
        }
        let [a, b, c] = ["a_layout", "b_layout", "c_layout"].map(|name| {
            let error = |text| format!("{name} is {}, but must be row or col", quoted(text));
            self.cell(name).map_or(Ok(common), |text| is_column_major(text).ok_or_else(|| error(text)))
        });
        let col_major = c?;
        // A matrix whose layout differs from that of C is read as its transpose.
        for (transform, own) in transforms.iter_mut().zip([a?, b?]) {
            *transform = match *transform {
                same if own == col_major => same,
                Transform::None => Transform::Transpose,
                Transform::Transpose => Transform::None,
                Transform::ConjugateTranspose => return Err("a conjugated matrix must have the layout of C".to_owned()),
            };
        }
        Ok((transforms, col_major))
    }

    /// A size that must be given.
    pub fn required(&self, name: &str) -> Result<usize, String> {
        self.size(name)?.ok_or_else(|| format!("{name} is missing"))
    }

    pub fn cell(&self, name: &str) -> Option<&'a str> {
        self.cells.get(self.header.position(name)?).copied().filter(|cell| !cell.is_empty())
    }

    pub fn number(&self, name: &str, least: u64, most: u64) -> Result<Option<u64>, String> {
        let parse =
            |text| field::number(name, digits(text, self.header.separator).as_deref().unwrap_or(text), least, most);
        self.cell(name).map(parse).transpose()
    }

    pub fn size(&self, name: &str) -> Result<Option<usize>, String> {
        Ok(self.number(name, 1, MAX_SIZE as u64)?.map(|size| size as usize))
    }

    pub fn transform(&self, name: &str) -> Result<Transform, String> {
        let Some(text) = self.cell(name) else { return Ok(Transform::None) };
        match text.to_ascii_lowercase().as_str() {
            "n" | "no" | "f" | "false" | "0" | "0.0" => Ok(Transform::None),
            "t" | "y" | "yes" | "true" | "1" | "1.0" => Ok(Transform::Transpose),
            "c" => Ok(Transform::ConjugateTranspose),
            _ => Err(format!("{name} is {}, but must be N, T or C, true or false, or 0 or 1", quoted(text))),
        }
    }
}

/// The types that a row gives, from all the columns that can name one.
pub struct Types<'a> {
    /// The names of the types of A, B and C.
    pub names: Option<[&'a str; 3]>,
    /// Whether C is of `f32`, whatever the inputs are.
    wide_output: bool,
    pub precision: Option<Precision>,
}

impl<'a> Types<'a> {
    pub fn of(row: &Row<'a>) -> Result<Self, String> {
        let cell = |column: &'static str| match row.cell(column).filter(|text| !is_label(column, text)) {
            Some(text) if !is_type(text) => {
                let names = Dtype::ALL.map(|dtype| dtype.to_string()).join(", ");
                Err(format!(
                    "{column} is {}, but must be one of {names}, split and tf32, or a quantized type",
                    quoted(text)
                ))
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
        let wide_output = c.and_then(dtype) == Some(Dtype::F32);
        // A C of any other type has inputs of that type.
        let input = a.or(b).or(c.filter(|_| !wide_output || row.header.is_from_rocm));
        Ok(Self { names: input.map(|input| [input, b.unwrap_or(input), c.unwrap_or(input)]), wide_output, precision })
    }
}

fn is_type(text: &str) -> bool {
    dtype(text).is_some() || text.parse::<Precision>().is_ok() || is_quantized(text)
}

/// Whether a cell is only a label. Columns named `type` and `order` may hold anything, such as "attention" or 3.
pub fn is_label(column: &str, text: &str) -> bool {
    match column {
        "type" => text.len() < 2 || !is_type(text),
        "order" => is_column_major(text).is_none(),
        _ => false,
    }
}
