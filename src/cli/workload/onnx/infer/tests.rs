use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::cli::workload::onnx::script;

/// Scripts, each with the shape of its last node's output, and its values if they are known.
const SHAPES: &[(&str, &str)] = &[
    ("Softmax <2,3> axis=1", "[2, 3]"),
    ("com.microsoft.FastGelu <2,3>", "[2, 3]"),
    ("Add <2,1,4> <3,1>", "[2, 3, 4]"),
    ("Div [7,-7] 2", "[2] [3.0, -3.0]"),
    ("Mod [7,-7] 4", "[2] [3.0, 1.0]"),
    ("Equal [1,-1] -1; Where $0 [5,6] 0", "[2] [0.0, 6.0]"),
    ("Sqrt 10.0; Cast $0 to=7", "[] [3.0]"),
    ("Clip [1,9] _ 4", "[2] [1.0, 4.0]"),
    ("Constant value=[1,2]", "[2] [1.0, 2.0]"),
    ("ConstantOfShape [2] value=[7]", "[2] [7.0, 7.0]"),
    ("Range 7 0 -3", "[3] [7.0, 4.0, 1.0]"),
    ("Shape <2,3,4> start=-2", "[2] [3.0, 4.0]"),
    ("Shape <2,3,4>; ReduceProd $0 keepdims=0", "[] [24.0]"),
    ("Shape <2,3>; Gather $0 -1; Unsqueeze $1 [0]; Concat [-1] $2 axis=0; Reshape <6,2> $3", "[4, 3]"),
    ("Reshape <2,3,4> [0,-1]", "[2, 12]"),
    ("Flatten <2,3,4> axis=-1", "[6, 4]"),
    ("Squeeze <1,3,1>", "[3]"),
    ("Unsqueeze <3> axes=[2,0]", "[1, 3, 1]"),
    ("Reshape [1,2,3,4] [2,2]; Transpose $0", "[2, 2] [1.0, 3.0, 2.0, 4.0]"),
    ("Transpose <2,3,4> perm=[1,2,0]", "[3, 4, 2]"),
    ("Expand <3,1> [2,1,4]", "[2, 3, 4]"),
    ("Tile [1,2] [2]", "[4] [1.0, 2.0, 1.0, 2.0]"),
    ("DepthToSpace <1,8,2,3> blocksize=2", "[1, 2, 4, 6]"),
    ("SpaceToDepth <1,2,4,6> blocksize=2", "[1, 8, 2, 3]"),
    ("Slice [1,2,3,4] [-1] [-9223372036854775807] [0] [-2]", "[2] [4.0, 2.0]"),
    ("Slice <5,512> [1] [9223372036854775807] [1]", "[5, 511]"),
    ("Split <2,7> axis=1 +$0.1 +$0.2; Identity $0.2", "[2, 1]"),
    ("Gather <100,8> <7:2,5>", "[2, 5, 8]"),
    ("GatherND <2,3,4> <7:5,2>", "[5, 4]"),
    ("Pad <2,3> [0,1,0,2]", "[2, 6]"),
    ("ReduceMean <2,3,4> axes=[-1]", "[2, 3, 1]"),
    ("ArgMax <2,3> axis=1 keepdims=0", "[2]"),
    ("TopK <2,9> [4]", "[2, 4]"),
    ("GlobalAveragePool <2,3,7,7>", "[2, 3, 1, 1]"),
    ("MaxPool <1,3,8,8> kernel_shape=[3,3] strides=[2,2] ceil_mode=1", "[1, 3, 4, 4]"),
    ("Conv <2,4,9,9> <6,2,3,3> group=2 strides=[2,1] dilations=[1,2] pads=[1,0,0,0]", "[2, 6, 4, 5]"),
    ("ConvTranspose <1,4,5,5> <4,2,3,3> strides=[2,2] output_padding=[1,0]", "[1, 2, 12, 11]"),
    ("Resize <1,3,5,5> _ [1.0,1.0,2.0,1.5]", "[1, 3, 10, 7]"),
    ("Resize <1,3,5,5> _ _ [1,3,8,9]", "[1, 3, 8, 9]"),
    ("Gemm <3,2> <4,3> transA=1 transB=1", "[2, 4]"),
    ("MatMul <5,1,2,3> <6,3,4>", "[5, 6, 2, 4]"),
    ("MatMul <3> <6,3,4>", "[6, 4]"),
    ("Einsum <5,2,3> <5,4,3> equation=...ik,...jk->...ij", "[5, 2, 4]"),
    ("Gemm <2,5,3> <3,4>", "[2, 5, 4]"),
    ("LSTM <7,2,5> <2,12,5> <2,12,3> hidden_size=3", "[7, 2, 2, 3]"),
    ("GRU <2,7,5> <1,9,5> <1,9,3> layout=1 +$0.1; Identity $0.1", "[2, 1, 3]"),
    ("Attention <2,4,5,8> <2,2,7,8> <2,2,7,6>", "[2, 4, 5, 6]"),
    ("Attention <2,5,32> <2,7,16> <2,7,12> q_num_heads=4 kv_num_heads=2", "[2, 5, 24]"),
    ("RMSNormalization <2,3> <3>", "[2, 3]"),
    ("STFT <1,128,1> 8 _ 16", "[1, 15, 9, 2]"),
    ("GridSample <1,3,8,8> <1,5,6,2>", "[1, 3, 5, 6]"),
    ("com.microsoft.FusedMatMul <5,3,2> <5,4,3> transA=1 transB=1", "[5, 2, 4]"),
    ("com.microsoft.Attention <2,5,16> <16,48> <48> num_heads=4", "[2, 5, 16]"),
    ("com.microsoft.MultiHeadAttention <2,5,16> <2,7,16> <2,7,8> num_heads=4", "[2, 5, 8]"),
    ("com.microsoft.GroupQueryAttention <2,5,64> num_heads=4 kv_num_heads=2", "[2, 5, 32]"),
    ("com.microsoft.MatMulNBits <2,5,32> <2:24,1,16> <24> K=32 N=24", "[2, 5, 24]"),
    ("com.microsoft.SkipLayerNormalization <2,5,16> <2,5,16> <16>", "[2, 5, 16]"),
    ("com.microsoft.EmbedLayerNormalization <6:2,5> _ <100,16>", "[2, 5, 16]"),
    ("Mystery <3>; LayerNormalization <2,3> $0", "[2, 3]"),
    ("Greater 2 1; If $0 then_branch={Relu~[1,-2]} else_branch={Neg~3}", "[2] [1.0, 0.0]"),
    ("Mystery <2> declared=<4,5>; Relu $0", "[4, 5]"),
    ("Relu <2> declared=<4,5>", "[2]"),
];

