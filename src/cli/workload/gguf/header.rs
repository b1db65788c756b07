//! The header of a GGUF file: its metadata, and the list of its tensors. The weights are never read.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use super::MAGIC;
use crate::error::quoted;
use crate::types::{BlockFormat, Dtype};

/// No real header comes near these limits. A tokenizer takes about 10 MB.
const MAX_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: u64 = 1 << 17;
const MAX_NAME: u64 = 256;
const MAX_RANK: u32 = 4;
const MAX_NESTING: u32 = 8;

/// The types of metadata that are not numbers.
const STRING: u32 = 8;
const ARRAY: u32 = 9;

pub struct Header {
    /// The metadata that are integers.
    pub integers: HashMap<String, u64>,
    pub tensors: Vec<Tensor>,
}

pub struct Tensor {
    pub name: String,
    /// From the contiguous axis outwards: k, n, and then any others.
    pub shape: Vec<u64>,
    /// GGUF's number for its type.
    pub gguf_type: u32,
    /// Where its data starts, from the start of the first tensor's.
    offset: u64,
}

impl Tensor {
    /// Its type, if a GEMM takes that.
    pub fn dtype(&self) -> Option<Dtype> {
        match self.gguf_type {
            0 => Some(Dtype::F32),
            1 => Some(Dtype::F16),
            28 => Some(Dtype::F64),
            30 => Some(Dtype::Bf16),
            number => BlockFormat::all().find(|format| format.gguf_type == number).map(Dtype::Quantized),
        }
    }

    /// The size of its data, if its type is known.
    fn bytes(&self) -> Result<Option<u128>, String> {
        let elements = self.shape.iter().fold(1_u128, |product, &length| product.saturating_mul(length.into()));
        let Some(dtype) = self.dtype() else { return Ok(None) };
        let Some(format) = dtype.block_format() else { return Ok(Some(elements.saturating_mul(dtype.size() as u128))) };
        format.check_k(self.shape.first().map_or(1, |&k| k as usize))?;
        Ok(Some((elements / format.block_size() as u128).saturating_mul(format.block_bytes as u128)))
    }

    pub fn refusal(&self, cause: &str) -> String {
        format!("in the tensor {}, {cause}", quoted(&self.name))
    }
}

/// Reads a header. `length` is that of the file, or 0 for a pipe, whose length is not known.
pub fn read(source: impl BufRead, length: u64) -> Result<Header, String> {
    let limit = if length > 0 { length.min(MAX_BYTES) } else { MAX_BYTES };
    let mut reader = Reader { source: source.take(limit), is_whole_file: limit == length };
    let [tensor_count, entry_count] = reader.preamble()?;
    let mut header = Header { integers: HashMap::new(), tensors: Vec::new() };
    for _ in 0..entry_count {
        let key = reader.name().map_err(|cause| format!("in its metadata, {cause}"))?;
        let value = reader.u32().and_then(|kind| reader.value(kind, 0));
        let value = value.map_err(|cause| format!("in the metadata {}, {cause}", quoted(&key)))?;
        header.integers.extend(value.map(|value| (key, value)));
    }
    for number in 1..=tensor_count {
        let name = reader.name().map_err(|cause| format!("in the name of tensor {number}, {cause}"))?;
        let mut tensor = Tensor { name, shape: Vec::new(), gguf_type: 0, offset: 0 };
        reader.describe(&mut tensor).map_err(|cause| tensor.refusal(&cause))?;
        header.tensors.push(tensor);
    }
    let alignment = header.integers.get("general.alignment").copied().unwrap_or(32);
    let start = (limit - reader.source.limit()).checked_next_multiple_of(alignment).ok_or("its alignment is 0")?;
    check_data(&header.tensors, alignment, (length > 0).then(|| length.saturating_sub(start))).map(|()| header)
}

/// Checks that each tensor's bytes end where the next tensor starts, and within the file's `data_bytes`.
fn check_data(tensors: &[Tensor], alignment: u64, data_bytes: Option<u64>) -> Result<(), String> {
    let mut in_order = Vec::from_iter(tensors);
    in_order.sort_by_key(|tensor| tensor.offset);
    for (index, tensor) in in_order.iter().enumerate() {
        let Some(bytes) = tensor.bytes().map_err(|cause| tensor.refusal(&cause))? else { continue };
        let wrong = |cause: String| Err(tensor.refusal(&format!("the shape and type take {bytes} bytes, but {cause}")));
        let room = in_order.get(index + 1).map(|next| u128::from(next.offset - tensor.offset));
        if let Some(room) = room.filter(|&room| room < bytes || room - bytes >= alignment.into()) {
            return wrong(format!("it has {room}"));
        }
        if let Some(left) = data_bytes.map(|all| all.saturating_sub(tensor.offset)).filter(|&left| bytes > left.into())
        {
            return wrong(format!("the file is cut off after {left} of them"));
        }
    }
    Ok(())
}

