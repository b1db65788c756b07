//! Canonicalizes the layouts of a call into a GEMM problem.

use super::{Gemm, MAX_SIZE, Math};
use crate::ops::epilogue::{Epilogue, EpilogueInput, Role};
use crate::types::{Dtype, Expr, Layout};

/// Brings the layouts of A, B, C and the epilogue inputs into the form that kernels take. Returns the problem, and
/// whether A and B have changed places.
#[inline]
pub fn canonicalize(layouts: &mut [Layout], math: Math) -> (Gemm, bool) {
    // Kernels write along rows, so a C that is stored by columns is computed as its transpose, Bᵀ · Aᵀ.
    // Quantized weights must be B, however C is stored.
    let swapped = match (math.types.a, math.types.b) {
        (Dtype::Quantized(_), _) => true,
        (_, Dtype::Quantized(_)) => false,
        _ => !layouts[2].is_row_major() && layouts[2].shape[1] > 1,
    };
    if swapped {
        layouts.swap(0, 1);
        layouts.iter_mut().for_each(|layout| *layout = layout.t());
    }
    if layouts[2].entries != 1 {
        broadcast_over_batch(layouts);
    }
    (Gemm::of([layouts[0], layouts[1], layouts[2]], if swapped { math.swapped() } else { math }), swapped)
}

/// The same with an epilogue, whose inputs' layouts follow those of A, B and C. Returns the problem and its operands,
/// in its own order: each one's place among `layouts`, and its new layout.
pub fn canonicalize_with_epilogue(
    mut layouts: Vec<Layout>,
    math: Math,
    inputs: impl Iterator<Item = (Role, Dtype)>,
    expression: Option<Expr>,
) -> Result<(Gemm, Vec<(usize, Layout)>), String> {
    let (mut gemm, swapped) = canonicalize(&mut layouts, math);
    let mut described = Vec::new();
    for ((role, dtype), place) in inputs.zip(3..) {
        let input = EpilogueInput::of(if swapped { role.swapped() } else { role }, dtype, &layouts[place]);
        gemm = gemm.aligned_with(&input, &layouts[place]);
        described.push((input, (place, layouts[place])));
    }
    // A problem takes its epilogue inputs in the order of their roles, and its output last.
    described.sort_by_key(|(input, _)| input.role as usize);
    let (inputs, placed): (Vec<_>, Vec<_>) = described.into_iter().unzip();
    let factors = [(usize::from(swapped), layouts[0]), (usize::from(!swapped), layouts[1])];
    Ok((gemm.with_epilogue(&Epilogue { inputs, expression })?, [&factors[..], &placed, &[(2, layouts[2])]].concat()))
}

/// The problem of a grouped GEMM, whose operands stay as they are. `layouts` are those of A, B, the epilogue inputs,
/// the sizes and C.
pub fn grouped_problem(
    layouts: &[Layout],
    math: Math,
    inputs: impl Iterator<Item = (Role, Dtype)>,
    expression: Option<Expr>,
) -> Result<Gemm, String> {
    let [sizes, c] = [2, 1].map(|back| layouts[layouts.len() - back]);
    let inputs = inputs.zip(&layouts[2..]).map(|((role, dtype), layout)| EpilogueInput::of(role, dtype, layout));
    let epilogue = Epilogue { inputs: inputs.collect(), expression };
    let aligned = |gemm: Gemm, (input, layout)| gemm.aligned_with(input, layout);
    let gemm = epilogue.inputs.iter().zip(&layouts[2..]).fold(Gemm::of([layouts[0], layouts[1], c], math), aligned);
    gemm.with_epilogue(&epilogue)?.grouped(sizes.elements() as usize)
}

/// Repeats single matrices for every batch entry, and folds the batch into m where that is possible.
fn broadcast_over_batch(layouts: &mut [Layout]) {
    let c = layouts[2];
    for input in layouts.iter_mut().filter(|input| input.entries == 1) {
        *input = Layout { entries: c.entries, batch_stride: 0, ..*input };
    }
    // Entries that share their B are rows of one taller GEMM, which reads B far less often.
    let b = layouts[1];
    let tall = |(at, layout): (usize, &Layout)| {
        if at == 1 { (b.batch_stride == 0).then_some(Layout { entries: 1, ..b }) } else { layout.stacked() }
    };
    let suits = |tall: Layout| tall.shape[0] <= MAX_SIZE && tall.is_row_major() == c.is_row_major();
    if layouts.iter().enumerate().all(|operand| tall(operand).is_some()) && c.stacked().is_some_and(suits) {
        layouts.iter_mut().enumerate().for_each(|(at, layout)| *layout = tall((at, layout)).unwrap_or(c));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_stacked_only_while_their_rows_can_be_counted() {
        let canonical = |entries: usize| {
            let batch = Layout::dense(entries, [1 << 20, 1], false);
            canonicalize(&mut [batch, Layout::dense(1, [1, 1], false), batch], Math::default()).0.to_string()
        };
        assert_eq!([1024, 1025].map(canonical), ["gemm 1073741824x1x1", "gemm 1048576x1x1:b1025"]);
    }
}
