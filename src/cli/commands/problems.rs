//! The arguments that say which problems a command works on.

use std::path::{Path, PathBuf};

use super::default_shapes;
use super::output::note;
use super::target::Target;
use crate::cli::workload::{self, Item};
use crate::error::{Error, Result};
use crate::ops::conv::Conv;
use crate::ops::gemm::{Gemm, Math};
use crate::ops::{Op, TextDefaults, split_at_commas};
use crate::runtime::Device;
use crate::store::db;
use crate::tune::Shard;
use crate::types::{Description, Dtype, GemmTypes, Precision};

/// A model is read once for each combination of the sizes that `--dim` gives.
const MAX_COMBINATIONS: usize = 1024;

/// Distinct problems, each with its number of calls.
type CallCounts = Vec<(Op, u64)>;

#[derive(clap::Args)]
pub struct Problems {
    /// Row-major MxNxK, or N for NxNxN, with :nt, :tn or :tt for transposed inputs and :bN for a batch. For example
    /// 1024,8x11008x4096:nt,512x512x128:nt:b32 [default: squares from 128 to 2048, and 4096 on a GPU. `sweep` adds
    /// GEMV, few rows, a deep k and batches]
    #[arg(long, value_name = "LIST", group = "source")]
    shapes: Vec<String>,
    /// An ONNX or GGUF model, a CSV file of GEMMs or convolutions, a PyTorch TunableOp file, or a log of rocBLAS,
    /// hipBLASLt or cuBLASLt
    #[arg(long, value_name = "FILE", group = "source")]
    workload: Option<PathBuf>,
    /// The sizes that a model leaves open, as in batch=8,sequence=128. A range such as tokens=1..512 means both ends
    /// and the powers of two between them. In a table of convolutions, batch replaces n
    #[arg(long, value_name = "NAME=SIZE", requires = "workload", conflicts_with_all = ["shapes", "wanted"])]
    dim: Vec<String>,
    /// The problems that programs have run on this device without a tuned kernel
    #[arg(long, group = "source", conflicts_with_all = Self::SETTINGS)]
    pub wanted: bool,
    /// The element type of problems that name none, and of a model: f32, f64, f16, bf16, c32, c64, i8, e4m3 or e5m2
    /// [default: f32, or the model's]
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Dtype>,
    /// The type of B, unless a shape names its own: a GGUF block format such as q4_k, or the other 8-bit float
    /// [default: that of A]
    #[arg(long, value_name = "TYPE")]
    b_dtype: Option<Dtype>,
    /// The type of C, unless a shape names its own: f32 for 16-bit inputs, and f32, f16 or bf16 for 8-bit ones
    /// [default: that of A, but i32 for i8, and f32 for e4m3 and e5m2]
    #[arg(long, value_name = "TYPE")]
    out_dtype: Option<Dtype>,
    /// The arithmetic permitted: ieee, split or tf32 [default: GEMM_TUNE_PRECISION, or ieee]
    #[arg(long)]
    precision: Option<Precision>,
    /// Permit Winograd's algorithm for 3x3 and 5x5 convolutions, which has a looser bound on its error
    #[arg(long)]
    winograd: bool,
}

impl Problems {
    /// The flags that fill in what a problem's text omits. `--wanted` problems are stored with all of these.
    pub const SETTINGS: [&str; 5] = ["dtype", "b_dtype", "out_dtype", "precision", "winograd"];

    pub fn precision(&self) -> Result<Precision> {
        self.precision.map_or_else(Precision::from_environment, Ok)
    }

    pub fn check_flags(&self) -> Result<()> {
        let (a, b, c) = (self.dtype.unwrap_or_default(), self.b_dtype, self.out_dtype);
        for (flag, given, [b, c]) in
            [("--dtype", self.dtype, [None; 2]), ("--b-dtype", b, [b, None]), ("--out-dtype", c, [b, c])]
        {
            if let (Some(given), Err(cause)) = (given, GemmTypes::new(a, b, c)) {
                return Err(Error::invalid(flag, &given.to_string(), cause));
            }
        }
        parse_dims(&self.dim).map(drop)
    }

