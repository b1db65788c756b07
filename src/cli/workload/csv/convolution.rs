//! Parses a row as a convolution.

use super::cells::list;
use super::columns::sources;
use super::header::normalise;
use super::row::{Row, Types};
use crate::cli::workload::field::{self, Transform, dtype, quoted};
use crate::cli::workload::item::{Call, Item};
use crate::ops::conv::{Geometry, Layer, Window, Windows};
use crate::ops::gemm::MAX_SIZE;
use crate::types::Dtype;

/// For the depth, the height and the width, the columns of a [`Window`] and of the output padding.
const AXES: [[&str; 7]; 3] = [
    ["depth", "filter_d", "stride_d", "dilation_d", "pad_front", "pad_back", "output_padding_d"],
    ["h", "filter_h", "stride_h", "dilation_h", "pad_top", "pad_bottom", "output_padding_h"],
    ["w", "filter_w", "stride_w", "dilation_w", "pad_left", "pad_right", "output_padding_w"],
];

pub fn parse(row: &Row) -> Result<Call, String> {
    let channels_last = match row.cell("layout").map(normalise).as_deref() {
        None | Some("nchw" | "ncdhw" | "channelsfirst") => false,
        Some("nhwc" | "ndhwc" | "channelslast" | "channelslast3d") => true,
        Some(_) => return Ok(Call::Skipped("in another layout than NCHW and NHWC")),
    };
    let (layer, Types { names, precision, .. }) = (layer(row, channels_last)?, Types::of(row)?);
    Ok(match names.map(|names| (names.map(dtype), names)) {
        None => Call::Problem(Item::Convolution { layer, dtype: None, precision }),
        Some(([dtype @ Some(own), b, c], _)) if b == dtype && c == dtype && Dtype::ALL.contains(&own) => {
            Call::Problem(Item::Convolution { layer, dtype, precision })
        }
        Some((_, names)) => {
            let mut names = Vec::from(names.map(quoted));
            names.dedup();
            Call::Unsupported(names.join(" with "))
        }
    })
}

fn layer(row: &Row, channels_last: bool) -> Result<Layer, String> {
    let (batch, channels, filters) = (row.required("n")?, row.required("c")?, row.required("k")?);
    let axes = &AXES[usize::from(row.cell("depth").or(row.cell("filter_d")).is_none())..];
    let (mut windows, mut output_padding) = (Vec::new(), Vec::new());
    for (axis, &[input, filter, stride, dilation, before, after, extra]) in axes.iter().enumerate() {
        let read = |name, least| along_axis(row, name, [axis, axes.len()], least);
        let (input, filter) = (row.required(input)?, read(filter, 1)?.ok_or_else(|| format!("{filter} is missing"))?);
        let [stride, dilation] = [read(stride, 1)?, read(dilation, 1)?].map(|step| step.unwrap_or(1));
        let [before, after, extra] =
            [read(before, 0)?, read(after, 0)?, read(extra, 0)?].map(Option::unwrap_or_default);
        windows.push(Window { input, filter, stride, dilation, padding: [before, after] });
        output_padding.push(extra);
    }
    let windows = Windows::new(&windows).ok_or("a convolution has two or three axes")?;
    let geometry =
        Geometry { batch, channels, filters, groups: row.size("groups")?.unwrap_or(1), windows, channels_last };
    match row.transform("transposed") {
        Ok(Transform::Transpose) => Layer::transposed(geometry, &output_padding),
        Ok(Transform::None) if output_padding.iter().all(|&extra| extra == 0) => Ok(geometry.into()),
        Ok(Transform::None) => Err("it has an output padding, but its column transposed does not say true".to_owned()),
        _ => Err("transposed must be true or false, or 1 or 0".to_owned()),
    }
}

/// A size along one of `axes` axes. A column such as `stride` gives it for all, as one number or as a list: `3x5` or
/// `(3, 5)`.
fn along_axis(row: &Row, name: &'static str, [axis, axes]: [usize; 2], least: u64) -> Result<Option<usize>, String> {
    let Some((source, text)) = sources(name).find_map(|source| Some((source, row.cell(source)?))) else {
        return Ok(None);
    };
    let number = match list(text).filter(|_| sources(name).last() == Some(source)) {
        Some(parts) if parts.len() == axes => Some(field::number(source, parts[axis], least, MAX_SIZE as u64)?),
        Some(parts) => return Err(format!("{source} has {} numbers, but the image has {axes} axes", parts.len())),
        None => row.number(source, least, MAX_SIZE as u64)?,
    };
    Ok(number.map(|number| number as usize))
}
