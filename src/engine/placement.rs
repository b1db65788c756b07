//! Whether a product of host arrays runs on the host or on the device.
//!
//! The first call of each size is timed both ways, transfers included, on its own inputs and a spare output. The
//! verdict then stands for the engine's life, so that equal calls give equal bits.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use lru::LruCache;
use ndarray::{ArrayView3, Axis};
use parking_lot::Mutex;

use super::Backend;
use super::matrix::staged_layout;
use super::opencl::OpenCl;
use super::product::{Formula, Product};
use super::resident::Resident;
use crate::backend::host;
use crate::dtype::Dtype;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::ops::gemm::Math;
use crate::stats::{LEAST_FOR_INTERVAL, median, median_interval};
use crate::tune::{Effort, sample, time_burst};

const MAX_VERDICTS: NonZeroUsize = NonZeroUsize::new(1 << 14).unwrap();

/// One side's turn. It is short, because a caller is waiting, and a long call is its own warm-up.
const TURN: Effort = Effort { warmup_time: 0.003, burst_time: 0.002, allowance: 0.1, ..Effort::LEAST };

/// Turns go on until one side is this many times faster, or is faster beyond the noise, or for this many rounds or this
/// long.
const CLEAR_LEAD: f64 = 2.0;
const ROUNDS: usize = 25;
const PATIENCE: Duration = Duration::from_secs(2);

/// A tie goes to the host, which leaves the device free, and loses less when the machine's load changes.
const MARGIN: f64 = 1.05;

/// The host is first timed on at most this many multiply-adds, and then on eight times as many, and so on.
const FIRST_PART: f64 = (1 << 24) as f64;

/// A part that takes the host this many seconds runs at the speed of the whole.
const TELLING_TIME: f64 = 1e-3;

/// After a part that takes the host this many seconds, the next would keep the caller waiting too long.
const LONG_PART: f64 = 0.2;

/// Where a product runs, and why.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Seconds for a call on the host, and on the device.
    Timed { host: f64, device: f64 },
    /// The host ends before a device could even answer.
    Tiny { host: f64, round_trip: f64 },
    /// There is nothing to multiply.
    NoTerms,
    /// The device cannot run it, or is not worth timing.
    Refused(Error),
}

impl Verdict {
    pub fn backend(&self) -> Backend {
        match self {
            Self::Timed { host, device } if device * MARGIN < *host => Backend::OpenCl,
            _ => Backend::Host,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds: &f64| format!("{:.1?}", Duration::try_from_secs_f64(*seconds).unwrap_or_default());
        match self {
            Self::Timed { host, device } => {
                write!(f, "the host takes {}, and the device {} with its transfers", time(host), time(device))
            }
            Self::Tiny { host, round_trip } => {
                write!(f, "the host takes {}, and a bare trip to the device {}", time(host), time(round_trip))
            }
            Self::NoTerms => f.write_str("there is nothing to multiply"),
            Self::Refused(error) => write!(f, "the device was passed over: {error}"),
        }
    }
}

/// Products that share a verdict: their sizes agree in their three leading bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Class {
    dtype: Dtype,
    sizes: [usize; 5],
    along_rows: [bool; 2],
}

impl Class {
    fn of<T: Element>(inputs: &[ArrayView3<'_, T>; 2]) -> Self {
        let [a, b] = inputs.each_ref().map(|input| staged_layout(input));
        let round = |size: usize| size & !(usize::MAX.checked_shr(size.leading_zeros() + 3).unwrap_or(0));
        let sizes = [a.items, b.items, a.shape[0], a.shape[1], b.shape[1]].map(round);
        Self { dtype: T::DTYPE, sizes, along_rows: [a.runs_along_rows(), b.runs_along_rows()] }
    }
}

#[derive(Debug)]
pub struct Placement {
    verdicts: Mutex<LruCache<Class, Verdict>>,
    round_trip: OnceLock<f64>,
}

impl Placement {
    pub fn new() -> Self {
        let mut verdicts = LruCache::unbounded();
        verdicts.resize(MAX_VERDICTS);
        Self { verdicts: Mutex::new(verdicts), round_trip: OnceLock::new() }
    }

