//! `--workload` on real ONNX models.

use std::fs;
use std::path::Path;

use gemm_tune::internals::workload::{self, Item, Options};

use crate::support::*;

fn minilm() -> &'static Path {
    let path = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/all-MiniLM-L6-v2/onnx/model.onnx"));
    assert!(path.is_file(), "there is no {}; run scripts/test", path.display());
    path
}

/// The distinct problems of a model that must resolve in full, each with its number of nodes.
fn resolved(path: &Path, dims: &[(String, usize)]) -> Vec<(Item, u64)> {
    let dims = &Vec::from_iter(dims.iter().map(|(name, size)| (name.clone(), vec![*size])));
    let workload = workload::read(path, &Options { dims, model_dtype: None }, |item| Ok(vec![item])).unwrap();
    assert!(workload.notes.is_empty(), "{:?}", workload.notes);
    workload.problems
}

#[test]
fn resnet50_has_23_distinct_convolutions_and_one_gemm() {
    let Some(path) = outside_data("onnx/light_resnet50.onnx") else { return };
    let (products, convolutions): (Vec<_>, Vec<_>) =
        resolved(&path, &[]).into_iter().partition(|(item, _)| matches!(item, Item::Gemm(_)));
    assert_eq!((convolutions.len(), convolutions.iter().map(|(_, nodes)| nodes).sum::<u64>()), (23, 53));
    assert!(matches!(products[..], [(Item::Gemm(entry), 1)] if entry.sizes == [1, 1000, 2048]), "{products:?}");
}

#[test]
fn minilm_has_48_gemms_whose_sizes_follow_from_dim() {
    let dims = [("batch_size".to_owned(), 2), ("sequence_length".to_owned(), 24)];
    let nodes = Vec::from_iter(resolved(minilm(), &dims).into_iter().map(|(_, nodes)| nodes));
    assert_eq!(nodes, [24, 6, 6, 6, 6]);

    let sandbox = Sandbox::new();
    let rows = json(sandbox.command("select --dim batch_size=2,sequence_length=24 --workload").arg(minilm()));
    let problems = Vec::from_iter(rows.iter().map(|row| row["problem"].as_str().unwrap()));
    let expected = ["48x384x384", "24x24x32:b24", "24x32x24:b24", "48x1536x384", "48x384x1536"];
    assert_eq!(problems, expected.map(|shape| format!("gemm {shape}")));
    refuses(sandbox.command("select --dim batch_size=2 --workload").arg(minilm()), "with --dim sequence_length=SIZE");
}

#[test]
fn a_model_that_is_cut_off_is_refused() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("cut.onnx"), &fs::read(minilm()).unwrap()[..1 << 20]).unwrap();
    refuses(&mut sandbox.command("sweep --workload cut.onnx"), "cut.onnx: it is not a valid ONNX model: in the graph");
}