    /// The settings for problems that do not give their own.
    fn defaults(&self) -> Result<TextDefaults> {
        let (dtype, b, output) = (self.dtype.unwrap_or_default(), self.b_dtype, self.out_dtype);
        Ok(TextDefaults { dtype, b, output, precision: self.precision()?, winograd: self.winograd })
    }

    fn math(&self) -> Result<Math> {
        self.defaults()?.math().map_err(Error::Shape)
    }

    /// Whether the problems come from a program, rather than being a few that the user chose.
    pub fn are_a_workload(&self) -> bool {
        self.workload.is_some() || self.wanted
    }

    /// Whether any problems were given, in place of the default squares.
    pub fn are_given(&self) -> bool {
        self.are_a_workload() || !self.shapes.is_empty()
    }

    /// A square GEMM with the type and precision that the flags give.
    pub fn square(&self, size: usize) -> Result<Op> {
        Gemm::dense([size; 3], [false; 2], 1, self.math()?).checked().map(Op::Gemm).map_err(Error::Shape)
    }

    /// Reads the problems, as far as that needs no device. A workload may be a pipe, which can be read only once.
    pub fn read(&self) -> Result<List> {
        let defaults = self.defaults()?;
        Ok(match &self.workload {
            Some(path) => List::Workload(self.read_workload(path, defaults)?),
            None if self.wanted => List::Wanted,
            None if self.shapes.is_empty() => List::Default { math: self.math()?, has_all_classes: false },
            None => List::Named(parse_shapes(&self.shapes, defaults)?),
        })
    }

    fn read_workload(&self, path: &Path, defaults: TextDefaults) -> Result<CallCounts> {
        let options = workload::Options { dims: &parse_dims(&self.dim)?, model_dtype: self.dtype };
        let workload = workload::read(path, &options, |item| problems_of(item, defaults))?;
        workload.notes.iter().for_each(|text| note(format!("{}: {text}", path.display())));
        Ok(workload.problems)
    }

    /// The problems that pass `check`. One from `--shapes` that fails it is an error, and any other is skipped.
    pub fn passing(
        &self,
        target: &Target,
        device: Option<&Device>,
        check: impl Fn(&Op) -> Result<()>,
    ) -> Result<Vec<Op>> {
        let list = self.read()?;
        let all = list.all(device, || wanted_here(target))?;
        check_each(all.iter().map(|(op, _)| check(op)), matches!(list, List::Named(_)))?;
        Ok(all.into_iter().map(|(op, _)| op).filter(|op| check(op).is_ok()).collect())
    }
}

pub enum List {
    Named(CallCounts),
    Workload(CallCounts),
    Wanted,
    /// No shapes were given. The default ones are only squares, unless it `has_all_classes`.
    Default {
        math: Math,
        has_all_classes: bool,
    },
}

impl List {
    /// The list for a sweep, whose default shapes must guide the choice for any other.
    pub fn with_all_classes(self) -> Self {
        if let Self::Default { math, .. } = self { Self::Default { math, has_all_classes: true } } else { self }
    }

    /// The `device` decides only how large the default shapes get.
    pub fn all(&self, device: Option<&Device>, wanted: impl FnOnce() -> Result<CallCounts>) -> Result<CallCounts> {
        match self {
            Self::Named(problems) | Self::Workload(problems) => Ok(problems.clone()),
            Self::Wanted => wanted(),
            Self::Default { math, has_all_classes } => {
                let problems = default_shapes::problems(device.map(Device::description), *math, *has_all_classes);
                Ok(problems.into_iter().map(|op| (op, 1)).collect())
            }
        }
    }

    /// A shard's problems, in the order given.
    ///
    /// A `device` must have each one's type, and room for `copies` of its operands. Otherwise a problem from `--shapes`
    /// is an error, and any other is skipped.
    pub fn on(&self, target: &Target, device: Option<&Device>, copies: u32, shard: Shard) -> Result<CallCounts> {
        let fits = |op: &Op| device.map_or(Ok(()), |device| op.check_fits(device.description(), copies));
        let all = self.all(device, || wanted_here(target))?;
        check_each(all.iter().map(|(op, _)| fits(op)), matches!(self, Self::Named(_)))?;
        // What fits depends on the device, and the shards must not.
        Ok(shard.of(all).into_iter().filter(|(op, _)| fits(op).is_ok()).collect())
    }
}

