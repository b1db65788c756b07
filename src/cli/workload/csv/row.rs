//! A row as a product or a convolution.

use super::columns::{Kind, sources};
use super::header::{Header, normalise};
use super::totals::Totals;
use super::types::Types;
use crate::cli::workload::call::{Call, Counted};
use crate::cli::workload::field::{self, Transform, quoted};
use crate::cli::workload::{Entry, Item};
use crate::ops::conv::Geometry;
use crate::ops::gemm::MAX_SIZE;

/// Gives the call and its count, or `None` for a blank row, a ruled line, a comment or a total.
pub fn parse(header: &Header, cells: &[&str], totals: &mut Totals) -> Result<Option<Counted>, String> {
    let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    let is_blank = cells.iter().all(|cell| cell.chars().all(|c| "-=:+`".contains(c)));
    if is_blank || is_comment(&cells[..filled], header.separator) || totals.take(header, cells)? {
        return Ok(None);
    }
    // Cells would be read under the wrong names. With spaces, that is also so after one that is left out.
    let width = header.columns.len();
    if filled > width || (header.separator == ' ' && filled < width) {
        return Err(format!("the row has {filled} cells, but the header has {width}"));
    }
    let row = Row { header, cells };
    let call = match header.kind {
        Kind::Products => row.product()?,
        Kind::Convolutions => row.convolution()?,
    };
    Ok(Some((call, row.number("count", 1, u64::MAX)?.unwrap_or(1))))
}

/// `#N/A` is a spreadsheet's bad value, and `#1` may be a name.
fn is_comment(cells: &[&str], separator: char) -> bool {
    match cells {
        [only] => only.starts_with('#'),
        [first, ..] => first.starts_with("# ") || (*first == "#" && separator == ' '),
        [] => false,
    }
}

/// `None` unless it is a word such as `row`, `col` or `ColumnMajor`.
pub fn is_column_major(text: &str) -> Option<bool> {
    match normalise(text).trim_end_matches("major") {
        "row" | "rows" => Some(false),
        "col" | "column" | "columns" => Some(true),
        _ => None,
    }
}

pub struct Row<'a> {
    pub header: &'a Header,
    cells: &'a [&'a str],
}

impl<'a> Row<'a> {
    fn product(&self) -> Result<Call, String> {
        let (sizes, (transforms, by_columns)) = (self.settings(["m", "n", "k"], 1, None)?, self.layouts()?);
        let mut entry = Entry::new(sizes, transforms, self.size("batch")?.unwrap_or(1));
        entry.leading = [self.size("lda")?, self.size("ldb")?, self.size("ldc")?];
        let [a, b, c] = ["stride_a", "stride_b", "stride_c"].map(|name| self.number(name, 0, isize::MAX as u64));
        entry.batch_strides = [a?, b?, c?.filter(|step| *step > 0)].map(|step| step.map(|step| step as usize));
        let (entry, names, line) = match by_columns {
            true => (entry.into_row_major(), ["ldb", "lda", "ldc"], "column"),
            false => (entry, ["lda", "ldb", "ldc"], "row"),
        };
        for ((name, leading), length) in names.into_iter().zip(entry.leading).zip(entry.row_lengths()) {
            if let Some(leading) = leading.filter(|leading| *leading < length && !self.header.is_from_rocm) {
                let advice = if by_columns { "" } else { ": a table is row-major unless its column `order` says col" };
                return Err(format!("{name} is {leading}, but a {line} has {length} elements{advice}"));
            }
        }
        let Types { names, widens, precision } = Types::of(self)?;
        let call = names.map_or_else(
            || Call::new(Entry { widens, ..entry }),
            |names| Call::typed(entry, names, field::dtype, false),
        );
        Ok(match call {
            Call::Problem(Item::Product(entry)) => Call::Problem(Item::Product(Entry { precision, ..entry })),
            other => other,
        })
    }

    /// What is done to A and B, and whether all three matrices are column-major.
    fn layouts(&self) -> Result<([Transform; 2], bool), String> {
        let mut transforms = [self.transform("trans_a")?, self.transform("trans_b")?];
        let mut common = self.cell("order").and_then(is_column_major).unwrap_or(self.header.is_from_rocm);
        if let Some(text) = self.cell("layout") {
            let letters = text.split_at_checked(1).map(|(a, b)| [a, b].map(|letter| field::transform("", letter)));
            let is_new = self.cell("trans_a").or(self.cell("trans_b")).is_none();
            match (is_column_major(text), letters) {
                (Some(by_columns), _) => common = by_columns,
                (_, Some([Ok(a), Ok(b)])) if is_new || transforms == [a, b] => transforms = [a, b],
                (_, Some([Ok(_), Ok(_)])) => return Err(format!("layout is {text}, but trans_a and trans_b differ")),
                _ => return Err(format!("layout is {}, but must be NN, NT, TN, TT, row or col", quoted(text))),
            }
        }
        let [a, b, c] = ["a_layout", "b_layout", "c_layout"].map(|name| {
            let refusal = |text| format!("{name} is {}, but must be row or col", quoted(text));
            self.cell(name).map_or(Ok(common), |text| is_column_major(text).ok_or_else(|| refusal(text)))
        });
        let by_columns = c?;
        // A matrix that is stored the other way than C is read as its transpose.
        for (transform, own) in transforms.iter_mut().zip([a?, b?]) {
            *transform = match *transform {
                same if own == by_columns => same,
                Transform::None => Transform::Transpose,
                Transform::Transpose => Transform::None,
                Transform::Adjoint => return Err("a conjugated matrix must have the layout of C".to_owned()),
            };
        }
        Ok((transforms, by_columns))
    }

