//! Builds an export with nvcc, and runs it through NVIDIA's driver.

use std::collections::HashMap;
use std::process::Command;

use gemm_tune::internals::{Cuda, CudaBuffer, CudaKernel};

use super::manifest::{Export, Memory, Routine, Runtime, Source};

pub struct Nvcc<'a> {
    cuda: &'a Cuda,
    cubins: HashMap<String, Vec<u8>>,
}

/// A routine with its buffers filled, which can be started many times.
pub struct Loaded<'a> {
    buffers: HashMap<String, CudaBuffer<'a>>,
    /// With the number of groups, their size, and the arguments.
    launches: Vec<(CudaKernel<'a>, [u32; 2], Vec<Vec<u8>>)>,
}

impl<'a> Nvcc<'a> {
    pub fn build(cuda: &'a Cuda, export: &Export) -> Self {
        let build = |Source { file, options, .. }: &Source| {
            let (cubin, mut nvcc) = (export.path(file).with_extension("cubin"), Command::new("nvcc"));
            nvcc.args(["-cubin", options, "-Werror", "all-warnings", "-o"]).args([&cubin, &export.path(file)]);
            assert!(nvcc.status().expect("nvcc is missing").success(), "{file}");
            (file.clone(), std::fs::read(cubin).unwrap())
        };
        Self { cuda, cubins: export.manifest.sources.iter().map(build).collect() }
    }

    pub fn load(&self, routine: &Routine, memory: &Memory) -> Loaded<'a> {
        let mut buffers = HashMap::new();
        for buffer in &routine.buffers {
            let made = self.cuda.allocate(buffer.bytes).unwrap();
            made.write(&buffer.contents(memory)).unwrap();
            buffers.insert(buffer.name.clone(), made);
        }
        let launches = routine.launches.iter().map(|launch| {
            // SAFETY: it is nvcc's whole output.
            let kernel =
                unsafe { self.cuda.load(&self.cubins[&launch.file], &launch.entry, launch.dynamic_local_bytes) };
            let args = launch.arg_bytes(memory, |name| buffers[name].at(0));
            (kernel.unwrap(), [launch.groups[0], launch.group_size[0]], args)
        });
        Loaded { launches: launches.collect(), buffers }
    }
}

impl Loaded<'_> {
    pub fn start(&self) -> gemm_tune::Result<()> {
        // SAFETY: the arguments are the manifest's.
        self.launches
            .iter()
            .try_for_each(|(kernel, [groups, size], args)| unsafe { kernel.launch(*groups, *size, args) })
    }
}

impl Runtime for Nvcc<'_> {
    fn run(&self, routine: &Routine, memory: &mut Memory) {
        let loaded = self.load(routine, memory);
        loaded.start().and_then(|()| self.cuda.wait()).unwrap();
        for buffer in &routine.buffers {
            let mut bytes = vec![0; buffer.bytes];
            loaded.buffers[&buffer.name].read(&mut bytes).unwrap();
            memory.insert(buffer.name.clone(), bytes);
        }
    }
}
