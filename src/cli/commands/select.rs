//! `gemm-tune select`

use serde::{Serialize, Serializer};

use super::output::{print, print_json};
use super::problems::Problems;
use super::target::Target;
use crate::engine::{Backend, Choice, HostProblem, OptimizedKernelEngine};
use crate::error::Result;
use crate::ops::Op;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    pub problems: Problems,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    problem: String,
    #[serde(flatten)]
    kernel: Kernel,
    /// The estimated times that decide where a call on host arrays runs. The device's includes the transfers.
    host_seconds: Option<f64>,
    device_seconds: Option<f64>,
    /// The kernel for device tensors, if a call on host arrays would run on the host.
    on_device: Option<Kernel>,
}

#[derive(Serialize)]
struct Kernel {
    #[serde(serialize_with = "as_text")]
    backend: Backend,
    config: String,
    preset: Option<&'static str>,
    source: String,
    reason: String,
}

fn as_text<S: Serializer>(backend: &Backend, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(backend)
}

impl From<Choice> for Kernel {
    fn from(choice: Choice) -> Self {
        let (backend, source) = (choice.backend(), choice.source().to_string());
        Self { backend, config: choice.config(), preset: choice.preset(), source, reason: choice.reason().to_owned() }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let engine = args.target.engine(args.problems.precision()?).build()?;
    let can_run = |op: &Op| match (op, engine.device()) {
        // A plain GEMM that the device cannot run goes to the host, unless the device was named.
        _ if op.as_plain_gemm().is_some() && engine.may_use_host() => Ok(()),
        (_, Some(device)) => op.check_fits(device.description(), 1),
        (_, None) => engine.explain_op(op).map(drop),
    };
    let problems = args.problems.passing(&args.target, engine.device(), can_run)?;
    let rows = problems.iter().map(|op| row(&engine, op)).collect::<Result<Vec<Row>>>()?;
    if args.json {
        return print_json(&rows);
    }
    rows.iter().try_for_each(|Row { problem, kernel, on_device, .. }| {
        let resident = on_device.as_ref().map(|kernel| format!("\n  with device tensors, {}", describe(kernel)));
        print(format!("{problem}\n  {}{}", describe(kernel), resident.unwrap_or_default()))
    })
}

fn describe(Kernel { backend, config, preset, source, reason }: &Kernel) -> String {
    if *backend == Backend::Host {
        return format!("{backend}: {reason}");
    }
    format!("{source}: {reason}\n  {}{config}", preset.map(|name| format!("{name} = ")).unwrap_or_default())
}

fn row(engine: &OptimizedKernelEngine, op: &Op) -> Result<Row> {
    // Only a plain GEMM can run on the host.
    let choice = match op.as_plain_gemm().is_some() && engine.may_use_host() {
        true => engine.explain_host_problem(&HostProblem { op: op.clone(), bytes: op.bytes() }),
        false => engine.explain_op(op)?,
    };
    let (host_seconds, device_seconds) = choice.estimates.map(|it| (it.host, it.device)).unzip();
    let prefers_host = choice.estimates.is_some() && choice.backend() == Backend::Host;
    let on_device = if prefers_host { engine.explain_op(op).ok().map(Kernel::from) } else { None };
    Ok(Row { problem: op.to_string(), kernel: choice.into(), host_seconds, device_seconds, on_device })
}
