//! What a worker process does. Only workers run the candidates of a search.

use std::io::{self, Write};
use std::sync::mpsc;

use serde::Serialize;

use super::protocol::{REPLY, Request};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::settings;
use crate::runtime::{self, Context, verify};
use crate::store::db::Failure;
use crate::tune::runner::{Planner, Runner};
use crate::tune::{costs, peak};
use crate::types::Config;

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
    for request in requests.iter().filter_map(|line| serde_json::from_str(&line).ok()) {
        match &mut opened {
            Ok((context, runner)) => answer(context, runner, request),
            Err(error) => reply::<()>(Err(error.clone())),
        }
    }
    exit()
}

fn answer(context: &Context, runner: &mut Runner<'_>, request: Request) {
    match request {
        Request::Prepare { device, .. } if device != context.description().fingerprint() => {
            let found = &context.description().name;
            reply::<()>(Err(Error::Environment(format!("it found {found} in place of the sweep's device"))));
        }
        Request::Prepare { op, cold, .. } => {
            runner.clear();
            reply(op.map_or(Ok(()), |op| runner.prepare(&op.parse()?, cold)));
        }
        Request::Build { op, config } => {
            reply(parse(&op, &config).and_then(|(op, config)| runner.load(&op, &config).map(drop)));
        }
        Request::BuildAnew { op, config } => {
            reply(parse(&op, &config).and_then(|(op, config)| build_anew(context, &op, &config)));
        }
        Request::Measure { op, config, effort } => {
            reply(parse(&op, &config).map_err(Failure::from).and_then(|(_, config)| runner.measure(&config, &effort)));
        }
        Request::BuildProbe(unit) => reply(peak::build(context, unit).map(drop)),
        Request::Peak(unit) => reply(peak::measure(context, unit)),
        Request::Costs => reply(costs::measure(context)),
        Request::Clocks => reply(peak::compare_clocks(context)),
    }
}

/// PoCL's cache looks at preprocessed source, so the number must be used.
fn build_anew(context: &Context, op: &Op, config: &Config) -> Result<()> {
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
    // SAFETY: `_exit` has no preconditions, and a worker holds nothing that needs to be saved.
    unsafe { libc::_exit(0) }
}
