use std::path::PathBuf;

use crate::cli::workload::{Item, Options, read};
use crate::types::BlockFormat;

const F16: u32 = 1;
const Q4_0: u32 = 2;
const Q4_K: u32 = 12;
const Q6_K: u32 = 14;

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// A header with a small tokenizer, and the size of the whole file.
fn header(integers: &[(&str, u32)], tensors: &[(&str, &[u64], u32)]) -> (Vec<u8>, u64) {
    let mut bytes =
        [&b"GGUF\x03\0\0\0"[..], &(tensors.len() as u64).to_le_bytes(), &(integers.len() as u64 + 1).to_le_bytes()]
            .concat();
    bytes.extend(
        [
            text("tokenizer.ggml.tokens"),
            vec![9, 0, 0, 0, 8, 0, 0, 0],
            2_u64.to_le_bytes().into(),
            text("a"),
            text("bc"),
        ]
        .concat(),
    );
    for (key, value) in integers {
        bytes.extend([text(key), vec![4, 0, 0, 0], value.to_le_bytes().into()].concat());
    }
    let mut offset = 0_u64;
    for &(name, shape, gguf_type) in tensors {
        bytes.extend([text(name), (shape.len() as u32).to_le_bytes().into()].concat());
        bytes.extend(
            shape
                .iter()
                .flat_map(|length| length.to_le_bytes())
                .chain(gguf_type.to_le_bytes())
                .chain(offset.to_le_bytes()),
        );
        let (elements, format) =
            (shape.iter().product::<u64>(), BlockFormat::all().find(|it| it.gguf_type == gguf_type));
        offset +=
            format.map_or(2 * elements, |format| format.gguf_bytes(elements as usize) as u64).next_multiple_of(32);
    }
    let length = (bytes.len() as u64).next_multiple_of(32) + offset;
    (bytes, length)
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The weights are a hole in the file.
    fn write(&self, name: &str, (bytes, length): (Vec<u8>, u64)) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        std::fs::File::options().write(true).open(&path).unwrap().set_len(length).unwrap();
        path
    }
}

fn problems(path: &std::path::Path, tokens: &[usize]) -> Result<Vec<String>, String> {
    let describe = |item| {
        let Item::Gemm(args) = item else { unreachable!() };
        Ok(vec![format!("{:?} b{} {}", args.sizes, args.batch, args.b_dtype.or(args.dtype).unwrap())])
    };
    let options = Options { dims: &[("tokens".to_owned(), tokens.to_vec())], model_dtype: None };
    let workload = read(path, &options, describe).map_err(|error| error.to_string())?;
    Ok(workload.problems.iter().map(|(text, calls)| format!("{text} x{calls}")).chain(workload.notes).collect())
}

#[test]
fn each_distinct_weight_is_a_problem_for_each_number_of_tokens_however_large_the_file() {
    let tensors: &[(&str, &[u64], u32)] = &[
        ("token_embd.weight", &[8192, 9_000_000], Q4_K),
        ("output.weight", &[8192, 1000], Q6_K),
        ("blk.0.attn_norm.weight", &[8192], F16),
        ("blk.0.attn_q.weight", &[8192, 64], Q4_K),
        ("blk.1.attn_q.weight", &[8192, 64], Q4_K),
        ("blk.1.attn_k_b.weight", &[128, 512, 16], F16),
        ("blk.1.ffn_up.weight", &[256, 4], 16),
        ("blk.1.ffn_down.weight", &[256, 4], 99),
    ];
    let (folder, file) = (Folder::new(), header(&[], tensors));
    assert!(file.1 > 40_000_000_000);
    let expected = [
        "[1, 1000, 8192] b1 q6_k x1",
        "[1, 64, 8192] b1 q4_k x2",
        "[1, 512, 128] b16 f16 x1",
        "[7, 1000, 8192] b1 q6_k x1",
        "[7, 64, 8192] b1 q4_k x2",
        "[7, 512, 128] b16 f16 x1",
        "skipped the tensor \"blk.1.ffn_up.weight\", of the format iq2_xxs, which no kernel takes",
        "skipped the tensor \"blk.1.ffn_down.weight\", of an unknown format, whose number is 99",
    ];
    assert_eq!(problems(&folder.write("model.bin", file), &[1, 7]).unwrap(), expected);
}

#[test]
fn experts_share_the_tokens_and_any_part_of_a_split_model_finds_the_others() {
    let folder = Folder::new();
    let first = [("split.no", 0), ("split.count", 2), ("llama.expert_used_count", 2)];
    let first = folder.write("m-00001-of-00002.gguf", header(&first, &[("token_embd.weight", &[64, 100], Q4_0)]));
    assert!(problems(&first, &[1]).unwrap_err().contains("cannot read its part"));
    let second = header(&[("split.no", 1), ("split.count", 2)], &[("blk.0.ffn_up_exps.weight", &[64, 96, 8], Q4_0)]);
    assert!(
        problems(&folder.write("renamed.gguf", second.clone()), &[1])
            .unwrap_err()
            .contains("ends in -00002-of-00002.gguf")
    );
    for path in [folder.write("m-00002-of-00002.gguf", second), first] {
        let mut found = problems(&path, &[1, 32]).unwrap();
        found.sort();
        let expected =
            ["[1, 100, 64] b1 q4_0 x1", "[1, 96, 64] b1 q4_0 x2", "[32, 100, 64] b1 q4_0 x1", "[8, 96, 64] b1 q4_0 x8"];
        assert_eq!(found, expected);
    }
}

#[test]
fn a_damaged_file_gets_the_tensor_and_the_cause() {
    let (folder, tensors): (_, &[(&str, &[u64], u32)]) =
        (Folder::new(), &[("up", &[256, 8], Q4_K), ("down", &[256, 8], Q6_K)]);
    let (bytes, length) = header(&[], tensors);
    let refusal = |file| problems(&folder.write("model.gguf", file), &[1]).unwrap_err();
    let changed = |at: usize, new: &[u8]| ([&bytes[..at], new, &bytes[at + new.len()..]].concat(), length);
    let first_type = bytes.len() - 44 - 12;
    for (file, cause) in [
        (
            (bytes.clone(), length - 100),
            "\"down\", the shape and type take 1680 bytes, but the file is cut off after 1596",
        ),
        (changed(first_type, &[14]), "\"up\", the shape and type take 1680 bytes, but it has 1152"),
        (changed(first_type - 16, &[32]), "\"up\", k is 288, but q4_k needs a multiple of 256"),
        (changed(8, &[0xFF; 8]), "counts 18446744073709551615 tensors"),
        (changed(16, &[0, 16]), "counts 4096 metadata"),
        (changed(4, &[0, 0, 0, 3]), "big-endian"),
        (changed(0, b"PK"), "does not start as a GGUF file"),
    ] {
        assert!(refusal(file.clone()).contains(cause), "{}", refusal(file));
    }
    for cut in 0..bytes.len() {
        assert!(!refusal((bytes[..cut].to_vec(), cut as u64)).is_empty());
        // Whatever one byte becomes, the result is problems or a message.
        drop(problems(&folder.write("model.gguf", changed(cut, &[0xFF])), &[1]));
    }
}
