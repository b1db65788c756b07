//! A map as text, such as `map 512x768 relu(x0+x1) in=ij/j dtype=f16`, with all that is default left out.
//!
//! The axes are `i`, `j`, `k` and so on. `in` lists those of each input in the order of its memory, or `-` for none,
//! and `out` those of the output. `:rows` or `:loose` follows where gaps or an offset make the [`AlignmentClass`]
//! worse. `to` is the type of a conversion's output.

use std::fmt;

use super::{AlignmentClass, LayoutClass, Map};
use crate::error::{Error, Result};
use crate::ops::problem::require;
use crate::ops::stream::MAX_RANK;
use crate::ops::text::{joined, parse_dtype, parse_shape, write_setting};
use crate::types::{Dtype, Expr, view};

const LETTERS: [char; MAX_RANK] = ['i', 'j', 'k', 'l', 'm', 'n', 'o', 'p'];
const SUFFIXES: [(AlignmentClass, &str); 2] = [(AlignmentClass::Rows, "rows"), (AlignmentClass::Loose, "loose")];

impl fmt::Display for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "map {} {}", joined(self.shape.iter().copied()), self.expression)?;
        let (inputs, output) = self.layouts.split_at(self.inputs().len());
        for (name, layouts) in [("in", inputs), ("out", output)] {
            if layouts.iter().any(|layout| layout.alignment != AlignmentClass::Flat) {
                write!(f, " {name}={}", layouts.iter().map(|layout| self.word(layout)).collect::<Vec<_>>().join("/"))?;
            }
        }
        write_setting(f, "dtype", self.dtype, Dtype::default())?;
        write_setting(f, "to", self.output, self.dtype)
    }
}

impl Map {
    /// Reads what follows `map`. `dtype` applies if the text names none. Its variables may have any names.
    pub fn parse(text: &str, dtype: Dtype) -> Result<Self> {
        let invalid = |cause: String| Error::invalid("shape", text, cause);
        let [shape, expression, ref settings @ ..] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(invalid("it must be a shape and an expression with no spaces, as in 512x768 relu(x)".into()));
        };
        Self::from_fields(shape, &expression.parse()?, settings, dtype).map_err(invalid)
    }

    fn from_fields(shape: &str, expression: &Expr, settings: &[&str], mut dtype: Dtype) -> Result<Self, String> {
        let (mut shape, count) = (parse_shape(shape)?, expression.variables().len());
        let (mut inputs, mut output, mut to) = (None, None, None);
        for setting in settings {
            match setting.split_once('=').unwrap_or_default() {
                ("in", value) => inputs = Some(value),
                ("out", value) => output = Some(value),
                ("dtype", value) => dtype = parse_dtype(value)?,
                ("to", value) => to = Some(parse_dtype(value)?),
                _ => return Err(format!("{setting:?} is not one of in, out, dtype and to")),
            }
        }
        if inputs.or(output).is_none() {
            shape = vec![view::elements(&shape).try_into().unwrap_or(usize::MAX)];
        }
        // Along such an axis, an input that is broadcast cannot be told from one that is not.
        require(shape.len() == 1 || !shape.contains(&1), || "leave out its axes of length 1".to_owned())?;
        let flat = LayoutClass { axes: (0..shape.len()).collect(), alignment: AlignmentClass::Flat };
        let mut map = Self::new(expression, dtype, shape, vec![flat.clone(); count + 1])?;
        if let Some(to) = to {
            require(map.is_copy() && inputs.or(output).is_none(), || "only a contiguous copy takes to".to_owned())?;
            return Self::conversion([dtype, to], map.elements());
        }
        if let Some(words) = inputs.map(|text| text.split('/').collect::<Vec<_>>()) {
            require(words.len() == count, || {
                format!("in lists {} inputs, but the expression has {count}", words.len())
            })?;
            for (input, word) in words.into_iter().enumerate() {
                map.layouts[input] = map.read_layout(word)?;
            }
        }
        if let Some(word) = output {
            map.layouts[count] = map.read_layout(word)?;
            require(map.layouts[count].axes == flat.axes, || "out must have every axis, in order".to_owned())?;
        }
        if map.layouts.iter().all(|layout| layout.alignment == AlignmentClass::Flat) {
            let line = LayoutClass { axes: vec![0], alignment: AlignmentClass::Flat };
            return Ok(Self { shape: vec![map.elements()], layouts: vec![line; count + 1], ..map });
        }
        Ok(map)
    }

    fn word(&self, layout: &LayoutClass) -> String {
        let letters =
            if layout.axes.is_empty() { "-".to_owned() } else { layout.axes.iter().map(|&at| LETTERS[at]).collect() };
        let best = LayoutClass::dense(layout.axes.clone(), &self.shape, self.dtype).alignment;
        match SUFFIXES.iter().find(|(alignment, _)| *alignment == layout.alignment && *alignment > best) {
            Some((_, suffix)) => format!("{letters}:{suffix}"),
            None => letters,
        }
    }

    fn read_layout(&self, word: &str) -> Result<LayoutClass, String> {
        let (own, (letters, suffix)) = (&LETTERS[..self.shape.len()], word.split_once(':').unwrap_or((word, "")));
        let refusal = || format!("{word:?} must be - or some of {}, and then :rows or :loose", String::from_iter(own));
        let axis = |letter: char| own.iter().position(|&own| own == letter && letters.matches(letter).count() == 1);
        let axes = if letters == "-" { Some(Vec::new()) } else { letters.chars().map(axis).collect() };
        let layout = LayoutClass::dense(axes.ok_or_else(refusal)?, &self.shape, self.dtype);
        let has_rows = self.shape[own.len() - 1].is_multiple_of(self.dtype.widest_load() as usize);
        match SUFFIXES.iter().find(|(_, name)| *name == suffix) {
            Some((AlignmentClass::Rows, _)) if !has_rows => {
                Err(format!("the rows of {word:?} are not multiples of 16 bytes"))
            }
            Some(&(alignment, _)) => Ok(LayoutClass { alignment: alignment.max(layout.alignment), ..layout }),
            None if suffix.is_empty() => Ok(layout),
            None => Err(refusal()),
        }
    }
}