struct Reader<R> {
    source: io::Take<R>,
    /// Whether the end of `source` is that of the file.
    is_whole_file: bool,
}

impl<R: BufRead> Reader<R> {
    /// The numbers of tensors and of metadata.
    fn preamble(&mut self) -> Result<[u64; 2], String> {
        match &self.bytes()? {
            MAGIC => {}
            b"vers" => {
                return Err("it is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`".to_owned());
            }
            _ => return Err("it does not start as a GGUF file does".to_owned()),
        }
        match self.u32()? {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 2 | 3) => {
                return Err("it is big-endian, which is not read".to_owned());
            }
            version => return Err(format!("it has version {version} of GGUF, and only 2 and 3 are read")),
        }
        // The least that the entry of a tensor takes, and that of one of the metadata.
        let counts = [(self.u64()?, 24, "tensors"), (self.u64()?, 13, "metadata")];
        for (count, least, what) in counts {
            if count > MAX_ENTRIES || count * least > self.source.limit() {
                return Err(format!("its header counts {count} {what}, which is more than the file can hold"));
            }
        }
        Ok(counts.map(|(count, ..)| count))
    }

    fn describe(&mut self, tensor: &mut Tensor) -> Result<(), String> {
        let rank = self.u32()?;
        if rank > MAX_RANK {
            return Err(format!("there are {rank} dimensions, and GGUF allows {MAX_RANK}"));
        }
        tensor.shape = (0..rank).map(|_| self.u64()).collect::<Result<_, _>>()?;
        (tensor.gguf_type, tensor.offset) = (self.u32()?, self.u64()?);
        Ok(())
    }

    /// Passes over a value of this type, and returns it if it is an integer.
    fn value(&mut self, kind: u32, depth: u32) -> Result<Option<u64>, String> {
        match kind {
            STRING => self.u64().and_then(|length| self.skip(length))?,
            ARRAY if depth == MAX_NESTING => return Err("arrays are nested too deeply".to_owned()),
            ARRAY => match (self.u32()?, self.u64()?) {
                (kind @ (STRING | ARRAY), count) => {
                    (0..count).try_for_each(|_| self.value(kind, depth + 1).map(drop))?
                }
                (kind, count) => self.skip(count.saturating_mul(number_bytes(kind)? as u64))?,
            },
            _ => {
                let mut bytes = [0; 8];
                self.fill(&mut bytes[..number_bytes(kind)?])?;
                // Types 6 and 12 are floats.
                return Ok((kind != 6 && kind != 12).then_some(u64::from_le_bytes(bytes)));
            }
        }
        Ok(None)
    }

    /// A key, or a tensor's name, of which only the start is kept.
    fn name(&mut self) -> Result<String, String> {
        let length = self.u64()?;
        let mut bytes = vec![0; length.min(MAX_NAME) as usize];
        self.fill(&mut bytes)?;
        self.skip(length.saturating_sub(MAX_NAME)).map(|()| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn u32(&mut self) -> Result<u32, String> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, String> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], String> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<(), String> {
        self.source.read_exact(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.too_short(self.source.limit() == 0),
            _ => error.to_string(),
        })
    }

    fn skip(&mut self, mut bytes: u64) -> Result<(), String> {
        if bytes > self.source.limit() {
            return Err(self.too_short(true));
        }
        while bytes > 0 {
            let available = self.source.fill_buf().map_err(|error| error.to_string())?.len();
            let step =
                Some(bytes.min(available as u64)).filter(|step| *step > 0).ok_or_else(|| self.too_short(false))?;
            self.source.consume(step as usize);
            bytes -= step;
        }
        Ok(())
    }

    fn too_short(&self, reached_limit: bool) -> String {
        match reached_limit && !self.is_whole_file {
            true => format!("a length or a count takes the header past {} MB, so the file is damaged", MAX_BYTES >> 20),
            false => "the header runs past the end of the file, which is cut off or damaged".to_owned(),
        }
    }
}

/// The size of a number of one of the metadata's types.
fn number_bytes(kind: u32) -> Result<usize, String> {
    match kind {
        0 | 1 | 7 => Ok(1),
        2 | 3 => Ok(2),
        4..=6 => Ok(4),
        10..=12 => Ok(8),
        _ => Err(format!("the type {kind} is not one of GGUF's")),
    }
}
