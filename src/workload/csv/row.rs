//! A row as a product or a convolution.

use super::columns::{Kind, sources};
use super::header::Header;
use crate::dtype::Dtype;
use crate::element::Precision;
use crate::ops::conv::Geometry;
use crate::ops::gemm::MAX_SIZE;
use crate::workload::field::{self, Transform, quoted};
use crate::workload::{Entry, Item};

/// Gives the problem and its count, or `None` for a blank row, a ruled line, a comment or a total.
pub fn parse(header: &Header, cells: &[&str]) -> Result<Option<(Item, u64)>, String> {
    let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    let is_blank = cells.iter().all(|cell| cell.chars().all(|c| "-=:+`".contains(c)));
    if is_blank || is_comment(&cells[..filled], header.separator) || is_total(cells) {
        return Ok(None);
    }
    // Cells would be read under the wrong names. With spaces, that is also so after one that is left out.
    let width = header.columns.len();
    if filled > width || (header.separator == ' ' && filled < width) {
        return Err(format!("the row has {filled} cells, but the header has {width}"));
    }
    let row = Row { header, cells };
    let item = match header.kind {
        Kind::Products => Item::Product(row.product()?),
        Kind::Convolutions => row.convolution()?,
    };
    Ok(Some((item, row.number("count", 1, u64::MAX)?.unwrap_or(1))))
}

/// `#N/A` is a spreadsheet's bad value, and `#1` may be a name.
fn is_comment(cells: &[&str], separator: char) -> bool {
    match cells {
        [only] => only.starts_with('#'),
        [first, ..] => first.starts_with("# ") || (*first == "#" && separator == ' '),
        [] => false,
    }
}

/// The sums under a spreadsheet's columns would pass for one huge product.
fn is_total(cells: &[&str]) -> bool {
    let label = cells.iter().find(|cell| !cell.is_empty()).map_or("", |cell| cell.trim_end_matches(':'));
    ["total", "totals", "subtotal", "grand total"].iter().any(|total| label.eq_ignore_ascii_case(total))
}

struct Row<'a> {
    header: &'a Header,
    cells: &'a [&'a str],
}

impl Row<'_> {
    fn product(&self) -> Result<Entry, String> {
        let sizes = self.settings(["m", "n", "k"], 1, None)?;
        let transforms = [self.transform("trans_a")?, self.transform("trans_b")?];
        let mut entry = Entry::new(sizes, transforms, self.size("batch")?.unwrap_or(1));
        let [a, b, c] = entry.row_lengths();
        entry.leading = [self.leading("lda", a)?, self.leading("ldb", b)?, self.leading("ldc", c)?];
        Ok(match self.element()? {
            Some((dtype, precision)) => Entry { precision, ..entry.with_type(dtype, false) },
            None => entry,
        })
    }

    fn convolution(&self) -> Result<Item, String> {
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
        let (dtype, precision) = self.element()?.unzip();
        Ok(Item::Convolution { geometry, dtype, precision: precision.flatten() })
    }

    fn element(&self) -> Result<Option<(Dtype, Option<Precision>)>, String> {
        Ok(match self.cell("dtype") {
            None => None,
            Some(text) if text.eq_ignore_ascii_case("tf32") => Some((Dtype::F32, Some(Precision::Tf32))),
            Some(text) if text.eq_ignore_ascii_case("split") => Some((Dtype::F32, Some(Precision::Split))),
            Some(text) => Some((dtype(text)?, None)),
        })
    }

    /// Sizes that are required unless they have a default. Each may come from a column that several share.
    fn settings<const N: usize>(
        &self,
        names: [&'static str; N],
        least: u64,
        default: Option<u64>,
    ) -> Result<[usize; N], String> {
        let mut sizes = [0; N];
        for (size, name) in sizes.iter_mut().zip(names) {
            let source = sources(name).find(|source| self.cell(source).is_some()).unwrap_or(name);
            let number = self.number(source, least, MAX_SIZE as u64)?.or(default);
            *size = number.ok_or_else(|| format!("{name} is missing"))? as usize;
        }
        Ok(sizes)
    }

    fn cell(&self, name: &str) -> Option<&str> {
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

    fn leading(&self, name: &str, length: usize) -> Result<Option<usize>, String> {
        match self.size(name)? {
            Some(leading) if leading < length => {
                Err(format!("{name} is {leading}, but a row has {length} elements: a CSV file is row-major"))
            }
            leading => Ok(leading),
        }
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

fn dtype(text: &str) -> Result<Dtype, String> {
    text.trim_start_matches("torch.").parse().map_err(|_| {
        let names = Dtype::ALL.map(|dtype| dtype.to_string()).join(", ");
        format!("dtype is {}, but must be one of {names}, split and tf32", quoted(text))
    })
}

/// The digits of a whole number that a spreadsheet has dressed, such as `4096.0`, `4 096` or `4.096E+03`.
///
/// `1.000` is one or a thousand, so it is refused. So is `1,000`, unless commas also separate the cells, which shows
/// that they are not decimal marks.
fn digits(text: &str, separator: char) -> Option<String> {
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
