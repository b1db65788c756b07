//! All that a device must get right, in every family that it has. They run on PoCL, or on the device that
//! `GEMM_TUNE_DEVICE` names, and need no other.

mod batches;
pub mod bytes;
pub mod convolution;
pub mod convolution_forms;
mod engine;
pub mod epilogue;
mod gradients;
mod graphs;
pub mod groups;
pub mod maps;
mod onnx;
mod ozaki;
mod precision;
pub mod quantized;
mod queues;
pub mod random;
pub mod random_streams;
pub mod reductions;
pub mod rows;
mod tensors;
mod transfers;
pub mod types;
mod views;
