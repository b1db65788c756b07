//! A GEMM as text: `MxNxK[:nt][:bN][ groups=N][ dtype=T][ b=T][ out=T][ conj=AB][ align=A/B/C][ precision=P]`,
//! `kept` if the parts of B are, and then its epilogue, with all that is default left out.

use std::fmt;
use std::str::FromStr;

use super::{Gemm, MAX_SIZE, Math};
use crate::error::{Error, Result};
use crate::ops::epilogue::Epilogue;
use crate::ops::problem::require;
use crate::ops::text::{TextDefaults, parse_value, write_setting};
use crate::types::{Dtype, GemmTypes, Precision};

impl fmt::Display for Gemm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ungrouped().write(f, self.groups())
    }
}

impl Gemm {
    fn write(&self, f: &mut fmt::Formatter<'_>, groups: Option<usize>) -> fmt::Result {
        let Math { types: types @ GemmTypes { a: dtype, b, c, .. }, precision, conjugates } = self.math;
        write!(f, "gemm {}x{}x{}", self.m, self.n, self.k)?;
        if self.transposes().contains(&true) {
            let [a, b] = self.transposes().map(|transposed| if transposed { 't' } else { 'n' });
            write!(f, ":{a}{b}")?;
        }
        if self.batch != 1 {
            write!(f, ":b{}", self.batch)?;
        }
        write_setting(f, "groups", groups.unwrap_or(0), 0)?;
        write_setting(f, "dtype", dtype, Dtype::default())?;
        write_setting(f, "b", b, dtype)?;
        write_setting(f, "out", c, GemmTypes::uniform(dtype).c)?;
        if let Some((name, _)) = CONJUGATES.iter().find(|(_, which)| *which == conjugates) {
            write!(f, " conj={name}")?;
        }
        if self.alignments() != Self::dense(self.sizes(), self.transposes(), self.batch, self.math).alignments() {
            let [a, b, c] = self.alignments();
            write!(f, " align={a}/{b}/{c}")?;
        }
        write_setting(f, "precision", precision, Precision::default())?;
        f.write_str(if self.keeps_parts { " kept" } else { "" })?;
        self.epilogue.write(f, types, true)
    }
}

const CONJUGATES: [(&str, [bool; 2]); 3] = [("a", [true, false]), ("b", [false, true]), ("ab", [true, true])];

impl FromStr for Gemm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, TextDefaults::default())
    }
}

impl Gemm {
    /// Reads what follows `gemm`, or a square's side.
    pub fn parse(text: &str, defaults: TextDefaults) -> Result<Self> {
        let refuse = |text: &str, cause: String| Error::invalid("shape", text, cause);
        let (fields, epilogue) = Epilogue::split_off(text, None).map_err(|cause| refuse(text, cause))?;
        let (kept, others): (Vec<_>, Vec<_>) = fields.split(' ').partition(|field| field.eq_ignore_ascii_case("kept"));
        let (gemm, groups) =
            Self::from_fields(&others.join(" ").to_lowercase(), defaults).map_err(|cause| refuse(&fields, cause))?;
        let epilogue = epilogue(gemm.math.types);
        let gemm = gemm.with_epilogue(&epilogue).and_then(|gemm| groups.into_iter().try_fold(gemm, Self::grouped));
        let gemm = if kept.is_empty() { gemm } else { gemm.and_then(Self::with_kept_parts) };
        gemm.map_err(|cause| refuse(text, cause))
    }

