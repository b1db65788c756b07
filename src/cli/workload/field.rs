//! Parsers for the fields that all formats share. An error names the field as the file does.

pub use crate::error::quoted;
use crate::ops::gemm::MAX_SIZE;
use crate::types::Dtype;

/// The `trans` argument of BLAS: N, T or C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    None,
    Transpose,
    ConjugateTranspose,
}

pub fn transform(name: &str, text: &str) -> Result<Transform, String> {
    match text {
        "N" | "n" | "OP_N" => Ok(Transform::None),
        "T" | "t" | "OP_T" => Ok(Transform::Transpose),
        "C" | "c" | "OP_C" => Ok(Transform::ConjugateTranspose),
        _ => Err(format!("{name} is {}, but must be N, T or C", quoted(text))),
    }
}

/// A size in a log, which may be 0.
pub fn size(name: &str, text: &str) -> Result<usize, String> {
    Ok(number(name, text, 0, MAX_SIZE as u64)? as usize)
}

pub fn number(name: &str, text: &str, least: u64, most: u64) -> Result<u64, String> {
    match text.parse::<i128>() {
        Ok(number) if (least.into()..=most.into()).contains(&number) => Ok(number as u64),
        Ok(number) => Err(format!("{name} is {number}, but must be from {least} to {most}")),
        Err(_) if text.is_empty() => Err(format!("{name} is missing")),
        Err(_) => Err(format!("{name} is {}, which is not an integer", quoted(text))),
    }
}

/// Drops the sign, since a negative batch stride gives the same problem to tune as a positive one.
pub fn batch_stride(name: &str, text: &str) -> Result<usize, String> {
    Ok(number(name, text.trim_start_matches('-'), 0, isize::MAX as u64)? as usize)
}

/// A type by its name in C, NumPy, PyTorch or ROCm.
pub fn dtype(name: &str) -> Option<Dtype> {
    match name.to_ascii_lowercase().rsplit('.').next()? {
        "f16_r" | "h" => Some(Dtype::F16),
        "bf16_r" | "bfp16" => Some(Dtype::Bf16),
        "f32_r" | "s" | "single" => Some(Dtype::F32),
        "f64_r" | "d" => Some(Dtype::F64),
        "f32_c" | "c" => Some(Dtype::C32),
        "f64_c" | "z" => Some(Dtype::C64),
        "i8_r" | "s8" => Some(Dtype::I8),
        "i32_r" | "s32" => Some(Dtype::I32),
        "f8_r" | "fp8" | "f8" | "fp8_e4m3" | "float8_e4m3" | "e4m3fn" => Some(Dtype::E4m3),
        "bf8_r" | "bf8" | "fp8_e5m2" => Some(Dtype::E5m2),
        other => other.parse().ok(),
    }
}

/// Whether `name` is an integer type, a float of 8 bits or fewer, or a block format, tuned or not.
pub fn is_quantized(name: &str) -> bool {
    const STARTS: &str = "int uint qint quint i4 i8 i32 u4 u8 s4 s8 fp4 fp6 fp8 f4 f6 f8 bf8 float4 float8 e4m3 e5m2 \
                          mxfp nvfp nf4 q2 q3 q4 q5 q6 q8 iq w4a w8a";
    let name = name.to_ascii_lowercase();
    STARTS.split(' ').any(|start| name.trim_start_matches("torch.").starts_with(start))
}

pub fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(names.into_iter().map(|name| quoted(name.as_ref()))).join(", ")
}
