//! Launches problems on one queue, which is the engine's own or a caller's.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::recent::Recent;
use super::tensors::{CanonicalMap, MapCall};
use super::{Dispatcher, LoadedKernel};
use crate::engine::memory::{Memory, OwnedBinding, PartsOnDevice};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::ops::epilogue::Role;
use crate::ops::gemm::{Math, canonicalize, canonicalize_with_epilogue, grouped_problem};
use crate::runtime::{Binding, Call, EventOut, Scalar};
use crate::types::{Dtype, Expr, Layout, Plain};

#[derive(Debug)]
pub struct Executor {
    pub dispatcher: Arc<Dispatcher>,
    /// The last GEMM. Programs often repeat one, which then need not be canonicalized and looked up again.
    latest: Mutex<Option<Canonical>>,
    /// To canonicalize a map again would take as long as its launch.
    pub(super) maps: Recent<MapCall, CanonicalMap>,
    /// The launches of the level 3 routines that are not GEMMs, and have no config.
    #[cfg(feature = "bindings")]
    pub diagonal_kernels: Recent<(Dtype, crate::types::Launch), crate::runtime::Executable>,
    pub memory: Arc<Memory>,
}

/// All of a GEMM but its operands and its epilogue. `S` is the type of the accumulator.
#[derive(Clone, Copy)]
pub struct GemmParams<S> {
    /// alpha and beta.
    pub scalars: [S; 2],
    pub math: Math,
}

/// An epilogue whose inputs are on the device, and have been broadcast to the shape of C.
pub struct BoundEpilogue {
    pub inputs: Vec<(Role, Dtype, OwnedBinding)>,
    pub expression: Option<Expr>,
}

/// What [`canonicalize`] made of the `given` layouts of A, B and C.
#[derive(Debug)]
struct Canonical {
    given: [Layout; 3],
    math: Math,
    is_aligned: bool,
    layouts: [Layout; 3],
    swapped: bool,
    kernel: Arc<LoadedKernel>,
}

impl Executor {
    pub fn new(dispatcher: Arc<Dispatcher>, memory: Arc<Memory>) -> Self {
        Self {
            dispatcher,
            latest: Mutex::new(None),
            maps: Recent::default(),
            #[cfg(feature = "bindings")]
            diagonal_kernels: Recent::default(),
            memory,
        }
    }

