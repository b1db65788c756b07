//! What can be computed: problems, their kernel families and their references. Nothing here does I/O.

pub mod conv;
pub mod epilogue;
mod example;
pub mod gemm;
pub mod gradient;
mod group;
pub mod map;
mod nvidia;
#[cfg(feature = "cli")]
mod probe;
mod problem;
pub(crate) mod program;
pub mod reduce;
pub mod roofline;
mod stream;
mod text;
mod vendors;

use std::fmt;
use std::str::FromStr;

use conv::Conv;
use epilogue::Epilogue;
pub use example::{Answer, Data, Example, Line, Operand, Pattern};
use gemm::Gemm;
pub use group::Group;
use map::Map;
#[cfg(feature = "cli")]
pub use probe::Probe;
use problem::Problem;
use reduce::Reduce;
pub use roofline::Unit;
pub use text::TextDefaults;

use crate::error::{Error, Result};
use crate::types::{Config, Description, Dtype, Element, Family, Plain, Plan, Precision, ProductOf};

/// A problem: all that changes an answer, or which kernels fit. Its text is the database's key.
///
/// The tuner, the database and the selector know problems only through these methods.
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
}

/// A winner of one problem, offered to another.
#[derive(Clone, Debug)]
pub struct TransferredConfig {
    /// The config, as the config_adapter would run it.
    pub config: Config,
    /// Whether the two problems are all but the same.
    pub is_close: bool,
    /// How poorly it is likely to suit, beside other loans to the same problem.
    pub score: f64,
}

/// One program that stands for a kind. A driver that cannot build and run it is given none of them.
#[derive(Clone, Debug)]
pub struct SelfTest {
    /// The kind, in words.
    pub feature: &'static str,
    /// The problem whose smoke_test is run.
    pub op: Op,
    /// The config that runs it.
    pub config: Config,
}

impl Op {
    /// The words that a problem's text can start with.
    pub const NAMES: &[&str] = &["gemm", "conv2d", "map", "reduce"];

