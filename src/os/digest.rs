//! Content hashes, which stay the same across processes and releases.

use sha2::{Digest, Sha256};

/// The number of characters in a digest.
pub const DIGEST_LEN: usize = 32;

/// 128 bits of SHA-256 over a list of fields, in hexadecimal.
pub fn digest<T: AsRef<[u8]>>(fields: impl IntoIterator<Item = T>) -> String {
    let mut hasher = Sha256::new();
    for field in fields {
        // The length keeps ["ab", "c"] apart from ["a", "bc"].
        hasher.update((field.as_ref().len() as u64).to_le_bytes());
        hasher.update(field);
    }
    hasher.finalize()[..DIGEST_LEN / 2].iter().map(|byte| format!("{byte:02x}")).collect()
}
