//! The types of `shim/engine.h`, which documents them.

use std::ffi::{CStr, c_char};

use gemm_tune::bindings::graph::{BlockFormat, Dtype, RowLayout, View};

pub const OPERANDS: usize = 4;

#[repr(C)]
pub struct Facts {
    pub name: *const c_char,
    pub description: *const c_char,
    pub pci_address: *const c_char,
    pub memory: u64,
    pub max_buffer: u64,
    pub alignment: u64,
    pub is_integrated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Layout {
    gguf_type: u64,
    lengths: [u64; 4],
    strides: [u64; 4],
    pub offset: u64,
    base_bytes: u64,
    base_row_length: u64,
}

/// Its pointers are held as addresses, so that it can be part of a key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Place {
    pub buffer: usize,
    pub start: u64,
    pub base: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u64)]
#[allow(dead_code, reason = "the shim makes them")]
pub enum Kind {
    Nothing,
    Unsupported,
    Map,
    Copy,
    Matmul,
    Experts,
    SumRows,
    Argsort,
    Gather,
    Scatter,
    Softmax,
    RmsNorm,
    LayerNorm,
    Rope,
    Attention,
}

#[derive(Clone, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Operation {
    pub kind: Kind,
    expression: [u8; 24],
    /// The bits of floats.
    parameters: [u32; 8],
    pub operands: [Layout; OPERANDS],
    pub result: Layout,
}

#[repr(C)]
pub struct Node {
    pub operation: Operation,
    pub operands: [Place; OPERANDS],
    pub result: Place,
    pub id: usize,
    pub sources: [usize; 10],
    pub uses: u32,
    pub is_output: u32,
}

impl Operation {
    pub fn expression(&self) -> &str {
        CStr::from_bytes_until_nul(&self.expression).ok().and_then(|text| text.to_str().ok()).unwrap_or_default()
    }

    pub fn parameters(&self) -> [f32; 8] {
        self.parameters.map(f32::from_bits)
    }
}

/// GGUF's numbers for the types that are not quantized.
const F32: u64 = 0;
const F16: u64 = 1;
const I32: u64 = 26;
const I64: u64 = 27;
const BF16: u64 = 30;

impl Layout {
    pub fn is_absent(&self) -> bool {
        self.lengths == [0; 4]
    }

    pub fn is_i64(&self) -> bool {
        self.gguf_type == I64
    }

    /// How the device holds its base's rows, if it repacks them.
    pub fn repacking(&self) -> Option<RowLayout> {
        let format = BlockFormat::all().find(|format| u64::from(format.gguf_type) == self.gguf_type)?;
        let k = self.base_row_length as usize;
        (k > 0 && (self.base_bytes as usize).is_multiple_of(format.gguf_bytes(k))).then_some(RowLayout { format, k })
    }

    /// The bytes that its base takes on the device.
    pub fn stored_bytes(&self) -> usize {
        let bytes = self.base_bytes as usize;
        self.repacking().map_or(bytes, |row| bytes / row.format.gguf_bytes(row.k) * row.bytes())
    }

    /// Its type, and its view within its base, with the outermost axis first. An `i64` is seen as its lower half, and
    /// a quantized row as its repacked bytes.
    pub fn view(&self) -> Result<(Dtype, View), String> {
        let [mut shape, mut strides] = [self.lengths, self.strides].map(|all| all.map(|each| each as usize));
        let (dtype, unit, stored) = match (self.gguf_type, self.repacking()) {
            (_, Some(row)) if shape[0] == row.k && strides[0] == row.format.block_bytes => {
                (Dtype::Quantized(row.format), row.format.gguf_bytes(row.k), row.bytes())
            }
            (F32, _) => (Dtype::F32, 4, 1),
            (F16, _) => (Dtype::F16, 2, 1),
            (BF16, _) => (Dtype::Bf16, 2, 1),
            (I32 | I64, _) => (Dtype::I32, 4, 1),
            _ => return Err("the engine does not know its type, or it is part of a quantized row".to_owned()),
        };
        let is_quantized = dtype.block_format().is_some();
        if is_quantized {
            (shape[0], strides[0]) = (stored, 0);
        }
        let offset = self.offset as usize;
        if shape.contains(&0) || strides.iter().chain([&offset]).any(|bytes| !bytes.is_multiple_of(unit)) {
            return Err("it is empty, or does not lie on whole elements".to_owned());
        }
        let mut strides = strides.map(|bytes| (bytes / unit * stored) as isize);
        strides[0] += isize::from(is_quantized);
        let (shape, strides) = shape.into_iter().zip(strides).rev().unzip();
        Ok((dtype, View { offset: offset / unit * stored, shape, strides }))
    }
}
