//! The gradients of maps and reductions.

use super::{Calls, Named, Tensor};
use crate::error::{Error, Result};
use crate::ops::reduce::Reduction;
use crate::types::{Expr, view};

/// The variable for the gradient of the result. No text parses to it, so no input of a caller's can be meant.
const UPSTREAM: &str = "∂y";

/// The gradient by the map's input that has this `shape`, as a new tensor. `slope` is the map's derivative by it.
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
    if slope.is_one() {
        return Ok(None);
    }
    let factors = |name: &str| Some(if name == "dy" { Expr::variable(UPSTREAM) } else { slope.clone() });
    // Behind a branch that is not taken, one factor is 0 and the other may be infinite.
    let product = "dy == 0 or slope == 0 ? 0 : dy * slope".parse::<Expr>()?.substitute_all(factors);
    calls.map(&product, &[inputs, &[(UPSTREAM, dy)]].concat(), dy.shape()).map(Some)
}

/// The gradient by a reduction's input, which has this shape. `x` gives that input, and is called only if it is needed.
/// `dy` has the same axes, with a length of 1 for those that were reduced.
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
            map("wins == 0 ? 0 : dy * (wins / ties)", &[("wins", &wins), ("ties", &over_axes(Reduction::Sum, &wins)?)])
        }
        Reduction::Product => of_product(calls, &x()?, dy),
        Reduction::All | Reduction::Any => {
            Err(Error::invalid("reduction", &reduction.to_string(), "it has no gradient"))
        }
    }
}

/// Splits a factor `x` into `m` · 2^`e`, with |`m`| near 1. A 0, an infinity or a NaN is `special`, and counts as 1.
const FACTOR: &str = "special = not (x != 0 and abs(x) < inf); r = special ? 1 : x;
    e = round(log(abs(r)) * 1.4426950408889634); h = floor(e / 2); m = r * pow(2, -h) * pow(2, h - e);";

/// `dy` times the product of the other factors. The whole product may overflow where this does not, so mantissas and
/// exponents are combined separately. Where thousands of mantissas leave the range, the plain product serves.
const OTHERS: &str = "k = exponents - e; t = round(k / 3); p = pow(2, t);
    in_range = abs(mantissas) > 1e-30 and abs(mantissas) < 1e30;
    regular = in_range ? dy * p * (mantissas / m) * p * pow(2, k - 2 * t) : dy * (plain / r);
    signs = sign(mantissas) * (x == 0 ? 1 : sign(x));
    dy == 0 ? 0 : count == special ? regular : specials == 0 ? 0 : dy * signs * specials";

fn of_product<C: Calls>(calls: &C, x: &Tensor<C>, dy: &Tensor<C>) -> Result<Tensor<C>> {
    let map = |text: &str, inputs: &Named<'_, C>| calls.map(&format!("{FACTOR} {text}").parse()?, inputs, x.shape());
    let combined = |reduction, text| calls.reduce(reduction, &map(text, &[("x", x)])?, dy.shape());
    let inputs = [
        ("mantissas", &combined(Reduction::Product, "m")?),
        ("exponents", &combined(Reduction::Sum, "e")?),
        ("plain", &combined(Reduction::Product, "r")?),
        ("specials", &combined(Reduction::Product, "special ? x : 1")?),
        ("count", &combined(Reduction::Sum, "special")?),
        ("x", x),
        ("dy", dy),
    ];
    map(OTHERS, &inputs)
}
