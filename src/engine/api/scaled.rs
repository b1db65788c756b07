//! The GEMM of 8-bit inputs.

use super::gemm_call::{check_output, product_shape};
use crate::engine::dispatch::{Executor, GemmParams};
use crate::engine::memory::{Input, Matrix, MatrixMut, Output, Rank, Resident, staged_layout};
use crate::engine::{GemmOptions, OptimizedKernelEngine};
use crate::error::{Error, Result};
use crate::ops::gemm::Math;
use crate::runtime::Binding;
use crate::types::{Dtype, GemmTypes, Plain, Value};

impl OptimizedKernelEngine {
    /// Sets C to A · B, for inputs of `i8`, or of [`e4m3`](crate::e4m3) and [`e5m2`](crate::e5m2) in any pairing. C is
    /// of `f32`, `f16` or `bf16`, or for `i8` also of `i32`. It always runs on the device, and does not wait if C is
    /// there.
    ///
    /// The `options` give the [scales](GemmOptions::scale_a) and [zero points](GemmOptions::zero_point_a), and may add
    /// a bias, a residual and an activation. A C of `i32` can have only zero points.
    ///
    /// Integers are summed exactly in 32 bits, and a k at which that could overflow is refused.
    pub fn gemm_scaled<A: Value, B: Value, C: Value, D: Rank>(
        &self,
        a: &(impl Matrix<A, D> + ?Sized),
        b: &(impl Matrix<B, D> + ?Sized),
        c: &mut (impl MatrixMut<C, D> + ?Sized),
        options: &GemmOptions,
    ) -> Result<()> {
        let (a, b) = (a.as_input(), b.as_input());
        self.multiply_bytes([a.dtype(), b.dtype()], a, b, c, options)
    }

    /// [`gemm_scaled`](Self::gemm_scaled), with the inputs' bytes read as these types.
    pub(crate) fn multiply_bytes<A: Value, B: Value, C: Value, D: Rank>(
        &self,
        [a_type, b_type]: [Dtype; 2],
        a: Input<'_, A>,
        b: Input<'_, B>,
        c: &mut (impl MatrixMut<C, D> + ?Sized),
        options: &GemmOptions,
    ) -> Result<()> {
        if !a_type.is_8_bit() {
            return Err(Error::Shape(format!("gemm_scaled takes i8, e4m3 or e5m2, not {a_type}")));
        }
        let types = GemmTypes::new(a_type, Some(b_type), Some(C::Plain::DTYPE)).map_err(Error::Shape)?;
        let shape = product_shape(a.shape(), b.shape())?;
        check_output(c.as_input().shape(), shape)?;
        let executor @ Executor { memory, .. } = self.executor()?;
        a.check("A", memory)?;
        b.check("B", memory)?;
        let (mut a_upload, mut b_upload) = (None, None);
        let inputs = match a.shape()[2] == 0 || shape.contains(&0) {
            true => None,
            false => Some([a.stage("A", memory, &mut a_upload)?, b.stage("B", memory, &mut b_upload)?]),
        };
        let enqueue = |c: &Resident<C>| enqueue(executor, types, inputs, c.binding(), shape, options);
        match c.as_output() {
            Output::Device(c) => c.check_output("C", memory).and_then(|()| enqueue(c)),
            Output::Host(c) => {
                let staged = Resident::allocate(memory, "C", staged_layout(&c))?;
                enqueue(&staged).and_then(|()| staged.read_into(c))
            }
        }
    }
}

fn enqueue(
    executor: &Executor,
    types: GemmTypes,
    inputs: Option<[Binding<'_>; 2]>,
    c: Binding<'_>,
    shape: [usize; 3],
    GemmOptions { epilogue, .. }: &GemmOptions,
) -> Result<()> {
    let epilogue = (!epilogue.is_empty()).then(|| epilogue.bind_to_gemm(executor, shape)).transpose()?;
    let math = Math { types, ..Math::default() };
    match types.accumulator {
        Dtype::I32 => executor.gemm(GemmParams { scalars: [1_i32, 0], math }, inputs, epilogue.as_ref(), c, None),
        _ => executor.gemm(GemmParams { scalars: [1.0_f32, 0.0], math }, inputs, epilogue.as_ref(), c, None),
    }
}
