//! What `gemm-tune kernel` does with a user's file: it checks and times one, and has a model write one.

pub mod check;
pub mod prompt;
pub mod writer;

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::ops::user::Operation;
use crate::types::source::kernel_file;

/// The most bytes of a kernel's file, or of a reply that holds one.
const MAX_BYTES: u64 = 256 << 10;

/// A correct kernel, whose comments give the contract.
pub fn template(operation: Operation, name: &str) -> String {
    kernel_file(&format!("user/{operation}.cl")).replace("@name NAME", &format!("@name {name}"))
}

/// All of a stream as text with Unix's line ends. Only comments have letters beyond ASCII, so none of those matters.
pub fn read_text(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new().strip_bom(true).build(source).take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is longer than {} KiB", MAX_BYTES >> 10)));
    }
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}
