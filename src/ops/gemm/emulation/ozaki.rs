//! The Ozaki scheme II: `f64` and `c64` as int8 GEMMs. The host side of `kernels/emulation/ozaki.cl`.
//!
//! Each family that takes `i8` has an Ozaki family with the same knobs, such as `ozaki-tiled`.

use super::{
    CHUNK, Emulation, FEWEST_SLICES, Nested, Purpose, input_bytes, lay_out, smoke_test_size, threads, time_with_passes,
};
use crate::ops::gemm::args::{copy_pitch, in_scratch, int, long};
use crate::ops::gemm::families::{GemmFamily, ranked, swaps};
use crate::ops::gemm::{Gemm, Math};
use crate::ops::problem::require;
use crate::types::dtype::WIDEST_LOAD;
use crate::types::{Arg, Config, Description, Dtype, Family, GemmTypes, Plan, Precision};

/// The moduli that dense random inputs take, and the most that there are.
const USUAL_MODULI: usize = 14;
const MAX_MODULI: usize = 24;

/// Inputs that are only a little wider than usual should not fall back, even where the two ways are about as fast.
const SPARE_MODULI: usize = 2;

/// Above this, with its padding to a cache line, the products of residues could overflow their accumulators.
const MAX_K: usize = (1 << 17) - 128;

/// The sides of large panels are multiples of this, so that they cut no tile.
const PANEL_GRAIN: usize = 256;

/// With more panels, most of the time would go to reducing the inputs again.
const MAX_PANELS: usize = 256;

/// The residues take at most this share of the device's memory, since the program's other data lies there too.
const MEMORY_SHARE: f64 = 1.0 / 8.0;

/// The defaults of the int8 family that become the Ozaki family's.
const DEFAULTS: usize = 2;

