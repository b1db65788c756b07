//! The logs of rocBLAS and hipBLASLt. A bench log (`ROCBLAS_LAYER=2`, `HIPBLASLT_LOG_MASK=32`) writes each call as the
//! command that would benchmark it. A profile log (4 and 64) writes each distinct call as a line of YAML, with its
//! count.

use super::command::Command;
use super::field::{Transform, batch_stride, dtype, number, size, transform};
use super::item::{Call, Counted, GemmArgs, Parsed};

const M: &[&str] = &["m", "sizem", "M"];
const N: &[&str] = &["n", "sizen", "N"];
const K: &[&str] = &["k", "sizek", "K"];
const FUNCTION: &[&str] = &["f", "function", "rocblas_function"];

pub fn parse_bench(line: &str) -> Parsed {
    let (before, words) =
        ["rocblas-bench", "hipblaslt-bench", "hipblas-bench"].iter().find_map(|it| line.split_once(it))?;
    let command = Command::from_args(words.trim_end().trim_end_matches('\\')).ok()?;
    let is_gemm = match command.value(FUNCTION) {
        Some(function) => gemm_type(function).is_some(),
        None => [M, N, K].iter().any(|names| command.value(names).is_some()),
    };
    (is_gemm && !before.trim_start().starts_with('#')).then(|| calls(Command::from_args(words)?))
}

pub fn parse_profile(line: &str) -> Parsed {
    let entries = line.trim().strip_prefix('-')?.trim_start().strip_prefix('{')?;
    let command = Command::from_yaml(entries.trim_end_matches('}'));
    gemm_type(command.value(FUNCTION)?)?;
    Some(if entries.ends_with('}') { calls(command) } else { Err("the entry does not end on its line".to_owned()) })
}

/// The BLAS type prefix of a GEMM routine, such as the `s` of `sgemm`. It may be empty. Returns `None` for any other
/// routine, `gemmt` and `gemm_ex_get_solutions` included.
fn gemm_type(function: &str) -> Option<&str> {
    let mut words = function.trim_start_matches("rocblas_").split('_');
    let prefix = words.next().and_then(|first| first.strip_suffix("gemm").or(first.strip_suffix("matmul")))?;
    (prefix.len() < 2 && words.all(|word| matches!(word, "strided" | "batched" | "ex" | "ex3" | "64")))
        .then_some(prefix)
}

fn calls(mut command: Command) -> Result<Vec<Counted>, String> {
    let group_size = command.values(M).count().max(1);
    if group_size > 1 && command.value(&["grouped_gemm"]).is_none() {
        return Err("it gives -m more than once".to_owned());
    }
    let count = command.value(&["call_count"]).map_or(Ok(1), |text| number("call_count", text, 1, u64::MAX))?;
    let index = |index| {
        command.index = index;
        Ok((call(&command)?, count))
    };
    (0..group_size).map(index).collect()
}

fn call(command: &Command) -> Result<Call, String> {
    let [m, n, k] = [M, N, K].map(|names| size(&format!("-{}", names[0]), command.value(names).unwrap_or_default()));
    let [a, b] = [["transA", "transposeA"], ["transB", "transposeB"]]
        .map(|names| command.value(&names).map_or(Ok(Transform::None), |text| transform(names[0], text)));
    let batch = command.value(&["batch_count", "batch"]).map_or(Ok(1), |text| size("batch_count", text));
    // The first of these names that has a value. Some releases of rocBLAS log --ldc with none.
    let first = |names: &[&'static str]| {
        names.iter().find_map(|name| Some((*name, command.value(&[name]).filter(|text| !text.is_empty())?)))
    };
    let [lda, ldb, ldc] = [&["lda"][..], &["ldb"], &["ldd", "ldc"]]
        .map(|names| first(names).map(|(name, text)| size(name, text)).transpose());
    let [stride_a, stride_b, stride_c] = [&["stride_a"][..], &["stride_b"], &["stride_d", "stride_c"]]
        .map(|names| first(names).map(|(name, text)| batch_stride(name, text)).transpose());
    let (leading, batch_strides) = ([lda?, ldb?, ldc?], [stride_a?, stride_b?, stride_c?.filter(|stride| *stride > 0)]);
    let gemm = GemmArgs { leading, batch_strides, ..GemmArgs::new([m?, n?, k?], [a?, b?], batch?) }.into_row_major();

    let is_xf32 = command.value(&["compute_type"]).is_some_and(|name| name.ends_with("xf32_r"));
    let tf32 = is_xf32 || command.value(&["math_mode"]) == Some("1");
    let in_name = command.value(FUNCTION).and_then(gemm_type).filter(|prefix| !prefix.is_empty());
    let inputs =
        ["a_type", "b_type"].map(|name| command.value(&[name]).or(command.value(&["r", "precision"])).or(in_name));
    let [a, b] = match inputs {
        [None, None] => return Ok(Call::new(gemm)),
        [Some(""), _] | [_, Some("")] => return Err("the type is missing".to_owned()),
        [Some(a), Some(b)] => [a, b],
        [Some(name), None] | [None, Some(name)] => [name; 2],
    };
    // In the row-major GEMM, A and B have changed places.
    Ok(Call::typed(gemm, [b, a, first(&["d_type", "c_type"]).map_or(a, |(_, name)| name)], dtype, tf32))
}
