//! Attention: y = softmax(scale · q · kᵀ + mask) · v for each head, where several heads may share K and V.

mod example;
mod flash;
pub(super) mod kernel;
mod text;

use kernel::{AttentionFamily, Kernel};

use super::group::round_up;
use super::problem::{Adapter, Problem, require};
use super::{Op, Operand, SelfTest, stream, vendors};
use crate::os::fork::Lazy;
use crate::types::{Config, Description, Dtype, Family, Plan, View};

/// The defaults of an earlier family come first.
static ALL: Lazy<Vec<&AttentionFamily>> = Lazy::new(|| [&vendors::ATTENTION_FAMILIES[..], &[&flash::FLASH]].concat());

pub static FAMILIES: Lazy<Vec<&Family>> = Lazy::new(|| ALL.iter().map(|entry| entry.family).collect());

/// The most keys, and the most rows in all. Kernels count both in 32 bits.
const MAX_SIZE: usize = 1 << 30;

/// The longest head. A tile's rows must fit in local memory and in registers.
const MAX_DEPTH: usize = 256;

/// q is of `f32` and the mask of `f16`. Its scalars are the scale, and three strides for each operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub(super) batch: usize,
    pub(super) kv_heads: usize,
    /// The query heads that share each head of K and V.
    pub(super) group: usize,
    pub(super) queries: usize,
    pub(super) keys: usize,
    /// The elements in a head's query, key and value.
    pub(super) depth: usize,
    /// The type of K and V.
    pub(super) dtype: Dtype,
    output: Dtype,
    has_mask: bool,
}

impl Attention {
    /// The problem for the views of q, k, v, perhaps a mask, and y, and their strides. Each has the axes batch entry,
    /// head, row and element, and none is empty. A row of the mask has an element for each key.
    #[cfg(feature = "bindings")]
    pub fn canonicalize(operands: &[(Dtype, &View)]) -> Result<(Self, Vec<i64>), String> {
        let &[(Dtype::F32, q), (dtype, k), (v_dtype, v), ref mask @ .., (output, y)] = operands else {
            return Err("it takes q of f32, k, v and y".to_owned());
        };
        let (&[batch, heads, queries, depth], &[_, kv_heads, keys, _]) = (&q.shape[..], &k.shape[..]) else {
            return Err("its operands have four axes".to_owned());
        };
        let shapes_agree = k.shape[..] == [batch, kv_heads, keys, depth] && v.shape == k.shape && y.shape == q.shape;
        require(shapes_agree && heads.is_multiple_of(kv_heads), || "its operands' shapes do not agree".to_owned())?;
        require(v_dtype == dtype, || "k and v must have one type".to_owned())?;
        let is_mask = |&(dtype, view): &(Dtype, &View)| {
            dtype == Dtype::F16
                && view.shape[..] == [batch, heads, queries, keys]
                && (keys == 1 || view.strides[3] == 1)
        };
        require(mask.iter().all(is_mask), || {
            "its mask must be of f16, with a contiguous row for each query".to_owned()
        })?;
        let is_aligned = |(view, width): (&View, usize)| {
            let outer = view.axes().take(3).filter(|&(length, _)| length > 1).map(|(_, stride)| stride.unsigned_abs());
            view.strides[3] == 1 && outer.chain([view.offset]).all(|elements| elements.is_multiple_of(width))
        };
        require([(q, 4), (k, 8), (v, 8), (y, 4)].into_iter().all(is_aligned), || {
            "its rows are not aligned".to_owned()
        })?;

        let (group, has_mask) = (heads / kv_heads, !mask.is_empty());
        let attention = Self { batch, kv_heads, group, queries, keys, depth, dtype, output, has_mask }.checked()?;
        Ok((attention, strides(operands.iter().map(|(_, view)| *view))))
    }

    fn checked(self) -> Result<Self, String> {
        let is_known = |dtype: Dtype| dtype.accumulator() == Dtype::F32 && Dtype::ALL.contains(&dtype);
        require(is_known(self.dtype) && is_known(self.output), || "its types are f32, f16 and bf16".to_owned())?;
        require(self.depth.is_multiple_of(8) && self.depth <= MAX_DEPTH, || {
            format!("a head has {} elements, but must have a multiple of 8, up to {MAX_DEPTH}", self.depth)
        })?;
        let rows = [self.batch, self.kv_heads, self.group].into_iter().fold(self.queries, usize::saturating_mul);
        require(rows.max(self.keys) <= MAX_SIZE, || format!("it takes at most {MAX_SIZE} keys, and as many queries"))?;
        Ok(self)
    }

