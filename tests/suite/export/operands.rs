//! Moves a fixture's operands to a forward routine's buffers.

use gemm_tune::Result;
use gemm_tune::internals::{Call, Op, Queue};

use super::manifest::{Memory, Routine};

/// The byte at which a routine's buffer starts within the fixture's, which has a guard before it.
pub fn start(op: &Op, call: Call<'_>, at: usize) -> usize {
    let operand = op.operands()[at];
    (call.operands[at].layout.offset - operand.layout.offset) * operand.dtype.size()
}

pub fn read(op: &Op, routine: &Routine, queue: &Queue, call: Call<'_>) -> Result<Memory> {
    let scalars = ["alpha", "beta"].into_iter().zip(call.scalars);
    let mut memory: Memory = scalars.map(|(name, scalar)| (name.to_owned(), scalar.bytes().into())).collect();
    for (at, (buffer, operand)) in routine.buffers.iter().zip(call.operands).enumerate() {
        let mut bytes = vec![0; buffer.bytes];
        queue.read(operand.buffer, start(op, call, at), &mut bytes)?;
        memory.insert(buffer.name.clone(), bytes);
    }
    Ok(memory)
}
