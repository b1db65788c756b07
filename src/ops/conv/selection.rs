//! Which configs are likely to suit a convolution, before any has been measured on it.

use super::lowering::Form;
use super::{Conv, direct, winograd};
use crate::ops::Op;
use crate::ops::gemm::distance::{MAX_DISTANCE, distance, transferred};
use crate::ops::gemm::interleaved;
use crate::ops::problem::{Adapter, Problem};
use crate::types::{Config, Description};

fn time(conv: &Conv, config: &Config, device: &Description) -> Option<f64> {
    conv.lower(config).ok()?.time(device)
}

/// The portable defaults of the convolution's GEMM, with the vendor families' and Winograd's merged in by estimated
/// time. The `direct` family's come before or after all of those.
pub fn defaults(conv: &Conv, device: &Description) -> Vec<Config> {
    let gemm = conv.gemm(conv.portable_form());
    let time = |config: &Config| time(conv, config, device);
    let others = [gemm.vendor_defaults(device), winograd_defaults(conv, device)].concat();
    let (gemms, directs) = (interleaved(gemm.portable_defaults(device), others, time), direct::defaults(conv));
    if direct::is_best(conv) { [directs, gemms] } else { [gemms, directs] }.concat()
}

/// The best few configs of the family that suits the inner GEMM. Estimates cannot compare families on a CPU.
fn winograd_defaults(conv: &Conv, device: &Description) -> Vec<Config> {
    const FEW: usize = 6;
    if !conv.permits_winograd() {
        return Vec::new();
    }
    let gemm = conv.gemm(Form::Winograd);
    let fitting = gemm.portable_defaults(device).into_iter().filter(|config| gemm.plan(config, device).is_ok());
    let best: Vec<Config> = fitting.filter_map(|config| winograd::outer_config(&config)).take(FEW).collect();
    best.iter().filter(|config| config.family().name == best[0].family().name).cloned().collect()
}

/// The distance between two convolutions is that between the GEMMs to which the winner lowers them.
pub fn config_adapter<'a>(conv: &'a Conv, device: &'a Description) -> Adapter<'a> {
    let best = conv.defaults(device).into_iter().find(|config| conv.plan(config, device).is_ok());
    // `direct` has no cost model. Where it is the first default, every GEMM config counts as too slow.
    let default_time = best.map_or(f64::INFINITY, |config| time(conv, &config, device).unwrap_or(0.0));
    Box::new(move |other, winner| {
        let Op::Conv(other) = other else { return None };
        if direct::owns(winner) {
            return direct::transferred(conv, other, winner, device);
        }
        let (own, theirs) = (conv.lower(winner).ok()?, other.lower(winner).ok()?);
        let distance = Some(distance(&own.gemm, &theirs.gemm)).filter(|distance| *distance < MAX_DISTANCE)?;
        let config = own.gemm.adapt(own.config, device).in_family(winner.family());
        let time = time(conv, &config, device)?;
        let is_alike = (conv.math.precision, conv.winograd) == (other.math.precision, other.winograd);
        transferred(config, distance, [time, default_time], is_alike)
    })
}
