//! Attention, as ONNX and ONNX Runtime fuse it.

use super::context::{Domain, Step, counted};
use super::matmul::Product;
use super::tensor::{Fact, Size, product};
use crate::onnx::element::ElementType;

/// A batch of sequences, as it is once its heads are told apart.
#[derive(Clone, Copy)]
struct Heads {
    batch: Size,
    count: Size,
    length: Size,
    width: Size,
}

impl Heads {
    /// From `[batch, heads, length, width]`, or from `[batch, length, heads · width]` and the attribute that counts
    /// them.
    fn of(step: &Step, position: usize, counter: &str) -> Result<Self, String> {
        match step.input(position)?.shape[..] {
            [batch, count, length, width] => Ok(Self { batch, count, length, width }),
            [batch, length, all] => Self::split([batch, length, all], step.count(counter)?),
            // Queries, keys and values may be packed into one input.
            [batch, length, count, _, width] => Ok(Self { batch, count, length, width }),
            ref shape => Err(format!("its input {position} is {shape:?}, which is no batch of sequences")),
        }
    }

    fn split([batch, length, all]: [Size; 3], count: Size) -> Result<Self, String> {
        match all % count {
            0 => Ok(Self { batch, count, length, width: all / count }),
            _ => Err(format!("{all} features do not divide into {count} heads")),
        }
    }

    fn shape(self) -> Vec<Size> {
        vec![self.batch, self.count, self.length, self.width]
    }
}

pub struct Attention {
    element: ElementType,
    queries: Heads,
    /// These two include the past.
    keys: Heads,
    values: Heads,
    /// The GEMMs that make all three, if the operator has them.
    projections: Vec<Product>,
    /// Whether the output has an axis for the heads.
    keeps_heads: bool,
}

impl Attention {
    pub fn of(step: &Step) -> Result<Self, String> {
        let (mut element, mut projections) = (step.element(0)?, Vec::new());
        let ([queries, keys, values], past) = match step.operator() {
            (Domain::Onnx, _) => {
                let [keys, values] = [1, 2].map(|position| Heads::of(step, position, "kv_num_heads"));
                ([Heads::of(step, 0, "q_num_heads")?, keys?, values?], 4)
            }
            (_, "MultiHeadAttention") => {
                let latest = |position| (0..=position).rfind(|&at| step.is_given(at)).unwrap_or(0);
                let [queries, keys, values] = [0, 1, 2].map(|position| Heads::of(step, latest(position), "num_heads"));
                ([queries?, keys?, values?], 6)
            }
            (_, "GroupQueryAttention") => {
                let [own, shared] = [step.count("num_heads")?, step.count("kv_num_heads")?];
                let all = Heads::split(step.shape(0)?, if step.is_given(1) { own } else { own + 2 * shared })?;
                ([own, shared, shared].map(|count| Heads { count, ..all }), 3)
            }
            (_, operator) => {
                let ([batch, length, depth], [_, all], count) =
                    (step.shape(0)?, step.shape(1)?, step.count("num_heads")?);
                let widths =
                    counted("qkv_hidden_sizes", step.ints("qkv_hidden_sizes")?.unwrap_or(vec![all / 3; 3]), 3)?;
                let elements = [element, step.element(1)?];
                projections
                    .extend(widths.iter().map(|&n| Product::part([batch * length, n, depth], [false; 2], 1, elements)));
                let [queries, keys, values] = [0, 1, 2].map(|at| Heads::split([batch, length, widths[at]], count));
                let is_quantized = operator == "QAttention";
                element = if is_quantized { step.element(2)? } else { element };
                ([queries?, keys?, values?], if is_quantized { 8 } else { 4 })
            }
        };
        let earlier = step.optional(past).and_then(|past| past.shape.iter().nth_back(1).copied()).unwrap_or(0);
        // A buffer that is shared with the present has room for the new tokens already.
        let length =
            if step.flag("past_present_share_buffer") { earlier.max(keys.length) } else { earlier + keys.length };
        let keeps_heads = step.operator().0 == Domain::Onnx && step.input(0)?.rank() == 4;
        let [keys, values] = [keys, values].map(|heads| Heads { length, ..heads });
        Ok(Self { element, queries, keys, values, projections, keeps_heads })
    }

    /// The result, the present keys and values, and the scores.
    pub fn outputs(&self) -> Result<Vec<Fact>, String> {
        let (Self { queries, keys, values, .. }, width) = (self, self.values.width);
        let result = match self.keeps_heads {
            true => Heads { width, ..*queries }.shape(),
            false => vec![queries.batch, queries.length, queries.count * width],
        };
        let shapes = match self.projections.is_empty() {
            true => vec![result, keys.shape(), values.shape(), Heads { width: keys.length, ..*queries }.shape()],
            false => vec![result, [vec![2], keys.shape()].concat()],
        };
        shapes.into_iter().map(|shape| Fact::new(self.element, shape)).collect()
    }

    /// As exporters write them when they do not fuse: the keys are transposed first, and shared heads are repeated.
    pub fn products(mut self) -> Vec<Product> {
        let Self { queries, keys, values, element, .. } = self;
        let sizes = [[queries.length, keys.length, queries.width], [queries.length, values.width, keys.length]];
        let batch = product(&[queries.batch, queries.count]);
        self.projections.extend(sizes.map(|sizes| Product::part(sizes, [false; 2], batch, [element; 2])));
        self.projections
    }
}

/// The result and the state of `LinearAttention`.
pub fn linear(step: &Step) -> Result<Vec<Fact>, String> {
    let (queries, has_own_count) = (Heads::of(step, 0, "q_num_heads")?, step.flag("v_num_heads"));
    let values = Heads::of(step, 2, if has_own_count { "v_num_heads" } else { "kv_num_heads" })?;
    let heads = if has_own_count { values.count } else { queries.count };
    let shapes =
        [vec![queries.batch, queries.length, heads * values.width], Heads { length: queries.width, ..values }.shape()];
    shapes.into_iter().map(|shape| step.input(0)?.shaped(shape)).collect()
}
