//! A map: an elementwise expression of some tensors, fused into one kernel.

mod example;
mod layout_class;
mod packs;
#[cfg(test)]
mod tests;
mod text;

use layout_class::{AlignmentClass, LayoutClass};

use super::group::round_up;
use super::problem::{Adapter, Problem, require};
use super::stream::{self, MAX_RANK};
use super::{Op, Operand};
use crate::types::{Config, Description, Dtype, Expr, Family, Plan, View, view};

pub static FAMILIES: [&Family; 1] = [&packs::FAMILY];

/// The most elements of one problem, which kernels count in 32 bits.
pub const MAX_ELEMENTS: usize = 1 << 30;

/// The names of a problem's inputs. With more inputs, their strides could pass OpenCL's limit on a kernel's arguments.
const INPUTS: [&str; 10] = ["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9"];

/// A map over axes that are in the order of the output's memory. Strides are no part of it: they are the scalars of a
/// call, one for each axis of each operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    /// Its variables are the first of [`INPUTS`], in that order.
    expression: Expr,
    dtype: Dtype,
    /// The type of the output. Only a [conversion](Self::conversion) changes it.
    output: Dtype,
    shape: Vec<usize>,
    /// The inputs, and then the output.
    layouts: Vec<LayoutClass>,
}

impl Map {
    /// The problem for some views, and its scalars. There is a view for each variable and then one for the output. All
    /// have one shape, which is not empty.
    pub fn canonicalize(expression: &Expr, dtype: Dtype, views: &[View]) -> Result<(Self, Vec<i64>), String> {
        let views = view::merged(views);
        let layouts = views.iter().map(|view| LayoutClass::of(view, dtype)).collect();
        let strides = views.iter().flat_map(|view| &view.strides).map(|&stride| stride as i64).collect();
        Ok((Self::new(expression, dtype, views[0].shape.to_vec(), layouts)?, strides))
    }

    /// Whether one kernel converts the first type to the second. The two 16-bit types must go through `f32`.
    fn converts(dtypes @ [dtype, output]: [Dtype; 2]) -> bool {
        let is_real = |dtype: &Dtype| !dtype.is_complex() && dtype.check_is_general().is_ok();
        dtype != output && dtypes.iter().all(is_real) && dtypes.map(Dtype::size) != [2; 2]
    }

    /// A copy of contiguous elements into another type.
    pub fn conversion(dtypes @ [dtype, output]: [Dtype; 2], elements: usize) -> Result<Self, String> {
        require(Self::converts(dtypes), || format!("no kernel converts from {dtype} to {output}"))?;
        let layouts = vec![LayoutClass { axes: vec![0], alignment: AlignmentClass::Flat }; 2];
        Ok(Self { output, ..Self::new(&Expr::variable(INPUTS[0]), dtype, vec![elements], layouts)? })
    }

    fn new(expression: &Expr, dtype: Dtype, shape: Vec<usize>, layouts: Vec<LayoutClass>) -> Result<Self, String> {
        dtype.check_is_general()?;
        let (variables, rank) = (expression.variables(), shape.len());
        require(variables.len() <= INPUTS.len(), || {
            format!("a map takes at most {} inputs, and this has {}", INPUTS.len(), variables.len())
        })?;
        require(rank <= MAX_RANK, || format!("a map takes at most {MAX_RANK} separate axes, and this has {rank}"))?;
        require(view::elements(&shape) <= MAX_ELEMENTS as u128, || format!("it has over {MAX_ELEMENTS} elements"))?;
        let numbered = |name: &str| variables.iter().position(|&own| own == name).map(|at| Expr::variable(INPUTS[at]));
        let map = Self { expression: expression.substitute_all(numbered), dtype, output: dtype, shape, layouts };
        match dtype {
            _ if map.is_copy() => {}
            Dtype::I32 | Dtype::U32 => require(expression.suits_integers(dtype == Dtype::I32), || {
                format!("{dtype} has only + - *, comparisons, logic, min, max and relu, and integers up to 2^24")
            })?,
            _ => require(!dtype.is_integer() && !dtype.is_complex(), || {
                format!("an expression takes f32, f64, f16, bf16, i32 or u32, not {dtype}")
            })?,
        }
        Ok(map)
    }

