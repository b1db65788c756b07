//! The command log of MIOpen (`MIOPEN_ENABLE_LOGGING_CMD=1`), which writes each call as a command of its driver.

use super::command::Command;
use super::field::{dtype, quoted, size};
use super::item::{Call, Item, Parsed};
use crate::ops::conv::Geometry;
use crate::types::Dtype;

pub fn parse(line: &str) -> Parsed {
    let (before, after) = line.split_once("MIOpenDriver")?;
    let (routine, words) = after.trim_start_matches(".exe").trim_start().split_once(char::is_whitespace)?;
    let type_name = routine.strip_prefix("conv").filter(|_| !before.trim_start().starts_with('#'))?;
    Some(Command::from_args(words).and_then(|command| Ok(vec![(call(&command, type_name)?, 1)])))
}

fn call(command: &Command, type_name: &str) -> Result<Call, String> {
    let is_other = |names: &[&str], usual: &[&str]| command.values(names).any(|value| !usual.contains(&value));
    // The direction is a bit mask whose lowest bit is the forward pass. 0 runs all three passes.
    let reasons = [
        (is_other(&["F", "forw"], &["0", "1", "3", "5", "7"]), "of a backward pass"),
        (is_other(&["_", "spatial_dim"], &["2"]), "in three dimensions"),
        (is_other(&["m", "mode"], &["conv"]), "of a transposed convolution"),
        (is_other(&["I", "in_layout", "O", "out_layout", "f", "fil_layout"], &["NCHW"]), "in another layout than NCHW"),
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
    let read = |short, long, default| size(&format!("-{short}"), command.value(&[short, long]).unwrap_or(default));
    let [pad_h, pad_w] = [read("p", "pad_h", "0")?, read("q", "pad_w", "0")?];
    let geometry = Geometry {
        batch: read("n", "batchsize", "")?,
        channels: read("c", "in_channels", "")?,
        input: [read("H", "in_h", "")?, read("W", "in_w", "")?],
        filters: read("k", "out_channels", "")?,
        filter: [read("y", "fil_h", "")?, read("x", "fil_w", "")?],
        stride: [read("u", "conv_stride_h", "1")?, read("v", "conv_stride_w", "1")?],
        padding: [pad_h, pad_w, pad_h, pad_w],
        dilation: [read("l", "dilation_h", "1")?, read("j", "dilation_w", "1")?],
        groups: read("g", "group_count", "1")?,
    };
    let Geometry { batch, channels, filters, groups, input, filter, stride, dilation, .. } = geometry;
    if [[batch, channels], [filters, groups], input, filter, stride, dilation].as_flattened().contains(&0) {
        return Ok(Call::Skipped("with a size of 0"));
    }
    Ok(Call::Problem(Item::Convolution { geometry, dtype: Some(dtype), precision: None }))
}
