//! The checks of a user's kernel. Our own share their loads and stores, but this one may ignore any of its arguments,
//! or be written to pass a test and not to multiply.

use super::TestOperands;
use super::scattered::{Strides, run_scattered};
use crate::error::{Error, Result};
use crate::ops::user::UserKernel;
use crate::ops::{Data, Op};
use crate::runtime::{Call, Context, Executable, Queue};

/// Operands up to this size, as those of every program's smoke test are, also get the checks that are slow on the host.
const SMALL_BYTES: u128 = 4 << 20;

/// More values of alpha and beta: fractions, and each with the other at a value that kernels have special code for.
const SCALARS: [[f64; 2]; 4] = [[-0.5, 0.0], [1.0, 1.0], [1.0, 0.25], [0.5, 1.0]];

const ANY_STRIDES: &str = "with stepped and negative strides, all of which a kernel of @alignment 1 must honour";

/// Runs a kernel on operands whose offsets and strides all differ from those of dense ones, and from each other.
pub fn check_contract(
    context: &Context,
    queue: &Queue,
    executable: &Executable,
    op: &Op,
    kernel: &UserKernel,
) -> Result<()> {
    let run = |call: Call<'_>| executable.enqueue(context, queue, call)?.wait();
    let checked = |data: Data, when: &'static str| {
        let operands = TestOperands::padded(context, queue, op, data)?;
        let outcome = operands.check(queue, run).map_err(explained(when));
        // A write to an input may be the cause of a wrong output.
        operands.check_inputs(queue).and(outcome).map(|_| operands)
    };
    checked(Data::Integers, "on padded operands of small integers, over an output of NaN")?;
    checked(Data::Random, "on random numbers, which show lost precision")
        .and_then(|it| check_rerun(queue, &it, run))?;
    let Op::Gemm(gemm) = op else { return Ok(()) };
    let operands = checked(Data::Blended, "with alpha = 2 and beta = -3")?;
    if op.bytes() > SMALL_BYTES {
        return Ok(());
    }
    for scalars @ [alpha, beta] in SCALARS {
        let when = format!("with alpha = {alpha} and beta = {beta}");
        TestOperands::scaled(context, queue, gemm, scalars)?.check(queue, run).map_err(explained(&when))?;
    }
    let ways: &[(Strides, &str)] = match kernel.alignment {
        1 => &[(Strides::Any { flipped: 0 }, ANY_STRIDES), (Strides::Any { flipped: 1 }, ANY_STRIDES)],
        _ => &[(Strides::Aligned, "with gaps between the batch entries")],
    };
    ways.iter().try_for_each(|&(strides, when)| {
        let scattered = |call: Call<'_>| run_scattered(context, queue, (op.dtype(), strides), call, run);
        operands.check(queue, scattered).map(drop).map_err(explained(when))
    })
}

/// Catches a kernel that skips its work where the output seems to hold the answer, as it does while calls are timed.
pub fn check_rerun(queue: &Queue, operands: &TestOperands, run: impl FnOnce(Call<'_>) -> Result<()>) -> Result<()> {
    let when = "over an output that held most of the answer already, so it keeps what an earlier call left";
    operands.check_over_answer(queue, run).map_err(explained(when))
}

fn explained(when: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::WrongResult { detail } => Error::WrongResult { detail: format!("{detail}, {when}") },
        other => other,
    }
}
