//! Attention as text: `attention QUERIESxKEYSxDEPTH[ heads=H[/KV]][ batch=N][ mask][ dtype=T][ to=T]`.

use std::fmt;

use super::Attention;
use crate::error::{Error, Result};
use crate::ops::gemm::parse_size;
use crate::ops::problem::require;
use crate::ops::text::{parse_dtype, parse_shape, write_setting};
use crate::types::Dtype;

impl fmt::Display for Attention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attention {}x{}x{}", self.queries, self.keys, self.depth)?;
        write_setting(f, "heads", self.kv_heads * self.group, 1)?;
        if self.group > 1 {
            write!(f, "/{}", self.kv_heads)?;
        }
        write_setting(f, "batch", self.batch, 1)?;
        f.write_str(if self.has_mask { " mask" } else { "" })?;
        write_setting(f, "dtype", self.dtype, Dtype::default())?;
        write_setting(f, "to", self.output, Dtype::F32)
    }
}

impl Attention {
    /// Reads what follows `attention`. `dtype` is the type of K and V if the text names none.
    pub fn parse(text: &str, dtype: Dtype) -> Result<Self> {
        Self::from_fields(text, dtype).map_err(|cause| Error::invalid("shape", text, cause))
    }

    fn from_fields(text: &str, dtype: Dtype) -> Result<Self, String> {
        let mut fields = text.split_whitespace();
        let [queries, keys, depth] = parse_shape(fields.next().unwrap_or_default())?[..] else {
            return Err("it must start with the queries, the keys and a head's length, as in 1x4096x128".to_owned());
        };
        let mut it =
            Self { batch: 1, kv_heads: 1, group: 1, queries, keys, depth, dtype, output: Dtype::F32, has_mask: false };
        for field in fields {
            match field.split_once('=').unwrap_or((field, "")) {
                ("heads", value) => {
                    let (heads, kv_heads) = value.split_once('/').unwrap_or((value, value));
                    let (heads, kv_heads) = (parse_size("heads", heads)?, parse_size("heads", kv_heads)?);
                    require(heads.is_multiple_of(kv_heads), || format!("{heads} heads cannot share {kv_heads}"))?;
                    (it.kv_heads, it.group) = (kv_heads, heads / kv_heads);
                }
                ("batch", value) => it.batch = parse_size("the batch", value)?,
                ("mask", "") => it.has_mask = true,
                ("dtype", value) => it.dtype = parse_dtype(value)?,
                ("to", value) => it.output = parse_dtype(value)?,
                _ => return Err(format!("{field:?} is not one of heads, batch, mask, dtype and to")),
            }
        }
        it.checked()
    }
}

#[cfg(test)]
mod tests {
    use crate::ops::Op;

    #[test]
    fn a_text_is_read_back_as_it_is_written() {
        for text in ["attention 1x4096x128 heads=32/8 mask dtype=f16 to=bf16", "attention 7x9x64 heads=12 batch=3"] {
            assert_eq!(text.parse::<Op>().unwrap().to_string(), text);
        }
        let error = "attention 1x8x64 heads=9/2".parse::<Op>().unwrap_err().to_string();
        assert!(error.contains("9 heads cannot share 2"), "{error}");
    }
}
