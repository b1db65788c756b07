//! Runs kernels on data whose answer is known. No kernel reaches a caller or the database's winners without this.

mod comparison;
mod contract;
mod guarded;
mod operands;
mod scattered;

use std::borrow::Cow;

pub use comparison::Comparison;
pub use contract::{check_contract, check_rerun};
pub use operands::{RotatingOperands, TestOperands};

use super::{Context, Executable, Parts, Program, Queue};
use crate::error::{Error, Result};
use crate::ops::{Data, Op, SelfTest, user};
use crate::os::logging;
use crate::types::{Config, Dtype, Plan, Precision, Source};

/// How many times slower than the device's conservative speed a kernel may be, until it is timed: a winner or a
/// default, and a search's candidate.
const PESSIMISM: f64 = 4.0;
const CANDIDATE_PESSIMISM: f64 = 32.0;

/// Loads the plan of `config` for `op`. A new build must first pass a smoke test. A program that relies on more than
/// standard OpenCL is built only for a driver that has passed the self-test of that feature.
pub fn load(context: &Context, op: &Op, config: &Config, plan: &Plan) -> Result<Executable> {
    load_with(context, op, config, plan, PESSIMISM)
}

/// The same for a config that a search has proposed, which may be very slow.
pub fn load_candidate(context: &Context, op: &Op, config: &Config, plan: &Plan) -> Result<Executable> {
    load_with(context, op, config, plan, CANDIDATE_PESSIMISM)
}

fn load_with(context: &Context, op: &Op, config: &Config, plan: &Plan, pessimism: f64) -> Result<Executable> {
    let device = context.description();
    for test in op.self_tests(config, device) {
        run_self_test(context, &test, &*buildable(context, &test.op.plan(&test.config, device)?.source)?)?;
    }
    let program =
        context.program(&*buildable(context, &plan.source)?, |program| test_program(context, program, op, config))?;
    let seconds = device.conservative_seconds(op.flops(), op.dtype());
    Ok(Executable::new(&program, plan)?.cut_into(Parts::of(plan, seconds, pessimism, device)))
}

/// The source, with its integer conversions in place of `vload_half` if the driver fails the self-test of that.
fn buildable<'a>(context: &Context, source: &'a Source) -> Result<Cow<'a, Source>> {
    const FLAG: &str = "HALF_LOADS";
    if source.constant(FLAG) == 0 {
        return Ok(Cow::Borrowed(source));
    }
    let op: Op = "gemm 8 dtype=f16".parse()?;
    let test =
        SelfTest { feature: "vload_half", config: op.parse_config("tiled:tile_m=4,tile_n=4,tile_k=2,stages=0")?, op };
    let Err(error) = run_self_test(context, &test, &test.op.plan(&test.config, context.description())?.source) else {
        return Ok(Cow::Borrowed(source));
    };
    logging::debug(error);
    let constants = source.constants.iter().filter(|(name, _)| name != FLAG).cloned().collect();
    Ok(Cow::Owned(Source { constants, ..source.clone() }))
}

fn run_self_test(context: &Context, SelfTest { feature, op, config }: &SelfTest, source: &Source) -> Result<()> {
    let failure = context.self_test(source, |program| test_program(context, program, op, config));
    failure.map_or(Ok(()), |cause| Err(Error::SelfTest { feature, cause }))
}

/// The smoke test. It has its own queue, scratch and buffers, so it never touches a caller's data.
fn test_program(context: &Context, program: &Program, op: &Op, config: &Config) -> Result<()> {
    let (smoke_test, plan) = op.smoke_test(config, context.description())?;
    let executable = Executable::new(program, &plan)?.cut_into(Parts::halves(&plan, context.description()));
    executable.check_group_limits(context)?;
    let queue = Queue::new(context)?;
    if let Some(kernel) = user::of(config) {
        return check_contract(context, &queue, &executable, &smoke_test, kernel);
    }
    // Small integers have no low parts, and would leave a split's other multiplications and its fallbacks untested.
    let for_split: &[Data] = match (op.precision(), plan.is_conditional()) {
        (Precision::Split, true) => &[Data::Random, Data::Wide, Data::Extreme],
        (Precision::Split, false) => &[Data::Random, Data::Extreme],
        _ => &[],
    };
    // Such a device's conversions and matrix cores might flush subnormal numbers.
    let may_flush = context.description().can.half_loads && op.dtype() == Dtype::F16 && op.as_plain_gemm().is_some();
    for &data in [Data::Integers, Data::Blended].iter().chain(for_split).chain(may_flush.then_some(&Data::Subnormal)) {
        let fixture = TestOperands::new(context, &queue, &smoke_test, data)?;
        fixture.check(&queue, |call| executable.enqueue(context, &queue, call)?.wait())?;
        fixture.check_inputs(&queue)?;
    }
    Ok(())
}
