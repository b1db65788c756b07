//! Tensors in ONNX's format, `TensorProto`, which is what the `.pb` files of its test data hold.
//!
//! ```
//! use gemm_tune::ndarray::{ArrayD, array};
//! use gemm_tune::onnx::{Form, Tensor};
//!
//! let bytes = Tensor::new("weights", array![[1.0_f32, 2.0], [3.0, 4.0]]).to_bytes(Form::Raw);
//! let tensor = Tensor::from_bytes(&bytes)?;
//! assert_eq!((tensor.name.as_str(), tensor.values.shape()), ("weights", &[2, 2][..]));
//! let weights: ArrayD<f32> = tensor.values.try_into()?;
//! assert_eq!(weights[[1, 0]], 3.0);
//! # Ok::<(), gemm_tune::Error>(())
//! ```

pub(crate) mod element;
pub(crate) mod schema;
pub(crate) mod stored;
mod tensor;
#[cfg(test)]
mod tests;
mod values;
pub(crate) mod wire;

pub use tensor::{Form, Tensor};
pub use values::Values;
