//! A reduction as text, such as `reduce 32x64x3136 sum axes=0x2 dtype=f16`, with all that is default left out.

use std::fmt;

use super::Reduce;
use crate::error::{Error, Result};
use crate::ops::text::{joined, parse_dtype, parse_shape, parse_value, write_setting};
use crate::types::Dtype;

impl fmt::Display for Reduce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "reduce {} {}", joined(self.shape.iter().copied()), self.reduction)?;
        if self.shape.len() > 1 {
            write!(f, " axes={}", joined((0..self.shape.len()).filter(|&axis| self.is_reduced(axis))))?;
        }
        write_setting(f, "dtype", self.dtype, Dtype::default())
    }
}

impl Reduce {
    /// Reads what follows `reduce`. `dtype` applies if the text names none, and with no `axes` all are reduced.
    pub fn parse(text: &str, dtype: Dtype) -> Result<Self> {
        Self::from_fields(&text.to_lowercase(), dtype).map_err(|cause| Error::invalid("shape", text, cause))
    }

    fn from_fields(text: &str, mut dtype: Dtype) -> Result<Self, String> {
        let [shape, reduction, ref settings @ ..] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("it must be a shape and a reduction, as in 512x768 sum axes=1".to_owned());
        };
        let shape = parse_shape(shape)?;
        let mut reduced: Vec<usize> = (0..shape.len()).collect();
        for setting in settings {
            match setting.split_once('=').unwrap_or_default() {
                ("axes", value) => {
                    let axes = value.split('x').map(|axis| axis.parse().ok().filter(|&axis| axis < shape.len()));
                    let refusal = || format!("axes is {value:?}, but must be numbers below {}, as in 0x2", shape.len());
                    reduced = axes.collect::<Option<_>>().ok_or_else(refusal)?;
                }
                ("dtype", value) => dtype = parse_dtype(value)?,
                _ => return Err(format!("{setting:?} is not one of axes and dtype")),
            }
        }
        let axes: Vec<_> = shape.iter().enumerate().map(|(axis, &length)| (length, reduced.contains(&axis))).collect();
        Self::new(parse_value(reduction)?, dtype, &axes)
    }
}
