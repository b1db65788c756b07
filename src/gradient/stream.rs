//! The gradients of maps and reductions.

use super::{Calls, Named, Tensor};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::ops::reduce::Reduction;
use crate::view;

/// The variable for the gradient of the result. No text parses to it, so no input of a caller's can be meant.
const UPSTREAM: &str = "∂y";

/// The gradient by one of a map's inputs, which has this shape, and by which the map has this slope. It is new.
pub fn of_map<C: Calls>(
    calls: &C,
    slope: &Expr,
    inputs: &Named<'_, C>,
    shape: &[usize],
    dy: &Tensor<C>,
) -> Result<Tensor<C>> {
    match times_slope(calls, slope, inputs, dy)? {
        Some(product) if product.shape() == shape => Ok(product),
        product => calls.sum_to(product.as_ref().unwrap_or(dy), shape),
    }
}

/// `dy` times an expression of some inputs, or `None` if that expression is 1.
pub(super) fn times_slope<C: Calls>(
    calls: &C,
    slope: &Expr,
    inputs: &Named<'_, C>,
    dy: &Tensor<C>,
) -> Result<Option<Tensor<C>>> {
    if *slope == "1".parse()? {
        return Ok(None);
    }
    let factors = |name: &str| Some(if name == "dy" { Expr::variable(UPSTREAM) } else { slope.clone() });
    let product = "dy * slope".parse::<Expr>()?.substitute_all(factors);
    calls.map(&product, &[inputs, &[(UPSTREAM, dy)]].concat(), dy.shape()).map(Some)
}

/// The gradient by a reduction's input, which has this shape, and which `x` gives if it matters. `dy` has the same
/// axes, with a length of 1 for those that were reduced.
pub fn of_reduction<C: Calls>(
    calls: &C,
    reduction: Reduction,
    (shape, x): (&[usize], impl FnOnce() -> Result<Tensor<C>>),
    dy: &Tensor<C>,
) -> Result<Tensor<C>> {
    let over_axes = |reduction, tensor: &Tensor<C>| calls.reduce(reduction, tensor, dy.shape());
    let map = |text: &str, inputs: &Named<'_, C>| calls.map(&text.parse()?, &[inputs, &[("dy", dy)]].concat(), shape);
    match reduction {
        Reduction::Sum => map("dy", &[]),
        Reduction::Mean => map(&format!("dy / {}", view::elements(shape) / view::elements(dy.shape()).max(1)), &[]),
        Reduction::Max | Reduction::Min => {
            let x = x()?;
            // The scale cancels. It keeps a count of ties within the range of `f16`.
            let wins = map("(x == y) / 16384", &[("x", &x), ("y", &over_axes(reduction, &x)?)])?;
            map("wins * (dy / ties)", &[("wins", &wins), ("ties", &over_axes(Reduction::Sum, &wins)?)])
        }
        Reduction::Product => {
            let x = x()?;
            let rest = over_axes(Reduction::Product, &map("x == 0 ? 1 : x", &[("x", &x)])?)?;
            let zeros = over_axes(Reduction::Sum, &map("x == 0", &[("x", &x)])?)?;
            let others = "dy * (zeros == 0 ? rest / x : zeros == 1 and x == 0 ? rest : 0)";
            map(others, &[("x", &x), ("rest", &rest), ("zeros", &zeros)])
        }
        Reduction::All | Reduction::Any => {
            Err(Error::invalid("reduction", &reduction.to_string(), "it has no gradient"))
        }
    }
}