/// The last node's output, or why it is not known.
fn outcome(script: &str) -> Result<String, String> {
    let (file, mut sink) = (script::model(script), |_, _| Ok(()));
    let model = Model::parse(&file)?;
    let inference = Inference::run(&model, &[], None, &mut sink)?;
    Ok(match &inference.tensors[model.graph.outputs().next().unwrap().name()] {
        Ok(TensorInfo { shape, values: Some(values), .. }) => format!("{shape:?} {values:?}"),
        Ok(TensorInfo { shape, .. }) => format!("{shape:?}"),
        Err(cause) => cause.text().to_owned(),
    })
}

#[test]
fn each_operator_infers_its_shape_and_propagates_small_values() {
    for (script, expected) in SHAPES {
        assert_eq!(outcome(script).unwrap(), *expected, "{script}");
    }
}

#[test]
fn an_unknown_tensor_carries_the_first_cause() {
    for (script, cause) in [
        ("org.Mystery <2>; Relu $0", "cannot resolve the org.Mystery node \"$0\": there is no rule for this operator"),
        ("Mystery <2> declared=<n>", "Its shape can be given with --dim n=SIZE"),
        ("Relu <batch,?>", "Give them with --dim batch=SIZE,x0_0:1=SIZE"),
        ("Reshape <2,3> <7:2>", "it needs the values of \"x0_1\", which are not known before the model runs"),
        ("Reshape <2,3> [4,-1]", "[2, 3] cannot be reshaped to [4, -1]"),
        ("Add <2,3> <4>", "[2, 3] and [4] do not broadcast"),
        ("MatMul <2,3> <4,5>", "[2, 3] cannot be multiplied by [4, 5]"),
        ("Conv <1,4,9,9> <6,3,3,3>", "with group=1 do not suit"),
        ("Conv <1,1,2,2> <1,1,3,3>", "a filter that spans 3 is larger than its padded input of 2"),
        ("Gather <2> 2", "the index 2 is outside an axis of 2"),
        ("Range 0 5 0", "has no end"),
        ("ConstantOfShape [4294967296,4294967296]", "is too large"),
    ] {
        let outcome = outcome(script).unwrap();
        assert!(outcome.contains(cause), "{script}: {outcome}");
    }
    assert!(outcome("Relu $1; Relu <2>").unwrap_err().ends_with("reads \"$1\", which is not defined before it"));
}

/// Mutates the scripts, since mutating a file's bytes seldom gives a well-formed node with a huge size in it.
#[test]
fn no_size_or_attribute_makes_a_rule_panic() {
    const EXTREMES: [i64; 10] = [i64::MIN, -3, -1, 0, 1, 2, 17, 1 << 30, 1 << 52, i64::MAX];
    let mut rng = SmallRng::seed_from_u64(0);
    let mut resolved = 0;
    for (script, _) in SHAPES.iter().cycle().take(400 * SHAPES.len()) {
        let mut mutate = |piece: &str| {
            let (word, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
            let is_chosen = word.parse::<i64>().is_ok() && rng.random_bool(0.25);
            if is_chosen { format!("{}{mark}", EXTREMES.choose(&mut rng).unwrap()) } else { piece.to_owned() }
        };
        let script = String::from_iter(script.split_inclusive(is_mark).map(&mut mutate));
        resolved += usize::from(outcome(&script).unwrap().starts_with('['));
    }
    assert!(resolved > 100 * SHAPES.len(), "{resolved}");
}

fn is_mark(c: char) -> bool {
    " ,;<>[]=".contains(c)
}
