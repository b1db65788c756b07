//! A row operation as text: `rows COUNTxLENGTH`, a word for each step, and settings.
//!
//! ```text
//! rows 512x4096 rms_norm weight to=bf16
//! rows 4096x128 rope=128 interleaved factors scatter to=f16
//! rows 384x512 softmax mask:f16
//! ```

use std::fmt;

use super::{Indexing, Normalization, RANKS, Role, Rope, Rows, Steps};
use crate::error::{Error, Result};
use crate::ops::gemm::parse_size;
use crate::ops::problem::{Problem, require};
use crate::ops::text::{parse_dtype, parse_shape, write_setting};
use crate::types::Dtype;

const NORMALIZATIONS: [(Normalization, &str); 3] =
    [(Normalization::Softmax, "softmax"), (Normalization::Rms, "rms_norm"), (Normalization::Layer, "layer_norm")];

/// The operands that have a word of their own. The others follow from the steps.
const OPTIONAL: [Role; 4] = [Role::Mask, Role::Weight, Role::Bias, Role::Factors];

/// An operand's type where the text names none, if x has the type `x`.
fn usual_dtype(role: Role, x: Dtype) -> Dtype {
    match role {
        _ if role.is_per_row() => Dtype::I32,
        _ if role.is_per_pair() => x.accumulator(),
        _ => x,
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([x, y], steps) = (self.dtypes(), self.steps);
        let operand = |role: Role| {
            let suffix = |dtype| if dtype == usual_dtype(role, x) { String::new() } else { format!(":{dtype}") };
            self.dtype_of(role).map(|dtype| format!("{}{}", role.name(), suffix(dtype)))
        };
        let word = |holds: bool, word: &str| holds.then(|| word.to_owned());
        let words = [
            word(steps.indexing == Some(Indexing::Gather), "gather"),
            word(steps.is_padded, "padded"),
            NORMALIZATIONS.iter().find_map(|&(own, name)| word(steps.normalization == Some(own), name)),
            operand(Role::Mask),
            operand(Role::Weight),
            operand(Role::Bias),
            steps.rope.map(|rope| format!("rope={}", rope.rotated)),
            word(steps.rope.is_some_and(|rope| rope.is_interleaved), "interleaved"),
            operand(Role::Factors),
            word(steps.is_scaled, "scaled"),
            word(steps.indexing == Some(Indexing::Scatter), "scatter"),
        ];
        write!(f, "rows {}x{}", self.count, self.length)?;
        words.iter().flatten().try_for_each(|word| write!(f, " {word}"))?;
        write_setting(f, "dtype", x, Dtype::default())?;
        write_setting(f, "to", y, x)?;
        write_setting(f, "axes", self.rank, RANKS[0])?;
        write_setting(f, "align", self.alignment, steps.alignment(self.length))
    }
}

impl Rows {
    /// Reads what follows `rows`. `dtype` applies if the text names none.
    pub fn parse(text: &str, dtype: Dtype) -> Result<Self> {
        Self::from_fields(text, dtype).map_err(|cause| Error::invalid("shape", text, cause))
    }

    fn from_fields(text: &str, mut x: Dtype) -> Result<Self, String> {
        let mut fields = text.split_whitespace();
        let [count, length] = parse_shape(fields.next().unwrap_or_default())?[..] else {
            return Err("it must start with the rows and their length, as in 512x4096 rms_norm weight".to_owned());
        };
        let (mut steps, mut given, mut rank) = (Steps::default(), Vec::new(), RANKS[0]);
        let (mut y, mut alignment, mut is_interleaved) = (None, u32::MAX, false);
        for field in fields {
            let (name, value) = field.split_once(['=', ':']).map_or((field, None), |(name, value)| (name, Some(value)));
            let role = OPTIONAL.into_iter().find(|role| role.name() == name);
            let normalization = NORMALIZATIONS.iter().find(|(_, own)| *own == field).map(|(own, _)| *own);
            match (name, value, role) {
                (_, _, Some(role)) => given.push((role, value.map(parse_dtype).transpose()?)),
                _ if normalization.is_some() => set_once(&mut steps.normalization, normalization, "normalization")?,
                ("gather", None, _) => set_once(&mut steps.indexing, Some(Indexing::Gather), "gather or scatter")?,
                ("scatter", None, _) => set_once(&mut steps.indexing, Some(Indexing::Scatter), "gather or scatter")?,
                ("rope", ..) => {
                    let rotated = value.map_or(Ok(length), |value| parse_size("rope", value))?;
                    steps.rope = Some(Rope { rotated, is_interleaved: false });
                }
                ("interleaved", None, _) => is_interleaved = true,
                ("padded", None, _) => steps.is_padded = true,
                ("scaled", None, _) => steps.is_scaled = true,
                ("dtype", Some(value), _) => x = parse_dtype(value)?,
                ("to", Some(value), _) => y = Some(parse_dtype(value)?),
                ("axes", Some("4"), _) => rank = RANKS[1],
                ("align", Some(value), _) => alignment = 1 << parse_size("align", value)?.trailing_zeros(),
                _ => {
                    let steps = "gather, padded, softmax, mask, rms_norm, layer_norm, weight, bias, rope, interleaved";
                    return Err(format!(
                        "{field:?} is not one of {steps}, factors, scaled, scatter, dtype, to, axes=4 and align"
                    ));
                }
            }
        }
        require(steps.rope.is_some() || !is_interleaved, || "only rope can be interleaved".to_owned())?;
        steps.rope = steps.rope.map(|rope| Rope { is_interleaved, ..rope });
        given.extend([(Role::X, None), (Role::Y, y)]);
        given.extend(steps.rope.into_iter().flat_map(|_| [(Role::Positions, None), (Role::Frequencies, None)]));
        given.extend(steps.indexing.map(|_| (Role::Indices, None)));
        given.sort_by_key(|(role, _)| *role);
        given.dedup_by_key(|(role, _)| *role);
        let operands = given.into_iter().map(|(role, own)| (role, own.unwrap_or(usual_dtype(role, x)))).collect();
        Self { count, length, rank, steps, operands, alignment: alignment.min(steps.alignment(length)) }.checked()
    }
}

fn set_once<T>(place: &mut Option<T>, value: Option<T>, what: &str) -> Result<(), String> {
    require(std::mem::replace(place, value).is_none(), || format!("it can have only one {what}"))
}

#[cfg(test)]
mod tests {
    use crate::ops::Op;

    #[test]
    fn a_text_is_read_back_as_it_is_written() {
        for text in [
            "rows 512x4096 rms_norm weight to=bf16",
            "rows 7x96 gather layer_norm weight:f32 bias:f32 dtype=f16 align=2",
            "rows 4096x128 rope=64 interleaved factors scatter to=f16",
            "rows 384x511 softmax mask:f16 axes=4",
            "rows 3x8 scaled to=f16",
            "rows 3x8 gather padded",
        ] {
            assert_eq!(text.parse::<Op>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn steps_that_do_not_go_together_are_named() {
        for (text, cause) in [
            ("rows 4x8 padded", "only a gather can be padded"),
            ("rows 4x8 mask", "only softmax takes a mask"),
            ("rows 4x8 rope=10", "cannot rotate 10 of a row's 8"),
            ("rows 4x8 softmax rms_norm", "only one normalization"),
            ("rows 4x8 gather dtype=i32", "x must be of f32"),
            ("rows 4x8 to=f64", "x is of f32, but y is of f64"),
            ("rows 8 softmax", "the rows and their length"),
        ] {
            let error = text.parse::<Op>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