    /// What it computes. Its variables are its inputs, in order.
    pub fn expression(&self) -> &Expr {
        &self.expression
    }

    /// Its [operands](Problem::operands) as views over its axes, with the output last.
    pub fn views(&self) -> Vec<View> {
        self.layouts.iter().map(|layout| layout.dense_view(&self.shape)).collect()
    }

    /// Whether it only moves its input, or converts it.
    pub fn is_copy(&self) -> bool {
        self.expression == Expr::variable(INPUTS[0])
    }

    fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    fn inputs(&self) -> &[LayoutClass] {
        &self.layouts[..self.layouts.len() - 1]
    }

    fn distance(&self, other: &Self) -> f64 {
        if stream::is_launch_bound(self.flops()) && self.rounded() == other.rounded() {
            return stream::distance(self.elements(), other.elements()).min(1.0);
        }
        let has_loose = |map: &Self| {
            let is_loose = |layout: &&LayoutClass| layout.alignment == AlignmentClass::Loose;
            map.layouts.iter().filter(is_loose).any(|layout| layout.has(map.shape.len() - 1))
        };
        let sizes_differ = self.dtypes().map(Dtype::size) != other.dtypes().map(Dtype::size);
        let differences = [
            (sizes_differ || has_loose(self) != has_loose(other), f64::INFINITY),
            (self.layouts != other.layouts, 1.0),
            (self.expression != other.expression, 0.5),
        ];
        let differences = differences.into_iter().filter(|(differs, _)| *differs).map(|(_, distance)| distance);
        stream::distance(self.elements(), other.elements()) + differences.sum::<f64>()
    }
}

impl Problem for Map {
    fn families(&self) -> &'static [&'static Family] {
        &FAMILIES
    }

    fn dtypes(&self) -> [Dtype; 2] {
        [self.dtype, self.output]
    }

    /// One for each element, whatever the expression.
    fn flops(&self) -> f64 {
        self.elements() as f64
    }

    fn operands(&self) -> Vec<Operand> {
        let names = INPUTS[..self.inputs().len()].iter().map(|name| (*name, self.dtype)).chain([("y", self.output)]);
        let shapes = self.layouts.iter().map(|layout| layout.arrange(&self.shape));
        names.zip(shapes).map(|((name, dtype), shape)| Operand::dense(name, dtype, &shape)).collect()
    }

    fn strides(&self) -> Vec<i64> {
        self.views().into_iter().flat_map(|view| view.strides).map(|stride| stride as i64).collect()
    }

    fn plan(&self, config: &Config, device: &Description) -> Result<Plan, String> {
        packs::plan(self, config, device)
    }

    fn smoke_test(&self, config: &Config, device: &Description) -> Result<(Op, Plan), String> {
        packs::smoke_test(self, config, device).map(|(small, plan)| (Op::Map(small), plan))
    }

    fn defaults(&self, device: &Description) -> Vec<Config> {
        packs::defaults(self, device)
    }

    fn config_adapter<'a>(&'a self, _: &'a Description) -> Adapter<'a> {
        Box::new(|other, winner| match other {
            Op::Map(other) => stream::transferred(winner, self.distance(other)),
            _ => None,
        })
    }

    fn rounded(&self) -> Op {
        let mut map = Self { shape: self.shape.iter().copied().map(round_up).collect(), ..self.clone() };
        if stream::is_launch_bound(self.flops()) {
            map.shape.fill(0);
            map.layouts.iter_mut().for_each(|layout| layout.alignment = AlignmentClass::Loose);
        }
        Op::Map(map)
    }
}