    /// Enqueues any problem. Its operands must have been checked, and be in the order that `op` lists them.
    pub fn run(&self, op: &Op, operands: &[Binding<'_>], scalars: &[Scalar], end: EventOut<'_>) -> Result<()> {
        let kernel = self.dispatcher.kernel_for(&self.memory.context, op)?;
        kernel.launch(&self.memory, Call { operands, scalars }, end)
    }

    /// Enqueues a GEMM whose operands have been checked. Any that may share memory with C is copied first.
    ///
    /// With no `inputs`, A · B counts as 0 and is not read. The epilogue still runs, but if that would leave C as it
    /// is, nothing is enqueued.
    #[inline]
    pub fn gemm<S: Plain>(
        &self,
        mut params: GemmParams<S>,
        inputs: Option<[Binding<'_>; 2]>,
        epilogue: Option<&BoundEpilogue>,
        c: Binding<'_>,
        end: EventOut<'_>,
    ) -> Result<()> {
        let (types, mut copies) = (params.math.types, [None, None]);
        let [a_copy, b_copy] = &mut copies;
        let [a, b] = match inputs {
            Some([a, b]) => {
                [self.unaliased(c, ("A", types.a, a), a_copy)?, self.unaliased(c, ("B", types.b, b), b_copy)?]
            }
            None if epilogue.is_none() && (c.layout.is_empty() || params.scalars[1].to_exact() == 1.0.into()) => {
                return Ok(());
            }
            None => {
                // It becomes a GEMM whose k is 0. An infinite alpha would turn that 0 into NaN, and no
                // quantized row is empty.
                let [m, n] = c.layout.shape;
                params.scalars[0] = S::ZERO;
                match (types.a, types.b) {
                    (Dtype::Quantized(_), dense) | (dense, Dtype::Quantized(_)) => {
                        (params.math.types.a, params.math.types.b) = (dense, dense);
                    }
                    _ => {}
                }
                [Layout::matrix(0, [m, 0], [0, 1]), Layout::matrix(0, [0, n], [1, 0])]
                    .map(|layout| Binding { layout, ..c })
            }
        };
        match epilogue {
            Some(epilogue) => self.launch_with(params, [a, b, c], epilogue, None, end),
            None => self.launch(params, [a, b, c], end),
        }
    }

    /// Like [`gemm`](Self::gemm), for a B that is kept split, and so shares no memory with C.
    pub fn gemm_with_parts<S: Plain>(
        &self,
        params: GemmParams<S>,
        [a, b]: [Binding<'_>; 2],
        kept: &PartsOnDevice,
        epilogue: Option<&BoundEpilogue>,
        c: Binding<'_>,
    ) -> Result<()> {
        let (mut copy, none) = (None, BoundEpilogue { inputs: Vec::new(), expression: None });
        let a = self.unaliased(c, ("A", params.math.types.a, a), &mut copy)?;
        self.launch_with(params, [a, b, c], epilogue.unwrap_or(&none), Some(kept), None)
    }

    /// Enqueues a grouped GEMM whose operands have been checked. Any that may share memory with C is copied first.
    pub fn gemm_grouped<S: Plain>(
        &self,
        GemmParams { scalars, math }: GemmParams<S>,
        [a, b, sizes, c]: [Binding<'_>; 4],
        BoundEpilogue { inputs, expression }: &BoundEpilogue,
    ) -> Result<()> {
        let of_epilogue = inputs.iter().map(|(role, dtype, input)| (role.name(), *dtype, input.binding()));
        let given = [("A", math.types.a, a), ("B", math.types.b, b)].into_iter().chain(of_epilogue);
        let mut copies = Vec::from_iter(std::iter::repeat_with(|| None).take(inputs.len() + 3));
        let operands = given.chain([("the sizes", Dtype::I32, sizes)]).zip(&mut copies);
        let operands = operands.map(|(input, copy)| self.unaliased(c, input, copy)).chain([Ok(c)]);
        let operands = operands.collect::<Result<Vec<_>>>()?;

        let layouts = Vec::from_iter(operands.iter().map(|operand| operand.layout));
        let inputs = inputs.iter().map(|&(role, dtype, _)| (role, dtype));
        let op = Op::Gemm(grouped_problem(&layouts, math, inputs, expression.clone()).map_err(Error::Shape)?);
        if c.layout.is_empty() { Ok(()) } else { self.run(&op, &operands, &scalars.map(Scalar::plain), None) }
    }

    /// Returns `input`, unless it may overlap `output`. It is then copied, and `copy` keeps the copy alive.
    #[inline]
    pub fn unaliased<'a>(
        &self,
        output: Binding<'_>,
        (name, dtype, input): (&'static str, Dtype, Binding<'a>),
        copy: &'a mut Option<OwnedBinding>,
    ) -> Result<Binding<'a>> {
        if !input.may_overlap(&output, dtype.size()) {
            return Ok(input);
        }
        Ok(copy.insert(OwnedBinding::copy_of(&self.memory, name, input, dtype.size())?).binding())
    }

    /// Enqueues a GEMM with no epilogue, whose inputs are known not to overlap C.
    #[inline]
    pub fn launch<S: Plain>(
        &self,
        params: GemmParams<S>,
        [a, b, c]: [Binding<'_>; 3],
        end: EventOut<'_>,
    ) -> Result<()> {
        let (given, math) = (|| [a.layout, b.layout, c.layout], params.math);
        let is_aligned = a.buffer.is_aligned() && b.buffer.is_aligned() && c.buffer.is_aligned();
        let mut latest = self.latest.lock();
        let Canonical { layouts, swapped, kernel, .. } = match &*latest {
            Some(known) if known.given == given() && known.math == math && known.is_aligned == is_aligned => known,
            // A build must not hold up other threads' calls.
            _ => MutexGuard::unlocked(&mut latest, || self.look_up(given(), math, is_aligned))
                .map(|new| latest.insert(new))?,
        };
        let buffers = if *swapped { [b.buffer, a.buffer, c.buffer] } else { [a.buffer, b.buffer, c.buffer] };
        let operands = [0, 1, 2].map(|operand| Binding { buffer: buffers[operand], layout: layouts[operand] });
        kernel.launch(&self.memory, Call { operands: &operands, scalars: &params.scalars.map(Scalar::plain) }, end)
    }

    fn look_up(&self, given: [Layout; 3], math: Math, is_aligned: bool) -> Result<Canonical> {
        let mut layouts = given;
        let (gemm, swapped) = canonicalize(&mut layouts, math);
        let op = Op::Gemm(if is_aligned { gemm } else { gemm.unaligned() }.checked().map_err(Error::Shape)?);
        let kernel = self.dispatcher.kernel_for(&self.memory.context, &op)?;
        Ok(Canonical { given, math, is_aligned, layouts, swapped, kernel })
    }

    /// The kept parts of B go unused if it changes places with A, or if a batch cannot be folded into m.
    fn launch_with<S: Plain>(
        &self,
        params: GemmParams<S>,
        [a, b, c]: [Binding<'_>; 3],
        BoundEpilogue { inputs, expression }: &BoundEpilogue,
        kept: Option<&PartsOnDevice>,
        end: EventOut<'_>,
    ) -> Result<()> {
        let (mut copies, mut operands) = (Role::ALL.map(|_| None), vec![a, b, c]);
        for ((role, dtype, input), copy) in inputs.iter().zip(&mut copies) {
            operands.push(self.unaliased(c, (role.name(), *dtype, input.binding()), copy)?);
        }
        let layouts = operands.iter().map(|operand| operand.layout).collect();
        let inputs = inputs.iter().map(|&(role, dtype, _)| (role, dtype));
        let (mut gemm, placed) =
            canonicalize_with_epilogue(layouts, params.math, inputs, expression.clone()).map_err(Error::Shape)?;
        let kept =
            kept.filter(|_| placed[1].0 == 1).and_then(|kept| Some((kept, gemm.clone().with_kept_parts().ok()?)));
        let mut operands =
            Vec::from_iter(placed.into_iter().map(|(place, layout)| Binding { layout, ..operands[place] }));
        if let Some((PartsOnDevice { parts, lines }, with_parts)) = kept {
            let c = operands.len() - 1;
            operands.splice(c..c, [parts.binding(), lines.binding()]);
            gemm = with_parts;
        }
        let op = Op::Gemm(gemm);
        if c.layout.is_empty() { Ok(()) } else { self.run(&op, &operands, &params.scalars.map(Scalar::plain), end) }
    }
}
