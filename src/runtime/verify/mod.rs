//! Runs kernels on data whose answer is known. No kernel reaches a caller or the database's winners without this.

mod comparison;
mod guarded;
mod operands;

pub use comparison::Comparison;
pub use operands::{RotatingOperands, TestOperands};

use super::{Context, Executable, Parts, Program, Queue};
use crate::error::{Error, Result};
use crate::ops::{Data, Op, SelfTest};
use crate::types::{Config, Dtype, Plan, Precision};

/// Loads the plan of `config` for `op`. A new build must first pass a smoke test. A program that relies on more than
/// standard OpenCL is built only for a driver that has passed the self-test of that feature.
pub fn load(context: &Context, op: &Op, config: &Config, plan: &Plan) -> Result<Executable> {
    if let Some(test) = op.self_test(config, context.description()) {
        run_self_test(context, &test)?;
    }
    let program = context.program(&plan.source, |program| test_program(context, program, op, config))?;
    let device = context.description();
    let seconds = op.flops() / device.conservative_gflops(op.dtype()) / 1e9;
    Ok(Executable::new(&program, plan)?.cut_into(Parts::of(plan, seconds, device)))
}

fn run_self_test(context: &Context, SelfTest { feature, op, config }: &SelfTest) -> Result<()> {
    let source = op.plan(config, context.description())?.source;
    let failure = context.self_test(&source, |program| test_program(context, program, op, config));
    failure.map_or(Ok(()), |cause| Err(Error::SelfTest { feature, cause }))
}

/// The smoke test. It has its own queue, scratch and buffers, so it never touches a caller's data.
fn test_program(context: &Context, program: &Program, op: &Op, config: &Config) -> Result<()> {
    let (smoke_test, plan) = op.smoke_test(config, context.description())?;
    let executable = Executable::new(program, &plan)?.cut_into(Parts::halves(&plan, context.description()));
    executable.check_group_limits(context)?;
    let queue = Queue::new(context)?;
    // Small integers have no low half in 3xTF32, and would leave its other two multiplications untested.
    let for_3xtf32: &[Data] = if op.precision() == Precision::Split { &[Data::Random, Data::Extreme] } else { &[] };
    // Such a device's conversions and matrix cores might flush subnormal numbers.
    let may_flush = context.description().can.half_loads && op.dtype() == Dtype::F16 && op.as_plain_gemm().is_some();
    for &data in [Data::Integers, Data::Blended].iter().chain(for_3xtf32).chain(may_flush.then_some(&Data::Subnormal)) {
        let fixture = TestOperands::new(context, &queue, &smoke_test, data)?;
        fixture.check(&queue, |call| executable.enqueue(context, &queue, call)?.wait())?;
        fixture.check_inputs(&queue)?;
    }
    Ok(())
}
