//! The convolution of images with filters, as networks use it.

mod geometry;
mod text;

pub use geometry::Geometry;

use super::gemm::Math;
use super::problem::{Borrow, Problem, require};
use super::{Op, Operand};
use crate::config::{Config, Family};
use crate::device::Description;
use crate::dtype::Dtype;
use crate::plan::Plan;

/// A convolution of dense tensors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    geometry: Geometry,
    math: Math,
    winograd: bool,
}

impl Conv {
    /// With `winograd`, the caller permits that algorithm.
    pub fn new(geometry: Geometry, math: Math, winograd: bool) -> Result<Self, String> {
        geometry.check()?;
        require(!math.dtype.is_complex(), || format!("a convolution cannot be of {}", math.dtype))?;
        let suits = (geometry.filter, geometry.stride, geometry.dilation) == ([3; 2], [1; 2], [1; 2]);
        Ok(Self { geometry, math: Math { widens: false, ..math }.canonical(), winograd: winograd && suits })
    }
}

impl Problem for Conv {
    fn families(&self) -> &'static [&'static Family] {
        &[]
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.math.dtype; 2]
    }

    fn flops(&self) -> f64 {
        2.0 * self.geometry.y_shape().iter().product::<usize>() as f64 * self.geometry.terms() as f64
    }

    fn operands(&self) -> Vec<Operand> {
        let Geometry { .. } = self.geometry;
        vec![Operand::dense("y", self.math.dtype, &self.geometry.y_shape())]
    }

    fn plan(&self, _: &Config, _: &Description) -> Result<Plan, String> {
        Err("it has no kernel for a convolution".to_owned())
    }

    fn miniature(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        Ok((Op::Conv(self.clone()), self.plan(config, device)?))
    }

    fn defaults(&self, _: &Description) -> Vec<Config> {
        Vec::new()
    }

    fn borrower<'a>(&'a self, _: &'a Description) -> Borrow<'a> {
        Box::new(|_, _| None)
    }
}
