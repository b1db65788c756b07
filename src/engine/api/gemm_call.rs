//! One GEMM call: its checks, and the staging of host arrays for the device.

use ndarray::{ArrayView3, ArrayViewMut3};

use super::epilogue::EpilogueOptions;
use crate::engine::dispatch::placement::{HostProblem, SMALL};
use crate::engine::dispatch::{Executor, GemmParams};
use crate::engine::memory::{Input, Matrix, OnDevice, Output, PartsOnDevice, Rank, Resident, staged_layout};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::gemm::{Math, canonicalize};
use crate::runtime::{Binding, copy, host};
use crate::types::element::sealed::Sealed;
use crate::types::{Element, GemmTypes, Layout, Plain, Precision, ProductOf, view};

/// alpha · A · B + beta · C, for a C that is yet to be given.
#[derive(Clone, Copy)]
pub struct GemmCall<'a, T: Element> {
    pub inputs: [Input<'a, T>; 2],
    pub params: GemmParams<T::Accumulator>,
    /// The epilogue, unless it is empty.
    pub(super) epilogue: Option<&'a EpilogueOptions>,
    /// The rows for each batch entry of B, if it is a grouped GEMM.
    pub(super) group_sizes: Option<&'a OnDevice<i32>>,
    /// The parts of B, if they have been kept and the precision is `split`.
    pub(super) kept_parts: Option<&'a PartsOnDevice>,
    /// The batch entries, rows and columns of C.
    pub shape: [usize; 3],
}

impl<'a, T: Element> GemmCall<'a, T> {
    /// A · B. An input with one batch entry is broadcast over the other's batch.
    #[inline]
    pub fn new(a: Input<'a, T>, b: Input<'a, T>, precision: Precision) -> Result<Self> {
        let (shape, mut math) = (product_shape(a.shape(), b.shape())?, Math::new(T::DTYPE, precision));
        if matches!(a, Input::Quantized(_)) || matches!(b, Input::Quantized(_)) {
            math.types = quantized_types(&a, &b)?;
        }
        let params = GemmParams { scalars: [T::Accumulator::ONE, T::Accumulator::ZERO], math };
        Ok(Self { inputs: [a, b], params, epilogue: None, group_sizes: None, kept_parts: None, shape })
    }

    /// The same for a caller's matrices, of which B may be kept split.
    #[inline]
    pub fn of<D: Rank>(
        a: &'a (impl Matrix<T, D> + ?Sized),
        b: &'a (impl Matrix<T, D> + ?Sized),
        precision: Precision,
    ) -> Result<Self> {
        let kept_parts = b.kept_parts().filter(|_| precision == Precision::Split);
        Ok(Self { kept_parts, ..Self::new(a.as_input(), b.as_input(), precision)? })
    }

    /// The inputs, if the host could run the call: both are host arrays, and there is no epilogue.
    #[inline]
    pub fn host_inputs(&self) -> Option<[ArrayView3<'a, T>; 2]> {
        match self.inputs {
            [Input::Host(a), Input::Host(b)] if self.epilogue.is_none() => Some([a, b]),
            _ => None,
        }
    }

