//! cuDNN's convolution, with the engines that PyTorch tries under `cudnn.benchmark`. It is like for like: the 16-bit
//! types accumulate in `f32` throughout, and tf32 is used only for a problem that permits it.

mod backend;
mod constants;
mod convolution;

use std::rc::Rc;

use backend::{Backend, Descriptor, Value};
use constants::*;

use super::{Call, Gpu, Operands};
use crate::cli::bench::{BufferLayout, Peer, Variant};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::runtime::Device;
use crate::types::{Dtype, Precision};

/// The most bytes of alignment that PyTorch declares.
const MAX_ALIGNMENT: u64 = 32;

/// cuDNN, on one GPU.
pub struct CuDnn {
    backend: Backend,
    gpu: Gpu,
}

impl CuDnn {
    /// Loads cuDNN on the GPU that `device` names.
    pub fn load(device: &Device) -> Result<Self> {
        let gpu = Gpu::open(device, "cuDNN")?;
        // SAFETY: the backend is dropped before the stream.
        Ok(Self { backend: unsafe { Backend::load(&gpu.stream)? }, gpu })
    }

    /// The engine configs that are precise enough for a problem: the heuristics' best guess first, and the fallback
    /// list last. It is an error if there are none.
    fn engine_configs(&self, op: &Op, alignments: [u64; 3]) -> Result<Vec<Result<Descriptor<'_>>>> {
        let graph = convolution::operation_graph(&self.backend, op, alignments)?;
        let propose = |mode| {
            let attributes = [
                (ENGINEHEUR_OPERATION_GRAPH, Value::Descriptor(&graph)),
                (ENGINEHEUR_MODE, Value::HeuristicMode(mode)),
            ];
            self.backend.build(ENGINEHEUR, &attributes)?.engine_configs()
        };
        let proposed = match [HEUR_MODE_INSTANT, HEUR_MODE_FALLBACK].map(propose) {
            [Err(error), Err(_)] => return Err(error),
            lists => lists.into_iter().flatten().flatten(),
        };
        let configs: Vec<_> = proposed
            .map(|config| Ok(is_precise_enough(op, &config.numerical_notes()?).then_some(config)))
            .filter_map(Result::transpose)
            .collect();
        if configs.is_empty() {
            return Err(Error::Environment("its heuristics propose no engine of this precision".to_owned()));
        }
        Ok(configs)
    }

    /// Builds a config's execution plan, with a workspace and a variant pack for each set of operands.
    fn call<'a>(&'a self, config: &Descriptor<'a>, operands: Rc<Operands>) -> Result<Call<'a>> {
        let attributes =
            [(EXECUTION_PLAN_HANDLE, Value::Handle), (EXECUTION_PLAN_ENGINE_CONFIG, Value::Descriptor(config))];
        let plan = self.backend.build(EXECUTION_PLAN, &attributes)?;
        let workspace = self.gpu.cuda.allocate(plan.workspace_bytes()?)?;
        let pack = |set| {
            let attributes = [
                (VARIANT_PACK_DATA_POINTERS, Value::Addresses(&operands.addresses(set))),
                (VARIANT_PACK_UNIQUE_IDS, Value::Integers(&convolution::TENSOR_IDS)),
                (VARIANT_PACK_WORKSPACE, Value::Addresses(&[workspace.at(0)])),
            ];
            self.backend.build(VARIANT_PACK, &attributes)
        };
        let packs = (0..operands.layout.sets).map(pack).collect::<Result<Vec<_>>>()?;
        Ok(Rc::new(move |set| {
            let _owned = (&operands, &workspace);
            // SAFETY: the pack points to the operands of the plan's problem and to its workspace, which this call owns.
            unsafe { plan.execute(&packs[set]) }
        }))
    }
}

/// Whether an engine with these numerical notes keeps a problem's precision. Tensor cores round `f32` to tf32.
fn is_precise_enough(op: &Op, notes: &[i32]) -> bool {
    notes.iter().all(|&note| match note {
        NOTE_DOWN_CONVERT_INPUTS | NOTE_REDUCED_PRECISION_REDUCTION => false,
        NOTE_TENSOR_CORE => op.dtype() != Dtype::F32 || op.precision() == Precision::Tf32,
        _ => true,
    })
}

impl Peer for CuDnn {
    fn name(&self) -> &'static str {
        "cudnn"
    }

    fn check_supports(&self, op: &Op) -> Result<()> {
        self.engine_configs(op, [MAX_ALIGNMENT; 3]).map(drop)
    }

    fn variants(&self, layout: &BufferLayout) -> Result<Vec<Box<dyn Variant + '_>>> {
        let operands = self.gpu.allocate(layout)?;
        let configs = self.engine_configs(&layout.op, operands.alignments(MAX_ALIGNMENT))?;
        let calls = configs.into_iter().map(|config| self.call(&config?, operands.clone()));
        self.gpu.finalists("cudnn-graph", &operands, calls)
    }

    fn shares_buffers(&self) -> bool {
        true
    }

    /// cuDNN's Winograd and FFT algorithms spread errors over an image, and lose several digits with large filters.
    /// For small filters, the tolerance is still tight enough to detect tf32 in place of `f32`.
    fn extra_tolerance(&self, op: &Op) -> f64 {
        let roundoff = if op.precision() == Precision::Tf32 { Dtype::F16 } else { op.dtype() }.unit_roundoff();
        let is_small = matches!(op, Op::Conv(conv) if conv.geometry().areas()[0] <= 9);
        (64.0 * roundoff).max(if is_small { 1e-4 } else { 3e-2 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn engines_must_keep_the_problems_precision() {
        let accepts = |note: i32| {
            ["dtype=f32", "precision=split", "precision=tf32", "dtype=f16"]
                .map(|setting| is_precise_enough(&format!("conv2d 1x8x8x8:8x3x3 {setting}").parse().unwrap(), &[note]))
        };
        const NOTE_WINOGRAD: i32 = 5;
        assert_eq!(accepts(NOTE_WINOGRAD), [true; 4]);
        assert_eq!(accepts(NOTE_TENSOR_CORE), [false, false, true, true]);
        assert_eq!([NOTE_DOWN_CONVERT_INPUTS, NOTE_REDUCED_PRECISION_REDUCTION].map(accepts), [[false; 4]; 2]);
    }
}
