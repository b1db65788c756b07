//! gemm-tune's own part in a benchmark: the public call, on device tensors.

use std::any::Any;

use half::{bf16, f16};
use ndarray::{Axis, Ix3, aview1, s};

use super::{BufferLayout, Peer, Variant, check_can_bench};
use crate::engine::{ConvOptions, DeviceTensor, GemmOptions, Matrix, OptimizedKernelEngine, OutputType};
use crate::engine::{ConvSettings, KeptSplit, QuantizedTensor, Rank, Tensor, TensorMut};
use crate::error::{Error, Result};
use crate::ops::conv::Conv;
use crate::ops::epilogue::{EpilogueInput, Role};
use crate::ops::gemm::{Gemm, Math};
use crate::ops::{Op, Operand};
use crate::types::element::{for_dtype, for_dtypes};
use crate::types::quantized::RowLayout;
use crate::types::value::for_plain;
use crate::types::{Dtype, Element, Plain, Value};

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
        let buffers = layout.operands.iter().map(|_| Box::new(()) as Box<dyn Any>).collect();
        Ok(vec![Box::new(EngineVariant { engine: self, layout: layout.clone(), buffers, calls: Vec::new() })])
    }
}

/// The options that ask the engine for this arithmetic. The caller adds the type of C.
pub fn gemm_options(Math { conjugates: [a, b], precision, .. }: Math) -> GemmOptions {
    GemmOptions::new().conjugate_a(a).conjugate_b(b).precision(precision)
}

/// A view of one set's operand, within the tensor that holds its whole buffer.
pub fn view<T: Value, D: Rank>(operand: &Operand, set: usize, whole: &DeviceTensor<T, D>) -> DeviceTensor<T, Ix3> {
    let axes = operand.layout.axes();
    let (dim, strides) = (axes.map(|(length, _)| length).into(), axes.map(|(_, stride)| stride).into());
    whole.strided_batch(operand.copy_offset(set), dim, strides)
}

struct EngineVariant<'a> {
    engine: &'a OptimizedKernelEngine,
    layout: BufferLayout,
    /// For each operand, the `DeviceTensor` that holds all its sets. Any type of one byte is held as `i8`.
    buffers: Vec<Box<dyn Any>>,
    /// One for each set, prepared by the first call after a `load`.
    calls: Vec<Call<'a>>,
}

impl EngineVariant<'_> {
    fn operand<T: Value>(&self, index: usize, set: usize) -> Result<Batch<T>> {
        let missing = || Error::Environment(format!("{} has another type", self.layout.operands[index].name));
        Ok(view(
            &self.layout.operands[index],
            set,
            self.buffers[index].downcast_ref::<DeviceTensor<T>>().ok_or_else(missing)?,
        ))
    }

    fn output<T: Value>(&self, set: usize) -> Result<Batch<T>> {
        self.operand(self.buffers.len() - 1, set)
    }

    /// The options of one set's GEMM, with its epilogue.
    fn options(&self, gemm: &Gemm, set: usize) -> Result<GemmOptions> {
        fn added<T: Element>(
            own: &EngineVariant,
            options: GemmOptions,
            role: Role,
            at: [usize; 2],
        ) -> Result<GemmOptions> {
            let input = own.operand::<T>(at[0], at[1])?;
            Ok(if role == Role::Bias { options.bias(&input) } else { options.residual(&input) })
        }
        let options =
            gemm.epilogue().expression.clone().into_iter().fold(gemm_options(gemm.math()), GemmOptions::expression);
        (2..).zip(&gemm.epilogue().inputs).try_fold(options, |options, (index, &EpilogueInput { role, dtype, .. })| {
            match role {
                Role::Bias | Role::Residual => for_dtype!(dtype, added(self, options, role, [index, set])),
                Role::ScaleA => Ok(options.scale_a(&self.operand(index, set)?)),
                Role::ScaleB => Ok(options.scale_b(&self.operand(index, set)?)),
                Role::ZeroPointA => Ok(options.zero_point_a(&self.operand(index, set)?)),
                Role::ZeroPointB => Ok(options.zero_point_b(&self.operand(index, set)?)),
            }
        })
    }
}

fn prepare<'a>(own: &EngineVariant<'a>, set: usize) -> Result<Call<'a>> {
    match (&own.layout.op, own.layout.op.dtypes()) {
        (Op::Gemm(problem), [a, c]) if a.is_8_bit() => match c {
            Dtype::I32 => scaled_gemm::<i32>(own, problem, set),
            Dtype::F16 => scaled_gemm::<f16>(own, problem, set),
            Dtype::Bf16 => scaled_gemm::<bf16>(own, problem, set),
            _ => scaled_gemm::<f32>(own, problem, set),
        },
        (Op::Gemm(problem), _) if problem.keeps_parts() => gemm_by_kept_weights(own, problem, set),
        (Op::Gemm(problem), dtypes) => for_dtypes!(dtypes, gemm(own, problem, set)),
        (Op::Conv(conv), [dtype, _]) => for_dtype!(dtype, convolution(own, conv, set)),
        _ => Err(Error::Environment("only GEMMs and convolutions can be benchmarked".to_owned())),
    }
}

