//! Checks a forward routine against the host's reference.

use gemm_tune::internals::{Context, Data, Op, Queue, TestOperands};

use super::manifest::{Routine, Runtime};
use super::operands;
use crate::support::device;

/// A fixture holds the operands and knows the answer. Its device does nothing but store them.
pub fn check(runtime: &impl Runtime, routine: &Routine, problem: &str) {
    let (op, context): (Op, _) = (problem.parse().unwrap(), Context::new(device(), None).unwrap());
    let queue = Queue::new(&context).unwrap();
    for data in [Data::Integers, Data::Blended, Data::Random] {
        let checked = TestOperands::new(&context, &queue, &op, data).unwrap().check(&queue, |call| {
            let mut memory = operands::read(&op, routine, &queue, call)?;
            runtime.run(routine, &mut memory);
            assert!(memory.get("counters").is_none_or(|bytes| bytes.iter().all(|byte| *byte == 0)), "{problem}");
            let last = call.operands.len() - 1;
            assert_eq!(routine.buffers[last].role, "output");
            queue.write(
                call.operands[last].buffer,
                operands::start(&op, call, last),
                &memory[&routine.buffers[last].name],
            )
        });
        checked.unwrap_or_else(|error| panic!("{problem} in {} on {data:?}: {error}", routine.launches[0].file));
    }
}