    /// `inputs` are those of `product`.
    pub fn decide<T: Element>(
        &self,
        device: &OpenCl,
        product: &Product<'_, T>,
        inputs: [ArrayView3<'_, T>; 2],
    ) -> Verdict {
        if product.has_no_terms() {
            return Verdict::NoTerms;
        }
        if let Err(error) = device.check(product) {
            return Verdict::Refused(error);
        }
        let class = Class::of(&inputs);
        if let Some(known) = self.verdicts.lock().get(&class) {
            return known.clone();
        }
        // No lock is held meanwhile: a thread of the host's pool may start another caller's product while it waits for
        // this one. If two race for one class, the first verdict stands.
        let math = Math { widens: false, ..product.formula.math };
        let formula = Formula { scalars: [T::ONE, T::ZERO].map(T::to_sum), math, is_callers: false };
        let plain = Product { formula, ..*product };
        let verdict = self.race(device, &plain, inputs).unwrap_or_else(Verdict::Refused);
        self.verdicts.lock().get_or_insert(class, || verdict).clone()
    }

    fn race<T: Element>(
        &self,
        on: &OpenCl,
        product: &Product<'_, T>,
        inputs: [ArrayView3<'_, T>; 2],
    ) -> Result<Verdict> {
        let on_host = |inputs: [ArrayView3<'_, T>; 2]| {
            let [(a_items, m, _), (b_items, _, n)] = inputs.map(|input| input.dim());
            time(|| {
                let mut c = host::zeros::<T>([a_items.max(b_items), m, n])?;
                product.on_host(inputs, c.view_mut())
            })
        };
        let on_device = || time(|| on.start(product)?.to_array().map(drop));
        if on.memory.context.description().is_llvmpipe() {
            return Err(Error::Environment(
                "it is a software renderer, hundreds of times slower than the host".to_owned(),
            ));
        }
        on.memory.queue.finish()?;
        let mut parts = parts(inputs);
        if parts.is_empty() {
            let (round_trip, host) = (self.round_trip(on)?, on_host(inputs)?);
            if host < round_trip {
                return Ok(Verdict::Tiny { host, round_trip });
            }
        }
        // The kernel is built before the clock starts.
        on.explain(&product.op())?;
        let (began, device) = (Instant::now(), on_device()?);
        // A host that is far behind, or would take long, is judged on a part.
        while let Some(part) = parts.pop() {
            let seconds = on_host(part)?;
            let forecast = seconds * work(&inputs) / work(&part);
            let is_far_behind = seconds > TELLING_TIME && forecast > 2.0 * CLEAR_LEAD * device;
            if is_far_behind || seconds > LONG_PART {
                return Ok(Verdict::Timed { host: forecast, device });
            }
        }
        // The device's first turn also made its buffers, so that round counts only if there is no time for another.
        let first = Verdict::Timed { host: on_host(inputs)?, device };
        // Times are compared round by round, which cancels a drift of the machine's speed.
        let (mut devices, mut ratios) = (Vec::new(), Vec::new());
        while !is_settled(&ratios) && began.elapsed() < PATIENCE {
            let device = on_device()?;
            ratios.push(on_host(inputs)? / device);
            devices.push(device);
        }
        let device = median(&devices);
        Ok(if devices.is_empty() { first } else { Verdict::Timed { host: median(&ratios) * device, device } })
    }

    /// The transfers of the smallest call, with no kernel.
    fn round_trip(&self, on: &OpenCl) -> Result<f64> {
        if let Some(seconds) = self.round_trip.get() {
            return Ok(*seconds);
        }
        let send = || Resident::<f32>::zeros(&on.memory, Layout::dense(1, [1, 1], false));
        let seconds = time(|| send().and_then(|_| send()?.to_array()).map(drop))?;
        Ok(*self.round_trip.get_or_init(|| seconds))
    }
}

/// Whether the host's times over the device's say enough.
fn is_settled(ratios: &[f64]) -> bool {
    if ratios.len() < 2 {
        return false;
    }
    let [low, high] = median_interval(ratios);
    let lead = if ratios.len() < LEAST_FOR_INTERVAL { CLEAR_LEAD } else { 1.0 };
    ratios.len() >= ROUNDS || low > lead || high < 1.0 / lead
}

/// Seconds per call.
fn time(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let samples = sample(&TURN, |calls| time_burst(calls, &mut call, || Ok(())))?;
    Ok(samples.first().copied().unwrap_or(0.0))
}

fn work<T>([a, b]: &[ArrayView3<'_, T>; 2]) -> f64 {
    let ((a_items, m, k), (b_items, _, n)) = (a.dim(), b.dim());
    a_items.max(b_items) as f64 * m as f64 * n as f64 * k as f64
}

/// Ever smaller corners of a product, each with an eighth of the work of the one before it.
fn parts<'a, T>(whole: [ArrayView3<'a, T>; 2]) -> Vec<[ArrayView3<'a, T>; 2]> {
    let eighth = |larger: &[ArrayView3<'a, T>; 2]| (work(larger) > FIRST_PART).then(|| halve(halve(halve(*larger))));
    std::iter::successors(Some(whole), eighth).skip(1).collect()
}

/// Halves the batch, or else the longest of m, n and k.
fn halve<T>([a, b]: [ArrayView3<'_, T>; 2]) -> [ArrayView3<'_, T>; 2] {
    let front = |input, axis: usize| ArrayView3::split_at(input, Axis(axis), input.len_of(Axis(axis)).div_ceil(2)).0;
    let ((a_items, m, k), (b_items, _, n)) = (a.dim(), b.dim());
    match m.max(n).max(k) {
        _ if a_items.max(b_items) > 1 => [front(a, 0), front(b, 0)],
        longest if longest == k => [front(a, 2), front(b, 1)],
        longest if longest == m => [front(a, 1), b],
        _ => [a, front(b, 2)],
    }
}
