//! Runs the layer that `build.rs` exported, from its source and its manifest alone.

use std::collections::HashMap;
use std::error::Error;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use opencl3::program::Program;
use serde_json::Value;

const MANIFEST: &str = include_str!(env!("MANIFEST"));
const KERNEL: &str = include_str!(env!("KERNEL"));

/// `relu(x · weightsᵀ + bias)`, on the first OpenCL device.
pub fn layer(x: &[[f32; 64]; 8], weights: &[[f32; 64]; 96], bias: &[f32; 96]) -> Result<Vec<f32>, Box<dyn Error>> {
    let manifest: Value = serde_json::from_str(MANIFEST)?;
    let (routine, text) = (&manifest["routines"][0], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let number = |value: &Value| value.as_i64().unwrap_or_default();

    let device = *get_all_devices(CL_DEVICE_TYPE_ALL)?.first().ok_or("there is no OpenCL device")?;
    let context = Context::from_device(&Device::new(device))?;
    let program = Program::create_and_build_from_source(&context, KERNEL, &text(&manifest["sources"][0]["options"]))?;
    let inputs = HashMap::from([("a", x.as_flattened()), ("b", weights.as_flattened()), ("bias", &bias[..])]);
    let (mut buffers, mut output) = (HashMap::new(), vec![0.0; 8 * 96]);

    // SAFETY: each buffer has the manifest's size, each kernel gets the manifest's arguments, and the read blocks.
    unsafe {
        let queue = CommandQueue::create(&context, device, 0)?;
        // Buffers other than the inputs start as zeros, as counters must.
        for buffer in list(&routine["buffers"]) {
            let name = text(&buffer["name"]);
            let mut data = inputs.get(&*name).map_or(Vec::new(), |input| input.to_vec());
            data.resize(number(&buffer["bytes"]) as usize / 4, 0.0);
            let made = Buffer::<f32>::create(&context, CL_MEM_COPY_HOST_PTR, data.len(), data.as_mut_ptr().cast())?;
            buffers.insert(name, made);
        }
        for launch in list(&routine["launches"]) {
            let kernel = Kernel::create(&program, &text(&launch["entry"]))?;
            let (mut call, size) = (ExecuteKernel::new(&kernel), number(&launch["group_size"][0]) as usize);
            for (kind, value) in list(&launch["args"]).iter().filter_map(Value::as_object).flatten() {
                match kind.as_str() {
                    "buffer" => call.set_arg(&buffers[&text(value)]),
                    "scalar" => call.set_arg(&if value == "alpha" { 1.0_f32 } else { 0.0 }),
                    "f32" => call.set_arg(&(value.as_f64().unwrap_or_default() as f32)),
                    "i32" => call.set_arg(&(number(value) as i32)),
                    "i64" => call.set_arg(&number(value)),
                    other => return Err(format!("a layer in f32 has no argument of the kind {other}").into()),
                };
            }
            let global_size = number(&launch["groups"][0]) as usize * size;
            call.set_global_work_size(global_size).set_local_work_size(size).enqueue_nd_range(&queue)?;
        }
        queue.enqueue_read_buffer(&buffers["c"], 1, 0, &mut output, &[])?;
    }
    Ok(output)
}

#[test]
fn the_layer_is_right() {
    use std::array::from_fn;
    let x: [[f32; 64]; 8] = from_fn(|row| from_fn(|at| ((row + 3 * at) % 7) as f32 - 3.0));
    let weights: [[f32; 64]; 96] = from_fn(|row| from_fn(|at| ((row * at) % 5) as f32 - 2.0));
    let bias: [f32; 96] = from_fn(|at| at as f32 - 40.0);
    let unit = |at: usize| (0..64).map(|k| x[at / 96][k] * weights[at % 96][k]).sum::<f32>() + bias[at % 96];
    assert_eq!(layer(&x, &weights, &bias).unwrap(), Vec::from_iter((0..8 * 96).map(|at| unit(at).max(0.0))));
}