/// Takes the result of a check on each problem, and tells the user that those which fail are skipped. It is an error
/// if all fail, or if any does and the user named them.
pub fn check_each(results: impl ExactSizeIterator<Item = Result<()>>, are_named: bool) -> Result<()> {
    let (total, refusals) = (results.len(), Vec::from_iter(results.filter_map(Result::err)));
    match refusals.first() {
        Some(error) if are_named || refusals.len() == total => return Err(error.clone()),
        Some(error) => note(format!("Skipping {} of the problems. The first: {error}", refusals.len())),
        None => {}
    }
    Ok(())
}

fn parse_shapes(texts: &[String], defaults: TextDefaults) -> Result<CallCounts> {
    let (mut problems, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for text in entries(texts) {
        let (text, is_named) = (text.trim(), |name: &&str| text.split_whitespace().next() == Some(name));
        let name = if Op::NAMES.iter().any(is_named) { "" } else { "gemm " };
        let problem = (Op::parse(&format!("{name}{text}"), defaults)?, 1);
        if seen.insert(problem.0.clone()) {
            problems.push(problem);
        }
    }
    Ok(problems)
}

fn parse_dims(texts: &[String]) -> Result<Vec<(String, Vec<usize>)>> {
    let mut dims = Vec::<(String, Vec<usize>)>::new();
    for text in entries(texts) {
        let invalid = |cause: String| Error::invalid("--dim", text, cause);
        let (name, size) = text.rsplit_once('=').ok_or_else(|| invalid("it must be like batch=8".to_owned()))?;
        if dims.iter().any(|(earlier, _)| earlier == name.trim()) {
            return Err(invalid(format!("{name} is given twice")));
        }
        dims.push((name.trim().to_owned(), workload::parse_range(name, size).map_err(invalid)?));
        if dims.iter().map(|(_, sizes)| sizes.len()).product::<usize>() > MAX_COMBINATIONS {
            return Err(invalid(format!("the ranges together have more than {MAX_COMBINATIONS} combinations")));
        }
    }
    Ok(dims)
}

fn entries(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| split_at_commas(list))
}

/// `given` holds the settings for what the file omits.
fn problems_of(item: Item, given: TextDefaults) -> Result<Vec<Op>, String> {
    let with = |dtype: Option<Dtype>, precision: Option<Precision>| TextDefaults {
        dtype: dtype.unwrap_or(given.dtype),
        precision: precision.unwrap_or(given.precision),
        ..given
    };
    match item {
        Item::Gemm(entry) => {
            let (b, output) = (entry.b_dtype.or(given.b), entry.output.or(given.output));
            let own = TextDefaults { b, output, ..with(entry.dtype, entry.precision) }.math()?;
            let (math, strides) = (Math { conjugates: entry.conjugates, ..own }, (entry.leading, entry.batch_strides));
            Ok(vec![Op::Gemm(Gemm::pitched(entry.sizes, entry.transposes, entry.batch, strides, math).checked()?)])
        }
        Item::Convolution { layer, dtype, precision } => {
            let math = TextDefaults { b: None, ..with(dtype, precision) }.math()?;
            layer.convolutions().into_iter().map(|it| Conv::new(it, math, given.winograd).map(Op::Conv)).collect()
        }
    }
}

fn wanted_here(target: &Target) -> Result<CallCounts> {
    read_wanted(&target.database.path()?, target.device()?.description())
}

pub fn read_wanted(database: &Path, device: &Description) -> Result<CallCounts> {
    let problems = db::wanted(database, device)?;
    if problems.is_empty() {
        note(format!("No problem is wanted on {} in {}", device.name, database.display()));
    }
    Ok(problems)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_within_parentheses_do_not_split_entries() {
        let lists = ["8,map 8x8 expr=max(min(x0,1),0),16".to_owned(), "a),b".to_owned()];
        assert_eq!(Vec::from_iter(entries(&lists)), ["8", "map 8x8 expr=max(min(x0,1),0)", "16", "a)", "b"]);
    }
}
