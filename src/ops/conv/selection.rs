//! Which configs are likely to suit a convolution, before any has been measured on it.

use super::lowering::Form;
use super::{Conv, winograd};
use crate::config::Config;
use crate::device::Description;
use crate::ops::Op;
use crate::ops::gemm::kinship::{REACH, distance, loan};
use crate::ops::gemm::{interleaved, matrix};
use crate::ops::problem::{Borrow, Problem};

fn time(conv: &Conv, config: &Config, device: &Description) -> Option<f64> {
    conv.lower(config).ok()?.time(device)
}

/// Those of its product, among which go the matrix units' and Winograd's by their estimates.
pub fn defaults(conv: &Conv, device: &Description) -> Vec<Config> {
    let gemm = conv.product(conv.portable_form());
    let time = |config: &Config| time(conv, config, device);
    let rivals = matrix::ranked(matrix::candidates(&gemm, device).chain(winograd_defaults(conv, device)), time);
    interleaved(gemm.portable_defaults(device), rivals, time)
}

/// The best few of the family that suits the product in the middle. Estimates do not compare families on a CPU.
fn winograd_defaults(conv: &Conv, device: &Description) -> Vec<Config> {
    const FEW: usize = 6;
    if !conv.permits_winograd() {
        return Vec::new();
    }
    let gemm = conv.product(Form::Winograd);
    let fitting = gemm.portable_defaults(device).into_iter().filter(|config| gemm.plan(config, device).is_ok());
    let best: Vec<Config> = fitting.take(FEW).collect();
    let alike = best.iter().filter(|config| config.family().name == best[0].family().name);
    alike.filter_map(winograd::outer_config).collect()
}

/// Two convolutions are as near as the products that the winner makes of them.
pub fn borrower<'a>(conv: &'a Conv, device: &'a Description) -> Borrow<'a> {
    let best = conv.defaults(device).into_iter().find(|config| conv.plan(config, device).is_ok());
    let rival = best.and_then(|config| time(conv, &config, device)).unwrap_or(f64::INFINITY);
    Box::new(move |other, winner| {
        let Op::Conv(other) = other else { return None };
        let (own, theirs) = (conv.lower(winner).ok()?, other.lower(winner).ok()?);
        let distance = Some(distance(&own.gemm, &theirs.gemm)).filter(|distance| *distance < REACH)?;
        let config = own.gemm.adapt(own.config, device).in_family(winner.family());
        let time = time(conv, &config, device)?;
        let is_alike = (conv.math.precision, conv.winograd) == (other.math.precision, other.winograd);
        loan(config, distance, [time, rival], is_alike)
    })
}
