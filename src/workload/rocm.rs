//! The logs of rocBLAS (`ROCBLAS_LAYER=2`) and hipBLASLt (`HIPBLASLT_LOG_MASK=32`), which write each call as the
//! command that would benchmark it.

use super::call::{Call, Parsed};
use super::entry::Entry;
use super::field::{Transform, size, transform};
use crate::dtype::Dtype;

const M: &[&str] = &["-m", "--sizem"];
const N: &[&str] = &["-n", "--sizen"];
const K: &[&str] = &["-k", "--sizek"];

pub fn parse(line: &str) -> Parsed {
    let (before, options) = line.split_once("rocblas-bench").or_else(|| line.split_once("hipblaslt-bench"))?;
    let command = Command { words: options.split_whitespace().collect(), group: 0 };
    let is_product = match command.value(&["-f", "--function"]) {
        Some(function) => is_gemm(function),
        None => [M, N, K].iter().any(|names| command.value(names).is_some()),
    };
    (is_product && !before.trim_start().starts_with('#')).then(|| command.calls())
}

/// Names such as `gemmt` and `gemm_ex_get_solutions` are other routines.
fn is_gemm(function: &str) -> bool {
    let mut words = function.split('_');
    matches!(words.next(), Some("gemm" | "matmul"))
        && words.all(|word| matches!(word, "strided" | "batched" | "ex" | "ex3" | "64"))
}

struct Command<'a> {
    words: Vec<&'a str>,
    /// A grouped product repeats its options, once for each member. This is the member being read.
    group: usize,
}

impl<'a> Command<'a> {
    fn calls(mut self) -> Result<Vec<Call>, String> {
        if self.words.last().is_some_and(|word| word.ends_with('\\')) {
            return Err("the command goes on to the next line, but must be on one".to_owned());
        }
        let groups = self.values(M).count().max(1);
        if groups > 1 && !self.words.contains(&"--grouped_gemm") {
            return Err("it gives -m more than once".to_owned());
        }
        (0..groups)
            .map(|group| {
                self.group = group;
                self.call()
            })
            .collect()
    }

    fn call(&self) -> Result<Call, String> {
        let [m, n, k] = [M, N, K].map(|names| size(names[0], self.value(names).unwrap_or_default()));
        let [a, b] = [["--transA", "--transposeA"], ["--transB", "--transposeB"]]
            .map(|names| self.value(&names).map_or(Ok(Transform::None), |text| transform(&names[0][2..], text)));
        let batch = self.value(&["--batch_count", "--batch"]).map_or(Ok(1), |text| size("--batch_count", text));
        // Some releases of rocBLAS log --ldc with no value.
        let [lda, ldb, ldc] = ["--lda", "--ldb", "--ldc"]
            .map(|name| self.value(&[name]).filter(|text| !text.is_empty()).map(|text| size(name, text)).transpose());
        let entry = Entry::new([m?, n?, k?], [a?, b?], batch?);
        let widens =
            self.value(&["--d_type"]).or_else(|| self.value(&["--c_type"])).and_then(dtype) == Some(Dtype::F32);
        let entry = Entry { leading: [lda?, ldb?, ldc?], widens, ..entry }.into_row_major();

        let tf32 = self.value(&["--compute_type"]) == Some("xf32_r") || self.value(&["--math_mode"]) == Some("1");
        match ["--a_type", "--b_type"].map(|name| self.value(&[name]).or_else(|| self.value(&["-r", "--precision"]))) {
            [None, None] => Ok(Call::new(entry)),
            [Some(""), _] | [_, Some("")] => Err("the type is missing".to_owned()),
            [Some(a), Some(b)] => Ok(Call::typed(entry, [a, b], dtype, tf32)),
            [Some(name), None] | [None, Some(name)] => Ok(Call::typed(entry, [name; 2], dtype, tf32)),
        }
    }

    /// An option that is given once holds for the whole group.
    fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.values(names).take(self.group + 1).last()
    }

    /// An option with nothing after it has an empty value.
    fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        self.words.iter().enumerate().filter_map(|(index, word)| match word.split_once('=') {
            Some((name, value)) => names.contains(&name).then_some(value),
            None => names
                .contains(word)
                .then(|| self.words.get(index + 1).copied().filter(|next| !next.starts_with("--")).unwrap_or_default()),
        })
    }
}

fn dtype(name: &str) -> Option<Dtype> {
    match name {
        "f16_r" | "h" => Some(Dtype::F16),
        "bf16_r" => Some(Dtype::Bf16),
        "f32_r" | "s" => Some(Dtype::F32),
        "f64_r" | "d" => Some(Dtype::F64),
        "f32_c" | "c" => Some(Dtype::C32),
        "f64_c" | "z" => Some(Dtype::C64),
        _ => None,
    }
}