    /// `inputs` are those of [`host_inputs`](Self::host_inputs).
    #[inline]
    pub fn on_host<U: ProductOf<T>>(&self, inputs: [ArrayView3<'_, T>; 2], c: ArrayViewMut3<'_, U>) -> Result<()> {
        host::multiply(self.params.scalars, inputs, self.params.math.conjugates, c)
    }

    /// Enqueues the GEMM into a new C.
    pub fn start(&self, executor: &Executor) -> Result<Resident<T>> {
        self.check_inputs(executor)?;
        let c = Resident::<T>::allocate(&executor.memory, "C", self.dense_output())?;
        self.enqueue(executor, &c).map(|()| c)
    }

    /// Runs the GEMM on the device, and waits only if C is on the host. If it fails and beta is not 0, a host C is
    /// intact.
    #[inline]
    pub fn on_device<U: ProductOf<T>>(&self, executor: &Executor, c: Output<'_, U>) -> Result<()> {
        self.check_inputs(executor)?;
        match c {
            Output::Host(c) => self.round_trip(executor, c),
            Output::Device(c) => c.check_output("C", &executor.memory).and_then(|()| self.enqueue(executor, c)),
        }
    }

    /// Refuses inputs that this device cannot take.
    #[inline]
    pub fn check_inputs(&self, Executor { memory, .. }: &Executor) -> Result<()> {
        memory.context.description().check_dtype(T::DTYPE)?;
        self.inputs[0].check("A", memory)?;
        self.inputs[1].check("B", memory)
    }

    fn round_trip<U: ProductOf<T>>(&self, executor: &Executor, mut c: ArrayViewMut3<'_, U>) -> Result<()> {
        let layout = staged_layout(&c);
        if self.params.scalars[1] == T::Accumulator::ZERO {
            let staged = Resident::allocate(&executor.memory, "C", layout)?;
            return self.enqueue(executor, &staged).and_then(|()| staged.read_into(c));
        }
        let staged = Resident::upload(&executor.memory, "C", c.view(), layout)?;
        self.enqueue(executor, &staged)?;
        // A download can fail halfway, and the host would then need the old C, so the result goes to a copy first.
        if !layout.is_row_major() {
            c.swap_axes(1, 2);
        }
        let row_major = if layout.is_row_major() { layout } else { layout.t() };
        let mut result = host::zeros(c.dim().into())?;
        staged.view(row_major).read_into(result.view_mut()).map(|()| copy(result.view(), c))
    }

    #[inline]
    fn enqueue<U: ProductOf<T>>(&self, executor: &Executor, c: &Resident<U>) -> Result<()> {
        if let Some(sizes) = self.group_sizes {
            return self.enqueue_grouped(executor, sizes, c.binding());
        }
        let epilogue = self.epilogue.map(|options| options.bind_to_gemm(executor, self.shape)).transpose()?;
        let (c, mut uploads) = (c.binding(), [None, None]);
        let ([a, b], [a_upload, b_upload], memory) = (&self.inputs, &mut uploads, &executor.memory);
        let inputs = match self.ignores_inputs() {
            true => None,
            false => Some([a.stage("A", memory, a_upload)?, b.stage("B", memory, b_upload)?]),
        };
        match inputs.zip(self.kept_parts) {
            Some((inputs, kept)) => executor.gemm_with_parts(self.params, inputs, kept, epilogue.as_ref(), c),
            None => executor.gemm(self.params, inputs, epilogue.as_ref(), c, None),
        }
    }

    fn enqueue_grouped(&self, executor: &Executor, sizes: &OnDevice<i32>, c: Binding<'_>) -> Result<()> {
        let ([a, b], [_, m, n], mut uploads) = (self.inputs, self.shape, [None, None]);
        let epilogue = self.epilogue.cloned().unwrap_or_default().bind_to_gemm(executor, [b.shape()[0], m, n])?;
        let ([a_upload, b_upload], memory) = (&mut uploads, &executor.memory);
        let (a, b) = (a.stage("A", memory, a_upload)?, b.stage("B", memory, b_upload)?);
        executor.gemm_grouped(self.params, [a, b, sizes.binding(), c], &epilogue)
    }

    /// Whether the inputs play no part in the result.
    #[inline]
    pub fn ignores_inputs(&self) -> bool {
        self.params.scalars[0] == T::Accumulator::ZERO || self.inputs[0].shape()[2] == 0 || self.shape.contains(&0)
    }

    /// The layout of a C that the engine makes.
    pub fn dense_output(&self) -> Layout {
        Layout::dense(self.shape[0], [self.shape[1], self.shape[2]], false)
    }

    /// The canonical problem for a C on the host, and the bytes that would be transferred for it.
    pub fn host_problem(&self, is_column_major: bool) -> HostProblem {
        let ([entries, m, n], math) = (self.shape, self.params.math);
        let mut layouts =
            [self.inputs[0].layout(), self.inputs[1].layout(), Layout::dense(entries, [m, n], is_column_major)];
        // A C that is read travels both ways, and is then copied once more on the host.
        let copies = [1, 1, if self.params.scalars[1] == T::Accumulator::ZERO { 1 } else { 3 }];
        let sizes = [math.types.a, math.types.b, math.types.c].map(|dtype| dtype.size() as u128);
        let bytes = (0..3).map(|at| layouts[at].elements().saturating_mul(copies[at] * sizes[at]));
        let bytes = bytes.fold(0, u128::saturating_add);
        let (gemm, swapped) = canonicalize(&mut layouts, math);
        let with_parts = self.kept_parts.filter(|_| !swapped).and_then(|_| gemm.clone().with_kept_parts().ok());
        HostProblem { bytes, op: Op::Gemm(with_parts.unwrap_or(gemm)) }
    }

    /// Whether the GEMM is too small to gain from any device.
    #[inline]
    pub fn is_small(&self) -> bool {
        let [entries, m, n] = self.shape;
        view::elements(&[entries, m, n, self.inputs[0].shape()[2]]) <= SMALL
    }
}

/// The batch entries, rows and columns of A · B.
#[inline]
pub fn product_shape([a_entries, m, k]: [usize; 3], [b_entries, b_rows, n]: [usize; 3]) -> Result<[usize; 3]> {
    if k != b_rows {
        return Err(Error::InnerMismatch { a: (m, k), b: (b_rows, n) });
    }
    if a_entries != b_entries && a_entries != 1 && b_entries != 1 {
        return Err(Error::BatchMismatch { operands: ("A", "B"), items: (a_entries, b_entries) });
    }
    Ok([if a_entries == 1 { b_entries } else { a_entries }, m, n])
}

#[inline]
pub fn check_output([entries, rows, columns]: [usize; 3], [own_entries, m, n]: [usize; 3]) -> Result<()> {
    if (rows, columns) != (m, n) {
        return Err(Error::OutputMismatch { c: (rows, columns), product: (m, n) });
    }
    if entries != own_entries {
        return Err(Error::BatchMismatch { operands: ("C", "the product"), items: (entries, own_entries) });
    }
    Ok(())
}

/// The types of a GEMM with quantized weights, whose rows must run along k.
fn quantized_types<'a, T: Element>(a: &Input<'a, T>, b: &Input<'a, T>) -> Result<GemmTypes> {
    let (weights, is_along_k) = match (a, b) {
        (Input::Quantized(_), Input::Quantized(_)) => {
            return Err(Error::Shape("only one of A and B can be quantized".to_owned()));
        }
        (Input::Quantized(weights), _) => (a, !weights.is_transposed),
        _ => (b, matches!(b, Input::Quantized(weights) if weights.is_transposed)),
    };
    if !is_along_k {
        let advice = "Multiply x by their transpose, or them by x";
        return Err(Error::Shape(format!("a GEMM can sum only along the rows of quantized weights. {advice}")));
    }
    let types = GemmTypes::new(T::DTYPE, Some(weights.dtype()), None).map_err(Error::Shape)?;
    Ok(GemmTypes { a: a.dtype(), b: b.dtype(), ..types })
}
