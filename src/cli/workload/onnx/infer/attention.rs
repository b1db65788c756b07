//! Attention, as ONNX and ONNX Runtime fuse it.

use super::context::{Domain, NodeContext, with_length};
use super::matmul::MatMul;
use super::tensor::{Size, TensorInfo, product};
use crate::onnx::element::ElementType;

/// The dimensions of Q, K or V: `[batch, heads, sequence length, head size]`.
#[derive(Clone, Copy)]
struct Heads {
    batch: Size,
    count: Size,
    length: Size,
    width: Size,
}

impl Heads {
    /// Reads an input of shape `[batch, heads, length, head size]`, or `[batch, length, hidden]` with the number of
    /// heads in `attribute`.
    fn of(ctx: &NodeContext, position: usize, attribute: &str) -> Result<Self, String> {
        match ctx.input(position)?.shape[..] {
            [batch, count, length, width] => Ok(Self { batch, count, length, width }),
            [batch, length, hidden] => Self::split([batch, length, hidden], ctx.count(attribute)?),
            // Queries, keys and values may be packed into one input.
            [batch, length, count, _, width] => Ok(Self { batch, count, length, width }),
            ref shape => Err(format!("its input {position} is {shape:?}, which is not a batch of sequences")),
        }
    }

    fn split([batch, length, hidden]: [Size; 3], count: Size) -> Result<Self, String> {
        match hidden % count {
            0 => Ok(Self { batch, count, length, width: hidden / count }),
            _ => Err(format!("{hidden} features do not divide into {count} heads")),
        }
    }

    fn shape(self) -> Vec<Size> {
        vec![self.batch, self.count, self.length, self.width]
    }
}

pub struct Attention {
    element: ElementType,
    queries: Heads,
    /// The keys and the values include the past (the KV cache).
    keys: Heads,
    values: Heads,
    /// The Q, K and V projections, if the operator includes them.
    projections: Vec<MatMul>,
    /// Whether the output has an axis for the heads.
    keeps_heads: bool,
}

impl Attention {
    pub fn of(ctx: &NodeContext) -> Result<Self, String> {
        let (mut element, mut projections) = (ctx.element(0)?, Vec::new());
        let ([queries, keys, values], past) = match ctx.operator() {
            (Domain::Onnx, _) => {
                let [keys, values] = [1, 2].map(|position| Heads::of(ctx, position, "kv_num_heads"));
                ([Heads::of(ctx, 0, "q_num_heads")?, keys?, values?], 4)
            }
            (_, "MultiHeadAttention") => {
                let latest = |position| (0..=position).rfind(|&at| ctx.is_given(at)).unwrap_or(0);
                let [queries, keys, values] = [0, 1, 2].map(|position| Heads::of(ctx, latest(position), "num_heads"));
                ([queries?, keys?, values?], 6)
            }
            (_, "GroupQueryAttention") => {
                let [q_heads, kv_heads] = [ctx.count("num_heads")?, ctx.count("kv_num_heads")?];
                let count = if ctx.is_given(1) { q_heads } else { q_heads + 2 * kv_heads };
                let heads = Heads::split(ctx.shape(0)?, count)?;
                ([q_heads, kv_heads, kv_heads].map(|count| Heads { count, ..heads }), 3)
            }
            (_, operator) => {
                let ([batch, length, k], [_, hidden], count) = (ctx.shape(0)?, ctx.shape(1)?, ctx.count("num_heads")?);
                let widths = ctx.ints("qkv_hidden_sizes")?.unwrap_or(vec![hidden / 3; 3]);
                let widths = with_length("qkv_hidden_sizes", widths, 3)?;
                let elements = [element, ctx.element(1)?];
                let project = |&n| MatMul::part([batch * length, n, k], [false; 2], 1, elements);
                projections.extend(widths.iter().map(project));
                let [queries, keys, values] = [0, 1, 2].map(|at| Heads::split([batch, length, widths[at]], count));
                let is_quantized = operator == "QAttention";
                element = if is_quantized { ctx.element(2)? } else { element };
                ([queries?, keys?, values?], if is_quantized { 8 } else { 4 })
            }
        };
        let past_length = ctx.optional(past).and_then(|past| past.shape.iter().nth_back(1).copied()).unwrap_or(0);
        // A KV cache that the past and the present share has room for the new tokens already.
        let is_shared = ctx.flag("past_present_share_buffer");
        let length = if is_shared { past_length.max(keys.length) } else { past_length + keys.length };
        let keeps_heads = ctx.operator().0 == Domain::Onnx && ctx.input(0)?.rank() == 4;
        let [keys, values] = [keys, values].map(|heads| Heads { length, ..heads });
        Ok(Self { element, queries, keys, values, projections, keeps_heads })
    }

    /// The output, the present keys and values, and the scores Q·Kᵀ.
    pub fn outputs(&self) -> Result<Vec<TensorInfo>, String> {
        let (Self { queries, keys, values, .. }, width) = (self, self.values.width);
        let result = match self.keeps_heads {
            true => Heads { width, ..*queries }.shape(),
            false => vec![queries.batch, queries.length, queries.count * width],
        };
        let shapes = match self.projections.is_empty() {
            true => vec![result, keys.shape(), values.shape(), Heads { width: keys.length, ..*queries }.shape()],
            false => vec![result, [vec![2], keys.shape()].concat()],
        };
        shapes.into_iter().map(|shape| TensorInfo::new(self.element, shape)).collect()
    }

    /// The GEMMs as in an unfused export: K is transposed beforehand, and the heads of K and V are repeated for GQA.
    pub fn gemms(mut self) -> Vec<MatMul> {
        let Self { queries, keys, values, element, .. } = self;
        let sizes = [[queries.length, keys.length, queries.width], [queries.length, values.width, keys.length]];
        let batch = product(&[queries.batch, queries.count]);
        self.projections.extend(sizes.map(|sizes| MatMul::part(sizes, [false; 2], batch, [element; 2])));
        self.projections
    }
}

/// The output and the state of `LinearAttention`.
pub fn linear(ctx: &NodeContext) -> Result<Vec<TensorInfo>, String> {
    let (queries, has_own_count) = (Heads::of(ctx, 0, "q_num_heads")?, ctx.flag("v_num_heads"));
    let values = Heads::of(ctx, 2, if has_own_count { "v_num_heads" } else { "kv_num_heads" })?;
    let heads = if has_own_count { values.count } else { queries.count };
    let shapes =
        [vec![queries.batch, queries.length, heads * values.width], Heads { length: queries.width, ..values }.shape()];
    shapes.into_iter().map(|shape| ctx.input(0)?.shaped(shape)).collect()
}
