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
#[cfg(test)]
mod tests;
mod values;
pub(crate) mod wire;

use schema::tensor::{DATA_TYPE, DIMS, NAME, SCHEMA};
use stored::Stored;
pub use values::Values;
use wire::Message;

use crate::error::{Error, Result};

/// A named array.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tensor {
    /// Empty, if it has none.
    pub name: String,
    /// Its elements, with their type and shape.
    pub values: Values,
}

/// Where a `TensorProto` keeps its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// In `raw_data`, little-endian, as exporters write them. Strings have no such form, and are always typed.
    #[default]
    Raw,
    /// In the field for their type, such as `float_data` or `int32_data`.
    Typed,
}

impl Tensor {
    /// Takes an array of any rank and layout.
    pub fn new(name: impl Into<String>, values: impl Into<Values>) -> Self {
        Self { name: name.into(), values: values.into() }
    }

    /// Reads a `TensorProto` in either form. Nothing is allocated for values that `bytes` does not hold.
    ///
    /// It fails if the bytes are cut off or inconsistent, if the element type came after ONNX 1.12, or if the values
    /// are external.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let stored = Message::parse(bytes, SCHEMA).and_then(Stored::new);
        stored.and_then(|stored| Ok(Self::new(stored.name, stored.load()?))).map_err(|cause| Error::Onnx { cause })
    }

    /// Writes a `TensorProto`. Other programs read none that is larger than 2 GB.
    pub fn to_bytes(&self, form: Form) -> Vec<u8> {
        let mut out = Vec::new();
        self.values.shape().iter().for_each(|&size| DIMS.put_number(&mut out, size as u64));
        DATA_TYPE.put_number(&mut out, self.values.element().0 as u64);
        if !self.name.is_empty() {
            NAME.put_bytes(&mut out, self.name.as_bytes());
        }
        self.values.store(form, &mut out);
        out
    }
}
