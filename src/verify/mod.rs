//! Runs kernels on data whose answer is known. No kernel reaches a caller or the database's winners without this.

mod comparison;
mod fixture;
mod guarded;
mod rotation;

pub use comparison::Comparison;
pub use fixture::Fixture;
pub use rotation::Rotation;

use crate::backend::{Context, Executable, Program, Queue};
use crate::config::Config;
use crate::error::Result;
use crate::ops::{Data, Op};
use crate::plan::Plan;

/// Loads the plan of `config` for `op`. A program that has to be built first passes a small exact test.
pub fn load(context: &Context, op: &Op, config: &Config, plan: &Plan) -> Result<Executable> {
    let program = context.program(&plan.source, |program| test_program(context, program, op, config))?;
    Executable::new(&program, plan)
}

/// It has a queue, scratch and buffers of its own, so it never touches a caller's data.
fn test_program(context: &Context, program: &Program, op: &Op, config: &Config) -> Result<()> {
    let (miniature, plan) = op.miniature(config, context.description())?;
    let executable = Executable::new(program, &plan)?;
    let queue = Queue::new(context)?;
    for data in [Data::Whole, Data::Blended] {
        let fixture = Fixture::new(context, &queue, &miniature, data)?;
        fixture.check(&queue, |call| executable.enqueue(context, &queue, call)?.wait())?;
        fixture.check_inputs(&queue)?;
    }
    Ok(())
}
