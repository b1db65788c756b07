//! Runs an export through wgpu on lavapipe, within WebGPU's default limits.

use std::collections::HashMap;
use std::sync::LazyLock;

use pollster::block_on;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{BufferUsages, Device, Queue, ShaderModule};

use super::manifest::{Arg, Export, Launch, Memory, Routine, Runtime};

static LAVAPIPE: LazyLock<(Device, Queue)> = LazyLock::new(|| {
    let adapters = block_on(wgpu::Instance::default().enumerate_adapters(wgpu::Backends::VULKAN));
    let adapter = adapters.iter().find(|adapter| adapter.get_info().name.starts_with("llvmpipe"));
    let descriptor = wgpu::DeviceDescriptor { required_features: wgpu::Features::SHADER_F16, ..Default::default() };
    block_on(adapter.expect("lavapipe is missing; run scripts/test").request_device(&descriptor)).unwrap()
});

pub struct WebGpu(HashMap<String, ShaderModule>);

impl WebGpu {
    pub fn build(export: &Export) -> Self {
        let build = |file: &String| {
            let source = wgpu::ShaderSource::Wgsl(export.text(file).into());
            (file.clone(), LAVAPIPE.0.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(file), source }))
        };
        Self(export.manifest.sources.iter().map(|source| build(&source.file)).collect())
    }

    fn dispatch(
        &self,
        pass: &mut wgpu::ComputePass,
        launch: &Launch,
        buffers: &HashMap<&str, wgpu::Buffer>,
        memory: &Memory,
    ) {
        let (mut entries, mut constants) = (Vec::new(), Vec::new());
        for (binding, arg) in (0..).zip(&launch.args) {
            match arg {
                Arg::Buffer(name) => {
                    entries
                        .push(wgpu::BindGroupEntry { binding, resource: buffers[name.as_str()].as_entire_binding() });
                }
                Arg::Scalar(name) => {
                    constants.push((name.as_str(), bytemuck::pod_read_unaligned::<f32>(&memory[name]).into()))
                }
                _ => panic!("a shader has its numbers built in"),
            }
        }
        let pipeline = LAVAPIPE.0.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.0[&launch.file],
            entry_point: Some(&launch.entry),
            compilation_options: wgpu::PipelineCompilationOptions { constants: &constants, ..Default::default() },
            cache: None,
        });
        let layout = &pipeline.get_bind_group_layout(0);
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(
            0,
            &LAVAPIPE.0.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries }),
            &[],
        );
        pass.dispatch_workgroups(launch.groups[0], launch.groups[1], launch.groups[2]);
    }
}

impl Runtime for WebGpu {
    fn run(&self, routine: &Routine, memory: &mut Memory) {
        let (device, queue) = &*LAVAPIPE;
        let make = |usage: BufferUsages| -> HashMap<&str, wgpu::Buffer> {
            let create =
                |contents: &[u8]| device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
            routine.buffers.iter().map(|buffer| (buffer.name.as_str(), create(&buffer.contents(memory)))).collect()
        };
        let [buffers, copies] =
            [BufferUsages::STORAGE | BufferUsages::COPY_SRC, BufferUsages::MAP_READ | BufferUsages::COPY_DST].map(make);
        let mut encoder = device.create_command_encoder(&Default::default());
        for launch in &routine.launches {
            self.dispatch(&mut encoder.begin_compute_pass(&Default::default()), launch, &buffers, memory);
        }
        buffers.iter().for_each(|(name, buffer)| encoder.copy_buffer_to_buffer(buffer, 0, &copies[name], 0, None));
        queue.submit([encoder.finish()]);
        for (name, copy) in copies {
            let (sender, mapped) = std::sync::mpsc::channel();
            copy.map_async(wgpu::MapMode::Read, .., move |result| sender.send(result).unwrap());
            device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
            mapped.recv().unwrap().unwrap();
            memory.insert(name.to_owned(), copy.get_mapped_range(..).unwrap().to_vec());
        }
    }
}
