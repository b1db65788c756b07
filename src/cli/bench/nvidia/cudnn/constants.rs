//! The constants of `cudnn_graph.h`.

/// A value of `cudnnBackendDescriptorType_t`, and its name in errors.
#[derive(Clone, Copy)]
pub struct Kind(pub i32, pub &'static str);

// CUDNN_BACKEND_*_DESCRIPTOR
pub const CONVOLUTION: Kind = Kind(1, "convolution");
pub const ENGINE: Kind = Kind(2, "engine");
pub const ENGINECFG: Kind = Kind(3, "engine config");
pub const ENGINEHEUR: Kind = Kind(4, "heuristics");
pub const EXECUTION_PLAN: Kind = Kind(5, "execution plan");
pub const OPERATION_CONVOLUTION_FORWARD: Kind = Kind(10, "operation");
pub const OPERATIONGRAPH: Kind = Kind(15, "operation graph");
pub const VARIANT_PACK: Kind = Kind(16, "variant pack");
pub const TENSOR: Kind = Kind(17, "tensor");

// CUDNN_ATTR_*
pub const CONVOLUTION_COMP_TYPE: i32 = 100;
pub const CONVOLUTION_CONV_MODE: i32 = 101;
pub const CONVOLUTION_DILATIONS: i32 = 102;
pub const CONVOLUTION_FILTER_STRIDES: i32 = 103;
pub const CONVOLUTION_POST_PADDINGS: i32 = 104;
pub const CONVOLUTION_PRE_PADDINGS: i32 = 105;
pub const CONVOLUTION_SPATIAL_DIMS: i32 = 106;
pub const ENGINEHEUR_MODE: i32 = 200;
pub const ENGINEHEUR_OPERATION_GRAPH: i32 = 201;
pub const ENGINEHEUR_RESULTS: i32 = 202;
pub const ENGINECFG_ENGINE: i32 = 300;
pub const EXECUTION_PLAN_HANDLE: i32 = 400;
pub const EXECUTION_PLAN_ENGINE_CONFIG: i32 = 401;
pub const EXECUTION_PLAN_WORKSPACE_SIZE: i32 = 402;
pub const OPERATIONGRAPH_HANDLE: i32 = 800;
pub const OPERATIONGRAPH_OPS: i32 = 801;
pub const TENSOR_BYTE_ALIGNMENT: i32 = 900;
pub const TENSOR_DATA_TYPE: i32 = 901;
pub const TENSOR_DIMENSIONS: i32 = 902;
pub const TENSOR_STRIDES: i32 = 903;
pub const TENSOR_UNIQUE_ID: i32 = 906;
pub const VARIANT_PACK_UNIQUE_IDS: i32 = 1000;
pub const VARIANT_PACK_DATA_POINTERS: i32 = 1001;
pub const VARIANT_PACK_WORKSPACE: i32 = 1003;
pub const ENGINE_NUMERICAL_NOTE: i32 = 1303;

// CUDNN_ATTR_OPERATION_CONVOLUTION_*
pub const FORWARD_ALPHA: i32 = 700;
pub const FORWARD_BETA: i32 = 701;
pub const FORWARD_CONV_DESC: i32 = 702;
pub const FORWARD_W: i32 = 703;
pub const FORWARD_X: i32 = 704;
pub const FORWARD_Y: i32 = 705;

// CUDNN_NUMERICAL_*
pub const NOTE_TENSOR_CORE: i32 = 0;
pub const NOTE_DOWN_CONVERT_INPUTS: i32 = 1;
pub const NOTE_REDUCED_PRECISION_REDUCTION: i32 = 2;
pub const NOTE_TYPE_COUNT: i32 = 10;

// CUDNN_*
pub const CROSS_CORRELATION: i32 = 1;
pub const DATA_FLOAT: i32 = 0;
pub const DATA_DOUBLE: i32 = 1;
pub const DATA_HALF: i32 = 2;
pub const DATA_BFLOAT16: i32 = 9;
pub const HEUR_MODE_INSTANT: i32 = 0;
pub const HEUR_MODE_FALLBACK: i32 = 2;
pub const TYPE_HANDLE: i32 = 0;
pub const TYPE_DATA_TYPE: i32 = 1;
pub const TYPE_INT64: i32 = 3;
pub const TYPE_FLOAT: i32 = 4;
pub const TYPE_DOUBLE: i32 = 5;
pub const TYPE_VOID_PTR: i32 = 6;
pub const TYPE_CONVOLUTION_MODE: i32 = 7;
pub const TYPE_HEUR_MODE: i32 = 8;
pub const TYPE_NUMERICAL_NOTE: i32 = 11;
pub const TYPE_BACKEND_DESCRIPTOR: i32 = 15;
