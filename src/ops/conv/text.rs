//! A convolution as text: `conv2d NxCxHxW:KxRxS` or `conv3d NxCxDxHxW:KxTxRxS`, and then its settings, with all that is
//! default left out. The sizes have this order in either layout.

use std::fmt;

use super::{Conv, EPILOGUE_AXES, Geometry, Window, Windows, Winograd};
use crate::error::{Error, Result};
use crate::ops::epilogue::Epilogue;
use crate::ops::gemm::parse_size;
use crate::ops::problem::require;
use crate::ops::text::{TextDefaults, joined, parse_value, write_setting};
use crate::types::{Dtype, GemmTypes, Precision};

const FIELDS: &str =
    "stride, pad, dilation, groups, channels_last, dtype, precision, unaligned, winograd, bias, residual and expr";

impl fmt::Display for Conv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Geometry { batch, channels, filters, groups, windows, channels_last } = self.geometry;
        let (images, taps) = (joined(windows.sizes(|it| it.input)), joined(windows.sizes(|it| it.filter)));
        write!(f, "conv{}d {batch}x{channels}x{images}:{filters}x{taps}", windows.len())?;
        let [stride, dilation] =
            [|it: Window| it.stride, |it: Window| it.dilation].map(|size| windows.sizes(size).collect());
        for (name, values, default) in [("stride", stride, 1), ("pad", windows.padding(), 0), ("dilation", dilation, 1)]
        {
            write_setting(f, name, joined(shortest(&values, windows.len()).iter().copied()), default.to_string())?;
        }
        write_setting(f, "groups", groups, 1)?;
        if channels_last {
            write!(f, " channels_last")?;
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

/// A list that repeats its first number, or its first for each axis, is written as those.
fn shortest(values: &[usize], axes: usize) -> &[usize] {
    let repeats = |period: &usize| values.chunks(*period).all(|chunk| *chunk == values[..*period]);
    &values[..[1, axes].into_iter().find(repeats).unwrap_or(values.len())]
}

impl Conv {
    /// Reads what follows `conv2d` or `conv3d`, for this many spatial axes.
    pub fn parse(text: &str, axes: usize, defaults: TextDefaults) -> Result<Self> {
        Self::from_fields(text, axes, defaults).map_err(|cause| Error::invalid("shape", text, cause))
    }

    fn from_fields(text: &str, axes: usize, mut defaults: TextDefaults) -> Result<Self, String> {
        let (text, epilogue) = Epilogue::split_off(text, Some(EPILOGUE_AXES))?;
        let (text, mut is_kept, mut is_aligned) = (text.to_lowercase(), false, true);
        let mut fields = text.split_whitespace();
        let mut geometry = parse_shapes(fields.next().unwrap_or_default(), axes)?;
        for field in fields {
            let windows = geometry.windows;
            match field.split_once('=').unwrap_or((field, "")) {
                ("stride", value) => {
                    let steps = repeated("stride", value, [axes; 2])?;
                    geometry.windows = windows.changed(|axis, window| Window { stride: steps[axis], ..window });
                }
                ("dilation", value) => {
                    let steps = repeated("dilation", value, [axes; 2])?;
                    geometry.windows = windows.changed(|axis, window| Window { dilation: steps[axis], ..window });
                }
                ("pad", value) => geometry.windows = windows.with_padding(&repeated("pad", value, [axes, 2 * axes])?),
                ("channels_last", "") => geometry.channels_last = true,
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

fn parse_shapes(text: &str, axes: usize) -> Result<Geometry, String> {
    let (form, example) = match axes {
        2 => ("NxCxHxW:KxRxS", "K filters of RxS, such as 32x64x56x56:128x3x3"),
        _ => ("NxCxDxHxW:KxTxRxS", "K filters of TxRxS, such as 8x64x16x56x56:128x3x3x3"),
    };
    let refusal = || format!("it must be {form}, for {example}");
    let [names, sizes] = [form, text].map(|text| Vec::from_iter(text.split(['x', ':'])));
    let separators = |text: &str| String::from_iter(text.matches(['x', ':']));
    require(separators(text) == separators(form), refusal)?;
    let sizes = names.iter().zip(sizes).map(|(name, size)| parse_size(name, size)).collect::<Result<Vec<_>, _>>()?;
    let (x, w) = sizes.split_at(2 + axes);
    let windows = x[2..].iter().zip(&w[1..]).map(|(&input, &filter)| Window { input, filter, ..Window::UNIT });
    let windows = Windows::new(&Vec::from_iter(windows)).ok_or_else(refusal)?;
    Ok(Geometry { batch: x[0], channels: x[1], filters: w[0], ..Geometry::new(windows) })
}

/// The inverse of [`shortest`], for a list of `count` numbers.
fn repeated(name: &str, text: &str, [axes, count]: [usize; 2]) -> Result<Vec<usize>, String> {
    let values = text.split('x').map(str::parse).collect::<Result<Vec<usize>, _>>().ok();
    let values = values.filter(|values| [1, axes, count].contains(&values.len()));
    let example = joined([2, 1, 1].into_iter().take(axes));
    let values = values.ok_or_else(|| format!("{name} is {text:?}, but must be integers, as in 2 or {example}"))?;
    Ok(values.repeat(count / values.len()))
}
