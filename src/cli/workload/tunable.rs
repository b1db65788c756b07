//! PyTorch's TunableOp files, tuned or not: `GemmTunableOp_float_NT,nt_M_N_K[_B_BATCH][_ld_A_B_C][,KERNEL,TIME]`.

use super::field::{quoted, size, transform};
use super::item::{Call, GemmArgs, Parsed};
use crate::types::Dtype;

pub fn parse(line: &str) -> Parsed {
    // A spreadsheet may have saved the file again, with its own separator and quotes.
    let mut cells = line.split([',', ';', '\t']).map(|cell| cell.trim().trim_matches('"'));
    let (routine, signature) = cells.next()?.split_once("TunableOp_")?;
    ["Gemm", "GemmAndBias", "GemmStridedBatched", "ScaledGemm"]
        .contains(&routine)
        .then(|| Ok(vec![(call(routine, signature, cells.next().unwrap_or_default())?, 1)]))
}

fn call(routine: &str, signature: &str, shape: &str) -> Result<Call, String> {
    let malformed = |form: &str| format!("the shape is {}, but must be like {form}", quoted(shape));
    let words: Vec<_> = shape.split('_').collect();
    let (letters, [m, n, k], batch, rest) = match (routine == "GemmStridedBatched", &words[..]) {
        (true, &[letters, m, n, k, "B", batch, ref rest @ ..]) => (letters, [m, n, k], batch, rest),
        (false, &[letters, m, n, k, ref rest @ ..]) => (letters, [m, n, k], "1", rest),
        (true, _) => return Err(malformed("nt_M_N_K_B_BATCH")),
        (false, _) => return Err(malformed("nt_M_N_K")),
    };
    let leading = match rest {
        [] => [None; 3],
        ["ld", a, b, c] | ["ld", a, b, c, "rw", ..] => [size("lda", a)?, size("ldb", b)?, size("ldc", c)?].map(Some),
        _ => return Err(malformed("nt_M_N_K_ld_LDA_LDB_LDC")),
    };
    let (a, b) = letters.split_at_checked(1).unwrap_or_default();
    let transforms = [transform("transa", a)?, transform("transb", b)?];
    let gemm = GemmArgs::new([size("m", m)?, size("n", n)?, size("k", k)?], transforms, size("the batch", batch)?);
    let name = signature.rsplit_once('_').map_or(signature, |(name, _letters)| name);
    Ok(Call::typed(GemmArgs { leading, ..gemm }.into_row_major(), type_names(name), dtype, name == "tf32"))
}

/// The types of the row-major A, B and C. A scaled GEMM names all three, as in `Float8_e4m3fn_Float8_e5m2_Half`.
fn type_names(signature: &str) -> [&str; 3] {
    let three = signature.rsplit_once('_').and_then(|(inputs, c)| {
        let (inputs, c) =
            inputs.strip_suffix("_Float8").map_or((inputs, c), |rest| (rest, &signature[rest.len() + 1..]));
        let (a, b) = inputs.split_at(inputs.find("_Float8")?);
        Some([&b[1..], a, c])
    });
    three.unwrap_or([signature; 3])
}

fn dtype(name: &str) -> Option<Dtype> {
    match name {
        "Half" => Some(Dtype::F16),
        "BFloat16" => Some(Dtype::Bf16),
        "float" | "tf32" => Some(Dtype::F32),
        "double" => Some(Dtype::F64),
        "c10::complex<float>" => Some(Dtype::C32),
        "c10::complex<double>" => Some(Dtype::C64),
        "Float8_e4m3fn" => Some(Dtype::E4m3),
        "Float8_e5m2" => Some(Dtype::E5m2),
        _ => None,
    }
}
