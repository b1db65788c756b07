//! gemm-tune's own part in a benchmark: the public call, on device tensors.

use ndarray::{Axis, Ix3, aview1};

use super::{BufferLayout, Peer, Variant, check_can_bench};
use crate::engine::{ConvOptions, DeviceTensor, GemmOptions, OptimizedKernelEngine, OutputType, Rank, Tensor};
use crate::error::{Error, Result};
use crate::ops::conv::{Conv, Geometry};
use crate::ops::gemm::{Gemm, Math};
use crate::ops::{Op, Operand};
use crate::types::Element;
use crate::types::element::for_dtypes;

type Batch<T> = DeviceTensor<T, Ix3>;

/// The call on one set of operands.
type Call<'a> = Box<dyn FnMut() -> Result<()> + 'a>;

impl Peer for OptimizedKernelEngine {
    fn name(&self) -> &'static str {
        "gemm-tune"
    }

    fn check_supports(&self, op: &Op) -> Result<()> {
        check_can_bench(op)
    }

    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        Ok(vec![for_dtypes!(layout.op.dtypes(), variant(self, layout))])
    }
}

/// The options that ask the engine for this arithmetic. The caller adds the type of C.
pub fn gemm_options(Math { conjugates: [a, b], precision, .. }: Math) -> GemmOptions {
    GemmOptions::new().conjugate_a(a).conjugate_b(b).precision(precision)
}

/// A view of one set's operand, within the tensor that holds its whole buffer.
pub fn view<T: Element, D: Rank>(operand: &Operand, set: usize, whole: &DeviceTensor<T, D>) -> DeviceTensor<T, Ix3> {
    let axes = operand.layout.axes();
    let (dim, strides) = (axes.map(|(length, _)| length).into(), axes.map(|(_, stride)| stride).into());
    whole.strided_batch(operand.copy_offset(set), dim, strides)
}

fn variant<'a, T: Element, U: Element + OutputType<T, Element = U>>(
    engine: &'a OptimizedKernelEngine,
    layout: &BufferLayout,
) -> Box<dyn Variant + 'a> {
    let inputs = vec![Vec::new(); layout.operands.len() - 1];
    Box::new(EngineVariant::<T, U> { engine, layout: layout.clone(), inputs, output: Vec::new(), calls: Vec::new() })
}

struct EngineVariant<'a, T, U> {
    engine: &'a OptimizedKernelEngine,
    layout: BufferLayout,
    /// For each operand, a view of each set.
    inputs: Vec<Vec<Batch<T>>>,
    output: Vec<Batch<U>>,
    /// One for each set, prepared by the first call after a `load`.
    calls: Vec<Call<'a>>,
}

impl<'a, T: Element, U: Element + OutputType<T, Element = U>> EngineVariant<'a, T, U> {
    fn upload<E: Element>(&self, operand: usize, bytes: &[u8]) -> Result<Vec<Batch<E>>> {
        let whole = self.engine.upload(&aview1(bytemuck::cast_slice::<u8, E>(bytes)).insert_axis(Axis(0)))?;
        Ok((0..self.layout.sets).map(|set| view(&self.layout.operands[operand], set, &whole)).collect())
    }

    fn prepare(&self, set: usize) -> Result<Call<'a>> {
        let inputs: Vec<&Batch<T>> = self.inputs.iter().map(|sets| &sets[set]).collect();
        match &self.layout.op {
            Op::Gemm(gemm) => Ok(self.gemm(gemm, &inputs, set)),
            Op::Conv(conv) => self.convolution(conv, &inputs, set),
            _ => Err(Error::Environment("only GEMMs and convolutions can be benchmarked".to_owned())),
        }
    }

    fn gemm(&self, gemm: &Gemm, inputs: &[&Batch<T>], set: usize) -> Call<'a> {
        let ([bias, residual], _) = gemm.epilogue().positions();
        let options = gemm_options(gemm.math()).output::<U>();
        let options = bias.map(|at| inputs[at]).into_iter().fold(options, GemmOptions::bias);
        let options = residual.map(|at| inputs[at]).into_iter().fold(options, GemmOptions::residual);
        let options = gemm.epilogue().expression.clone().into_iter().fold(options, GemmOptions::expression);
        let (engine, a, b, mut c) = (self.engine, inputs[0].clone(), inputs[1].clone(), self.output[set].clone());
        Box::new(move || engine.gemm_with(U::ONE, &a, &b, U::ZERO, &mut c, &options))
    }

    /// The output of a convolution has the type of its inputs.
    fn convolution(&self, conv: &Conv, inputs: &[&Batch<T>], set: usize) -> Result<Call<'a>> {
        let geometry @ Geometry { stride, padding, dilation, groups, filters, .. } = *conv.geometry();
        let mut options = ConvOptions::new().stride(stride).padding(padding).dilation(dilation).groups(groups);
        options = options.winograd(conv.permits_winograd()).precision(self.layout.op.precision());
        let ([bias, residual], _) = conv.epilogue().positions();
        if let Some(at) = bias {
            options = options.bias(&inputs[at].reshape(filters)?);
        }
        if let Some(at) = residual {
            options = options.residual(&inputs[at].reshape(geometry.y_shape())?);
        }
        options = conv.epilogue().expression.clone().into_iter().fold(options, ConvOptions::expression);
        let (x, w) = (inputs[0].reshape(geometry.x_shape())?, inputs[1].reshape(geometry.w_shape())?);
        let w: Box<dyn Tensor<T>> =
            if conv.keeps_filters() { Box::new(self.engine.keep_filters(&w, &options)?) } else { Box::new(w) };
        let y = (&self.output[set] as &dyn std::any::Any).downcast_ref::<Batch<T>>();
        let y = y.ok_or_else(|| Error::Environment("a convolution cannot widen its output".to_owned()))?;
        let (engine, mut y) = (self.engine, y.reshape(geometry.y_shape())?);
        Ok(Box::new(move || engine.conv2d_into(&x, &w, &mut y, &options)))
    }
}

impl<T: Element, U: Element + OutputType<T, Element = U>> Variant for EngineVariant<'_, T, U> {
    /// The old buffer is freed first, so that the new one can take its place.
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        self.calls.clear();
        if let Some(input) = self.inputs.get_mut(operand) {
            input.clear();
            self.inputs[operand] = self.upload(operand, bytes)?;
        } else {
            self.output.clear();
            self.output = self.upload(operand, bytes)?;
        }
        Ok(())
    }

    fn call(&mut self, set: usize) -> Result<()> {
        if self.calls.is_empty() {
            self.calls = (0..self.layout.sets).map(|set| self.prepare(set)).collect::<Result<_>>()?;
        }
        self.calls[set]()
    }

    fn wait(&mut self) -> Result<()> {
        self.engine.finish()
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        let len = c.len() / size_of::<U>();
        let start = self.output[0].strided(0, (1, len), (len as isize, 1)).to_array()?;
        c.copy_from_slice(bytemuck::cast_slice(start.as_slice().unwrap_or_default()));
        Ok(())
    }
}