    fn convolution(&self) -> Result<Call, String> {
        let [batch, channels, height, width, filters] = self.settings(["n", "c", "h", "w", "k"], 1, None)?;
        let geometry = Geometry {
            batch,
            channels,
            input: [height, width],
            filters,
            filter: self.settings(["filter_h", "filter_w"], 1, None)?,
            stride: self.settings(["stride_h", "stride_w"], 1, Some(1))?,
            padding: self.settings(["pad_top", "pad_left", "pad_bottom", "pad_right"], 0, Some(0))?,
            dilation: self.settings(["dilation_h", "dilation_w"], 1, Some(1))?,
            groups: self.size("groups")?.unwrap_or(1),
        };
        if self.cell("layout").is_some_and(|text| !["nchw", "channelsfirst"].contains(&&*normalise(text))) {
            return Ok(Call::Skipped("in another layout than NCHW"));
        }
        let Types { names, precision, .. } = Types::of(self)?;
        Ok(match names.map(|names| (names.map(field::dtype), names)) {
            None => Call::Problem(Item::Convolution { geometry, dtype: None, precision }),
            Some(([dtype @ Some(_), b, c], _)) if b == dtype && c == dtype => {
                Call::Problem(Item::Convolution { geometry, dtype, precision })
            }
            Some((_, names)) => {
                let mut names = Vec::from(names.map(quoted));
                names.dedup();
                Call::Unsupported(names.join(" with "))
            }
        })
    }

    /// Sizes that are required unless they have a default. Each may come from a column that several share, where
    /// `3x5` or `(3, 5)` gives the height's and the width's.
    fn settings<const N: usize>(
        &self,
        names: [&'static str; N],
        least: u64,
        default: Option<u64>,
    ) -> Result<[usize; N], String> {
        let mut sizes = [0; N];
        for (at, (size, name)) in sizes.iter_mut().zip(names).enumerate() {
            let source = sources(name).find(|source| self.cell(source).is_some()).unwrap_or(name);
            let is_shared = name.contains('_') && !source.contains('_');
            let number = match self.cell(source).filter(|_| is_shared).and_then(pair) {
                Some(pair) => Some(field::number(source, pair[at % 2], least, MAX_SIZE as u64)?),
                None => self.number(source, least, MAX_SIZE as u64)?.or(default),
            };
            *size = number.ok_or_else(|| format!("{name} is missing"))? as usize;
        }
        Ok(sizes)
    }

    pub fn cell(&self, name: &str) -> Option<&'a str> {
        self.cells.get(self.header.position(name)?).copied().filter(|cell| !cell.is_empty())
    }

    fn number(&self, name: &str, least: u64, most: u64) -> Result<Option<u64>, String> {
        let parse =
            |text| field::number(name, digits(text, self.header.separator).as_deref().unwrap_or(text), least, most);
        self.cell(name).map(parse).transpose()
    }

    fn size(&self, name: &str) -> Result<Option<usize>, String> {
        Ok(self.number(name, 1, MAX_SIZE as u64)?.map(|size| size as usize))
    }

    fn transform(&self, name: &str) -> Result<Transform, String> {
        let Some(text) = self.cell(name) else { return Ok(Transform::None) };
        match text.to_ascii_lowercase().as_str() {
            "n" | "no" | "f" | "false" | "0" | "0.0" => Ok(Transform::None),
            "t" | "y" | "yes" | "true" | "1" | "1.0" => Ok(Transform::Transpose),
            "c" => Ok(Transform::Adjoint),
            _ => Err(format!("{name} is {}, but must be N, T or C, true or false, or 0 or 1", quoted(text))),
        }
    }
}

/// The two parts of `3x5`, `(3, 5)` or `[3, 5]`.
fn pair(text: &str) -> Option<[&str; 2]> {
    let listed = text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])?.split_once(','));
    listed.or(text.split_once(['x', '×'])).map(|(height, width)| [height.trim(), width.trim()])
}

/// The digits of a whole number that a spreadsheet has dressed, such as `4096.0`, `4 096` or `4.096E+03`.
///
/// `1.000` is one or a thousand, so it is refused. So is `1,000`, unless commas also separate the cells, which shows
/// that they are not decimal marks.
pub fn digits(text: &str, separator: char) -> Option<String> {
    if text.contains(['e', 'E']) {
        let value: f64 = text.replace(',', ".").parse().ok()?;
        return (value.fract() == 0.0).then(|| value.to_string());
    }
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, zeros)) if zeros.len() != 3 && zeros.bytes().all(|byte| byte == b'0') => whole,
        _ => text,
    };
    let is_mark = |c: char| c.is_whitespace() || "'’_".contains(c) || (c == ',' && separator == ',');
    let is_grouped = whole.split(is_mark).skip(1).all(|group| group.len() == 3);
    let digits = whole.replace(is_mark, "");
    (is_grouped && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}