    /// The families of every operation.
    pub(crate) fn all_families() -> Vec<&'static Family> {
        [&conv::FAMILIES[..], &map::FAMILIES, &reduce::FAMILIES].concat()
    }

    /// Reads a problem's text.
    pub(crate) fn parse(text: &str, defaults: TextDefaults) -> Result<Self> {
        match text.split_once(' ') {
            Some(("gemm", rest)) => Gemm::parse(rest, defaults).map(Self::Gemm),
            Some(("conv2d", rest)) => Conv::parse(rest, defaults).map(Self::Conv),
            Some(("map", rest)) => Map::parse(rest, defaults.dtype).map(Self::Map),
            Some(("reduce", rest)) => Reduce::parse(rest, defaults.dtype).map(Self::Reduce),
            _ => Err(Error::invalid("problem", text, format!("it must start with one of {}", Self::NAMES.join(", ")))),
        }
    }

    /// The one of [`NAMES`](Self::NAMES) that its text starts with.
    pub fn name(&self) -> String {
        self.to_string().split(' ').next().unwrap_or_default().to_owned()
    }

    fn problem(&self) -> &dyn Problem {
        match self {
            Self::Gemm(gemm) => gemm,
            Self::Conv(conv) => conv,
            Self::Map(map) => map,
            Self::Reduce(reduce) => reduce,
        }
    }

    /// The families that compete for this problem.
    pub fn families(&self) -> &'static [&'static Family] {
        self.problem().families()
    }

    /// The presets of those families, with their names. Some may not fit.
    pub fn presets(&self) -> impl Iterator<Item = (&'static str, Config)> {
        self.families().iter().flat_map(|family| family.preset_configs())
    }

    /// Reads a config or preset of one of those families.
    pub fn parse_config(&self, text: &str) -> Result<Config> {
        Config::parse(text, self.families())
    }

    /// Plans a config. This is the only check of whether it fits the problem and the device.
    pub fn plan(&self, config: &Config, device: &Description) -> Result<Plan> {
        device.check_dtype(self.dtype())?;
        self.problem().plan(config, device).map_err(|cause| self.unfit(config, cause))
    }

    /// Whether [`plan`](Self::plan) succeeds, without the cost of wording an error.
    pub fn fits(&self, config: &Config, device: &Description) -> bool {
        device.check_dtype(self.dtype()).is_ok() && self.problem().plan(config, device).is_ok()
    }

    fn unfit(&self, config: &Config, cause: String) -> Error {
        Error::Unfit { problem: self.to_string(), config: config.to_string(), cause }
    }

    /// The type of its first input.
    pub fn dtype(&self) -> Dtype {
        self.dtypes()[0]
    }

    /// That, and the type of its output.
    pub fn dtypes(&self) -> [Dtype; 2] {
        self.problem().dtypes()
    }

    /// Whether all its inputs have one type.
    pub fn has_uniform_inputs(&self) -> bool {
        self.operands().iter().rev().skip(1).all(|input| input.dtype == self.dtype())
    }

    /// The arithmetic that it permits.
    pub fn precision(&self) -> Precision {
        self.problem().precision()
    }

    /// Configs that should do well with no measurement, most promising first. Some may not fit.
    pub fn defaults(&self, device: &Description) -> Vec<Config> {
        self.problem().defaults(device)
    }

    /// The error for a problem that no config fits, with the reason of the least demanding one.
    pub fn no_kernel_fits(&self, device: &Description) -> Error {
        let refusal = self.defaults(device).iter().rev().find_map(|config| self.plan(config, device).err());
        refusal.unwrap_or_else(|| Error::Environment(format!("no kernel fits {self}")))
    }

    /// What its store makes of the results, if it is a product or a convolution that finishes them.
    pub fn epilogue(&self) -> Option<&Epilogue> {
        match self {
            Self::Gemm(gemm) => Some(gemm.epilogue()),
            Self::Conv(conv) => Some(conv.epilogue()),
            _ => None,
        }
    }

    /// The GEMM that it is, if that has no epilogue, and A and B of one type.
    pub fn as_plain_gemm(&self) -> Option<&Gemm> {
        let Self::Gemm(gemm) = self else { return None };
        (gemm.epilogue.is_empty() && gemm.math.types.input().is_ok()).then_some(gemm)
    }

    /// The floating-point operations that define its speed.
    pub fn flops(&self) -> f64 {
        self.problem().flops()
    }

    /// m, n, k and the batch of the matrix product that it amounts to, if it is one.
    pub fn gemm_sizes(&self) -> Option<[usize; 4]> {
        self.problem().gemm_sizes()
    }

    /// The units that may do its arithmetic, each with the operations that it needs for one of those.
    pub fn units(&self) -> &'static [(Unit, f64)] {
        match (self.dtype(), self.precision()) {
            (Dtype::F16 | Dtype::Bf16, _) => &[(Unit::F32, 1.0), (Unit::MatrixF16, 1.0)],
            (Dtype::F32, Precision::Tf32) => &[(Unit::F32, 1.0), (Unit::MatrixTf32, 1.0)],
            (Dtype::F32, Precision::Split) => &[(Unit::F32, 1.0), (Unit::MatrixTf32, 3.0)],
            (Dtype::F32 | Dtype::C32, _) => &[(Unit::F32, 1.0)],
            (Dtype::F64 | Dtype::C64, _) => &[(Unit::F64, 1.0), (Unit::MatrixF64, 1.0)],
            (Dtype::I32 | Dtype::U32 | Dtype::Bool, _) => &[(Unit::F32, 1.0)],
        }
    }

    /// The size of its operands.
    pub fn bytes(&self) -> u128 {
        self.operands().iter().map(Operand::bytes).sum()
    }

    /// How many sets of its operands calls must take in turn, for each to have left the caches before it comes round
    /// again.
    pub fn sets_to_stay_cold(&self, device: &Description) -> usize {
        (device.span_past_caches() as usize)
            .div_ceil(self.operands().iter().map(|operand| operand.copy_stride() * operand.dtype.size()).sum())
    }

    /// A function that makes another problem's winner over for this one, unless it is no guide or does not fit.
    pub fn config_adapter<'a>(
        &'a self,
        device: &'a Description,
    ) -> impl Fn(&Self, &Config) -> Option<TransferredConfig> + 'a {
        self.problem().config_adapter(device)
    }

    /// The problems that share a winner with this one.
    pub fn group(&self) -> Group {
        Group(self.problem().rounded())
    }

    /// What a driver must pass before it is given `config`, if that relies on more than OpenCL promises.
    pub fn self_test(&self, config: &Config, device: &Description) -> Option<SelfTest> {
        self.problem().self_test(config, device)
    }

    /// Operands that pose this problem, with the output last.
    pub fn operands(&self) -> Vec<Operand> {
        self.problem().operands()
    }

    /// Values for those operands, and the right answer. `T` and `U` must be the problem's types.
    pub fn example<T: Element, U: ProductOf<T>>(&self, data: Data) -> Example<T, U> {
        match self {
            Self::Gemm(gemm) => gemm::example(gemm, data),
            Self::Conv(conv) => conv.example(data),
            Self::Map(map) => map.example(data),
            Self::Reduce(reduce) => reduce.example(data),
        }
    }

    /// The same for a map or a reduction, which may have types that no GEMM has.
    pub fn stream_example<T: Plain, U: Plain>(&self, data: Data) -> Example<T, U> {
        match self {
            Self::Map(map) => map.example(data),
            Self::Reduce(reduce) => reduce.example(data),
            product => unreachable!("{product} is neither a map nor a reduction"),
        }
    }

    /// The strides of its [`operands`](Self::operands), if its calls give them as scalars.
    pub fn strides(&self) -> Vec<i64> {
        self.problem().strides()
    }

    /// A small problem, and a plan for it that has the same program as `config` has for this one, and reaches all its
    /// edge cases.
    pub fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Self, Plan)> {
        self.problem().smoke_test(config, device).map_err(|cause| self.unfit(config, cause))
    }

    /// A short part of this problem that runs on the same operands at about the same speed, if there is one.
    pub fn excerpt(&self) -> Option<Self> {
        self.problem().excerpt()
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

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem().fmt(f)
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, TextDefaults::default())
    }
}
