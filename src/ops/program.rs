//! Starts a kernel's [`Source`]: its types, and the intrinsics that its device has for them.

use super::vendors;
use crate::types::source::kernel_file;
use crate::types::{Description, Dtype, Source};

/// Without `-w`, some drivers print their warnings on the caller's standard error.
pub const OPTIONS: &str = "-cl-std=CL1.1 -w";

/// A program that computes in the accumulator type of `dtype`, from a file of `kernels/`.
pub fn program(file: &str, dtype: Dtype, constants: Vec<(String, u32)>, device: &Description) -> Source {
    let parts = [Some("common/types.h"), vendors::intrinsics(device), Some(file)];
    let parts = parts.into_iter().flatten().map(kernel_file).collect();
    let mut source = Source { constants, parts, options: OPTIONS, ..Source::default() };
    source.flag("DOUBLE", dtype.is_double());
    source.flag("COMPLEX", dtype.is_complex());
    source.flag("INTEGER", dtype.is_integer());
    source
}

/// A [`program`] whose operands all have the type `dtype`, which it knows as `X_TYPE`.
pub fn uniform_program(file: &str, dtype: Dtype, constants: Vec<(String, u32)>, device: &Description) -> Source {
    let mut source = program(file, dtype, constants, device);
    define_type(&mut source, "X_TYPE", dtype, device);
    source
}

/// Lets `kernels/common/subgroup.h` use the device's subgroups, if it has any.
pub fn use_subgroups(source: &mut Source, device: &Description) {
    let Some(version) = device.subgroup_version else { return };
    source.flag("SUBGROUPS", true);
    source.options = if version == 2 { "-cl-std=CL2.0 -w" } else { "-cl-std=CL3.0 -w" };
}

/// Defines the macro that names an operand's type, and brings in its conversions: see `kernels/common/types.h`.
pub fn define_type(source: &mut Source, name: &'static str, dtype: Dtype, device: &Description) {
    let is_own = dtype.size() <= 2 || (dtype == Dtype::F32 && source.constant("INTEGER") == 1);
    source.definitions.push((name, if is_own { dtype.to_string() } else { "number".to_owned() }));
    source.flag("USES_BYTES", dtype.is_8_bit());
    // The 8-bit floats are converted through `f16`.
    let (is_f16, is_bf16) = (matches!(dtype, Dtype::F16 | Dtype::E4m3 | Dtype::E5m2), dtype == Dtype::Bf16);
    source.flag("USES_F16", is_f16);
    source.flag("USES_BF16", is_bf16);
    source.flag("HALF_LOADS", is_f16 && device.can.half_loads);
    source.flag("NATIVE_F16", is_f16 && device.can.native_f16);
    source.flag("NATIVE_BF16", is_bf16 && device.can.native_bf16);
    source.flag("NATIVE_PAIRS", (is_f16 || is_bf16) && device.can.native_bf16);
}
