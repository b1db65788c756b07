//! A product as text: `MxNxK[:nt][ align=A/B/C][ precision=P]`, with all that is default left out.

use std::fmt;
use std::str::FromStr;

use super::{Gemm, MAX_SIZE, require};
use crate::element::Precision;
use crate::error::{Error, Result};

impl fmt::Display for Gemm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.m, self.n, self.k)?;
        if self.transposes().contains(&true) {
            let [a, b] = self.transposes().map(|transposed| if transposed { 't' } else { 'n' });
            write!(f, ":{a}{b}")?;
        }
        if self.alignments() != Self::dense(self.sizes(), self.transposes(), self.precision).alignments() {
            let [a, b, c] = self.alignments();
            write!(f, " align={a}/{b}/{c}")?;
        }
        if self.precision != Precision::default() {
            write!(f, " precision={}", self.precision)?;
        }
        Ok(())
    }
}

impl FromStr for Gemm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, Precision::default())
    }
}

impl Gemm {
    /// Reads a product's text, or a square's side. `precision` applies unless the text names another.
    pub fn parse(text: &str, precision: Precision) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let mut fields = lower.split([':', ' ']).filter(|field| !field.is_empty());
        let parse = || -> Result<Self, String> {
            let sizes = parse_sizes(fields.next().unwrap_or_default())?;
            let (mut transposes, mut precision, mut alignments) = (None, precision, None);
            for field in fields {
                match field.split_once('=') {
                    Some(("align", value)) => alignments = Some(value),
                    Some(("precision", value)) => precision = value.parse().map_err(|e: Error| e.to_string())?,
                    _ if field == "b1" => {}
                    _ => {
                        let earlier = transposes.replace(parse_transposes(field)?);
                        require(earlier.is_none(), || "it gives the transposes twice".to_owned())?;
                    }
                }
            }
            let dense = Self::dense(sizes, transposes.unwrap_or_default(), precision);
            alignments.map_or(Ok(dense), |text| dense.with_alignments(text))
        };
        parse().map_err(|cause| Error::invalid("shape", text, cause))
    }

    /// A view can be less aligned than its sizes allow, but never more.
    fn with_alignments(mut self, text: &str) -> Result<Self, String> {
        let parse = |part: &str| part.parse().ok().filter(|width| [1, 2, 4].contains(width));
        let Some(&[a, b, c]) = text.split('/').map(parse).collect::<Option<Vec<u32>>>().as_deref() else {
            return Err(format!("align is {text:?}, but must give 1, 2 or 4 for each of A, B and C, as in 1/4/4"));
        };
        self.a.alignment = self.a.alignment.min(a);
        self.b.alignment = self.b.alignment.min(b);
        self.c_alignment = self.c_alignment.min(c);
        Ok(self)
    }
}

fn parse_sizes(text: &str) -> Result<[usize; 3], String> {
    let size = |name: &str, text: &str| match text.parse::<u128>() {
        Ok(size) if (1..=MAX_SIZE as u128).contains(&size) => Ok(size as usize),
        Ok(size) => Err(format!("{name} is {size}, but must be from 1 to {MAX_SIZE}")),
        Err(_) => Err(format!("{name} is {text:?}, which is not a whole number")),
    };
    match text.split('x').collect::<Vec<_>>()[..] {
        [side] => Ok([size("the size", side)?; 3]),
        [m, n, k] => Ok([size("m", m)?, size("n", n)?, size("k", k)?]),
        _ => Err("it must be one size or MxNxK, such as 1024 or 8x11008x4096:nt".to_owned()),
    }
}

fn parse_transposes(field: &str) -> Result<[bool; 2], String> {
    match field.as_bytes() {
        [a @ (b'n' | b't'), b @ (b'n' | b't')] => Ok([*a == b't', *b == b't']),
        [b'b', b'0'..=b'9', ..] => Err("batches are not supported".to_owned()),
        _ => Err(format!("{field:?} is not one of nn, nt, tn and tt")),
    }
}
