//! The parameters of a user's kernel, and their arguments for a problem.

use std::fmt;

use crate::ops::Op;
use crate::ops::conv::{Conv, Windows};
use crate::ops::epilogue::Role;
use crate::ops::gemm::Gemm;
use crate::ops::gemm::args::{ABSENT_INPUT, int, operand_args};
use crate::ops::problem::require;
use crate::types::{Arg, Description, Dtype};

/// What a header's expressions can name besides the sizes and the knobs.
pub const DEVICE_VARIABLES: [&str; 4] = ["element_size", "local_memory", "max_work_group", "compute_units"];

pub fn device_values(dtype: Dtype, device: &Description) -> [usize; 4] {
    [dtype.size(), device.local_memory as usize, device.max_group_size, device.compute_units() as usize]
}

/// What a user's kernel computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Gemm,
    Conv2d,
}

impl Operation {
    pub const ALL: [Self; 2] = [Self::Gemm, Self::Conv2d];

    /// It is also the name of the kernel's function.
    pub fn name(self) -> &'static str {
        ["gemm", "conv2d"][self as usize]
    }

    pub fn covers(self, op: &Op) -> bool {
        matches!((self, op), (Self::Gemm, Op::Gemm(_)) | (Self::Conv2d, Op::Conv(_)))
    }

    pub(super) fn layouts(self) -> &'static [&'static str] {
        match self {
            Self::Gemm => &["nn", "nt", "tn", "tt"],
            Self::Conv2d => &["nchw", "nhwc"],
        }
    }

    /// The kernel's first parameters, which the header's expressions can name too.
    pub(super) fn sizes(self) -> &'static [&'static str] {
        match self {
            Self::Gemm => &["m", "n", "k", "batch"],
            Self::Conv2d => &[
                "batch",
                "channels",
                "filters",
                "groups",
                "height",
                "width",
                "filter_height",
                "filter_width",
                "out_height",
                "out_width",
                "stride_h",
                "stride_w",
                "dilation_h",
                "dilation_w",
                "pad_top",
                "pad_left",
            ],
        }
    }

    /// The kernel's declaration. With it in front, the compiler refuses any other signature.
    pub(super) fn prototype(self, has_epilogue: bool) -> String {
        let operand = |name: &str, strides: &[&str]| {
            let qualifier = if ["c", "y"].contains(&name) { "" } else { "const " };
            let longs = ["offset"].iter().chain(strides).map(|part| format!(", long {name}_{part}"));
            format!("__global {qualifier}ELEMENT* {name}{}", String::from_iter(longs))
        };
        let (scalars, main, strides): (&[&str], _, [&[&str]; 2]) = match self {
            Self::Gemm => (&["REAL alpha", "REAL beta"], ["a", "b", "c"], [&["entry", "row", "column"]; 2]),
            Self::Conv2d => (&[], ["x", "w", "y"], [&[], &["step"]]),
        };
        let inputs = Role::VARIABLES.into_iter().filter(|_| has_epilogue).map(|role| operand(role.name(), strides[1]));
        let parameters = (self.sizes().iter().map(|size| format!("int {size}")))
            .chain(scalars.iter().map(|scalar| (*scalar).to_owned()))
            .chain(main.map(|name| operand(name, strides[0])))
            .chain(inputs);
        format!("__kernel void {self}({});", Vec::from_iter(parameters).join(", "))
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A problem, as a user's kernel is given it.
pub struct Arguments {
    /// The values of [`Operation::sizes`].
    pub sizes: Vec<usize>,
    pub layout: &'static str,
    /// That of A, B and C, or of the start of each tensor.
    pub alignments: [u32; 3],
    pub is_batch: bool,
    /// What follows the sizes, and what follows that if the kernel supports epilogues.
    operands: Vec<Arg>,
    epilogue: Vec<Arg>,
}

impl Arguments {
    pub fn of_gemm(gemm: &Gemm, alignment: u32) -> Result<Self, String> {
        require(gemm.groups.is_none(), || "it takes no groups".to_owned())?;
        gemm.check_sizes()?;
        // A single row or column has either layout, unless the kernel loads vectors along one of the axes.
        let [a, b] = if alignment > 1 { [!gemm.a.along_k, gemm.b.along_k] } else { gemm.transposes() };
        let input = |role: Role| {
            let Some((at, input)) = gemm.epilogue.position(role).zip(gemm.epilogue.input(role)) else {
                return ABSENT_INPUT;
            };
            let [down, across] =
                [0, 1].map(|axis| if input.varies[axis] { Arg::Stride(at, axis) } else { Arg::Long(0) });
            [Arg::Buffer(at), Arg::Offset(at), Arg::BatchStride(at), down, across]
        };
        let c = gemm.c_position();
        Ok(Self {
            sizes: vec![gemm.m, gemm.n, gemm.k, gemm.batch],
            layout: Operation::Gemm.layouts()[2 * usize::from(a) + usize::from(b)],
            alignments: [gemm.a.alignment, gemm.b.alignment, gemm.c_alignment],
            is_batch: gemm.batch > 1,
            operands: [&[Arg::Scalar(0), Arg::Scalar(1)], [0, 1, c].map(operand_args).as_flattened()].concat(),
            epilogue: Role::VARIABLES.map(input).concat(),
        })
    }

    pub fn of_conv(conv: &Conv, dtype: Dtype) -> Result<Self, String> {
        let geometry = conv.geometry();
        let Windows::Plane(windows) = geometry.windows else { return Err("it takes two dimensions".to_owned()) };
        let pairs = windows.map(|it| [it.input, it.filter, it.output(), it.stride, it.dilation, it.padding[0]]);
        let pairs = pairs[0].into_iter().zip(pairs[1]).flat_map(<[usize; 2]>::from);
        let (inputs, y) = conv.epilogue().positions();
        let tensor = |at: usize| [Arg::Buffer(at), Arg::Offset(at)];
        let given = |at: usize| [Arg::Buffer(at), Arg::Offset(at), Arg::Long(1)];
        Ok(Self {
            sizes: [geometry.batch, geometry.channels, geometry.filters, geometry.groups]
                .into_iter()
                .chain(pairs)
                .collect(),
            layout: Operation::Conv2d.layouts()[usize::from(geometry.channels_last)],
            alignments: [if conv.is_aligned() { dtype.widest_load() } else { 1 }; 3],
            is_batch: false,
            operands: [0, 1, y + usize::from(conv.keeps_filters())].map(tensor).concat(),
            epilogue: inputs.map(|at| at.map_or([Arg::Buffer(0), Arg::Long(0), Arg::Long(0)], given)).concat(),
        })
    }

    pub fn all(&self, has_epilogue: bool) -> Vec<Arg> {
        let epilogue = self.epilogue.iter().filter(|_| has_epilogue);
        self.sizes.iter().map(|size| int(*size)).chain(self.operands.iter().chain(epilogue).copied()).collect()
    }
}
