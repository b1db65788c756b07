//! Arguments that several commands share.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::backend::{self, Device};
use crate::device::DeviceKind;
use crate::element::Precision;
use crate::engine::{EngineBuilder, OptimizedKernelEngine};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::gemm::Gemm;
use crate::settings;

/// The squares that are used when no shapes are given. The last is for GPUs only.
const DEFAULT_SIDES: [usize; 6] = [128, 256, 512, 1024, 2048, 4096];

/// Where a command works.
#[derive(clap::Args)]
pub struct Target {
    /// The device's index in `gemm-tune devices` [default: GEMM_TUNE_DEVICE, or 0]
    #[arg(long, value_name = "INDEX")]
    device: Option<usize>,
    /// The tuning database [default: GEMM_TUNE_DB, or a file in your data folder]
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
}

impl Target {
    pub fn device(&self) -> Result<&'static Device> {
        backend::device(self.device.map_or_else(settings::device, Ok)?)
    }

    pub fn database(&self) -> Result<PathBuf> {
        self.db.clone().map_or_else(settings::database, Ok)
    }

    pub fn engine(&self, precision: Precision) -> Result<EngineBuilder> {
        let builder = OptimizedKernelEngine::builder().device(self.device()?.index()).precision(precision);
        Ok(self.db.iter().fold(builder, EngineBuilder::database))
    }
}

/// What a command works on.
#[derive(clap::Args)]
pub struct Problems {
    /// Row-major MxNxK, or a square's side, with :nt, :tn or :tt for transposed inputs. For example
    /// 1024,8x11008x4096:nt [default: squares from 128 to 2048, and 4096 on a GPU]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    shapes: Vec<String>,
    /// The element type
    #[arg(long, value_name = "TYPE", value_parser = ["f32"], default_value = "f32")]
    dtype: String,
    /// The arithmetic permitted: ieee, split or tf32 [default: GEMM_TUNE_PRECISION, or ieee]
    #[arg(long)]
    precision: Option<String>,
}

impl Problems {
    pub fn precision(&self) -> Result<Precision> {
        self.precision.as_ref().map_or_else(settings::precision, |text| text.parse())
    }

    /// The distinct problems, in the order given. It fails if `device` cannot hold `copies` of any one's operands.
    pub fn ops(&self, device: &Device, copies: u32) -> Result<Vec<Op>> {
        let precision = self.precision()?;
        let fits = |op: &Op| op.check_fits(device.description(), copies);
        if self.shapes.is_empty() {
            let sides = &DEFAULT_SIDES[..DEFAULT_SIDES.len() - usize::from(device.kind() != DeviceKind::Gpu)];
            let squares = sides.iter().map(|&side| Op::Gemm(Gemm::dense([side; 3], [false; 2], precision)));
            return Ok(squares.filter(|op| fits(op).is_ok()).collect());
        }
        let mut seen = HashSet::new();
        let parse = |text: &String| Gemm::parse(text.trim().trim_start_matches("gemm "), precision).map(Op::Gemm);
        let mut ops = self.shapes.iter().map(parse).collect::<Result<Vec<Op>, Error>>()?;
        ops.retain(|op| seen.insert(*op));
        ops.iter().try_for_each(fits)?;
        Ok(ops)
    }
}
