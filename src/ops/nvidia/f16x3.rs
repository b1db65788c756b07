//! The `f16x3` family: `f32` as three products of `f16` parts, on `wgmma` and with its knobs. The host side of
//! `kernels/nvidia/f16x3.cl`.
//!
//! Inputs whose range is too wide for that run as 3xTF32 with the same knobs, or in plain arithmetic.

use super::arithmetic::tf32x3_range;
use super::{WGMMA, wgmma};
use crate::ops::epilogue::{EpilogueInput, Role};
use crate::ops::gemm::args::{FIRST_INPUT, in_scratch, long, operand_args, strided};
use crate::ops::gemm::emulation::kept::{DEPTHS, KEPT_LINES, KEPT_PARTS, LEVELS, MAX_NORM, SCALED_NORM, parts_pitch};
use crate::ops::gemm::emulation::{self, Emulation, Purpose, input_bytes, lay_out, smoke_test_size, time_with_passes};
use crate::ops::gemm::families::{ranked, swaps};
use crate::ops::gemm::{Access, Gemm, GemmFamily};
use crate::ops::problem::require;
use crate::ops::program::define_type;
use crate::types::{Arg, Config, Description, Dtype, Family, Plan, Precision, Source};

static FAMILY: Family = Family { name: "f16x3", knobs: wgmma::KNOBS, presets: &[] };

pub static F16X3: GemmFamily = GemmFamily {
    plan_smoke_test: |gemm, config, device| plan_for(Purpose::SmokeTest, gemm, config, device),
    nested,
    adapt: emulation::adapt,
    ..GemmFamily::new(&FAMILY, plan, smoke_test_size, time, defaults)
};

/// Above this, a line's norm in `f32` would be too inexact.
const MAX_K: usize = 1 << 22;

/// The defaults of `wgmma` that become this family's.
const DEFAULTS: usize = 3;

/// The scales of A's rows and of B's columns, which the epilogue takes out again.
const SCALES: [Role; 2] = [Role::ScaleA, Role::ScaleB];

/// The config of the two GEMMs on tensor cores, if the family can compute this GEMM.
fn wgmma_config(gemm: &Gemm, config: &Config, device: &Description) -> Result<Config, String> {
    wgmma::check_device(device)?;
    require([gemm.math.types.a, gemm.math.types.b] == [Dtype::F32; 2], || "it takes only f32".to_owned())?;
    emulation::check(gemm, config)?;
    require(gemm.k <= MAX_K, || format!("its k can be at most {MAX_K}"))?;
    Ok(config.in_family(&wgmma::FAMILY))
}

/// The GEMM of the parts. For inputs of `f16`, the precision `split` means that each has a high and a low part.
fn of_parts(gemm: &Gemm, scratch_limit: usize) -> Gemm {
    let mut parts = gemm.nested(Precision::Split, scratch_limit);
    (parts.math.types.a, parts.math.types.b) = (Dtype::F16, Dtype::F16);
    [parts.a, parts.b] = [Access { along_k: true, alignment: Dtype::F16.widest_load() }; 2];
    let scale = |role: Role| EpilogueInput { role, dtype: Dtype::F32, varies: SCALES.map(|own| own == role) };
    parts.epilogue.inputs.extend(SCALES.map(scale));
    parts
}

fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    const LAUNCHES: f64 = 6.0;
    // The inputs are written once and read twice, the second time partly from the cache.
    const PASSES: f64 = 2.7;
    // Parts of `f16` take more power than those of tf32, to which the estimate is fitted.
    const POWER: f64 = 1.15;
    let multiplying = of_parts(gemm, usize::MAX).time(&wgmma_config(gemm, config, device).ok()?, device)?;
    Some(time_with_passes(POWER * multiplying, PASSES * input_bytes(gemm, device), LAUNCHES, device))
}

fn defaults(gemm: &Gemm, device: &Description) -> Vec<Config> {
    if gemm.math.precision != Precision::Split || gemm.math.types.a != Dtype::F32 {
        return Vec::new();
    }
    let configs = (WGMMA.defaults)(gemm, device).into_iter().filter(|config| !swaps(config));
    let fastest = ranked(configs.map(|config| config.in_family(&FAMILY)), |config| gemm.time(config, device));
    fastest.into_iter().take(DEFAULTS).map(|(_, config)| config).collect()
}

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    plan_for(Purpose::Call, gemm, config, device)
}

