//! The problems on which a user's kernel is checked and timed. They follow from its header.

use std::collections::HashSet;

use num_integer::lcm;

use super::header::TYPES;
use super::{Operation, UserKernel, register};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::types::{Config, Description, DeviceKind, Dtype};

/// The smallest GEMMs, in units of what each size must be a multiple of.
const FEW_STEPS: [[usize; 3]; 5] = [[1, 1, 1], [2, 1, 1], [1, 2, 1], [1, 1, 2], [3, 2, 5]];

/// Larger ones, before they are rounded up: whole tiles, ragged ones, and each size long by itself.
const SHAPES: [[usize; 3]; 8] =
    [[8; 3], [17, 19, 13], [64; 3], [33, 130, 67], [129, 65, 257], [257, 263, 31], [5, 7, 1031], [256; 3]];

/// Convolutions, as the batch, channels and filters before they are rounded up, the image, the filter and the settings.
const LAYERS: [([usize; 3], &str, &str, &str); 16] = [
    ([1, 1, 1], "1x1", "1x1", ""),
    ([1, 1, 1], "3x3", "3x3", ""),
    ([1, 1, 1], "2x3", "3x3", "pad=1"),
    ([2, 3, 5], "7x9", "1x1", ""),
    ([2, 8, 8], "16x16", "1x1", ""),
    ([2, 3, 5], "9x7", "3x3", "pad=1"),
    ([2, 8, 8], "16x16", "3x3", "pad=1"),
    ([3, 17, 33], "13x19", "3x3", ""),
    ([2, 5, 3], "15x18", "3x3", "stride=2 pad=1"),
    ([2, 3, 5], "11x13", "2x3", "stride=1x2 pad=1x0x0x2"),
    ([2, 3, 4], "12x15", "3x3", "dilation=2x3 pad=2"),
    ([1, 3, 7], "17x14", "5x5", "pad=2"),
    ([1, 3, 8], "32x32", "7x7", "stride=2 pad=3"),
    ([2, 6, 10], "9x8", "3x3", "pad=1 groups=2"),
    ([2, 8, 8], "10x11", "3x3", "pad=1 groups=8"),
    ([1, 67, 70], "32x32", "3x3", "pad=1"),
];

impl Operation {
    /// Refuses a problem that no header could admit.
    pub fn check_admits(self, op: &Op, device: &Description) -> Result<()> {
        let (types, layouts) = (TYPES.map(|dtype| dtype.to_string()).join(" "), self.layouts().join(" "));
        let header = format!("name any;operation {self};types {types};layouts {layouts};supports batches epilogues");
        let lines = header.split(';').chain(["work_group 1", "grid 1"]).map(|line| format!("// @{line}\n"));
        let broadest = register(&format!("{}{self}()", String::from_iter(lines)));
        let broadest = broadest.map_err(|error| Error::Environment(error.to_string()))?;
        let planned = broadest.plan(op, &broadest.default_config(), device);
        planned.map(drop).map_err(|cause| Error::Shape(format!("no user's kernel can run {op}: {cause}")))
    }
}

impl UserKernel {
    /// Problems of every class that the header admits, smallest first. Some may not fit.
    pub fn test_problems(&self, config: &Config, device: &Description) -> Vec<Op> {
        let epilogues = match self.operation {
            Operation::Gemm => ["bias=n expr=relu(x)", "bias=m residual=mn"],
            Operation::Conv2d => ["bias expr=relu(x)", "residual"],
        };
        let mut texts = Vec::new();
        for &dtype in self.types.iter().filter(|dtype| device.check_dtype(**dtype).is_ok()) {
            for layout in &self.layouts {
                let shapes = self.shapes(dtype, layout, config, device);
                let endings = [""].iter().chain(epilogues.iter().filter(|_| self.supports_epilogues));
                texts.extend(endings.flat_map(|end| shapes.iter().map(move |it| format!("{it} dtype={dtype} {end}"))));
            }
        }
        let mut seen = HashSet::new();
        let problems = texts.iter().filter_map(|text| text.trim_end().parse::<Op>().ok());
        let mut problems = Vec::from_iter(problems.filter(|op| seen.insert(op.clone())));
        problems.sort_by(|one, other| one.flops().total_cmp(&other.flops()));
        problems
    }

    /// The problem to time it on where the user names none: the largest that fits, of some that suit the device.
    pub fn usual_problem(&self, config: &Config, device: &Description) -> Option<Op> {
        let dtype = *self.types.iter().find(|dtype| device.check_dtype(**dtype).is_ok())?;
        let (layout, largest) = (self.layouts[0], if device.kind == DeviceKind::Cpu { 512 } else { 2048 });
        let text = |side: usize| match self.operation {
            Operation::Gemm => gemm_text(rounded([side; 3], self.steps(dtype, layout, config, device)), layout),
            Operation::Conv2d => {
                let sizes = rounded([side / 128, 64, 64], self.steps(dtype, layout, config, device));
                conv_text((sizes, "32x32", "3x3", "pad=1"), layout)
            }
        };
        let sides = [1, 2, 4].map(|divisor| largest / divisor).into_iter();
        let large = sides.filter_map(|side| format!("{} dtype={dtype}", text(side)).parse().ok());
        large.chain(self.test_problems(config, device).into_iter().rev()).find(|op| op.fits(config, device))
    }

    fn shapes(&self, dtype: Dtype, layout: &str, config: &Config, device: &Description) -> Vec<String> {
        let steps = self.steps(dtype, layout, config, device);
        if self.operation == Operation::Conv2d {
            let text = |(sizes, image, filter, rest)| conv_text((rounded(sizes, steps), image, filter, rest), layout);
            return LAYERS.map(text).into();
        }
        let few = FEW_STEPS.map(|counts| [0, 1, 2].map(|axis| counts[axis] * steps[axis]));
        let singles = few.into_iter().chain(SHAPES.map(|sizes| rounded(sizes, steps))).map(|it| gemm_text(it, layout));
        let singles = Vec::from_iter(singles);
        let batch = 3_usize.next_multiple_of(self.step("batch", dtype, config, device));
        let batches = singles.iter().step_by(3).filter(|_| self.supports_batches).map(|it| format!("{it}:b{batch}"));
        singles.iter().cloned().chain(batches).collect()
    }

    /// What m, n and k must be multiples of, or the batch, the channels and the filters.
    fn steps(&self, dtype: Dtype, layout: &str, config: &Config, device: &Description) -> [usize; 3] {
        let (names, is_contiguous) = match self.operation {
            Operation::Gemm => (["m", "n", "k"], [layout.starts_with('t'), true, layout != "tn"]),
            Operation::Conv2d => (["batch", "channels", "filters"], [false; 3]),
        };
        let alignment = |axis: usize| if is_contiguous[axis] { self.alignment as usize } else { 1 };
        [0, 1, 2].map(|axis| lcm(self.step(names[axis], dtype, config, device), alignment(axis)))
    }
}

fn rounded(sizes: [usize; 3], steps: [usize; 3]) -> [usize; 3] {
    [0, 1, 2].map(|axis| sizes[axis].next_multiple_of(steps[axis]))
}

fn gemm_text([m, n, k]: [usize; 3], layout: &str) -> String {
    format!("gemm {m}x{n}x{k}:{layout}")
}

fn conv_text((sizes, image, filter, rest): ([usize; 3], &str, &str, &str), layout: &str) -> String {
    let ([batch, channels, filters], order) = (sizes, if layout == "nhwc" { "channels_last" } else { "" });
    format!("conv2d {batch}x{channels}x{image}:{filters}x{filter} {rest} {order}")
}
