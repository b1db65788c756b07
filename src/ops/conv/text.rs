//! A convolution as text: `conv2d NxCxHxW:KxRxS` and then its settings, with all that is default left out.

use std::fmt;

use super::{Conv, EPILOGUE_AXES, Geometry, Winograd};
use crate::error::{Error, Result};
use crate::ops::epilogue::Epilogue;
use crate::ops::gemm::parse_size;
use crate::ops::text::{TextDefaults, joined, parse_value, write_setting};
use crate::types::{Dtype, GemmTypes, Precision};

const FIELDS: &str = "stride, pad, dilation, groups, dtype, precision, unaligned, winograd, bias, residual and expr";

impl fmt::Display for Conv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Geometry { filters, filter: [rows, columns], stride, padding, dilation, groups, .. } = self.geometry;
        write!(f, "conv2d {}:{filters}x{rows}x{columns}", joined(self.geometry.x_shape()))?;
        let settings = [("stride", &stride[..], 1), ("pad", &padding, 0), ("dilation", &dilation, 1)];
        for (name, values, default) in settings.into_iter().chain([("groups", &[groups][..], 1)]) {
            if shortest(values) != [default] {
                write!(f, " {name}={}", joined(shortest(values).iter().copied()))?;
            }
        }
        write_setting(f, "dtype", self.math.types.a, Dtype::default())?;
        write_setting(f, "precision", self.math.precision, Precision::default())?;
        if !self.is_aligned {
            write!(f, " unaligned")?;
        }
        match self.winograd {
            Winograd::Forbidden => {}
            Winograd::Permitted => write!(f, " winograd")?,
            Winograd::Kept => write!(f, " winograd=kept")?,
        }
        self.epilogue.write(f, self.math.types, false)
    }
}

/// A list whose halves are alike is written as one of them.
fn shortest(values: &[usize]) -> &[usize] {
    let (front, back) = values.split_at(values.len() / 2);
    if front == back { shortest(front) } else { values }
}

impl Conv {
    /// Reads what follows `conv2d`.
    pub fn parse(text: &str, defaults: TextDefaults) -> Result<Self> {
        Self::from_fields(text, defaults).map_err(|cause| Error::invalid("shape", text, cause))
    }

    fn from_fields(text: &str, mut defaults: TextDefaults) -> Result<Self, String> {
        let (text, epilogue) = Epilogue::split_off(text, Some(EPILOGUE_AXES))?;
        let (text, mut is_kept, mut is_aligned) = (text.to_lowercase(), false, true);
        let mut fields = text.split_whitespace();
        let mut geometry = parse_shapes(fields.next().unwrap_or_default())?;
        for field in fields {
            match field.split_once('=').unwrap_or((field, "")) {
                ("stride", value) => geometry.stride = repeated("stride", value)?,
                ("pad", value) => geometry.padding = repeated("pad", value)?,
                ("dilation", value) => geometry.dilation = repeated("dilation", value)?,
                ("groups", value) => geometry.groups = parse_size("groups", value)?,
                ("dtype", value) => defaults.dtype = parse_value(value)?,
                ("precision", value) => defaults.precision = parse_value(value)?,
                ("winograd", "") => defaults.winograd = true,
                ("winograd", "kept") => (defaults.winograd, is_kept) = (true, true),
                ("unaligned", "") => is_aligned = false,
                _ => return Err(format!("{field:?} is not one of {FIELDS}")),
            }
        }
        let conv = Self::new(geometry, defaults.math()?, defaults.winograd)?
            .with_epilogue(epilogue(GemmTypes::uniform(defaults.dtype)))?;
        let conv = Self { is_aligned, ..conv };
        Ok(if is_kept { conv.with_kept_filters() } else { conv })
    }
}

fn parse_shapes(text: &str) -> Result<Geometry, String> {
    let (x, w) = text.split_once(':').unwrap_or_default();
    let ([n, c, height, width], [k, r, s]) =
        (&x.split('x').collect::<Vec<_>>()[..], &w.split('x').collect::<Vec<_>>()[..])
    else {
        return Err("it must be NxCxHxW:KxRxS, for K filters of RxS, such as 32x64x56x56:128x3x3".to_owned());
    };
    Ok(Geometry::plain(
        [parse_size("N", n)?, parse_size("C", c)?, parse_size("H", height)?, parse_size("W", width)?],
        [parse_size("K", k)?, parse_size("R", r)?, parse_size("S", s)?],
    ))
}

/// The inverse of [`shortest`].
fn repeated<const N: usize>(name: &str, text: &str) -> Result<[usize; N], String> {
    let values = text.split('x').map(str::parse).collect::<Result<Vec<usize>, _>>().ok();
    let values = values.filter(|values| N.is_multiple_of(values.len()));
    let values = values.ok_or_else(|| format!("{name} is {text:?}, but must be integers, as in 2 or 2x1"))?;
    Ok(std::array::from_fn(|index| values[index % values.len()]))
}
