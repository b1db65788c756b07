//! The log of cuBLASLt (`CUBLASLT_LOG_LEVEL=2` or more), which leaves out every attribute that has its default.

use super::field::{Transform, batch_stride, quoted, size, transform};
use super::item::{Call, GemmArgs, Parsed};
use crate::types::Dtype;

const BATCH_STRIDE: &str = "stridedBatchOffset";

/// Reads only the `[Trace]` line of a matmul. Higher log levels repeat the call under `[Api]`, and also log each query
/// for an algorithm.
pub fn parse(line: &str) -> Parsed {
    let (function, arguments) = line.split_once("[Trace][cublasLt")?.1.split_once(']')?;
    function.ends_with("Matmul").then(|| Ok(vec![(call(arguments)?, 1)]))
}

fn call(arguments: &str) -> Result<Call, String> {
    let (a, b) = (Matrix::find(arguments, "Adesc")?, Matrix::find(arguments, "Bdesc")?);
    // C may be a bias that is broadcast, so D describes the output more reliably.
    let output = Matrix::find(arguments, if arguments.contains("Ddesc=") { "Ddesc" } else { "Cdesc" })?;
    let compute = Descriptor::find(arguments, "computeDesc")?;
    let transforms = [compute.transform("transa")?, compute.transform("transb")?];

    let ([m, k], [inner, n]) = (a.shape_after(transforms[0]), b.shape_after(transforms[1]));
    if k != inner || [m, n] != output.shape {
        let [rows, columns] = output.shape;
        return Err(format!("{m}x{k} times {inner}x{n} cannot give {rows}x{columns}"));
    }
    let mut gemm = GemmArgs::new([m, n, k], transforms, output.batch);
    gemm.batch_strides =
        [Some(a.batch_stride), Some(b.batch_stride), Some(output.batch_stride).filter(|stride| *stride > 0)];
    gemm.leading = [a.leading, b.leading, output.leading];
    gemm.transposes[0] ^= a.is_row_major != output.is_row_major;
    gemm.transposes[1] ^= b.is_row_major != output.is_row_major;
    let (gemm, [a, b]) = if output.is_row_major { (gemm, [a, b]) } else { (gemm.into_row_major(), [b, a]) };
    let tf32 = compute.get("computeType") == Some("COMPUTE_32F_FAST_TF32");
    Ok(Call::typed(gemm, [a.type_name, b.type_name, output.type_name], dtype, tf32))
}

struct Matrix<'a> {
    type_name: &'a str,
    shape: [usize; 2],
    leading: Option<usize>,
    batch: usize,
    batch_stride: usize,
    is_row_major: bool,
}

impl<'a> Matrix<'a> {
    fn find(arguments: &'a str, name: &'static str) -> Result<Self, String> {
        let descriptor = Descriptor::find(arguments, name)?;
        let missing = |key: &str| format!("{name} has no {key}");
        let dim = |key| descriptor.size(key)?.ok_or_else(|| missing(key));
        let type_name = descriptor.get("type").ok_or_else(|| missing("type"))?;
        let is_row_major = match descriptor.get("order") {
            None | Some("ORDER_COL") => false,
            Some("ORDER_ROW") => true,
            // Tiled orders serve integer types, and count as by columns.
            Some(_) if dtype(type_name).is_none_or(Dtype::is_integer) => false,
            Some(order) => return Err(format!("{name}'s order is {}, which is not by row or column", quoted(order))),
        };
        let (shape, batch) = ([dim("rows")?, dim("cols")?], descriptor.size("batchCount")?.unwrap_or(1));
        let batch_stride = descriptor.get(BATCH_STRIDE).map_or(Ok(0), |text| batch_stride(BATCH_STRIDE, text))?;
        Ok(Self { type_name, shape, leading: descriptor.size("ld")?, batch, batch_stride, is_row_major })
    }

    fn shape_after(&self, transform: Transform) -> [usize; 2] {
        let [rows, columns] = self.shape;
        if transform == Transform::None { [rows, columns] } else { [columns, rows] }
    }
}

/// `name=[key=value ...]`
struct Descriptor<'a> {
    name: &'static str,
    attributes: &'a str,
}

impl<'a> Descriptor<'a> {
    fn find(arguments: &'a str, name: &'static str) -> Result<Self, String> {
        let after = arguments.split_once(name).and_then(|(_, after)| after.strip_prefix("=[")?.split_once(']'));
        after.map(|(attributes, _)| Self { name, attributes }).ok_or_else(|| format!("{name} is missing or cut short"))
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        self.attributes.split_whitespace().find_map(|attribute| attribute.strip_prefix(key)?.strip_prefix('='))
    }

    fn size(&self, key: &str) -> Result<Option<usize>, String> {
        self.get(key).map(|text| size(key, text).map_err(|cause| format!("in {}, {cause}", self.name))).transpose()
    }

    fn transform(&self, key: &str) -> Result<Transform, String> {
        self.get(key).map_or(Ok(Transform::None), |text| transform(key, text))
    }
}

fn dtype(name: &str) -> Option<Dtype> {
    match name {
        "R_16F" => Some(Dtype::F16),
        "R_16BF" => Some(Dtype::Bf16),
        "R_32F" => Some(Dtype::F32),
        "R_64F" => Some(Dtype::F64),
        "C_32F" => Some(Dtype::C32),
        "C_64F" => Some(Dtype::C64),
        "R_8I" => Some(Dtype::I8),
        "R_32I" => Some(Dtype::I32),
        "R_8F_E4M3" => Some(Dtype::E4m3),
        "R_8F_E5M2" => Some(Dtype::E5m2),
        _ => None,
    }
}