fn plan_for(purpose: Purpose, gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let (config, limit) = (wgmma_config(gemm, config, device)?, gemm.emulation_limit(purpose, device));
    let (lines, pitch) = ([gemm.m, if gemm.keeps_parts { 0 } else { gemm.n }], parts_pitch(gemm.k));
    let units_pitch = lines.map(|lines| lines.next_multiple_of(Dtype::F32.widest_load() as usize));
    let bytes = |words: usize| words.saturating_mul(gemm.batch * size_of::<f32>());
    let sizes = [lines[0] * pitch, lines[1] * pitch, units_pitch[0], units_pitch[1]].map(bytes);
    let rest = limit.checked_sub(lay_out(0, sizes).1);
    let rest = rest.ok_or_else(|| format!("its parts do not fit in {limit} bytes of scratch"))?;
    let of_parts = of_parts(gemm, rest).plan_for(purpose, &config, device)?;
    let tf32x3 = gemm.nested(Precision::Split, limit).plan_for(purpose, &config, device)?;
    let plain = gemm.nested(Precision::Ieee, limit).plan_for(purpose, &gemm.fallback(device)?, device)?;

    // A nested GEMM's own scratch starts at byte 0. The last two run only if the parts are not needed.
    let ([a, b, a_units, b_units], end) = lay_out(of_parts.scratch_bytes, sizes);
    let used = end.max(tf32x3.scratch_bytes).max(plain.scratch_bytes);
    let mut emulation = Emulation::new(gemm, "nvidia/f16x3.cl", used, device);
    define_parts(&mut emulation.plan.source, gemm, device);
    let (groups, survey) = emulation::survey(gemm, device);
    let places = [a, a_units, units_pitch[0], b, b_units, units_pitch[1], pitch].map(long);
    let kept = if gemm.keeps_parts { &operand_args(KEPT_LINES)[..2] } else { &[] };
    emulation.launch("split", groups, &[&places[..], &survey, kept].concat());
    emulation.decide(&[gemm.m, gemm.n, gemm.k], &[emulation.verdict_at(), Arg::Counters]);

    let mut operands = emulation.operands();
    let (half, float, row) = (Dtype::F16.size(), Dtype::F32.size(), 2 * pitch);
    operands[0] = in_scratch(a / half, [gemm.m * row, row, 1]);
    operands[1] = in_scratch(b / half, [gemm.n * row, 1, row]);
    operands[FIRST_INPUT + Role::ScaleA as usize] = in_scratch(a_units / float, [units_pitch[0], 1, 0]);
    operands[FIRST_INPUT + Role::ScaleB as usize] = in_scratch(b_units / float, [units_pitch[1], 0, 1]);
    if gemm.keeps_parts {
        operands[1] = strided(KEPT_PARTS, [0, 1, row]);
        operands[FIRST_INPUT + Role::ScaleB as usize] = strided(KEPT_LINES, [0, 0, 1]);
    }
    emulation.nest(of_parts, operands, 0);
    emulation.nest(tf32x3, emulation.operands(), 1);
    emulation.nest(plain, emulation.operands(), 2);
    Ok(emulation.plan)
}

/// Gives the kernel the constants that it shares with the host's split of kept weights.
fn define_parts(source: &mut Source, gemm: &Gemm, device: &Description) {
    define_type(source, "PART_TYPE", Dtype::F16, device);
    source.flag("B_KEPT", gemm.keeps_parts);
    source.definitions.extend(tf32x3_range());
    source.definitions.extend([
        ("LEVELS", LEVELS.to_string()),
        ("DEPTH(level)", format!("({} + {} * (level))", DEPTHS[0], DEPTHS[1])),
        ("MAX_NORM", format!("{MAX_NORM:e}f")),
        ("SCALED_NORM", format!("{SCALED_NORM:e}f")),
    ]);
}

/// The GEMM of the parts and the plain one, with their configs. That of 3xTF32 has the edge cases of the first.
fn nested(gemm: &Gemm, config: &Config, device: &Description) -> Result<Vec<(Gemm, Config)>, String> {
    let plain = (gemm.nested(Precision::Ieee, usize::MAX), gemm.fallback(device)?);
    Ok(vec![(of_parts(gemm, usize::MAX), wgmma_config(gemm, config, device)?), plain])
}