/// The Ozaki family of one that takes `i8`. It lasts as long as the process.
pub fn family_of(inner: &'static GemmFamily) -> &'static GemmFamily {
    let name = format!("ozaki-{}", inner.family.name).leak();
    let family = Box::leak(Box::new(Family { name, knobs: inner.family.knobs, presets: &[] }));
    Box::leak(Box::new(GemmFamily {
        plan_smoke_test: |gemm, config, device| plan_for(Purpose::SmokeTest, gemm, config, device),
        nested,
        adapt: super::adapt,
        is_unproven: inner.is_unproven,
        int8_family: Some(inner),
        ..GemmFamily::new(family, plan, smoke_test_size, time, |_, _| Vec::new())
    }))
}

/// The fastest defaults of `inner` for the GEMM of the residues, as configs of its Ozaki `family`.
pub fn defaults(gemm: &Gemm, family: &'static Family, inner: &GemmFamily, device: &Description) -> Vec<Config> {
    if !gemm.may_use_ozaki() {
        return Vec::new();
    }
    let residues = of_residues(gemm, [gemm.m, gemm.n], USUAL_MODULI, usize::MAX);
    let configs = (inner.defaults)(&residues, device).into_iter().filter(|config| !swaps(config));
    let fastest = ranked(configs, |config| residues.time(config, device)).into_iter().take(DEFAULTS);
    fastest.map(|(_, config)| config.in_family(family)).collect()
}

impl Gemm {
    fn may_use_ozaki(&self) -> bool {
        self.math.types.a.is_double() && self.math.precision == Precision::Split
    }

    /// What the device's slow doubles add to the estimate of a plain kernel, where that is compared with this scheme's.
    /// The families' own estimates take doubles to be about as fast as floats.
    pub(in crate::ops::gemm) fn slow_doubles(&self, device: &Description) -> f64 {
        let Some(slowdown) = device.can.f64_slowdown.filter(|_| self.may_use_ozaki()) else { return 0.0 };
        let real_products = if self.math.types.a.is_complex() { 4.0 } else { 1.0 };
        let products = [self.m, self.n, self.k, self.batch].map(|size| size as f64).iter().product::<f64>();
        real_products * products * (slowdown - 1.0) / f64::from(device.compute_units())
    }
}

/// The config of the int8 GEMM, if the scheme can compute this GEMM.
fn int8_config(gemm: &Gemm, config: &Config, device: &Description) -> Result<Config, String> {
    require(gemm.math.types.a.is_double(), || "it takes only f64 and c64".to_owned())?;
    super::check(gemm, config)?;
    require(gemm.k <= MAX_K, || format!("its k can be at most {MAX_K}"))?;
    require(!device.limits_loops(), || "this driver would cut its loops short".to_owned())?;
    require(device.safe_group_size() >= FEWEST_SLICES, || format!("it needs work-groups of {FEWEST_SLICES}"))?;
    let inner = GemmFamily::of(config)?.int8_family.ok_or("it is not an Ozaki family")?;
    Ok(config.in_family(inner.family))
}

/// The int8 GEMMs for each modulus and batch entry.
fn planes(gemm: &Gemm) -> usize {
    if gemm.math.types.a.is_complex() { 3 } else { 1 }
}

/// The int8 GEMM of one panel of C, with a batch entry for each modulus, plane and entry of the caller's. Its n is
/// padded, so it also reads a few lines past each entry of B, and the results of those are ignored.
fn of_residues(gemm: &Gemm, [rows, columns]: [usize; 2], moduli: usize, scratch_limit: usize) -> Gemm {
    let entries = planes(gemm) * gemm.batch;
    let math = Math { types: GemmTypes { c: Dtype::I8, ..GemmTypes::uniform(Dtype::I8) }, ..Math::default() };
    let aligned = Gemm::dense([WIDEST_LOAD; 3], [false, true], 1, math);
    let (n, k) = (columns.next_multiple_of(WIDEST_LOAD), copy_pitch(gemm.k, Dtype::I8));
    let nested = Some(Nested { scratch_limit, entries_per_modulus: Some(entries) });
    Gemm { m: rows, n, k, batch: moduli * entries, nested, ..aligned }
}

/// The bytes of the norms, and of the residues of A, B and C for a panel of this size.
fn buffers(gemm: &Gemm, [rows, columns]: [usize; 2], moduli: usize) -> [usize; 4] {
    let (entries, k) = (moduli * planes(gemm) * gemm.batch, copy_pitch(gemm.k, Dtype::I8));
    let [a, b, c] = [rows * k, columns * k, rows * columns.next_multiple_of(WIDEST_LOAD)];
    let [a, b, c] = [a, b, c].map(|entry| entry.saturating_mul(entries));
    [((gemm.m + gemm.n) * gemm.batch).saturating_mul(size_of::<f64>()), a, b.saturating_add((WIDEST_LOAD - 1) * k), c]
}

/// The rows and columns of a panel of C. The longer side is halved until the residues fit in `limit` bytes.
fn panel(gemm: &Gemm, moduli: usize, limit: usize) -> Result<[usize; 2], String> {
    let mut panel = [gemm.m, gemm.n];
    while lay_out(0, buffers(gemm, panel, moduli)).1 > limit {
        let axis = usize::from(panel[1] > panel[0]);
        let grain = if panel[axis] >= 8 * PANEL_GRAIN { PANEL_GRAIN } else { gemm.c_alignment as usize };
        let half = panel[axis].div_ceil(2).next_multiple_of(grain);
        let is_smaller = half < std::mem::replace(&mut panel[axis], half);
        let fits = is_smaller && gemm.m.div_ceil(panel[0]) * gemm.n.div_ceil(panel[1]) <= MAX_PANELS;
        require(fits, || format!("its residues do not fit in {limit} bytes of scratch"))?;
    }
    Ok(panel)
}

/// The estimate for inputs that need this many moduli.
fn time_with(moduli: usize, gemm: &Gemm, int8: &Config, device: &Description) -> Option<f64> {
    const LAUNCHES: f64 = 6.0;
    // The passes are bound by their integer arithmetic, and take this many times as long as their bytes would.
    const ARITHMETIC: f64 = 1.5;
    let (number, residues) = (gemm.math.types.a.size() as f64, (moduli * planes(gemm)) as f64);
    let results = gemm.m as f64 * gemm.n as f64 * gemm.batch as f64;
    let bytes = ARITHMETIC * (input_bytes(gemm, device) * (3.0 + residues / number) + results * (number + residues));
    let multiplying = of_residues(gemm, [gemm.m, gemm.n], moduli, usize::MAX).time(int8, device)?;
    Some(time_with_passes(multiplying, bytes, LAUNCHES, device))
}

fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    time_with(USUAL_MODULI, gemm, &int8_config(gemm, config, device).ok()?, device)
}

/// The most moduli that are estimated to beat the fallback. If not even the usual ones are, the config has been chosen
/// by a measurement or by the caller, so the estimates are no guide.
fn most_moduli(gemm: &Gemm, [int8, fallback]: [&Config; 2], device: &Description) -> usize {
    let plain = gemm.time(fallback, device);
    let is_faster = |moduli: &usize| time_with(*moduli, gemm, int8, device) < plain;
    (USUAL_MODULI..=MAX_MODULI)
        .take_while(is_faster)
        .last()
        .map_or(MAX_MODULI, |most| most.max(USUAL_MODULI + SPARE_MODULI))
}

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    plan_for(Purpose::Call, gemm, config, device)
}

