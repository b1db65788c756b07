//! The parts of `kernels/dialect/` and `kernels/ptx/` that suit a type and a device.

use crate::types::{Description, Dtype, Source};

/// The text of a file in `kernels/`.
macro_rules! part {
    ($($path:literal),+) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $($path),+))
    };
}
pub(crate) use part;

/// For every OpenCL compiler. Some drivers would print their warnings on the caller's standard error.
pub const OPTIONS: &str = "-cl-std=CL1.1 -w";

/// The first compute capability with bfloat16, asynchronous copies, and matrix units for every real type.
pub const AMPERE: u32 = 80;

/// The only one with `wgmma` and its copy engine.
pub const HOPPER: u32 = 90;

/// The part that follows one of these speaks of its vectors.
const WIDTHS: [&str; 5] = [
    "#define V(name) name\n",
    "#undef V\n#define V(name) name##2\n",
    "#undef V\n#define V(name) name##4\n",
    "#undef V\n#define V(name) name##8\n",
    "#undef V\n#define V(name) name##16\n",
];

/// A program whose `parts` compute on elements of `dtype`. Its first part makes it OpenCL C 1.1.
pub fn program(dtype: Dtype, device: &Description, constants: Vec<(String, u32)>, parts: &[&'static str]) -> Source {
    let real = if dtype.is_double() { part!("dialect/double.h") } else { part!("dialect/single.h") };
    let number = if dtype.is_complex() { part!("dialect/complex.h") } else { part!("dialect/real.h") };
    let for_each_width = |part: &'static str| WIDTHS.into_iter().flat_map(|width| [width, part]).collect();
    let conversions: Vec<&str> = match dtype {
        Dtype::F16 if device.nvidia_generation().is_some() => vec![part!("ptx/f16.h"), part!("ptx/vectors.h")],
        Dtype::Bf16 if device.nvidia_generation() >= Some(AMPERE) => vec![part!("ptx/bf16.h"), part!("ptx/vectors.h")],
        Dtype::F16 => for_each_width(part!("common/convert_16_bits.cl")),
        Dtype::Bf16 => for_each_width(part!("dialect/bf16.h")),
        _ => Vec::new(),
    };
    let element = if conversions.is_empty() { part!("dialect/plain.h") } else { part!("dialect/narrow.h") };
    let parts =
        [&[part!("common/opencl.h"), part!("common/types.h"), real, number, element], &conversions[..], parts].concat();
    Source { constants, definitions: Vec::new(), parts, options: OPTIONS, retargeted: false }
}

/// The definitions that `ptx/wgmma.h` needs for an instruction of this many columns.
pub fn wgmma_operands(width: u32) -> Vec<(&'static str, String)> {
    let list = |count: u32, item: fn(u32) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let sums = width / 2;
    let [a, b, keep, a_transposed, b_transposed] = [0, 1, 2, 3, 4].map(|input| sums + input);
    vec![
        ("WGMMA_WIDTH", width.to_string()),
        ("WGMMA_SUMS(u, l)", list(width / 8, |run| format!("RUN(u, l, {run})"))),
        ("WGMMA_OPERANDS", format!("\"{{{}}}, %{a}, %{b}\"", list(sums, |sum| format!("%{sum}")))),
        ("WGMMA_KEEP", format!("\"%{keep}\"")),
        ("WGMMA_TRANSPOSED", format!("\"%{a_transposed}, %{b_transposed}\"")),
    ]
}

/// The part that defines `DEVICE_FENCE`, if the device is known to have a way. OpenCL 1.1 itself promises nothing about
/// what one work-group sees of another's writes.
pub fn device_fence(device: &Description) -> Option<&'static str> {
    const VOLTA: u32 = 70;
    if device.nvidia_generation().is_some_and(|generation| generation >= VOLTA) {
        return Some(part!("ptx/fence.h"));
    }
    (device.is_pocl_cpu() && device.architecture.starts_with("x86")).then_some(part!("dialect/fence_x86.h"))
}
