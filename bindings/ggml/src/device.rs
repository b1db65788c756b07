//! The devices that ggml is shown.

use std::ffi::{CStr, CString};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use gemm_tune::bindings::graph::{ALIGNMENT, DeviceFacts, Graph, Runner};
use gemm_tune::bindings::{Buffer, named_device};
use gemm_tune::{DeviceKind, OptimizedKernelEngine};
use lru::LruCache;
use parking_lot::Mutex;

use crate::Result;
use crate::description::{Facts, Kind, Node, Operation};
use crate::graphs::{Graphs, assemble, steps};
use crate::translate::translate;

/// The answers of `supports` that are kept. ggml asks several times for each node, whenever it builds a graph.
const MAX_VERDICTS: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

pub struct Device {
    device: &'static gemm_tune::Device,
    facts: DeviceFacts,
    /// Its name in ggml, its description, and its PCI address.
    texts: [Option<CString>; 3],
    /// Started by the first call that needs it, so that an unused device costs nothing.
    runner: OnceLock<Result<Runner>>,
    verdicts: Mutex<LruCache<Operation, bool>>,
    graphs: Mutex<Graphs>,
}

/// The device that `GEMM_TUNE_DEVICE` names, or else every GPU.
pub fn all() -> Result<&'static [Device]> {
    static ALL: OnceLock<Result<Vec<Device>>> = OnceLock::new();
    ALL.get_or_init(find).as_deref().map_err(Clone::clone)
}

fn find() -> Result<Vec<Device>> {
    let (named, found) = (named_device()?, gemm_tune::devices()?);
    let is_shown =
        |device: &&gemm_tune::Device| named.map_or(device.kind() == DeviceKind::Gpu, |index| device.index() == index);
    let shown = Vec::from_iter(found.iter().filter(is_shown).enumerate().map(Device::new));
    let advice = "`gemm-tune devices` lists the devices, and GEMM_TUNE_DEVICE names the one to use";
    match named {
        _ if !shown.is_empty() => Ok(shown),
        Some(index) => Err(format!("there is no device {index}. {advice}").into()),
        None => Err(format!("OpenCL has no GPU here. {advice}").into()),
    }
}

impl Device {
    fn new((number, device): (usize, &'static gemm_tune::Device)) -> Self {
        let facts = DeviceFacts::of(device);
        let texts = [Some(format!("GemmTune{number}")), Some(device.name().to_owned()), facts.pci_address.clone()];
        Self {
            device,
            facts,
            texts: texts.map(|text| CString::new(text?).ok()),
            runner: OnceLock::new(),
            verdicts: Mutex::new(LruCache::new(MAX_VERDICTS)),
            graphs: Mutex::new(Graphs::new()),
        }
    }

    /// A CPU that was named counts as a graphics card, so that llama.cpp gives it layers.
    pub fn facts(&self) -> Facts {
        let [name, description, pci_address] =
            self.texts.each_ref().map(|text| text.as_deref().map_or(std::ptr::null(), CStr::as_ptr));
        let DeviceFacts { memory, max_buffer, is_integrated, .. } = self.facts;
        let is_integrated = is_integrated && self.device.kind() == DeviceKind::Gpu;
        Facts { name, description, pci_address, memory, max_buffer, alignment: ALIGNMENT as u64, is_integrated }
    }

    pub fn free_memory(&self) -> u64 {
        let used = self.runner.get().and_then(|runner| runner.as_ref().ok()).map_or(0, Runner::used_memory);
        self.facts.allocatable.saturating_sub(used)
    }

    pub fn runner(&self) -> Result<&Runner> {
        let start = || Ok(Runner::new(OptimizedKernelEngine::builder().device(self.device.index()).build()?));
        self.runner.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    pub fn supports(&self, operation: &Operation) -> bool {
        let check = || {
            let mut layouts = operation.operands.iter().chain([&operation.result]);
            layouts.all(|layout| layout.stored_bytes() as u64 <= self.facts.max_buffer)
                && translate(operation, Default::default(), &mut Graph::default())
                    .is_ok_and(|node| Runner::check(self.device, &node).is_ok())
        };
        match operation.kind {
            Kind::Nothing | Kind::Unsupported => operation.kind == Kind::Nothing,
            _ => *self.verdicts.lock().get_or_insert_ref(operation, check),
        }
    }

    /// Returns whether a graph has this id.
    pub fn replay(&self, id: u64) -> Result<bool> {
        let Some(compiled) = self.graphs.lock().with_id(id) else { return Ok(false) };
        Ok(self.runner()?.run(&compiled).map(|()| true)?)
    }

    /// `buffer_at` gives the buffer with an address.
    pub fn compute(&self, id: u64, nodes: &[Node], buffer_at: impl Fn(usize) -> Arc<Buffer>) -> Result<()> {
        let (runner, steps) = (self.runner()?, steps(nodes));
        let known = self.graphs.lock().with_steps(&steps);
        let compiled = match known {
            Some(compiled) => compiled,
            None => Arc::new(runner.compile(assemble(&steps, buffer_at)?)?),
        };
        self.graphs.lock().keep(id, steps, &compiled);
        Ok(runner.run(&compiled)?)
    }

    /// Graphs keep their buffers alive, and know them by addresses that a new buffer could reuse.
    pub fn forget_graphs(&self) {
        *self.graphs.lock() = Graphs::new();
        self.runner().iter().for_each(|runner| runner.shrink());
    }
}