    /// The GEMM with no epilogue, and the number of groups that it is yet to be cut into.
    fn from_fields(text: &str, mut defaults: TextDefaults) -> Result<(Self, Option<usize>), String> {
        let mut fields = text.split([':', ' ']).filter(|field| !field.is_empty());
        let sizes = parse_sizes(fields.next().unwrap_or_default())?;
        let (mut transposes, mut batch, mut alignments, mut c) = (None, None, None, None);
        let (mut conjugates, mut groups) = ([false; 2], None);
        for field in fields {
            match (field.split_once('='), field.strip_prefix('b')) {
                (Some(("align", value)), _) => alignments = Some(value),
                (Some(("groups", value)), _) => groups = Some(parse_size("groups", value)?),
                (Some(("dtype", value)), _) => defaults.dtype = parse_value(value)?,
                (Some(("b", value)), _) => defaults.b = Some(parse_value(value)?),
                (Some(("out", value)), _) => c = Some(parse_value(value)?),
                (Some(("precision", value)), _) => defaults.precision = parse_value(value)?,
                (Some(("conj", value)), _) => conjugates = parse_conjugates(value)?,
                (Some((name, _)), _) => {
                    return Err(format!("{name:?} is not one of groups, dtype, b, out, conj, align and precision"));
                }
                (None, Some(count)) => set_once(&mut batch, parse_size("the batch", count)?, "batch")?,
                (None, None) => set_once(&mut transposes, parse_transposes(field, &mut conjugates)?, "transposes")?,
            }
        }
        let math = defaults.math()?;
        let types = GemmTypes::new(defaults.dtype, defaults.b, c.or(Some(math.types.c)))?;
        let dense =
            Self::dense(sizes, transposes.unwrap_or_default(), batch.unwrap_or(1), Math { types, conjugates, ..math });
        Ok((alignments.into_iter().try_fold(dense, Self::with_alignments)?, groups))
    }

    /// A view can be less aligned than its sizes allow, but never more.
    fn with_alignments(mut self, text: &str) -> Result<Self, String> {
        let parse = |part: &str| part.parse().ok().filter(|width| [1, 2, 4, 8, 16].contains(width));
        let Some(&[a, b, c]) = text.split('/').map(parse).collect::<Option<Vec<u32>>>().as_deref() else {
            return Err(format!(
                "align is {text:?}, but must give 1, 2, 4, 8 or 16 for each of A, B and C, as in 1/4/4"
            ));
        };
        self.a.alignment = self.a.alignment.min(a);
        self.b.alignment = self.b.alignment.min(b);
        self.c_alignment = self.c_alignment.min(c);
        Ok(self)
    }
}

fn set_once<T>(place: &mut Option<T>, value: T, name: &str) -> Result<(), String> {
    require(place.replace(value).is_none(), || format!("it gives the {name} twice"))
}

/// An integer from 1 to [`MAX_SIZE`].
pub fn parse_size(name: &str, text: &str) -> Result<usize, String> {
    match text.parse::<u128>() {
        Ok(size) if (1..=MAX_SIZE as u128).contains(&size) => Ok(size as usize),
        Ok(size) => Err(format!("{name} is {size}, but must be from 1 to {MAX_SIZE}")),
        Err(_) => Err(format!("{name} is {text:?}, which is not an integer")),
    }
}

fn parse_sizes(text: &str) -> Result<[usize; 3], String> {
    match text.split('x').collect::<Vec<_>>()[..] {
        [side] => Ok([parse_size("the size", side)?; 3]),
        [m, n, k] => Ok([parse_size("m", m)?, parse_size("n", n)?, parse_size("k", k)?]),
        _ => Err("it must be one size or MxNxK, such as 1024 or 8x11008x4096:nt".to_owned()),
    }
}

/// As in BLAS, `c` is a transpose that also conjugates.
fn parse_transposes(field: &str, conjugates: &mut [bool; 2]) -> Result<[bool; 2], String> {
    let &[a @ (b'n' | b't' | b'c'), b @ (b'n' | b't' | b'c')] = field.as_bytes() else {
        return Err(format!("{field:?} is not one of nn, nt, tn and tt, nor a batch such as b32"));
    };
    *conjugates = [conjugates[0] || a == b'c', conjugates[1] || b == b'c'];
    Ok([a != b'n', b != b'n'])
}

fn parse_conjugates(text: &str) -> Result<[bool; 2], String> {
    let found = CONJUGATES.iter().find(|(name, _)| *name == text);
    found.map(|(_, which)| *which).ok_or_else(|| format!("conj is {text:?}, but must be a, b or ab"))
}
