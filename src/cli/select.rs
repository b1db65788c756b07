//! `gemm-tune select`

use serde::Serialize;

use super::output::{print, print_json};
use super::problems::Problems;
use super::target::Target;
use crate::backend::host;
use crate::element::{Element, for_dtype};
use crate::engine::{Backend, Choice, OptimizedKernelEngine};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::gemm::Gemm;

/// The host is timed only on operands of up to this many bytes, which have to be made for the purpose.
const MAX_TIMED: u128 = 1 << 30;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    problems: Problems,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    problem: String,
    #[serde(flatten)]
    kernel: Kernel,
    /// What device tensors get, where host arrays stay on the host.
    on_device: Option<Kernel>,
}

#[derive(Serialize)]
struct Kernel {
    backend: String,
    config: String,
    preset: Option<&'static str>,
    source: String,
    reason: String,
}

impl From<Choice> for Kernel {
    fn from(choice: Choice) -> Self {
        let (backend, source) = (choice.backend().to_string(), choice.source().to_string());
        Self { backend, config: choice.config(), preset: choice.preset(), source, reason: choice.reason().to_owned() }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let engine = args.target.engine(args.problems.precision()?).build()?;
    let can_run = |op: &Op| match (op, engine.device()) {
        // A plain product that the device cannot run is the host's, unless the device was named.
        (Op::Gemm(_), _) if engine.may_use_host() => Ok(()),
        (_, Some(device)) => op.check_fits(device.description(), 1),
        (_, None) => engine.explain_op(op).map(drop),
    };
    let problems = args.problems.passing(&args.target, engine.device(), can_run)?;
    let rows = problems.iter().map(|op| row(&engine, op)).collect::<Result<Vec<Row>>>()?;
    if args.json {
        return print_json(&rows);
    }
    rows.iter().try_for_each(|Row { problem, kernel, on_device }| {
        let resident = on_device.as_ref().map(|kernel| format!("\n  with device tensors, {}", describe(kernel)));
        print(format!("{problem}\n  {}{}", describe(kernel), resident.unwrap_or_default()))
    })
}

fn describe(Kernel { backend, config, preset, source, reason }: &Kernel) -> String {
    if *backend == Backend::Host.to_string() {
        return format!("{backend}: {reason}");
    }
    format!("{source}: {reason}\n  {}{config}", preset.map(|name| format!("{name} = ")).unwrap_or_default())
}

fn row(engine: &OptimizedKernelEngine, op: &Op) -> Result<Row> {
    let problem = op.to_string();
    // Only a plain product can run on the host.
    let Op::Gemm(gemm) = op else { return Ok(Row { problem, kernel: engine.explain_op(op)?.into(), on_device: None }) };
    let fits = engine.device().map_or(Ok(()), |device| op.check_fits(device.description(), 1));
    let (kernel, on_device) = match fits.and_then(|()| engine.explain_op(op)) {
        Err(error) if engine.may_use_host() => (Choice::refused(op.clone(), error), None),
        resident if !engine.may_use_host() || op.bytes() > MAX_TIMED => (resident?, None),
        resident => match for_dtype!(op.dtype(), explain_arrays(engine, gemm))? {
            choice if choice.backend() == Backend::Host => (choice, Some(resident?.into())),
            // Arrays travel with no gaps, so they pose this very problem unless it is a view's or conjugates.
            choice if choice.problem() == problem => (choice, None),
            _ => (resident?, None),
        },
    };
    Ok(Row { problem, kernel: kernel.into(), on_device })
}

/// What the engine chooses for host arrays of this product's sizes and order.
fn explain_arrays<T: Element>(engine: &OptimizedKernelEngine, gemm: &Gemm) -> Result<Choice> {
    let ones = |rows: usize, columns: usize, transposed: bool| -> Result<_> {
        let mut array =
            host::zeros(if transposed { [gemm.batch(), columns, rows] } else { [gemm.batch(), rows, columns] })?;
        // Pages that were never written are all one page, and would be read too quickly.
        array.fill(T::ONE);
        Ok(array.permuted_axes(if transposed { [0, 2, 1] } else { [0, 1, 2] }))
    };
    let ([m, n, k], [trans_a, trans_b]) = (gemm.sizes(), gemm.transposes());
    engine.explain(&ones(m, k, trans_a)?, &ones(k, n, trans_b)?)
}
