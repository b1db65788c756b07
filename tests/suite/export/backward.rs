//! Checks a backward routine against differences of the forward one.

use std::collections::BTreeMap;

use gemm_tune::f16;
use gemm_tune::ndarray::{ArrayD, Dimension, IxDyn};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::manifest::{Buffer, Export, Memory, Routine, Runtime, Tensor};

type Arrays = BTreeMap<String, ArrayD<f64>>;

/// The export must be of `f64`. Each gradient must predict how the loss changes along a random direction.
pub fn check(runtime: &impl Runtime, export: &Export, problem: &str) {
    const STEP: f64 = 1e-6;
    let [forward, backward] = &export.manifest.routines[..] else { panic!("{problem} has not two routines") };
    let (inputs, directions) = (random_inputs(backward, 1), random_inputs(forward, 2));
    let gradients = run(runtime, backward, &inputs);
    assert_eq!(gradients.len(), directions.len(), "{problem}");
    for (name, direction) in &directions {
        let moved = |step: f64| {
            let mut moved = inputs.clone();
            moved.insert(name.clone(), &inputs[name] + direction * step);
            run(runtime, forward, &moved).pop_first().unwrap()
        };
        let ((output, above), (_, below)) = (moved(STEP), moved(-STEP));
        let measured = ((above - below) * &inputs[&format!("d{output}")]).sum() / (2.0 * STEP);
        let terms = &gradients[&format!("d{name}")] * direction;
        let (predicted, scale) = (terms.sum(), terms.abs().sum());
        assert!(
            scale > 0.0 && (predicted - measured).abs() < 1e-6 * scale,
            "{problem}, d{name}: {predicted}, {measured}"
        );
    }
}

/// The gradients of numbers that every type holds.
pub fn gradients(runtime: &impl Runtime, export: &Export) -> Arrays {
    let backward = &export.manifest.routines[1];
    let coarse = |(name, array): (String, ArrayD<f64>)| (name, (array * 64.0).round() / 64.0);
    run(runtime, backward, &random_inputs(backward, 1).into_iter().map(coarse).collect())
}

fn tensors<'a>(routine: &'a Routine, role: &'a str) -> impl Iterator<Item = (&'a Buffer, &'a Tensor)> {
    routine
        .buffers
        .iter()
        .filter(move |buffer| buffer.role == role)
        .map(|buffer| (buffer, buffer.tensor.as_ref().unwrap()))
}

fn random_inputs(routine: &Routine, seed: u64) -> Arrays {
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut random = |tensor: &Tensor| ArrayD::from_shape_simple_fn(&tensor.shape[..], || rng.random_range(-1.0..1.0));
    tensors(routine, "input").map(|(buffer, tensor)| (buffer.name.clone(), random(tensor))).collect()
}

fn run(runtime: &impl Runtime, routine: &Routine, inputs: &Arrays) -> Arrays {
    let mut memory = Memory::new();
    for (buffer, tensor) in tensors(routine, "input") {
        let mut bytes = buffer.contents(&memory);
        for (index, value) in inputs[&buffer.name].indexed_iter() {
            bytes[place(tensor, &index)].copy_from_slice(&encode(&tensor.dtype, *value));
        }
        let sum = if tensor.dtype == "f64" { "f64" } else { "f32" };
        memory.extend([("alpha".to_owned(), encode(sum, 0.75)), ("beta".to_owned(), encode(sum, 0.0))]);
        memory.insert(buffer.name.clone(), bytes);
    }
    runtime.run(routine, &mut memory);
    let read = |(buffer, tensor): (&Buffer, &Tensor)| {
        let element = |index: IxDyn| decode(&memory[&buffer.name][place(tensor, &index)]);
        (buffer.name.clone(), ArrayD::from_shape_fn(&tensor.shape[..], element))
    };
    tensors(routine, "output").map(read).collect()
}

/// An element's bytes.
fn place(tensor: &Tensor, index: &IxDyn) -> std::ops::Range<usize> {
    let at = tensor.offset + index.slice().iter().zip(&tensor.strides).map(|(at, stride)| at * stride).sum::<usize>();
    let size = encode(&tensor.dtype, 0.0).len();
    at * size..(at + 1) * size
}

fn encode(dtype: &str, value: f64) -> Vec<u8> {
    match dtype {
        "f16" => f16::from_f64(value).to_ne_bytes().into(),
        "f32" => (value as f32).to_ne_bytes().into(),
        _ => value.to_ne_bytes().into(),
    }
}

fn decode(bytes: &[u8]) -> f64 {
    match bytes.len() {
        2 => bytemuck::pod_read_unaligned::<f16>(bytes).into(),
        4 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}
