//! The limit on k of an `i8` GEMM, and the sums that its zero points need. The host side of `kernels/gemm/scaling.h`.

use super::args::{ABSENT_INPUT, FIRST_INPUT, OperandArgs, in_scratch, int, long, operand_args, rebind, transposed};
use super::{Gemm, require};
use crate::ops::epilogue::Role;
use crate::types::dtype::WIDEST_LOAD;
use crate::types::{Arg, Description, Launch, Plan};

/// Those of A and of B.
const ZERO_POINTS: [Role; 2] = [Role::ZeroPointA, Role::ZeroPointB];

/// Refuses a k at which some inputs would overflow the accumulators. A factor is at most 128, or 255 with a zero point.
pub fn check_k(gemm: &Gemm) -> Result<(), String> {
    let largest: usize = ZERO_POINTS.iter().map(|role| gemm.epilogue.input(*role).map_or(128, |_| 255)).product();
    let limit = i32::MAX as usize / largest;
    require(gemm.k <= limit, || format!("k is {}, but above {limit} these i8 inputs could overflow 32 bits", gemm.k))
}

/// Puts the launches that sum A's rows and B's columns before a plan, if its GEMM has zero points. Each input is summed
/// only if the other has them.
pub fn add_sums(plan: &mut Plan, gemm: &Gemm, device: &Description) {
    if !gemm.epilogue.parameters().contains(&Role::ZeroPointA) {
        return;
    }
    let side = if device.can.is_serial { 1 } else { device.safe_group_size().isqrt().min(16) };
    plan.source.constants.push(("SUM_SIDE".to_owned(), side as u32));
    let mut operands: Vec<OperandArgs> = (0..FIRST_INPUT + Role::ALL.len()).map(operand_args).collect();
    for (input, size) in [gemm.m, gemm.n].into_iter().enumerate() {
        if gemm.epilogue.input(ZERO_POINTS[1 - input]).is_none() {
            operands.push(ABSENT_INPUT);
            continue;
        }
        // Any vector of the epilogue is then aligned.
        let [start, pitch] =
            [plan.scratch_bytes.div_ceil(size_of::<i32>()), size].map(|it| it.next_multiple_of(WIDEST_LOAD));
        plan.scratch_bytes = pitch.saturating_mul(gemm.batch).saturating_add(start).saturating_mul(size_of::<i32>());
        operands.push(in_scratch(start, [pitch, 1 - input, input]));

        let x_first = |args: OperandArgs| if input == 0 { args } else { transposed(args) };
        let mut zero = x_first(operand_args(FIRST_INPUT + ZERO_POINTS[input] as usize));
        if !gemm.epilogue.input(ZERO_POINTS[input]).is_some_and(|zero| zero.varies[input]) {
            zero[3] = long(0);
        }
        let centres = input == 0 && gemm.epilogue.input(Role::ZeroPointA).is_some();
        let rest = [int(centres.into()), Arg::Scratch, long(start), long(pitch), int(size), int(gemm.k)];
        let args = [&x_first(operand_args(input))[..], &zero[..4], &rest].concat();
        let groups = size.div_ceil(side).saturating_mul(gemm.batch);
        plan.launches.insert(0, Launch::new("sum_along_k", groups, side * side, args));
    }
    rebind(plan, &operands);
}
