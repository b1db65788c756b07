//! The command log of MIOpen (`MIOPEN_ENABLE_LOGGING_CMD=1`), which writes each call as a command of its driver.

use super::command::Command;
use super::field::{dtype, quoted, size};
use super::item::{Call, Item, Parsed};
use crate::ops::conv::{Geometry, Layer, Window, Windows};
use crate::types::Dtype;

/// The short and the long name of an option.
type Names = [&'static str; 2];

/// For the depth, the height and the width: the input, the filter, the stride, the dilation, the padding, and the
/// output padding of a transposed convolution.
#[rustfmt::skip]
const AXES: [[Names; 6]; 3] = [
    [["!", "in_d"], ["@", "fil_d"], ["#", "conv_stride_d"], ["^", "dilation_d"], ["$", "pad_d"],
     ["%", "trans_output_pad_d"]],
    [["H", "in_h"], ["y", "fil_h"], ["u", "conv_stride_h"], ["l", "dilation_h"], ["p", "pad_h"],
     ["Y", "trans_output_pad_h"]],
    [["W", "in_w"], ["x", "fil_w"], ["v", "conv_stride_w"], ["j", "dilation_w"], ["q", "pad_w"],
     ["X", "trans_output_pad_w"]],
];

pub fn parse(line: &str) -> Parsed {
    let (before, after) = line.split_once("MIOpenDriver")?;
    let (routine, words) = after.trim_start_matches(".exe").trim_start().split_once(char::is_whitespace)?;
    let type_name = routine.strip_prefix("conv").filter(|_| !before.trim_start().starts_with('#'))?;
    Some(Command::from_args(words).and_then(|command| Ok(vec![(call(&command, type_name)?, 1)])))
}

fn call(command: &Command, type_name: &str) -> Result<Call, String> {
    let is_other = |names: &[&str], usual: &[&str]| command.values(names).any(|value| !usual.contains(&value));
    let layouts = [["I", "in_layout"], ["f", "fil_layout"], ["O", "out_layout"]];
    let have = |wanted: [&str; 2], default: bool| {
        layouts.iter().all(|names| command.value(names).map_or(default, |layout| wanted.contains(&layout)))
    };
    let channels_last = have(["NHWC", "NDHWC"], false);
    // The direction is a bit mask whose lowest bit is the forward pass. 0 runs all three passes.
    let reasons = [
        (is_other(&["F", "forw"], &["0", "1", "3", "5", "7"]), "of a backward pass"),
        (is_other(&["_", "spatial_dim"], &["2", "3"]), "in neither two nor three dimensions"),
        (is_other(&["m", "mode"], &["conv", "trans"]), "in an unknown mode"),
        (!channels_last && !have(["NCHW", "NCDHW"], true), "whose tensors are not all NCHW or all NHWC"),
        (is_other(&["z", "pad_mode"], &["default"]), "whose padding is not given in numbers"),
    ];
    if let Some((_, reason)) = reasons.into_iter().find(|(applies, _)| *applies) {
        return Ok(Call::Skipped(reason));
    }
    let Some(dtype) =
        (if type_name.is_empty() { Some(Dtype::F32) } else { dtype(type_name).filter(|it| Dtype::ALL.contains(it)) })
    else {
        return Ok(Call::Unsupported(quoted(type_name)));
    };
    let read = |names: Names, default| size(&format!("-{}", names[0]), command.value(&names).unwrap_or(default));
    let window = |[input, filter, stride, dilation, padding, _]: [Names; 6]| {
        let (input, filter, padding) = (read(input, "")?, read(filter, "")?, [read(padding, "0")?; 2]);
        Ok::<_, String>(Window { input, filter, stride: read(stride, "1")?, dilation: read(dilation, "1")?, padding })
    };
    let [depth, height, width] = AXES.map(window);
    let is_volume = command.value(&["_", "spatial_dim"]) == Some("3");
    let windows =
        if is_volume { Windows::Volume([depth?, height?, width?]) } else { Windows::Plane([height?, width?]) };
    let (batch, channels) = (read(["n", "batchsize"], "")?, read(["c", "in_channels"], "")?);
    let (filters, groups) = (read(["k", "out_channels"], "")?, read(["g", "group_count"], "1")?);
    let sides = windows.iter().flat_map(|it| [it.input, it.filter, it.stride, it.dilation]);
    if sides.chain([batch, channels, filters, groups]).any(|size| size == 0) {
        return Ok(Call::Skipped("with a size of 0"));
    }
    let geometry = Geometry { batch, channels, filters, groups, windows, channels_last };
    let output_padding = AXES[3 - windows.len()..].iter().map(|[.., names]| read(*names, "0"));
    let layer = match command.value(&["m", "mode"]) {
        Some("trans") => Layer::transposed(geometry, &output_padding.collect::<Result<Vec<_>, _>>()?)?,
        _ => geometry.into(),
    };
    Ok(Call::Problem(Item::Convolution { layer, dtype: Some(dtype), precision: None }))
}