    /// The rows that share a head of K and V.
    pub(super) fn rows(&self) -> usize {
        self.queries * self.group
    }

    /// Its operands' names, types and shapes, with the query heads as two axes. All heads share a test's mask.
    fn shapes(&self) -> Vec<(&'static str, Dtype, [usize; 5])> {
        let Self { batch, kv_heads, group, queries, keys, depth, dtype, .. } = *self;
        let (q, kv) = ([batch, kv_heads, group, queries, depth], [batch, kv_heads, 1, keys, depth]);
        let mask = self.has_mask.then_some(("mask", Dtype::F16, [batch, 1, 1, queries, keys]));
        let inputs = [("q", Dtype::F32, q), ("k", dtype, kv), ("v", dtype, kv)];
        inputs.into_iter().chain(mask).chain([("y", self.output, q)]).collect()
    }

    fn kernel(&self, config: &Config, device: &Description) -> Result<Kernel, String> {
        (AttentionFamily::of(config, &ALL)?.kernel)(self, config, device)
    }

    /// The rows decide the tile. The keys and the heads only decide the splits, which a plan works out for itself.
    fn distance(&self, other: &Self) -> f64 {
        let tile = |attention: &Self| attention.rows().min(256).next_power_of_two();
        let is_alike = (self.depth, self.dtype.size(), tile(self)) == (other.depth, other.dtype.size(), tile(other));
        let work = |attention: &Self| attention.batch * attention.kv_heads * attention.rows();
        let distance = stream::distance(self.keys, other.keys) + stream::distance(work(self), work(other));
        if is_alike { distance } else { f64::INFINITY }
    }
}

/// The strides of the first three axes of each view.
fn strides<'a>(views: impl Iterator<Item = &'a View>) -> Vec<i64> {
    views.flat_map(|view| &view.strides[..3]).map(|&stride| stride as i64).collect()
}

impl Problem for Attention {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.dtype, self.output]
    }

    /// Those of its two GEMMs, masked keys included.
    fn flops(&self) -> f64 {
        4.0 * (self.batch * self.kv_heads * self.rows()) as f64 * self.keys as f64 * self.depth as f64
    }

    fn operands(&self) -> Vec<Operand> {
        self.shapes().into_iter().map(|(name, dtype, shape)| Operand::dense(name, dtype, &shape)).collect()
    }

    fn strides(&self) -> Vec<i64> {
        let view = |(_, _, [batch, heads, group, rows, length]): (_, _, [usize; 5])| {
            let mut view = View::dense(&[batch, heads * group, rows, length]);
            view.strides[1] *= isize::from(heads * group > 1);
            view
        };
        strides(Vec::from_iter(self.shapes().into_iter().map(view)).iter())
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        let kernel = self.kernel(config, device)?;
        kernel.plan(self, kernel.choose_splits(self, device), device)
    }

    /// Two batch entries and two heads, a partial tile, and two splits, of which the second ends in a partial block.
    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        let kernel = self.kernel(config, device)?;
        let (queries, keys) = (kernel.tile_rows as usize / 3 + 1, 9 * kernel.block as usize + 5);
        let small = Self { batch: 2, kv_heads: 2, group: 3, queries, keys, ..self.clone() };
        kernel.plan(&small, 2, device).map(|plan| (Op::Attention(small), plan))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        ALL.iter().flat_map(|family| (family.defaults)(self, device)).collect()
    }

    fn config_adapter<'a>(&'a self, _: &'a Description) -> Adapter<'a> {
        Box::new(|other, winner| match other {
            Op::Attention(other) => stream::transferred(winner, self.distance(other)),
            _ => None,
        })
    }

    fn rounded(&self) -> Op {
        let [batch, queries, keys] = [self.batch, self.queries, self.keys].map(usize::next_power_of_two);
        Op::Attention(Self { batch, queries, keys, kv_heads: round_up(self.kv_heads), ..self.clone() })
    }

    fn self_tests(&self, config: &Config, device: &Description) -> Vec<SelfTest> {
        let test = || (AttentionFamily::of(config, &ALL).ok()?.self_test)(&self.kernel(config, device).ok()?, device);
        test().into_iter().collect()
    }
}