fn gemm<'a, T: Element, U: Element + OutputType<T, Element = U>>(
    own: &EngineVariant<'a>,
    gemm: &Gemm,
    set: usize,
) -> Result<Call<'a>> {
    let (engine, options) = (own.engine, own.options(gemm, set)?.output::<U>());
    let (a, mut c) = (own.operand::<T>(0, set)?, own.output::<U>(set)?);
    let b: Box<dyn Matrix<T, Ix3>> = match gemm.math().types.b.block_format() {
        Some(format) => {
            let row = RowLayout { format, k: gemm.sizes()[2] };
            Box::new(QuantizedTensor::<Ix3>::repacked(own.operand::<i8>(1, set)?.t().resident, row).t())
        }
        None => Box::new(own.operand::<T>(1, set)?),
    };
    if let Some(groups) = gemm.groups() {
        let (a, mut c) = (a.slice(s![0, .., ..])?, c.slice(s![0, .., ..])?);
        let sizes = own.operand::<i32>(own.buffers.len() - 2, set)?.reshape(groups)?;
        return Ok(Box::new(move || engine.gemm_grouped_into(&a, &b, &sizes, &mut c, &options)));
    }
    Ok(Box::new(move || engine.gemm_with(U::ONE, &a, &b, U::ZERO, &mut c, &options)))
}

fn gemm_by_kept_weights<'a>(own: &EngineVariant<'a>, gemm: &Gemm, set: usize) -> Result<Call<'a>> {
    let (engine, options, b) = (own.engine, own.options(gemm, set)?, own.operand::<f32>(1, set)?.to_array()?);
    let kept = KeptSplit::new(&engine.executor()?.memory, b.index_axis(Axis(0), 0), true)?;
    let (a, mut c) = (own.operand::<f32>(0, set)?, own.output::<f32>(set)?);
    Ok(Box::new(move || engine.gemm_with(1.0, &a, &kept, 0.0, &mut c, &options)))
}

fn scaled_gemm<'a, C: Value>(own: &EngineVariant<'a>, gemm: &Gemm, set: usize) -> Result<Call<'a>> {
    let (engine, options, types) = (own.engine, own.options(gemm, set)?, gemm.math().types);
    let (a, b, mut c) = (own.operand::<i8>(0, set)?, own.operand::<i8>(1, set)?, own.output::<C>(set)?);
    Ok(Box::new(move || engine.multiply_bytes([types.a, types.b], a.as_input(), b.as_input(), &mut c, &options)))
}

fn convolution<'a, T: Element>(own: &EngineVariant<'a>, conv: &Conv, set: usize) -> Result<Call<'a>> {
    let (engine, geometry) = (own.engine, *conv.geometry());
    let (winograd, precision) = (conv.permits_winograd(), Some(own.layout.op.precision()));
    let mut settings = ConvSettings { winograd, precision, ..ConvSettings::new(geometry) };
    let (([bias, residual], y), y_shape) = (conv.epilogue().positions(), geometry.y_shape());
    let operand = |index: usize, shape: &[usize]| own.operand::<T>(index, set)?.reshape(shape);
    for (role, index, shape) in [(Role::Bias, bias, &[geometry.filters][..]), (Role::Residual, residual, &y_shape)] {
        if let Some(index) = index {
            settings.epilogue.set(role, operand(index, shape)?);
        }
    }
    settings.epilogue.expression.clone_from(&conv.epilogue().expression);
    let (x, w) = (operand(0, &geometry.x_shape())?, operand(1, &geometry.w_shape())?);
    let w: Box<dyn Tensor<T>> = match conv.keeps_filters() {
        true => Box::new(engine.keep_filters(&w, &ConvOptions(settings.clone()))?),
        false => Box::new(w),
    };
    let mut y = operand(y + usize::from(conv.keeps_filters()), &y_shape)?;
    Ok(Box::new(move || engine.convolve_into(&x, &w, y.as_target(), &settings)))
}

impl Variant for EngineVariant<'_> {
    /// The old buffer is freed first, so that the new one can take its place.
    fn load(&mut self, operand: usize, bytes: &[u8]) -> Result<()> {
        fn upload<T: Plain>(engine: &OptimizedKernelEngine, bytes: &[u8]) -> Result<Box<dyn Any>> {
            Ok(Box::new(engine.upload(&aview1(bytemuck::cast_slice::<u8, T>(bytes)).insert_axis(Axis(0)))?))
        }
        self.calls.clear();
        self.buffers[operand] = Box::new(());
        let dtype = Some(self.layout.operands[operand].dtype).filter(|dtype| dtype.size() > 1).unwrap_or(Dtype::I8);
        self.buffers[operand] = for_plain!(dtype, upload(self.engine, bytes))?;
        Ok(())
    }

    fn call(&mut self, set: usize) -> Result<()> {
        if self.calls.is_empty() {
            self.calls = (0..self.layout.sets).map(|set| prepare(self, set)).collect::<Result<_>>()?;
        }
        self.calls[set]()
    }

    fn wait(&mut self) -> Result<()> {
        self.engine.finish()
    }

    fn read(&mut self, c: &mut [u8]) -> Result<()> {
        fn read<T: Plain>(own: &EngineVariant, c: &mut [u8]) -> Result<()> {
            let len = c.len() / size_of::<T>();
            let start = own.output::<T>(0)?.strided(0, (1, len), (len as isize, 1)).to_array()?;
            c.copy_from_slice(bytemuck::cast_slice(start.as_slice().unwrap_or_default()));
            Ok(())
        }
        for_plain!(self.layout.op.dtypes()[1], read(self, c))
    }
}
