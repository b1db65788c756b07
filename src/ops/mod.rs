//! What can be computed: problems, their kernel families and their references. Nothing here does I/O.

mod amd;
pub mod attention;
pub mod conv;
pub mod epilogue;
mod example;
pub mod gemm;
pub mod gradient;
mod group;
mod intel;
#[cfg(feature = "bindings")]
pub mod level3;
pub mod map;
mod matrix_cores;
mod nvidia;
#[cfg(feature = "cli")]
mod probe;
mod problem;
pub(crate) mod program;
pub mod reduce;
pub mod roofline;
pub mod rows;
pub mod sort;
mod stream;
mod text;
pub mod user;
mod vendors;

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use attention::Attention;
use conv::Conv;
use epilogue::Epilogue;
pub use example::{Answer, Data, Example, Line, Operand, Pattern};
use gemm::Gemm;
pub use group::Group;
use map::Map;
use num_complex::Complex64;
#[cfg(feature = "cli")]
pub use probe::Probe;
use problem::Problem;
use reduce::Reduce;
pub use roofline::Unit;
use rows::Rows;
use sort::Sort;
pub use text::TextDefaults;
#[cfg(feature = "cli")]
pub use text::split_at_commas;

use crate::error::{Error, Result};
use crate::types::element::for_dtypes;
use crate::types::{Config, Description, Dtype, Element, Family, Plain, Plan, Precision, ProductOf};

/// A problem: all that changes an answer, or which kernels fit. Its text is the database's key.
///
/// The tuner, the database and the selector know problems only through these methods and those of the trait `Problem`,
/// to which an `Op` dereferences.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A GEMM, with its epilogue.
    Gemm(Gemm),
    /// A convolution.
    Conv(Conv),
    /// An expression of each element.
    Map(Map),
    /// A reduction over some axes.
    Reduce(Reduce),
    /// Softmax, a normalization, RoPE, a gather or a scatter of rows, or a chain of them.
    Rows(Rows),
    /// Attention, fused into one kernel.
    Attention(Attention),
    /// A sort of short rows.
    Sort(Sort),
}

/// A config that was tuned for one problem, adapted for a similar one.
#[derive(Clone, Debug)]
pub struct TransferredConfig {
    pub config: Config,
    /// Whether the two problems are nearly the same.
    pub is_close: bool,
    /// Ranks the configs that are transferred to one problem. Lower is better.
    pub score: f64,
}

/// A test of a feature that OpenCL does not promise. A driver that fails it is given no config that needs the feature.
#[derive(Clone, Debug)]
pub struct SelfTest {
    /// The feature's name, for messages.
    pub feature: &'static str,
    /// The problem whose smoke test is run.
    pub op: Op,
    pub config: Config,
}

impl Op {
    /// The words that a problem's text can start with.
    pub const NAMES: &[&str] = &["gemm", "conv2d", "conv3d", "map", "reduce", "rows", "attention", "sort"];

