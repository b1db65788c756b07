//! The fields of `onnx.proto` that are read. Any other is skipped.

use super::wire::{Kind, Width};

const INTEGER: Kind = Kind::Number(Width::Varint);
const FLOAT: Kind = Kind::Number(Width::Fixed32);
const DOUBLE: Kind = Kind::Number(Width::Fixed64);

/// Each message becomes a module, with a constant for each field and a `SCHEMA` of them all.
macro_rules! messages {
    ($($message:ident { $($field:ident = $number:literal, $name:literal: $kind:expr;)* })*) => {$(
        pub mod $message {
            use super::*;
            use crate::onnx::wire::{Field, Schema};

            $(pub const $field: Field = Field { number: $number, name: $name, kind: $kind };)*
            pub const SCHEMA: &Schema = &[$($field),*];
        }
    )*};
}

messages! {
    model {
        IR_VERSION = 1, "ir_version": INTEGER;
        GRAPH = 7, "the graph": Kind::Message(graph::SCHEMA);
        OPSET = 8, "an opset": Kind::Message(opset::SCHEMA);
        FUNCTION = 25, "a function": Kind::Message(function::SCHEMA);
    }
    function {
        NAME = 1, "its name": Kind::Text;
        INPUT = 4, "an input": Kind::Text;
        OUTPUT = 5, "an output": Kind::Text;
        NODE = 7, "a node": Kind::Message(node::SCHEMA);
        DOMAIN = 10, "its domain": Kind::Text;
        DEFAULT = 11, "an attribute": Kind::Message(attribute::SCHEMA);
        OVERLOAD = 13, "its overload": Kind::Text;
    }
    opset {
        DOMAIN = 1, "its domain": Kind::Text;
        VERSION = 2, "its version": INTEGER;
    }
    graph {
        NODE = 1, "a node": Kind::Message(node::SCHEMA);
        INITIALIZER = 5, "an initializer": Kind::Message(tensor::SCHEMA);
        INPUT = 11, "an input": Kind::Message(value_info::SCHEMA);
        OUTPUT = 12, "an output": Kind::Message(value_info::SCHEMA);
        VALUE_INFO = 13, "a value_info": Kind::Message(value_info::SCHEMA);
    }
    node {
        INPUT = 1, "an input": Kind::Text;
        OUTPUT = 2, "an output": Kind::Text;
        NAME = 3, "its name": Kind::Text;
        OP_TYPE = 4, "its op_type": Kind::Text;
        ATTRIBUTE = 5, "an attribute": Kind::Message(attribute::SCHEMA);
        DOMAIN = 7, "its domain": Kind::Text;
        OVERLOAD = 8, "its overload": Kind::Text;
    }
    attribute {
        NAME = 1, "its name": Kind::Text;
        F = 2, "f": FLOAT;
        I = 3, "i": INTEGER;
        S = 4, "s": Kind::Bytes;
        T = 5, "a tensor": Kind::Message(tensor::SCHEMA);
        // Graphs nest without limit, so one is checked only when it is entered.
        G = 6, "a graph": Kind::Bytes;
        FLOATS = 7, "floats": FLOAT;
        INTS = 8, "ints": INTEGER;
        REFERENCE = 21, "ref_attr_name": Kind::Text;
    }
    value_info {
        NAME = 1, "its name": Kind::Text;
        TYPE = 2, "its type": Kind::Message(any_type::SCHEMA);
    }
    any_type {
        TENSOR = 1, "tensor_type": Kind::Message(tensor_type::SCHEMA);
    }
    tensor_type {
        ELEMENT = 1, "elem_type": INTEGER;
        SHAPE = 2, "its shape": Kind::Message(shape::SCHEMA);
    }
    shape {
        DIM = 1, "a dim": Kind::Message(dim::SCHEMA);
    }
    dim {
        VALUE = 1, "dim_value": INTEGER;
        PARAM = 2, "dim_param": Kind::Text;
    }
    tensor {
        DIMS = 1, "dims": INTEGER;
        DATA_TYPE = 2, "data_type": INTEGER;
        SEGMENT = 3, "segment": Kind::Bytes;
        FLOAT_DATA = 4, "float_data": FLOAT;
        INT32_DATA = 5, "int32_data": INTEGER;
        STRING_DATA = 6, "string_data": Kind::Bytes;
        INT64_DATA = 7, "int64_data": INTEGER;
        NAME = 8, "its name": Kind::Text;
        RAW_DATA = 9, "raw_data": Kind::Bytes;
        DOUBLE_DATA = 10, "double_data": DOUBLE;
        UINT64_DATA = 11, "uint64_data": INTEGER;
        DATA_LOCATION = 14, "data_location": INTEGER;
    }
}
