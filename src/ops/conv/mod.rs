//! The convolution of images with filters, as networks use it. All its kernels but one are those of a product.

mod direct;
mod example;
mod geometry;
mod implicit;
mod lowering;
mod selection;
#[cfg(test)]
mod tests;
mod text;
mod winograd;

use std::sync::LazyLock;

pub use geometry::Geometry;
pub use winograd::transform_filters;

use super::epilogue::{Fusion, SIDES, Spread};
use super::gemm::{self, Math};
use super::group::round_up;
use super::problem::{Borrow, Problem, check_work_items, require};
use super::{Op, Operand, SelfTest};
use crate::types::{Config, Description, Dtype, Family, Plan, Precision};

/// A bias has a number for each filter, and a residual is shaped as the output is.
pub const SPREADS: [Spread; 2] = [Spread { down: true, across: false }, Spread { down: true, across: true }];

/// Those of a product, and then its own. Winograd's are last.
pub static FAMILIES: LazyLock<Vec<&Family>> =
    LazyLock::new(|| [&gemm::FAMILIES[..], &[&direct::FAMILY], &winograd::OUTER].concat());

/// Whether Winograd's algorithm competes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Winograd {
    Forbidden,
    Permitted,
    /// It does, and the caller has its transform of the filters.
    Kept,
}

/// A convolution of dense tensors. Its operands are x, w, the sides that are given, the transformed filters if they are
/// kept, and y. Its scalars must be 1 and 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    geometry: Geometry,
    math: Math,
    winograd: Winograd,
    fusion: Fusion,
    is_aligned: bool,
}

impl Conv {
    /// With `winograd`, the caller permits that algorithm. It competes for plain 3x3 filters of `f32` and `f64`.
    pub fn new(geometry: Geometry, math: Math, winograd: bool) -> Result<Self, String> {
        geometry.check()?;
        require(!math.dtype.is_complex(), || format!("a convolution cannot be of {}", math.dtype))?;
        let suits = (geometry.filter, geometry.stride, geometry.dilation) == ([3; 2], [1; 2], [1; 2])
            && math.dtype == math.dtype.sum()
            && !geometry.w_shape().contains(&0);
        let winograd = if winograd && suits { Winograd::Permitted } else { Winograd::Forbidden };
        let math = Math { widens: false, ..math }.canonical();
        Ok(Self { geometry, math, winograd, fusion: Fusion::default(), is_aligned: true })
    }

    /// The same with a finish, whose sides have the [`SPREADS`].
    pub fn fused(self, fusion: Fusion) -> Result<Self, String> {
        fusion.check(self.math.dtype)?;
        Ok(Self { fusion, ..self })
    }

    /// The same with the result of [`transform_filters`] for an operand, if Winograd's algorithm competes.
    pub fn with_kept_filters(self) -> Self {
        Self { winograd: if self.permits_winograd() { Winograd::Kept } else { self.winograd }, ..self }
    }

    /// The same in buffers that start anywhere.
    #[cfg(feature = "bindings")]
    pub fn unaligned(self) -> Self {
        Self { is_aligned: false, ..self }
    }

    /// Its sizes.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// Its finish.
    pub fn fusion(&self) -> &Fusion {
        &self.fusion
    }

    /// Whether every operand starts where the widest load can.
    pub fn is_aligned(&self) -> bool {
        self.is_aligned
    }

    /// Whether Winograd's algorithm competes for it.
    pub fn permits_winograd(&self) -> bool {
        self.winograd != Winograd::Forbidden
    }

    /// Whether the transformed filters are among its operands.
    pub fn keeps_filters(&self) -> bool {
        self.winograd == Winograd::Kept
    }

    /// The widest aligned load from rows of this length, in one of the caller's operands.
    fn alignment(&self, length: usize) -> u32 {
        if self.is_aligned { 1 << (length | self.math.dtype.widest_load() as usize).trailing_zeros() } else { 1 }
    }

    /// Its operands' names and shapes. Each shape has an axis for the groups, and one for all that follows the last
    /// axis along which an example repeats.
    fn tensors(&self) -> Vec<(&'static str, Vec<usize>)> {
        let (Geometry { batch, groups, .. }, [filters, channels]) = (self.geometry, self.geometry.per_group());
        let [taps, pixels, outputs] = self.geometry.areas();
        let y = vec![batch, groups, filters, outputs];
        let sides = SIDES.into_iter().zip([vec![groups, filters], y.clone()]).zip(self.fusion.spreads());
        [("x", vec![batch, groups, channels * pixels]), ("w", vec![groups, filters, channels * taps])]
            .into_iter()
            .chain(sides.filter_map(|(tensor, spread)| spread.and(Some(tensor))))
            .chain(
                self.keeps_filters()
                    .then(|| ("the transformed filters", winograd::filters_shape(&self.geometry).into())),
            )
            .chain([("y", y)])
            .collect()
    }
}

impl Problem for Conv {
    fn families(&self) -> &'static [&'static Family] {
        if self.permits_winograd() { &FAMILIES } else { &FAMILIES[..FAMILIES.len() - winograd::OUTER.len()] }
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.math.dtype; 2]
    }

    /// Those of the direct sum, whatever the algorithm. An empty image has none, and so is never tuned.
    fn flops(&self) -> f64 {
        if self.geometry.input.contains(&0) {
            return 0.0;
        }
        2.0 * self.geometry.y_shape().iter().product::<usize>() as f64 * self.geometry.terms() as f64
    }

    fn operands(&self) -> Vec<Operand> {
        let operand = |(name, shape): (&'static str, Vec<usize>)| Operand::dense(name, self.math.dtype, &shape);
        self.tensors().into_iter().map(operand).collect()
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        let plan =
            if direct::owns(config) { direct::plan(self, config, device) } else { self.lower(config)?.plan(device) };
        plan.and_then(check_work_items)
    }

    fn miniature(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        match direct::owns(config) {
            true => direct::miniature(self, config, device),
            false => self.lower(config)?.miniature(device),
        }
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        selection::defaults(self, device)
    }

    fn borrower<'a>(&'a self, device: &'a Description) -> Borrow<'a> {
        selection::borrower(self, device)
    }

    /// The channels are a model's own, and only the batch and the images vary from call to call.
    fn rounded(&self) -> Op {
        let Geometry { batch, input, .. } = self.geometry;
        let geometry = Geometry { batch: round_up(batch), input: input.map(round_up), ..self.geometry };
        Op::Conv(Self { geometry, is_aligned: false, ..self.clone() })
    }

    fn precision(&self) -> Precision {
        self.math.precision
    }

    fn self_test(&self, config: &Config, device: &Description) -> Option<SelfTest> {
        let lowered = self.lower(config).ok()?;
        lowered.gemm.self_test(&lowered.config, device)
    }
}