    /// The families of every operation, with those that users have brought.
    pub(crate) fn all_families() -> Vec<&'static Family> {
        Self::built_in_families().into_iter().chain(user::offered().map(|kernel| &kernel.family)).collect()
    }

    fn built_in_families() -> Vec<&'static Family> {
        [&conv::FAMILIES[..], &map::FAMILIES, &reduce::FAMILIES, &rows::FAMILIES, &attention::FAMILIES, &sort::FAMILIES]
            .concat()
    }

    pub(crate) fn parse(text: &str, defaults: TextDefaults) -> Result<Self> {
        match text.split_once(' ') {
            Some(("gemm", rest)) => Gemm::parse(rest, defaults).map(Self::Gemm),
            Some(("conv2d", rest)) => Conv::parse(rest, 2, defaults).map(Self::Conv),
            Some(("conv3d", rest)) => Conv::parse(rest, 3, defaults).map(Self::Conv),
            Some(("map", rest)) => Map::parse(rest, defaults.dtype).map(Self::Map),
            Some(("reduce", rest)) => Reduce::parse(rest, defaults.dtype).map(Self::Reduce),
            Some(("rows", rest)) => Rows::parse(rest, defaults.dtype).map(Self::Rows),
            Some(("attention", rest)) => Attention::parse(rest, defaults.dtype).map(Self::Attention),
            Some(("sort", rest)) => Sort::parse(rest).map(Self::Sort),
            _ => Err(Error::invalid("problem", text, format!("it must start with one of {}", Self::NAMES.join(", ")))),
        }
    }

    /// The one of [`NAMES`](Self::NAMES) that its text starts with.
    pub fn name(&self) -> String {
        self.to_string().split(' ').next().unwrap_or_default().to_owned()
    }

    /// The families that compete for it: the built-in ones, and then users'.
    pub fn competitors(&self) -> Cow<'static, [&'static Family]> {
        let mut families = Cow::from(self.families());
        for kernel in user::offered().filter(|kernel| kernel.operation.covers(self)) {
            families.to_mut().push(&kernel.family);
        }
        families
    }

    /// The presets of the families that compete for it, with their names. Some may not fit.
    pub fn presets(&self) -> impl Iterator<Item = (&'static str, Config)> {
        self.families().iter().flat_map(|family| family.preset_configs())
    }

    /// Reads a config or preset of a family that competes for it.
    pub fn parse_config(&self, text: &str) -> Result<Config> {
        Config::parse(text, &self.competitors())
    }

    /// Whether two stored texts are of one config. An older text lacks the knobs that were added since.
    pub fn is_same_config(&self, one: &str, other: &str) -> bool {
        one == other || matches!([one, other].map(|text| self.parse_config(text)), [Ok(a), Ok(b)] if a == b)
    }

    /// Plans a config. This is the only check of whether it fits the problem and the device.
    pub fn plan(&self, config: &Config, device: &Description) -> Result<Plan> {
        device.check_dtype(self.dtype())?;
        self.plan_or_cause(config, device).map_err(|cause| self.unfit(config, cause))
    }

    /// Whether [`plan`](Self::plan) succeeds, without the cost of wording an error.
    pub fn fits(&self, config: &Config, device: &Description) -> bool {
        device.check_dtype(self.dtype()).is_ok() && self.plan_or_cause(config, device).is_ok()
    }

    fn plan_or_cause(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        match user::of(config) {
            Some(kernel) => kernel.plan(self, config, device),
            None => Problem::plan(&**self, config, device),
        }
    }

    fn unfit(&self, config: &Config, cause: String) -> Error {
        Error::Unfit { problem: self.to_string(), config: config.to_string(), cause }
    }

    /// The type of its first input.
    pub fn dtype(&self) -> Dtype {
        self.dtypes()[0]
    }

    /// Whether all its inputs have one type.
    pub fn has_uniform_inputs(&self) -> bool {
        self.operands().iter().rev().skip(1).all(|input| input.dtype == self.dtype())
    }

    /// The error for a problem that no config fits, with the reason of the least demanding one.
    pub fn no_kernel_fits(&self, device: &Description) -> Error {
        let refusal = self.defaults(device).iter().rev().find_map(|config| self.plan(config, device).err());
        refusal.unwrap_or_else(|| Error::Environment(format!("no kernel fits {self}")))
    }

    /// Its epilogue, if it is a GEMM or a convolution.
    pub fn epilogue(&self) -> Option<&Epilogue> {
        match self {
            Self::Gemm(gemm) => Some(gemm.epilogue()),
            Self::Conv(conv) => Some(conv.epilogue()),
            _ => None,
        }
    }

    /// The problem as a GEMM, if it is one that has no epilogue or groups, and whose A and B are of one `Element`.
    pub fn as_plain_gemm(&self) -> Option<&Gemm> {
        let Self::Gemm(gemm) = self else { return None };
        let is_bare = gemm.epilogue.is_empty() && gemm.groups.is_none() && !gemm.keeps_parts;
        (is_bare && gemm.math.types.input().is_ok_and(|dtype| !dtype.is_8_bit())).then_some(gemm)
    }

    /// The same problem in the precision `ieee`, if it is a GEMM that permits more.
    pub fn in_plain_arithmetic(&self) -> Option<Self> {
        let Self::Gemm(gemm) = self else { return None };
        (gemm.math.precision != Precision::Ieee).then(|| Self::Gemm(gemm.in_precision(Precision::Ieee)))
    }

    /// The units that may do its arithmetic, each with the operations that it spends on one useful one, as 3 in 3xTF32.
    pub fn units(&self) -> &'static [(Unit, f64)] {
        match (self.dtype(), self.precision()) {
            (Dtype::F16 | Dtype::Bf16, _) => &[(Unit::F32, 1.0), (Unit::MatrixF16, 1.0)],
            (Dtype::F32, Precision::Tf32) => &[(Unit::F32, 1.0), (Unit::MatrixTf32, 1.0)],
            (Dtype::F32, Precision::Split) => &[(Unit::F32, 1.0), (Unit::MatrixTf32, 3.0), (Unit::MatrixF16, 3.0)],
            // The usual 14 GEMMs of bytes, at the costs below. Karatsuba's method saves a quarter of the complex ones.
            (Dtype::F64, Precision::Split) => {
                &[(Unit::F64, 1.0), (Unit::MatrixF64, 1.0), (Unit::F32, 3.5), (Unit::MatrixF16, 7.0)]
            }
            (Dtype::C64, Precision::Split) => {
                &[(Unit::F64, 1.0), (Unit::MatrixF64, 1.0), (Unit::F32, 2.625), (Unit::MatrixF16, 5.25)]
            }
            (Dtype::F32 | Dtype::C32, _) => &[(Unit::F32, 1.0)],
            (Dtype::F64 | Dtype::C64, _) => &[(Unit::F64, 1.0), (Unit::MatrixF64, 1.0)],
            // A dot product of four bytes takes the time of one or two FMAs. Matrix cores are twice as fast on bytes.
            (Dtype::I8, _) => &[(Unit::F32, 0.25), (Unit::MatrixF16, 0.5)],
            (Dtype::E4m3 | Dtype::E5m2, _) => &[(Unit::F32, 1.0), (Unit::MatrixF16, 0.5)],
            (Dtype::Quantized(_) | Dtype::I32 | Dtype::U32 | Dtype::Bool, _) => &[(Unit::F32, 1.0)],
        }
    }

    /// The bytes in all its operands.
    pub fn bytes(&self) -> u128 {
        self.operands().iter().map(Operand::bytes).sum()
    }

    /// The sets of operands that a cold timing must rotate through, so that each leaves the caches between uses.
    pub fn cold_operand_sets(&self, device: &Description) -> usize {
        (device.cold_working_set() as usize)
            .div_ceil(self.operands().iter().map(|operand| operand.copy_stride() * operand.dtype.size()).sum())
    }

    /// Its group of near sizes. A winner of any problem in the group is preferred to others, if the adapter accepts it.
    pub fn group(&self) -> Group {
        Group(self.rounded())
    }

    /// Values for its operands, and the right answer. `T` and `U` must be the problem's types, and it must have no
    /// [`mixed_example`](Self::mixed_example).
    pub fn example<T: Element, U: ProductOf<T>>(&self, data: Data) -> Example<T, U> {
        match self {
            Self::Gemm(gemm) => gemm::example(gemm, data),
            Self::Conv(conv) => conv.example(data),
            _ => self.stream_example(data),
        }
    }

    /// The [`example`](Self::example) that kernels on `device` must pass. Where its matrix cores cannot be exact, a
    /// 16-bit GEMM may be off by half a product, so one that is dropped still shows.
    pub fn example_on<T: Element, U: ProductOf<T>>(&self, data: Data, device: &Description) -> Example<T, U> {
        let is_inexact = device.can.rounds_exact_sums && matches!(self.dtype(), Dtype::F16 | Dtype::Bf16);
        match self {
            Self::Gemm(gemm) if is_inexact && !gemm.is_quantized() => gemm::example_within(gemm, data, 0.5),
            _ => self.example(data),
        }
    }

    /// The example of a problem whose operands have many types. Each value is exact in its operand's type.
    pub fn mixed_example(&self, data: Data) -> Option<Example<f64, f64>> {
        match self {
            Self::Gemm(gemm) if self.dtype().is_8_bit() || gemm.groups.is_some() => Some(gemm::example(gemm, data)),
            Self::Map(map) => map.conversion_example(data),
            Self::Rows(rows) => Some(rows.example(data)),
            Self::Attention(attention) => Some(attention.example(data)),
            Self::Sort(sort) => Some(sort.example(data)),
            _ => None,
        }
    }

    /// The example of the problem's types, with every value in a type that holds any exactly.
    pub fn exact_example(&self, data: Data) -> Example<Complex64, Complex64> {
        fn typed<T: Element, U: ProductOf<T>>(op: &Op, data: Data) -> Example<Complex64, Complex64> {
            op.example::<T, U>(data).widened()
        }
        self.mixed_example(data).map_or_else(|| for_dtypes!(self.dtypes(), typed(self, data)), Example::widened)
    }

    /// Like [`example`](Self::example), for a map or a reduction, which may have types that no GEMM has.
    pub fn stream_example<T: Plain, U: Plain>(&self, data: Data) -> Example<T, U> {
        match self {
            Self::Map(map) => map.example(data),
            Self::Reduce(reduce) => reduce.example(data),
            other => unreachable!("{other} is neither a map nor a reduction"),
        }
    }

    /// A smoke test: a small problem and a plan for it. The plan has the program that `config` has for this problem,
    /// and reaches all that program's edge cases.
    pub fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Self, Plan)> {
        let test = match user::of(config) {
            Some(kernel) => kernel.smoke_test(self, config, device),
            None => Problem::smoke_test(&**self, config, device),
        };
        test.map_err(|cause| self.unfit(config, cause))
    }

    /// Refuses a problem whose type the device lacks, or whose operands it cannot hold `copies` times over.
    pub fn check_fits(&self, device: &Description, copies: u32) -> Result<()> {
        device.check_dtype(self.dtype())?;
        for operand in &self.operands() {
            device.check_buffer(operand.bytes(), || format!("{} of {self}", operand.name))?;
        }
        let bytes = self.bytes() * u128::from(copies);
        let what = || if copies == 1 { self.to_string() } else { format!("{self}, with {copies} sets of test data,") };
        device.check_memory(bytes, what)
    }
}

impl Deref for Op {
    type Target = dyn Problem;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Gemm(gemm) => gemm,
            Self::Conv(conv) => conv,
            Self::Map(map) => map,
            Self::Reduce(reduce) => reduce,
            Self::Rows(rows) => rows,
            Self::Attention(attention) => attention,
            Self::Sort(sort) => sort,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, TextDefaults::default())
    }
}
