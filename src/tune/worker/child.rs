//! A worker process: the requests that it takes, and how it answers. Only workers run the candidates of a search.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Write};
use std::sync::mpsc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::ops::user::{self, UserKernel};
use crate::ops::{Op, Unit};
use crate::os::settings;
use crate::runtime::{self, Context, Executable, Program, Queue, verify};
use crate::store::db::Failure;
use crate::tune::runner::{Planner, Runner};
use crate::tune::{Effort, microbenchmarks};
use crate::types::{Config, Source};

/// Starts a reply, which is a `Result<T, Failure>` in JSON. Drivers print to the same stream, and their lines lack it.
pub const REPLY: &str = "gemm-tune reply: ";

/// A request to a worker, sent as one line of JSON. Problems and configs are sent as their texts.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Confirm the device's fingerprint, and hold this problem's test data, warm or cold. The texts of users' kernels
    /// come along, since their files may change meanwhile. The reply is `()`.
    Prepare { device: String, op: Option<String>, cold: bool, kernels: Vec<String> },
    /// Check a user's kernel on this problem alone, with no smoke test before. The reply is `()`.
    Check { op: String, config: String },
    /// Build a config, run its smoke test, and leave it in the binary cache. The reply is `()`.
    Build { op: String, config: String },
    /// Like `Build`, but with a source that no cache has seen, not even the driver's own.
    BuildUncached { op: String, config: String },
    /// Measure a config on the prepared problem. The reply is a `Measurement`.
    Measure { op: String, config: String, effort: Effort },
    /// Build a unit's probe, and leave it in the cache. The reply is `()`.
    BuildProbe(Unit),
    /// Measure a unit's peak. The reply is its rate.
    Peak(Unit),
    /// Measure the host and the transfers. The reply is a `Costs`.
    Costs,
    /// Time a launch by its event and by the host. The reply is a `Clocks`.
    Clocks,
}

/// The programs of [`Request::Check`]. No cache may hold them, since they have had no smoke test.
type Untested = HashMap<Source, Program>;

/// Answers a sweep's requests on standard input, and ends the process when that closes.
pub fn serve(device: usize, planner: Planner) -> ! {
    let (sender, requests) = mpsc::channel();
    // A thread of its own notices the sweep's death even while a kernel hangs.
    std::thread::spawn(move || {
        let _ = io::stdin().lines().map_while(io::Result::ok).try_for_each(|line| sender.send(line));
        exit()
    });
    let context = runtime::device(device).and_then(|device| Context::new(device, settings::cache()));
    let opened = context.as_ref().map_err(Error::clone);
    let mut opened = opened.and_then(|context| Ok((context, Runner::new(context, planner)?)));
    let mut untested = Untested::new();
    for request in requests.iter().filter_map(|line| serde_json::from_str(&line).ok()) {
        match &mut opened {
            Ok((context, runner)) => answer(context, runner, &mut untested, request),
            Err(error) => reply::<()>(Err(error.clone())),
        }
    }
    exit()
}

fn answer(context: &Context, runner: &mut Runner<'_>, untested: &mut Untested, request: Request) {
    match request {
        Request::Prepare { device, .. } if device != context.description().fingerprint() => {
            let found = &context.description().name;
            reply::<()>(Err(Error::Environment(format!("it found {found} in place of the sweep's device"))));
        }
        Request::Check { op, config } => {
            reply(parse(&op, &config).and_then(|(op, config)| check(context, untested, &op, &config)));
        }
        Request::Prepare { op, cold, kernels, .. } => {
            user::offer(&Vec::from_iter(kernels.iter().flat_map(|text| user::register(text))));
            runner.clear();
            reply(op.map_or(Ok(()), |op| runner.prepare(&op.parse()?, cold)));
        }
        Request::Build { op, config } => {
            reply(parse(&op, &config).and_then(|(op, config)| runner.load(&op, &config).map(drop)));
        }
        Request::BuildUncached { op, config } => {
            reply(parse(&op, &config).and_then(|(op, config)| build_uncached(context, &op, &config)));
        }
        Request::Measure { op, config, effort } => {
            reply(parse(&op, &config).map_err(Failure::from).and_then(|(_, config)| runner.measure(&config, &effort)));
        }
        Request::BuildProbe(unit) => reply(microbenchmarks::build_probe(context, unit).map(drop)),
        Request::Peak(unit) => reply(microbenchmarks::measure_peak(context, unit)),
        Request::Costs => reply(microbenchmarks::measure_costs(context)),
        Request::Clocks => reply(microbenchmarks::compare_clocks(context)),
    }
}

fn check(context: &Context, untested: &mut Untested, op: &Op, config: &Config) -> Result<()> {
    let kernel = user::of(config).ok_or_else(|| Error::Environment(format!("{config} is no user's kernel")))?;
    let mut plan = op.plan(config, context.description())?;
    // One build serves all the classes that have the same code.
    plan.source.definitions.retain(|(name, _)| *name != UserKernel::CLASS);
    let program = match untested.entry(plan.source.clone()) {
        Entry::Occupied(built) => built.into_mut(),
        Entry::Vacant(place) => place.insert(Program::from_source(context, &plan.source)?),
    };
    let executable = Executable::new(program, &plan)?;
    executable.check_group_limits(context)?;
    verify::check_contract(context, &Queue::new(context)?, &executable, op, kernel)
}

/// Defeats every cache with a random constant. PoCL hashes the preprocessed source, so the constant must be used.
fn build_uncached(context: &Context, op: &Op, config: &Config) -> Result<()> {
    let mut plan = op.plan(config, context.description())?;
    plan.source.constants.push(("NONCE".to_owned(), rand::random()));
    plan.source.parts.push("__constant uint nonce = NONCE;\n");
    verify::load(context, op, config, &plan).map(drop)
}

fn parse(op: &str, config: &str) -> Result<(Op, Config)> {
    let op: Op = op.parse()?;
    op.parse_config(config).map(|config| (op, config))
}

fn reply<T: Serialize>(reply: Result<T, impl Into<Failure>>) {
    let _ = io::stdout().write_all(format!("{REPLY}{}\n", serde_json::json!(reply.map_err(Into::into))).as_bytes());
}

/// Skips the drivers' exit handlers, which wait for a kernel that may never end.
fn exit() -> ! {
    // On Windows, `_exit` would still run the exit handlers of DLLs.
    #[cfg(windows)]
    // SAFETY: these are the types of Windows's header, and a process may always end itself.
    unsafe {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn GetCurrentProcess() -> std::os::windows::raw::HANDLE;
            fn TerminateProcess(process: std::os::windows::raw::HANDLE, status: u32) -> i32;
        }
        TerminateProcess(GetCurrentProcess(), 0);
    }
    // SAFETY: `_exit` has no preconditions, and a worker holds nothing that needs to be saved.
    unsafe { libc::_exit(0) }
}
