//! Runs kernels on data whose answer is known. No kernel reaches a caller or the database's winners without this.

mod comparison;
mod fixture;
mod guarded;
mod rotation;

pub use comparison::Comparison;
pub use fixture::Fixture;
pub use rotation::Rotation;

use super::{Context, Executable, Program, Queue};
use crate::error::{Error, Result};
use crate::ops::{Data, Op, SelfTest};
use crate::types::{Config, Plan, Precision};

/// Loads the plan of `config` for `op`. A program that has to be built first passes a small exact test, and one that
/// relies on more than OpenCL promises is built only for a driver that has passed its self-test.
pub fn load(context: &Context, op: &Op, config: &Config, plan: &Plan) -> Result<Executable> {
    if let Some(test) = op.self_test(config, context.description()) {
        vouch(context, &test)?;
    }
    let program = context.program(&plan.source, |program| test_program(context, program, op, config))?;
    Executable::new(&program, plan)
}

fn vouch(context: &Context, SelfTest { feature, op, config }: &SelfTest) -> Result<()> {
    let source = op.plan(config, context.description())?.source;
    let fault = context.fault_of(&source, |program| test_program(context, program, op, config));
    fault.map_or(Ok(()), |cause| Err(Error::SelfTest { feature, cause }))
}

/// It has a queue, scratch and buffers of its own, so it never touches a caller's data.
fn test_program(context: &Context, program: &Program, op: &Op, config: &Config) -> Result<()> {
    let (smoke_test, plan) = op.smoke_test(config, context.description())?;
    let executable = Executable::new(program, &plan)?;
    let queue = Queue::new(context)?;
    // Whole numbers are their own high halves, and would leave the rest of a split untested.
    let splitting: &[Data] = if op.precision() == Precision::Split { &[Data::Random, Data::Extreme] } else { &[] };
    for &data in [Data::Integers, Data::Blended].iter().chain(splitting) {
        let fixture = Fixture::new(context, &queue, &smoke_test, data)?;
        fixture.check(&queue, |call| executable.enqueue(context, &queue, call)?.wait())?;
        fixture.check_inputs(&queue)?;
    }
    Ok(())
}
