//! Fast matrix multiplication on any OpenCL device.
//!
//! The `gemm-tune sweep` command measures kernels on your device and stores the winners. [`OptimizedKernelEngine`] runs
//! them. With no sweep it uses shipped winners or good defaults, and its answers are just as right.
//!
//! ```
//! use gemm_tune::{OptimizedKernelEngine, ndarray::array};
//!
//! let engine = OptimizedKernelEngine::new()?;
//! let a = array![[1.0_f32, 2.0], [3.0, 4.0]];
//! assert_eq!(engine.gemm(&a, &a.t())?, array![[5.0, 11.0], [11.0, 25.0]]);
//! println!("{}", engine.explain(&a, &a.t())?);
//!
//! // On the device, calls chain with no copies.
//! let resident = engine.upload(&a)?;
//! let square = engine.gemm_resident(&resident, &resident)?;
//! assert_eq!(engine.gemm(&square, &resident)?, a.dot(&a).dot(&a));
//! # Ok::<(), gemm_tune::Error>(())
//! ```

// The command is the only user of some of the inner layers' methods.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod engine;
mod error;
#[cfg(feature = "export")]
pub mod export;
#[cfg(feature = "onnx")]
pub mod onnx;
mod ops;
mod os;
mod runtime;
mod store;
mod tune;
mod types;

pub use crate::store::select::Origin;
pub use crate::types::DeviceKind;
pub use crate::types::Expr;
pub use crate::types::Value;
pub use crate::types::fp8::{e4m3, e5m2};
pub use crate::types::{Element, Precision, ProductOf};
#[cfg(feature = "bindings")]
#[doc(hidden)]
pub use engine::interop as bindings;
pub use engine::{
    Axes, Backend, Choice, ConvBackward, ConvOptions, DeviceTensor, EngineBuilder, GemmBackward, GemmOptions,
    KeptFilters, KeptSplit, Matrix, MatrixMut, Named, OptimizedKernelEngine, OutputType, QuantizedTensor, Rank,
    RopePairs, Tensor, TensorMut,
};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use ndarray;
pub use num_complex::{Complex32, Complex64};
pub use opencl3;
pub use ops::reduce::Reduction;
pub use runtime::{Device, Statistics, devices};

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/guides/rust.md")]
#[doc = include_str!("../docs/guides/quantized.md")]
#[doc = include_str!("../docs/reference/library.md")]
#[doc = include_str!("../docs/reference/operations.md")]
#[doc = include_str!("../docs/reference/precision.md")]
#[doc = include_str!("../docs/reference/rows.md")]
struct Manual;

/// The inner layers, for this crate's own tests and benchmarks. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::cli::bench::{BufferLayout, CuBlas, CuBlasEmulated, Peer, Variant};
    pub use crate::cli::cuda::{Buffer as CudaBuffer, Cuda, Kernel as CudaKernel};
    pub use crate::cli::inspect::Clang;
    pub use crate::cli::workload::onnx::model::{Graph, Model, Node, ValueInfo};
    pub use crate::onnx::stored::Stored;
    pub use crate::ops::conv::Layer;
    pub use crate::ops::{Data, Op, Probe, Unit};
    pub use crate::runtime::ptx::retarget;
    pub use crate::runtime::verify::{TestOperands, load};
    pub use crate::runtime::{Binding, Call, Context, Queue, Scalar};
    pub use crate::store::db::{Failure, Fault, LibraryTimes, Measurement, Run, Stage, Trial};
    pub use crate::tune::{
        Bench, DeviceLock, Effort, Options, Search, Strategy, Sweep, Workers, serve, time_burst, time_interleaved,
    };
    pub use crate::types::Description;
    pub use crate::types::Layout;
    pub use crate::types::config::Knob;
    pub use crate::types::device::samples;
    pub use crate::types::stats::{median, median_interval};
    pub use crate::types::{Arg, Plan, Resources, Source};
    pub use crate::types::{BlockFormat, Config, Family};

    pub mod workload {
        pub use crate::cli::workload::{Item, Options, read};
    }

    pub fn describe(device: &crate::Device) -> &Description {
        device.description()
    }

    /// The device that `--arch` plans for.
    pub fn typical_device(architecture: &str) -> crate::Result<Description> {
        crate::export::Target::OpenCl.device(Some(architecture), None)
    }

    /// The same device under another description.
    pub fn pretend(device: &crate::Device, description: Description) -> &'static crate::Device {
        Box::leak(Box::new(device.described_as(description)))
    }

    pub fn engine_on(
        device: &'static crate::Device,
        builder: crate::EngineBuilder,
    ) -> crate::Result<crate::OptimizedKernelEngine> {
        builder.build_with(|_| Ok(device))
    }

    pub fn device_id(device: &crate::Device) -> *mut std::ffi::c_void {
        device.raw()
    }
}
