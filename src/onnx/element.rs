//! ONNX's element types, and how each is stored.

use std::fmt;

use super::schema::tensor::{DOUBLE_DATA, FLOAT_DATA, INT32_DATA, INT64_DATA, STRING_DATA, UINT64_DATA};
use super::wire::Field;

/// A `TensorProto.DataType`. It may be one that came after ONNX 1.12, since a shape can be inferred all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementType(pub i64);

impl ElementType {
    /// The type of a tensor of which only the shape is known.
    #[cfg(feature = "cli")]
    pub(crate) const UNDEFINED: Self = Self(0);

    /// The 8-bit floats, whose values are never read.
    #[cfg(feature = "cli")]
    pub(crate) const E4M3: Self = Self(17);
    #[cfg(feature = "cli")]
    pub(crate) const E5M2: Self = Self(19);
}

#[derive(Clone, Copy)]
pub struct Storage {
    /// The field that holds its values in the typed form, such as `float_data`.
    pub field: Field,
    /// The numbers in an element: two, if it is complex.
    pub parts: usize,
    /// The bytes of each number in `raw_data`, which cannot hold strings.
    pub bytes: usize,
}

macro_rules! element_types {
    ($($constant:ident = $code:literal, $name:literal in $field:ident, $parts:literal x $bytes:literal;)*) => {
        impl ElementType {
            $(pub(crate) const $constant: Self = Self($code);)*

            pub(crate) fn storage(self) -> Option<Storage> {
                match self {
                    $(Self::$constant => Some(Storage { field: $field, parts: $parts, bytes: $bytes }),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for ElementType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$constant => f.write_str($name),)*
                    Self(code) => write!(f, "type {code}"),
                }
            }
        }
    };
}

element_types! {
    F32 = 1, "float" in FLOAT_DATA, 1 x 4;
    U8 = 2, "uint8" in INT32_DATA, 1 x 1;
    I8 = 3, "int8" in INT32_DATA, 1 x 1;
    U16 = 4, "uint16" in INT32_DATA, 1 x 2;
    I16 = 5, "int16" in INT32_DATA, 1 x 2;
    I32 = 6, "int32" in INT32_DATA, 1 x 4;
    I64 = 7, "int64" in INT64_DATA, 1 x 8;
    STRING = 8, "string" in STRING_DATA, 1 x 0;
    BOOL = 9, "bool" in INT32_DATA, 1 x 1;
    F16 = 10, "float16" in INT32_DATA, 1 x 2;
    F64 = 11, "double" in DOUBLE_DATA, 1 x 8;
    U32 = 12, "uint32" in UINT64_DATA, 1 x 4;
    U64 = 13, "uint64" in UINT64_DATA, 1 x 8;
    C32 = 14, "complex64" in FLOAT_DATA, 2 x 4;
    C64 = 15, "complex128" in DOUBLE_DATA, 2 x 8;
    BF16 = 16, "bfloat16" in INT32_DATA, 1 x 2;
}
