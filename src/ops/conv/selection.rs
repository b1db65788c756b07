//! Which configs are likely to suit a convolution, before any has been measured on it.

use super::lowering::Form;
use super::{Conv, direct, winograd};
use crate::ops::Op;
use crate::ops::gemm::distance::{REACH, distance, transferred};
use crate::ops::gemm::interleaved;
use crate::ops::problem::{Adapter, Problem};
use crate::types::{Config, Description};

fn time(conv: &Conv, config: &Config, device: &Description) -> Option<f64> {
    conv.lower(config).ok()?.time(device)
}

/// Those of its product, among which go the rivals' and Winograd's by their estimates. The direct sum goes
/// before all or after all.
pub fn defaults(conv: &Conv, device: &Description) -> Vec<Config> {
    let gemm = conv.product(conv.portable_form());
    let time = |config: &Config| time(conv, config, device);
    let rivals = [gemm.vendor_defaults(device), winograd_defaults(conv, device)].concat();
    let (products, sums) = (interleaved(gemm.portable_defaults(device), rivals, time), direct::defaults(conv));
    if direct::is_best(conv) { [sums, products] } else { [products, sums] }.concat()
}

/// The best few of the family that suits the product in the middle. Estimates do not compare families on a CPU.
fn winograd_defaults(conv: &Conv, device: &Description) -> Vec<Config> {
    const FEW: usize = 6;
    if !conv.permits_winograd() {
        return Vec::new();
    }
    let gemm = conv.product(Form::Winograd);
    let fitting = gemm.portable_defaults(device).into_iter().filter(|config| gemm.plan(config, device).is_ok());
    let best: Vec<Config> = fitting.filter_map(|config| winograd::outer_config(&config)).take(FEW).collect();
    best.iter().filter(|config| config.family().name == best[0].family().name).cloned().collect()
}

/// Two convolutions are as near as the products that the winner makes of them.
pub fn config_adapter<'a>(conv: &'a Conv, device: &'a Description) -> Adapter<'a> {
    let best = conv.defaults(device).into_iter().find(|config| conv.plan(config, device).is_ok());
    // The direct sum has no estimate. Where it is first, it outclasses every product.
    let rival = best.map_or(f64::INFINITY, |config| time(conv, &config, device).unwrap_or(0.0));
    Box::new(move |other, winner| {
        let Op::Conv(other) = other else { return None };
        if direct::owns(winner) {
            return direct::transferred(conv, other, winner, device);
        }
        let (own, theirs) = (conv.lower(winner).ok()?, other.lower(winner).ok()?);
        let distance = Some(distance(&own.gemm, &theirs.gemm)).filter(|distance| *distance < REACH)?;
        let config = own.gemm.adapt(own.config, device).in_family(winner.family());
        let time = time(conv, &config, device)?;
        let is_alike = (conv.math.precision, conv.winograd) == (other.math.precision, other.winograd);
        transferred(config, distance, [time, rival], is_alike)
    })
}
