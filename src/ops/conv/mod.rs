//! The convolution of images with filters, as networks use it. Every family but `direct` lowers it to a GEMM.

mod direct;
mod example;
mod geometry;
mod implicit;
mod lowering;
pub(super) mod phase;
mod selection;
#[cfg(test)]
mod tests;
mod text;
mod transposed;
mod window;
mod winograd;

pub use geometry::Geometry;
pub use transposed::{Layer, PhaseConvolution};
pub use window::{Window, Windows};
pub use winograd::transform_filters;

use super::epilogue::{Epilogue, Role};
use super::gemm::{self, Math};
use super::group::round_up;
use super::problem::{Adapter, Problem, check_work_items, require};
use super::{Op, Operand, SelfTest};
use crate::os::fork::Lazy;
use crate::types::{Config, Description, Dtype, Family, Plan, Precision};

/// Whether each epilogue input varies with the filter, and with the pixel. A bias has a number for each filter, and a
/// residual is shaped as the output is.
pub const EPILOGUE_AXES: [[bool; 2]; 2] = [[true, false], [true, true]];

/// The GEMM families, then `direct`, and last Winograd's.
pub static FAMILIES: Lazy<Vec<&Family>> =
    Lazy::new(|| [&gemm::FAMILIES[..], &[&direct::FAMILY], &winograd::OUTER].concat());

/// Whether Winograd's algorithm competes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Winograd {
    Forbidden,
    Permitted,
    /// It competes, and the caller has kept its transform of the filters.
    Kept,
}

/// A convolution of dense tensors. Its operands are x, w, the epilogue inputs, the transformed filters if they are
/// kept, and y. Its scalars must be 1 and 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    geometry: Geometry,
    math: Math,
    winograd: Winograd,
    epilogue: Epilogue,
    is_aligned: bool,
}

impl Conv {
    /// With `winograd`, the caller permits that algorithm. It competes for plain 3x3 and 5x5 filters of `f32` and
    /// `f64` in NCHW.
    pub fn new(geometry: Geometry, math: Math, winograd: bool) -> Result<Self, String> {
        geometry.check()?;
        math.types
            .input()
            .map_err(|_| format!("a convolution cannot have filters of {}", math.types.b))?
            .check_is_general()?;
        require(!math.types.a.is_complex(), || format!("a convolution cannot be of {}", math.types.a))?;
        let suits =
            winograd::suits(&geometry) && math.types.a == math.types.accumulator && !geometry.w_shape().contains(&0);
        let winograd = if winograd && suits { Winograd::Permitted } else { Winograd::Forbidden };
        let math = Math::new(math.types.a, math.precision).canonical().with_plain_doubles();
        Ok(Self { geometry, math, winograd, epilogue: Epilogue::default(), is_aligned: true })
    }

    /// Adds an epilogue, whose inputs have the [`EPILOGUE_AXES`].
    pub fn with_epilogue(self, epilogue: Epilogue) -> Result<Self, String> {
        epilogue.check(self.math.types)?;
        Ok(Self { epilogue, ..self })
    }

    /// Adds the result of [`transform_filters`] as an operand, if Winograd's algorithm competes.
    pub fn with_kept_filters(self) -> Self {
        Self { winograd: if self.permits_winograd() { Winograd::Kept } else { self.winograd }, ..self }
    }

    /// The same convolution in buffers that may start at any element.
    #[cfg(feature = "bindings")]
    pub fn unaligned(self) -> Self {
        Self { is_aligned: false, ..self }
    }

    /// The same convolution of no more than so many images.
    pub(super) fn with_at_most(&self, images: usize) -> Self {
        Self { geometry: Geometry { batch: self.geometry.batch.min(images), ..self.geometry }, ..self.clone() }
    }

    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    pub fn epilogue(&self) -> &Epilogue {
        &self.epilogue
    }

    /// Whether every operand starts where the widest load can.
    pub fn is_aligned(&self) -> bool {
        self.is_aligned
    }

    pub fn permits_winograd(&self) -> bool {
        self.winograd != Winograd::Forbidden
    }

    /// Whether the transformed filters are among its operands.
    pub fn keeps_filters(&self) -> bool {
        self.winograd == Winograd::Kept
    }

    /// The widest aligned load from rows of this length, in one of the caller's operands.
    fn alignment(&self, length: usize) -> u32 {
        if self.is_aligned { 1 << (length | self.math.types.a.widest_load() as usize).trailing_zeros() } else { 1 }
    }

    /// Its operands' names, types and shapes. Axes are merged as far as the repeats of an example allow.
    fn tensors(&self) -> Vec<(&'static str, Dtype, Vec<usize>)> {
        let (Geometry { batch, groups, .. }, [filters, channels]) = (self.geometry, self.geometry.per_group());
        let ([taps, pixels, outputs], dtype) = (self.geometry.areas(), self.math.types.a);
        let [x, y] = match self.geometry.channels_last {
            true => [vec![batch, pixels, groups * channels], vec![batch, outputs, groups * filters]],
            false => [vec![batch, groups, channels * pixels], vec![batch, groups, filters, outputs]],
        };
        let mut tensors = vec![("x", dtype, x), ("w", dtype, vec![groups, filters, channels * taps])];
        for input in &self.epilogue.inputs {
            let shape = if input.role == Role::Bias { vec![groups, filters] } else { y.clone() };
            tensors.push((input.role.name(), input.dtype, shape));
        }
        if self.keeps_filters() {
            tensors.push(("the transformed filters", dtype, winograd::filters_shape(&self.geometry).into()));
        }
        tensors.push(("y", dtype, y));
        tensors
    }
}

impl Problem for Conv {
    fn families(&self) -> &'static [&'static Family] {
        if self.permits_winograd() { &FAMILIES } else { &FAMILIES[..FAMILIES.len() - winograd::OUTER.len()] }
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.math.types.a; 2]
    }

    /// The operations of a direct convolution, whatever the algorithm. An empty image has none, and so is never tuned.
    fn flops(&self) -> f64 {
        if self.geometry.areas()[1] == 0 {
            return 0.0;
        }
        2.0 * self.geometry.y_shape().iter().product::<usize>() as f64 * self.geometry.gemm_k() as f64
    }

    fn operands(&self) -> Vec<Operand> {
        self.tensors().into_iter().map(|(name, dtype, shape)| Operand::dense(name, dtype, &shape)).collect()
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        let plan =
            if direct::owns(config) { direct::plan(self, config, device) } else { self.lower(config)?.plan(device) };
        plan.and_then(check_work_items)
    }

    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        match direct::owns(config) {
            true => direct::smoke_test(self, config, device),
            false => self.lower(config)?.smoke_test(device),
        }
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        selection::defaults(self, device)
    }

    fn config_adapter<'a>(&'a self, device: &'a Description) -> Adapter<'a> {
        selection::config_adapter(self, device)
    }

    /// The channels are a model's own, and only the batch and the images vary from call to call.
    fn rounded(&self) -> Op {
        let windows = self.geometry.windows.changed(|_, window| Window { input: round_up(window.input), ..window });
        let geometry = Geometry { batch: round_up(self.geometry.batch), windows, ..self.geometry };
        Op::Conv(Self { geometry, is_aligned: false, ..self.clone() })
    }

    fn precision(&self) -> Precision {
        self.math.precision
    }

    fn self_tests(&self, config: &Config, device: &Description) -> Vec<SelfTest> {
        self.lower(config).map(|lowered| lowered.gemm.self_tests(&lowered.config, device)).unwrap_or_default()
    }
}