fn plan_for(purpose: Purpose, gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let (int8, limit) = (int8_config(gemm, config, device)?, gemm.emulation_limit(purpose, device));
    let fallback = gemm.fallback(device)?;
    let moduli = if purpose == Purpose::Call { most_moduli(gemm, [&int8, &fallback], device) } else { MAX_MODULI };
    let [height, width] = match purpose {
        Purpose::Call => panel(gemm, moduli, limit.min((device.memory as f64 * MEMORY_SHARE) as usize))?,
        Purpose::SmokeTest => [gemm.m - 1, gemm.n - gemm.c_alignment as usize],
    };
    let sizes = buffers(gemm, [height, width], moduli);
    let cuts = |length: usize, side: usize| (0..length).step_by(side).map(move |at| (at, side.min(length - at)));
    let panels = cuts(gemm.n, width).flat_map(|across| cuts(gemm.m, height).map(move |down| (down, across)));
    let panels = panels.map(|(down, across)| {
        let residues = of_residues(gemm, [down.1, across.1], moduli, limit - lay_out(0, sizes).1);
        Ok((down, across, residues.plan_for(purpose, &int8, device)?))
    });
    let panels = panels.collect::<Result<Vec<_>, String>>()?;
    let plain = gemm.nested(Precision::Ieee, limit).plan_for(purpose, &fallback, device)?;

    // A nested GEMM's own scratch starts at byte 0. The plain one runs only if there are no residues.
    let partials = panels.iter().map(|(.., plan)| plan.scratch_bytes).max().unwrap_or(0);
    let ([norms, a, b, c], end) = lay_out(partials, sizes);
    let mut emulation = Emulation::new(gemm, "emulation/ozaki.cl", end.max(plain.scratch_bytes), device);
    let (places, k) = ([emulation.verdict_at(), long(norms)], copy_pitch(gemm.k, Dtype::I8));
    let (groups, survey) = super::survey(gemm, device);
    emulation.launch("survey", groups, &[&places[..], &survey].concat());
    emulation.decide(&[gemm.k], &[&places[..], &[Arg::Counters, int(moduli)]].concat());

    let patch = [threads(device) / FEWEST_SLICES, FEWEST_SLICES * CHUNK * size_of::<f64>() / gemm.math.types.a.size()];
    let patches = |lines: usize| lines.div_ceil(patch[0]) * k.div_ceil(patch[1]);
    for ((top, rows), (left, columns), mut multiplication) in panels {
        // B's residues serve a whole column of panels, and A's a whole row if there is only one.
        let [new_rows, new_columns] = [rows * usize::from(left == 0 || rows < gemm.m), columns * usize::from(top == 0)];
        let groups = (patches(new_rows) + patches(new_columns)).saturating_mul(gemm.batch);
        let own = [int(top), int(new_rows), long(a), int(left), int(new_columns), long(b), int(k)];
        if groups > 0 {
            emulation.launch("reduce", groups, &[&places[..], &own].concat());
        }

        let n = columns.next_multiple_of(WIDEST_LOAD);
        let mut operands = emulation.operands();
        let strides = [(a, [rows * k, k, 1]), (b, [columns * k, 1, k]), (c, [rows * n, n, 1])];
        operands.splice(..3, strides.map(|(at, strides)| in_scratch(at, strides)));
        fix_scalars(&mut multiplication);
        emulation.nest(multiplication, operands, 0);

        let words = n / size_of::<u32>();
        let groups = (rows * words).saturating_mul(gemm.batch).div_ceil(threads(device));
        let own = [int(top), int(rows), int(left), int(columns), long(c), int(words)];
        emulation.launch("recombine", groups, &[&places[..], &own].concat());
    }
    emulation.nest(plain, emulation.operands(), 1);
    Ok(emulation.plan)
}

/// Gives an int8 GEMM an alpha of 1 and a beta of 0, in place of the call's.
fn fix_scalars(plan: &mut Plan) {
    for arg in plan.launches.iter_mut().flat_map(|launch| &mut launch.args) {
        if let Arg::Scalar(index) = *arg {
            *arg = Arg::Int((index == 0).into());
        }
    }
}

/// The int8 GEMM and the plain one, with their configs.
fn nested(gemm: &Gemm, config: &Config, device: &Description) -> Result<Vec<(Gemm, Config)>, String> {
    let int8 = (of_residues(gemm, [gemm.m, gemm.n], USUAL_MODULI, usize::MAX), int8_config(gemm, config, device)?);
    Ok(vec![int8, (gemm.nested(Precision::Ieee, usize::MAX), gemm.fallback(device)?)])
}
